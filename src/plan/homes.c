#include "plan/homes.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

gt_status gt_homes_new(const int32_t *places, int32_t slot_count, int32_t place_count, gt_homes **out,
                       gt_error *err) {
    size_t bytes = (size_t)slot_count * sizeof *places;
    gt_homes *homes = gt_allocate(1, sizeof *homes + bytes + (size_t)place_count * sizeof(float), err);
    if (!homes)
        return GT_ENOMEM;
    *homes = (gt_homes){1, slot_count, place_count, (float *)(homes->places + slot_count)};
    memcpy(homes->places, places, bytes);
    *out = homes;
    return GT_OK;
}

void gt_homes_assign(gt_homes **owner, gt_homes *homes) {
    if (*owner == homes)
        return;
    if (homes)
        homes->owners++;
    if (*owner && --(*owner)->owners == 0)
        free(*owner);
    *owner = homes;
}

bool gt_homes_equal(const gt_homes *a, const gt_homes *b) {
    return a == b || (a && b && a->slot_count == b->slot_count && a->place_count == b->place_count &&
                      memcmp(a->places, b->places, (size_t)a->slot_count * sizeof *a->places) == 0);
}

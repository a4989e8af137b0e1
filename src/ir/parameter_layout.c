#include "ir/parameter_layout.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

gt_status gt_layout_new(const int32_t *offsets, int32_t slot_count, int32_t offset_count, int32_t used_count,
                        gt_dtype dtype, gt_parameter_layout **out, gt_error *err) {
    size_t bytes = (size_t)slot_count * sizeof *offsets, room_bytes = gt_bytes_of(dtype, offset_count);
    gt_parameter_layout *layout = gt_allocate(1, sizeof *layout + bytes + sizeof *offsets + room_bytes, err);
    if (!layout)
        return GT_ENOMEM;
    void *room = layout->offsets + slot_count + slot_count % 2; /* aligned for doubles */
    *layout = (gt_parameter_layout){1, slot_count, offset_count, used_count, room, room_bytes};
    memcpy(layout->offsets, offsets, bytes);
    *out = layout;
    return GT_OK;
}

void gt_layout_assign(gt_parameter_layout **owner, gt_parameter_layout *layout) {
    if (*owner == layout)
        return;
    if (layout)
        layout->owners++;
    if (*owner && --(*owner)->owners == 0)
        free(*owner);
    *owner = layout;
}

bool gt_layout_equal(const gt_parameter_layout *a, const gt_parameter_layout *b) {
    return a == b || (a && b && a->slot_count == b->slot_count && a->room_bytes == b->room_bytes &&
                      a->offset_count == b->offset_count && a->used_count == b->used_count &&
                      memcmp(a->offsets, b->offsets, (size_t)a->slot_count * sizeof *a->offsets) == 0);
}

/* homes.h: where a program keeps the graph's slots, when that is not in their own order.
 *
 * Weights that run as a matrix live in it, among zeros for the absent ones, and so do their moments.
 * Nothing is then copied from step to step; values change places only on their way to and from the host. */
#ifndef GT_HOMES_H
#define GT_HOMES_H
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

/* Shared by all that lies in this order. Everywhere, NULL stands for the slots' own order. */
typedef struct {
    int32_t owners;
    int32_t slot_count, place_count;
    float *room; /* for a value at each place, so that bringing values to the host cannot run out of memory */
    int32_t places[]; /* by slot; -1 for that of a removed parameter */
} gt_homes;

/* The caller is the one owner of *out. */
gt_status gt_homes_new(const int32_t *places, int32_t slot_count, int32_t place_count, gt_homes **out,
                       gt_error *err);
/* Makes *owner give up its homes and share these. */
void gt_homes_assign(gt_homes **owner, gt_homes *homes);
bool gt_homes_equal(const gt_homes *a, const gt_homes *b);

static inline int32_t gt_home_of(const gt_homes *homes, int32_t slot) {
    return homes ? homes->places[slot] : slot;
}

/* How many slots the first `places` places hold. Those past the homes hold the slots that the
 * graph has gained since, in order. */
static inline int32_t gt_slots_in(const gt_homes *homes, int32_t places) {
    return homes ? places - homes->place_count + homes->slot_count : places;
}

/* The inverse. */
static inline int32_t gt_places_for(const gt_homes *homes, int32_t slots) {
    return homes ? (slots > homes->slot_count ? slots - homes->slot_count : 0) + homes->place_count : slots;
}
#endif

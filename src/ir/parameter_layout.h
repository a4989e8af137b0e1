/* parameter_layout.h: where a program keeps the graph's slots, when that is not in their own order.
 *
 * Weights that run as a matrix live in it, among zeros for the absent ones, and so do their moments.
 * Nothing is then copied from step to step; values move only on their way to and from the host.
 * `backward` and the exports keep the graph's order, and copy. On CUDA the update's mask also covers
 * constants and frozen weights between trained ones, unless they are most of a large model.
 *
 * Each program has its own layout, without the units that its outputs do not need. A loop that switches
 * between them moves values straight from one to the next (runtime/layout_moves.h). */
#ifndef GT_PARAMETER_LAYOUT_H
#define GT_PARAMETER_LAYOUT_H
#include <stdbool.h>
#include <stdint.h>

#include "base/dtype.h"
#include "base/error.h"

/* Shared by all that lies in this order. Everywhere, NULL stands for the slots' own order. */
typedef struct {
    int32_t owners;
    int32_t slot_count, offset_count;
    int32_t used_count; /* its programs read and write no parameter from this offset on */
    /* For a value at each offset, so that bringing values to the host cannot run out of memory. */
    void *room;
    size_t room_bytes;
    int32_t offsets[]; /* by slot; -1 for that of a removed parameter */
} gt_parameter_layout;

/* The caller is the one owner of *out. */
gt_status gt_layout_new(const int32_t *offsets, int32_t slot_count, int32_t offset_count, int32_t used_count,
                        gt_dtype dtype, gt_parameter_layout **out, gt_error *err);
/* Makes *owner give up its layout and share this one. */
void gt_layout_assign(gt_parameter_layout **owner, gt_parameter_layout *layout);
bool gt_layout_equal(const gt_parameter_layout *a, const gt_parameter_layout *b);

static inline int32_t gt_parameter_offset(const gt_parameter_layout *layout, int32_t slot) {
    return layout ? layout->offsets[slot] : slot;
}

/* How many of a program's offsets, which are `offsets` in all, hold what it may train or must keep up to
 * date. */
static inline int32_t gt_used_offsets(const gt_parameter_layout *layout, int32_t offsets) {
    return layout ? layout->used_count : offsets;
}

/* How many slots lie below `offsets`. The offsets past the layout hold the slots that the
 * graph has gained since, in order. */
static inline int32_t gt_slots_in(const gt_parameter_layout *layout, int32_t offsets) {
    return layout ? offsets - layout->offset_count + layout->slot_count : offsets;
}

/* The inverse. */
static inline int32_t gt_offsets_for(const gt_parameter_layout *layout, int32_t slots) {
    return layout ? (slots > layout->slot_count ? slots - layout->slot_count : 0) + layout->offset_count
                  : slots;
}
#endif

/* follow.h: brings the rest of a model into step with edges that have moved. */
#ifndef GT_FOLLOW_H
#define GT_FOLLOW_H
#include "runtime/model.h"

/* Makes the host know the rounds that a device has run by itself, however many. Does nothing unless the
 * model's `ahead` is set. It may be called again after a failure. */
gt_status gt_follow_device(gt_model *model, gt_error *err);

/* The rest is for src/runtime/growth. */

/* The slots that have moved, and the program whose layers have them. */
typedef struct {
    gt_model *model;
    gt_compiled *compiled;
    gt_ints slots;
    const gt_moments *spared; /* may be NULL: the state that a device has seen to */
} gt_moved_slots;

/* Before the layout changes: clears their gradients and moments. */
gt_status gt_clear_moved_state(gt_arena *arena, const gt_moved_slots *moved, gt_error *err);
/* Likewise, for a buffer in this layout. */
gt_status gt_clear_moved_slots(gt_arena *arena, const gt_moved_slots *moved, const gt_buffer *buffer,
                               const gt_parameter_layout *layout, gt_dtype dtype, gt_error *err);
/* Once the program knows what it trains: they have had no steps. */
gt_status gt_restart_moved_slots(gt_arena *arena, const gt_moved_slots *moved, gt_error *err);

/* Gives the executables the update's mask, from a device's buffer or, for NULL, from the program. */
gt_status gt_reload_mask(const gt_compiled *compiled, const gt_buffer *from, size_t offset, gt_error *err);
/* Makes them anew. */
gt_status gt_reload_program(gt_compiled *compiled, gt_error *err);

/* Takes the status of a round that has begun to change the model, and gives the caller's. */
gt_status gt_end_moves(gt_model *model, gt_status status);
#endif

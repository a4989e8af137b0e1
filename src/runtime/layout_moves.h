/* layout_moves.h: brings one copy of the parameters, or of an optimizer's moments, up to date from others.
 *
 * A loop that switches between programs has a copy for each, in that program's layout. Only the slots that
 * both programs use are moved, so switching between separate nets moves nothing. Each pair of layouts is
 * compared once. Long runs are copied whole, and the rest by a table. */
#ifndef GT_LAYOUT_MOVES_H
#define GT_LAYOUT_MOVES_H
#include "backend/device.h"
#include "ir/parameter_layout.h"

enum { GT_MOST_COPIES = 16 };

/* The first `slot_count` slots, as a layout places them. */
typedef struct {
    gt_parameter_layout *layout; /* NULL for their own order */
    int32_t slot_count;
} gt_placement;

typedef struct {
    gt_placement placement;
    const gt_buffer *buffers[2]; /* the second may be NULL */
} gt_copy;

typedef struct gt_layout_move gt_layout_move;

/* The moves that have been needed, all of one dtype. Starts zeroed. */
typedef struct {
    gt_layout_move *first;
} gt_layout_moves;

/* Leaves it zeroed. */
void gt_layout_moves_free(gt_layout_moves *moves);
size_t gt_layout_moves_bytes(const gt_layout_moves *moves);

/* How many offsets at the start of the two hold the same slots, as far as one copy would move them. */
gt_status gt_count_common_offsets(gt_layout_moves *moves, const gt_copy *from, const gt_copy *to,
                                  int32_t *count, gt_error *err);
/* `sources` are the copies that have been trained since `target` was up to date, the newest first. The target
 * is right from the offset `first` on. After a failure, the same call may be made again. */
gt_status gt_catch_up(gt_layout_moves *moves, const gt_copy *target, int32_t first, const gt_copy *sources,
                      int count, gt_dtype dtype, gt_error *err);
#endif

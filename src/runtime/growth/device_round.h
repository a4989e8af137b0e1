/* device_round.h: shared by the files that run a round on a GPU. */
#ifndef GT_DEVICE_ROUND_H
#define GT_DEVICE_ROUND_H
#include "backend/tensor_job.h"
#include "runtime/growth/rounds.h"

typedef struct {
    gt_arena *arena;
    gt_model *model;
    gt_compiled *compiled;
    const gt_training *training;
    const gt_round *round;
    gt_round_layer *layers;
    int32_t moved, units; /* of all layers */
    int32_t state_words;
} gt_device_round;

/* Whether its device can choose the program's moves. */
bool gt_chooses_on_device(const gt_model *model, const gt_compiled *compiled);

/* Completes a round that has its first five members, and gives the device its state unless it is ahead. */
gt_status gt_begin_device_round(gt_device_round *r, gt_error *err);
/* Leaves the moves in the work, and changes nothing else. *has_chosen is false if SET finds too few absent
 * edges into live units, which is left to the host. */
gt_status gt_choose_on_device(gt_device_round *r, bool *has_chosen, gt_error *err);
/* Fills in moves that come with their counts and with room. */
gt_status gt_read_moves(const gt_device_round *r, const gt_move *moves, gt_error *err);

/* `buffers` are the kernel's `out`, b and c; any may be NULL. */
gt_status gt_launch_in_round(const gt_device_round *r, gt_tensor_kernel kernel, int64_t count,
                             gt_edge_task task, const gt_buffer *const buffers[3], gt_error *err);

/* Gives each unit its flags. With `used`, the walk starts from those sources and takes no edge, and `slots`
 * gains the bits of the other parameters that get gradients. */
void gt_find_reach(const gt_device_round *r, const int32_t *used, int32_t *reach, uint32_t *slots);

static inline size_t gt_bytes_of_words(int64_t count) {
    return (size_t)count * sizeof(int32_t);
}
#endif

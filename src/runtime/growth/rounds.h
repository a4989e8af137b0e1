/* rounds.h: the rounds of SET and RigL, for dynamic layers. A round keeps the training program: it changes
 * its tables or its mask, and clears the moved weights and their moments where they lie. Training asks for
 * such a program with gt_training's `is_dynamic`, after gt_make_dynamic on the model's `dynamic`. */
#ifndef GT_ROUNDS_H
#define GT_ROUNDS_H
#include <math.h>

#include "runtime/train.h"

typedef struct {
    double fraction; /* of each layer's weights; those that are smallest in size move */
    bool by_gradient;
    int32_t first_row; /* of the batch that gives the gradients, in the order of the epoch */
    uint64_t key;      /* for the choice at random, or for the graph's random numbers */
    gt_device *host;
} gt_round;

/* The program that the steps would run. *out is NULL unless it has dynamic layers. */
gt_status gt_find_dynamic_program(gt_model *model, const gt_training *training, gt_compiled **out,
                                  gt_error *err);

static inline int32_t gt_count_moved(const gt_dynamic_layer *layer, const gt_round *round) {
    return (int32_t)llround(round->fraction * layer->count);
}

/* Runs the whole round on a GPU, where the program's schedules allow that; see device_edges.h. Otherwise
 * *is_done is false, nothing has changed, and the next two calls do the same. */
gt_status gt_rewire_on_device(gt_model *model, gt_compiled *compiled, const gt_training *training,
                              const gt_round *round, bool *is_done, gt_error *err);
/* Fills in a move for each layer, which comes with its count and with room. It makes the choices of
 * gt_find_weakest, and of gt_choose_at_random or gt_choose_by_gradient. */
gt_status gt_choose_moves(gt_model *model, gt_compiled *compiled, const gt_training *training,
                          const gt_round *round, const gt_move *moves, gt_error *err);
/* The moved weights are 0, with no gradient and no optimizer state. The model's other programs go. */
gt_status gt_model_move(gt_model *model, gt_compiled *compiled, const gt_loss *loss, const gt_move *moves,
                        gt_error *err);

/* The rest is for src/runtime. */

/* Whether the schedules for batches of this size stay right when the edges move. */
bool gt_keeps_schedules(const gt_compiled *compiled, int32_t batch_size);
/* Call it before any program runs. Gives the run the list of edges, if its schedule reads them from there. */
gt_status gt_bring_edges(gt_model *model, gt_compiled *compiled, int32_t batch_size, gt_run *run,
                         gt_error *err);
#endif

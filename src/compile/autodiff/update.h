/* update.h: the tasks that end a training step by changing parameters. */
#ifndef GT_UPDATE_H
#define GT_UPDATE_H
#include "compile/autodiff/gradients.h"
#include "compile/compile.h"

/* By slot, whether it is a trainable parameter that the loss's gradient reaches. */
bool *gt_find_trained(gt_arena *arena, const gt_graph *g, gt_node loss);
/* The offsets of such slots, ascending. Notes the slots in the program, and drops them. */
gt_ints gt_list_trained(const gt_writer *w, const gt_request *request, bool *slots);
/* A weight that only ever multiplies a constant 0 may be in no task, but it still decays. */
void gt_zero_missing_gradients(const gt_gradients *g, const gt_ints *trained);
void gt_write_update(const gt_request *request, const gt_gradients *g, const gt_ints *trained);

/* The assign nodes that the loss depends on, by the slot of their parameter. */
gt_ints gt_find_assignments(gt_arena *arena, const gt_graph *g, gt_node loss);
/* `values` has the activation that each assigns. */
void gt_write_assignments(const gt_writer *w, const gt_graph *g, const gt_ints *assignments,
                          const int32_t *values);
#endif

/* adjoint.h: differentiates a program: each kind of forward task has an adjoint. */
#ifndef GT_ADJOINT_H
#define GT_ADJOINT_H
#include "compile/autodiff/gradients.h"

/* Writes the adjoints of the first `count` tasks, last first. The caller has flagged the leaves
 * that need a gradient, and the loss as having one. */
void gt_write_adjoints(const gt_gradients *g, int32_t count);

/* The two passes for an interpreted task. */
void gt_spread_need_through_nodes(const gt_gradients *g, const gt_task *task);
void gt_write_nodes_adjoint(const gt_gradients *g, const gt_task *task);

typedef struct gt_window_adjoint gt_window_adjoint;

/* Starts zeroed. */
typedef struct {
    gt_map by_table;
    GT_LIST(gt_window_adjoint *) all;
} gt_window_adjoints;

/* Gives false, and writes nothing, unless the SpMM reads a window and its calls can share an adjoint. */
bool gt_try_window_adjoint(const gt_gradients *g, gt_window_adjoints *known, const gt_spmm *forward);

/* For the SpMM of a dynamic layer. */
void gt_write_dynamic_adjoint(const gt_gradients *g, const gt_task *task);
#endif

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

/* For the SpMM of a dynamic layer. */
void gt_write_dynamic_adjoint(const gt_gradients *g, const gt_task *task);
#endif

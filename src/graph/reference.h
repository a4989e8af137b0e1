/* reference.h: the oracle. One row at a time, node by node, in float64. */
#ifndef GT_REFERENCE_H
#define GT_REFERENCE_H
#include "graph/dots.h"
#include "graph/walk.h"

/* What the leaves read. Column c of the row is at x[c * stride] or y[c * stride]. */
typedef struct {
    const void *slots, *x, *y; /* in the graph's dtype; without y, targets are 0 */
    size_t stride;
    bool training;
    unsigned random_key;
    int row;
    const double *batch_sums; /* by node; NULL for a batch of this row alone */
} gt_row;

/* Sets value[node] for every node of the order. Gives the first lookup with a bad index, or GT_NO_NODE. */
gt_node gt_reference_forward(const gt_graph *g, const gt_order *order, const gt_row *row, double *value);
/* Adds each node's contribution to its operands, last node first. The order has no dots. The caller seeds
 * `grad`. A batch sum hands on its entry of `batch_gradients`, which may be NULL without any. */
void gt_reference_backward(const gt_graph *g, const gt_order *order, const double *value,
                           const double *batch_gradients, double *grad);

/* Of a dot's terms from `first` up to `end`, from the values of their factors. */
double gt_sum_of_terms(const gt_graph *g, gt_node dot, int32_t first, int32_t end, const double *value);

/* The value of a node that is the same for all rows, from the graph's own slots. */
gt_status gt_invariant_value(const gt_graph *g, gt_id id, double *value, gt_error *err);
#endif

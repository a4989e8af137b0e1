/* reference.h: the oracle. One row at a time, node by node, in float64. */
#ifndef GT_REFERENCE_H
#define GT_REFERENCE_H
#include "graph/walk.h"

/* What the leaves read. Column c of the row is at x[c * stride] or y[c * stride]. */
typedef struct {
    const float *slots, *x, *y; /* without y, targets are 0 */
    size_t stride;
    bool training;
    unsigned random_key;
    int row;
} gt_row;

/* Sets value[node] for every node of the order. */
void gt_reference_forward(const gt_graph *g, const gt_order *order, const gt_row *row, double *value);
/* Adds each node's share to its operands, last node first. The caller seeds `grad`. */
void gt_reference_backward(const gt_graph *g, const gt_order *order, const double *value, double *grad);

/* The value of a node that is the same for all rows, from the graph's own slots. */
gt_status gt_uniform_value(const gt_graph *g, gt_node node, double *value, gt_error *err);
#endif

#ifndef GT_COUNT_H
#define GT_COUNT_H
#include "graph/graph.h"

typedef struct {
    int64_t nodes, edges, params, inputs;
} gt_counts;

/* Counts what the outputs depend on, with all that its dots and repeats hide. */
gt_status gt_graph_count(const gt_graph *g, gt_counts *counts, gt_error *err);
#endif

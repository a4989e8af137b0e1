/* unroll.h: writes repeats out as the plain loops that they stand for. Dots stay as they are. */
#ifndef GT_UNROLL_H
#define GT_UNROLL_H
#include "graph/repeat.h"

/* How many more nodes the graph would store. */
double gt_count_unrolled(const gt_graph *g);

/* Ids stay as they are, and the numbers of the stored nodes change. A failure changes nothing. */
gt_status gt_unroll(gt_graph *g, gt_error *err);
/* *copy, which must be empty, becomes the unrolled graph. The caller frees it in any case. */
gt_status gt_unroll_copy(const gt_graph *g, gt_graph *copy, gt_error *err);

/* Two places to find again in a copy: a node or GT_NO_NODE, and a count that the graph has had outside all
 * bodies. */
typedef struct {
    gt_node node, count;
} gt_landmarks;

/* The same for the compiler: the copy has no blocks, and keeps the repeats that `stays` (or NULL) marks,
 * unless one around them goes. If any stays, ids change too. */
gt_status gt_unroll_some(const gt_graph *g, const bool *stays, gt_graph *copy, gt_landmarks *landmarks,
                         gt_error *err);

/* Gives the graph itself if it has no repeats, and else that copy of it, with the same ids. The caller frees
 * *copy in any case. */
gt_status gt_without_repeats(const gt_graph **g, gt_graph *copy, gt_error *err);
/* The node of such a graph with the value of one of the original. */
gt_node gt_unrolled_node(const gt_graph *unrolled, const gt_graph *g, gt_node node);
#endif

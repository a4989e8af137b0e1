/* edit.h: changes to a graph's wiring. A refused edit leaves the graph as it was. */
#ifndef GT_EDIT_H
#define GT_EDIT_H
#include "graph/graph.h"

/* Removes parameters, as if they were 0, with the products and adds that served them. Outputs,
 * layers' units and the ends of sums keep their ids. *removed counts the distinct parameters. */
gt_status gt_prune(gt_graph *g, const gt_node *parameters, int32_t count, int32_t *removed, gt_error *err);
/* Prunes that share of the blocks' remaining entries, smallest magnitude first. */
gt_status gt_prune_smallest(gt_graph *g, const int32_t *blocks, int32_t count, double fraction,
                            int32_t *removed, gt_error *err);

/* For these parameters and those of these blocks. A frozen parameter keeps its optimizer state and is left
 * alone by training. */
gt_status gt_set_frozen(gt_graph *g, const gt_node *nodes, int32_t count, const int32_t *blocks,
                        int32_t block_count, bool frozen, gt_error *err);

/* In each pair, the second parameter becomes the first. */
gt_status gt_tie(gt_graph *g, const gt_node *pairs, int32_t count, gt_error *err);
/* In each pair, readers of the first read the second, except those that the second is computed from. */
gt_status gt_replace(gt_graph *g, const gt_node *pairs, int32_t count, gt_error *err);

typedef struct {
    gt_node source, target;
    gt_node parameter; /* GT_NO_NODE to have a new one made with the value `weight`, and put here */
    float weight;
} gt_connection;

/* Each target gains the term parameter * source and keeps its id. */
gt_status gt_connect(gt_graph *g, gt_connection *connections, int32_t count, gt_error *err);

/* *compacted, which must be empty, becomes g without the nodes that are not live, an input or a
 * block's parameter. new_slots[old slot] becomes its new slot or -1. */
gt_status gt_compact(const gt_graph *g, gt_graph *compacted, int32_t *new_slots, gt_error *err);
#endif

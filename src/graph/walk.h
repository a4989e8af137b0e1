/* walk.h: orders and reachability. Nothing here recurses: chains are millions deep. */
#ifndef GT_WALK_H
#define GT_WALK_H
#include "base/arena.h"
#include "graph/graph.h"

/* Nodes in an order that puts operands first. */
typedef struct {
    gt_node *nodes; /* NULL when that is the order of their ids */
    int32_t count;
    gt_node cycle; /* a node on a cycle, which leaves the order unfinished; else GT_NO_NODE */
} gt_order;

static inline gt_node gt_order_at(const gt_order *order, int32_t place) {
    return order->nodes ? order->nodes[place] : place;
}

/* The roots and all that they depend on. */
gt_order gt_order_from(gt_arena *arena, const gt_graph *g, const gt_node *roots, int32_t count);
/* Every node. Free of cost for a graph that was never edited. */
gt_order gt_order_all(gt_arena *arena, const gt_graph *g);

/* For each node, the one that it is a derivative of, or GT_NO_NODE. A derivative depends on that node
 * even where its formula does not read it. */
gt_node *gt_differentiated(gt_arena *arena, const gt_graph *g);
/* Every node, with each derivative after what it is of. `of` is from gt_differentiated. */
gt_order gt_order_with_derivatives(gt_arena *arena, const gt_graph *g, const gt_node *of);
/* For each node of an order of all of them, its place there. */
int32_t *gt_ranks(gt_arena *arena, const gt_order *order);

/* For each node, whether a root depends on it; with `by_gradient`, whether a root's gradient
 * reaches it. */
bool *gt_reached(gt_arena *arena, const gt_graph *g, const gt_node *roots, int32_t count, bool by_gradient);

/* Whether a node of this op depends on the rows, whatever its operands are. A repeat is taken to. */
static inline bool gt_op_varies(gt_op op) {
    return op == GT_OP_INPUT || op == GT_OP_TARGET || op == GT_OP_RANDOM || op == GT_OP_BATCH_SUM ||
           op == GT_OP_ARGUMENT || op == GT_OP_RESULT;
}

/* For each node of the order, whether it depends on an input, a target, a random number or the batch. */
bool *gt_varying(gt_arena *arena, const gt_graph *g, const gt_order *order);
#endif

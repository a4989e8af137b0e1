#include "graph/derive.h"

#include "graph/walk.h"

typedef struct {
    gt_builder builder;
    gt_node y;
    const gt_node *nodes;
    int32_t count;
    gt_node *derivatives;
    gt_node one;  /* the seed */
    bool *steady; /* by node of the graph as it was: finite and the same for all rows */
} derivation;

static gt_node apply(derivation *d, gt_op op, gt_node a, gt_node b, gt_node c) {
    if (op == GT_OP_SCALE && a == d->one)
        return b;
    /* A plain product by a weight lifts into a dense step, as the forward one did. */
    if (op == GT_OP_SCALE && b < d->builder.before.count && d->builder.status == GT_OK && d->steady[b])
        op = GT_OP_MULTIPLY;
    return gt_add_op(&d->builder, op, (gt_node[]){a, b, c});
}

static gt_node adjoint(derivation *d, gt_node y, int which, gt_node g) {
    const gt_graph *graph = d->builder.graph;
    int arity = gt_arity_of(graph, y);
    gt_node a = gt_operand(graph, y, 0);
    gt_node b = arity > 1 ? gt_operand(graph, y, 1) : 0;
#define K(number) gt_add_constant(&d->builder, (float)(number))
#define NONE GT_NO_NODE
#define F1(code, a) apply(d, GT_OP_##code, a, 0, 0)
#define F2(code, a, b) apply(d, GT_OP_##code, a, b, 0)
#define F3(code, a, b, c) apply(d, GT_OP_##code, a, b, c)
#define CASE(code, name, arity, value, to_a, to_b, to_c)                                                     \
    case GT_OP_##code: return which == 0 ? (to_a) : which == 1 ? (to_b) : (to_c);
    switch (gt_op_of(graph, y)) {
        GT_OPS(CASE)
    default: return GT_NO_NODE;
    }
}

/* Ops that give a finite result for all finite operands of a model's usual size. */
static bool keeps_finite(gt_op op) {
    return !gt_op_varies(op) && op != GT_OP_DIVIDE && op != GT_OP_POWER && op != GT_OP_LOG &&
           op != GT_OP_SQRT;
}

static gt_status derive(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    derivation *d = context;
    const gt_graph *g = d->builder.graph;
    gt_order order = gt_order_from(arena, g, &d->y, 1);
    bool *wanted = GT_TAKE(arena, bool, g->count); /* is, or depends on, one of the nodes */
    d->steady = GT_TAKE(arena, bool, g->count);
    for (int32_t i = 0; i < d->count; i++)
        wanted[d->nodes[i]] = true;
    for (int32_t place = 0; place < order.count; place++) {
        gt_node node = order.nodes[place];
        d->steady[node] = keeps_finite(gt_op_of(g, node));
        for (int which = 0; which < gt_arity_of(g, node); which++) {
            wanted[node] |= wanted[gt_operand(g, node, which)];
            d->steady[node] &= d->steady[gt_operand(g, node, which)];
        }
    }

    gt_node *gradient = gt_arena_filled(arena, (size_t)g->count, GT_NO_NODE);
    gradient[d->y] = d->one = gt_add_constant(&d->builder, 1);
    for (int32_t place = order.count - 1; place >= 0; place--) {
        gt_node node = order.nodes[place];
        for (int which = 0; gradient[node] != GT_NO_NODE && which < gt_arity_of(g, node); which++) {
            gt_node operand = gt_operand(g, node, which);
            gt_node share = wanted[operand] ? adjoint(d, node, which, gradient[node]) : GT_NO_NODE;
            if (share != GT_NO_NODE)
                gradient[operand] = gt_add_to_chain(&d->builder, GT_OP_ADD, gradient[operand], share);
        }
    }
    for (int32_t i = 0; i < d->count; i++) {
        gt_node found = gradient[d->nodes[i]];
        d->derivatives[i] = found == GT_NO_NODE ? gt_add_constant(&d->builder, 0) : found;
        /* d(w * x)/dx is w. A node of its own keeps derivatives by it, and edits of it, apart. */
        if (found != GT_NO_NODE && found < d->builder.before.count)
            d->derivatives[i] = gt_add_binary(&d->builder, GT_OP_MULTIPLY, d->one, found);
    }
    return d->builder.status;
}

gt_status gt_derive(gt_graph *g, gt_node y, const gt_node *nodes, int32_t count, gt_node *derivatives,
                    gt_error *err) {
    derivation d = {.builder = gt_build(g, err), .y = y, .nodes = nodes, .count = count};
    d.derivatives = derivatives;
    d.builder.status = gt_with_arena(derive, &d, err);
    return gt_build_finish(&d.builder);
}

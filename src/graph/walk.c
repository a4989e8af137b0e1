#include "graph/walk.h"

#include "graph/dots.h"

enum { UNSEEN, ON_PATH, DONE };

typedef struct {
    gt_node node;
    int32_t started; /* of its operands */
} frame;

typedef struct {
    gt_arena *arena;
    const gt_graph *graph;
    const gt_node *of; /* one more operand for each node, or NULL */
    uint8_t *state;
    GT_LIST(frame) path;
    gt_ints order;
    gt_node cycle;
} search;

/* A dot with a new list first visits its factors term by term, as its expansion would. Those count from below
 * 0. */
static void enter(search *s, gt_node node) {
    const gt_graph *g = s->graph;
    bool has_new_list = gt_op_of(g, node) == GT_OP_DOT && (s->state[gt_operand(g, node, 0)] != DONE ||
                                                           s->state[gt_operand(g, node, 1)] != DONE);
    s->state[node] = ON_PATH;
    GT_PUSH(s->arena, s->path, (frame){node, has_new_list ? -gt_count_reads(g, node) : 0});
}

/* GT_NO_NODE after the last. */
static gt_node next_operand(const search *s, frame *f) {
    const gt_graph *g = s->graph;
    int32_t which = f->started++, arity = gt_arity_of(g, f->node);
    if (which < 0)
        return gt_read_by(g, f->node, gt_count_reads(g, f->node) + which);
    return which < arity             ? gt_operand(g, f->node, which)
           : which == arity && s->of ? s->of[f->node]
                                     : GT_NO_NODE;
}

static void visit(search *s, gt_node root) {
    if (s->state[root] != UNSEEN || s->cycle != GT_NO_NODE)
        return;
    enter(s, root);
    while (s->path.count > 0) {
        frame *top = &s->path.at[s->path.count - 1];
        gt_node operand = next_operand(s, top);
        if (operand == GT_NO_NODE) {
            s->state[top->node] = DONE;
            GT_PUSH(s->arena, s->order, top->node);
            s->path.count--;
        } else if (s->state[operand] == UNSEEN) {
            enter(s, operand);
        } else if (s->state[operand] != DONE) {
            s->cycle = operand;
            return;
        }
    }
}

/* With no list, every node is a root. */
static gt_order search_from(gt_arena *arena, const gt_graph *g, const gt_node *of, const gt_node *roots,
                            int32_t count) {
    search s = {.arena = arena,
                .graph = g,
                .of = of,
                .state = GT_TAKE(arena, uint8_t, g->count),
                .cycle = GT_NO_NODE};
    GT_RESERVE(arena, s.order, count + 1);
    for (int32_t i = 0; i < count; i++)
        visit(&s, roots ? roots[i] : i);
    gt_arena_drop(arena, s.state);
    gt_arena_drop(arena, s.path.at);
    return (gt_order){s.order.at, s.order.count, s.cycle};
}

gt_order gt_order_from(gt_arena *arena, const gt_graph *g, const gt_node *roots, int32_t count) {
    return search_from(arena, g, NULL, roots, count);
}

gt_order gt_order_all(gt_arena *arena, const gt_graph *g) {
    return g->unordered ? search_from(arena, g, NULL, NULL, g->count)
                        : (gt_order){NULL, g->count, GT_NO_NODE};
}

gt_node *gt_differentiated(gt_arena *arena, const gt_graph *g) {
    gt_node *of = gt_arena_filled(arena, (size_t)g->count, GT_NO_NODE);
    for (int32_t i = 0; i < g->derivatives.count; i++)
        of[g->derivatives.at[i].node] = g->derivatives.at[i].of;
    return of;
}

gt_order gt_order_with_derivatives(gt_arena *arena, const gt_graph *g, const gt_node *of) {
    return g->derivatives.count > 0 ? search_from(arena, g, of, NULL, g->count) : gt_order_all(arena, g);
}

int32_t *gt_ranks(gt_arena *arena, const gt_order *order) {
    int32_t *rank = GT_TAKE(arena, int32_t, order->count);
    for (int32_t position = 0; position < order->count; position++)
        rank[gt_order_at(order, position)] = position;
    return rank;
}

bool *gt_reached(gt_arena *arena, const gt_graph *g, const gt_node *roots, int32_t count, bool by_gradient) {
    bool stops[GT_OP_CODES][3] = {0};
    for (int op = 0; by_gradient && op < GT_OP_COUNT; op++)
        for (int which = 0; which < 3; which++)
            stops[op][which] = !gt_op_passes_gradient((gt_op)op, which);
    bool *reached = GT_TAKE(arena, bool, g->count);
    for (int32_t i = 0; i < count; i++)
        reached[roots[i]] = true;
    /* One pass down the nodes needs no order: those that it has passed before they are reached wait in a
     * list. */
    gt_ints later = {0};
    for (gt_node passed = g->count; passed > 0 || later.count > 0;) {
        gt_node node = later.count > 0 ? later.at[--later.count] : --passed;
        for (int which = 0, arity = reached[node] ? gt_count_walked(g, node) : 0; which < arity; which++) {
            gt_node operand = gt_operand(g, node, which);
            if (stops[gt_op_of(g, node)][GT_MIN(which, 2)])
                continue;
            if (operand >= passed && !reached[operand])
                GT_PUSH(arena, later, operand);
            reached[operand] = true;
        }
    }
    gt_mark_weights(g, (uint8_t *)reached, true, 0);
    gt_arena_drop(arena, later.at);
    return reached;
}

bool *gt_varying(gt_arena *arena, const gt_graph *g, const gt_order *order) {
    bool *varying = GT_TAKE(arena, bool, g->count);
    for (int32_t position = 0; position < order->count; position++) {
        gt_node node = gt_order_at(order, position);
        varying[node] = gt_op_varies(gt_op_of(g, node));
        for (int which = 0; which < gt_count_walked(g, node); which++)
            varying[node] |= varying[gt_operand(g, node, which)];
    }
    return varying;
}

#include "graph/extract.h"

#include "base/sort.h"
#include "graph/dots.h"

/* What `copies` holds besides a node of the copy plus one. */
enum { UNSEEN = 0, NEEDED = -1 };

static void need(gt_extraction *e, gt_node node) {
    if (e->copies[node] != UNSEEN)
        return;
    e->copies[node] = NEEDED;
    gt_ints *list = gt_op_of(e->graph, node) == GT_OP_CONST ? &e->constants
                    : e->is_input(e->context, node)         ? &e->inputs
                                                            : &e->formulas;
    GT_PUSH(e->arena, *list, node);
}

static void sort_nodes(gt_arena *arena, gt_ints nodes) {
    int32_t *keys = GT_TAKE(arena, int32_t, nodes.count);
    for (int32_t i = 0; i < nodes.count; i++)
        keys[i] = nodes.at[i];
    gt_sort_by(arena, nodes.at, keys, nodes.count);
    gt_arena_drop(arena, keys);
}

/* A list waits for the first dot that reads it, since it must come just before one. */
static gt_node copy_of(gt_extraction *e, gt_builder *builder, gt_node node) {
    if (e->copies[node] == NEEDED) {
        const gt_node_list *list = gt_list_at(e->graph, node);
        gt_extend_with_zeros(e->arena, &e->members, list->count);
        for (int32_t k = 0; k < list->count; k++)
            e->members.at[k] = e->copies[gt_list_member(e->graph, list, k)] - 1;
        e->copies[node] = gt_append_list(builder, (gt_sequence){e->members.at, list->count,
                                                                .is_weights = list->is_weights}) +
                          1;
    }
    return e->copies[node] - 1;
}

static gt_node copy_formula(gt_extraction *e, gt_builder *builder, gt_node node) {
    const gt_op op = gt_op_of(e->graph, node);
    if (gt_op_arity[op] == 0)
        return gt_add_unary(
            builder, op, op == GT_OP_RANDOM ? gt_leaf_number(e->graph, node) - e->first_stream : GT_NO_NODE);
    gt_node operands[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++)
        operands[which] = copy_of(e, builder, gt_operand(e->graph, node, which));
    if (op == GT_OP_DOT)
        gt_begin_dots(builder, 1, gt_dot_length(e->graph, node), false);
    return gt_add_op(builder, op, operands);
}

/* Only in an edited graph does a node wait for a later one, and then it is no dot. */
static void copy_in_order(gt_extraction *e, gt_builder *builder, gt_node root) {
    const gt_graph *g = e->graph;
    GT_PUSH(e->arena, e->pending, root);
    while (e->pending.count > 0) {
        int32_t waiting = e->pending.count;
        gt_node node = e->pending.at[waiting - 1];
        for (int which = 0; gt_op_of(g, node) != GT_OP_DOT && which < gt_arity_of(g, node); which++)
            if (e->copies[gt_operand(g, node, which)] == NEEDED)
                GT_PUSH(e->arena, e->pending, gt_operand(g, node, which));
        if (e->pending.count > waiting)
            continue;
        if (e->copies[node] == NEEDED)
            e->copies[node] = copy_formula(e, builder, node) + 1;
        e->pending.count--;
    }
}

static void find_needed(gt_extraction *e, const gt_node *roots, int32_t count) {
    e->constants.count = e->inputs.count = e->formulas.count = 0;
    for (int32_t i = 0; i < count; i++)
        need(e, roots[i]);
    for (int32_t i = 0; i < e->formulas.count; i++)
        for (int which = 0, arity = gt_arity_of(e->graph, e->formulas.at[i]); which < arity; which++)
            need(e, gt_operand(e->graph, e->formulas.at[i], which));
    sort_nodes(e->arena, e->constants);
    sort_nodes(e->arena, e->inputs);
    sort_nodes(e->arena, e->formulas);
    e->first_stream = e->graph->stream_count;
    for (const gt_node *node = e->formulas.at; node < e->formulas.at + e->formulas.count; node++)
        if (gt_op_of(e->graph, *node) == GT_OP_RANDOM)
            e->first_stream = GT_MIN(e->first_stream, gt_leaf_number(e->graph, *node));
}

static void forget(const gt_extraction *e, gt_ints nodes) {
    for (int32_t i = 0; i < nodes.count; i++)
        e->copies[nodes.at[i]] = UNSEEN;
}

gt_status gt_extract(gt_extraction *e, const gt_node *roots, int32_t count, gt_graph *copy, gt_error *err) {
    const gt_graph *g = e->graph;
    find_needed(e, roots, count);
    copy->dtype = g->dtype;
    gt_builder builder = gt_build(copy, err);
    gt_build_reserve(&builder, (int64_t)e->constants.count + e->inputs.count + e->formulas.count,
                     e->constants.count);
    for (int32_t i = 0; i < e->constants.count; i++) {
        const int32_t slot = gt_leaf_number(g, e->constants.at[i]);
        e->copies[e->constants.at[i]] =
            gt_add_value(&builder, gt_slot_value(g, slot), (gt_role)g->roles[slot]) + 1;
    }
    for (int32_t i = 0; i < e->inputs.count; i++)
        e->copies[e->inputs.at[i]] = gt_add_leaf(&builder, GT_OP_INPUT) + 1;
    for (int32_t i = 0; builder.status == GT_OK && i < e->formulas.count; i++)
        if (gt_op_of(g, e->formulas.at[i]) != GT_OP_LIST)
            copy_in_order(e, &builder, e->formulas.at[i]);
    GT_TRY(builder.status);
    gt_extend_with_zeros(e->arena, &e->members, count);
    for (int32_t i = 0; i < count; i++)
        e->members.at[i] = e->copies[roots[i]] - 1;
    forget(e, e->constants);
    forget(e, e->inputs);
    forget(e, e->formulas);
    return gt_graph_set_outputs(copy, e->members.at, count, err);
}

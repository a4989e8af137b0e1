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

static void sort_nodes(gt_arena *arena, gt_ints nodes, const int32_t *ranks) {
    int32_t *keys = GT_TAKE(arena, int32_t, nodes.count);
    for (int32_t i = 0; i < nodes.count; i++)
        keys[i] = ranks ? ranks[nodes.at[i]] : nodes.at[i];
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
    gt_node operands[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++)
        operands[which] = copy_of(e, builder, gt_operand(e->graph, node, which));
    if (op == GT_OP_DOT)
        gt_begin_dots(builder, 1, gt_dot_length(e->graph, node), false);
    return gt_op_arity[op] > 0 ? gt_add_op(builder, op, operands) : gt_add_leaf(builder, op);
}

static void find_needed(gt_extraction *e, const gt_node *roots, int32_t count) {
    gt_ints *lists[] = {&e->constants, &e->inputs, &e->formulas};
    for (size_t k = 0; k < GT_LENGTH(lists); k++)
        while (lists[k]->count > 0)
            e->copies[lists[k]->at[--lists[k]->count]] = UNSEEN;
    for (int32_t i = 0; i < count; i++)
        need(e, roots[i]);
    for (int32_t i = 0; i < e->formulas.count; i++)
        for (int which = 0, arity = gt_arity_of(e->graph, e->formulas.at[i]); which < arity; which++)
            need(e, gt_operand(e->graph, e->formulas.at[i], which));
    for (size_t k = 0; k < GT_LENGTH(lists); k++)
        sort_nodes(e->arena, *lists[k], lists[k] == &e->formulas ? e->ranks : NULL);
}

gt_status gt_extract(gt_extraction *e, const gt_node *roots, int32_t count, gt_graph *copy, gt_error *err) {
    const gt_graph *g = e->graph;
    e->copies = e->copies ? e->copies : GT_TAKE(e->arena, gt_node, g->count);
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
            e->copies[e->formulas.at[i]] = copy_formula(e, &builder, e->formulas.at[i]) + 1;
    GT_TRY(builder.status);
    gt_extend_with_zeros(e->arena, &e->members, count);
    for (int32_t i = 0; i < count; i++)
        e->members.at[i] = e->copies[roots[i]] - 1;
    return gt_graph_set_outputs(copy, e->members.at, count, err);
}

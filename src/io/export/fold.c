#define GT_IN_DOUBLES
#include "io/export/fold.h"

#include "base/host_kernels.h"
#include "graph/dots.h"
#include "graph/walk.h"

/* What a node is when the training flag is 0. */
typedef struct {
    gt_node stand_in;
    bool is_known;
    double value;
} outcome;

static outcome outcome_of(gt_graph *g, const outcome *all, gt_node node) {
    gt_op op = gt_op_of(g, node);
    if (gt_op_arity[op] == 0 || op == GT_OP_DOT)
        return (outcome){node, op == GT_OP_CONST || op == GT_OP_TRAINING,
                         op == GT_OP_CONST ? gt_const_value(g, node) : 0};
    outcome in[3] = {0};
    bool all_known = true, is_chosen_one[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++) {
        gt_node *operand = gt_operand_place(g, node, which);
        in[which] = all[*operand];
        all_known &= in[which].is_known;
        /* A weight that happens to be 1 stays, so that its GEMM remains dense. */
        is_chosen_one[which] = in[which].stand_in != *operand && in[which].is_known && in[which].value == 1;
        *operand = in[which].stand_in;
    }
    all_known &= op != GT_OP_LOOKUP && op != GT_OP_BATCH_SUM;
    if (op == GT_OP_SELECT && in[0].is_known)
        return in[in[0].value != 0 ? 1 : 2];
    if (op == GT_OP_MULTIPLY && (is_chosen_one[0] || is_chosen_one[1]))
        return in[is_chosen_one[0] ? 1 : 0];
    if (op == GT_OP_LESS && gt_op_of(g, in[0].stand_in) == GT_OP_RANDOM && in[1].is_known && in[1].value <= 0)
        return (outcome){node, true, 0};
    return (outcome){
        node, all_known,
        all_known ? gt_rounded_to(g->dtype, gt_value((int)op, in[0].value, in[1].value, in[2].value)) : 0};
}

gt_status gt_fold_choices(gt_arena *arena, gt_graph *g, gt_node **stand_ins, gt_error *err) {
    gt_order order = gt_order_all(arena, g);
    outcome *all = GT_TAKE(arena, outcome, g->count);
    for (int32_t position = 0; position < order.count; position++)
        all[gt_order_at(&order, position)] = outcome_of(g, all, gt_order_at(&order, position));
    for (int32_t i = 0; i < g->outputs.count; i++)
        g->outputs.at[i] = all[g->outputs.at[i]].stand_in;
    gt_builder builder = gt_build(g, err);
    gt_ints members = {0};
    for (const gt_node_list *list = g->lists.at; list < g->lists.at + g->lists.count; list++) {
        gt_extend_with_zeros(arena, &members, list->count);
        for (int32_t k = 0; k < list->count; k++)
            members.at[k] = all[gt_list_member(g, list, k)].stand_in;
        if (gt_op_of(g, list->node) == GT_OP_LIST)
            gt_overwrite_list(&builder, list->node, members.at);
    }
    *stand_ins = GT_TAKE(arena, gt_node, g->count);
    for (gt_node node = 0; node < g->count; node++)
        (*stand_ins)[node] = all[node].stand_in;
    gt_arena_drop(arena, all);
    return builder.status;
}

#include "graph/reference.h"

#define GT_IN_DOUBLES
#include "base/host_kernels.h"
#include "graph/lookup.h"
#include "graph/unroll.h"

static double leaf_value(gt_dtype dtype, gt_op op, int32_t number, const gt_row *row) {
    switch (op) {
    case GT_OP_CONST: return gt_element_at(dtype, row->slots, number);
    case GT_OP_INPUT: return row->x ? gt_element_at(dtype, row->x, number * (int64_t)row->stride) : 0;
    case GT_OP_TARGET: return row->y ? gt_element_at(dtype, row->y, number * (int64_t)row->stride) : 0;
    case GT_OP_RANDOM: return gt_random_value(row->random_key, row->row, number);
    case GT_OP_TRAINING: return row->training;
    default: return 0;
    }
}

static void read_operands(const gt_graph *g, gt_node node, const double *value, double in[3]) {
    for (int which = 0; which < 3; which++)
        in[which] = which < gt_arity_of(g, node) ? value[gt_operand(g, node, which)] : 0;
}

/* An index is whole or not as the other engines see it, in the graph's dtype. */
static gt_node item_read_by(const gt_graph *g, gt_node lookup, const double *value) {
    return gt_column_item(g, gt_operand(g, lookup, 1),
                          gt_rounded_to(g->dtype, value[gt_operand(g, lookup, 0)]));
}

double gt_sum_of_terms(const gt_graph *g, gt_node dot, int32_t first, int32_t end, const double *value) {
    double sum = -0.0;
    for (int32_t k = first; k < end; k++)
        sum += value[gt_dot_factor(g, dot, k, 0)] * value[gt_dot_factor(g, dot, k, 1)];
    return sum;
}

gt_node gt_reference_forward(const gt_graph *g, const gt_order *order, const gt_row *row, double *value) {
    gt_node failed = GT_NO_NODE;
    for (int32_t position = 0; position < order->count; position++) {
        gt_node node = gt_order_at(order, position);
        gt_op op = gt_op_of(g, node);
        if (op == GT_OP_LOOKUP) {
            gt_node item = item_read_by(g, node, value);
            value[node] = item == GT_NO_NODE ? NAN : value[item];
            failed = failed == GT_NO_NODE && item == GT_NO_NODE ? node : failed;
            continue;
        }
        if (op == GT_OP_DOT || op == GT_OP_LIST) {
            value[node] = op == GT_OP_DOT ? gt_sum_of_terms(g, node, 0, gt_dot_length(g, node), value) : 0;
            continue;
        }
        if (op == GT_OP_BATCH_SUM && row->batch_sums) {
            value[node] = row->batch_sums[node];
            continue;
        }
        double in[3];
        read_operands(g, node, value, in);
        value[node] = gt_op_arity[op] ? gt_value(op, in[0], in[1], in[2])
                                      : leaf_value(g->dtype, op, gt_leaf_number(g, node), row);
    }
    return failed;
}

void gt_reference_backward(const gt_graph *g, const gt_order *order, const double *value,
                           const double *batch_gradients, double *grad) {
    for (int32_t place = order->count - 1; place >= 0; place--) {
        gt_node node = gt_order_at(order, place);
        gt_node item = gt_op_of(g, node) == GT_OP_LOOKUP ? item_read_by(g, node, value) : GT_NO_NODE;
        if (item != GT_NO_NODE)
            grad[item] += grad[node];
        if (gt_op_of(g, node) == GT_OP_BATCH_SUM) {
            grad[gt_operand(g, node, 0)] += batch_gradients[node];
            continue;
        }
        double in[3];
        read_operands(g, node, value, in);
        for (int which = 0; which < gt_arity_of(g, node); which++)
            grad[gt_operand(g, node, which)] +=
                gt_adjoint(gt_op_of(g, node), which, grad[node], in[0], in[1], in[2], value[node]);
    }
}

typedef struct {
    const gt_graph *graph;
    gt_id id;
    double value;
    gt_graph unrolled;
} evaluation;

static bool reads_repeat(gt_arena *arena, const gt_graph *g, gt_scalar s) {
    gt_order order = gt_order_from(arena, g, &s.node, g->repeats.count > 0);
    for (int32_t position = 0; position < order.count; position++)
        s.is_repeated |= gt_op_of(g, order.nodes[position]) == GT_OP_RESULT;
    return s.is_repeated;
}

static gt_status evaluate(gt_arena *arena, void *context, gt_error *err) {
    evaluation *job = context;
    if (reads_repeat(arena, job->graph, gt_scalar_of(job->graph, job->id)))
        GT_TRY(gt_without_repeats(&job->graph, &job->unrolled, err));
    const gt_graph *g = job->graph;
    gt_scalar s = gt_scalar_of(g, job->id);
    gt_ints roots = {0};
    if (!gt_is_hidden(s))
        GT_PUSH(arena, roots, s.node);
    for (int32_t i = 2 * s.first; i < 2 * s.end; i++)
        GT_PUSH(arena, roots, gt_read_by(g, s.node, i));
    gt_order order = gt_order_from(arena, g, roots.at, roots.count);
    for (int32_t position = 0; position < order.count; position++) {
        gt_op op = gt_op_of(g, order.nodes[position]);
        if (gt_op_varies(op))
            return GT_FAIL(err, GT_EINVAL,
                           "node %lld depends on node %lld (%s), so it differs from row to row; use g:trace",
                           (long long)job->id + 1, gt_shown_id(g, order.nodes[position]), gt_op_names[op]);
    }
    double *value = GT_TAKE(arena, double, g->count);
    gt_node failed = gt_reference_forward(g, &order, &(gt_row){.slots = g->values}, value);
    job->value = gt_is_hidden(s) ? gt_sum_of_terms(g, s.node, s.first, s.end, value) : value[s.node];
    if (failed == GT_NO_NODE)
        return GT_OK;
    return gt_blame_index(value[gt_operand(g, failed, 0)], gt_column_length(g, gt_operand(g, failed, 1)), "",
                          err);
}

gt_status gt_invariant_value(const gt_graph *g, gt_id id, double *value, gt_error *err) {
    evaluation job = {g, .id = id};
    gt_node node = gt_scalar_of(g, id).node;
    gt_status status = GT_OK;
    if (gt_op_of(g, node) == GT_OP_CONST)
        job.value = gt_const_value(g, node);
    else
        status = gt_with_arena(evaluate, &job, err);
    gt_graph_free(&job.unrolled);
    *value = job.value;
    return status;
}

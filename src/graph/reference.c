#include "graph/reference.h"

#define GT_REAL double
#include "base/host_kernels.h"

static double leaf_value(gt_op op, int32_t number, const gt_row *row) {
    switch (op) {
    case GT_OP_CONST: return row->slots[number];
    case GT_OP_INPUT: return row->x ? row->x[(size_t)number * row->stride] : 0;
    case GT_OP_TARGET: return row->y ? row->y[(size_t)number * row->stride] : 0;
    case GT_OP_RANDOM: return gt_random_value(row->random_key, row->row, number);
    case GT_OP_TRAINING: return row->training;
    default: return 0;
    }
}

static void read_operands(const gt_graph *g, gt_node node, const double *value, double in[3]) {
    for (int which = 0; which < 3; which++)
        in[which] = which < gt_arity_of(g, node) ? value[gt_operand(g, node, which)] : 0;
}

void gt_reference_forward(const gt_graph *g, const gt_order *order, const gt_row *row, double *value) {
    for (int32_t place = 0; place < order->count; place++) {
        gt_node node = gt_order_at(order, place);
        gt_op op = gt_op_of(g, node);
        double in[3];
        read_operands(g, node, value, in);
        value[node] = gt_op_arity[op] ? gt_value(op, in[0], in[1], in[2])
                                      : leaf_value(op, gt_leaf_number(g, node), row);
    }
}

void gt_reference_backward(const gt_graph *g, const gt_order *order, const double *value, double *grad) {
    for (int32_t place = order->count - 1; place >= 0; place--) {
        gt_node node = gt_order_at(order, place);
        double in[3];
        read_operands(g, node, value, in);
        for (int which = 0; which < gt_arity_of(g, node); which++)
            grad[gt_operand(g, node, which)] +=
                gt_adjoint(gt_op_of(g, node), which, grad[node], in[0], in[1], in[2], value[node]);
    }
}

typedef struct {
    const gt_graph *graph;
    gt_node node;
    double value;
} evaluation;

static gt_status evaluate(gt_arena *arena, void *context, gt_error *err) {
    evaluation *job = context;
    const gt_graph *g = job->graph;
    gt_order order = gt_order_from(arena, g, &job->node, 1);
    for (int32_t place = 0; place < order.count; place++) {
        gt_op op = gt_op_of(g, order.nodes[place]);
        if (gt_op_varies(op))
            return GT_FAIL(err, GT_EINVAL,
                           "node %d depends on node %d (%s), so it differs from row to row; use g:trace",
                           job->node + 1, order.nodes[place] + 1, gt_op_names[op]);
    }
    double *value = GT_TAKE(arena, double, g->count);
    gt_reference_forward(g, &order, &(gt_row){.slots = g->values}, value);
    job->value = value[job->node];
    return GT_OK;
}

gt_status gt_uniform_value(const gt_graph *g, gt_node node, double *value, gt_error *err) {
    evaluation job = {g, node, 0};
    if (gt_op_of(g, node) == GT_OP_CONST)
        job.value = g->values[gt_leaf_number(g, node)];
    else
        GT_TRY(gt_with_arena(evaluate, &job, err));
    *value = job.value;
    return GT_OK;
}

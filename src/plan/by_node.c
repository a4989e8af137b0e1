/* Writes nodes, as they are, into tasks for the interpreter: all of the scalar engine, and what is
 * too narrow to be worth a kernel in the lifted one. */
#include "base/sort.h"
#include "plan/lifter.h"

static int32_t add_instruction(gt_lifter *l, gt_op op, const int32_t operands[3]) {
    gt_node_batch *batch = &l->batch;
    int32_t out = gt_new_places(&l->writer, batch->uniform, 1), level = 0;
    if (batch->levels.count == 0)
        batch->first_place = out;
    for (int which = 0; which < gt_op_arity[op]; which++)
        if (operands[which] >= batch->first_place)
            level = GT_MAX(level, batch->levels.at[operands[which] - batch->first_place] + 1);
    GT_PUSH(l->arena, batch->levels, level);
    GT_PUSH(l->arena, batch->code, op);
    for (int which = 0; which < 3; which++) /* spare operands repeat the first, so all can be read */
        GT_PUSH(l->arena, batch->code, operands[which < gt_op_arity[op] ? which : 0]);
    GT_PUSH(l->arena, batch->code, out);
    return out;
}

/* Whether the node's value is in U already. */
static bool is_in_uniforms(const gt_lifter *l, gt_node node) {
    if (!l->marks || l->marks[node] & GT_MARK_VARYING)
        return false;
    return gt_resolved(l, gt_refer(l, node)) != GT_NONE;
}

static int32_t operand_place(gt_lifter *l, gt_node node) {
    if (!is_in_uniforms(l, node))
        return gt_place_of(l, node);
    int32_t place = gt_resolved(l, gt_refer(l, node));
    return l->batch.uniform ? place : add_instruction(l, GT_OP_CONST, (int32_t[3]){place});
}

static void add_node(gt_lifter *l, gt_node node) {
    const gt_graph *g = l->graph;
    gt_op op = gt_op_of(g, node);
    int32_t operands[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++)
        operands[which] = operand_place(l, gt_operand(g, node, which));
    if (op == GT_OP_RANDOM) {
        operands[0] = gt_leaf_number(g, node);
    } else if (op == GT_OP_CONST || op == GT_OP_TRAINING) {
        operands[0] = gt_refer(l, node);
        op = GT_OP_CONST;
    } else if (gt_op_arity[op] == 0) { /* traced, but with nothing to read: a target without y */
        op = GT_OP_REMOVED;
    }
    gt_set_place(l, node, add_instruction(l, op, operands));
    l->batch.nodes++;
}

static bool is_ready(const gt_lifter *l, gt_node node) {
    return gt_place_of(l, node) != GT_NONE || is_in_uniforms(l, node);
}

int32_t gt_batch_node(gt_lifter *l, gt_node node, bool uniform) {
    gt_ints *stack = &l->batch.stack;
    if (l->batch.uniform != uniform)
        gt_flush_batch(l);
    l->batch.uniform = uniform;
    GT_PUSH(l->arena, *stack, node);
    while (stack->count > 0) {
        int32_t waiting = stack->count;
        gt_node top = stack->at[waiting - 1];
        if (is_ready(l, top)) {
            stack->count--;
            continue;
        }
        for (int which = gt_arity_of(l->graph, top) - 1; which >= 0; which--)
            if (!is_ready(l, gt_operand(l->graph, top, which)))
                GT_PUSH(l->arena, *stack, gt_operand(l->graph, top, which));
        if (stack->count == waiting)
            add_node(l, top);
    }
    return operand_place(l, node);
}

void gt_flush_batch(gt_lifter *l) {
    gt_node_batch *batch = &l->batch;
    const gt_writer *w = &l->writer;
    int32_t count = batch->levels.count;
    if (count == 0)
        return;
    int32_t *order = gt_order_by(l->arena, batch->levels.at, count);
    gt_nodes_task task = {.code = w->program->tables.count};
    gt_ints starts = {0};
    for (int32_t i = 0; i < count; i++) {
        if (batch->levels.at[order[i]] == starts.count)
            GT_PUSH(l->arena, starts, i);
        gt_write_table(w, batch->code.at + (size_t)order[i] * GT_CODE_SIZE, GT_CODE_SIZE);
    }
    task.level_count = starts.count;
    GT_PUSH(l->arena, starts, count);
    task.levels = gt_write_table(w, starts.at, starts.count);
    gt_write_task(w, (gt_task){GT_TASK_NODES, batch->uniform, .nodes = task});
    if (batch->nodes > 0)
        GT_PUSH(l->arena, w->program->steps,
                (gt_plan_step){GT_STEP_MAP, batch->nodes, .uniform = batch->uniform, .interpreted = true});
    gt_arena_drop(l->arena, order);
    gt_arena_drop(l->arena, starts.at);
    batch->code.count = batch->levels.count = batch->nodes = 0;
}

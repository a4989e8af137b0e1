/* Rewrites the forward tasks for a new order of U. */
#include "plan/lifter.h"

typedef struct {
    const gt_writer *writer;
    gt_program *program;
    const int32_t *moved;
} move;

static void move_place(const move *m, int32_t *place) {
    *place = *place < 0 ? *place : m->moved[*place];
}

static void move_index(const move *m, gt_index *index, int32_t count) {
    if (index->table >= 0) {
        for (int32_t i = 0; i < count; i++)
            move_place(m, &m->program->tables.at[index->table + i]);
    } else if (index->base >= 0) {
        int32_t *places = GT_TAKE(m->writer->arena, int32_t, count);
        for (int32_t i = 0; i < count; i++)
            places[i] = m->moved[gt_at(m->program, *index, i)];
        *index = gt_write_index(m->writer, places, count);
        gt_arena_drop(m->writer->arena, places);
    }
}

static void move_sum(const move *m, gt_sum *sum, bool uniform) {
    int32_t entries = gt_at(m->program, sum->start, sum->count);
    move_index(m, &sum->bias, sum->count);
    if (uniform || sum->uniform_factors)
        move_index(m, &sum->factor, entries);
    if (uniform) {
        move_index(m, &sum->source, entries);
        move_index(m, &sum->out, sum->count);
    }
}

static void move_map(const move *m, const gt_map_task *map) {
    int32_t length, operand = map->operands;
    const int32_t *code = gt_interned(&m->program->expressions, map->expression, &length);
    for (int32_t i = 0; i < length; i++) {
        if (gt_instruction_op(code[i]) == GT_OP_CONST)
            move_index(m, &m->program->operands.at[operand].at, map->lanes);
        operand += gt_op_arity[gt_instruction_op(code[i])] == 0;
    }
}

static void move_nodes(const move *m, const gt_nodes_task *nodes, bool uniform) {
    int32_t *code = m->program->tables.at + nodes->code;
    for (int32_t i = gt_instruction_count(m->program, nodes); i > 0; i--, code += GT_CODE_SIZE) {
        for (int field = GT_CODE_A; field <= GT_CODE_C && (uniform || code[GT_CODE_OP] == GT_OP_CONST);
             field++)
            move_place(m, &code[field]);
        if (uniform)
            move_place(m, &code[GT_CODE_OUT]);
    }
}

/* Forward tasks only, among which no map is uniform. */
static void move_task(const move *m, gt_task *task) {
    switch (task->kind) {
    case GT_TASK_PRODUCT:
        move_place(m, &task->product.weights);
        move_place(m, &task->product.bias);
        break;
    case GT_TASK_SUM: move_sum(m, &task->sum, task->uniform); break;
    case GT_TASK_MAP: move_map(m, &task->map); break;
    case GT_TASK_NODES: move_nodes(m, &task->nodes, task->uniform); break;
    case GT_TASK_EXTREME:
        if (task->uniform) {
            move_index(m, &task->extreme.source, gt_at(m->program, task->extreme.start, task->extreme.count));
            move_place(m, &task->extreme.out);
        }
        break;
    case GT_TASK_LOAD:
    case GT_TASK_STORE: /* these two leave U alone, and the rest come later */
    case GT_TASK_OUTER:
    case GT_TASK_DOTS:
    case GT_TASK_EXTREME_ADJOINT:
    case GT_TASK_MAP_ADJOINT:
    case GT_TASK_NODES_ADJOINT:
    case GT_TASK_LOSS:
    case GT_TASK_NORM:
    case GT_TASK_UPDATE:
    case GT_TASK_REFERENCE: break;
    }
}

void gt_renumber_uniforms(const gt_writer *w, const int32_t *moved) {
    const move m = {w, w->program, moved};
    for (int32_t i = 0; i < w->program->tasks.count; i++)
        move_task(&m, &w->program->tasks.at[i]);
}

#include "plan/spans.h"

#include <stdlib.h>
#include <string.h>

typedef struct {
    gt_arena *arena;
    const gt_program *program;
    gt_spans *spans;
} collector;

enum { READS, WRITES };

static void add_range(const collector *c, bool uniform, bool writes, int32_t first, int32_t count) {
    if (first >= 0 && count > 0)
        GT_PUSH(c->arena, *c->spans,
                (gt_span){uniform, writes, first, first + count, 1, {first, 1, -1}, count});
}

static int32_t common_divisor(int32_t a, int32_t b) {
    while (b != 0) {
        int32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static void add_index(const collector *c, bool uniform, bool writes, gt_index index, int32_t count) {
    int32_t least = INT32_MAX, most = -1, step = index.table < 0 ? GT_MAX(count - 1, 1) : 1;
    int32_t stride = index.table < 0 ? abs(index.stride) : 0;
    for (int32_t i = 0; i < count; i += step) {
        int32_t place = gt_at(c->program, index, i);
        if (place < 0)
            continue;
        stride = most < 0 || stride == 1 ? stride : common_divisor(abs(place - most), stride);
        least = GT_MIN(least, place);
        most = GT_MAX(most, place);
    }
    if (most >= 0)
        GT_PUSH(c->arena, *c->spans,
                (gt_span){uniform, writes, least, most + 1, GT_MAX(stride, 1), index, count});
}

static void add_product(const collector *c, const gt_product *p, bool outer) {
    add_range(c, false, READS, p->in, p->sources * p->positions);
    add_range(c, false, !outer, p->out, p->units * p->positions);
    add_range(c, true, outer, p->weights, gt_weight_extent(p));
    add_range(c, true, READS, p->bias, p->units);
}

static void add_sum(const collector *c, const gt_task *task) {
    const gt_sum *sum = &task->sum;
    int32_t entries = gt_at(c->program, sum->start, sum->count);
    add_index(c, task->uniform || task->kind == GT_TASK_DOTS, WRITES, sum->out, sum->count);
    add_index(c, task->uniform, READS, sum->source, entries);
    add_index(c, task->uniform || sum->uniform_factors, READS, sum->factor, entries);
    add_index(c, true, READS, sum->bias, sum->count);
}

static void add_extreme(const collector *c, const gt_task *task) {
    const gt_extreme *extreme = &task->extreme;
    int32_t entries = gt_at(c->program, extreme->start, extreme->count);
    add_index(c, task->uniform, READS, extreme->source, entries);
    add_range(c, task->uniform, task->kind == GT_TASK_EXTREME, extreme->out, extreme->count);
    if (task->kind == GT_TASK_EXTREME_ADJOINT) {
        add_range(c, task->uniform, READS, extreme->gradient, extreme->count);
        add_index(c, task->uniform, WRITES, extreme->destination.at, entries);
    }
}

static void add_map(const collector *c, const gt_task *task) {
    int32_t length;
    const int32_t *code = gt_interned(&c->program->expressions, task->map.expression, &length);
    const gt_operand_places *operand = c->program->operands.at + task->map.operands;
    add_range(c, task->uniform, task->kind == GT_TASK_MAP, task->map.out, task->map.lanes);
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        if (op == GT_OP_INPUT || op == GT_OP_CONST)
            add_index(c, task->uniform || op == GT_OP_CONST, READS, operand->at, task->map.lanes);
        if (gt_op_arity[op] == 0 && (operand++)->destination.mode != GT_SKIP)
            add_index(c, task->uniform, WRITES, operand[-1].destination.at, task->map.lanes);
    }
}

void gt_add_spans(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *spans) {
    const collector c = {arena, p, spans};
    switch (task->kind) {
    case GT_TASK_LOAD: add_range(&c, false, WRITES, task->load.out, task->load.columns); break;
    case GT_TASK_STORE: add_index(&c, false, READS, task->store.slots, task->store.columns); break;
    case GT_TASK_PRODUCT:
    case GT_TASK_OUTER: add_product(&c, &task->product, task->kind == GT_TASK_OUTER); break;
    case GT_TASK_SUM:
    case GT_TASK_DOTS: add_sum(&c, task); break;
    case GT_TASK_EXTREME:
    case GT_TASK_EXTREME_ADJOINT: add_extreme(&c, task); break;
    case GT_TASK_MAP:
    case GT_TASK_MAP_ADJOINT: add_map(&c, task); break;
    case GT_TASK_LOSS:
        add_range(&c, false, READS, task->loss.slot, 1);
        add_range(&c, false, WRITES, task->loss.seed, 1);
        break;
    default: /* the interpreter and the optimizer may touch anything */
        add_range(&c, false, !task->uniform, 0, task->uniform ? 0 : p->slot_count);
        add_range(&c, true, task->uniform, 0, p->uniform_count);
    }
}

bool gt_may_overlap(const gt_span *a, const gt_span *b) {
    return a->uniform == b->uniform && a->first < b->end && b->first < a->end &&
           (a->first - b->first) % common_divisor(a->stride, b->stride) == 0;
}

bool gt_must_wait(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *running) {
    int32_t earlier = running->count;
    gt_add_spans(arena, p, task, running);
    /* A gradient that is not added to has had no writer or reader yet, however its places interleave. */
    bool is_first_writer = gt_adds_over_rows(task) && !gt_accumulates(task);
    for (const gt_span *a = running->at; a < running->at + earlier; a++)
        for (const gt_span *b = running->at + earlier; b < running->at + running->count; b++)
            if ((b->writes ? !is_first_writer : a->writes) && gt_may_overlap(a, b)) {
                running->count -= earlier;
                memmove(running->at, running->at + earlier, (size_t)running->count * sizeof *running->at);
                return true;
            }
    return false;
}

#include "ir/spans.h"

#include <stdlib.h>
#include <string.h>

#include "ir/operands.h"

typedef struct {
    gt_arena *arena;
    const gt_program *program;
    gt_spans *spans;
} collector;

static void add_range(const collector *c, bool invariant, bool writes, int32_t first, int32_t count) {
    if (first >= 0 && count > 0)
        GT_PUSH(c->arena, *c->spans,
                (gt_span){invariant, writes, first, first + count, 1, {first, 1, -1}, count});
}

static int32_t common_divisor(int32_t a, int32_t b) {
    while (b != 0) {
        int32_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

void gt_widen_range(const int32_t *offsets, int32_t count, int32_t *least, int32_t *most) {
    int32_t low = *least, high = *most;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (int32_t i = 0; i < count; i++) {
        low = GT_MIN(low, offsets[i] & INT32_MAX);
        high = GT_MAX(high, offsets[i]);
    }
    *least = low;
    *most = high;
}

static void add_index(const collector *c, bool invariant, bool writes, gt_index index, int32_t count) {
    int32_t least = INT32_MAX, most = -1, step = index.table < 0 ? GT_MAX(count - 1, 1) : 1;
    int32_t stride = index.table < 0 ? abs(index.stride) : 0;
    int32_t i = 0;
    for (; i < count && (index.table < 0 || stride != 1); i += step) {
        int32_t offset = gt_at(c->program, index, i);
        if (offset < 0)
            continue;
        stride = most < 0 || stride == 1 ? stride : common_divisor(abs(offset - most), stride);
        least = GT_MIN(least, offset);
        most = GT_MAX(most, offset);
    }
    if (i < count)
        gt_widen_range(c->program->tables.at + index.table + i, count - i, &least, &most);
    if (most >= 0)
        GT_PUSH(c->arena, *c->spans,
                (gt_span){invariant, writes, least, most + 1, GT_MAX(stride, 1), index, count});
}

static void add_operand(void *context, const gt_task_operand *operand) {
    const gt_view *view = &operand->view;
    bool writes = operand->access != GT_READS;
    if (operand->index)
        add_index(context, view->invariant, writes, view->index, (int32_t)view->count);
    else
        add_range(context, view->invariant, writes, view->index.base, (int32_t)gt_view_extent(view));
}

static void add_listed(const collector *c, const int32_t *offsets, int32_t count) {
    int32_t least = INT32_MAX, most = -1;
    gt_widen_range(offsets, count, &least, &most);
    add_range(c, false, false, least, most + 1 - least);
}

/* All that a dynamic layer's sparse task may touch, wherever its edges lie. */
static void add_any_edges(const collector *c, const gt_task *task) {
    const gt_program *p = c->program;
    const gt_dynamic_tasks *layer = &p->dynamic.at[task->dynamic_layer - 1];
    const bool is_gradient = task->kind == GT_TASK_SDDMM, is_forward = task == &p->tasks.at[layer->forward];
    if (is_gradient || is_forward)
        add_listed(c, layer->sources, layer->inputs);
    if (!is_forward)
        add_listed(c, layer->gradients, layer->units);
    if (!is_gradient)
        add_index(c, false, true, task->spmm.out, task->spmm.count);
    add_range(c, true, is_gradient, 0, p->invariant_count);
}

void gt_add_spans(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *spans) {
    collector c = {arena, p, spans};
    if (p->has_moving_edges && task->dynamic_layer && task->kind != GT_TASK_GEMM) {
        add_any_edges(&c, task);
        return;
    }
    if (!gt_has_scattered_operands(task)) {
        gt_visit_operands(p, task, add_operand, &c);
        return;
    }
    add_range(&c, false, !task->invariant, 0, task->invariant ? 0 : p->activation_count);
    add_range(&c, true, task->invariant, 0, p->invariant_count);
}

bool gt_may_overlap(const gt_span *a, const gt_span *b) {
    return a->invariant == b->invariant && a->first < b->end && b->first < a->end &&
           (a->first - b->first) % common_divisor(a->stride, b->stride) == 0;
}

bool gt_must_wait(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *running) {
    int32_t earlier = running->count;
    gt_add_spans(arena, p, task, running);
    /* A gradient that is not added to has had no writer or reader yet, however its offsets interleave. */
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

/* Collects a step's weight gradients, with all the calls of each matrix, so that they share a launch. */
#include "backend/gpu/forms/listed_gemms.h"
#include "ir/operands.h"

bool gt_suits_listed_gradient(const gt_scheduler *s, const gt_task *task) {
    return task->kind == GT_TASK_GEMM_GRADIENT &&
           (gt_suits_halos(s, task) || gt_suits_pipelined_gemm(s, task));
}

static bool is_another_call(const gt_scheduler *s, const gt_task *first, const gt_task *task) {
    const gt_matmul a = gt_matmul_of(s, first), b = gt_matmul_of(s, task);
    return b.accumulate && a.c.first == b.c.first && a.c.stride == b.c.stride && a.m == b.m && a.n == b.n &&
           first->gemm.in >= 0 && task->gemm.in >= 0;
}

/* Lines of matrices with one pitch may interleave. */
static bool share_weights(const gt_scheduler *s, const gt_task *first, const gt_task *task) {
    const gt_matmul a = gt_matmul_of(s, first), b = gt_matmul_of(s, task);
    const int64_t apart = (int64_t)b.c.first - a.c.first,
                  column = (apart % a.c.stride + a.c.stride) % a.c.stride;
    if (a.c.stride == b.c.stride && column >= a.n && column + b.n <= a.c.stride)
        return false;
    return apart < (int64_t)a.m * a.c.stride && -apart < (int64_t)b.m * b.c.stride;
}

static bool touches_parameters_of(gt_scheduler *s, const gt_task *task, const gt_spans *passed) {
    const gt_spans *own = gt_spans_of(s, task);
    for (const gt_span *a = own->at; a < own->at + own->count; a++)
        for (const gt_span *b = passed->at; a->writes && b < passed->at + passed->count; b++)
            if (gt_may_overlap(a, b))
                return true;
    return false;
}

/* A gradient's first writer follows nothing that touches it. Any other must not pass a task that does. */
static bool try_joining(gt_scheduler *s, gt_weight_gradients *all, const gt_task *task,
                        const gt_spans *passed) {
    gt_calls *own = NULL;
    if (task->gemm.accumulate && touches_parameters_of(s, task, passed))
        return false;
    for (gt_calls *calls = all->at; task->gemm.accumulate && calls < all->at + all->count; calls++)
        if (is_another_call(s, calls->at[0], task))
            own = calls;
        else if (share_weights(s, calls->at[0], task))
            return false;
    if (!own) {
        GT_PUSH(s->arena, *all, (gt_calls){0});
        own = &all->at[all->count - 1];
    }
    GT_PUSH(s->arena, *own, task);
    return true;
}

static bool is_first_fill(const gt_program *p, const gt_task *task) {
    return task->kind == GT_TASK_SPMM && !task->spmm.accumulate && gt_index_is_none(task->spmm.bias) &&
           gt_at(p, task->spmm.start, task->spmm.count) == 0;
}

/* Equal spans are listed once, since a recurrence repeats them. */
static void pass(gt_scheduler *s, const gt_task *task, gt_spans *passed) {
    const gt_spans *own = gt_spans_of(s, task);
    for (const gt_span *span = own->at; span < own->at + own->count; span++) {
        bool is_new = span->invariant;
        for (int32_t i = 0; is_new && i < passed->count; i++)
            is_new = passed->at[i].first != span->first || passed->at[i].end != span->end ||
                     passed->at[i].stride != span->stride;
        if (is_new)
            GT_PUSH(s->arena, *passed, *span);
    }
}

void gt_launch_listed_gradients(gt_scheduler *s, int32_t number) {
    enum { MOST_PASSED = 1024 }; /* each task is compared with them all */
    gt_weight_gradients all = {0};
    gt_spans passed = {0};
    int32_t kept = number;
    bool is_open = true;
    for (int32_t i = number; i < s->task_count; i++) {
        const gt_task *task = s->tasks[i];
        is_open &= !gt_has_scattered_operands(task) && passed.count + all.count < MOST_PASSED;
        if (is_open && gt_suits_listed_gradient(s, task) && try_joining(s, &all, task, &passed))
            continue;
        if (is_open && is_first_fill(s->program, task)) {
            gt_launch_task(s, task);
            continue;
        }
        if (is_open)
            pass(s, task, &passed);
        s->tasks[kept++] = task;
    }
    s->task_count = kept;
    gt_adding_jobs adding = {0};
    const int32_t first_launch = s->schedule->launches.count;
    gt_launch_halo_gradients(s, &all, &adding);
    gt_launch_pipelined_gradients(s, &all, &adding);
    if (s->schedule->launches.count > first_launch + 1)
        s->schedule->launches.at[first_launch + 1].spread.is_independent = true;
    gt_launch_adding_partials(s, adding);
}

/* A small task leaves most of a card idle. So the tasks soon after it that do not depend on it are brought
 * forward, and their kernels do not wait for its kernel to end. */
#include <string.h>

#include "backend/gpu/schedule/scheduler.h"

enum { LOOK_AHEAD = 12, MOST_TOGETHER = 6, MOST_ENTRIES = 1 << 20 /* times rows; more fill the card */ };

static bool conflict(const gt_spans *a, const gt_spans *b) {
    for (const gt_span *own = a->at; own < a->at + a->count; own++)
        for (const gt_span *other = b->at; other < b->at + b->count; other++)
            if ((own->writes || other->writes) && gt_may_overlap(own, other))
                return true;
    return false;
}

/* It must be one launch that uses neither the scratch nor the report. */
static bool may_overlap(const gt_scheduler *s, const gt_task *task) {
    if (task->kind == GT_TASK_GEMM && task->gemm.in >= 0) {
        gt_matmul mm = gt_matmul_of(s, task);
        return mm.tile > 0 && mm.parts == 1;
    }
    if (task->kind == GT_TASK_SPMM)
        return (int64_t)gt_at(s->program, task->spmm.start, task->spmm.count) * s->run->rows < MOST_ENTRIES;
    if (gt_is_map(task))
        return s->regions.count == 0;
    return task->kind == GT_TASK_GEMM || task->kind == GT_TASK_BATCHED_GEMM || task->kind == GT_TASK_MIN_MAX;
}

int32_t gt_launch_side_by_side(gt_scheduler *s, int32_t first) {
    int32_t before = s->schedule->launches.count, end = first + 1;
    gt_launch_task(s, s->tasks[first]);
    if (!s->tunes || s->schedule->launches.count == before ||
        s->schedule->launches.at[s->schedule->launches.count - 1].module == GT_LIBRARY)
        return 1;
    for (int32_t i = end; i < GT_MIN(first + LOOK_AHEAD, s->end_row_task) && end - first < MOST_TOGETHER;
         i++) {
        const gt_task *task = s->tasks[i];
        bool is_free = may_overlap(s, task);
        for (int32_t earlier = first; is_free && earlier < i; earlier++)
            is_free = !conflict(gt_spans_of(s, s->tasks[earlier]), gt_spans_of(s, task));
        if (!is_free)
            continue;
        memmove(s->tasks + end + 1, s->tasks + end, (size_t)(i - end) * sizeof(const gt_task *));
        s->tasks[end++] = task;
        before = s->schedule->launches.count;
        gt_launch_task(s, task);
        s->schedule->launches.at[before].spread.is_independent = true;
    }
    return end - first;
}

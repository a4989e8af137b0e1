/* A small task leaves most of a card idle. So the tasks soon after it that do not depend on it are brought
 * forward, and their kernels do not wait for its kernel to end. Small GEMMs share one launch. */
#include <string.h>

#include "backend/gpu/forms/listed_gemms.h"

enum { LOOK_AHEAD = 12, MOST_TOGETHER = 256, MOST_ENTRIES = 1 << 20 /* times rows; more fill the card */ };

static bool conflict(const gt_spans *a, const gt_spans *b) {
    for (const gt_span *own = a->at; own < a->at + a->count; own++)
        for (const gt_span *other = b->at; other < b->at + b->count; other++)
            if ((own->writes || other->writes) && gt_may_overlap(own, other))
                return true;
    return false;
}

/* It must be one launch that uses neither the scratch nor the report. */
static bool may_overlap(const gt_scheduler *s, const gt_task *task) {
    if (gt_stitch_of(s, task))
        return false;
    if (task->kind == GT_TASK_GEMM && task->gemm.in >= 0) {
        gt_matmul mm = gt_matmul_of(s, task);
        return gt_suits_pipelined_gemm(s, task) || (mm.tile > 0 && mm.parts == 1);
    }
    if (task->kind == GT_TASK_SPMM)
        return !(s->dynamic && task->dynamic_layer) &&
               (int64_t)gt_at(s->program, task->spmm.start, task->spmm.count) * s->run->rows < MOST_ENTRIES;
    if (gt_is_map(task))
        return s->regions.count == 0;
    return task->kind == GT_TASK_GEMM || task->kind == GT_TASK_BATCHED_GEMM || task->kind == GT_TASK_MIN_MAX;
}

static void move_task(gt_scheduler *s, int32_t from, int32_t to) {
    const gt_task *task = s->tasks[from];
    memmove(s->tasks + to + 1, s->tasks + to, (size_t)(from - to) * sizeof(const gt_task *));
    s->tasks[to] = task;
}

/* Gives the end of those that then follow the first. */
static int32_t bring_forward(gt_scheduler *s, int32_t first) {
    int32_t end = first + 1;
    for (int32_t i = end; i < GT_MIN(end + LOOK_AHEAD, s->end_row_task) && end - first < MOST_TOGETHER; i++) {
        bool is_free = may_overlap(s, s->tasks[i]);
        for (int32_t earlier = first; is_free && earlier < i; earlier++)
            is_free = !conflict(gt_spans_of(s, s->tasks[earlier]), gt_spans_of(s, s->tasks[i]));
        if (is_free)
            move_task(s, i, end++);
    }
    return end;
}

int32_t gt_launch_side_by_side(gt_scheduler *s, int32_t first) {
    bool leads = s->tunes && may_overlap(s, s->tasks[first]);
    int32_t end = leads ? bring_forward(s, first) : first + 1, gemms = 0,
            leader = s->schedule->launches.count;
    for (int32_t i = first; i < end; i++)
        if (gt_suits_pipelined_gemm(s, s->tasks[i]))
            move_task(s, i, first + gemms++);
    if (gemms > 1)
        gt_launch_pipelined_gemms(s, s->tasks + first, gemms);
    for (int32_t i = first + (gemms > 1 ? gemms : 0); i < end; i++) {
        int32_t own = s->schedule->launches.count;
        gt_launch_task(s, s->tasks[i]);
        if (own > leader)
            s->schedule->launches.at[own].spread.is_independent = true;
    }
    return end - first;
}

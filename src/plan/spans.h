/* spans.h: which places a task may touch, for schedules that reorder or join tasks. */
#ifndef GT_SPANS_H
#define GT_SPANS_H
#include "plan/program.h"

/* From `first` up to `end`. It covers all that is touched, and perhaps more. A write may read too. */
typedef struct {
    bool uniform, writes;
    int32_t first, end;
} gt_span;

typedef GT_LIST(gt_span) gt_spans;

/* Appends the task's spans. */
void gt_add_spans(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *spans);

/* `running` holds the spans of tasks that run at once. Adds the task's and gives false, or, if it
 * has to wait for them, leaves only its own and gives true. */
bool gt_must_wait(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *running);
#endif

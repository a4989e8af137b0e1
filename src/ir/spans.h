/* spans.h: which offsets a task may touch, for schedules that reorder or join tasks. */
#ifndef GT_SPANS_H
#define GT_SPANS_H
#include "ir/program.h"

/* The `count` offsets of `index`, some of which may be none. All lie from `first` up to `end`, a multiple
 * of `stride` apart. A matrix's span includes the gaps between its rows. A write may read too. */
typedef struct {
    bool invariant, writes;
    int32_t first, end, stride;
    gt_index index;
    int32_t count;
} gt_span;

typedef GT_LIST(gt_span) gt_spans;

/* Appends the task's spans. */
void gt_add_spans(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *spans);

bool gt_may_overlap(const gt_span *a, const gt_span *b);

/* `running` holds the spans of tasks that run at once. Adds the task's and gives false, or, if it
 * has to wait for them, leaves only its own and gives true. */
bool gt_must_wait(gt_arena *arena, const gt_program *p, const gt_task *task, gt_spans *running);

/* Makes the range from *least to *most take in the offsets, but for those that are none. */
void gt_widen_range(const int32_t *offsets, int32_t count, int32_t *least, int32_t *most);
#endif

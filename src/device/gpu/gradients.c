/* Launches the tasks that add over the rows, as few together as their order allows. Where each
 * parameter's gradient comes from one of them, they also apply the optimizer. */
#include "device/gpu/scheduler.h"
#include "plan/spans.h"

enum { TERMS_A_THREAD = 8 };

typedef struct {
    gt_gradient_group group;
    int32_t dots_blocks[GT_GROUPED_DOTS];
    gt_spans running;
} pending;

static bool joins_group(const gt_scheduler *s, const gt_task *task) {
    if (task->kind != GT_TASK_OUTER)
        return task->kind == GT_TASK_DOTS;
    gt_matmul mm = gt_matmul_of(s, task);
    return mm.tile > 0 && mm.parts == 1 && !s->limits->separates_products;
}

/* Every trained parameter gets a gradient, so equal counts mean that these are the same places. */
static bool can_update_in_place(const gt_scheduler *s) {
    const gt_task *last = s->tasks[s->task_count - 1];
    int64_t written = 0;
    for (int32_t i = s->end_row_task; i < s->task_count - 2; i++) {
        const gt_task *task = s->tasks[i];
        bool outer = task->kind == GT_TASK_OUTER;
        if (!joins_group(s, task) || (outer ? task->product.accumulate : task->sum.accumulate))
            return false;
        written += outer ? (int64_t)task->product.units * task->product.sources : task->sum.count;
    }
    return !s->clips && last->kind == GT_TASK_UPDATE && written == last->update.count;
}

static void flush(gt_scheduler *s, pending *p) {
    gt_gradient_group *group = &p->group;
    int32_t blocks = 0, count = group->matmul_count + group->dots_count;
    for (int32_t i = 0; i < count; i++)
        group->ends[i] = blocks += i < group->matmul_count ? gt_matmul_blocks(&group->matmuls[i])
                                                           : p->dots_blocks[i - group->matmul_count];
    if (count > 0)
        gt_add_launch(s, group->matmul_count ? "gt_gradients_kernel" : "gt_dots_kernel", blocks, group,
                      sizeof *group);
    group->matmul_count = group->dots_count = 0;
}

static void join(gt_scheduler *s, pending *p, const gt_task *task) {
    gt_gradient_group *group = &p->group;
    if (gt_must_wait(s->arena, s->program, task, &p->running) || group->matmul_count == GT_GROUPED_MATMULS ||
        group->dots_count == GT_GROUPED_DOTS)
        flush(s, p);
    if (task->kind == GT_TASK_OUTER) {
        group->matmuls[group->matmul_count++] = gt_matmul_of(s, task);
        return;
    }
    int64_t terms =
        (int64_t)gt_at(s->program, task->sum.start, task->sum.count) * s->run->rows / task->sum.count;
    int32_t width = gt_power_of_two(GT_MAX(GT_MIN(terms / TERMS_A_THREAD, GT_BLOCK), GT_MIN(terms, 8)));
    p->dots_blocks[group->dots_count] = gt_pieces(task->sum.count, GT_BLOCK / width);
    group->dots[group->dots_count++] = (gt_dots){task->sum, width};
}

void gt_launch_gradients(gt_scheduler *s) {
    if (s->end_row_task == s->task_count)
        return;
    bool updates = can_update_in_place(s);
    pending p = {.group = {.update_offset = updates ? s->program->uniform_gradients : 0}};
    for (int32_t i = s->end_row_task; i < s->task_count - (updates ? 2 : 0); i++) {
        const gt_task *task = s->tasks[i];
        if (joins_group(s, task)) {
            join(s, &p, task);
            continue;
        }
        if (task->kind != GT_TASK_OUTER || gt_must_wait(s->arena, s->program, task, &p.running))
            flush(s, &p);
        if (task->kind == GT_TASK_OUTER)
            gt_launch_matmul(s, gt_matmul_of(s, task));
        else
            gt_launch_task(s, task);
    }
    flush(s, &p);
}

/* Launches the tasks that add over the rows, as few together as their order allows. Where each
 * parameter's gradient comes from one of them, they also apply the optimizer. */
#include "device/gpu/scheduler.h"
#include "plan/spans.h"

enum { TERMS_A_THREAD = 8, MOST_SHORT_ROWS = 2048, MOST_RUNNING_SPANS = 1024 };

typedef struct {
    gt_gradient_group group;
    int32_t dots_blocks[GT_GROUPED_DOTS];
    gt_ints outs, sources, factors; /* of the short dots */
    gt_spans running;
} pending;

static bool joins_group(gt_scheduler *s, const gt_task *task) {
    if (task->kind != GT_TASK_OUTER)
        return task->kind == GT_TASK_DOTS && !gt_stages_dots(s, task);
    gt_matmul mm = gt_matmul_of(s, task);
    return s->tunes ? gt_uses_panels(s, &mm) : mm.tile > 0 && mm.parts == 1 && !s->limits->separates_products;
}

static bool writes_only_parameters(const gt_scheduler *s, const gt_task *task) {
    const gt_program *p = s->program;
    gt_spans spans = {0};
    gt_add_spans(s->arena, p, task, &spans);
    bool only = true;
    for (const gt_span *span = spans.at; span < spans.at + spans.count; span++)
        only &= !span->writes || span->end <= p->uniform_gradients + p->parameter_count;
    gt_arena_drop(s->arena, spans.at);
    return only;
}

/* Every trained parameter gets a gradient, so equal counts mean that these are the same places. That holds
 * only while no other form has taken over a task: frozen weights could make up for its count. Where places
 * are held, all untrained parameters are among them, and the count does not matter. */
static bool can_update_in_place(gt_scheduler *s) {
    const gt_task *last = s->tasks[s->task_count - 1];
    if (s->clips || s->narrowed_parameters >= 0 || last->kind != GT_TASK_UPDATE ||
        s->task_count != s->program->tasks.count)
        return false;
    int64_t written = 0;
    for (int32_t i = s->end_row_task; i < s->task_count - 2; i++) {
        const gt_task *task = s->tasks[i];
        bool outer = task->kind == GT_TASK_OUTER;
        if (!joins_group(s, task) || gt_accumulates(task) || !writes_only_parameters(s, task))
            return false;
        written += outer ? (int64_t)task->product.units * task->product.sources : task->sum.count;
    }
    return last->update.held >= 0 || written == last->update.count;
}

static void launch_with_panels(gt_scheduler *s, pending *p, int32_t blocks) {
    gt_gradient_group *group = &p->group;
    int32_t width = gt_power_of_two(GT_MAX(GT_MIN(s->run->rows / 4, GT_WARP), GT_SHORT_DOTS_TOGETHER));
    group->short_dots = (gt_short_dots){p->outs.count, width, gt_list_index(s, &p->outs),
                                        gt_list_index(s, &p->sources), gt_list_index(s, &p->factors)};
    blocks += gt_pieces(p->outs.count, (int64_t)GT_BLOCK / width * GT_SHORT_DOTS_TOGETHER);
    bool alone = group->matmul_count + group->dots_count == 0;
    gt_launch *launch = gt_add_launch(s, alone ? "gt_short_dots_kernel" : "gt_panel_gradients_kernel", blocks,
                                      group, sizeof *group);
    launch->module = alone ? GT_MODULE(s, "update.cu", "short_dots.cu", "short_dots_alone.cu")
                           : GT_MODULE(s, "sums.cu", "update.cu", "matmul.cu", "dots.cu", "copies.cu",
                                       "panels.cu", "short_dots.cu", "panel_gradients.cu");
    for (int32_t i = 0; i < group->matmul_count; i++)
        launch->shared_bytes = GT_MAX(launch->shared_bytes, gt_panel_bytes(&group->matmuls[i]));
}

static void flush(gt_scheduler *s, pending *p) {
    gt_gradient_group *group = &p->group;
    int32_t blocks = 0, count = group->matmul_count + group->dots_count;
    for (int32_t i = 0; i < count; i++)
        group->ends[i] = blocks += i < group->matmul_count ? gt_matmul_blocks(&group->matmuls[i])
                                                           : p->dots_blocks[i - group->matmul_count];
    if (s->tunes && group->matmul_count + p->outs.count > 0)
        launch_with_panels(s, p, blocks);
    else if (count > 0)
        gt_add_launch(s, group->matmul_count ? "gt_gradients_kernel" : "gt_dots_kernel", blocks, group,
                      sizeof *group);
    group->matmul_count = group->dots_count = p->outs.count = p->sources.count = p->factors.count = 0;
}

static bool join_short_dots(gt_scheduler *s, pending *p, const gt_sum *sum) {
    if (!s->tunes || s->run->rows % 4 != 0 || s->run->rows > MOST_SHORT_ROWS || sum->accumulate ||
        !gt_has_single_entries(sum))
        return false;
    for (int32_t r = 0; r < sum->count; r++) {
        GT_PUSH(s->arena, p->outs, gt_at(s->program, sum->out, r));
        GT_PUSH(s->arena, p->sources, gt_at(s->program, sum->source, r));
        GT_PUSH(s->arena, p->factors, gt_at(s->program, sum->factor, r));
    }
    return true;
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
    if (join_short_dots(s, p, &task->sum))
        return;
    int64_t terms =
        (int64_t)gt_at(s->program, task->sum.start, task->sum.count) * s->run->rows / task->sum.count;
    int32_t width = gt_power_of_two(GT_MAX(GT_MIN(terms / TERMS_A_THREAD, GT_BLOCK), GT_MIN(terms, 8)));
    p->dots_blocks[group->dots_count] = gt_pieces(task->sum.count, GT_BLOCK / width);
    group->dots[group->dots_count++] = (gt_dots){task->sum, width};
}

/* Gives how many tasks it took. */
static int32_t launch_staged_run(gt_scheduler *s, int32_t first) {
    gt_spans running = {0};
    int32_t end = first;
    while (end < s->task_count && gt_stages_dots(s, s->tasks[end]) &&
           s->tasks[end]->sum.accumulate == s->tasks[first]->sum.accumulate &&
           !gt_must_wait(s->arena, s->program, s->tasks[end], &running))
        end++;
    gt_launch_staged_dots(s, s->tasks + first, end - first);
    return end - first;
}

void gt_launch_gradients(gt_scheduler *s) {
    if (s->end_row_task == s->task_count)
        return;
    bool updates = can_update_in_place(s);
    pending p = {.group = {.update_offset = updates ? s->program->uniform_gradients : 0}};
    for (int32_t i = s->end_row_task; i < s->task_count - (updates ? 2 : 0); i++) {
        const gt_task *task = s->tasks[i];
        if (p.running.count > MOST_RUNNING_SPANS) { /* each task is compared with them all */
            flush(s, &p);
            p.running.count = 0;
        }
        if (joins_group(s, task)) {
            join(s, &p, task);
            continue;
        }
        if (task->kind != GT_TASK_OUTER || gt_must_wait(s->arena, s->program, task, &p.running))
            flush(s, &p);
        if (task->kind == GT_TASK_DOTS)
            i += launch_staged_run(s, i) - 1;
        else
            gt_launch_task(s, task);
    }
    flush(s, &p);
}

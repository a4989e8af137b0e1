/* Launches the tasks that add over the rows, as few together as their order allows. Where each
 * parameter's gradient comes from one of them, they also apply the optimizer. */
#include "backend/gpu/forms/listed_gemms.h"
#include "backend/gpu/forms/storage.h"
#include "ir/spans.h"

enum { TERMS_A_THREAD = 8, MOST_SHORT_ROWS = 2048, MOST_RUNNING_SPANS = 1024 };

typedef struct {
    gt_gradient_group group;
    int32_t sddmm_blocks[GT_GROUPED_SDDMMS];
    gt_ints outs, sources, factors; /* of the short SDDMMs */
    gt_spans running;
} pending;

static bool joins_group(gt_scheduler *s, const gt_task *task) {
    if (task->kind != GT_TASK_GEMM_GRADIENT)
        return task->kind == GT_TASK_SDDMM && !gt_suits_shared_sddmm(s, task);
    if (task->gemm.in < 0)
        return false;
    gt_matmul mm = gt_matmul_of(s, task);
    return s->tunes ? gt_is_small_gemm(s, &mm) : mm.tile > 0 && mm.parts == 1 && !s->limits->separates_gemms;
}

static bool writes_only_parameters(const gt_scheduler *s, const gt_task *task) {
    const gt_program *p = s->program;
    gt_spans spans = {0};
    gt_add_spans(s->arena, p, task, &spans);
    bool only = true;
    for (const gt_span *span = spans.at; span < spans.at + spans.count; span++)
        only &= !span->writes || span->end <= p->invariant_gradients + p->parameter_count;
    gt_arena_drop(s->arena, spans.at);
    return only;
}

/* Every trained parameter gets a gradient, so equal counts mean that these are the same offsets. That holds
 * only while no other form has taken over a task: frozen weights could make up for its count. Where the
 * update has a mask, all untrained parameters are in it, and the count does not matter. */
static bool can_update_in_place(gt_scheduler *s) {
    const gt_task *last = s->tasks[s->task_count - 1];
    if (s->clips || s->bf16_parameters >= 0 || last->kind != GT_TASK_UPDATE ||
        s->task_count != s->program->tasks.count)
        return false;
    int64_t written = 0;
    for (int32_t i = s->end_row_task; i < s->task_count - 2; i++) {
        const gt_task *task = s->tasks[i];
        bool weight_gradient = task->kind == GT_TASK_GEMM_GRADIENT;
        if (!joins_group(s, task) || gt_accumulates(task) || !writes_only_parameters(s, task))
            return false;
        written += weight_gradient ? (int64_t)task->gemm.units * task->gemm.sources : task->spmm.count;
    }
    return last->update.mask >= 0 || written == last->update.count;
}

static void launch_with_small_gemms(gt_scheduler *s, pending *p, int32_t blocks) {
    gt_gradient_group *group = &p->group;
    int32_t width = gt_power_of_two(GT_MAX(GT_MIN(s->run->rows / 4, GT_WARP), GT_SHORT_SDDMM_TOGETHER));
    group->short_sddmm = (gt_short_sddmm){p->outs.count, width, gt_list_index(s, &p->outs),
                                          gt_list_index(s, &p->sources), gt_list_index(s, &p->factors)};
    blocks += gt_pieces(p->outs.count, (int64_t)GT_BLOCK / width * GT_SHORT_SDDMM_TOGETHER);
    bool alone = group->matmul_count + group->sddmm_count == 0;
    gt_launch *launch = gt_add_launch(s, alone ? "gt_short_sddmm_kernel" : "gt_small_gemm_gradients_kernel",
                                      blocks, group, sizeof *group);
    launch->module = alone ? GT_MODULE(s, "portable/update.cu", "cuda/sparse/short_sddmm.cu",
                                       "cuda/sparse/short_sddmm_alone.cu")
                           : GT_MODULE(s, "portable/spmm.cu", "portable/update.cu", "portable/matmul.cu",
                                       "portable/sddmm.cu", "cuda/copies.cu", "cuda/gemm/small_gemm.cu",
                                       "cuda/sparse/short_sddmm.cu", "cuda/gemm/small_gemm_gradients.cu");
    for (int32_t i = 0; i < group->matmul_count; i++)
        launch->shared_bytes = GT_MAX(launch->shared_bytes, gt_small_gemm_bytes(&group->matmuls[i]));
}

static void flush(gt_scheduler *s, pending *p) {
    gt_gradient_group *group = &p->group;
    int32_t blocks = 0, count = group->matmul_count + group->sddmm_count;
    for (int32_t i = 0; i < count; i++)
        group->ends[i] = blocks += i < group->matmul_count ? gt_matmul_blocks(&group->matmuls[i])
                                                           : p->sddmm_blocks[i - group->matmul_count];
    if (s->tunes && group->matmul_count + p->outs.count > 0)
        launch_with_small_gemms(s, p, blocks);
    else if (count > 0)
        gt_add_launch(s, group->matmul_count ? "gt_gradients_kernel" : "gt_sddmm_kernel", blocks, group,
                      sizeof *group);
    group->matmul_count = group->sddmm_count = p->outs.count = p->sources.count = p->factors.count = 0;
}

static bool join_short_sddmm(gt_scheduler *s, pending *p, const gt_spmm *spmm) {
    if (!s->tunes || s->run->rows % 4 != 0 || s->run->rows > MOST_SHORT_ROWS || spmm->accumulate ||
        !gt_has_single_entries(spmm))
        return false;
    for (int32_t r = 0; r < spmm->count; r++) {
        GT_PUSH(s->arena, p->outs, gt_at(s->program, spmm->out, r));
        GT_PUSH(s->arena, p->sources, gt_at(s->program, spmm->source, r));
        GT_PUSH(s->arena, p->factors, gt_at(s->program, spmm->factor, r));
    }
    return true;
}

static void join(gt_scheduler *s, pending *p, const gt_task *task) {
    gt_gradient_group *group = &p->group;
    if (gt_must_wait(s->arena, s->program, task, &p->running) || group->matmul_count == GT_GROUPED_MATMULS ||
        group->sddmm_count == GT_GROUPED_SDDMMS)
        flush(s, p);
    if (task->kind == GT_TASK_GEMM_GRADIENT) {
        group->matmuls[group->matmul_count++] = gt_matmul_of(s, task);
        return;
    }
    if (join_short_sddmm(s, p, &task->spmm))
        return;
    int64_t terms =
        (int64_t)gt_at(s->program, task->spmm.start, task->spmm.count) * s->run->rows / task->spmm.count;
    int32_t width = gt_power_of_two(GT_MAX(GT_MIN(terms / TERMS_A_THREAD, GT_BLOCK), GT_MIN(terms, 8)));
    p->sddmm_blocks[group->sddmm_count] = gt_pieces(task->spmm.count, GT_BLOCK / width);
    group->sddmm[group->sddmm_count++] = (gt_sddmm){task->spmm, width};
}

/* Gives how many tasks it took. */
static int32_t launch_shared_sddmms(gt_scheduler *s, int32_t first) {
    gt_spans running = {0};
    int32_t end = first;
    while (end < s->task_count && gt_suits_shared_sddmm(s, s->tasks[end]) &&
           s->tasks[end]->spmm.accumulate == s->tasks[first]->spmm.accumulate &&
           !gt_must_wait(s->arena, s->program, s->tasks[end], &running))
        end++;
    gt_launch_shared_sddmm(s, s->tasks + first, end - first);
    return end - first;
}

void gt_launch_gradients(gt_scheduler *s) {
    if (s->end_row_task == s->task_count)
        return;
    bool updates = can_update_in_place(s);
    pending p = {.group = {.update_offset = updates ? s->program->invariant_gradients : 0}};
    for (int32_t i = s->end_row_task; i < s->task_count - (updates ? 2 : 0); i++) {
        const gt_task *task = s->tasks[i];
        if (p.running.count > MOST_RUNNING_SPANS) { /* each task is compared with them all */
            flush(s, &p);
            p.running.count = 0;
        }
        if (!updates && gt_suits_listed_gradient(s, task)) {
            flush(s, &p);
            gt_launch_listed_gradients(s, i--);
            continue;
        }
        if (!updates && gt_is_long_sddmm(s, task) && !gt_suits_shared_sddmm(s, task)) {
            flush(s, &p);
            gt_launch_long_sddmm(s, task);
            continue;
        }
        if (!updates && gt_suits_long_gradient(s, i)) {
            if (gt_must_wait(s->arena, s->program, task, &p.running))
                flush(s, &p);
            gt_launch_long_gradient(s, i);
            continue;
        }
        if (joins_group(s, task)) {
            join(s, &p, task);
            continue;
        }
        if (task->kind != GT_TASK_GEMM_GRADIENT || gt_must_wait(s->arena, s->program, task, &p.running))
            flush(s, &p);
        if (task->kind == GT_TASK_SDDMM)
            i += launch_shared_sddmms(s, i) - 1;
        else
            gt_launch_task(s, task);
    }
    flush(s, &p);
}

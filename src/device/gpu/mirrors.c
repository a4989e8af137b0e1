/* A pruned layer that runs dense has a copy of its weights, with zeros. Making that in every step, and
 * copying the gradients back, would cost more than pruning saves. So the copy is made once a run, and the
 * update works through it. */
#include "device/gpu/scheduler.h"
#include "plan/spans.h"

typedef struct {
    gt_scheduler *scheduler;
    int32_t *mirror; /* by parameter: the place of its copy, or -1 */
    bool *spared;    /* by task */
} search;

bool gt_is_uniform_copy(const gt_task *task) {
    const gt_sum *sum = &task->sum;
    return task->kind == GT_TASK_SUM && task->uniform && gt_has_single_entries(sum) &&
           gt_index_is_none(sum->factor) && gt_index_is_none(sum->bias);
}

static bool copies_parameters(const gt_program *p, const gt_task *task) {
    bool copies = gt_is_uniform_copy(task) && !task->sum.accumulate && gt_is_run(task->sum.out);
    for (int32_t e = 0; copies && e < task->sum.count; e++)
        copies = gt_at(p, task->sum.source, e) < p->parameter_count;
    return copies;
}

/* Gives false if some parameter has two. */
static bool find_mirrors(search *f) {
    const gt_scheduler *s = f->scheduler;
    for (int32_t i = 0; i < s->first_row_task; i++) {
        const gt_sum *sum = &s->tasks[i]->sum;
        for (int32_t e = 0; f->spared[i] && e < sum->count; e++) {
            int32_t parameter = gt_at(s->program, sum->source, e);
            if (parameter >= 0 && f->mirror[parameter] >= 0)
                return false;
            if (parameter >= 0)
                f->mirror[parameter] = sum->out.base + e;
        }
    }
    return true;
}

static bool copies_back(const search *f, const gt_task *task) {
    const gt_program *p = f->scheduler->program;
    bool copies = gt_is_uniform_copy(task) && !task->sum.accumulate;
    for (int32_t e = 0; copies && e < task->sum.count; e++) {
        int32_t parameter = gt_at(p, task->sum.out, e) - p->uniform_gradients;
        copies = parameter >= 0 && parameter < p->parameter_count && f->mirror[parameter] >= 0 &&
                 gt_at(p, task->sum.source, e) == f->mirror[parameter] + p->uniform_gradients;
    }
    return copies;
}

/* Gives false if a mirrored parameter gets a gradient in any other way. */
static bool find_copies_back(search *f) {
    gt_scheduler *s = f->scheduler;
    const gt_program *p = s->program;
    gt_spans spans = {0};
    for (int32_t i = s->end_row_task; i < s->task_count - 2; i++)
        if (!(f->spared[i] = copies_back(f, s->tasks[i])))
            gt_add_spans(s->arena, p, s->tasks[i], &spans);
    for (const gt_span *span = spans.at; span < spans.at + spans.count; span++)
        for (int32_t n = 0; span->uniform && span->writes && n < span->count; n++) {
            int32_t parameter = gt_at(p, span->index, n) - p->uniform_gradients;
            if (parameter >= 0 && parameter < p->parameter_count && f->mirror[parameter] >= 0)
                return false;
        }
    return true;
}

static void list_mirrors(search *f, const gt_update_task *update) {
    gt_scheduler *s = f->scheduler;
    int32_t *listed = GT_TAKE(s->arena, int32_t, update->count), kept = s->end_row_task;
    for (int32_t i = 0; i < update->count; i++)
        listed[i] = f->mirror[gt_at(s->program, update->slots, i)];
    s->mirrors = gt_list(s, listed, update->count);
    gt_arena_drop(s->arena, listed);
    for (int32_t i = kept; i < s->task_count; i++)
        if (!f->spared[i])
            s->tasks[kept++] = s->tasks[i];
    s->task_count = kept;
}

void gt_launch_uniform_values(gt_scheduler *s) {
    const gt_task *last = s->tasks[s->task_count - 1];
    search f = {s, .spared = GT_TAKE(s->arena, bool, s->task_count)};
    bool any = false;
    for (int32_t i = 0; s->tunes && !s->clips && last->kind == GT_TASK_UPDATE && i < s->first_row_task; i++)
        any |= f.spared[i] = copies_parameters(s->program, s->tasks[i]);
    if (any) {
        f.mirror = gt_arena_filled(s->arena, (size_t)s->program->parameter_count, -1);
        if (find_mirrors(&f) && find_copies_back(&f))
            list_mirrors(&f, &last->update);
        gt_arena_drop(s->arena, f.mirror);
    }
    for (int32_t i = 0; i < s->first_row_task; i++) {
        gt_launch_task(s, s->tasks[i]);
        if (s->mirrors >= 0 && f.spared[i])
            s->schedule->launches.at[s->schedule->launches.count - 1].once = true;
    }
}

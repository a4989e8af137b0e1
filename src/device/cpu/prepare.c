#include "device/cpu/prepare.h"

#include "plan/spans.h"

enum {
    SHORT_ROW = 4,   /* entries, on average */
    MOST_SPANS = 256 /* of tasks that run at once, which are compared in pairs */
};

static int32_t entry_count(const gt_program *p, const gt_sum *sum) {
    return gt_at(p, sum->start, sum->count);
}

static bool lacks_a_source(const gt_program *p, const gt_sum *sum) {
    int32_t signs = 0;
    for (int32_t e = 0, count = entry_count(p, sum); e < count; e++)
        signs |= p->tables.at[sum->source.table + e];
    return signs < 0;
}

static gt_sum_form form_of(const gt_program *p, const gt_task *task) {
    const gt_sum *sum = &task->sum;
    bool unweighted = gt_index_is_none(sum->factor), unbiased = gt_index_is_none(sum->bias);
    if (sum->source.table < 0)
        return GT_ANY_SUM;
    if (gt_has_single_entries(sum) && unweighted && unbiased && !sum->accumulate)
        return GT_COPIES;
    if (task->uniform || !(unweighted || sum->uniform_factors) || lacks_a_source(p, sum))
        return GT_ANY_SUM;
    return sum->accumulate && unbiased && entry_count(p, sum) / SHORT_ROW < sum->count ? GT_SHORT_ROWS
                                                                                       : GT_LONG_ROWS;
}

static void prepare_sum(gt_arena *arena, const gt_program *p, gt_cpu_task *t) {
    const gt_sum *sum = &t->task->sum;
    t->form = form_of(p, t->task);
    if (t->form >= GT_LONG_ROWS && !gt_index_is_none(sum->factor))
        t->weights = GT_TAKE(arena, float, entry_count(p, sum));
    if (t->form != GT_SHORT_ROWS)
        return;
    t->targets = GT_TAKE(arena, int32_t, entry_count(p, sum));
    for (int32_t r = 0, e = 0; r < sum->count; r++)
        for (; e < gt_at(p, sum->start, r + 1); e++)
            t->targets[e] = gt_at(p, sum->out, r);
}

static void set_size(gt_cpu_task *t, int32_t extent, double cycles) {
    t->extent = extent;
    t->cycles = cycles;
}

/* The costs are those of AVX2, in a wide tile. They decide only how work is divided. */
static void measure(const gt_program *p, gt_cpu_task *t) {
    const gt_task *task = t->task;
    const gt_product *product = &task->product;
    double by_entry = task->uniform ? 3 : 0.25;
    int32_t length;
    switch (task->kind) {
    case GT_TASK_LOAD: set_size(t, task->load.columns, task->load.columns + 40); break;
    case GT_TASK_STORE: set_size(t, task->store.columns, task->store.columns); break;
    case GT_TASK_PRODUCT:
    case GT_TASK_OUTER:
        set_size(t, task->kind == GT_TASK_OUTER ? gt_outer_rows(product) : product->units,
                 (double)product->units * product->sources * product->positions / 14);
        break;
    case GT_TASK_SUM:
    case GT_TASK_DOTS:
        set_size(t, task->sum.count, by_entry * (entry_count(p, &task->sum) + 0.5 * task->sum.count));
        break;
    case GT_TASK_EXTREME:
    case GT_TASK_EXTREME_ADJOINT:
        set_size(t, task->extreme.count, 2 * by_entry * gt_at(p, task->extreme.start, task->extreme.count));
        break;
    case GT_TASK_MAP:
    case GT_TASK_MAP_ADJOINT:
        gt_interned(&p->expressions, task->map.expression, &length);
        set_size(t, task->map.lanes, 0.25 * task->map.lanes * length);
        break;
    case GT_TASK_NODES:
    case GT_TASK_NODES_ADJOINT:
        set_size(t, 1, p->tables.at[task->nodes.levels + task->nodes.level_count]);
        break;
    case GT_TASK_NORM: set_size(t, GT_PARTIAL_SUMS, 0.5 * task->update.count); break;
    case GT_TASK_UPDATE:
        set_size(t, task->update.count, (task->update.slots.table < 0 ? 1.5 : 5) * task->update.count);
        break;
    default: set_size(t, 1, 4);
    }
}

static void find_waits(gt_arena *arena, const gt_program *p, gt_cpu_task *tasks, gt_stage stage) {
    gt_spans running = {0};
    for (gt_cpu_task *t = tasks; t < tasks + p->tasks.count; t++) {
        if (t->stage != stage)
            continue;
        if (running.count > MOST_SPANS)
            running.count = 0;
        t->waits = running.count == 0;
        t->waits |= gt_must_wait(arena, p, t->task, &running);
    }
    gt_arena_drop(arena, running.at);
}

gt_cpu_task *gt_prepare_tasks(gt_arena *arena, const gt_program *program) {
    gt_cpu_task *tasks = GT_TAKE(arena, gt_cpu_task, program->tasks.count);
    bool rows_begun = false;
    for (int32_t i = 0; i < program->tasks.count; i++) {
        const gt_task *task = tasks[i].task = &program->tasks.at[i];
        rows_begun |= !task->uniform;
        tasks[i].stage = gt_stage_of(task, rows_begun);
        measure(program, &tasks[i]);
        if (task->kind == GT_TASK_SUM)
            prepare_sum(arena, program, &tasks[i]);
    }
    find_waits(arena, program, tasks, GT_BEFORE_ROWS);
    find_waits(arena, program, tasks, GT_AFTER_ROWS);
    return tasks;
}

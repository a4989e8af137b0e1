#include "backend/cpu/prepare.h"

#include "ir/spans.h"

enum {
    SHORT_ROW = 4,      /* entries, on average */
    MOST_SPANS = 256,   /* of tasks that run at once, which are compared in pairs */
    LONGEST_STRIP = 32, /* units, to which packed weights are padded */
    FEWEST_SHARED_UNITS = 64
};

static int32_t entry_count(const gt_program *p, const gt_spmm *spmm) {
    return gt_at(p, spmm->start, spmm->count);
}

static bool lacks_an_entry(const gt_program *p, const gt_spmm *spmm, gt_index index) {
    int32_t signs = 0;
    for (int32_t e = 0, count = entry_count(p, spmm); e < count; e++)
        signs |= gt_at(p, index, e);
    return signs < 0;
}

static gt_spmm_form form_of(const gt_program *p, const gt_task *task) {
    const gt_spmm *spmm = &task->spmm;
    bool unweighted = gt_index_is_none(spmm->factor), unbiased = gt_index_is_none(spmm->bias);
    if (gt_is_window(spmm->source))
        return GT_LONG_ROWS;
    if (!task->invariant && unbiased &&
        (unweighted ? spmm->source.table < 0
                    : !spmm->invariant_factors && !lacks_an_entry(p, spmm, spmm->factor)) &&
        !lacks_an_entry(p, spmm, spmm->source))
        return GT_PRODUCTS;
    if (spmm->source.table < 0)
        return GT_ANY_SPMM;
    if (gt_has_single_entries(spmm) && unweighted && unbiased && !spmm->accumulate)
        return GT_COPIES;
    if (task->invariant || !(unweighted || spmm->invariant_factors) || lacks_an_entry(p, spmm, spmm->source))
        return GT_ANY_SPMM;
    return spmm->accumulate && unbiased && entry_count(p, spmm) / SHORT_ROW < spmm->count ? GT_SHORT_ROWS
                                                                                          : GT_LONG_ROWS;
}

/* `packers` has the first task that reads each window's table. */
static void prepare_spmm(gt_arena *arena, const gt_program *p, gt_cpu_task *t, gt_map *packers) {
    const gt_spmm *spmm = &t->task->spmm;
    t->form = form_of(p, t->task);
    t->packer = t;
    if (gt_is_window(spmm->source)) {
        const int32_t number = (int32_t)(t->task - p->tasks.at);
        int32_t *first = gt_map_entry(arena, packers, (uint64_t)spmm->source.table);
        *first = *first < 0 ? number : *first;
        t->packer = t - (number - *first);
    }
    if (t->packer == t && t->form >= GT_LONG_ROWS && !gt_index_is_none(spmm->factor))
        t->weights = gt_arena_take(arena, (size_t)entry_count(p, spmm), gt_element_bytes(p->dtype));
    if (t->form != GT_SHORT_ROWS)
        return;
    t->targets = GT_TAKE(arena, int32_t, entry_count(p, spmm));
    for (int32_t r = 0, e = 0; r < spmm->count; r++)
        for (; e < gt_at(p, spmm->start, r + 1); e++)
            t->targets[e] = gt_at(p, spmm->out, r);
}

static void set_size(gt_cpu_task *t, int32_t extent, double cycles) {
    t->extent = extent;
    t->cycles = cycles;
}

/* The costs are those of AVX2, in a wide tile. They decide only how work is divided. */
static void measure(const gt_program *p, gt_cpu_task *t) {
    const gt_task *task = t->task;
    const gt_gemm *gemm = &task->gemm;
    double by_entry = task->invariant ? 3 : 0.25;
    int32_t length;
    switch (task->kind) {
    case GT_TASK_LOAD: set_size(t, task->load.columns, task->load.columns + 40); break;
    case GT_TASK_STORE: set_size(t, task->store.columns, task->store.columns); break;
    case GT_TASK_GEMM:
    case GT_TASK_GEMM_GRADIENT:
        set_size(t, task->kind == GT_TASK_GEMM_GRADIENT ? gt_weight_rows(gemm) : gemm->units,
                 (double)gemm->units * gemm->sources * gemm->positions / 14);
        break;
    case GT_TASK_SPMM:
    case GT_TASK_SDDMM:
        set_size(t, task->spmm.count, by_entry * (entry_count(p, &task->spmm) + 0.5 * task->spmm.count));
        break;
    case GT_TASK_PAIRWISE:
    case GT_TASK_PAIRWISE_GRADIENT:
        set_size(t, gt_pairwise_results(&task->pairwise),
                 (double)task->pairwise.units * task->pairwise.sources / 6);
        break;
    case GT_TASK_BATCHED_GEMM: {
        const gt_batched_gemm *batched = &task->batched_gemm;
        set_size(t, batched->batches * ((batched->m - 1) / GT_BATCHED_BLOCK + 1),
                 (double)batched->batches * batched->m * batched->n * batched->depth / 10);
        break;
    }
    case GT_TASK_GATHER:
    case GT_TASK_SCATTER:
        set_size(t, task->kind == GT_TASK_GATHER ? task->lookup.count : task->lookup.items,
                 (1.5 * task->lookup.width + 4) * task->lookup.count);
        break;
    case GT_TASK_BATCH_SUM: set_size(t, task->batch_sum.count, task->batch_sum.count); break;
    case GT_TASK_ASSIGN: set_size(t, task->assign.count, 4.0 * task->assign.count); break;
    case GT_TASK_MIN_MAX:
    case GT_TASK_MIN_MAX_ADJOINT:
        set_size(t, task->min_max.count, 2 * by_entry * gt_at(p, task->min_max.start, task->min_max.count));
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
        set_size(t, task->update.count, (task->update.offsets.table < 0 ? 1.5 : 5) * task->update.count);
        break;
    case GT_TASK_LOSS:
    case GT_TASK_REFERENCE: set_size(t, 1, 4); break;
    }
}

/* It starts at a line of the cache. */
static void *take_panels(gt_arena *arena, const gt_program *p, const gt_gemm *m) {
    enum { LINE = 64 };
    char *memory = gt_arena_take(arena, (size_t)(m->units + LONGEST_STRIP) * (size_t)m->sources + LINE,
                                 gt_element_bytes(p->dtype));
    return memory + (LINE - (uintptr_t)memory % LINE);
}

static bool have_one_shape(const gt_gemm *a, const gt_gemm *b) {
    return a->units == b->units && a->sources == b->sources && a->positions == b->positions &&
           a->source_stride == b->source_stride && a->unit_stride == b->unit_stride;
}

/* A matrix that several GEMMs read alike, as in a recurrence, may be packed once for them all. */
static void share_panels(gt_arena *arena, const gt_program *p, gt_cpu_task *tasks) {
    gt_map first_readers = {0};
    for (gt_cpu_task *t = tasks; t < tasks + p->tasks.count; t++) {
        const gt_gemm *m = &t->task->gemm;
        if (t->task->kind != GT_TASK_GEMM || m->in < 0 || m->units < FEWEST_SHARED_UNITS)
            continue;
        int32_t *number =
            gt_map_entry(arena, &first_readers,
                         (uint64_t)m->weights << 32 | (uint32_t)m->units << 1 | (m->unit_stride == 1));
        *number = *number < 0 ? (int32_t)(t - tasks) : *number;
        gt_cpu_task *first = &tasks[*number];
        if (first == t || !have_one_shape(m, &first->task->gemm))
            continue;
        if (!first->weights)
            first->weights = take_panels(arena, p, m);
        t->panels = first->panels = first->weights;
    }
    gt_map_drop(arena, &first_readers);
}

/* One deep product reads and writes the matrix once. A later term may be added early, since nothing reads a
 * gradient until it is complete. Small matrices are left to the partial sums of tiling.c. */
static void join_gradients(gt_arena *arena, const gt_program *p, gt_cpu_task *tasks) {
    gt_map firsts = {0};
    int32_t *lasts = GT_TAKE(arena, int32_t, p->tasks.count); /* by the first of a list */
    for (int32_t i = 0; i < p->tasks.count; i++) {
        const gt_gemm *m = &tasks[i].task->gemm;
        if (tasks[i].task->kind != GT_TASK_GEMM_GRADIENT || m->in < 0 || m->positions > 1 ||
            (int64_t)m->units * m->sources <= GT_FEW_PARTIALS)
            continue;
        int32_t *first = gt_map_entry(arena, &firsts, (uint64_t)m->weights);
        tasks[i].is_joined = *first >= 0 && m->accumulate && have_one_shape(m, &tasks[*first].task->gemm);
        if (tasks[i].is_joined) {
            tasks[lasts[*first]].next_joined = &tasks[i];
            tasks[*first].cycles += tasks[i].cycles;
            tasks[i].cycles = 0;
        } else {
            *first = i;
        }
        lasts[*first] = i;
    }
    gt_arena_drop(arena, lasts);
    gt_map_drop(arena, &firsts);
}

static void find_waits(gt_arena *arena, const gt_program *p, gt_cpu_task *tasks, gt_stage stage) {
    gt_spans running = {0};
    for (gt_cpu_task *t = tasks; t < tasks + p->tasks.count; t++) {
        if (t->stage != stage || t->is_joined)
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
    gt_map packers = {0};
    for (int32_t i = 0; i < program->tasks.count; i++) {
        const gt_task *task = tasks[i].task = &program->tasks.at[i];
        rows_begun |= !task->invariant;
        tasks[i].stage = gt_stage_of(task, rows_begun);
        measure(program, &tasks[i]);
        if (task->kind == GT_TASK_SPMM)
            prepare_spmm(arena, program, &tasks[i], &packers);
        if (task->kind == GT_TASK_GEMM && task->gemm.in < 0)
            tasks[i].panels = tasks[i].weights = take_panels(arena, program, &task->gemm);
    }
    gt_map_drop(arena, &packers);
    share_panels(arena, program, tasks);
    join_gradients(arena, program, tasks);
    find_waits(arena, program, tasks, GT_BEFORE_ROWS);
    find_waits(arena, program, tasks, GT_AFTER_ROWS);
    return tasks;
}

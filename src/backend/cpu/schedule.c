#include "backend/cpu/schedule.h"

#include <math.h>

#include "backend/cpu/prepare.h"

enum {
    THREAD_CYCLES = 20000, /* the least work for which another thread is called */
    PIECE_CYCLES = 10000,
    PIECES_A_THREAD = 2, /* so that a thread that is held up can be relieved */
    COLUMN_GRAIN = 32,
    NARROW_TILE = 32,
    LEAST_GRADIENT_ROWS = 48 /* that repay the transposition of an operand */
};

typedef struct {
    gt_cpu_schedule *schedule;
    const gt_tiling *tiling;
    const gt_processor *cpu;
    const gt_program *program;
    gt_cpu_task *tasks, *tasks_end;
    const gt_cpu_kernels *kernels;
    int32_t rows;
    /* The calls from this one on await a phase that carries each tile through them all. */
    int32_t chain;
    double chain_cycles;
    int32_t row_phases;
} planner;

static int32_t grains_in(int32_t extent, int32_t grain) {
    return (extent - 1) / grain + 1;
}

static gt_range nth_of(int32_t extent, int32_t grain, int64_t i, int32_t count) {
    int64_t grains = grains_in(extent, grain);
    return (gt_range){(int32_t)(grains * i / count * grain),
                      (int32_t)GT_MIN(grains * (i + 1) / count * grain, extent)};
}

static gt_packing packing_of(const planner *p, const gt_cpu_task *t) {
    return gt_packing_of(t, p->tiling->width, p->kernels->lanes);
}

static int32_t grain_of(const planner *p, const gt_cpu_task *t) {
    if (packing_of(p, t) != GT_UNPACKED)
        return packing_of(p, t) == GT_IN_STRIPS ? 2 * p->kernels->lanes : p->kernels->block_rows;
    if (t->task->kind == GT_TASK_GEMM || t->task->kind == GT_TASK_GEMM_GRADIENT)
        return p->tiling->width == 1 ? GT_PART_GRAIN : p->kernels->block_rows;
    return t->task->kind == GT_TASK_NORM ? 1 : GT_PART_GRAIN;
}

/* A tile of one row gets no help from vectors. In any other, a task that reads tables pays as much for each
 * activation of a narrow tile as of a wider one. */
static double cycles_of(const planner *p, const gt_cpu_task *t) {
    const gt_task_kind kind = t->task->kind;
    const int32_t width = p->tiling->width,
                  least = kind == GT_TASK_SPMM || kind == GT_TASK_MIN_MAX ? NARROW_TILE : 1;
    return t->task->invariant ? t->cycles
                              : t->cycles * p->tiling->tiles * (width == 1 ? 4 : GT_MAX(width, least));
}

static void begin_phase(const planner *p) {
    gt_cpu_schedule *a = p->schedule;
    GT_PUSH(&a->arena, a->phases, (gt_phase){.pieces = {a->pieces.count, a->pieces.count}});
}

static gt_phase *last_phase(const planner *p) {
    return &p->schedule->phases.at[p->schedule->phases.count - 1];
}

static void add_piece(const planner *p, gt_piece piece, double cycles) {
    gt_phase *phase = last_phase(p);
    GT_PUSH(&p->schedule->arena, p->schedule->pieces, piece);
    phase->pieces.end++;
    phase->cycles += cycles;
    phase->threads = (int32_t)GT_MAX(GT_MIN(phase->cycles / THREAD_CYCLES, p->cpu->threads), 1);
}

static gt_range add_call(const planner *p, gt_cpu_kernel *kernel, gt_cpu_task *t) {
    gt_cpu_schedule *a = p->schedule;
    GT_PUSH(&a->arena, a->calls, (gt_call){kernel, t, p->tiling->partials[t - p->tasks]});
    return (gt_range){a->calls.count - 1, a->calls.count};
}

static gt_cpu_kernel *kernel_of(const planner *p, const gt_cpu_task *t) {
    return p->kernels->by_kind[t->task->kind];
}

static int32_t pieces_for(const planner *p, double cycles) {
    int32_t threads = p->cpu->threads;
    int32_t count = (int32_t)GT_MIN(cycles / PIECE_CYCLES, threads == 1 ? 1 : PIECES_A_THREAD * threads);
    return count > threads ? count / threads * threads : GT_MAX(count, 1);
}

/* Adds to the last phase a call that gets all tiles at once, cut up by its results. */
static void spread(const planner *p, gt_cpu_kernel *kernel, gt_cpu_task *t, double cycles) {
    gt_piece piece = {add_call(p, kernel, t), {0, p->tiling->tiles}, .group = -1};
    int32_t wanted = pieces_for(p, cycles), grain = grain_of(p, t), parts = wanted, bands = 1, columns = 0;
    bool multiplies = kernel == kernel_of(p, t) && t->task->kind == GT_TASK_GEMM;
    if (kernel == kernel_of(p, t) && t->task->kind == GT_TASK_GEMM_GRADIENT) {
        columns = gt_weight_columns(&t->task->gemm);
        while (parts % 2 == 0 && columns / bands >= 2 * COLUMN_GRAIN &&
               t->extent / parts < (t->next_joined ? 4 : 1) * LEAST_GRADIENT_ROWS) {
            parts /= 2;
            bands *= 2;
        }
    }
    /* A thread should neither read all the sources for a few units, nor all the weights for a few rows. */
    while (multiplies && parts % 2 == 0 && p->tiling->tiles >= 2 * bands &&
           t->extent / parts < (int64_t)p->rows * t->task->gemm.positions / bands / 4) {
        parts /= 2;
        bands *= 2;
    }
    parts = GT_MIN(parts, grains_in(t->extent, grain));
    for (int32_t i = 0; i < parts * bands; i++) {
        piece.part = nth_of(t->extent, grain, i / bands, parts);
        if (multiplies)
            piece.tiles = nth_of(p->tiling->tiles, 1, i % bands, bands);
        else if (columns > 0)
            piece.columns = nth_of(columns, COLUMN_GRAIN, i % bands, bands);
        add_piece(p, piece, cycles / (parts * bands));
    }
}

/* A convolution takes whole positions. */
static int32_t column_grain(const planner *p, const gt_cpu_task *t) {
    return t->task->gemm.in < 0 && p->tiling->width > 1 ? p->tiling->width : COLUMN_GRAIN;
}

/* Each part of a GEMM reads one operand whole, and that should be the smaller. */
static bool is_cut_by_columns(const planner *p, const gt_cpu_task *t, int32_t parts) {
    const int32_t columns = gt_columns_of(t->task, p->tiling->width);
    return t->task->kind == GT_TASK_GEMM && t->task->gemm.positions > 1 && columns >= t->extent &&
           columns / parts >= 4 * column_grain(p, t);
}

/* Ends the chain with a phase. More than one part needs a chain of one call. */
static void carry_tiles(planner *p, int32_t parts) {
    gt_piece piece = {.calls = {p->chain, p->schedule->calls.count}};
    if (piece.calls.begin == piece.calls.end)
        return;
    const gt_cpu_task *t = p->schedule->calls.at[p->chain].task;
    int32_t groups = p->tiling->groups;
    begin_phase(p);
    for (int32_t i = 0; i < groups * parts; i++) {
        piece.group = i / parts;
        piece.tiles = nth_of(p->tiling->tiles, 1, piece.group, groups);
        if (parts > 1 && is_cut_by_columns(p, t, parts))
            piece.columns =
                nth_of(gt_columns_of(t->task, p->tiling->width), column_grain(p, t), i % parts, parts);
        else if (parts > 1)
            piece.part = nth_of(t->extent, grain_of(p, t), i % parts, parts);
        add_piece(p, piece, p->chain_cycles / (groups * parts));
    }
    p->chain = piece.calls.end;
    p->chain_cycles = 0;
    p->row_phases++;
}

/* With fewer groups than threads, a large task is shared within each group too. */
static int32_t parts_of(const planner *p, const gt_cpu_task *t) {
    double affordable = cycles_of(p, t) / p->tiling->groups / THREAD_CYCLES;
    int32_t parts = GT_MIN(p->cpu->threads / p->tiling->groups, grains_in(t->extent, grain_of(p, t)));
    return (int32_t)GT_MAX(GT_MIN(affordable, parts), 1);
}

/* Ends the chain, for a call that gets all tiles at once. */
static void spread_among_rows(planner *p, gt_cpu_kernel *kernel, gt_cpu_task *t) {
    carry_tiles(p, 1);
    begin_phase(p);
    spread(p, kernel, t, cycles_of(p, t));
    p->chain = p->schedule->calls.count;
    p->schedule->keeps_tiles = true;
}

static void add_row_task(planner *p, gt_cpu_task *t) {
    if (t->task->kind == GT_TASK_REFERENCE || (gt_is_heavy(t->task) && p->tiling->tiles > p->cpu->threads)) {
        spread_among_rows(p, kernel_of(p, t), t);
        return;
    }
    if (t->task->kind == GT_TASK_BATCH_SUM) {
        spread_among_rows(p, p->kernels->sum_batch, t);
        last_phase(p)->batch_sum = &t->task->batch_sum;
    }
    int32_t parts = parts_of(p, t);
    if (parts > 1)
        carry_tiles(p, 1);
    add_call(p, kernel_of(p, t), t);
    p->chain_cycles += cycles_of(p, t);
    if (parts > 1)
        carry_tiles(p, parts);
}

static bool has_partials(const planner *p, const gt_cpu_task *t) {
    return p->tiling->partials[t - p->tasks] >= 0;
}

/* Partial sums are made while their operands are still in the cache, unless padding must be cleared first or
 * later tasks have joined them. */
static void plan_rows(planner *p) {
    bool padded = p->rows % p->tiling->width != 0, adds_over_rows = false;
    p->chain = p->schedule->calls.count;
    for (gt_cpu_task *t = p->tasks; t < p->tasks_end; t++) {
        adds_over_rows |= gt_adds_over_rows(t->task);
        if (t->stage == GT_BY_ROW || (has_partials(p, t) && !padded && !t->next_joined))
            add_row_task(p, t);
    }
    if (padded && adds_over_rows)
        add_call(p, p->kernels->clear_padding, p->tasks);
    for (gt_cpu_task *t = p->tasks; t < p->tasks_end; t++)
        if (has_partials(p, t) && (padded || t->next_joined))
            add_row_task(p, t);
    carry_tiles(p, 1);
    p->schedule->keeps_tiles |=
        p->row_phases > 1 || p->tiling->tiles <= p->cpu->threads || p->program->purpose == GT_TRACE;
}

static void report_loss(const gt_job *job) {
    gt_report *report = job->run->report.memory;
    double total = 0;
    for (int32_t tile = 0; tile < job->tile_count; tile++)
        total += job->tile_losses[tile];
    report->loss[0] += total;
    if (!isfinite(total) && !report->failed_step)
        report->failed_step = job->step->number;
}

static void plan_stage(const planner *p, gt_stage stage) {
    for (gt_cpu_task *t = p->tasks; t < p->tasks_end; t++) {
        if (t->stage != stage || t->is_joined)
            continue;
        if (t->waits || t->task->kind == GT_TASK_NORM || last_phase(p)->only_to_clip)
            begin_phase(p);
        last_phase(p)->only_to_clip = t->task->kind == GT_TASK_NORM;
        if (has_partials(p, t)) {
            double columns = t->task->kind == GT_TASK_GEMM_GRADIENT ? gt_weight_columns(&t->task->gemm) : 1;
            spread(p, p->kernels->add_partials, t, 0.4 * t->extent * columns * p->tiling->groups);
        } else {
            spread(p, kernel_of(p, t), t, cycles_of(p, t));
            p->schedule->keeps_tiles |= !t->task->invariant;
        }
    }
}

static gt_status plan_step(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    planner *p = context;
    p->schedule->tiling = gt_choose_tiling(arena, p->program, p->tasks, p->rows, p->kernels->lanes);
    plan_stage(p, GT_BEFORE_ROWS);
    begin_phase(p);
    for (gt_cpu_task *t = p->tasks; t < p->tasks_end; t++)
        if (t->weights && packing_of(p, t) != GT_UNPACKED)
            spread(p, p->kernels->pack_matrix, t, 6 * t->cycles / t->task->gemm.positions);
        else if (t->weights && !t->panels && p->tiling->width > 1)
            spread(p, p->kernels->pack_weights, t, 6 * t->cycles);
    plan_rows(p);
    begin_phase(p);
    for (gt_cpu_task *t = p->tasks; t < p->tasks_end; t++)
        if (t->task->kind == GT_TASK_LOSS)
            spread(p, report_loss, t, 0);
    plan_stage(p, GT_AFTER_ROWS);
    return GT_OK;
}

gt_status gt_cpu_schedule_make(gt_cpu_schedule *schedule, const gt_processor *cpu, const gt_program *program,
                               gt_cpu_task *tasks, int32_t rows, gt_error *err) {
    planner p = {schedule,
                 &schedule->tiling,
                 cpu,
                 program,
                 tasks,
                 tasks + program->tasks.count,
                 gt_kernels_for(cpu, program->dtype),
                 .rows = rows};
    gt_status status = gt_arena_run(&schedule->arena, plan_step, &p, err);
    if (status != GT_OK)
        gt_cpu_schedule_free(schedule);
    return status;
}

void gt_cpu_schedule_free(gt_cpu_schedule *schedule) {
    gt_arena_free(&schedule->arena);
    *schedule = (gt_cpu_schedule){0};
}

/* Runs a program's steps, each by the schedule for its number of rows. */
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/prepare.h"
#include "backend/cpu/schedule.h"

enum { SCHEDULES = 2 }; /* for full batches and for the last one */

typedef struct {
    gt_arena arena;
    gt_processor *cpu;
    const gt_program *program;
    gt_cpu_task *tasks;
    double *reference_scratch;
    gt_cpu_schedule schedules[SCHEDULES];
    int latest;
    gt_buffer workspace; /* the tiles' losses, the partial sums, and the tiles if the run has too little room
                            for them */
    int64_t serial;
} cpu_executable;

typedef struct {
    const gt_cpu_schedule *schedule;
    const gt_piece *pieces; /* of the phase */
    gt_job job;             /* what all calls of the step have in common */
    char *tiles, *partials;
    size_t element_bytes;
} step_state;

static void *tile_at(const step_state *s, int32_t number) {
    return s->tiles + (size_t)number * s->job.tile_floats * s->element_bytes;
}

static gt_status prepare(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    cpu_executable *loaded = context;
    const gt_program *p = loaded->program;
    loaded->tasks = gt_prepare_tasks(arena, p);
    loaded->reference_scratch = GT_TAKE(arena, double, gt_cpu_reference_doubles(p));
    return GT_OK;
}

gt_status gt_cpu_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                              gt_error *err) {
    cpu_executable *loaded = gt_allocate(1, sizeof *loaded, err);
    if (!loaded)
        return GT_ENOMEM;
    loaded->cpu = (gt_processor *)device;
    loaded->program = program;
    gt_status status = gt_arena_run(&loaded->arena, prepare, loaded, err);
    if (status == GT_OK)
        *out = (gt_executable *)loaded;
    else
        gt_cpu_unload((gt_executable *)loaded);
    return status;
}

void gt_cpu_unload(gt_executable *executable) {
    cpu_executable *loaded = (cpu_executable *)executable;
    for (int i = 0; i < SCHEDULES; i++)
        gt_cpu_schedule_free(&loaded->schedules[i]);
    gt_buffer_free(&loaded->workspace);
    gt_arena_free(&loaded->arena);
    free(loaded);
}

static gt_status find_schedule(cpu_executable *loaded, int32_t rows, const gt_cpu_schedule **out,
                               gt_error *err) {
    if (loaded->schedules[loaded->latest].tiling.rows != rows)
        loaded->latest = (loaded->latest + 1) % SCHEDULES;
    gt_cpu_schedule *schedule = &loaded->schedules[loaded->latest];
    *out = schedule;
    if (schedule->tiling.rows == rows)
        return GT_OK;
    gt_cpu_schedule_free(schedule);
    return gt_cpu_schedule_make(schedule, loaded->cpu, loaded->program, loaded->tasks, rows, err);
}

static gt_status find_memory(cpu_executable *loaded, const gt_run *run, step_state *s, gt_error *err) {
    const gt_tiling *t = &s->schedule->tiling;
    size_t losses = ((size_t)t->tiles + 7) / 8 * 8 * sizeof(double),
           partials = (size_t)t->groups * t->partial_floats * s->element_bytes,
           tiles = (size_t)(s->schedule->keeps_tiles ? t->tiles : loaded->cpu->threads) * t->tile_floats *
                   s->element_bytes;
    bool borrows = tiles <= run->values.bytes && loaded->program->purpose != GT_TRACE;
    GT_TRY(gt_buffer_reserve(&loaded->workspace, &loaded->cpu->device,
                             losses + partials + (borrows ? 0 : tiles), err));
    char *memory = loaded->workspace.memory;
    s->job.tile_losses = (double *)memory;
    s->partials = memory + losses;
    s->tiles = borrows ? run->values.memory : memory + losses + partials;
    return GT_OK;
}

static void make_call(const step_state *s, const gt_piece *piece, const gt_call *call, gt_job *job) {
    const gt_tiling *t = &s->schedule->tiling;
    job->prepared = call->task;
    job->task = call->task->task;
    job->part = piece->part.end > 0 ? piece->part : (gt_range){0, call->task->extent};
    job->columns = piece->columns.end > 0 ? piece->columns
                                          : (gt_range){0, gt_columns_of(job->task, (int32_t)job->width)};
    job->partial =
        call->partial < 0
            ? NULL
            : s->partials + ((size_t)GT_MAX(piece->group, 0) * t->partial_floats + (size_t)call->partial) *
                                s->element_bytes;
    call->kernel(job);
}

static void run_piece(void *context, int32_t number, int32_t member) {
    const step_state *s = context;
    const gt_piece *piece = &s->pieces[number];
    const gt_call *calls = s->schedule->calls.at;
    gt_tile_rows data_rows;
    data_rows.tile = -1;
    gt_job job = s->job;
    job.data_rows = &data_rows;
    if (piece->group < 0) {
        bool invariant = calls[piece->calls.begin].task->task->invariant;
        job.tile = piece->tiles.begin;
        job.tile_count = piece->tiles.end - piece->tiles.begin;
        job.activations = invariant ? job.parameters : tile_at(s, job.tile);
        job.width = invariant ? 1 : job.width;
        make_call(s, piece, &calls[piece->calls.begin], &job);
        return;
    }
    for (job.tile = piece->tiles.begin; job.tile < piece->tiles.end; job.tile++) {
        job.activations = tile_at(s, s->schedule->keeps_tiles ? job.tile : member);
        job.adds_to_partial = job.tile > piece->tiles.begin;
        for (int32_t i = piece->calls.begin; i < piece->calls.end; i++)
            make_call(s, piece, &calls[i], &job);
    }
}

/* A trace is read from the activations as other devices lay it out. */
static void untile(const step_state *s) {
    gt_job job = s->job;
    gt_dtype dtype = job.program->dtype;
    for (job.tile = 0; job.tile < s->schedule->tiling.tiles; job.tile++) {
        job.activations = tile_at(s, job.tile);
        for (int32_t offset = 0; offset < job.program->activation_count; offset++)
            memcpy(gt_element_address(dtype, job.run->values.memory,
                                      (int64_t)offset * job.run->rows + job.tile * (int64_t)job.width),
                   gt_element_address(dtype, job.activations, gt_activation_index(&job, offset)),
                   gt_real_rows(&job) * s->element_bytes);
    }
}

gt_status gt_cpu_run(gt_executable *executable, const gt_run *run, gt_error *err) {
    cpu_executable *loaded = (cpu_executable *)executable;
    const gt_cpu_schedule *schedule;
    GT_TRY(find_schedule(loaded, run->rows, &schedule, err));
    step_state s = {schedule, .element_bytes = gt_element_bytes(loaded->program->dtype),
                    .job = {.program = loaded->program,
                            .run = run,
                            .parameters = run->parameters.memory,
                            .width = (size_t)schedule->tiling.width,
                            .tile_floats = schedule->tiling.tile_floats,
                            .tile_count = 1,
                            .partial_floats = schedule->tiling.partial_floats,
                            .group_count = schedule->tiling.groups,
                            .reference_scratch = loaded->reference_scratch}};
    GT_TRY(find_memory(loaded, run, &s, err));
    for (s.job.step = run->steps; s.job.step < run->steps + run->step_count; s.job.step++) {
        s.job.serial = ++loaded->serial;
        for (const gt_phase *phase = schedule->phases.at;
             phase < schedule->phases.at + schedule->phases.count; phase++) {
            if (phase->only_to_clip && s.job.step->update.clip_norm == 0)
                continue;
            s.pieces = schedule->pieces.at + phase->pieces.begin;
            gt_thread_pool_run(loaded->cpu->pool, phase->threads, phase->pieces.end - phase->pieces.begin,
                               run_piece, &s);
            if (phase->batch_sum && run->ranks)
                GT_TRY(run->ranks->add(run->ranks, phase->batch_sum->sums, phase->batch_sum->count, err));
        }
    }
    if (loaded->program->purpose == GT_TRACE)
        untile(&s);
    return GT_OK;
}

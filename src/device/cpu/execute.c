/* Runs a program's steps, each by the agenda for its number of rows. */
#include <stdlib.h>
#include <string.h>

#include "device/cpu/agenda.h"
#include "device/cpu/prepare.h"

enum { AGENDAS = 2 }; /* for full batches and for the last one */

typedef struct {
    gt_arena arena;
    gt_processor *cpu;
    const gt_program *program;
    gt_cpu_task *tasks;
    double *reference_scratch;
    gt_agenda agendas[AGENDAS];
    int latest;
    gt_buffer workspace; /* the tiles' losses, the partial sums, and the tiles if V is too small for them */
    int64_t serial;
} cpu_executable;

typedef struct {
    const gt_agenda *agenda;
    const gt_piece *pieces; /* of the phase */
    gt_job job;             /* what all calls of the step have in common */
    float *tiles, *partials;
} step_state;

static gt_status prepare(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    cpu_executable *loaded = context;
    const gt_program *p = loaded->program;
    size_t nodes = (size_t)p->reference.graph.count;
    loaded->tasks = gt_prepare_tasks(arena, p);
    loaded->reference_scratch = GT_TAKE(arena, double, nodes ? 2 * nodes + (size_t)p->parameter_count : 0);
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
    for (int i = 0; i < AGENDAS; i++)
        gt_agenda_free(&loaded->agendas[i]);
    gt_buffer_free(&loaded->workspace);
    gt_arena_free(&loaded->arena);
    free(loaded);
}

static gt_status find_agenda(cpu_executable *loaded, int32_t rows, const gt_agenda **out, gt_error *err) {
    if (loaded->agendas[loaded->latest].tiling.rows != rows)
        loaded->latest = (loaded->latest + 1) % AGENDAS;
    gt_agenda *agenda = &loaded->agendas[loaded->latest];
    *out = agenda;
    if (agenda->tiling.rows == rows)
        return GT_OK;
    gt_agenda_free(agenda);
    return gt_agenda_make(agenda, loaded->cpu, loaded->program, loaded->tasks, rows, err);
}

static gt_status find_memory(cpu_executable *loaded, const gt_run *run, step_state *s, gt_error *err) {
    const gt_tiling *t = &s->agenda->tiling;
    size_t losses = ((size_t)t->tiles + 7) / 8 * 8 * sizeof(double),
           partials = (size_t)t->groups * t->partial_floats * sizeof(float),
           tiles = (size_t)(s->agenda->keeps_tiles ? t->tiles : loaded->cpu->threads) * t->tile_floats *
                   sizeof(float);
    bool borrows = tiles <= run->values.bytes && loaded->program->purpose != GT_TRACE;
    GT_TRY(gt_buffer_reserve(&loaded->workspace, &loaded->cpu->device,
                             losses + partials + (borrows ? 0 : tiles), err));
    char *memory = loaded->workspace.memory;
    s->job.tile_losses = (double *)memory;
    s->partials = (float *)(memory + losses);
    s->tiles = borrows ? run->values.memory : (float *)(memory + losses + partials);
    return GT_OK;
}

static void make_call(const step_state *s, const gt_piece *piece, const gt_call *call, gt_job *job) {
    const gt_tiling *t = &s->agenda->tiling;
    job->prepared = call->task;
    job->task = call->task->task;
    job->part = piece->part.end > 0 ? piece->part : (gt_range){0, call->task->extent};
    if (job->task->kind == GT_TASK_OUTER)
        job->columns =
            piece->columns.end > 0 ? piece->columns : (gt_range){0, gt_outer_columns(&job->task->product)};
    job->partial = call->partial < 0
                       ? NULL
                       : s->partials + (size_t)GT_MAX(piece->group, 0) * t->partial_floats + call->partial;
    call->kernel(job);
}

static void run_piece(void *context, int32_t number, int32_t member) {
    const step_state *s = context;
    const gt_piece *piece = &s->pieces[number];
    const gt_call *calls = s->agenda->calls.at;
    gt_tile_rows data_rows;
    data_rows.tile = -1;
    gt_job job = s->job;
    job.data_rows = &data_rows;
    if (piece->group < 0) {
        bool uniform = calls[piece->calls.begin].task->task->uniform;
        job.tile = piece->tiles.begin;
        job.tile_count = piece->tiles.end - piece->tiles.begin;
        job.v = uniform ? job.u : s->tiles + (size_t)job.tile * job.tile_floats;
        job.width = uniform ? 1 : job.width;
        make_call(s, piece, &calls[piece->calls.begin], &job);
        return;
    }
    for (job.tile = piece->tiles.begin; job.tile < piece->tiles.end; job.tile++) {
        job.v = s->tiles + (size_t)(s->agenda->keeps_tiles ? job.tile : member) * job.tile_floats;
        job.adds_to_partial = job.tile > piece->tiles.begin;
        for (int32_t i = piece->calls.begin; i < piece->calls.end; i++)
            make_call(s, piece, &calls[i], &job);
    }
}

/* A trace is read from V as other devices lay it out. */
static void untile(const step_state *s) {
    gt_job job = s->job;
    float *values = job.run->values.memory;
    for (job.tile = 0; job.tile < s->agenda->tiling.tiles; job.tile++) {
        job.v = s->tiles + (size_t)job.tile * job.tile_floats;
        for (int32_t slot = 0; slot < job.program->slot_count; slot++)
            memcpy(values + (size_t)slot * (size_t)job.run->rows + (size_t)job.tile * job.width,
                   gt_slot(&job, slot), gt_real_rows(&job) * sizeof *values);
    }
}

gt_status gt_cpu_run(gt_executable *executable, const gt_run *run, gt_error *err) {
    cpu_executable *loaded = (cpu_executable *)executable;
    const gt_agenda *agenda;
    GT_TRY(find_agenda(loaded, run->rows, &agenda, err));
    step_state s = {agenda, .job = {.program = loaded->program,
                                    .run = run,
                                    .u = run->uniforms.memory,
                                    .width = (size_t)agenda->tiling.width,
                                    .tile_floats = agenda->tiling.tile_floats,
                                    .tile_count = 1,
                                    .partial_floats = agenda->tiling.partial_floats,
                                    .group_count = agenda->tiling.groups,
                                    .reference_scratch = loaded->reference_scratch}};
    GT_TRY(find_memory(loaded, run, &s, err));
    for (s.job.step = run->steps; s.job.step < run->steps + run->step_count; s.job.step++) {
        s.job.serial = ++loaded->serial;
        for (const gt_phase *phase = agenda->phases.at; phase < agenda->phases.at + agenda->phases.count;
             phase++) {
            if (phase->only_to_clip && s.job.step->update.clip_norm == 0)
                continue;
            s.pieces = agenda->pieces.at + phase->pieces.begin;
            gt_team_run(loaded->cpu->team, phase->threads, phase->pieces.end - phase->pieces.begin, run_piece,
                        &s);
        }
    }
    if (loaded->program->purpose == GT_TRACE)
        untile(&s);
    return GT_OK;
}

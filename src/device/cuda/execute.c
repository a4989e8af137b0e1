/* Runs a program's schedule. Steps that repeat are replayed from CUDA graphs; only their records,
 * a few dozen bytes each, come from the host. */
#include <stdlib.h>
#include <string.h>

#include "device/cuda/card.h"

enum { PREPARATIONS = 4, GRAPH_SIZES = 3, MOST_GRAPH_NODES = 4096, RUNS_BEFORE_A_GRAPH = 3, PROLOGUE = -1 };
static const int32_t graph_steps[GRAPH_SIZES] = {64, 8, 1};

/* All that a schedule and its graphs are made for. Compared as bytes. */
typedef struct {
    void *v, *u, *report, *x, *y, *result, *first_moments, *second_moments;
    int32_t rows, usual_rows;
    int16_t is_long, outlook;
    int32_t clips;
} binding;

typedef struct {
    void *function;
    gt_cuda_product *product;
} kernel;

typedef struct {
    binding binding;
    int64_t last_use, runs;
    gt_schedule schedule;
    kernel *kernels; /* by launch; NULL when this entry is free */
    void **modules;
    gt_buffer workspace;
    void *graphs[GRAPH_SIZES];
} preparation;

typedef struct {
    gt_card *card;
    const gt_program *program;
    gt_buffer tables;
    preparation preparations[PREPARATIONS];
    int64_t uses;
} cuda_executable;

/* The driver lets one that is running finish. */
static void drop_graphs(gt_card *card, preparation *p) {
    for (int i = 0; i < GRAPH_SIZES; i++) {
        if (p->graphs[i])
            card->driver.cuGraphExecDestroy(p->graphs[i]);
        p->graphs[i] = NULL;
    }
    p->runs = 0;
}

static void drop(gt_card *card, preparation *p) {
    drop_graphs(card, p);
    for (int32_t i = 0; p->kernels && i < p->schedule.launches.count; i++)
        gt_cuda_product_free(card, p->kernels[i].product);
    free(p->kernels);
    free(p->modules);
    gt_buffer_free(&p->workspace);
    gt_arena_free(&p->schedule.arena);
    *p = (preparation){0};
}

void gt_cuda_unload(gt_executable *executable) {
    cuda_executable *e = (cuda_executable *)executable;
    for (int i = 0; i < PREPARATIONS; i++)
        drop(gt_enter_card(&e->card->device), &e->preparations[i]);
    gt_buffer_free(&e->tables);
    free(e);
}

gt_status gt_cuda_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                               gt_error *err) {
    gt_card *card = gt_enter_card(device);
    GT_TRY(gt_buffer_reserve(&card->steps, device, GT_UPLOADED_STEPS * sizeof(gt_step), err));
    cuda_executable *e = gt_allocate(1, sizeof *e, err);
    if (!e)
        return GT_ENOMEM;
    e->card = card;
    e->program = program;
    size_t bytes = (size_t)program->tables.count * sizeof(int32_t);
    gt_status status = bytes ? gt_buffer_new(device, bytes, &e->tables, err) : GT_OK;
    if (status == GT_OK)
        status = gt_buffer_write(&e->tables, 0, program->tables.at, bytes, err);
    if (status == GT_OK)
        *out = (gt_executable *)e;
    else
        gt_cuda_unload((gt_executable *)e);
    return status;
}

/* The library is only looked for once a schedule asks for it. */
static gt_status make_schedule(const cuda_executable *e, const gt_run *run, gt_schedule *schedule,
                               gt_error *err) {
    GT_TRY(gt_schedule_new(e->program, run, &e->card->limits, schedule, err));
    for (int32_t i = 0; i < schedule->launches.count; i++)
        if (schedule->launches.at[i].module == GT_LIBRARY && !gt_cuda_has_library(e->card)) {
            gt_arena_free(&schedule->arena);
            *schedule = (gt_schedule){0};
            return gt_schedule_new(e->program, run, &e->card->limits, schedule, err);
        }
    return GT_OK;
}

static gt_status find_kernels(const cuda_executable *e, const gt_run *run, preparation *p, gt_error *err) {
    gt_card *card = e->card;
    const gt_schedule *schedule = &p->schedule;
    unsigned statics = 0;
    for (int32_t i = 0; i < schedule->launches.count; i++)
        if (schedule->launches.at[i].module == GT_STATIC_MODULE)
            statics |= 1U << gt_static_module_of(schedule->launches.at[i].name);
    GT_TRY(gt_cuda_modules_of(card, schedule->modules.at, schedule->modules.count, statics, p->modules, err));
    for (int32_t i = 0; i < schedule->launches.count; i++) {
        const gt_launch *launch = &schedule->launches.at[i];
        kernel *k = &p->kernels[i];
        if (launch->module == GT_LIBRARY) {
            GT_TRY(gt_cuda_product_new(card, launch->argument, e->program->precision, run,
                                       p->workspace.memory, &k->product, err));
        } else if (launch->module == GT_STATIC_MODULE) {
            GT_TRY(gt_cuda_static_kernel(card, launch->name, &k->function, err));
        } else {
            void *faster = NULL;
            if (launch->faster_module)
                GT_TRY(gt_cuda_loaded_module(card, launch->faster_module, &faster, err));
            GT_TRY(GT_CU(card, cuModuleGetFunction, &k->function,
                         faster ? faster : p->modules[launch->module], launch->name));
        }
        if (launch->shared_bytes > 0) /* always the same, since programs share kernels */
            GT_TRY(GT_CU(card, cuFuncSetAttribute, k->function, GT_CU_FUNCTION_DYNAMIC_SHARED,
                         card->limits.shared_bytes - GT_STATIC_SHARED));
    }
    return GT_OK;
}

static gt_status prepare(const cuda_executable *e, const gt_run *run, preparation *p, gt_error *err) {
    const gt_schedule *schedule = &p->schedule;
    gt_device *device = &e->card->device;
    GT_TRY(make_schedule(e, run, &p->schedule, err));
    p->kernels = gt_allocate((size_t)schedule->launches.count, sizeof *p->kernels, err);
    p->modules = gt_allocate((size_t)schedule->modules.count + 1, sizeof *p->modules, err);
    if (!p->kernels || !p->modules)
        return GT_ENOMEM;
    size_t start = (size_t)schedule->listing_start * sizeof(float),
           listing = (size_t)schedule->listing.count * sizeof(int32_t);
    if (start + listing > 0)
        GT_TRY(gt_buffer_new(device, start + listing, &p->workspace, err));
    GT_TRY(gt_buffer_write(&p->workspace, start, schedule->listing.at, listing, err));
    return find_kernels(e, run, p, err);
}

/* The data may move without a new schedule, since only the graphs hold its address. */
static bool shares_schedule(const binding *a, const binding *b) {
    return a->v == b->v && a->rows == b->rows && a->usual_rows == b->usual_rows && a->is_long == b->is_long &&
           a->outlook == b->outlook && a->clips == b->clips;
}

static gt_status find_preparation(cuda_executable *e, const gt_run *run, preparation **out, gt_error *err) {
    binding wanted = {run->values.memory,
                      run->uniforms.memory,
                      run->report.memory,
                      run->x.memory ? (float *)run->x.memory + run->x_first : NULL,
                      run->y.memory ? (float *)run->y.memory + run->y_first : NULL,
                      run->result.memory,
                      run->first_moments.memory,
                      run->second_moments.memory,
                      run->rows,
                      run->usual_rows,
                      run->is_long,
                      (int16_t)run->outlook,
                      run->steps[0].update.clip_norm > 0};
    preparation *p = e->preparations;
    for (preparation *other = p + 1;
         other < e->preparations + PREPARATIONS && !shares_schedule(&p->binding, &wanted); other++)
        if (shares_schedule(&other->binding, &wanted) || other->last_use < p->last_use)
            p = other;
    if (!shares_schedule(&p->binding, &wanted)) {
        drop(e->card, p);
        gt_status status = prepare(e, run, p, err);
        if (status != GT_OK) {
            drop(e->card, p);
            return status;
        }
    }
    if (memcmp(&p->binding, &wanted, sizeof wanted) != 0)
        drop_graphs(e->card, p);
    p->binding = wanted;
    p->last_use = ++e->uses;
    p->runs++;
    *out = p;
    return GT_OK;
}

/* `step` is its place among the uploaded ones, or for the resident schedule how many to run, or PROLOGUE. */
static gt_status launch_step(cuda_executable *e, preparation *p, int step, gt_error *err) {
    binding *b = &p->binding;
    for (int32_t i = 0; i < p->schedule.launches.count; i++) {
        const gt_launch *launch = &p->schedule.launches.at[i];
        if (launch->once != (step == PROLOGUE))
            continue;
        gt_spread spread = launch->spread;
        spread.step = GT_MAX(step, 0);
        void *arguments[] = {&b->v,
                             &b->u,
                             &e->tables.memory,
                             &e->card->steps.memory,
                             &b->report,
                             &b->x,
                             &b->y,
                             &b->result,
                             &b->first_moments,
                             &b->second_moments,
                             &p->workspace.memory,
                             &spread,
                             launch->argument};
        if (p->kernels[i].product)
            GT_TRY(gt_cuda_product_run(e->card, p->kernels[i].product, err));
        else
            GT_TRY(gt_cuda_launch(e->card, p->kernels[i].function, launch, true, arguments, err));
    }
    return GT_OK;
}

static gt_status capture(cuda_executable *e, preparation *p, int size, gt_error *err) {
    gt_card *card = e->card;
    void *graph = NULL;
    GT_TRY(GT_CU(card, cuStreamBeginCapture_v2, card->stream, GT_CU_CAPTURE_RELAXED));
    gt_status status = GT_OK;
    for (int step = 0; status == GT_OK && step < graph_steps[size]; step++)
        status = launch_step(e, p, step, err);
    int ended = card->driver.cuStreamEndCapture(card->stream, &graph);
    if (status == GT_OK)
        status = gt_cuda_status(card, ended, "cuStreamEndCapture", err);
    if (status == GT_OK)
        status = GT_CU(card, cuGraphInstantiateWithFlags, &p->graphs[size], graph, 0);
    if (graph)
        card->driver.cuGraphDestroy(graph);
    return status;
}

/* The largest graph that is worth having for this many steps, or GRAPH_SIZES for none. */
static int choose_graph(const preparation *p, int32_t steps) {
    int size = 0;
    while (size < GRAPH_SIZES && (graph_steps[size] > steps ||
                                  graph_steps[size] * (int64_t)p->schedule.launches.count > MOST_GRAPH_NODES))
        size++;
    return size == GRAPH_SIZES - 1 && p->runs < RUNS_BEFORE_A_GRAPH ? GRAPH_SIZES : size;
}

/* Before any step runs, so that a failure changes nothing. */
static gt_status capture_all(cuda_executable *e, preparation *p, int32_t steps, gt_error *err) {
    for (int size; steps > 0 && (size = choose_graph(p, steps)) < GRAPH_SIZES; steps %= graph_steps[size])
        if (!p->graphs[size])
            GT_TRY(capture(e, p, size, err));
    return GT_OK;
}

gt_status gt_cuda_run(gt_executable *executable, const gt_run *run, gt_error *err) {
    cuda_executable *e = (cuda_executable *)executable;
    gt_card *card = gt_enter_card(&e->card->device);
    preparation *p;
    GT_TRY(find_preparation(e, run, &p, err));
    card->device.last_schedule = (int)p->schedule.kind;
    bool loops = p->schedule.kind == GT_RESIDENT_SCHEDULE;
    if (!loops)
        GT_TRY(capture_all(e, p, run->step_count, err));
    GT_TRY(launch_step(e, p, PROLOGUE, err));
    for (int32_t done = 0, count; done < run->step_count; done += count) {
        int size = loops ? GRAPH_SIZES : choose_graph(p, run->step_count - done);
        count = loops                ? GT_MIN(run->step_count - done, GT_UPLOADED_STEPS)
                : size < GRAPH_SIZES ? graph_steps[size]
                                     : 1;
        GT_TRY(gt_buffer_write(&card->steps, 0, run->steps + done, (size_t)count * sizeof(gt_step), err));
        GT_TRY(size < GRAPH_SIZES ? GT_CU(card, cuGraphLaunch, p->graphs[size], card->stream)
                                  : launch_step(e, p, loops ? count : 0, err));
    }
    return GT_OK;
}

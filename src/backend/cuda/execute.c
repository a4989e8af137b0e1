/* Runs a program's schedule. Steps that repeat are replayed from CUDA graphs; only their records,
 * a few dozen bytes each, come from the host. */
#include <stdlib.h>
#include <string.h>

#include "backend/cuda/card.h"
#include "base/background.h"
#include "base/threads.h"

enum {
    PREPARATIONS = 4,
    GRAPH_SIZES = 3,
    MOST_GRAPH_NODES = 4096,
    RUNS_BEFORE_A_GRAPH = 3,
    PROLOGUE = -1,
    LAYOUT = -2
};
static const int32_t graph_steps[GRAPH_SIZES] = {64, 8, 1};

/* All that a schedule and its graphs are made for. Compared as bytes. */
typedef struct {
    void *v, *u, *report, *x, *y, *result, *first_moments, *second_moments, *own_settings, *edges;
    int32_t rows, usual_rows;
    int16_t is_long, specialisation;
    int16_t clips, has_ranks;
} binding;

typedef struct {
    void *function;
    gt_cuda_gemm *gemm;
} kernel;

typedef struct {
    binding binding;
    int64_t last_use, runs;
    int64_t edges_version;                          /* that its tables are laid out for, from 1 */
    bool has_started_long, has_started_specialized; /* to compile the kernels that will follow its own */
    gt_schedule schedule;
    kernel *kernels; /* by launch; NULL when this entry is free */
    void **modules;
    gt_buffer workspace;
    void *graphs[GRAPH_SIZES];
    gt_other_ranks *ranks; /* of the present run */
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
        gt_cuda_gemm_free(card, p->kernels[i].gemm);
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
    if (!card->rounded_steps)
        card->rounded_steps = gt_allocate(GT_UPLOADED_STEPS, sizeof *card->rounded_steps, err);
    cuda_executable *e = card->rounded_steps ? gt_allocate(1, sizeof *e, err) : NULL;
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

gt_status gt_cuda_reload_set(gt_executable *executable, int32_t set, int32_t size, const gt_buffer *from,
                             size_t offset, gt_error *err) {
    const cuda_executable *e = (cuda_executable *)executable;
    return gt_reload_set(&e->tables, e->program, set, size, from, offset, err);
}

/* The library is only looked for once a schedule asks for it. */
static gt_status make_schedule(const cuda_executable *e, const gt_run *run, gt_gpu_limits *limits,
                               gt_schedule *schedule, gt_error *err) {
    GT_TRY(gt_schedule_new(e->program, run, limits, schedule, err));
    for (int32_t i = 0; i < schedule->launches.count; i++)
        if (schedule->launches.at[i].module == GT_LIBRARY && !gt_cuda_has_library(e->card)) {
            gt_arena_free(&schedule->arena);
            *schedule = (gt_schedule){0};
            limits->has_library = false;
            return gt_schedule_new(e->program, run, limits, schedule, err);
        }
    return GT_OK;
}

static unsigned static_modules_of(const cuda_executable *e, const gt_schedule *schedule) {
    unsigned statics = 0;
    for (int32_t i = 0; i < schedule->launches.count; i++)
        if (schedule->launches.at[i].module == GT_STATIC_MODULE)
            statics |= 1U << gt_static_module_of(schedule->launches.at[i].name, e->program->dtype);
    return statics;
}

static void start_compiling(const cuda_executable *e, const gt_run *run) {
    gt_gpu_limits limits = e->card->limits;
    gt_schedule schedule = {0};
    gt_error ignored;
    if (make_schedule(e, run, &limits, &schedule, &ignored) == GT_OK)
        gt_cuda_compile_early(e->card, schedule.modules.at, schedule.modules.count,
                              static_modules_of(e, &schedule));
    gt_arena_free(&schedule.arena);
}

static void start_long_kernels(const cuda_executable *e, const gt_run *run, preparation *p) {
    gt_run later = *run;
    later.is_long = p->has_started_long = true;
    start_compiling(e, &later);
}

/* A tight loop becomes long in less time than its fused kernel takes to compile. If the first step has to
 * wait for the compiler anyway, a spare core gains that time. A script that ends early loses nothing by it,
 * and one that finds its kernels in the cache does not even try. */
static bool can_compile_for_free(const cuda_executable *e, const gt_run *run, const gt_schedule *schedule) {
    if (!run->may_be_long || run->rows != run->usual_rows || !gt_background_may_abandon())
        return false;
    int uncompiled = gt_cuda_count_uncompiled(e->card, schedule->modules.at, schedule->modules.count,
                                              static_modules_of(e, schedule));
    return uncompiled > 0 && uncompiled + gt_background_count() < gt_default_threads();
}

static gt_status find_kernels(const cuda_executable *e, const gt_run *run, preparation *p, gt_error *err) {
    gt_card *card = e->card;
    const gt_schedule *schedule = &p->schedule;
    GT_TRY(gt_cuda_modules_of(card, schedule->modules.at, schedule->modules.count,
                              static_modules_of(e, schedule), p->modules, err));
    for (int32_t i = 0; i < schedule->launches.count; i++) {
        const gt_launch *launch = &schedule->launches.at[i];
        kernel *k = &p->kernels[i];
        if (launch->module == GT_LIBRARY) {
            GT_TRY(gt_cuda_gemm_new(card, launch->argument, e->program->precision, run, p->workspace.memory,
                                    &k->gemm, err));
        } else if (launch->module == GT_STATIC_MODULE) {
            GT_TRY(gt_cuda_static_kernel(card, launch->name, e->program->dtype, &k->function, err));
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

static gt_status prepare_within(const cuda_executable *e, const gt_run *run, gt_gpu_limits *limits,
                                preparation *p, gt_error *err) {
    const gt_schedule *schedule = &p->schedule;
    gt_device *device = &e->card->device;
    GT_TRY(make_schedule(e, run, limits, &p->schedule, err));
    p->kernels = gt_allocate((size_t)schedule->launches.count, sizeof *p->kernels, err);
    p->modules = gt_allocate((size_t)schedule->modules.count + 1, sizeof *p->modules, err);
    if (!p->kernels || !p->modules)
        return GT_ENOMEM;
    size_t start = gt_bytes_in(e->program, schedule->launch_tables_start),
           launch_tables = (size_t)schedule->launch_tables.count * sizeof(int32_t);
    if (start + launch_tables > 0)
        GT_TRY(gt_buffer_new(device, start + launch_tables, &p->workspace, err));
    GT_TRY(gt_buffer_write(&p->workspace, start, schedule->launch_tables.at, launch_tables, err));
    if (can_compile_for_free(e, run, schedule))
        start_long_kernels(e, run, p);
    return find_kernels(e, run, p, err);
}

/* Only the finished launches show whether cuBLASLt has an algorithm and whether a cluster fits. If not, the
 * schedule is made again within lower limits. The card keeps its own, so no model's bits depend on another.
 */
static gt_status prepare(const cuda_executable *e, const gt_run *run, preparation *p, gt_error *err) {
    for (gt_gpu_limits limits = e->card->limits;; drop(e->card, p)) {
        GT_TRY(prepare_within(e, run, &limits, p, err));
        bool fits = true, has_algorithms = true;
        for (int32_t i = 0; i < p->schedule.launches.count && fits && has_algorithms; i++) {
            const gt_launch *launch = &p->schedule.launches.at[i];
            if (p->kernels[i].gemm)
                has_algorithms = gt_cuda_gemm_has_algorithm(p->kernels[i].gemm);
            else if (launch->cluster > 1)
                GT_TRY(gt_cuda_fits_cluster(e->card, p->kernels[i].function, launch, &fits, err));
        }
        if (!has_algorithms)
            limits.has_library = false;
        else if (!fits)
            limits.cluster /= 2;
        else
            return GT_OK;
    }
}

/* The data may move without a new schedule, since only the graphs hold its address. */
static bool shares_schedule(const binding *a, const binding *b) {
    return a->v == b->v && a->rows == b->rows && a->usual_rows == b->usual_rows && a->is_long == b->is_long &&
           a->specialisation == b->specialisation && a->clips == b->clips && a->has_ranks == b->has_ranks &&
           a->edges == b->edges;
}

static preparation *find_schedule(cuda_executable *e, binding wanted, gt_specialisation specialisation) {
    wanted.specialisation = (int16_t)specialisation;
    for (preparation *p = e->preparations; p < e->preparations + PREPARATIONS; p++)
        if (shares_schedule(&p->binding, &wanted))
            return p;
    return NULL;
}

/* A specialized program's kernels give the same bits as those that it has, so it keeps those meanwhile. */
static gt_specialisation ready_specialisation(cuda_executable *e, const gt_run *run, binding wanted) {
    if (run->specialisation != GT_FULLY_SPECIALISED || find_schedule(e, wanted, GT_FULLY_SPECIALISED))
        return run->specialisation;
    preparation *p = find_schedule(e, wanted, GT_SIZES_SPECIALISED);
    p = p ? p : find_schedule(e, wanted, GT_UNSPECIALISED);
    if (!p)
        return GT_FULLY_SPECIALISED;
    if (!p->has_started_specialized)
        start_compiling(e, run);
    p->has_started_specialized = true;
    return gt_cuda_is_compiling(e->card) ? (gt_specialisation)p->binding.specialisation
                                         : GT_FULLY_SPECIALISED;
}

static preparation *least_recent(cuda_executable *e) {
    preparation *p = e->preparations;
    for (preparation *other = p + 1; other < e->preparations + PREPARATIONS; other++)
        p = other->last_use < p->last_use ? other : p;
    return p;
}

static gt_status find_preparation(cuda_executable *e, const gt_run *run, preparation **out, gt_error *err) {
    binding wanted = {
        run->values.memory,
        run->parameters.memory,
        run->report.memory,
        run->x.memory ? gt_element_address(e->program->dtype, run->x.memory, (int64_t)run->x_first) : NULL,
        run->y.memory ? gt_element_address(e->program->dtype, run->y.memory, (int64_t)run->y_first) : NULL,
        run->result.memory,
        run->first_moments.memory,
        run->second_moments.memory,
        run->own_settings.memory,
        run->edges.memory,
        run->rows,
        run->usual_rows,
        run->is_long,
        (int16_t)run->specialisation,
        run->steps[0].update.clip_norm > 0,
        run->ranks != NULL};
    wanted.specialisation = (int16_t)ready_specialisation(e, run, wanted);
    preparation *p = find_schedule(e, wanted, (gt_specialisation)wanted.specialisation);
    if (!p) {
        p = least_recent(e);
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

/* `step` is its position among the uploaded ones, or for the resident schedule how many to run, or PROLOGUE
 * or LAYOUT. */
static gt_status launch_step(cuda_executable *e, preparation *p, int step, gt_error *err) {
    binding *b = &p->binding;
    for (int32_t i = 0; i < p->schedule.launches.count; i++) {
        const gt_launch *launch = &p->schedule.launches.at[i];
        if (launch->once != (step == PROLOGUE) || launch->follows_edges != (step == LAYOUT))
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
                             &b->own_settings,
                             &p->workspace.memory,
                             &spread,
                             launch->argument};
        if (p->kernels[i].gemm)
            GT_TRY(gt_cuda_gemm_run(e->card, p->kernels[i].gemm, err));
        else
            GT_TRY(gt_cuda_launch(e->card, p->kernels[i].function, launch, step != LAYOUT, arguments, err));
        if (launch->batch_sum && p->ranks)
            GT_TRY(p->ranks->add(p->ranks, launch->batch_sum->sums, launch->batch_sum->count, err));
    }
    return GT_OK;
}

static gt_status capture(cuda_executable *e, preparation *p, int size, gt_error *err) {
    gt_card *card = e->card;
    void *graph = NULL;
    GT_TRY(GT_CU(card, cuStreamBeginCapture_v2, gt_cuda_stream(card), GT_CU_CAPTURE_RELAXED));
    gt_status status = GT_OK;
    for (int step = 0; status == GT_OK && step < graph_steps[size]; step++)
        status = launch_step(e, p, step, err);
    int ended = card->driver.cuStreamEndCapture(card->ordered_stream, &graph);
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
    int size = p->ranks ? GRAPH_SIZES : 0; /* a graph cannot wait for the host */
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
    if (run->will_be_long && !p->has_started_long)
        start_long_kernels(e, run, p);
    p->ranks = run->ranks;
    card->device.last_schedule = (int)p->schedule.kind;
    bool loops = p->schedule.kind == GT_RESIDENT_SCHEDULE;
    if (!loops)
        GT_TRY(capture_all(e, p, run->step_count, err));
    if (run->edges.memory && p->edges_version != run->edges_version + 1) {
        GT_TRY(launch_step(e, p, LAYOUT,
                           err)); /* the write of the steps keeps their kernels from overlapping it */
        p->edges_version = run->edges_version + 1;
    }
    for (int32_t done = 0, count; done < run->step_count; done += count) {
        int size = loops ? GRAPH_SIZES : choose_graph(p, run->step_count - done);
        count = loops                ? GT_MIN(run->step_count - done, GT_UPLOADED_STEPS)
                : size < GRAPH_SIZES ? graph_steps[size]
                                     : 1;
        GT_TRY(gt_upload_steps(&card->steps, e->program->dtype, run->steps + done, count, card->rounded_steps,
                               err));
        if (done == 0) /* after the write, so that one launch makes all transfers */
            GT_TRY(launch_step(e, p, PROLOGUE, err));
        GT_TRY(size < GRAPH_SIZES ? GT_CU(card, cuGraphLaunch, p->graphs[size], gt_cuda_stream(card))
                                  : launch_step(e, p, loops ? count : 0, err));
    }
    return GT_OK;
}

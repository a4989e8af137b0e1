/* Runs a program's schedule: the steps' records go up together, and each step is its launches. */
#include <stdlib.h>

#include "backend/opencl/accelerator.h"

enum { PREPARATIONS = 4, UPLOADED_STEPS = 256 };

typedef struct {
    const gt_cl_kernel *kernel;
    gt_buffer argument; /* if the kernel takes it so */
} prepared_launch;

typedef struct {
    int32_t rows, usual_rows; /* with the next two, all that the schedule is made for */
    bool is_long, clips;
    int64_t last_use;
    gt_schedule schedule;
    prepared_launch *launches;
    gt_buffer workspace;
} preparation;

typedef struct {
    gt_accelerator *accelerator;
    const gt_program *program;
    gt_buffer tables, spare_x, spare_y;
    preparation preparations[PREPARATIONS];
    int64_t uses;
} cl_executable;

static void drop(preparation *p) {
    for (int32_t i = 0; p->launches && i < p->schedule.launches.count; i++)
        gt_buffer_free(&p->launches[i].argument);
    free(p->launches);
    gt_buffer_free(&p->workspace);
    gt_arena_free(&p->schedule.arena);
    *p = (preparation){0};
}

void gt_cl_unload(gt_executable *executable) {
    cl_executable *e = (cl_executable *)executable;
    for (int i = 0; i < PREPARATIONS; i++)
        drop(&e->preparations[i]);
    gt_buffer_free(&e->tables);
    gt_buffer_free(&e->spare_x);
    gt_buffer_free(&e->spare_y);
    free(e);
}

/* A new buffer that ends with these bytes. */
static gt_status upload(gt_device *device, size_t offset, const void *from, size_t bytes, gt_buffer *out,
                        gt_error *err) {
    if (offset + bytes > 0)
        GT_TRY(gt_buffer_new(device, offset + bytes, out, err));
    return gt_buffer_write(out, offset, from, bytes, err);
}

gt_status gt_cl_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                             gt_error *err) {
    gt_accelerator *a = (gt_accelerator *)device;
    if (program->dtype == GT_FLOAT64 && device->lacks_doubles)
        return GT_FAIL(err, GT_EDEVICE, "%s has no float64 arithmetic; choose another device or precision",
                       device->name);
    GT_TRY(gt_buffer_reserve(&a->steps, device, UPLOADED_STEPS * sizeof(gt_step), err));
    cl_executable *e = gt_allocate(1, sizeof *e, err);
    if (!e)
        return GT_ENOMEM;
    e->accelerator = a;
    e->program = program;
    gt_status status = upload(device, 0, program->tables.at, (size_t)program->tables.count * sizeof(int32_t),
                              &e->tables, err);
    if (status == GT_OK)
        *out = (gt_executable *)e;
    else
        gt_cl_unload((gt_executable *)e);
    return status;
}

gt_status gt_cl_reload_set(gt_executable *executable, int32_t set, int32_t size, const gt_buffer *from,
                           size_t offset, gt_error *err) {
    const cl_executable *e = (cl_executable *)executable;
    return gt_reload_set(&e->tables, e->program, set, size, from, offset, err);
}

static gt_status prepare(const cl_executable *e, const gt_run *run, preparation *p, gt_error *err) {
    gt_accelerator *a = e->accelerator;
    const gt_schedule *schedule = &p->schedule;
    GT_TRY(gt_schedule_new(e->program, run, &a->limits, &p->schedule, err));
    p->launches = gt_allocate((size_t)schedule->launches.count, sizeof *p->launches, err);
    if (!p->launches)
        return GT_ENOMEM;
    GT_TRY(upload(&a->device, gt_bytes_in(e->program, schedule->launch_tables_start),
                  schedule->launch_tables.at, (size_t)schedule->launch_tables.count * sizeof(int32_t),
                  &p->workspace, err));
    gt_cl_module *module = NULL;
    for (int32_t i = 0, loaded = GT_STATIC_MODULE; i < schedule->launches.count; i++) {
        const gt_launch *launch = &schedule->launches.at[i];
        prepared_launch *prepared = &p->launches[i];
        bool is_static = launch->module == GT_STATIC_MODULE;
        if (!is_static && launch->module != loaded) {
            loaded = launch->module;
            GT_TRY(gt_cl_module_of(a, schedule->modules.at[loaded], &module, err));
        }
        GT_TRY(gt_cl_kernel_of(a, is_static ? NULL : module, launch->name, e->program->dtype,
                               &prepared->kernel, err));
        if (prepared->kernel->takes_buffer)
            GT_TRY(upload(&a->device, 0, launch->argument, launch->argument_bytes, &prepared->argument, err));
    }
    return GT_OK;
}

static bool clips(const gt_run *run) {
    return run->steps[0].update.clip_norm > 0;
}

static bool serves(const preparation *p, const gt_run *run) {
    return p->launches && p->rows == run->rows && p->usual_rows == run->usual_rows &&
           p->is_long == run->is_long && p->clips == clips(run);
}

static gt_status find_preparation(cl_executable *e, const gt_run *run, preparation **out, gt_error *err) {
    preparation *p = e->preparations;
    for (preparation *other = p + 1; other < e->preparations + PREPARATIONS && !serves(p, run); other++)
        if (serves(other, run) || other->last_use < p->last_use)
            p = other;
    if (!serves(p, run)) {
        drop(p);
        *p = (preparation){run->rows, run->usual_rows, run->is_long, .clips = clips(run)};
        gt_status status = prepare(e, run, p, err);
        if (status != GT_OK) {
            drop(p);
            return status;
        }
    }
    p->last_use = ++e->uses;
    *out = p;
    return GT_OK;
}

/* How many numbers of x, or of y for `targets`, the run may read. */
static size_t data_extent(const gt_program *program, const gt_run *run, bool targets) {
    int32_t rows = 0, columns = 0;
    for (const gt_step *step = run->steps; step < run->steps + run->step_count; step++)
        rows = GT_MAX(rows, GT_MAX(step->shuffled_rows, step->first_row + run->rows));
    for (const gt_task *task = program->tasks.at; task < program->tasks.at + program->tasks.count; task++)
        if (task->kind == GT_TASK_LOAD && (bool)task->load.targets == targets)
            columns = gt_data_columns(&task->load);
    return (size_t)rows * (size_t)columns;
}

static gt_status launch_step(const cl_executable *e, const preparation *p, const gt_run *run,
                             void *const data[2], int step, gt_error *err) {
    gt_accelerator *a = e->accelerator;
    for (int32_t i = 0; i < p->schedule.launches.count; i++) {
        const gt_launch *launch = &p->schedule.launches.at[i];
        const prepared_launch *prepared = &p->launches[i];
        gt_spread spread = launch->spread;
        spread.step = step;
        gt_cl_argument arguments[] = {GT_CL_ARGUMENT(run->values.memory),
                                      GT_CL_ARGUMENT(run->parameters.memory),
                                      GT_CL_ARGUMENT(e->tables.memory),
                                      GT_CL_ARGUMENT(a->steps.memory),
                                      GT_CL_ARGUMENT(run->report.memory),
                                      GT_CL_ARGUMENT(data[0]),
                                      GT_CL_ARGUMENT(data[1]),
                                      GT_CL_ARGUMENT(run->result.memory),
                                      GT_CL_ARGUMENT(run->first_moments.memory),
                                      GT_CL_ARGUMENT(run->second_moments.memory),
                                      GT_CL_ARGUMENT(run->own_settings.memory),
                                      GT_CL_ARGUMENT(p->workspace.memory),
                                      GT_CL_ARGUMENT(spread),
                                      prepared->kernel->takes_buffer
                                          ? GT_CL_ARGUMENT(prepared->argument.memory)
                                          : (gt_cl_argument){launch->argument_bytes, launch->argument},
                                      {(size_t)launch->shared_bytes, NULL}};
        size_t threads = (size_t)launch->threads;
        GT_TRY(gt_cl_launch(a, prepared->kernel->handle, (size_t)launch->blocks * threads, threads, arguments,
                            GT_LENGTH(arguments) - (launch->shared_bytes == 0), err));
        if (launch->batch_sum && run->ranks)
            GT_TRY(run->ranks->add(run->ranks, launch->batch_sum->sums, launch->batch_sum->count, err));
    }
    return GT_OK;
}

gt_status gt_cl_run(gt_executable *executable, const gt_run *run, gt_error *err) {
    cl_executable *e = (cl_executable *)executable;
    gt_accelerator *a = e->accelerator;
    preparation *p;
    void *data[2];
    size_t words = gt_element_bytes(e->program->dtype) / sizeof(float);
    gt_single_step rounded[UPLOADED_STEPS];
    GT_TRY(find_preparation(e, run, &p, err));
    a->device.last_schedule = (int)p->schedule.kind;
    GT_TRY(gt_cl_from_start(&run->x, run->x_first * words, data_extent(e->program, run, false) * words,
                            &e->spare_x, &data[0], err));
    GT_TRY(gt_cl_from_start(&run->y, run->y_first * words, data_extent(e->program, run, true) * words,
                            &e->spare_y, &data[1], err));
    for (int32_t done = 0, count; done < run->step_count; done += count) {
        count = GT_MIN(run->step_count - done, UPLOADED_STEPS);
        GT_TRY(gt_upload_steps(&a->steps, e->program->dtype, run->steps + done, count, rounded, err));
        for (int step = 0; step < count; step++)
            GT_TRY(launch_step(e, p, run, data, step, err));
    }
    return GT_CL(a, clFlush, a->queue);
}

/* Runs a program's tasks one after another, sharing each among threads. */
#include <omp.h>
#include <stdlib.h>

#include "device/cpu/job.h"

enum { COST_OF_A_THREAD = 24000 };

typedef struct {
    const gt_program *program;
    double *reference_scratch;
} cpu_executable;

void gt_share_out(const gt_job *job, gt_job_part *part, int64_t count, int64_t grain, double cost) {
    int64_t grains = (count + grain - 1) / grain;
    int64_t pieces = cost < 2 * COST_OF_A_THREAD
                         ? 1
                         : GT_MIN(GT_MIN(grains, omp_get_max_threads()), (int64_t)(cost / COST_OF_A_THREAD));
    if (pieces <= 1) {
        part(job, 0, count);
        return;
    }
    /* Always the whole team: OpenMP stops and starts threads when its size changes. */
#pragma omp parallel for schedule(static, 1)
    for (int64_t piece = 0; piece < pieces; piece++)
        part(job, grains * piece / pieces * grain, GT_MIN(grains * (piece + 1) / pieces * grain, count));
}

gt_status gt_cpu_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                              gt_error *err) {
    (void)device;
    size_t nodes = (size_t)program->reference.graph.count;
    size_t doubles = nodes ? 2 * nodes + (size_t)program->parameter_count : 0;
    cpu_executable *loaded = gt_allocate(1, sizeof *loaded + doubles * sizeof(double), err);
    if (!loaded)
        return GT_ENOMEM;
    *loaded = (cpu_executable){program, (double *)(loaded + 1)};
    *out = (gt_executable *)loaded;
    return GT_OK;
}

void gt_cpu_unload(gt_executable *executable) {
    free(executable);
}

gt_status gt_cpu_run(gt_executable *executable, const gt_run *run, gt_error *err) {
    static void (*const runners[])(const gt_job *) = {
        [GT_TASK_LOAD] = gt_cpu_load,       [GT_TASK_STORE] = gt_cpu_store,
        [GT_TASK_PRODUCT] = gt_cpu_product, [GT_TASK_OUTER] = gt_cpu_outer,
        [GT_TASK_SUM] = gt_cpu_sum,         [GT_TASK_DOTS] = gt_cpu_dots,
        [GT_TASK_EXTREME] = gt_cpu_extreme, [GT_TASK_EXTREME_ADJOINT] = gt_cpu_extreme,
        [GT_TASK_MAP] = gt_cpu_map,         [GT_TASK_MAP_ADJOINT] = gt_cpu_map,
        [GT_TASK_NODES] = gt_cpu_nodes,     [GT_TASK_NODES_ADJOINT] = gt_cpu_nodes,
        [GT_TASK_LOSS] = gt_cpu_loss,       [GT_TASK_NORM] = gt_cpu_norm,
        [GT_TASK_UPDATE] = gt_cpu_update};
    (void)err;
    const cpu_executable *loaded = (cpu_executable *)executable;
    const gt_program *program = loaded->program;
    for (const gt_step *step = run->steps; step < run->steps + run->step_count; step++)
        for (const gt_task *task = program->tasks.at; task < program->tasks.at + program->tasks.count;
             task++) {
            gt_job job = {program,
                          task,
                          run,
                          step,
                          task->uniform ? run->uniforms.memory : run->values.memory,
                          run->uniforms.memory,
                          task->uniform ? 1 : (size_t)run->rows};
            if (task->kind == GT_TASK_REFERENCE)
                gt_cpu_reference(&job, loaded->reference_scratch);
            else
                runners[task->kind](&job);
        }
    return GT_OK;
}

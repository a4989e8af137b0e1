#include "backend/cpu/cpu.h"

#include <stdio.h>
#include <stdlib.h>

#include "backend/cpu/processor.h"
#include "backend/cpu/tensors.h"
#include "backend/host_memory.h"
#include "backend/linear_algebra.h"
#include "base/memory.h"

static void close_device(gt_device *device) {
    gt_thread_pool_free(((gt_processor *)device)->pool);
    free(device);
}

static const gt_costs costs = {.dense_term = {0.25, 0.25, 0.25},
                               .least_patches = 1,
                               .has_cheap_gemms = true,
                               .merged_lanes = GT_PART_GRAIN,
                               .adjoints_read_results = true,
                               .runs_every_task = true};

static const gt_device_calls calls = {
    GT_HOST_MEMORY_CALLS, .compute = gt_cpu_compute, .load = gt_cpu_load_program,
    .run = gt_cpu_run,    .unload = gt_cpu_unload,   .close = close_device,
};

static int count_devices(gt_error *why) {
    (void)why;
    return 1;
}

static gt_status open_device(int index, gt_device **out, gt_error *err) {
    (void)index;
    gt_processor *cpu = gt_allocate(1, sizeof *cpu, err);
    if (!cpu)
        return GT_ENOMEM;
    cpu->device = (gt_device){.calls = &calls,
                              .linear_algebra = &gt_cpu_linear_algebra,
                              .costs = &costs,
                              .memory_bytes = gt_host_memory(),
                              .is_host = true};
    gt_status status = gt_examine_processor(cpu, err);
    if (status == GT_OK)
        status = gt_thread_pool_new(cpu->threads, GT_SMALL_STACK, &cpu->pool, err);
    if (status != GT_OK) {
        free(cpu);
        return status;
    }
    snprintf(cpu->device.description, sizeof cpu->device.description, "%d thread%s, %s kernels", cpu->threads,
             cpu->threads == 1 ? "" : "s", cpu->kernels->name);
    *out = &cpu->device;
    return GT_OK;
}

const gt_backend gt_cpu_backend = {"cpu", count_devices, open_device};

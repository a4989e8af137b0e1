/* Opening an OpenCL device, and its memory. */
#include "backend/opencl/opencl.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "backend/opencl/accelerator.h"
#include "backend/tensor_job.h"

enum { BLOCKING = 1, WORD = 4 };

static gt_status refuse(const gt_accelerator *a, size_t bytes, gt_error *err) {
    double largest = (double)gt_cl_number(&a->cl, a->id, GT_CL_DEVICE_LARGEST_BUFFER);
    return GT_FAIL(err, GT_ENOMEM,
                   "out of memory on %s: %.1f MB is needed, gtrain holds %.1f MB of %.0f MB, and the driver "
                   "promises at most %.0f MB in one piece",
                   a->device.name, (double)bytes / 1e6, (double)a->used_bytes / 1e6,
                   (double)a->device.memory_bytes / 1e6, largest / 1e6);
}

/* Drivers commit memory late, or without limit, so the total is counted here, and the fill makes a
 * shortage show now. */
static gt_status allocate(gt_device *device, size_t bytes, void **memory, gt_error *err) {
    gt_accelerator *a = (gt_accelerator *)device;
    if (bytes > device->memory_bytes - a->used_bytes)
        return refuse(a, bytes, err);
    int result = 0;
    size_t pattern = bytes % WORD ? 1 : WORD;
    *memory = a->cl.clCreateBuffer(a->context, GT_CL_READ_WRITE, bytes, NULL, &result);
    if (result == 0) {
        result =
            a->cl.clEnqueueFillBuffer(a->queue, *memory, &(uint32_t){0}, pattern, 0, bytes, 0, NULL, NULL);
        if (result != 0)
            a->cl.clReleaseMemObject(*memory);
    }
    if (result == GT_CL_ALLOCATION_FAILURE || result == GT_CL_OUT_OF_HOST_MEMORY ||
        result == GT_CL_INVALID_BUFFER_SIZE)
        return refuse(a, bytes, err);
    GT_TRY(gt_cl_status(result, "clCreateBuffer", err));
    a->used_bytes += bytes;
    return GT_OK;
}

/* Waits, because the driver keeps the memory until the work that uses it is done. */
static void release(gt_device *device, void *memory, size_t bytes) {
    gt_accelerator *a = (gt_accelerator *)device;
    a->cl.clFinish(a->queue);
    a->cl.clReleaseMemObject(memory);
    a->used_bytes -= GT_MIN(bytes, a->used_bytes);
}

static size_t unused_bytes(gt_device *device) {
    return device->memory_bytes - ((gt_accelerator *)device)->used_bytes;
}

static gt_status write_bytes(const gt_buffer *to, size_t offset, const void *from, size_t bytes,
                             gt_error *err) {
    gt_accelerator *a = (gt_accelerator *)to->device;
    return GT_CL(a, clEnqueueWriteBuffer, a->queue, to->memory, BLOCKING, offset, bytes, from, 0, NULL, NULL);
}

static gt_status read_bytes(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err) {
    gt_accelerator *a = (gt_accelerator *)from->device;
    return GT_CL(a, clEnqueueReadBuffer, a->queue, from->memory, BLOCKING, offset, bytes, to, 0, NULL, NULL);
}

static gt_status copy_bytes(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                            size_t bytes, gt_error *err) {
    gt_accelerator *a = (gt_accelerator *)to->device;
    if (to->memory == from->memory && to_offset == from_offset) /* OpenCL refuses any overlap */
        return GT_OK;
    return GT_CL(a, clEnqueueCopyBuffer, a->queue, from->memory, to->memory, from_offset, to_offset, bytes, 0,
                 NULL, NULL);
}

static gt_status compute(gt_device *device, const gt_tensor_job *job, gt_error *err) {
    gt_accelerator *a = (gt_accelerator *)device;
    const gt_cl_kernel *kernel;
    GT_TRY(gt_cl_kernel_of(a, NULL, gt_tensor_kernel_name(job), GT_FLOAT32, &kernel, err));
    gt_cl_argument arguments[] = {GT_CL_ARGUMENT(job->out),         GT_CL_ARGUMENT(job->positions),
                                  GT_CL_ARGUMENT(job->scratch),     GT_CL_ARGUMENT(job->operands[0]),
                                  GT_CL_ARGUMENT(job->operands[1]), GT_CL_ARGUMENT(job->operands[2]),
                                  GT_CL_ARGUMENT(job->task)};
    size_t blocks = (size_t)gt_tensor_job_blocks(job, GT_BLOCK, a->limits.processors);
    return gt_cl_launch(a, kernel->handle, blocks * GT_BLOCK, GT_BLOCK, arguments, GT_LENGTH(arguments), err);
}

static void close_accelerator(gt_device *device) {
    gt_accelerator *a = (gt_accelerator *)device;
    if (a->queue) {
        a->cl.clFinish(a->queue);
        gt_buffer_free(&a->steps);
        gt_cl_free_modules(a);
        a->cl.clReleaseCommandQueue(a->queue);
    }
    if (a->context)
        a->cl.clReleaseContext(a->context);
    free(a);
}

static const gt_costs costs = {.dense_term = {0.15, 0.15, 0.15}, .least_patches = 1, .runs_every_task = true};

static const gt_device_calls calls = {
    allocate,  release,      write_bytes,       read_bytes,   copy_bytes,       compute, gt_cl_load_program,
    gt_cl_run, gt_cl_unload, close_accelerator, unused_bytes, gt_cl_reload_set, NULL};

static int count_devices(gt_error *why) {
    gt_opencl cl;
    gt_cl_devices found;
    return gt_load_opencl(&cl, why) == GT_OK && gt_find_cl_devices(&cl, &found, why) == GT_OK ? found.count
                                                                                              : 0;
}

static void describe(gt_accelerator *a) {
    const gt_opencl *cl = &a->cl;
    const char *emulate = getenv("GTRAIN_EMULATE_DOUBLES");
    snprintf(a->device.description, sizeof a->device.description, "%.127s",
             gt_cl_text(cl, a->id, GT_CL_DEVICE_NAME).text);
    a->device.memory_bytes = gt_cl_number(cl, a->id, GT_CL_DEVICE_MEMORY);
    a->device.lacks_doubles = (emulate && *emulate) || !gt_cl_number(cl, a->id, GT_CL_DEVICE_DOUBLE_CONFIG);
    cl->clGetPlatformInfo(a->platform, GT_CL_PLATFORM_VERSION, sizeof a->platform_version.text - 1,
                          a->platform_version.text, NULL);
    bool is_pocl = strcasestr(a->platform_version.text, "pocl") != NULL;
    /* Asked for a binary, PoCL compiles every kernel in a general form, and each again when it runs. */
    a->has_own_cache = is_pocl;
    bool is_exact = gt_cl_number(cl, a->id, GT_CL_DEVICE_SINGLE_CONFIG) & GT_CL_EXACT_DIVIDE_AND_SQRT;
    snprintf(a->options, sizeof a->options, "-cl-std=CL1.2 -w%s",
             is_exact ? " -cl-fp32-correctly-rounded-divide-sqrt" : "");
    a->limits = (gt_gpu_limits){
        .processors = (int32_t)GT_MAX(gt_cl_number(cl, a->id, GT_CL_DEVICE_COMPUTE_UNITS), 1),
        .compiled_map_work = {1 << 22, a->is_gpu ? 0 : 1 << 16},
        .separates_gemms = is_pocl,
    };
}

static gt_status start(gt_accelerator *a, int index, gt_error *err) {
    gt_cl_devices found;
    int result = 0;
    GT_TRY(gt_load_opencl(&a->cl, err));
    GT_TRY(gt_find_cl_devices(&a->cl, &found, err));
    if (index >= found.count)
        return GT_FAIL(err, GT_EDEVICE, "opencl:%d has gone away", index);
    a->id = found.ids[index];
    a->is_gpu = index < found.gpu_count;
    GT_TRY(GT_CL(a, clGetDeviceInfo, a->id, GT_CL_DEVICE_PLATFORM, sizeof a->platform, &a->platform, NULL));
    describe(a);
    intptr_t properties[] = {GT_CL_CONTEXT_PLATFORM, (intptr_t)a->platform, 0};
    a->context = a->cl.clCreateContext(properties, 1, &a->id, NULL, NULL, &result);
    GT_TRY(gt_cl_status(result, "clCreateContext", err));
    a->queue = a->cl.clCreateCommandQueue(a->context, a->id, 0, &result);
    return gt_cl_status(result, "clCreateCommandQueue", err);
}

static gt_status open_accelerator(int index, gt_device **out, gt_error *err) {
    gt_accelerator *a = gt_allocate(1, sizeof *a, err);
    if (!a)
        return GT_ENOMEM;
    a->device.calls = &calls;
    a->device.costs = &costs;
    a->device.user_kernels = &gt_cl_user_kernels;
    a->device.upload_ring = &gt_cl_upload_ring;
    gt_status status = start(a, index, err);
    if (status == GT_OK)
        *out = &a->device;
    else
        close_accelerator(&a->device);
    return status;
}

const gt_backend gt_opencl_backend = {"opencl", count_devices, open_accelerator};

/* Opening a card, and its memory. */
#include "device/cuda/cuda.h"

#include <stdlib.h>

#include "device/cuda/card.h"

enum { BF16_ARCHITECTURE = 80, CLUSTER_ARCHITECTURE = 90, PORTABLE_CLUSTER = 8 };

gt_card *gt_enter_card(gt_device *device) {
    gt_card *card = (gt_card *)device;
    card->driver.cuCtxSetCurrent(card->context);
    return card;
}

gt_status gt_cuda_status(const gt_card *card, int result, const char *call, gt_error *err) {
    const char *text = NULL;
    if (result == 0)
        return GT_OK;
    card->driver.cuGetErrorString(result, &text);
    return GT_FAIL(err, result == GT_CU_OUT_OF_MEMORY ? GT_ENOMEM : GT_EDEVICE, "CUDA's %s failed: %s", call,
                   text ? text : "unknown error");
}

static size_t unused_bytes(gt_device *device) {
    size_t unused = 0, total = 0;
    gt_enter_card(device)->driver.cuMemGetInfo_v2(&unused, &total);
    return unused;
}

static gt_status allocate(gt_device *device, size_t bytes, void **memory, gt_error *err) {
    gt_card *card = gt_enter_card(device);
    int result =
        bytes > device->memory_bytes ? GT_CU_OUT_OF_MEMORY : card->driver.cuMemAlloc_v2(memory, bytes);
    if (result == GT_CU_OUT_OF_MEMORY)
        return GT_FAIL(err, GT_ENOMEM,
                       "out of memory on %s: %.1f MB is needed, and %.1f MB of %.0f MB is free", device->name,
                       (double)bytes / 1e6, (double)unused_bytes(device) / 1e6,
                       (double)device->memory_bytes / 1e6);
    GT_TRY(gt_cuda_status(card, result, "cuMemAlloc", err));
    gt_status status = GT_CU(card, cuMemsetD8Async, *memory, 0, bytes, card->stream);
    if (status != GT_OK)
        card->driver.cuMemFree_v2(*memory);
    return status;
}

static void release(gt_device *device, void *memory) {
    gt_card *card = gt_enter_card(device);
    card->driver.cuStreamSynchronize(card->stream);
    card->driver.cuMemFree_v2(memory);
}

/* From memory that is not pinned, the driver has its own copy by the time it returns. */
static gt_status write_bytes(const gt_buffer *to, size_t offset, const void *from, size_t bytes,
                             gt_error *err) {
    gt_card *card = gt_enter_card(to->device);
    return GT_CU(card, cuMemcpyHtoDAsync_v2, (char *)to->memory + offset, from, bytes, card->stream);
}

static gt_status read_bytes(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err) {
    gt_card *card = gt_enter_card(from->device);
    GT_TRY(GT_CU(card, cuMemcpyDtoHAsync_v2, to, (char *)from->memory + offset, bytes, card->stream));
    return GT_CU(card, cuStreamSynchronize, card->stream);
}

static gt_status copy_bytes(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                            size_t bytes, gt_error *err) {
    gt_card *card = gt_enter_card(to->device);
    return GT_CU(card, cuMemcpyDtoDAsync_v2, (char *)to->memory + to_offset,
                 (char *)from->memory + from_offset, bytes, card->stream);
}

gt_status gt_cuda_launch(gt_card *card, void *function, const gt_launch *shape, bool overlaps,
                         void **arguments, gt_error *err) {
    gt_cu_launch_attribute overlap = {GT_CU_OVERLAP_PREVIOUS_KERNEL, {.flag = 1}};
    /* Only from CUDA 12.3 on can a captured graph hold such launches; 13 is the first major that is sure to.
     */
    overlaps = overlaps && card->architecture >= CLUSTER_ARCHITECTURE && card->driver_major >= 13;
    gt_cu_launch launch = {{(unsigned)shape->blocks, 1, 1},
                           {(unsigned)shape->threads, 1, 1},
                           (unsigned)shape->shared_bytes,
                           card->stream,
                           &overlap,
                           overlaps};
    return GT_CU(card, cuLaunchKernelEx, &launch, function, arguments, NULL);
}

static gt_status arithmetic(gt_arithmetic op, const gt_buffer *out, gt_elements a, gt_elements b,
                            size_t count, gt_error *err) {
    gt_card *card = gt_enter_card(out->device);
    if (count == 0)
        return GT_OK;
    void *function, *result = out->memory;
    GT_TRY(gt_cuda_static_kernel(card, "gt_arithmetic_kernel", &function, err));
    const float *left = a.buffer ? (float *)a.buffer->memory + a.first : NULL,
                *right = b.buffer ? (float *)b.buffer->memory + b.first : NULL;
    gt_launch shape = {.blocks =
                           (int32_t)GT_MIN((count - 1) / GT_BLOCK + 1, (size_t)card->limits.processors * 64),
                       .threads = GT_BLOCK};
    return gt_cuda_launch(card, function, &shape, false,
                          (void *[]){&result, &left, &right, &a.number, &b.number, &op, &count}, err);
}

static void close_card(gt_device *device) {
    gt_card *card = gt_enter_card(device);
    gt_nccl_close(device);
    gt_buffer_free(&card->steps);
    gt_buffer_free(&card->cublaslt_workspace);
    if (card->cublaslt_handle)
        card->cublaslt.cublasLtDestroy(card->cublaslt_handle);
    for (gt_cuda_module *module = card->modules, *next; module; module = next) {
        next = module->next;
        card->driver.cuModuleUnload(module->handle);
        free(module);
    }
    if (card->stream)
        card->driver.cuStreamDestroy_v2(card->stream);
    if (card->context)
        card->driver.cuDevicePrimaryCtxRelease_v2(card->number);
    free(card);
}

static const gt_device_calls calls = {allocate,       release,    write_bytes,          read_bytes,
                                      copy_bytes,     arithmetic, gt_cuda_load_program, gt_cuda_run,
                                      gt_cuda_unload, close_card, unused_bytes};

/* Loads the libraries that any use needs. Makes no context. */
static gt_status find_cards(gt_card *card, int *count, gt_error *err) {
    int version = 0;
    GT_TRY(gt_load_driver(&card->driver, err));
    GT_TRY(GT_CU(card, cuInit, 0));
    GT_TRY(GT_CU(card, cuDriverGetVersion, &version));
    GT_TRY(GT_CU(card, cuDeviceGetCount, count));
    card->driver_major = version / 1000;
    return *count > 0 ? gt_load_nvrtc(&card->nvrtc, card->driver_major, err)
                      : GT_FAIL(err, GT_EDEVICE, "the NVIDIA driver sees no card");
}

static int count_cards(gt_error *why) {
    gt_card card = {0};
    int count = 0;
    return find_cards(&card, &count, why) == GT_OK ? count : 0;
}

static gt_status start(gt_card *card, int index, gt_error *err) {
    int count, major, minor;
    GT_TRY(find_cards(card, &count, err));
    GT_TRY(GT_CU(card, cuDeviceGet, &card->number, index));
    GT_TRY(GT_CU(card, cuDeviceGetName, card->device.description, (int)sizeof card->device.description,
                 card->number));
    GT_TRY(GT_CU(card, cuDeviceTotalMem_v2, &card->device.memory_bytes, card->number));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &major, GT_CU_CAPABILITY_MAJOR, card->number));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &minor, GT_CU_CAPABILITY_MINOR, card->number));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &card->limits.processors, GT_CU_PROCESSOR_COUNT, card->number));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &card->limits.shared_bytes, GT_CU_MOST_SHARED_MEMORY,
                 card->number));
    card->architecture = 10 * major + minor;
    card->limits.cluster = card->architecture >= CLUSTER_ARCHITECTURE ? PORTABLE_CLUSTER : 1;
    card->limits.has_warps = true;
    card->limits.has_tensor_cores = card->architecture >= BF16_ARCHITECTURE;
    card->limits.has_library = true; /* until it is looked for */
    GT_TRY(GT_CU(card, cuDevicePrimaryCtxRetain, &card->context, card->number));
    GT_TRY(GT_CU(card, cuCtxSetCurrent, card->context));
    return GT_CU(card, cuStreamCreate, &card->stream, GT_CU_STREAM_NON_BLOCKING);
}

static gt_status open_card(int index, gt_device **out, gt_error *err) {
    gt_card *card = gt_allocate(1, sizeof *card, err);
    if (!card)
        return GT_ENOMEM;
    card->device.calls = &calls;
    card->device.is_cuda = true;
    card->device.user_kernels = &gt_cuda_user_kernels;
    card->device.uplinks = &gt_cuda_uplinks;
    gt_status status = start(card, index, err);
    if (status == GT_OK)
        *out = &card->device;
    else if (card->context)
        close_card(&card->device);
    else
        free(card);
    return status;
}

const gt_backend gt_cuda_backend = {"cuda", count_cards, open_card};

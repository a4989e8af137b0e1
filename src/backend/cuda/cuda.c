/* Opening and closing a card. */
#include "backend/cuda/cuda.h"

#include <stdlib.h>

#include "backend/cuda/card.h"
#include "backend/gpu/forms/dynamic_sums.h"
#include "backend/linear_algebra.h"
#include "backend/tensor_job.h"

enum { BF16_ARCHITECTURE = 80, PORTABLE_CLUSTER = 8 };

static gt_status compute(gt_device *device, const gt_tensor_job *job, gt_error *err) {
    gt_card *card = gt_enter_card(device);
    gt_tensor_job j = *job;
    void *function;
    GT_TRY(gt_cuda_static_kernel(card, gt_tensor_kernel_name(job), GT_FLOAT32, &function, err));
    gt_launch shape = {.blocks = gt_tensor_job_blocks(job, GT_BLOCK, card->limits.processors),
                       .threads = GT_BLOCK};
    void *arguments[] = {&j.out,         &j.positions,   &j.scratch, &j.operands[0],
                         &j.operands[1], &j.operands[2], &j.task};
    return gt_cuda_launch(card, function, &shape, false, arguments, err);
}

static void close_card(gt_device *device) {
    gt_card *card = gt_enter_card(device);
    gt_cuda_drop_early_modules(card);
    gt_nccl_close(device);
    gt_cuda_close_solver(card);
    gt_cuda_drop_members(card);
    gt_buffer_free(&card->steps);
    free(card->rounded_steps);
    gt_buffer_free(&card->cublaslt_workspace);
    gt_cuda_empty_pool(card);
    gt_cuda_close_transfers(card);
    if (card->cublaslt_handle)
        card->cublaslt.cublasLtDestroy(card->cublaslt_handle);
    for (gt_cuda_module *module = card->modules, *next; module; module = next) {
        next = module->next;
        card->driver.cuModuleUnload(module->handle);
        free(module);
    }
    if (card->ordered_stream)
        card->driver.cuStreamDestroy_v2(card->ordered_stream);
    if (card->context)
        card->driver.cuDevicePrimaryCtxRelease_v2(card->number);
    free(card);
}

const gt_costs gt_cuda_costs = {.dense_term = {[GT_F32] = 0.15, [GT_TF32] = 0.03, [GT_BF16] = 0.01},
                                .most_cheap_entries = 1 << 26,
                                .first_table = 6000,
                                .few_rows = 4096,
                                .line_alignment = 16,
                                .reads_data_in_place = true,
                                .least_patches = 4096, /* fewer are copied within a fused kernel */
                                .most_unshared_activations = 1 << 16, /* more than any block holds */
                                .most_stitched = GT_MOST_STITCHED,
                                .runs_every_task = true};

static bool follows_edges(gt_device *device, const gt_program *program, int32_t rows) {
    return gt_suits_dynamic_sums(program, &((gt_card *)device)->limits, rows);
}

static const gt_device_calls calls = {gt_cuda_allocate,     gt_cuda_release,      gt_cuda_write,
                                      gt_cuda_read,         gt_cuda_copy,         compute,
                                      gt_cuda_load_program, gt_cuda_run,          gt_cuda_unload,
                                      close_card,           gt_cuda_unused_bytes, gt_cuda_reload_set,
                                      follows_edges};

/* *count is 0 where there is plainly no card, and -1 where a driver is there but cannot tell. */
static gt_status start_driver(gt_card *card, int *count, gt_error *err) {
    int version = 0;
    gt_status status = gt_load_driver(&card->driver, err);
    *count = status == GT_OK || card->driver.cuInit ? -1 : 0; /* an old driver has some of the calls */
    GT_TRY(status);
    int result = card->driver.cuInit(0);
    if (result == GT_CU_NO_DEVICE || result == GT_CU_STUB_LIBRARY)
        *count = 0;
    GT_TRY(gt_cuda_status(card, result, "cuInit", err));
    GT_TRY(GT_CU(card, cuDriverGetVersion, &version));
    card->driver_major = version / 1000;
    if (card->driver_major < GT_OLDEST_CUDA)
        return GT_FAIL(err, GT_EDEVICE,
                       "the NVIDIA driver is for CUDA %d.%d; install version 525 or later, for CUDA 12",
                       card->driver_major, version % 1000 / 10);
    GT_TRY(GT_CU(card, cuDeviceGetCount, count));
    return *count > 0 ? GT_OK : GT_FAIL(err, GT_EDEVICE, "the NVIDIA driver sees no card");
}

/* Makes no context. */
static gt_status find_compiler(gt_card *card, int index, gt_error *err) {
    int major, minor;
    GT_TRY(GT_CU(card, cuDeviceGet, &card->number, index));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &major, GT_CU_CAPABILITY_MAJOR, card->number));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &minor, GT_CU_CAPABILITY_MINOR, card->number));
    card->architecture = 10 * major + minor;
    return gt_load_nvrtc(&card->nvrtc, card->driver_major, card->architecture, err);
}

gt_cuda_survey gt_survey_cards(gt_error *why) {
    gt_card card = {0};
    gt_cuda_survey survey = {.first_usable = -1};
    gt_error later;
    if (start_driver(&card, &survey.count, why) == GT_OK)
        for (int i = 0; i < survey.count && survey.first_usable < 0; i++)
            if (find_compiler(&card, i, i == 0 ? why : &later) == GT_OK)
                survey.first_usable = i;
    return survey;
}

static int count_cards(gt_error *why) {
    gt_cuda_survey survey = gt_survey_cards(why);
    return survey.first_usable >= 0 ? survey.count : 0;
}

static gt_status start(gt_card *card, int index, gt_error *err) {
    int count;
    GT_TRY(start_driver(card, &count, err));
    GT_TRY(find_compiler(card, index, err));
    GT_TRY(GT_CU(card, cuDeviceGetName, card->device.description, (int)sizeof card->device.description,
                 card->number));
    GT_TRY(GT_CU(card, cuDeviceTotalMem_v2, &card->device.memory_bytes, card->number));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &card->limits.processors, GT_CU_PROCESSOR_COUNT, card->number));
    GT_TRY(GT_CU(card, cuDeviceGetAttribute, &card->limits.shared_bytes, GT_CU_MOST_SHARED_MEMORY,
                 card->number));
    /* The most that is tried. The driver is asked about each kernel that has a cluster. */
    card->limits.cluster = card->architecture >= GT_CLUSTER_ARCHITECTURE ? PORTABLE_CLUSTER : 1;
    card->limits.has_warps = true;
    card->limits.has_tensor_cores = card->architecture >= BF16_ARCHITECTURE;
    card->limits.has_library = true; /* until it is looked for */
    GT_TRY(GT_CU(card, cuDevicePrimaryCtxRetain, &card->context, card->number));
    GT_TRY(GT_CU(card, cuCtxSetCurrent, card->context));
    return GT_CU(card, cuStreamCreate, &card->ordered_stream, GT_CU_STREAM_NON_BLOCKING);
}

static gt_status open_card(int index, gt_device **out, gt_error *err) {
    gt_card *card = gt_allocate(1, sizeof *card, err);
    if (!card)
        return GT_ENOMEM;
    card->device.calls = &calls;
    card->device.is_cuda = true;
    card->device.linear_algebra = &gt_cuda_linear_algebra;
    card->device.costs = &gt_cuda_costs;
    card->device.user_kernels = &gt_cuda_user_kernels;
    card->device.upload_ring = &gt_cuda_upload_ring;
    gt_cuda_open_members(card);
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

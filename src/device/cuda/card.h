/* card.h: shared by the files of the CUDA back end. All work but an uplink's goes through one stream. */
#ifndef GT_CUDA_CARD_H
#define GT_CUDA_CARD_H
#include "codegen/codegen.h"
#include "device/cuda/libraries.h"
#include "device/gpu/kernel_cache.h"
#include "device/gpu/schedule.h"
#include "device/uplink.h"
#include "device/user_kernel.h"

enum { GT_UPLOADED_STEPS = 4096 };

typedef struct gt_cuda_module {
    struct gt_cuda_module *next;
    gt_cache_key key;
    void *handle;
} gt_cuda_module;

typedef struct gt_nccl_group gt_nccl_group;

typedef struct {
    gt_device device;
    gt_driver driver;
    gt_nvrtc nvrtc;
    int number, architecture, driver_major;
    void *context, *stream;
    gt_gpu_limits limits;
    gt_cuda_module *modules;
    void *static_modules[GT_STATIC_MODULES];
    gt_buffer steps;
    gt_nccl_group *group; /* NULL until ranks share a step */

    /* Loaded when a product first needs it. */
    gt_cublaslt cublaslt;
    void *cublaslt_handle;
    gt_buffer cublaslt_workspace;
} gt_card;

/* The card, with its context made current on this thread. */
gt_card *gt_enter_card(gt_device *device);
gt_status gt_cuda_status(const gt_card *card, int result, const char *call, gt_error *err);
/* Calls the driver: `GT_TRY(GT_CU(card, cuInit, 0))`. Needs `err` in scope. */
#define GT_CU(card, call, ...) gt_cuda_status(card, (card)->driver.call(__VA_ARGS__), #call, err)

/* The card keeps the modules. `needed` has a bit for each static one that is about to be used. */
gt_status gt_cuda_modules_of(gt_card *card, const char *const *texts, int count, unsigned needed,
                             void **modules, gt_error *err);
/* Gives NULL if the card does not have it yet. */
gt_status gt_cuda_loaded_module(gt_card *card, const char *text, void **module, gt_error *err);
gt_status gt_cuda_static_kernel(gt_card *card, const char *name, void **function, gt_error *err);
/* `overlaps` lets the kernel be set up while the last one runs; it must then await that one. */
gt_status gt_cuda_launch(gt_card *card, void *function, const gt_launch *shape, bool overlaps,
                         void **arguments, gt_error *err);

/* A product that cuBLASLt runs. */
typedef struct gt_cuda_product gt_cuda_product;

/* Whether the library is there. */
bool gt_cuda_has_library(gt_card *card);
/* *out is the caller's even on failure. */
gt_status gt_cuda_product_new(gt_card *card, const gt_library_product *product, gt_precision precision,
                              const gt_run *run, float *workspace, gt_cuda_product **out, gt_error *err);
gt_status gt_cuda_product_run(gt_card *card, const gt_cuda_product *product, gt_error *err);
/* Accepts NULL. */
void gt_cuda_product_free(gt_card *card, gt_cuda_product *product);

gt_status gt_cuda_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                               gt_error *err);
gt_status gt_cuda_run(gt_executable *executable, const gt_run *run, gt_error *err);
void gt_cuda_unload(gt_executable *executable);

extern const gt_user_kernel_calls gt_cuda_user_kernels;
extern const gt_uplink_calls gt_cuda_uplinks;
#endif

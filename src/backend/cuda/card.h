/* card.h: shared by the files of the CUDA back end. All work but an upload ring's goes through one stream. */
#ifndef GT_CUDA_CARD_H
#define GT_CUDA_CARD_H
#include "backend/cuda/libraries.h"
#include "backend/gpu/codegen/codegen.h"
#include "backend/gpu/kernel_cache.h"
#include "backend/gpu/schedule/schedule.h"
#include "backend/upload_ring.h"
#include "backend/user_kernel.h"
#include "kernels/shared/transfers.h"

enum { GT_UPLOADED_STEPS = 4096, GT_CLUSTER_ARCHITECTURE = 90 };

typedef struct gt_cuda_module {
    struct gt_cuda_module *next;
    gt_cache_key key;
    void *handle;
} gt_cuda_module;

typedef struct gt_nccl_group gt_nccl_group;
typedef struct gt_early_module gt_early_module;
typedef struct gt_pinned gt_pinned;

typedef struct {
    gt_transfers waiting;
    gt_buffer unzeroed; /* new memory, to be zeroed after those unless the next transfer fills it */
    void *kernel;
    gt_pinned *pinned;    /* NULL while the driver makes every transfer */
    size_t written_bytes; /* of that memory, which the card may still have to read */
    unsigned tickets;
    int failure;     /* of a call that had no caller to tell; the card's memory is wrong from then on */
    bool has_looked; /* for the kernel */
    bool ran_last;   /* no other kernel has been launched since */
} gt_transfer_queue;

/* Free blocks of one size. */
typedef struct {
    void **blocks;
    size_t bytes, count, capacity;
    int64_t last_use;
} gt_pool_bin;

enum { GT_POOL_BINS = 32 };

typedef struct {
    gt_pool_bin bins[GT_POOL_BINS];
    size_t bytes;
    int64_t uses;
} gt_pool;

typedef struct {
    gt_cusolver calls;
    void *handle, *blas_handle;
    gt_buffer workspace; /* starts with the room for a call's verdict */
    gt_error failure;    /* empty unless it could not be opened */
} gt_solver;

typedef struct {
    gt_device device;
    void *kernel; /* NULL until the first launch */
    char *pinned;
    size_t pinned_bytes;
    gt_buffer packed;
} gt_card_members;

typedef struct {
    gt_device device;
    gt_driver driver;
    gt_nvrtc nvrtc;
    int number, architecture, driver_major;
    void *context;
    void *ordered_stream; /* new work takes it from gt_cuda_stream */
    gt_transfer_queue transfers;
    gt_pool pool;
    gt_solver solver;
    gt_card_members members;
    gt_gpu_limits limits;
    gt_cuda_module *modules;
    gt_early_module *early_modules;
    gt_single_step *rounded_steps; /* room for those that go up together */
    void *static_modules[GT_STATIC_MODULES];
    gt_buffer steps;
    gt_nccl_group *group; /* NULL until ranks share a step */

    /* Loaded when a GEMM first needs it. */
    gt_cublaslt cublaslt;
    void *cublaslt_handle;
    gt_buffer cublaslt_workspace;
} gt_card;

/* The card, with its context made current on this thread. */
gt_card *gt_enter_card(gt_device *device);
gt_status gt_cuda_status(const gt_card *card, int result, const char *call, gt_error *err);
/* Calls the driver: `GT_TRY(GT_CU(card, cuInit, 0))`. Needs `err` in scope. */
#define GT_CU(card, call, ...) gt_cuda_status(card, (card)->driver.call(__VA_ARGS__), #call, err)

/* The card's stream, with all waiting transfers sent to it. */
void *gt_cuda_stream(gt_card *card);
gt_status gt_cuda_write(const gt_buffer *to, size_t offset, const void *from, size_t bytes, gt_error *err);
gt_status gt_cuda_read(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err);
gt_status gt_cuda_copy(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                       size_t bytes, gt_error *err);
/* A failure is reported by the next launch or read. */
void gt_cuda_zero(gt_card *card, void *memory, size_t bytes);
void gt_cuda_close_transfers(gt_card *card);
void gt_cuda_close_solver(gt_card *card);
void gt_cuda_open_members(gt_card *card);
/* Frees the memory that is kept between their launches. */
void gt_cuda_drop_members(gt_card *card);

gt_status gt_cuda_allocate(gt_device *device, size_t bytes, void **memory, gt_error *err);
void gt_cuda_release(gt_device *device, void *memory, size_t bytes);
size_t gt_cuda_unused_bytes(gt_device *device);
/* Gives the driver the blocks that are kept for reuse. */
void gt_cuda_empty_pool(gt_card *card);

/* The card keeps the modules. `needed` has a bit for each static one that is about to be used. */
gt_status gt_cuda_modules_of(gt_card *card, const char *const *texts, int count, unsigned needed,
                             void **modules, gt_error *err);
/* How many modules that call would find neither on the card nor in the cache. */
int gt_cuda_count_uncompiled(gt_card *card, const char *const *texts, int count, unsigned needed);
/* Starts on other threads what it would compile. That only saves time, so it cannot fail. */
void gt_cuda_compile_early(gt_card *card, const char *const *texts, int count, unsigned needed);
bool gt_cuda_is_compiling(const gt_card *card);
/* Waits for those threads, and drops what was never asked for. Where they may be abandoned, the process is
 * ending, and they keep their memory. */
void gt_cuda_drop_early_modules(gt_card *card);
/* Gives NULL if the card does not have it yet. */
gt_status gt_cuda_loaded_module(gt_card *card, const char *text, void **module, gt_error *err);
gt_status gt_cuda_static_kernel(gt_card *card, const char *name, gt_dtype dtype, void **function,
                                gt_error *err);
/* Whether the card can run a whole cluster of this launch at once. A small card or a MIG slice may not. */
gt_status gt_cuda_fits_cluster(gt_card *card, void *function, const gt_launch *shape, bool *fits,
                               gt_error *err);
/* `overlaps` lets the kernel be set up while the last one runs; it must then await that one. */
gt_status gt_cuda_launch(gt_card *card, void *function, const gt_launch *shape, bool overlaps,
                         void **arguments, gt_error *err);
/* The same, ahead of any waiting transfers. Gives the driver's result. */
int gt_cuda_launch_now(gt_card *card, void *function, const gt_launch *shape, bool overlaps,
                       void **arguments);

/* A GEMM that cuBLASLt runs. */
typedef struct gt_cuda_gemm gt_cuda_gemm;

/* Whether the library is there. */
bool gt_cuda_has_library(gt_card *card);
/* *out is the caller's even on failure. */
gt_status gt_cuda_gemm_new(gt_card *card, const gt_library_gemm *gemm, gt_precision precision,
                           const gt_run *run, float *workspace, gt_cuda_gemm **out, gt_error *err);
/* Only a GEMM that has one can run. */
bool gt_cuda_gemm_has_algorithm(const gt_cuda_gemm *gemm);
gt_status gt_cuda_gemm_run(gt_card *card, const gt_cuda_gemm *p, gt_error *err);
/* Accepts NULL. */
void gt_cuda_gemm_free(gt_card *card, gt_cuda_gemm *p);

gt_status gt_cuda_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                               gt_error *err);
gt_status gt_cuda_run(gt_executable *executable, const gt_run *run, gt_error *err);
void gt_cuda_unload(gt_executable *executable);
gt_status gt_cuda_reload_set(gt_executable *executable, int32_t set, int32_t size, const gt_buffer *from,
                             size_t offset, gt_error *err);

extern const gt_user_kernel_calls gt_cuda_user_kernels;
extern const gt_upload_ring_calls gt_cuda_upload_ring;
#endif

/* accelerator.h: shared by the files of the OpenCL back end. All work but an upload ring's goes through one
 * in-order queue. A gt_buffer's `memory` is a cl_mem. */
#ifndef GT_OPENCL_ACCELERATOR_H
#define GT_OPENCL_ACCELERATOR_H
#include "backend/gpu/codegen/codegen.h"
#include "backend/gpu/kernel_cache.h"
#include "backend/gpu/schedule/schedule.h"
#include "backend/opencl/loader.h"
#include "backend/upload_ring.h"
#include "backend/user_kernel.h"

typedef struct gt_cl_module gt_cl_module;

typedef struct gt_cl_kernel {
    struct gt_cl_kernel *next;
    char name[sizeof((gt_launch *)0)->name];
    void *handle;
    bool takes_buffer; /* its last parameter is GT_LARGE */
} gt_cl_kernel;

typedef struct {
    gt_device device;
    gt_opencl cl;
    void *id, *platform, *context, *queue;
    size_t used_bytes;
    gt_cl_name platform_version;
    bool is_gpu, has_own_cache;
    char options[96];
    gt_gpu_limits limits;
    gt_cl_module *modules;
    gt_cl_module *static_modules[GT_STATIC_MODULES];
    gt_buffer steps;
} gt_accelerator;

/* Calls the driver: `GT_TRY(GT_CL(a, clFlush, a->queue))`. Needs `err` in scope. */
#define GT_CL(accelerator, call, ...) gt_cl_status((accelerator)->cl.call(__VA_ARGS__), #call, err)

/* Compiles a whole text, past the cache. The caller releases *program. */
gt_status gt_cl_build(gt_accelerator *a, const char *text, const char *options, void **program,
                      gt_error *err);
/* The accelerator keeps modules and kernels. */
gt_status gt_cl_module_of(gt_accelerator *a, const char *text, gt_cl_module **out, gt_error *err);
/* A module of NULL stands for the static kernels of that dtype. */
gt_status gt_cl_kernel_of(gt_accelerator *a, gt_cl_module *module, const char *name, gt_dtype dtype,
                          const gt_cl_kernel **out, gt_error *err);
void gt_cl_free_modules(gt_accelerator *a);

typedef struct {
    size_t bytes;
    const void *value;
} gt_cl_argument;

#define GT_CL_ARGUMENT(variable) ((gt_cl_argument){sizeof(variable), &(variable)})

gt_status gt_cl_launch(gt_accelerator *a, void *kernel, size_t items, size_t group,
                       const gt_cl_argument *arguments, size_t count, gt_error *err);

/* A kernel sees a buffer from its start, so elements that begin further in are copied to *spare,
 * which the caller frees. *memory is what to pass. */
gt_status gt_cl_from_start(const gt_buffer *buffer, size_t first, size_t count, gt_buffer *spare,
                           void **memory, gt_error *err);

gt_status gt_cl_load_program(gt_device *device, const gt_program *program, gt_executable **out,
                             gt_error *err);
gt_status gt_cl_reload_set(gt_executable *executable, int32_t set, int32_t size, const gt_buffer *from,
                           size_t offset, gt_error *err);
gt_status gt_cl_run(gt_executable *executable, const gt_run *run, gt_error *err);
void gt_cl_unload(gt_executable *executable);

extern const gt_user_kernel_calls gt_cl_user_kernels;
extern const gt_upload_ring_calls gt_cl_upload_ring;
#endif

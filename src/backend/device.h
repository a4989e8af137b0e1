/* device.h: what a back end provides. Calls on one device take effect in the order they are made;
 * `read` waits for all earlier ones. One thread per device object. */
#ifndef GT_DEVICE_H
#define GT_DEVICE_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "ir/costs.h"

typedef struct gt_device gt_device;
typedef struct gt_program gt_program;                     /* ir/program.h */
typedef struct gt_run gt_run;                             /* run.h */
typedef struct gt_executable gt_executable;               /* each back end's own */
typedef struct gt_tensor_job gt_tensor_job;               /* tensor_job.h */
typedef struct gt_user_kernel_calls gt_user_kernel_calls; /* user_kernel.h */
typedef struct gt_upload_ring_calls gt_upload_ring_calls; /* upload_ring.h */
typedef struct gt_linear_algebra gt_linear_algebra;       /* linear_algebra.h */
typedef struct gt_member_calls gt_member_calls;           /* members.h */

/* Zeroed, it is empty. On a host device `memory` is a plain pointer. */
typedef struct {
    gt_device *device;
    void *memory;
    size_t bytes;
} gt_buffer;

typedef struct {
    /* The memory is zeroed. Fails with GT_ENOMEM and leaves the device usable. */
    gt_status (*allocate)(gt_device *device, size_t bytes, void **memory, gt_error *err);
    void (*release)(gt_device *device, void *memory, size_t bytes);
    /* Offsets and sizes are in bytes. `from` may be reused as soon as write returns. */
    gt_status (*write)(const gt_buffer *to, size_t offset, const void *from, size_t bytes, gt_error *err);
    gt_status (*read)(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err);
    gt_status (*copy)(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                      size_t bytes, gt_error *err);
    /* Runs a kernel on whole tensors. */
    gt_status (*compute)(gt_device *device, const gt_tensor_job *job, gt_error *err);
    /* The program must outlive *out, which the caller owns. */
    gt_status (*load)(gt_device *device, const gt_program *program, gt_executable **out, gt_error *err);
    gt_status (*run)(gt_executable *executable, const gt_run *run, gt_error *err);
    void (*unload)(gt_executable *executable);
    void (*close)(gt_device *device);
    /* The memory that is free now. NULL on the host. */
    size_t (*unused_bytes)(gt_device *device);
    /* Takes over a changed set of so many members: from a buffer of the device's, or for NULL from the
     * program's tables. NULL on the host, where it is as cheap to load the program again. */
    gt_status (*reload_set)(gt_executable *executable, int32_t set, int32_t size, const gt_buffer *from,
                            size_t offset, gt_error *err);
    /* Whether it runs the sparse sums of the program's dynamic layers, in such batches, from a run's `edges`
     * and not from its tables. May be NULL. */
    bool (*follows_edges)(gt_device *device, const gt_program *program, int32_t rows);
} gt_device_calls;

/* The first member of each back end's own state. */
struct gt_device {
    const gt_device_calls *calls;
    const gt_user_kernel_calls *user_kernels; /* NULL if it compiles none */
    const gt_upload_ring_calls *upload_ring;  /* NULL on the host */
    const gt_linear_algebra *linear_algebra;  /* NULL if it leaves that to the host */
    gt_device *member_device;                 /* NULL unless it runs populations in one launch */
    const gt_member_calls *members;           /* only of such a member device */
    const gt_costs *costs;
    char name[24];         /* "cpu", "cuda:0" */
    char description[128]; /* the maker's name for it */
    size_t memory_bytes;
    bool is_host, is_cuda, lacks_doubles;
    int last_schedule;     /* a GPU's: the gt_schedule_kind of its last run */
    int64_t kernels_built; /* modules compiled or read from the cache so far */
    int64_t chunks_streamed;
};

/* A member device has plain pointers too, and no kernels for tensors. */
static inline bool gt_has_host_memory(const gt_device *device) {
    return device->is_host || device->members;
}

/* The caller owns *out. */
gt_status gt_buffer_new(gt_device *device, size_t bytes, gt_buffer *out, gt_error *err);
/* Leaves the buffer empty. Accepts an empty one. */
void gt_buffer_free(gt_buffer *buffer);
/* Makes the buffer hold at least `bytes` on `device`. Its contents are lost when it has to change. */
gt_status gt_buffer_reserve(gt_buffer *buffer, gt_device *device, size_t bytes, gt_error *err);
gt_status gt_buffer_write(const gt_buffer *to, size_t offset, const void *from, size_t bytes, gt_error *err);
gt_status gt_buffer_read(const gt_buffer *from, size_t offset, void *to, size_t bytes, gt_error *err);
/* The two may be on different devices. */
gt_status gt_buffer_copy(const gt_buffer *to, size_t to_offset, const gt_buffer *from, size_t from_offset,
                         size_t bytes, gt_error *err);
#endif

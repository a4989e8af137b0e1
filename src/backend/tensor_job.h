/* tensor_job.h: one launch of a kernel of kernels/portable/tensors.cu, which says what each argument holds.
 */
#ifndef GT_TENSOR_JOB_H
#define GT_TENSOR_JOB_H
#include "backend/device.h"
#include "base/memory.h"

#include "kernels/shared/tensor_ops.h"

typedef enum {
    GT_ELEMENTWISE_KERNEL,
    GT_EXPANSION_KERNEL,
    GT_REDUCTION_KERNEL,
    /* The rest are in edges.cu, and for GPUs only. */
    GT_TAKE_KERNEL,
    GT_PUT_KERNEL,
    GT_MOVE_KERNEL,
    GT_EDGE_GRADIENTS_KERNEL,
    GT_COUNT_RANKS_KERNEL,
    GT_COLLECT_CELLS_KERNEL
} gt_tensor_kernel;

struct gt_tensor_job {
    gt_tensor_kernel kernel;
    /* Each is a gt_buffer's `memory`, or NULL. */
    void *out, *positions, *scratch, *operands[GT_MOST_OPERANDS];
    gt_tensor_task task; /* its count is at least 1 */
};

static inline const char *gt_tensor_kernel_name(const gt_tensor_job *job) {
    static const char *const names[] = {
        "gt_elementwise_kernel",    "gt_expansion_kernel",   "gt_reduction_kernel",
        "gt_take_kernel",           "gt_put_kernel",         "gt_move_kernel",
        "gt_edge_gradients_kernel", "gt_count_ranks_kernel", "gt_collect_cells_kernel"};
    return names[job->kernel];
}

/* Enough blocks to fill a GPU. Their threads loop over the rest. */
static inline int32_t gt_tensor_job_blocks(const gt_tensor_job *job, int32_t threads, int32_t processors) {
    return (int32_t)GT_MIN((job->task.count - 1) / threads + 1, (long)processors * 64);
}
#endif

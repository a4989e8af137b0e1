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
    /* The rest are for GPUs only. Those of elements.cu: */
    GT_TAKE_KERNEL,
    GT_PUT_KERNEL,
    GT_MOVE_KERNEL,
    /* Those of a round; see rounds.cu: */
    GT_WEAKNESS_KERNEL,
    GT_COUNT_DIGITS_KERNEL,
    GT_TALLY_CHUNKS_KERNEL,
    GT_LIST_SELECTED_KERNEL,
    GT_TAKEN_EDGES_KERNEL,
    GT_DRAWN_EDGES_KERNEL,
    GT_EDGE_GRADIENTS_KERNEL,
    GT_STRIKE_OUT_KERNEL,
    GT_PICKED_CELLS_KERNEL,
    GT_PICKED_CANDIDATES_KERNEL,
    GT_BEGIN_MOVES_KERNEL,
    GT_MERGE_EDGES_KERNEL,
    GT_USED_SOURCES_KERNEL,
    GT_TRAINED_SLOTS_KERNEL,
    GT_HEAD_STARTS_KERNEL
} gt_tensor_kernel;

struct gt_tensor_job {
    gt_tensor_kernel kernel;
    /* Each is a gt_buffer's `memory`, or NULL. */
    void *out, *positions, *scratch, *operands[GT_MOST_OPERANDS];
    gt_tensor_task task; /* its count is at least 1 */
};

static inline const char *gt_tensor_kernel_name(const gt_tensor_job *job) {
    static const char *const names[] = {"gt_elementwise_kernel",
                                        "gt_expansion_kernel",
                                        "gt_reduction_kernel",
                                        "gt_take_kernel",
                                        "gt_put_kernel",
                                        "gt_move_kernel",
                                        "gt_weakness_kernel",
                                        "gt_count_digits_kernel",
                                        "gt_tally_chunks_kernel",
                                        "gt_list_selected_kernel",
                                        "gt_taken_edges_kernel",
                                        "gt_drawn_edges_kernel",
                                        "gt_edge_gradients_kernel",
                                        "gt_strike_out_kernel",
                                        "gt_picked_cells_kernel",
                                        "gt_picked_candidates_kernel",
                                        "gt_begin_moves_kernel",
                                        "gt_merge_edges_kernel",
                                        "gt_used_sources_kernel",
                                        "gt_trained_slots_kernel",
                                        "gt_head_starts_kernel"};
    return names[job->kernel];
}

/* Enough blocks to fill a GPU. Their threads loop over the rest. */
static inline int32_t gt_tensor_job_blocks(const gt_tensor_job *job, int32_t threads, int32_t processors) {
    return (int32_t)GT_MIN((job->task.count - 1) / threads + 1, (long)processors * 64);
}
#endif

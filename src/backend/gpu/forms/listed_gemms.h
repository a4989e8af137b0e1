/* listed_gemms.h: the CUDA forms of GEMM whose tiles are listed in the launch tables; see
 * kernels/shared/gemm_tiles.h. */
#ifndef GT_LISTED_GEMMS_H
#define GT_LISTED_GEMMS_H
#include "backend/gpu/schedule/scheduler.h"

#include "kernels/shared/gemm_tiles.h"

#define GT_LIST_RECORDS(s, list)                                                                             \
    gt_list(s, (list).at, (int64_t)(list).count *(int64_t)(sizeof *(list).at / sizeof(int32_t)))

bool gt_suits_pipelined_gemm(const gt_scheduler *s, const gt_task *task);
/* For independent ones. */
void gt_launch_pipelined_gemms(gt_scheduler *s, const gt_task *const *tasks, int32_t count);

bool gt_try_batched_tiles(gt_scheduler *s, const gt_task *task);

/* For a GEMM with patches, or its gradient. */
bool gt_suits_halos(const gt_scheduler *s, const gt_task *task);
void gt_launch_halo_convolution(gt_scheduler *s, const gt_task *task);
/* Inserts the one launch that rounds the weights of them all. */
void gt_launch_rounding(gt_scheduler *s, int32_t position);

/* All the calls of one matrix whose gradient is being collected. */
typedef GT_LIST(const gt_task *) gt_calls;
typedef GT_LIST(gt_calls) gt_weight_gradients;
typedef GT_LIST(gt_adding_job) gt_adding_jobs;

bool gt_suits_listed_gradient(const gt_scheduler *s, const gt_task *task);
/* Launches that task and the later weight gradients that can run with it, and takes them out of the list. */
void gt_launch_listed_gradients(gt_scheduler *s, int32_t number);

/* The rest is for gt_launch_listed_gradients. Each launches those of the gradients that are its kind. */
void gt_launch_pipelined_gradients(gt_scheduler *s, const gt_weight_gradients *all, gt_adding_jobs *adding);
void gt_launch_halo_gradients(gt_scheduler *s, const gt_weight_gradients *all, gt_adding_jobs *adding);
/* Reserves matrices for the parts of a gradient, and has them added up. Gives the first job. */
gt_adding_job gt_reserve_partials(gt_scheduler *s, const gt_matmul *mm, int32_t parts,
                                  gt_adding_jobs *adding);
void gt_launch_adding_partials(gt_scheduler *s, gt_adding_jobs adding);
#endif

/* dynamic_sums.h: the large sparse sums of dynamic layers, in a run that has the list of their edges. Nothing
 * in their launches depends on where the edges lie, so a schedule lasts through the rounds. See
 * kernels/shared/dynamic_layout.h. */
#ifndef GT_DYNAMIC_SUMS_H
#define GT_DYNAMIC_SUMS_H
#include "backend/gpu/schedule/scheduler.h"

/* Whether all of the program's dynamic sums suit this form, in batches of so many rows. */
bool gt_suits_dynamic_sums(const gt_program *program, const gt_gpu_limits *limits, int32_t rows);

/* A schedule calls these three in turn. Each does nothing unless the run has edges. */

/* Before the first launch. Takes the pieces of long rows out of the list of tasks. */
void gt_plan_dynamic_sums(gt_scheduler *s);
/* After the row tasks. Takes their gradients out of the list, too. */
void gt_launch_dynamic_sddmms(gt_scheduler *s);
/* After the packing: the launches that follow the edges. */
void gt_launch_dynamic_layout(gt_scheduler *s);

/* How many passes an SpMM takes in this form; 0 if it has another. */
int32_t gt_count_dynamic_passes(const gt_scheduler *s, const gt_task *task);
/* Fills in the staging, the records and the values of one pass. */
void gt_describe_dynamic_pass(gt_scheduler *s, const gt_task *task, int32_t pass, gt_shared_spmm *spmm);
#endif

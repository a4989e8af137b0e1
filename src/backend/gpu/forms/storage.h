/* storage.h: what passes between the library's GEMMs and the long maps beside them, and in what form. In
 * bf16 those maps read and write bf16. */
#ifndef GT_STORAGE_H
#define GT_STORAGE_H
#include "backend/gpu/schedule/scheduler.h"

enum { GT_LONG_VALUES = 1 << 17, GT_LONG_ROWS = 32 }; /* from which a task is bound by memory */

/* Whether the batch suits a long map. */
static inline bool gt_has_long_rows(const gt_scheduler *s) {
    return s->run->rows % 8 == 0 && s->run->rows >= GT_LONG_ROWS;
}

/* The activations of one operand or result of the library. */
struct gt_region {
    int32_t count;
    gt_storage storage;
    const gt_task *writer; /* if there is just one, which overwrites them all */
    int32_t row_sums;      /* where in the parameters that writer puts their sums over the rows, or -1 */
    gt_lifetime lifetime;
};

/* For the steps schedule; without it, all is kept as floats. Drops the SDDMMs that maps take over. */
void gt_plan_storage(gt_scheduler *s);
/* Of the activations that an operand of the task names. The region is NULL if they are in none. */
const gt_region *gt_region_at(const gt_scheduler *s, const gt_task *task, gt_index index);
gt_storage gt_storage_of(const gt_scheduler *s, const gt_task *task, gt_index index);
int32_t gt_row_sums_of(const gt_scheduler *s, const gt_task *writer, gt_index index);

bool gt_is_long_map(const gt_scheduler *s, const gt_task *task);
void gt_launch_long_map(gt_scheduler *s, const gt_task *task);
bool gt_try_long_spmm(gt_scheduler *s, const gt_task *task);
bool gt_is_long_sddmm(const gt_scheduler *s, const gt_task *task);
void gt_launch_long_sddmm(gt_scheduler *s, const gt_task *task);
bool gt_is_long_update(const gt_scheduler *s, const gt_task *task);
void gt_launch_long_update(gt_scheduler *s, const gt_task *task);

void gt_launch_library_gemm(gt_scheduler *s, const gt_task *task, gt_matmul mm);
#endif

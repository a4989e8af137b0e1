/* fusion.h: shared by the tile and resident schedules, in which a block carries a few rows through
 * many tasks. */
#ifndef GT_FUSION_H
#define GT_FUSION_H
#include "device/gpu/scheduler.h"

enum { GT_MOST_TILE_ROWS = 32, GT_FUSED_THREADS = 512 };

/* Roughly how many thread-steps a block spends on the task. */
int64_t gt_block_work(const gt_scheduler *s, const gt_task *task, int32_t tile_rows);
/* Whether that costs less than a launch of its own. */
bool gt_is_block_work(const gt_scheduler *s, int64_t work);
/* The shared memory that is left beside the listing of any run of the program's tasks. */
int64_t gt_room_in_floats(const gt_scheduler *s);
gt_fusion gt_describe_fusion(const gt_scheduler *s, int32_t first, int32_t end, int32_t tile_rows,
                             int32_t cluster);
/* `packed` is NULL, or has an entry for each task, with no jobs for one that is not packed. */
void gt_launch_fusion(gt_scheduler *s, const gt_fusion *fusion, const gt_packed_sum *packed, gt_fused *fused,
                      int32_t blocks, int64_t shared_floats);

bool gt_can_pack(const gt_scheduler *s, const gt_task *task);
/* Launches the packing of the fusion's sums, and fills in the records of *fused. Gives `packed`. */
gt_packed_sum *gt_pack_sums(gt_scheduler *s, const gt_fusion *fusion, gt_fused *fused);
#endif

/* fusion.h: shared by the tile and resident schedules, in which a block carries a few rows through
 * many tasks.
 *
 * Regular layers have their sizes built into the kernel, or take them as arguments while they are pruned
 * again and again. Other programs are read from a table of tasks, which specializing builds in. Both kernels
 * give the same bits, since a resumed run may change from one to the other: a built-in table keeps each
 * task's threads, and is compiled with --fmad=false. */
#ifndef GT_FUSION_H
#define GT_FUSION_H
#include "backend/gpu/schedule/scheduler.h"

enum { GT_MOST_TILE_ROWS = 32, GT_FUSED_THREADS = 512 };

/* Roughly how many thread-steps a block spends on the task. */
int64_t gt_block_work(const gt_program *p, const gt_task *task, int32_t tile_rows);
/* Whether that costs less than a launch of its own. */
bool gt_is_block_work(const gt_scheduler *s, int64_t work);
/* Whether fused kernels read their tasks from a task table. */
bool gt_uses_task_table(const gt_scheduler *s);
/* How much of the tables a fused kernel keeps in shared memory, given room. */
int32_t gt_table_words_to_copy(const gt_scheduler *s, bool is_resident);
gt_fusion gt_describe_fusion(const gt_scheduler *s, int32_t first, int32_t end, int32_t tile_rows,
                             int32_t cluster);
int32_t gt_variant_number(const gt_scheduler *s, const gt_task *map);

typedef struct {
    gt_ints words;
    int32_t *by_task; /* how many stand in for each task; NULL for none at all */
} gt_pipeline;

void gt_launch_fusion(gt_scheduler *s, gt_fusion *fusion, gt_pipeline pipeline, gt_fused *fused,
                      int32_t blocks, int64_t shared_floats);

bool gt_can_pack(const gt_scheduler *s, const gt_task *task);
/* Turns what it can of the tasks into rounds, and leaves one task in the list for each run of them. Clears
 * the `exports`, by activation, that they see to. Fills in the records of *fused. */
gt_pipeline gt_pipeline_spmms(gt_scheduler *s, const gt_task **tasks, int32_t *count, bool *exports,
                              gt_fused *fused);
#endif

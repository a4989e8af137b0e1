/* scheduler.h: shared by the files that make a schedule. */
#ifndef GT_SCHEDULER_H
#define GT_SCHEDULER_H
#include "codegen/codegen.h"
#include "device/gpu/schedule.h"

typedef struct {
    gt_arena *arena;
    const gt_program *program;
    const gt_run *run;
    const gt_gpu_limits *limits;
    gt_schedule *schedule;
    bool clips;
    gt_variants variants;
    int32_t map_module; /* GT_STATIC_MODULE until a map needs its own kernel */
    int64_t parts_floats;

    /* Uniform values, then the tasks that go row by row, then those that add over the rows. */
    const gt_task **tasks;
    int32_t task_count, first_row_task, end_row_task;
} gt_scheduler;

static inline int32_t gt_power_of_two(int64_t least) {
    int32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

static inline int32_t gt_pieces(int64_t count, int64_t size) {
    return (int32_t)((count + size - 1) / size);
}

/* Appends a launch of GT_BLOCK threads over the run's rows, for the caller to adjust. */
gt_launch *gt_add_launch(gt_scheduler *s, const char *name, int32_t blocks, const void *argument,
                         size_t bytes);

/* A launch or a few for one task. */
void gt_launch_task(gt_scheduler *s, const gt_task *task);
void gt_launch_matmul(gt_scheduler *s, gt_matmul mm);
/* With its tile and parts chosen; a tile of 0 leaves it to the library. */
gt_matmul gt_matmul_of(const gt_scheduler *s, const gt_task *task);
int32_t gt_matmul_blocks(const gt_matmul *mm);
/* The tasks from end_row_task on. */
void gt_launch_gradients(gt_scheduler *s);

/* Each gives whether the program fits it. The first covers the row tasks, the second all. */
bool gt_try_tiles(gt_scheduler *s);
bool gt_try_resident(gt_scheduler *s);
#endif

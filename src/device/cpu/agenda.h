/* agenda.h: one step as a list of phases. The pieces of a phase are independent, so any thread may
 * take any of them; a phase begins when the last one is finished. */
#ifndef GT_CPU_AGENDA_H
#define GT_CPU_AGENDA_H
#include "device/cpu/processor.h"
#include "device/cpu/tiling.h"

typedef struct {
    gt_cpu_kernel *kernel;
    gt_cpu_task *task;
    int64_t partial; /* as in gt_tiling */
} gt_call;

typedef struct {
    gt_range calls, tiles;
    /* A piece with a group takes its tiles one by one through all its calls. With -1, its only call
     * gets them all at once. */
    int32_t group;
    gt_range part, columns; /* empty for all */
} gt_piece;

typedef struct {
    gt_range pieces;
    double cycles;
    int32_t threads;
    bool only_to_clip;
} gt_phase;

/* Starts zeroed. */
typedef struct {
    gt_arena arena; /* owns the lists */
    gt_tiling tiling;
    bool keeps_tiles; /* otherwise each thread has room for one, and uses it again */
    GT_LIST(gt_call) calls;
    GT_LIST(gt_piece) pieces;
    GT_LIST(gt_phase) phases;
} gt_agenda;

/* Leaves the agenda zeroed on failure. */
gt_status gt_agenda_make(gt_agenda *agenda, const gt_processor *cpu, const gt_program *program,
                         gt_cpu_task *tasks, int32_t rows, gt_error *err);
/* Leaves it zeroed. */
void gt_agenda_free(gt_agenda *agenda);
#endif

/* prepare.h: what the CPU works out about a program before it knows the number of rows. */
#ifndef GT_CPU_PREPARE_H
#define GT_CPU_PREPARE_H
#include "backend/cpu/job.h"

enum { GT_FEW_PARTIALS = 4096 }; /* sums over the rows, so few that every group of tiles can keep its own */

/* Gives one for each of the program's tasks, in their order. The arena owns them. */
gt_cpu_task *gt_prepare_tasks(gt_arena *arena, const gt_program *program);

#endif

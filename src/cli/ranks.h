/* ranks.h: what --mpi does to the process. */
#ifndef GT_CLI_RANKS_H
#define GT_CLI_RANKS_H
#include "bind/context.h"

/* Joins the other ranks until the process exits, and takes its share of the machine. Comes before any
 * device is opened. */
gt_status gt_become_rank(gt_context *context, gt_error *err);
#endif

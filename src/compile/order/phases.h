/* phases.h: the pass that brings memory-bound tasks together, for a device that runs them as one kernel. */
#ifndef GT_PHASES_H
#define GT_PHASES_H
#include "ir/writer.h"

/* Sorts the row tasks into phases, which in turn have only memory-bound tasks and none. Each task joins the
 * first phase that follows all that it reads. It must come before the activations are allocated. */
void gt_order_in_phases(const gt_writer *w);
#endif

/* fold.h: takes out of a graph what it does only while training. */
#ifndef GT_FOLD_H
#define GT_FOLD_H
#include "graph/graph.h"

/* Routes readers around the choices that the training flag settles, so that their random numbers and batch
 * statistics go unread. Repeats still name the nodes that they did, so *stand_ins gets, by node, the one to
 * read in its place. */
gt_status gt_fold_choices(gt_arena *arena, gt_graph *g, gt_node **stand_ins, gt_error *err);
#endif

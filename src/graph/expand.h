/* expand.h: writes dots out as the multiplies and adds that they stand for. Ids stay as they are, and the
 * numbers of the stored nodes after a dot change. Edits and derivatives work on graphs without dots. */
#ifndef GT_EXPAND_H
#define GT_EXPAND_H
#include "graph/dots.h"

static inline bool gt_has_dots_from(const gt_graph *g, gt_node first) {
    return g->runs.count > 0 && g->runs.at[g->runs.count - 1].node >= first;
}

/* Fails if the ids from `first` on are more than a graph can store. */
gt_status gt_check_expandable(const gt_graph *g, gt_id first, gt_error *err);
/* Those from node `first` on, in a time that follows what comes after it, where there must be no repeat. A
 * failure changes nothing. */
gt_status gt_expand(gt_graph *g, gt_node first, gt_error *err);
/* *copy, which must be empty, becomes the graph with all runs expanded but those that `stays` (or NULL)
 * marks. Repeats are unrolled, and then no run stays. The caller frees it in any case. */
gt_status gt_expand_copy(const gt_graph *g, const bool *stays, gt_graph *copy, gt_error *err);
#endif

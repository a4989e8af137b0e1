/* derive.h: derivatives as new nodes. */
#ifndef GT_DERIVE_H
#define GT_DERIVE_H
#include "graph/graph.h"

/* derivatives[i] becomes the node that computes the derivative of y by nodes[i]. */
gt_status gt_derive(gt_graph *g, gt_node y, const gt_node *nodes, int32_t count, gt_node *derivatives,
                    gt_error *err);
#endif

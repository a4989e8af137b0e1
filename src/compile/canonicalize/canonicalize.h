/* canonicalize.h: brings the ways of writing a weighted sum to the one that lifts into a product.
 *
 * Sources that are equal become one node. A long sum becomes a linear form: its terms are coefficient *
 * source with batch-invariant coefficients, and what they all share is applied once to their total. Rounding
 * may be reordered, but nothing is expanded, so no cancellation is introduced. `backward` merges no
 * constants, since each has a gradient. */
#ifndef GT_CANONICALIZE_H
#define GT_CANONICALIZE_H
#include "ir/program.h"

typedef struct {
    const gt_graph *graph;
    gt_order order; /* has all that the roots depend on */
    const gt_node *roots;
    int32_t root_count;
    /* Constants in the slots below this count as one node where they are equal, and so does what is computed
     * from them. Give 0 when every batch-invariant node must get its own gradient. */
    int32_t mergeable_slots;
    gt_assumptions *assumptions; /* gains those of the rewrites, in the arena */
} gt_canonical_request;

/* *rewritten must be empty, and stays so if nothing needs rewriting. Otherwise it becomes a copy in which
 * each node has the value that it had, and which has more nodes and constants. The caller frees it in any
 * case. */
gt_status gt_canonicalize(gt_arena *arena, const gt_canonical_request *request, gt_graph *rewritten,
                          gt_error *err);
#endif

/* terms.h: runs with other ends than the graph's own, with row weights, or with several losses at once.
 * Each is planned as an ordinary graph with the same slots, so it gets every fast form. */
#ifndef GT_TERMS_H
#define GT_TERMS_H
#include "layer/loss.h"

/* The nodes that x feeds, and those that are read. The lists are borrowed. */
typedef struct {
    const gt_node *inputs, *outputs;
    int32_t input_count, output_count;
    uint64_t hash; /* of both lists; 0 for the graph's own */
} gt_ends;

/* The terms' columns lie side by side in x, and likewise in y. */
typedef struct {
    gt_ends view;
    const gt_loss *loss; /* NULL for a prediction */
    int32_t y_columns;   /* without the weights */
    bool is_weighted;    /* one more column of y multiplies its loss */
    bool has_zero_weights;
    int32_t rows; /* its own, which repeat in longer data */
} gt_term;

/* Starts zeroed. The caller frees `graph`, even after a failure. */
typedef struct {
    gt_graph graph;  /* its outputs are the first term's */
    gt_node loss;    /* the sum of the terms' losses, or GT_NO_NODE */
    gt_ints origins; /* for each added node, the one that it copies, or GT_NO_NODE; in the arena */
} gt_composition;

static inline gt_ends gt_own_ends(const gt_graph *g) {
    return (gt_ends){g->inputs.at, g->outputs.at, g->inputs.count, g->outputs.count, 0};
}

/* Each term gets a copy of the nodes that vary from row to row. The others are shared, and keep their ids.
 * Fails if a term reads an input or a target that it is not given. With `is_exact`, a NaN in a row of weight
 * 0 also stays out of the gradients, which costs some fast forms. */
gt_status gt_compose(gt_arena *arena, const gt_graph *g, const gt_term *terms, int32_t count, bool is_exact,
                     gt_composition *out, gt_error *err);

/* Of all that a plan depends on. `loss` may be NULL. */
uint64_t gt_hash_loss(const gt_loss *loss);
uint64_t gt_hash_terms(const gt_term *terms, int32_t count);
/* Of what those two leave out: each gt_loss_number. */
uint64_t gt_hash_loss_numbers(const gt_loss *loss, const gt_term *terms, int32_t count);

/* These two give the same for the nodes of an unrolled copy of the graph, in the arena. A graph with repeats
 * cannot be composed. The loss may be NULL. */
const gt_loss *gt_unrolled_loss(gt_arena *arena, const gt_graph *unrolled, const gt_graph *g,
                                const gt_loss *loss);
const gt_term *gt_unrolled_terms(gt_arena *arena, const gt_graph *unrolled, const gt_graph *g,
                                 const gt_term *terms, int32_t count);
#endif

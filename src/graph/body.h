/* body.h: the nodes that the function of a gt.map or gt.scan adds, on placeholders. They then become a
 * repeat, or are inlined at once, which gives the graph that unrolling the repeat would. While a body is
 * open, the graph may gain nodes but must not be edited. */
#ifndef GT_BODY_H
#define GT_BODY_H
#include "graph/repeat.h"

/* It has all nodes from `first` on. The placeholders come first: those of the state, then an item's. */
typedef struct {
    gt_node first;
    int32_t state_size, item_size;
    int32_t first_stream, first_block, first_derivative, first_term;
} gt_body;

gt_body gt_open_body(gt_builder *builder, int32_t state_size, int32_t item_size);

typedef struct {
    int32_t count;
    const gt_node *first_state;
    const gt_node *items;   /* count x item_size */
    const gt_node *results; /* of the body: the next state, then its outputs */
    int32_t output_size;
    gt_node *last_state, *outputs; /* filled in; the second is count x output_size */
} gt_instances;

/* How many nodes this many instances would store. */
double gt_count_inlined(const gt_graph *g, const gt_body *body, int32_t count);

/* After a failure of either of these, the caller must take the body back, with a builder from before it. */

/* For a body without repeats. Makes it the first instance, appends the others, and removes the placeholders.
 * Each further instance appends a copy of the body's blocks that are of a call, in order. If the body has
 * derivatives, the graph must have no dots. One is derived again for an instance whose arguments depend on
 * the node that it is taken by, since the body saw them as independent. */
gt_status gt_inline_body(gt_graph *g, const gt_body *body, const gt_instances *instances, gt_error *err);
/* For a body without derivatives. `shape` has the count, the output's size and the names. */
gt_status gt_store_body(gt_graph *g, const gt_body *body, const gt_repeat *shape, gt_error *err);
#endif

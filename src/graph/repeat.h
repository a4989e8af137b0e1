/* repeat.h: a body of nodes that is written once, on placeholders, and then stands for each of many items.
 * Inlining it gives the graph of a plain loop: constants and random numbers are an instance's own, and only
 * parameters are shared. While a body is open, the graph may gain nodes but must not be edited. A derivative
 * is derived again for an instance whose arguments depend on the node that it is taken by, since the body saw
 * them as independent. */
#ifndef GT_REPEAT_H
#define GT_REPEAT_H
#include "graph/graph.h"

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
} gt_repeat;

/* Makes the body the first instance, appends the others, and removes the placeholders. Each further instance
 * appends a copy of the body's blocks that are of a call, in order. If the body has derivatives, the graph
 * must have no dots. After a failure the caller must take the whole body back, with a builder from before it.
 */
gt_status gt_inline_body(gt_graph *g, const gt_body *body, const gt_repeat *repeat, gt_error *err);
#endif

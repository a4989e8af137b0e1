/* extract.h: copies what some nodes depend on to a graph of its own. */
#ifndef GT_EXTRACT_H
#define GT_EXTRACT_H
#include "graph/walk.h"

/* Serves any number of copies, each in a time that follows its size. The caller fills in the first five. */
typedef struct {
    gt_arena *arena;
    const gt_graph *graph;
    /* Where a copy stops. It must be true of inputs, targets, arguments and results, and not of lists. */
    bool (*is_input)(void *context, gt_node node);
    void *context;
    gt_node *copies; /* a zero for each node, as after every copy that succeeds */

    gt_ints constants, inputs; /* the nodes that those of the last copy stand for, ascending */
    int32_t first_stream;      /* of random numbers, which is the copy's stream 0 */
    gt_ints formulas, pending, members;
} gt_extraction;

/* The roots become the outputs of *copy, which must be empty. Constants keep their order. The caller frees
 * it in any case. */
gt_status gt_extract(gt_extraction *e, const gt_node *roots, int32_t count, gt_graph *copy, gt_error *err);
#endif

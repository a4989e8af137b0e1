/* needs.h: what a prediction needs of a graph with repeats. What one instance of a body needs, all get. */
#ifndef GT_NEEDS_H
#define GT_NEEDS_H
#include "graph/repeat.h"

/* Of a node. One escapes if a repeat, an output or a node of another piece reads it. */
enum { GT_NEEDED = 1, GT_ESCAPES = 2 };
/* Of a body's result: whether it is read as the last state, or in any other way. */
enum { GT_READ_AT_END = 1, GT_READ_BY_INSTANCE = 2 };

typedef struct {
    const gt_graph *graph;
    const gt_node *stand_ins; /* NULL, or as gt_fold_choices gives them */
    /* By node. The nodes between two ends of repeats are a piece. */
    int32_t *pieces;
    uint8_t *marks;
    uint8_t **result_marks; /* by repeat */
} gt_needs;

/* Fills in all but the first two fields. */
void gt_find_needs(gt_arena *arena, gt_needs *needs);

/* The value to read for one that a repeat names. */
static inline gt_value_name gt_needed_name(const gt_needs *needs, gt_value_name name) {
    if (gt_named_repeat(name) != GT_NO_REPEAT)
        return name;
    return gt_name_of_node(needs->graph, needs->stand_ins ? needs->stand_ins[name] : (gt_node)name);
}

/* These hold no value, so each piece that reads one has its own. */
static inline bool gt_is_list_or_column(const gt_graph *g, gt_node node) {
    return gt_op_of(g, node) == GT_OP_LIST || gt_op_of(g, node) == GT_OP_ENTRY;
}
#endif

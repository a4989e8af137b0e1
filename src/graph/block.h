/* block.h: numbered arrays of nodes that a graph keeps true through edits. Layers find their
 * parameters and units by them; the planner never looks at them. */
#ifndef GT_BLOCK_H
#define GT_BLOCK_H
#include <stddef.h>

#include "graph/graph.h"

typedef enum {
    GT_BLOCK_PARAMETERS, /* compact keeps these */
    GT_BLOCK_UNITS,      /* prune keeps these */
    GT_BLOCK_SOURCES,    /* these follow replace, as readers do */
    GT_BLOCK_NAMES,
    GT_BLOCK_KINDS
} gt_block_kind;

/* An array of `size` positions, `count` of which have an entry. */
struct gt_block {
    gt_block_kind kind;
    int64_t size;
    int32_t count;
    int64_t *positions; /* ascending; NULL when entry i is at position i */
    gt_node *nodes;     /* NULL when entry i is node first + i */
    gt_node first;
};

static inline int64_t gt_block_position(const gt_block *block, int32_t entry) {
    return block->positions ? block->positions[entry] : entry;
}

/* GT_NO_NODE once the entry's node is removed. */
static inline gt_node gt_block_node(const gt_graph *g, const gt_block *block, int32_t entry) {
    return gt_resolve(g, block->nodes ? block->nodes[entry] : block->first + entry);
}

/* The node at a position, or GT_NO_NODE. */
gt_node gt_block_find(const gt_graph *g, const gt_block *block, int64_t position);
/* Appends a copy of the block; its number is the last. */
gt_status gt_block_add(gt_graph *g, const gt_block *block, gt_error *err);
/* The caller owns the arrays of *out, until it hands them to gt_block_replace or gt_block_free. */
gt_status gt_block_copy(const gt_block *entries, gt_block *out, gt_error *err);
void gt_block_replace(gt_graph *g, int32_t number, gt_block *block);
void gt_block_free(gt_block *block);
void gt_blocks_truncate(gt_graph *g, int32_t count);
#endif

/* graph.h: the sparse graph of scalar nodes. One thread per graph. Ids count from 0 here and are
 * not an order once the graph has been edited. */
#ifndef GT_GRAPH_H
#define GT_GRAPH_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "kernels/ops.h"

typedef int32_t gt_node;
enum { GT_NO_NODE = -1, GT_MAX_NODES = 1000000000 };

typedef struct {
    gt_node *at;
    int32_t count, capacity;
} gt_nodes;

typedef enum { GT_CONSTANT, GT_TRAINABLE, GT_FROZEN } gt_role;

typedef struct gt_block gt_block; /* block.h */

/* Starts zeroed. Outside src/graph, nodes are read through the accessors below. */
typedef struct {
    /* A leaf keeps its slot, column or stream in `first`, and a removed node the one it was tied
     * to. A select keeps the place of its two branches in `second`. */
    uint8_t *op;
    gt_node *first, *second;
    int32_t count, capacity;
    gt_nodes branches;

    /* By slot: one for each const node. */
    float *values;
    uint8_t *roles;
    int32_t slot_count, slot_capacity;

    gt_nodes inputs, targets, outputs;
    int32_t stream_count;

    gt_block *blocks;
    int32_t block_count;
    size_t block_bytes;

    bool unordered;   /* some node reads a later one */
    int64_t revision; /* grows whenever a plan made earlier no longer holds */
} gt_graph;

extern const char *const gt_op_names[GT_OP_COUNT + 1];
extern const uint8_t gt_op_arity[GT_OP_COUNT];

/* Whether any gradient goes from a node of this op to its operand number `which`. */
bool gt_op_passes_gradient(gt_op op, int which);

static inline gt_op gt_op_of(const gt_graph *g, gt_node node) {
    return (gt_op)g->op[node];
}

static inline int gt_arity_of(const gt_graph *g, gt_node node) {
    return gt_op_arity[g->op[node]];
}

static inline gt_node *gt_operand_place(const gt_graph *g, gt_node node, int which) {
    if (which == 0)
        return &g->first[node];
    return g->op[node] == GT_OP_SELECT ? &g->branches.at[g->second[node] + which - 1] : &g->second[node];
}

static inline gt_node gt_operand(const gt_graph *g, gt_node node, int which) {
    return *gt_operand_place(g, node, which);
}

/* Whether an earlier operand is the same node, as in x * x. The two make one edge of Conn. */
static inline bool gt_repeats_operand(const gt_graph *g, gt_node node, int which) {
    gt_node operand = gt_operand(g, node, which);
    return (which > 0 && operand == gt_operand(g, node, 0)) ||
           (which > 1 && operand == gt_operand(g, node, 1));
}

/* A const's slot, an input's or target's column, or a random number's stream. */
static inline int32_t gt_leaf_number(const gt_graph *g, gt_node node) {
    return g->first[node];
}

/* The node that an id stands for after ties, or GT_NO_NODE once it is removed. */
static inline gt_node gt_resolve(const gt_graph *g, gt_node node) {
    while (node != GT_NO_NODE && g->op[node] == GT_OP_REMOVED)
        node = g->first[node];
    return node;
}

static inline bool gt_is_parameter(const gt_graph *g, gt_node node) {
    return g->op[node] == GT_OP_CONST && g->roles[g->first[node]] != GT_CONSTANT;
}

static inline bool gt_is_trainable(const gt_graph *g, gt_node node) {
    return g->op[node] == GT_OP_CONST && g->roles[g->first[node]] == GT_TRAINABLE;
}

static inline bool gt_holds_zero_constant(const gt_graph *g, int32_t slot) {
    return g->roles[slot] == GT_CONSTANT && g->values[slot] == 0;
}

/* Leaves the graph empty. */
void gt_graph_free(gt_graph *g);
/* *copy must be empty, and stays so on failure. */
gt_status gt_graph_copy(const gt_graph *g, gt_graph *copy, gt_error *err);
size_t gt_graph_bytes(const gt_graph *g);
/* Makes room for more nodes, `slots` of them const. Fails at once past the node or memory limit. */
gt_status gt_graph_reserve(gt_graph *g, int64_t nodes, int64_t slots, gt_error *err);
gt_status gt_graph_set_outputs(gt_graph *g, const gt_node *nodes, int32_t count, gt_error *err);

/* Adds nodes with one check at the end: after a failure the calls do nothing. */
typedef struct {
    gt_graph *graph;
    gt_error *err;
    gt_status status;
    gt_graph before; /* only its counts are used */
} gt_builder;

gt_builder gt_build(gt_graph *g, gt_error *err);
/* Gives the first failure, in which case nothing was added. */
gt_status gt_build_finish(gt_builder *builder);
/* Takes back all that the builder added. */
void gt_build_undo(gt_builder *builder);
void gt_build_reserve(gt_builder *builder, int64_t nodes, int64_t slots);

gt_node gt_add_value(gt_builder *builder, float value, gt_role role);
/* The same for `count` values; gives the first node. */
gt_node gt_add_values(gt_builder *builder, const float *values, int64_t count, gt_role role);
/* Node i of `count` is op(a[i], b + i * step); gives the first. */
gt_node gt_add_run(gt_builder *builder, gt_op op, const gt_node *a, gt_node b, int32_t step, int32_t count);
/* Folds `count` consecutive nodes, one or more, left to right; gives the end of the chain. */
gt_node gt_add_chain(gt_builder *builder, gt_op op, gt_node first, int32_t count);
/* The next input, target or random stream, or a training flag. */
gt_node gt_add_leaf(gt_builder *builder, gt_op op);
gt_node gt_add_unary(gt_builder *builder, gt_op op, gt_node a);
gt_node gt_add_binary(gt_builder *builder, gt_op op, gt_node a, gt_node b);
/* Any op with operands; those past its arity are ignored. */
gt_node gt_add_op(gt_builder *builder, gt_op op, const gt_node operands[3]);
/* The node of a target column, made on first use. */
gt_node gt_target(gt_builder *builder, int32_t column);

static inline gt_node gt_add_constant(gt_builder *builder, float value) {
    return gt_add_value(builder, value, GT_CONSTANT);
}

/* Folds `term` into a chain that starts as GT_NO_NODE. */
static inline gt_node gt_add_to_chain(gt_builder *builder, gt_op op, gt_node chain, gt_node term) {
    return chain == GT_NO_NODE ? term : gt_add_binary(builder, op, chain, term);
}
#endif

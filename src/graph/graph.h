/* graph.h: the sparse graph of scalar nodes. One thread per graph. Nodes count from 0 here, and their numbers
 * are not an order once the graph has been edited. dots.h tells a node's number from the id that scripts see.
 */
#ifndef GT_GRAPH_H
#define GT_GRAPH_H
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/arena.h"
#include "base/dtype.h"
#include "kernels/shared/ops.h"

typedef int32_t gt_node;
enum { GT_NO_NODE = -1, GT_MAX_NODES = 1000000000, GT_SLOT_PAGE = 1024 };

typedef struct {
    gt_node *at;
    int32_t count, capacity;
} gt_nodes;

/* Ops that only the stored graph has, which repeat.h and dots.h explain. Their codes are part of the file
 * format. */
#define GT_OP_ARGUMENT ((gt_op)252)
#define GT_OP_RESULT ((gt_op)253)
#define GT_OP_DOT ((gt_op)254)
#define GT_OP_LIST ((gt_op)255)
enum { GT_OP_CODES = 256 };

typedef int64_t gt_id;

/* Member k is node first + k * stride or, with a stride of 0, entry first + k of the graph's `members`. */
typedef struct {
    gt_node node;
    int32_t count, first, stride;
    bool is_weights;      /* parameters, whose slots lie as their nodes do. Passes need not look at each. */
    int32_t bucket, next; /* in the graph's table of lists by their members */
} gt_node_list;

/* Stored from `node` on: the lists that are new, then for each unit a dot, followed by an add if it has a
 * bias. The ids from `id` on are those of all the products, unit by unit, and then of each unit's chain of
 * adds. The node after a repeat's body has a run without units, since the ids jump there. */
typedef struct {
    gt_id id;
    gt_node node;
    int32_t lists, units, length;
    int32_t first_block; /* earlier ones name no node from here on */
    bool has_bias;
} gt_dot_run;

typedef enum { GT_CONSTANT, GT_TRAINABLE, GT_FROZEN } gt_role;

typedef struct gt_block gt_block;             /* block.h */
typedef struct gt_graph_index gt_graph_index; /* index.h */
typedef struct gt_repeat gt_repeat;           /* repeat.h */

/* `node` computes the derivative of `of` by `by`, which is GT_NO_NODE once it has been pruned. */
typedef struct {
    gt_node node, of, by;
} gt_derivative;

/* An operand that read a parameter until `replace` put another node there. */
typedef struct {
    gt_node parameter, reader;
    int32_t which;
} gt_indirect_use;

/* Starts zeroed. Outside src/graph, nodes are read through the accessors below. */
typedef struct {
    /* A leaf keeps its slot, column or stream in `first`, a list its number, and a removed node the one it
     * was tied to. A select keeps the place of its two branches in `second`. An argument or a result has its
     * repeat's number, and then its own. */
    uint8_t *op;
    gt_node *first, *second;
    int32_t count, capacity;
    gt_nodes branches;
    /* By page of nodes: the first slot, or -1 if its const nodes keep their own. See slot_pages.h. */
    gt_nodes slot_pages;
    int32_t paged_slots;

    /* All three ascend. No node before a run reads one from there on. */
    GT_LIST(gt_node_list) lists;
    GT_LIST(gt_dot_run) runs;
    GT_LIST(gt_repeat) repeats;
    gt_nodes members;
    gt_nodes list_buckets; /* a copy of the graph starts without */
    int32_t hashed_lists;
    int64_t list_changes; /* grows whenever a list may have gone, or got other members */
    int32_t unrollings;   /* so far */

    /* By slot: one for each const node. */
    void *values;
    gt_dtype dtype; /* of the values, and of all that is computed from them: float32 or float64 */
    uint8_t *roles;
    int32_t slot_count, slot_capacity;

    gt_nodes inputs, targets, outputs;
    int32_t stream_count;

    gt_block *blocks;
    int32_t block_count;
    size_t block_bytes;

    /* What edits need to know beyond the wiring. No plan reads these. They name no node after the first run.
     */
    GT_LIST(gt_derivative) derivatives;
    gt_nodes derivative_terms; /* the other nodes of their formulas, whose ids are used again */
    GT_LIST(gt_indirect_use) indirect_uses;
    gt_nodes reuses; /* by id: how often growth has given it to another node; 0 past its end */

    gt_graph_index *index; /* NULL, or in its arena; a copy of the graph has none */
    gt_arena index_arena;
    int32_t indexed_count;

    bool unordered;   /* some node reads a later one */
    int64_t revision; /* grows whenever a plan made earlier no longer holds */
    int64_t switches; /* those revisions that only chose other outputs, or froze or unfroze parameters */
    int64_t output_switches; /* those of them that chose outputs */
} gt_graph;

/* For a graph that takes the place of `old`. */
static inline void gt_succeed(gt_graph *g, const gt_graph *old) {
    g->revision = old->revision + 1;
    g->switches = old->switches;
    g->output_switches = old->output_switches;
}

/* Grows with every other revision. */
static inline int64_t gt_wiring_revision(const gt_graph *g) {
    return g->revision - g->switches;
}

/* A dot is named as the add that it ends in. A list has the arity 0 here. */
extern const char *const gt_op_names[GT_OP_CODES];
extern const uint8_t gt_op_arity[GT_OP_CODES];

/* Whether any gradient goes from a node of this op to its operand number `which`. */
bool gt_op_passes_gradient(gt_op op, int which);

static inline gt_op gt_op_of(const gt_graph *g, gt_node node) {
    return (gt_op)g->op[node];
}

static inline const gt_node_list *gt_list_at(const gt_graph *g, gt_node node) {
    return &g->lists.at[g->first[node]];
}

static inline gt_node gt_list_member(const gt_graph *g, const gt_node_list *list, int32_t k) {
    return list->stride ? list->first + k * list->stride : g->members.at[list->first + k];
}

/* A list's operands are its members. */
static inline int gt_arity_of(const gt_graph *g, gt_node node) {
    return g->op[node] == GT_OP_LIST ? gt_list_at(g, node)->count : gt_op_arity[g->op[node]];
}

/* Not for a list. */
static inline gt_node *gt_operand_place(const gt_graph *g, gt_node node, int which) {
    if (which == 0)
        return &g->first[node];
    return g->op[node] == GT_OP_SELECT ? &g->branches.at[g->second[node] + which - 1] : &g->second[node];
}

static inline gt_node gt_operand(const gt_graph *g, gt_node node, int which) {
    return g->op[node] == GT_OP_LIST ? gt_list_member(g, gt_list_at(g, node), which)
                                     : *gt_operand_place(g, node, which);
}

/* Fills `operands`, with 0 past the node's arity. */
static inline void gt_get_operands(const gt_graph *g, gt_node node, gt_node operands[3]) {
    for (int which = 0; which < 3; which++)
        operands[which] = which < gt_arity_of(g, node) ? gt_operand(g, node, which) : 0;
}

/* Whether an earlier operand is the same node, as in x * x. The two make one edge of Conn. */
static inline bool gt_repeats_operand(const gt_graph *g, gt_node node, int which) {
    gt_node operand = gt_operand(g, node, which);
    return (which > 0 && operand == gt_operand(g, node, 0)) ||
           (which > 1 && operand == gt_operand(g, node, 1));
}

/* A const's slot, an input's or target's column, or a random number's stream. */
static inline int32_t gt_leaf_number(const gt_graph *g, gt_node node) {
    const uint32_t page = (uint32_t)node / GT_SLOT_PAGE;
    const bool is_paged =
        page < (uint32_t)g->slot_pages.count && g->slot_pages.at[page] >= 0 && g->op[node] == GT_OP_CONST;
    return is_paged ? g->slot_pages.at[page] + (int32_t)((uint32_t)node % GT_SLOT_PAGE) : g->first[node];
}

/* The node that an id stands for after ties, or GT_NO_NODE once it is removed. */
static inline gt_node gt_resolve(const gt_graph *g, gt_node node) {
    while (node != GT_NO_NODE && g->op[node] == GT_OP_REMOVED)
        node = g->first[node];
    return node;
}

/* Tells apart the nodes that have had one id. */
static inline int32_t gt_reuses_of(const gt_graph *g, gt_node node) {
    return node < g->reuses.count ? g->reuses.at[node] : 0;
}

/* For a node that `reuses` is long enough for. */
static inline void gt_count_reuse(gt_graph *g, gt_node node) {
    g->reuses.at[node] = g->reuses.at[node] % GT_MAX_NODES + 1;
}

/* Its id stays taken, until growth needs one. Nothing may go on reading it. */
static inline void gt_remove_node(gt_graph *g, gt_node node) {
    g->op[node] = GT_OP_REMOVED;
    g->first[node] = GT_NO_NODE;
}

static inline bool gt_is_parameter(const gt_graph *g, gt_node node) {
    return g->op[node] == GT_OP_CONST && g->roles[gt_leaf_number(g, node)] != GT_CONSTANT;
}

static inline bool gt_is_trainable(const gt_graph *g, gt_node node) {
    return g->op[node] == GT_OP_CONST && g->roles[gt_leaf_number(g, node)] == GT_TRAINABLE;
}

static inline double gt_slot_value(const gt_graph *g, int32_t slot) {
    return gt_element_at(g->dtype, g->values, slot);
}

static inline void gt_set_slot_value(gt_graph *g, int32_t slot, double value) {
    gt_set_element(g->dtype, g->values, slot, value);
}

static inline double gt_const_value(const gt_graph *g, gt_node node) {
    return gt_slot_value(g, gt_leaf_number(g, node));
}

/* Unlike the value, they tell 0 from -0, and are equal for the same NaN. */
static inline uint64_t gt_slot_bits(const gt_graph *g, int32_t slot) {
    uint64_t bits = 0;
    memcpy(&bits, gt_element_address(g->dtype, g->values, slot), gt_element_bytes(g->dtype));
    return bits;
}

static inline bool gt_holds_zero_constant(const gt_graph *g, int32_t slot) {
    return g->roles[slot] == GT_CONSTANT && gt_slot_value(g, slot) == 0;
}

enum { GT_NODE_BYTES = sizeof(uint8_t) + 2 * sizeof(gt_node) };

static inline int64_t gt_slot_bytes(const gt_graph *g) {
    return (int64_t)(gt_element_bytes(g->dtype) + sizeof *g->roles);
}

bool gt_has_op(const gt_graph *g, gt_op op);

/* Leaves the graph empty. */
void gt_graph_free(gt_graph *g);
/* For any change to earlier nodes that the index is not told of, and to give back its memory. */
void gt_drop_index(gt_graph *g);
/* *copy must be empty, and stays so on failure. */
gt_status gt_graph_copy(const gt_graph *g, gt_graph *copy, gt_error *err);
/* Widens or rounds the values. */
gt_status gt_graph_convert(gt_graph *g, gt_dtype dtype, gt_error *err);
size_t gt_graph_bytes(const gt_graph *g);
/* Makes room for more nodes, `slots` of them const. Fails at once past the node or memory limit. */
gt_status gt_graph_reserve(gt_graph *g, int64_t nodes, int64_t slots, gt_error *err);
/* Makes one of a graph's lists hold `needed` items. */
gt_status gt_reserve_items(void *address, int32_t *capacity, int64_t needed, size_t size, gt_error *err);
#define GT_RESERVE_ITEMS(list, needed, err)                                                                  \
    gt_reserve_items(&(list).at, &(list).capacity, needed, sizeof *(list).at, err)
/* Takes back the nodes from `count` on with all that they store, but for their slots. */
void gt_graph_truncate(gt_graph *g, gt_node count);
gt_status gt_graph_set_outputs(gt_graph *g, const gt_node *nodes, int32_t count, gt_error *err);

/* How much of everything a graph had. */
typedef struct {
    int32_t count, capacity, slot_count, stream_count, block_count;
    int32_t branches, members, inputs, targets, derivatives, derivative_terms, unrollings;
    int64_t revision;
} gt_graph_counts;

/* Adds nodes with one check at the end: after a failure the calls do nothing. */
typedef struct {
    gt_graph *graph;
    gt_error *err;
    gt_status status;
    gt_graph_counts before;
} gt_builder;

gt_builder gt_build(gt_graph *g, gt_error *err);
/* Gives the first failure, in which case nothing was added. */
gt_status gt_build_finish(gt_builder *builder);
/* Takes back all that the builder added. */
void gt_build_undo(gt_builder *builder);
void gt_build_reserve(gt_builder *builder, int64_t nodes, int64_t slots);

gt_node gt_add_value(gt_builder *builder, double value, gt_role role);
/* The same for `count` values; gives the first node. */
gt_node gt_add_values(gt_builder *builder, gt_dtype dtype, const void *values, int64_t count, gt_role role);
/* Folds `count` consecutive nodes, one or more, left to right; gives the end of the chain. */
gt_node gt_add_chain(gt_builder *builder, gt_op op, gt_node first, int32_t count);
/* The next input, target or random stream, or a training flag. */
gt_node gt_add_leaf(gt_builder *builder, gt_op op);
gt_node gt_add_unary(gt_builder *builder, gt_op op, gt_node a);
gt_node gt_add_binary(gt_builder *builder, gt_op op, gt_node a, gt_node b);
/* Any op with operands; those past its arity are ignored. */
gt_node gt_add_op(gt_builder *builder, gt_op op, const gt_node operands[3]);
/* Turns a node into another op with operands. gt_build_undo does not take this back. */
void gt_overwrite(gt_builder *builder, gt_node node, gt_op op, const gt_node operands[3]);
/* Turns a node into the next input, likewise. */
void gt_make_input(gt_builder *builder, gt_node node);
/* The node of a target column, made on first use. */
gt_node gt_target(gt_builder *builder, int32_t column);

static inline gt_node gt_add_constant(gt_builder *builder, double value) {
    return gt_add_value(builder, value, GT_CONSTANT);
}

/* Folds `term` into a chain that starts as GT_NO_NODE. */
static inline gt_node gt_add_to_chain(gt_builder *builder, gt_op op, gt_node chain, gt_node term) {
    return chain == GT_NO_NODE ? term : gt_add_binary(builder, op, chain, term);
}
#endif

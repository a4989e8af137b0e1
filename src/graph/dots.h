/* dots.h: sums of products, stored without their multiplies and adds, which are nearly all of a large model.
 *
 * A dot has two lists of equal length as operands, and is the sum of the products of their members, from left
 * to right. Equal lists are one node, so a layer's weights are listed once however often it is called, and
 * its sources once however many units it has.
 *
 * This is compression and nothing else. The multiplies and adds that a dot hides have ids, lists have none,
 * and expand.h gives the graph in which each node is stored and numbered by its id. Scripts see only ids.
 *
 * `matrices`, `trace`, the Jacobian and the node-by-node engines work on an expanded copy, so reading never
 * changes how a graph is stored. `gt.grad`, a hidden operand and every edit but `freeze` expand it for good.
 * That renumbers the stored nodes, so whatever outlives a call holds ids. A custom loss's own dots are
 * expanded, so that it can be compared with earlier ones. */
#ifndef GT_DOTS_H
#define GT_DOTS_H
#include "graph/graph.h"

/* A shorter sum takes less memory as plain nodes. */
enum { GT_SHORTEST_DOT = 8 };

/* Borrowed. Without `at`, member k is first + k * stride. */
typedef struct {
    const gt_node *at;
    int32_t count;
    gt_node first;
    int32_t stride;
    bool is_weights; /* known to be, as in gt_node_list */
} gt_sequence;

/* Gives an equal list if there is one. The next node that is no list must be the first dot of a run. */
gt_node gt_add_list(gt_builder *builder, gt_sequence members);
/* The same without looking for an equal one. */
gt_node gt_append_list(gt_builder *builder, gt_sequence members);
/* Gives a list other members, as many as it had. gt_build_undo does not take this back. */
void gt_overwrite_list(gt_builder *builder, gt_node node, const gt_node *members);
/* The caller adds the run's nodes next. `length` is at least 2. */
void gt_begin_dots(gt_builder *builder, int32_t units, int32_t length, bool has_bias);
/* The sum of one or more products. Their ids come first, and then those of the adds. A sum of squares gets
 * plain nodes, which the compiler would need anyway. */
gt_node gt_add_dot(gt_builder *builder, const gt_node *a, const gt_node *b, int32_t length);
/* The same for two lists of one length. */
gt_node gt_add_dot_of_lists(gt_builder *builder, gt_node a, gt_node b);
/* Takes back the nodes from `count` on, with their lists and runs. */
void gt_truncate_nodes(gt_graph *g, gt_node count);

static inline bool gt_is_weights(const gt_graph *g, gt_node node) {
    return gt_op_of(g, node) == GT_OP_LIST && gt_list_at(g, node)->is_weights;
}

/* Its operands, for a pass that takes a list of weights as a leaf. */
static inline int gt_count_walked(const gt_graph *g, gt_node node) {
    return gt_is_weights(g, node) ? 0 : gt_arity_of(g, node);
}

/* After such a pass, each weight gets the `bits` of its list's mark, and `twice` if it
 * had any of them. So does the list then. This goes through memory in order, though a layer's lists
 * interleave. */
void gt_mark_weights(const gt_graph *g, uint8_t *marks, unsigned bits, unsigned twice);

static inline int32_t gt_dot_length(const gt_graph *g, gt_node dot) {
    return gt_list_at(g, g->first[dot])->count;
}

static inline gt_node gt_dot_factor(const gt_graph *g, gt_node dot, int32_t term, int which) {
    return gt_list_member(g, gt_list_at(g, gt_operand(g, dot, which)), term);
}

/* The values that a node reads: its operands or, for a dot, the two factors of each term in turn. */
static inline int32_t gt_count_reads(const gt_graph *g, gt_node node) {
    return gt_op_of(g, node) == GT_OP_DOT ? 2 * gt_dot_length(g, node) : gt_arity_of(g, node);
}

static inline gt_node gt_read_by(const gt_graph *g, gt_node node, int32_t i) {
    return gt_op_of(g, node) == GT_OP_DOT ? gt_dot_factor(g, node, i / 2, i % 2) : gt_operand(g, node, i);
}

static inline gt_node gt_dot_of_run(const gt_dot_run *run, int32_t unit) {
    return run->node + run->lists + unit * (1 + run->has_bias);
}

/* The node after its last. */
static inline gt_node gt_end_of_run(const gt_dot_run *run) {
    return gt_dot_of_run(run, run->units);
}

/* How many ids each unit has after the products. */
static inline int32_t gt_adds_of_unit(const gt_dot_run *run) {
    return run->length - 1 + run->has_bias;
}

/* For a list, and for the end of the graph, the id of what comes next. */
gt_id gt_id_of(const gt_graph *g, gt_node node);

static inline gt_id gt_id_count(const gt_graph *g) {
    return gt_id_of(g, g->count);
}

/* That of the value which the node holds. For a repeat's result this is not its own. */
gt_id gt_value_id(const gt_graph *g, gt_node node);

/* The id as scripts and messages show it. */
static inline long long gt_shown_id(const gt_graph *g, gt_node node) {
    return gt_value_id(g, node) + 1;
}

/* How many nodes from this one on are in no run, and so have consecutive ids. */
int32_t gt_count_plain_from(const gt_graph *g, gt_node node);
uint64_t gt_hash_ids(const gt_graph *g, uint64_t hash, const gt_node *nodes, int32_t count);

/* What an id stands for: a stored node, or the sum of the terms from `first` up to `end` of a dot. */
typedef struct {
    gt_node node;
    int32_t first, end; /* both 0 for the node itself */
    bool is_repeated;   /* the id is of an instance of a repeat, and the rest tells of the body */
} gt_scalar;

static inline bool gt_is_in_dot(gt_scalar scalar) {
    return scalar.end > 0;
}

/* Whether no node may read it as it is. */
static inline bool gt_is_hidden(gt_scalar scalar) {
    return gt_is_in_dot(scalar) || scalar.is_repeated;
}

gt_scalar gt_scalar_of(const gt_graph *g, gt_id id);
/* The same for an id that is of no further instance, without `is_repeated`. */
gt_scalar gt_stored_scalar_of(const gt_graph *g, gt_id id);
/* In a repeat, that of the first instance. */
gt_id gt_id_of_scalar(const gt_graph *g, gt_scalar scalar);
/* How many nodes are stored for the ids below this one, which the graph once had as its count. */
gt_node gt_nodes_before(const gt_graph *g, gt_id id);
/* Never a dot. */
gt_op gt_op_of_scalar(const gt_graph *g, gt_scalar scalar);
gt_scalar gt_operand_of_scalar(const gt_graph *g, gt_scalar scalar, int which);
#endif

/* repeat.h: a body of nodes that is stored once and stands for many instances, as gt.map and gt.scan make it.
 *
 * The body lies among the graph's nodes. It starts with `argument` nodes, for the state and an item, and a
 * removed node follows it. Its nodes have the ids of the first instance. Each further instance has ids, and
 * no storage, for the body's *own* nodes. The rest are shared: constants, parameters and the columns of
 * those. Nothing outside reads an own node, but through a `result` node, which names one result of one
 * instance. Arguments and results take an id each, which scripts see as removed. Repeats nest.
 *
 * Like a dot, this is compression and nothing else, and unroll.h gives the graph of the plain loop with the
 * same ids. The compiler, the model file and counting take a repeat as it is. Whatever else reads the wiring
 * works on an unrolled copy, and whatever expands dots unrolls the graph for good. */
#ifndef GT_REPEAT_H
#define GT_REPEAT_H
#include "graph/graph.h"

enum { GT_NO_REPEAT = -1, GT_DEEPEST_REPEAT = 16 };
#define GT_MAX_IDS 1e15 /* so that a double holds each */

/* A stored node that is no result node, or result `index` of a repeat, counted over all its instances. */
typedef int64_t gt_value_name;

static inline gt_value_name gt_name_value(int32_t repeat, int32_t index) {
    return ((int64_t)repeat + 1) * ((int64_t)1 << 32) + index;
}

/* GT_NO_REPEAT for a stored node. */
static inline int32_t gt_named_repeat(gt_value_name name) {
    return (int32_t)(name >> 32) - 1;
}

static inline int32_t gt_named_index(gt_value_name name) {
    return (int32_t)(name & INT32_MAX);
}

static inline gt_value_name gt_name_of_node(const gt_graph *g, gt_node node) {
    return gt_op_of(g, node) == GT_OP_RESULT ? gt_name_value(g->first[node], g->second[node]) : node;
}

/* Own ids that lie together, from `id` on, after `before` others. */
typedef struct {
    gt_id id, before;
} gt_own_run;

/* A result that is an own node, by its place among the own ids. */
typedef struct {
    gt_id place;
    int32_t result;
} gt_own_result;

struct gt_repeat {
    /* What defines it. */
    gt_node first, end; /* of the body */
    int32_t count, state_size, item_size, output_size;
    int32_t first_block, end_block; /* of the body. Empty ones follow, for each further instance's calls. */
    bool has_even_items;            /* only those of two instances are listed, and the rest go on so */
    gt_value_name *names;           /* the first state, the results and the items */

    /* What follows from that. */
    int32_t parent;             /* the repeat whose body it is in, or GT_NO_REPEAT */
    int32_t depth;              /* 1 with no repeat in its body */
    int32_t streams, calls;     /* an instance's random streams, and its blocks of calls */
    int64_t own_nodes;          /* that an instance stores once it is unrolled */
    gt_id first_id, copies_id;  /* where the ids of the first and of the second instance start */
    gt_id own_ids;              /* of an instance */
    gt_id *result_ids;          /* in the first instance */
    gt_own_run *own_runs;       /* and one past the last */
    gt_own_result *own_results; /* ascending */
    int32_t own_run_count, own_result_count;

    gt_node **result_nodes; /* NULL, or pages (or NULL) with a guess of each result's node */
    int32_t result_pages;   /* that it has */
};

static inline int32_t gt_argument_count(const gt_repeat *r) {
    return r->state_size + r->item_size;
}

/* Of one instance: the next state, then its outputs. */
static inline int32_t gt_result_count(const gt_repeat *r) {
    return r->state_size + r->output_size;
}

static inline int64_t gt_name_count(const gt_repeat *r) {
    return (int64_t)r->state_size + gt_result_count(r) +
           (int64_t)(r->has_even_items ? 2 : r->count) * r->item_size;
}

static inline gt_value_name gt_result_name(const gt_repeat *r, int32_t result) {
    return r->names[r->state_size + result];
}

static inline gt_value_name gt_item_name(const gt_repeat *r, int32_t instance, int32_t place) {
    const gt_value_name *item = r->names + r->state_size + gt_result_count(r) + place;
    return r->has_even_items ? item[0] + instance * (item[r->item_size] - item[0])
                             : item[(int64_t)instance * r->item_size];
}

/* What argument `place` of an instance of repeat `number` is. A later state is a result, own or not. */
static inline gt_value_name gt_argument_name(const gt_graph *g, int32_t number, int32_t instance,
                                             int32_t place) {
    const gt_repeat *r = &g->repeats.at[number];
    return place >= r->state_size ? gt_item_name(r, instance, place - r->state_size)
           : instance == 0        ? r->names[place]
                                  : gt_name_value(number, (instance - 1) * gt_result_count(r) + place);
}

/* The id of the node after the body. */
static inline gt_id gt_end_id(const gt_repeat *r) {
    return r->copies_id + (r->count - 1) * r->own_ids;
}

/* The repeat whose body starts at the node, or GT_NO_REPEAT. */
static inline int32_t gt_repeat_starting_at(const gt_graph *g, gt_node node) {
    return gt_op_of(g, node) == GT_OP_ARGUMENT && g->second[node] == 0 ? g->first[node] : GT_NO_REPEAT;
}

/* Of all bodies, or the count of nodes without any. Only the nodes before it may read later ones. */
static inline gt_node gt_start_of_repeats(const gt_graph *g) {
    gt_node start = g->count;
    for (int32_t number = 0; number < g->repeats.count; number++)
        start = GT_MIN(start, g->repeats.at[number].first);
    return start;
}

static inline bool gt_has_repeats_from(const gt_graph *g, gt_node first) {
    return g->repeats.count > 0 && g->repeats.at[g->repeats.count - 1].end >= first;
}

/* Makes the graph's last nodes and blocks the body of a repeat. `shape` has what defines it, but for its
 * ends. Its names, which have the items of all instances unless they are even, are copied. The body's first
 * nodes may be any leaves, and become its arguments. After a failure the caller must take the body back. */
gt_status gt_add_repeat(gt_graph *g, const gt_repeat *shape, gt_error *err);
/* The part of that for a body whose arguments, last node and blocks are in place, with no later repeat. */
gt_status gt_list_repeat(gt_graph *g, const gt_repeat *shape, gt_error *err);
gt_status gt_refuse_streams(double count, gt_error *err);
/* Takes back those that end from this node on. */
void gt_truncate_repeats(gt_graph *g, gt_node count);
/* `copy` must have none. */
gt_status gt_copy_repeats(const gt_graph *g, gt_graph *copy, gt_error *err);
size_t gt_repeat_bytes(const gt_graph *g);

/* By node from `first` up to `end`, for a list or a column: the last node that it depends on other than a
 * constant or a column, or GT_NO_NODE. It is shared in the bodies that start after that. */
gt_node *gt_find_last_sources(gt_arena *arena, const gt_graph *g, gt_node first, gt_node end);

/* Whether each instance of a body from `first` on has the node for itself. `last` is from that function. */
static inline bool gt_is_own(const gt_graph *g, gt_node node, gt_node first, gt_node last) {
    gt_op op = gt_op_of(g, node);
    return op == GT_OP_LIST || op == GT_OP_ENTRY
               ? last >= first
               : op != GT_OP_CONST && op != GT_OP_REMOVED && op != GT_OP_ARGUMENT && op != GT_OP_RESULT;
}

/* A node that holds the value: that which it names, or a result node. GT_NO_NODE if there is none yet. */
gt_node gt_find_named_node(const gt_graph *g, gt_value_name name);
/* The same, but adds a result node if need be. */
gt_node gt_add_named_node(gt_builder *builder, gt_value_name name);

/* Between ids and instances; repeat_ids.c. */

/* The place of an id in the body among the repeat's own ones, or -1. */
gt_id gt_own_place(const gt_repeat *r, gt_id id);
/* Negative for a node that a dot hides, and for an own node that is no result. */
gt_value_name gt_name_of_id(const gt_graph *g, gt_id id);
/* Ids from `first` up to `end` whose nodes lie together from `node` on. Starts zeroed. */
typedef struct {
    gt_id first, end;
    gt_node node;
} gt_id_cursor;

/* The same, and moves the cursor there. */
gt_value_name gt_name_of_far_id(const gt_graph *g, gt_id id, gt_id_cursor *cursor);

/* The same for one of many, faster if it lies near the last. */
static inline gt_value_name gt_name_of_next_id(const gt_graph *g, gt_id id, gt_id_cursor *cursor) {
    if (id >= cursor->first && id < cursor->end) {
        gt_node node = cursor->node + (gt_node)(id - cursor->first);
        if (!gt_has_repeats_from(g, node) || gt_op_of(g, node) == GT_OP_CONST)
            return node;
    }
    return gt_name_of_far_id(g, id, cursor);
}

gt_id gt_id_of_name(const gt_graph *g, gt_value_name name);
/* Fills in the ids of all instances' outputs, and of the last state. */
void gt_list_result_ids(const gt_graph *g, int32_t number, gt_id *last_state, gt_id *outputs);
/* Of any id that is not removed. */
gt_id gt_operand_id(const gt_graph *g, gt_id id, int which);
#endif

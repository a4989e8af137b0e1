/* lifter.h: shared by the files that turn a graph into forward tasks.
 *
 * items.c condenses the nodes into items: the values that get memory. lift.c takes them level by
 * level, handing weighted sums to contraction.c and whatever is too narrow to by_node.c. */
#ifndef GT_LIFTER_H
#define GT_LIFTER_H
#include "compile/compile.h"
#include "compile/thresholds.h"
#include "graph/dots.h"
#include "ir/writer.h"

/* A reference is an offset, GT_NONE, or (below that) a node whose offset is not known yet. */
static inline int32_t gt_reference_to(gt_node node) {
    return -2 - node;
}

/* weight * source. Without a source it is a bias; without a weight, the source alone. Where both are lists,
 * it stands for all the terms of a dot. */
typedef struct {
    int32_t weight, source;
} gt_term;

typedef enum {
    GT_ITEM_CONTRACTION, /* a sum with batch-invariant weights */
    GT_ITEM_SUM,         /* any other long sum; its weights are like its sources */
    GT_ITEM_PAIRWISE,    /* a sum with a difference in each term */
    GT_ITEM_COLUMN,      /* of lookups, which needs no task: it makes them wait for its items */
    GT_ITEM_LIST,        /* of dots, likewise; its members are read where they are, and are no terms */
    GT_ITEM_LOOKUP,
    GT_ITEM_BATCH_SUM,
    GT_ITEM_MAX,
    GT_ITEM_MIN,
    GT_ITEM_MAP
} gt_item_kind;

typedef struct {
    gt_node node;
    gt_item_kind kind;
    int32_t first, count; /* its terms; a map's operands are the sources of these */
    int32_t hidden_terms; /* how many more it has once its dots are written out */
    int32_t nodes;        /* how many it stands for */
    int32_t depth, stage; /* contractions on the longest path to it, and items since the last */
    int32_t expression;   /* a map's; for a pairwise sum, the number of its form and sources */
    bool invariant, under_select, may_share_weights;
    bool is_empty; /* a contraction that has lost all its weighted terms */
    bool hidden;   /* a NaN in it may never show in a root, so nothing would notice a false one */
} gt_item;

/* When a whole level runs as one GEMM, with zeros for the weights that it lacks. */
typedef enum {
    GT_PAD_RARELY,  /* as any other GEMM would */
    GT_PAD_BY_COST, /* if that is cheaper than a sparse step */
    GT_PAD_ALWAYS   /* in a small model that trains faster without tables */
} gt_padding;

/* Where a weight with several readers lies. See layout/matrices.c. */
typedef struct {
    int32_t matrix; /* from 1, or 0 for none */
    int32_t lines[2];
} gt_home;

/* Nodes on their way into one interpreted task. Their offsets are consecutive. */
typedef struct {
    gt_ints code, levels, stack;
    int32_t first_offset, nodes;
    bool invariant;
} gt_node_batch;

typedef struct {
    gt_writer writer;
    gt_arena *arena;
    const gt_graph *graph;
    gt_order order; /* of all that the roots depend on, when they are lifted */
    const gt_request *request;
    bool may_move_slots; /* and leave zeros out, since nothing reads them or their gradients from the
                            parameters */
    /* For a piece of a graph with repeats: how later pieces read each root, and for how many more lanes than
     * one its tasks will be written. */
    const uint8_t *root_marks;
    int32_t more_lanes;
    int32_t training_offset;
    gt_ints flags;    /* training nodes with an offset each after training_offset, for their gradients */
    int32_t *offsets; /* by node: its offset plus one, or 0 */
    uint8_t *marks;   /* by node; NULL when nothing is lifted and every node has an activation */
    GT_LIST(gt_item) items;
    GT_LIST(gt_term) terms;
    gt_node_batch batch;
    gt_interner pairwise_forms;
    gt_interner bias_sums; /* the terms of a level's */
    gt_ints bias_sum_offsets;
    gt_ints pairwise_units; /* by form: how many sums have it, or GT_NONE once that proved too few */

    /* Kept from level to level by the search for dense GEMMs. */
    gt_ints source_numbers[2]; /* by offset; the second is for the other factor of a batched GEMM */
    gt_ints weight_readers;
    int32_t rows_seen;
    bool skips_zero_sources; /* a weight times a constant 0 is no term */
    bool has_skips;          /* some contraction weighs a value from before the one below it */
    gt_padding padding;
    gt_interner packs;
    gt_ints pack_offsets;
    GT_LIST(struct gt_matrix) matrices;
    GT_LIST(gt_home) homes;          /* by offset */
    int64_t dot_terms;               /* of all the contractions' dots */
    struct gt_list_part *list_parts; /* by list: see dot_products.c */
    gt_interner list_places;
    bool *masked_columns; /* by column of x, once a GEMM spans some that nothing reads */
} gt_lifter;

enum {
    GT_MARK_VARYING = 1,
    GT_MARK_READ = 8,
    GT_MARK_READ_TWICE = 16,
    GT_MARK_UNDER_SELECT = 32, /* some path to a root goes through a branch of a select */
    GT_MARK_EXPOSED = 64       /* some path carries a NaN all the way */
};

/* Of work that varies from row to row. */
static inline int64_t gt_in_all_lanes(const gt_lifter *l, int64_t count) {
    return GT_MIN(count, INT32_MAX) * (l->more_lanes + (int64_t)1);
}

static inline void gt_set_offset(gt_lifter *l, gt_node node, int32_t offset) {
    l->offsets[node] = offset + 1;
}

static inline int32_t gt_offset_of(const gt_lifter *l, gt_node node) {
    return l->offsets[node] - 1;
}

static inline int32_t gt_resolved(const gt_lifter *l, int32_t reference) {
    return reference < GT_NONE ? gt_offset_of(l, -2 - reference) : reference;
}

static inline int32_t gt_flag_offset(const gt_lifter *l, gt_node node) {
    int32_t low = 0, high = l->flags.count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (l->flags.at[middle] <= node)
            low = middle + 1;
        else
            high = middle;
    }
    return l->training_offset + low;
}

/* A const or the training flag has its offset in the parameters from the start. */
static inline int32_t gt_refer(const gt_lifter *l, gt_node node) {
    gt_op op = gt_op_of(l->graph, node);
    return op == GT_OP_CONST      ? gt_leaf_number(l->graph, node)
           : op == GT_OP_TRAINING ? gt_flag_offset(l, node)
                                  : gt_reference_to(node);
}

static inline bool gt_node_varies(const gt_lifter *l, gt_node node) {
    return !l->marks || l->marks[node] & GT_MARK_VARYING;
}

/* In the activations if the node varies, and else in the parameters. */
static inline int32_t gt_value_offset(const gt_lifter *l, gt_node node) {
    return gt_node_varies(l, node) ? gt_offset_of(l, node) : gt_resolved(l, gt_refer(l, node));
}

/* Given that its item has hidden terms. */
static inline bool gt_is_dot_term(const gt_lifter *l, gt_term term) {
    return term.source < GT_NONE && gt_op_of(l->graph, -2 - term.source) == GT_OP_LIST;
}

static inline const gt_node_list *gt_referred_list(const gt_lifter *l, int32_t reference) {
    return gt_list_at(l->graph, -2 - reference);
}

static inline int32_t gt_refer_to_member(const gt_lifter *l, const gt_node_list *list, int32_t k) {
    gt_node member = gt_list_member(l->graph, list, k), first = gt_list_member(l->graph, list, 0);
    return list->is_weights ? gt_leaf_number(l->graph, first) + member - first : gt_refer(l, member);
}

/* A union-find step: the root of the set that `member` is in. */
static inline int32_t gt_find_set(int32_t *parents, int32_t member) {
    while (parents[member] != member)
        member = parents[member] = parents[parents[member]];
    return member;
}

/* Fills marks, items and terms. Items come out with readers before what they read. */
void gt_find_items(gt_lifter *l, const gt_node *roots, int32_t count);

/* Gives the items plain terms in place of their dots, at the end of the list of terms. */
void gt_write_out_dots(gt_lifter *l, gt_item *const *items, int32_t count);

/* If each term of the sum, whose terms are the last ones, is a function of a difference, makes it pairwise.
 * Its terms then have their sources, and after them come its centres or its own value, as sources without a
 * weight. */
bool gt_try_pairwise(gt_lifter *l, gt_item *sum);
/* Gives whether some form has too few sums to be worth a task. The items must then be found again. */
bool gt_reject_rare_pairwise_forms(gt_lifter *l);
/* Writes the task for sums of one form, and gives the first of their offsets. */
int32_t gt_write_pairwise(gt_lifter *l, gt_item *const *items, int32_t count);

/* Writes those of a level's sums that are matrix products as one task, and gives each its offset. Moves them
 * to the front, and gives how many they are. */
int32_t gt_write_batched_gemm(gt_lifter *l, gt_item **sums, int32_t count);

/* Writes gathers for lookups that are all batch-invariant or all not, and gives each its offset. Their
 * indices and items must have theirs. */
void gt_write_lookups(gt_lifter *l, const gt_node *lookups, int32_t count, bool invariant);

/* Likewise for batch sums. */
void gt_write_batch_sums(gt_lifter *l, const gt_node *sums, int32_t count);
/* Gives each batch-invariant value an activation in which all rows hold it, and gives the first. */
int32_t gt_write_broadcast(gt_lifter *l, const gt_ints *offsets);
/* Turns nodes into their offsets in the parameters, or else in the activations, where batch-invariant ones
 * are broadcast. */
void gt_find_offsets(gt_lifter *l, int32_t *nodes, int32_t count, bool invariant);

/* The slot of the constant 0 that the node is, or that it weighs if such terms are skipped; or GT_NONE. */
int32_t gt_zero_slot_in(const gt_lifter *l, gt_node node);
/* Given the marks of what varies, marks the empty units too, and all that reads them. */
void gt_mark_empty_units(gt_lifter *l, gt_order order);

/* Gives each item its depth and stage. `owners` has each node's item, counted from 1. */
void gt_find_levels(gt_lifter *l, const int32_t *owners);

/* From the items, in the order of their levels. */
gt_padding gt_choose_padding(const gt_lifter *l, gt_item *const *items, int32_t count);

/* The first of consecutive offsets that hold the values of these, with zeros for GT_NONE. */
int32_t gt_pack_offsets(gt_lifter *l, const int32_t *offsets, int32_t count);
/* After the last GEMM. */
void gt_place_shared_matrices(gt_lifter *l);
/* Fills the packs, after all forward tasks. Offsets in the parameters may change; those that the lifter has
 * go stale. */
gt_status gt_lay_out_parameters(gt_lifter *l, gt_error *err);

/* For each sum, the offset in the parameters of all its biases together, or GT_NONE. In the arena. */
int32_t *gt_merge_biases(gt_lifter *l, gt_item *const *items, int32_t count);

/* Keeps each unit of a dynamic layer out of the sums that read it. */
void gt_mark_dynamic_units(gt_lifter *l);
/* Writes the dynamic layers among a level's contractions, and takes their terms off `dot_terms`. Moves their
 * units to the front, and gives how many they are. */
int32_t gt_write_dynamic_layers(gt_lifter *l, gt_item **items, int32_t count);

/* Writes the tasks for one level's contractions and gives each its offset. */
void gt_write_contractions(gt_lifter *l, gt_item *const *items, int32_t count);

/* Adds a node, and all that it needs and that has no offset yet, to the batch. Gives its offset.
 * Nothing else may reserve values or write tasks until the batch is flushed. */
int32_t gt_batch_node(gt_lifter *l, gt_node node, bool invariant);
void gt_flush_batch(gt_lifter *l);
/* The scalar engine: writes each node as it is, and each root's activation. */
void gt_write_by_node(gt_lifter *l, const gt_node *roots, int32_t count, int32_t *offsets);

/* Gives the leaves their offsets, of which it gives the first. Writes no task for no columns. */
int32_t gt_write_load(gt_lifter *l, const gt_nodes *leaves, gt_load load);

/* Writes the forward tasks, and each root's activation. Inputs and targets must have their offsets. */
void gt_lift(gt_lifter *l, const gt_node *roots, int32_t count, int32_t *offsets);
#endif

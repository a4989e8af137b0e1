/* lifter.h: shared by the files that turn a graph into forward tasks.
 *
 * items.c condenses the nodes into items: the values that get memory. lift.c takes them level by
 * level, handing weighted sums to contraction.c and whatever is too narrow to by_node.c. */
#ifndef GT_LIFTER_H
#define GT_LIFTER_H
#include "plan/writer.h"

/* A reference is a place, GT_NONE, or (below that) a node whose place is not known yet. */
static inline int32_t gt_reference_to(gt_node node) {
    return -2 - node;
}

/* weight * source. Without a source it is a bias; without a weight, the source alone. */
typedef struct {
    int32_t weight, source;
} gt_term;

typedef enum {
    GT_ITEM_CONTRACTION, /* a sum with uniform weights */
    GT_ITEM_SUM,         /* any other long sum; its weights are like its sources */
    GT_ITEM_MAX,
    GT_ITEM_MIN,
    GT_ITEM_MAP,
    GT_ITEM_NODE /* a single uniform node */
} gt_item_kind;

typedef struct {
    gt_node node;
    gt_item_kind kind;
    int32_t first, count; /* its terms; a map's operands are the sources of these */
    int32_t nodes;        /* how many it stands for */
    int32_t depth, stage; /* contractions on the longest path to it, and items since the last */
    int32_t expression;
    bool uniform, under_select, may_share_weights;
    bool is_idle; /* a contraction that has lost all its weighted terms */
    bool hidden;  /* read only through branches of selects, so it may be NaN in a sound model */
} gt_item;

/* When a whole level runs as one product, with zeros for the weights that it lacks. */
typedef enum {
    GT_PAD_RARELY,  /* as any other product would */
    GT_PAD_BY_COST, /* if that is cheaper than a sparse step */
    GT_PAD_ALWAYS   /* only in CUDA's training of a small model */
} gt_padding;

/* A pack of weights, as lines of `length` that start `pitch` apart. */
typedef struct {
    int32_t pack, lines, length, pitch;
} gt_matrix_pack;

/* Nodes on their way into one interpreted task. Their places are consecutive. */
typedef struct {
    gt_ints code, levels, stack;
    int32_t first_place, nodes;
    bool uniform;
} gt_node_batch;

typedef struct {
    gt_writer writer;
    gt_arena *arena;
    const gt_graph *graph;
    const gt_request *request;
    bool may_move_slots; /* and leave zeros out, since nothing reads them or their gradients from U */
    int32_t training_place;
    gt_ints flags;   /* training nodes with a place each after training_place, for their gradients */
    int32_t *places; /* by node: its place plus one, or 0 */
    uint8_t *marks;  /* by node; NULL when nothing is lifted and every node has a slot of V */
    GT_LIST(gt_item) items;
    GT_LIST(gt_term) terms;
    gt_node_batch batch;

    /* Kept from level to level by the search for dense products. */
    gt_ints source_numbers;
    gt_ints weight_readers;
    int32_t rows_seen;
    bool has_skips; /* some contraction weighs a value from before the one below it */
    gt_padding padding;
    gt_interner packs;
    gt_ints pack_places;
    GT_LIST(gt_matrix_pack) matrices; /* those whose weights have other readers */
    gt_ints cells;                    /* by such a weight's place: that in its first matrix, or 0 */
    bool *blanks;                     /* by column of x, once a product spans some that nothing reads */
} gt_lifter;

enum { GT_MARK_VARYING = 1, GT_MARK_READ = 8 };

static inline void gt_set_place(gt_lifter *l, gt_node node, int32_t place) {
    l->places[node] = place + 1;
}

static inline int32_t gt_place_of(const gt_lifter *l, gt_node node) {
    return l->places[node] - 1;
}

static inline int32_t gt_resolved(const gt_lifter *l, int32_t reference) {
    return reference < GT_NONE ? gt_place_of(l, -2 - reference) : reference;
}

static inline int32_t gt_flag_place(const gt_lifter *l, gt_node node) {
    int32_t low = 0, high = l->flags.count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (l->flags.at[middle] <= node)
            low = middle + 1;
        else
            high = middle;
    }
    return l->training_place + low;
}

/* A const or the training flag has its place in U from the start. */
static inline int32_t gt_refer(const gt_lifter *l, gt_node node) {
    gt_op op = gt_op_of(l->graph, node);
    return op == GT_OP_CONST      ? gt_leaf_number(l->graph, node)
           : op == GT_OP_TRAINING ? gt_flag_place(l, node)
                                  : gt_reference_to(node);
}

/* Fills marks, items and terms. Items come out with readers before what they read. */
void gt_find_items(gt_lifter *l, const gt_node *roots, int32_t count);

/* Given the marks of what varies, marks the idle units too, and all that reads them. */
void gt_mark_idle_units(gt_lifter *l, gt_order order);

/* Gives each item its depth and stage. `owners` has each node's item, counted from 1. */
void gt_find_levels(gt_lifter *l, const int32_t *owners);

/* From the items and their levels. */
gt_padding gt_choose_padding(const gt_lifter *l);

enum { GT_PACK_ALIGNMENT = 8 };

/* The first of consecutive places that hold the values of these, with zeros for GT_NONE. */
int32_t gt_pack_places(gt_lifter *l, const int32_t *places, int32_t count);
/* Fills the packs, after all forward tasks. Places in U may change; those that the lifter has go stale. */
gt_status gt_settle_packs(gt_lifter *l, gt_error *err);

/* Makes the forward tasks read and write U at moved[place]. */
void gt_renumber_uniforms(const gt_writer *w, const int32_t *moved);

/* For each sum, the place in U of all its biases together, or GT_NONE. In the arena. */
int32_t *gt_merge_biases(gt_lifter *l, gt_item *const *items, int32_t count);

/* Writes the tasks for one level's contractions and gives each its place. */
void gt_write_contractions(gt_lifter *l, gt_item *const *items, int32_t count);

/* Adds a node, and all that it needs and that has no place yet, to the batch. Gives its place.
 * Nothing else may take places or write tasks until the batch is flushed. */
int32_t gt_batch_node(gt_lifter *l, gt_node node, bool uniform);
void gt_flush_batch(gt_lifter *l);

/* Writes the forward tasks, and each root's slot of V. Inputs and targets must have their places. */
void gt_lift(gt_lifter *l, const gt_node *roots, int32_t count, int32_t *slots);
#endif

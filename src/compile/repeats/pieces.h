/* pieces.h: compiles a graph without unrolling its repeats.
 *
 * The nodes between two repeats, in a body or outside, are a piece. It is copied to a small graph and lifted
 * like any other (piece.c). plan.c does so from the last piece to the first, since only what is read may be
 * computed. write.c then goes forward, and widen.c writes each piece's tasks for many lanes at once: all the
 * instances of a map, or one step of a scan. The program has the same kinds of task as any other. */
#ifndef GT_PIECES_H
#define GT_PIECES_H
#include "compile/lift/lifter.h"
#include "graph/repeat.h"

/* How a value is needed: the lifter's GT_MARK_READ, GT_MARK_UNDER_SELECT and GT_MARK_EXPOSED, and this. */
enum { GT_MARK_GRADIENT = 1 };

/* What lifting made of a piece. Equal pieces, such as those of a model's blocks, share one. */
typedef struct {
    /* Its first task loads its inputs, from offset 0 on. Its batch-invariant values are its slots, its
     * literals, the training flag and, from `first_computed` on, what it computes. */
    gt_program program;
    int32_t first_computed;
    int32_t first_literal; /* among those of all pieces */
    int32_t *root_offsets;
    uint8_t *input_marks;
    bool *is_trained; /* by slot */
} gt_lifted_piece;

/* A sparse sum whose calls share their tables. Each copies these sources of the piece to a window. */
typedef struct {
    gt_ints sources;
    gt_spmm spmm;
} gt_shared_sum;

typedef struct {
    const gt_lifted_piece *lifted;
    gt_ints inputs, roots; /* nodes of the whole graph */
    gt_ints slots;         /* likewise */
    int32_t first_stream;
    /* Once it has been written: its tasks with the program's offsets for ranges of parameters, where its
     * batch-invariant results start, and the lanes that its roots last had. */
    gt_task *tasks;
    gt_shared_sum *shared_sums; /* by task */
    int32_t computed_base;
    int32_t *lanes;
} gt_piece;

typedef struct gt_region gt_region;

/* Instances whose results are needed alike share one region. */
typedef struct {
    gt_piece *piece; /* or else a repeat */
    int32_t repeat;
    GT_LIST(gt_region *) regions;
    int32_t *region_of; /* by instance, or GT_NONE for one that nothing needs */
} gt_region_part;

/* A body or the whole graph, for one way in which its results are needed. */
struct gt_region {
    GT_LIST(gt_region_part) parts; /* last first */
    uint8_t *result_marks, *argument_marks;
};

typedef struct {
    gt_arena *arena;
    const gt_graph *graph;
    const gt_request *request;
    bool *varies;     /* by node */
    uint8_t *marks;   /* by node, until its piece is lifted */
    gt_node *copies;  /* by node, while a piece is copied */
    bool *is_trained; /* by slot */
    GT_LIST(double) literals;
    GT_LIST(gt_lifted_piece *) lifted;
    gt_map lifted_by_hash;
    gt_region whole;
} gt_piece_plan;

/* Lifts all that the roots depend on. The last of them is the loss, if the request has one. */
gt_status gt_plan_pieces(gt_piece_plan *plan, const gt_node *roots, int32_t count, gt_error *err);
/* Writes the forward tasks, and each root's activation. The lifter must have the offsets of the inputs, the
 * targets and the training flag, which follows the plan's literals. */
void gt_write_pieces(const gt_piece_plan *plan, gt_lifter *l, const gt_node *roots, int32_t count,
                     int32_t *offsets);

/* The rest is for this folder. */

/* Fills in a piece that has its roots. It has the nodes from `first` up to `end` that vary, and its own copy
 * of all batch-invariant ones. It will be written for about this many lanes. */
gt_status gt_lift_piece(gt_piece_plan *plan, gt_piece *piece, gt_node first, gt_node end, int32_t lanes,
                        gt_error *err);

/* The activations of one value. Lane t is at[t % count], so what is outside a body serves each instance. */
typedef struct {
    const int32_t *at;
    int32_t count;
} gt_lanes;

typedef struct {
    int32_t count;
    const int32_t *streams; /* by lane: from the random streams of the piece to its own */
    int32_t first_literal, training_offset;
    int64_t calls; /* the steps of the scans around it */
} gt_widening;

/* Leaves the activations of its roots in the piece's `lanes`. */
void gt_write_piece(const gt_writer *w, gt_piece *piece, const gt_lanes *inputs, const gt_widening *widening);
#endif

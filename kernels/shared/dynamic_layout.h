/* dynamic_layout.h: the shared-memory SpMMs and SDDMMs of dynamic layers, which the card lays out itself
 * after each round. Each table has room for the worst case, so the launches stay the same. Compiled on both
 * sides. */
#ifndef GT_DYNAMIC_LAYOUT_H
#define GT_DYNAMIC_LAYOUT_H

/* A row of an SpMM is shared by a power of two of threads, so that each has at most GT_USUAL_PIECE terms if a
 * warp allows that. A byte counts a piece's terms, which bounds what a pass may stage. */
enum {
    GT_USUAL_PIECE = 64,
    GT_MOST_WAY_BITS = 5,
    GT_MOST_STAGED = 255 << GT_MOST_WAY_BITS,
    GT_MOST_RECORDS = 64
};

/* A layer that is a sparse sum. */
typedef struct {
    int first_edge, count, inputs, units;
    int first_term, first_row; /* among the edges and the rows of all such layers */
} gt_dynamic_sum;

/* One of its tasks: the sum, its transpose or its gradient. Its rows read `ends` activations, a range in each
 * pass. Tables are in the launch tables. The gradients share theirs, each from its first slice and record on.
 */
typedef struct {
    int is_gradient, first_row, rows, ends, passes;
    int outs, biases; /* by row: its activation, and the offset of its bias or of that one's gradient */
    int staged, first_staged; /* a gradient's activations by end, and the first one's number among all */
    int first_slice, most_slices, first_record, most_records;
    int pieces; /* in the scratch, by slice and lane */

    /* What is written: */
    int bounds;               /* each pass's first slice, and the end of the last */
    int starts, owners, ways; /* from its first slice on */
    int offsets, values;      /* by term; `values` is what is packed, or a gradient's outs */
    int sources, factors;     /* a gradient's */
} gt_dynamic_side;

/* Has `count` terms, `stride` apart. One at `end` or later is a bias's gradient. */
typedef struct {
    int row, pass, first, stride, end, count;
} gt_dynamic_piece;

typedef struct {
    const gt_listed_edge *list;
    int edge_count, row_count, side_count, processors, to_gradients;
    int sums, sides, shares, grid;                      /* in the launch tables */
    int lengths, row_starts, arrivals, unsorted, terms; /* in the scratch */
} gt_dynamic_layout;
#endif

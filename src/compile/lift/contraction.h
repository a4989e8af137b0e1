/* contraction.h: the search for dense GEMMs among the weighted sums of one level.
 *
 * dot_products.c takes the large products that the graph stores as dots. Of the rest, shared_weights.c joins
 * rows that share weights into units, and buckets.c finds units that read the same sources. gemm.c writes
 * each bucket, whose weights layout/matrices.c places, and contraction.c all that is left as a sparse sum. A
 * GEMM only ever claims terms that it computes, so a poor match costs time, never a result. */
#ifndef GT_CONTRACTION_H
#define GT_CONTRACTION_H
#include "compile/lift/lifter.h"

/* One output of a GEMM: a row, or a row for each position of a convolution. Then each edge's
 * source is a column: an activation (or GT_NONE) for each position, numbered from first_column. */
typedef struct {
    gt_term *edges;
    int32_t edge_count, positions;
    int32_t first_row; /* in the level's `ordered_rows` */
    int32_t *terms;    /* edges x positions: the terms behind each edge; NULL for a single row */
} gt_unit;

typedef struct {
    gt_lifter *lifter;
    gt_item *const *rows;
    int32_t row_count;
    int32_t *biases;    /* by row; GT_NONE once a GEMM has it */
    int64_t open_terms; /* weighted, and not yet claimed */
    int32_t *ordered_rows;
    GT_LIST(gt_unit) units;
    gt_interner columns;
    int32_t first_column;
    gt_ints spare_rows, spare_offsets; /* GEMMs still to be added to rows */
} gt_level;

/* A claimed term has lost its source. */
static inline bool gt_is_open(gt_term term) {
    return term.source >= 0 && term.weight >= 0;
}

static inline int32_t gt_offset_of_row(const gt_level *level, int32_t row) {
    return row == GT_NONE ? GT_NONE : gt_offset_of(level->lifter, level->rows[row]->node);
}

/* Writes GEMMs for the large products among the level's dots, and claims those. */
void gt_write_dot_products(gt_level *level);

/* Fills the level's units, ordered_rows and columns. */
void gt_find_units(gt_level *level);

/* weights[m * source_count + k] is an offset in the parameters or GT_NONE. */
typedef struct {
    const int32_t *units, *sources, *weights;
    int32_t unit_count, source_count;
    int64_t terms;
    bool is_layer;         /* all of a level, at one position */
    const int32_t *biases; /* by unit, or NULL; gt_write_gemm finds them */
} gt_bucket;

/* The cost formula: whether this many terms run faster as a GEMM of `cells`, with zeros for the rest.
 * That may still need a gather; a whole level needs none, and leaves no sparse step behind. */
bool gt_is_worth_zeros(const gt_lifter *l, double terms, double cells, int32_t positions,
                       bool is_whole_level);

/* Whether the weights already lie in the parameters as a matrix, by rows or by columns. */
bool gt_find_matrix(const gt_bucket *bucket, gt_gemm *gemm);
/* How far apart the lines of a packed matrix start. */
int32_t gt_pitch_for(const gt_lifter *l, int32_t length, int32_t lines);
/* For the GEMM that is written next. With `may_share` the bucket may get the shape of a rectangle, with
 * GT_NONE for the units and sources that it lacks, and the task then gets its offsets from
 * gt_place_shared_matrices. */
void gt_place_weights(gt_lifter *l, gt_bucket *bucket, bool may_share, gt_task *task);

/* Claims the terms of each bucket that is worth a GEMM, and calls gt_write_gemm on it. */
void gt_find_buckets(gt_level *level);
void gt_write_gemm(gt_level *level, const gt_bucket *bucket);
#endif

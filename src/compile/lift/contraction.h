/* contraction.h: the search for dense GEMMs among the weighted sums of one level.
 *
 * dot_products.c takes the large products that the graph stores as dots. Of the rest, shared_weights.c joins
 * rows that share weights into units, buckets.c finds units that read the same sources unless whole_level.c
 * takes them all, and contraction.c writes those as GEMMs and all that is left as a sparse sum. A GEMM only
 * ever claims terms that it computes, so a poor match costs time, never a result. */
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
    bool is_one_layer;  /* as far as its wiring tells, so any small GEMMs in it are there by chance */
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

/* A zero for an absent weight makes a NaN of a source that is not finite. That is allowed only where it would
 * be noticed, and the run repeated by an exact program. */
static inline bool gt_forbids_padding(const gt_level *level, const gt_unit *unit) {
    if (level->lifter->request->is_exact)
        return true;
    for (int32_t p = 0; p < unit->positions; p++)
        if (level->rows[level->ordered_rows[unit->first_row + p]]->hidden)
            return true;
    return false;
}

static inline int32_t gt_offset_of_row(const gt_level *level, int32_t row) {
    return row == GT_NONE ? GT_NONE : gt_offset_of(level->lifter, level->rows[row]->node);
}

/* Writes GEMMs for the large products among the level's dots, and claims those. */
void gt_write_dot_products(gt_level *level);

/* Fills the level's units, ordered_rows and columns. */
void gt_find_units(gt_level *level);

/* Takes an edge's terms out of their rows, and gives how many they are. */
int32_t gt_claim_edge(gt_level *level, const gt_unit *unit, int32_t edge);

/* weights[m * source_count + k] is an offset in the parameters or GT_NONE. */
typedef struct {
    const int32_t *units, *sources, *weights;
    int32_t unit_count, source_count;
    int64_t terms;
    bool is_whole_level;
} gt_bucket;

/* The cost formula: whether this many terms run faster as a GEMM of `cells`, with zeros for the rest.
 * That may still need a gather; a whole level needs none, and leaves no sparse step behind. */
bool gt_is_worth_zeros(const gt_lifter *l, double terms, double cells, int32_t positions,
                       bool is_whole_level);

/* Writes all of a level as one GEMM, if it is what pruning leaves of one. */
bool gt_try_whole_level(gt_level *level);

/* How far apart the lines of a packed matrix start. */
int32_t gt_pitch_for(const gt_lifter *l, int32_t length, int32_t lines);
/* Offers a new pack to the GEMMs that follow. */
void gt_note_matrix(gt_lifter *l, gt_matrix_pack matrix);
/* Points the GEMM at such a pack, if it has the bucket's weights. The bucket then gets its shape, with
 * GT_NONE for the units and sources that it lacks, and has no weights. */
bool gt_try_sharing_matrix(gt_lifter *l, gt_bucket *bucket, gt_task *task);

/* Where the layers of an unedited recurrence meet on one level, each keeps its own GEMMs. Padding them into
 * one would copy their weights in every step. */
void gt_find_shared_matrices(gt_level *level);
/* Claims the terms of each bucket that is worth a GEMM, and calls gt_write_gemm on it. */
void gt_find_buckets(gt_level *level);
void gt_write_gemm(gt_level *level, const gt_bucket *bucket);
#endif

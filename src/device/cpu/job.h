/* job.h: what a CPU kernel is handed.
 *
 * The CPU keeps V in tiles. A tile holds `width` rows of every slot, where `width` is 1 or a whole
 * number of vectors. Rows past the batch's end are padding: they are computed like any others, and
 * cleared before anything adds over the rows. */
#ifndef GT_CPU_JOB_H
#define GT_CPU_JOB_H
#include <stdatomic.h>

#include "device/run.h"
#include "plan/program.h"

typedef struct {
    int32_t begin, end;
} gt_range;

enum { GT_WIDEST_TILE = 256 };

typedef enum {
    GT_ANY_SUM,
    GT_COPIES,    /* a gather: one entry a row, and no factor or bias */
    GT_LONG_ROWS, /* sources from a table, and uniform factors */
    GT_SHORT_ROWS /* the same, added to what is there, with too few entries a row for a loop over them */
} gt_sum_form;

/* A task with what the CPU works out about it once. */
typedef struct {
    const gt_task *task;
    gt_stage stage;
    bool waits;     /* for an earlier task of its stage */
    int32_t extent; /* how many independent results it has: units, lanes or rows of a sum */
    double cycles;  /* a rough cost, for each row unless it is uniform */

    gt_sum_form form;
    float *weights;            /* by entry, copied from U at every step; NULL if all are 1 */
    int32_t *targets;          /* GT_SHORT_ROWS: each entry's slot */
    _Atomic int64_t wild_step; /* the last gt_job.serial at which a weight was not finite */
} gt_cpu_task;

/* Which rows of the data a tile holds, kept from the load of x for that of y. */
typedef struct {
    int32_t tile; /* or -1 */
    int32_t rows[GT_WIDEST_TILE];
} gt_tile_rows;

/* Some of one task's results, for some tiles of one step. */
typedef struct {
    const gt_program *program;
    const gt_run *run;
    const gt_step *step;
    int64_t serial; /* counts the steps that the program has run */
    gt_cpu_task *prepared;
    const gt_task *task;
    gt_range part;    /* of the task's extent */
    gt_range columns; /* of an outer product */

    float *v, *u;
    size_t width, tile_floats;
    int32_t tile, tile_count; /* v is the first of them */

    /* Where a sum over the rows goes in place of U, by result. Each group of tiles has its own. */
    float *partial;
    bool adds_to_partial;
    size_t partial_floats;
    int32_t group_count;

    gt_tile_rows *data_rows;
    double *tile_losses;
    double *reference_scratch; /* two doubles a node and one a parameter */
} gt_job;

typedef void gt_cpu_kernel(const gt_job *job);

/* c (+)= bias + a b. Element (i, k) of a is a[i * a_row + k * a_step], and one of the two is 1.
 * b and c are row-major, and come `count` times, `jump` floats apart. */
typedef struct {
    const float *a, *b, *bias; /* bias has one number for each row of c, or is NULL */
    float *c;
    size_t a_row, a_step, b_pitch, c_pitch, jump;
    int32_t rows, depth, columns, count;
    bool accumulate;
} gt_matrix_product;

/* The kernels for one instruction set. */
typedef struct {
    const char *name;
    int32_t lanes, block_rows; /* of a vector, and of the block of a product that registers hold */
    gt_cpu_kernel *by_kind[GT_TASK_REFERENCE + 1];
    gt_cpu_kernel *pack_weights, *clear_padding, *add_partials;
    void (*multiply)(const gt_matrix_product *product);
} gt_cpu_kernels;

extern const gt_cpu_kernels gt_portable_kernels, gt_avx2_kernels, gt_avx512_kernels;

static inline float *gt_slot(const gt_job *job, int32_t slot) {
    return job->v + (size_t)slot * job->width;
}

static inline float *gt_slot_at(const gt_job *job, gt_index index, int32_t i) {
    return gt_slot(job, gt_at(job->program, index, i));
}

/* The place in the data's order of the tile's first row. */
static inline int32_t gt_first_row(const gt_job *job) {
    return job->step->first_row + job->tile * (int32_t)job->width;
}

/* The rows of the tile that are not padding. */
static inline size_t gt_real_rows(const gt_job *job) {
    return GT_MIN(job->width, (size_t)job->run->rows - (size_t)job->tile * job->width);
}

static inline gt_range gt_entries_of(const gt_job *job, gt_index start, int32_t r) {
    return (gt_range){gt_at(job->program, start, r), gt_at(job->program, start, r + 1)};
}

/* An outer product's results as they lie in U: a matrix of this many rows and columns. */
static inline int32_t gt_outer_rows(const gt_product *p) {
    return gt_weights_run_by_source(p) ? p->units : p->sources;
}

static inline int32_t gt_outer_columns(const gt_product *p) {
    return gt_weights_run_by_source(p) ? p->sources : p->units;
}

static inline size_t gt_outer_pitch(const gt_product *p) {
    return (size_t)(gt_weights_run_by_source(p) ? p->unit_stride : p->source_stride);
}

void gt_cpu_reference(const gt_job *job);

/* An op of one operand through the C library, for the arguments that the kernels' own functions do not take.
 */
float gt_library_value(gt_op op, float a);
float gt_library_adjoint(gt_op op, float gradient, float a);
#endif

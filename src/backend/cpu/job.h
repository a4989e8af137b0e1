/* job.h: what a CPU kernel is handed.
 *
 * The CPU keeps the activations in tiles. A tile holds `width` rows of every activation, where `width` is
 * most often 1 or a whole number of vectors. Rows past the batch's end are padding: they are computed like
 * any others, and cleared before anything adds over the rows. */
#ifndef GT_CPU_JOB_H
#define GT_CPU_JOB_H
#include <stdatomic.h>

#include "backend/cpu/qr.h"
#include "backend/run.h"
#include "ir/program.h"

typedef struct {
    int32_t begin, end;
} gt_range;

enum {
    GT_WIDEST_TILE = 256,
    GT_WIDE_MATRIX = 128, /* numbers between the weights of a unit, which the caches handle badly */
    GT_PART_GRAIN = 16    /* threads share most results out in such runs: a cache line */
};

typedef enum {
    GT_ANY_SPMM,
    GT_COPIES,    /* a gather: one entry a row, and no factor or bias */
    GT_PRODUCTS,  /* of activations alone, with no factor or a varying one in every entry */
    GT_LONG_ROWS, /* sources from a table, and batch-invariant factors */
    GT_SHORT_ROWS /* the same, added to what is there, with too few entries a row for a loop over them */
} gt_spmm_form;

/* A task with what the CPU works out about it once. */
typedef struct gt_cpu_task {
    const gt_task *task;
    gt_stage stage;
    bool waits;     /* for an earlier task of its stage */
    int32_t extent; /* how many independent results it has: units, lanes or rows of a sum */
    double cycles;  /* a rough cost, for each row unless it is batch-invariant */

    /* Weight-gradient GEMMs that add to one matrix, as in a recurrence, form a list. The first does the work
     * of all. */
    struct gt_cpu_task *next_joined;
    bool is_joined; /* to an earlier one */

    gt_spmm_form form;
    void *weights;      /* by entry, copied from the parameters at every step; NULL if all are 1 */
    const void *panels; /* of a GEMM: the `weights` of the first task with its matrix, or NULL */
    const struct gt_cpu_task *packer; /* of an SpMM: the first task with its tables, which has the weights */
    int32_t *targets;                 /* GT_SHORT_ROWS: each entry's activation */
    _Atomic int64_t wild_step;        /* the last gt_job.serial at which a weight was not finite */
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
    gt_range columns; /* of a GEMM: see gt_columns_of */

    void *activations, *parameters; /* in the program's dtype, as all numbers are */
    size_t width, tile_floats;
    int32_t tile, tile_count; /* `activations` is the first of them */

    /* Where a sum over the rows goes instead of the parameters, by result. Each group of tiles has its own.
     */
    void *partial;
    bool adds_to_partial;
    size_t partial_floats;
    int32_t group_count;

    gt_tile_rows *data_rows;
    double *tile_losses;
    double *reference_scratch;
} gt_job;

typedef void gt_cpu_kernel(const gt_job *job);

/* c (+)= bias + a b. Element (i, k) of a is a[i * a_row + k * a_step], and one of the two is 1.
 * b and c are row-major, and come `count` times, `jump` numbers apart. */
typedef struct {
    const void *a, *b, *bias; /* bias has one number for each row of c, or is NULL */
    void *c;
    size_t a_row, a_step, b_pitch, c_pitch, jump;
    int32_t rows, depth, columns, count;
    bool accumulate;
    const void *panels; /* a, if it has been packed: see gemm.h */
} gt_matrix_product;

/* The kernels for one instruction set and one dtype. */
typedef struct {
    const char *name;
    int32_t lanes, block_rows; /* of a vector, and of the block of a GEMM that registers hold */
    gt_cpu_kernel *by_kind[GT_TASK_REFERENCE + 1];
    gt_cpu_kernel *pack_weights, *pack_matrix, *clear_padding, *add_partials, *sum_batch;
    void (*multiply)(const gt_matrix_product *gemm);
    void (*join_rows)(const gt_qr_update *qr); /* NULL for floats */
} gt_cpu_kernels;

extern const gt_cpu_kernels gt_portable_kernels, gt_avx2_kernels, gt_avx512_kernels;
extern const gt_cpu_kernels gt_portable_double_kernels, gt_avx2_double_kernels, gt_avx512_double_kernels;

/* Where a value of the tile's first row lies among the tile's numbers. */
static inline int64_t gt_activation_index(const gt_job *job, int32_t offset) {
    return offset * (int64_t)job->width;
}

/* The position in the data's order of the tile's first row. */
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

/* A weight-gradient GEMM's results as they lie in the parameters: a matrix of this many rows and columns. */
static inline int32_t gt_weight_rows(const gt_gemm *p) {
    return gt_weights_run_by_source(p) ? p->units : p->sources;
}

static inline int32_t gt_weight_columns(const gt_gemm *p) {
    return gt_weights_run_by_source(p) ? p->sources : p->units;
}

/* A GEMM's results are a matrix, which threads may share either way. Its own columns are each position's
 * rows. */
static inline int32_t gt_columns_of(const gt_task *task, int32_t width) {
    return task->kind == GT_TASK_GEMM_GRADIENT ? gt_weight_columns(&task->gemm)
           : task->kind == GT_TASK_GEMM        ? task->gemm.positions * width
                                               : 0;
}

typedef enum { GT_UNPACKED, GT_IN_PANELS, GT_IN_STRIPS } gt_packing;

/* How a GEMM's weights are copied once a step, for tiles of this width. Strips are for transposed_gemm.h,
 * where a tenth of the lanes would be empty otherwise. A matrix whose lines run by source needs no panels. */
static inline gt_packing gt_packing_of(const gt_cpu_task *t, int32_t width, int32_t lanes) {
    const gt_gemm *p = &t->task->gemm;
    if (!t->panels || (width == 1 && p->weights >= 0))
        return GT_UNPACKED;
    if (p->in < 0)
        return GT_IN_PANELS;
    if (p->positions == 1 && 10 * (-width & (lanes - 1)) > width)
        return GT_IN_STRIPS;
    return p->unit_stride == 1 && p->source_stride >= GT_WIDE_MATRIX ? GT_IN_PANELS : GT_UNPACKED;
}

static inline size_t gt_weight_pitch(const gt_gemm *p) {
    return (size_t)(gt_weights_run_by_source(p) ? p->unit_stride : p->source_stride);
}

static inline void gt_report_bad_index(const gt_job *job) {
    gt_report *report = job->run->report.memory;
    if (__atomic_load_n(&report->failed_step, __ATOMIC_RELAXED) == 0)
        __atomic_store_n(&report->failed_step, job->step->number, __ATOMIC_RELAXED);
    if (__atomic_load_n(&report->bad_index_step, __ATOMIC_RELAXED) == 0)
        __atomic_store_n(&report->bad_index_step, job->step->number, __ATOMIC_RELAXED);
}

gt_cpu_kernel gt_cpu_reference;
size_t gt_cpu_reference_doubles(const gt_program *program);

/* An op of one operand through the C library, for the arguments that the kernels' own functions do not take.
 */
double gt_library_value(gt_op op, double a);
double gt_library_adjoint(gt_op op, double gradient, double a);
#endif

/* gemm_gradient.h: the gradients of dense weights. Both operands run along the depth, which is positions by
 * rows. A deep GEMM is made of dot products; a shallow one would spend its time adding up their
 * lanes, so it transposes one operand. */
#ifndef GT_CPU_GEMM_GRADIENT_H
#define GT_CPU_GEMM_GRADIENT_H
#include "backend/cpu/vector/gemm.h"

enum { DEEP = 256, DOT_DEPTH_BLOCK = 1024, DOT_ROW_BLOCK = 128, GRADIENT_BLOCK = 192 };

/* c[i][j] (+)= the sum over tiles of the dot product of left[i] and right[j]. */
typedef struct {
    const real *left, *right;
    real *c;
    size_t depth, c_pitch, tile_floats;
    int32_t rows, columns, tiles;
    bool accumulate;
} outer_product;

/* A block of `left` stays in the second-level cache while `right` goes by. */
static void gradient_by_dots(const outer_product *o) {
    for (size_t tile = 0; tile < (size_t)o->tiles; tile++)
        for (size_t k = 0; k < o->depth; k += DOT_DEPTH_BLOCK)
            for (int32_t row = 0; row < o->rows; row += DOT_ROW_BLOCK) {
                size_t at = tile * o->tile_floats + k;
                dot_product p = {o->left + at + (size_t)row * o->depth,
                                 o->right + at,
                                 o->c + (size_t)row * o->c_pitch,
                                 o->depth,
                                 o->depth,
                                 o->c_pitch,
                                 1,
                                 GT_MIN(o->depth - k, (size_t)DOT_DEPTH_BLOCK),
                                 .accumulate = o->accumulate || at > 0};
                multiply_by_dots(&p, GT_MIN(o->rows - row, DOT_ROW_BLOCK), o->columns);
            }
}

/* Each tile of each task is a run of the depth. These are as many as fill a strip: where their operands
 * start, from those of the first task's first tile. */
typedef struct {
    ptrdiff_t left[DEPTH_BLOCK / 2], right[DEPTH_BLOCK / 2];
    int32_t count;
} run_list;

/* `next` is where the next strip's runs start from. A share of them is asked for before each panel, since
 * asking for all at once would wait for the memory. */
static void multiply_and_fetch(strip_product p, int32_t rows, const real *next, const run_list *runs) {
    const int32_t lines = STRIP * p.depth / LINE_FLOATS + 1,
                  share = lines * runs->count * BLOCK_ROWS / rows + 1;
    for (int32_t run = 0, line = 0; rows > 0;
         rows -= BLOCK_ROWS, p.a += p.a_panel, p.c += BLOCK_ROWS * p.c_pitch) {
        for (int32_t i = 0; i < share && run < runs->count; i++) {
            __builtin_prefetch(next + runs->right[run] + line * LINE_FLOATS, 0, 2);
            line = line + 1 < lines ? line + 1 : 0;
            run += line == 0;
        }
        multiply_strip(&p, GT_MIN(rows, BLOCK_ROWS), STRIP);
    }
}

static void add_runs_by_strips(const outer_product *o, const run_list *runs, int32_t row, gt_range columns,
                               bool accumulate) {
    _Alignas(64) real strip[DEPTH_BLOCK * STRIP];
    strip_product p = {o->left + (size_t)row * o->depth,
                       strip,
                       .a_row = o->depth,
                       .a_step = 1,
                       .a_panel = BLOCK_ROWS * o->depth,
                       .a_runs = runs->left,
                       .b_pitch = STRIP,
                       .c_pitch = o->c_pitch,
                       .depth = (int32_t)o->depth,
                       .runs = runs->count,
                       .accumulate = accumulate};
    for (int32_t column = columns.begin; column < columns.end; column += STRIP) {
        int32_t count = GT_MIN(STRIP, columns.end - column);
        for (size_t run = 0; run < (size_t)runs->count; run++)
            transpose_into_strip(o->right + runs->right[run] + (size_t)column * o->depth, o->depth, o->depth,
                                 count, strip + run * o->depth * STRIP);
        p.c = o->c + (size_t)row * o->c_pitch + column;
        const int32_t rows = GT_MIN(GRADIENT_BLOCK, o->rows - row);
        if (runs->count > 1 && column + STRIP < columns.end)
            multiply_and_fetch(p, rows, o->right + (size_t)(column + STRIP) * o->depth, runs);
        else
            multiply_strip(&p, rows, count);
    }
}

/* Gives the product for another task that adds to the same weights. */
static outer_product joined_product(outer_product o, const gt_job *job, const gt_cpu_task *t) {
    const gt_gemm *first = &job->task->gemm, *p = &t->task->gemm;
    const ptrdiff_t in = gt_activation_index(job, p->in - first->in),
                    out = gt_activation_index(job, p->out - first->out);
    o.left += gt_weights_run_by_source(p) ? out : in;
    o.right += gt_weights_run_by_source(p) ? in : out;
    o.accumulate |= t != job->prepared;
    return o;
}

static void gradient_by_strips(const outer_product *o, const gt_job *job, int32_t row, gt_range columns) {
    const int32_t together = DEPTH_BLOCK / (int32_t)o->depth;
    bool accumulate = o->accumulate;
    run_list runs;
    runs.count = 0;
    for (const gt_cpu_task *t = job->prepared; t; t = t->next_joined) {
        const outer_product own = joined_product(*o, job, t);
        for (int32_t tile = 0; tile < o->tiles; tile++) {
            runs.left[runs.count] = own.left + (size_t)tile * o->tile_floats - o->left;
            runs.right[runs.count] = own.right + (size_t)tile * o->tile_floats - o->right;
            if (++runs.count < together && (tile + 1 < o->tiles || t->next_joined))
                continue;
            add_runs_by_strips(o, &runs, row, columns, accumulate);
            accumulate = true;
            runs.count = 0;
        }
    }
}

/* One row of the batch: each row of c is a multiple of `right`. */
static void gradient_of_vectors(const outer_product *o) {
    for (int32_t row = 0; row < o->rows; row++) {
        real *restrict c = o->c + (size_t)row * o->c_pitch;
        for (size_t tile = 0; tile < (size_t)o->tiles; tile++) {
            const real *right = o->right + tile * o->tile_floats,
                       factor = o->left[tile * o->tile_floats + row];
            bool accumulate = o->accumulate || tile > 0;
            for (int32_t j = 0, count = o->columns; j < count; j++)
                c[j] = fused(factor, right[j], accumulate ? c[j] : 0);
        }
    }
}

static void run_gemm_gradient(const gt_job *job) {
    const gt_gemm *p = &job->task->gemm;
    bool by_source = gt_weights_run_by_source(p);
    size_t depth = (size_t)p->positions * job->width,
           pitch = job->partial ? (size_t)gt_weight_columns(p) : gt_weight_pitch(p);
    real *results = (job->partial ? (real *)job->partial : parameters_of(job) + p->weights) +
                    (size_t)job->part.begin * pitch + job->columns.begin;
    bool accumulate = job->partial ? job->adds_to_partial : p->accumulate;
    if (p->in < 0) {
        gt_job tile = *job;
        for (int32_t i = 0; i < job->tile_count;
             i++, tile.activations = activations_of(&tile) + job->tile_floats)
            add_convolution_gradient(&tile, results, pitch, accumulate || i > 0);
        return;
    }
    outer_product o = {activation(job, by_source ? p->out : p->in) + (size_t)job->part.begin * depth,
                       activation(job, by_source ? p->in : p->out) + (size_t)job->columns.begin * depth,
                       results,
                       depth,
                       pitch,
                       job->tile_floats,
                       job->part.end - job->part.begin,
                       job->columns.end - job->columns.begin,
                       job->tile_count,
                       accumulate};
    if (depth == 1 || depth >= DEEP || gt_weight_columns(p) < LANES / 2 || gt_weight_rows(p) < 4) {
        for (const gt_cpu_task *t = job->prepared; t; t = t->next_joined) {
            const outer_product own = joined_product(o, job, t);
            (depth == 1 ? gradient_of_vectors : gradient_by_dots)(&own);
        }
        return;
    }
    for (int32_t row = 0; row < o.rows; row += GRADIENT_BLOCK)
        for (int32_t column = 0; column < o.columns; column += COLUMN_BLOCK)
            gradient_by_strips(&o, job, row, (gt_range){column, GT_MIN(column + COLUMN_BLOCK, o.columns)});
}
#endif

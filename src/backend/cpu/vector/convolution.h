/* convolution.h: GEMMs with patches. A column is one row of the batch at one position. The innermost loops
 * read a patch where it lies, and pass over its padding. In a tile of one row, vectors run along the
 * positions instead, so a few of those at a time are copied to the first-level cache. */
#ifndef GT_CPU_CONVOLUTION_H
#define GT_CPU_CONVOLUTION_H
#include "backend/cpu/vector/blocks.h"

enum { PATCH_FLOATS = (24 << 10) / sizeof(real) };

INLINE const int32_t *patch_at(const gt_job *job, size_t position) {
    return job->program->tables.at + job->task->convolution.patches.table +
           position * (size_t)job->task->gemm.sources;
}

/* In a tile of one row. Each of these entries gets `pitch` numbers of the room. */
static void gather_patches(const gt_job *job, gt_range entries, size_t first_position, size_t positions,
                           real *room, size_t pitch) {
    const real *tile = activations_of(job);
    for (size_t i = 0; i < positions; i++) {
        const int32_t *patch = patch_at(job, first_position + i);
        real *kept = room + i;
        for (int32_t k = entries.begin; k < entries.end; k++, kept += pitch)
            *kept = patch[k] < 0 ? 0 : tile[patch[k]];
    }
}

/* The job's units, some of their sources, and a strip from this column. */
INLINE strip_product convolution_product(const gt_job *job, gt_range sources, size_t column) {
    const gt_gemm *p = &job->task->gemm;
    const bool is_packed = gt_packing_of(job->prepared, (int32_t)job->width, LANES) == GT_IN_PANELS;
    const size_t pitch = (size_t)p->positions * job->width, first = (size_t)job->part.begin,
                 line = (size_t)(is_packed ? p->sources : p->unit_stride),
                 step = is_packed ? BLOCK_ROWS : (size_t)p->source_stride;
    const real *weights = is_packed ? job->prepared->panels : parameters_of(job) + p->weights;
    return (strip_product){weights + first * line + (size_t)sources.begin * step,
                           .bias = p->bias >= 0 && sources.begin == 0 ? parameters_of(job) + p->bias + first
                                                                      : NULL,
                           .c = activation(job, p->out) + first * pitch + column,
                           .a_row = is_packed ? 1 : line,
                           .a_step = step,
                           .a_panel = BLOCK_ROWS * line,
                           .c_pitch = pitch,
                           .depth = sources.end - sources.begin,
                           .runs = 1,
                           .accumulate = p->accumulate || sources.begin > 0};
}

static void convolve(const gt_job *job) {
    _Alignas(64) real room[PATCH_FLOATS];
    const int32_t all = job->task->gemm.sources, units = job->part.end - job->part.begin,
                  blocks = (all - 1) / (PATCH_FLOATS / STRIP) + 1, depth = (all - 1) / blocks + 1;
    const size_t width = job->width, end = (size_t)job->columns.end;
    for (size_t column = (size_t)job->columns.begin, count; column < end; column += count) {
        const size_t position = column / width, row = column % width;
        count = GT_MIN(width == 1 ? end - column : width - row, (size_t)STRIP);
        for (int32_t k = 0; k < all; k += depth) {
            const gt_range sources = {k, GT_MIN(k + depth, all)};
            strip_product product = convolution_product(job, sources, column);
            product.b = width == 1 ? room : activations_of(job) + row;
            product.b_pitch = width == 1 ? STRIP : width;
            if (width == 1) {
                gather_patches(job, sources, position, count, room, STRIP);
                multiply_strip(&product, units, (int32_t)count);
            } else {
                product.b_rows = patch_at(job, position) + k;
                multiply_indexed(&product, units, (int32_t)count);
            }
        }
    }
}

static void run_convolution(const gt_job *job) {
    gt_job tile = *job;
    for (int32_t i = 0; i < job->tile_count; i++, tile.activations = activations_of(&tile) + job->tile_floats)
        convolve(&tile);
}

/* These two get the product for all columns and for the sources from the first. */
static void add_gradient_in_place(const gt_job *job, dot_product product, int32_t units, gt_range sources) {
    enum { DEPTH = 2048 };
    const size_t all = product.depth, depth = DEPTH / job->width * job->width;
    product.b = activations_of(job);
    product.b_pitch = job->width;
    product.runs_pitch = (size_t)job->task->gemm.sources;
    product.runs_left = sources.end - sources.begin;
    for (size_t column = 0; column < all; column += depth, product.a += depth, product.accumulate = true) {
        product.depth = GT_MIN(all - column, depth);
        product.b_runs = patch_at(job, column / job->width) + sources.begin;
        multiply_indexed_by_dots(&product, units, sources.end - sources.begin);
    }
}

static void add_gradient_by_copies(const gt_job *job, dot_product product, int32_t units, gt_range sources) {
    enum { DEPTH = PATCH_FLOATS / DOT_COLUMNS / STRIP * STRIP };
    _Alignas(64) real room[PATCH_FLOATS];
    const size_t all = product.depth;
    real *results = product.c;
    product.b = room;
    product.b_pitch = DEPTH;
    for (size_t column = 0; column < all; column += DEPTH, product.a += DEPTH, product.accumulate = true)
        for (int32_t k = sources.begin; k < sources.end; k += DOT_COLUMNS) {
            const int32_t count = GT_MIN(DOT_COLUMNS, sources.end - k);
            product.depth = GT_MIN(all - column, (size_t)DEPTH);
            product.c = results + (size_t)(k - sources.begin) * product.c_step;
            gather_patches(job, (gt_range){k, k + count}, column, product.depth, room, DEPTH);
            multiply_by_dots(&product, units, count);
        }
}

/* `results` has a row of `pitch` for each of the job's part. */
static void add_convolution_gradient(const gt_job *job, real *results, size_t pitch, bool accumulate) {
    const gt_gemm *p = &job->task->gemm;
    const bool by_source = gt_weights_run_by_source(p);
    const gt_range units = by_source ? job->part : job->columns,
                   sources = by_source ? job->columns : job->part;
    const size_t all = (size_t)p->positions * job->width;
    const dot_product product = {activation(job, p->out) + (size_t)units.begin * all,
                                 .c = results,
                                 .a_pitch = all,
                                 .c_row = by_source ? pitch : 1,
                                 .c_step = by_source ? 1 : pitch,
                                 .depth = all,
                                 .accumulate = accumulate};
    (job->width > 1 ? add_gradient_in_place : add_gradient_by_copies)(job, product, units.end - units.begin,
                                                                      sources);
}
#endif

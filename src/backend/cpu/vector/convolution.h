/* convolution.h: GEMMs with patches. A column is one row of the batch at one position. In a tile of whole
 * strips, a strip has one position, so the innermost loops read the patch where it lies. Otherwise a few
 * columns at a time are copied to the first-level cache. */
#ifndef GT_CPU_CONVOLUTION_H
#define GT_CPU_CONVOLUTION_H
#include "backend/cpu/vector/blocks.h"

enum { PATCH_FLOATS = (24 << 10) / sizeof(real) };

/* Some entries of each position's patch, and some columns. In `room`, each entry has `pitch` numbers. */
typedef struct {
    gt_range entries;
    size_t first_column, columns, pitch;
    real *room;
} patch_block;

INLINE const int32_t *patch_of(const gt_job *job, size_t column) {
    return job->program->tables.at + job->task->convolution.patches.table +
           column / job->width * (size_t)job->task->gemm.sources;
}

INLINE void gather_entries(const gt_job *job, const patch_block *block, const int32_t *patch, size_t row,
                           real *kept, int lanes) {
    enum { AHEAD = 4 };
    const size_t width = job->width, pitch = block->pitch;
    const real *tile = activations_of(job) + row;
    for (int32_t k = block->entries.begin, end = block->entries.end; k < end; k++, kept += pitch) {
        const real *value = tile + (size_t)GT_MAX(patch[k], 0) * width;
        if (lanes == 1) {
            *kept = patch[k] < 0 ? 0 : *value;
        } else {
            __builtin_prefetch(value + AHEAD * width, 0, 2); /* the next positions most often lie there */
            store_up_to(kept, patch[k] < 0 ? splat(0) : load_up_to(value, lanes), lanes);
        }
    }
}

static void gather_patches(const gt_job *job, const patch_block *block) {
    const int32_t *patch = patch_of(job, block->first_column);
    for (size_t column = 0, row = block->first_column % job->width; column < block->columns;) {
        const int lanes = GT_MIN(lanes_from(row, job->width), lanes_from(column, block->columns));
        if (lanes == LANES)
            gather_entries(job, block, patch, row, block->room + column, LANES);
        else if (lanes == 1)
            gather_entries(job, block, patch, row, block->room + column, 1);
        else
            gather_entries(job, block, patch, row, block->room + column, lanes % LANES);
        column += (size_t)lanes;
        row += (size_t)lanes;
        patch += row == job->width ? job->task->gemm.sources : 0;
        row = row == job->width ? 0 : row;
    }
}

static void convolve(const gt_job *job) {
    _Alignas(64) real room[PATCH_FLOATS];
    const gt_gemm *p = &job->task->gemm;
    const size_t pitch = (size_t)p->positions * job->width, first = (size_t)job->part.begin;
    const real *panels = (const real *)job->prepared->panels + first * (size_t)p->sources;
    const int32_t units = job->part.end - job->part.begin,
                  blocks = (p->sources - 1) / (PATCH_FLOATS / STRIP) + 1,
                  depth = (p->sources - 1) / blocks + 1;
    for (size_t column = (size_t)job->columns.begin; column < (size_t)job->columns.end; column += STRIP)
        for (int32_t k = 0; k < p->sources; k += depth) {
            strip_product product = {panels + (size_t)k * BLOCK_ROWS,
                                     room,
                                     p->bias >= 0 && k == 0 ? parameters_of(job) + p->bias + first : NULL,
                                     activation(job, p->out) + first * pitch + column,
                                     .a_row = 1,
                                     .a_step = BLOCK_ROWS,
                                     .a_panel = BLOCK_ROWS * (size_t)p->sources,
                                     .b_pitch = STRIP,
                                     .c_pitch = pitch,
                                     .depth = GT_MIN(depth, p->sources - k),
                                     .runs = 1,
                                     .accumulate = p->accumulate || k > 0};
            if (job->width % STRIP == 0) {
                product.b = activations_of(job) + column % job->width;
                product.b_pitch = job->width;
                product.b_rows = patch_of(job, column) + k;
                multiply_indexed(&product, units);
            } else {
                const size_t columns = GT_MIN((size_t)job->columns.end - column, (size_t)STRIP);
                gather_patches(job, &(patch_block){{k, k + product.depth}, column, columns, STRIP, room});
                multiply_strip(&product, units, (int32_t)columns);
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
        product.b_runs = patch_of(job, column) + sources.begin;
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
            gather_patches(job, &(patch_block){{k, k + count}, column, product.depth, DEPTH, room});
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
    (job->width % LANES == 0 ? add_gradient_in_place
                             : add_gradient_by_copies)(job, product, units.end - units.begin, sources);
}
#endif

/* transposed_gemm.h: GEMMs whose vectors run along the units, for a tile whose rows would leave lanes empty.
 * The weights are packed in strips once a step, and each block of results is transposed on its way out. */
#ifndef GT_CPU_TRANSPOSED_GEMM_H
#define GT_CPU_TRANSPOSED_GEMM_H
#include "backend/cpu/vector/blocks.h"

/* Units past the last repeat it, or are zero. */
static void pack_strips(const gt_job *job) {
    const gt_gemm *p = &job->task->gemm;
    const size_t sources = (size_t)p->sources;
    for (int32_t m = job->part.begin; m < job->part.end; m += STRIP) {
        const real *from = parameters_of(job) + p->weights + (size_t)m * (size_t)p->unit_stride;
        const int32_t count = GT_MIN(STRIP, job->part.end - m);
        real *strip = (real *)job->prepared->weights + (size_t)m * sources;
        if (count < STRIP)
            memset(strip, 0, sources * STRIP * sizeof *strip);
        if (p->unit_stride != 1)
            transpose_into_strip(from, (size_t)p->unit_stride, sources, count, strip);
        for (size_t k = 0; p->unit_stride == 1 && k < sources; k++)
            copy_reals(strip + k * STRIP, from + k * (size_t)p->source_stride, (size_t)count);
    }
}

/* In blocks of nearly one size, since a small one would wait for its own additions. */
OUTLINE void multiply_rows_by_strip(const real *in, int32_t width, const real *strip, int32_t depth,
                                    real *sums) {
    for (int32_t row = 0, blocks = (width - 1) / MOST_ROWS + 1; blocks > 0; blocks--) {
        const strip_product p = {.b = strip,
                                 .c = sums,
                                 .a_row = 1,
                                 .a_step = (size_t)width,
                                 .b_pitch = STRIP,
                                 .c_pitch = STRIP,
                                 .depth = depth,
                                 .runs = 1};
        const int32_t rows = (width - row) / blocks;
        UNROLLED
        for (int count = 1; count <= MOST_ROWS; count++)
            if (rows == count)
                multiply_block(&p, in + row, row, count, 2, LANES, false);
        row += rows;
    }
}

/* Up to LANES units from m, whose sums are the first columns of a strip. */
INLINE void store_transposed(const gt_job *job, const real *sums, int32_t m, real *out, int lanes) {
    const gt_gemm *p = &job->task->gemm;
    const int count = GT_MIN(LANES, job->part.end - m);
    const vector bias = p->bias < 0 ? splat(0) : load_up_to(parameters_of(job) + p->bias + m, count);
    const size_t width = job->width;
    const bool accumulate = p->accumulate;
    vector square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = i < lanes ? load(sums + i * STRIP) + bias : bias;
    transpose(square);
    /* All loads come first, since one that overlaps the unused lanes of a store waits for it. */
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (accumulate && i < count)
            square[i] += load_up_to(out + (size_t)i * width, lanes);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < count)
            store_up_to(out + (size_t)i * width, square[i], lanes);
}

static void run_transposed_gemm(const gt_job *job) {
    _Alignas(64) real sums[GT_WIDEST_TILE * STRIP];
    const gt_gemm *p = &job->task->gemm;
    const size_t width = job->width;
    for (int32_t m = job->part.begin; m < job->part.end; m += STRIP)
        for (size_t tile = 0; tile < (size_t)job->tile_count; tile++) {
            real *out = activation(job, p->out + m) + tile * job->tile_floats;
            for (size_t i = 0; i < STRIP * width; i += LINE_FLOATS)
                __builtin_prefetch(out + i, 1);
            multiply_rows_by_strip(activation(job, p->in) + tile * job->tile_floats, (int32_t)width,
                                   (const real *)job->prepared->panels + (size_t)m * (size_t)p->sources,
                                   p->sources, sums);
            for (int32_t i = 0; i < GT_MIN(STRIP, job->part.end - m); i += LANES)
                for (size_t row = 0; row < width; row += LANES)
                    store_transposed(job, sums + row * STRIP + i, m + i, out + (size_t)i * width + row,
                                     lanes_from(row, width));
        }
}
#endif

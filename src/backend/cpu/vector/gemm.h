/* gemm.h: GEMMs, cut into blocks that stay in the caches. */
#ifndef GT_CPU_GEMM_H
#define GT_CPU_GEMM_H
#include "backend/cpu/vector/convolution.h"
#include "backend/cpu/vector/transposed_gemm.h"

enum {
    ROW_BLOCK = 96,
    COLUMN_BLOCK = 1024,
    FAR_APART = 128, /* floats: rows with such a pitch crowd into a few sets of the cache */
    WORTH_PACKING = 48
};

INLINE void add_row_multiples(strip_product *p, int32_t *left, int vectors) {
    for (; *left >= vectors * LANES; *left -= vectors * LANES) {
        multiply_block(p, p->a, 0, 1, vectors, LANES, false);
        p->b += vectors * LANES;
        p->c += vectors * LANES;
    }
}

/* With one column, vectors run along the matrix. */
static void multiply_vector(const gt_matrix_product *m, const real *b, real *c) {
    const real *bias = m->bias;
    for (int32_t i = 0; bias && i < m->rows; i++)
        c[i] = m->accumulate ? c[i] + bias[i] : bias[i];
    bool accumulate = m->accumulate || m->bias;
    if (m->a_step == 1) {
        multiply_by_dots(
            &(dot_product){m->a, b, c, m->a_row, 0, 1, 0, (size_t)m->depth, .accumulate = accumulate},
            m->rows, 1);
        return;
    }
    int32_t block = m->a_step > FAR_APART ? 16 : DEPTH_BLOCK; /* few enough streams to be prefetched */
    for (int32_t k = 0; k < m->depth; k += block) {
        strip_product p = {b + k,
                           (const real *)m->a + (size_t)k * m->a_step,
                           NULL,
                           c,
                           .a_step = 1,
                           .b_pitch = m->a_step,
                           .depth = GT_MIN(block, m->depth - k),
                           .runs = 1,
                           .accumulate = accumulate || k > 0};
        int32_t left = m->rows;
        add_row_multiples(&p, &left, MOST_VECTORS);
        add_row_multiples(&p, &left, 4);
        add_row_multiples(&p, &left, 2);
        multiply_strip(&p, 1, left);
    }
}

/* For an `a` whose rows are neighbours in memory. Puts each panel's numbers in the order of their use. */
static void pack_panels(strip_product *p, int32_t rows, real *restrict room) {
    enum { AHEAD = 8 };
    size_t panel = (size_t)p->depth * BLOCK_ROWS, step = p->a_step;
    for (int32_t k = 0; k < p->depth; k++) {
        const real *from = p->a + (size_t)k * step;
        real *to = room + k * BLOCK_ROWS;
        int32_t row = 0;
        for (; row + BLOCK_ROWS <= rows; row += BLOCK_ROWS, to += panel) {
            __builtin_prefetch(from + AHEAD * step + row);
            memcpy(to, from + row, BLOCK_ROWS * sizeof *to);
        }
        copy_reals(to, from + row, (size_t)(rows - row));
    }
    p->a = room;
    p->a_step = BLOCK_ROWS;
    p->a_panel = panel;
}

static void multiply_columns(strip_product p, int32_t rows, int32_t columns) {
    _Alignas(64) real room[DEPTH_BLOCK * STRIP];
    const real *b = p.b;
    size_t pitch = p.b_pitch;
    for (; columns > 0; columns -= STRIP, b += STRIP, p.c += STRIP) {
        bool packs = pitch > FAR_APART && rows > 2 * BLOCK_ROWS && columns >= STRIP;
        for (int32_t k = 0; packs && k < p.depth; k++) {
            const real *from = b + (size_t)k * pitch;
            store(room + k * STRIP, load(from));
            store(room + k * STRIP + LANES, load(from + LANES));
            __builtin_prefetch(from + 2 * STRIP, 0, 2);
        }
        p.b = packs ? room : b;
        p.b_pitch = packs ? STRIP : pitch;
        multiply_strip(&p, rows, GT_MIN(columns, STRIP));
    }
}

/* Rows from `row`, at most ROW_BLOCK, of the given columns of the given copies of b. */
static void multiply_rows(const gt_matrix_product *m, int32_t row, gt_range copies, gt_range columns) {
    _Alignas(64) real room[ROW_BLOCK * DEPTH_BLOCK];
    int32_t rows = GT_MIN(ROW_BLOCK, m->rows - row), width = columns.end - columns.begin;
    int32_t block = m->depth / ((m->depth - 1) / DEPTH_BLOCK + 1);
    block += block < DEPTH_BLOCK;
    for (int32_t k = 0, depth; k < m->depth; k += depth) {
        depth = GT_MIN(block, m->depth - k);
        strip_product p = {(const real *)m->a + (size_t)row * m->a_row + (size_t)k * m->a_step,
                           .bias = m->bias && k == 0 ? (const real *)m->bias + row : NULL,
                           .a_row = m->a_row,
                           .a_step = m->a_step,
                           .a_panel = BLOCK_ROWS * m->a_row,
                           .b_pitch = m->b_pitch,
                           .c_pitch = m->c_pitch,
                           .depth = depth,
                           .runs = 1,
                           .accumulate = m->accumulate || k > 0};
        if (m->panels) {
            p.a = (const real *)m->panels + (size_t)row * (size_t)m->depth + (size_t)k * BLOCK_ROWS;
            p.a_step = BLOCK_ROWS;
            p.a_panel = BLOCK_ROWS * (size_t)m->depth;
        } else if (m->a_row == 1 && m->a_step >= FAR_APART &&
                   ((copies.end - copies.begin) * width >= WORTH_PACKING || m->a_step > 2 * FAR_APART)) {
            pack_panels(&p, rows, room);
        }
        for (size_t copy = (size_t)copies.begin; copy < (size_t)copies.end; copy++) {
            p.b = (const real *)m->b + copy * m->jump + (size_t)k * m->b_pitch + columns.begin;
            p.c = (real *)m->c + copy * m->jump + (size_t)row * m->c_pitch + columns.begin;
            multiply_columns(p, rows, width);
        }
    }
}

static void multiply_matrices(const gt_matrix_product *m) {
    if (m->b_pitch == 1) {
        for (size_t copy = 0; copy < (size_t)m->count; copy++)
            multiply_vector(m, (const real *)m->b + copy * m->jump, (real *)m->c + copy * m->jump);
        return;
    }
    int32_t together = GT_MAX(COLUMN_BLOCK / m->columns, 1);
    for (gt_range copies = {0}; copies.end < m->count; copies.begin = copies.end) {
        copies.end += GT_MIN(together, m->count - copies.end);
        for (gt_range columns = {0}; columns.end < m->columns; columns.begin = columns.end) {
            columns.end += GT_MIN(COLUMN_BLOCK, m->columns - columns.end);
            for (int64_t row = 0; row < m->rows; row += ROW_BLOCK)
                multiply_rows(m, (int32_t)row, copies, columns);
        }
    }
}

/* For a convolution's weights that run by source, or that a table lists. Rows past the last repeat it. */
static void pack_filters(const gt_job *job) {
    const gt_gemm p = job->task->gemm;
    const real *parameters = parameters_of(job);
    real *restrict to = (real *)job->prepared->weights + (size_t)job->part.begin * (size_t)p.sources;
    for (int32_t m = job->part.begin; m < job->part.end; m += BLOCK_ROWS) {
        int32_t units[BLOCK_ROWS];
        for (int i = 0; i < BLOCK_ROWS; i++)
            units[i] = GT_MIN(m + i, p.units - 1);
        for (int32_t k = 0; k < p.sources; k++, to += BLOCK_ROWS) {
            UNROLLED
            for (int i = 0; i < BLOCK_ROWS; i++) {
                const int32_t at = p.weights < 0 ? gt_at(job->program, job->task->convolution.weights,
                                                         k * p.units + units[i])
                                                 : p.weights + k + units[i] * p.unit_stride;
                to[i] = p.weights < 0 && at < 0 ? 0 : parameters[at];
            }
        }
    }
}

/* Once a step, for a matrix that many tasks or positions read. */
static void pack_matrix(const gt_job *job) {
    const gt_gemm *p = &job->task->gemm;
    if (gt_packing_of(job->prepared, (int32_t)job->width, LANES) == GT_IN_STRIPS) {
        pack_strips(job);
        return;
    }
    if (p->weights < 0 || p->unit_stride != 1) {
        pack_filters(job);
        return;
    }
    for (int32_t row = job->part.begin; row < job->part.end; row += ROW_BLOCK)
        pack_panels(&(strip_product){parameters_of(job) + p->weights + row,
                                     .a_step = (size_t)p->source_stride, .depth = p->sources},
                    GT_MIN(ROW_BLOCK, job->part.end - row),
                    (real *)job->prepared->weights + (size_t)row * (size_t)p->sources);
}

static void run_gemm(const gt_job *job) {
    const gt_gemm *p = &job->task->gemm;
    const gt_packing packing = gt_packing_of(job->prepared, (int32_t)job->width, LANES);
    if (p->in < 0 || packing == GT_IN_STRIPS) {
        (p->in < 0 ? run_convolution : run_transposed_gemm)(job);
        return;
    }
    const real *panels = job->prepared->panels;
    size_t pitch = (size_t)p->positions * job->width, first = (size_t)job->part.begin;
    multiply_matrices(
        &(gt_matrix_product){.a = parameters_of(job) + p->weights + first * (size_t)p->unit_stride,
                             .b = activation(job, p->in) + job->columns.begin,
                             .bias = p->bias < 0 ? NULL : parameters_of(job) + p->bias + first,
                             .c = activation(job, p->out) + first * pitch + job->columns.begin,
                             .a_row = (size_t)p->unit_stride,
                             .a_step = (size_t)p->source_stride,
                             .b_pitch = pitch,
                             .c_pitch = pitch,
                             .jump = job->tile_floats,
                             .rows = job->part.end - job->part.begin,
                             .depth = p->sources,
                             .columns = job->columns.end - job->columns.begin,
                             .count = job->tile_count,
                             .accumulate = p->accumulate,
                             .panels = packing == GT_IN_PANELS ? panels + first * (size_t)p->sources : NULL});
}
#endif

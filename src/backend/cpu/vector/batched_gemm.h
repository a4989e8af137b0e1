/* batched_gemm.h: GEMMs of two varying matrices. A vector holds one element for many rows, so registers hold
 * a block of the result. The operands are first copied into panels: where they lie, the elements of a line
 * are often so far apart that they share a set of the cache. */
#ifndef GT_CPU_BATCHED_GEMM_H
#define GT_CPU_BATCHED_GEMM_H
#include "backend/cpu/vector/min_max.h"

enum {
    GEMM_ROWS = GT_BATCHED_BLOCK,
    GEMM_COLUMNS = VECTOR_BYTES == 64 ? 4 : 2,
    PANEL_DEPTH = 64, /* the bits of a word */
    PACKED_BANDS = 8
};

/* Some rows of A or columns of B, over some of the depth. Bit k of a word says that element k is there. */
typedef struct {
    vector elements[PANEL_DEPTH][GEMM_ROWS];
    uint64_t present[GEMM_ROWS], in_all, in_any;
} gemm_panel;

/* The same rows of the batch and the same part of the depth, in one of the task's products. */
typedef struct {
    const gt_job *job;
    int64_t batch;
    real *activations; /* from the first of the rows */
    int lanes;
    gt_range depth;
} gemm_slice;

/* A line past the matrix's end repeats the first. */
static void pack_lines(const gemm_slice *s, gt_index operand, int32_t lines, bool are_rows, int32_t first,
                       int count, gemm_panel *panel) {
    const size_t depth = (size_t)s->job->task->batched_gemm.depth, width = s->job->width,
                 step = are_rows ? 1 : (size_t)lines, length = (size_t)(s->depth.end - s->depth.begin);
    const int32_t *matrix =
        s->job->program->tables.at + operand.table + (size_t)s->batch * depth * (size_t)lines;
    const real *activations = s->activations;
    const int lanes = s->lanes;
    panel->in_all = UINT64_MAX;
    panel->in_any = 0;
    for (int i = 0; i < count; i++) {
        const int32_t *offset = matrix +
                                (size_t)(first + i < lines ? first + i : first) * (are_rows ? depth : 1) +
                                (size_t)s->depth.begin * step;
        uint64_t present = 0;
        for (size_t k = 0; k < length; k++, offset += step)
            if (*offset >= 0) {
                panel->elements[k][i] = load_rows(activations + (size_t)*offset * width, lanes);
                present |= (uint64_t)1 << k;
            }
        panel->present[i] = present;
        panel->in_all &= present;
        panel->in_any |= present;
    }
}

/* `are_all_there` is a constant. */
INLINE void add_products(const gemm_panel *a, const gemm_panel *b, int k, bool are_all_there,
                         vector totals[GEMM_ROWS][GEMM_COLUMNS]) {
    UNROLLED
    for (int i = 0; i < GEMM_ROWS; i++) {
        if (!are_all_there && !(a->present[i] >> k & 1))
            continue;
        UNROLLED
        for (int j = 0; j < GEMM_COLUMNS; j++)
            if (are_all_there || b->present[j] >> k & 1)
                totals[i][j] = multiply_add(a->elements[k][i], b->elements[k][j], totals[i][j]);
    }
}

static void multiply_gemm_block(const gemm_slice *s, const gemm_panel *a, const gemm_panel *b, int32_t top,
                                int32_t column) {
    const gt_batched_gemm *p = &s->job->task->batched_gemm;
    const int32_t *c = s->job->program->tables.at + p->c.table + (s->batch * p->m + top) * p->n + column;
    int32_t results[GEMM_ROWS][GEMM_COLUMNS], all = -1;
    UNROLLED
    for (int i = 0; i < GEMM_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < GEMM_COLUMNS; j++)
            all &= results[i][j] = top + i < p->m && column + j < p->n ? c[i * p->n + j] : -1;
    }
    if (all < 0)
        return;
    vector totals[GEMM_ROWS][GEMM_COLUMNS] = {0};
    const uint64_t whole = a->in_all & b->in_all;
    for (uint64_t left = whole; left; left &= left - 1)
        add_products(a, b, __builtin_ctzll(left), true, totals);
    for (uint64_t left = a->in_any & b->in_any & ~whole; left; left &= left - 1)
        add_products(a, b, __builtin_ctzll(left), false, totals);
    const bool accumulate = p->accumulate || s->depth.begin > 0;
    const size_t width = s->job->width;
    const int lanes = s->lanes;
    real *activations = s->activations;
    UNROLLED
    for (int i = 0; i < GEMM_ROWS; i++) {
        UNROLLED
        for (int j = 0; j < GEMM_COLUMNS; j++) {
            if (results[i][j] < 0)
                continue;
            real *out = activations + (size_t)results[i][j] * width;
            store_rows(out, accumulate ? load_rows(out, lanes) + totals[i][j] : totals[i][j], lanes);
        }
    }
}

/* A band is GEMM_ROWS rows of one matrix. */
static void multiply_bands(const gemm_slice *s, int32_t first_band, int32_t count) {
    const gt_batched_gemm *p = &s->job->task->batched_gemm;
    gemm_panel left[PACKED_BANDS], right;
    for (int32_t i = 0; i < count; i++)
        pack_lines(s, p->a, p->m, !p->a_is_transposed, (first_band + i) * GEMM_ROWS, GEMM_ROWS, &left[i]);
    for (int32_t column = 0; column < p->n; column += GEMM_COLUMNS) {
        pack_lines(s, p->b, p->n, p->b_is_transposed, column, GEMM_COLUMNS, &right);
        for (int32_t i = 0; i < count; i++)
            multiply_gemm_block(s, &left[i], &right, (first_band + i) * GEMM_ROWS, column);
    }
}

/* Its part is of the bands of all matrices. */
static void run_batched_gemm(const gt_job *job) {
    const gt_batched_gemm *p = &job->task->batched_gemm;
    const int32_t bands = (p->m + GEMM_ROWS - 1) / GEMM_ROWS;
    for (int32_t band = job->part.begin, count; band < job->part.end; band += count) {
        count = GT_MIN(GT_MIN(job->part.end - band, bands - band % bands), PACKED_BANDS);
        for (size_t row = 0; row < job->width; row += LANES)
            for (int32_t k = 0; k < p->depth; k += PANEL_DEPTH)
                multiply_bands(&(gemm_slice){job,
                                             band / bands,
                                             activations_of(job) + row,
                                             lanes_from(row, job->width),
                                             {k, GT_MIN(k + PANEL_DEPTH, p->depth)}},
                               band % bands, count);
    }
}
#endif

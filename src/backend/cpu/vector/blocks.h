/* blocks.h: the two innermost loops of dense GEMMs, each on a block of results held in registers. */
#ifndef GT_CPU_BLOCKS_H
#define GT_CPU_BLOCKS_H
#include "backend/cpu/vector/vector.h"

enum {
    STRIP = 2 * LANES, /* the columns of a block */
    MOST_VECTORS = 8,
    MOST_ROWS = VECTOR_BYTES == 64 ? 13 : BLOCK_ROWS, /* of a block, for the registers that there are */
    DEPTH_BLOCK = 256 /* a strip of b this deep stays in the first-level cache */
};

/* c (+)= bias + a b, by adding multiples of b's rows. a comes in panels of BLOCK_ROWS rows, and along
 * its depth in `runs` runs of `depth` numbers. */
typedef struct {
    const real *a, *b, *bias;
    real *c;
    size_t a_row, a_step, a_panel, b_pitch, c_pitch;
    const ptrdiff_t *a_runs; /* where each run starts in a panel; NULL for one run */
    int32_t depth, runs;
    bool accumulate;
    const int32_t
        *b_rows; /* NULL, or which row of b each step of the depth takes; it skips those that are none */
} strip_product;

/* `rows` and `vectors` are constants. The last vector may have fewer than LANES `lanes`. */
INLINE void add_multiples(vector sums[][MOST_VECTORS], const real *a, size_t a_row, const real *b, int rows,
                          int vectors, int lanes) {
    vector row[MOST_VECTORS];
    UNROLLED
    for (int j = 0; j < vectors; j++)
        row[j] = load_up_to(b + j * LANES, j + 1 < vectors ? LANES : lanes);
    UNROLLED
    for (int i = 0; i < rows; i++) {
        vector factor = splat(a[(size_t)i * a_row]);
        UNROLLED
        for (int j = 0; j < vectors; j++)
            sums[i][j] = multiply_add(factor, row[j], sums[i][j]);
    }
}

INLINE void add_runs(vector sums[][MOST_VECTORS], const strip_product *p, const real *panel, int rows,
                     int vectors, int lanes) {
    const real *b = p->b;
    size_t a_row = p->a_row, a_step = p->a_step, b_pitch = p->b_pitch;
    int32_t run = 0;
    do {
        const real *a = p->a_runs ? panel + p->a_runs[run] : panel;
        int32_t depth = p->depth;
        for (; rows == BLOCK_ROWS && vectors == 2 && depth >= 4; depth -= 4) {
            UNROLLED
            for (int k = 0; k < 4; k++, a += a_step, b += b_pitch)
                add_multiples(sums, a, a_row, b, rows, vectors, lanes);
        }
        for (; depth > 0; depth--, a += a_step, b += b_pitch)
            add_multiples(sums, a, a_row, b, rows, vectors, lanes);
    } while (++run < p->runs);
}

/* a is packed. The rows of b that later products take most often lie just after these. */
INLINE void add_indexed_rows(vector sums[][MOST_VECTORS], const strip_product *p, const real *a, int rows,
                             int vectors, int lanes, bool fetches) {
    enum { AHEAD = 3 };
    const size_t pitch = p->b_pitch;
    for (const int32_t *row = p->b_rows, *end = row + p->depth; row < end; row++, a += BLOCK_ROWS) {
        if (*row < 0)
            continue;
        const real *b = p->b + (size_t)*row * pitch;
        UNROLLED
        for (int i = 0; i < vectors * LANES; i += LINE_FLOATS)
            if (fetches)
                __builtin_prefetch(b + AHEAD * pitch + i, 0, 2);
        add_multiples(sums, a, 1, b, rows, vectors, lanes);
    }
}

INLINE void multiply_block(const strip_product *p, const real *panel, int32_t first_row, int rows,
                           int vectors, int lanes, bool is_indexed) {
    vector sums[MOST_ROWS][MOST_VECTORS];
    const size_t c_pitch = p->c_pitch;
    real *c = p->c + (size_t)first_row * c_pitch;
    UNROLLED
    for (int i = 0; i < rows; i++) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            sums[i][j] = splat(0);
            __builtin_prefetch(c + (size_t)i * c_pitch + j * LANES, 1); /* arrives while the sums are made */
        }
    }
    if (!is_indexed)
        add_runs(sums, p, panel, rows, vectors, lanes);
    else if (first_row == 0)
        add_indexed_rows(sums, p, panel, rows, vectors, lanes, true);
    else
        add_indexed_rows(sums, p, panel, rows, vectors, lanes, false);

    const real *bias = p->bias;
    bool accumulate = p->accumulate;
    UNROLLED
    for (int i = 0; i < rows; i++, c += c_pitch) {
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            const int count = j + 1 < vectors ? LANES : lanes;
            vector sum = bias ? sums[i][j] + bias[first_row + i] : sums[i][j];
            store_up_to(c + j * LANES, accumulate ? sum + load_up_to(c + j * LANES, count) : sum, count);
        }
    }
}

INLINE void multiply_panels(const strip_product *p, int32_t rows, int vectors, int lanes, bool is_indexed) {
    const real *panel = p->a;
    int32_t row = 0;
    for (; row + BLOCK_ROWS <= rows; row += BLOCK_ROWS, panel += p->a_panel)
        multiply_block(p, panel, row, BLOCK_ROWS, vectors, lanes, is_indexed);
    UNROLLED
    for (int count = 4; count > 0; count--)
        if (rows - row >= count) {
            multiply_block(p, panel, row, count, vectors, lanes, is_indexed);
            panel += (size_t)count * p->a_row;
            row += count;
        }
}

/* One of a's strides is 1. Knowing which takes the arithmetic on addresses out of the innermost loop. */
OUTLINE void multiply_across_rows(const strip_product *given, int32_t rows) {
    strip_product p = *given;
    p.a_row = 1;
    multiply_panels(&p, rows, 2, LANES, false);
}

OUTLINE void multiply_along_rows(const strip_product *given, int32_t rows) {
    strip_product p = *given;
    p.a_step = 1;
    multiply_panels(&p, rows, 2, LANES, false);
}

/* At most STRIP columns. */
OUTLINE void multiply_indexed(const strip_product *given, int32_t rows, int32_t columns) {
    const strip_product p = *given;
    if (columns == STRIP)
        multiply_panels(&p, rows, 2, LANES, true);
    else if (columns > LANES)
        multiply_panels(&p, rows, 2, columns % LANES, true);
    else if (columns == LANES)
        multiply_panels(&p, rows, 1, LANES, true);
    else
        multiply_panels(&p, rows, 1, columns % LANES, true);
}

OUTLINE void multiply_one_vector(const strip_product *p, int32_t rows) {
    multiply_panels(p, rows, 1, LANES, false);
}

OUTLINE void multiply_few_lanes(const strip_product *p, int32_t rows, int32_t columns) {
    multiply_panels(p, rows, 1, columns % LANES, false);
}

OUTLINE void multiply_short_strip(const strip_product *p, int32_t rows, int32_t columns) {
    multiply_panels(p, rows, 2, columns % LANES, false);
}

/* At most STRIP columns. */
static void multiply_strip(const strip_product *p, int32_t rows, int32_t columns) {
    if (columns == STRIP)
        (p->a_step == 1 ? multiply_along_rows : multiply_across_rows)(p, rows);
    else if (columns == LANES)
        multiply_one_vector(p, rows);
    else if (columns > 0)
        (columns > LANES ? multiply_short_strip : multiply_few_lanes)(p, rows, columns);
}

INLINE void transpose_square(const real *from, size_t pitch, int32_t count, real *strip, int lanes) {
    vector square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++)
        square[i] = load_up_to(from + (size_t)GT_MIN(i, count - 1) * pitch, lanes);
    transpose(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < lanes)
            store(strip + i * STRIP, square[i]);
}

/* Writes `count` runs of `depth` numbers, `pitch` apart, as the columns of a strip. */
static void transpose_into_strip(const real *from, size_t pitch, size_t depth, int32_t count, real *strip) {
    for (int32_t first = 0; first < count; first += LANES, from += LANES * pitch) {
        size_t k = 0;
        for (; k + LANES <= depth; k += LANES)
            transpose_square(from + k, pitch, count - first, strip + k * STRIP + first, LANES);
        if (k < depth)
            transpose_square(from + k, pitch, count - first, strip + k * STRIP + first, (int)(depth % LANES));
    }
}

/* c[i * c_row + j * c_step] (+)= the dot product of row i of a and row j of b. */
typedef struct {
    const real *a, *b;
    real *c;
    size_t a_pitch, b_pitch, c_row, c_step, depth;
    bool accumulate;
    /* For a caller that says b is indexed. Its rows then come in runs of b_pitch numbers: run r of row j is
     * at b + b_runs[r * runs_pitch + j] * b_pitch, or is zeros for none. */
    const int32_t *b_runs;
    size_t runs_pitch;
    int32_t runs_left; /* the rows of b that the table has, from the first of these */
} dot_product;

enum { DOT_ROWS = 4, DOT_COLUMNS = VECTOR_BYTES == 64 ? 6 : 3 }; /* AVX-512 has twice the registers */

INLINE void add_dot_terms(vector sums[][DOT_ROWS], const real *const *a, size_t a_at, const real *const *b,
                          size_t b_at, int columns, int lanes) {
    vector right[DOT_COLUMNS];
    UNROLLED
    for (int j = 0; j < columns; j++)
        right[j] = load_up_to(b[j] + b_at, lanes);
    UNROLLED
    for (int i = 0; i < DOT_ROWS; i++) {
        vector left = load_up_to(a[i] + a_at, lanes);
        UNROLLED
        for (int j = 0; j < columns; j++)
            sums[j][i] = multiply_add(left, right[j], sums[j][i]);
    }
}

/* In these two, each pass over some rows of b asks for one of the rows that come next. */
INLINE void add_indexed_terms(vector sums[][DOT_ROWS], const dot_product *p, const real *const *a,
                              int32_t first_column, int columns, int32_t pass) {
    static _Alignas(64) const real zeros[GT_WIDEST_TILE];
    const size_t run = p->b_pitch;
    const int32_t *runs = p->b_runs + first_column,
                  ahead = GT_MIN(columns + (pass * 3 + pass / 2) % columns, p->runs_left - first_column - 1);
    for (size_t k = 0; k < p->depth; k += run, runs += p->runs_pitch) {
        const real *b[DOT_COLUMNS], *later = p->b + (size_t)GT_MAX(runs[ahead], 0) * run;
        UNROLLED
        for (int j = 0; j < columns; j++)
            b[j] = runs[j] < 0 ? zeros : p->b + (size_t)runs[j] * run;
        size_t i = 0;
        for (; i + LANES <= run; i += LANES) {
            __builtin_prefetch(later + i, 0, 2);
            add_dot_terms(sums, a, k + i, b, i, columns, LANES);
            __asm__("" : "+r"(i)); /* unrolled, the loop would not fit the registers */
        }
        if (i < run)
            add_dot_terms(sums, a, k + i, b, i, columns, (int)(run % LANES));
    }
}

INLINE void add_plain_terms(vector sums[][DOT_ROWS], const dot_product *p, const real *const *a,
                            int32_t first_column, int columns, int32_t pass) {
    const real *b[DOT_COLUMNS],
        *later = p->b + (size_t)(first_column + columns + pass % columns) * p->b_pitch;
    UNROLLED
    for (int j = 0; j < columns; j++)
        b[j] = p->b + (size_t)(first_column + j) * p->b_pitch;
    size_t k = 0;
    for (; k + LANES <= p->depth; k += LANES) {
        if (columns == DOT_COLUMNS)
            __builtin_prefetch(later + k, 0, 2);
        add_dot_terms(sums, a, k, b, k, columns, LANES);
    }
    if (k < p->depth)
        add_dot_terms(sums, a, k, b, k, columns, (int)(p->depth % LANES));
}

/* `columns` and `is_indexed` are constants. */
INLINE void dot_columns(const dot_product *p, int32_t rows, int32_t first_column, int columns,
                        bool is_indexed) {
    for (int32_t row = 0; row < rows; row += DOT_ROWS) {
        const real *a[DOT_ROWS];
        vector sums[DOT_COLUMNS][DOT_ROWS];
        UNROLLED
        for (int i = 0; i < DOT_ROWS; i++) {
            a[i] = p->a + (size_t)GT_MIN(row + i, rows - 1) * p->a_pitch;
            UNROLLED
            for (int j = 0; j < columns; j++)
                sums[j][i] = splat(0);
        }
        if (is_indexed)
            add_indexed_terms(sums, p, a, first_column, columns, row / DOT_ROWS);
        else
            add_plain_terms(sums, p, a, first_column, columns, row / DOT_ROWS);
        UNROLLED
        for (int j = 0; j < columns; j++) {
            real totals[LANES], *c = p->c + (size_t)row * p->c_row + (size_t)(first_column + j) * p->c_step;
            store(totals, sum_each(sums[j], DOT_ROWS));
            for (int i = 0; i < DOT_ROWS && row + i < rows; i++, c += p->c_row)
                *c = p->accumulate ? *c + totals[i] : totals[i];
        }
    }
}

INLINE void dot_all_columns(const dot_product *p, int32_t rows, int32_t columns, bool is_indexed) {
    int32_t column = 0;
    for (; column + DOT_COLUMNS <= columns; column += DOT_COLUMNS)
        dot_columns(p, rows, column, DOT_COLUMNS, is_indexed);
    for (; column + 2 <= columns; column += 2)
        dot_columns(p, rows, column, 2, is_indexed);
    if (column < columns)
        dot_columns(p, rows, column, 1, is_indexed);
}

OUTLINE void multiply_by_dots(const dot_product *p, int32_t rows, int32_t columns) {
    dot_all_columns(p, rows, columns, false);
}

OUTLINE void multiply_indexed_by_dots(const dot_product *given, int32_t rows, int32_t columns) {
    dot_product p = *given;
    if (p.b_pitch == STRIP) { /* the usual tile, for which the addresses take no multiplication */
        p.b_pitch = STRIP;
        dot_all_columns(&p, rows, columns, true);
    } else {
        dot_all_columns(given, rows, columns, true);
    }
}
#endif

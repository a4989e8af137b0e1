/* qr.h: Householder's QR factorization of a narrow matrix, a block of rows at a time. */
#ifndef GT_CPU_VECTOR_QR_H
#define GT_CPU_VECTOR_QR_H
#include "backend/cpu/vector/vector.h"

#ifdef GT_IN_DOUBLES
/* Lays the rows out in the room by columns, which zeros fill up to whole vectors. Gives their length. */
static int32_t transpose_rows(const gt_qr_update *qr) {
    const int32_t count = qr->count, width = qr->width, length = (count + LANES - 1) / LANES * LANES;
    for (int32_t column = 0; column < width; column += LANES)
        for (int32_t row = 0; row < count; row += LANES) {
            const double *in = qr->rows + row * qr->pitch + column;
            double *out = qr->room + column * length + row;
            vector square[LANES];
            UNROLLED
            for (int i = 0; i < LANES; i++)
                square[i] = row + i < count ? load_up_to(in + i * qr->pitch, width - column) : splat(0);
            transpose(square);
            UNROLLED
            for (int i = 0; i < LANES; i++)
                if (column + i < width)
                    store(out + i * length, square[i]);
        }
    return length;
}

INLINE double column_product(const double *a, const double *b, int32_t count) {
    vector even = {0}, odd = {0};
    int32_t i = 0;
    for (; i + 2 * LANES <= count; i += 2 * LANES) {
        even = multiply_add(load(a + i), load(b + i), even);
        odd = multiply_add(load(a + i + LANES), load(b + i + LANES), odd);
    }
    even = (i < count ? multiply_add(load(a + i), load(b + i), even) : even) + odd;
    return sum_each(&even, 1)[0];
}

/* Scales a column and its head by a power of two that brings them near 1, and gives that. */
OUTLINE double normalize_column(double *head, double *column, int32_t count) {
    double largest = fabs(*head);
    for (int32_t i = 0; i < count; i++)
        largest = GT_MAX(largest, fabs(column[i]));
    const double scale = largest > 0 && isfinite(largest) ? ldexp(1.0, -ilogb(GT_MAX(largest, DBL_MIN))) : 1;
    for (int32_t i = 0; i < count; i++)
        column[i] *= scale;
    *head *= scale;
    return scale;
}

/* Each reflection moves a column of the rows into its head, which is the triangle's diagonal entry. */
static void join_rows(const gt_qr_update *qr) {
    const double safe = 0x1p300; /* sums of squares within this factor of 1 lose nothing to their range */
    const int32_t count = transpose_rows(qr), width = qr->width;
    for (int32_t j = 0; j < width; j++) {
        double *column = qr->room + j * count, *line = qr->triangle + j;
        double head = line[j * width], squares = column_product(column, column, count), scale = 1;
        if (!(squares > 1 / safe && squares + head * head < safe)) {
            scale = normalize_column(&head, column, count);
            squares = column_product(column, column, count);
        }
        if (squares == 0)
            continue;
        const double reflected = -copysign(sqrt(head * head + squares), head), top = head - reflected,
                     factor = 1 / (reflected * top);
        line[j * width] = reflected / scale;
        for (int32_t k = j + 1; k < width; k++) {
            double *other = qr->room + k * count;
            const double share = factor * (top * line[k * width] + column_product(column, other, count));
            line[k * width] += share * top;
            for (int32_t i = 0; i < count; i += LANES)
                store(other + i, multiply_add(splat(share), load(column + i), load(other + i)));
        }
    }
}
#else
#define join_rows NULL
#endif
#endif

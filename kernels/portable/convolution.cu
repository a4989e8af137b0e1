/* convolution.cu: GEMMs with few weights and many rows or positions, and weight gradients that add over many
 * positions or calls. tasks.h and launches.h have the contracts. A thread takes `width` neighbouring rows, a
 * constant that is 4 or 1, straight from memory: the positions of a block overlap, so its cache has most. */

GT_INLINE void gt_read_rows(const gt_threads *t, int offset, int row, int width, gt_real *values) {
    GT_GLOBAL const gt_real *from = &GT_ACTIVATION(t, max(offset, 0), row);
    if (width == 1) {
        values[0] = offset < 0 ? 0 : *from;
        return;
    }
    gt_real4 four = {0, 0, 0, 0};
    if (offset >= 0)
        four = *(GT_GLOBAL const gt_real4 *)from;
    values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
}

enum { GT_STAGED_SOURCES = 256, GT_CONVOLUTION_SHARED = GT_STAGED_SOURCES * (GT_CONVOLUTION_UNITS + 4) };

GT_INLINE void gt_stage_weights(const gt_threads *t, gt_convolution c, int first_unit, int first_source,
                                GT_LOCAL gt_real *stage) {
    const gt_gemm p = c.gemm;
    const int count = min(GT_STAGED_SOURCES, p.sources - first_source), padded = (count + 3) / 4 * 4;
    const int by_source = p.weights >= 0 && p.source_stride == 1;
    gt_real held[GT_CONVOLUTION_UNITS];
#pragma unroll
    for (int n = 0; n < GT_CONVOLUTION_UNITS; n++) {
        const int e = GT_THREAD + n * GT_BLOCK, k = by_source ? GT_THREAD : e / GT_CONVOLUTION_UNITS,
                  m = first_unit + (by_source ? n : e % GT_CONVOLUTION_UNITS);
        int offset = -1;
        if (k < count && m < p.units)
            offset = p.weights < 0 ? GT_AT(t, c.weights, (first_source + k) * p.units + m)
                                   : p.weights + (first_source + k) * p.source_stride + m * p.unit_stride;
        held[n] = offset < 0 ? 0 : t->parameters[offset];
    }
#pragma unroll
    for (int n = 0; n < GT_CONVOLUTION_UNITS; n++) {
        const int e = GT_THREAD + n * GT_BLOCK, k = by_source ? GT_THREAD : e / GT_CONVOLUTION_UNITS;
        if (k < padded)
            stage[k * (GT_CONVOLUTION_UNITS + 4) + (by_source ? n : e % GT_CONVOLUTION_UNITS)] = held[n];
    }
}

/* -1 from `end` on. */
GT_INLINE int gt_source_at(const gt_threads *t, gt_convolution c, int position, int source, int end) {
    return source >= end   ? -1
           : c.gemm.in < 0 ? t->tables[c.patches.table + (gt_size)position * c.gemm.sources + source]
                           : c.gemm.in + source * c.gemm.positions + position;
}

/* A thread has GT_CONVOLUTION_UNITS units of one position. The ways take turns at four sources each. */
GT_INLINE void gt_convolve(const gt_threads *t, gt_convolution c, int way_bits, int width,
                           GT_LOCAL gt_real *shared) {
    enum { UNITS = GT_CONVOLUTION_UNITS, TOGETHER = 4 };
    const gt_gemm p = c.gemm;
    const int vectors = t->rows / width, lanes = GT_BLOCK >> way_bits, way = GT_THREAD / lanes;
    const int groups = (p.units + UNITS - 1) / UNITS, first_unit = GT_BLOCK_NUMBER % groups * UNITS;
    const int column = GT_BLOCK_NUMBER / groups * lanes + GT_THREAD % lanes;
    const int position = min(column / vectors, p.positions - 1), row = column % vectors * width;

    gt_real totals[UNITS][4] = {{0}};
    for (int first = 0; first < p.sources; first += GT_STAGED_SOURCES) {
        const int count = min(GT_STAGED_SOURCES, p.sources - first), step = TOGETHER << way_bits;
        gt_real next[TOGETHER][4];
        int offsets[TOGETHER];
#pragma unroll
        for (int n = 0, k = TOGETHER * way; n < TOGETHER; n++, k++) {
            gt_read_rows(t, gt_source_at(t, c, position, first + k, first + count), row, width, next[n]);
            offsets[n] = gt_source_at(t, c, position, first + k + step, first + count);
        }
        gt_stage_weights(t, c, first_unit, first, shared);
        GT_BARRIER();
        for (int k = TOGETHER * way; k < count; k += step) {
#pragma unroll
            for (int n = 0; n < TOGETHER; n++) {
#pragma unroll
                for (int m = 0; m < UNITS; m += 4) {
                    const gt_real4 four = GT_LOAD4(shared + (k + n) * (UNITS + 4) + m);
                    const gt_real weights[4] = {four.x, four.y, four.z, four.w};
#pragma unroll
                    for (int e = 0; e < 4 * width; e++)
                        totals[m + e / width][e % width] += weights[e / width] * next[n][e % width];
                }
                gt_read_rows(t, offsets[n], row, width, next[n]);
                offsets[n] = gt_source_at(t, c, position, first + k + n + 2 * step, first + count);
            }
        }
        GT_BARRIER();
    }
#pragma unroll
    for (int first = 0; first < UNITS; first += 4) {
#pragma unroll
        for (int e = 0; e < 4 * width; e++)
            shared[(e / width * GT_BLOCK + GT_THREAD) * width + e % width] =
                totals[first + e / width][e % width];
        GT_BARRIER();
        for (int e = way; e < 4 * width; e += 1 << way_bits) { /* neighbours write neighbouring rows */
            const int m = first_unit + first + e / width, at = e % width * lanes + GT_THREAD % lanes;
            const gt_size place = (gt_size)(GT_BLOCK_NUMBER / groups) * lanes * width + at;
            gt_real total = 0;
            for (int other = 0; other < 1 << way_bits; other++)
                total += shared[(e / width * GT_BLOCK + other * lanes) * width + at];
            if (m >= p.units || place >= (gt_size)p.positions * t->rows)
                continue;
            GT_GLOBAL gt_real *out = &GT_ACTIVATION(t, p.out + m * p.positions, 0) + place;
            *out = total + (p.bias < 0 ? 0 : t->parameters[p.bias + m]) + (p.accumulate ? *out : 0);
        }
        GT_BARRIER();
    }
}

/* Where one position of one call has the sources of a warp's weights, and the gradients of its units. */
GT_INLINE void gt_find_operands(const gt_threads *t, const gt_long_gradient *g, int position,
                                int first_source, int *sources, int *gradient, int *stride) {
    const gt_gemm p = g->convolution.gemm;
    const gt_gradient_place place =
        ((GT_GLOBAL const gt_gradient_place *)(t->launch_tables + g->places))[position];
    *gradient = place.out, *stride = place.positions;
#pragma unroll
    for (int n = 0; n < GT_GRADIENT_SIDE; n++) {
        const int k = min(first_source + n, p.sources - 1);
        sources[n] = p.in < 0 ? t->tables[place.in + k] : place.in + k * place.positions;
    }
}

/* A warp has a square of weights, and its threads share the rows and positions of the block's part. */
GT_INLINE void gt_add_up_gradient(const gt_threads *t, const gt_long_gradient *g, int width,
                                  GT_LOCAL gt_real *shared) {
    enum { SIDE = GT_GRADIENT_SIDE, WARPS = GT_BLOCK / GT_WARP };
    const gt_gemm p = g->convolution.gemm;
    const int down = (p.units + SIDE - 1) / SIDE, squares = down * ((p.sources + SIDE - 1) / SIDE);
    const int blocks = (squares + WARPS - 1) / WARPS, part = GT_BLOCK_NUMBER / blocks,
              lane = GT_THREAD % GT_WARP;
    const int square = GT_BLOCK_NUMBER % blocks * WARPS + GT_THREAD / GT_WARP;
    const int first_unit = square % down * SIDE, first_source = square / down * SIDE;
    const int vectors = t->rows / width,
              end = square < squares ? min((part + 1) * g->part_columns, g->place_count * vectors) : 0;
    gt_real totals[SIDE][SIDE] = {{0}};
    int column = part * g->part_columns + lane, sources[SIDE], gradient = 0, stride = 0;
    if (column < end)
        gt_find_operands(t, g, column / vectors, first_source, sources, &gradient, &stride);
    while (column < end) {
        gt_real a[SIDE][4], b[SIDE][4];
#pragma unroll
        for (int n = 0; n < SIDE; n++) {
            gt_read_rows(t, gradient + min(first_unit + n, p.units - 1) * stride, column % vectors * width,
                         width, a[n]);
            gt_read_rows(t, sources[n], column % vectors * width, width, b[n]);
        }
        column += GT_WARP;
        gt_find_operands(t, g, min(column, end - 1) / vectors, first_source, sources, &gradient, &stride);
#pragma unroll
        for (int k = 0; k < SIDE; k++)
#pragma unroll
            for (int e = 0; e < SIDE * width; e++)
                totals[e % SIDE][k] += a[e % SIDE][e / SIDE] * b[k][e / SIDE];
    }
    GT_LOCAL gt_real *own = shared + GT_THREAD / GT_WARP * 2 * SIDE * (GT_WARP + 1);
    const int by_source = p.source_stride == 1 && p.unit_stride >= p.sources;
#pragma unroll
    for (int first = 0; first < SIDE; first += 2) {
#pragma unroll
        for (int e = 0; e < 2 * SIDE; e++)
            own[e * (GT_WARP + 1) + lane] = totals[first + e / SIDE][e % SIDE];
        GT_BARRIER();
        const int m = first_unit + first + lane / SIDE, k = first_source + lane % SIDE;
        if (lane < 2 * SIDE && square < squares && m < p.units && k < p.sources) {
            gt_real total = 0;
            for (int other = 0; other < GT_WARP; other++)
                total += own[lane * (GT_WARP + 1) + other];
            GT_GLOBAL gt_real *out = t->parameters + p.weights + k * p.source_stride + m * p.unit_stride;
            if (g->parts > 1)
                t->scratch[(gt_size)part * p.units * p.sources +
                           (by_source ? m * p.sources + k : k * p.units + m)] = total;
            else
                *out = p.accumulate ? *out + total : total;
        }
        GT_BARRIER();
    }
}

#define GT_NAME_WITH(prefix, width) prefix##width
#define GT_NAME_OF(prefix, width) GT_NAME_WITH(prefix, width)

GT_KERNEL GT_NAME_OF(gt_convolution_kernel_, GT_ROWS_A_THREAD)(GT_KERNEL_PARAMETERS,
                                                               gt_convolution convolution) {
    GT_SHARED gt_real shared[GT_CONVOLUTION_SHARED];
    GT_BEGIN(t);
    gt_convolve(&t, convolution, spread.way_bits, GT_ROWS_A_THREAD, shared);
}

GT_KERNEL GT_NAME_OF(gt_long_gradient_kernel_, GT_ROWS_A_THREAD)(GT_KERNEL_PARAMETERS,
                                                                 GT_BY_VALUE gt_long_gradient gradient) {
    GT_SHARED gt_real shared[GT_BLOCK / GT_WARP * 2 * GT_GRADIENT_SIDE * (GT_WARP + 1)];
    GT_BEGIN(t);
    gt_add_up_gradient(&t, &gradient, GT_ROWS_A_THREAD, shared);
}

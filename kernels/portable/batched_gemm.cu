/* batched_gemm.cu: GEMMs of two varying matrices. tasks.h has the contract. */

/* Of element (i, j) of a matrix of the size given, or -1 outside it. */
GT_INLINE int gt_matrix_offset(const gt_threads *t, gt_index matrices, int batch, int height, int width,
                               int is_transposed, int i, int j) {
    int cell = batch * height * width + (is_transposed ? j * height + i : i * width + j);
    return i < height && j < width ? t->tables[matrices.table + cell] : -1;
}

/* A thread takes a square of results of one row. The ways share the depth, and add up in order. */
GT_KERNEL gt_batched_gemm_kernel(GT_KERNEL_PARAMETERS, gt_batched_gemm p) {
    enum { SIDE = GT_BATCHED_BLOCK };
    GT_SHARED gt_real scratch[SIDE * SIDE][GT_BLOCK];
    GT_BEGIN(t);
    const int down = (p.m + SIDE - 1) / SIDE, across = (p.n + SIDE - 1) / SIDE;
    const gt_split split = gt_split_of(spread, p.batches * down * across);
    const int batch = split.item / (down * across), top = split.item / across % down * SIDE,
              left = split.item % across * SIDE;
    const int share = (p.depth + split.ways - 1) / split.ways, first = split.way * share;
    gt_real totals[SIDE][SIDE] = {{0}};
    int all = -1;
#pragma unroll
    for (int cell = 0; cell < SIDE * SIDE; cell++)
        all &= gt_matrix_offset(&t, p.c, batch, p.m, p.n, 0, top + cell / SIDE, left + cell % SIDE);
#pragma unroll 4
    for (int k = first; k < (all < 0 ? 0 : min(first + share, p.depth)); k++) {
        int a[SIDE], b[SIDE];
        gt_real of_a[SIDE], of_b[SIDE];
#pragma unroll
        for (int i = 0; i < SIDE; i++) {
            a[i] = gt_matrix_offset(&t, p.a, batch, p.m, p.depth, p.a_is_transposed, top + i, k);
            b[i] = gt_matrix_offset(&t, p.b, batch, p.depth, p.n, p.b_is_transposed, k, left + i);
            of_a[i] = GT_ACTIVATION(&t, max(a[i], 0), split.row);
            of_b[i] = GT_ACTIVATION(&t, max(b[i], 0), split.row);
        }
#pragma unroll
        for (int cell = 0; cell < SIDE * SIDE; cell++) {
            int i = cell / SIDE, j = cell % SIDE;
            totals[i][j] = (a[i] | b[j]) < 0 ? totals[i][j] : totals[i][j] + of_a[i] * of_b[j];
        }
    }
#pragma unroll
    for (int cell = 0; cell < SIDE * SIDE; cell++)
        scratch[cell][GT_THREAD] = totals[cell / SIDE][cell % SIDE];
    GT_BARRIER();
#pragma unroll 4
    for (int cell = split.way; cell < SIDE * SIDE; cell += split.ways) {
        const int result =
            gt_matrix_offset(&t, p.c, batch, p.m, p.n, 0, top + cell / SIDE, left + cell % SIDE);
        gt_real total = 0;
        for (int way = 0; way < split.ways; way++)
            total += scratch[cell][GT_THREAD + (way - split.way) * split.apart];
        if (result >= 0 && split.exists)
            GT_ACTIVATION(&t, result, split.row) =
                total + (p.accumulate ? GT_ACTIVATION(&t, result, split.row) : 0);
    }
}

/* batched_tiles.cu: batched GEMMs through shared memory, four rows at a time; see gt_batched_tiles. CUDA
 * only. src/backend/gpu/forms defines GT_SIDE: a thread has so many results each way, and a tile eight times
 * as many. Four threads work on the same results. In a large tile they have different rows, and in a small
 * one they share the depth. A masked element is copied as 0, so a result that is NaN is worked out again
 * without those. */

enum {
    GT_TILE_SIDE = 8 * GT_SIDE,
    GT_ROW_GROUPS = GT_SIDE == 4 ? 4 : 1,
    GT_TILE_DEPTH = GT_BATCHED_LINE / GT_ROW_GROUPS,
    GT_TILE_STAGE = 2 * GT_TILE_SIDE * GT_BATCHED_PITCH,
    GT_TILE_COPIES = 2 * GT_TILE_SIDE * GT_BATCHED_LINE / GT_BLOCK
};

/* Of an element of A's line, or with `which` of B's. */
GT_INLINE int gt_factor_offset(const gt_threads *t, const gt_batched_gemm &p, int batch, int which, int line,
                               int k) {
    const int lines = which ? p.n : p.m, by_depth = which ? p.b_is_transposed : !p.a_is_transposed;
    return line < lines ? t->tables[(which ? p.b : p.a).table + batch * lines * p.depth +
                                    (by_depth ? line * p.depth + k : k * lines + line)]
                        : -1;
}

GT_RARELY_CALLED float gt_masked_product(const float *row, int rows, const int *a, int a_step, const int *b,
                                         int b_step, int depth) {
    float total = 0;
    for (int k = 0; k < depth; k++, a += a_step, b += b_step)
        if ((*a | *b) >= 0)
            total += row[(gt_size)*a * rows] * row[(gt_size)*b * rows];
    return total;
}

GT_INLINE float gt_exact_result(const gt_threads *t, const gt_batched_gemm &p, int batch, int i, int j,
                                int row) {
    return gt_masked_product(
        t->activations + row, t->rows,
        t->tables + p.a.table + batch * p.m * p.depth + (p.a_is_transposed ? i : i * p.depth),
        p.a_is_transposed ? p.m : 1,
        t->tables + p.b.table + batch * p.n * p.depth + (p.b_is_transposed ? j * p.depth : j),
        p.b_is_transposed ? 1 : p.n, p.depth);
}

extern "C" __global__ __launch_bounds__(GT_BLOCK,
                                        2) void gt_batched_tiles_kernel(GT_KERNEL_PARAMETERS,
                                                                        GT_BY_VALUE gt_batched_tiles given) {
    enum { STAGES = GT_GEMM_STAGES, EARLY = GT_SIDE == 4 ? 1 : STAGES - 1, WARPS = GT_BLOCK / GT_WARP };
    extern __shared__ __align__(16) float4 stages[];
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const gt_batched_gemm &p = given.task;
    const gt_batched_tile tile =
        ((const gt_batched_tile *)(t.launch_tables + given.tiles))[GT_BLOCK_NUMBER / spread.row_blocks];
    const int first_row = GT_BLOCK_NUMBER % spread.row_blocks * 4 * GT_ROW_GROUPS, lane = GT_THREAD % GT_WARP,
              warp = GT_THREAD / GT_WARP, count = (tile.end - tile.begin + GT_TILE_DEPTH - 1) / GT_TILE_DEPTH;
    const int copied_row = first_row + lane % GT_ROW_GROUPS * 4;
    int offsets[EARLY][GT_TILE_COPIES];
    const auto look_up = [&](int number, int *found) {
        const int k = tile.begin + number * GT_TILE_DEPTH + lane / GT_ROW_GROUPS;
#pragma unroll
        for (int n = 0; n < GT_TILE_COPIES; n++) {
            const int which = n >= GT_TILE_COPIES / 2, line = warp + n % (GT_TILE_COPIES / 2) * WARPS;
            found[n] =
                k < tile.end && copied_row < t.rows
                    ? gt_factor_offset(&t, p, tile.batch, which, (which ? tile.left : tile.top) + line, k)
                    : -1;
        }
    };
#pragma unroll
    for (int number = 0; number < EARLY; number++)
        look_up(number, offsets[number]);
    GT_KEEP_ORDER(spread.is_independent);

    /* Neighbouring lanes read the same element, which halves the time of a read. */
    const int way = lane >> 2 & 3, across = (lane & 1) | (lane >> 3 & 2) | (warp & 1) << 2,
              down = (lane >> 1 & 1) | (warp & 6);
    float sums[GT_SIDE][GT_SIDE][4] = {};
#pragma unroll 1
    for (int next = 0, number = 1 - STAGES; number < count; next++, number++) {
        if (number >= 0)
            gt_await_copy_groups<STAGES - 2>();
#pragma unroll
        for (int n = 0; next < count && n < GT_TILE_COPIES; n++)
            gt_start_copy<4>((float *)(stages + next % STAGES * GT_TILE_STAGE +
                                       (warp + n * WARPS) * GT_BATCHED_PITCH + lane),
                             offsets[0][n] < 0 ? activations : &GT_ACTIVATION(&t, offsets[0][n], copied_row),
                             offsets[0][n] < 0 ? 0 : 4);
        gt_end_copy_group();
#pragma unroll
        for (int n = 0; n < (EARLY - 1) * GT_TILE_COPIES; n++)
            offsets[n / GT_TILE_COPIES][n % GT_TILE_COPIES] =
                offsets[n / GT_TILE_COPIES + 1][n % GT_TILE_COPIES];
        look_up(next + EARLY, offsets[EARLY - 1]);
        if (number < 0)
            continue;
        const float4 *a = stages + number % STAGES * GT_TILE_STAGE + down * GT_BATCHED_PITCH + way,
                     *b = a + (GT_TILE_SIDE + across - down) * GT_BATCHED_PITCH;
#pragma unroll(GT_BATCHED_LINE / 4 / GT_ROW_GROUPS)
        for (int at = 0; at < GT_BATCHED_LINE; at += 4) {
            float4 bs[GT_SIDE];
#pragma unroll
            for (int j = 0; j < GT_SIDE; j++)
                bs[j] = b[8 * j * GT_BATCHED_PITCH + at];
#pragma unroll
            for (int i = 0; i < GT_SIDE; i++) {
                const float4 own = a[8 * i * GT_BATCHED_PITCH + at];
#pragma unroll
                for (int j = 0; j < GT_SIDE; j++) {
                    float *sum = sums[i][j];
                    sum[0] += own.x * bs[j].x, sum[1] += own.y * bs[j].y, sum[2] += own.z * bs[j].z,
                        sum[3] += own.w * bs[j].w;
                }
            }
        }
    }
    const int row = first_row + way % GT_ROW_GROUPS * 4;
#pragma unroll
    for (int cell = 0; cell < GT_SIDE * GT_SIDE; cell++) {
        const int i = tile.top + down + 8 * (cell / GT_SIDE), j = tile.left + across + 8 * (cell % GT_SIDE);
        float *sum = sums[cell / GT_SIDE][cell % GT_SIDE];
#pragma unroll
        for (int e = 0; GT_ROW_GROUPS == 1 && e < 8; e++)
            sum[e % 4] += __shfl_xor_sync(~0U, sum[e % 4], 4 << e / 4);
        const bool is_own = i < p.m && j < p.n && row < t.rows && (GT_ROW_GROUPS > 1 || cell == way);
        const int offset = is_own ? tables[p.c.table + (tile.batch * p.m + i) * p.n + j] : -1;
        if (offset < 0)
            continue;
        float4 *out = (float4 *)&GT_ACTIVATION(&t, offset, row);
        const float4 before = p.accumulate ? *out : float4{};
#pragma unroll
        for (int e = 0; e < 4; e++)
            if (sum[e] != sum[e])
                sum[e] = gt_exact_result(&t, p, tile.batch, i, j, row + e);
        *out = make_float4(before.x + sum[0], before.y + sum[1], before.z + sum[2], before.w + sum[3]);
    }
}

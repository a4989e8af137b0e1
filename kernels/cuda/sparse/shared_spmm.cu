/* shared_spmm.cu: see gt_shared_spmm. CUDA only. Where a map follows, src/backend/gpu/codegen defines its
 * GT_FORMULA. */

/* The thread's own four rows come first: the later ones, for an odd thread. */
template <bool GUARDED> GT_INLINE void gt_add_staged(float totals[2][4], float4 weights, uint2 offsets) {
    const float factors[] = {weights.x, weights.y, weights.z, weights.w};
#pragma unroll
    for (int n = 0; n < 2 * GT_RECORD_TERMS; n++) {
        const float4 four = gt_staged_four(gt_stage, offsets, n / 2, (GT_THREAD + n) % 2);
        const float sources[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            totals[n % 2][i] +=
                GUARDED ? gt_value_SCALE(sources[i], factors[n / 2], 0) : sources[i] * factors[n / 2];
    }
}

/* Adds up the totals of each run of so many threads, a power of two. */
GT_INLINE void gt_add_ways(float totals[2][4], int ways) {
#pragma unroll 1
    for (int distance = ways / 2; distance > 0; distance /= 2)
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float first = __shfl_xor_sync(~0U, totals[0][i], distance),
                        second = __shfl_xor_sync(~0U, totals[1][i], distance);
            totals[0][i] += distance == 1 ? second : first;
            totals[1][i] += distance == 1 ? first : second;
        }
}

GT_INLINE void gt_read_rows(const gt_threads *t, float *values, int offset, int row) {
    const float *from = &GT_ACTIVATION(t, offset, row);
    const int last = t->rows - 1 - row;
    const float4 four =
        t->rows % 4 == 0 ? GT_LOAD4(from)
                         : make_float4(from[0], from[min(1, last)], from[min(2, last)], from[min(3, last)]);
    values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
}

GT_INLINE void gt_write_rows(const gt_threads *t, const float *values, int offset, int row) {
    float *to = &GT_ACTIVATION(t, offset, row);
    if (t->rows % 4 == 0)
        *(float4 *)to = make_float4(values[0], values[1], values[2], values[3]);
    else
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (row + i < t->rows)
                to[i] = values[i];
}

GT_INLINE void gt_finish_rows(const gt_threads *t, const gt_shared_spmm *spmm, float *totals,
                              const float *operands, int out, int row) {
    float before[4] = {};
    if (spmm->accumulate)
        gt_read_rows(t, before, out, row);
#pragma unroll
    for (int i = 0; i < 4; i++)
        totals[i] += before[i];
    if (!spmm->is_only_mapped)
        gt_write_rows(t, totals, out, row);
#ifdef GT_FORMULA
#pragma unroll
    for (int i = 0; i < 4; i++) {
        const float in[] = {GT_IS_ADJOINT ? operands[i] : totals[i], totals[i]};
        GT_FORMULA(in, &totals[i]);
    }
    gt_write_rows(t, totals, out + spmm->to_mapped, row);
#endif
}

/* A thread takes a result, and asks for each record while it adds the one before. The guard only matters
 * where a total is not a number. In the end a pair trades rows, so that it writes each result in one piece.
 */
extern "C" __global__
__launch_bounds__(GT_STAGED_THREADS) void gt_shared_spmm_kernel(GT_KERNEL_PARAMETERS,
                                                                GT_BY_VALUE gt_shared_spmm spmm) {
    const gt_staging *staging = &spmm.staging;
    gt_fill_spare_offsets(gt_stage);
    GT_BEGIN(t);
    const int odd = GT_THREAD % 2, lane = GT_THREAD % GT_WARP,
              row = GT_BLOCK_NUMBER / staging->parts * GT_STAGED_ROWS + 4 * odd;
    gt_start_staging(&t, gt_stage, staging->sources, 0, staging->count, row - 4 * odd);
    const int *starts = t.launch_tables + staging->starts, *owners = t.launch_tables + staging->owners;
    const float4 *weights = (const float4 *)(t.packed + spmm.values);
    const uint2 *offsets = (const uint2 *)(t.launch_tables + staging->offsets);
    const int slice_step = GT_STAGED_THREADS / GT_WARP * staging->parts;
    int slice = GT_THREAD / GT_WARP * staging->parts + GT_BLOCK_NUMBER % staging->parts;
#ifdef GT_IS_DYNAMIC
    const int slices = t.launch_tables[staging->sizes + 1];
    slice += t.launch_tables[staging->sizes];
#else
    const int slices = staging->slices;
#endif
    int next_first = starts[min(slice, slices)], next_end = starts[min(slice + 1, slices)];
    float4 next_weights = weights[min(next_first, spmm.records - 1) * GT_WARP + lane];
    uint2 next_offsets = offsets[min(next_first, spmm.records - 1) * GT_WARP + lane];
    gt_await_copies();

    for (; slice < slices; slice += slice_step) {
        const int first = next_first, end = next_end, out = owners[slice * GT_WARP + lane];
        const float bias = t.packed[spmm.values + (GT_RECORD_TERMS * spmm.records + slice) * GT_WARP + lane];
        next_first = starts[min(slice + slice_step, slices)];
        next_end = starts[min(slice + slice_step + 1, slices)];
#ifdef GT_IS_DYNAMIC
        const int ways = t.launch_tables[staging->ways + slice];
#endif
        float totals[2][4] = {}, operands[2][4] = {}, all = 0;
#pragma unroll 1
        for (int record = first; record < end; record++) {
            const float4 these_weights = next_weights;
            const uint2 these_offsets = next_offsets;
            const unsigned next =
                (record + 1 < end ? record + 1 : min(next_first, spmm.records - 1)) * GT_WARP + lane;
            next_weights = weights[next];
            next_offsets = offsets[next];
            gt_add_staged<false>(totals, these_weights, these_offsets);
        }
        const int outs[] = {__shfl_sync(~0U, out, 0, 2), __shfl_sync(~0U, out, 1, 2)};
#ifdef GT_FORMULA
#pragma unroll
        for (int n = 0; n < 2; n++)
            if (GT_IS_ADJOINT && outs[n] >= 0 && row < t.rows)
                gt_read_rows(&t, operands[n], outs[n] + spmm.to_operand, row);
#endif
#pragma unroll
        for (int i = 0; i < 8; i++)
            all += totals[i / 4][i % 4];
        if (spmm.guarded && isnan(all)) {
#pragma unroll
            for (int i = 0; i < 8; i++)
                totals[i / 4][i % 4] = 0;
#pragma unroll 1
            for (int record = first; record < end; record++)
                gt_add_staged<true>(totals, weights[record * GT_WARP + lane],
                                    offsets[record * GT_WARP + lane]);
        }
#ifdef GT_IS_DYNAMIC
        gt_add_ways(totals, ways);
#endif
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float own = totals[0][i] + bias, other = __shfl_xor_sync(~0U, totals[1][i] + bias, 1);
            totals[0][i] = odd ? other : own;
            totals[1][i] = odd ? own : other;
        }
#pragma unroll
        for (int n = 0; n < 2; n++)
            if (outs[n] >= 0 && row < t.rows)
                gt_finish_rows(&t, &spmm, totals[n], operands[n], outs[n], row);
    }
}

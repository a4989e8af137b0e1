/* staged_sum.cu: see gt_staged_sum. CUDA only. Where a map follows, src/codegen defines its GT_FORMULA. */

template <bool GUARDED> GT_INLINE void gt_add_staged(float *totals, float4 weights, uint2 places) {
    const float factors[] = {weights.x, weights.y, weights.z, weights.w};
#pragma unroll
    for (int n = 0; n < GT_RECORD_TERMS; n++) {
        const float4 four = gt_staged_four(gt_stage, places, n, GT_THREAD % 2);
        const float sources[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            totals[i] += GUARDED ? gt_value_SCALE(sources[i], factors[n], 0) : sources[i] * factors[n];
    }
}

GT_INLINE void gt_read_rows(const gt_team *t, float *values, int slot, int row) {
    const float *from = &GT_V(t, slot, row);
    const int last = t->rows - 1 - row;
    const float4 four =
        t->rows % 4 == 0 ? GT_LOAD4(from)
                         : make_float4(from[0], from[min(1, last)], from[min(2, last)], from[min(3, last)]);
    values[0] = four.x, values[1] = four.y, values[2] = four.z, values[3] = four.w;
}

GT_INLINE void gt_write_rows(const gt_team *t, const float *values, int slot, int row) {
    float *to = &GT_V(t, slot, row);
    if (t->rows % 4 == 0)
        *(float4 *)to = make_float4(values[0], values[1], values[2], values[3]);
    else
#pragma unroll
        for (int i = 0; i < 4; i++)
            if (row + i < t->rows)
                to[i] = values[i];
}

/* A pair of threads takes a result, four rows each. The guard only matters where a total is not a number. */
extern "C" __global__
__launch_bounds__(GT_STAGED_THREADS) void gt_staged_sum_kernel(GT_PARAMETERS, GT_BY_VALUE gt_staged_sum sum) {
    enum { WARPS = GT_STAGED_THREADS / GT_WARP, RESULTS = GT_WARP / 2 };
    const gt_staging *staging = &sum.staging;
    gt_fill_spare_places(gt_stage);
    GT_BEGIN(t);
    const int first_row = GT_BLOCK_NUMBER / staging->parts * GT_STAGED_ROWS,
              row = first_row + GT_THREAD % 2 * 4;
    gt_start_staging(&t, gt_stage, staging->slots, 0, staging->count, first_row);
    const int own = GT_THREAD % GT_WARP / 2, *starts = t.listing + staging->starts;
    const float4 *weights = (const float4 *)(t.packed + sum.values) + own;
    const uint2 *places = (const uint2 *)(t.listing + staging->places) + own;
    const float *biases = t.packed + sum.values + GT_RECORD_TERMS * RESULTS * starts[staging->slices];
    const int last_record = starts[staging->slices] - 1, slice_step = WARPS * staging->parts;
    int slice = GT_THREAD / GT_WARP * staging->parts + GT_BLOCK_NUMBER % staging->parts;
    int next_first = starts[min(slice, staging->slices)], next_end = starts[min(slice + 1, staging->slices)];
    const int *owners = t.listing + staging->owners + own;
    int next_out = owners[min(slice, staging->slices - 1) * RESULTS];
    /* Each record is asked for while the one before is added. */
    float4 next_weights = weights[min(next_first, last_record) * RESULTS];
    uint2 next_places = places[min(next_first, last_record) * RESULTS];
    gt_await_copies();

    for (; slice < staging->slices; slice += slice_step) {
        const int first = next_first, end = next_end, out = next_out;
        next_out = owners[min(slice + slice_step, staging->slices - 1) * RESULTS];
        const float bias = biases[slice * RESULTS + own];
        next_first = starts[min(slice + slice_step, staging->slices)];
        next_end = starts[min(slice + slice_step + 1, staging->slices)];
        float totals[4] = {}, before[4] = {};
#ifdef GT_FORMULA
        float operands[4] = {};
        if (GT_IS_ADJOINT && out >= 0 && row < t.rows)
            gt_read_rows(&t, operands, out + sum.to_operand, row);
#endif
#pragma unroll 1
        for (int record = first; record < end; record++) {
            const float4 these_weights = next_weights;
            const uint2 these_places = next_places;
            int next = record + 1;
            if (next == end)
                next = min(next_first, last_record);
            next_weights = weights[next * RESULTS];
            next_places = places[next * RESULTS];
            gt_add_staged<false>(totals, these_weights, these_places);
        }
        if (sum.guarded && isnan(totals[0] + totals[1] + totals[2] + totals[3])) {
            totals[0] = totals[1] = totals[2] = totals[3] = 0;
#pragma unroll 1
            for (int record = first; record < end; record++)
                gt_add_staged<true>(totals, weights[record * RESULTS], places[record * RESULTS]);
        }
        if (out < 0 || row >= t.rows)
            continue;
        if (sum.accumulate)
            gt_read_rows(&t, before, out, row);
#pragma unroll
        for (int i = 0; i < 4; i++)
            totals[i] += bias + before[i];
        gt_write_rows(&t, totals, out, row);
#ifdef GT_FORMULA
#pragma unroll
        for (int i = 0; i < 4; i++) {
            const float in[] = {GT_IS_ADJOINT ? operands[i] : totals[i], totals[i]};
            GT_FORMULA(in, &totals[i]);
        }
        gt_write_rows(&t, totals, out + sum.to_mapped, row);
#endif
    }
}

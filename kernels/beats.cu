/* beats.cu: a tile's sparse sums, and the maps of one operand that follow them; see gt_record_places.
 * In a beat each thread does one record, which it asked for GT_BEATS_AHEAD beats before. The whole block
 * calls these. */

/* Generated. `result` is the sum's; it is the operand of a map, or the gradient of an adjoint's result. */
GT_INLINE gt_vector gt_apply_variant(int variant, gt_vector result, gt_vector operand);

GT_INLINE float *gt_ring_place(const gt_block *block, int beat) {
    return block->ring + beat % GT_BEATS_AHEAD * GT_RECORD_FLOATS * GT_FUSED_THREADS;
}

GT_INLINE void gt_request_record(gt_block *block, int beat) {
    const gt_fused *fused = block->fused;
    const int jobs = block->beats[beat] & GT_BEAT_JOBS, at = block->records_requested + GT_THREAD;
    const float *values = block->rows.packed + fused->record_values;
    float *to = gt_ring_place(block, beat);
    if (GT_THREAD < jobs) {
        gt_start_copy4(to + 4 * GT_THREAD, values + 4 * at, 4);
        gt_start_copy4(to + 4 * (GT_FUSED_THREADS + GT_THREAD),
                       (const float *)block->rows.listing + fused->record_places + 4 * at, 4);
        gt_start_copy1(to + 8 * GT_FUSED_THREADS + GT_THREAD, values + 4 * fused->records + at, 1);
    }
    gt_end_copy_group();
    block->records_requested += jobs;
}

GT_INLINE void gt_begin_beats(gt_block *block) {
    block->records_requested = block->beat = 0;
    for (int beat = 0; beat < GT_BEATS_AHEAD && block->fused->records > 0; beat++)
        gt_request_record(block, beat);
}

GT_INLINE void gt_export_vector(const gt_block *block, int slot, int vector, gt_vector value) {
    const int row = block->rows.first_row + vector * GT_VECTOR, rows = block->batch_rows;
    float *to = block->all_rows + (gt_size)slot * rows + row;
    if (rows % GT_VECTOR == 0 && row < rows)
        *(gt_vector *)to = value;
    else
#pragma unroll
        for (int i = 0; i < GT_VECTOR; i++)
            if (row + i < rows)
                to[i] = value.at[i];
}

GT_INLINE gt_vector gt_add_terms(float4 record, const gt_vector *sources, bool guarded) {
    const float weights[] = {record.x, record.y, record.z, record.w};
    gt_vector sum = {};
    float all = 0;
#pragma unroll
    for (int n = 0; n < GT_RECORD_TERMS; n++)
        gt_add_scaled(&sum, weights[n], sources[n]);
#pragma unroll
    for (int i = 0; i < GT_VECTOR; i++)
        all += sum.at[i];
    if (!guarded || !isnan(all))
        return sum;
    sum = gt_vector{};
#pragma unroll
    for (int e = 0; e < GT_RECORD_TERMS * GT_VECTOR; e++)
        sum.at[e % GT_VECTOR] +=
            gt_value_SCALE(weights[e / GT_VECTOR], sources[e / GT_VECTOR].at[e % GT_VECTOR], 0);
    return sum;
}

GT_INLINE void gt_finish_result(const gt_block *block, uint4 places, int vector, gt_vector result,
                                gt_vector operand) {
    const gt_team *t = &block->rows;
    const int flags = places.w >> 16, out = places.z & 0xffff, mapped = places.w & 0xffff;
    gt_vectors(t, out)[vector] = result;
    if (flags >= GT_RECORD_VARIANT) {
        gt_vector value = gt_apply_variant(flags / GT_RECORD_VARIANT - 1, result, operand);
        if (flags & GT_RECORD_MAP_ACCUMULATES)
            gt_add_scaled(&value, 1, gt_vectors(t, mapped)[vector]);
        gt_vectors(t, mapped)[vector] = value;
        if (flags & GT_RECORD_MAP_EXPORTS)
            gt_export_vector(block, mapped, vector, value);
    }
    if (flags & GT_RECORD_EXPORTS)
        gt_export_vector(block, out, vector, result);
}

GT_INLINE void gt_run_beats(gt_block *block, int count) {
    const gt_team *t = &block->rows;
    for (const int end = block->beat + count; block->beat < end; block->beat++) {
        const int beat = block->beats[block->beat];
        const float *record = gt_ring_place(block, block->beat);
        gt_await_own_copies<GT_BEATS_AHEAD - 1>();
        const float4 weights = ((const float4 *)record)[GT_THREAD];
        const uint4 places = ((const uint4 *)record)[GT_FUSED_THREADS + GT_THREAD];
        const float bias = record[8 * GT_FUSED_THREADS + GT_THREAD];
        if (beat & GT_BEAT_WAITS)
            GT_BARRIER();
        if (GT_THREAD >= (beat & GT_BEAT_JOBS)) {
            gt_request_record(block, block->beat + GT_BEATS_AHEAD);
            continue;
        }
        const int flags = places.w >> 16, width = 1 << (flags & 7), widest = 1 << (flags >> 3 & 7);
#pragma unroll 1
        for (int vector = 0; vector < GT_VECTORS; vector++) {
            const gt_vector sources[] = {
                gt_vectors(t, places.x & 0xffff)[vector], gt_vectors(t, places.x >> 16)[vector],
                gt_vectors(t, places.y & 0xffff)[vector], gt_vectors(t, places.y >> 16)[vector]};
            const gt_vector operand = gt_vectors(t, places.z >> 16)[vector];
            gt_vector before = {};
            if (flags & GT_RECORD_ACCUMULATES)
                before = gt_vectors(t, places.z & 0xffff)[vector];
            if (vector == 0)
                gt_request_record(block, block->beat + GT_BEATS_AHEAD);
            gt_vector sum = gt_add_terms(weights, sources, beat & GT_BEAT_GUARDED);
#pragma unroll
            for (int distance = 1; distance < GT_WARP; distance *= 2) {
                if (distance >= widest)
                    break;
                const gt_vector other = gt_exchanged(sum, distance);
                if (distance < width)
                    gt_add_scaled(&sum, 1, other);
            }
#pragma unroll
            for (int i = 0; i < GT_VECTOR; i++)
                sum.at[i] += bias + before.at[i];
            if (flags & GT_RECORD_FINISHES)
                gt_finish_result(block, places, vector, sum, operand);
        }
    }
}

/* long_tasks.cu: sums and updates that are bound by memory, so a thread takes four floats. CUDA only. */

GT_INLINE float4 gt_all_four(float value) {
    return make_float4(value, value, value, value);
}

GT_INLINE void gt_add_four(float4 *total, float4 more) {
    *total = make_float4(total->x + more.x, total->y + more.y, total->z + more.z, total->w + more.w);
}

GT_INLINE float4 gt_source_four(const gt_threads *t, int source, int row) {
    return source < 0 ? gt_all_four(0) : GT_LOAD4(&GT_ACTIVATION(t, source, row));
}

GT_INLINE float4 gt_factor_four(const gt_threads *t, const gt_spmm *spmm, int factor, int row) {
    return factor < 0                ? gt_all_four(1)
           : spmm->invariant_factors ? gt_all_four(t->parameters[factor])
                                     : GT_LOAD4(&GT_ACTIVATION(t, factor, row));
}

GT_INLINE void gt_add_term(float4 *total, float4 a, float4 b, int guarded) {
    if (guarded)
        gt_add_four(total, make_float4(gt_value_SCALE(a.x, b.x, 0), gt_value_SCALE(a.y, b.y, 0),
                                       gt_value_SCALE(a.z, b.z, 0), gt_value_SCALE(a.w, b.w, 0)));
    else
        gt_add_four(total, make_float4(a.x * b.x, a.y * b.y, a.z * b.z, a.w * b.w));
}

GT_INLINE float4 gt_add_entries(const gt_threads *t, const gt_spmm *spmm, int first, int end, int row) {
    enum { IN_FLIGHT = 8 };
    float4 total = gt_all_four(0);
    for (int e = first; e < end; e += IN_FLIGHT) {
        int sources[IN_FLIGHT], factors[IN_FLIGHT];
        float4 a[IN_FLIGHT], b[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            sources[i] = e + i < end ? GT_AT(t, spmm->source, e + i) : -1;
            factors[i] = e + i < end ? GT_AT(t, spmm->factor, e + i) : -1;
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            a[i] = gt_source_four(t, sources[i], row);
            b[i] = gt_factor_four(t, spmm, factors[i], row);
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            gt_add_term(&total, a[i], b[i], spmm->guarded);
    }
    return total;
}

GT_INLINE void gt_put_four(const gt_threads *t, const gt_spmm *spmm, int r, int row, float4 total) {
    const int out = GT_AT(t, spmm->out, r), bias = GT_AT(t, spmm->bias, r);
    if (bias >= 0)
        gt_add_four(&total, gt_all_four(t->parameters[bias]));
    if (spmm->accumulate)
        gt_add_four(&total, GT_LOAD4(&GT_ACTIVATION(t, out, row)));
    *(float4 *)&GT_ACTIVATION(t, out, row) = total;
}

/* For few entries. A part is several runs of rows, to spread the cost of looking the entries up. */
GT_KERNEL gt_long_copy_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_long_spmm s) {
    GT_BEGIN(t);
    const int job = GT_BLOCK_NUMBER * (GT_BLOCK / GT_WARP) + GT_THREAD / GT_WARP, r = job / s.parts;
    if (r >= s.spmm.count)
        return;
    const int first_row = 4 * (job % s.parts * GT_COPIED_RUNS * GT_WARP + GT_THREAD % GT_WARP);
    float4 totals[GT_COPIED_RUNS] = {};
    for (int e = GT_AT(&t, s.spmm.start, r), end = GT_AT(&t, s.spmm.start, r + 1); e < end; e++) {
        const int source = GT_AT(&t, s.spmm.source, e), factor = GT_AT(&t, s.spmm.factor, e);
#pragma unroll
        for (int run = 0; run < GT_COPIED_RUNS; run++) {
            const int row = first_row + 4 * GT_WARP * run;
            if (row < t.rows)
                gt_add_term(&totals[run], gt_source_four(&t, source, row),
                            gt_factor_four(&t, &s.spmm, factor, row), s.spmm.guarded);
        }
    }
#pragma unroll
    for (int run = 0; run < GT_COPIED_RUNS; run++)
        if (first_row + 4 * GT_WARP * run < t.rows)
            gt_put_four(&t, &s.spmm, r, first_row + 4 * GT_WARP * run, totals[run]);
}

GT_KERNEL gt_long_spmm_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_long_spmm s) {
    GT_SHARED float4 shares[GT_BLOCK];
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const int width = 1 << s.width_bits,
              run = GT_BLOCK_NUMBER * (GT_BLOCK >> s.width_bits) + (GT_THREAD >> s.width_bits);
    const int way = run & (s.ways - 1), job = run / s.ways, r = job / s.parts,
              row = 4 * (job % s.parts * width + (GT_THREAD & (width - 1)));
    const bool exists = r < s.spmm.count && row < t.rows;
    const int start = exists ? GT_AT(&t, s.spmm.start, r) : 0,
              end = exists ? GT_AT(&t, s.spmm.start, r + 1) : 0;
    const int share = (end - start + s.ways - 1) / s.ways, first = start + way * share;
    gt_await_previous_kernel();
    float4 total = gt_add_entries(&t, &s.spmm, first, min(first + share, end), row);
    shares[GT_THREAD] = total;
    GT_BARRIER();
    if (!exists || way > 0)
        return;
    for (int other = 1; other < s.ways; other++)
        gt_add_four(&total, shares[GT_THREAD + other * width]);
    gt_put_four(&t, &s.spmm, r, row, total);
}

/* SDDMMs of one entry each, whose rows a run of threads shares. */
GT_KERNEL gt_long_sddmm_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_long_spmm s) {
    enum { TOGETHER = GT_SHORT_SDDMM_TOGETHER };
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const int width = 1 << s.width_bits, lane = GT_THREAD & (width - 1),
              first = (GT_BLOCK_NUMBER * (GT_BLOCK >> s.width_bits) + (GT_THREAD >> s.width_bits)) * TOGETHER;
    int sources[TOGETHER], factors[TOGETHER];
#pragma unroll
    for (int n = 0; n < TOGETHER; n++) {
        sources[n] = GT_AT(&t, s.spmm.source, min(first + n, s.spmm.count - 1));
        factors[n] = GT_AT(&t, s.spmm.factor, min(first + n, s.spmm.count - 1));
    }
    const bool finishes = lane < TOGETHER && first + lane < s.spmm.count;
    float *out = parameters + (finishes ? GT_AT(&t, s.spmm.out, first + lane) : 0), own = 0;
    gt_await_previous_kernel();
    const float before = finishes && s.spmm.accumulate ? *out : 0;
    float4 totals[TOGETHER] = {};
    for (int row = 4 * lane; row < t.rows; row += 4 * width)
#pragma unroll
        for (int n = 0; n < TOGETHER; n++)
            gt_add_term(&totals[n], gt_source_four(&t, sources[n], row),
                        factors[n] < 0 ? gt_all_four(1) : gt_source_four(&t, factors[n], row), true);
#pragma unroll
    for (int n = 0; n < TOGETHER; n++) {
        float total = (totals[n].x + totals[n].y) + (totals[n].z + totals[n].w);
        for (int distance = width / 2; distance > 0; distance /= 2)
            total += __shfl_xor_sync(~0U, total, distance);
        own = lane == n ? total : own;
    }
    if (finishes)
        *out = before + own;
}

GT_KERNEL gt_long_update_kernel(GT_KERNEL_PARAMETERS, gt_long_update task) {
    GT_SHARED float clip;
    GT_BEGIN(t);
    const gt_update update = t.step->update;
    const int offset = task.first + 4 * (GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD), count = task.end - offset;
    float *const offsets[] = {parameters + offset, first_moments + offset, second_moments + offset,
                              parameters + offset + task.gradient_offset};
    const unsigned mask = count > 0 ? gt_word_of_set(t.mask, tables, offset) : 0;
    __align__(16) float all[4][4] = {};
#pragma unroll
    for (int part = 0; part < 4; part++)
        if (count >= 4)
            *(float4 *)all[part] = __ldcs((const float4 *)offsets[part]);
        else
#pragma unroll
            for (int i = 0; i < 3; i++)
                all[part][i] = i < count ? offsets[part][i] : 0;
    if (GT_THREAD == 0)
        clip = gt_clip_factor(update.clip_norm, report);
    const int failed = report->failed_step;
    GT_BARRIER();
    if (failed || count <= 0)
        return;
    float *values = all[0];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (i >= count || gt_is_in_word(mask, offset + i))
            continue;
        const gt_parameter next =
            gt_next_parameter(&t, &update, offset + i, {values[i], all[1][i], all[2][i]}, clip * all[3][i]);
        values[i] = next.value;
        all[1][i] = next.first;
        all[2][i] = next.second;
        if (values[i] - values[i] != 0)
            report->update_failed = 1;
    }
#pragma unroll
    for (int part = 0; part < 3; part++)
        if (count >= 4)
            *(float4 *)offsets[part] = *(float4 *)all[part];
        else
#pragma unroll
            for (int i = 0; i < 3; i++)
                if (i < count)
                    offsets[part][i] = all[part][i];
    if (task.bf16 < 0)
        return;
    gt_bfloat16 *copy = GT_BF16_AT(&t, task.bf16) + offset;
    if (count >= 4)
        *(uint2 *)copy = make_uint2(gt_bf16_pair(values[0], values[1]), gt_bf16_pair(values[2], values[3]));
    else
#pragma unroll
        for (int i = 0; i < 3; i++)
            if (i < count)
                copy[i] = (gt_bfloat16)gt_bf16_pair(values[i], 0);
}

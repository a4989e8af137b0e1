/* long_tasks.cu: sums and updates that are bound by memory, so a thread takes four floats. CUDA only. */

GT_INLINE float gt_long_term(float source, float factor, int guarded) {
    return guarded ? gt_value_SCALE(source, factor, 0) : source * factor;
}

GT_INLINE float4 gt_all_four(float value) {
    return make_float4(value, value, value, value);
}

GT_INLINE void gt_add_four(float4 *total, float4 more) {
    *total = make_float4(total->x + more.x, total->y + more.y, total->z + more.z, total->w + more.w);
}

template <int IN_FLIGHT>
GT_INLINE float4 gt_add_entries(const gt_team *t, const gt_sum *sum, int first, int end, int row) {
    float4 total = gt_all_four(0);
    for (int e = first; e < end; e += IN_FLIGHT) {
        int sources[IN_FLIGHT], factors[IN_FLIGHT];
        float4 a[IN_FLIGHT], b[IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            sources[i] = e + i < end ? GT_AT(t, sum->source, e + i) : -1;
            factors[i] = e + i < end ? GT_AT(t, sum->factor, e + i) : -1;
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++) {
            a[i] = sources[i] < 0 ? gt_all_four(0) : GT_LOAD4(&GT_V(t, sources[i], row));
            b[i] = factors[i] < 0         ? gt_all_four(1)
                   : sum->uniform_factors ? gt_all_four(t->u[factors[i]])
                                          : GT_LOAD4(&GT_V(t, factors[i], row));
        }
#pragma unroll
        for (int i = 0; i < IN_FLIGHT; i++)
            gt_add_four(&total, make_float4(gt_long_term(a[i].x, b[i].x, sum->guarded),
                                            gt_long_term(a[i].y, b[i].y, sum->guarded),
                                            gt_long_term(a[i].z, b[i].z, sum->guarded),
                                            gt_long_term(a[i].w, b[i].w, sum->guarded)));
    }
    return total;
}

template <int IN_FLIGHT> GT_INLINE void gt_long_sum_block(const gt_team *t, const gt_long_sum *s) {
    GT_SHARED float4 shares[GT_BLOCK];
    const int warp = GT_BLOCK_NUMBER * (GT_BLOCK / GT_WARP) + GT_THREAD / GT_WARP, way = warp & (s->ways - 1);
    const int job = warp / s->ways, r = job / s->parts,
              row = 4 * (job % s->parts * GT_WARP + GT_THREAD % GT_WARP);
    const bool exists = r < s->sum.count && row < t->rows;
    int first = exists ? GT_AT(t, s->sum.start, r) : 0, end = exists ? GT_AT(t, s->sum.start, r + 1) : 0;
    const int share = (end - first + s->ways - 1) / s->ways;
    const int out = exists ? GT_AT(t, s->sum.out, r) : 0, bias = exists ? GT_AT(t, s->sum.bias, r) : -1;
    gt_await_previous_kernel();
    first += way * share;
    float4 total = gt_add_entries<IN_FLIGHT>(t, &s->sum, first, min(first + share, end), row);
    if (s->ways > 1) {
        shares[GT_THREAD] = total;
        GT_BARRIER();
        for (int other = 1; way == 0 && other < s->ways; other++)
            gt_add_four(&total, shares[GT_THREAD + other * GT_WARP]);
    }
    if (!exists || way > 0)
        return;
    if (bias >= 0)
        gt_add_four(&total, gt_all_four(t->u[bias]));
    if (s->sum.accumulate)
        gt_add_four(&total, GT_LOAD4(&GT_V(t, out, row)));
    *(float4 *)&GT_V(t, out, row) = total;
}

/* For few entries, which need few registers. */
GT_KERNEL gt_long_copy_kernel(GT_PARAMETERS, GT_BY_VALUE gt_long_sum sum) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    gt_long_sum_block<2>(&t, &sum);
}

GT_KERNEL gt_long_sum_kernel(GT_PARAMETERS, GT_BY_VALUE gt_long_sum sum) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    gt_long_sum_block<8>(&t, &sum);
}

GT_KERNEL gt_long_update_kernel(GT_PARAMETERS, gt_long_update task) {
    GT_SHARED float clip;
    GT_BEGIN(t);
    const gt_update update = t.step->update;
    const int slot = task.first + 4 * (GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD), count = task.end - slot;
    float *const places[] = {u + slot, first_moments + slot, second_moments + slot,
                             u + slot + task.gradient_offset};
    __align__(16) float all[4][4] = {};
#pragma unroll
    for (int part = 0; part < 4; part++)
        if (count >= 4)
            *(float4 *)all[part] = __ldcs((const float4 *)places[part]);
        else
#pragma unroll
            for (int i = 0; i < 3; i++)
                all[part][i] = i < count ? places[part][i] : 0;
    if (GT_THREAD == 0)
        clip = gt_clip_factor(update.clip_norm, report);
    const int failed = report->failed_step;
    GT_BARRIER();
    if (failed || count <= 0)
        return;
    float *values = all[0];
#pragma unroll
    for (int i = 0; i < 4; i++) {
        if (i < count)
            values[i] = gt_updated(update.rule, &update, values[i], clip * all[3][i], &all[1][i], &all[2][i]);
        if (values[i] - values[i] != 0)
            report->update_failed = 1;
    }
#pragma unroll
    for (int part = 0; part < 3; part++)
        if (count >= 4)
            *(float4 *)places[part] = *(float4 *)all[part];
        else
#pragma unroll
            for (int i = 0; i < 3; i++)
                if (i < count)
                    places[part][i] = all[part][i];
    if (task.narrowed < 0)
        return;
    gt_bfloat16 *copy = GT_NARROWED(&t, task.narrowed) + slot;
    if (count >= 4)
        *(uint2 *)copy =
            make_uint2(gt_narrow_pair(values[0], values[1]), gt_narrow_pair(values[2], values[3]));
    else
#pragma unroll
        for (int i = 0; i < 3; i++)
            if (i < count)
                copy[i] = (gt_bfloat16)gt_narrow_pair(values[i], 0);
}

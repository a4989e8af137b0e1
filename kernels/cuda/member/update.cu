/* update.cu: a member's optimizer step. */

GT_INLINE float gt_member_clip(const gt_tile &t, gt_update_task p, gt_block_state &s) {
    if (GT_THREAD < GT_MEMBER_THREADS) {
        double total = 0;
        for (int i = GT_THREAD; i < p.count; i += GT_MEMBER_THREADS) {
            const int offset = t.at(p.offsets, i);
            if (!gt_is_in_set(p.mask, t.words, offset))
                total += GT_WIDE_SQUARE(t.parameters[offset + p.gradient_offset]);
        }
        total = gt_warp_sum(total);
        if (GT_THREAD % GT_WARP == 0)
            s.partial_sums[GT_THREAD / GT_WARP] = total;
    }
    GT_BARRIER();
    double total = 0;
    for (double part : s.partial_sums)
        total += part;
    const float factor = (float)(s.step.update.clip_norm / (sqrt(total) + 1e-6));
    return factor > 1 ? 1 : factor;
}

/* Good to a few units in the last place, and without the branches of the exact forms. */
GT_INLINE float gt_over_root(float dividend, float square, float scale, float epsilon) {
    float root;
    asm("sqrt.approx.f32 %0, %1;" : "=f"(root) : "f"(square));
    return __fdividef(dividend, fmaf(root, scale, epsilon));
}

/* Gives 0, or NaN if a value is no longer finite. */
GT_INLINE float gt_adam_vector(const gt_tile &t, gt_update_task p, const gt_update &u, float clip, int offset,
                               gt_vector &firsts, gt_vector &seconds) {
    const unsigned masked = gt_word_of_set(p.mask, t.words, offset) >> offset % 32;
    gt_vector *place = (gt_vector *)(t.parameters + offset), values = *place;
    const gt_vector gradients = *(gt_vector *)(t.parameters + offset + p.gradient_offset);
    float differences = 0;
    GT_EACH_PART (i) {
        const float value = values.at[i], gradient = clip * gradients.at[i] + u.decay * value,
                    first = u.momentum * firsts.at[i] + u.first_gain * gradient,
                    second = u.smoothing * seconds.at[i] + u.second_gain * gradient * gradient,
                    next = value * u.shrink - gt_over_root(u.rate * first, second, u.correction, u.epsilon);
        const bool trains = !(masked >> i & 1);
        firsts.at[i] = trains ? first : firsts.at[i];
        seconds.at[i] = trains ? second : seconds.at[i];
        values.at[i] = trains ? next : value;
        differences += trains ? next - next : 0;
    }
    *place = values;
    return differences;
}

/* Plain Adam on a run of parameters, a vector at a time. Gives how many it has seen to. */
GT_INLINE int gt_update_vectors(const gt_tile &t, gt_update_task p, const gt_update &u, float clip) {
    if (u.rule != GT_RULE_ADAM || p.offsets.table >= 0 || p.offsets.stride != 1 ||
        (p.offsets.base | p.gradient_offset) % GT_MEMBER_VECTOR != 0)
        return 0;
    enum { IN_FLIGHT = 4 };
    const int count = p.count / GT_MEMBER_VECTOR;
    float4 *firsts = (float4 *)(gt_state.member.first_moments + p.offsets.base),
           *seconds = (float4 *)(gt_state.member.second_moments + p.offsets.base);
    float differences = 0;
    for (int start = GT_THREAD; start < count; start += IN_FLIGHT * blockDim.x) {
        float4 moments[IN_FLIGHT][2];
#pragma unroll
        for (int k = 0, n = start; k < IN_FLIGHT; k++, n += blockDim.x)
            if (n < count)
                moments[k][0] = __ldcg(firsts + n), moments[k][1] = __ldcg(seconds + n);
#pragma unroll
        for (int k = 0, n = start; k < IN_FLIGHT && n < count; k++, n += blockDim.x) {
            differences += gt_adam_vector(t, p, u, clip, p.offsets.base + GT_MEMBER_VECTOR * n,
                                          (gt_vector &)moments[k][0], (gt_vector &)moments[k][1]);
            __stcg(firsts + n, moments[k][0]);
            __stcg(seconds + n, moments[k][1]);
        }
    }
    if (differences != 0)
        gt_state.update_failed = 1;
    return count * GT_MEMBER_VECTOR;
}

/* The moments stay in device memory, which leaves room for more blocks. */
GT_RARELY_CALLED void gt_update_member(void) {
    gt_block_state &s = gt_state;
    const gt_tile t = gt_tile_from(0, true);
    const gt_update_task p = s.member.layout.update;
    const gt_update update = s.step.update;
    const float clip = update.clip_norm > 0 ? gt_member_clip(t, p, s) : 1;
    float *firsts = s.member.first_moments, *seconds = s.member.second_moments;
    const int done = gt_update_vectors(t, p, update, clip);
    const auto read = [&](int i) {
        const int offset = i < p.count ? t.at(p.offsets, i) : -1;
        return offset < 0
                   ? gt_parameter{}
                   : gt_parameter{t.parameters[offset], __ldcg(firsts + offset), __ldcg(seconds + offset)};
    };
    int i = done + blockDim.x - 1 - GT_THREAD; /* the last threads have had the fewest vectors */
    for (gt_parameter ahead = read(i), further = read(i + blockDim.x); i < p.count; i += blockDim.x) {
        const int offset = t.at(p.offsets, i);
        const float gradient = clip * t.parameters[offset + p.gradient_offset];
        gt_parameter own = ahead;
        ahead = further;
        further = read(i + 2 * blockDim.x);
        if (gt_is_in_set(p.mask, t.words, offset))
            continue;
        if (update.rule >= GT_RULE_STAGGERED_ADAM)
            own = gt_with_own_settings(&s.step, s.member.own_settings, offset, own, gradient);
        else
            own.value =
                gt_updated_plainly(update.rule, &update, own.value, gradient, &own.first, &own.second);
        t.parameters[offset] = own.value;
        __stcg(firsts + offset, own.first);
        __stcg(seconds + offset, own.second);
        if (own.value - own.value != 0)
            s.update_failed = 1;
    }
}

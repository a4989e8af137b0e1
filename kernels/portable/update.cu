/* update.cu: the end of a step: block reductions for the loss and the norm, and the optimizer. */

/* The block's sum, for its first thread: a tree whose shape never changes. */
GT_INLINE gt_wide gt_block_sum(gt_wide value, GT_LOCAL gt_wide *scratch) {
    scratch[GT_THREAD] = value;
    for (int half = GT_BLOCK / 2; half > 0; half /= 2) {
        GT_BARRIER();
        if (GT_THREAD < half)
            scratch[GT_THREAD] = GT_WIDE_SUM(scratch[GT_THREAD], scratch[GT_THREAD + half]);
    }
    return GT_THREAD == 0 ? scratch[0] : 0;
}

/* Called by one thread of each block. Blocks that fail at once all write the same number. */
GT_INLINE void gt_report_loss(const gt_threads *t, gt_wide total) {
    t->report->loss[GT_BLOCK_NUMBER] = GT_WIDE_SUM(t->report->loss[GT_BLOCK_NUMBER], total);
    if (!GT_WIDE_IS_FINITE(total) && !t->report->failed_step)
        t->report->failed_step = t->step->number;
}

/* At most GT_PARTIAL_SUMS blocks, spread over rows alone. */
GT_INLINE void gt_loss_block(const gt_threads *t, gt_loss_task loss, GT_LOCAL gt_wide *scratch) {
    gt_wide total = 0;
    GT_EACH_ROW (t, row) {
        total = GT_WIDE_SUM(total, GT_WIDE(GT_ACTIVATION(t, loss.offset, row)));
        if (loss.seed >= 0)
            GT_ACTIVATION(t, loss.seed, row) = t->step->row_weight;
    }
    total = gt_block_sum(total, scratch);
    if (GT_THREAD == 0)
        gt_report_loss(t, total);
}

/* Exactly GT_PARTIAL_SUMS blocks. */
GT_INLINE void gt_norm_block(const gt_threads *t, gt_update_task update, GT_LOCAL gt_wide *scratch) {
    gt_wide total = 0;
    GT_EACH_ITEM (t, i, update.count) {
        int offset = GT_AT(t, update.offsets, i);
        gt_real gradient = t->parameters[offset + update.gradient_offset];
        gradient = gt_is_in_set(update.mask, t->tables, offset) ? 0 : gradient;
        total = GT_WIDE_SUM(total, GT_WIDE_SQUARE(gradient));
    }
    total = gt_block_sum(total, scratch);
    if (GT_THREAD == 0)
        t->report->squared_norm[GT_BLOCK_NUMBER] = total;
}

/* A parameter and its moments. Reading them apart from updating lets the reads start early. */
typedef struct {
    gt_real value, first, second;
} gt_parameter;

GT_INLINE int gt_is_masked(const gt_threads *t, int offset) {
    return gt_is_in_set(t->mask, t->tables, offset);
}

GT_INLINE gt_parameter gt_read_parameter(const gt_threads *t, int offset) {
    gt_parameter p = {GT_LOAD_FRESH(t->parameters + offset), GT_LOAD_FRESH(t->first_moments + offset),
                      GT_LOAD_FRESH(t->second_moments + offset)};
    return p;
}

/* No load waits for another, as those of a search would. */
GT_INLINE GT_GLOBAL const gt_real *gt_own_settings_of(const gt_update *update, GT_GLOBAL const gt_real *all,
                                                      int offset) {
    int span = 0;
    for (int i = 0; i < update->span_count - 1; i++)
        span += offset >= ((GT_GLOBAL const int *)all)[i];
    return all + (update->span_count > 0 ? GT_MOST_SPANS + span * GT_OWN_FLOATS
                                         : (long)offset * GT_OWN_FLOATS_OF(update->rule));
}

/* Out of line, so that a plain optimizer pays no registers for it. */
GT_RARELY_CALLED gt_parameter gt_with_own_settings(GT_GLOBAL const gt_step *step,
                                                   GT_GLOBAL const gt_real *own_settings, int offset,
                                                   gt_parameter p, gt_real gradient) {
    const gt_update update = step->update;
    p.value = gt_updated_by_own(update.rule, &update, p.value, gradient, &p.first, &p.second,
                                gt_own_settings_of(&update, own_settings, offset));
    return p;
}

GT_INLINE gt_parameter gt_next_parameter(const gt_threads *t, const gt_update *update, int offset,
                                         gt_parameter p, gt_real gradient) {
    if (update->rule >= GT_RULE_STAGGERED_ADAM)
        return gt_with_own_settings(t->step, t->own_settings, offset, p, gradient);
    p.value = gt_updated_plainly(update->rule, update, p.value, gradient, &p.first, &p.second);
    return p;
}

/* Staggered Adam, given the parameter's own settings. */
GT_INLINE gt_parameter gt_with_head_start(const gt_update *update, gt_parameter p, gt_real gradient,
                                          const gt_real *own) {
    gradient += update->decay * p.value;
    p.value = p.value * update->shrink - gt_adam_step(update, update->rate, gradient, &p.first, &p.second, 1,
                                                      own[GT_OWN_FIRST], own[GT_OWN_SECOND]);
    return p;
}

GT_INLINE void gt_write_parameter(const gt_threads *t, int offset, gt_parameter p) {
    t->parameters[offset] = p.value;
    t->first_moments[offset] = p.first;
    t->second_moments[offset] = p.second;
    if (p.value - p.value != 0)
        t->report->update_failed = 1;
}

GT_INLINE void gt_update_parameter(const gt_threads *t, const gt_update *update, int offset, gt_parameter p,
                                   gt_real gradient) {
    gt_write_parameter(t, offset, gt_next_parameter(t, update, offset, p, gradient));
}

GT_INLINE void gt_update_block(const gt_threads *t, gt_update_task task, GT_LOCAL gt_real *shared_clip) {
    gt_update update = t->step->update;
    int first = GT_BLOCK_NUMBER * GT_BLOCK * GT_UPDATES_IN_FLIGHT + GT_THREAD,
        failed = t->report->failed_step;
    int offsets[GT_UPDATES_IN_FLIGHT], held[GT_UPDATES_IN_FLIGHT];
    gt_parameter parameters[GT_UPDATES_IN_FLIGHT];
    gt_real gradients[GT_UPDATES_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        offsets[i] = first + i * GT_BLOCK < task.count ? GT_AT(t, task.offsets, first + i * GT_BLOCK) : -1;
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        if (offsets[i] >= 0) {
            parameters[i] = gt_read_parameter(t, offsets[i]);
            gradients[i] = t->parameters[offsets[i] + task.gradient_offset];
            held[i] = gt_is_masked(t, offsets[i]);
        }
    if (GT_THREAD == 0)
        *shared_clip = gt_clip_factor(update.clip_norm, t->report);
    GT_BARRIER();
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        if (offsets[i] >= 0 && !held[i] && !failed)
            gt_update_parameter(t, &update, offsets[i], parameters[i], *shared_clip * gradients[i]);
}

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
GT_INLINE void gt_report_loss(const gt_team *t, gt_wide total) {
    t->report->loss[GT_BLOCK_NUMBER] = GT_WIDE_SUM(t->report->loss[GT_BLOCK_NUMBER], total);
    if (!GT_WIDE_IS_FINITE(total) && !t->report->failed_step)
        t->report->failed_step = t->step->number;
}

/* At most GT_PARTIAL_SUMS blocks, spread over rows alone. */
GT_INLINE void gt_loss_block(const gt_team *t, gt_loss_task loss, GT_LOCAL gt_wide *scratch) {
    gt_wide total = 0;
    GT_EACH_ROW (t, row) {
        total = GT_WIDE_SUM(total, GT_WIDE(GT_V(t, loss.slot, row)));
        if (loss.seed >= 0)
            GT_V(t, loss.seed, row) = t->step->row_weight;
    }
    total = gt_block_sum(total, scratch);
    if (GT_THREAD == 0)
        gt_report_loss(t, total);
}

/* Exactly GT_PARTIAL_SUMS blocks. */
GT_INLINE void gt_norm_block(const gt_team *t, gt_update_task update, GT_LOCAL gt_wide *scratch) {
    gt_wide total = 0;
    GT_EACH_ITEM (t, i, update.count) {
        int slot = GT_AT(t, update.slots, i);
        float gradient = t->u[slot + update.gradient_offset];
        gradient = gt_is_in_set(update.held, t->tables, slot) ? 0 : gradient;
        total = GT_WIDE_SUM(total, GT_WIDE_SQUARE(gradient));
    }
    total = gt_block_sum(total, scratch);
    if (GT_THREAD == 0)
        t->report->squared_norm[GT_BLOCK_NUMBER] = total;
}

/* A parameter and its moments. Reading them apart from updating lets the reads start early. */
typedef struct {
    float value, first, second;
} gt_parameter;

GT_INLINE int gt_is_held(const gt_team *t, int slot) {
    return gt_is_in_set(t->held, t->tables, slot);
}

GT_INLINE gt_parameter gt_read_parameter(const gt_team *t, int slot) {
    gt_parameter p = {GT_LOAD_FRESH(t->u + slot), GT_LOAD_FRESH(t->first_moments + slot),
                      GT_LOAD_FRESH(t->second_moments + slot)};
    return p;
}

GT_INLINE void gt_update_parameter(const gt_team *t, const gt_update *update, int slot, gt_parameter p,
                                   float gradient) {
    float value = gt_updated(update->rule, update, p.value, gradient, &p.first, &p.second);
    t->u[slot] = value;
    t->first_moments[slot] = p.first;
    t->second_moments[slot] = p.second;
    if (value - value != 0)
        t->report->update_failed = 1;
}

GT_INLINE void gt_update_block(const gt_team *t, gt_update_task task, GT_LOCAL float *shared_clip) {
    gt_update update = t->step->update;
    int first = GT_BLOCK_NUMBER * GT_BLOCK * GT_UPDATES_IN_FLIGHT + GT_THREAD,
        failed = t->report->failed_step;
    int slots[GT_UPDATES_IN_FLIGHT], held[GT_UPDATES_IN_FLIGHT];
    gt_parameter parameters[GT_UPDATES_IN_FLIGHT];
    float gradients[GT_UPDATES_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        slots[i] = first + i * GT_BLOCK < task.count ? GT_AT(t, task.slots, first + i * GT_BLOCK) : -1;
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        if (slots[i] >= 0) {
            parameters[i] = gt_read_parameter(t, slots[i]);
            gradients[i] = t->u[slots[i] + task.gradient_offset];
            held[i] = gt_is_held(t, slots[i]);
        }
    if (GT_THREAD == 0)
        *shared_clip = gt_clip_factor(update.clip_norm, t->report);
    GT_BARRIER();
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        if (slots[i] >= 0 && !held[i] && !failed)
            gt_update_parameter(t, &update, slots[i], parameters[i], *shared_clip * gradients[i]);
}

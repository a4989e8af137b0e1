/* dots.cu: what the kernels of a gt_gradient_group share. */

/* `width` threads share a result: as many as fit lie along the rows, the rest along its entries. */
GT_INLINE void gt_dots_block(const gt_team *t, const gt_dots *dots, int block, int update_offset,
                             GT_LOCAL float *scratch) {
    int r = block * (GT_BLOCK / dots->width) + GT_THREAD / dots->width, lane = GT_THREAD % dots->width,
        along = 1;
    while (along < min(dots->width, t->rows))
        along *= 2;
    int exists = r < dots->sum.count, end = exists ? GT_AT(t, dots->sum.start, r + 1) : 0;
    float total = 0;
    for (int e = exists ? GT_AT(t, dots->sum.start, r) + lane / along : 0; e < end;
         e += dots->width / along) {
        int source = GT_AT(t, dots->sum.source, e), factor = GT_AT(t, dots->sum.factor, e);
        for (int first = lane % along; first < t->rows; first += 32 * along) { /* in blocks, for accuracy */
            float part = 0;
#pragma unroll 8
            for (int row = first; row < min(t->rows, first + 32 * along); row += along)
                part += gt_dot_term(t, source, factor, row);
            total += part;
        }
    }
    total = gt_group_sum(total, dots->width, scratch);
    if (lane != 0 || !exists)
        return;
    int out = GT_AT(t, dots->sum.out, r);
    gt_update update = t->step->update;
    if (!update_offset)
        t->u[out] = dots->sum.accumulate ? t->u[out] + total : total;
    else if (!t->report->failed_step && !gt_is_held(t, out - update_offset))
        gt_update_parameter(t, &update, out - update_offset, gt_read_parameter(t, out - update_offset),
                            total);
}

/* Gives this block's task, and its number among that task's blocks. */
GT_INLINE int gt_find_task(GT_GLOBAL const gt_gradient_group *group, int *block) {
    int task = 0;
    while (GT_BLOCK_NUMBER >= group->ends[task])
        task++;
    *block = GT_BLOCK_NUMBER - (task ? group->ends[task - 1] : 0);
    return task;
}

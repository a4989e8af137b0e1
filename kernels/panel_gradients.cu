/* panel_gradients.cu: a gt_gradient_group, with products by panels and with short dots. CUDA only. */

GT_INLINE void gt_short_dots_block(const gt_team *t, const gt_short_dots *dots, int block,
                                   int update_offset) {
    enum { TOGETHER = GT_SHORT_DOTS_TOGETHER };
    const int lane = GT_THREAD & (dots->width - 1),
              first = (block * GT_BLOCK + GT_THREAD) / dots->width * TOGETHER;
    const bool owns = lane < TOGETHER && first + lane < dots->count;
    int sources[TOGETHER], factors[TOGETHER],
        out = owns ? gt_index_at(dots->out, t->listing, first + lane) : 0;
#pragma unroll
    for (int n = 0; n < TOGETHER; n++) {
        sources[n] = gt_index_at(dots->source, t->listing, min(first + n, dots->count - 1));
        factors[n] = gt_index_at(dots->factor, t->listing, min(first + n, dots->count - 1));
    }
    const gt_update update = t->step->update;
    gt_await_previous_kernel();
    gt_parameter parameter;
    if (owns && update_offset)
        parameter = gt_read_parameter(t, out - update_offset);
    const int failed = t->report->failed_step;

    float totals[TOGETHER] = {}, own = 0;
    for (int row = 4 * lane; row < t->rows; row += 4 * dots->width) {
        float4 a[TOGETHER], b[TOGETHER];
#pragma unroll
        for (int n = 0; n < TOGETHER; n++) {
            a[n] = GT_LOAD4(&GT_V(t, sources[n], row));
            b[n] = factors[n] < 0 ? make_float4(1, 1, 1, 1) : GT_LOAD4(&GT_V(t, factors[n], row));
        }
#pragma unroll
        for (int n = 0; n < TOGETHER; n++)
            totals[n] += (gt_value_SCALE(a[n].x, b[n].x, 0) + gt_value_SCALE(a[n].y, b[n].y, 0)) +
                         (gt_value_SCALE(a[n].z, b[n].z, 0) + gt_value_SCALE(a[n].w, b[n].w, 0));
    }
    for (int distance = dots->width / 2; distance > 0; distance /= 2)
#pragma unroll
        for (int n = 0; n < TOGETHER; n++)
            totals[n] += __shfl_xor_sync(~0U, totals[n], distance);
#pragma unroll
    for (int n = 0; n < TOGETHER; n++)
        own = lane == n ? totals[n] : own;
    if (owns && !update_offset)
        t->u[out] = own;
    else if (owns && !failed)
        gt_update_parameter(t, &update, out - update_offset, parameter, own);
}

extern "C" __global__
__launch_bounds__(GT_BLOCK, 3) void gt_panel_gradients_kernel(GT_PARAMETERS,
                                                              GT_BY_VALUE gt_gradient_group group) {
    GT_SHARED float scratch[GT_BLOCK];
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    int count = group.matmul_count + group.dots_count,
        block = GT_BLOCK_NUMBER - (count ? group.ends[count - 1] : 0);
    if (block >= 0)
        return gt_short_dots_block(&t, &group.short_dots, block, group.update_offset);
    int task = gt_find_task(&group, &block);
    if (task < group.matmul_count)
        return gt_panel_product(&t, &group.matmuls[task], block, group.update_offset);
    gt_await_previous_kernel();
    gt_dots_block(&t, &group.dots[task - group.matmul_count], block, group.update_offset, scratch);
}

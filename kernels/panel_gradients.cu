/* panel_gradients.cu: a gt_gradient_group, with products by panels and with short dots. CUDA only. */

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
        return gt_panel_product<true>(&t, &group.matmuls[task], block, group.update_offset);
    gt_await_previous_kernel();
    gt_dots_block(&t, &group.dots[task - group.matmul_count], block, group.update_offset, scratch);
}

/* short_dots_alone.cu: a gt_gradient_group that has only short dots. They need few registers, so more blocks
 * fit. CUDA only. */

extern "C" __global__
__launch_bounds__(GT_BLOCK, 5) void gt_short_dots_kernel(GT_PARAMETERS, GT_BY_VALUE gt_gradient_group group) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    gt_short_dots_block(&t, &group.short_dots, GT_BLOCK_NUMBER, group.update_offset);
}

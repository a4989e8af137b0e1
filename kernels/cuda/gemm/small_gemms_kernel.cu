/* small_gemms_kernel.cu: independent small GEMMs in one launch. CUDA only. */

GT_KERNEL gt_small_gemms_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_gemm_group group) {
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    int own = 0;
    while (own + 1 < group.count && GT_BLOCK_NUMBER >= group.first_blocks[own + 1])
        own++;
    gt_small_gemm_in_order(&t, &group.matmuls[own], GT_BLOCK_NUMBER - group.first_blocks[own],
                           spread.is_independent);
}

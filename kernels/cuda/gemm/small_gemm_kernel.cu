/* small_gemm_kernel.cu: one small GEMM. CUDA only. */

GT_KERNEL gt_small_gemm_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    gt_small_gemm_in_order(&t, &matmul, GT_BLOCK_NUMBER, spread.is_independent);
}

/* small_gemm_kernel.cu: one small GEMM. CUDA only. */

/* Keeps the order of kernels as GT_KEEP_ORDER does. */
GT_KERNEL gt_small_gemm_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    if (spread.is_independent)
        gt_join_running_kernels();
    gt_small_gemm<false>(&t, &matmul, GT_BLOCK_NUMBER, 0, spread.is_independent);
    if (spread.is_independent)
        gt_await_previous_kernel();
}

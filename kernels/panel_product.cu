/* panel_product.cu: one product by panels. CUDA only. */

GT_KERNEL gt_panel_product_kernel(GT_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    gt_panel_product<false>(&t, &matmul, GT_BLOCK_NUMBER, 0);
}

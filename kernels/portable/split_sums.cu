/* split_sums.cu: sparse sums, max and min whose results are too few to fill the card. The ways share each
 * result's entries. */

GT_INLINE gt_real gt_join(int op, gt_real a, gt_real b) {
    return op == GT_OP_ADD ? a + b : op == GT_OP_MAX ? gt_value_MAX(a, b, 0) : gt_value_MIN(a, b, 0);
}

/* Gives the first way the result of all. The whole block calls it. */
GT_INLINE gt_real gt_join_ways(gt_split split, int op, gt_real own, GT_LOCAL gt_real *scratch) {
    scratch[GT_THREAD] = own;
    GT_BARRIER();
    for (int way = 1; split.way == 0 && way < split.ways; way++)
        own = gt_join(op, own, scratch[GT_THREAD + way * split.apart]);
    return own;
}

GT_KERNEL gt_split_spmm_kernel(GT_KERNEL_PARAMETERS, gt_spmm spmm) {
    GT_SHARED gt_real scratch[GT_BLOCK];
    GT_BEGIN(t);
    const gt_split split = gt_split_of(spread, spmm.count);
    const int first = GT_AT(&t, spmm.start, split.item), end = GT_AT(&t, spmm.start, split.item + 1),
              share = (end - first + split.ways - 1) / split.ways, own = first + split.way * share;
    const int out = GT_AT(&t, spmm.out, split.item), bias = GT_AT(&t, spmm.bias, split.item);
    gt_real total = split.finishes ? gt_first_term(&t, spmm, out, bias, split.row) : 0;
    total = gt_add_terms(&t, spmm, own, min(own + share, end), split.row, total);
    total = gt_join_ways(split, GT_OP_ADD, total, scratch);
    if (split.finishes)
        GT_ACTIVATION(&t, out, split.row) = total;
}

GT_KERNEL gt_split_min_max_kernel(GT_KERNEL_PARAMETERS, gt_min_max min_max) {
    GT_SHARED gt_real scratch[GT_BLOCK];
    GT_BEGIN(t);
    const gt_split split = gt_split_of(spread, min_max.count);
    const int first = GT_AT(&t, min_max.start, split.item), end = GT_AT(&t, min_max.start, split.item + 1),
              share = (end - first + split.ways - 1) / split.ways,
              own = min(first + split.way * share, end - 1);
    gt_real best = gt_best_of(&t, min_max, own, min(own + share, end), split.row);
    best = gt_join_ways(split, min_max.op, best, scratch);
    if (split.finishes)
        GT_ACTIVATION(&t, min_max.out + split.item, split.row) = best;
}

/* A block has one bias. Its warps share the calls, and a warp's threads the rows. */
GT_KERNEL gt_bias_gradient_kernel(GT_KERNEL_PARAMETERS, gt_bias_gradient p) {
    GT_SHARED gt_real scratch[GT_BLOCK];
    GT_BEGIN(t);
    const int unit = GT_BLOCK_NUMBER;
    gt_real total = 0;
    for (int row = GT_THREAD % GT_WARP; row < t.rows; row += GT_WARP) {
        gt_real part = 0;
#pragma unroll 8
        for (int call = GT_THREAD / GT_WARP; call < p.call_count; call += GT_BLOCK / GT_WARP)
            part += GT_ACTIVATION(&t, t.launch_tables[p.calls + call] + unit, row);
        total += part;
    }
    total = gt_group_sum(total, GT_BLOCK, scratch);
    if (GT_THREAD == 0)
        t.parameters[p.out + unit] = total + (p.accumulate ? t.parameters[p.out + unit] : 0);
}

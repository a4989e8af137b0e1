/* tensors.cu: elementwise work on whole arrays. */

/* out[i] = a[i] op b[i], where a missing array stands for its number. `op` is a gt_arithmetic.
 * Any grid covers any count. `out` overlaps neither operand. */
GT_KERNEL gt_arithmetic_kernel(GT_GLOBAL float *out, GT_GLOBAL const float *a, GT_GLOBAL const float *b,
                               float a_number, float b_number, int op, gt_size count) {
    for (gt_size i = (gt_size)GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD; i < count;
         i += (gt_size)GT_BLOCK_COUNT * GT_BLOCK) {
        float left = a ? a[i] : a_number, right = b ? b[i] : b_number;
        out[i] = op == 0 ? left + right : op == 1 ? left - right : op == 2 ? left * right : left / right;
    }
}

/* bfloat16.cu: operands for the tensor cores. CUDA only. */

/* Rounds to nearest, ties to even. A NaN stays one. */
GT_INLINE unsigned gt_to_bfloat16(float value) {
    unsigned bits = __float_as_uint(value);
    return value != value ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
}

/* out[i * out_pitch + j] = in[i * in_pitch + j] for i below rows and j below columns. */
GT_KERNEL gt_narrow_kernel(unsigned short *out, const float *in, int rows, int columns, int in_pitch,
                           int out_pitch) {
    gt_await_previous_kernel();
    int pieces = (columns - 1) / (4 * GT_BLOCK) + 1;
    for (gt_size piece = GT_BLOCK_NUMBER; piece < (gt_size)rows * pieces; piece += GT_BLOCK_COUNT) {
        gt_size i = piece / pieces;
#pragma unroll
        for (int n = 0; n < 4; n++) {
            int j = ((int)(piece % pieces) * 4 + n) * GT_BLOCK + GT_THREAD;
            if (j < columns)
                out[i * out_pitch + j] = (unsigned short)gt_to_bfloat16(in[i * in_pitch + j]);
        }
    }
}

/* elements.cu: copies scattered elements. The kernels take the arguments of those in tensors.cu, and
 * gt_edge_task says what its fields are to each. Any grid covers any count. */
#define GT_EDGE_PARAMETERS                                                                                   \
    GT_GLOBAL int *out, GT_GLOBAL const int *places, GT_GLOBAL int *counts, GT_GLOBAL const int *in,         \
        GT_GLOBAL const void *b, GT_GLOBAL const void *c, GT_BY_VALUE gt_tensor_task task
#define GT_EACH_INDEX(i, count)                                                                              \
    for (long i = (long)GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD; i < (count);                                 \
         i += (long)GT_BLOCK_COUNT * GT_BLOCK)

/* Element i of `out`, from the word `first` on, becomes element places[i] of `in`. */
GT_KERNEL gt_take_kernel(GT_EDGE_PARAMETERS) {
    const int words = task.edges.words;
    GT_EACH_INDEX(i, task.count) {
        for (int k = 0; k < words; k++)
            out[task.edges.first + i * words + k] = in[(long)places[i] * words + k];
    }
}

/* Element places[i] of `out` becomes element i of those that follow the places, or else words of `fill`. */
GT_KERNEL gt_put_kernel(GT_EDGE_PARAMETERS) {
    const int words = task.edges.words;
    GT_EACH_INDEX(i, task.count) {
        for (int k = 0; k < words; k++)
            out[(long)places[i] * words + k] =
                task.edges.has_values ? places[task.count + i * words + k] : task.edges.fill;
    }
}

/* Element places[2i + 1] of `out` becomes element places[2i] of `in`, which is another buffer. */
GT_KERNEL gt_move_kernel(GT_EDGE_PARAMETERS) {
    const int words = task.edges.words;
    GT_EACH_INDEX(i, task.count) {
        for (int k = 0; k < words; k++)
            out[(long)places[2 * i + 1] * words + k] = in[(long)places[2 * i] * words + k];
    }
}

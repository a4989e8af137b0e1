/* rounds.cu: what the kernels of a round of SET or RigL share; see shared/edges.h. They take the arguments of
 * those in tensors.cu. Only integers are combined atomically, so no result depends on the order of the
 * threads.
 */
#define GT_ROUND_PARAMETERS                                                                                  \
    GT_GLOBAL float *out, GT_GLOBAL int *state, GT_GLOBAL int *work, GT_GLOBAL const gt_listed_edge *list,   \
        GT_GLOBAL float *b, GT_GLOBAL float *c, GT_BY_VALUE gt_tensor_task task
#define GT_HEADER ((GT_GLOBAL const gt_round_header *)work)
#define GT_LAYERS ((GT_GLOBAL const gt_round_layer *)(work + GT_HEADER->layers))
#define GT_SELECTIONS ((GT_GLOBAL gt_selection *)(work + GT_HEADER->selections))

/* The numbers ascend. */
GT_INLINE int gt_count_below(GT_GLOBAL const int *numbers, int count, int limit) {
    int low = 0;
    while (low < count) {
        const int middle = low + (count - low) / 2;
        if (numbers[middle] < limit)
            low = middle + 1;
        else
            count = middle;
    }
    return low;
}

GT_INLINE GT_GLOBAL const gt_round_layer *gt_layer_of_edge(GT_GLOBAL const int *work, int e) {
    GT_GLOBAL const gt_round_layer *layer = GT_LAYERS;
    while (e >= layer->first + layer->count)
        layer++;
    return layer;
}

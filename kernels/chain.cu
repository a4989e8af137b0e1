/* chain.cu: the tile schedule on tensor cores. A warp carries 16 rows forward and back, the weights wait in
 * shared memory as bf16, and each block keeps its own sums of the gradients; see gt_chain_launch.
 * CUDA only. src/codegen/chain.c writes gt_run_chain and lays out the shared memory. */

extern __shared__ __align__(16) char gt_chain_memory[];
#define GT_CHAIN_AT(type, offset) ((type *)(gt_chain_memory + (offset)))

typedef struct {
    gt_team rows;
    const int *data_rows;
    int batch_rows, x_columns, y_columns;
    int data_row, next_data_row, later_data_row;
    float row_weight;
    double loss;
} gt_chain;

GT_KERNEL gt_shuffle_kernel(GT_PARAMETERS, gt_chain_launch chain) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    const int row = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD,
              data_row = gt_padded_data_row(t.step, row, t.rows);
    gt_await_previous_kernel();
    if (row < t.rows)
        ((int *)GT_WORKSPACE(&t, chain.data_rows))[row] = data_row;
}

/* Leaves zeros up to multiples of 16. */
template <int LINES, int LENGTH>
GT_INLINE void gt_hold_weights(gt_bfloat16 *to, const float *from, int line_stride, int stride) {
    enum { PAIRS = (LENGTH + 15) / 16 * 8 };
#pragma unroll 8
    for (int i = GT_THREAD; i < (LINES + 15) / 16 * 16 * PAIRS; i += GT_BLOCK) {
        const int line = i / PAIRS, at = i % PAIRS * 2;
        const float *pair = from + line * line_stride + at * stride;
        *(unsigned *)(to + line * GT_BAND_PITCH(LENGTH) + at) = gt_narrow_pair(
            line < LINES && at < LENGTH ? pair[0] : 0, line < LINES && at + 1 < LENGTH ? pair[stride] : 0);
    }
}

GT_INLINE void gt_hold_bias(float *to, const float *from, int units) {
    if (GT_THREAD < (units + 7) / 8 * 8)
        to[GT_THREAD] = GT_THREAD < units ? from[GT_THREAD] : 0;
}

GT_INLINE int gt_data_row_ahead(const gt_chain *chain, int rounds) {
    const gt_team *t = &chain->rows;
    const gt_size row = t->first_row + t->row + (gt_size)rounds * GT_BLOCK_COUNT * GT_CHAIN_ROWS;
    return chain->data_rows[min(row, (gt_size)chain->batch_rows - 1)];
}

GT_INLINE void gt_prefetch_row(const float *data, int data_row, int columns) {
    for (int at = 0; at < columns + 31; at += 32)
        if (columns > 0)
            asm volatile(
                "prefetch.global.L2 [%0];" ::"l"(data + (gt_size)data_row * columns + min(at, columns - 1)));
}

/* Whether the block has rows left. Asks for the next round's data meanwhile. */
GT_INLINE bool gt_begin_round(gt_chain *chain) {
    const gt_team *t = &chain->rows;
    GT_BARRIER();
    chain->data_row = chain->next_data_row;
    chain->next_data_row = chain->later_data_row;
    chain->later_data_row = gt_data_row_ahead(chain, 2);
    gt_prefetch_row(t->item ? t->y : t->x, chain->next_data_row,
                    t->item ? chain->y_columns : chain->x_columns);
    return t->first_row - GT_THREAD / GT_WARP * GT_TILE_ROWS < chain->batch_rows;
}

GT_INLINE void gt_end_round(gt_chain *chain) {
    chain->rows.first_row += GT_BLOCK_COUNT * GT_CHAIN_ROWS;
}

GT_INLINE void gt_chain_loss(gt_chain *chain, gt_loss_task loss) {
    const gt_team *t = &chain->rows;
    if (t->item > 0)
        return;
    const bool exists = t->first_row + t->row < chain->batch_rows;
    chain->loss += exists ? GT_V(t, loss.slot, t->row) : 0;
    GT_V(t, loss.seed, t->row) = exists ? chain->row_weight : 0;
}

GT_INLINE void gt_run_chain(gt_chain *block, float *sums);

extern "C" __global__ __launch_bounds__(GT_BLOCK, 1) void gt_chain_kernel(GT_PARAMETERS,
                                                                          gt_chain_launch launch) {
    __shared__ double scratch[GT_BLOCK];
    const int warp = GT_THREAD / GT_WARP;
    gt_chain chain = {gt_subteam(gt_grid_team(GT_ARGUMENTS), GT_TILE_ROWS, warp * GT_WARP, GT_WARP)};
    gt_team *t = &chain.rows;
    t->v = GT_CHAIN_AT(float, 0) + warp * GT_HELD_SLOTS * GT_TILE_ROWS;
    t->first_row = GT_BLOCK_NUMBER * GT_CHAIN_ROWS + warp * GT_TILE_ROWS;
    chain.data_rows = (const int *)GT_WORKSPACE(t, launch.data_rows);
    chain.batch_rows = spread.rows;
    chain.x_columns = GT_X_COLUMNS;
    chain.y_columns = GT_Y_COLUMNS;
    chain.row_weight = t->step->row_weight;
    gt_await_previous_kernel();
    chain.next_data_row = gt_data_row_ahead(&chain, 0);
    chain.later_data_row = gt_data_row_ahead(&chain, 1);
    float *sums = t->scratch + (gt_size)GT_BLOCK_NUMBER * launch.gradient_count;
    for (int i = GT_THREAD; i < launch.gradient_count; i += GT_BLOCK)
        sums[i] = 0;
    gt_run_chain(&chain, sums);
    const double loss = gt_block_sum(chain.loss, scratch);
    if (GT_THREAD == 0)
        gt_report_loss(t, loss);
}

/* Adds the blocks' sums: a warp takes 32 gradients of some blocks. */
GT_KERNEL gt_chain_sums_kernel(GT_PARAMETERS, gt_chain_launch launch) {
    __shared__ float shares[GT_BLOCK];
    GT_BEGIN(t);
    const int i = GT_BLOCK_NUMBER * GT_WARP + GT_LANE;
    float total = 0;
#pragma unroll 16
    for (int block = GT_THREAD / GT_WARP; block < launch.blocks; block += GT_CHAIN_WARPS)
        total += t.scratch[(gt_size)block * launch.gradient_count + min(i, launch.gradient_count - 1)];
    shares[GT_THREAD] = total;
    GT_BARRIER();
    if (GT_THREAD >= GT_WARP || i >= launch.gradient_count)
        return;
    for (int warp = 1; warp < GT_CHAIN_WARPS; warp++)
        total += shares[warp * GT_WARP + GT_THREAD];
    u[launch.first_gradient + i] = total;
}

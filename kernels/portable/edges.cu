/* edges.cu: what rewiring does on a device. The kernels take the arguments of those in tensors.cu, and
 * gt_edge_task says what its fields are to each. Any grid covers any count. Only integers are added
 * atomically, so no result depends on the order of the threads, but for the order of the collected cells. */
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

enum { GT_EDGE_DEPTH = 16, GT_EDGE_PITCH = GT_EDGE_TILE + 4, GT_EDGE_SIDE = 8 };

/* A thread's share of GT_EDGE_DEPTH rows of a tile's sources or units. What is not finite reads as 0. */
GT_INLINE void gt_fetch_lines(float *held, GT_GLOBAL const int *in, const int *offsets, int row, int rows) {
#pragma unroll
    for (int n = 0; n < GT_EDGE_SIDE; n++) {
        const float value =
            offsets[n] >= 0 && row < rows ? ((GT_GLOBAL const float *)in)[(long)offsets[n] * rows + row] : 0;
        held[n] = value - value == 0 ? value : 0;
    }
}

/* The n-th of a thread's sources or units. Each four are neighbours. */
GT_INLINE int gt_line_of(int thread, int n) {
    return n / 4 * (GT_EDGE_TILE / 2) + 4 * thread + n % 4;
}

/* out[i * units + j] = the bits of |sum over the rows of source (first + i) * the gradient of unit j|, or 0
 * for a NaN. `in` has the activations, and `places` the offsets of the units' gradients and then of the
 * sources. A block takes a tile, and a thread 8 x 8 of its cells. task.count is GT_BLOCK for each tile. */
GT_KERNEL gt_edge_gradients_kernel(GT_EDGE_PARAMETERS) {
    GT_SHARED float stage[2][GT_EDGE_DEPTH][GT_EDGE_PITCH];
    const gt_edge_task e = task.edges;
    const int across = (e.units - 1) / GT_EDGE_TILE + 1, x = GT_THREAD % 16, y = GT_THREAD / 16;
    for (int tile = GT_BLOCK_NUMBER; tile < task.count / GT_BLOCK; tile += GT_BLOCK_COUNT) {
        const int top = tile / across * GT_EDGE_TILE, left = tile % across * GT_EDGE_TILE;
        int offsets[2][GT_EDGE_SIDE];
        float held[2][GT_EDGE_SIDE], totals[GT_EDGE_SIDE][GT_EDGE_SIDE];
#pragma unroll
        for (int n = 0; n < GT_EDGE_SIDE; n++) {
            const int source = top + y + 16 * n, unit = left + y + 16 * n;
            offsets[0][n] = source < e.sources ? places[e.units + e.first + source] : -1;
            offsets[1][n] = unit < e.units ? places[unit] : -1;
#pragma unroll
            for (int m = 0; m < GT_EDGE_SIDE; m++)
                totals[n][m] = 0;
        }
        gt_fetch_lines(held[0], in, offsets[0], x, e.rows);
        gt_fetch_lines(held[1], in, offsets[1], x, e.rows);
        for (int row = 0; row < e.rows; row += GT_EDGE_DEPTH) {
            GT_BARRIER();
#pragma unroll
            for (int n = 0; n < GT_EDGE_SIDE; n++) {
                stage[0][x][y + 16 * n] = held[0][n];
                stage[1][x][y + 16 * n] = held[1][n];
            }
            GT_BARRIER();
            gt_fetch_lines(held[0], in, offsets[0], row + GT_EDGE_DEPTH + x, e.rows);
            gt_fetch_lines(held[1], in, offsets[1], row + GT_EDGE_DEPTH + x, e.rows);
#pragma unroll
            for (int k = 0; k < GT_EDGE_DEPTH; k++) {
                const gt_real4 s0 = GT_LOAD4(&stage[0][k][gt_line_of(y, 0)]),
                               s1 = GT_LOAD4(&stage[0][k][gt_line_of(y, 4)]),
                               u0 = GT_LOAD4(&stage[1][k][gt_line_of(x, 0)]),
                               u1 = GT_LOAD4(&stage[1][k][gt_line_of(x, 4)]);
                const float sources[] = {s0.x, s0.y, s0.z, s0.w, s1.x, s1.y, s1.z, s1.w},
                            units[] = {u0.x, u0.y, u0.z, u0.w, u1.x, u1.y, u1.z, u1.w};
#pragma unroll
                for (int n = 0; n < GT_EDGE_SIDE * GT_EDGE_SIDE; n++)
                    totals[n / GT_EDGE_SIDE][n % GT_EDGE_SIDE] +=
                        sources[n / GT_EDGE_SIDE] * units[n % GT_EDGE_SIDE];
            }
        }
#pragma unroll
        for (int n = 0; n < GT_EDGE_SIDE * GT_EDGE_SIDE; n++) {
            const int source = top + gt_line_of(y, n / GT_EDGE_SIDE),
                      unit = left + gt_line_of(x, n % GT_EDGE_SIDE);
            const float size = fabs(totals[n / GT_EDGE_SIDE][n % GT_EDGE_SIDE]);
            if (source < e.sources && unit < e.units)
                ((GT_GLOBAL float *)out)[source * e.units + unit] = size > 0 ? size : 0;
        }
    }
}

/* A cell's rank is its size, and then how early it is. It has none if its bits are negative. */
GT_INLINE long gt_rank_of_cell(GT_GLOBAL const int *in, long cell) {
    return (long)in[cell] * GT_MOST_CELLS + (GT_MOST_CELLS - 1 - cell);
}

/* counts[bin] gains the cells whose rank, shifted right by `shift`, is least + bin. task.count only sets the
 * size of the grid. */
GT_KERNEL gt_count_ranks_kernel(GT_EDGE_PARAMETERS) {
    GT_SHARED int bins[GT_RANK_BINS];
    for (int bin = GT_THREAD; bin < GT_RANK_BINS; bin += GT_BLOCK)
        bins[bin] = 0;
    GT_BARRIER();
    GT_EACH_INDEX(cell, task.edges.sources * task.edges.units) {
        const long bin = (gt_rank_of_cell(in, cell) >> task.edges.shift) - task.edges.least;
        if (bin >= 0 && bin < GT_RANK_BINS)
            GT_ATOMIC_ADD(&bins[bin], 1);
    }
    GT_BARRIER();
    for (int bin = GT_THREAD; bin < GT_RANK_BINS; bin += GT_BLOCK)
        if (bins[bin] > 0)
            GT_ATOMIC_ADD(&counts[bin], bins[bin]);
}

/* Each cell whose rank is `least` or more appends its number and its bits to the pairs that start at
 * counts[2]. counts[0] is how many those are. */
GT_KERNEL gt_collect_cells_kernel(GT_EDGE_PARAMETERS) {
    GT_EACH_INDEX(cell, task.count) {
        if (gt_rank_of_cell(in, cell) >= task.edges.least) {
            const int at = 2 + 2 * GT_ATOMIC_ADD(&counts[0], 1);
            counts[at] = (int)cell;
            counts[at + 1] = in[cell];
        }
    }
}

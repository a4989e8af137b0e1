/* matmul.cu: GEMMs of any shape; launches.h has the contract.
 * Each thread holds 4 x 4 sums. A tile smaller than 64 x 64 leaves threads over, which split the
 * depth between them; their sums are then added in order. */

/* Numbers: both operands' stage at the smallest tile. */
enum { GT_MATMUL_SHARED = 2 * 16 * GT_SMALL_TILE_LOADS * 20 };

GT_INLINE GT_GLOBAL gt_real *gt_matrix_start(const gt_threads *t, gt_matrix matrix) {
    return matrix.space == GT_IN_PARAMETERS ? t->parameters + matrix.first
                                            : &GT_ACTIVATION(t, matrix.first, 0);
}

/* Which entry (i, k) of a stage a thread's n-th load is. Neighbouring threads read neighbouring
 * addresses, and write different banks. */
GT_INLINE void gt_stage_entry(gt_matrix matrix, int tile, int n, int *i, int *k) {
    int e = GT_THREAD + n * GT_BLOCK;
    *i = (matrix.stride == 1 ? e : e >> 3) & (tile - 1);
    *k = matrix.stride == 1 ? e / tile : (e & 7) + e / (8 * tile) * 8;
}

GT_INLINE void gt_fetch_stage(GT_GLOBAL const gt_real *start, gt_matrix matrix, int count, int depth,
                              int tile, int loads, gt_real *held) {
#pragma unroll
    for (int n = 0; n < loads; n++) {
        int i, k;
        gt_stage_entry(matrix, tile, n, &i, &k);
        held[n] =
            i < count && k < depth ? start[(gt_size)i * matrix.stride + (gt_size)k * matrix.depth_stride] : 0;
    }
}

GT_INLINE void gt_store_stage(GT_LOCAL gt_real *stage, gt_matrix matrix, int tile, int loads,
                              const gt_real *held) {
#pragma unroll
    for (int n = 0; n < loads; n++) {
        int i, k;
        gt_stage_entry(matrix, tile, n, &i, &k);
        stage[k * (tile + 4) + i] = held[n];
    }
}

/* Where a slice's sum for entry (i, j) of the tile waits. The shuffling spreads a warp's writes over the
 * banks. */
GT_INLINE int gt_sum_offset(int tile, int slice, int i, int j) {
    return ((slice * tile + i) * tile + j) ^ (slice & 1) << 4 ^ (i >> 2 & 3) << 2;
}

/* Leaves each slice's tile x tile sums in shared memory, one after another. */
GT_INLINE void gt_multiply_tile(const gt_threads *t, const gt_matmul *mm, int tile, int i0, int j0, int part,
                                GT_LOCAL gt_real *shared) {
    const int loads = tile == 16 ? GT_SMALL_TILE_LOADS : 8, stage = loads * GT_BLOCK / tile, pitch = tile + 4;
    const int across = tile / 4, slices = GT_BLOCK / (across * across);
    int column = GT_THREAD % across * 4, row = GT_THREAD / across % across * 4,
        slice = GT_THREAD / (across * across);
    int share = ((mm->depth - 1) / (stage * mm->parts) + 1) * stage, begin = part * share,
        left = min(share, mm->depth - begin);
    GT_GLOBAL const gt_real *a =
        gt_matrix_start(t, mm->a) + (gt_size)i0 * mm->a.stride + (gt_size)begin * mm->a.depth_stride;
    GT_GLOBAL const gt_real *b =
        gt_matrix_start(t, mm->b) + (gt_size)j0 * mm->b.stride + (gt_size)begin * mm->b.depth_stride;
    GT_LOCAL gt_real *a_stage = shared, *b_stage = shared + stage * pitch;
    gt_real sums[4][4] = {{0}}, a_held[16], b_held[16];

    gt_fetch_stage(a, mm->a, mm->m - i0, left, tile, loads, a_held);
    gt_fetch_stage(b, mm->b, mm->n - j0, left, tile, loads, b_held);
    for (; left > 0; left -= stage) {
        gt_store_stage(a_stage, mm->a, tile, loads, a_held);
        gt_store_stage(b_stage, mm->b, tile, loads, b_held);
        GT_BARRIER();
        if (left > stage) {
            a += (gt_size)stage * mm->a.depth_stride;
            b += (gt_size)stage * mm->b.depth_stride;
            gt_fetch_stage(a, mm->a, mm->m - i0, left - stage, tile, loads, a_held);
            gt_fetch_stage(b, mm->b, mm->n - j0, left - stage, tile, loads, b_held);
        }
        for (int group = 0; group < min(left, stage); group += 8 * slices)
#pragma unroll
            for (int n = 0; n < 8; n++) {
                int k = group + n * slices + slice;
                gt_real4 a4 = GT_LOAD4(a_stage + k * pitch + row),
                         b4 = GT_LOAD4(b_stage + k * pitch + column);
                gt_real as[4] = {a4.x, a4.y, a4.z, a4.w}, bs[4] = {b4.x, b4.y, b4.z, b4.w};
#pragma unroll
                for (int e = 0; e < 16; e++)
                    sums[e / 4][e % 4] += as[e / 4] * bs[e % 4];
            }
        GT_BARRIER();
    }
#pragma unroll
    for (int e = 0; e < 16; e++)
        shared[gt_sum_offset(tile, slice, row + e / 4, column + e % 4)] = sums[e / 4][e % 4];
    GT_BARRIER();
}

GT_INLINE void gt_finish_entry(const gt_threads *t, const gt_matmul *mm, int i, int j, gt_real total) {
    GT_GLOBAL gt_real *out = gt_matrix_start(t, mm->c) + (gt_size)i * mm->c.stride + j;
    *out = total + (mm->bias < 0 ? 0 : t->parameters[mm->bias + i]) + (mm->accumulate ? *out : 0);
}

/* A block's tile, and what its threads need to finish their entries of it. */
typedef struct {
    int i0, j0, part;
    int update_offset, failed;
    int masked; /* a bit for each of the thread's entries */
    gt_parameter parameters[16];
} gt_tile;

GT_INLINE void gt_place_tile(const gt_matmul *mm, int tile, int block, gt_tile *own) {
    int across = (mm->n - 1) / tile + 1, down = (mm->m - 1) / tile + 1;
    own->j0 = block % across * tile;
    own->i0 = block / across % down * tile;
    own->part = block / across / down;
}

/* Starts the reads that an update needs, so that they pass while the block multiplies. */
GT_INLINE void gt_request_parameters(const gt_threads *t, const gt_matmul *mm, int tile, int update_offset,
                                     gt_tile *own) {
    own->update_offset = update_offset;
    own->masked = 0;
#pragma unroll
    for (int n = 0; n < tile * tile / GT_BLOCK; n++) {
        int i = own->i0 + (GT_THREAD + n * GT_BLOCK) / tile, j = own->j0 + GT_THREAD % tile;
        if (update_offset && i < mm->m && j < mm->n) {
            int offset = mm->c.first - update_offset + i * mm->c.stride + j;
            own->parameters[n] = gt_read_parameter(t, offset);
            own->masked |= gt_is_masked(t, offset) << n;
        }
    }
}

GT_INLINE void gt_finish_tile(const gt_threads *t, const gt_matmul *mm, int tile, const gt_tile *own,
                              const gt_update *update, GT_LOCAL const gt_real *sums) {
    const int entries = tile * tile / GT_BLOCK, slices = 16 / entries;
    /* After rewiring, each weight has its own head start. Those are read together, so that one wait serves.
     */
    const int staggers =
        tile <= 32 && own->update_offset && update->rule == GT_RULE_STAGGERED_ADAM && update->span_count == 0;
    gt_real head_starts[4][GT_OWN_RATE];
#pragma unroll
    for (int n = 0; n < 4 && n < entries; n++) {
        int i = own->i0 + (GT_THREAD + n * GT_BLOCK) / tile, j = own->j0 + GT_THREAD % tile;
        long offset = mm->c.first - own->update_offset + i * mm->c.stride + j;
        if (staggers && i < mm->m && j < mm->n) {
            head_starts[n][GT_OWN_FIRST] = t->own_settings[offset * GT_OWN_RATE + GT_OWN_FIRST];
            head_starts[n][GT_OWN_SECOND] = t->own_settings[offset * GT_OWN_RATE + GT_OWN_SECOND];
        }
    }
#pragma unroll
    for (int n = 0; n < entries; n++) {
        int i = own->i0 + (GT_THREAD + n * GT_BLOCK) / tile, j = own->j0 + GT_THREAD % tile;
        gt_real total = 0;
#pragma unroll
        for (int slice = 0; slice < slices; slice++)
            total += sums[gt_sum_offset(tile, slice, i - own->i0, j - own->j0)];
        if (i >= mm->m || j >= mm->n || own->failed || own->masked >> n & 1)
            continue;
        const int offset = mm->c.first - own->update_offset + i * mm->c.stride + j;
        if (staggers)
            gt_write_parameter(t, offset,
                               gt_with_head_start(update, own->parameters[n], total, head_starts[n % 4]));
        else if (own->update_offset)
            gt_update_parameter(t, update, offset, own->parameters[n], total);
        else if (mm->parts > 1)
            t->scratch[((gt_size)own->part * mm->m + i) * mm->n + j] = total;
        else
            gt_finish_entry(t, mm, i, j, total);
    }
}

GT_INLINE void gt_matmul_block(const gt_threads *t, const gt_matmul *mm, int tile, int block,
                               int update_offset, GT_LOCAL gt_real *shared) {
    gt_tile own;
    gt_place_tile(mm, tile, block, &own);
    gt_request_parameters(t, mm, tile, update_offset, &own);
    own.failed = update_offset && t->report->failed_step;
    gt_update update = t->step->update;
    gt_multiply_tile(t, mm, tile, own.i0, own.j0, own.part, shared);
    gt_finish_tile(t, mm, tile, &own, &update, shared);
}

#ifdef GT_MATMUL_TILE
#define GT_NAME_WITH(prefix, tile) prefix##tile
#define GT_MATMUL_NAME(tile) GT_NAME_WITH(gt_matmul_kernel_, tile)
GT_KERNEL GT_MATMUL_NAME(GT_MATMUL_TILE)(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    GT_SHARED gt_real shared[GT_MATMUL_SHARED];
    GT_BEGIN(t);
    gt_matmul_block(&t, &matmul, GT_MATMUL_TILE, GT_BLOCK_NUMBER, 0, shared);
}
#endif

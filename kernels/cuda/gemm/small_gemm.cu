/* small_gemm.cu: GEMMs so small that waiting for memory is most of their time. CUDA only.
 * A block asks for both operands' whole panels at once, waits once, and multiplies as matmul.cu does.
 * Shared memory: two panels of tile x (depth held + 4) floats, where the sums also end up, then the
 * numbers of the data's rows. */

/* In shared memory a panel keeps its direction: runs along the depth, `pitch` apart, or across it. */
template <int TILE> struct gt_panel {
    gt_matrix matrix;
    int first, count, pitch;
    float *held;

    __device__ bool runs_by_depth() const {
        return matrix.depth_stride == 1;
    }

    /* The same panel with what is known of it as constants, so that less is compiled. A GEMM's depth runs
     * along the data's rows. A gradient's runs across them, and along the activations. */
    template <bool FOR_GRADIENT, bool IS_DATA> __device__ gt_panel known() const {
        gt_panel same = *this;
        if (IS_DATA || FOR_GRADIENT)
            same.matrix.space = IS_DATA ? GT_IN_DATA : GT_IN_ACTIVATIONS;
        else
            __builtin_assume(same.matrix.space != GT_IN_DATA);
        if (IS_DATA != FOR_GRADIENT)
            same.matrix.depth_stride = 1;
        else if (IS_DATA)
            __builtin_assume(same.matrix.depth_stride != 1);
        return same;
    }

    /* The usual case, in few instructions: with so few warps, each one's latency shows. Lines past the
     * last repeat it when they run by depth, since their sums go unused. */
    template <bool IS_WHOLE>
    __device__ void start_aligned_copy(const float *start, int stride, int first_line, int depth,
                                       int lane_bits, const int *data_rows) const {
        const int at = 4 * (GT_THREAD & ((1 << lane_bits) - 1)), own = GT_THREAD >> lane_bits,
                  step = GT_BLOCK >> lane_bits;
        if (!runs_by_depth()) {
            const int floats = IS_WHOLE ? 4 : min(max(count - at, 0), 4);
            start += floats ? at : 0;
#pragma unroll(IS_WHOLE ? 4 : 1)
            for (int line = own; line < depth; line += step)
                gt_start_copy4(held + line * TILE + at,
                               start + (gt_size)(data_rows ? data_rows[line] : first_line + line) * stride,
                               floats);
            if (!IS_WHOLE && own < (-depth & 3))
                *(float4 *)(held + (depth + own) * TILE + at) = float4{};
            return;
        }
        for (int line = own; line < TILE; line += step) {
            const int real = IS_WHOLE ? line : min(line, count - 1);
            const float *from = start + (gt_size)(data_rows ? data_rows[real] : first_line + real) * stride;
#pragma unroll(IS_WHOLE ? 4 : 1)
            for (int n = at; n < depth; n += 4 << lane_bits)
                gt_start_copy4(held + line * pitch + n, from + n, IS_WHOLE ? 4 : min(depth - n, 4));
        }
    }

    /* Leaves zeros past the depth, up to a multiple of four. */
    __device__ void start_copy(const gt_threads *t, int begin, int depth, const int *data_rows) const {
        const bool by_depth = runs_by_depth(), gathers = matrix.space == GT_IN_DATA;
        const int padded = (depth + 3) & ~3, lane_bits = by_depth ? (depth > 64 ? 5 : 3) : TILE == 16 ? 2 : 3;
        const int lines = by_depth ? TILE : padded, real_lines = by_depth ? count : depth;
        const int length = by_depth ? padded : TILE, real_length = by_depth ? depth : count;
        const int stride = by_depth ? matrix.stride : matrix.depth_stride,
                  first_line = by_depth ? first : begin;
        const float *start =
            (gathers ? t->x + matrix.first : gt_matrix_start(t, matrix)) + (by_depth ? begin : first);
        if (__builtin_expect(gt_is_aligned4(start, stride) && count == TILE && depth == padded, 1))
            return start_aligned_copy<true>(start, stride, first_line, depth, lane_bits,
                                            gathers ? data_rows : nullptr);
        if (gt_is_aligned4(start, stride))
            return start_aligned_copy<false>(start, stride, first_line, depth, lane_bits,
                                             gathers ? data_rows : nullptr);
        for (int line = GT_THREAD >> lane_bits; line < lines; line += GT_BLOCK >> lane_bits) {
            int real = min(line, real_lines - 1), left = line < real_lines ? real_length : 0;
            const float *from = start + (gt_size)(gathers ? data_rows[real] : first_line + real) * stride;
            float *to = held + line * (by_depth ? pitch : TILE);
#pragma unroll 1
            for (int at = 4 * (GT_THREAD & ((1 << lane_bits) - 1)); at < length; at += 4 << lane_bits) {
                int floats = min(max(left - at, 0), 4);
                gt_start_unaligned_copy4(to + at, from + (floats ? at : 0), floats);
            }
        }
    }

    __device__ void start_gather(const gt_threads *t, int begin, int depth, int *data_rows) const {
        for (int line = GT_THREAD; line < (runs_by_depth() ? count : depth); line += GT_BLOCK)
            data_rows[line] = gt_data_row(t->step, (runs_by_depth() ? first : begin) + line);
        GT_BARRIER();
        start_copy(t, begin, depth, data_rows);
    }

    /* In place of gt_await_copies, for data that runs by depth. */
    __device__ void await_and_mask(const gt_threads *t, int masked_columns, int begin, int depth) const {
        enum { COLUMNS = (GT_PANEL_DEPTH(TILE) - 1) / GT_BLOCK + 1 };
        const int own = matrix.first + begin + GT_THREAD;
        unsigned words[COLUMNS];
#pragma unroll
        for (int n = 0; n < COLUMNS; n++)
            words[n] = GT_THREAD + n * GT_BLOCK < depth
                           ? gt_word_of_set(masked_columns, t->tables, own + n * GT_BLOCK)
                           : 0;
        gt_await_copies();
#pragma unroll
        for (int n = 0; n < COLUMNS; n++)
            if (gt_is_in_word(words[n], own))
#pragma unroll 4
                for (int line = 0; line < TILE; line++)
                    held[line * pitch + GT_THREAD + n * GT_BLOCK] = 0;
        GT_BARRIER();
    }

    /* Which of the tile's entries is the n-th of a thread at `offset`; chosen so that reads share no bank. */
    __device__ int entry(int offset, int n) const {
        return runs_by_depth() ? offset + n * (TILE / 4) : 4 * offset + n;
    }

    template <bool BY_DEPTH> __device__ void read(int offset, int k, float values[4][4]) const {
#pragma unroll
        for (int n = 0; n < 4; n++) {
            float4 four = GT_LOAD4(BY_DEPTH ? held + (offset + n * (TILE / 4)) * pitch + k
                                            : held + (k + n) * TILE + 4 * offset);
            float all[] = {four.x, four.y, four.z, four.w};
#pragma unroll
            for (int e = 0; e < 4; e++)
                (BY_DEPTH ? values[n][e] : values[e][n]) = all[e];
        }
    }
};

template <int TILE, bool A_BY_DEPTH, bool B_BY_DEPTH>
GT_INLINE void gt_multiply_panels(const gt_panel<TILE> &a, const gt_panel<TILE> &b, int depth,
                                  float sums[4][4]) {
    const int across = TILE / 4, slices = GT_BLOCK / (across * across);
#pragma unroll 1
    for (int k = GT_THREAD / (across * across) * 4; k < depth; k += 4 * slices) {
        float as[4][4], bs[4][4];
        a.template read<A_BY_DEPTH>(GT_THREAD / across % across, k, as);
        b.template read<B_BY_DEPTH>(GT_THREAD % across, k, bs);
#pragma unroll
        for (int e = 0; e < 64; e++)
            sums[e / 4 % 4][e % 4] += as[e / 4 % 4][e / 16] * bs[e % 4][e / 16];
    }
}

/* Awaits the previous kernel itself, once it has asked for what that one does not write: the data, and
 * the parameters that this block updates. An independent one leaves that to its caller. */
template <int TILE, bool FOR_GRADIENT>
GT_INLINE void gt_small_gemm_block(const gt_threads *t, const gt_matmul *mm, int block, int update_offset,
                                   bool is_independent, float *shared) {
    const int held = min((mm->depth + 7) & ~7, GT_PANEL_DEPTH(TILE)), across = TILE / 4;
    int *data_rows = (int *)shared + 2 * TILE * (held + 4);
    gt_tile own;
    gt_place_tile(mm, TILE, block, &own);
    const gt_panel<TILE> a = {mm->a, own.i0, min(mm->m - own.i0, TILE), held + 4, shared},
                         b = {mm->b, own.j0, min(mm->n - own.j0, TILE), held + 4, shared + TILE * (held + 4)};
    const bool a_is_data = a.matrix.space == GT_IN_DATA, gathers = a_is_data || b.matrix.space == GT_IN_DATA;
    const int first_stored = a_is_data ? 1 : 0, last_stored = gathers && !a_is_data ? 0 : 1; /* a is 0, b 1 */
    float sums[4][4] = {};
    for (int begin = 0; begin < mm->depth; begin += held) {
        int depth = min(held, mm->depth - begin);
        if (gathers) {
            const gt_panel<TILE> data = FOR_GRADIENT && a_is_data ? a : b;
            data.template known<FOR_GRADIENT, true>().start_gather(t, begin, depth, data_rows);
        }
        if (begin == 0) {
            gt_request_parameters(t, mm, TILE, update_offset, &own);
            if (FOR_GRADIENT || !is_independent)
                gt_await_previous_kernel();
            own.failed = update_offset ? t->report->failed_step : 0;
        }
#pragma unroll 1 /* a copy is long to compile */
        for (int side = first_stored; side <= last_stored; side++) {
            const gt_panel<TILE> stored = side == 0 ? a : b;
            stored.template known<FOR_GRADIENT, false>().start_copy(t, begin, depth, data_rows);
        }
        if (__builtin_expect(!FOR_GRADIENT && mm->masked_columns >= 0, 0))
            b.await_and_mask(t, mm->masked_columns, begin, depth);
        else
            gt_await_copies();
        if (a.runs_by_depth())
            b.runs_by_depth() ? gt_multiply_panels<TILE, true, true>(a, b, depth, sums)
                              : gt_multiply_panels<TILE, true, false>(a, b, depth, sums);
        else
            b.runs_by_depth() ? gt_multiply_panels<TILE, false, true>(a, b, depth, sums)
                              : gt_multiply_panels<TILE, false, false>(a, b, depth, sums);
        GT_BARRIER();
    }
    const gt_update update = t->step->update; /* only now, since registers are short */
#pragma unroll
    for (int e = 0; e < 16; e++) {
        const int slice = GT_THREAD / (across * across), i = a.entry(GT_THREAD / across % across, e / 4);
        shared[gt_sum_offset(TILE, slice, i, b.entry(GT_THREAD % across, e % 4))] = sums[e / 4][e % 4];
    }
    GT_BARRIER();
    gt_finish_tile(t, mm, TILE, &own, &update, shared);
}

/* A gradient needs no masked columns: what their columns give goes to masked parameters. */
template <bool FOR_GRADIENT>
GT_INLINE void gt_small_gemm(const gt_threads *t, const gt_matmul *mm, int block, int update_offset,
                             bool is_independent = false) {
    extern __shared__ __align__(16) float shared[];
    if (mm->tile == 16)
        gt_small_gemm_block<16, FOR_GRADIENT>(t, mm, block, update_offset, is_independent, shared);
    else
        gt_small_gemm_block<32, FOR_GRADIENT>(t, mm, block, update_offset, is_independent, shared);
}

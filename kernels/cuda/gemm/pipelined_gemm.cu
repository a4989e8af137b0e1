/* pipelined_gemm.cu: float32 GEMMs that are too small for the library and too large for one wait; see
 * gt_gemm_job. CUDA only. A thread has 8 x 4 sums and a warp 32 x 32, and the warps that are left over share
 * the depth. Their sums are added in order, and then those of the cluster's blocks. Shared memory: what the
 * cluster hands to this block, then the stages, where the warps' sums also end up. */

template <int FLOATS>
GT_INLINE void gt_copy_lines(float *to, int pitch, const float *from, int stride, int lines, int real_lines,
                             int room, int length) {
    const int bits = 31 - __clz(room / FLOATS), at = (GT_THREAD & ((1 << bits) - 1)) * FLOATS;
    const int floats = min(max(length - at, 0), FLOATS), step = GT_BLOCK >> bits;
    int line = GT_THREAD >> bits;
    if (at >= (length + 3 & ~3))
        return;
    from += floats ? at : 0;
    to += at;
#pragma unroll 4
    for (; line < real_lines; line += step)
        gt_start_copy<FLOATS>(to + line * pitch, from + (gt_size)line * stride, floats);
    for (; line < lines; line += step)
        gt_start_copy<FLOATS>(to + line * pitch, from, 0);
}

/* One operand's part of a stage. It keeps its direction, and has zeros up to a depth that is a multiple of
 * four. */
struct gt_side {
    int count, size, stride; /* of its entries across the depth: those that exist, and the tile's */
    bool by_depth;
    int pitch;

    __device__ void start_copy(float *to, const float *from, int depth, int stage_depth) const {
        const int lines = by_depth ? count : depth + 3 & ~3, real_lines = by_depth ? count : depth,
                  room = by_depth ? stage_depth : size, length = by_depth ? depth : count,
                  misalignment = (int)((gt_size)from / 4 | stride) & 3;
        if (misalignment == 0)
            gt_copy_lines<4>(to, pitch, from, stride, lines, real_lines, room, length);
        else if (misalignment == 2)
            gt_copy_lines<2>(to, pitch, from, stride, lines, real_lines, room, length);
        else
            gt_copy_lines<1>(to, pitch, from, stride, lines, real_lines, room, length);
    }
};

GT_INLINE gt_side gt_side_of(gt_matrix matrix, bool by_depth, int count, int size, int stage_depth) {
    return {min(count, size), size, by_depth ? matrix.stride : matrix.depth_stride, by_depth,
            (by_depth ? stage_depth : size) + 4};
}

/* Which of a warp tile's entries is the n-th of a thread that has COUNT; chosen so that reads share no bank.
 */
template <int COUNT> GT_INLINE int gt_own_entry(bool by_depth, int lane, int n) {
    enum { LANES = GT_WARP_TILE / COUNT };
    return by_depth ? lane + n * LANES : n / 4 * 4 * LANES + 4 * lane + n % 4;
}

template <int COUNT, bool BY_DEPTH>
GT_INLINE void gt_read_entries(const float *panel, int pitch, int k, float values[COUNT][4]) {
#pragma unroll
    for (int n = 0; n < COUNT; n++) {
        const float4 four =
            GT_LOAD4(BY_DEPTH ? panel + gt_own_entry<COUNT>(true, 0, n) * pitch + k
                              : panel + (k + n % 4) * pitch + gt_own_entry<COUNT>(false, 0, n / 4 * 4));
        const float all[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int e = 0; e < 4; e++)
            (BY_DEPTH ? values[n][e] : values[n / 4 * 4 + e][n % 4]) = all[e];
    }
}

template <bool A_BY_DEPTH, bool B_BY_DEPTH>
GT_INLINE void gt_multiply_stage(const float *a, int a_pitch, const float *b, int b_pitch, int first,
                                 int step, int depth, float sums[8][4]) {
#pragma unroll 2
    for (int k = first; k < depth; k += step) {
        float as[8][4], bs[4][4];
        gt_read_entries<8, A_BY_DEPTH>(a, a_pitch, k, as);
        gt_read_entries<4, B_BY_DEPTH>(b, b_pitch, k, bs);
#pragma unroll
        for (int e = 0; e < 128; e++)
            sums[e / 4 % 8][e % 4] += as[e / 4 % 8][e / 32] * bs[e % 4][e / 32];
    }
}

GT_INLINE void gt_finish_four(const gt_threads *t, const gt_gemm_job &job, int i, int j, float4 four) {
    const gt_matmul &mm = job.matmul;
    if (i >= mm.m || j >= mm.n)
        return;
    const bool is_whole = job.partial < 0, adds = is_whole && mm.accumulate;
    float *out = is_whole ? gt_matrix_start(t, mm.c) + (gt_size)i * mm.c.stride + j
                          : GT_WORKSPACE(t, job.partial) + i * mm.n + j;
    const float bias = mm.bias < 0 ? 0 : t->parameters[mm.bias + i];
    float all[] = {four.x + bias, four.y + bias, four.z + bias, four.w + bias};
#pragma unroll
    for (int e = 0; e < 4; e++)
        all[e] += adds && j + e < mm.n ? out[e] : 0;
    if (j + 4 <= mm.n && (gt_size)out % 16 == 0) {
        *(float4 *)out = make_float4(all[0], all[1], all[2], all[3]);
        return;
    }
#pragma unroll
    for (int e = 0; e < 4; e++)
        if (j + e < mm.n)
            out[e] = all[e];
}

GT_INLINE float4 gt_sum_of_fours(const float *first, int count, int apart) {
    float4 total = GT_LOAD4(first);
    for (int n = 1; n < count; n++) {
        const float4 more = GT_LOAD4(first + n * apart);
        total = make_float4(total.x + more.x, total.y + more.y, total.z + more.z, total.w + more.w);
    }
    return total;
}

/* Each block finishes an equal share of the tile. */
GT_INLINE void gt_finish_job(const gt_threads *t, const gt_gemm_job &job, const float *sums, float *inbox,
                             int rank, int block_bits) {
    const int entries = job.height * job.width, share = entries >> block_bits, pitch = job.width + 4,
              slices = GT_BLOCK / GT_WARP * GT_WARP_TILE * GT_WARP_TILE / entries,
              bits = 31 - __clz(job.width);
    for (int e = 4 * GT_THREAD; e < entries; e += 4 * GT_BLOCK) {
        const int i = e >> bits, j = e & (job.width - 1);
        const float4 total = gt_sum_of_fours(sums + i * pitch + j, slices, job.height * pitch);
        if (block_bits == 0)
            gt_finish_four(t, job, job.top + i, job.left + j, total);
        else
            *(float4 *)gt_in_other_block(inbox + rank * share + (e & (share - 1)), e / share) = total;
    }
    if (block_bits == 0)
        return;
    gt_await_cluster();
    for (int own = 4 * GT_THREAD; own < share; own += 4 * GT_BLOCK) {
        const int e = rank * share + own;
        gt_finish_four(t, job, job.top + (e >> bits), job.left + (e & (job.width - 1)),
                       gt_sum_of_fours(inbox + own, 1 << block_bits, share));
    }
}

/* The depth of a gradient runs along both operands. That of any other GEMM runs across its activations, and
 * its first weights are copied while the kernel before still runs. spread.way_bits gives the cluster's size.
 */
template <bool FOR_GRADIENT>
GT_INLINE void gt_pipelined_gemm(const gt_threads *t, gt_spread spread, gt_job_list list) {
    extern __shared__ __align__(16) float shared[];
    const int block_bits = FOR_GRADIENT ? 0 : spread.way_bits,
              rank = GT_BLOCK_NUMBER & ((1 << block_bits) - 1);
    const gt_gemm_job job =
        ((const gt_gemm_job *)(t->launch_tables + list.jobs))[GT_BLOCK_NUMBER >> block_bits];
    const gt_matmul &mm = job.matmul;
    const int stage_depth = GT_STAGE_DEPTH(job.height, job.width),
              stage_floats = GT_STAGE_FLOATS(job.height, job.width);
    const gt_side a = gt_side_of(mm.a, FOR_GRADIENT || mm.a.depth_stride == 1, mm.m - job.top, job.height,
                                 stage_depth),
                  b = gt_side_of(mm.b, FOR_GRADIENT, mm.n - job.left, job.width, stage_depth);
    const int share = ((job.end - job.begin - 1 >> block_bits) + 4) & ~3, begin = job.begin + rank * share,
              depth = max(min(share, job.end - begin), 0), pieces = (depth + stage_depth - 1) / stage_depth,
              count = pieces * (job.end_call - job.first_call) / 2,
              b_start = (job.height + 4) * (stage_depth + 4);
    float *stages = shared + (block_bits > 0 ? job.height * job.width : 0);

    const auto depth_of = [&](int number) { return min(stage_depth, depth - number % pieces * stage_depth); };
    const auto start_copy = [&](int number, int which) {
        gt_matrix matrix = which ? mm.b : mm.a;
        if (FOR_GRADIENT)
            matrix.first = t->launch_tables[job.first_call + 2 * (number / pieces) + which];
        const float *from = gt_matrix_start(t, matrix) +
                            (gt_size)(which ? job.left : job.top) * matrix.stride +
                            (gt_size)(begin + number % pieces * stage_depth) * matrix.depth_stride;
        gt_side_of(matrix, FOR_GRADIENT || (!which && a.by_depth), which ? b.count : a.count,
                   which ? job.width : job.height, stage_depth)
            .start_copy(stages + number % GT_GEMM_STAGES * stage_floats + which * b_start, from,
                        depth_of(number), stage_depth);
    };
    const bool starts_early = !FOR_GRADIENT && list.weights_are_ready;
    if (starts_early)
        gt_forget_cached_values();
#pragma unroll 1
    for (int number = 0; starts_early && number < min(count, (int)GT_GEMM_STAGES); number++)
        start_copy(number, 0);
    if (block_bits > 0) /* so that all have started */
        gt_await_cluster();
    GT_KEEP_ORDER(spread.is_independent);

    /* Neighbouring lanes read the same four entries, which halves the time of a read. */
    const int lane = GT_THREAD % GT_WARP, down = (lane >> 1 & 1) | (lane >> 3 & 2),
              across = (lane & 1) | (lane >> 1 & 6);
    const int warp = GT_THREAD / GT_WARP, wide = job.width / GT_WARP_TILE, high = job.height / GT_WARP_TILE,
              left = warp % wide * GT_WARP_TILE, top = warp / wide % high * GT_WARP_TILE,
              slice = warp / (wide * high), step = 4 * GT_BLOCK / GT_WARP / (wide * high);
    const int own_a = (top + gt_own_entry<8>(a.by_depth, down, 0)) * (a.by_depth ? a.pitch : 1),
              own_b =
                  b_start + (left + gt_own_entry<4>(FOR_GRADIENT, across, 0)) * (FOR_GRADIENT ? b.pitch : 1);
    float sums[8][4] = {};
#pragma unroll 1
    for (int next = 0, number = 1 - GT_GEMM_STAGES; number < count; next++, number++) {
        if (number > 0)
            GT_BARRIER();
#pragma unroll 1
        for (int which = starts_early && next < GT_GEMM_STAGES; next < count && which < 2; which++)
            start_copy(next, which);
        gt_end_copy_group();
        if (number < 0)
            continue;
        gt_await_copy_groups<GT_GEMM_STAGES - 1>();
        const float *stage = stages + number % GT_GEMM_STAGES * stage_floats;
        if (FOR_GRADIENT || a.by_depth)
            gt_multiply_stage<true, FOR_GRADIENT>(stage + own_a, a.pitch, stage + own_b, b.pitch, 4 * slice,
                                                  step, depth_of(number), sums);
        else
            gt_multiply_stage<false, false>(stage + own_a, a.pitch, stage + own_b, b.pitch, 4 * slice, step,
                                            depth_of(number), sums);
    }
    GT_BARRIER();
#pragma unroll
    for (int i = 0; i < 8; i++) {
        float *line = stages +
                      (slice * job.height + top + gt_own_entry<8>(a.by_depth, down, i)) * (job.width + 4) +
                      left;
        if (!FOR_GRADIENT)
            *(float4 *)(line + 4 * across) = make_float4(sums[i][0], sums[i][1], sums[i][2], sums[i][3]);
#pragma unroll
        for (int j = 0; FOR_GRADIENT && j < 4; j++)
            line[gt_own_entry<4>(true, across, j)] = sums[i][j];
    }
    GT_BARRIER();
    gt_finish_job(t, job, stages, shared, rank, block_bits);
}

extern "C" __global__ __launch_bounds__(GT_BLOCK, 2) void gt_pipelined_gemm_kernel(GT_KERNEL_PARAMETERS,
                                                                                   gt_job_list list) {
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    gt_pipelined_gemm<false>(&t, spread, list);
}

extern "C" __global__ __launch_bounds__(GT_BLOCK, 2) void gt_pipelined_gradient_kernel(GT_KERNEL_PARAMETERS,
                                                                                       gt_job_list list) {
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    gt_pipelined_gemm<true>(&t, spread, list);
}

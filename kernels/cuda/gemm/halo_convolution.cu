/* halo_convolution.cu: convolutions and their weight gradients on the tensor cores, in bf16; see gt_halo.
 * CUDA only. A fragment is read from any eight lines of shared memory, so the patches need no copy. A line
 * has two halves of eight rows, which every fourth line swaps, so that eight neighbours share no bank. */

enum { GT_HALO_WARPS = GT_HALO_THREADS / GT_WARP };

GT_INLINE void gt_start_copying_words(void *to, const void *from, int count) {
    for (int at = 4 * GT_THREAD; at < count; at += 4 * GT_HALO_THREADS)
        gt_start_copy<4>((float *)to + at, (const float *)from + at, 4);
}

GT_INLINE const unsigned short *gt_start_copying_tables(const gt_threads *t, gt_halo halo, int pitch,
                                                        int *to) {
    const int offsets = halo.lines + 3 & ~3;
    gt_start_copying_words(to, t->launch_tables + halo.tables, offsets + halo.positions * pitch / 2);
    return (const unsigned short *)(to + offsets);
}

/* A thread's four rows go to the same place in each half, so that it also gets four neighbouring results. */
template <int IN_FLIGHT>
GT_INLINE void gt_copy_halo(const gt_threads *t, const int *offsets, int count, int first_row,
                            unsigned *lines) {
    enum { TOGETHER = GT_HALO_THREADS / 4 };
    const int quarter = GT_THREAD % 4, row = first_row + 4 * quarter;
    if (GT_THREAD < 8)
        lines[GT_THREAD] = 0;
    for (int first = GT_THREAD / 4; first < count; first += IN_FLIGHT * TOGETHER) {
        float4 held[IN_FLIGHT];
#pragma unroll
        for (int n = 0, i = first; n < IN_FLIGHT; n++, i += TOGETHER)
            held[n] = i < count && row < t->rows ? GT_LOAD4(&GT_ACTIVATION(t, offsets[i], row)) : float4{};
#pragma unroll
        for (int n = 0, line = first + 1; n < IN_FLIGHT; n++, line += TOGETHER)
            if (line <= count) {
                lines[8 * line + (line & 4) + quarter] = gt_bf16_pair(held[n].x, held[n].y);
                lines[8 * line + (~line & 4) + quarter] = gt_bf16_pair(held[n].z, held[n].w);
            }
    }
}

/* Sixteen lines, whose places are the shorts from `places` on. */
template <bool TURNED>
GT_INLINE void gt_read_lines(unsigned *out, const unsigned *lines, const unsigned short *places) {
    gt_read_matrices<TURNED>(
        out, (const gt_bfloat16 *)(lines + 4 * (places[GT_THREAD % 16] ^ GT_THREAD % GT_WARP / 16)));
}

/* A warp takes two positions of sixteen units at a time. */
extern "C" __global__
__launch_bounds__(GT_HALO_THREADS, 2) void gt_halo_convolution_kernel(GT_KERNEL_PARAMETERS,
                                                                      GT_BY_VALUE gt_halo_convolution c) {
    extern __shared__ __align__(16) int shared[];
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const gt_gemm &p = c.gemm;
    const gt_halo halo = ((const gt_halo *)(t.launch_tables + c.halos))[GT_BLOCK_NUMBER / spread.row_blocks];
    const unsigned short *places = gt_start_copying_tables(&t, halo, c.pitch, shared);
    gt_await_copies();
    GT_KEEP_ORDER(spread.is_independent);
    const uint4 *weights = (const uint4 *)(GT_BF16_AT(&t, spread.rounded) + c.weights);
    gt_start_copying_words(shared + c.table_words, weights, c.held_weights);
    weights = c.held_weights ? (const uint4 *)(shared + c.table_words) : weights;
    unsigned *lines = (unsigned *)shared + c.table_words + c.held_weights;
    const int first_row = GT_BLOCK_NUMBER % spread.row_blocks * GT_MMA_SIDE, lane = GT_THREAD % GT_WARP,
              groups = (p.units + GT_MMA_SIDE - 1) / GT_MMA_SIDE, row = first_row + lane % 4 * 4;
    gt_copy_halo<8>(&t, shared, halo.lines, first_row, lines);
    gt_await_copies();
    for (int job = GT_THREAD / GT_WARP; job < (halo.positions + 1) / 2 * groups; job += GT_HALO_WARPS) {
        const int group = job % groups, first = job / groups * 2;
        const uint4 *own = weights + group * c.pitch * 2 + lane;
        float sums[2][2][4] = {};
#pragma unroll 3
        for (int k = 0; k < c.pitch; k += GT_MMA_SIDE) {
            const uint4 words = own[2 * k];
            const unsigned a[] = {words.x, words.y, words.z, words.w};
#pragma unroll
            for (int n = 0; n < 2; n++) {
                unsigned b[4];
                gt_read_lines<true>(b, lines, places + min(first + n, halo.positions - 1) * c.pitch + k);
                gt_multiply_fragments(sums[n][0], a, b);
                gt_multiply_fragments(sums[n][1], a, b + 2);
            }
        }
        float4 *outs[4], before[4];
#pragma unroll
        for (int e = 0; e < 4; e++) {
            const int unit = group * GT_MMA_SIDE + lane / 4 + e % 2 * 8, position = first + e / 2;
            const bool exists = unit < p.units && position < halo.positions && row < t.rows;
            outs[e] = exists ? (float4 *)&GT_ACTIVATION(
                                   &t, p.out + unit * p.positions + halo.first_position + position, row)
                             : nullptr;
            before[e] = exists && p.accumulate ? *outs[e] : float4{};
            const float bias = exists && p.bias >= 0 ? parameters[p.bias + unit] : 0,
                        *low = sums[e / 2][0] + e % 2 * 2, *high = sums[e / 2][1] + e % 2 * 2;
            before[e] = make_float4(low[0] + bias + before[e].x, low[1] + bias + before[e].y,
                                    high[0] + bias + before[e].z, high[1] + bias + before[e].w);
        }
#pragma unroll
        for (int e = 0; e < 4; e++)
            if (outs[e])
                *outs[e] = before[e];
    }
}

/* A warp has sixteen sources of all the job's units. */
extern "C" __global__ __launch_bounds__(GT_HALO_THREADS, 2) void gt_halo_gradient_kernel(GT_KERNEL_PARAMETERS,
                                                                                         gt_job_list list) {
    enum { GROUPS = GT_HALO_UNITS / GT_MMA_SIDE };
    extern __shared__ __align__(16) int shared[];
    GT_BEGIN(t);
    const gt_halo_gradient_job &job =
        ((const gt_halo_gradient_job *)(t.launch_tables + list.jobs))[GT_BLOCK_NUMBER];
    const int chunks = (t.rows + GT_MMA_SIDE - 1) / GT_MMA_SIDE, own = GT_THREAD / GT_WARP * GT_MMA_SIDE,
              sources = job.sources + GT_MMA_SIDE - 1 & -GT_MMA_SIDE,
              units = job.units + GT_MMA_SIDE - 1 & -GT_MMA_SIDE;
    unsigned *lines = (unsigned *)shared + job.table_words;
    float sums[GROUPS][2][4] = {};
    for (int pair = job.first; pair < job.end; pair++) {
        const gt_halo halo = ((const gt_halo *)(t.launch_tables + job.halos))[pair / chunks];
        const unsigned short *places = (const unsigned short *)(shared + (halo.lines + 3 & ~3));
        if (pair == job.first || pair % chunks == 0) {
            gt_start_copying_tables(&t, halo, sources + units, shared);
            gt_await_copies();
        }
        gt_copy_halo<4>(&t, shared, halo.lines, pair % chunks * GT_MMA_SIDE, lines);
        GT_BARRIER();
#pragma unroll 2
        for (int left = own < sources ? halo.positions : 0; left > 0; left--, places += sources + units) {
            unsigned a[4], b[4];
            gt_read_lines<false>(b, lines, places + own);
            const unsigned halves[2][2] = {{b[0], b[2]}, {b[1], b[3]}};
#pragma unroll
            for (int group = 0; group < GROUPS; group++)
                if (group * GT_MMA_SIDE < units) {
                    gt_read_lines<false>(a, lines, places + sources + group * GT_MMA_SIDE);
                    gt_multiply_fragments(sums[group][0], a, halves[0]);
                    gt_multiply_fragments(sums[group][1], a, halves[1]);
                }
        }
        GT_BARRIER();
    }
#pragma unroll
    for (int e = 0; e < 8 * GROUPS; e++) {
        const int unit = e / 8 * GT_MMA_SIDE + e / 2 % 2 * 8 + GT_THREAD % GT_WARP / 4,
                  source = own + e / 4 % 2 * 8 + GT_THREAD % 4 * 2 + e % 2;
        if (unit < job.units && source < job.sources)
            GT_WORKSPACE(&t, job.partial)
        [job.corner + unit * job.unit_stride + source * job.source_stride] = sums[e / 8][e / 4 % 2][e % 4];
    }
}

/* As gt_pack_kernel, two at a time. */
GT_KERNEL gt_round_weights_kernel(GT_KERNEL_PARAMETERS, gt_pack pack) {
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const int i = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD;
    const int2 offsets = ((const int2 *)(t.launch_tables + pack.offsets))[min(i, pack.count / 2 - 1)];
    gt_await_previous_kernel();
    if (i < pack.count / 2)
        ((unsigned *)GT_BF16_AT(&t, spread.rounded))[i] = gt_bf16_pair(
            offsets.x < 0 ? 0 : parameters[offsets.x], offsets.y < 0 ? 0 : parameters[offsets.y]);
}

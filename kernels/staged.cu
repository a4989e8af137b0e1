/* staged.cu: large sparse sums and dots. A block stages GT_STAGED_ROWS rows of every slot that its terms
 * read at random, so those reads go to shared memory; see gt_staging. CUDA only. */

extern __shared__ __align__(16) float gt_stage[];

GT_INLINE void gt_start_four_rows(const gt_team *t, float *to, int slot, int row) {
    const int count = min(max(t->rows - row, 0), 4);
    if (t->rows % 4 == 0)
        gt_start_copy4(to, &GT_V(t, slot, count ? row : 0), count);
    else
        gt_start_unaligned_copy4(to, &GT_V(t, slot, count ? row : 0), count);
}

GT_INLINE void gt_start_staging(const gt_team *t, float *stage, gt_index slots, int first, int count,
                                int row) {
#pragma unroll 2
    for (int i = GT_THREAD; i < 2 * count; i += GT_STAGED_THREADS)
        gt_start_four_rows(t, stage + 4 * (2 * GT_SPARE_PLACES + i),
                           gt_index_at(slots, t->listing, first + i / 2), row + i % 2 * 4);
}

GT_INLINE void gt_fill_spare_places(float *stage) {
    if (GT_THREAD < GT_SPARE_PLACES * GT_STAGED_ROWS)
        stage[GT_THREAD] = GT_THREAD >= GT_PLACE_OF_ONES * GT_STAGED_ROWS;
}

/* The first or the second four rows of a record's term n. */
GT_INLINE float4 gt_staged_four(const float *stage, uint2 places, int n, int second) {
    const unsigned pair = n < 2 ? places.x : places.y;
    return ((const float4 *)stage)[(n % 2 ? pair >> 16 : pair & 0xffff) ^ second];
}

template <bool GUARDED> GT_INLINE void gt_add_staged(float *totals, float4 weights, uint2 places) {
    const float factors[] = {weights.x, weights.y, weights.z, weights.w};
#pragma unroll
    for (int n = 0; n < GT_RECORD_TERMS; n++) {
        const float4 four = gt_staged_four(gt_stage, places, n, GT_THREAD % 2);
        const float sources[] = {four.x, four.y, four.z, four.w};
#pragma unroll
        for (int i = 0; i < 4; i++)
            totals[i] += GUARDED ? gt_value_SCALE(sources[i], factors[n], 0) : sources[i] * factors[n];
    }
}

/* A pair of threads takes a result, four rows each. The guard only matters where a total is not a number. */
extern "C" __global__
__launch_bounds__(GT_STAGED_THREADS) void gt_staged_sum_kernel(GT_PARAMETERS, GT_BY_VALUE gt_staged_sum sum) {
    enum { WARPS = GT_STAGED_THREADS / GT_WARP, RESULTS = GT_WARP / 2 };
    const gt_staging *staging = &sum.staging;
    gt_fill_spare_places(gt_stage);
    GT_BEGIN(t);
    const int first_row = GT_BLOCK_NUMBER / staging->parts * GT_STAGED_ROWS,
              row = first_row + GT_THREAD % 2 * 4;
    gt_start_staging(&t, gt_stage, staging->slots, 0, staging->count, first_row);
    const int own = GT_THREAD % GT_WARP / 2, *starts = t.listing + staging->starts;
    const float4 *weights = (const float4 *)GT_WORKSPACE(&t, sum.values) + own;
    const uint2 *places = (const uint2 *)(t.listing + staging->places) + own;
    const float *biases = GT_WORKSPACE(&t, sum.values) + GT_RECORD_TERMS * RESULTS * starts[staging->slices];
    gt_await_copies();

    for (int slice = GT_THREAD / GT_WARP * staging->parts + GT_BLOCK_NUMBER % staging->parts;
         slice < staging->slices; slice += WARPS * staging->parts) {
        const int first = starts[slice], end = starts[slice + 1],
                  out = t.listing[staging->owners + slice * RESULTS + own];
        const float bias = biases[slice * RESULTS + own];
        float totals[4] = {};
#pragma unroll 4
        for (int record = first; record < end; record++)
            gt_add_staged<false>(totals, __ldg(weights + record * RESULTS), __ldg(places + record * RESULTS));
        if (sum.guarded && isnan(totals[0] + totals[1] + totals[2] + totals[3])) {
            totals[0] = totals[1] = totals[2] = totals[3] = 0;
#pragma unroll 1
            for (int record = first; record < end; record++)
                gt_add_staged<true>(totals, weights[record * RESULTS], places[record * RESULTS]);
        }
        if (out < 0 || row >= t.rows)
            continue;
        float *to = &GT_V(&t, out, row);
#pragma unroll
        for (int i = 0; i < 4; i++)
            totals[i] += sum.accumulate && row + i < t.rows ? bias + to[i] : bias;
        if (t.rows % 4 == 0)
            *(float4 *)to = make_float4(totals[0], totals[1], totals[2], totals[3]);
        else
#pragma unroll
            for (int i = 0; i < 4; i++)
                if (row + i < t.rows)
                    to[i] = totals[i];
    }
}

/* A thread keeps the totals of dots that share a source, over its block's part of the rows. Odd threads
 * take a slot's later four rows first, so that neighbours read different banks.
 * Shared memory: each thread's rows of its source, then two stages, one filling while the other is read. */
extern "C" __global__
__launch_bounds__(GT_STAGED_THREADS) void gt_staged_dots_kernel(GT_PARAMETERS,
                                                                GT_BY_VALUE gt_staged_dots dots) {
    const gt_staging *staging = &dots.staging;
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    const int blocks = GT_BLOCK_COUNT / staging->parts, part = GT_BLOCK_NUMBER / blocks, odd = GT_THREAD % 2;
    const gt_dots_share share = ((const gt_dots_share *)(t.listing + dots.shares))[GT_BLOCK_NUMBER % blocks];
    const int slice = share.first_slice + GT_THREAD / GT_WARP * share.slice_step,
              *starts = t.listing + staging->starts;
    const bool exists = slice < share.end_slice;
    const int first = exists ? starts[slice] * GT_WARP + GT_THREAD % GT_WARP : 0;
    const int records = exists ? starts[slice + 1] - starts[slice] : 0;
    const int source = exists ? t.listing[staging->owners + slice * GT_WARP + GT_THREAD % GT_WARP] : -1;
    uint2 places[GT_STAGED_RECORDS];
    float totals[GT_STAGED_RECORDS][GT_RECORD_TERMS] = {};
#pragma unroll
    for (int record = 0; record < GT_STAGED_RECORDS; record++)
        if (record < records)
            places[record] = ((const uint2 *)(t.listing + staging->places))[first + record * GT_WARP];
    float *const own = gt_stage + 4 * GT_THREAD, *const stages =
                                                     gt_stage + GT_STAGED_ROWS * GT_STAGED_THREADS;
    const int stage_floats = (GT_SPARE_PLACES + staging->count) * GT_STAGED_ROWS;
    gt_fill_spare_places(stages);
    gt_fill_spare_places(stages + stage_floats);
    gt_await_previous_kernel();

    const int end = min(t.rows, (part + 1) * dots.part_rows);
    for (int row = part * dots.part_rows, turn = 0; row < end + GT_STAGED_ROWS;
         row += GT_STAGED_ROWS, turn++) {
        gt_await_copies();
        const float4 a = GT_LOAD4(own), b = GT_LOAD4(own + 4 * GT_STAGED_THREADS);
        if (row < end) {
            gt_start_staging(&t, stages + turn % 2 * stage_floats, staging->slots, share.first_staged,
                             share.staged, row);
            if (source >= 0) {
                gt_start_four_rows(&t, own, source, row + 4 * odd);
                gt_start_four_rows(&t, own + 4 * GT_STAGED_THREADS, source, row + 4 * !odd);
            }
        }
        const float *stage = stages + (turn + 1) % 2 * stage_floats;
#pragma unroll
        for (int record = 0; record < GT_STAGED_RECORDS; record++) {
            if (record >= records || turn == 0)
                break;
            /* Or the compiler would keep every term's address in a register. */
            asm volatile("" : "+r"(places[record].x), "+r"(places[record].y));
#pragma unroll
            for (int n = 0; n < GT_RECORD_TERMS; n++) {
                const float4 c = gt_staged_four(stage, places[record], n, odd),
                             d = gt_staged_four(stage, places[record], n, !odd);
                totals[record][n] = totals[record][n] + a.x * c.x + a.y * c.y + a.z * c.z + a.w * c.w +
                                    b.x * d.x + b.y * d.y + b.z * d.z + b.w * d.w;
            }
        }
    }
    float4 *out = (float4 *)(t.scratch + (gt_size)part * dots.terms) + first;
#pragma unroll
    for (int record = 0; record < GT_STAGED_RECORDS; record++)
        if (record < records)
            out[record * GT_WARP] =
                make_float4(totals[record][0], totals[record][1], totals[record][2], totals[record][3]);
}

/* Adds the parts. A total that is not a number is worked out again, with the guard. */
GT_KERNEL gt_finish_dots_kernel(GT_PARAMETERS, GT_BY_VALUE gt_staged_dots dots) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    const int i = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD,
              r = i < dots.terms ? t.listing[dots.results + i] : -1;
    const int out = r < 0 ? 0 : GT_AT(&t, dots.sum.out, r);
    gt_await_previous_kernel();
    if (r < 0)
        return;
    float total = 0;
#pragma unroll 16
    for (int part = 0; part < dots.staging.parts; part++)
        total += t.scratch[(gt_size)part * dots.terms + i];
    if (isnan(total)) {
        total = 0;
        for (int row = 0; row < t.rows; row++)
            total += gt_dot_term(&t, GT_AT(&t, dots.sum.source, r), GT_AT(&t, dots.sum.factor, r), row);
    }
    u[out] = dots.sum.accumulate ? u[out] + total : total;
}

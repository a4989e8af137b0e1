/* shared_sddmm.cu: see gt_shared_sddmm. CUDA only. */

GT_INLINE gt_sddmm_grid gt_grid_of(const gt_threads *t, const gt_shared_sddmm *sddmm) {
#ifdef GT_IS_DYNAMIC
    return *(const gt_sddmm_grid *)(t->launch_tables + sddmm->staging.sizes);
#else
    return {GT_BLOCK_COUNT / sddmm->staging.parts, sddmm->staging.parts, sddmm->part_rows};
#endif
}

/* A thread keeps the totals of SDDMMs that share a source, over its block's part of the rows. Odd threads
 * take an activation's later four rows first, so that neighbours read different banks.
 * Shared memory: each thread's rows of its source, then two stages, one filling while the other is read. */
extern "C" __global__
__launch_bounds__(GT_STAGED_THREADS) void gt_shared_sddmm_kernel(GT_KERNEL_PARAMETERS,
                                                                 GT_BY_VALUE gt_shared_sddmm sddmm) {
    const gt_staging *staging = &sddmm.staging;
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const gt_sddmm_grid grid = gt_grid_of(&t, &sddmm);
    const int blocks = grid.blocks, part = GT_BLOCK_NUMBER / blocks, odd = GT_THREAD % 2;
#ifdef GT_IS_DYNAMIC
    if (part >= grid.parts)
        return;
#endif
    const gt_sddmm_part share =
        ((const gt_sddmm_part *)(t.launch_tables + sddmm.shares))[GT_BLOCK_NUMBER % blocks];
    const int slice = share.first_slice + GT_THREAD / GT_WARP * share.slice_step,
              *starts = t.launch_tables + staging->starts;
    const bool exists = slice < share.end_slice;
    const int first = exists ? starts[slice] * GT_WARP + GT_THREAD % GT_WARP : 0;
    const int records = exists ? starts[slice + 1] - starts[slice] : 0;
    const int source = exists ? t.launch_tables[staging->owners + slice * GT_WARP + GT_THREAD % GT_WARP] : -1;
    uint2 offsets[GT_STAGED_RECORDS];
    float totals[GT_STAGED_RECORDS][GT_RECORD_TERMS] = {};
#pragma unroll
    for (int record = 0; record < GT_STAGED_RECORDS; record++)
        if (record < records)
            offsets[record] = ((const uint2 *)(t.launch_tables + staging->offsets))[first + record * GT_WARP];
    float *const own = gt_stage + GT_STAGED_ROWS * (GT_THREAD - odd), *const stages =
                                                                          gt_stage +
                                                                          GT_STAGED_ROWS * GT_STAGED_THREADS;
    const int stage_floats = (GT_SPARE_OFFSETS + staging->count) * GT_STAGED_ROWS;
    gt_fill_spare_offsets(stages);
    gt_fill_spare_offsets(stages + stage_floats);
    gt_await_previous_kernel();

    const int end = min(t.rows, (part + 1) * grid.part_rows);
    for (int row = part * grid.part_rows, turn = 0; row < end + GT_STAGED_ROWS;
         row += GT_STAGED_ROWS, turn++) {
        gt_await_copies();
        const float4 a = GT_LOAD4(own + 12 * odd), b = GT_LOAD4(own + 4 + 4 * odd);
        __syncwarp();
        if (row < end) {
            gt_start_staging(&t, stages + turn % 2 * stage_floats, staging->sources, share.first_staged,
                             share.staged, row);
#pragma unroll
            for (int i = 0; i < 2; i++) { /* a pair fetches each of its sources together */
                const int offset = __shfl_sync(~0U, source, i, 2);
                if (offset >= 0)
                    gt_start_four_rows(&t, own + 8 * i + 4 * odd, offset, row + 4 * odd);
            }
        }
        const float *stage = stages + (turn + 1) % 2 * stage_floats;
#pragma unroll
        for (int record = 0; record < GT_STAGED_RECORDS; record++) {
            if (record >= records || turn == 0)
                break;
            /* Or the compiler would keep every term's address in a register. */
            asm volatile("" : "+r"(offsets[record].x), "+r"(offsets[record].y));
#pragma unroll
            for (int n = 0; n < GT_RECORD_TERMS; n++) {
                const float4 c = gt_staged_four(stage, offsets[record], n, odd),
                             d = gt_staged_four(stage, offsets[record], n, !odd);
                totals[record][n] = totals[record][n] + a.x * c.x + a.y * c.y + a.z * c.z + a.w * c.w +
                                    b.x * d.x + b.y * d.y + b.z * d.z + b.w * d.w;
            }
        }
    }
    float4 *out = (float4 *)(t.scratch + (gt_size)part * sddmm.terms) + first;
#pragma unroll
    for (int record = 0; record < GT_STAGED_RECORDS; record++)
        if (record < records)
            out[record * GT_WARP] =
                make_float4(totals[record][0], totals[record][1], totals[record][2], totals[record][3]);
}

/* Adds the parts. A total that is not a number is worked out again, with the guard. */
GT_KERNEL gt_finish_sddmm_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_shared_sddmm sddmm) {
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const int i = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD,
              out = i < sddmm.terms ? t.launch_tables[sddmm.outs + i] : -1;
    const int parts = gt_grid_of(&t, &sddmm).parts;
    gt_await_previous_kernel();
    if (out < 0)
        return;
    float total = 0;
#pragma unroll 8
    for (int part = 0; part < parts; part++)
        total += t.scratch[(gt_size)part * sddmm.terms + i];
    if (isnan(total)) {
        total = 0;
        for (int row = 0; row < t.rows; row++)
            total +=
                gt_dot_term(&t, t.launch_tables[sddmm.sources + i], t.launch_tables[sddmm.factors + i], row);
    }
    parameters[out] = sddmm.accumulate ? parameters[out] + total : total;
}

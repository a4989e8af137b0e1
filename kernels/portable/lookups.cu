/* lookups.cu: gathers and scatters. tasks.h has the contracts. */

/* The number from 0 of the item that an index names, or -1. */
GT_INLINE int gt_item_at(gt_real index, int items) {
    return index >= 1 && index <= (gt_real)items && index == floor(index) ? (int)index - 1 : -1;
}

/* An item is one result. All who report a bad index store the same number. */
GT_KERNEL gt_gather_kernel(GT_KERNEL_PARAMETERS, gt_lookup p) {
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, i, p.count * p.width) {
        GT_EACH_ROW (&t, row) {
            const int k = gt_item_at(GT_ACTIVATION(&t, GT_AT(&t, p.index, i / p.width), row), p.items);
            const int cell = p.table + max(k, 0) * p.width + i % p.width;
            const gt_real value = p.invariant_table ? parameters[cell] : GT_ACTIVATION(&t, cell, row);
            GT_ACTIVATION(&t, p.values + i, row) = k < 0 ? sqrt((gt_real)k) : value;
            if (k < 0 && !report->bad_index_step)
                report->bad_index_step = t.step->number;
            if (k < 0 && !report->failed_step)
                report->failed_step = t.step->number;
        }
    }
}

/* Into a table in the activations. A thread has one column of one row's table. */
GT_KERNEL gt_scatter_kernel(GT_KERNEL_PARAMETERS, gt_lookup p) {
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, d, p.width) {
        GT_EACH_ROW (&t, row) {
            for (int k = 0; !p.accumulate && k < p.items; k++)
                GT_ACTIVATION(&t, p.table + k * p.width + d, row) = 0;
            for (int l = 0; l < p.count; l++) {
                const int k = gt_item_at(GT_ACTIVATION(&t, GT_AT(&t, p.index, l), row), p.items);
                if (k >= 0)
                    GT_ACTIVATION(&t, p.table + k * p.width + d, row) +=
                        GT_ACTIVATION(&t, p.values + l * p.width + d, row);
            }
        }
    }
}

/* Into a table in the parameters. A thread owns one column of a run of items, and goes through all the
 * indices for them, so the sums have a fixed order without a sort. A run is as long as the grid makes it. */
GT_KERNEL gt_scatter_rows_kernel(GT_KERNEL_PARAMETERS, gt_lookup p) {
    GT_BEGIN(t);
    const int thread = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD, runs = GT_BLOCK_COUNT * GT_BLOCK / p.width;
    const int length = (p.items + runs - 1) / runs, d = thread % p.width;
    const int first = min(thread / p.width * length, p.items), end = min(first + length, p.items);
    for (int k = first; !p.accumulate && k < end; k++)
        parameters[p.table + k * p.width + d] = 0;
    for (int l = 0; first < end && l < p.count; l++) {
        GT_GLOBAL const gt_real *indices = &GT_ACTIVATION(&t, GT_AT(&t, p.index, l), 0);
        for (int row = 0; row < t.rows; row++)
            if (indices[row] >= (gt_real)(first + 1) && indices[row] <= (gt_real)end)
                parameters[p.table + ((int)indices[row] - 1) * p.width + d] +=
                    GT_ACTIVATION(&t, p.values + l * p.width + d, row);
    }
}

/* The same for few items. A block has GT_WARP columns of one item, and its warps share the lookups. */
GT_KERNEL gt_scatter_item_kernel(GT_KERNEL_PARAMETERS, gt_lookup p) {
    GT_SHARED gt_real scratch[GT_BLOCK];
    GT_BEGIN(t);
    const int item = GT_BLOCK_NUMBER % p.items, d = GT_BLOCK_NUMBER / p.items * GT_WARP + GT_THREAD % GT_WARP;
    gt_real total = 0;
    for (int l = GT_THREAD / GT_WARP; d < p.width && l < p.count; l += GT_BLOCK / GT_WARP) {
        GT_GLOBAL const gt_real *indices = &GT_ACTIVATION(&t, GT_AT(&t, p.index, l), 0),
                                *values = &GT_ACTIVATION(&t, p.values + l * p.width + d, 0);
#pragma unroll 8
        for (int row = 0; row < t.rows; row++)
            total += indices[row] == (gt_real)(item + 1) ? values[row] : 0;
    }
    scratch[GT_THREAD] = total;
    GT_BARRIER();
    if (GT_THREAD >= GT_WARP || d >= p.width)
        return;
    for (int other = GT_WARP; other < GT_BLOCK; other += GT_WARP)
        total += scratch[GT_THREAD + other];
    GT_GLOBAL gt_real *out = parameters + p.table + item * p.width + d;
    *out = p.accumulate ? *out + total : total;
}

/* steps.cu: the light kernels of the steps schedule, one for each kind of task. None depends on a
 * model, so they are compiled once. Maps get kernels of their own from src/backend/gpu/codegen. */

/* A block turns GT_LOAD_ROWS x GT_LOAD_COLUMNS at a time through shared memory, so both sides coalesce.
 * No kernel writes the data, so it is read before the last one has ended. */
GT_KERNEL gt_load_kernel(GT_KERNEL_PARAMETERS, gt_load load) {
    enum { HELD = GT_LOAD_ROWS * GT_LOAD_COLUMNS / GT_BLOCK };
    GT_SHARED gt_real turned[GT_LOAD_COLUMNS][GT_LOAD_ROWS + 1];
    GT_SHARED int data_rows[GT_LOAD_ROWS];
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const int first_row = GT_BLOCK_NUMBER % spread.row_blocks * GT_LOAD_ROWS, row = GT_THREAD % GT_LOAD_ROWS;
    if (GT_THREAD < GT_LOAD_ROWS)
        data_rows[row] = gt_data_row(t.step, min(first_row + row, t.rows - 1));
    GT_BARRIER();
    for (int first = GT_BLOCK_NUMBER / spread.row_blocks * GT_LOAD_COLUMNS; first < load.columns;
         first += GT_BLOCK_COUNT / spread.row_blocks * GT_LOAD_COLUMNS) {
        const int own = min(first + GT_THREAD % GT_LOAD_COLUMNS, load.columns - 1);
        const unsigned masked_columns = gt_word_of_set(load.masked_columns, tables, own);
        gt_real held[HELD];
#pragma unroll
        for (int n = 0; n < HELD; n++)
            held[n] = gt_loaded(&t, load, data_rows[(GT_THREAD + n * GT_BLOCK) / GT_LOAD_COLUMNS], own);
#pragma unroll
        for (int n = 0; n < HELD; n++)
            turned[GT_THREAD % GT_LOAD_COLUMNS][(GT_THREAD + n * GT_BLOCK) / GT_LOAD_COLUMNS] =
                gt_is_in_word(masked_columns, own) ? 0 : held[n];
        GT_BARRIER();
        gt_await_previous_kernel();
#pragma unroll
        for (int n = 0; n < HELD; n++) {
            const int column = (GT_THREAD + n * GT_BLOCK) / GT_LOAD_ROWS;
            if (first + column < load.columns && first_row + row < t.rows)
                GT_ACTIVATION(&t, load.out + first + column, first_row + row) = turned[column][row];
        }
        GT_BARRIER();
    }
}

GT_KERNEL gt_store_kernel(GT_KERNEL_PARAMETERS, gt_store store) {
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, column, store.columns) {
        GT_EACH_ROW (&t, row) {
            gt_real value = GT_ACTIVATION(&t, GT_AT(&t, store.offsets, column), row);
            result[(gt_size)(t.step->first_row + row) * store.columns + column] = value;
            if (value != value)
                report->stored_nan = 1;
        }
    }
}

/* The same for many columns, turned through shared memory as in a load. A block takes one such piece. */
GT_KERNEL gt_wide_store_kernel(GT_KERNEL_PARAMETERS, gt_store store) {
    enum { HELD = GT_LOAD_ROWS * GT_LOAD_COLUMNS / GT_BLOCK };
    GT_SHARED gt_real turned[GT_LOAD_COLUMNS][GT_LOAD_ROWS + 1];
    GT_BEGIN(t);
    const int first_row = GT_BLOCK_NUMBER % spread.row_blocks * GT_LOAD_ROWS,
              first = GT_BLOCK_NUMBER / spread.row_blocks * GT_LOAD_COLUMNS;
#pragma unroll
    for (int n = 0; n < HELD; n++) {
        const int column = (GT_THREAD + n * GT_BLOCK) / GT_LOAD_ROWS, row = GT_THREAD % GT_LOAD_ROWS;
        turned[column][row] =
            GT_ACTIVATION(&t, GT_AT(&t, store.offsets, min(first + column, store.columns - 1)),
                          min(first_row + row, t.rows - 1));
    }
    GT_BARRIER();
#pragma unroll
    for (int n = 0; n < HELD; n++) {
        const int column = GT_THREAD % GT_LOAD_COLUMNS, row = (GT_THREAD + n * GT_BLOCK) / GT_LOAD_COLUMNS;
        const gt_real value = turned[column][row];
        if (first + column < store.columns && first_row + row < t.rows)
            result[(gt_size)(t.step->first_row + first_row + row) * store.columns + first + column] = value;
        if (value != value)
            report->stored_nan = 1;
    }
}

/* c (+)= the bias, ahead of a GEMM that has none. */
GT_KERNEL gt_bias_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, i, matmul.m) {
        for (int j = t.row; j < matmul.n; j += t.row_step)
            gt_finish_entry(&t, &matmul, i, j, 0);
    }
}

/* Runs of 32 threads add the parts of one entry. */
GT_KERNEL gt_add_parts_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    GT_SHARED gt_real scratch[GT_BLOCK];
    GT_BEGIN(t);
    int count = matmul.m * matmul.n, entry = GT_BLOCK_NUMBER * (GT_BLOCK / 32) + GT_THREAD / 32;
    gt_real total = 0;
    for (int part = GT_THREAD % 32; entry < count && part < matmul.parts; part += 32)
        total += t.scratch[(gt_size)part * count + entry];
    total = gt_group_sum(total, 32, scratch);
    if (entry < count && GT_THREAD % 32 == 0)
        gt_finish_entry(&t, &matmul, entry / matmul.n, entry % matmul.n, total);
}

GT_KERNEL gt_pack_kernel(GT_KERNEL_PARAMETERS, gt_pack pack) {
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    int i = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD,
        offset = t.launch_tables[pack.offsets + min(i, pack.count - 1)];
    gt_await_previous_kernel();
    if (i < pack.count)
        t.packed[i] = offset >= 0 ? parameters[offset] : offset == GT_PACK_ONE ? 1.0F : 0.0F;
}

/* A batch-invariant sum of single entries without factors or biases, such as lays out computed or tied
 * weights. */
GT_KERNEL gt_copy_kernel(GT_KERNEL_PARAMETERS, gt_spmm spmm) {
    gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const int first = GT_BLOCK_NUMBER * GT_BLOCK * GT_UPDATES_IN_FLIGHT + GT_THREAD;
    int outs[GT_UPDATES_IN_FLIGHT], sources[GT_UPDATES_IN_FLIGHT];
    gt_real values[GT_UPDATES_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++) {
        outs[i] = GT_AT(&t, spmm.out, min(first + i * GT_BLOCK, spmm.count - 1));
        sources[i] = GT_AT(&t, spmm.source, min(first + i * GT_BLOCK, spmm.count - 1));
    }
    gt_await_previous_kernel();
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        values[i] = (sources[i] < 0 ? 0 : parameters[sources[i]]) +
                    (spmm.accumulate && first + i * GT_BLOCK < spmm.count ? parameters[outs[i]] : 0);
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        if (first + i * GT_BLOCK < spmm.count)
            parameters[outs[i]] = values[i];
}

GT_KERNEL gt_spmm_kernel(GT_KERNEL_PARAMETERS, gt_spmm spmm) {
    GT_BEGIN(t);
    gt_spmm_task(&t, spmm);
}

GT_KERNEL gt_min_max_kernel(GT_KERNEL_PARAMETERS, gt_min_max min_max) {
    GT_BEGIN(t);
    gt_min_max_task(&t, min_max);
}

GT_KERNEL gt_min_max_adjoint_kernel(GT_KERNEL_PARAMETERS, gt_min_max min_max) {
    GT_BEGIN(t);
    gt_min_max_adjoint_task(&t, min_max);
}

GT_KERNEL gt_loss_kernel(GT_KERNEL_PARAMETERS, gt_loss_task loss) {
    GT_SHARED gt_wide scratch[GT_BLOCK];
    GT_BEGIN(t);
    gt_loss_block(&t, loss, scratch);
}

GT_KERNEL gt_norm_kernel(GT_KERNEL_PARAMETERS, gt_update_task update) {
    GT_SHARED gt_wide scratch[GT_BLOCK];
    GT_BEGIN(t);
    gt_norm_block(&t, update, scratch);
}

GT_KERNEL gt_update_kernel(GT_KERNEL_PARAMETERS, gt_update_task update) {
    GT_SHARED gt_real clip;
    GT_BEGIN(t);
    gt_update_block(&t, update, &clip);
}

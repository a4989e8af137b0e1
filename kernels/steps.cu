/* steps.cu: the light kernels of the steps schedule, one for each kind of task. None depends on a
 * model, so they are compiled once. Maps get kernels of their own from src/codegen. */

/* A block turns GT_LOAD_ROWS x GT_LOAD_COLUMNS at a time through shared memory, so both sides coalesce.
 * No kernel writes the data, so it is read before the last one has ended. */
GT_KERNEL gt_load_kernel(GT_PARAMETERS, gt_load load) {
    enum { HELD = GT_LOAD_ROWS * GT_LOAD_COLUMNS / GT_BLOCK };
    GT_SHARED float turned[GT_LOAD_COLUMNS][GT_LOAD_ROWS + 1];
    GT_SHARED int data_rows[GT_LOAD_ROWS];
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    const int first_row = GT_BLOCK_NUMBER % spread.row_blocks * GT_LOAD_ROWS, row = GT_THREAD % GT_LOAD_ROWS;
    if (GT_THREAD < GT_LOAD_ROWS)
        data_rows[row] = gt_data_row(t.step, min(first_row + row, t.rows - 1));
    GT_BARRIER();
    for (int first = GT_BLOCK_NUMBER / spread.row_blocks * GT_LOAD_COLUMNS; first < load.columns;
         first += GT_BLOCK_COUNT / spread.row_blocks * GT_LOAD_COLUMNS) {
        const int own = min(first + GT_THREAD % GT_LOAD_COLUMNS, load.columns - 1);
        const unsigned blanks = gt_word_of_set(load.blanks, tables, own);
        float held[HELD];
#pragma unroll
        for (int n = 0; n < HELD; n++)
            held[n] = gt_loaded(&t, load, data_rows[(GT_THREAD + n * GT_BLOCK) / GT_LOAD_COLUMNS], own);
#pragma unroll
        for (int n = 0; n < HELD; n++)
            turned[GT_THREAD % GT_LOAD_COLUMNS][(GT_THREAD + n * GT_BLOCK) / GT_LOAD_COLUMNS] =
                gt_is_in_word(blanks, own) ? 0 : held[n];
        GT_BARRIER();
        gt_await_previous_kernel();
#pragma unroll
        for (int n = 0; n < HELD; n++) {
            const int column = (GT_THREAD + n * GT_BLOCK) / GT_LOAD_ROWS;
            if (first + column < load.columns && first_row + row < t.rows)
                GT_V(&t, load.out + first + column, first_row + row) = turned[column][row];
        }
        GT_BARRIER();
    }
}

GT_KERNEL gt_store_kernel(GT_PARAMETERS, gt_store store) {
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, column, store.columns) {
        GT_EACH_ROW (&t, row) {
            result[(gt_size)(t.step->first_row + row) * store.columns + column] =
                GT_V(&t, GT_AT(&t, store.slots, column), row);
        }
    }
}

/* c (+)= the bias, ahead of a product that has none. */
GT_KERNEL gt_bias_kernel(GT_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, i, matmul.m) {
        for (int j = t.row; j < matmul.n; j += t.row_step)
            gt_finish_entry(&t, &matmul, i, j, 0);
    }
}

/* Runs of 32 threads add the parts of one entry. */
GT_KERNEL gt_add_parts_kernel(GT_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    GT_SHARED float scratch[GT_BLOCK];
    GT_BEGIN(t);
    int count = matmul.m * matmul.n, entry = GT_BLOCK_NUMBER * (GT_BLOCK / 32) + GT_THREAD / 32;
    float total = 0;
    for (int part = GT_THREAD % 32; entry < count && part < matmul.parts; part += 32)
        total += t.scratch[(gt_size)part * count + entry];
    total = gt_group_sum(total, 32, scratch);
    if (entry < count && GT_THREAD % 32 == 0)
        gt_finish_entry(&t, &matmul, entry / matmul.n, entry % matmul.n, total);
}

GT_KERNEL gt_pack_kernel(GT_PARAMETERS, gt_pack pack) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    int i = GT_BLOCK_NUMBER * GT_BLOCK + GT_THREAD, place = t.listing[pack.places + min(i, pack.count - 1)];
    gt_await_previous_kernel();
    if (i < pack.count)
        t.packed[i] = place >= 0 ? u[place] : place == GT_PACK_ONE ? 1.0F : 0.0F;
}

/* A uniform sum of single entries without factors or biases, such as lays out computed or tied weights. */
GT_KERNEL gt_copy_kernel(GT_PARAMETERS, gt_sum sum) {
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    const int first = GT_BLOCK_NUMBER * GT_BLOCK * GT_UPDATES_IN_FLIGHT + GT_THREAD;
    int outs[GT_UPDATES_IN_FLIGHT], sources[GT_UPDATES_IN_FLIGHT];
    float values[GT_UPDATES_IN_FLIGHT];
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++) {
        outs[i] = GT_AT(&t, sum.out, min(first + i * GT_BLOCK, sum.count - 1));
        sources[i] = GT_AT(&t, sum.source, min(first + i * GT_BLOCK, sum.count - 1));
    }
    gt_await_previous_kernel();
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        values[i] = (sources[i] < 0 ? 0 : u[sources[i]]) +
                    (sum.accumulate && first + i * GT_BLOCK < sum.count ? u[outs[i]] : 0);
#pragma unroll
    for (int i = 0; i < GT_UPDATES_IN_FLIGHT; i++)
        if (first + i * GT_BLOCK < sum.count)
            u[outs[i]] = values[i];
}

GT_KERNEL gt_sum_kernel(GT_PARAMETERS, gt_sum sum) {
    GT_BEGIN(t);
    gt_sum_task(&t, sum);
}

GT_KERNEL gt_extreme_kernel(GT_PARAMETERS, gt_extreme extreme) {
    GT_BEGIN(t);
    gt_extreme_task(&t, extreme);
}

GT_KERNEL gt_extreme_adjoint_kernel(GT_PARAMETERS, gt_extreme extreme) {
    GT_BEGIN(t);
    gt_extreme_adjoint_task(&t, extreme);
}

GT_KERNEL gt_loss_kernel(GT_PARAMETERS, gt_loss_task loss) {
    GT_SHARED gt_wide scratch[GT_BLOCK];
    GT_BEGIN(t);
    gt_loss_block(&t, loss, scratch);
}

GT_KERNEL gt_norm_kernel(GT_PARAMETERS, gt_update_task update) {
    GT_SHARED gt_wide scratch[GT_BLOCK];
    GT_BEGIN(t);
    gt_norm_block(&t, update, scratch);
}

GT_KERNEL gt_update_kernel(GT_PARAMETERS, gt_update_task update) {
    GT_SHARED float clip;
    GT_BEGIN(t);
    gt_update_block(&t, update, &clip);
}

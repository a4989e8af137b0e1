/* steps.cu: the kernels of the steps schedule, one for each kind of task. None depends on a model,
 * so they are compiled once. Maps get kernels of their own from src/codegen. */

/* A block turns GT_LOAD_ROWS x GT_LOAD_COLUMNS through shared memory, so both sides coalesce. */
GT_KERNEL gt_load_kernel(GT_PARAMETERS, gt_load load) {
    GT_SHARED float turned[GT_LOAD_COLUMNS][GT_LOAD_ROWS + 1];
    GT_SHARED int data_rows[GT_LOAD_ROWS];
    gt_team t = gt_grid_team(GT_ARGUMENTS);
    int first_row = GT_BLOCK_NUMBER % spread.row_blocks * GT_LOAD_ROWS,
        rows = min(t.rows - first_row, (int)GT_LOAD_ROWS);
    int first_column = GT_BLOCK_NUMBER / spread.row_blocks * GT_LOAD_COLUMNS,
        columns = min(load.columns - first_column, (int)GT_LOAD_COLUMNS);
    gt_await_previous_kernel();
    if (GT_THREAD < rows)
        data_rows[GT_THREAD] = gt_shuffled_row(t.step->shuffle_key, t.step->shuffled_rows,
                                               t.step->first_row + first_row + GT_THREAD);
    GT_BARRIER();
#pragma unroll
    for (int n = 0; n < GT_LOAD_ROWS * GT_LOAD_COLUMNS / GT_BLOCK; n++) {
        int column = GT_THREAD % GT_LOAD_COLUMNS, row = (GT_THREAD + n * GT_BLOCK) / GT_LOAD_COLUMNS;
        if (row < rows && column < columns)
            turned[column][row] = gt_loaded(&t, load, data_rows[row], first_column + column);
    }
    GT_BARRIER();
    for (int column = GT_THREAD / GT_LOAD_ROWS, row = GT_THREAD % GT_LOAD_ROWS;
         column < columns && row < rows; column += GT_BLOCK / GT_LOAD_ROWS)
        GT_V(&t, load.out + first_column + column, first_row + row) = turned[column][row];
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

GT_KERNEL gt_matmul_kernel(GT_PARAMETERS, GT_BY_VALUE gt_matmul matmul) {
    GT_SHARED float shared[GT_MATMUL_SHARED];
    GT_BEGIN(t);
    gt_matmul_block(&t, &matmul, GT_BLOCK_NUMBER, 0, shared);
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
        total += workspace[(gt_size)part * count + entry];
    total = gt_group_sum(total, 32, scratch);
    if (entry < count && GT_THREAD % 32 == 0)
        gt_finish_entry(&t, &matmul, entry / matmul.n, entry % matmul.n, total);
}

/* `width` threads share a result: as many as fit lie along the rows, the rest along its entries. */
GT_INLINE void gt_dots_block(const gt_team *t, const gt_dots *dots, int block, int update_offset,
                             GT_LOCAL float *scratch) {
    int r = block * (GT_BLOCK / dots->width) + GT_THREAD / dots->width, lane = GT_THREAD % dots->width,
        along = 1;
    while (along < min(dots->width, t->rows))
        along *= 2;
    float total = 0;
    for (int e = r < dots->sum.count ? GT_AT(t, dots->sum.start, r) + lane / along : 0,
             end = r < dots->sum.count ? GT_AT(t, dots->sum.start, r + 1) : 0;
         e < end; e += dots->width / along) {
        int source = GT_AT(t, dots->sum.source, e), factor = GT_AT(t, dots->sum.factor, e);
        float part = 0;
#pragma unroll 8
        for (int row = lane % along; row < t->rows; row += along)
            part += gt_dot_term(t, source, factor, row);
        total += part;
    }
    total = gt_group_sum(total, dots->width, scratch);
    if (lane != 0 || r >= dots->sum.count)
        return;
    int out = GT_AT(t, dots->sum.out, r);
    gt_update update = t->step->update;
    if (!update_offset)
        t->u[out] = dots->sum.accumulate ? t->u[out] + total : total;
    else if (!t->report->failed_step)
        gt_update_parameter(t, &update, out - update_offset, gt_read_parameter(t, out - update_offset),
                            total);
}

GT_KERNEL gt_gradients_kernel(GT_PARAMETERS, GT_BY_VALUE gt_gradient_group group) {
    GT_SHARED float shared[GT_MATMUL_SHARED];
    int task = 0;
    while (GT_BLOCK_NUMBER >= group.ends[task])
        task++;
    int block = GT_BLOCK_NUMBER - (task ? group.ends[task - 1] : 0);
    GT_BEGIN(t);
    if (task < group.matmul_count)
        gt_matmul_block(&t, &group.matmuls[task], block, group.update_offset, shared);
    else
        gt_dots_block(&t, &group.dots[task - group.matmul_count], block, group.update_offset, shared);
}

/* The same for dots alone, which then need few registers and many more blocks fit. */
GT_KERNEL gt_dots_kernel(GT_PARAMETERS, GT_BY_VALUE gt_gradient_group group) {
    GT_SHARED float scratch[GT_BLOCK];
    int task = 0;
    while (GT_BLOCK_NUMBER >= group.ends[task])
        task++;
    GT_BEGIN(t);
    gt_dots_block(&t, &group.dots[task], GT_BLOCK_NUMBER - (task ? group.ends[task - 1] : 0),
                  group.update_offset, scratch);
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

GT_KERNEL gt_nodes_kernel(GT_PARAMETERS, gt_levels levels) {
    GT_BEGIN(t);
    gt_nodes_levels(&t, levels.nodes, levels.first_level, levels.end_level);
}

GT_KERNEL gt_nodes_adjoint_kernel(GT_PARAMETERS, gt_levels levels) {
    GT_BEGIN(t);
    gt_nodes_adjoint_levels(&t, levels.nodes, levels.first_level, levels.end_level);
}

GT_KERNEL gt_loss_kernel(GT_PARAMETERS, gt_loss_task loss) {
    GT_SHARED double scratch[GT_BLOCK];
    GT_BEGIN(t);
    gt_loss_block(&t, loss, scratch);
}

GT_KERNEL gt_norm_kernel(GT_PARAMETERS, gt_update_task update) {
    GT_SHARED double scratch[GT_BLOCK];
    GT_BEGIN(t);
    gt_norm_block(&t, update, scratch);
}

GT_KERNEL gt_update_kernel(GT_PARAMETERS, gt_update_task update) {
    GT_SHARED float clip;
    GT_BEGIN(t);
    gt_update_block(&t, update, &clip);
}

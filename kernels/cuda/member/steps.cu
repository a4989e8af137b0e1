/* steps.cu: a population in one launch. Each block takes one member through all of its steps, with the task
 * table, the parameters and one tile of rows in shared memory. shared/members.h has the arguments. */

/* The targets go to the last threads, so that both loads wait for memory at once. */
GT_INLINE void gt_member_load(const gt_tile &t, const gt_load p, const gt_block_state &s) {
    const float *data = p.targets ? s.member.y : s.member.x;
    const int first = p.targets ? blockDim.x - 1 - GT_THREAD : GT_THREAD,
              vector = first & ((1 << t.vector_bits) - 1);
    const float *rows[GT_MEMBER_VECTOR];
    GT_EACH_PART (i)
        rows[i] = data + (gt_size)s.data_rows[GT_MEMBER_VECTOR * vector + i] * (p.labels ? 1 : p.columns);
#pragma unroll 2
    for (int column = first >> t.vector_bits; column < p.columns; column += blockDim.x >> t.vector_bits) {
        gt_vector value;
        GT_EACH_PART (i)
            value.at[i] = __ldg(rows[i] + (p.labels ? 0 : column));
        GT_EACH_PART (i)
            value.at[i] = p.labels ? value.at[i] == (float)(column + 1) : value.at[i];
        t.write(p.out + column, vector, value);
    }
}

GT_INLINE void gt_member_store(const gt_tile &t, const gt_store p, float *result, int rows) {
    t.share(p.columns, [&](int column, int vector) {
        const gt_vector value = t.read(t.at(p.offsets, column), vector);
        GT_EACH_PART (i) {
            const int row = GT_MEMBER_VECTOR * vector + i;
            if (row < rows)
                result[(gt_size)(t.first_row + row) * p.columns + column] = value.at[i];
        }
    });
}

/* The rows from `rows` on repeat the last, so they stay finite, and get no weight. */
GT_INLINE void gt_member_loss(const gt_tile &t, const gt_loss_task p, gt_block_state &s, int rows) {
    static_assert(GT_MEMBER_ROWS <= GT_WARP * GT_MEMBER_VECTOR, "one warp has all rows");
    if (GT_THREAD >= GT_WARP)
        return;
    double total = 0;
    if (GT_THREAD < 1 << t.vector_bits) {
        gt_vector losses = t.read(p.offset, GT_THREAD), seeds;
        GT_EACH_PART (i) {
            const bool exists = GT_MEMBER_VECTOR * GT_THREAD + i < rows;
            total += exists ? losses.at[i] : 0;
            seeds.at[i] = exists ? s.step.row_weight : 0;
        }
        if (p.seed >= 0)
            t.write(p.seed, GT_THREAD, seeds);
    }
    total = gt_warp_sum(total);
    if (GT_THREAD == 0)
        s.loss += total;
}

/* A function for each kind, since in one loop they would compete for its registers. */
template <int KIND, bool INVARIANT>
GT_RARELY_CALLED void gt_run_member_task(int position, int first, int rows) {
    const gt_member_task *task = (const gt_member_task *)(gt_shared + position);
    const gt_tile t = gt_tile_from(first, INVARIANT);
    switch (KIND) {
    case GT_MEMBER_LOAD: return gt_member_load(t, task->load, gt_state);
    case GT_MEMBER_STORE: return gt_member_store(t, task->store, gt_state.member.result, rows - first);
    case GT_MEMBER_GEMM: return gt_member_gemm(t, task->mapped_gemm);
    case GT_MEMBER_GEMM_GRADIENT: return gt_member_gemm_gradient(t, task->gemm);
    case GT_MEMBER_SPMM: return gt_member_spmm(t, task->spmm);
    case GT_MEMBER_SDDMM: return gt_member_sddmm(t, task->spmm);
    case GT_MEMBER_MIN_MAX: return gt_member_min_max(t, task->min_max);
    case GT_MEMBER_MIN_MAX_ADJOINT: return gt_member_min_max_adjoint(t, task->min_max);
    case GT_MEMBER_OPERATION: return gt_member_operation(t, task->operation);
    case GT_MEMBER_ROUNDS: return gt_member_rounds(t, task->rounds);
    case GT_MEMBER_DOTS: return gt_member_dots(t, task->dots);
    case GT_MEMBER_LOSS: return gt_member_loss(t, task->loss, gt_state, rows - first);
    }
}

#define GT_KIND_CASE(kind)                                                                                   \
    case GT_MEMBER_##kind:                                                                                   \
        task.invariant ? gt_run_member_task<GT_MEMBER_##kind, true>(position, first, rows)                   \
                       : gt_run_member_task<GT_MEMBER_##kind, false>(position, first, rows);                 \
        break;

GT_INLINE void gt_run_member_tasks(int first, int rows) {
    enum { TASK_WORDS = sizeof(gt_member_task) / sizeof(int) };
    const gt_member_layout &layout = gt_state.member.layout;
    for (int position = layout.tasks, end = layout.word_count; position < end; position += TASK_WORDS) {
        const gt_member_task_head task = ((const gt_member_task *)(gt_shared + position))->head;
        if (task.waits)
            GT_BARRIER();
        switch (task.kind) { GT_MEMBER_KINDS(GT_KIND_CASE) }
    }
    GT_BARRIER();
}

/* The last tile leaves the batch's gradients where one tile would. */
GT_INLINE void gt_add_up_tiles(const gt_tile &t, gt_update_task p, float *sums, bool is_first, bool is_last) {
    for (int i = GT_THREAD; i < p.count; i += blockDim.x) {
        float *gradient = t.parameters + t.at(p.offsets, i) + p.gradient_offset;
        *(is_last ? gradient : sums + i) = is_first ? *gradient : sums[i] + *gradient;
    }
}

GT_INLINE float gt_spare(int number) {
    return number == GT_SPARE_ONE ? 1 : -0.0F;
}

GT_INLINE void gt_copy_words(void *to, const void *from, int count) {
    for (int i = GT_THREAD; i < count; i += blockDim.x)
        ((int *)to)[i] = ((const int *)from)[i];
}

GT_INLINE void gt_run_batch(int rows) {
    const gt_member_layout &layout = gt_state.member.layout;
    const int tile_rows = GT_MEMBER_VECTOR << layout.vector_bits;
    for (int first = 0; first < rows; first += tile_rows) {
        if (GT_THREAD < tile_rows)
            gt_state.data_rows[GT_THREAD] = gt_data_row(&gt_state.step, min(first + GT_THREAD, rows - 1));
        gt_run_member_tasks(first, rows);
        if (rows > tile_rows)
            gt_add_up_tiles(gt_tile_from(0, true), layout.update, gt_shared + layout.sums, first == 0,
                            first + tile_rows >= rows);
    }
    if (rows > tile_rows)
        GT_BARRIER();
}

extern "C" __global__
__launch_bounds__(4 * GT_MEMBER_THREADS) void gt_members_kernel(const gt_member_launch *members) {
    enum { STEP_WORDS = sizeof(gt_step) / sizeof(int) };
    gt_block_state &s = gt_state;
    gt_copy_words(&s.member, members + GT_BLOCK_NUMBER, sizeof s.member / sizeof(int));
    if (GT_THREAD == 0)
        s.update_failed = 0;
    GT_BARRIER();
    const gt_member_launch &member = s.member;
    const gt_member_layout &layout = member.layout;
    float *parameters = gt_shared + layout.parameters;
    gt_copy_words(gt_shared, member.words, layout.word_count);
    for (int i = GT_THREAD; i < layout.activations - layout.parameters; i += blockDim.x)
        parameters[i] = i < layout.given_count       ? member.parameters[i]
                        : i < layout.invariant_count ? 0
                                                     : gt_spare(i - layout.invariant_count);
    float *spares =
        gt_shared + layout.activations + (layout.activation_count * GT_MEMBER_VECTOR << layout.vector_bits);
    for (int i = GT_THREAD; i < GT_SPARE_VALUES * GT_MEMBER_VECTOR << layout.vector_bits; i += blockDim.x)
        spares[i] = gt_spare(i / GT_MEMBER_VECTOR >> layout.vector_bits);

    gt_member_report report = {};
    double epoch_loss = member.losses[0];
    const int *word = (const int *)member.steps + min(GT_THREAD, STEP_WORDS - 1);
    int next_word = *word; /* fetched a step ahead */
    for (int number = 1; number <= member.step_count; number++) {
        if (GT_THREAD < STEP_WORDS)
            ((int *)&s.step)[GT_THREAD] = next_word;
        if (GT_THREAD == 0)
            s.loss = 0;
        next_word = word[min(number, member.step_count - 1) * STEP_WORDS];
        GT_BARRIER();
        const int rest = member.data_rows - s.step.first_row;
        gt_run_batch(min(member.batch_rows, rest));
        epoch_loss += s.loss;
        if (GT_THREAD == 0)
            member.losses[report.whole_epochs] = epoch_loss;
        if (!GT_WIDE_IS_FINITE(s.loss)) {
            report.failed_step = number;
            break;
        }
        gt_update_member();
        GT_BARRIER();
        report.update_failed = s.update_failed;
        if (rest > member.batch_rows)
            continue;
        if (report.update_failed)
            break;
        report.whole_epochs++;
        epoch_loss = 0;
    }
    gt_copy_words(member.parameters, parameters, layout.parameter_count);
    if (GT_THREAD == 0)
        *member.report = report;
}

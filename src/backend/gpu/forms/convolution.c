/* Launches convolutions, and the gradients that add over many positions or calls. */
#include "backend/gpu/schedule/scheduler.h"

enum {
    MOST_WAY_BITS = 3,
    SOURCES_A_WAY = 16, /* with fewer, adding up the ways is most of the work */
    BLOCKS_A_PROCESSOR = 2,
    COLUMNS_A_PART = 4 * GT_WARP, /* likewise for a warp's sums */
    FEWEST_CALLS = 3,
    MOST_BIAS_ROWS = 1024 /* which one warp adds up */
};

static int32_t rows_a_thread(const gt_scheduler *s) {
    return s->run->rows % 4 == 0 ? 4 : 1;
}

void gt_launch_convolution(gt_scheduler *s, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    int32_t width = rows_a_thread(s), groups = gt_pieces(p->units, GT_CONVOLUTION_UNITS), way_bits = 0;
    int64_t columns = (int64_t)p->positions * (s->run->rows / width);
    while (way_bits < MOST_WAY_BITS && SOURCES_A_WAY << (way_bits + 1) <= p->sources &&
           (int64_t)groups * gt_pieces(columns, GT_BLOCK >> way_bits) <
               BLOCKS_A_PROCESSOR * s->limits->processors * 3 / 4)
        way_bits++;
    gt_add_launch(s, width == 4 ? "gt_convolution_kernel_4" : "gt_convolution_kernel_1",
                  groups * gt_pieces(columns, GT_BLOCK >> way_bits), &task->convolution,
                  sizeof task->convolution)
        ->spread.way_bits = way_bits;
}

static bool is_bias_gradient(const gt_task *task) {
    const gt_spmm *p = &task->spmm;
    return task->kind == GT_TASK_SDDMM && gt_has_single_entries(p) && gt_index_is_none(p->factor) &&
           gt_is_run(p->source) && gt_is_run(p->out);
}

static bool is_another_call(const gt_task *first, const gt_task *task) {
    if (is_bias_gradient(first))
        return is_bias_gradient(task) && task->spmm.accumulate &&
               task->spmm.out.base == first->spmm.out.base && task->spmm.count == first->spmm.count;
    const gt_gemm *a = &first->gemm, *b = &task->gemm;
    return task->kind == GT_TASK_GEMM_GRADIENT && b->accumulate && a->weights == b->weights &&
           a->units == b->units && a->sources == b->sources && a->positions == b->positions &&
           a->source_stride == b->source_stride && a->unit_stride == b->unit_stride &&
           (a->in < 0) == (b->in < 0);
}

/* Those after it add to its result, and no batch-invariant task, which might read that, comes between. */
static int32_t count_calls(const gt_scheduler *s, int32_t first) {
    int32_t count = 1;
    for (int32_t i = first + 1; i < s->task_count && gt_adds_over_rows(s->tasks[i]); i++)
        count += is_another_call(s->tasks[first], s->tasks[i]) && !gt_reads_data(s, s->tasks[i]);
    return count;
}

/* Takes the later calls out of the list. */
static gt_ints take_calls(gt_scheduler *s, int32_t first, int32_t count) {
    gt_ints calls = {0};
    int32_t kept = first, taken = 0;
    const gt_task *own = s->tasks[first];
    for (int32_t i = first; i < s->task_count; i++) {
        const gt_task *task = s->tasks[i];
        bool joins = taken < count && (i == first || (is_another_call(own, task) && !gt_reads_data(s, task)));
        taken += joins;
        if (joins && task->kind == GT_TASK_SDDMM) {
            GT_PUSH(s->arena, calls, task->spmm.source.base);
        } else if (joins) {
            GT_PUSH(s->arena, calls, task->gemm.in < 0 ? task->convolution.patches.table : task->gemm.in);
            GT_PUSH(s->arena, calls, task->gemm.out);
        }
        if (!joins || i == first)
            s->tasks[kept++] = task;
    }
    s->task_count = kept;
    return calls;
}

bool gt_suits_long_gradient(const gt_scheduler *s, int32_t number) {
    const gt_task *task = s->tasks[number];
    if (is_bias_gradient(task))
        return s->tunes && s->run->rows <= MOST_BIAS_ROWS && count_calls(s, number) >= FEWEST_CALLS;
    if (task->kind != GT_TASK_GEMM_GRADIENT || task->gemm.in < 0)
        return task->kind == GT_TASK_GEMM_GRADIENT;
    return s->tunes && !gt_reads_data(s, task) && gt_matmul_of(s, task).tile > 0 &&
           count_calls(s, number) >= FEWEST_CALLS;
}

static void launch_bias_gradient(gt_scheduler *s, int32_t number) {
    const gt_spmm *p = &s->tasks[number]->spmm;
    gt_ints calls = take_calls(s, number, count_calls(s, number));
    gt_bias_gradient gradient = {p->out.base, p->count, p->accumulate, gt_list(s, calls.at, calls.count),
                                 calls.count};
    gt_add_launch(s, "gt_bias_gradient_kernel", gt_pieces(p->count, GT_BLOCK / GT_WARP), &gradient,
                  sizeof gradient);
}

void gt_launch_long_gradient(gt_scheduler *s, int32_t number) {
    const gt_task *task = s->tasks[number];
    if (is_bias_gradient(task)) {
        launch_bias_gradient(s, number);
        return;
    }
    const gt_gemm *p = &task->gemm;
    int32_t width = rows_a_thread(s), per_call = p->positions * (s->run->rows / width);
    int32_t count = GT_MIN(count_calls(s, number), INT32_MAX / 2 / per_call + 1);
    int32_t squares = gt_pieces(p->units, GT_GRADIENT_SIDE) * gt_pieces(p->sources, GT_GRADIENT_SIDE),
            blocks = gt_pieces(squares, GT_BLOCK / GT_WARP), columns = count * per_call;
    int32_t parts =
        GT_MAX(GT_MIN(BLOCKS_A_PROCESSOR * s->limits->processors / blocks, columns / COLUMNS_A_PART), 1);
    gt_ints calls = take_calls(s, number, count);
    gt_long_gradient gradient = {task->convolution, gt_list(s, calls.at, calls.count), count,
                                 .part_columns = gt_pieces(gt_pieces(columns, parts), GT_WARP) * GT_WARP};
    gradient.parts = gt_pieces(columns, gradient.part_columns);
    gt_add_launch(s, width == 4 ? "gt_long_gradient_kernel_4" : "gt_long_gradient_kernel_1",
                  blocks * gradient.parts, &gradient, sizeof gradient);
    gt_matmul sums = gt_matmul_of(s, task);
    sums.parts = gradient.parts;
    if (sums.parts > 1)
        gt_launch_adding_parts(s, &sums);
}

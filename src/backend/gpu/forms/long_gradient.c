/* Launches the gradients that add over many positions, or over all calls of a layer. */
#include "backend/gpu/schedule/scheduler.h"

enum {
    BLOCKS_A_PROCESSOR = 2,
    COLUMNS_A_PART = 4 * GT_WARP, /* with fewer, adding up a warp's sums is most of the work */
    FEWEST_CALLS = 3,
    MOST_BIAS_ROWS = 1024, /* which one warp adds up */
    MOST_BIASES = 1 << 16  /* which take a block each */
};

static bool is_bias_gradient(const gt_task *task) {
    const gt_spmm *p = &task->spmm;
    return task->kind == GT_TASK_SDDMM && gt_has_single_entries(p) && gt_index_is_none(p->factor) &&
           gt_is_run(p->source) && gt_is_run(p->out);
}

static bool has_shape_of(const gt_gemm *a, const gt_gemm *b) {
    return a->units == b->units && a->sources == b->sources && a->source_stride == b->source_stride &&
           a->unit_stride == b->unit_stride;
}

/* A derivative multiplies by the transposed weights, and their gradient is the same with its operands
 * swapped. */
static gt_gemm facing(const gt_gemm *first, gt_gemm call) {
    if (call.in < 0 || has_shape_of(first, &call))
        return call;
    gt_gemm swapped = call;
    swapped.in = call.out, swapped.out = call.in;
    swapped.units = call.sources, swapped.sources = call.units;
    swapped.unit_stride = call.source_stride, swapped.source_stride = call.unit_stride;
    return swapped;
}

static bool is_another_call(const gt_task *first, const gt_task *task) {
    if (is_bias_gradient(first))
        return is_bias_gradient(task) && task->spmm.accumulate &&
               task->spmm.out.base == first->spmm.out.base && task->spmm.count == first->spmm.count;
    const gt_gemm *a = &first->gemm, b = facing(a, task->gemm);
    return task->kind == GT_TASK_GEMM_GRADIENT && b.accumulate && a->weights == b.weights &&
           has_shape_of(a, &b) && (a->in < 0) == (b.in < 0);
}

/* Those after it add to its result, and no batch-invariant task, which might read that, comes between. */
static int32_t count_calls(const gt_scheduler *s, int32_t first) {
    int32_t count = 1;
    for (int32_t i = first + 1; i < s->task_count && gt_adds_over_rows(s->tasks[i]); i++)
        count += is_another_call(s->tasks[first], s->tasks[i]) && !gt_reads_data(s, s->tasks[i]);
    return count;
}

static void add_places(gt_scheduler *s, const gt_task *first, const gt_task *task, gt_ints *places) {
    const gt_gemm call = facing(&first->gemm, task->gemm), *p = &call;
    for (int32_t position = 0; position < p->positions; position++) {
        GT_PUSH(s->arena, *places,
                p->in < 0 ? task->convolution.patches.table + position * p->sources : p->in + position);
        GT_PUSH(s->arena, *places, p->out + position);
        GT_PUSH(s->arena, *places, p->positions);
    }
}

/* Takes the later calls out of the list, as many as one launch can count. */
static gt_ints take_calls(gt_scheduler *s, int32_t first) {
    gt_ints calls = {0};
    int32_t kept = first;
    bool has_room = true;
    const gt_task *own = s->tasks[first];
    for (int32_t i = first; i < s->task_count; i++) {
        const gt_task *task = s->tasks[i];
        has_room &= gt_adds_over_rows(task) && (int64_t)calls.count * s->run->rows < INT32_MAX / 2;
        bool joins = i == first || (has_room && is_another_call(own, task) && !gt_reads_data(s, task));
        if (joins && task->kind == GT_TASK_SDDMM) {
            GT_PUSH(s->arena, calls, task->spmm.source.base);
        } else if (joins) {
            add_places(s, own, task, &calls);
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
        return s->tunes && s->run->rows <= MOST_BIAS_ROWS && task->spmm.count <= MOST_BIASES &&
               count_calls(s, number) >= FEWEST_CALLS;
    if (task->kind != GT_TASK_GEMM_GRADIENT || task->gemm.in < 0)
        return task->kind == GT_TASK_GEMM_GRADIENT;
    return s->tunes && !gt_reads_data(s, task) && gt_matmul_of(s, task).tile > 0 &&
           count_calls(s, number) >= FEWEST_CALLS;
}

static void launch_bias_gradient(gt_scheduler *s, int32_t number) {
    const gt_spmm *p = &s->tasks[number]->spmm;
    gt_ints calls = take_calls(s, number);
    gt_bias_gradient gradient = {p->out.base, p->count, p->accumulate, gt_list(s, calls.at, calls.count),
                                 calls.count};
    gt_add_launch(s, "gt_bias_gradient_kernel", p->count, &gradient, sizeof gradient);
}

void gt_launch_long_gradient(gt_scheduler *s, int32_t number) {
    const gt_task *task = s->tasks[number];
    if (is_bias_gradient(task)) {
        launch_bias_gradient(s, number);
        return;
    }
    const gt_gemm *p = &task->gemm;
    gt_ints places = take_calls(s, number);
    int32_t width = s->run->rows % 4 == 0 ? 4 : 1,
            count = places.count / (int32_t)(sizeof(gt_gradient_place) / sizeof(int));
    int32_t squares = gt_pieces(p->units, GT_GRADIENT_SIDE) * gt_pieces(p->sources, GT_GRADIENT_SIDE),
            blocks = gt_pieces(squares, GT_BLOCK / GT_WARP), columns = count * (s->run->rows / width);
    int32_t parts =
        GT_MAX(GT_MIN(BLOCKS_A_PROCESSOR * s->limits->processors / blocks, columns / COLUMNS_A_PART), 1);
    gt_long_gradient gradient = {task->convolution, gt_list(s, places.at, places.count), count,
                                 .part_columns =
                                     GT_MAX(gt_pieces(gt_pieces(columns, parts), GT_WARP), 1) * GT_WARP};
    gradient.parts = gt_pieces(columns, gradient.part_columns);
    gt_add_launch(s, width == 4 ? "gt_long_gradient_kernel_4" : "gt_long_gradient_kernel_1",
                  blocks * gradient.parts, &gradient, sizeof gradient);
    gt_matmul sums = gt_matmul_of(s, task);
    sums.parts = gradient.parts;
    if (sums.parts > 1)
        gt_launch_adding_parts(s, &sums);
}

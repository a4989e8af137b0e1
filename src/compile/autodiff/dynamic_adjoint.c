/* The adjoint of a dynamic layer's sparse sum. Like that, its tasks read all that any edges could make them
 * read, until they get their tables. */
#include "compile/autodiff/adjoint.h"

static gt_index as_table(const gt_writer *w, gt_ints *values) {
    gt_index index = {.table = gt_write_table(w, values->at, values->count)};
    gt_arena_drop(w->arena, values->at);
    return index;
}

/* Its first row is for the weights, and each other for a bias. */
static void write_weight_gradients(const gt_gradients *g, const gt_task *task, gt_view sources) {
    const gt_writer *w = &g->writer;
    const gt_spmm *forward = &task->spmm;
    const int32_t gradient = gt_gradient_offset(g, false, forward->out.base);
    gt_rows rows = {0};
    gt_contributions shared_biases = {.kind = {.sddmm = true}};
    gt_begin_row(w, &rows, gt_gradient_offset(g, true, forward->factor.base), GT_NONE);
    for (int32_t e = 0; e < GT_MAX(sources.count, forward->count); e++)
        gt_add_entry(w, &rows, gradient + GT_MIN(e, forward->count - 1),
                     sources.index.base + GT_MIN(e, (int32_t)sources.count - 1));
    for (int32_t unit = 0; unit < forward->count; unit++) {
        int32_t bias = gt_at(w->program, forward->bias, unit);
        if (!gt_flagged(g, true, bias, GT_NEEDS_GRADIENT) || gt_flagged(g, true, bias, GT_HAS_GRADIENT)) {
            gt_contribute(g, &shared_biases, bias, gradient + unit, GT_NONE);
            continue;
        }
        g->flags[true][bias] |= GT_HAS_GRADIENT;
        gt_begin_row(w, &rows, gt_gradient_offset(g, true, bias), GT_NONE);
        gt_add_entry(w, &rows, gradient + unit, GT_NONE);
    }
    GT_PUSH(w->arena, rows.start, rows.source.count);
    gt_spmm sddmm = {rows.out.count, .bias = GT_NO_INDEX, .guarded = true};
    sddmm.out = as_table(w, &rows.out);
    sddmm.start = as_table(w, &rows.start);
    sddmm.source = as_table(w, &rows.source);
    sddmm.factor = as_table(w, &rows.factor);
    gt_write_task(w, (gt_task){GT_TASK_SDDMM, .dynamic_layer = task->dynamic_layer, .spmm = sddmm});
    gt_write_contributions(g, &shared_biases);
}

static void write_source_gradients(const gt_gradients *g, const gt_task *task, gt_view sources) {
    const gt_writer *w = &g->writer;
    const gt_spmm *forward = &task->spmm;
    const int32_t count = (int32_t)sources.count;
    gt_spmm back = {count,
                    gt_consecutive(gt_gradient_offset(g, false, sources.index.base)),
                    .source = gt_consecutive(gt_gradient_offset(g, false, forward->out.base)),
                    .factor = forward->factor,
                    .bias = GT_NO_INDEX,
                    .invariant_factors = true,
                    .guarded = true,
                    .accumulate = gt_prepare_gradients(g, sources)};
    gt_ints starts = {gt_arena_filled(w->arena, (size_t)count + 1, forward->count), count + 1, count + 1};
    starts.at[0] = 0;
    back.start = as_table(w, &starts);
    gt_write_task(w, (gt_task){GT_TASK_SPMM, .dynamic_layer = task->dynamic_layer, .spmm = back});
}

void gt_write_dynamic_adjoint(const gt_gradients *g, const gt_task *task) {
    const gt_spmm *forward = &task->spmm;
    gt_view sources =
        gt_range_view(false, forward->source.base, gt_at(g->writer.program, forward->start, forward->count));
    write_weight_gradients(g, task, sources);
    if (gt_any_flagged(g, sources, GT_NEEDS_GRADIENT))
        write_source_gradients(g, task, sources);
}

/* The adjoint of a sparse sum that reads a window. Its calls share their tables, and so do their adjoints. */
#include "base/sort.h"
#include "compile/autodiff/adjoint.h"

/* The tasks of one sum's adjoint, but for where their windows and results start. */
struct gt_window_adjoint {
    bool is_shared;     /* false where a weight comes twice, since one task could not add up its gradient */
    gt_spmm transposed; /* it leaves out the sources that are read too often for one row, */
    gt_spmm pieces;     /* whose rows are cut into these */
    gt_ints piece_owners;
    gt_spmm weights;
};

static gt_index write_window(const gt_writer *w, const gt_ints *offsets, int32_t size) {
    return (gt_index){0, size, gt_write_table(w, offsets->at, offsets->count)};
}

static gt_spmm finish_rows(const gt_writer *w, gt_rows *rows, int32_t units) {
    gt_spmm spmm = {rows->start.count, .bias = GT_NO_INDEX, .invariant_factors = true, .guarded = true};
    GT_PUSH(w->arena, rows->start, rows->source.count);
    spmm.start = gt_write_index(w, rows->start.at, rows->start.count);
    spmm.source = rows->source.count > 0 ? write_window(w, &rows->source, units) : GT_NO_INDEX;
    spmm.factor = gt_write_index(w, rows->factor.at, rows->factor.count);
    gt_empty_rows(w, rows);
    return spmm;
}

static void transpose(const gt_writer *w, const gt_spmm *forward, const gt_ints *units,
                      gt_window_adjoint *out) {
    const gt_program *p = w->program;
    const int32_t *sources = p->tables.at + forward->source.table;
    int32_t *order = gt_order_by(w->arena, sources, units->count);
    gt_rows whole = {0}, pieces = {0};
    for (int32_t source = 0, first = 0, end = 0; source < forward->source.stride; source++, first = end) {
        while (end < units->count && sources[order[end]] == source)
            end++;
        gt_rows *rows = end - first > GT_LONGEST_SUM ? &pieces : &whole;
        gt_begin_row(w, &whole, GT_NONE, GT_NONE);
        for (int32_t i = first; i < end; i++) {
            if (rows == &pieces && (i - first) % GT_PIECE_OF_SUM == 0) {
                gt_begin_row(w, &pieces, GT_NONE, GT_NONE);
                GT_PUSH(w->arena, out->piece_owners, source);
            }
            gt_add_entry(w, rows, units->at[order[i]], gt_at(p, forward->factor, order[i]));
        }
    }
    gt_arena_drop(w->arena, order);
    out->transposed = finish_rows(w, &whole, forward->count);
    out->pieces = finish_rows(w, &pieces, forward->count);
}

/* Gives false if a weight comes twice. */
static bool list_weights(const gt_gradients *g, const gt_spmm *forward, const gt_ints *units, gt_spmm *out) {
    const gt_writer *w = &g->writer;
    gt_ints weights = {0}, gradients = {0}, sources = {0};
    bool are_distinct = true;
    for (int32_t e = 0; e < units->count; e++) {
        const int32_t weight = gt_at(w->program, forward->factor, e);
        if (!gt_flagged(g, true, weight, GT_NEEDS_GRADIENT))
            continue;
        are_distinct &= !gt_flagged(g, true, weight, GT_TAKEN);
        g->flags[true][weight] |= GT_TAKEN;
        GT_PUSH(w->arena, weights, gt_gradient_offset(g, true, weight));
        GT_PUSH(w->arena, gradients, units->at[e]);
        GT_PUSH(w->arena, sources, gt_at(w->program, forward->source, e) - forward->source.base);
    }
    for (int32_t i = 0; i < weights.count; i++)
        g->flags[true][weights.at[i] - w->program->invariant_gradients] &= (uint8_t)~GT_TAKEN;
    if (are_distinct && weights.count > 0) {
        *out = (gt_spmm){weights.count, .start = gt_consecutive(0), .bias = GT_NO_INDEX, .guarded = true};
        out->source = write_window(w, &gradients, forward->count);
        out->factor = write_window(w, &sources, forward->source.stride);
        out->out = gt_write_index(w, weights.at, weights.count);
        for (int32_t i = 0; i < weights.count; i++)
            weights.at[i] -= w->program->invariant_gradients;
        const gt_view view =
            gt_indexed_view(true, gt_write_index(w, weights.at, weights.count), weights.count);
        out->accumulate = gt_prepare_gradients(g, view);
    }
    void *lists[] = {weights.at, gradients.at, sources.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(w->arena, lists[i]);
    return are_distinct;
}

static gt_window_adjoint *find_adjoint(const gt_gradients *g, gt_window_adjoints *known,
                                       const gt_spmm *forward) {
    const gt_writer *w = &g->writer;
    int32_t *number = gt_map_entry(w->arena, &known->by_table, (uint64_t)forward->source.table);
    if (*number >= 0)
        return known->all.at[*number];
    gt_window_adjoint *own = GT_TAKE(w->arena, gt_window_adjoint, 1);
    *number = known->all.count;
    GT_PUSH(w->arena, known->all, own);
    gt_ints units = {0}; /* by entry */
    for (int32_t unit = 0; unit < forward->count; unit++)
        while (units.count < gt_at(w->program, forward->start, unit + 1))
            GT_PUSH(w->arena, units, unit);
    own->is_shared = list_weights(g, forward, &units, &own->weights);
    if (own->is_shared)
        transpose(w, forward, &units, own);
    gt_arena_drop(w->arena, units.at);
    return own;
}

static void write_sum(const gt_writer *w, gt_spmm spmm, int32_t window, int32_t out) {
    spmm.source.base = gt_is_window(spmm.source) ? window : GT_NONE;
    spmm.out = gt_consecutive(out);
    gt_write_task(w, (gt_task){GT_TASK_SPMM, .spmm = spmm});
}

static void write_source_gradients(const gt_gradients *g, gt_window_adjoint *own, gt_view sources,
                                   int32_t gradient) {
    const gt_writer *w = &g->writer;
    own->transposed.accumulate = gt_prepare_gradients(g, sources);
    write_sum(w, own->transposed, gradient, gt_gradient_offset(g, false, sources.index.base));
    if (own->pieces.count == 0)
        return;
    const int32_t sums = gt_reserve_values(w, false, own->pieces.count);
    write_sum(w, own->pieces, gradient, sums);
    gt_contributions owed = {0};
    for (int32_t i = 0; i < own->pieces.count; i++)
        gt_contribute(g, &owed, sources.index.base + own->piece_owners.at[i], sums + i, GT_NONE);
    gt_write_contributions(g, &owed);
}

bool gt_try_window_adjoint(const gt_gradients *g, gt_window_adjoints *known, const gt_spmm *forward) {
    gt_window_adjoint *own = gt_is_window(forward->source) ? find_adjoint(g, known, forward) : NULL;
    if (!own || !own->is_shared)
        return false;
    const int32_t gradient = gt_gradient_offset(g, false, forward->out.base);
    const gt_view sources = gt_range_view(false, forward->source.base, forward->source.stride);
    if (gt_any_flagged(g, sources, GT_NEEDS_GRADIENT))
        write_source_gradients(g, own, sources, gradient);
    own->weights.source.base = gradient;
    own->weights.factor.base = forward->source.base;
    if (own->weights.count > 0)
        gt_write_task(&g->writer, (gt_task){GT_TASK_SDDMM, .spmm = own->weights});
    own->weights.accumulate = true;
    gt_contributions biases = {.kind = {.sddmm = true}};
    for (int32_t unit = 0; unit < forward->count; unit++)
        gt_contribute(g, &biases, gt_at(g->writer.program, forward->bias, unit), gradient + unit, GT_NONE);
    gt_write_contributions(g, &biases);
    return true;
}

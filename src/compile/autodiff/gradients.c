#include "compile/autodiff/gradients.h"

#include "base/random.h"
#include "base/sort.h"

gt_gradients gt_gradients_begin(const gt_writer *w) {
    gt_program *p = w->program;
    gt_gradients g = {*w,
                      .flags = {GT_TAKE(w->arena, uint8_t, p->activation_count),
                                GT_TAKE(w->arena, uint8_t, p->invariant_count)},
                      .matrices = GT_TAKE(w->arena, gt_map, 1)};
    gt_reserve_values(w, true, -p->invariant_count & 7); /* keeps a matrix's gradient as aligned as it is */
    p->activation_gradients = gt_reserve_values(w, false, p->activation_count);
    p->invariant_gradients = gt_reserve_values(w, true, p->invariant_count);
    return g;
}

/* -1 until something is known of the matrix and the flag. NULL for any other view. */
static int32_t *known_of(const gt_gradients *g, gt_view view, unsigned flag) {
    const int64_t key[] = {view.index.base, view.count, view.line, view.pitch, flag};
    return view.line > 0 ? gt_map_entry(g->writer.arena, g->matrices, gt_hash_bytes(0, key, sizeof key))
                         : NULL;
}

/* What a weight needs is settled before any task reads it. */
bool gt_any_flagged(const gt_gradients *g, gt_view offsets, unsigned flag) {
    int32_t *known = flag == GT_NEEDS_GRADIENT ? known_of(g, offsets, flag) : NULL;
    if (known && *known >= 0)
        return *known;
    bool found = false;
    for (int32_t i = 0; !found && i < offsets.count; i++)
        found = gt_flagged(g, offsets.invariant, gt_view_at(g->writer.program, &offsets, i), flag);
    if (known)
        *known = found;
    return found;
}

void gt_flag_all(const gt_gradients *g, gt_view offsets, unsigned flag) {
    for (int32_t i = 0; i < offsets.count; i++) {
        int32_t offset = gt_view_at(g->writer.program, &offsets, i);
        if (offset != GT_NONE)
            g->flags[offsets.invariant][offset] |= (uint8_t)flag;
    }
}

void gt_complete_gradients(const gt_gradients *g, gt_view offsets) {
    gt_rows zeros = {.invariant = offsets.invariant};
    for (int32_t i = 0; i < offsets.count; i++) {
        int32_t offset = gt_view_at(g->writer.program, &offsets, i);
        if (offset == GT_NONE || gt_flagged(g, offsets.invariant, offset, GT_HAS_GRADIENT))
            continue;
        gt_begin_row(&g->writer, &zeros, gt_gradient_offset(g, offsets.invariant, offset), GT_NONE);
        g->flags[offsets.invariant][offset] |= GT_HAS_GRADIENT;
    }
    gt_write_rows(&g->writer, &zeros);
}

bool gt_prepare_gradients(const gt_gradients *g, gt_view offsets) {
    int32_t *is_complete = known_of(g, offsets, GT_HAS_GRADIENT);
    if (is_complete && (*is_complete)++ >= 0)
        return true;
    bool adds = gt_any_flagged(g, offsets, GT_HAS_GRADIENT);
    if (adds)
        gt_complete_gradients(g, offsets);
    else
        gt_flag_all(g, offsets, GT_HAS_GRADIENT);
    return adds;
}

void gt_contribute(const gt_gradients *g, gt_contributions *contributions, int32_t target, int32_t source,
                   int32_t factor) {
    if (!gt_flagged(g, contributions->kind.sddmm || contributions->kind.invariant, target, GT_NEEDS_GRADIENT))
        return;
    GT_PUSH(g->writer.arena, contributions->targets, target);
    GT_PUSH(g->writer.arena, contributions->sources, source);
    GT_PUSH(g->writer.arena, contributions->factors, factor);
}

void gt_write_contributions(const gt_gradients *g, gt_contributions *contributions) {
    const gt_writer *w = &g->writer;
    if (contributions->targets.count == 0)
        return;
    bool invariant = contributions->kind.sddmm || contributions->kind.invariant;
    int32_t *order = gt_order_by(w->arena, contributions->targets.at, contributions->targets.count);
    gt_rows rows = contributions->kind, zeros = {.invariant = invariant};
    for (int32_t i = 0; i < contributions->targets.count; i++)
        rows.accumulate |= gt_flagged(g, invariant, contributions->targets.at[i], GT_HAS_GRADIENT);
    for (int32_t i = 0, previous = GT_NONE; i < contributions->targets.count; i++) {
        int32_t target = contributions->targets.at[order[i]], out = gt_gradient_offset(g, invariant, target);
        if (target != previous) {
            if (rows.accumulate && !gt_flagged(g, invariant, target, GT_HAS_GRADIENT))
                gt_begin_row(w, &zeros, out, GT_NONE);
            gt_begin_row(w, &rows, out, GT_NONE);
            g->flags[invariant][target] |= GT_HAS_GRADIENT;
        }
        gt_add_entry(w, &rows, contributions->sources.at[order[i]], contributions->factors.at[order[i]]);
        previous = target;
    }
    gt_write_rows(w, &zeros);
    gt_write_rows(w, &rows);
    void *lists[] = {order, contributions->targets.at, contributions->sources.at, contributions->factors.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(w->arena, lists[i]);
    *contributions = (gt_contributions){.kind = contributions->kind};
}

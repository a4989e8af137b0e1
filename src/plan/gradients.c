#include "plan/gradients.h"

#include "base/sort.h"

gt_gradients gt_gradients_begin(const gt_writer *w) {
    gt_program *p = w->program;
    gt_gradients g = {
        *w, {GT_TAKE(w->arena, uint8_t, p->slot_count), GT_TAKE(w->arena, uint8_t, p->uniform_count)}};
    gt_new_places(w, true, -p->uniform_count & 7); /* keeps a matrix's gradient as aligned as it is */
    p->slot_gradients = gt_new_places(w, false, p->slot_count);
    p->uniform_gradients = gt_new_places(w, true, p->uniform_count);
    return g;
}

static inline int32_t place_at(const gt_gradients *g, const gt_places *places, int32_t i) {
    if (places->run == 0 || places->run == places->pitch)
        return gt_at(g->writer.program, places->index, i);
    return places->index.base + i / places->run * places->pitch + i % places->run;
}

bool gt_any_flagged(const gt_gradients *g, gt_places places, unsigned flag) {
    for (int32_t i = 0; i < places.count; i++)
        if (gt_flagged(g, places.uniform, place_at(g, &places, i), flag))
            return true;
    return false;
}

void gt_flag_all(const gt_gradients *g, gt_places places, unsigned flag) {
    for (int32_t i = 0; i < places.count; i++)
        g->flags[places.uniform][place_at(g, &places, i)] |= (uint8_t)flag;
}

void gt_complete_gradients(const gt_gradients *g, gt_places places) {
    gt_rows zeros = {.uniform = places.uniform};
    for (int32_t i = 0; i < places.count; i++) {
        int32_t place = place_at(g, &places, i);
        if (!gt_flagged(g, places.uniform, place, GT_HAS_GRADIENT))
            gt_begin_row(&g->writer, &zeros, gt_gradient_place(g, places.uniform, place), GT_NONE);
        g->flags[places.uniform][place] |= GT_HAS_GRADIENT;
    }
    gt_write_rows(&g->writer, &zeros);
}

bool gt_prepare_gradients(const gt_gradients *g, gt_places places) {
    bool adds = gt_any_flagged(g, places, GT_HAS_GRADIENT);
    if (adds)
        gt_complete_gradients(g, places);
    else
        gt_flag_all(g, places, GT_HAS_GRADIENT);
    return adds;
}

void gt_add_share(const gt_gradients *g, gt_shares *shares, int32_t target, int32_t source, int32_t factor) {
    if (!gt_flagged(g, shares->kind.dots || shares->kind.uniform, target, GT_NEEDS_GRADIENT))
        return;
    GT_PUSH(g->writer.arena, shares->targets, target);
    GT_PUSH(g->writer.arena, shares->sources, source);
    GT_PUSH(g->writer.arena, shares->factors, factor);
}

void gt_write_shares(const gt_gradients *g, gt_shares *shares) {
    const gt_writer *w = &g->writer;
    if (shares->targets.count == 0)
        return;
    bool uniform = shares->kind.dots || shares->kind.uniform;
    int32_t *order = gt_order_by(w->arena, shares->targets.at, shares->targets.count);
    gt_rows rows = shares->kind, zeros = {.uniform = uniform};
    for (int32_t i = 0; i < shares->targets.count; i++)
        rows.accumulate |= gt_flagged(g, uniform, shares->targets.at[i], GT_HAS_GRADIENT);
    for (int32_t i = 0, previous = GT_NONE; i < shares->targets.count; i++) {
        int32_t target = shares->targets.at[order[i]], out = gt_gradient_place(g, uniform, target);
        if (target != previous) {
            if (rows.accumulate && !gt_flagged(g, uniform, target, GT_HAS_GRADIENT))
                gt_begin_row(w, &zeros, out, GT_NONE);
            gt_begin_row(w, &rows, out, GT_NONE);
            g->flags[uniform][target] |= GT_HAS_GRADIENT;
        }
        gt_add_entry(w, &rows, shares->sources.at[order[i]], shares->factors.at[order[i]]);
        previous = target;
    }
    gt_write_rows(w, &zeros);
    gt_write_rows(w, &rows);
    void *lists[] = {order, shares->targets.at, shares->sources.at, shares->factors.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(w->arena, lists[i]);
    *shares = (gt_shares){.kind = shares->kind};
}

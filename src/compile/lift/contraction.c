#include "compile/lift/contraction.h"

#include "base/sort.h"

static bool is_unfinished(const gt_level *level, int32_t row) {
    const gt_term *terms = level->lifter->terms.at + level->rows[row]->first;
    for (int32_t t = 0; t < level->rows[row]->count; t++)
        if (terms[t].source != GT_NONE)
            return true;
    return level->biases[row] != GT_NONE || gt_offset_of_row(level, row) == GT_NONE;
}

/* All that no GEMM claimed: new rows in one task, additions to GEMMs' rows in another. */
static void write_remainder(gt_level *level) {
    gt_lifter *l = level->lifter;
    const gt_writer *w = &l->writer;
    const int32_t *spare_rows = level->spare_rows.at;
    int32_t *spares = gt_order_by(l->arena, spare_rows, level->spare_rows.count), next = 0;

    gt_rows fresh = {.invariant_factors = true}, added = {.invariant_factors = true, .accumulate = true};
    gt_plan_step step = {.kind = GT_STEP_SPARSE};
    for (int32_t row = 0; row < level->row_count; row++) {
        const gt_item *item = level->rows[row];
        if (!(next < level->spare_rows.count && spare_rows[spares[next]] == row) &&
            !is_unfinished(level, row))
            continue;
        gt_rows *rows = gt_offset_of(l, item->node) == GT_NONE ? &fresh : &added;
        if (rows == &fresh)
            gt_set_offset(l, item->node, gt_reserve_values(w, false, 1));
        gt_begin_row(w, rows, gt_offset_of(l, item->node), level->biases[row]);
        step.lanes++;
        step.nodes += (level->biases[row] != GT_NONE) - (rows == &fresh);
        for (const gt_term *term = l->terms.at + item->first, *end = term + item->count; term < end; term++)
            if (term->source != GT_NONE) {
                gt_add_entry(w, rows, term->source, term->weight);
                step.nodes += 1 + (term->weight != GT_NONE);
                step.terms++;
            }
        for (; next < level->spare_rows.count && spare_rows[spares[next]] == row; next++)
            gt_add_entry(w, rows, level->spare_offsets.at[spares[next]], GT_NONE);
    }
    gt_write_rows(w, &fresh);
    gt_write_rows(w, &added);
    if (step.lanes > 0)
        GT_PUSH(l->arena, w->program->steps, step);
    gt_arena_drop(l->arena, spares);
}

void gt_write_contractions(gt_lifter *l, gt_item *const *items, int32_t count) {
    gt_level level = {
        .lifter = l, .rows = items, .row_count = count, .biases = gt_merge_biases(l, items, count)};
    gt_write_dot_products(&level);
    gt_write_out_dots(l, items, count);
    for (int32_t row = 0; row < count; row++)
        for (gt_term *term = l->terms.at + items[row]->first, *end = term + items[row]->count; term < end;
             term++) {
            *term = (gt_term){gt_resolved(l, term->weight), gt_resolved(l, term->source)};
            level.open_terms += gt_is_open(*term);
        }
    gt_find_units(&level);
    gt_find_buckets(&level);
    write_remainder(&level);

    for (const gt_unit *unit = level.units.at; unit < level.units.at + level.units.count; unit++)
        if (unit->terms) {
            gt_arena_drop(l->arena, unit->terms);
            gt_arena_drop(l->arena, unit->edges);
        }
    void *lists[] = {level.biases, level.ordered_rows, level.units.at, level.spare_rows.at,
                     level.spare_offsets.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(l->arena, lists[i]);
    gt_interner_drop(l->arena, &level.columns);
}

#include "plan/contraction.h"

#include <string.h>

#include "base/sort.h"

enum { SHORT_LINE = 16 };

void gt_extend_with_zeros(gt_arena *arena, gt_ints *list, int32_t count) {
    if (count <= list->count)
        return;
    GT_RESERVE(arena, *list, count - list->count);
    memset(list->at + list->count, 0, (size_t)(count - list->count) * sizeof *list->at);
    list->count = count;
}

int32_t *gt_merge_biases(gt_lifter *l, gt_item *const *items, int32_t count) {
    int32_t *biases = gt_arena_filled(l->arena, (size_t)count, GT_NONE);
    gt_rows merged = {.uniform = true};
    gt_ints merged_items = {0};
    for (int32_t i = 0; i < count; i++) {
        int32_t found = 0;
        for (const gt_term *term = l->terms.at + items[i]->first, *end = term + items[i]->count; term < end;
             term++) {
            if (term->source != GT_NONE)
                continue;
            if (++found == 2) {
                GT_PUSH(l->arena, merged_items, i);
                gt_begin_row(&l->writer, &merged, GT_NONE, GT_NONE);
                gt_add_entry(&l->writer, &merged, biases[i], GT_NONE);
            }
            biases[i] = gt_resolved(l, term->weight);
            if (found >= 2)
                gt_add_entry(&l->writer, &merged, biases[i], GT_NONE);
        }
    }
    for (int32_t i = 0, first = gt_write_rows(&l->writer, &merged); i < merged_items.count; i++)
        biases[merged_items.at[i]] = first + i;
    gt_arena_drop(l->arena, merged_items.at);
    return biases;
}

int32_t gt_claim_edge(gt_level *level, const gt_unit *unit, int32_t edge) {
    unit->edges[edge] = (gt_term){GT_NONE, GT_NONE};
    if (!unit->terms)
        return 1;
    int32_t claimed = 0;
    for (int32_t p = 0; p < unit->positions; p++) {
        int32_t term = unit->terms[(size_t)edge * (size_t)unit->positions + (size_t)p];
        if (term != GT_NONE) {
            level->lifter->terms.at[term] = unit->edges[edge];
            claimed++;
        }
    }
    return claimed;
}

/* Whether the weights already lie in U as a matrix, by rows or by columns. */
static bool find_matrix(const gt_bucket *b, gt_product *product) {
    const int32_t *w = b->weights;
    int64_t units = b->unit_count, sources = b->source_count;
    int64_t by_source = sources > 1 ? w[1] - w[0] : 0, by_unit = units > 1 ? w[sources] - w[0] : 0;
    if (sources == 1)
        by_source = by_unit == 1 ? units : 1;
    if (units == 1)
        by_unit = by_source == 1 ? sources : 1;
    if (w[0] == GT_NONE || !((by_source == 1 && by_unit >= sources) || (by_unit == 1 && by_source >= units)))
        return false;
    for (int64_t m = 0; m < units; m++)
        for (int64_t k = 0; k < sources; k++)
            if (w[m * sources + k] != w[0] + k * by_source + m * by_unit)
                return false;
    product->weights = w[0];
    product->source_stride = (int32_t)by_source;
    product->unit_stride = (int32_t)by_unit;
    return true;
}

/* CUDA's kernels read a long line of weights in aligned vectors. */
static int32_t pitch_for(const gt_lifter *l, int32_t length, int32_t lines) {
    int32_t vector = l->request->precision == GT_BF16 ? 8 : 4, pitch = length + (-length & (vector - 1));
    bool pads =
        l->request->target == GT_FOR_CUDA && length > SHORT_LINE && (int64_t)pitch * lines <= INT32_MAX;
    return pads ? pitch : length;
}

/* Lays the weights out in the direction that most of them run in already, so that copying them is quick. */
static void pack_matrix(gt_lifter *l, const gt_bucket *b, bool offers, gt_product *product) {
    const int32_t *w = b->weights;
    int32_t units = b->unit_count, sources = b->source_count, lean = 0;
    for (int32_t i = 0; i < (units - 1) * sources; i++)
        lean += w[i] == GT_NONE ? 0 : (w[i + sources] == w[i] + 1) - (w[i + 1] == w[i] + 1);
    bool by_unit = lean > 0 || (b->is_whole_level && units > 1 &&
                                product->positions == 1); /* a layer's then stays put through edits */
    int32_t lines = by_unit ? sources : units, pitch = pitch_for(l, by_unit ? units : sources, lines);
    product->source_stride = by_unit ? pitch : 1;
    product->unit_stride = by_unit ? 1 : pitch;
    int32_t *matrix = gt_arena_filled(l->arena, (size_t)lines * (size_t)pitch, GT_NONE);
    for (int32_t m = 0; m < units; m++)
        for (int32_t k = 0; k < sources; k++, w++)
            if (*w != GT_NONE)
                matrix[k * product->source_stride + m * product->unit_stride] = *w;
    int32_t pack = l->pack_places.count;
    product->weights = gt_pack_places(l, matrix, lines * pitch);
    if (offers && l->pack_places.count > pack)
        gt_note_matrix(l, (gt_matrix_pack){pack, lines, by_unit ? units : sources, pitch});
    gt_arena_drop(l->arena, matrix);
}

static int32_t gather_sources(gt_level *level, const gt_bucket *b, int32_t positions) {
    gt_lifter *l = level->lifter;
    gt_ints slots = {0};
    GT_RESERVE(l->arena, slots, (int64_t)b->source_count * positions);
    for (int32_t k = 0, length; k < b->source_count; k++) {
        const int32_t *column =
            positions == 1 || b->sources[k] == GT_NONE
                ? NULL
                : gt_interned(&level->columns, b->sources[k] - level->first_column, &length);
        for (int32_t p = 0; p < positions; p++)
            GT_PUSH(l->arena, slots, column ? column[p] : b->sources[k]);
    }
    int32_t first = gt_write_gather(&l->writer, slots.at, slots.count);
    gt_arena_drop(l->arena, slots.at);
    return first;
}

/* GT_NONE for a unit that the bucket lacks. */
static int32_t row_of(const gt_level *level, const gt_bucket *b, int32_t positions, int32_t i) {
    int32_t unit = b->units[i / positions];
    return unit == GT_NONE ? GT_NONE : level->ordered_rows[level->units.at[unit].first_row + i % positions];
}

static int32_t place_of_row(const gt_level *level, int32_t row) {
    return row == GT_NONE ? GT_NONE : gt_place_of(level->lifter, level->rows[row]->node);
}

/* Takes the biases that are the same at all of a unit's positions. Counts them in *taken. */
static int32_t claim_biases(gt_level *level, const gt_bucket *b, int32_t positions, int64_t *taken) {
    gt_lifter *l = level->lifter;
    int32_t *places = GT_TAKE(l->arena, int32_t, b->unit_count);
    for (int32_t m = 0; m < b->unit_count; m++) {
        places[m] =
            b->units[m] == GT_NONE ? GT_NONE : level->biases[row_of(level, b, positions, m * positions)];
        for (int32_t p = 1; places[m] != GT_NONE && p < positions; p++)
            if (level->biases[row_of(level, b, positions, m * positions + p)] != places[m])
                places[m] = GT_NONE;
        for (int32_t p = 0; places[m] != GT_NONE && p < positions; p++, ++*taken)
            level->biases[row_of(level, b, positions, m * positions + p)] = GT_NONE;
    }
    int32_t first = *taken ? gt_pack_places(l, places, b->unit_count) : GT_NONE;
    gt_arena_drop(l->arena, places);
    return first;
}

/* The product adds to its rows where they are consecutive already. Otherwise it gets new slots,
 * which are the home of the rows that have none, and spares for the sparse step to add to the rest.
 * Gives how many rows it housed. */
static int32_t place_product(gt_level *level, const gt_bucket *b, gt_product *product) {
    gt_lifter *l = level->lifter;
    int32_t count = product->units * product->positions, housed = 0;
    product->out = place_of_row(level, row_of(level, b, product->positions, 0));
    product->accumulate = product->out != GT_NONE;
    for (int32_t i = 1; product->accumulate && i < count; i++)
        product->accumulate =
            place_of_row(level, row_of(level, b, product->positions, i)) == product->out + i;
    if (product->accumulate)
        return 0;
    product->out = gt_new_places(&l->writer, false, count);
    for (int32_t i = 0; i < count; i++) {
        int32_t row = row_of(level, b, product->positions, i);
        if (row == GT_NONE)
            continue;
        if (place_of_row(level, row) == GT_NONE) {
            gt_set_place(l, level->rows[row]->node, product->out + i);
            housed++;
        } else {
            GT_PUSH(l->arena, level->spare_rows, row);
            GT_PUSH(l->arena, level->spare_slots, product->out + i);
        }
    }
    return housed;
}

void gt_write_product(gt_level *level, const gt_bucket *bucket) {
    gt_lifter *l = level->lifter;
    gt_bucket shaped = *bucket, *b = &shaped;
    int32_t positions = level->units.at[b->units[0]].positions;
    gt_task task = {GT_TASK_PRODUCT, .product = {.positions = positions}};
    gt_product *product = &task.product;
    bool may_share = false;
    for (int32_t i = 0; i < b->unit_count * positions; i++) {
        const gt_item *row = level->rows[row_of(level, b, positions, i)];
        task.under_select |= row->under_select;
        may_share |= row->may_share_weights;
    }
    may_share &=
        l->may_move_slots && !task.under_select; /* where a weight that is not finite may be harmless */
    if (!(may_share && gt_try_sharing_matrix(l, b, &task)) && !find_matrix(b, product)) {
        pack_matrix(l, b, may_share, product);
        task.is_padded = true;
    }
    product->units = b->unit_count;
    product->sources = b->source_count;
    int64_t biases = 0;
    product->bias = claim_biases(level, b, positions, &biases);
    product->in = gather_sources(level, b, positions);
    int32_t housed = place_product(level, b, product);
    gt_write_task(&l->writer, task);
    l->writer.program->most_positions = GT_MAX(l->writer.program->most_positions, positions);
    gt_plan_step step = {GT_STEP_DENSE,   2 * b->terms + biases - housed, b->terms, b->unit_count,
                         b->source_count, .positions = positions};
    GT_PUSH(l->arena, l->writer.program->steps, step);
}

static bool is_unfinished(const gt_level *level, int32_t row) {
    const gt_term *terms = level->lifter->terms.at + level->rows[row]->first;
    for (int32_t t = 0; t < level->rows[row]->count; t++)
        if (terms[t].source != GT_NONE)
            return true;
    return level->biases[row] != GT_NONE || place_of_row(level, row) == GT_NONE;
}

/* All that no product claimed: new rows in one task, additions to products' rows in another. */
static void write_remainder(gt_level *level) {
    gt_lifter *l = level->lifter;
    const gt_writer *w = &l->writer;
    const int32_t *spare_rows = level->spare_rows.at;
    int32_t *spares = gt_order_by(l->arena, spare_rows, level->spare_rows.count), next = 0;

    gt_rows fresh = {.uniform_factors = true}, added = {.uniform_factors = true, .accumulate = true};
    gt_plan_step step = {.kind = GT_STEP_SPARSE};
    for (int32_t row = 0; row < level->row_count; row++) {
        const gt_item *item = level->rows[row];
        if (!(next < level->spare_rows.count && spare_rows[spares[next]] == row) &&
            !is_unfinished(level, row))
            continue;
        gt_rows *rows = gt_place_of(l, item->node) == GT_NONE ? &fresh : &added;
        if (rows == &fresh)
            gt_set_place(l, item->node, gt_new_places(w, false, 1));
        gt_begin_row(w, rows, gt_place_of(l, item->node), level->biases[row]);
        step.lanes++;
        step.nodes += (level->biases[row] != GT_NONE) - (rows == &fresh);
        for (const gt_term *term = l->terms.at + item->first, *end = term + item->count; term < end; term++)
            if (term->source != GT_NONE) {
                gt_add_entry(w, rows, term->source, term->weight);
                step.nodes += 1 + (term->weight != GT_NONE);
                step.terms++;
            }
        for (; next < level->spare_rows.count && spare_rows[spares[next]] == row; next++)
            gt_add_entry(w, rows, level->spare_slots.at[spares[next]], GT_NONE);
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
    for (int32_t row = 0; row < count; row++)
        for (gt_term *term = l->terms.at + items[row]->first, *end = term + items[row]->count; term < end;
             term++) {
            *term = (gt_term){gt_resolved(l, term->weight), gt_resolved(l, term->source)};
            level.open_terms += gt_is_open(*term);
        }
    gt_find_units(&level);
    if (!gt_try_whole_level(&level))
        gt_find_buckets(&level);
    write_remainder(&level);

    for (const gt_unit *unit = level.units.at; unit < level.units.at + level.units.count; unit++)
        if (unit->terms) {
            gt_arena_drop(l->arena, unit->terms);
            gt_arena_drop(l->arena, unit->edges);
        }
    void *lists[] = {level.biases, level.ordered_rows, level.units.at, level.spare_rows.at,
                     level.spare_slots.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(l->arena, lists[i]);
    gt_interner_drop(l->arena, &level.columns);
}

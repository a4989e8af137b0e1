/* Writes a bucket of units as one GEMM: its weights as a matrix, its sources in a run, and its results. */
#include "compile/lift/contraction.h"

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

/* Whether the weights already lie in the parameters as a matrix, by rows or by columns. */
static bool find_matrix(const gt_bucket *b, gt_gemm *gemm) {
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
    gemm->weights = w[0];
    gemm->source_stride = (int32_t)by_source;
    gemm->unit_stride = (int32_t)by_unit;
    return true;
}

int32_t gt_pitch_for(const gt_lifter *l, int32_t length, int32_t lines) {
    int32_t vector = l->request->costs->line_alignment / (l->request->precision == GT_BF16 ? 2 : 4);
    int32_t pitch = length + (-length & GT_MAX(vector - 1, 0));
    return vector > 0 && length > GT_SHORT_LINE && (int64_t)pitch * lines <= INT32_MAX ? pitch : length;
}

/* Lays the weights out in the direction that most of them run in already, so that copying them is quick. */
static void pack_matrix(gt_lifter *l, const gt_bucket *b, bool offers, gt_gemm *gemm) {
    const int32_t *w = b->weights;
    int32_t units = b->unit_count, sources = b->source_count, lean = 0;
    for (int32_t i = 0; i < (units - 1) * sources; i++)
        lean += w[i] == GT_NONE ? 0 : (w[i + sources] == w[i] + 1) - (w[i + 1] == w[i] + 1);
    bool by_unit = lean > 0 || (b->is_whole_level && units > 1 &&
                                gemm->positions == 1); /* a layer's then stays put through edits */
    int32_t lines = by_unit ? sources : units, pitch = gt_pitch_for(l, by_unit ? units : sources, lines);
    gemm->source_stride = by_unit ? pitch : 1;
    gemm->unit_stride = by_unit ? 1 : pitch;
    int32_t *matrix = gt_arena_filled(l->arena, (size_t)lines * (size_t)pitch, GT_NONE);
    for (int32_t m = 0; m < units; m++)
        for (int32_t k = 0; k < sources; k++, w++)
            if (*w != GT_NONE)
                matrix[k * gemm->source_stride + m * gemm->unit_stride] = *w;
    int32_t pack = l->pack_offsets.count;
    gemm->weights = gt_pack_offsets(l, matrix, lines * pitch);
    if (offers && l->pack_offsets.count > pack)
        gt_note_matrix(l, (gt_matrix_pack){pack, lines, by_unit ? units : sources, pitch});
    gt_arena_drop(l->arena, matrix);
}

/* Guarding against a select takes a copy, and so do the library's GEMMs in a cheaper precision. */
static bool should_keep_patches(const gt_lifter *l, const gt_task *task, const gt_ints *offsets) {
    const gt_costs *costs = l->request->costs;
    bool is_cheaper = costs->dense_term[l->request->precision] < costs->dense_term[GT_F32] &&
                      task->gemm.units >= GT_WIDE_CONVOLUTION;
    if (!offsets->at || task->gemm.positions == 1 || task->under_select || is_cheaper ||
        costs->least_patches == 0 || offsets->count < costs->least_patches)
        return false;
    gt_map distinct = {0};
    int64_t present = 0;
    for (const int32_t *offset = offsets->at; offset < offsets->at + offsets->count; offset++)
        if (*offset != GT_NONE) {
            gt_map_entry(l->arena, &distinct, (uint64_t)*offset);
            present++;
        }
    bool overlap = (int64_t)distinct.count * GT_PATCHES_A_SOURCE <= present;
    gt_map_drop(l->arena, &distinct);
    return overlap;
}

static gt_index write_patches(gt_lifter *l, const gt_gemm *gemm, const int32_t *by_source) {
    int32_t *by_position = GT_TAKE(l->arena, int32_t, gemm->sources * gemm->positions);
    for (int32_t k = 0; k < gemm->sources; k++)
        for (int32_t p = 0; p < gemm->positions; p++)
            by_position[p * gemm->sources + k] = *by_source++;
    gt_index patches = {.table = gt_write_table(&l->writer, by_position, gemm->sources * gemm->positions)};
    gt_arena_drop(l->arena, by_position);
    return patches;
}

static void find_sources(gt_level *level, const gt_bucket *b, gt_task *task) {
    gt_lifter *l = level->lifter;
    const int32_t positions = task->gemm.positions;
    gt_ints offsets = {0};
    GT_RESERVE(l->arena, offsets, (int64_t)b->source_count * positions);
    for (int32_t k = 0, length; k < b->source_count; k++) {
        const int32_t *column =
            positions == 1 || b->sources[k] == GT_NONE
                ? NULL
                : gt_interned(&level->columns, b->sources[k] - level->first_column, &length);
        for (int32_t p = 0; p < positions; p++)
            GT_PUSH(l->arena, offsets, column ? column[p] : b->sources[k]);
    }
    task->gemm.in = GT_NONE;
    if (should_keep_patches(l, task, &offsets))
        task->convolution.patches = write_patches(l, &task->gemm, offsets.at);
    else
        task->gemm.in = gt_write_gather(&l->writer, false, offsets.at, offsets.count);
    gt_arena_drop(l->arena, offsets.at);
}

/* GT_NONE for a unit that the bucket lacks. */
static int32_t row_of(const gt_level *level, const gt_bucket *b, int32_t positions, int32_t i) {
    int32_t unit = b->units[i / positions];
    return unit == GT_NONE ? GT_NONE : level->ordered_rows[level->units.at[unit].first_row + i % positions];
}

/* Takes a unit's bias if each of its positions has the same. A row at two of them has it only once. */
static int32_t claim_bias(gt_level *level, const gt_bucket *b, int32_t positions, int32_t m) {
    int32_t bias = level->biases[row_of(level, b, positions, m * positions)], p = 0;
    for (; p < positions && level->biases[row_of(level, b, positions, m * positions + p)] == bias; p++)
        level->biases[row_of(level, b, positions, m * positions + p)] = GT_NONE;
    for (int32_t undone = 0; p < positions && undone < p; undone++)
        level->biases[row_of(level, b, positions, m * positions + undone)] = bias;
    return p == positions ? bias : GT_NONE;
}

/* Counts them in *taken. */
static int32_t claim_biases(gt_level *level, const gt_bucket *b, int32_t positions, int64_t *taken) {
    gt_lifter *l = level->lifter;
    int32_t *offsets = GT_TAKE(l->arena, int32_t, b->unit_count);
    for (int32_t m = 0; m < b->unit_count; m++) {
        offsets[m] = b->units[m] == GT_NONE ? GT_NONE : claim_bias(level, b, positions, m);
        *taken += offsets[m] == GT_NONE ? 0 : positions;
    }
    int32_t first = *taken ? gt_pack_offsets(l, offsets, b->unit_count) : GT_NONE;
    gt_arena_drop(l->arena, offsets);
    return first;
}

/* The GEMM adds to its rows where they are consecutive already. Otherwise it gets new activations,
 * which hold the rows that have none yet, and spares for the sparse step to add to the rest. Gives how many
 * rows it placed. */
static int32_t place_gemm(gt_level *level, const gt_bucket *b, gt_gemm *gemm) {
    gt_lifter *l = level->lifter;
    int32_t count = gemm->units * gemm->positions, placed = 0;
    gemm->out = gt_offset_of_row(level, row_of(level, b, gemm->positions, 0));
    gemm->accumulate = gemm->out != GT_NONE;
    for (int32_t i = 1; gemm->accumulate && i < count; i++)
        gemm->accumulate = gt_offset_of_row(level, row_of(level, b, gemm->positions, i)) == gemm->out + i;
    if (gemm->accumulate)
        return 0;
    gemm->out = gt_reserve_values(&l->writer, false, count);
    for (int32_t i = 0; i < count; i++) {
        int32_t row = row_of(level, b, gemm->positions, i);
        if (row == GT_NONE)
            continue;
        if (gt_offset_of_row(level, row) == GT_NONE) {
            gt_set_offset(l, level->rows[row]->node, gemm->out + i);
            placed++;
        } else {
            GT_PUSH(l->arena, level->spare_rows, row);
            GT_PUSH(l->arena, level->spare_offsets, gemm->out + i);
        }
    }
    return placed;
}

static void write_gemm(gt_level *level, const gt_bucket *bucket) {
    gt_lifter *l = level->lifter;
    gt_bucket shaped = *bucket, *b = &shaped;
    int32_t positions = level->units.at[b->units[0]].positions;
    gt_task task = {GT_TASK_GEMM, .gemm = {.positions = positions}};
    gt_gemm *gemm = &task.gemm;
    bool may_share = false;
    for (int32_t i = 0; i < b->unit_count * positions; i++) {
        const gt_item *row = level->rows[row_of(level, b, positions, i)];
        task.under_select |= row->under_select;
        may_share |= row->may_share_weights;
    }
    /* A weight that is not finite may be harmless under a select. */
    may_share &= l->may_move_slots && !task.under_select && !l->request->is_exact;
    if (!(may_share && gt_try_sharing_matrix(l, b, &task)) && !find_matrix(b, gemm)) {
        pack_matrix(l, b, may_share, gemm);
        task.is_padded = true;
    }
    gemm->units = b->unit_count;
    gemm->sources = b->source_count;
    l->writer.program->has_padding |= b->terms < (int64_t)b->unit_count * b->source_count * positions;
    int64_t biases = 0;
    gemm->bias = claim_biases(level, b, positions, &biases);
    find_sources(level, b, &task);
    int32_t placed = place_gemm(level, b, gemm);
    gt_write_task(&l->writer, task);
    l->writer.program->most_positions = GT_MAX(l->writer.program->most_positions, positions);
    gt_plan_step step = {GT_STEP_DENSE,   2 * b->terms + biases - placed, b->terms, b->unit_count,
                         b->source_count, .positions = positions};
    GT_PUSH(l->arena, l->writer.program->steps, step);
}

/* The bucket's units from `first` on, for as long as their weights are one matrix. It may have none. */
static gt_bucket matrix_from(const gt_bucket *b, int32_t first, int32_t positions) {
    const int32_t *w = b->weights + (size_t)first * (size_t)b->source_count;
    gt_bucket part = {b->units + first, b->sources, w, 1, .source_count = b->source_count};
    for (const int32_t *next = w + b->source_count;
         first + part.unit_count < b->unit_count &&
         *next - w[0] == (int64_t)part.unit_count * (w[b->source_count] - w[0]);
         next += b->source_count)
        part.unit_count++;
    part.unit_count = find_matrix(&part, &(gt_gemm){0}) ? part.unit_count : 0;
    part.terms = (int64_t)part.unit_count * b->source_count * positions;
    return part;
}

/* In a recurrence, several layers may read the same state. Stacking their weights would copy them in every
 * step, since other GEMMs read them as they are. */
static bool try_unstacking(gt_level *level, const gt_bucket *b) {
    const int32_t positions = level->units.at[b->units[0]].positions;
    if (!level->lifter->request->costs->has_cheap_gemms ||
        !level->rows[row_of(level, b, positions, 0)]->may_share_weights ||
        b->terms < (int64_t)b->unit_count * b->source_count * positions || b->terms < GT_MANY_TERMS)
        return false;
    gt_bucket parts[GT_MOST_STACKED];
    int32_t count = 0, taken = 0;
    for (; count < GT_MOST_STACKED && taken < b->unit_count; taken += parts[count++].unit_count)
        parts[count] = matrix_from(b, taken, positions);
    for (int32_t i = 0; taken == b->unit_count && i < count; i++)
        write_gemm(level, &parts[i]);
    return taken == b->unit_count;
}

void gt_write_gemm(gt_level *level, const gt_bucket *bucket) {
    if (!try_unstacking(level, bucket))
        write_gemm(level, bucket);
}

/* Writes a bucket of units as one GEMM: its sources in a run, and its results. */
#include "compile/lift/contraction.h"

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
    int32_t *biases = GT_TAKE(l->arena, int32_t, b->unit_count);
    int64_t bias_count = 0;
    for (int32_t m = 0; m < b->unit_count; m++) {
        biases[m] = claim_bias(level, b, positions, m);
        bias_count += biases[m] == GT_NONE ? 0 : positions;
    }
    /* A weight that is not finite may be harmless under a select. */
    may_share &= l->may_move_slots && !task.under_select && !l->request->is_exact;
    b->biases = bias_count > 0 ? biases : NULL;
    gt_place_weights(l, b, may_share, &task);
    gt_arena_drop(l->arena, biases);
    gemm->units = b->unit_count;
    gemm->sources = b->source_count;
    l->writer.program->has_padding |= b->terms < (int64_t)b->unit_count * b->source_count * positions;
    find_sources(level, b, &task);
    int32_t placed = place_gemm(level, b, gemm);
    gt_write_task(&l->writer, task);
    l->writer.program->most_positions = GT_MAX(l->writer.program->most_positions, positions);
    gt_plan_step step = {GT_STEP_DENSE,   2 * b->terms + bias_count - placed,
                         b->terms,        b->unit_count,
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
    part.unit_count = gt_find_matrix(&part, &(gt_gemm){0}) ? part.unit_count : 0;
    part.terms = (int64_t)part.unit_count * b->source_count * positions;
    return part;
}

/* In a recurrence, several layers may read the same state. Each then keeps a GEMM of its own, which can add
 * to that layer's other results. */
void gt_write_gemm(gt_level *level, const gt_bucket *b) {
    const int32_t positions = level->units.at[b->units[0]].positions;
    const bool may_unstack =
        level->lifter->request->costs->has_cheap_gemms &&
        level->rows[row_of(level, b, positions, 0)]->may_share_weights &&
        b->terms >= GT_MAX((int64_t)b->unit_count * b->source_count * positions, GT_MANY_TERMS);
    gt_bucket parts[GT_MOST_STACKED];
    int32_t count = 0, taken = 0;
    for (; may_unstack && count < GT_MOST_STACKED && taken < b->unit_count;
         taken += parts[count++].unit_count)
        parts[count] = matrix_from(b, taken, positions);
    if (taken < b->unit_count)
        write_gemm(level, b);
    for (int32_t i = 0; taken == b->unit_count && i < count; i++)
        write_gemm(level, &parts[i]);
}

#include "ir/writer.h"

#include <string.h>

int32_t gt_reserve_values(const gt_writer *w, bool invariant, int64_t count) {
    int32_t *used = invariant ? &w->program->invariant_count : &w->program->activation_count;
    if (*used + count > INT32_MAX)
        gt_arena_overflow(w->arena, "values in one plan", *used + count, INT32_MAX);
    *used += (int32_t)count;
    return *used - (int32_t)count;
}

int32_t gt_write_table(const gt_writer *w, const int32_t *values, int32_t count) {
    gt_ints *tables = &w->program->tables;
    GT_RESERVE(w->arena, *tables, count);
    if (count > 0)
        memcpy(tables->at + tables->count, values, (size_t)count * sizeof *values);
    tables->count += count;
    return tables->count - count;
}

gt_index gt_write_index(const gt_writer *w, const int32_t *values, int32_t count) {
    if (count == 0)
        return GT_NO_INDEX;
    int32_t stride = count > 1 ? values[1] - values[0] : values[0] != GT_NONE;
    for (int32_t i = 1; i < count; i++)
        if (values[i] - values[i - 1] != stride || (stride != 0 && (values[i] < 0 || values[0] < 0)))
            return (gt_index){0, 0, gt_write_table(w, values, count)};
    return (gt_index){values[0], stride, GT_NONE};
}

void gt_write_task(const gt_writer *w, gt_task task) {
    GT_PUSH(w->arena, w->program->tasks, task);
}

int32_t gt_write_unary(const gt_writer *w, gt_op op, gt_view view) {
    gt_program *p = w->program;
    int32_t count = (int32_t)view.count;
    gt_index in = view.index;
    if (view.line != view.pitch) {
        in = (gt_index){0, 0, p->tables.count};
        for (int32_t i = 0; i < count; i++)
            GT_PUSH(w->arena, p->tables, gt_view_at(p, &view, i));
    }
    int32_t code[] = {gt_instruction(GT_OP_INPUT, 0, 0, 0), gt_instruction(op, 0, 0, 0)};
    gt_map_task map = {count, gt_reserve_values(w, view.invariant, count),
                       gt_intern(w->arena, &p->expressions, code, 2), p->operands.count};
    GT_PUSH(w->arena, p->operands, (gt_map_operand){.at = in});
    gt_write_task(w, (gt_task){GT_TASK_MAP, view.invariant, .map = map});
    return map.out;
}

void gt_begin_row(const gt_writer *w, gt_rows *rows, int32_t out, int32_t bias) {
    GT_PUSH(w->arena, rows->out, out);
    GT_PUSH(w->arena, rows->bias, bias);
    GT_PUSH(w->arena, rows->start, rows->source.count);
}

void gt_add_entry(const gt_writer *w, gt_rows *rows, int32_t source, int32_t factor) {
    GT_PUSH(w->arena, rows->source, source);
    GT_PUSH(w->arena, rows->factor, factor);
}

void gt_empty_rows(const gt_writer *w, gt_rows *rows) {
    gt_ints *lists[] = {&rows->out, &rows->start, &rows->bias, &rows->source, &rows->factor};
    for (size_t i = 0; i < GT_LENGTH(lists); i++) {
        gt_arena_drop(w->arena, lists[i]->at);
        *lists[i] = (gt_ints){0};
    }
}

/* Sums the blocks of the long rows in a task of their own, and gives the rows that remain. */
static gt_rows split_long_rows(const gt_writer *w, const gt_rows *rows) {
    gt_rows blocks = {
        .invariant = rows->invariant, .invariant_factors = rows->invariant_factors, .guarded = rows->guarded};
    gt_rows rest = blocks;
    rest.sddmm = rows->sddmm;
    rest.accumulate = rows->accumulate;
    for (int32_t r = 0; r < rows->out.count; r++) {
        int32_t first = rows->start.at[r], end = rows->start.at[r + 1];
        bool is_long = end - first > GT_LONGEST_SUM;
        gt_begin_row(w, &rest, rows->out.at[r], rows->bias.at[r]);
        for (int32_t e = first; e < end; e++) {
            if (is_long && (e - first) % GT_PIECE_OF_SUM == 0) {
                int32_t partial = gt_reserve_values(w, rows->invariant, 1);
                gt_begin_row(w, &blocks, partial, GT_NONE);
                gt_add_entry(w, &rest, partial, GT_NONE);
            }
            gt_add_entry(w, is_long ? &blocks : &rest, rows->source.at[e], rows->factor.at[e]);
        }
    }
    gt_write_rows(w, &blocks);
    return rest;
}

int32_t gt_write_rows(const gt_writer *w, gt_rows *rows) {
    int32_t count = rows->out.count, longest = 0;
    if (count == 0)
        return GT_NONE;
    GT_PUSH(w->arena, rows->start, rows->source.count);
    for (int32_t r = 0; r < count; r++)
        longest = GT_MAX(longest, rows->start.at[r + 1] - rows->start.at[r]);
    if (longest > GT_LONGEST_SUM) {
        gt_rows rest = split_long_rows(w, rows);
        gt_empty_rows(w, rows);
        return gt_write_rows(w, &rest);
    }
    gt_spmm spmm = {.count = count,
                    .invariant_factors = rows->invariant_factors,
                    .guarded = rows->guarded,
                    .accumulate = rows->accumulate};
    spmm.out = rows->out.at[0] == GT_NONE ? gt_consecutive(gt_reserve_values(w, rows->invariant, count))
                                          : gt_write_index(w, rows->out.at, count);
    spmm.start = gt_write_index(w, rows->start.at, count + 1);
    spmm.source = gt_write_index(w, rows->source.at, rows->source.count);
    spmm.factor = gt_write_index(w, rows->factor.at, rows->factor.count);
    spmm.bias = gt_write_index(w, rows->bias.at, count);
    gt_write_task(w, (gt_task){rows->sddmm ? GT_TASK_SDDMM : GT_TASK_SPMM, rows->invariant, .spmm = spmm});
    gt_empty_rows(w, rows);
    return gt_at(w->program, spmm.out, 0);
}

void gt_write_copy(const gt_writer *w, bool invariant, gt_index source, int32_t out, int32_t count) {
    gt_spmm spmm = {count,  gt_consecutive(out),   gt_consecutive(0),
                    source, .factor = GT_NO_INDEX, .bias = GT_NO_INDEX};
    gt_write_task(w, (gt_task){GT_TASK_SPMM, invariant, .spmm = spmm});
}

int32_t gt_write_gather(const gt_writer *w, bool invariant, const int32_t *offsets, int32_t count) {
    gt_index source = gt_write_index(w, offsets, count);
    if (gt_is_run(source))
        return source.base;
    int32_t out = gt_reserve_values(w, invariant, count);
    gt_write_copy(w, invariant, source, out, count);
    return out;
}

int32_t gt_write_set(const gt_writer *w, const bool *members, int32_t count) {
    int32_t length = (count + 31) / 32;
    uint32_t *words = GT_TAKE(w->arena, uint32_t, length), any = 0;
    for (int32_t i = 0; i < count; i++)
        any |= words[i / 32] |= (uint32_t)members[i] << i % 32;
    int32_t set = any ? gt_write_table(w, (const int32_t *)words, length) : GT_NONE;
    w->program->set_words += any ? length : 0;
    gt_arena_drop(w->arena, words);
    return set;
}

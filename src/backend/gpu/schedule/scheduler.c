/* Adds launches, modules and tables to a schedule. */
#include "backend/gpu/schedule/scheduler.h"

#include <stdio.h>
#include <string.h>

gt_launch *gt_add_launch(gt_scheduler *s, const char *name, int32_t blocks, const void *argument,
                         size_t bytes) {
    gt_launch launch = {GT_STATIC_MODULE, "", blocks, GT_BLOCK,
                        .spread = {.rows = s->run->rows, .row_blocks = 1}};
    snprintf(launch.name, sizeof launch.name, "%s", name);
    launch.argument = memcpy(gt_arena_take(s->arena, bytes, 1), argument, bytes);
    launch.argument_bytes = bytes;
    GT_PUSH(s->arena, s->schedule->launches, launch);
    return &s->schedule->launches.at[s->schedule->launches.count - 1];
}

void gt_move_last_launch(gt_scheduler *s, int32_t position) {
    gt_launch *launches = s->schedule->launches.at;
    const gt_launch last = launches[s->schedule->launches.count - 1];
    memmove(launches + position + 1, launches + position,
            (size_t)(s->schedule->launches.count - 1 - position) * sizeof last);
    launches[position] = last;
}

int32_t gt_add_module(gt_scheduler *s, const char *text) {
    for (int32_t i = 0; i < s->schedule->modules.count; i++)
        if (strcmp(s->schedule->modules.at[i], text) == 0) {
            gt_arena_drop(s->arena, (char *)text);
            return i;
        }
    GT_PUSH(s->arena, s->schedule->modules, text);
    return s->schedule->modules.count - 1;
}

int32_t gt_reserve_workspace(gt_scheduler *s, int64_t floats) {
    int64_t first = s->reserved_units;
    s->reserved_units += (floats + GT_WORKSPACE_UNIT - 1) / GT_WORKSPACE_UNIT;
    if (s->reserved_units > INT32_MAX)
        gt_arena_overflow(s->arena, "blocks of device workspace", s->reserved_units, INT32_MAX);
    return (int32_t)first;
}

int32_t gt_list(gt_scheduler *s, const void *values, int64_t count) {
    gt_ints *launch_tables = &s->schedule->launch_tables;
    while (launch_tables->count % 4 != 0)
        GT_PUSH(s->arena, *launch_tables, 0);
    GT_RESERVE(s->arena, *launch_tables, count);
    if (count > 0)
        memcpy(launch_tables->at + launch_tables->count, values, (size_t)count * sizeof(int32_t));
    launch_tables->count += (int32_t)count;
    return launch_tables->count - (int32_t)count;
}

gt_index gt_list_index(gt_scheduler *s, const gt_ints *values) {
    int32_t stride = values->count > 1 ? values->at[1] - values->at[0] : 0;
    for (int32_t i = 2; i < values->count; i++)
        if (values->at[i] - values->at[i - 1] != stride)
            return (gt_index){0, 0, gt_list(s, values->at, values->count)};
    return (gt_index){values->count > 0 ? values->at[0] : -1, stride, -1};
}

int32_t gt_pack_parameters(gt_scheduler *s, const gt_ints *offsets) {
    while (s->packed.count % GT_WORKSPACE_UNIT != 0)
        GT_PUSH(s->arena, s->packed, GT_PACK_ZERO);
    GT_RESERVE(s->arena, s->packed, offsets->count);
    if (offsets->count > 0)
        memcpy(s->packed.at + s->packed.count, offsets->at, (size_t)offsets->count * sizeof *offsets->at);
    s->packed.count += offsets->count;
    return s->packed.count - offsets->count;
}

void gt_launch_packing(gt_scheduler *s, int32_t position) {
    if (s->packed.count == 0)
        return;
    s->packed_offsets = gt_list(s, s->packed.at, s->packed.count);
    gt_pack pack = {s->packed_offsets, s->packed.count};
    gt_add_launch(s, "gt_pack_kernel", gt_pieces(pack.count, GT_BLOCK), &pack, sizeof pack);
    gt_move_last_launch(s, position);
}

gt_launch *gt_spread_over(gt_scheduler *s, const gt_task *task, gt_launch *launch, int32_t items,
                          int32_t widest) {
    int32_t rows = gt_rows_of(s, task), width = gt_power_of_two(GT_MIN(rows, widest)),
            most = s->limits->processors * GT_BLOCKS_A_PROCESSOR;
    int32_t item_blocks = GT_MIN(gt_pieces(items, GT_BLOCK / width), most);
    launch->spread = (gt_spread){0, rows, task->invariant, __builtin_ctz((unsigned)width),
                                 .row_blocks = GT_MIN(gt_pieces(rows, width), most / item_blocks)};
    launch->blocks = item_blocks * launch->spread.row_blocks;
    return launch;
}

void gt_launch_adding_parts(gt_scheduler *s, const gt_matmul *mm) {
    s->scratch_floats = GT_MAX(s->scratch_floats, (int64_t)mm->parts * mm->m * mm->n);
    gt_add_launch(s, "gt_add_parts_kernel", gt_pieces((int64_t)mm->m * mm->n, GT_BLOCK / GT_WARP), mm,
                  sizeof *mm);
}

const gt_spans *gt_spans_of(gt_scheduler *s, const gt_task *task) {
    if (!s->spans)
        s->spans = GT_TAKE(s->arena, gt_spans, s->program->tasks.count);
    gt_spans *spans = &s->spans[task - s->program->tasks.at];
    if (spans->count == 0)
        gt_add_spans(s->arena, s->program, task, spans);
    return spans;
}

/* Adds launches, modules and tables to a schedule. */
#include "device/gpu/scheduler.h"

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
    gt_ints *listing = &s->schedule->listing;
    while (listing->count % 4 != 0)
        GT_PUSH(s->arena, *listing, 0);
    GT_RESERVE(s->arena, *listing, count);
    if (count > 0)
        memcpy(listing->at + listing->count, values, (size_t)count * sizeof(int32_t));
    listing->count += (int32_t)count;
    return listing->count - (int32_t)count;
}

gt_index gt_list_index(gt_scheduler *s, const gt_ints *values) {
    int32_t stride = values->count > 1 ? values->at[1] - values->at[0] : 0;
    for (int32_t i = 2; i < values->count; i++)
        if (values->at[i] - values->at[i - 1] != stride)
            return (gt_index){0, 0, gt_list(s, values->at, values->count)};
    return (gt_index){values->count > 0 ? values->at[0] : -1, stride, -1};
}

int32_t gt_pack_uniforms(gt_scheduler *s, const gt_ints *places) {
    while (s->packed.count % GT_WORKSPACE_UNIT != 0)
        GT_PUSH(s->arena, s->packed, GT_PACK_ZERO);
    for (int32_t i = 0; i < places->count; i++)
        GT_PUSH(s->arena, s->packed, places->at[i]);
    return s->packed.count - places->count;
}

void gt_launch_packing(gt_scheduler *s, int32_t position) {
    if (s->packed.count == 0)
        return;
    gt_pack pack = {gt_list(s, s->packed.at, s->packed.count), s->packed.count};
    gt_launch launch =
        *gt_add_launch(s, "gt_pack_kernel", gt_pieces(pack.count, GT_BLOCK), &pack, sizeof pack);
    gt_launch *launches = s->schedule->launches.at;
    memmove(launches + position + 1, launches + position,
            (size_t)(s->schedule->launches.count - 1 - position) * sizeof launch);
    launches[position] = launch;
}

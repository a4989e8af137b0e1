#include "graph/block.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

/* An insertion moves entries up to the nearest one without a node. When that is far, it makes more such. */
enum { LONGEST_MOVE = 4096, ENTRIES_A_HOLE = 16 };

/* The first entry that is not before the position. */
static int32_t search(const gt_block *block, int64_t position) {
    if (!block->positions)
        return (int32_t)GT_MAX(GT_MIN(position, block->count), 0);
    int32_t low = 0, high = block->count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (block->positions[middle] < position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static bool is_at(const gt_block *block, int32_t entry, int64_t position) {
    return entry < block->count && gt_block_position(block, entry) == position;
}

gt_node gt_block_find(const gt_graph *g, const gt_block *block, int64_t position) {
    int32_t entry = search(block, position);
    return is_at(block, entry, position) ? gt_block_node(g, block, entry) : GT_NO_NODE;
}

int32_t gt_block_count_nodes(const gt_graph *g, const gt_block *block) {
    int32_t count = 0;
    for (int32_t entry = 0; entry < block->count; entry++)
        count += gt_block_node(g, block, entry) != GT_NO_NODE;
    return count;
}

bool gt_block_has_run_of_slots(const gt_graph *g, const gt_block *block) {
    if (block->nodes || block->count == 0)
        return false;
    const uint8_t *ops = g->op + block->first;
    if (ops[0] != GT_OP_CONST || memcmp(ops, ops + 1, (size_t)block->count - 1) != 0)
        return false;
    /* Slots ascend with their nodes. */
    return gt_leaf_number(g, block->first + block->count - 1) - gt_leaf_number(g, block->first) ==
           block->count - 1;
}

static bool nodes_are_consecutive(const gt_block *block) {
    for (int32_t i = 0; i < block->count; i++)
        if (block->nodes[i] == GT_NO_NODE || block->nodes[i] != block->nodes[0] + i)
            return false;
    return true;
}

static void *duplicate(const void *items, int32_t count, size_t size, gt_error *err) {
    void *copy = gt_allocate((size_t)count, size, err);
    return copy ? memcpy(copy, items, (size_t)count * size) : NULL;
}

void gt_block_free(gt_block *block) {
    free(block->positions);
    free(block->nodes);
}

gt_status gt_block_copy(const gt_block *entries, gt_block *out, gt_error *err) {
    gt_block copy = {.kind = entries->kind, .size = entries->size, .count = entries->count};
    if (entries->count > 0) {
        bool has_gaps = entries->positions && entries->positions[entries->count - 1] != entries->count - 1;
        bool scattered = entries->nodes && !nodes_are_consecutive(entries);
        copy.first = entries->nodes ? entries->nodes[0] : entries->first;
        copy.positions =
            has_gaps ? duplicate(entries->positions, copy.count, sizeof *copy.positions, err) : NULL;
        copy.nodes = scattered ? duplicate(entries->nodes, copy.count, sizeof *copy.nodes, err) : NULL;
        if ((has_gaps && !copy.positions) || (scattered && !copy.nodes)) {
            gt_block_free(&copy);
            return GT_ENOMEM;
        }
    }
    *out = copy;
    return GT_OK;
}

static size_t bytes_of(const gt_block *block) {
    size_t entry =
        (block->positions ? sizeof *block->positions : 0) + (block->nodes ? sizeof *block->nodes : 0);
    return sizeof *block + (size_t)block->count * entry;
}

gt_status gt_block_add(gt_graph *g, const gt_block *block, gt_error *err) {
    if ((g->block_count & (g->block_count - 1)) == 0) /* full at each power of two */
        GT_TRY(gt_resize(&g->blocks, GT_MAX((size_t)g->block_count * 2, 1), sizeof *g->blocks, err));
    GT_TRY(gt_block_copy(block, &g->blocks[g->block_count], err));
    g->block_bytes += bytes_of(&g->blocks[g->block_count++]);
    return GT_OK;
}

void gt_block_replace(gt_graph *g, int32_t number, gt_block *block) {
    g->block_bytes += bytes_of(block) - bytes_of(&g->blocks[number]);
    gt_block_free(&g->blocks[number]);
    g->blocks[number] = *block;
    *block = (gt_block){0};
}

gt_status gt_block_set_nodes(gt_graph *g, int32_t number, gt_node *nodes, gt_error *err) {
    gt_block changed = g->blocks[number], copy;
    changed.nodes = nodes;
    GT_TRY(gt_block_copy(&changed, &copy, err));
    gt_block_replace(g, number, &copy);
    return GT_OK;
}

gt_status gt_block_spell_out(gt_graph *g, int32_t number, gt_error *err) {
    gt_block *block = &g->blocks[number];
    if (block->nodes)
        return GT_OK;
    block->nodes = gt_allocate((size_t)block->count, sizeof *block->nodes, err);
    if (!block->nodes)
        return GT_ENOMEM;
    for (int32_t entry = 0; entry < block->count; entry++)
        block->nodes[entry] = block->first + entry;
    g->block_bytes += (size_t)block->count * sizeof *block->nodes;
    return GT_OK;
}

static void append_entry(gt_block *block, int64_t position, gt_node node) {
    block->positions[block->count] = position;
    block->nodes[block->count++] = node;
    block->size = GT_MAX(block->size, position + 1);
}

/* Leaves a hole after every `spacing` entries, where a position is free. */
static gt_status merge(gt_arena *arena, gt_graph *g, int32_t number, const gt_block_entry *entries,
                       int32_t count, int32_t spacing, gt_error *err) {
    const gt_block *old = &g->blocks[number];
    int64_t most = (int64_t)old->count + count;
    gt_block merged = {.kind = old->kind, .size = old->size}, copy;
    merged.positions = GT_TAKE(arena, int64_t, most + most / spacing);
    merged.nodes = GT_TAKE(arena, gt_node, most + most / spacing);
    for (int32_t entry = 0, i = 0, since_hole = 0; entry < old->count || i < count;) {
        bool is_new =
            entry == old->count || (i < count && entries[i].position < gt_block_position(old, entry));
        gt_block_entry next =
            is_new ? entries[i]
                   : (gt_block_entry){gt_block_position(old, entry), gt_block_node(g, old, entry)};
        i += is_new;
        entry += !is_new;
        if (next.node == GT_NO_NODE)
            continue;
        if (since_hole >= spacing && merged.positions[merged.count - 1] < next.position - 1) {
            append_entry(&merged, next.position - 1, GT_NO_NODE);
            since_hole = 0;
        }
        append_entry(&merged, next.position, next.node);
        since_hole++;
    }
    GT_TRY(gt_block_copy(&merged, &copy, err));
    gt_block_replace(g, number, &copy);
    gt_arena_drop(arena, merged.positions);
    gt_arena_drop(arena, merged.nodes);
    return GT_OK;
}

gt_status gt_block_merge(gt_arena *arena, gt_graph *g, int32_t number, const gt_block_entry *entries,
                         int32_t count, gt_error *err) {
    return merge(arena, g, number, entries, count, INT32_MAX, err);
}

/* The nearest to the gap before `entry`, or -1. */
static int32_t find_hole(const gt_block *block, int32_t entry) {
    for (int32_t distance = 0; block->positions && block->nodes && distance < LONGEST_MOVE; distance++) {
        if (entry + distance < block->count && block->nodes[entry + distance] == GT_NO_NODE)
            return entry + distance;
        if (entry - distance > 0 && block->nodes[entry - distance - 1] == GT_NO_NODE)
            return entry - distance - 1;
    }
    return -1;
}

gt_status gt_block_insert(gt_arena *arena, gt_graph *g, int32_t number, gt_block_entry entry, gt_error *err) {
    gt_block *block = &g->blocks[number];
    int32_t place = search(block, entry.position);
    int32_t hole = is_at(block, place, entry.position) ? place : find_hole(block, place);
    if (hole < 0)
        return merge(arena, g, number, &entry, 1, block->count > LONGEST_MOVE ? ENTRIES_A_HOLE : INT32_MAX,
                     err);
    GT_TRY(gt_block_spell_out(g, number, err));
    place -= hole < place;
    for (int32_t step = hole < place ? 1 : -1; hole != place; hole += step) {
        block->positions[hole] = block->positions[hole + step];
        block->nodes[hole] = block->nodes[hole + step];
    }
    if (block->positions)
        block->positions[place] = entry.position;
    block->nodes[place] = entry.node;
    block->size = GT_MAX(block->size, entry.position + 1);
    return GT_OK;
}

void gt_blocks_truncate(gt_graph *g, int32_t count) {
    while (g->block_count > count) {
        g->block_bytes -= bytes_of(&g->blocks[--g->block_count]);
        gt_block_free(&g->blocks[g->block_count]);
    }
}

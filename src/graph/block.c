#include "graph/block.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"

gt_node gt_block_find(const gt_graph *g, const gt_block *block, int64_t position) {
    int32_t low = 0, high = block->count;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (gt_block_position(block, middle) < position)
            low = middle + 1;
        else
            high = middle;
    }
    bool found = low < block->count && gt_block_position(block, low) == position;
    return found ? gt_block_node(g, block, low) : GT_NO_NODE;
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

void gt_blocks_truncate(gt_graph *g, int32_t count) {
    while (g->block_count > count) {
        g->block_bytes -= bytes_of(&g->blocks[--g->block_count]);
        gt_block_free(&g->blocks[g->block_count]);
    }
}

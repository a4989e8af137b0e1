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

gt_status gt_block_assign(gt_block *block, const gt_block *entries, gt_error *err) {
    gt_block copy = {.kind = entries->kind, .size = entries->size, .count = entries->count};
    if (entries->count > 0) {
        bool has_gaps = entries->positions && entries->positions[entries->count - 1] != entries->count - 1;
        bool scattered = entries->nodes && !nodes_are_consecutive(entries);
        copy.first = entries->nodes ? entries->nodes[0] : entries->first;
        copy.positions =
            has_gaps ? duplicate(entries->positions, copy.count, sizeof *copy.positions, err) : NULL;
        copy.nodes = scattered ? duplicate(entries->nodes, copy.count, sizeof *copy.nodes, err) : NULL;
        if ((has_gaps && !copy.positions) || (scattered && !copy.nodes)) {
            free(copy.positions);
            free(copy.nodes);
            return GT_ENOMEM;
        }
    }
    free(block->positions);
    free(block->nodes);
    *block = copy;
    return GT_OK;
}

gt_status gt_block_add(gt_graph *g, const gt_block *block, gt_error *err) {
    if ((g->block_count & (g->block_count - 1)) == 0) /* full at each power of two */
        GT_TRY(gt_resize(&g->blocks, GT_MAX((size_t)g->block_count * 2, 1), sizeof *g->blocks, err));
    g->blocks[g->block_count] = (gt_block){0};
    GT_TRY(gt_block_assign(&g->blocks[g->block_count], block, err));
    g->block_count++;
    return GT_OK;
}

void gt_blocks_truncate(gt_graph *g, int32_t count) {
    for (; g->block_count > count; g->block_count--) {
        free(g->blocks[g->block_count - 1].positions);
        free(g->blocks[g->block_count - 1].nodes);
    }
}

size_t gt_blocks_bytes(const gt_graph *g) {
    size_t bytes = 0;
    for (int32_t i = 0; i < g->block_count; i++) {
        const gt_block *block = &g->blocks[i];
        size_t entry =
            (block->positions ? sizeof *block->positions : 0) + (block->nodes ? sizeof *block->nodes : 0);
        bytes += sizeof *block + (size_t)block->count * entry;
    }
    return bytes;
}

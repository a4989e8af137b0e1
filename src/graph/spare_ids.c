#include "graph/spare_ids.h"

#include "graph/block.h"
#include "graph/slot_pages.h"

/* Slots ascend with their nodes. So those that are free between two const nodes go with ids between them, and
 * no other node may take these. */
static void close_gap(gt_arena *arena, gt_spare_ids *spare, gt_ints *gap, int32_t slot, int32_t end_slot) {
    for (int32_t i = 0; i < gap->count; i++, slot++)
        if (slot < end_slot)
            GT_PUSH(arena, spare->values, (gt_spare_value){gap->at[i], slot});
        else
            GT_PUSH(arena, spare->nodes, gap->at[i]);
    gap->count = 0;
}

static void list_spare_ids(gt_arena *arena, gt_graph *g, gt_spare_ids *spare) {
    bool *is_term = GT_TAKE(arena, bool, g->count); /* a derivative takes those itself */
    for (int32_t i = 0; i < g->derivative_terms.count; i++)
        is_term[g->derivative_terms.at[i]] = true;
    gt_ints gap = {0};
    int32_t next_slot = 0;
    for (gt_node node = 0; node < g->count; node++) {
        if (gt_op_of(g, node) == GT_OP_CONST) {
            close_gap(arena, spare, &gap, next_slot, gt_leaf_number(g, node));
            next_slot = gt_leaf_number(g, node) + 1;
        } else if (gt_resolve(g, node) == GT_NO_NODE) {
            gt_remove_node(g, node); /* ends a tie to a pruned parameter */
            if (!is_term[node])
                GT_PUSH(arena, gap, node);
        }
    }
    close_gap(arena, spare, &gap, next_slot, g->slot_count);
}

static bool names_removed_node(const gt_graph *g, const gt_block *block) {
    for (int32_t entry = 0; entry < block->count; entry++)
        if (gt_block_id(block, entry) != GT_NO_NODE && gt_block_node(g, block, entry) == GT_NO_NODE)
            return true;
    return false;
}

gt_status gt_find_spare_ids(gt_arena *arena, gt_graph *g, gt_spare_ids *spare, gt_error *err) {
    list_spare_ids(arena, g, spare);
    if (spare->nodes.count + spare->values.count == 0)
        return GT_OK;
    for (int32_t number = 0; number < g->block_count; number++)
        if (names_removed_node(g, &g->blocks[number]))
            GT_TRY(gt_block_merge(arena, g, number, NULL, 0, err));
    GT_TRY(GT_RESERVE_ITEMS(g->reuses, g->count, err));
    while (g->reuses.count < g->count)
        g->reuses.at[g->reuses.count++] = 0;
    return GT_OK;
}

static gt_node reuse(gt_graph *g, gt_node node) {
    gt_count_reuse(g, node);
    return node;
}

gt_node gt_put_value(gt_builder *builder, gt_spare_ids *spare, double value, gt_role role) {
    if (spare->values_taken == spare->values.count)
        return gt_add_value(builder, value, role);
    gt_graph *g = builder->graph;
    gt_spare_value taken = spare->values.at[spare->values_taken++];
    gt_spell_out_slots(g, taken.node);
    g->op[taken.node] = GT_OP_CONST;
    g->first[taken.node] = taken.slot;
    gt_set_slot_value(g, taken.slot, value);
    g->roles[taken.slot] = (uint8_t)role;
    return reuse(g, taken.node);
}

gt_node gt_put_op(gt_builder *builder, gt_spare_ids *spare, gt_op op, const gt_node operands[3]) {
    if (spare->nodes_taken == spare->nodes.count)
        return gt_add_op(builder, op, operands);
    gt_node node = spare->nodes.at[spare->nodes_taken++];
    gt_overwrite(builder, node, op, operands);
    return reuse(builder->graph, node);
}

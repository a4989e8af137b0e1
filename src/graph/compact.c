#include "graph/block.h"
#include "graph/edit.h"
#include "graph/walk.h"

typedef struct {
    const gt_graph *graph;
    gt_graph *compacted;
    int32_t *new_slots;
    gt_node *new_ids;
} compaction;

static bool *find_kept(gt_arena *arena, const gt_graph *g) {
    bool *kept = gt_reached(arena, g, g->outputs.at, g->outputs.count, false);
    for (int32_t i = 0; i < g->inputs.count; i++)
        kept[g->inputs.at[i]] = true;
    for (int32_t i = g->targets.count - 1; i > 0; i--) /* columns have no gaps */
        kept[g->targets.at[i - 1]] |= kept[g->targets.at[i]];
    for (const gt_block *block = g->blocks; block < g->blocks + g->block_count; block++)
        for (int32_t entry = 0; block->kind == GT_BLOCK_PARAMETERS && entry < block->count; entry++)
            if (gt_block_node(g, block, entry) != GT_NO_NODE)
                kept[gt_block_node(g, block, entry)] = true;
    return kept;
}

/* Leaves get their numbers here; operands are renumbered afterwards. */
static gt_node copy_node(compaction *job, gt_builder *builder, gt_node node) {
    const gt_graph *g = job->graph;
    gt_op op = gt_op_of(g, node);
    if (op == GT_OP_CONST) {
        int32_t slot = gt_leaf_number(g, node);
        job->new_slots[slot] = job->compacted->slot_count;
        return gt_add_value(builder, g->values[slot], (gt_role)g->roles[slot]);
    }
    if (gt_op_arity[op] == 0) {
        gt_node leaf = gt_add_leaf(builder, op);
        if (builder->status == GT_OK)
            job->compacted->first[leaf] = gt_leaf_number(g, node);
        return leaf;
    }
    gt_node operands[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++)
        operands[which] = gt_operand(g, node, which);
    return gt_add_op(builder, op, operands);
}

static gt_status copy_block(gt_arena *arena, const compaction *job, const gt_block *block, gt_error *err) {
    gt_block copy = {.kind = block->kind, .size = block->size};
    copy.nodes = GT_TAKE(arena, gt_node, block->count);
    copy.positions = GT_TAKE(arena, int64_t, block->count);
    for (int32_t entry = 0; entry < block->count; entry++) {
        gt_node node = gt_block_node(job->graph, block, entry);
        if (node != GT_NO_NODE && job->new_ids[node] != GT_NO_NODE) {
            copy.positions[copy.count] = gt_block_position(block, entry);
            copy.nodes[copy.count++] = job->new_ids[node];
        }
    }
    gt_status status = gt_block_add(job->compacted, &copy, err);
    gt_arena_drop(arena, copy.nodes);
    gt_arena_drop(arena, copy.positions);
    return status;
}

static gt_status compact(gt_arena *arena, void *context, gt_error *err) {
    compaction *job = context;
    const gt_graph *g = job->graph;
    gt_graph *out = job->compacted;
    const bool *kept = find_kept(arena, g);
    job->new_ids = GT_TAKE(arena, gt_node, g->count);
    for (int32_t slot = 0; slot < g->slot_count; slot++)
        job->new_slots[slot] = -1;

    gt_builder builder = gt_build(out, err);
    for (gt_node node = 0; node < g->count; node++)
        job->new_ids[node] = kept[node] ? copy_node(job, &builder, node) : GT_NO_NODE;
    GT_TRY(builder.status);
    for (gt_node node = 0; node < out->count; node++)
        for (int which = 0; which < gt_arity_of(out, node); which++) {
            gt_node *operand = gt_operand_place(out, node, which);
            *operand = job->new_ids[*operand];
            out->unordered |= *operand > node;
        }

    for (int32_t i = 0; i < g->inputs.count; i++)
        out->inputs.at[i] = job->new_ids[g->inputs.at[i]];
    GT_TRY(gt_graph_set_outputs(out, g->outputs.at, g->outputs.count, err));
    for (int32_t i = 0; i < g->outputs.count; i++)
        out->outputs.at[i] = job->new_ids[g->outputs.at[i]];
    for (int32_t i = 0; i < g->block_count; i++)
        GT_TRY(copy_block(arena, job, &g->blocks[i], err));
    out->stream_count = g->stream_count;
    out->revision = g->revision + 1;
    return GT_OK;
}

gt_status gt_compact(const gt_graph *g, gt_graph *compacted, int32_t *new_slots, gt_error *err) {
    compaction job = {.graph = g, .compacted = compacted};
    job.new_slots = new_slots;
    gt_status status = gt_with_arena(compact, &job, err);
    if (status != GT_OK)
        gt_graph_free(compacted);
    return status;
}

/* Gives nodes further terms, through new weights. */
#include <stdlib.h>

#include "graph/block.h"
#include "graph/edit.h"
#include "graph/index.h"
#include "graph/levels.h"
#include "graph/spare_ids.h"
#include "graph/walk.h"

typedef struct {
    gt_graph *graph;
    const gt_connections *request;
    bool is_local;
    gt_builder builder;
    gt_spare_ids spare;
    const gt_node *of; /* from gt_differentiated; NULL without derivatives */
    gt_map moved;      /* by target: the node that took its first formula over */
    int32_t connected;
} connecting;

static gt_status connect_one(gt_arena *arena, connecting *job, gt_connection c, gt_node weight,
                             gt_error *err) {
    gt_graph *g = job->graph;
    gt_builder *builder = &job->builder;
    /* A derivative that is 0 may be a constant. */
    bool is_leaf = gt_arity_of(g, c.target) == 0;
    if (is_leaf && !(job->of && job->of[c.target] != GT_NO_NODE))
        return GT_FAIL(err, GT_EINVAL,
                       "the target, node %d (%s), is not computed from other nodes, so it cannot gain a term",
                       c.target + 1, gt_op_names[gt_op_of(g, c.target)]);
    int32_t *moved = gt_map_entry(arena, &job->moved, (uint64_t)c.target);
    if (job->is_local)
        gt_will_change(g, c.target);
    gt_node operands[3];
    gt_get_operands(g, c.target, operands);
    gt_node former = is_leaf ? gt_add_constant(builder, 0)
                             : gt_put_op(builder, &job->spare, gt_op_of(g, c.target), operands);
    gt_node term = gt_put_op(builder, &job->spare, GT_OP_MULTIPLY, (gt_node[]){c.source, weight, 0});
    GT_TRY(builder->status);
    if (gt_op_of(g, c.target) == GT_OP_SELECT) /* so that take_back finds branches that outlast the undo */
        g->second[former] = g->second[c.target];
    gt_overwrite(builder, c.target, GT_OP_ADD, (gt_node[]){former, term, 0});
    *moved = *moved < 0 ? former : *moved;
    job->connected++;
    return GT_OK;
}

static gt_status connect_all(gt_arena *arena, connecting *job, gt_error *err) {
    const gt_connections *r = job->request;
    for (gt_new_weight *w = r->weights; w < r->weights + r->weight_count; w++) {
        w->node = gt_put_value(&job->builder, &job->spare, w->value, w->role);
        GT_TRY(job->builder.status);
        for (int32_t i = 0; i < w->connection_count; i++)
            GT_TRY(connect_one(arena, job, r->connections[job->connected], w->node, err));
    }
    job->graph->unordered = true;
    return GT_OK;
}

static int compare_places(const void *a, const void *b) {
    const gt_new_weight *left = a, *right = b;
    if (left->block != right->block)
        return left->block - right->block;
    return (left->position > right->position) - (left->position < right->position);
}

static gt_status enter_in_blocks(gt_arena *arena, const connecting *job, gt_error *err) {
    const gt_connections *r = job->request;
    if (job->is_local) {
        gt_block_entry entry = {r->weights->position, r->weights->node};
        return r->weights->block == GT_NO_BLOCK
                   ? GT_OK
                   : gt_block_insert(arena, job->graph, r->weights->block, entry, err);
    }
    gt_new_weight *sorted = GT_TAKE(arena, gt_new_weight, r->weight_count);
    gt_block_entry *entries = GT_TAKE(arena, gt_block_entry, r->weight_count);
    bool is_sorted = true;
    for (int32_t i = 0; i < r->weight_count; i++) {
        sorted[i] = r->weights[i];
        is_sorted &= i == 0 || compare_places(&sorted[i - 1], &sorted[i]) < 0;
    }
    if (!is_sorted)
        qsort(sorted, (size_t)r->weight_count, sizeof *sorted, compare_places);
    for (int32_t first = 0, end = 0; first < r->weight_count; first = end) {
        for (; end < r->weight_count && sorted[end].block == sorted[first].block; end++)
            entries[end] = (gt_block_entry){sorted[end].position, sorted[end].node};
        if (sorted[first].block != GT_NO_BLOCK)
            GT_TRY(gt_block_merge(arena, job->graph, sorted[first].block, entries + first, end - first, err));
    }
    return GT_OK;
}

static gt_node after_move(const connecting *job, gt_node node) {
    gt_node former = gt_map_find(&job->moved, (uint64_t)node);
    return former < 0 ? node : former;
}

static bool moves_indirect_use(const connecting *job) {
    bool found = !job->is_local;
    for (int32_t i = 0; !found && i < job->connected; i++)
        found = job->graph->index->marks.at[job->request->connections[i].target] & GT_READS_INDIRECTLY;
    return found;
}

/* What the graph knew of a target's formula now holds for the node that took that formula over. */
static void follow_moved_formulas(const connecting *job) {
    gt_graph *g = job->graph;
    for (int32_t i = 0; i < g->derivatives.count; i++)
        g->derivatives.at[i].node = after_move(job, g->derivatives.at[i].node);
    if (!moves_indirect_use(job))
        return;
    if (job->is_local)
        gt_mark_indirect_uses(g, false);
    for (int32_t i = 0; i < g->indirect_uses.count; i++)
        g->indirect_uses.at[i].reader = after_move(job, g->indirect_uses.at[i].reader);
    if (job->is_local)
        gt_mark_indirect_uses(g, true);
}

/* A new cycle leads from some target to some source. Seeing that none does is quicker than an order. */
static gt_node find_cycle(gt_arena *arena, const connecting *job) {
    const gt_connection *connections = job->request->connections;
    gt_node *sources = GT_TAKE(arena, gt_node, job->connected);
    for (int32_t i = 0; i < job->connected; i++)
        sources[i] = connections[i].source;
    const bool *reached = gt_reached(arena, job->graph, sources, job->connected, false);
    for (int32_t i = 0; i < job->connected; i++)
        if (reached[connections[i].target])
            return gt_order_all(arena, job->graph).cycle;
    return GT_NO_NODE;
}

static gt_status connect(gt_arena *arena, void *context, gt_error *err) {
    connecting *job = context;
    gt_graph *g = job->graph;
    job->builder = gt_build(g, err);
    job->of = g->derivatives.count > 0 ? gt_differentiated(arena, g) : NULL;
    if (job->is_local)
        gt_update_index(g);
    if (job->request->takes_spare_ids)
        GT_TRY(gt_find_spare_ids(arena, g, &job->spare, err));
    GT_TRY(connect_all(arena, job, err));
    GT_TRY(gt_refuse_cycle(job->is_local ? gt_update_levels(arena, g) : find_cycle(arena, job), err));
    GT_TRY(enter_in_blocks(arena, job, err));
    follow_moved_formulas(job);
    return GT_OK;
}

/* Each target's first operand has its former formula. */
static void take_back(connecting *job, bool was_unordered) {
    gt_graph *g = job->graph;
    while (job->connected > 0) {
        gt_node target = job->request->connections[--job->connected].target, former = g->first[target];
        g->op[target] = g->op[former];
        g->first[target] = g->first[former];
        g->second[target] = g->second[former];
    }
    g->unordered = was_unordered;
}

gt_status gt_connect(gt_graph *g, const gt_connections *request, gt_error *err) {
    connecting job = {.request = request};
    job.is_local = request->weight_count == 1 && !request->takes_spare_ids && g->derivatives.count == 0;
    if (!job.is_local)
        return gt_edit_copy(g, connect, &job, &job.graph, err);
    gt_builder before = gt_build(g, err);
    bool was_unordered = g->unordered;
    gt_status status = gt_edit_locally(g, connect, &job, &job.graph, err);
    if (status != GT_OK) {
        take_back(&job, was_unordered);
        gt_build_undo(&before);
    }
    return status;
}

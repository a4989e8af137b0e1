/* Adds absent weights to a lowered DenseMat or SparseMat. */
#include <stdlib.h>

#include "base/sample.h"
#include "graph/edit.h"
#include "layer/dense.h"

typedef struct {
    gt_builder builder;
    const gt_dense *dense;
    const gt_dense_call *calls;
    int32_t call_count;
    int64_t wanted;
    uint64_t key;
    gt_block grown; /* owned until it takes the old block's place */
    int32_t added;
} growth;

/* The source (or unit) numbers whose node exists in some call. */
static gt_ints find_usable(gt_arena *arena, const growth *job, bool units, bool *usable) {
    const gt_graph *g = job->builder.graph;
    gt_ints list = {0};
    for (int32_t i = 0; i < (units ? job->dense->units : job->dense->inputs); i++) {
        for (const gt_dense_call *call = job->calls; call < job->calls + job->call_count; call++)
            usable[i] |= gt_block_find(g, &g->blocks[units ? call->units : call->sources], i) != GT_NO_NODE;
        if (usable[i])
            GT_PUSH(arena, list, i);
    }
    return list;
}

/* Ascending; sets job->added. */
static int64_t *choose_positions(gt_arena *arena, growth *job) {
    const gt_graph *g = job->builder.graph;
    const gt_block *weights = &g->blocks[job->dense->weights];
    int32_t width = job->dense->units;
    bool *source_usable = GT_TAKE(arena, bool, job->dense->inputs),
         *unit_usable = GT_TAKE(arena, bool, width);
    gt_ints sources = find_usable(arena, job, false, source_usable),
            units = find_usable(arena, job, true, unit_usable);
    /* Number the usable places in order; those that are taken are then skipped by counting. */
    int32_t *source_rank = GT_TAKE(arena, int32_t, job->dense->inputs),
            *unit_rank = GT_TAKE(arena, int32_t, width);
    for (int32_t i = 0; i < sources.count; i++)
        source_rank[sources.at[i]] = i;
    for (int32_t j = 0; j < units.count; j++)
        unit_rank[units.at[j]] = j;
    GT_LIST(int64_t) taken = {0};
    for (int32_t entry = 0; entry < weights->count; entry++) {
        int64_t i = gt_block_position(weights, entry) / width, j = gt_block_position(weights, entry) % width;
        if (gt_block_node(g, weights, entry) != GT_NO_NODE && source_usable[i] && unit_usable[j])
            GT_PUSH(arena, taken, (int64_t)source_rank[i] * units.count + unit_rank[j]);
    }
    if (units.count == 0)
        return NULL;
    int64_t absent = (int64_t)sources.count * units.count - taken.count;
    job->added = (int32_t)GT_MIN(GT_MIN(job->wanted, absent), GT_MAX_NODES);
    int64_t *chosen = gt_sample(arena, job->key, absent, job->added);
    for (int32_t i = 0, skipped = 0; i < job->added; i++) {
        while (skipped < taken.count && taken.at[skipped] <= chosen[i] + skipped)
            skipped++;
        int64_t place = chosen[i] + skipped;
        chosen[i] = (int64_t)sources.at[place / units.count] * width + units.at[place % units.count];
    }
    return chosen;
}

/* The old entries that remain, merged with new ones whose nodes start at `first`. */
static gt_block merge_entries(gt_arena *arena, const growth *job, const int64_t *chosen, gt_node first) {
    const gt_graph *g = job->builder.graph;
    const gt_block *old = &g->blocks[job->dense->weights];
    gt_block merged = {.kind = old->kind, .size = old->size};
    merged.positions = GT_TAKE(arena, int64_t, (int64_t)old->count + job->added);
    merged.nodes = GT_TAKE(arena, gt_node, (int64_t)old->count + job->added);
    for (int32_t entry = 0, i = 0; entry < old->count || i < job->added;) {
        bool is_new = entry == old->count || (i < job->added && chosen[i] < gt_block_position(old, entry));
        merged.positions[merged.count] = is_new ? chosen[i] : gt_block_position(old, entry);
        merged.nodes[merged.count] = is_new ? first + i++ : gt_block_node(g, old, entry++);
        merged.count += merged.nodes[merged.count] != GT_NO_NODE;
    }
    return merged;
}

static gt_status grow(gt_arena *arena, void *context, gt_error *err) {
    growth *job = context;
    gt_graph *g = job->builder.graph;
    const int64_t *chosen = choose_positions(arena, job);
    gt_node first = g->count;
    GT_LIST(gt_connection) connections = {0};
    for (int32_t i = 0; i < job->added; i++) {
        gt_node weight = gt_add_value(&job->builder, 0, GT_TRAINABLE);
        for (const gt_dense_call *call = job->calls; call < job->calls + job->call_count; call++) {
            gt_node source = gt_block_find(g, &g->blocks[call->sources], chosen[i] / job->dense->units);
            gt_node unit = gt_block_find(g, &g->blocks[call->units], chosen[i] % job->dense->units);
            if (source != GT_NO_NODE && unit != GT_NO_NODE)
                GT_PUSH(arena, connections, (gt_connection){source, unit, weight, 0});
        }
    }
    GT_TRY(job->builder.status);
    gt_block merged = merge_entries(arena, job, chosen, first);
    GT_TRY(gt_block_copy(&merged, &job->grown, err));
    GT_TRY(gt_connect(g, connections.at, connections.count, err));
    gt_block_replace(g, job->dense->weights, &job->grown);
    return GT_OK;
}

gt_status gt_grow_dense(gt_graph *g, const gt_dense *dense, const gt_dense_call *calls, int32_t call_count,
                        int64_t count, uint64_t key, int32_t *added, gt_error *err) {
    growth job = {.builder = gt_build(g, err),
                  .dense = dense,
                  .calls = calls,
                  .call_count = call_count,
                  .wanted = count,
                  .key = key};
    job.builder.status = gt_with_arena(grow, &job, err);
    gt_block_free(&job.grown);
    *added = job.added;
    return gt_build_finish(&job.builder);
}

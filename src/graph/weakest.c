#include "graph/weakest.h"

#include <math.h>

#include "base/select.h"
#include "base/sort.h"
#include "graph/block.h"
#include "graph/edit.h"
#include "graph/reference.h"

/* For each parameter that reaches an output, the node that its connection reads; else GT_NO_NODE. In a graph
 * that has no outputs yet, all may come to. */
static gt_node *find_effective_weights(gt_arena *arena, const gt_graph *g, const gt_ranking *ranking) {
    gt_ints outputs = {0};
    for (int32_t i = 0; i < g->outputs.count; i++)
        GT_PUSH(arena, outputs, g->outputs.at[i]);
    for (int32_t i = 0; i < ranking->more_outputs.count; i++)
        GT_PUSH(arena, outputs, ranking->more_outputs.at[i]);
    bool has_outputs = outputs.count > 0 && !ranking->ranks_trainable;
    const bool *live = has_outputs ? gt_reached(arena, g, outputs.at, outputs.count, false) : NULL;
    gt_node *effective = GT_TAKE(arena, gt_node, g->count);
    for (gt_node node = 0; node < g->count; node++)
        effective[node] = !has_outputs || live[node] ? node : GT_NO_NODE;
    /* The earliest use is the outermost: later ones lie inside the function that it reads. */
    for (int32_t i = g->indirect_uses.count - 1; i >= 0; i--) {
        gt_indirect_use use = g->indirect_uses.at[i];
        if (!has_outputs || live[use.reader])
            effective[use.parameter] = gt_operand(g, use.reader, use.which);
    }
    return effective;
}

/* As integers that order alike. A function that differs from row to row counts as its parameter. */
static int64_t *measure(gt_arena *arena, const gt_graph *g, const gt_ints *weights,
                        const gt_node *effective) {
    gt_ints functions = {0};
    for (int32_t i = 0; i < weights->count; i++)
        if (effective[weights->at[i]] != weights->at[i])
            GT_PUSH(arena, functions, effective[weights->at[i]]);
    gt_order order = gt_order_from(arena, g, functions.at, functions.count);
    const bool *varying = gt_varying(arena, g, &order);
    gt_order uniform = {order.nodes, 0, GT_NO_NODE};
    for (int32_t place = 0; place < order.count; place++)
        if (!varying[order.nodes[place]])
            uniform.nodes[uniform.count++] = order.nodes[place];
    double *value = GT_TAKE(arena, double, functions.count > 0 ? g->count : 0);
    gt_reference_forward(g, &uniform, &(gt_row){.slots = g->values}, value);

    int64_t *magnitudes = GT_TAKE(arena, int64_t, weights->count);
    for (int32_t i = 0; i < weights->count; i++) {
        gt_node weight = weights->at[i], read = effective[weight];
        double magnitude = fabs(read == weight || varying[read] ? gt_const_value(g, weight) : value[read]);
        magnitudes[i] = gt_key_of_double(gt_rounded_to(g->dtype, magnitude));
    }
    return magnitudes;
}

/* A weight that is tied to others has the largest of their scores. */
gt_ints gt_find_weakest(gt_arena *arena, const gt_graph *g, const gt_ranking *ranking) {
    gt_node *effective = find_effective_weights(arena, g, ranking);
    int32_t *places = GT_TAKE(arena, int32_t, g->count); /* in the list, from 1 */
    gt_ints weights = {0};
    GT_RESERVE(arena, weights, 1);
    GT_LIST(int64_t) keys = {0};
    GT_RESERVE(arena, keys, 1);
    for (int32_t i = 0; i < ranking->block_count; i++) {
        const gt_block *block = &g->blocks[ranking->blocks[i]];
        for (int32_t entry = 0, edge = 0; entry < block->count; entry++) {
            gt_node node = gt_block_node(g, block, entry);
            if (node == GT_NO_NODE)
                continue;
            int64_t key = ranking->scores ? gt_key_of_double(ranking->scores[i][edge++]) : 0;
            if (effective[node] == GT_NO_NODE || (ranking->ranks_trainable && !gt_is_trainable(g, node)))
                continue;
            if (places[node] == 0) {
                GT_PUSH(arena, weights, node);
                GT_PUSH(arena, keys, key);
                places[node] = weights.count;
            }
            keys.at[places[node] - 1] = GT_MAX(keys.at[places[node] - 1], key);
        }
    }
    gt_arena_drop(arena, places);
    int64_t *scores =
        ranking->scores || weights.count == 0 ? keys.at : measure(arena, g, &weights, effective);
    gt_arena_drop(arena, effective);
    const int32_t wanted = (int32_t)(ranking->count < 0 ? llround(ranking->fraction * weights.count)
                                                        : GT_MIN(ranking->count, weights.count));
    for (int32_t i = 0; i < weights.count; i++)
        scores[i] ^= INT64_MIN; /* so that they order alike without a sign */
    gt_ints weakest = {GT_TAKE(arena, int32_t, wanted), wanted, wanted};
    gt_select_smallest(arena, (const uint64_t *)scores, weights.count, wanted, weakest.at);
    for (int32_t i = 0; i < wanted; i++)
        weakest.at[i] = weights.at[weakest.at[i]];
    return weakest;
}

typedef struct {
    gt_graph *graph;
    const gt_ranking *ranking;
    int32_t removed;
} selection;

static gt_status prune_weakest(gt_arena *arena, void *context, gt_error *err) {
    selection *job = context;
    gt_ints weakest = gt_find_weakest(arena, job->graph, job->ranking);
    return gt_prune(job->graph, weakest.at, weakest.count, &job->removed, err);
}

gt_status gt_prune_weakest(gt_graph *g, const gt_ranking *ranking, int32_t *removed, gt_error *err) {
    selection job = {.graph = g, .ranking = ranking};
    GT_TRY(gt_with_arena(prune_weakest, &job, err));
    *removed = job.removed;
    return GT_OK;
}

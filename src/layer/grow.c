/* Gives a layer weights for edges that it lacks. */
#include "base/sort.h"
#include "layer/edges.h"

typedef struct {
    gt_graph *graph;
    const gt_layer *layer;
    const gt_growth *growth;
} growing;

static gt_status check_edges(gt_arena *arena, const growing *job, gt_error *err) {
    const gt_layer *layer = job->layer;
    const gt_choice choice = {.layer = *layer};
    gt_vacancies vacancies = gt_find_vacancies(arena, job->graph, &choice);
    int64_t *keys = GT_TAKE(arena, int64_t, job->growth->count);
    for (int32_t i = 0; i < job->growth->count; i++) {
        gt_edge e = job->growth->edges[i];
        if (e.source < 0 || e.source >= layer->inputs || e.unit < 0 || e.unit >= layer->units)
            return GT_FAIL(err, GT_EINVAL, "edge %d is { %d, %d }, but the layer has %d inputs and %d units",
                           i + 1, e.source + 1, e.unit + 1, layer->inputs, layer->units);
        if (gt_is_taken(&vacancies, e))
            return GT_FAIL(err, GT_EINVAL, "the layer already has the edge { %d, %d }", e.source + 1,
                           e.unit + 1);
        if (!layer->pads && !vacancies.has_source[e.source])
            return GT_FAIL(err, GT_EINVAL, "input %d was dropped by compact in an earlier release",
                           e.source + 1);
        keys[i] = gt_edge_key(layer, e);
    }
    gt_sort_keys(arena, keys, job->growth->count);
    for (int32_t i = 1; i < job->growth->count; i++)
        if (keys[i] == keys[i - 1])
            return GT_FAIL(err, GT_EINVAL, "the edge { %d, %d } is given twice",
                           gt_edge_of_key(layer, keys[i]).source + 1,
                           gt_edge_of_key(layer, keys[i]).unit + 1);
    return GT_OK;
}

/* A layer is frozen when all its weights are, or when it was frozen as a whole and not all were freed. */
static gt_role role_of_new_weights(const growing *job) {
    const gt_graph *g = job->graph;
    const gt_block *weights = &g->blocks[job->layer->weights];
    bool any_trainable = false, any_frozen = false;
    for (int32_t entry = 0; entry < weights->count; entry++) {
        gt_node node = gt_block_node(g, weights, entry);
        any_trainable |= node != GT_NO_NODE && gt_is_trainable(g, node);
        any_frozen |= node != GT_NO_NODE && !gt_is_trainable(g, node);
    }
    return (any_trainable == any_frozen ? job->growth->was_frozen : any_frozen) ? GT_FROZEN : GT_TRAINABLE;
}

static gt_status grow(gt_arena *arena, void *context, gt_error *err) {
    const growing *job = context;
    const gt_layer *layer = job->layer;
    const gt_growth *growth = job->growth;
    GT_TRY(check_edges(arena, job, err));
    gt_role role = role_of_new_weights(job);
    gt_new_weight *weights = GT_TAKE(arena, gt_new_weight, growth->count);
    GT_LIST(gt_connection) connections = {0};
    GT_RESERVE(arena, connections, growth->count * gt_count_all_places(job->graph, layer) + 1);
    for (int32_t i = 0; i < growth->count; i++) {
        gt_edge edge = growth->edges[i];
        int32_t count = gt_list_connections(job->graph, layer, edge, connections.at + connections.count);
        int64_t position = layer->listed ? growth->positions[i] : gt_position_of(layer, edge);
        weights[i] = (gt_new_weight){0, role, layer->weights, position, count, GT_NO_NODE};
        connections.count += count;
    }
    return gt_connect(job->graph, &(gt_connections){weights, growth->count, connections.at, true}, err);
}

gt_status gt_grow(gt_graph *g, const gt_layer *layer, const gt_growth *growth, gt_error *err) {
    return growth->count > 0 ? gt_with_arena(grow, &(growing){g, layer, growth}, err) : GT_OK;
}

#include "layer/edges.h"

#include "base/sort.h"

gt_edge gt_edge_at(const gt_layer *layer, int64_t position) {
    if (layer->listed)
        return layer->listed[position];
    return layer->is_by_unit
               ? (gt_edge){(int32_t)(position % layer->inputs), (int32_t)(position / layer->inputs)}
               : gt_edge_of_key(layer, position);
}

int64_t gt_position_of(const gt_layer *layer, gt_edge edge) {
    return layer->is_by_unit ? (int64_t)edge.unit * layer->inputs + edge.source : gt_edge_key(layer, edge);
}

int64_t gt_count_all_places(const gt_graph *g, const gt_layer *layer) {
    int64_t count = 0;
    for (const gt_call *call = layer->calls; call < layer->calls + layer->call_count; call++)
        count += g->blocks[call->units].count > 0 ? gt_count_places(g, layer, *call) : 0;
    return count;
}

int32_t gt_list_connections(const gt_graph *g, const gt_layer *layer, gt_edge edge,
                            gt_connection *connections) {
    int32_t count = 0;
    for (const gt_call *call = layer->calls; call < layer->calls + layer->call_count; call++)
        for (int32_t place = 0, places = gt_count_places(g, layer, *call); place < places; place++) {
            gt_connection c = {gt_node_at(g, call->sources, places, edge.source, place),
                               gt_node_at(g, call->units, places, edge.unit, place)};
            if (c.source != GT_NO_NODE && c.target != GT_NO_NODE)
                connections[count++] = c;
        }
    return count;
}

void gt_set_chosen(gt_arena *arena, gt_choice *choice, int64_t *keys, int32_t count) {
    gt_sort_keys(arena, keys, count);
    choice->count = count;
    for (int32_t i = 0; i < count; i++)
        choice->chosen[i] = gt_edge_of_key(&choice->layer, keys[i]);
}

/* Adds 1 for each entry of a call's block to the count of its source or unit. Gives how many there were. */
static int32_t count_entries(const gt_graph *g, int32_t number, int32_t places, int64_t *counts) {
    const gt_block *block = &g->blocks[number];
    int32_t found = 0;
    for (int32_t entry = 0; entry < block->count; entry++)
        if (gt_block_node(g, block, entry) != GT_NO_NODE) {
            counts[gt_block_position(block, entry) / places]++;
            found++;
        }
    return found;
}

/* Only a file from the first release can have lost a source. */
static void find_ends(gt_arena *arena, const gt_graph *g, gt_vacancies *v) {
    const gt_layer *layer = v->layer;
    int64_t *sources = GT_TAKE(arena, int64_t, layer->inputs), *units = GT_TAKE(arena, int64_t, layer->units);
    int64_t all_places = 0;
    for (const gt_call *call = layer->calls; call < layer->calls + layer->call_count; call++) {
        int32_t places = gt_count_places(g, layer, *call);
        if (count_entries(g, call->units, places, units) == 0)
            continue;
        count_entries(g, call->sources, places, sources);
        all_places += places;
    }
    v->has_source = GT_TAKE(arena, bool, layer->inputs);
    v->has_unit = GT_TAKE(arena, bool, layer->units);
    for (int32_t i = 0; i < layer->inputs; i++)
        v->has_source[i] = layer->pads ? sources[i] > 0 : sources[i] == all_places;
    for (int32_t j = 0; j < layer->units; j++)
        v->has_unit[j] = units[j] > 0;
    gt_arena_drop(arena, sources);
    gt_arena_drop(arena, units);
}

gt_vacancies gt_find_vacancies(gt_arena *arena, const gt_graph *g, const gt_choice *choice) {
    gt_vacancies v = {.layer = &choice->layer};
    find_ends(arena, g, &v);
    const gt_block *weights = &g->blocks[choice->layer.weights];
    for (int32_t entry = 0, place = 0, left = 0; entry < weights->count; entry++) {
        if (gt_block_node(g, weights, entry) == GT_NO_NODE)
            continue;
        gt_edge edge = gt_edge_at(v.layer, gt_block_position(weights, entry));
        if (left < choice->leaving_count && choice->leaving[left] == place)
            left++;
        else if (edge.unit >= 0)
            GT_PUSH(arena, v.taken, gt_edge_key(v.layer, edge));
        place++;
    }
    gt_sort_keys(arena, v.taken.at, v.taken.count);
    return v;
}

int32_t gt_count_taken_before(const gt_vacancies *v, int64_t key) {
    int32_t low = 0;
    for (int32_t length = v->taken.count; length > 0; length /= 2)
        low += v->taken.at[low + length / 2] < key ? length - length / 2 : 0;
    return low;
}

bool gt_is_taken(const gt_vacancies *v, gt_edge edge) {
    int64_t key = gt_edge_key(v->layer, edge);
    int32_t place = gt_count_taken_before(v, key);
    return place < v->taken.count && v->taken.at[place] == key;
}

/* Moves the edges of dynamic layers, and finds what they lead to. */
#include "layer/dynamic.h"

#include "base/threads.h"

const gt_dynamic_layer *gt_find_dynamic_unit(const gt_dynamic *d, gt_node node, int32_t *unit) {
    if (node >= d->node_count || d->unit_numbers[node] == 0)
        return NULL;
    const gt_dynamic_layer *layer = d->layers;
    while (d->unit_numbers[node] > layer->first_unit + layer->units)
        layer++;
    *unit = d->unit_numbers[node] - 1 - layer->first_unit;
    return layer;
}

typedef struct {
    bool *reached;
    gt_ints pending;
} walk;

static inline void reach(gt_arena *arena, walk *w, gt_node node) {
    if (!w->reached[node])
        GT_PUSH(arena, w->pending, node);
    w->reached[node] = true;
}

/* Most units are reached, so it takes all the weights, and then those of the others back. */
static void add_weights(const gt_dynamic *d, const bool *reached, uint32_t *slots) {
    for (int32_t word = 0; word < d->weight_slots.count; word++)
        slots[word] |= (uint32_t)d->weight_slots.at[word];
    for (const gt_dynamic_layer *layer = d->layers; layer < d->layers + d->count; layer++)
        for (int32_t unit = 0; unit < layer->units; unit++)
            for (int32_t e = layer->starts[unit];
                 !reached[layer->unit_nodes[unit]] && e < layer->starts[unit + 1]; e++)
                slots[layer->slots[e] / 32] &= ~(1U << layer->slots[e] % 32);
}

static bool *find_reached(gt_arena *arena, const gt_graph *g, const gt_dynamic *d, const gt_node *roots,
                          int32_t count, bool by_gradient, uint32_t *slots, bool takes_edges) {
    walk w = {.reached = GT_TAKE(arena, bool, g->count)};
    int32_t *found = GT_TAKE(arena, int32_t, d->count); /* by layer: the sources that its units have led to */
    for (int32_t i = 0; i < count; i++)
        reach(arena, &w, roots[i]);
    while (w.pending.count > 0) {
        int32_t unit;
        const gt_node node = w.pending.at[--w.pending.count];
        const gt_dynamic_layer *layer = gt_find_dynamic_unit(d, node, &unit);
        if (slots && gt_op_of(g, node) == GT_OP_CONST)
            slots[gt_leaf_number(g, node) / 32] |= 1U << gt_leaf_number(g, node) % 32;
        for (int which = layer != NULL; which < gt_arity_of(g, node); which++)
            if (!by_gradient || gt_op_passes_gradient(gt_op_of(g, node), which))
                reach(arena, &w, gt_operand(g, node, which));
        if (!layer || !takes_edges || layer->reads_inputs || found[layer - d->layers] == layer->inputs)
            continue;
        const int32_t waiting = w.pending.count;
        for (int32_t e = layer->starts[unit]; e < layer->starts[unit + 1]; e++)
            reach(arena, &w, layer->source_nodes[layer->sources[e]]);
        found[layer - d->layers] += w.pending.count - waiting;
    }
    gt_arena_drop(arena, w.pending.at);
    return w.reached;
}

bool *gt_reached_through(gt_arena *arena, const gt_graph *g, const gt_dynamic *d, const gt_node *roots,
                         int32_t count, bool by_gradient, uint32_t *slots) {
    bool *reached = find_reached(arena, g, d, roots, count, by_gradient, slots, true);
    if (slots)
        add_weights(d, reached, slots);
    return reached;
}

bool *gt_reached_around(gt_arena *arena, const gt_graph *g, const gt_dynamic *d, const gt_node *roots,
                        int32_t count, bool by_gradient, uint32_t *slots) {
    return find_reached(arena, g, d, roots, count, by_gradient, slots, false);
}

bool gt_link_edges(gt_graph *g, gt_node zero, gt_dynamic_layer *layer) {
    const gt_dynamic_layer own = *layer; /* a local copy, which no store can alias */
    const gt_block block = g->blocks[own.weights];
    gt_node *first = g->first, changes = 0;
    for (int32_t unit = 0, start = 0; unit < own.units; start += own.fan_ins[unit++]) {
        own.starts[unit + 1] = start; /* and its edges take it to the next unit's start */
        own.ends[unit] = zero;
    }
    for (int32_t i = 0; i < own.count; i++) {
        const gt_link link = own.links[i];
        const int32_t e = own.starts[link.edge.unit + 1]++;
        own.sources[e] = link.edge.source;
        own.slots[e] = link.slot;
        changes |= first[link.add] ^ own.ends[link.edge.unit];
        first[link.add] = own.ends[link.edge.unit];
        own.ends[link.edge.unit] = link.add;
        block.positions[i] = (int64_t)link.edge.source * own.units + link.edge.unit;
        block.nodes[i] = link.weight;
    }
    for (int32_t unit = 0; unit < own.units; unit++) {
        changes |= first[own.unit_nodes[unit]] ^ own.ends[unit];
        first[own.unit_nodes[unit]] = own.ends[unit];
    }
    return changes != 0;
}

static int64_t order_of(gt_edge edge) {
    return (int64_t)edge.source << 32 | edge.unit;
}

static bool is_in_range(const gt_dynamic_layer *layer, gt_edge edge) {
    return edge.source >= 0 && edge.source < layer->inputs && edge.unit >= 0 && edge.unit < layer->units;
}

static bool is_in_order(const gt_dynamic_layer *layer, const gt_move *move) {
    for (int32_t i = 0; i < move->count; i++) {
        gt_edge edge = move->grown[i];
        if (move->dropped[i] < (i > 0 ? move->dropped[i - 1] + 1 : 0) || move->dropped[i] >= layer->count ||
            !is_in_range(layer, edge) || (i > 0 && order_of(edge) <= order_of(move->grown[i - 1])))
            return false;
    }
    return true;
}

/* Merges the links that stay with the new ones, in the layer's room. Gives false if two are the same edge. */
static bool merge_links(const gt_dynamic_layer *layer, const gt_move *move) {
    const gt_link *links = layer->links;
    const int32_t count = layer->count, *dropped = move->dropped, *last_dropped = dropped + move->count - 1;
    gt_link *next = layer->room;
    for (int32_t grown = 0, place = 0; grown <= move->count; grown++) {
        const int64_t order = grown < move->count ? order_of(move->grown[grown]) : INT64_MAX;
        int64_t last = -1;
        for (; place < count && order_of(links[place].edge) <= order; place++) {
            const bool stays = place != *dropped;
            last = stays ? order_of(links[place].edge) : last;
            *next = links[place];
            next += stays;
            dropped += !stays & (dropped < last_dropped);
        }
        if (last == order)
            return false;
        if (grown < move->count) {
            *next = links[move->dropped[grown]];
            next++->edge = move->grown[grown];
        }
    }
    return true;
}

static void count_move(gt_graph *g, const gt_link *link) {
    gt_count_reuse(g, link->weight);
    gt_count_reuse(g, link->product);
    gt_count_reuse(g, link->add);
}

static void take_room(gt_graph *g, gt_node zero, gt_dynamic_layer *layer) {
    gt_link *old = layer->links;
    layer->links = layer->room;
    layer->room = old;
    gt_link_edges(g, zero, layer);
}

static void move_layer(gt_graph *g, gt_node zero, gt_dynamic_layer *layer, const gt_move *move) {
    for (int32_t i = 0; i < move->count; i++) {
        const gt_link link = layer->links[move->dropped[i]];
        g->first[link.product] = layer->source_nodes[move->grown[i].source];
        layer->fan_ins[link.edge.unit]--;
        layer->fan_ins[move->grown[i].unit]++;
        count_move(g, &link);
    }
    take_room(g, zero, layer);
}

typedef struct {
    gt_graph *graph;
    gt_dynamic *dynamic;
    const gt_move *moves;
} moving;

static void prepare_layers(void *context, int64_t first, int64_t end) {
    const moving *job = context;
    for (int64_t i = first; i < end; i++) {
        gt_dynamic_layer *layer = &job->dynamic->layers[i];
        const gt_move *move = &job->moves[i];
        layer->is_prepared = move->count == 0 || (is_in_order(layer, move) && merge_links(layer, move));
    }
}

static bool are_prepared(const gt_dynamic *d) {
    bool are_all = true;
    for (int32_t i = 0; i < d->count; i++)
        are_all &= d->layers[i].is_prepared;
    return are_all;
}

bool gt_prepare_moves(gt_dynamic *d, const gt_move *moves) {
    gt_parallel_for(d->count, gt_work_of_edges(d), prepare_layers, &(moving){NULL, d, moves});
    return are_prepared(d);
}

static void move_layers(void *context, int64_t first, int64_t end) {
    const moving *job = context;
    for (int64_t i = first; i < end; i++)
        if (job->moves[i].count > 0)
            move_layer(job->graph, job->dynamic->zero, &job->dynamic->layers[i], &job->moves[i]);
}

void gt_move_edges(gt_graph *g, gt_dynamic *d, const gt_move *moves) {
    gt_drop_index(g);
    gt_parallel_for(d->count, gt_work_of_edges(d), move_layers, &(moving){g, d, moves});
    d->revision = ++g->revision;
}

typedef struct {
    gt_graph *graph;
    gt_dynamic *dynamic;
    const gt_listed_edge *list;
    const int32_t *moves;
    int32_t *places; /* by slot: among its layer's links */
} adopting;

/* Writes the links to the layer's room. Gives whether they ascend, and have slots of the layer's. */
static bool prepare_listed(const adopting *job, const gt_dynamic_layer *layer, const gt_listed_edge *list) {
    for (int32_t i = 0; i < layer->count; i++)
        job->places[layer->links[i].slot] = i;
    for (int32_t i = 0; i < layer->count; i++) {
        const gt_edge edge = {list[i].source, list[i].unit};
        const int32_t slot = list[i].slot,
                      place = slot >= 0 && slot < job->graph->slot_count ? job->places[slot] : 0;
        if (place >= layer->count || layer->links[place].slot != slot || !is_in_range(layer, edge) ||
            (i > 0 && order_of(edge) <= order_of(layer->room[i - 1].edge)))
            return false;
        layer->room[i] = layer->links[place];
        layer->room[i].edge = edge;
    }
    return true;
}

static void prepare_listed_layers(void *context, int64_t first, int64_t end) {
    const adopting *job = context;
    const gt_listed_edge *list = job->list;
    for (gt_dynamic_layer *layer = job->dynamic->layers; layer < job->dynamic->layers + end;
         list += layer++->count)
        if (layer >= job->dynamic->layers + first)
            layer->is_prepared = prepare_listed(job, layer, list);
}

static void adopt_layers(void *context, int64_t first, int64_t end) {
    const adopting *job = context;
    for (gt_dynamic_layer *layer = job->dynamic->layers + first; layer < job->dynamic->layers + end;
         layer++) {
        memset(layer->fan_ins, 0, (size_t)layer->units * sizeof *layer->fan_ins);
        for (const gt_link *link = layer->room; link < layer->room + layer->count; link++) {
            layer->fan_ins[link->edge.unit]++;
            if (job->moves[link->slot] > 0)
                job->graph->first[link->product] = layer->source_nodes[link->edge.source];
        }
        take_room(job->graph, job->dynamic->zero, layer);
    }
}

bool gt_adopt_edges(gt_arena *arena, gt_graph *g, gt_dynamic *d, const gt_listed_edge *list,
                    const int32_t *moves) {
    adopting job = {g, d, list, moves, GT_TAKE(arena, int32_t, g->slot_count)};
    gt_parallel_for(d->count, gt_work_of_edges(d), prepare_listed_layers, &job);
    gt_arena_drop(arena, job.places);
    if (!are_prepared(d))
        return false;
    gt_drop_index(g);
    gt_parallel_for(d->count, gt_work_of_edges(d), adopt_layers, &job);
    return true;
}

void gt_count_moves(gt_graph *g, const gt_dynamic *d, const int32_t *moves) {
    for (const gt_dynamic_layer *layer = d->layers; layer < d->layers + d->count; layer++)
        for (const gt_link *link = layer->links; link < layer->links + layer->count; link++)
            for (int32_t left = moves[link->slot]; left > 0; left--)
                count_move(g, link);
}

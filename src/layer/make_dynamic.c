/* Finds the nodes of each edge of some layers, and gives them the form that dynamic.h describes. */
#include <stdlib.h>

#include "base/random.h"
#include "layer/dynamic.h"

enum { SHARED = 2 }; /* as a count of readers: more than one, or pinned */

typedef struct {
    gt_graph *graph;
    const gt_layer *layers;
    int32_t count;
    gt_dynamic *dynamic;
    gt_arena *scratch;
    uint8_t *readers; /* by node */
    int32_t *link_of; /* by weight: its place among its layer's links, from 1 */
    gt_ints spare;    /* adds that take no product as their second operand */
    gt_ints pending;
    int32_t missing; /* adds and products that edges have not found */
} survey;

static uint8_t *count_readers(gt_arena *arena, const gt_graph *g) {
    uint8_t *readers = (uint8_t *)gt_pinned(arena, g);
    for (gt_node node = 0; node < g->count; node++)
        readers[node] *= SHARED;
    for (gt_node node = 0; node < g->count; node++)
        for (int which = 0; which < gt_arity_of(g, node); which++)
            readers[gt_operand(g, node, which)] += readers[gt_operand(g, node, which)] < SHARED;
    return readers;
}

/* NULL if one is missing. */
static gt_node *list_nodes(gt_arena *arena, const gt_graph *g, int32_t number, int32_t count) {
    const gt_block *block = &g->blocks[number];
    if (block->size != count || gt_block_count_nodes(g, block) != count)
        return NULL;
    gt_node *nodes = GT_TAKE(arena, gt_node, count);
    for (int32_t i = 0; i < count; i++)
        nodes[i] = gt_block_node(g, block, i);
    return nodes;
}

static bool list_links(const survey *s, const gt_layer *given, gt_dynamic_layer *layer) {
    const gt_graph *g = s->graph;
    const gt_block *block = &g->blocks[layer->weights];
    for (int32_t entry = 0, next = 0; entry < block->count; entry++) {
        gt_node weight = gt_block_node(g, block, entry);
        if (weight == GT_NO_NODE)
            continue;
        if (weight != gt_block_id(block, entry) || !gt_is_trainable(g, weight) || s->readers[weight] != 1 ||
            s->link_of[weight])
            return false;
        layer->links[next] = (gt_link){gt_edge_of_key(given, gt_block_position(block, entry)),
                                       gt_leaf_number(g, weight), weight, GT_NO_NODE, GT_NO_NODE};
        s->link_of[weight] = ++next;
    }
    return true;
}

/* The link of the unit's that the node is the product of, or NULL. */
static gt_link *link_of_product(const survey *s, const gt_dynamic_layer *layer, int32_t unit, gt_node node) {
    const gt_graph *g = s->graph;
    for (int which = 0; gt_op_of(g, node) == GT_OP_MULTIPLY && which < 2; which++) {
        gt_node weight = gt_operand(g, node, which);
        int32_t place = s->link_of[weight] - 1;
        gt_link *link = place >= 0 && place < layer->count ? &layer->links[place] : NULL;
        if (link && link->weight == weight && link->edge.unit == unit &&
            gt_operand(g, node, 1 - which) == layer->source_nodes[link->edge.source])
            return link;
    }
    return NULL;
}

static void take_add(survey *s, const gt_dynamic_layer *layer, int32_t unit, gt_node add) {
    gt_link *link = link_of_product(s, layer, unit, gt_operand(s->graph, add, 1));
    if (link)
        link->add = add;
    else
        GT_PUSH(s->scratch, s->spare, add);
}

/* Gives how many products the unit has, or -1 if it is no plain sum of them. */
static int32_t take_sum_apart(survey *s, gt_dynamic_layer *layer, int32_t unit) {
    const gt_graph *g = s->graph;
    const gt_node root = layer->unit_nodes[unit];
    int32_t products = 0;
    for (GT_PUSH(s->scratch, s->pending, root); s->pending.count > 0;) {
        gt_node node = s->pending.at[--s->pending.count];
        gt_link *link = link_of_product(s, layer, unit, node);
        bool is_own = node == root || s->readers[node] == 1, is_leaf = node != root;
        if (link && is_own) {
            link->product = node == root ? GT_NO_NODE : node;
            products++;
        } else if (gt_op_of(g, node) == GT_OP_ADD && is_own) {
            if (node != root)
                take_add(s, layer, unit, node);
            GT_PUSH(s->scratch, s->pending, gt_operand(g, node, 0));
            GT_PUSH(s->scratch, s->pending, gt_operand(g, node, 1));
        } else if (is_leaf && gt_is_parameter(g, node) && layer->biases[unit] == GT_NO_NODE) {
            layer->biases[unit] = node;
        } else if (is_leaf && gt_op_of(g, node) == GT_OP_CONST &&
                   gt_holds_zero_constant(g, gt_leaf_number(g, node))) {
            s->dynamic->zero = GT_MAX(s->dynamic->zero, node);
        } else {
            return -1;
        }
    }
    return products;
}

static bool survey_layer(gt_arena *arena, survey *s, const gt_layer *given, gt_dynamic_layer *layer) {
    const gt_graph *g = s->graph;
    const int32_t count = gt_block_count_nodes(g, &g->blocks[given->weights]), units = given->units;
    if (given->listed || given->pads || given->is_by_unit || given->call_count != 1 || given->inputs < 2 ||
        count == 0 || count == (int64_t)given->inputs * units)
        return false;
    *layer = (gt_dynamic_layer){given->weights,
                                given->inputs,
                                units,
                                count,
                                layer == s->dynamic->layers ? 0 : layer[-1].first_unit + layer[-1].units,
                                list_nodes(arena, g, given->calls->sources, given->inputs),
                                list_nodes(arena, g, given->calls->units, units),
                                gt_arena_filled(arena, (size_t)units, GT_NO_NODE),
                                .links = GT_TAKE(arena, gt_link, count + 1),
                                .room = GT_TAKE(arena, gt_link, count + 1),
                                .fan_ins = GT_TAKE(arena, int32_t, units),
                                .reads_inputs = true,
                                .starts = GT_TAKE(arena, int32_t, units + 1),
                                .sources = GT_TAKE(arena, int32_t, count),
                                .slots = GT_TAKE(arena, int32_t, count),
                                .ends = GT_TAKE(arena, gt_node, units)};
    if (!layer->source_nodes || !layer->unit_nodes || !list_links(s, given, layer))
        return false;
    int32_t found = 0;
    for (int32_t unit = 0; unit < units; unit++) {
        int32_t *number = &s->dynamic->unit_numbers[layer->unit_nodes[unit]],
                products = *number ? -1 : take_sum_apart(s, layer, unit);
        if (products < 0)
            return false;
        *number = layer->first_unit + unit + 1;
        found += layer->fan_ins[unit] = products;
    }
    for (const gt_link *link = layer->links; link < layer->links + count; link++) {
        s->missing += (link->add == GT_NO_NODE) + (link->product == GT_NO_NODE);
        s->dynamic->weight_slots.at[link->slot / 32] |= (int32_t)(1U << link->slot % 32);
    }
    for (int32_t i = 0; i < layer->inputs; i++)
        layer->reads_inputs &= gt_op_of(g, layer->source_nodes[i]) == GT_OP_INPUT;
    return found == count;
}

/* With one entry for each link, in arrays that gt_link_edges may write to. */
static gt_status spell_out_block(gt_graph *g, const gt_dynamic_layer *layer, gt_error *err) {
    gt_block block = {GT_BLOCK_PARAMETERS,
                      g->blocks[layer->weights].size,
                      layer->count,
                      gt_allocate((size_t)layer->count, sizeof *block.positions, err),
                      gt_allocate((size_t)layer->count, sizeof *block.nodes, err),
                      GT_NO_NODE};
    if (!block.positions || !block.nodes) {
        gt_block_free(&block);
        return GT_ENOMEM;
    }
    for (int32_t i = 0; i < layer->count; i++) {
        block.positions[i] = (int64_t)layer->links[i].edge.source * layer->units + layer->links[i].edge.unit;
        block.nodes[i] = layer->links[i].weight;
    }
    gt_block_replace(g, layer->weights, &block);
    return GT_OK;
}

/* There is room for a new one. */
static gt_node find_node(survey *s, gt_builder *builder) {
    if (s->spare.count == 0)
        return gt_add_binary(builder, GT_OP_ADD, s->dynamic->zero, s->dynamic->zero);
    gt_node node = s->spare.at[--s->spare.count];
    gt_count_reuse(s->graph, node);
    return node;
}

static bool complete_layer(survey *s, gt_builder *builder, gt_dynamic_layer *layer) {
    for (gt_link *link = layer->links; link < layer->links + layer->count; link++) {
        link->add = link->add == GT_NO_NODE ? find_node(s, builder) : link->add;
        link->product = link->product == GT_NO_NODE ? find_node(s, builder) : link->product;
        gt_overwrite(builder, link->product, GT_OP_MULTIPLY,
                     (gt_node[]){layer->source_nodes[link->edge.source], link->weight, 0});
        s->graph->op[link->add] = GT_OP_ADD;
        s->graph->second[link->add] = link->product;
    }
    for (int32_t unit = 0; unit < layer->units; unit++) {
        layer->biases[unit] = layer->biases[unit] == GT_NO_NODE ? s->dynamic->zero : layer->biases[unit];
        s->graph->op[layer->unit_nodes[unit]] = GT_OP_ADD;
        s->graph->second[layer->unit_nodes[unit]] = layer->biases[unit];
    }
    return gt_link_edges(s->graph, s->dynamic->zero, layer);
}

/* All that can fail comes before the first change to a node. */
static gt_status rewrite(survey *s, gt_error *err) {
    gt_graph *g = s->graph;
    gt_dynamic *d = s->dynamic;
    const int64_t revision = g->revision, added = GT_MAX(s->missing - s->spare.count, 0) + (d->zero < 0);
    gt_drop_index(g);
    GT_TRY(gt_graph_reserve(g, added, d->zero < 0, err));
    GT_TRY(GT_RESERVE_ITEMS(g->reuses, g->count + added, err));
    for (int32_t i = 0; i < s->count; i++)
        GT_TRY(spell_out_block(g, &d->layers[i], err));
    while (g->reuses.count < g->count)
        g->reuses.at[g->reuses.count++] = 0;
    gt_builder builder = gt_build(g, err);
    d->zero = d->zero == GT_NO_NODE ? gt_add_constant(&builder, 0) : d->zero;
    bool has_changed = s->spare.count > 0;
    for (int32_t i = 0; i < s->count; i++)
        has_changed |= complete_layer(s, &builder, &d->layers[i]);
    while (g->reuses.count < g->count)
        g->reuses.at[g->reuses.count++] = 0;
    for (int32_t i = 0; i < s->spare.count; i++)
        gt_remove_node(g, s->spare.at[i]);
    g->unordered = true;
    g->revision = revision + has_changed;
    d->count = s->count;
    return builder.status;
}

static gt_status survey_all(gt_arena *arena, void *context, gt_error *err) {
    survey *s = context;
    const gt_graph *g = s->graph;
    gt_dynamic *d = s->dynamic;
    d->layers = GT_TAKE(arena, gt_dynamic_layer, s->count);
    gt_extend_with_zeros(arena, &d->weight_slots, g->slot_count / 32 + 1);
    int64_t most_nodes = g->count + 1;
    for (int32_t i = 0; i < s->count; i++)
        most_nodes += 2 * (int64_t)s->layers[i].units;
    d->unit_numbers = GT_TAKE(arena, int32_t, most_nodes);
    for (int32_t i = 0; i < s->count; i++) {
        if (!survey_layer(arena, s, &s->layers[i], &d->layers[i]))
            return GT_OK;
        d->edge_count += d->layers[i].count;
    }
    return rewrite(s, err);
}

static gt_status begin_survey(gt_arena *scratch, void *context, gt_error *err) {
    survey *s = context;
    s->scratch = scratch;
    s->readers = count_readers(scratch, s->graph);
    s->link_of = GT_TAKE(scratch, int32_t, s->graph->count);
    return gt_arena_run(&s->dynamic->arena, survey_all, s, err);
}

static uint64_t hash_layers(const gt_layer *layers, int32_t count) {
    uint64_t hash = 1;
    for (int32_t i = 0; i < count; i++)
        hash = gt_mix(hash, (uint64_t)layers[i].weights);
    return hash;
}

bool gt_is_made_dynamic(const gt_graph *g, const gt_layer *layers, int32_t count, const gt_dynamic *d) {
    return d->hash == hash_layers(layers, count) && gt_describes(d, g);
}

gt_status gt_make_dynamic(gt_graph *g, const gt_layer *layers, int32_t count, gt_dynamic *d, gt_error *err) {
    if (gt_is_made_dynamic(g, layers, count, d))
        return GT_OK;
    gt_dynamic_free(d);
    d->zero = GT_NO_NODE;
    gt_status status = count == 0 || g->derivatives.count > 0 || g->indirect_uses.count > 0
                           ? GT_OK
                           : gt_with_arena(begin_survey, &(survey){g, layers, count, .dynamic = d}, err);
    if (status != GT_OK || d->count == 0)
        gt_dynamic_free(d);
    d->hash = status == GT_OK ? hash_layers(layers, count) : 0;
    d->revision = g->revision;
    d->node_count = g->count;
    return status;
}

void gt_dynamic_free(gt_dynamic *d) {
    gt_arena_free(&d->arena);
    *d = (gt_dynamic){0};
}

size_t gt_dynamic_bytes(const gt_dynamic *d) {
    return (size_t)d->edge_count * 2 * (sizeof(gt_link) + sizeof(int32_t)) +
           (d->count > 0 ? (size_t)d->node_count * sizeof *d->unit_numbers : 0);
}

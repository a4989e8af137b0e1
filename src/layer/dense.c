#include "layer/dense.h"

#include "graph/dots.h"

gt_status gt_add_parameters(gt_graph *g, int64_t size, gt_dtype dtype, const void *values,
                            const int64_t *positions, int64_t count, gt_error *err) {
    GT_TRY(gt_graph_reserve(g, count, count, err));
    gt_block block = {GT_BLOCK_PARAMETERS, size, (int32_t)count, (int64_t *)positions, NULL, g->count};
    GT_TRY(gt_block_add(g, &block, err));
    gt_builder builder = gt_build(g, err);
    gt_add_values(&builder, dtype, values, count, GT_TRAINABLE);
    return gt_build_finish(&builder);
}

typedef struct {
    gt_builder builder;
    const gt_dense *dense;
    const gt_node *sources;
    gt_node *units;
} lowering;

static bool is_whole(const gt_graph *g, const gt_block *block) {
    return block->count == block->size && gt_block_has_run_of_slots(g, block);
}

static void add_dots(lowering *l, const gt_block *weights, const gt_block *bias) {
    gt_builder *b = &l->builder;
    int32_t inputs = l->dense->inputs, units = l->dense->units;
    gt_node sources = gt_add_list(b, (gt_sequence){l->sources, .count = inputs});
    for (int32_t j = 0; j < units; j++)
        l->units[j] = gt_add_list(b, (gt_sequence){NULL, inputs, weights->first + j, units, true});
    gt_begin_dots(b, units, inputs, bias);
    for (int32_t j = 0; j < units; j++) {
        gt_node sum = gt_add_binary(b, GT_OP_DOT, sources, l->units[j]);
        l->units[j] = bias ? gt_add_binary(b, GT_OP_ADD, sum, bias->first + j) : sum;
    }
}

/* Leaves unit j's products as the nodes from start[j] up to start[j + 1]. */
static void add_products(gt_arena *arena, lowering *l, const gt_block *weights, gt_node *start) {
    const gt_graph *g = l->builder.graph;
    int32_t units = l->dense->units;
    /* A counting sort, which keeps each unit's entries in order of input. */
    int32_t *next = GT_TAKE(arena, int32_t, units + 1);
    for (int32_t entry = 0; entry < weights->count; entry++)
        next[gt_block_position(weights, entry) % units + 1] += gt_block_node(g, weights, entry) != GT_NO_NODE;
    for (int32_t j = 0; j < units; j++)
        start[j + 1] = start[0] + (next[j + 1] += next[j]);
    gt_node(*factors)[2] = gt_arena_take(arena, (size_t)next[units], sizeof *factors);
    for (int32_t entry = 0; entry < weights->count; entry++) {
        const int64_t position = gt_block_position(weights, entry);
        const gt_node weight = gt_block_node(g, weights, entry);
        if (weight == GT_NO_NODE)
            continue;
        gt_node *own = factors[next[position % units]++];
        own[0] = l->sources[position / units];
        own[1] = weight;
    }
    for (int32_t i = 0; i < next[units]; i++)
        gt_add_binary(&l->builder, GT_OP_MULTIPLY, factors[i][0], factors[i][1]);
    gt_arena_drop(arena, factors);
}

static gt_status lower(gt_arena *arena, void *context, gt_error *err) {
    lowering *l = context;
    gt_graph *g = l->builder.graph;
    const gt_block *weights = &g->blocks[l->dense->weights];
    const gt_block *biases = l->dense->bias == GT_NO_BLOCK ? NULL : &g->blocks[l->dense->bias];
    /* With one unit, a list would save nothing, and the compiler would expand it. */
    if (l->dense->inputs >= GT_SHORTEST_DOT && l->dense->units > 1 && is_whole(g, weights) &&
        (!biases || (biases->size == l->dense->units && is_whole(g, biases)))) {
        add_dots(l, weights, biases);
        return l->builder.status;
    }
    GT_TRY(gt_graph_reserve(g, 2 * (int64_t)weights->count, 0, err));
    gt_node *start = GT_TAKE(arena, gt_node, l->dense->units + 1);
    start[0] = g->count;
    add_products(arena, l, weights, start);

    for (int32_t j = 0; j < l->dense->units; j++) {
        int32_t products = start[j + 1] - start[j];
        gt_node sum = products > 0 ? gt_add_chain(&l->builder, GT_OP_ADD, start[j], products) : GT_NO_NODE;
        gt_node bias = biases ? gt_block_find(g, biases, j) : GT_NO_NODE;
        if (sum == GT_NO_NODE) { /* a unit is always a computed node, so that it can gain terms */
            sum = gt_add_constant(&l->builder, 0);
            bias = bias == GT_NO_NODE ? sum : bias;
        }
        l->units[j] = bias == GT_NO_NODE ? sum : gt_add_binary(&l->builder, GT_OP_ADD, sum, bias);
    }
    return l->builder.status;
}

gt_status gt_lower_dense(gt_graph *g, const gt_dense *dense, const gt_node *sources, gt_node *units,
                         gt_error *err) {
    lowering l = {.builder = gt_build(g, err), .dense = dense, .sources = sources};
    l.units = units;
    l.builder.status = gt_with_arena(lower, &l, err);
    return gt_build_finish(&l.builder);
}

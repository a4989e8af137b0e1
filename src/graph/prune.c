#include <math.h>
#include <string.h>

#include "base/sort.h"
#include "graph/block.h"
#include "graph/edit.h"
#include "graph/walk.h"

enum {
    READ = 1,
    ENDS_SUM = 2, /* read twice or by something other than an add, so not the inside of a sum */
    PINNED = 4    /* an output or a layer's unit */
};

typedef struct {
    gt_graph *graph;
    const int32_t *chosen; /* parameters, or blocks */
    int32_t count, removed;
    double fraction;
    uint8_t *marks;
    gt_node *stand_in; /* for a removed node, what its readers read now */
    gt_node zero;
} pruning;

static void mark_readers(const gt_graph *g, uint8_t *marks) {
    for (gt_node node = 0; node < g->count; node++)
        for (int which = 0; which < gt_arity_of(g, node); which++) {
            uint8_t *mark = &marks[gt_operand(g, node, which)];
            *mark |= (*mark & READ) || gt_op_of(g, node) != GT_OP_ADD ? READ | ENDS_SUM : READ;
        }
    for (int32_t i = 0; i < g->outputs.count; i++)
        marks[g->outputs.at[i]] |= PINNED;
    for (const gt_block *block = g->blocks; block < g->blocks + g->block_count; block++)
        for (int32_t entry = 0; block->kind == GT_BLOCK_UNITS && entry < block->count; entry++)
            if (gt_block_node(g, block, entry) != GT_NO_NODE)
                marks[gt_block_node(g, block, entry)] |= PINNED;
}

static void remove_node(pruning *p, gt_node node, gt_node stand_in) {
    p->graph->op[node] = GT_OP_REMOVED;
    p->graph->first[node] = GT_NO_NODE;
    p->stand_in[node] = stand_in;
}

static void make_sum(gt_graph *g, gt_node node, gt_node a, gt_node b) {
    g->op[node] = GT_OP_ADD;
    g->first[node] = a;
    g->second[node] = b;
}

static bool is_inside_sum(const pruning *p, gt_node node) {
    return gt_op_of(p->graph, node) == GT_OP_ADD && p->marks[node] == READ;
}

static void simplify(pruning *p, gt_node node) {
    gt_graph *g = p->graph;
    bool lost = false;
    for (int which = 0; which < gt_arity_of(g, node); which++) {
        gt_node *operand = gt_operand_place(g, node, which);
        if (gt_op_of(g, *operand) == GT_OP_REMOVED)
            *operand = p->stand_in[*operand];
        lost |= *operand == p->zero;
    }
    gt_op op = gt_op_of(g, node);
    if (!lost || (op != GT_OP_ADD && op != GT_OP_MULTIPLY && op != GT_OP_SCALE))
        return;
    gt_node rest = op != GT_OP_ADD ? p->zero : g->first[node] == p->zero ? g->second[node] : g->first[node];
    if (op == GT_OP_ADD ? is_inside_sum(p, node) : !(p->marks[node] & PINNED)) {
        remove_node(p, node, rest);
    } else if (rest != p->zero && is_inside_sum(p, rest)) {
        make_sum(g, node, g->first[rest], g->second[rest]);
        remove_node(p, rest, node);
    } else {
        make_sum(g, node, rest, p->zero);
    }
}

static gt_status prune(gt_arena *arena, void *context, gt_error *err) {
    pruning *p = context;
    gt_graph *g = p->graph;
    for (int32_t i = 0; i < p->count; i++)
        if (!gt_is_parameter(g, p->chosen[i]))
            return GT_FAIL(err, GT_EINVAL, "node %d (%s) is not a parameter", p->chosen[i] + 1,
                           gt_op_names[gt_op_of(g, p->chosen[i])]);
    if (p->count == 0)
        return GT_OK;
    gt_order order = gt_order_all(arena, g);
    p->marks = GT_TAKE(arena, uint8_t, g->count + 1);
    p->stand_in = GT_TAKE(arena, gt_node, g->count + 1);
    gt_builder builder = gt_build(g, err);
    p->zero = gt_add_constant(&builder, 0);
    GT_TRY(gt_build_finish(&builder));

    mark_readers(g, p->marks);
    for (int32_t i = 0; i < p->count; i++) {
        p->removed += gt_op_of(g, p->chosen[i]) != GT_OP_REMOVED;
        remove_node(p, p->chosen[i], p->zero);
    }
    for (int32_t place = 0; place < order.count; place++)
        simplify(p, gt_order_at(&order, place));
    for (int32_t i = 0; i < g->outputs.count; i++)
        if (gt_op_of(g, g->outputs.at[i]) == GT_OP_REMOVED)
            g->outputs.at[i] = p->zero;
    g->unordered = true;
    g->revision++;
    return GT_OK;
}

gt_status gt_prune(gt_graph *g, const gt_node *parameters, int32_t count, int32_t *removed, gt_error *err) {
    pruning p = {.graph = g, .chosen = parameters, .count = count};
    GT_TRY(gt_with_arena(prune, &p, err));
    *removed = p.removed;
    return GT_OK;
}

static gt_status prune_smallest(gt_arena *arena, void *context, gt_error *err) {
    pruning *p = context;
    const gt_graph *g = p->graph;
    bool *listed = GT_TAKE(arena, bool, g->count);
    gt_ints nodes = {0}, magnitudes = {0};
    for (int32_t i = 0; i < p->count; i++) {
        const gt_block *block = &g->blocks[p->chosen[i]];
        for (int32_t entry = 0; entry < block->count; entry++) {
            gt_node node = gt_block_node(g, block, entry);
            if (node == GT_NO_NODE || listed[node])
                continue;
            listed[node] = true;
            float magnitude = fabsf(g->values[gt_leaf_number(g, node)]);
            int32_t bits; /* which order as the magnitudes do */
            memcpy(&bits, &magnitude, sizeof bits);
            GT_PUSH(arena, nodes, node);
            GT_PUSH(arena, magnitudes, bits);
        }
    }
    if (nodes.count == 0)
        return GT_OK;
    gt_sort_by(arena, nodes.at, magnitudes.at, nodes.count);
    p->chosen = nodes.at;
    p->count = (int32_t)llround(p->fraction * nodes.count);
    return prune(arena, p, err);
}

gt_status gt_prune_smallest(gt_graph *g, const int32_t *blocks, int32_t count, double fraction,
                            int32_t *removed, gt_error *err) {
    pruning p = {.graph = g, .chosen = blocks, .count = count, .fraction = fraction};
    GT_TRY(gt_with_arena(prune_smallest, &p, err));
    *removed = p.removed;
    return GT_OK;
}

/* Edits that point readers at other nodes: freeze, tie, replace and connect. */
#include "graph/block.h"
#include "graph/edit.h"
#include "graph/walk.h"

typedef struct {
    gt_graph *graph;
    const gt_node *pairs;
    gt_connection *connections;
    int32_t count;
} rewiring;

static gt_status check_parameter(const gt_graph *g, gt_node node, gt_error *err) {
    if (gt_is_parameter(g, node))
        return GT_OK;
    return GT_FAIL(err, GT_EINVAL, "node %d (%s) is not a parameter", node + 1,
                   gt_op_names[gt_op_of(g, node)]);
}

gt_status gt_set_frozen(gt_graph *g, const gt_node *nodes, int32_t count, const int32_t *blocks,
                        int32_t block_count, bool frozen, gt_error *err) {
    for (int32_t i = 0; i < count; i++)
        GT_TRY(check_parameter(g, nodes[i], err));
    uint8_t role = frozen ? GT_FROZEN : GT_TRAINABLE;
    for (int32_t i = 0; i < count; i++)
        g->roles[gt_leaf_number(g, nodes[i])] = role;
    for (int32_t i = 0; i < block_count; i++)
        for (int32_t entry = 0; entry < g->blocks[blocks[i]].count; entry++) {
            gt_node node = gt_block_node(g, &g->blocks[blocks[i]], entry);
            if (node != GT_NO_NODE)
                g->roles[gt_leaf_number(g, node)] = role;
        }
    g->revision++;
    return GT_OK;
}

gt_status gt_tie(gt_graph *g, const gt_node *pairs, int32_t count, gt_error *err) {
    for (int32_t i = 0; i < 2 * count; i++)
        GT_TRY(check_parameter(g, pairs[i], err));
    for (int32_t i = 0; i < 2 * count; i += 2) {
        gt_node kept = gt_resolve(g, pairs[i]), tied = gt_resolve(g, pairs[i + 1]);
        if (kept != tied) {
            g->op[tied] = GT_OP_REMOVED;
            g->first[tied] = kept;
            g->unordered |= kept > tied;
        }
    }
    /* Shortens chains of ties, so that each is followed once. */
    for (gt_node node = 0; node < g->count; node++)
        for (gt_node end = gt_resolve(g, node), at = node, next; at != end && at != GT_NO_NODE; at = next) {
            next = g->first[at];
            g->first[at] = end;
        }
    for (gt_node node = 0; node < g->count; node++)
        for (int which = 0; which < gt_arity_of(g, node); which++)
            *gt_operand_place(g, node, which) = gt_resolve(g, gt_operand(g, node, which));
    for (int32_t i = 0; i < g->outputs.count; i++)
        g->outputs.at[i] = gt_resolve(g, g->outputs.at[i]);
    g->revision++;
    return GT_OK;
}

/* Edits are tried on a copy, which takes the graph's place only once it is known to be sound. */
static gt_status edit_copy(gt_arena_work *edit, gt_graph *g, rewiring *job, gt_error *err) {
    gt_graph copy = {0};
    GT_TRY(gt_graph_copy(g, &copy, err));
    job->graph = &copy;
    gt_status status = gt_with_arena(edit, job, err);
    if (status == GT_OK) {
        gt_graph edited = copy;
        edited.revision = g->revision + 1;
        copy = *g;
        *g = edited;
    }
    gt_graph_free(&copy);
    return status;
}

static gt_status check_no_cycle(gt_arena *arena, gt_graph *g, gt_error *err) {
    g->unordered = true;
    gt_node node = gt_order_all(arena, g).cycle;
    return node == GT_NO_NODE ? GT_OK
                              : GT_FAIL(err, GT_EINVAL, "this would make a cycle through node %d", node + 1);
}

/* For each node, a bit for each operand that stays because its replacement is computed from it. */
static uint8_t *find_exempt_operands(gt_arena *arena, const rewiring *job) {
    const gt_graph *g = job->graph;
    gt_order order = gt_order_all(arena, g);
    int32_t *rank = GT_TAKE(arena, int32_t, g->count),
            *seen_in = gt_arena_filled(arena, (size_t)g->count, -1);
    for (int32_t place = 0; place < order.count; place++)
        rank[gt_order_at(&order, place)] = place;
    uint8_t *exempt = GT_TAKE(arena, uint8_t, g->count);
    gt_ints pending = {0};
    for (int32_t i = 0; i < 2 * job->count; i += 2) {
        gt_node old = job->pairs[i];
        GT_PUSH(arena, pending, job->pairs[i + 1]);
        while (pending.count > 0) {
            gt_node node = pending.at[--pending.count];
            if (seen_in[node] == i || rank[node] <= rank[old])
                continue;
            seen_in[node] = i;
            for (int which = 0; which < gt_arity_of(g, node); which++) {
                exempt[node] |= (uint8_t)((gt_operand(g, node, which) == old) << which);
                GT_PUSH(arena, pending, gt_operand(g, node, which));
            }
        }
    }
    return exempt;
}

static gt_status redirect_block(gt_arena *arena, gt_graph *g, int32_t number, const gt_node *replacement,
                                gt_error *err) {
    const gt_block *block = &g->blocks[number];
    gt_block redirected = *block, copy;
    redirected.nodes = GT_TAKE(arena, gt_node, block->count);
    for (int32_t entry = 0; entry < block->count; entry++) {
        gt_node node = gt_block_node(g, block, entry);
        redirected.nodes[entry] =
            node != GT_NO_NODE && replacement[node] != GT_NO_NODE ? replacement[node] : node;
    }
    GT_TRY(gt_block_copy(&redirected, &copy, err));
    gt_block_replace(g, number, &copy);
    return GT_OK;
}

static gt_status replace(gt_arena *arena, void *context, gt_error *err) {
    rewiring *job = context;
    gt_graph *g = job->graph;
    gt_node *replacement = gt_arena_filled(arena, (size_t)g->count, GT_NO_NODE);
    for (int32_t i = 0; i < 2 * job->count; i += 2) {
        gt_node old = job->pairs[i];
        if (replacement[old] != GT_NO_NODE && replacement[old] != job->pairs[i + 1])
            return GT_FAIL(err, GT_EINVAL, "node %d is given two replacements", old + 1);
        replacement[old] = job->pairs[i + 1];
    }
    const uint8_t *exempt = find_exempt_operands(arena, job);
    for (gt_node node = 0; node < g->count; node++)
        for (int which = 0; which < gt_arity_of(g, node); which++) {
            gt_node *operand = gt_operand_place(g, node, which);
            if (replacement[*operand] != GT_NO_NODE && !(exempt[node] >> which & 1))
                *operand = replacement[*operand];
        }
    for (int32_t i = 0; i < g->outputs.count; i++)
        if (replacement[g->outputs.at[i]] != GT_NO_NODE)
            g->outputs.at[i] = replacement[g->outputs.at[i]];
    for (int32_t i = 0; i < g->block_count; i++)
        if (g->blocks[i].kind == GT_BLOCK_SOURCES)
            GT_TRY(redirect_block(arena, g, i, replacement, err));
    return check_no_cycle(arena, g, err);
}

gt_status gt_replace(gt_graph *g, const gt_node *pairs, int32_t count, gt_error *err) {
    return edit_copy(replace, g, &(rewiring){.pairs = pairs, .count = count}, err);
}

static gt_status connect(gt_arena *arena, void *context, gt_error *err) {
    rewiring *job = context;
    gt_graph *g = job->graph;
    gt_builder builder = gt_build(g, err);
    for (gt_connection *c = job->connections; c < job->connections + job->count; c++) {
        if (gt_arity_of(g, c->target) == 0)
            return GT_FAIL(
                err, GT_EINVAL,
                "the target, node %d (%s), is not computed from other nodes, so it cannot gain a term",
                c->target + 1, gt_op_names[gt_op_of(g, c->target)]);
        if (c->parameter == GT_NO_NODE)
            c->parameter = gt_add_value(&builder, c->weight, GT_TRAINABLE);
        gt_node operands[3] = {0};
        for (int which = 0; which < gt_arity_of(g, c->target); which++)
            operands[which] = gt_operand(g, c->target, which);
        gt_node former = gt_add_op(&builder, gt_op_of(g, c->target), operands);
        gt_node term = gt_add_binary(&builder, GT_OP_MULTIPLY, c->source, c->parameter);
        GT_TRY(builder.status);
        g->op[c->target] = GT_OP_ADD;
        g->first[c->target] = former;
        g->second[c->target] = term;
    }
    return check_no_cycle(arena, g, err);
}

gt_status gt_connect(gt_graph *g, gt_connection *connections, int32_t count, gt_error *err) {
    gt_status status = edit_copy(connect, g, &(rewiring){.connections = connections, .count = count}, err);
    for (int32_t i = 0; status != GT_OK && i < count; i++)
        if (connections[i].parameter >= g->count)
            connections[i].parameter = GT_NO_NODE;
    return status;
}

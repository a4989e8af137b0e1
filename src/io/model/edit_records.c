#include "io/model/edit_records.h"

#include "graph/block.h"
#include "graph/repeat.h"
#include "graph/walk.h"

gt_bytes gt_pack_edit_records(gt_arena *arena, const gt_graph *g) {
    if (g->derivatives.count == 0 && g->indirect_uses.count == 0)
        return (gt_bytes){0};
    gt_varint_writer *out = gt_varint_writer_new(arena, true);
    gt_derivative last = {0};
    gt_put_varint(out, (uint64_t)g->derivatives.count);
    for (int32_t i = 0; i < g->derivatives.count; i++) {
        gt_put_difference(out, &last.node, g->derivatives.at[i].node);
        gt_put_difference(out, &last.of, g->derivatives.at[i].of);
        gt_put_difference(out, &last.by, g->derivatives.at[i].by);
    }
    gt_put_varint(out, (uint64_t)g->derivative_terms.count);
    for (int32_t i = 0, last_term = 0; i < g->derivative_terms.count; i++)
        gt_put_difference(out, &last_term, g->derivative_terms.at[i]);
    gt_indirect_use last_use = {0};
    gt_put_varint(out, (uint64_t)g->indirect_uses.count);
    for (int32_t i = 0; i < g->indirect_uses.count; i++) {
        gt_put_difference(out, &last_use.parameter, g->indirect_uses.at[i].parameter);
        gt_put_difference(out, &last_use.reader, g->indirect_uses.at[i].reader);
        gt_put_difference(out, &last_use.which, g->indirect_uses.at[i].which);
    }
    gt_varint_writer_flush(out, true);
    return out->packed;
}

typedef struct {
    const gt_raw_tensor *packed;
    gt_graph *graph;
    gt_varint_reader *in;
    bool *derived; /* by node: listed as a derivative or a term */
    gt_error *err;
} unpacking;

static gt_status damaged(const unpacking *u, const char *what) {
    return GT_FAIL(u->err, GT_EIO, "the file is damaged: its list of %s does not fit the graph", what);
}

/* Edits expand the graph, so their records come before any dot. */
static gt_node end_of_edited(const gt_graph *g) {
    return GT_MIN(g->runs.count > 0 ? g->runs.at[0].node : g->count, gt_start_of_repeats(g));
}

static bool get_node(const unpacking *u, gt_node least, gt_node *node) {
    return gt_get_difference(u->in, least, end_of_edited(u->graph), node) &&
           (*node == GT_NO_NODE || gt_op_of(u->graph, *node) != GT_OP_REMOVED);
}

/* Whether a formula may be written over the node, which no other entry has claimed. */
static bool claim(const unpacking *u, gt_node node) {
    const gt_graph *g = u->graph;
    gt_op op = gt_op_of(g, node);
    bool is_free = !u->derived[node];
    u->derived[node] = true;
    return is_free && (gt_op_arity[op] > 0 || (op == GT_OP_CONST && !gt_is_parameter(g, node)) ||
                       gt_resolve(g, node) == GT_NO_NODE);
}

static gt_status get_derivatives(const unpacking *u) {
    gt_graph *g = u->graph;
    gt_derivative d = {0};
    for (uint64_t left = gt_get_varint(u->in); left > 0; left--) {
        if (!get_node(u, 0, &d.node) || !get_node(u, 0, &d.of) || !get_node(u, GT_NO_NODE, &d.by) ||
            !claim(u, d.node))
            return damaged(u, "derivatives");
        GT_TRY(GT_RESERVE_ITEMS(g->derivatives, (int64_t)g->derivatives.count + 1, u->err));
        g->derivatives.at[g->derivatives.count++] = d;
    }
    gt_node term = 0;
    for (uint64_t left = gt_get_varint(u->in); left > 0; left--) {
        if (!gt_get_difference(u->in, 0, end_of_edited(g), &term) || !claim(u, term))
            return damaged(u, "derivatives' terms");
        GT_TRY(GT_RESERVE_ITEMS(g->derivative_terms, (int64_t)g->derivative_terms.count + 1, u->err));
        g->derivative_terms.at[g->derivative_terms.count++] = term;
    }
    return GT_OK;
}

static gt_status get_indirect_uses(const unpacking *u) {
    gt_graph *g = u->graph;
    gt_indirect_use use = {0};
    for (uint64_t left = gt_get_varint(u->in); left > 0; left--) {
        if (!get_node(u, 0, &use.parameter) || !gt_is_parameter(g, use.parameter) ||
            !get_node(u, 0, &use.reader) || u->derived[use.reader] ||
            !gt_get_difference(u->in, 0, gt_arity_of(g, use.reader), &use.which))
            return damaged(u, "replaced parameters");
        GT_TRY(GT_RESERVE_ITEMS(g->indirect_uses, (int64_t)g->indirect_uses.count + 1, u->err));
        g->indirect_uses.at[g->indirect_uses.count++] = use;
    }
    return GT_OK;
}

/* A block of parameters may name a removed node, which must then stay removed. */
static bool takes_a_parameter(const unpacking *u) {
    const gt_graph *g = u->graph;
    for (const gt_block *block = g->blocks; block < g->blocks + g->block_count; block++)
        for (int32_t entry = 0; block->kind == GT_BLOCK_PARAMETERS && entry < block->count; entry++)
            if (gt_block_id(block, entry) != GT_NO_NODE &&
                (u->derived[gt_block_id(block, entry)] || (gt_block_node(g, block, entry) != GT_NO_NODE &&
                                                           u->derived[gt_block_node(g, block, entry)])))
                return true;
    return false;
}

static gt_status unpack(gt_arena *arena, void *context, gt_error *err) {
    unpacking *u = context;
    const gt_graph *g = u->graph;
    u->err = err;
    if (gt_raw_bytes(u->packed) > INT32_MAX)
        return damaged(u, "derivatives");
    u->in = gt_varint_reader_new(arena, u->packed->data, (uint32_t)gt_raw_bytes(u->packed));
    u->derived = GT_TAKE(arena, bool, g->count);
    GT_TRY(get_derivatives(u));
    GT_TRY(get_indirect_uses(u));
    bool is_sound = gt_varint_reader_is_done(u->in) && !takes_a_parameter(u) &&
                    gt_order_with_derivatives(arena, g, gt_differentiated(arena, g)).cycle == GT_NO_NODE;
    return is_sound ? GT_OK : damaged(u, "derivatives");
}

gt_status gt_unpack_edit_records(const gt_raw_tensor *packed, gt_graph *g, gt_error *err) {
    return gt_with_arena(unpack, &(unpacking){.packed = packed, .graph = g}, err);
}

gt_bytes gt_pack_reuses(gt_arena *arena, const gt_graph *g) {
    if (g->reuses.count == 0)
        return (gt_bytes){0};
    gt_varint_writer *out = gt_varint_writer_new(arena, true);
    for (gt_node node = 0; node < g->count; node++)
        gt_put_varint(out, (uint64_t)gt_reuses_of(g, node));
    gt_varint_writer_flush(out, true);
    return out->packed;
}

static gt_status unpack_reuses(gt_arena *arena, void *context, gt_error *err) {
    unpacking *u = context;
    gt_graph *g = u->graph;
    u->err = err;
    if (gt_raw_bytes(u->packed) > INT32_MAX)
        return damaged(u, "reused ids");
    u->in = gt_varint_reader_new(arena, u->packed->data, (uint32_t)gt_raw_bytes(u->packed));
    GT_TRY(GT_RESERVE_ITEMS(g->reuses, g->count, err));
    while (g->reuses.count < g->count) {
        uint64_t count = gt_get_varint(u->in);
        if (count > GT_MAX_NODES)
            return damaged(u, "reused ids");
        g->reuses.at[g->reuses.count++] = (int32_t)count;
    }
    return gt_varint_reader_is_done(u->in) ? GT_OK : damaged(u, "reused ids");
}

gt_status gt_unpack_reuses(const gt_raw_tensor *packed, gt_graph *g, gt_error *err) {
    return gt_with_arena(unpack_reuses, &(unpacking){.packed = packed, .graph = g}, err);
}

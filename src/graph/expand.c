#include "graph/expand.h"

#include "graph/block.h"
#include "graph/slot_pages.h"
#include "graph/unroll.h"

/* The graph is cut back to `start` and written anew. */
typedef struct {
    gt_arena *arena;
    gt_builder builder;
    gt_graph old; /* borrowed; its three arrays by node begin at `start` */
    gt_node start;
    int32_t first_run;
    const bool *stays;
    gt_node *moved; /* by old node from `start` on; for a list, GT_NO_NODE until a dot that stays reads it */
    gt_ints members;
} expansion;

static gt_node moved(const expansion *e, gt_node node) {
    return node < e->start ? node : e->moved[node - e->start];
}

static bool was_dot(const expansion *e, gt_node node) {
    return e->old.op[node - e->start] == GT_OP_DOT; /* and not removed since */
}

static const gt_node_list *list_of(const expansion *e, gt_node dot, int which) {
    gt_node list = (which ? e->old.second : e->old.first)[dot - e->start];
    return &e->old.lists.at[list < e->start ? e->builder.graph->first[list] : e->old.first[list - e->start]];
}

/* There is room for it. */
static gt_node append(gt_graph *g, gt_op op, gt_node first, gt_node second) {
    g->op[g->count] = (uint8_t)op;
    g->first[g->count] = first;
    g->second[g->count] = second;
    return g->count++;
}

static gt_node append_removed(gt_graph *g) {
    return append(g, GT_OP_REMOVED, GT_NO_NODE, 0);
}

/* These are neither dots nor lists, and may read one another in any order. */
static void copy_nodes(expansion *e, gt_node first, gt_node end) {
    gt_graph *g = e->builder.graph;
    for (gt_node node = first; node < end; node++)
        e->moved[node - e->start] = g->count + node - first;
    for (int32_t i = first - e->start; i < end - e->start; i++) {
        gt_node node = append(g, (gt_op)e->old.op[i], gt_leaf_number(&e->old, i), e->old.second[i]);
        for (int which = 0; which < gt_arity_of(g, node) + (gt_op_of(g, node) == GT_OP_REMOVED); which++)
            *gt_operand_place(g, node, which) = moved(e, gt_operand(g, node, which));
        if (gt_op_of(g, node) == GT_OP_INPUT || gt_op_of(g, node) == GT_OP_TARGET)
            (gt_op_of(g, node) == GT_OP_INPUT ? g->inputs : g->targets).at[gt_leaf_number(g, node)] = node;
    }
}

static void write_products(const expansion *e, gt_node dot, int32_t length) {
    gt_graph *g = e->builder.graph;
    const gt_node_list *a = list_of(e, dot, 0), *b = list_of(e, dot, 1);
    for (int32_t k = 0; k < length; k++)
        append(g, GT_OP_MULTIPLY, moved(e, gt_list_member(&e->old, a, k)),
               moved(e, gt_list_member(&e->old, b, k)));
}

static void write_expanded(expansion *e, const gt_dot_run *run) {
    gt_graph *g = e->builder.graph;
    gt_node product = g->count;
    for (int32_t unit = 0; unit < run->units; unit++)
        if (was_dot(e, gt_dot_of_run(run, unit)))
            write_products(e, gt_dot_of_run(run, unit), run->length);
        else
            for (int32_t k = 0; k < run->length; k++)
                append_removed(g);
    for (int32_t unit = 0; unit < run->units; unit++) {
        gt_node dot = gt_dot_of_run(run, unit), sum = product++;
        for (int32_t k = 1; k < run->length; k++, product++)
            sum = was_dot(e, dot) ? append(g, GT_OP_ADD, sum, product) : append_removed(g);
        e->moved[dot - e->start] = sum;
        copy_nodes(e, dot + 1, dot + 1 + run->has_bias);
    }
}

static gt_node copy_list(expansion *e, const gt_node_list *list) {
    gt_node *copy = &e->moved[list->node - e->start];
    if (*copy != GT_NO_NODE)
        return *copy;
    gt_extend_with_zeros(e->arena, &e->members, list->count);
    for (int32_t k = 0; k < list->count; k++)
        e->members.at[k] = moved(e, gt_list_member(&e->old, list, k));
    return *copy = gt_append_list(&e->builder, (gt_sequence){e->members.at, .count = list->count});
}

static void write_stored(expansion *e, const gt_dot_run *run) {
    gt_graph *g = e->builder.graph;
    for (int32_t unit = 0; unit < run->units; unit++)
        for (int which = 0; which < 2 && was_dot(e, gt_dot_of_run(run, unit)); which++)
            copy_list(e, list_of(e, gt_dot_of_run(run, unit), which));
    gt_begin_dots(&e->builder, run->units, run->length, run->has_bias);
    if (e->builder.status == GT_OK)
        g->runs.at[g->runs.count - 1].first_block = run->first_block;
    for (int32_t unit = 0; e->builder.status == GT_OK && unit < run->units; unit++) {
        gt_node dot = gt_dot_of_run(run, unit);
        e->moved[dot - e->start] = was_dot(e, dot) ? append(g, GT_OP_DOT, moved(e, list_of(e, dot, 0)->node),
                                                            moved(e, list_of(e, dot, 1)->node))
                                                   : append_removed(g);
        copy_nodes(e, dot + 1, dot + 1 + run->has_bias);
    }
}

static void move_all(const expansion *e, gt_node *nodes, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        nodes[i] = moved(e, nodes[i]);
}

/* What edits have recorded comes before all dots. */
static void move_references(const expansion *e, int32_t first_block) {
    gt_graph *g = e->builder.graph;
    move_all(e, g->outputs.at, g->outputs.count);
    for (gt_block *block = g->blocks + first_block; block < g->blocks + g->block_count; block++)
        if (block->nodes)
            move_all(e, block->nodes, block->count);
        else if (block->count > 0)
            block->first = moved(e, block->first);
}

static gt_status refuse(const gt_graph *g, gt_error *err) {
    return GT_FAIL(err, GT_ENOMEM,
                   "this needs each of the graph's %lld nodes stored by itself; the limit is %d",
                   (long long)gt_id_count(g), GT_MAX_NODES);
}

gt_status gt_check_expandable(const gt_graph *g, gt_id first, gt_error *err) {
    return gt_id_count(g) - first > GT_MAX_NODES ? refuse(g, err) : GT_OK;
}

/* All that can fail before the graph changes. Consecutive nodes stay so only if their ids are. */
static gt_status make_room(const expansion *e, int32_t first_block, gt_error *err) {
    gt_graph *g = e->builder.graph;
    int64_t growth = 0;
    for (int32_t i = e->first_run; i < g->runs.count; i++) {
        const gt_dot_run *run = &g->runs.at[i];
        growth += e->stays && e->stays[i] ? 0 : 2 * (int64_t)run->units * (run->length - 1);
    }
    if (growth > GT_MAX_NODES - g->count)
        return refuse(g, err);
    GT_TRY(gt_graph_reserve(g, growth, 0, err));
    for (int32_t number = first_block; number < g->block_count; number++) {
        const gt_block *block = &g->blocks[number];
        gt_node last = block->first + block->count - 1;
        if (!block->nodes && block->count > 0 &&
            gt_id_of(g, last) - gt_id_of(g, block->first) != last - block->first)
            GT_TRY(gt_block_spell_out(g, number, err));
    }
    return GT_OK;
}

static void *keep(gt_arena *arena, const void *items, int32_t count, size_t size) {
    return memcpy(gt_arena_take(arena, (size_t)count, size), items, (size_t)count * size);
}

static gt_status expand(gt_arena *arena, void *context, gt_error *err) {
    expansion *e = context;
    gt_graph *g = e->builder.graph;
    int32_t count = g->count - e->start,
            first_block = GT_MIN(g->runs.at[e->first_run].first_block, g->block_count);
    e->arena = arena;
    if (!e->old.op)
        gt_spell_out_slots(g, e->start);
    GT_TRY(make_room(e, first_block, err));
    e->moved = gt_arena_filled(arena, (size_t)count, GT_NO_NODE);
    if (!e->old.op) { /* in place, where no list or run is written */
        e->old = *g;
        e->old.slot_pages.count = 0;
        e->old.op = keep(arena, g->op + e->start, count, sizeof *g->op);
        e->old.first = keep(arena, g->first + e->start, count, sizeof *g->first);
        e->old.second = keep(arena, g->second + e->start, count, sizeof *g->second);
    }
    if (g->indexed_count > e->start)
        gt_drop_index(g);
    gt_truncate_nodes(g, e->start);
    g->members.count = g->lists.count > 0 ? g->members.count : 0;

    gt_node next = e->start;
    for (int32_t i = e->first_run; i < e->old.runs.count; i++) {
        const gt_dot_run *run = &e->old.runs.at[i];
        copy_nodes(e, next, run->node);
        (e->stays && e->stays[i] ? write_stored : write_expanded)(e, run);
        GT_TRY(e->builder.status);
        next = gt_end_of_run(run);
    }
    copy_nodes(e, next, e->old.count);
    move_references(e, first_block);
    return GT_OK;
}

gt_status gt_expand(gt_graph *g, gt_node first, gt_error *err) {
    if (!gt_has_dots_from(g, first))
        return GT_OK;
    expansion e = {.builder = gt_build(g, err), .first_run = g->runs.count};
    while (e.first_run > 0 && g->runs.at[e.first_run - 1].node >= first)
        e.first_run--;
    e.start = g->runs.at[e.first_run].node;
    return gt_with_arena(expand, &e, err);
}

gt_status gt_expand_copy(const gt_graph *g, const bool *stays, gt_graph *copy, gt_error *err) {
    if (g->repeats.count > 0) {
        GT_TRY(gt_check_expandable(g, 0, err));
        GT_TRY(gt_unroll_copy(g, copy, err));
        return gt_expand(copy, 0, err);
    }
    GT_TRY(gt_graph_copy(g, copy, err));
    expansion e = {.builder = gt_build(copy, err), .old = *g, .stays = stays};
    return g->runs.count > 0 ? gt_with_arena(expand, &e, err) : GT_OK;
}

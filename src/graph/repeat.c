/* Adds repeats to a graph, and nodes for their results. */
#include "graph/repeat.h"

#include <stdlib.h>

#include "base/sort.h"
#include "graph/block.h"
#include "graph/dots.h"

enum { PAGE = 1024 }; /* of result nodes */

static int32_t count_pages(const gt_repeat *r) {
    return r->count * gt_result_count(r) / PAGE + 1;
}

static void free_repeat(gt_repeat *r) {
    for (int32_t page = 0; r->result_nodes && page < count_pages(r); page++)
        free(r->result_nodes[page]);
    void *owned[] = {r->names, r->result_ids, r->own_runs, r->own_results, r->result_nodes};
    for (size_t i = 0; i < GT_LENGTH(owned); i++)
        free(owned[i]);
}

void gt_truncate_repeats(gt_graph *g, gt_node count) {
    if (!gt_has_repeats_from(g, count))
        return;
    while (gt_has_repeats_from(g, count))
        free_repeat(&g->repeats.at[--g->repeats.count]);
    for (gt_repeat *r = g->repeats.at; r < g->repeats.at + g->repeats.count; r++)
        r->parent = r->parent < g->repeats.count ? r->parent : GT_NO_REPEAT;
}

static void *duplicate(const void *items, int64_t count, size_t size, gt_error *err) {
    void *copy = gt_allocate((size_t)count, size, err);
    return copy && count > 0 ? memcpy(copy, items, (size_t)count * size) : copy;
}

/* The graph gets a copy of its arrays. */
static gt_status append_repeat(gt_graph *g, gt_repeat r, gt_error *err) {
    GT_TRY(GT_RESERVE_ITEMS(g->repeats, (int64_t)g->repeats.count + 1, err));
    r.names = duplicate(r.names, gt_name_count(&r), sizeof *r.names, err);
    r.result_ids = duplicate(r.result_ids, gt_result_count(&r), sizeof *r.result_ids, err);
    r.own_runs = duplicate(r.own_runs, r.own_run_count + 1, sizeof *r.own_runs, err);
    r.own_results = duplicate(r.own_results, r.own_result_count, sizeof *r.own_results, err);
    r.result_nodes = NULL;
    r.result_pages = 0;
    if (!r.names || !r.result_ids || !r.own_runs || !r.own_results) {
        free_repeat(&r);
        return GT_ENOMEM;
    }
    g->repeats.at[g->repeats.count++] = r;
    return GT_OK;
}

gt_status gt_copy_repeats(const gt_graph *g, gt_graph *copy, gt_error *err) {
    for (int32_t number = 0; number < g->repeats.count; number++)
        GT_TRY(append_repeat(copy, g->repeats.at[number], err));
    return GT_OK;
}

size_t gt_repeat_bytes(const gt_graph *g) {
    size_t bytes = (size_t)g->repeats.capacity * sizeof(gt_repeat);
    for (const gt_repeat *r = g->repeats.at; r < g->repeats.at + g->repeats.count; r++)
        bytes += (size_t)(gt_name_count(r) + gt_result_count(r)) * sizeof(gt_id) +
                 (size_t)r->own_run_count * sizeof(gt_own_run) +
                 (size_t)r->own_result_count * sizeof(gt_own_result) +
                 (r->result_nodes ? (size_t)count_pages(r) * sizeof(gt_node *) : 0) +
                 (size_t)r->result_pages * PAGE * sizeof(gt_node);
    return bytes;
}

gt_node *gt_find_last_sources(gt_arena *arena, const gt_graph *g, gt_node first, gt_node end) {
    gt_node *last = GT_TAKE(arena, gt_node, end - first);
    for (gt_node node = first; node < end; node++) {
        if (gt_op_of(g, node) != GT_OP_LIST && gt_op_of(g, node) != GT_OP_ENTRY)
            continue;
        gt_node latest = GT_NO_NODE;
        for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++) {
            gt_node source = gt_operand(g, node, which);
            gt_op op = gt_op_of(g, source);
            source = op == GT_OP_CONST                      ? GT_NO_NODE
                     : op == GT_OP_RESULT                   ? g->repeats.at[g->first[source]].end
                     : op == GT_OP_ENTRY && source >= first ? last[source - first]
                                                            : source;
            latest = GT_MAX(latest, source);
        }
        last[node - first] = latest;
    }
    return last;
}

typedef struct {
    gt_graph *graph;
    gt_repeat repeat;
    GT_LIST(gt_own_run) own_runs;
} listing;

/* The own ids from `first` up to `end`. */
static void add_own_run(gt_arena *arena, listing *job, gt_id first, gt_id end) {
    if (end == first)
        return;
    GT_PUSH(arena, job->own_runs, (gt_own_run){first, job->repeat.own_ids});
    job->repeat.own_ids += end - first;
}

/* A node that is not own has one id, and a list has none. The last node of an inner repeat comes after the
 * ids of its copies. */
static void find_own_nodes(gt_arena *arena, listing *job) {
    const gt_graph *g = job->graph;
    gt_repeat *r = &job->repeat;
    const gt_node *last = gt_find_last_sources(arena, g, r->first, r->end);
    gt_id start = r->first_id;
    bool follows_shared = false;
    for (gt_node node = r->first; node < r->end; node++) {
        gt_op op = gt_op_of(g, node);
        bool is_own = op != GT_OP_CONST && gt_is_own(g, node, r->first, last[node - r->first]);
        r->own_nodes += is_own;
        r->streams += op == GT_OP_RANDOM;
        if (!is_own && op != GT_OP_LIST) {
            gt_id id = follows_shared && op != GT_OP_REMOVED ? start : gt_id_of(g, node);
            add_own_run(arena, job, start, id);
            start = id + 1;
        }
        follows_shared = !is_own && op != GT_OP_LIST;
    }
    add_own_run(arena, job, start, r->copies_id);
    r->own_run_count = job->own_runs.count;
    GT_PUSH(arena, job->own_runs, (gt_own_run){r->copies_id, r->own_ids});
    r->own_runs = job->own_runs.at;
}

static void find_results(gt_arena *arena, const gt_graph *g, gt_repeat *r) {
    int32_t count = gt_result_count(r);
    int64_t *places = GT_TAKE(arena, int64_t, count);
    r->result_ids = GT_TAKE(arena, gt_id, count);
    r->own_results = GT_TAKE(arena, gt_own_result, count);
    for (int32_t result = 0; result < count; result++) {
        r->result_ids[result] = gt_id_of_name(g, gt_result_name(r, result));
        places[result] = gt_own_place(r, r->result_ids[result]);
    }
    const int32_t *order = gt_order_by_wide(arena, places, count);
    for (const int32_t *result = order; result < order + count; result++)
        if (places[*result] >= 0)
            r->own_results[r->own_result_count++] = (gt_own_result){places[*result], *result};
}

static bool are_even(const gt_repeat *r) {
    const gt_value_name *items = r->names + r->state_size + gt_result_count(r);
    for (int64_t i = 2 * (int64_t)r->item_size; i < (int64_t)r->count * r->item_size; i++)
        if (items[i] - items[i - r->item_size] != items[i - r->item_size] - items[i - 2 * r->item_size])
            return false;
    return r->count > 2;
}

gt_status gt_refuse_streams(double count, gt_error *err) {
    return GT_FAIL(err, GT_ENOMEM, "the graph would draw %.0f random numbers a row; the limit is %d", count,
                   GT_MAX_NODES);
}

static gt_status check_size(const gt_repeat *r, double streams, gt_error *err) {
    double ids = (double)r->copies_id + (r->count - 1.0) * (double)r->own_ids;
    if (r->depth > GT_DEEPEST_REPEAT)
        return GT_FAIL(err, GT_EINVAL, "large maps and scans may nest at most %d deep", GT_DEEPEST_REPEAT);
    if (ids > GT_MAX_IDS)
        return GT_FAIL(err, GT_ENOMEM, "the graph would have %.0f nodes; the limit is %.0f", ids, GT_MAX_IDS);
    if (streams * r->count > GT_MAX_NODES)
        return gt_refuse_streams(streams * r->count, err);
    if ((double)r->count * gt_result_count(r) > GT_MAX_NODES)
        return GT_FAIL(err, GT_ENOMEM, "the results would have %.0f items; the limit is %d",
                       (double)r->count * gt_result_count(r), GT_MAX_NODES);
    return GT_OK;
}

/* Its last node gets a run without dots, whose id leaves room for the copies. */
static gt_status list_repeat(gt_arena *arena, void *context, gt_error *err) {
    listing *job = context;
    gt_graph *g = job->graph;
    gt_repeat *r = &job->repeat;
    r->first_id = gt_id_of(g, r->first);
    r->copies_id = gt_id_of(g, r->end);
    r->has_even_items = r->has_even_items || are_even(r);
    find_own_nodes(arena, job);
    find_results(arena, g, r);
    int32_t first_inner = g->repeats.count;
    double streams = r->streams;
    for (; first_inner > 0 && g->repeats.at[first_inner - 1].first > r->first; first_inner--) {
        const gt_repeat *inner = &g->repeats.at[first_inner - 1];
        streams += (inner->count - 1.0) * inner->streams;
        r->depth = GT_MAX(r->depth, inner->depth + 1);
        r->own_nodes += (inner->count - 1) * inner->own_nodes;
    }
    GT_TRY(check_size(r, streams, err));
    r->streams = (int32_t)streams;
    for (int32_t number = r->first_block; number < r->end_block; number++)
        r->calls += gt_block_is_of_call(&g->blocks[number]);
    GT_TRY(GT_RESERVE_ITEMS(g->runs, (int64_t)g->runs.count + 1, err));
    GT_TRY(append_repeat(g, *r, err));
    g->runs.at[g->runs.count++] = (gt_dot_run){gt_end_id(r), r->end, .length = 1};
    for (gt_repeat *inner = g->repeats.at + first_inner; inner < g->repeats.at + g->repeats.count - 1;
         inner++)
        inner->parent = inner->parent == GT_NO_REPEAT ? g->repeats.count - 1 : inner->parent;
    return GT_OK;
}

gt_status gt_list_repeat(gt_graph *g, const gt_repeat *shape, gt_error *err) {
    listing job = {g, .repeat = {shape->first, shape->end, shape->count, shape->state_size, shape->item_size,
                                 shape->output_size, shape->first_block, shape->end_block,
                                 shape->has_even_items, shape->names, .parent = GT_NO_REPEAT, .depth = 1}};
    return gt_with_arena(list_repeat, &job, err);
}

static gt_status add_empty_calls(gt_graph *g, const gt_repeat *r, gt_error *err) {
    double count = (r->count - 1.0) * r->calls;
    if (count > GT_MAX_NODES - g->block_count || !gt_host_has_room(2 * count * sizeof(gt_block)))
        return gt_refuse_memory("the list of the layers' calls", count * sizeof(gt_block), err);
    for (int32_t instance = 1; r->calls > 0 && instance < r->count; instance++)
        for (int32_t number = r->first_block; number < r->end_block; number++)
            if (gt_block_is_of_call(&g->blocks[number]))
                GT_TRY(gt_block_add(g, &(gt_block){g->blocks[number].kind, .size = g->blocks[number].size},
                                    err));
    return GT_OK;
}

gt_status gt_add_repeat(gt_graph *g, const gt_repeat *shape, gt_error *err) {
    gt_repeat whole = *shape;
    gt_builder builder = gt_build(g, err);
    whole.end = gt_add_leaf(&builder, GT_OP_REMOVED);
    whole.end_block = g->block_count;
    GT_TRY(builder.status);
    for (int32_t place = 0; place < gt_argument_count(shape); place++) {
        g->op[shape->first + place] = GT_OP_ARGUMENT;
        g->first[shape->first + place] = g->repeats.count;
        g->second[shape->first + place] = place;
    }
    GT_TRY(gt_list_repeat(g, &whole, err));
    const gt_repeat *r = &g->repeats.at[g->repeats.count - 1];
    return add_empty_calls(g, r, err);
}

gt_node gt_find_named_node(const gt_graph *g, gt_value_name name) {
    if (gt_named_repeat(name) == GT_NO_REPEAT)
        return gt_named_index(name);
    gt_node **pages = g->repeats.at[gt_named_repeat(name)].result_nodes;
    const gt_node *page = pages ? pages[gt_named_index(name) / PAGE] : NULL;
    gt_node node = page ? page[gt_named_index(name) % PAGE] : g->count;
    return node < g->count && gt_name_of_node(g, node) == name ? node : GT_NO_NODE;
}

static gt_status note_result_node(gt_graph *g, gt_node node, gt_error *err) {
    gt_repeat *r = &g->repeats.at[g->first[node]];
    gt_node **page = &r->result_nodes[g->second[node] / PAGE];
    if (!*page) {
        if (!(*page = gt_allocate(PAGE, sizeof **page, err)))
            return GT_ENOMEM;
        r->result_pages++;
    }
    (*page)[g->second[node] % PAGE] = node;
    return GT_OK;
}

/* A copy of a graph, and one from a file, start without. */
static gt_status list_result_nodes(gt_graph *g, int32_t number, gt_error *err) {
    gt_repeat *r = &g->repeats.at[number];
    if (!(r->result_nodes = gt_allocate((size_t)count_pages(r), sizeof(gt_node *), err)))
        return GT_ENOMEM;
    for (gt_node node = g->count - 1; node > r->end; node--)
        if (gt_op_of(g, node) == GT_OP_RESULT && g->first[node] == number)
            GT_TRY(note_result_node(g, node, err));
    return GT_OK;
}

gt_node gt_add_named_node(gt_builder *builder, gt_value_name name) {
    gt_graph *g = builder->graph;
    int32_t number = gt_named_repeat(name);
    if (builder->status == GT_OK && number != GT_NO_REPEAT && !g->repeats.at[number].result_nodes)
        builder->status = list_result_nodes(g, number, builder->err);
    gt_node node = builder->status == GT_OK ? gt_find_named_node(g, name) : 0;
    if (node != GT_NO_NODE)
        return node;
    node = gt_add_binary(builder, GT_OP_RESULT, number, gt_named_index(name));
    if (builder->status == GT_OK)
        builder->status = note_result_node(g, node, builder->err);
    return node;
}

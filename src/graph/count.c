#include "graph/count.h"

#include "graph/dots.h"
#include "graph/unroll.h"
#include "graph/walk.h"

typedef struct {
    gt_arena *arena;
    const gt_graph *graph;
    gt_counts counts;
    uint8_t *kinds; /* by list */
    bool *live;     /* by node, until it is counted */
    bool **live_results;
    const gt_node *last_sources;
    gt_graph unrolled;
} counting;

enum { HAS_CONSTS = 1, HAS_OTHERS = 2 };

/* Only unrolling shows that two arguments of an instance are one node, which makes one edge. */
enum { MOST_UNROLLED = 1 << 22 };

/* A square has one edge. Most dots have none, since only one of their lists has parameters. */
static int32_t count_squares(const gt_graph *g, const uint8_t *kinds, gt_node dot) {
    int32_t squares = 0;
    if (kinds[gt_leaf_number(g, gt_operand(g, dot, 0))] & kinds[gt_leaf_number(g, gt_operand(g, dot, 1))])
        for (int32_t k = 0; k < gt_dot_length(g, dot); k++)
            squares += gt_dot_factor(g, dot, k, 0) == gt_dot_factor(g, dot, k, 1);
    return squares;
}

static void count_node(counting *job, gt_node node) {
    const gt_graph *g = job->graph;
    gt_op op = gt_op_of(g, node);
    if (op == GT_OP_DOT) {
        int64_t hidden = 2 * (int64_t)gt_dot_length(g, node) - 1;
        job->counts.nodes += hidden;
        job->counts.edges += 2 * hidden - count_squares(g, job->kinds, node);
    } else if (op != GT_OP_LIST) {
        job->counts.nodes++;
        job->counts.params += gt_is_trainable(g, node);
        job->counts.inputs += op == GT_OP_INPUT;
        for (int which = 0; which < gt_arity_of(g, node); which++)
            job->counts.edges += !gt_repeats_operand(g, node, which);
    }
}

static void mark(counting *job, gt_value_name name) {
    int32_t number = gt_named_repeat(name);
    (number == GT_NO_REPEAT ? job->live : job->live_results[number])[gt_named_index(name)] = true;
}

static void count_instances(counting *job, int32_t number);

/* Those that a body from `owner` on has for itself. The others wait for the end of its instances. */
static void count_range(counting *job, gt_node first, gt_node end, gt_node owner) {
    const gt_graph *g = job->graph;
    int32_t number = g->repeats.count - 1;
    for (gt_node node = end - 1; node >= first; node--) {
        while (number >= 0 && g->repeats.at[number].end > node)
            number--;
        if (number >= 0 && g->repeats.at[number].end == node)
            count_instances(job, number);
        if (!job->live[node] || !gt_is_own(g, node, owner, job->last_sources[node]))
            continue;
        job->live[node] = false;
        count_node(job, node);
        for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++)
            mark(job, gt_name_of_node(g, gt_operand(g, node, which)));
    }
}

/* An instance with the same live results as the one after it counts the same. */
static void count_instances(counting *job, int32_t number) {
    const gt_graph *g = job->graph;
    const gt_repeat *r = &g->repeats.at[number];
    const size_t width = (size_t)gt_result_count(r);
    bool *results = job->live_results[number], *arguments = job->live + r->first;
    if (!memchr(results, true, width * (size_t)r->count))
        return;
    gt_counts each = {0};
    for (int32_t instance = r->count - 1; instance >= 0; instance--) {
        const bool *own = results + (size_t)instance * width;
        if (instance < r->count - 1 && memcmp(own, own + width, width) == 0) {
            job->counts.nodes += each.nodes;
            job->counts.edges += each.edges;
        } else {
            gt_counts before = job->counts;
            memset(arguments, false, (size_t)gt_argument_count(r));
            for (size_t result = 0; result < width; result++)
                if (own[result])
                    mark(job, gt_result_name(r, (int32_t)result));
            count_range(job, r->first, r->end, r->first);
            each = (gt_counts){job->counts.nodes - before.nodes, .edges = job->counts.edges - before.edges};
        }
        for (int32_t place = 0; place < gt_argument_count(r); place++)
            if (arguments[place])
                mark(job, gt_argument_name(g, number, instance, place));
    }
    memset(arguments, false, (size_t)gt_argument_count(r));
    memset(results, false, width * (size_t)r->count);
}

/* Leaves those that are still to count, with all that they depend on. */
static gt_ints count_repeats(counting *job) {
    const gt_graph *g = job->graph;
    job->live = GT_TAKE(job->arena, bool, g->count);
    job->live_results = GT_TAKE(job->arena, bool *, g->repeats.count);
    job->last_sources = gt_find_last_sources(job->arena, g, 0, g->count);
    for (int32_t number = 0; number < g->repeats.count; number++) {
        const gt_repeat *r = &g->repeats.at[number];
        job->live_results[number] = GT_TAKE(job->arena, bool, r->count *gt_result_count(r));
    }
    for (int32_t i = 0; i < g->outputs.count; i++)
        mark(job, gt_name_of_node(g, g->outputs.at[i]));
    count_range(job, gt_start_of_repeats(g), g->count, 0);
    gt_ints rest = {0};
    for (gt_node node = 0; node < g->count; node++)
        if (job->live[node])
            GT_PUSH(job->arena, rest, node);
    return rest;
}

static gt_status count_live(gt_arena *arena, void *context, gt_error *err) {
    counting *job = context;
    if (gt_count_unrolled(job->graph) <= MOST_UNROLLED)
        GT_TRY(gt_without_repeats(&job->graph, &job->unrolled, err));
    const gt_graph *g = job->graph;
    job->arena = arena;
    job->kinds = GT_TAKE(arena, uint8_t, g->lists.count);
    for (int32_t i = 0; i < g->lists.count; i++)
        for (int32_t k = 0; k < (g->lists.at[i].is_weights ? 1 : g->lists.at[i].count); k++)
            job->kinds[i] |=
                gt_op_of(g, gt_list_member(g, &g->lists.at[i], k)) == GT_OP_CONST ? HAS_CONSTS : HAS_OTHERS;
    gt_ints roots =
        g->repeats.count > 0 ? count_repeats(job) : (gt_ints){g->outputs.at, .count = g->outputs.count};
    const bool *live = gt_reached(arena, g, roots.at, roots.count, false);
    for (gt_node node = 0; node < g->count; node++)
        if (live[node])
            count_node(job, node);
    return GT_OK;
}

gt_status gt_graph_count(const gt_graph *g, gt_counts *counts, gt_error *err) {
    counting job = {.graph = g};
    gt_status status = gt_with_arena(count_live, &job, err);
    gt_graph_free(&job.unrolled);
    *counts = job.counts;
    return status;
}

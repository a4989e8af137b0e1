#include "compile/repeats/choose.h"

#include "compile/thresholds.h"
#include "graph/dots.h"
#include "graph/unroll.h"
#include "graph/walk.h"

/* Of one repeat. The counts of reads are for one instance of what is around it. */
typedef struct {
    bool *results_vary;
    int64_t outside_reads; /* by its body, of values that vary */
    int64_t plain_reads;   /* of its results, by nodes that are in no repeat with it */
} facts;

typedef struct {
    gt_arena *arena;
    const gt_graph *graph;
    bool *varies, *is_read; /* by node */
    facts *repeats;
    bool *stays;
} chooser;

static bool name_varies(const chooser *c, gt_value_name name) {
    int32_t number = gt_named_repeat(name), index = gt_named_index(name);
    return number == GT_NO_REPEAT
               ? c->varies[index]
               : c->repeats[number].results_vary[index % gt_result_count(&c->graph->repeats.at[number])];
}

static void survey_range(chooser *c, gt_node first, gt_node end, int32_t owner);

/* An argument is taken to vary if it does in any instance. */
static void survey_repeat(chooser *c, int32_t number) {
    const gt_repeat *r = &c->graph->repeats.at[number];
    bool *arguments = c->varies + r->first, *results = c->repeats[number].results_vary;
    for (int32_t place = 0; place < gt_argument_count(r); place++) {
        arguments[place] = false;
        for (int32_t k = 0; !arguments[place] && k < (place < r->state_size ? 1 : r->count); k++)
            arguments[place] = name_varies(c, gt_argument_name(c->graph, number, k, place));
    }
    for (bool is_settled = false; !is_settled;) {
        c->repeats[number].outside_reads = 0;
        survey_range(c, r->first + gt_argument_count(r), r->end, number);
        is_settled = true;
        for (int32_t result = 0; result < gt_result_count(r); result++) {
            results[result] = name_varies(c, gt_result_name(r, result));
            is_settled &= result >= r->state_size || arguments[result] || !results[result];
        }
        if (!is_settled)
            memset(arguments, true, (size_t)r->state_size);
    }
}

static void survey_range(chooser *c, gt_node first, gt_node end, int32_t owner) {
    const gt_graph *g = c->graph;
    const gt_node body = owner == GT_NO_REPEAT ? 0 : g->repeats.at[owner].first;
    for (gt_node node = first; node < end; node++) {
        gt_op op = gt_op_of(g, node);
        if (op == GT_OP_CONST)
            continue;
        int32_t number = gt_repeat_starting_at(g, node);
        if (number != GT_NO_REPEAT) {
            survey_repeat(c, number);
            node = g->repeats.at[number].end;
            continue;
        }
        bool varies = op == GT_OP_RESULT ? name_varies(c, gt_name_of_node(g, node)) : gt_op_varies(op);
        for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++) {
            gt_node operand = gt_operand(g, node, which);
            gt_node made =
                gt_op_of(g, operand) == GT_OP_RESULT ? g->repeats.at[g->first[operand]].end : operand;
            varies |= c->varies[operand];
            c->is_read[operand] = true;
            if (made < body && c->varies[operand])
                c->repeats[owner].outside_reads++;
        }
        c->varies[node] = varies;
    }
}

/* A row's values are laid side by side for all instances, so weights that differ by instance would no longer
 * be batch-invariant. */
static bool has_varying_ends(const chooser *c, const gt_repeat *r, const facts *known) {
    int64_t varying = 0, invariant = 0;
    for (int32_t place = 0; place < gt_argument_count(r); place++) {
        varying += c->varies[r->first + place];
        invariant += !c->varies[r->first + place] && c->is_read[r->first + place];
    }
    for (const gt_own_result *own = r->own_results; own < r->own_results + r->own_result_count; own++)
        if (own->result >= r->state_size && !known->results_vary[own->result])
            return false;
    return invariant * GT_INVARIANT_ARGUMENT_SHARE <= varying;
}

/* Whether a body without repeats has few terms a level, over all the items of the maps around it. As in the
 * lifter, a chain of adds is one level, and so is one of maxima or minima. */
static bool is_narrow(const chooser *c, const gt_repeat *r) {
    const gt_graph *g = c->graph;
    int32_t *levels = GT_TAKE(c->arena, int32_t, r->end - r->first), depth = 0;
    double terms = 0;
    for (gt_node node = r->first; node < r->end; node++) {
        const gt_op op = gt_op_of(g, node);
        const bool is_chain = op == GT_OP_ADD || op == GT_OP_MAX || op == GT_OP_MIN;
        int32_t *level = &levels[node - r->first];
        for (int which = 0, arity = c->varies[node] ? gt_arity_of(g, node) : 0; which < arity; which++) {
            const gt_node operand = gt_operand(g, node, which);
            const bool joins = op == GT_OP_LIST || (is_chain && gt_op_of(g, operand) == op);
            *level = GT_MAX(*level, operand < r->first ? 0 : levels[operand - r->first] + !joins);
            terms++;
        }
        terms += op == GT_OP_DOT && c->varies[node] ? gt_dot_length(g, node) : 0;
        depth = GT_MAX(depth, *level);
    }
    gt_arena_drop(c->arena, levels);
    while (r->parent != GT_NO_REPEAT) {
        r = &g->repeats.at[r->parent];
        terms *= r->state_size == 0 ? r->count : 1;
    }
    return terms < (double)depth * GT_NARROW_WORK;
}

static bool may_stay(const chooser *c, int32_t number) {
    const gt_repeat *r = &c->graph->repeats.at[number];
    const facts *known = &c->repeats[number];
    if (!has_varying_ends(c, r, known) ||
        (double)r->own_nodes * r->count <= (double)known->plain_reads * GT_NODES_A_PLAIN_READ)
        return false;
    if (r->state_size == 0) /* items that all read the same values may be one matrix product */
        return known->outside_reads <= r->item_size + GT_FEW_OUTSIDE_READS;
    /* The interpreter takes a long, narrow recurrence in one task. */
    return r->count < GT_LONG_NARROW_RUN ||
           (r->own_nodes >= GT_NARROW_BODY && (r->depth > 1 || !is_narrow(c, r)));
}

static void note_plain_read(const chooser *c, gt_value_name name) {
    if (gt_named_repeat(name) != GT_NO_REPEAT)
        c->repeats[gt_named_repeat(name)].plain_reads++;
}

/* A repeat that goes reads its arguments through nodes. */
static bool choose(const chooser *c) {
    const gt_graph *g = c->graph;
    bool any_stays = false;
    for (gt_node node = 0; node < g->count; node++)
        note_plain_read(c, gt_name_of_node(g, node));
    for (int32_t number = g->repeats.count - 1; number >= 0; number--) {
        const gt_repeat *r = &g->repeats.at[number];
        c->stays[number] = (r->parent == GT_NO_REPEAT || c->stays[r->parent]) && may_stay(c, number);
        any_stays |= c->stays[number];
        for (int32_t k = 0; !c->stays[number] && k < r->count; k++)
            for (int32_t place = 0; place < r->item_size; place++)
                note_plain_read(c, gt_item_name(r, k, place));
    }
    return any_stays;
}

bool gt_has_large_repeats(const gt_graph *g) {
    return gt_count_unrolled(g) > GT_MOST_UNROLLED_NODES;
}

const bool *gt_choose_repeats(gt_arena *arena, const gt_graph *g) {
    if (!gt_has_large_repeats(g) || gt_has_op(g, GT_OP_ASSIGN))
        return NULL;
    gt_graph before = *g;
    before.count = gt_start_of_repeats(g);
    chooser c = {arena, g, .is_read = GT_TAKE(arena, bool, g->count), GT_TAKE(arena, facts, g->repeats.count),
                 GT_TAKE(arena, bool, g->repeats.count)};
    for (int32_t number = 0; number < g->repeats.count; number++) {
        c.repeats[number].results_vary = GT_TAKE(arena, bool, gt_result_count(&g->repeats.at[number]));
    }
    gt_order order = gt_order_all(arena, &before);
    c.varies = gt_varying(arena, g, &order);
    survey_range(&c, before.count, g->count, GT_NO_REPEAT);
    bool any_stays = choose(&c);
    void *lists[] = {order.nodes, c.varies, c.is_read};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(arena, lists[i]);
    return any_stays ? c.stays : NULL;
}

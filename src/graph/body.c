#include "graph/body.h"

#include "graph/block.h"
#include "graph/derive.h"
#include "graph/dots.h"

gt_body gt_open_body(gt_builder *builder, int32_t state_size, int32_t item_size) {
    const gt_graph *g = builder->graph;
    gt_body body = {.first = g->count,
                    .state_size = state_size,
                    .item_size = item_size,
                    .first_stream = g->stream_count,
                    .first_block = g->block_count,
                    .first_derivative = g->derivatives.count,
                    .first_term = g->derivative_terms.count};
    /* Like an input, a random number has no known value; unlike one, it takes no column. */
    gt_build_reserve(builder, (int64_t)state_size + item_size, 0);
    for (int64_t i = 0; builder->status == GT_OK && i < (int64_t)state_size + item_size; i++)
        gt_add_leaf(builder, GT_OP_RANDOM);
    return body;
}

/* A node of the body that each instance has for itself. */
typedef struct {
    gt_node node, operands[3];
    gt_op op;
    double value;                /* of a constant */
    int32_t first_member, count; /* of a list */
    int32_t run;                 /* that it is the first dot of, or -1 */
} formula;

/* What is known of a node outside the instance that is being written. */
enum { FEEDS_ARGUMENT = 1, FEEDS_BODY = 2 };

/* The first instance overwrites the body, so this keeps what it was. */
typedef struct {
    gt_arena *arena;
    gt_builder builder;
    const gt_body *body;
    const gt_instances *instances;
    int32_t argument_count;
    GT_LIST(formula) formulas;
    GT_LIST(gt_block) calls;
    GT_LIST(gt_derivative) derivatives;
    gt_ints call_numbers, terms;
    gt_ints members, own_members; /* of all lists in the body, and of one in the present instance */
    gt_node *ids;                 /* by place in the body: the node of the present instance */
    gt_ints marks, passed; /* by node; the second counts its uses as an argument of the present instance */
    gt_ints pending;
} inliner;

static gt_node in_instance(const inliner *in, gt_node node) {
    return node < in->body->first ? node : in->ids[node - in->body->first];
}

static bool is_placeholder(const inliner *in, gt_node node) {
    return node >= in->body->first && node < in->body->first + in->argument_count;
}

/* By place in the body. A derivative's constants are its own, since an edit writes it again. */
static bool *find_own_nodes(const inliner *in) {
    const gt_graph *g = in->builder.graph;
    gt_node first = in->body->first;
    const gt_node *last = gt_find_last_sources(in->arena, g, first, g->count);
    bool *is_own = GT_TAKE(in->arena, bool, g->count - first);
    for (gt_node node = first; node < g->count; node++)
        is_own[node - first] = gt_is_own(g, node, first, last[node - first]);
    for (int32_t i = in->body->first_derivative; i < g->derivatives.count; i++)
        is_own[g->derivatives.at[i].node - first] = true;
    for (int32_t i = in->body->first_term; i < g->derivative_terms.count; i++)
        if (g->derivative_terms.at[i] >= first)
            is_own[g->derivative_terms.at[i] - first] = true;
    return is_own;
}

static void read_formulas(inliner *in) {
    const gt_graph *g = in->builder.graph;
    const bool *is_own = find_own_nodes(in);
    in->ids = GT_TAKE(in->arena, gt_node, g->count - in->body->first);
    int32_t run = g->runs.count;
    while (run > 0 && g->runs.at[run - 1].node >= in->body->first)
        run--;
    for (gt_node node = in->body->first + in->argument_count; node < g->count; node++) {
        in->ids[node - in->body->first] = node;
        if (gt_op_of(g, node) == GT_OP_REMOVED || !is_own[node - in->body->first])
            continue;
        formula own = {.node = node, .op = gt_op_of(g, node), .first_member = in->members.count};
        own.value = own.op == GT_OP_CONST ? gt_const_value(g, node) : 0;
        own.run = run < g->runs.count && gt_dot_of_run(&g->runs.at[run], 0) == node ? run++ : -1;
        if (own.op != GT_OP_LIST)
            gt_get_operands(g, node, own.operands);
        for (; own.op == GT_OP_LIST && own.count < gt_arity_of(g, node); own.count++)
            GT_PUSH(in->arena, in->members, gt_operand(g, node, own.count));
        GT_PUSH(in->arena, in->formulas, own);
    }
}

static void read_records(inliner *in) {
    const gt_graph *g = in->builder.graph;
    for (int32_t number = in->body->first_block; number < g->block_count; number++) {
        const gt_block *block = &g->blocks[number];
        if (!gt_block_is_of_call(block))
            continue;
        gt_block call = {.kind = block->kind, .size = block->size, .count = block->count};
        call.nodes = GT_TAKE(in->arena, gt_node, block->count);
        for (int32_t entry = 0; entry < block->count; entry++)
            call.nodes[entry] = gt_block_id(block, entry);
        GT_PUSH(in->arena, in->calls, call);
        GT_PUSH(in->arena, in->call_numbers, number);
    }
    for (int32_t i = in->body->first_derivative; i < g->derivatives.count; i++)
        GT_PUSH(in->arena, in->derivatives, g->derivatives.at[i]);
    for (int32_t i = in->body->first_term; i < g->derivative_terms.count; i++)
        GT_PUSH(in->arena, in->terms, g->derivative_terms.at[i]);
}

static gt_status reserve_instances(const inliner *in, gt_error *err) {
    gt_graph *g = in->builder.graph;
    int64_t copies = in->instances->count - 1, constants = 0;
    for (int32_t i = 0; i < in->formulas.count; i++)
        constants += in->formulas.at[i].op == GT_OP_CONST;
    return gt_graph_reserve(g, copies * in->formulas.count, copies * constants, err);
}

/* Lasts until the next call. */
static gt_sequence members_in_instance(inliner *in, const formula *list) {
    gt_extend_with_zeros(in->arena, &in->own_members, list->count);
    for (int32_t k = 0; k < list->count; k++)
        in->own_members.at[k] = in_instance(in, in->members.at[list->first_member + k]);
    return (gt_sequence){in->own_members.at, .count = list->count};
}

static void rewire_body(inliner *in) {
    gt_graph *g = in->builder.graph;
    g->stream_count = in->body->first_stream; /* the placeholders give theirs back */
    for (const formula *f = in->formulas.at; f < in->formulas.at + in->formulas.count; f++) {
        if (gt_op_of(g, f->node) == GT_OP_RANDOM)
            g->first[f->node] = g->stream_count++;
        if (f->op == GT_OP_LIST)
            gt_overwrite_list(&in->builder, f->node, members_in_instance(in, f).at);
        for (int which = 0; which < gt_op_arity[f->op]; which++)
            *gt_operand_place(g, f->node, which) = in_instance(in, f->operands[which]);
    }
    for (int32_t i = 0; i < in->argument_count; i++)
        gt_remove_node(g, in->body->first + i);
}

/* Ids are given out first, since a derivative that was written again reads later nodes. A body with
 * derivatives has no lists, which may turn out to exist already. */
static void copy_body(inliner *in) {
    gt_builder *builder = &in->builder;
    for (int32_t i = 0; i < in->formulas.count; i++)
        in->ids[in->formulas.at[i].node - in->body->first] = builder->graph->count + i;
    for (const formula *f = in->formulas.at; f < in->formulas.at + in->formulas.count; f++) {
        gt_op op = f->op;
        gt_node operands[3] = {0};
        for (int which = 0; which < gt_op_arity[op]; which++)
            operands[which] = in_instance(in, f->operands[which]);
        if (f->run >= 0) {
            gt_dot_run run = builder->graph->runs.at[f->run];
            gt_begin_dots(builder, run.units, run.length, run.has_bias);
        }
        in->ids[f->node - in->body->first] = op == GT_OP_CONST ? gt_add_constant(builder, f->value)
                                             : op == GT_OP_LIST
                                                 ? gt_add_list(builder, members_in_instance(in, f))
                                             : gt_op_arity[op] ? gt_add_op(builder, op, operands)
                                                               : gt_add_leaf(builder, op);
    }
}

static gt_status record_calls(const inliner *in, bool is_first, gt_error *err) {
    gt_graph *g = in->builder.graph;
    for (int32_t i = 0; i < in->calls.count; i++) {
        gt_block call = in->calls.at[i];
        call.nodes = GT_TAKE(in->arena, gt_node, call.count);
        for (int32_t entry = 0; entry < call.count; entry++)
            call.nodes[entry] = in_instance(in, in->calls.at[i].nodes[entry]);
        GT_TRY(is_first ? gt_block_set_nodes(g, in->call_numbers.at[i], call.nodes, err)
                        : gt_block_add(g, &call, err));
        gt_arena_drop(in->arena, call.nodes);
    }
    return GT_OK;
}

static gt_status record_derivatives(const inliner *in, gt_error *err) {
    gt_graph *g = in->builder.graph;
    GT_TRY(GT_RESERVE_ITEMS(g->derivatives, (int64_t)g->derivatives.count + in->derivatives.count, err));
    for (const gt_derivative *d = in->derivatives.at; d < in->derivatives.at + in->derivatives.count; d++)
        g->derivatives.at[g->derivatives.count++] =
            (gt_derivative){in_instance(in, d->node), in_instance(in, d->of), in_instance(in, d->by)};
    gt_nodes *terms = &g->derivative_terms;
    GT_TRY(GT_RESERVE_ITEMS(*terms, (int64_t)terms->count + in->terms.count, err));
    for (int32_t i = 0; i < in->terms.count; i++)
        terms->at[terms->count++] = in_instance(in, in->terms.at[i]);
    return GT_OK;
}

static void visit_operands(inliner *in, gt_node node) {
    const gt_graph *g = in->builder.graph;
    for (int which = 0; which < gt_arity_of(g, node); which++)
        if (gt_op_passes_gradient(gt_op_of(g, node), which))
            GT_PUSH(in->arena, in->pending, gt_operand(g, node, which));
}

/* With all that their gradients reach. Each node is visited once for each mark, over all instances. */
static void mark_pending(inliner *in, int32_t bit) {
    while (in->pending.count > 0) {
        gt_node node = in->pending.at[--in->pending.count];
        if (in->marks.at[node] & bit)
            continue;
        in->marks.at[node] |= bit;
        visit_operands(in, node);
    }
}

static void mark_outside_nodes(inliner *in) {
    gt_extend_with_zeros(in->arena, &in->marks, in->builder.graph->count);
    for (const formula *f = in->formulas.at; f < in->formulas.at + in->formulas.count; f++)
        for (int which = 0; which < gt_op_arity[f->op]; which++)
            if (f->operands[which] < in->body->first)
                GT_PUSH(in->arena, in->pending, f->operands[which]);
    for (int32_t i = 0; i < in->derivatives.count; i++)
        if (in->derivatives.at[i].of < in->body->first)
            GT_PUSH(in->arena, in->pending, in->derivatives.at[i].of);
    mark_pending(in, FEEDS_BODY);
}

/* The body's formulas take each placeholder to be independent of all else. They miss a term where the node to
 * differentiate by also reaches the instance by another way. */
static bool may_miss_terms(inliner *in) {
    const gt_graph *g = in->builder.graph;
    gt_extend_with_zeros(in->arena, &in->marks, g->count);
    gt_extend_with_zeros(in->arena, &in->passed, g->count);
    for (const gt_node *argument = in->ids; argument < in->ids + in->argument_count; argument++) {
        in->passed.at[*argument]++;
        visit_operands(in, *argument);
    }
    mark_pending(in, FEEDS_ARGUMENT);
    bool misses = false;
    for (const gt_derivative *d = in->derivatives.at; d < in->derivatives.at + in->derivatives.count; d++) {
        gt_node by = in_instance(in, d->by);
        misses |= is_placeholder(in, d->by) ? in->marks.at[by] || in->passed.at[by] > 1
                                            : (in->marks.at[by] & FEEDS_ARGUMENT) || in->passed.at[by] > 0;
    }
    for (int32_t i = 0; i < in->argument_count; i++)
        in->passed.at[in->ids[i]] = 0;
    return misses;
}

/* They are the last of the graph's list, where each comes after any that it is of. */
static void derive_again(inliner *in) {
    const gt_graph *g = in->builder.graph;
    gt_derivative *own = g->derivatives.at + g->derivatives.count - in->derivatives.count;
    for (int32_t first = 0, end = 0; in->builder.status == GT_OK && first < in->derivatives.count;
         first = end) {
        while (end < in->derivatives.count && own[end].of == own[first].of)
            end++;
        gt_write_derivatives(in->arena, &in->builder, &(gt_spare_nodes){0}, own + first, end - first);
    }
}

static gt_status write_instance(inliner *in, int32_t instance, gt_error *err) {
    const gt_body *body = in->body;
    const gt_instances *instances = in->instances;
    for (int32_t i = 0; i < body->state_size; i++)
        in->ids[i] = instance == 0 ? instances->first_state[i] : instances->last_state[i];
    for (int32_t i = 0; i < body->item_size; i++)
        in->ids[body->state_size + i] = instances->items[(int64_t)instance * body->item_size + i];
    (instance == 0 ? rewire_body : copy_body)(in);
    GT_TRY(in->builder.status);
    GT_TRY(record_calls(in, instance == 0, err));
    GT_TRY(record_derivatives(in, err));
    if (in->derivatives.count > 0 && may_miss_terms(in))
        derive_again(in);
    for (int32_t i = 0; i < body->state_size; i++)
        instances->last_state[i] = in_instance(in, instances->results[i]);
    for (int32_t i = 0; i < instances->output_size; i++)
        instances->outputs[(int64_t)instance * instances->output_size + i] =
            in_instance(in, instances->results[body->state_size + i]);
    return in->builder.status;
}

static gt_status inline_body(gt_arena *arena, void *context, gt_error *err) {
    inliner *in = context;
    gt_graph *g = in->builder.graph;
    in->arena = arena;
    read_formulas(in);
    read_records(in);
    GT_TRY(reserve_instances(in, err));
    if (in->derivatives.count > 0)
        mark_outside_nodes(in);
    g->derivatives.count = in->body->first_derivative;
    g->derivative_terms.count = in->body->first_term;
    for (int32_t instance = 0; instance < in->instances->count; instance++)
        GT_TRY(write_instance(in, instance, err));
    return GT_OK;
}

gt_status gt_inline_body(gt_graph *g, const gt_body *body, const gt_instances *instances, gt_error *err) {
    inliner in = {.builder = gt_build(g, err),
                  .body = body,
                  .instances = instances,
                  .argument_count = body->state_size + body->item_size};
    return gt_with_arena(inline_body, &in, err);
}

gt_status gt_store_body(gt_graph *g, const gt_body *body, const gt_repeat *shape, gt_error *err) {
    gt_repeat whole = *shape;
    whole.first = body->first;
    whole.state_size = body->state_size;
    whole.item_size = body->item_size;
    whole.first_block = body->first_block;
    for (gt_node node = body->first; node < g->count; node++) /* the placeholders give their streams back */
        if (gt_op_of(g, node) == GT_OP_RANDOM)
            g->first[node] -= gt_argument_count(&whole);
    GT_TRY(gt_add_repeat(g, &whole, err));
    int64_t streams = body->first_stream + (int64_t)whole.count * g->repeats.at[g->repeats.count - 1].streams;
    if (streams > GT_MAX_NODES)
        return gt_refuse_streams((double)streams, err);
    g->stream_count = (int32_t)streams;
    return GT_OK;
}

double gt_count_inlined(const gt_graph *g, const gt_body *body, int32_t count) {
    int32_t formulas = 0;
    for (gt_node node = body->first + body->state_size + body->item_size; node < g->count; node++)
        formulas += gt_op_of(g, node) != GT_OP_CONST;
    return (double)formulas * count;
}

#include "runtime/terms.h"

#include "base/random.h"
#include "graph/dots.h"
#include "graph/unroll.h"
#include "graph/walk.h"

typedef struct {
    gt_arena *arena;
    const gt_graph *source;
    gt_order order;
    gt_builder builder;
    gt_composition *out;
    int32_t first_target; /* of the term that is being added */
    bool is_exact;
} composer;

static void note_origin(composer *c, gt_node copy, gt_node origin) {
    while (c->out->origins.count <= copy - c->source->count)
        GT_PUSH(c->arena, c->out->origins, GT_NO_NODE);
    if (copy >= c->source->count)
        c->out->origins.at[copy - c->source->count] = origin;
}

/* What the term's outputs and loss depend on, short of the nodes that have a copy already. */
static bool *find_needed(const composer *c, const gt_term *term, const gt_node *copies) {
    const gt_graph *g = c->source;
    bool *needed = GT_TAKE(c->arena, bool, g->count);
    for (int32_t i = 0; i < term->view.output_count; i++)
        needed[term->view.outputs[i]] = true;
    if (term->loss && term->loss->kind == GT_LOSS_NODE)
        needed[term->loss->node] = true;
    for (int32_t place = c->order.count - 1; place >= 0; place--) {
        gt_node node = gt_order_at(&c->order, place);
        needed[node] &= copies[node] == GT_NO_NODE;
        for (int which = 0; needed[node] && which < gt_arity_of(g, node); which++)
            needed[gt_operand(g, node, which)] = true;
    }
    return needed;
}

/* A list waits for the first dot that needs it, since it must come just before one. */
static void copy_list(composer *c, gt_node list, gt_node *copies) {
    const gt_graph *g = c->source;
    int32_t count = gt_arity_of(g, list);
    gt_node *members = GT_TAKE(c->arena, gt_node, count);
    bool is_shared = true;
    for (int32_t k = 0; k < count; k++) {
        members[k] = copies[gt_operand(g, list, k)];
        is_shared &= members[k] == gt_operand(g, list, k);
    }
    copies[list] = is_shared ? list : gt_append_list(&c->builder, (gt_sequence){members, .count = count});
    gt_arena_drop(c->arena, members);
}

static gt_node copy_node(composer *c, gt_node node, gt_node *copies, bool is_first_term) {
    const gt_graph *g = c->source;
    gt_op op = gt_op_of(g, node);
    if (op == GT_OP_TARGET)
        return gt_target(&c->builder, c->first_target + gt_leaf_number(g, node));
    if (gt_op_varies(op) && gt_op_arity[op] == 0) /* the terms' random numbers are independent */
        return is_first_term ? node : gt_add_leaf(&c->builder, op);
    gt_node operands[3] = {0};
    bool is_shared = true;
    for (int which = 0; which < gt_arity_of(g, node); which++) {
        if (op == GT_OP_DOT && copies[gt_operand(g, node, which)] == GT_NO_NODE)
            copy_list(c, gt_operand(g, node, which), copies);
        operands[which] = copies[gt_operand(g, node, which)];
        is_shared &= operands[which] == gt_operand(g, node, which);
    }
    if (op == GT_OP_DOT && !is_shared)
        gt_begin_dots(&c->builder, 1, gt_dot_length(g, node), false);
    return is_shared ? node : gt_add_op(&c->builder, op, operands);
}

static gt_status check_is_given(const gt_graph *g, const gt_term *term, gt_node node, gt_error *err) {
    if (gt_op_of(g, node) == GT_OP_INPUT)
        return GT_FAIL(err, GT_EINVAL,
                       "the view needs node %lld (input %d of the graph), which is not among its inputs",
                       gt_shown_id(g, node), gt_leaf_number(g, node) + 1);
    if (gt_op_of(g, node) == GT_OP_TARGET && gt_leaf_number(g, node) >= term->y_columns)
        return GT_FAIL(err, GT_EINVAL, "node %lld stands for column %d of y, which this call does not have",
                       gt_shown_id(g, node), gt_leaf_number(g, node) + 1);
    return GT_OK;
}

static gt_status copy_nodes(composer *c, const gt_term *term, bool is_first, gt_node *copies, gt_error *err) {
    for (int32_t i = 0; i < term->view.input_count; i++) {
        gt_node node = term->view.inputs[i];
        copies[node] = gt_add_leaf(&c->builder, GT_OP_INPUT);
        note_origin(c, copies[node], node);
    }
    bool *needed = find_needed(c, term, copies);
    for (int32_t position = 0; position < c->order.count; position++) {
        gt_node node = gt_order_at(&c->order, position);
        if (!needed[node] || gt_op_of(c->source, node) == GT_OP_LIST)
            continue;
        GT_TRY(check_is_given(c->source, term, node, err));
        copies[node] = copy_node(c, node, copies, is_first);
        note_origin(c, copies[node], node);
    }
    gt_arena_drop(c->arena, needed);
    return c->builder.status;
}

static gt_node lower_loss(composer *c, const gt_term *term, const gt_node *outputs) {
    const gt_node *targets = c->builder.graph->targets.at + c->first_target;
    return gt_lower_loss(&c->builder, term->loss, targets, term->y_columns, outputs, term->view.output_count);
}

static gt_status add_term(composer *c, const gt_term *term, bool is_first, gt_error *err) {
    gt_builder *b = &c->builder;
    gt_node *copies = gt_arena_filled(c->arena, (size_t)c->source->count, GT_NO_NODE),
            *outputs = GT_TAKE(c->arena, gt_node, term->view.output_count);
    int32_t end = c->first_target + term->y_columns + term->is_weighted;
    gt_node last_target = end > 0 ? gt_target(b, end - 1) : GT_NO_NODE;
    GT_TRY(copy_nodes(c, term, is_first, copies, err));
    for (int32_t i = 0; i < term->view.output_count; i++)
        outputs[i] = copies[term->view.outputs[i]];
    if (is_first)
        GT_TRY(gt_graph_set_outputs(b->graph, outputs, term->view.output_count, err));
    if (term->loss) {
        gt_node loss =
            term->loss->kind == GT_LOSS_NODE ? copies[term->loss->node] : lower_loss(c, term, outputs);
        loss = term->is_weighted ? gt_add_binary(b, GT_OP_SCALE, last_target, loss) : loss;
        if (term->has_zero_weights && c->is_exact) /* the compiler guards all that is under a select */
            loss = gt_add_op(b, GT_OP_SELECT, (gt_node[]){last_target, loss, gt_add_constant(b, 0)});
        c->out->loss = gt_add_to_chain(b, GT_OP_ADD, c->out->loss, loss);
    }
    c->first_target = end;
    gt_arena_drop(c->arena, copies);
    return b->status;
}

/* The source's inputs no longer have columns, so they go, with all that reads them. */
static void remove_originals(const composer *c) {
    const gt_graph *source = c->source;
    gt_graph *g = c->builder.graph;
    for (int32_t position = 0; position < c->order.count; position++) {
        gt_node node = gt_order_at(&c->order, position);
        bool goes = gt_op_of(source, node) == GT_OP_INPUT;
        for (int which = 0; which < gt_arity_of(source, node); which++)
            goes |= gt_op_of(g, gt_operand(source, node, which)) == GT_OP_REMOVED;
        if (goes)
            gt_remove_node(g, node);
    }
}

gt_status gt_compose(gt_arena *arena, const gt_graph *g, const gt_term *terms, int32_t count, bool is_exact,
                     gt_composition *out, gt_error *err) {
    GT_TRY(gt_graph_copy(g, &out->graph, err));
    out->graph.inputs.count = 0;
    out->loss = GT_NO_NODE;
    composer c = {arena, g, gt_order_all(arena, g), gt_build(&out->graph, err), out, 0, is_exact};
    for (int32_t i = 0; i < count; i++)
        GT_TRY(add_term(&c, &terms[i], i == 0, err));
    remove_originals(&c);
    while (out->origins.count < out->graph.count - g->count)
        GT_PUSH(arena, out->origins, GT_NO_NODE);
    return GT_OK;
}

uint64_t gt_hash_loss(const gt_loss *loss) {
    if (!loss)
        return 0;
    const double settings[] = {loss->kind,  loss->class_count,    (double)loss->id, loss->of_prediction,
                               loss->steps, loss->smoothing != 0, loss->ignores,    loss->ignored_label};
    return gt_hash_bytes(0, settings, sizeof settings);
}

static uint64_t hash_numbers(uint64_t hash, const gt_loss *loss) {
    if (!loss)
        return hash;
    const double numbers[] = {loss->delta, loss->smoothing};
    return gt_hash_bytes(gt_hash_bytes(hash, numbers, sizeof numbers), loss->class_weights,
                         (size_t)loss->class_count * sizeof *loss->class_weights);
}

uint64_t gt_hash_loss_numbers(const gt_loss *loss, const gt_term *terms, int32_t count) {
    uint64_t hash = hash_numbers(0, loss);
    for (int32_t i = 0; i < count; i++)
        hash = hash_numbers(hash, terms[i].loss);
    return hash;
}

uint64_t gt_hash_terms(const gt_term *terms, int32_t count) {
    uint64_t hash = 0;
    for (const gt_term *term = terms; count-- > 0; term++) {
        const uint64_t parts[] = {term->view.hash, gt_hash_loss(term->loss), (uint64_t)term->y_columns,
                                  term->is_weighted, term->has_zero_weights};
        hash = gt_hash_bytes(hash, parts, sizeof parts);
    }
    return hash;
}

const gt_loss *gt_unrolled_loss(gt_arena *arena, const gt_graph *unrolled, const gt_graph *g,
                                const gt_loss *loss) {
    if (!loss || loss->kind != GT_LOSS_NODE)
        return loss;
    gt_loss *copy = GT_TAKE(arena, gt_loss, 1);
    *copy = *loss;
    copy->node = gt_unrolled_node(unrolled, g, loss->node);
    return copy;
}

static const gt_node *unrolled_nodes(gt_arena *arena, const gt_graph *unrolled, const gt_graph *g,
                                     const gt_node *nodes, int32_t count) {
    gt_node *copies = GT_TAKE(arena, gt_node, count);
    for (int32_t i = 0; i < count; i++)
        copies[i] = gt_unrolled_node(unrolled, g, nodes[i]);
    return copies;
}

const gt_term *gt_unrolled_terms(gt_arena *arena, const gt_graph *unrolled, const gt_graph *g,
                                 const gt_term *terms, int32_t count) {
    gt_term *copies = GT_TAKE(arena, gt_term, count);
    for (int32_t i = 0; i < count; i++) {
        gt_ends *view = &copies[i].view;
        copies[i] = terms[i];
        copies[i].loss = gt_unrolled_loss(arena, unrolled, g, terms[i].loss);
        view->inputs = unrolled_nodes(arena, unrolled, g, view->inputs, view->input_count);
        view->outputs = unrolled_nodes(arena, unrolled, g, view->outputs, view->output_count);
    }
    return copies;
}

#include "io/export/outline.h"

#include "graph/dots.h"
#include "graph/extract.h"
#include "graph/unroll.h"
#include "io/export/fold.h"
#include "io/export/needs.h"

/* A repeat of up to this many nodes is worked out beforehand if it is the same for every row. */
#define MOST_FOLDED_NODES 2e7

enum { AWAITED = -1 };

/* Where a loop leaves each result of its body: a place in its outputs, or else in its last state. */
typedef struct {
    int32_t *places;
    int32_t part;
} loop_results;

typedef struct {
    gt_outline *outline;
    const gt_graph *graph;
    gt_device *host;
    gt_arena *arena; /* the outline's */
    gt_error *err;
    gt_graph own; /* empty unless the graph had to be changed */
    gt_needs needs;
    gt_extraction extraction;
    gt_graph copy; /* of the present piece */
    bool *varies;  /* by node */
    int32_t *offsets;
    loop_results *results; /* by repeat */
    gt_ints roots;         /* of the present piece */
    int32_t piece;
} cutter;

static int32_t reserve_values(gt_outline *outline, int64_t count) {
    const int32_t first = outline->value_count;
    if (count > INT32_MAX - first)
        gt_arena_overflow(&outline->arena, "values in a row", first + count, INT32_MAX);
    outline->value_count += (int32_t)count;
    return first;
}

static bool are_last_values(const gt_outline *outline, gt_ints offsets) {
    for (int32_t i = 0; i < offsets.count; i++)
        if (offsets.at[i] != outline->value_count - offsets.count + i)
            return false;
    return true;
}

/* Gives the offsets of the graph's outputs. */
static gt_status add_piece(gt_outline *outline, const gt_graph *g, gt_device *host, gt_ints inputs,
                           gt_ints *outputs, gt_error *err) {
    GT_PUSH(&outline->arena, outline->parts, (gt_outline_part){.end = outline->parts.count + 1});
    gt_outline_piece *piece = &outline->parts.at[outline->parts.count - 1].piece;
    const gt_predictor *predictor = &piece->predictor;
    GT_TRY(gt_predictor_new(g, host, &piece->predictor, err));
    piece->inputs = inputs;
    piece->has_inputs_in_place = gt_piece_input_offset(piece) == 0 && are_last_values(outline, inputs);
    outline->value_count -= piece->has_inputs_in_place ? inputs.count : 0;
    piece->base = reserve_values(outline, predictor->program->activation_count);
    const gt_store *store = &predictor->tasks[predictor->task_count - 1].store;
    for (int32_t i = 0; i < store->columns; i++)
        GT_PUSH(&outline->arena, *outputs, piece->base + gt_at(predictor->program, store->offsets, i));
    return GT_OK;
}

static int32_t offset_of(const cutter *c, gt_value_name name) {
    name = gt_needed_name(&c->needs, name);
    const int32_t number = gt_named_repeat(name), index = gt_named_index(name);
    if (number == GT_NO_REPEAT)
        return c->offsets[index];
    const gt_outline_loop *loop = &c->outline->parts.at[c->results[number].part].loop;
    const int32_t width = gt_result_count(&c->needs.graph->repeats.at[number]),
                  place = c->results[number].places[index % width];
    return c->needs.result_marks[number][index % width] & GT_READ_BY_INSTANCE
               ? loop->stack + index / width * loop->outputs.count + place
               : loop->last_state + place;
}

/* No piece keeps a value that is the same for every row, so the one before a loop that takes it makes it. */
static void await_if_invariant(cutter *c, gt_ints *unused, gt_value_name name) {
    (void)unused;
    name = gt_needed_name(&c->needs, name);
    if (gt_named_repeat(name) != GT_NO_REPEAT || c->varies[name] || c->offsets[name] == AWAITED)
        return;
    c->offsets[name] = AWAITED;
    GT_PUSH(c->arena, c->roots, (gt_node)name);
}

static bool is_input_of_piece(void *context, gt_node node) {
    const cutter *c = context;
    const gt_graph *g = c->needs.graph;
    const gt_op op = gt_op_of(g, node);
    return op == GT_OP_INPUT || op == GT_OP_TARGET || op == GT_OP_ARGUMENT || op == GT_OP_RESULT ||
           (c->varies[node] && c->needs.pieces[node] != c->piece && !gt_is_list_or_column(g, node));
}

/* Its roots are those that escape from the range, and the awaited ones. */
static gt_status cut_piece(cutter *c, gt_node first, gt_node end) {
    const gt_graph *g = c->needs.graph;
    c->piece = c->needs.pieces[GT_MAX(end - 1, 0)];
    for (gt_node node = first; node < end; node++)
        if ((c->needs.marks[node] & GT_ESCAPES) && c->varies[node] && !gt_is_list_or_column(g, node) &&
            !is_input_of_piece(c, node))
            GT_PUSH(c->arena, c->roots, node);
    if (c->roots.count == 0)
        return GT_OK;
    gt_graph_free(&c->copy);
    GT_TRY(gt_extract(&c->extraction, c->roots.at, c->roots.count, &c->copy, c->err));
    gt_ints inputs = {0}, outputs = {0};
    for (int32_t i = 0; i < c->extraction.inputs.count; i++)
        GT_PUSH(c->arena, inputs, offset_of(c, c->extraction.inputs.at[i]));
    GT_TRY(add_piece(c->outline, &c->copy, c->host, inputs, &outputs, c->err));
    for (int32_t i = 0; i < outputs.count; i++)
        c->offsets[c->roots.at[i]] = outputs.at[i];
    c->roots.count = 0;
    gt_arena_drop(c->arena, outputs.at);
    return GT_OK;
}

typedef void name_visitor(cutter *c, gt_ints *list, gt_value_name name);

static void list_name(cutter *c, gt_ints *list, gt_value_name name) {
    GT_PUSH(c->arena, *list, offset_of(c, name));
}

static void visit_arguments(cutter *c, int32_t number, gt_outline_loop *loop, name_visitor *visit) {
    const gt_graph *g = c->needs.graph;
    const gt_repeat *r = &g->repeats.at[number];
    for (int32_t instance = 0; instance < r->count; instance++)
        for (int32_t place = instance > 0 ? r->state_size : 0; place < gt_argument_count(r); place++)
            if (c->needs.marks[r->first + place])
                visit(c, place < r->state_size ? &loop->first_state : &loop->items,
                      gt_argument_name(g, number, instance, place));
}

static void visit_results(cutter *c, int32_t number, gt_outline_loop *loop, name_visitor *visit) {
    const gt_repeat *r = &c->needs.graph->repeats.at[number];
    int32_t *places = c->results[number].places;
    for (int32_t result = 0; result < gt_result_count(r); result++) {
        const bool is_stacked = c->needs.result_marks[number][result] & GT_READ_BY_INSTANCE;
        places[result] = is_stacked ? loop->outputs.count : loop->next_state.count;
        if (result < r->state_size && c->needs.marks[r->first + result])
            visit(c, &loop->next_state, gt_result_name(r, result));
        if (is_stacked)
            visit(c, &loop->outputs, gt_result_name(r, result));
    }
}

static gt_status cut_loop(cutter *c, int32_t number);

/* Leaves the last piece, from *first on, for the caller, who knows what else it must give. */
static gt_status cut_loops(cutter *c, gt_node *first, gt_node end) {
    const gt_graph *g = c->needs.graph;
    for (gt_node node = *first; node < end; node++) {
        const int32_t number = gt_repeat_starting_at(g, node);
        if (number == GT_NO_REPEAT)
            continue;
        const gt_repeat *r = &g->repeats.at[number];
        bool is_read = false;
        for (int32_t result = 0; result < gt_result_count(r); result++)
            is_read |= c->needs.result_marks[number][result] != 0;
        visit_arguments(c, number, &(gt_outline_loop){0}, await_if_invariant);
        GT_TRY(cut_piece(c, *first, node));
        if (is_read)
            GT_TRY(cut_loop(c, number));
        *first = node = r->end;
    }
    return GT_OK;
}

static gt_status cut_loop(cutter *c, int32_t number) {
    gt_outline *outline = c->outline;
    const gt_repeat *r = &c->needs.graph->repeats.at[number];
    const int32_t part = outline->parts.count;
    GT_PUSH(c->arena, outline->parts, (gt_outline_part){.is_loop = true});
    c->results[number] = (loop_results){GT_TAKE(c->arena, int32_t, gt_result_count(r)), part};
    gt_outline_loop loop = {r->count, .arguments = outline->value_count};
    visit_arguments(c, number, &loop, list_name);
    loop.item_size = loop.items.count / r->count;
    for (gt_node node = r->first; node < r->first + gt_argument_count(r); node++)
        if (c->needs.marks[node])
            c->offsets[node] = reserve_values(outline, 1);
    gt_node first = r->first + gt_argument_count(r);
    GT_TRY(cut_loops(c, &first, r->end));
    visit_results(c, number, &loop, await_if_invariant);
    GT_TRY(cut_piece(c, first, r->end));
    visit_results(c, number, &loop, list_name);
    loop.last_state = reserve_values(outline, loop.next_state.count);
    loop.stack = reserve_values(outline, (int64_t)r->count * loop.outputs.count);
    outline->parts.at[part] = (gt_outline_part){true, outline->parts.count, .loop = loop};
    return GT_OK;
}

static bool name_varies(const bool *varies, const bool *stays, gt_value_name name) {
    return gt_named_repeat(name) == GT_NO_REPEAT ? varies[name] : stays[gt_named_repeat(name)];
}

/* Marks the repeats that have an argument or a result that varies, and gives whether any is new. */
static bool mark_varying_repeats(const gt_graph *g, const gt_order *order, bool *varies, bool *stays) {
    bool has_changed = false;
    for (int32_t position = 0, ended = 0; position < order->count; position++) {
        const gt_node node = gt_order_at(order, position);
        const gt_op op = gt_op_of(g, node);
        varies[node] =
            op == GT_OP_ARGUMENT || op == GT_OP_RESULT ? stays[gt_leaf_number(g, node)] : gt_op_varies(op);
        for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++)
            varies[node] |= varies[gt_operand(g, node, which)];
        if (ended == g->repeats.count || node != g->repeats.at[ended].end)
            continue;
        const gt_repeat *r = &g->repeats.at[ended];
        const int32_t ends = r->state_size + gt_result_count(r);
        for (int64_t i = 0; !stays[ended] && i < ends + (int64_t)r->count * r->item_size; i++) {
            const gt_value_name name = i < ends ? r->names[i]
                                                : gt_item_name(r, (int32_t)((i - ends) / r->item_size),
                                                               (int32_t)((i - ends) % r->item_size));
            has_changed |= stays[ended] = name_varies(varies, stays, name);
        }
        ended++;
    }
    return has_changed;
}

/* By repeat. One that is the same for every row goes, since its results may be weights. */
static const bool *choose_loops(gt_arena *arena, const gt_graph *g) {
    const gt_order order = gt_order_all(arena, g);
    bool *varies = GT_TAKE(arena, bool, g->count), *stays = GT_TAKE(arena, bool, g->repeats.count);
    for (int32_t number = 0; number < g->repeats.count; number++)
        stays[number] =
            (double)g->repeats.at[number].own_nodes * g->repeats.at[number].count > MOST_FOLDED_NODES;
    while (mark_varying_repeats(g, &order, varies, stays))
        continue;
    gt_arena_drop(arena, varies);
    return stays;
}

static gt_status prepare_graph(cutter *c) {
    const gt_graph *g = c->needs.graph = c->graph;
    const bool *stays = choose_loops(c->arena, g), has_flag = gt_has_op(g, GT_OP_TRAINING);
    if (!has_flag && !memchr(stays, false, (size_t)g->repeats.count))
        return GT_OK;
    GT_TRY(gt_unroll_some(g, stays, &c->own, &(gt_landmarks){GT_NO_NODE, g->count}, c->err));
    gt_node *stand_ins = NULL;
    if (has_flag)
        GT_TRY(gt_fold_choices(c->arena, &c->own, &stand_ins, c->err));
    c->needs = (gt_needs){&c->own, .stand_ins = stand_ins};
    return GT_OK;
}

static gt_status write_with_loops(gt_arena *arena, void *context, gt_error *err) {
    cutter *c = context;
    GT_TRY(prepare_graph(c));
    const gt_graph *g = c->needs.graph;
    gt_find_needs(arena, &c->needs);
    for (int32_t column = 0; column < g->targets.count; column++)
        if (c->needs.marks[g->targets.at[column]])
            return GT_FAIL(err, GT_EINVAL, "the outputs depend on a target");
    const gt_order order = gt_order_all(arena, g);
    c->varies = gt_varying(arena, g, &order);
    c->extraction =
        (gt_extraction){arena, g, is_input_of_piece, c, .copies = GT_TAKE(arena, gt_node, g->count)};
    c->offsets = GT_TAKE(arena, int32_t, g->count);
    c->results = GT_TAKE(arena, loop_results, g->repeats.count);
    for (int32_t column = 0; column < g->inputs.count; column++)
        c->offsets[g->inputs.at[column]] = reserve_values(c->outline, 1);
    gt_node first = 0;
    GT_TRY(cut_loops(c, &first, g->count));
    for (int32_t i = 0; i < g->outputs.count; i++)
        await_if_invariant(c, NULL, g->outputs.at[i]);
    GT_TRY(cut_piece(c, first, g->count));
    for (int32_t i = 0; i < g->outputs.count; i++)
        list_name(c, &c->outline->outputs, g->outputs.at[i]);
    return GT_OK;
}

static gt_status write_as_one_piece(gt_arena *arena, void *context, gt_error *err) {
    const cutter *c = context;
    gt_ints inputs = {0};
    while (inputs.count < c->graph->inputs.count)
        GT_PUSH(arena, inputs, reserve_values(c->outline, 1));
    return add_piece(c->outline, c->graph, c->host, inputs, &c->outline->outputs, err);
}

static gt_status write_outline(gt_arena_work *write, const gt_graph *g, gt_device *host, gt_outline *out,
                               gt_error *err) {
    *out = (gt_outline){.dtype = g->dtype, .inputs = g->inputs.count};
    cutter c = {out, g, host, &out->arena, .err = err};
    gt_status status = gt_arena_run(&out->arena, write, &c, err);
    gt_graph_free(&c.own);
    gt_graph_free(&c.copy);
    if (status != GT_OK)
        gt_outline_free(out);
    return status;
}

/* A loop computes for all instances what only some need. So where that cannot be exported, the unrolled graph
 * decides, and its message names the right node. */
gt_status gt_outline_new(const gt_graph *g, gt_device *host, gt_outline *out, gt_error *err) {
    const bool has_loops = g->repeats.count > 0 && g->outputs.count > 0;
    gt_status status = has_loops ? write_outline(write_with_loops, g, host, out, err) : GT_EINVAL;
    return status == GT_EINVAL ? write_outline(write_as_one_piece, g, host, out, err) : status;
}

void gt_outline_free(gt_outline *outline) {
    for (int32_t i = 0; i < outline->parts.count; i++)
        if (!outline->parts.at[i].is_loop)
            gt_predictor_free(&outline->parts.at[i].piece.predictor);
    gt_arena_free(&outline->arena);
    *outline = (gt_outline){0};
}

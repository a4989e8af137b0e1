#include "io/model/repeat_records.h"

#include "graph/block.h"
#include "graph/dots.h"
#include "graph/repeat.h"

void gt_put_repeats(gt_varint_writer *out, const gt_graph *g) {
    gt_put_varint(out, (uint64_t)g->repeats.count);
    int32_t number = 0, index = 0;
    for (const gt_repeat *r = g->repeats.at; r < g->repeats.at + g->repeats.count; r++) {
        const int32_t fields[] = {r->first,       r->end,       r->count,
                                  r->state_size,  r->item_size, r->output_size,
                                  r->first_block, r->end_block, r->has_even_items};
        for (size_t i = 0; i < GT_LENGTH(fields); i++)
            gt_put_varint(out, (uint64_t)fields[i]);
        for (const gt_value_name *name = r->names; name < r->names + gt_name_count(r); name++) {
            gt_put_difference(out, &number, gt_named_repeat(*name));
            gt_put_difference(out, &index, gt_named_index(*name));
        }
    }
}

typedef struct {
    gt_arena *arena;
    gt_varint_reader *in;
    gt_graph *graph;
    GT_LIST(gt_repeat) shapes;
    GT_LIST(gt_dot_run) runs; /* those of dots, until they have their ids */
    int32_t next_run;
    gt_node start;   /* of the first body */
    bool *is_hidden; /* by node: by a body that has ended */
    int32_t next_block;
    gt_error *err;
} reader;

static gt_status refuse(const reader *in) {
    return GT_FAIL(in->err, GT_EIO, "the wiring is damaged: its repeats do not fit its nodes");
}

static bool get_fields(reader *in, gt_repeat *r) {
    int32_t is_even,
        *fields[] = {&r->first,       &r->end,         &r->count,     &r->state_size, &r->item_size,
                     &r->output_size, &r->first_block, &r->end_block, &is_even};
    for (size_t i = 0; i < GT_LENGTH(fields); i++) {
        uint64_t number = gt_get_varint(in->in);
        *fields[i] = (int32_t)GT_MIN(number, (uint64_t)GT_MAX_NODES);
    }
    r->has_even_items = is_even;
    return is_even <= 1 && r->count > 0 && r->item_size > 0 && gt_result_count(r) > 0 &&
           r->end < in->graph->count && (int64_t)r->first + gt_argument_count(r) <= r->end &&
           (int64_t)r->count * GT_MAX(r->item_size, gt_result_count(r)) <= GT_MAX_NODES;
}

static bool get_shapes(reader *in) {
    int32_t number = 0, index = 0;
    for (uint64_t left = gt_get_varint(in->in); left > 0; left--) {
        gt_repeat r = {0};
        if (!get_fields(in, &r))
            return false;
        GT_LIST(gt_value_name) names = {0};
        while (names.count < gt_name_count(&r)) {
            if (!gt_get_difference(in->in, GT_NO_REPEAT, in->shapes.count, &number) ||
                !gt_get_difference(in->in, 0, GT_MAX_NODES, &index))
                return false;
            GT_PUSH(in->arena, names, gt_name_value(number, index));
        }
        r.names = names.at;
        GT_PUSH(in->arena, in->shapes, r);
        in->start = GT_MIN(in->start, r.first);
    }
    return in->shapes.count > 0;
}

/* Whether a node, or a body, that starts here may read it. */
static bool is_readable(const reader *in, gt_value_name name, gt_node place) {
    const gt_graph *g = in->graph;
    int32_t number = gt_named_repeat(name), index = gt_named_index(name);
    if (name < 0 || name != gt_name_value(number, index) || number >= g->repeats.count)
        return false;
    if (number == GT_NO_REPEAT)
        return index < place && !in->is_hidden[index] && gt_op_of(g, index) != GT_OP_LIST &&
               gt_op_of(g, index) != GT_OP_REMOVED && gt_op_of(g, index) != GT_OP_RESULT;
    const gt_repeat *r = &g->repeats.at[number];
    return r->end < place && r->parent == GT_NO_REPEAT && index < r->count * gt_result_count(r);
}

static bool has_readable_names(const reader *in, const gt_repeat *r, gt_node place) {
    bool fits = true;
    for (int32_t i = 0; place == r->end && i < gt_result_count(r); i++)
        fits &= is_readable(in, gt_result_name(r, i), place);
    for (int32_t i = 0; place == r->first && i < r->state_size; i++)
        fits &= is_readable(in, r->names[i], place);
    for (int32_t k = 0; fits && place == r->first && k < r->count; k++)
        for (int32_t i = 0; i < r->item_size; i++)
            fits &= is_readable(in, gt_item_name(r, k, i), place);
    return fits;
}

static bool has_empty_calls(const gt_graph *g, const gt_repeat *r) {
    int64_t copy = r->end_block;
    for (int32_t instance = 1; r->calls > 0 && instance < r->count; instance++)
        for (const gt_block *own = g->blocks + r->first_block; own < g->blocks + r->end_block; own++)
            if (gt_block_is_of_call(own) &&
                (copy == g->block_count || g->blocks[copy].count > 0 || g->blocks[copy++].kind != own->kind))
                return false;
    return true;
}

/* The runs before the node get their ids. */
static gt_status list_runs_before(reader *in, gt_node node) {
    gt_graph *g = in->graph;
    for (; in->next_run < in->runs.count && in->runs.at[in->next_run].node < node; in->next_run++) {
        gt_dot_run run = in->runs.at[in->next_run];
        run.id = gt_id_of(g, run.node);
        GT_TRY(GT_RESERVE_ITEMS(g->runs, (int64_t)g->runs.count + 1, in->err));
        g->runs.at[g->runs.count++] = run;
    }
    return g->runs.count > 0 && gt_end_of_run(&g->runs.at[g->runs.count - 1]) > node ? refuse(in) : GT_OK;
}

static bool is_sound(const reader *in, gt_node node, gt_node body) {
    const gt_graph *g = in->graph;
    gt_op op = gt_op_of(g, node);
    gt_node end = GT_MAX(node, in->start);
    for (int which = 0; which < gt_arity_of(g, node); which++)
        if (gt_operand(g, node, which) >= end || in->is_hidden[gt_operand(g, node, which)])
            return false;
    if (op == GT_OP_RESULT)
        return is_readable(in, gt_name_of_node(g, node), node);
    if (op == GT_OP_REMOVED)
        return gt_leaf_number(g, node) < end;
    return op != GT_OP_ARGUMENT && (body == GT_NO_NODE || (op != GT_OP_INPUT && op != GT_OP_TARGET));
}

static gt_status read_range(reader *in, gt_node first, gt_node end, gt_node body, int depth);

static void hide_body(const reader *in, const gt_repeat *r) {
    const gt_graph *g = in->graph;
    const gt_node *last = gt_find_last_sources(in->arena, g, r->first, r->end);
    for (gt_node node = r->first; node < r->end; node++)
        in->is_hidden[node] =
            gt_op_of(g, node) == GT_OP_RESULT
                ? g->repeats.at[g->first[node]].first > r->first
                : gt_op_of(g, node) == GT_OP_ARGUMENT || gt_is_own(g, node, r->first, last[node - r->first]);
}

static gt_status read_repeat(reader *in, int32_t number, gt_node first, gt_node end, int depth) {
    gt_graph *g = in->graph;
    const gt_repeat *shape = number < in->shapes.count ? &in->shapes.at[number] : NULL;
    if (!shape || shape->first != first || shape->end >= end || depth > GT_DEEPEST_REPEAT ||
        shape->first_block < in->next_block || !has_readable_names(in, shape, first))
        return refuse(in);
    for (int32_t place = 0; place < gt_argument_count(shape); place++)
        if (gt_op_of(g, first + place) != GT_OP_ARGUMENT || g->first[first + place] != number ||
            g->second[first + place] != place)
            return refuse(in);
    in->next_block = shape->first_block;
    GT_TRY(list_runs_before(in, first));
    GT_TRY(read_range(in, first + gt_argument_count(shape), shape->end, first, depth + 1));
    if (number != g->repeats.count || gt_op_of(g, shape->end) != GT_OP_REMOVED ||
        gt_leaf_number(g, shape->end) != GT_NO_NODE || shape->end_block < in->next_block ||
        shape->end_block > g->block_count || !has_readable_names(in, shape, shape->end))
        return refuse(in);
    GT_TRY(list_runs_before(in, shape->end));
    GT_TRY(gt_list_repeat(g, shape, in->err));
    const gt_repeat *r = &g->repeats.at[number];
    if (!has_empty_calls(g, r))
        return refuse(in);
    in->next_block = r->end_block + (r->count - 1) * r->calls;
    hide_body(in, r);
    return GT_OK;
}

static gt_status read_range(reader *in, gt_node first, gt_node end, gt_node body, int depth) {
    for (gt_node node = first; node < end; node++) {
        int32_t number = gt_repeat_starting_at(in->graph, node);
        if (number != GT_NO_REPEAT) {
            GT_TRY(read_repeat(in, number, node, end, depth));
            node = in->shapes.at[number].end;
        } else if (!is_sound(in, node, body)) {
            return refuse(in);
        }
    }
    return GT_OK;
}

gt_status gt_get_repeats(gt_arena *arena, gt_varint_reader *numbers, gt_graph *g, gt_error *err) {
    reader in = {arena,     numbers, g, .start = g->count, .is_hidden = GT_TAKE(arena, bool, g->count),
                 .err = err};
    if (!get_shapes(&in))
        return refuse(&in);
    for (int32_t i = 0; i < g->runs.count; i++)
        GT_PUSH(arena, in.runs, g->runs.at[i]);
    g->runs.count = 0;
    GT_TRY(read_range(&in, 0, g->count, GT_NO_NODE, 1));
    GT_TRY(list_runs_before(&in, g->count));
    bool fits = g->repeats.count == in.shapes.count;
    for (int32_t i = 0; i < g->outputs.count; i++)
        fits &= !in.is_hidden[g->outputs.at[i]];
    return fits ? GT_OK : refuse(&in);
}

#include "graph/unroll.h"

#include "graph/block.h"
#include "graph/dots.h"
#include "graph/slot_pages.h"

/* The copy is cut back to the first body, and written anew from there. */
typedef struct {
    gt_arena *arena;
    const gt_graph *old;
    gt_builder builder;
    const bool *stays;
    gt_landmarks *landmarks; /* with these, it has no blocks */
    gt_node start;
    /* By old node from `start` on. */
    gt_node *moved;         /* in the present instances */
    gt_node *last_sources;  /* see gt_find_last_sources */
    gt_node *constants_end; /* at the first of some constants */
    int32_t *runs;          /* at the first dot of one: its number, from 1 */
    /* By old repeat. */
    gt_node **results; /* of all instances of an unrolled one */
    int32_t *numbers;  /* of one that stays */
    /* By old block. */
    int32_t *calls_before, *owners; /* the second has the innermost repeat, or EMPTY_CALL */
    gt_ints members;
} unroller;

enum { EMPTY_CALL = -2 };

/* Where the nodes that are being written belong. */
typedef struct {
    const gt_repeat *copied; /* the innermost that is past its first instance, or NULL */
    int32_t streams;         /* from the body's to these */
    int32_t blocks;          /* in a copy: from a call's place among the old ones to its new block */
    bool is_unrolled;
} frame;

double gt_count_unrolled(const gt_graph *g) {
    double count = 0;
    for (const gt_repeat *r = g->repeats.at; r < g->repeats.at + g->repeats.count; r++)
        count += (r->count - 1.0) * (double)r->own_nodes;
    return count;
}

static gt_node moved(const unroller *u, gt_node node) {
    return node < u->start ? node : u->moved[node - u->start];
}

static gt_value_name moved_name(const unroller *u, gt_value_name name) {
    int32_t number = gt_named_repeat(name), index = gt_named_index(name);
    if (number != GT_NO_REPEAT && !u->results[number])
        return gt_name_value(u->numbers[number], index);
    return gt_name_of_node(u->builder.graph,
                           number == GT_NO_REPEAT ? moved(u, index) : u->results[number][index]);
}

static gt_node node_for(unroller *u, gt_value_name name) {
    return u->builder.status == GT_OK ? gt_add_named_node(&u->builder, moved_name(u, name)) : 0;
}

static gt_node write_list(unroller *u, gt_node node) {
    const gt_node_list *list = gt_list_at(u->old, node);
    gt_extend_with_zeros(u->arena, &u->members, list->count);
    for (int32_t k = 0; k < list->count; k++)
        u->members.at[k] = moved(u, gt_list_member(u->old, list, k));
    return gt_add_list(&u->builder, (gt_sequence){u->members.at, .count = list->count});
}

static gt_node write_leaf(unroller *u, gt_node node, const frame *f) {
    const gt_graph *old = u->old;
    gt_graph *g = u->builder.graph;
    gt_op op = gt_op_of(old, node);
    int32_t number = gt_leaf_number(old, node);
    gt_node leaf = gt_add_unary(&u->builder, op,
                                op == GT_OP_RANDOM    ? number + f->streams
                                : op == GT_OP_REMOVED ? moved(u, number)
                                                      : number);
    if (op == GT_OP_INPUT || op == GT_OP_TARGET)
        (op == GT_OP_INPUT ? g->inputs : g->targets).at[number] = leaf;
    return leaf;
}

/* It keeps its id. */
static gt_node write_result_node(unroller *u, gt_node node, const frame *f) {
    gt_node before = u->builder.graph->count, value = node_for(u, gt_name_of_node(u->old, node));
    if (!f->copied && u->builder.graph->count == before)
        gt_add_leaf(&u->builder, GT_OP_REMOVED);
    return value;
}

static gt_node write_node(unroller *u, gt_node node, const frame *f) {
    const gt_graph *old = u->old;
    gt_op op = gt_op_of(old, node);
    if (op == GT_OP_RESULT)
        return write_result_node(u, node, f);
    if (f->copied && !gt_is_own(old, node, f->copied->first, u->last_sources[node - u->start]))
        return moved(u, node);
    if (op == GT_OP_LIST)
        return write_list(u, node);
    if (gt_op_arity[op] == 0)
        return write_leaf(u, node, f);
    const gt_dot_run *run =
        op == GT_OP_DOT && u->runs[node - u->start] ? &old->runs.at[u->runs[node - u->start] - 1] : NULL;
    if (run)
        gt_begin_dots(&u->builder, run->units, run->length, run->has_bias);
    if (run && u->builder.status == GT_OK)
        u->builder.graph->runs.at[u->builder.graph->runs.count - 1].first_block = 0;
    gt_node operands[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++)
        operands[which] = moved(u, gt_operand(old, node, which));
    return gt_add_op(&u->builder, op, operands);
}

static int32_t block_in(const unroller *u, const frame *f, int32_t number) {
    return f->copied ? f->blocks + u->calls_before[number] : number;
}

/* Those of a repeat's own calls, or with GT_NO_REPEAT those outside all bodies. */
static void write_blocks(unroller *u, int32_t owner, int32_t first, int32_t end, const frame *f) {
    gt_graph *g = u->builder.graph;
    for (int32_t number = first; !u->landmarks && number < end && u->builder.status == GT_OK; number++) {
        if (u->owners[number] != owner)
            continue;
        gt_block block = u->old->blocks[number], copy;
        gt_extend_with_zeros(u->arena, &u->members, block.count);
        for (int32_t entry = 0; entry < block.count; entry++)
            u->members.at[entry] = moved(u, gt_block_id(&block, entry));
        block.nodes = u->members.at;
        if ((u->builder.status = gt_block_copy(&block, &copy, u->builder.err)) == GT_OK)
            gt_block_replace(g, block_in(u, f, number), &copy);
    }
}

static void write_range(unroller *u, gt_node first, gt_node end, const frame *f);

static void write_instance(unroller *u, int32_t number, int32_t instance, const frame *outer) {
    const gt_repeat *r = &u->old->repeats.at[number];
    frame f = {outer->copied, outer->streams + instance * r->streams, outer->blocks, true};
    if (instance > 0) {
        f.copied = r;
        f.blocks = u->landmarks ? 0
                                : block_in(u, outer, r->end_block) + (instance - 1) * r->calls -
                                      u->calls_before[r->first_block];
    }
    for (int32_t place = 0; place < gt_argument_count(r); place++) {
        if (!f.copied)
            gt_add_leaf(&u->builder, GT_OP_REMOVED);
        u->moved[r->first + place - u->start] =
            node_for(u, gt_argument_name(u->old, number, instance, place));
    }
    write_range(u, r->first + gt_argument_count(r), r->end, &f);
    for (int32_t result = 0; result < gt_result_count(r); result++)
        u->results[number][instance * gt_result_count(r) + result] = node_for(u, gt_result_name(r, result));
    write_blocks(u, number, r->first_block, r->end_block, &f);
}

static void write_instances(unroller *u, int32_t number, const frame *f) {
    const gt_repeat *r = &u->old->repeats.at[number];
    if (!u->results[number])
        u->results[number] = GT_TAKE(u->arena, gt_node, r->count * gt_result_count(r));
    for (int32_t instance = 0; u->builder.status == GT_OK && instance < r->count; instance++)
        write_instance(u, number, instance, f);
    if (!f->copied)
        gt_add_leaf(&u->builder, GT_OP_REMOVED);
}

static void write_repeat(unroller *u, int32_t number, const frame *f) {
    gt_graph *g = u->builder.graph;
    const gt_repeat *old = &u->old->repeats.at[number];
    gt_repeat r = {g->count, .count = old->count, old->state_size, old->item_size, old->output_size};
    for (int32_t place = 0; place < gt_argument_count(old); place++)
        u->moved[old->first + place - u->start] = gt_add_leaf(&u->builder, GT_OP_REMOVED);
    write_range(u, old->first + gt_argument_count(old), old->end, f);
    if (u->builder.status != GT_OK)
        return;
    gt_value_name *name = r.names = GT_TAKE(u->arena, gt_value_name, gt_name_count(&r));
    for (int32_t i = 0; i < r.state_size + gt_result_count(&r); i++)
        *name++ = moved_name(u, old->names[i]);
    for (int32_t instance = 0; instance < r.count; instance++)
        for (int32_t place = 0; place < r.item_size; place++)
            *name++ = moved_name(u, gt_item_name(old, instance, place));
    u->numbers[number] = g->repeats.count;
    u->builder.status = gt_add_repeat(g, &r, u->builder.err);
    gt_arena_drop(u->arena, r.names);
}

static void write_range(unroller *u, gt_node first, gt_node end, const frame *f) {
    const gt_graph *old = u->old;
    for (gt_node node = first; node < end && u->builder.status == GT_OK; node++) {
        int32_t number = gt_repeat_starting_at(old, node);
        if (number != GT_NO_REPEAT) {
            (u->stays && u->stays[number] && !f->is_unrolled ? write_repeat : write_instances)(u, number, f);
            node = old->repeats.at[number].end;
        } else if (f->copied && gt_op_of(old, node) == GT_OP_CONST) {
            node = u->constants_end[node - u->start] - 1;
        } else {
            u->moved[node - u->start] = write_node(u, node, f);
        }
    }
}

static void survey_nodes(unroller *u) {
    const gt_graph *old = u->old;
    int32_t count = old->count - u->start;
    u->moved = GT_TAKE(u->arena, gt_node, count);
    u->last_sources = gt_find_last_sources(u->arena, old, u->start, old->count);
    u->constants_end = GT_TAKE(u->arena, gt_node, count);
    for (gt_node node = u->start, end; node < old->count; node = end + 1) {
        for (end = node; end < old->count && gt_op_of(old, end) == GT_OP_CONST;)
            end++;
        if (end > node)
            u->constants_end[node - u->start] = end;
    }
    u->runs = GT_TAKE(u->arena, int32_t, count);
    for (int32_t i = 0; i < old->runs.count; i++)
        if (old->runs.at[i].node >= u->start && old->runs.at[i].units > 0)
            u->runs[gt_dot_of_run(&old->runs.at[i], 0) - u->start] = i + 1;
}

static void survey_blocks(unroller *u) {
    const gt_graph *old = u->old;
    u->calls_before = GT_TAKE(u->arena, int32_t, old->block_count + 1);
    u->owners = gt_arena_filled(u->arena, (size_t)old->block_count, GT_NO_REPEAT);
    for (int32_t number = 0; number < old->block_count; number++)
        u->calls_before[number + 1] = u->calls_before[number] + gt_block_is_of_call(&old->blocks[number]);
    for (int32_t owner = old->repeats.count - 1; owner >= 0; owner--) {
        const gt_repeat *r = &old->repeats.at[owner];
        for (int32_t number = r->first_block; number < r->end_block + (r->count - 1) * r->calls; number++)
            if (gt_block_is_of_call(&old->blocks[number]))
                u->owners[number] = number < r->end_block ? owner : EMPTY_CALL;
    }
}

static double count_growth(const unroller *u) {
    double count = 0;
    for (int32_t number = 0; number < u->old->repeats.count; number++) {
        const gt_repeat *r = &u->old->repeats.at[number];
        count += u->stays && u->stays[number] ? 0 : (r->count - 1.0) * (double)r->own_nodes;
    }
    return count;
}

static gt_status unroll(gt_arena *arena, void *context, gt_error *err) {
    unroller *u = context;
    const gt_graph *old = u->old;
    gt_graph *g = u->builder.graph;
    u->arena = arena;
    gt_graph_truncate(g, u->start);
    GT_TRY(gt_graph_reserve(g, old->count - u->start + (int64_t)count_growth(u), 0, err));
    survey_nodes(u);
    if (!u->landmarks)
        survey_blocks(u);
    u->results = GT_TAKE(arena, gt_node *, old->repeats.count);
    u->numbers = GT_TAKE(arena, int32_t, old->repeats.count);
    gt_node middle = u->landmarks ? GT_MAX(u->landmarks->count, u->start) : old->count;
    write_range(u, u->start, middle, &(frame){0});
    gt_node count = g->count;
    write_range(u, middle, old->count, &(frame){0});
    write_blocks(u, GT_NO_REPEAT, 0, old->block_count, &(frame){0});
    GT_TRY(u->builder.status);
    for (int32_t i = 0; i < g->outputs.count; i++)
        g->outputs.at[i] = moved(u, g->outputs.at[i]);
    if (u->landmarks)
        *u->landmarks = (gt_landmarks){moved(u, u->landmarks->node),
                                       u->landmarks->count < u->start ? u->landmarks->count : count};
    return GT_OK;
}

gt_status gt_unroll_some(const gt_graph *g, const bool *stays, gt_graph *copy, gt_landmarks *landmarks,
                         gt_error *err) {
    unroller u = {.old = g, .builder = gt_build(copy, err), stays, landmarks, gt_start_of_repeats(g)};
    if (count_growth(&u) > GT_MAX_NODES - g->count)
        return GT_FAIL(err, GT_ENOMEM,
                       "this needs the loops of the graph's %lld nodes unrolled, which would store %.0f; the "
                       "limit is %d",
                       (long long)gt_id_count(g), count_growth(&u) + g->count, GT_MAX_NODES);
    gt_graph source = *g;
    source.repeats.count = 0;
    source.block_count = landmarks ? 0 : g->block_count;
    GT_TRY(gt_graph_copy(&source, copy, err));
    gt_succeed(copy, g);
    copy->revision = g->revision;
    copy->unrollings = g->unrollings + 1;
    return gt_with_arena(unroll, &u, err);
}

gt_status gt_unroll_copy(const gt_graph *g, gt_graph *copy, gt_error *err) {
    return gt_unroll_some(g, NULL, copy, NULL, err);
}

gt_status gt_unroll(gt_graph *g, gt_error *err) {
    if (g->repeats.count == 0)
        return GT_OK;
    gt_graph unrolled = {0};
    gt_status status = gt_unroll_copy(g, &unrolled, err);
    if (status == GT_OK)
        gt_find_slot_pages(&unrolled);
    gt_graph_free(status == GT_OK ? g : &unrolled);
    if (status == GT_OK)
        *g = unrolled;
    return status;
}

gt_status gt_without_repeats(const gt_graph **g, gt_graph *copy, gt_error *err) {
    if ((*g)->repeats.count == 0)
        return GT_OK;
    GT_TRY(gt_unroll_copy(*g, copy, err));
    *g = copy;
    return GT_OK;
}

gt_node gt_unrolled_node(const gt_graph *unrolled, const gt_graph *g, gt_node node) {
    return unrolled == g || node == GT_NO_NODE ? node : gt_scalar_of(unrolled, gt_value_id(g, node)).node;
}

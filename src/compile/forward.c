#include "compile/forward.h"

#include <string.h>

#include "base/random.h"
#include "compile/canonicalize/canonicalize.h"
#include "compile/lift/lifter.h"

void gt_forward_free(gt_forward *forward) {
    gt_program_free(forward->program);
    *forward = (gt_forward){0};
}

static const uint8_t *next_constant(const gt_graph *g, int32_t slot) {
    return slot < g->slot_count ? memchr(g->roles + slot, GT_CONSTANT, (size_t)(g->slot_count - slot)) : NULL;
}

/* The passes look at their values. */
static uint64_t hash_constants(const gt_graph *g) {
    uint64_t hash = 0;
    for (const uint8_t *role = next_constant(g, 0); role;
         role = next_constant(g, (int32_t)(role - g->roles) + 1))
        hash = gt_mix(gt_mix(hash, (uint64_t)(role - g->roles)), gt_slot_bits(g, (int32_t)(role - g->roles)));
    return hash;
}

/* `backward` gives a gradient for each constant, and keeps the slots in their order. So it is only worth
 * trying on layers of dots, as they were built. */
static bool may_suit_backward(const gt_graph *g) {
    return g->runs.count > 0 && !g->unordered && !next_constant(g, 0) && !gt_has_op(g, GT_OP_TRAINING);
}

/* A prediction is lifted as the usual training step is. */
bool gt_plan_forward(const gt_graph *g, const gt_request *request, bool is_training, gt_forward_plan *plan) {
    bool has_own_loss = request->loss != GT_NO_NODE && request->loss >= request->own_nodes;
    if (request->own_nodes < GT_SHARED_FORWARD_NODES || (request->purpose != GT_PREDICT && !has_own_loss))
        return false;
    gt_graph *own = &plan->graph;
    *own = *g;
    own->count = request->own_nodes;
    own->slot_count = request->own_slots;
    while (own->targets.count > 0 && own->targets.at[own->targets.count - 1] >= own->count)
        own->targets.count--;
    if ((is_training && gt_has_op(own, GT_OP_ASSIGN)) ||
        (request->purpose == GT_BACKWARD && !may_suit_backward(own)))
        return false;
    plan->is_training = is_training && gt_has_op(own, GT_OP_TRAINING);
    plan->has_few_rows = request->purpose == GT_TRAIN ? request->has_few_rows : request->costs->few_rows > 0;
    const uint64_t parts[] = {(uint64_t)gt_wiring_revision(own),
                              (uint64_t)own->count,
                              (uint64_t)own->slot_count,
                              gt_hash_bytes(0, own->outputs.at, (size_t)own->outputs.count * sizeof(gt_node)),
                              hash_constants(own),
                              (uintptr_t)request->costs,
                              request->precision,
                              request->is_exact,
                              plan->is_training,
                              plan->has_few_rows};
    plan->key = gt_hash_bytes(0, parts, sizeof parts);
    return true;
}

typedef struct {
    const gt_graph *whole;
    gt_node first; /* of the loss's nodes */
    gt_builder builder;
    gt_map columns; /* of the outputs, by node */
    gt_node *copies;
} separation;

/* GT_NO_NODE for a node of the model that is no output. */
static gt_node copy_of(separation *s, gt_node node) {
    if (gt_op_of(s->whole, node) == GT_OP_TARGET)
        return gt_target(&s->builder, gt_leaf_number(s->whole, node));
    int32_t column = gt_map_find(&s->columns, (uint64_t)node);
    return node >= s->first ? s->copies[node - s->first] : column < 0 ? GT_NO_NODE : column;
}

static gt_node copy_node(separation *s, gt_node node) {
    const gt_graph *g = s->whole;
    const gt_op op = gt_op_of(g, node);
    if (op == GT_OP_CONST)
        return gt_add_constant(&s->builder, gt_const_value(g, node));
    if (gt_op_arity[op] == 0 || op == GT_OP_DOT)
        return op == GT_OP_TARGET ? copy_of(s, node) : GT_NO_NODE;
    gt_node operands[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++)
        if ((operands[which] = copy_of(s, gt_operand(g, node, which))) == GT_NO_NODE)
            return GT_NO_NODE;
    return gt_add_op(&s->builder, op, operands);
}

/* Its constants keep their order, so its slots are the program's first literals. */
gt_status gt_separate_the_loss(gt_arena *arena, const gt_graph *g, const gt_request *request,
                               gt_separate_loss *loss, gt_error *err) {
    loss->graph.dtype = g->dtype;
    separation s = {g, request->own_nodes, gt_build(&loss->graph, err),
                    .copies = GT_TAKE(arena, gt_node, g->count - request->own_nodes)};
    for (int32_t column = 0; column < g->outputs.count; column++) {
        gt_add_leaf(&s.builder, GT_OP_INPUT);
        *gt_map_entry(arena, &s.columns, (uint64_t)g->outputs.at[column]) = column;
    }
    for (gt_node node = s.first; node < g->count; node++)
        if ((s.copies[node - s.first] = copy_node(&s, node)) == GT_NO_NODE)
            return s.builder.status;
    GT_TRY(s.builder.status);
    return gt_graph_set_outputs(&loss->graph, &s.copies[request->loss - s.first], 1, err);
}

#define COPY_LIST(arena, to, from)                                                                           \
    do {                                                                                                     \
        (to).at = NULL;                                                                                      \
        (to).count = (to).capacity = 0;                                                                      \
        GT_RESERVE(arena, to, (from).count);                                                                 \
        for (; (to).count < (from).count; (to).count++)                                                      \
            (to).at[(to).count] = (from).at[(to).count];                                                     \
    } while (0)

void gt_copy_forward(const gt_writer *w, const gt_forward *forward) {
    const gt_program *from = forward->program, empty = *w->program;
    gt_program *p = w->program;
    *p = *from;
    p->arena = empty.arena;
    p->purpose = empty.purpose;
    p->schedule = empty.schedule;
    p->expressions = empty.expressions;
    p->layout = NULL;
    gt_layout_assign(&p->layout, from->layout);
    COPY_LIST(w->arena, p->tasks, from->tasks);
    COPY_LIST(w->arena, p->tables, from->tables);
    COPY_LIST(w->arena, p->operands, from->operands);
    COPY_LIST(w->arena, p->steps, from->steps);
    COPY_LIST(w->arena, p->literals, from->literals);
    COPY_LIST(w->arena, p->assumptions, from->assumptions);
    for (int32_t i = 0, length; i < from->expressions.ends.count; i++) {
        const int32_t *code = gt_interned(&from->expressions, i, &length);
        gt_intern(w->arena, &p->expressions, code, length);
    }
}

/* Moves the batch-invariant values from `first` on, which must be the last, to `to`. Those before go to
 * `others`. */
static void move_invariants(const gt_writer *w, int32_t others, int32_t first, int32_t to) {
    gt_program *p = w->program;
    int32_t *moved = GT_TAKE(w->arena, int32_t, p->invariant_count);
    for (int32_t offset = 0; offset < p->invariant_count; offset++)
        moved[offset] = offset < first ? others + offset : to + offset - first;
    gt_move_operands(w, true, moved);
    gt_arena_drop(w->arena, moved);
}

/* They go before those that the program has. Gives how many offsets they take. */
static int32_t insert_literals(const gt_writer *w, const gt_forward *forward, const gt_graph *loss) {
    gt_program *p = w->program;
    const int32_t room = (loss->slot_count + GT_PACK_ALIGNMENT - 1) / GT_PACK_ALIGNMENT * GT_PACK_ALIGNMENT;
    p->literals.count = 0;
    for (int32_t slot = 0; slot < room; slot++)
        GT_PUSH(w->arena, p->literals, slot < loss->slot_count ? gt_slot_value(loss, slot) : 0);
    for (int32_t i = 0; i < forward->program->literals.count; i++)
        GT_PUSH(w->arena, p->literals, forward->program->literals.at[i]);
    if (forward->has_invariants && room > 0)
        move_invariants(w, 0, p->parameter_count, p->parameter_count + room);
    gt_reserve_values(w, true, room);
    return room;
}

/* The targets are loaded next to x, as in any other program. */
static void load_targets(gt_lifter *l) {
    gt_program *p = l->writer.program;
    const gt_request *request = l->request;
    int32_t place = 0, count = p->tasks.count;
    while (place < count && (p->tasks.at[place].invariant || p->tasks.at[place].kind == GT_TASK_LOAD))
        place++;
    p->reference.y = gt_write_load(
        l, &l->graph->targets,
        (gt_load){.columns = request->target_columns, .targets = true, .labels = request->labels});
    if (p->tasks.count == count)
        return;
    gt_task load = p->tasks.at[count];
    memmove(p->tasks.at + place + 1, p->tasks.at + place, (size_t)(count - place) * sizeof load);
    p->tasks.at[place] = load;
}

static gt_status canonicalize(gt_lifter *l, gt_separate_loss *loss, gt_node *root, gt_error *err) {
    gt_canonical_request request = {
        &loss->graph, gt_order_all(l->arena, &loss->graph), root, 1, 0, &l->writer.program->assumptions};
    GT_TRY(gt_canonicalize(l->arena, &request, &loss->canonical, err));
    l->graph = loss->canonical.count > 0 ? &loss->canonical : &loss->graph;
    l->order =
        l->graph->unordered ? gt_order_from(l->arena, l->graph, root, 1) : gt_order_all(l->arena, l->graph);
    return GT_OK;
}

/* The lifter takes a constant's slot for its offset, so the loss's batch-invariant values are numbered from 0
 * at first. */
gt_status gt_join_loss(const gt_writer *w, const gt_forward *forward, const gt_request *request,
                       gt_separate_loss *loss, int32_t *offset, gt_error *err) {
    gt_program *p = w->program;
    gt_request own = *request;
    own.own_nodes = own.own_slots = 0;
    gt_lifter l = {.writer = *w, .arena = w->arena, .request = &own};
    gt_node root = loss->graph.outputs.at[0];
    GT_TRY(canonicalize(&l, loss, &root, err));
    l.offsets = GT_TAKE(l.arena, int32_t, l.graph->count);
    for (int32_t column = 0; column < l.graph->inputs.count; column++)
        gt_set_offset(&l, l.graph->inputs.at[column], forward->offsets[column]);
    const int32_t literals = insert_literals(w, forward, l.graph);
    load_targets(&l);

    const int32_t first_task = p->tasks.count, first_computed = p->invariant_count;
    p->invariant_count = literals;
    gt_lift(&l, &root, 1, offset);
    GT_TRY(gt_lay_out_parameters(&l, err));
    gt_program added = *p;
    added.tasks.at += first_task;
    added.tasks.count -= first_task;
    move_invariants(&(gt_writer){.arena = w->arena, .program = &added}, p->parameter_count, literals,
                    first_computed);
    p->tables = added.tables;
    p->invariant_count = first_computed;
    gt_reserve_values(w, true, added.invariant_count - literals);
    return GT_OK;
}

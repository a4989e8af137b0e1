/* Puts a program together: loads, an engine's forward tasks, the loss, adjoints and the update. */
#include <stdlib.h>
#include <string.h>

#include "compile/autodiff/adjoint.h"
#include "compile/autodiff/update.h"
#include "compile/canonicalize/canonicalize.h"
#include "compile/canonicalize/open_dots.h"
#include "compile/canonicalize/training.h"
#include "compile/fuse/fuse.h"
#include "compile/layout/dynamic_tables.h"
#include "compile/lift/lifter.h"
#include "compile/memory/allocate.h"
#include "compile/order/phases.h"
#include "compile/repeats/choose.h"
#include "compile/repeats/pieces.h"
#include "graph/expand.h"
#include "graph/unroll.h"
#include "ir/verify.h"

typedef struct {
    gt_request *request;
    gt_lifter lifter;
    gt_graph unrolled;    /* empty unless repeats had to be */
    gt_piece_plan pieces; /* empty unless some stay */
    gt_graph opened;      /* empty unless dots had to be expanded */
    gt_graph folded;      /* borrowed */
    gt_ints assignments;
    gt_graph canonical;    /* empty unless it differs from the graph */
    gt_separate_loss loss; /* empty unless the forward pass is shared */
    gt_ints roots;    /* the outputs or traced nodes, the watched nodes, the assigned values, then the loss */
    int32_t *offsets; /* of their activations */
    int32_t result_count, watched_count;
    bool has_gradients, is_training;
    gt_forward *forward; /* if that is all that is to be made */
} compilation;

static void write_literals(compilation *c) {
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    p->parameter_count = c->request->own_slots;
    for (int32_t slot = p->parameter_count; slot < l->graph->slot_count; slot++)
        GT_PUSH(l->arena, p->literals, gt_slot_value(l->graph, slot));
    for (int32_t i = 0; i < c->pieces.literals.count; i++)
        GT_PUSH(l->arena, p->literals, c->pieces.literals.at[i]);
    l->training_offset = p->parameter_count + p->literals.count;
    bool watches_flags = p->purpose == GT_BACKWARD && c->request->engine == GT_LIFTED;
    for (gt_node node = 0; watches_flags && node < c->request->own_nodes; node++)
        if (gt_op_of(l->graph, node) == GT_OP_TRAINING)
            GT_PUSH(l->arena, l->flags, node);
    for (int32_t i = 0; i <= l->flags.count; i++)
        GT_PUSH(l->arena, p->literals, c->is_training);
    gt_reserve_values(&l->writer, true, ((int64_t)l->training_offset + l->flags.count + 8) / 8 * 8);
}

static gt_status check_targets_are_given(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    const gt_graph *g = l->graph;
    if (c->request->target_columns >= g->targets.count || c->request->purpose == GT_TRACE)
        return GT_OK;
    bool *live = c->pieces.marks ? NULL : gt_reached(l->arena, g, c->roots.at, c->roots.count, false);
    for (int32_t column = c->request->target_columns; column < g->targets.count; column++)
        if (live ? live[g->targets.at[column]] : c->pieces.marks[g->targets.at[column]])
            return GT_FAIL(err, GT_EINVAL,
                           "node %lld stands for column %d of y, which this call does not have",
                           gt_shown_id(g, g->targets.at[column]), column + 1);
    gt_arena_drop(l->arena, live);
    return GT_OK;
}

static bool is_computed_invariant(const gt_graph *g, gt_node node, bool varies) {
    return !varies && gt_op_of(g, node) != GT_OP_CONST;
}

static void choose_roots(compilation *c) {
    gt_lifter *l = &c->lifter;
    const gt_graph *g = l->graph;
    const gt_request *request = c->request;
    for (gt_node node = 0; request->purpose == GT_TRACE && node < request->own_nodes; node++)
        if (gt_op_of(g, node) != GT_OP_REMOVED)
            GT_PUSH(l->arena, c->roots, node);
    for (int32_t i = 0; (request->purpose <= GT_EVALUATE || c->forward) && i < g->outputs.count; i++)
        GT_PUSH(l->arena, c->roots, g->outputs.at[i]);
    c->result_count = c->roots.count;
    if (request->purpose == GT_BACKWARD && request->engine != GT_LIFTED) {
        gt_order order = gt_order_from(l->arena, g, &request->loss, 1);
        const bool *varying = gt_varying(l->arena, g, &order);
        for (int32_t i = 0; i < order.count; i++)
            if (order.nodes[i] < request->own_nodes &&
                is_computed_invariant(g, order.nodes[i], varying[order.nodes[i]]))
                GT_PUSH(l->arena, c->roots, order.nodes[i]);
    }
    c->watched_count = c->roots.count - c->result_count;
    if (c->is_training && !c->forward)
        c->assignments = gt_find_assignments(l->arena, g, request->loss);
    l->writer.program->keeps_statistics = c->assignments.count > 0;
    for (int32_t i = 0; request->purpose == GT_TRAIN && i < c->assignments.count; i++)
        GT_PUSH(l->arena, c->roots, gt_operand(g, c->assignments.at[i], 1));
    if (request->loss != GT_NO_NODE)
        GT_PUSH(l->arena, c->roots, request->loss);
    c->offsets = GT_TAKE(l->arena, int32_t, c->roots.count);
}

/* The reference engine keeps its values to itself. */
static gt_status verify(const compilation *c, const char *pass, gt_error *err) {
    const char *wanted = getenv("GTRAIN_VERIFY");
    const gt_program *p = c->lifter.writer.program;
    if (!wanted || !*wanted || c->request->engine == GT_REFERENCE)
        return GT_OK;
    return gt_verify(c->lifter.arena, p, p->parameter_count + p->literals.count, pass, err);
}

static void survey_reference(const gt_lifter *l) {
    const gt_graph *g = l->graph;
    gt_program *p = l->writer.program;
    int32_t *depths = GT_TAKE(l->arena, int32_t, g->count);
    for (int32_t i = 0; i < p->reference.order.count; i++) {
        gt_node node = p->reference.order.nodes[i];
        for (int which = 0; which < gt_arity_of(g, node); which++)
            depths[node] = GT_MAX(depths[node], depths[gt_operand(g, node, which)]);
        depths[node] += gt_op_of(g, node) == GT_OP_BATCH_SUM;
        p->reference.batch_depth = GT_MAX(p->reference.batch_depth, depths[node]);
        p->has_lookups |= gt_op_of(g, node) == GT_OP_LOOKUP;
    }
    p->has_batch_sums = p->reference.batch_depth > 0;
    gt_arena_drop(l->arena, depths);
}

static gt_status write_reference(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    p->reference.order = gt_order_from(l->arena, l->graph, c->roots.at, c->roots.count);
    p->reference.loss = c->request->loss;
    survey_reference(l);
    for (int32_t i = 0; i < c->roots.count; i++) {
        c->offsets[i] = gt_reserve_values(&l->writer, false, 1);
        GT_PUSH(l->arena, p->reference.shown, (gt_node_offset){c->roots.at[i], c->offsets[i]});
    }
    gt_write_task(&l->writer, (gt_task){.kind = GT_TASK_REFERENCE});
    GT_PUSH(l->arena, p->steps, (gt_plan_step){GT_STEP_MAP, p->reference.order.count, .interpreted = true});
    return gt_graph_copy(l->graph, &p->reference.graph, err);
}

/* Batch-invariant tasks depend on no others. With them first, the rest form one run over the rows. */
static void hoist_invariant_tasks(const gt_writer *w) {
    gt_program *p = w->program;
    gt_task *sorted = GT_TAKE(w->arena, gt_task, p->tasks.count), *next = sorted;
    for (int invariant = 1; invariant >= 0; invariant--)
        for (int32_t i = 0; i < p->tasks.count; i++)
            if (p->tasks.at[i].invariant == invariant)
                *next++ = p->tasks.at[i];
    if (p->tasks.count > 0)
        memcpy(p->tasks.at, sorted, (size_t)p->tasks.count * sizeof *sorted);
}

static bool is_lifted(const gt_request *request) {
    return request->engine == GT_LIFTED && request->purpose != GT_TRACE;
}

static gt_order order_of_roots(const compilation *c) {
    const gt_lifter *l = &c->lifter;
    return l->graph->unordered ? gt_order_from(l->arena, l->graph, c->roots.at, c->roots.count)
                               : gt_order_all(l->arena, l->graph);
}

static gt_status canonicalize(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    l->order = order_of_roots(c);
    gt_canonical_request request = {l->graph,
                                    l->order,
                                    c->roots.at,
                                    c->roots.count,
                                    c->request->purpose == GT_BACKWARD ? 0 : c->request->own_slots,
                                    &l->writer.program->assumptions};
    GT_TRY(gt_canonicalize(l->arena, &request, &c->canonical, err));
    if (c->canonical.count > 0) {
        gt_arena_drop(l->arena, l->order.nodes);
        gt_graph_free(&c->opened);
        l->graph = &c->canonical;
        l->order = order_of_roots(c);
    }
    return GT_OK;
}

static gt_status write_forward(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    const gt_request *request = c->request;
    if (request->engine == GT_REFERENCE)
        return write_reference(c, err);
    if (is_lifted(request)) {
        gt_lift(l, c->roots.at, c->roots.count, c->offsets);
        gt_arena_drop(l->arena, l->order.nodes);
        GT_TRY(gt_lay_out_parameters(l, err));
        if (l->masked_columns) /* the first task loads x */
            l->writer.program->tasks.at[0].load.masked_columns =
                gt_write_set(&l->writer, l->masked_columns, l->graph->inputs.count);
        hoist_invariant_tasks(&l->writer);
        return verify(c, "lift and lay out", err);
    }
    gt_write_by_node(l, c->roots.at, c->roots.count, c->offsets);
    return verify(c, "interpret", err);
}

/* Gives every computed batch-invariant node that has memory an offset in the parameters that will hold its
 * gradient. */
static void list_watched(compilation *c) {
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    for (int32_t i = 0; i < c->watched_count; i++)
        GT_PUSH(l->arena, p->watched,
                (gt_id_offset){gt_id_of(l->graph, c->roots.at[c->result_count + i]),
                               gt_reserve_values(&l->writer, true, 1)});
    for (const gt_item *item = l->items.at; item < l->items.at + l->items.count; item++)
        if (item->invariant && item->kind != GT_ITEM_LIST && item->node < c->request->own_nodes)
            GT_PUSH(l->arena, p->watched,
                    (gt_id_offset){gt_id_of(l->graph, item->node), gt_offset_of(l, item->node)});
    for (int32_t i = 0; i < l->flags.count; i++)
        GT_PUSH(l->arena, p->watched,
                (gt_id_offset){gt_id_of(l->graph, l->flags.at[i]), gt_flag_offset(l, l->flags.at[i])});
}

static void write_backward(compilation *c) {
    const gt_writer *w = &c->lifter.writer;
    gt_program *p = w->program;
    if (p->purpose == GT_BACKWARD)
        list_watched(c);
    int32_t forward_count = p->tasks.count, loss = c->offsets[c->roots.count - 1];
    gt_gradients g = gt_gradients_begin(w);
    g.costs = c->request->costs;
    gt_ints trained = {0};
    if (p->purpose == GT_TRAIN)
        trained = gt_list_trained(w, c->request,
                                  c->pieces.is_trained
                                      ? c->pieces.is_trained
                                      : gt_find_trained(w->arena, c->lifter.graph, c->request->loss));
    for (int32_t i = 0; i < trained.count; i++)
        g.flags[true][trained.at[i]] = GT_NEEDS_GRADIENT;
    if (p->purpose == GT_BACKWARD) {
        gt_flag_all(&g, gt_range_view(true, 0, p->parameter_count), GT_NEEDS_GRADIENT);
        g.flags[true][c->lifter.training_offset] = GT_NEEDS_GRADIENT;
        /* A less or a detach has a gradient of its own, though it passes none on. */
        for (int32_t i = 0; i < p->watched.count; i++)
            g.flags[true][p->watched.at[i].offset] = GT_NEEDS_GRADIENT;
        for (int32_t i = 0; i < c->watched_count; i++)
            g.flags[false][c->offsets[c->result_count + i]] = GT_NEEDS_GRADIENT;
    }
    if (p->purpose == GT_TRACE)
        gt_flag_all(&g, gt_range_view(false, 0, p->activation_gradients), GT_NEEDS_GRADIENT);

    if (c->request->engine == GT_REFERENCE) {
        gt_flag_all(&g, gt_range_view(false, c->offsets[0], c->roots.count), GT_HAS_GRADIENT);
    } else {
        gt_write_task(w, (gt_task){GT_TASK_LOSS, .loss = {loss, gt_gradient_offset(&g, false, loss)}});
        g.flags[false][loss] |= GT_HAS_GRADIENT;
        gt_write_adjoints(&g, forward_count);
        if (!c->request->dynamic)
            gt_zero_missing_gradients(&g, &trained);
    }

    if (p->purpose == GT_TRACE)
        gt_complete_gradients(&g, gt_range_view(false, 0, p->activation_gradients));
    gt_contributions watched = {.kind = {.sddmm = true}};
    for (int32_t i = 0; i < c->watched_count; i++) {
        int32_t offset = c->offsets[c->result_count + i];
        if (gt_flagged(&g, false, offset, GT_HAS_GRADIENT))
            gt_contribute(&g, &watched, p->watched.at[i].offset, gt_gradient_offset(&g, false, offset),
                          GT_NONE);
    }
    gt_write_contributions(&g, &watched);
    if (p->purpose == GT_TRAIN && c->assignments.count > 0)
        gt_write_assignments(w, c->lifter.graph, &c->assignments,
                             c->offsets + c->result_count + c->watched_count);
    p->words_before_update = p->tables.count;
    if (trained.count > 0)
        gt_write_update(c->request, &g, &trained);
}

static void write_results(compilation *c) {
    const gt_writer *w = &c->lifter.writer;
    gt_program *p = w->program;
    for (int32_t i = 0; p->purpose == GT_TRACE && i < c->result_count; i++)
        GT_PUSH(w->arena, p->traced, (gt_node_offset){c->roots.at[i], c->offsets[i]});
    if (p->purpose <= GT_EVALUATE && c->result_count > 0) {
        gt_store store = {gt_write_index(w, c->offsets, c->result_count), c->result_count};
        gt_write_task(w, (gt_task){GT_TASK_STORE, .store = store});
    }
    if (p->purpose == GT_EVALUATE && c->request->engine != GT_REFERENCE)
        gt_write_task(w, (gt_task){GT_TASK_LOSS, .loss = {c->offsets[c->roots.count - 1], GT_NONE}});
}

/* The other engines, and a trace, take every node by itself. */
static gt_status open_dots(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    const gt_graph *g = l->graph;
    gt_request *request = c->request;
    if (is_lifted(request))
        GT_TRY(gt_open_dots(l->arena, g, &c->opened, err));
    else if (gt_has_dots_from(g, 0))
        GT_TRY(gt_expand_copy(g, NULL, &c->opened, err));
    if (c->opened.count == 0)
        return GT_OK;
    l->graph = &c->opened;
    if (request->loss != GT_NO_NODE)
        request->loss = gt_scalar_of(l->graph, gt_id_of(g, request->loss)).node;
    request->own_nodes = gt_scalar_of(l->graph, gt_id_of(g, request->own_nodes - 1)).node + 1;
    return GT_OK;
}

static void find_roots(compilation *c) {
    gt_lifter *l = &c->lifter;
    c->folded = gt_fold_training_flag(l->arena, l->graph, c->is_training);
    l->graph = &c->folded;
    choose_roots(c);
}

static void write_literals_and_loads(compilation *c) {
    const gt_request *request = c->request;
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    const gt_graph *g = l->graph;
    l->offsets = GT_TAKE(l->arena, int32_t, g->count);
    write_literals(c);
    p->reference.x = gt_write_load(l, &g->inputs, (gt_load){.columns = g->inputs.count});
    p->reference.y = gt_write_load(
        l, &g->targets,
        (gt_load){.columns = request->target_columns, .targets = true, .labels = request->labels});
}

static gt_status write_whole_forward(compilation *c, gt_error *err) {
    GT_TRY(open_dots(c, err));
    find_roots(c);
    GT_TRY(check_targets_are_given(c, err));
    if (is_lifted(c->request))
        GT_TRY(canonicalize(c, err));
    write_literals_and_loads(c);
    return write_forward(c, err);
}

/* The other engines take every node by itself, and a backward pass gives a gradient for each id. */
static gt_status unroll(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    gt_request *request = c->request;
    const gt_graph *g = l->graph;
    if (g->repeats.count == 0)
        return GT_OK;
    const bool *stays =
        is_lifted(request) && request->purpose != GT_BACKWARD ? gt_choose_repeats(l->arena, g) : NULL;
    if (stays && !memchr(stays, false, (size_t)g->repeats.count))
        return GT_OK;
    gt_landmarks landmarks = {request->loss, request->own_nodes};
    GT_TRY(gt_unroll_some(g, stays, &c->unrolled, &landmarks, err));
    l->graph = &c->unrolled;
    request->loss = landmarks.node;
    request->own_nodes = landmarks.count;
    return GT_OK;
}

static gt_status write_pieces(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    find_roots(c);
    c->pieces = (gt_piece_plan){l->arena, l->graph, .request = c->request};
    GT_TRY(gt_plan_pieces(&c->pieces, c->roots.at, c->roots.count, err));
    GT_TRY(check_targets_are_given(c, err));
    write_literals_and_loads(c);
    gt_write_pieces(&c->pieces, l, c->roots.at, c->roots.count, c->offsets);
    hoist_invariant_tasks(&l->writer);
    GT_TRY(verify(c, "lift the pieces", err));
    gt_fuse_maps(&l->writer, c->offsets, c->roots.count, gt_most_map_ops(c->request));
    return verify(c, "fuse", err);
}

static gt_status run_passes(gt_arena_work *passes, compilation *c, const gt_graph *g, gt_program **out,
                            gt_error *err) {
    const gt_request *request = c->request;
    gt_program *program = gt_allocate(1, sizeof *program, err);
    if (!program)
        return GT_ENOMEM;
    program->purpose = request->purpose;
    program->dtype = g->dtype;
    program->precision = request->precision;
    program->schedule = request->schedule;
    c->lifter = (gt_lifter){.writer = {.program = program}, .graph = g, .request = request};
    c->lifter.may_move_slots = !request->costs->keeps_parameter_order && request->purpose != GT_BACKWARD;
    gt_status status = gt_with_arena(passes, c, err);
    gt_graph *graphs[] = {&c->unrolled, &c->opened, &c->canonical, &c->loss.graph, &c->loss.canonical};
    for (size_t i = 0; i < GT_LENGTH(graphs); i++)
        gt_graph_free(graphs[i]);
    if (status == GT_OK)
        *out = program;
    else
        gt_program_free(program);
    return status;
}

static gt_status compile_forward(gt_arena *arena, void *context, gt_error *err) {
    compilation *c = context;
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    l->arena = l->writer.arena = arena;
    GT_TRY(write_whole_forward(c, err));
    c->forward->has_invariants = gt_has_op(l->graph, GT_OP_TRAINING) || p->has_batch_sums;
    for (int32_t i = 0; i < p->tasks.count; i++)
        c->forward->has_invariants |= p->tasks.at[i].invariant;
    c->forward->offsets = c->offsets;
    gt_arena_move(arena, &p->arena, c->offsets);
    gt_program_keep_lists(p, arena, &p->arena);
    return GT_OK;
}

/* Leaves it empty if the outputs read a target. */
static gt_status make_forward(const gt_request *whole, const gt_forward_plan *plan, gt_error *err) {
    gt_request request = *whole;
    request.purpose = GT_TRAIN;
    request.loss = GT_NO_NODE;
    request.target_columns = 0;
    request.has_few_rows = plan->has_few_rows;
    gt_forward made = {.key = plan->key, .id_count = gt_id_count(&plan->graph)};
    gt_forward_free(whole->forward);
    compilation c = {.request = &request, .is_training = plan->is_training, .forward = &made};
    gt_status status = run_passes(compile_forward, &c, &plan->graph, &made.program, err);
    if (status == GT_OK)
        *whole->forward = made;
    return status == GT_EINVAL ? GT_OK : status;
}

/* Gives NULL if the program is to be lifted whole. */
static gt_status find_forward(compilation *c, const gt_forward **found, gt_error *err) {
    const gt_request *request = c->request;
    const gt_forward *forward = request->forward;
    gt_forward_plan plan;
    *found = NULL;
    if (!forward || !is_lifted(request) || !gt_plan_forward(c->lifter.graph, request, c->is_training, &plan))
        return GT_OK;
    if (request->loss != GT_NO_NODE) {
        GT_TRY(gt_separate_the_loss(c->lifter.arena, c->lifter.graph, request, &c->loss, err));
        if (c->loss.graph.outputs.count == 0)
            return GT_OK;
    }
    if (!forward->program || forward->key != plan.key)
        GT_TRY(make_forward(request, &plan, err));
    if (forward->program &&
        (request->purpose != GT_BACKWARD || !(forward->has_invariants || forward->program->layout)))
        *found = forward;
    return GT_OK;
}

static gt_status write_shared_forward(compilation *c, const gt_forward *forward, gt_error *err) {
    gt_lifter *l = &c->lifter;
    find_roots(c);
    gt_copy_forward(&l->writer, forward);
    c->request->forward->uses++;
    for (int32_t i = 0; i < c->result_count; i++)
        c->offsets[i] = forward->offsets[i];
    if (c->request->loss != GT_NO_NODE)
        GT_TRY(gt_join_loss(&l->writer, forward, c->request, &c->loss, &c->offsets[c->roots.count - 1], err));
    l->training_offset = l->writer.program->parameter_count + l->writer.program->literals.count - 1;
    hoist_invariant_tasks(&l->writer);
    return verify(c, "join the loss", err);
}

static gt_status compile(gt_arena *arena, void *context, gt_error *err) {
    compilation *c = context;
    const gt_request *request = c->request;
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    l->arena = l->writer.arena = arena;
    c->has_gradients = request->purpose >= GT_BACKWARD && request->loss != GT_NO_NODE;
    c->is_training = c->has_gradients && !request->of_prediction;
    GT_TRY(unroll(c, err));
    const gt_forward *forward = NULL;
    if (l->graph->repeats.count == 0)
        GT_TRY(find_forward(c, &forward, err));
    const gt_program *kept = request->forward ? request->forward->program : NULL;
    if (!forward && kept && kept->tables.count > GT_MOST_IDLE_WORDS)
        gt_forward_free(request->forward);
    GT_TRY(forward                       ? write_shared_forward(c, forward, err)
           : l->graph->repeats.count > 0 ? write_pieces(c, err)
                                         : write_whole_forward(c, err));
    write_results(c);
    if (c->has_gradients)
        write_backward(c);
    if (request->dynamic)
        gt_add_partial_sums(&l->writer, request->dynamic);
    GT_TRY(verify(c, "differentiate", err));
    /* A dynamic layer is never stitched, and its partial sums must stay just before their sum. */
    const int32_t most_stitched =
        p->purpose == GT_TRAIN && !request->dynamic ? request->costs->most_stitched : 0;
    if (is_lifted(request) && most_stitched > 0 && p->tasks.count >= GT_MANY_TASKS) {
        gt_order_in_phases(&l->writer);
        GT_TRY(verify(c, "order", err));
    }
    if (is_lifted(request) && p->activation_count > request->costs->most_unshared_activations) {
        gt_allocate_activations(&l->writer, most_stitched);
        GT_TRY(verify(c, "allocate", err));
    }
    if (request->dynamic && l->dot_terms == 0) {
        gt_reserve_dynamic_tables(&l->writer, request->dynamic);
        GT_TRY(verify(c, "place the edges", err));
    }
    gt_program_keep_lists(p, arena, &p->arena);
    return GT_OK;
}

gt_status gt_program_new(const gt_graph *g, const gt_request *request, gt_program **out, gt_error *err) {
    gt_request own = *request;
    return run_passes(compile, &(compilation){.request = &own}, g, out, err);
}

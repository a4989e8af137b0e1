/* Puts a program together: loads, an engine's forward tasks, the loss, adjoints and the update. */
#include <stdlib.h>
#include <string.h>

#include "plan/adjoint.h"
#include "plan/lifter.h"

enum { FEW_PLACES = 4096 }; /* to update: passing over them all costs CUDA less than any table */

typedef struct {
    const gt_request *request;
    gt_lifter lifter;
    gt_ints roots; /* the outputs or traced nodes, the watched nodes, then the loss */
    int32_t *slots;
    int32_t result_count, watched_count;
    bool has_gradients;
} compilation;

static void write_literals(compilation *c) {
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    p->parameter_count = c->request->own_slots;
    for (int32_t slot = p->parameter_count; slot < l->graph->slot_count; slot++)
        GT_PUSH(l->arena, p->literals, l->graph->values[slot]);
    bool watches_flags = p->purpose == GT_BACKWARD && c->request->engine == GT_LIFTED;
    for (gt_node node = 0; watches_flags && node < c->request->own_nodes; node++)
        if (gt_op_of(l->graph, node) == GT_OP_TRAINING)
            GT_PUSH(l->arena, l->flags, node);
    for (int32_t i = 0; i <= l->flags.count; i++)
        GT_PUSH(l->arena, p->literals, (float)(c->has_gradients && !c->request->of_prediction));
    l->training_place = l->graph->slot_count;
    gt_new_places(&l->writer, true, ((int64_t)l->graph->slot_count + l->flags.count + 8) / 8 * 8);
}

static int32_t write_load(gt_lifter *l, const gt_nodes *leaves, gt_load load) {
    if (load.columns == 0)
        return GT_NONE;
    load.blanks = GT_NONE;
    load.out = gt_new_places(&l->writer, false, load.columns);
    for (int32_t i = 0; i < GT_MIN(load.columns, leaves->count); i++)
        gt_set_place(l, leaves->at[i], load.out + i);
    gt_write_task(&l->writer, (gt_task){GT_TASK_LOAD, .load = load});
    return load.out;
}

static gt_status check_targets_are_given(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    const gt_graph *g = l->graph;
    if (c->request->target_columns >= g->targets.count || c->request->purpose == GT_TRACE)
        return GT_OK;
    bool *live = gt_reached(l->arena, g, c->roots.at, c->roots.count, false);
    for (int32_t column = c->request->target_columns; column < g->targets.count; column++)
        if (live[g->targets.at[column]])
            return GT_FAIL(err, GT_EINVAL, "node %d stands for column %d of y, which this call does not have",
                           g->targets.at[column] + 1, column + 1);
    gt_arena_drop(l->arena, live);
    return GT_OK;
}

static bool is_computed_uniform(const gt_graph *g, gt_node node, bool varies) {
    return !varies && gt_op_of(g, node) != GT_OP_CONST;
}

static void choose_roots(compilation *c) {
    gt_lifter *l = &c->lifter;
    const gt_graph *g = l->graph;
    const gt_request *request = c->request;
    for (gt_node node = 0; request->purpose == GT_TRACE && node < request->own_nodes; node++)
        if (gt_op_of(g, node) != GT_OP_REMOVED)
            GT_PUSH(l->arena, c->roots, node);
    for (int32_t i = 0; request->purpose <= GT_EVALUATE && i < g->outputs.count; i++)
        GT_PUSH(l->arena, c->roots, g->outputs.at[i]);
    c->result_count = c->roots.count;
    if (request->purpose == GT_BACKWARD && request->engine != GT_LIFTED) {
        gt_order order = gt_order_from(l->arena, g, &request->loss, 1);
        const bool *varying = gt_varying(l->arena, g, &order);
        for (int32_t i = 0; i < order.count; i++)
            if (order.nodes[i] < request->own_nodes &&
                is_computed_uniform(g, order.nodes[i], varying[order.nodes[i]]))
                GT_PUSH(l->arena, c->roots, order.nodes[i]);
    }
    c->watched_count = c->roots.count - c->result_count;
    if (request->loss != GT_NO_NODE)
        GT_PUSH(l->arena, c->roots, request->loss);
    c->slots = GT_TAKE(l->arena, int32_t, c->roots.count);
}

static gt_status write_reference(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    p->reference.order = gt_order_from(l->arena, l->graph, c->roots.at, c->roots.count);
    p->reference.loss = c->request->loss;
    for (int32_t i = 0; i < c->roots.count; i++) {
        c->slots[i] = gt_new_places(&l->writer, false, 1);
        GT_PUSH(l->arena, p->reference.shown, (gt_node_place){c->roots.at[i], c->slots[i]});
    }
    gt_write_task(&l->writer, (gt_task){.kind = GT_TASK_REFERENCE});
    GT_PUSH(l->arena, p->steps, (gt_plan_step){GT_STEP_MAP, p->reference.order.count, .interpreted = true});
    return gt_graph_copy(l->graph, &p->reference.graph, err);
}

/* Uniform tasks depend on no others. With them first, the rest form one run over the rows. */
static void hoist_uniform_tasks(const gt_writer *w) {
    gt_program *p = w->program;
    gt_task *sorted = GT_TAKE(w->arena, gt_task, p->tasks.count), *next = sorted;
    for (int uniform = 1; uniform >= 0; uniform--)
        for (int32_t i = 0; i < p->tasks.count; i++)
            if (p->tasks.at[i].uniform == uniform)
                *next++ = p->tasks.at[i];
    if (p->tasks.count > 0)
        memcpy(p->tasks.at, sorted, (size_t)p->tasks.count * sizeof *sorted);
}

static gt_status write_forward(compilation *c, gt_error *err) {
    gt_lifter *l = &c->lifter;
    const gt_request *request = c->request;
    if (request->engine == GT_REFERENCE)
        return write_reference(c, err);
    if (request->engine == GT_LIFTED && request->purpose != GT_TRACE) {
        gt_lift(l, c->roots.at, c->roots.count, c->slots);
        GT_TRY(gt_settle_packs(l, err));
        if (l->blanks) /* the first task loads x */
            l->writer.program->tasks.at[0].load.blanks =
                gt_write_set(&l->writer, l->blanks, l->graph->inputs.count);
        hoist_uniform_tasks(&l->writer);
        return GT_OK;
    }
    for (int32_t i = 0; i < c->roots.count; i++)
        c->slots[i] = gt_batch_node(l, c->roots.at[i], false);
    gt_flush_batch(l);
    return GT_OK;
}

/* Gives every computed uniform node that has memory a place in U that will hold its gradient. */
static void list_watched(compilation *c) {
    gt_lifter *l = &c->lifter;
    gt_program *p = l->writer.program;
    for (int32_t i = 0; i < c->watched_count; i++)
        GT_PUSH(l->arena, p->watched,
                (gt_node_place){c->roots.at[c->result_count + i], gt_new_places(&l->writer, true, 1)});
    for (const gt_item *item = l->items.at; item < l->items.at + l->items.count; item++)
        if (item->uniform && item->node < c->request->own_nodes)
            GT_PUSH(l->arena, p->watched, (gt_node_place){item->node, gt_place_of(l, item->node)});
    for (int32_t i = 0; i < l->flags.count; i++)
        GT_PUSH(l->arena, p->watched, (gt_node_place){l->flags.at[i], gt_flag_place(l, l->flags.at[i])});
}

/* The places of the trainable parameters that the loss's gradient reaches, ascending. */
static gt_ints find_trained(compilation *c) {
    gt_lifter *l = &c->lifter;
    const gt_graph *g = l->graph;
    const gt_program *p = l->writer.program;
    bool *reached = gt_reached(l->arena, g, &c->request->loss, 1, true),
         *is_trained = GT_TAKE(l->arena, bool, p->parameter_count);
    for (gt_node node = 0; node < g->count; node++)
        if (reached[node] && gt_is_trainable(g, node))
            is_trained[gt_home_of(p->homes, gt_leaf_number(g, node))] = true;
    gt_ints trained = {0};
    for (int32_t place = 0; place < p->parameter_count; place++)
        if (is_trained[place])
            GT_PUSH(l->arena, trained, place);
    gt_arena_drop(l->arena, reached);
    gt_arena_drop(l->arena, is_trained);
    return trained;
}

static int32_t write_untrained(const gt_writer *w, const gt_ints *trained) {
    int32_t places = w->program->parameter_count;
    bool *untrained = GT_TAKE(w->arena, bool, places);
    memset(untrained, true, (size_t)places);
    for (int32_t i = 0; i < trained->count; i++)
        untrained[trained->at[i]] = false;
    int32_t set = gt_write_set(w, untrained, places);
    gt_arena_drop(w->arena, untrained);
    return set;
}

/* Passing over the holes of a matrix is faster than listing its weights. On CUDA so is passing over the
 * constants between two layers. */
static void write_update(const gt_request *request, const gt_gradients *g, const gt_ints *trained) {
    const gt_writer *w = &g->writer;
    const gt_program *p = w->program;
    gt_update_task update = {GT_NO_INDEX, trained->count, p->uniform_gradients, GT_NONE};
    int32_t last = trained->at[trained->count - 1],
            first = trained->at[0] / GT_PACK_ALIGNMENT * GT_PACK_ALIGNMENT, span = last - first + 1,
            with_gradients = 0;
    bool on_cuda = gt_trains_on_cuda(request), has_gaps = last - trained->at[0] >= trained->count;
    bool may_hold = p->homes || (on_cuda && has_gaps);
    for (int32_t place = first; may_hold && place <= last; place++)
        with_gradients += gt_flagged(g, true, place, GT_HAS_GRADIENT);
    bool is_run = may_hold && (with_gradients > span / 2 || (on_cuda && span <= FEW_PLACES));
    if (p->homes || is_run)
        update.held = write_untrained(w, trained);
    update.count = is_run ? span : trained->count;
    update.slots = is_run ? gt_consecutive(first) : gt_write_index(w, trained->at, trained->count);
    gt_write_task(w, (gt_task){GT_TASK_NORM, true, .update = update});
    gt_write_task(w, (gt_task){GT_TASK_UPDATE, true, .update = update});
}

static void write_backward(compilation *c) {
    const gt_writer *w = &c->lifter.writer;
    gt_program *p = w->program;
    if (p->purpose == GT_BACKWARD)
        list_watched(c);
    int32_t forward_count = p->tasks.count, loss = c->slots[c->roots.count - 1];
    gt_gradients g = gt_gradients_begin(w);
    gt_ints trained = p->purpose == GT_TRAIN ? find_trained(c) : (gt_ints){0};
    for (int32_t i = 0; i < trained.count; i++)
        g.flags[true][trained.at[i]] = GT_NEEDS_GRADIENT;
    if (p->purpose == GT_BACKWARD) {
        gt_flag_all(&g, gt_place_range(true, 0, p->parameter_count), GT_NEEDS_GRADIENT);
        g.flags[true][c->lifter.training_place] = GT_NEEDS_GRADIENT;
        /* A less or a detach has a gradient of its own, though it passes none on. */
        for (int32_t i = 0; i < p->watched.count; i++)
            g.flags[true][p->watched.at[i].place] = GT_NEEDS_GRADIENT;
        for (int32_t i = 0; i < c->watched_count; i++)
            g.flags[false][c->slots[c->result_count + i]] = GT_NEEDS_GRADIENT;
    }
    if (p->purpose == GT_TRACE)
        gt_flag_all(&g, gt_place_range(false, 0, p->slot_gradients), GT_NEEDS_GRADIENT);

    if (c->request->engine == GT_REFERENCE) {
        gt_flag_all(&g, gt_place_range(false, c->slots[0], c->roots.count), GT_HAS_GRADIENT);
    } else {
        gt_write_task(w, (gt_task){GT_TASK_LOSS, .loss = {loss, gt_gradient_place(&g, false, loss)}});
        g.flags[false][loss] |= GT_HAS_GRADIENT;
        gt_write_adjoints(&g, forward_count);
    }

    if (p->purpose == GT_TRACE)
        gt_complete_gradients(&g, gt_place_range(false, 0, p->slot_gradients));
    gt_shares watched = {.kind = {.dots = true}};
    for (int32_t i = 0; i < c->watched_count; i++) {
        int32_t slot = c->slots[c->result_count + i];
        if (gt_flagged(&g, false, slot, GT_HAS_GRADIENT))
            gt_add_share(&g, &watched, p->watched.at[i].place, gt_gradient_place(&g, false, slot), GT_NONE);
    }
    gt_write_shares(&g, &watched);
    p->words_before_update = p->tables.count;
    if (trained.count > 0)
        write_update(c->request, &g, &trained);
}

static void write_results(compilation *c) {
    const gt_writer *w = &c->lifter.writer;
    gt_program *p = w->program;
    for (int32_t i = 0; p->purpose == GT_TRACE && i < c->result_count; i++)
        GT_PUSH(w->arena, p->traced, (gt_node_place){c->roots.at[i], c->slots[i]});
    if (p->purpose <= GT_EVALUATE && c->result_count > 0) {
        gt_store store = {gt_write_index(w, c->slots, c->result_count), c->result_count};
        gt_write_task(w, (gt_task){GT_TASK_STORE, .store = store});
    }
    if (p->purpose == GT_EVALUATE && c->request->engine != GT_REFERENCE)
        gt_write_task(w, (gt_task){GT_TASK_LOSS, .loss = {c->slots[c->roots.count - 1], GT_NONE}});
}

static void keep_lists(gt_arena *arena, gt_program *p) {
    void *lists[] = {p->tasks.at,
                     p->tables.at,
                     p->operands.at,
                     p->expressions.contents.at,
                     p->expressions.ends.at,
                     p->steps.at,
                     p->literals.at,
                     p->zeros.at,
                     p->traced.at,
                     p->watched.at,
                     p->reference.order.nodes,
                     p->reference.shown.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_move(arena, &p->arena, lists[i]);
    p->expressions.by_hash = (gt_map){0};
}

static gt_status compile(gt_arena *arena, void *context, gt_error *err) {
    compilation *c = context;
    const gt_request *request = c->request;
    gt_lifter *l = &c->lifter;
    const gt_graph *g = l->graph;
    gt_program *p = l->writer.program;
    l->arena = l->writer.arena = arena;
    l->places = GT_TAKE(arena, int32_t, g->count);
    c->has_gradients = request->purpose >= GT_BACKWARD && request->loss != GT_NO_NODE;

    choose_roots(c);
    GT_TRY(check_targets_are_given(c, err));
    write_literals(c);
    p->reference.x = write_load(l, &g->inputs, (gt_load){.columns = g->inputs.count});
    p->reference.y =
        write_load(l, &g->targets,
                   (gt_load){.columns = request->target_columns, .targets = true, .labels = request->labels});
    GT_TRY(write_forward(c, err));
    write_results(c);
    if (c->has_gradients)
        write_backward(c);
    keep_lists(arena, p);
    return GT_OK;
}

gt_status gt_program_new(const gt_graph *g, const gt_request *request, gt_program **out, gt_error *err) {
    gt_program *program = gt_allocate(1, sizeof *program, err);
    if (!program)
        return GT_ENOMEM;
    program->purpose = request->purpose;
    program->precision = request->precision;
    program->schedule = request->schedule;
    compilation c = {.request = request,
                     .lifter = {.writer = {.program = program}, .graph = g, .request = request}};
    c.lifter.may_move_slots = request->target != GT_FOR_EXPORT && request->purpose != GT_BACKWARD;
    gt_status status = gt_with_arena(compile, &c, err);
    if (status == GT_OK)
        *out = program;
    else
        gt_program_free(program);
    return status;
}

void gt_program_free(gt_program *program) {
    if (!program)
        return;
    gt_graph_free(&program->reference.graph);
    gt_homes_assign(&program->homes, NULL);
    gt_arena_free(&program->arena);
    free(program);
}

void gt_program_halve(const gt_program *whole, gt_program *gradients, gt_program *update) {
    int32_t cut = 0;
    while (cut < whole->tasks.count && whole->tasks.at[cut].kind != GT_TASK_NORM)
        cut++;
    *gradients = *update = *whole;
    gradients->tasks.count = cut;
    update->tasks.at += cut;
    update->tasks.count -= cut;
    update->schedule = GT_STEPS_SCHEDULE; /* it has no rows to fuse */
}

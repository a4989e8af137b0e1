#include "plan/adjoint.h"

static gt_places weights_of(const gt_product *p) {
    bool by_source = gt_weights_run_by_source(p);
    return (gt_places){true, gt_consecutive(p->weights), p->units * p->sources,
                       by_source ? p->sources : p->units, by_source ? p->unit_stride : p->source_stride};
}

static gt_places results_of(const gt_task *task) {
    switch (task->kind) {
    case GT_TASK_PRODUCT:
        return gt_place_range(false, task->product.out, task->product.units * task->product.positions);
    case GT_TASK_SUM: return (gt_places){task->uniform, task->sum.out, task->sum.count, 0, 0};
    case GT_TASK_EXTREME: return gt_place_range(task->uniform, task->extreme.out, task->extreme.count);
    case GT_TASK_MAP: return gt_place_range(task->uniform, task->map.out, task->map.lanes);
    default: return (gt_places){0};
    }
}

static bool needs(const gt_gradients *g, gt_places places) {
    return gt_any_flagged(g, places, GT_NEEDS_GRADIENT);
}

static gt_places entries_of(const gt_gradients *g, bool uniform, gt_index start, int32_t rows,
                            gt_index index) {
    return (gt_places){uniform, index, gt_at(g->writer.program, start, rows), 0, 0};
}

/* For each operand of a map: its places, with a count of 0 if no gradient can reach it. */
static int32_t map_operands(const gt_gradients *g, const gt_task *task, gt_places *operands) {
    const gt_program *p = g->writer.program;
    int32_t length, count = 0;
    const int32_t *code = gt_interned(&p->expressions, task->map.expression, &length);
    bool reached[GT_MAX_EXPRESSION] = {0};
    reached[length - 1] = true;
    for (int32_t i = length - 1; i >= 0; i--)
        for (int which = 0; reached[i] && which < gt_op_arity[gt_instruction_op(code[i])]; which++)
            reached[gt_instruction_operand(code[i], which)] |=
                gt_op_passes_gradient(gt_instruction_op(code[i]), which);
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        if (gt_op_arity[op] > 0)
            continue;
        int32_t lanes = reached[i] && op != GT_OP_RANDOM ? task->map.lanes : 0;
        operands[count] = (gt_places){task->uniform || op == GT_OP_CONST,
                                      p->operands.at[task->map.operands + count].at, lanes, 0, 0};
        count++;
    }
    return count;
}

/* All of a task's results need a gradient when anything that it reads does. */
static bool reads_needy(const gt_gradients *g, const gt_task *task) {
    const gt_product *product = &task->product;
    const gt_sum *sum = &task->sum;
    gt_places operands[GT_MAX_EXPRESSION];
    switch (task->kind) {
    case GT_TASK_PRODUCT:
        return needs(g, weights_of(product)) ||
               needs(g, gt_place_range(false, product->in, product->sources * product->positions)) ||
               (product->bias != GT_NONE && needs(g, gt_place_range(true, product->bias, product->units)));
    case GT_TASK_SUM:
        return needs(g, entries_of(g, task->uniform, sum->start, sum->count, sum->source)) ||
               needs(g, entries_of(g, task->uniform || sum->uniform_factors, sum->start, sum->count,
                                   sum->factor)) ||
               needs(g, (gt_places){true, sum->bias, sum->count, 0, 0});
    case GT_TASK_EXTREME:
        return needs(
            g, entries_of(g, task->uniform, task->extreme.start, task->extreme.count, task->extreme.source));
    case GT_TASK_MAP:
        for (int32_t i = map_operands(g, task, operands) - 1; i >= 0; i--)
            if (needs(g, operands[i]))
                return true;
        return false;
    default: return false;
    }
}

static void write_product_adjoint(const gt_gradients *g, const gt_task *task) {
    const gt_writer *w = &g->writer;
    const gt_product *forward = &task->product;
    gt_places sources = gt_place_range(false, forward->in, forward->sources * forward->positions),
              weights = weights_of(forward);
    int32_t gradient = gt_gradient_place(g, false, forward->out);
    if (needs(g, sources)) {
        gt_product back = {gt_gradient_place(g, false, forward->in),
                           gradient,
                           forward->sources,
                           forward->units,
                           forward->positions,
                           forward->weights,
                           forward->unit_stride,
                           forward->source_stride,
                           GT_NONE,
                           gt_prepare_gradients(g, sources)};
        int32_t extent = gt_weight_extent(forward);
        if (task->under_select && forward->weights + extent > w->program->parameter_count)
            back.weights = gt_write_unary(w, true, GT_OP_FINITE, forward->weights, extent);
        gt_write_task(w, (gt_task){GT_TASK_PRODUCT, .is_padded = task->is_padded, .product = back});
    }
    if (needs(g, weights)) {
        gt_product outer = *forward;
        outer.out = gradient;
        outer.weights = gt_gradient_place(g, true, forward->weights);
        outer.bias = GT_NONE;
        outer.accumulate = gt_prepare_gradients(g, weights);
        if (task->under_select)
            outer.in = gt_write_unary(w, false, GT_OP_FINITE, forward->in, sources.count);
        gt_write_task(w, (gt_task){GT_TASK_OUTER, .is_padded = task->is_padded, .product = outer});
    }
    gt_shares biases = {.kind = {.dots = true}};
    for (int32_t i = 0; forward->bias != GT_NONE && i < forward->units * forward->positions; i++)
        gt_add_share(g, &biases, forward->bias + i / forward->positions, gradient + i, GT_NONE);
    gt_write_shares(g, &biases);
}

/* What sparse steps owe to a value's gradient waits until that gradient is needed, so that one task
 * adds it all. A segment is a task that is not a map, with the maps after it; they count from 1. */
typedef struct {
    int32_t *segment_of; /* by slot: that of its last writer, or 0 */
    gt_shares *waiting;  /* by segment */
    int32_t current;
} deferral;

static gt_shares *shares_for(const deferral *d, const gt_task *task, int32_t source, gt_shares *at_once) {
    int32_t segment = task->uniform || !task->sum.uniform_factors ? 0 : d->segment_of[source];
    if (segment == 0 || segment >= d->current)
        return at_once;
    d->waiting[segment].kind = at_once->kind;
    return &d->waiting[segment];
}

static void write_sum_adjoint(const gt_gradients *g, const deferral *d, const gt_task *task) {
    const gt_program *p = g->writer.program;
    const gt_sum *sum = &task->sum;
    gt_shares alike = {
        .kind = {.uniform = task->uniform, .uniform_factors = sum->uniform_factors, .guarded = true}};
    gt_shares uniforms = {.kind = {.dots = true, .guarded = true}};
    for (int32_t r = 0; r < sum->count; r++) {
        int32_t gradient = gt_gradient_place(g, task->uniform, gt_at(p, sum->out, r));
        gt_add_share(g, &uniforms, gt_at(p, sum->bias, r), gradient, GT_NONE);
        for (int32_t e = gt_at(p, sum->start, r), end = gt_at(p, sum->start, r + 1); e < end; e++) {
            int32_t source = gt_at(p, sum->source, e), factor = gt_at(p, sum->factor, e);
            gt_add_share(g, shares_for(d, task, source, &alike), source, gradient, factor);
            gt_add_share(g, sum->uniform_factors ? &uniforms : &alike, factor, gradient, source);
        }
    }
    gt_write_shares(g, &alike);
    gt_write_shares(g, &uniforms);
}

/* Flags the places as taken, unless one of them is already, or comes twice. */
static bool take_all(const gt_gradients *g, gt_places places) {
    uint8_t *flags = g->flags[places.uniform];
    int32_t taken = 0;
    while (taken < places.count && !(flags[gt_at(g->writer.program, places.index, taken)] & GT_TAKEN))
        flags[gt_at(g->writer.program, places.index, taken++)] |= GT_TAKEN;
    bool all = taken == places.count;
    while (!all && taken > 0)
        flags[gt_at(g->writer.program, places.index, --taken)] &= (uint8_t)~GT_TAKEN;
    return all;
}

static void release_all(const gt_gradients *g, gt_places places) {
    for (int32_t i = 0; i < places.count; i++)
        g->flags[places.uniform][gt_at(g->writer.program, places.index, i)] &= (uint8_t)~GT_TAKEN;
}

static gt_index gradient_index(const gt_gradients *g, gt_places places) {
    const gt_writer *w = &g->writer;
    if (places.index.table < 0)
        return (gt_index){gt_gradient_place(g, places.uniform, places.index.base), places.index.stride,
                          GT_NONE};
    gt_ints *tables = &w->program->tables;
    for (int32_t i = 0; i < places.count; i++)
        GT_PUSH(w->arena, *tables, gt_gradient_place(g, places.uniform, tables->at[places.index.table + i]));
    return (gt_index){0, 0, tables->count - places.count};
}

typedef struct {
    bool uniform; /* the task's own space */
    gt_shares alike, uniforms;
} collection;

static collection begin_collection(bool uniform) {
    return (collection){uniform, {.kind = {.uniform = uniform}}, {.kind = {.dots = true}}};
}

/* An operand's gradients go straight home when each has one writer; otherwise to scratch places,
 * from which a later task collects them. */
static gt_destination choose_destination(const gt_gradients *g, collection *c, gt_places operand) {
    if (!needs(g, operand))
        return (gt_destination){GT_NO_INDEX, GT_SKIP};
    if (operand.uniform == c->uniform && take_all(g, operand)) {
        int mode = gt_prepare_gradients(g, operand) ? GT_ACCUMULATE : GT_OVERWRITE;
        return (gt_destination){gradient_index(g, operand), mode};
    }
    int32_t scratch = gt_new_places(&g->writer, c->uniform, operand.count);
    for (int32_t i = 0; i < operand.count; i++)
        gt_add_share(g, operand.uniform == c->uniform ? &c->alike : &c->uniforms,
                     gt_at(g->writer.program, operand.index, i), scratch + i, GT_NONE);
    return (gt_destination){gt_consecutive(scratch), GT_OVERWRITE};
}

static void write_collected(const gt_gradients *g, gt_task adjoint, collection *c, const gt_places *operands,
                            int32_t count) {
    gt_write_task(&g->writer, adjoint);
    for (int32_t i = 0; i < count; i++)
        release_all(g, operands[i]);
    gt_write_shares(g, &c->alike);
    gt_write_shares(g, &c->uniforms);
}

static void write_map_adjoint(const gt_gradients *g, const gt_task *task) {
    gt_program *p = g->writer.program;
    gt_places operands[GT_MAX_EXPRESSION];
    int32_t count = map_operands(g, task, operands);
    gt_task adjoint = {GT_TASK_MAP_ADJOINT, task->uniform, .map = task->map};
    adjoint.map.out = gt_gradient_place(g, task->uniform, task->map.out);
    adjoint.map.operands = p->operands.count;
    collection c = begin_collection(task->uniform);
    for (int32_t i = 0; i < count; i++) {
        gt_operand_places operand = {operands[i].index, choose_destination(g, &c, operands[i])};
        GT_PUSH(g->writer.arena, p->operands, operand);
    }
    write_collected(g, adjoint, &c, operands, count);
}

static void write_extreme_adjoint(const gt_gradients *g, const gt_task *task) {
    gt_places sources =
        entries_of(g, task->uniform, task->extreme.start, task->extreme.count, task->extreme.source);
    gt_task adjoint = {GT_TASK_EXTREME_ADJOINT, task->uniform, .extreme = task->extreme};
    collection c = begin_collection(task->uniform);
    adjoint.extreme.gradient = gt_gradient_place(g, task->uniform, task->extreme.out);
    adjoint.extreme.destination = choose_destination(g, &c, sources);
    write_collected(g, adjoint, &c, &sources, 1);
}

void gt_write_adjoints(const gt_gradients *g, int32_t count) {
    const gt_program *p = g->writer.program;
    gt_arena *arena = g->writer.arena;
    deferral d = {GT_TAKE(arena, int32_t, p->slot_gradients), GT_TAKE(arena, gt_shares, count + 1), 0};
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + count; task++) {
        gt_places results = results_of(task);
        d.current += task->kind != GT_TASK_MAP;
        for (int32_t i = 0; !task->uniform && i < results.count; i++)
            d.segment_of[gt_at(p, results.index, i)] = d.current;
        if (task->kind == GT_TASK_NODES)
            gt_spread_need_through_nodes(g, task);
        else if (reads_needy(g, task))
            gt_flag_all(g, results, GT_NEEDS_GRADIENT);
    }
    for (int32_t i = count - 1; i >= 0; d.current -= p->tasks.at[i--].kind != GT_TASK_MAP) {
        gt_task task = p->tasks.at[i]; /* the list moves as it grows */
        gt_write_shares(g, &d.waiting[d.current]);
        if (task.kind == GT_TASK_NODES)
            gt_write_nodes_adjoint(g, &task);
        if (!gt_any_flagged(g, results_of(&task), GT_HAS_GRADIENT) || !reads_needy(g, &task))
            continue;
        gt_complete_gradients(g, results_of(&task));
        switch (task.kind) {
        case GT_TASK_PRODUCT: write_product_adjoint(g, &task); break;
        case GT_TASK_SUM: write_sum_adjoint(g, &d, &task); break;
        case GT_TASK_EXTREME: write_extreme_adjoint(g, &task); break;
        default: write_map_adjoint(g, &task);
        }
    }
}

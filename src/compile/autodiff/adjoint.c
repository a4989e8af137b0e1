#include "compile/autodiff/adjoint.h"

#include "compile/autodiff/transposed.h"
#include "compile/thresholds.h"
#include "ir/adjoint_reads.h"
#include "ir/operands.h"

static void note_result(void *context, const gt_task_operand *operand) {
    if (operand->access != GT_READS)
        *(gt_view *)context = operand->view;
}

/* Of a forward task. The interpreter keeps its own account. */
static gt_view results_of(const gt_program *p, const gt_task *task) {
    gt_view results = {0};
    if (task->kind != GT_TASK_LOAD && !gt_has_scattered_operands(task))
        gt_visit_operands(p, task, note_result, &results);
    return results;
}

static bool needs(const gt_gradients *g, gt_view offsets) {
    return gt_any_flagged(g, offsets, GT_NEEDS_GRADIENT);
}

static gt_view entries_of(const gt_gradients *g, bool invariant, gt_index start, int32_t rows,
                          gt_index index) {
    return (gt_view){invariant, index, gt_at(g->writer.program, start, rows), 0, 0};
}

/* For each operand of a map: its offsets, with a count of 0 if no gradient can reach it. */
static int32_t map_operands(const gt_gradients *g, const gt_task *task, gt_view *operands) {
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
        operands[count] = (gt_view){task->invariant || op == GT_OP_CONST,
                                    p->operands.at[task->map.operands + count].at, lanes, 0, 0};
        count++;
    }
    return count;
}

static gt_view table_of(const gt_task *task) {
    const gt_lookup *p = &task->lookup;
    return gt_range_view(task->invariant || p->invariant_table, p->table, (int64_t)p->items * p->width);
}

typedef struct {
    const gt_gradients *gradients;
    bool found;
} search;

static void find_need(void *context, const gt_task_operand *operand) {
    search *s = context;
    s->found = s->found || (operand->access == GT_READS && needs(s->gradients, operand->view));
}

/* All of a task's results need a gradient when anything that it reads does, unless it is an index or a map's
 * formula stops it. */
static bool reads_needy(const gt_gradients *g, const gt_task *task) {
    search s = {g, false};
    gt_view leaves[GT_MAX_EXPRESSION];
    if (task->kind == GT_TASK_GATHER)
        return needs(g, table_of(task));
    if (task->kind != GT_TASK_MAP)
        gt_visit_operands(g->writer.program, task, find_need, &s);
    for (int32_t i = task->kind == GT_TASK_MAP ? map_operands(g, task, leaves) : 0; i > 0 && !s.found; i--)
        s.found = needs(g, leaves[i - 1]);
    return s.found;
}

static void write_bias_gradients(const gt_gradients *g, int32_t bias, int32_t gradient, int32_t units,
                                 int32_t positions) {
    gt_contributions biases = {.kind = {.sddmm = true}};
    for (int32_t i = 0; bias != GT_NONE && i < units * positions; i++)
        gt_contribute(g, &biases, bias + i / positions, gradient + i, GT_NONE);
    gt_write_contributions(g, &biases);
}

static gt_index gradient_index(const gt_gradients *g, gt_view offsets) {
    const gt_writer *w = &g->writer;
    if (offsets.index.table < 0)
        return (gt_index){gt_gradient_offset(g, offsets.invariant, offsets.index.base), offsets.index.stride,
                          GT_NONE};
    gt_ints *tables = &w->program->tables;
    for (int32_t i = 0; i < offsets.count; i++) {
        int32_t offset = tables->at[offsets.index.table + i];
        GT_PUSH(w->arena, *tables,
                offset == GT_NONE ? GT_NONE : gt_gradient_offset(g, offsets.invariant, offset));
    }
    return (gt_index){0, 0, tables->count - offsets.count};
}

static void write_source_gradients(const gt_gradients *g, const gt_task *task, gt_view sources) {
    const gt_writer *w = &g->writer;
    const gt_gemm *forward = &task->gemm;
    gt_view weights = gt_weights_view(forward);
    gt_convolution back = {{.out = GT_NONE,
                            .in = gt_gradient_offset(g, false, forward->out),
                            .units = forward->sources,
                            .sources = forward->units,
                            .positions = forward->positions,
                            .weights = forward->weights,
                            .source_stride = forward->unit_stride,
                            .unit_stride = forward->source_stride,
                            .bias = GT_NONE,
                            .accumulate = true},
                           .patches = {0}};
    bool collects = forward->in == GT_NONE;
    if (collects && gt_try_transposed_convolution(g, task))
        return;
    if (collects) {
        back.gemm.out = gt_reserve_values(w, false, sources.count);
        back.gemm.accumulate = false;
    } else {
        back.gemm.out = gt_gradient_offset(g, false, forward->in);
        back.gemm.accumulate = gt_prepare_gradients(g, sources);
    }
    if (task->under_select && forward->weights + gt_view_extent(&weights) > w->program->parameter_count) {
        back.gemm.weights = gt_write_unary(w, GT_OP_FINITE, weights);
        back.gemm.source_stride = gt_weights_run_by_source(forward) ? forward->sources : 1;
        back.gemm.unit_stride = gt_weights_run_by_source(forward) ? 1 : forward->units;
    }
    gt_write_task(w, (gt_task){GT_TASK_GEMM, .is_padded = task->is_padded, .convolution = back});
    gt_contributions patches = {0};
    for (int32_t i = 0; collects && i < sources.count; i++)
        gt_contribute(g, &patches, gt_at(w->program, sources.index, i),
                      back.gemm.out + i % forward->sources * forward->positions + i / forward->sources,
                      GT_NONE);
    gt_write_contributions(g, &patches);
}

static void write_gemm_adjoint(const gt_gradients *g, const gt_task *task) {
    const gt_gemm *forward = &task->gemm;
    gt_index in = forward->in == GT_NONE ? task->convolution.patches : gt_consecutive(forward->in);
    gt_view sources = gt_indexed_view(false, in, (int64_t)forward->sources * forward->positions),
            weights = gt_weights_view(forward);
    int32_t gradient = gt_gradient_offset(g, false, forward->out);
    if (needs(g, sources))
        write_source_gradients(g, task, sources);
    if (needs(g, weights)) {
        gt_task back = {GT_TASK_GEMM_GRADIENT, .is_padded = task->is_padded,
                        .convolution = task->convolution};
        back.gemm.out = gradient;
        back.gemm.weights = gt_gradient_offset(g, true, forward->weights);
        back.gemm.bias = GT_NONE;
        back.gemm.accumulate = gt_prepare_gradients(g, weights);
        if (task->under_select)
            back.gemm.in = gt_write_unary(&g->writer, GT_OP_FINITE, sources);
        gt_write_task(&g->writer, back);
    }
    write_bias_gradients(g, forward->bias, gradient, forward->units, forward->positions);
}

/* Writes `task` as the gradient of one operand, if that needs one. */
static void write_pairwise_gradient(const gt_gradients *g, gt_pairwise task, gt_view operand) {
    if (!needs(g, operand))
        return;
    task.out = gt_gradient_offset(g, operand.invariant, operand.index.base);
    task.accumulate = gt_prepare_gradients(g, operand);
    gt_write_task(&g->writer, (gt_task){operand.invariant ? GT_TASK_PAIRWISE_GRADIENT : GT_TASK_PAIRWISE,
                                        .pairwise = task});
}

static void write_pairwise_adjoint(const gt_gradients *g, const gt_task *task) {
    static const int derivatives[] = {
        [GT_PAIR_ITSELF] = GT_PAIR_ONE, [GT_PAIR_SQUARE] = GT_PAIR_ITSELF, [GT_PAIR_ABS] = GT_PAIR_SIGN};
    const gt_pairwise *forward = &task->pairwise;
    int64_t cells = (int64_t)forward->units * forward->sources;
    gt_pairwise back = *forward;
    back.gradient = gt_gradient_offset(g, false, forward->out);
    back.bias = back.weights = GT_NONE;
    write_pairwise_gradient(g, back, gt_range_view(true, forward->weights, cells));
    back.weights = forward->weights;
    back.function = derivatives[forward->function];
    back.scale *= forward->function == GT_PAIR_SQUARE ? 2 : 1;
    back.by_source = true;
    write_pairwise_gradient(g, back, gt_range_view(false, forward->in, forward->sources));
    back.by_source = false;
    back.scale *= forward->sign;
    write_pairwise_gradient(g, back, gt_range_view(false, forward->own, forward->units));
    write_pairwise_gradient(g, back, gt_range_view(true, forward->centres, cells));
    write_bias_gradients(g, forward->bias, back.gradient, forward->units, 1);
}

/* What sparse steps owe to a value's gradient waits until that gradient is needed, so that one task
 * adds it all. A segment is a task that is not a map, with the maps after it; they count from 1. */
typedef struct {
    int32_t *segment_of;       /* by activation: that of its last writer, or 0 */
    gt_contributions *waiting; /* by segment */
    int32_t current;
} deferral;

static gt_contributions *contributions_for(const deferral *d, const gt_task *task, int32_t source,
                                           gt_contributions *at_once) {
    int32_t segment = task->invariant || !task->spmm.invariant_factors ? 0 : d->segment_of[source];
    if (segment == 0 || segment >= d->current)
        return at_once;
    d->waiting[segment].kind = at_once->kind;
    return &d->waiting[segment];
}

static void write_spmm_adjoint(const gt_gradients *g, const deferral *d, const gt_task *task) {
    const gt_program *p = g->writer.program;
    const gt_spmm *spmm = &task->spmm;
    gt_contributions alike = {.kind = {.invariant = task->invariant,
                                       .invariant_factors = spmm->invariant_factors,
                                       .guarded = true}};
    gt_contributions invariants = {.kind = {.sddmm = true, .guarded = true}};
    for (int32_t r = 0; r < spmm->count; r++) {
        int32_t gradient = gt_gradient_offset(g, task->invariant, gt_at(p, spmm->out, r));
        gt_contribute(g, &invariants, gt_at(p, spmm->bias, r), gradient, GT_NONE);
        for (int32_t e = gt_at(p, spmm->start, r), end = gt_at(p, spmm->start, r + 1); e < end; e++) {
            int32_t source = gt_at(p, spmm->source, e), factor = gt_at(p, spmm->factor, e);
            gt_contribute(g, contributions_for(d, task, source, &alike), source, gradient, factor);
            gt_contribute(g, spmm->invariant_factors ? &invariants : &alike, factor, gradient, source);
        }
    }
    gt_write_contributions(g, &alike);
    gt_write_contributions(g, &invariants);
}

/* Flags the offsets as taken, unless one of them is already, or comes twice. */
static bool take_all(const gt_gradients *g, gt_view offsets) {
    uint8_t *flags = g->flags[offsets.invariant];
    int32_t taken = 0;
    while (taken < offsets.count && !(flags[gt_at(g->writer.program, offsets.index, taken)] & GT_TAKEN))
        flags[gt_at(g->writer.program, offsets.index, taken++)] |= GT_TAKEN;
    bool all = taken == offsets.count;
    while (!all && taken > 0)
        flags[gt_at(g->writer.program, offsets.index, --taken)] &= (uint8_t)~GT_TAKEN;
    return all;
}

static void release_all(const gt_gradients *g, gt_view offsets) {
    for (int32_t i = 0; i < offsets.count; i++)
        g->flags[offsets.invariant][gt_at(g->writer.program, offsets.index, i)] &= (uint8_t)~GT_TAKEN;
}

/* Writes `task` as the gradient of one operand, if that needs one. */
static void write_batched_gemm_gradient(const gt_gradients *g, gt_batched_gemm task, gt_index operand) {
    gt_view elements = gt_indexed_view(false, operand, (int64_t)task.batches * task.m * task.n);
    if (!needs(g, elements))
        return;
    task.c = gradient_index(g, elements);
    task.accumulate = gt_prepare_gradients(g, elements);
    gt_write_task(&g->writer, (gt_task){GT_TASK_BATCHED_GEMM, .batched_gemm = task});
}

/* The lifter writes C = A B', so A's gradient is dC B, and B's is dC' A. */
static void write_batched_gemm_adjoint(const gt_gradients *g, const gt_task *task) {
    const gt_batched_gemm *p = &task->batched_gemm;
    gt_index gradient = gradient_index(g, results_of(g->writer.program, task));
    write_batched_gemm_gradient(g, (gt_batched_gemm){p->batches, p->m, p->depth, p->n, gradient, .b = p->b},
                                p->a);
    write_batched_gemm_gradient(
        g, (gt_batched_gemm){p->batches, p->n, p->depth, p->m, gradient, p->a, .a_is_transposed = true},
        p->b);
}

static void write_gather_adjoint(const gt_gradients *g, const gt_task *task) {
    gt_view table = table_of(task);
    gt_task scatter = {GT_TASK_SCATTER, task->invariant, .lookup = task->lookup};
    scatter.lookup.values = gt_gradient_offset(g, task->invariant, task->lookup.values);
    scatter.lookup.table = gt_gradient_offset(g, table.invariant, task->lookup.table);
    scatter.lookup.accumulate = gt_prepare_gradients(g, table);
    gt_write_task(&g->writer, scatter);
}

typedef struct {
    bool invariant; /* the task's own space */
    int32_t merged_lanes;
    gt_contributions alike, invariants;
    gt_rows row_sums; /* of scratch offsets, on their way to the invariants */
} collection;

static collection begin_collection(bool invariant) {
    return (collection){
        invariant, 0, {.kind = {.invariant = invariant}}, .invariants = {.kind = {.sddmm = true}}};
}

static bool starts_run(const gt_gradients *g, const collection *c, gt_view operand, int32_t lane) {
    const gt_program *p = g->writer.program;
    return lane % c->merged_lanes == 0 || gt_at(p, operand.index, lane) != gt_at(p, operand.index, lane - 1);
}

/* Neighbouring lanes that read one value, as in a normalization, share a scratch offset. */
static bool try_merging(const gt_gradients *g, collection *c, gt_view operand, gt_destination *destination) {
    int32_t runs = 0, lanes = (int32_t)operand.count;
    for (int32_t lane = 0; c->merged_lanes > 0 && lane < lanes; lane++)
        runs += starts_run(g, c, operand, lane);
    if (runs == 0 || runs > lanes / 2)
        return false;
    int32_t *offsets = GT_TAKE(g->writer.arena, int32_t, lanes),
            next = gt_reserve_values(&g->writer, c->invariant, runs);
    for (int32_t lane = 0; lane < lanes; lane++) {
        if (starts_run(g, c, operand, lane))
            gt_contribute(g, operand.invariant == c->invariant ? &c->alike : &c->invariants,
                          gt_at(g->writer.program, operand.index, lane), next++, GT_NONE);
        offsets[lane] = next - 1;
    }
    *destination = (gt_destination){{.table = gt_write_table(&g->writer, offsets, lanes)}, GT_MERGE};
    gt_arena_drop(g->writer.arena, offsets);
    return true;
}

/* An operand's gradients go straight to their offsets when each has one writer; otherwise to scratch offsets,
 * from which a later task collects them. */
static gt_destination choose_destination(const gt_gradients *g, collection *c, gt_view operand) {
    if (!needs(g, operand))
        return (gt_destination){GT_NO_INDEX, GT_SKIP};
    if (operand.invariant == c->invariant && take_all(g, operand)) {
        int mode = gt_prepare_gradients(g, operand) ? GT_ACCUMULATE : GT_OVERWRITE;
        return (gt_destination){gradient_index(g, operand), mode};
    }
    gt_destination merged;
    if (try_merging(g, c, operand, &merged))
        return merged;
    int32_t scratch = gt_reserve_values(&g->writer, c->invariant, operand.count);
    for (int32_t i = 0; i < operand.count; i++)
        gt_contribute(g, operand.invariant == c->invariant ? &c->alike : &c->invariants,
                      gt_at(g->writer.program, operand.index, i), scratch + i, GT_NONE);
    return (gt_destination){gt_consecutive(scratch), GT_OVERWRITE};
}

static void write_collected(const gt_gradients *g, gt_task adjoint, collection *c, const gt_view *operands,
                            int32_t count) {
    gt_write_task(&g->writer, adjoint);
    for (int32_t i = 0; i < count; i++)
        release_all(g, operands[i]);
    gt_write_rows(&g->writer, &c->row_sums);
    gt_write_contributions(g, &c->alike);
    gt_write_contributions(g, &c->invariants);
}

/* So that what it does not read needs no memory until then. */
static void read_only_what_is_used(const gt_program *p, gt_task *adjoint, int32_t results) {
    bool has_gradient[GT_MAX_EXPRESSION], is_used[GT_MAX_EXPRESSION];
    int32_t length;
    const int32_t *code = gt_interned(&p->expressions, adjoint->map.expression, &length);
    gt_map_operand *leaf = p->operands.at + adjoint->map.operands;
    gt_find_adjoint_reads(p, &adjoint->map, true, has_gradient, is_used);
    adjoint->results = is_used[length - 1] ? results : GT_NONE;
    for (int32_t i = 0; i < length; i++)
        if (gt_op_arity[gt_instruction_op(code[i])] == 0) {
            leaf->at = is_used[i] ? leaf->at : GT_NO_INDEX;
            leaf++;
        }
}

/* Whether two operands change at the same lanes, and that seldom. */
static bool change_together(const gt_program *p, gt_view a, gt_view b) {
    int32_t changes = 0;
    for (int32_t lane = 1; a.count == b.count && lane < a.count; lane++) {
        const bool a_changes = gt_at(p, a.index, lane) != gt_at(p, a.index, lane - 1);
        if (a_changes != (gt_at(p, b.index, lane) != gt_at(p, b.index, lane - 1)) ||
            (changes += a_changes) >= a.count / GT_LANES_A_CHANNEL)
            return false;
    }
    return a.count == b.count && changes < a.count / GT_LANES_A_CHANNEL;
}

/* The lanes that share a channel's statistic are added up in any case. If they share a parameter too, its
 * gradient is added up beside that, so that only the sums wait for the end of the step. */
static bool is_summed_by_row(const gt_gradients *g, const gt_view *operands, int32_t count, gt_view operand) {
    for (int32_t i = 0; g->costs->most_stitched > 0 && operand.invariant && i < count; i++)
        if (!operands[i].invariant && change_together(g->writer.program, operand, operands[i]))
            return needs(g, operand);
    return false;
}

static gt_destination sum_by_row(const gt_gradients *g, collection *c, gt_view operand) {
    const gt_writer *w = &g->writer;
    const int32_t scratch = gt_reserve_values(w, false, operand.count);
    for (int32_t lane = 0, previous = GT_NONE; lane < operand.count; lane++) {
        const int32_t offset = gt_at(w->program, operand.index, lane);
        if (offset != previous) {
            const int32_t sum = gt_reserve_values(w, false, 1);
            gt_begin_row(w, &c->row_sums, sum, GT_NONE);
            gt_contribute(g, &c->invariants, offset, sum, GT_NONE);
        }
        gt_add_entry(w, &c->row_sums, scratch + lane, GT_NONE);
        previous = offset;
    }
    return (gt_destination){gt_consecutive(scratch), GT_OVERWRITE};
}

static void write_map_adjoint(const gt_gradients *g, const gt_task *task) {
    gt_program *p = g->writer.program;
    gt_view operands[GT_MAX_EXPRESSION];
    int32_t count = map_operands(g, task, operands);
    gt_task adjoint = {GT_TASK_MAP_ADJOINT, task->invariant, .map = task->map};
    adjoint.map.out = gt_gradient_offset(g, task->invariant, task->map.out);
    adjoint.results = GT_NONE;
    adjoint.map.operands = p->operands.count;
    collection c = begin_collection(task->invariant);
    c.merged_lanes = g->costs->merged_lanes;
    for (int32_t i = 0; i < count; i++) {
        gt_map_operand operand = {operands[i].index, is_summed_by_row(g, operands, count, operands[i])
                                                         ? sum_by_row(g, &c, operands[i])
                                                         : choose_destination(g, &c, operands[i])};
        GT_PUSH(g->writer.arena, p->operands, operand);
    }
    if (g->costs->adjoints_read_results)
        read_only_what_is_used(p, &adjoint, task->map.out);
    write_collected(g, adjoint, &c, operands, count);
}

static void write_min_max_adjoint(const gt_gradients *g, const gt_task *task) {
    gt_view sources =
        entries_of(g, task->invariant, task->min_max.start, task->min_max.count, task->min_max.source);
    gt_task adjoint = {GT_TASK_MIN_MAX_ADJOINT, task->invariant, .min_max = task->min_max};
    collection c = begin_collection(task->invariant);
    adjoint.min_max.gradient = gt_gradient_offset(g, task->invariant, task->min_max.out);
    adjoint.min_max.destination = choose_destination(g, &c, sources);
    write_collected(g, adjoint, &c, &sources, 1);
}

static void write_batch_sum_adjoint(const gt_gradients *g, const gt_task *task) {
    const gt_batch_sum *forward = &task->batch_sum;
    gt_view sources = gt_indexed_view(false, forward->in, forward->count);
    collection c = begin_collection(false);
    gt_batch_sum back = {forward->count, gradient_index(g, results_of(g->writer.program, task)),
                         .sums = gt_reserve_values(&g->writer, true, forward->count)};
    back.out = choose_destination(g, &c, sources);
    write_collected(g, (gt_task){GT_TASK_BATCH_SUM, .batch_sum = back}, &c, &sources, 1);
}

static void write_adjoint(const gt_gradients *g, const deferral *d, gt_window_adjoints *windows,
                          const gt_task *task) {
    switch (task->kind) {
    case GT_TASK_GEMM: write_gemm_adjoint(g, task); break;
    case GT_TASK_SPMM:
        if (task->dynamic_layer)
            gt_write_dynamic_adjoint(g, task);
        else if (!gt_try_window_adjoint(g, windows, &task->spmm))
            write_spmm_adjoint(g, d, task);
        break;
    case GT_TASK_PAIRWISE: write_pairwise_adjoint(g, task); break;
    case GT_TASK_BATCHED_GEMM: write_batched_gemm_adjoint(g, task); break;
    case GT_TASK_GATHER: write_gather_adjoint(g, task); break;
    case GT_TASK_BATCH_SUM: write_batch_sum_adjoint(g, task); break;
    case GT_TASK_MIN_MAX: write_min_max_adjoint(g, task); break;
    case GT_TASK_MAP: write_map_adjoint(g, task); break;
    case GT_TASK_LOAD: /* these have no results with gradients, or are no part of a forward pass */
    case GT_TASK_STORE:
    case GT_TASK_GEMM_GRADIENT:
    case GT_TASK_SDDMM:
    case GT_TASK_PAIRWISE_GRADIENT:
    case GT_TASK_SCATTER:
    case GT_TASK_MIN_MAX_ADJOINT:
    case GT_TASK_MAP_ADJOINT:
    case GT_TASK_NODES:
    case GT_TASK_NODES_ADJOINT:
    case GT_TASK_LOSS:
    case GT_TASK_ASSIGN:
    case GT_TASK_NORM:
    case GT_TASK_UPDATE:
    case GT_TASK_REFERENCE: break;
    }
}

void gt_write_adjoints(const gt_gradients *g, int32_t count) {
    const gt_program *p = g->writer.program;
    gt_arena *arena = g->writer.arena;
    deferral d = {GT_TAKE(arena, int32_t, p->activation_gradients),
                  GT_TAKE(arena, gt_contributions, count + 1), 0};
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + count; task++) {
        gt_view results = results_of(p, task);
        d.current += task->kind != GT_TASK_MAP;
        for (int32_t i = 0; !task->invariant && i < results.count; i++)
            if (gt_at(p, results.index, i) != GT_NONE)
                d.segment_of[gt_at(p, results.index, i)] = d.current;
        if (task->kind == GT_TASK_NODES)
            gt_spread_need_through_nodes(g, task);
        else if (reads_needy(g, task))
            gt_flag_all(g, results, GT_NEEDS_GRADIENT);
    }
    gt_window_adjoints windows = {0};
    for (int32_t i = count - 1; i >= 0; d.current -= p->tasks.at[i--].kind != GT_TASK_MAP) {
        gt_task task = p->tasks.at[i]; /* the list moves as it grows */
        gt_write_contributions(g, &d.waiting[d.current]);
        if (task.kind == GT_TASK_NODES)
            gt_write_nodes_adjoint(g, &task);
        if (!gt_any_flagged(g, results_of(p, &task), GT_HAS_GRADIENT) || !reads_needy(g, &task))
            continue;
        gt_complete_gradients(g, results_of(p, &task));
        write_adjoint(g, &d, &windows, &task);
    }
}

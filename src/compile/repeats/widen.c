/* Writes the tasks of a piece for many lanes. A value's lanes lie side by side, as its rows do, so a GEMM
 * gains positions and a map gains lanes. What is batch-invariant is written once. */
#include "compile/repeats/pieces.h"

typedef struct {
    const gt_writer *writer;
    gt_piece *piece;
    const gt_program *from;
    const gt_lanes *inputs;
    const gt_widening *widening;
    int32_t lanes;     /* of the task that is being written */
    bool invariant;    /* likewise */
    int32_t base;      /* of the piece's activations */
    int32_t *moved[2]; /* NULL, or by activation that lies otherwise: its first lane, and the distance */
    gt_ints scratch;
} widener;

typedef enum { VALUES, PARAMETERS, STREAMS } space;

static int32_t parameter_at(const widener *w, int32_t offset) {
    const gt_piece *piece = w->piece;
    const int32_t literal = offset - piece->slots.count;
    return offset < 0    ? GT_NONE
           : literal < 0 ? piece->slots.at[offset]
           : literal < w->from->literals.count
               ? w->widening->first_literal + piece->lifted->first_literal + literal
           : literal == w->from->literals.count
               ? w->widening->training_offset
               : piece->computed_base + offset - piece->lifted->first_computed;
}

/* Writes `count` of its lanes, from `lane` on, this far apart. */
static inline void put(const widener *w, space kind, int32_t offset, int32_t lane, int32_t count,
                       int32_t *out, int64_t pitch) {
    const int32_t own = offset - w->piece->inputs.count;
    if (kind == STREAMS) {
        for (int32_t t = 0; t < count; t++)
            out[t * pitch] = w->piece->first_stream + offset + w->widening->streams[lane + t];
    } else if (kind == PARAMETERS || w->invariant || offset < 0) {
        for (int32_t t = 0, same = parameter_at(w, offset); t < count; t++)
            out[t * pitch] = same;
    } else if (own < 0) {
        const gt_lanes input = w->inputs[offset];
        for (int32_t t = 0, at = lane % input.count; t < count; t++, at = at + 1 < input.count ? at + 1 : 0)
            out[t * pitch] = input.at[at];
    } else {
        const bool is_moved = w->moved[0] && w->moved[1][own] > 0;
        const int32_t first = is_moved ? w->moved[0][own] : w->base + own * w->lanes,
                      step = is_moved ? w->moved[1][own] : 1;
        for (int32_t t = 0; t < count; t++)
            out[t * pitch] = first + (lane + t) * step;
    }
}

/* Lasts until the next call. */
static int32_t *scratch(widener *w, int64_t count) {
    w->scratch.count = 0;
    GT_RESERVE(w->writer->arena, w->scratch, count + 1);
    return w->scratch.at;
}

/* Each element with its lanes, in scratch memory. */
static int32_t *spread(widener *w, space kind, gt_index index, int32_t count) {
    int32_t *offsets = scratch(w, (int64_t)count * w->lanes);
    for (int32_t i = 0; i < count; i++)
        put(w, kind, gt_at(w->from, index, i), 0, w->lanes, offsets + (int64_t)i * w->lanes, 1);
    return offsets;
}

static gt_index widen_index(widener *w, space kind, gt_index index, int32_t count) {
    return gt_index_is_none(index)
               ? index
               : gt_write_index(w->writer, spread(w, kind, index, count), count * w->lanes);
}

/* The same for groups of elements, which `start` gives: a group's lanes follow one another whole. */
static int32_t *spread_groups(widener *w, space kind, gt_index index, gt_index start, int32_t groups) {
    int32_t *offsets = scratch(w, (int64_t)gt_at(w->from, start, groups) * w->lanes);
    for (int32_t group = 0; group < groups; group++) {
        const int64_t first = gt_at(w->from, start, group), size = gt_at(w->from, start, group + 1) - first;
        for (int32_t i = 0; i < size; i++)
            put(w, kind, gt_at(w->from, index, (int32_t)first + i), 0, w->lanes,
                offsets + first * w->lanes + i, size);
    }
    return offsets;
}

static gt_index widen_entries(widener *w, space kind, gt_index index, gt_index start, int32_t groups) {
    return gt_index_is_none(index) ? index
                                   : gt_write_index(w->writer, spread_groups(w, kind, index, start, groups),
                                                    gt_at(w->from, start, groups) * w->lanes);
}

static gt_index widen_start(widener *w, gt_index start, int32_t groups) {
    int32_t *starts = scratch(w, (int64_t)groups * w->lanes), *next = starts;
    for (int32_t group = 0; group < groups; group++) {
        const int32_t first = gt_at(w->from, start, group), size = gt_at(w->from, start, group + 1) - first;
        for (int32_t t = 0; t < w->lanes; t++)
            *next++ = first * w->lanes + t * size;
    }
    *next = gt_at(w->from, start, groups) * w->lanes;
    return gt_write_index(w->writer, starts, groups * w->lanes + 1);
}

/* A table even where it is evenly spaced. */
static gt_index widen_matrices(widener *w, gt_index index, int32_t count, int32_t size) {
    const int32_t *offsets = spread_groups(w, VALUES, index, (gt_index){0, size, GT_NONE}, count);
    return (gt_index){0, 0, gt_write_table(w->writer, offsets, count * size * w->lanes)};
}

/* Of a range that a task writes. */
static int32_t widen_first(const widener *w, int32_t first) {
    int32_t offset;
    put(w, VALUES, first, 0, 1, &offset, 1);
    return offset;
}

/* Of a range that it reads, in all lanes. It is copied if its values do not lie so. */
static int32_t widen_range(widener *w, int32_t first, int32_t count) {
    return gt_write_gather(w->writer, w->invariant, spread(w, VALUES, gt_consecutive(first), count),
                           count * w->lanes);
}

/* The same for one lane. */
static int32_t range_in_lane(widener *w, space kind, int32_t first, int32_t count, int32_t lane) {
    int32_t *offsets = scratch(w, count);
    for (int32_t i = 0; first >= 0 && i < count; i++)
        put(w, kind, first + i, lane, 1, offsets + i, 1);
    return first < 0 ? first : gt_write_gather(w->writer, w->invariant || kind == PARAMETERS, offsets, count);
}

/* Gives a range that a task writes lane by lane its own order. Gives the first of its offsets. */
static int32_t lay_out_by_lane(widener *w, int32_t first, int32_t count) {
    const int32_t start = widen_first(w, first), own = first - w->piece->inputs.count;
    for (int i = 0; w->lanes > 1 && i < 2 && !w->moved[i]; i++)
        w->moved[i] = GT_TAKE(w->writer->arena, int32_t, w->from->activation_count);
    for (int32_t i = 0; w->lanes > 1 && i < count; i++) {
        w->moved[0][own + i] = start + i;
        w->moved[1][own + i] = count;
    }
    return start;
}

static void widen_gemm(widener *w, gt_task task) {
    gt_gemm *p = &task.gemm;
    if (p->in >= 0)
        p->in = widen_range(w, p->in, p->sources * p->positions);
    else
        task.convolution.patches = widen_matrices(w, task.convolution.patches, p->positions, p->sources);
    p->out = widen_first(w, p->out);
    p->positions *= w->lanes;
    w->writer->program->most_positions = GT_MAX(w->writer->program->most_positions, p->positions);
    gt_write_task(w->writer, task);
}

static bool is_worth_sharing(const widener *w, const gt_spmm *p) {
    const int32_t entries = gt_at(w->from, p->start, p->count);
    return !w->invariant && w->lanes == 1 && p->invariant_factors && gt_is_run(p->out) &&
           entries > (int64_t)GT_FEW_TERMS * p->count && w->widening->calls > 1 &&
           (double)entries * (double)w->widening->calls >= GT_MOST_COPIED_ENTRIES;
}

/* Lists its distinct sources in order, so that they often need no copy. */
static void share_sum(widener *w, const gt_spmm *p, gt_shared_sum *shared) {
    gt_arena *arena = w->writer->arena;
    const int32_t entries = gt_at(w->from, p->start, p->count), values = w->from->activation_count;
    int32_t *places = GT_TAKE(arena, int32_t, values + 1); /* by source plus one */
    for (int32_t e = 0; e < entries; e++)
        places[gt_at(w->from, p->source, e) + 1] = 1;
    for (int32_t source = GT_NONE; source < values; source++)
        if (places[source + 1]) {
            places[source + 1] = shared->sources.count;
            GT_PUSH(arena, shared->sources, source);
        }
    int32_t *window = scratch(w, entries);
    for (int32_t e = 0; e < entries; e++)
        window[e] = places[gt_at(w->from, p->source, e) + 1];
    gt_arena_drop(arena, places);
    shared->spmm = *p;
    shared->spmm.source = (gt_index){0, shared->sources.count, gt_write_table(w->writer, window, entries)};
    shared->spmm.factor = widen_index(w, PARAMETERS, p->factor, entries);
    shared->spmm.start = widen_start(w, p->start, p->count);
    shared->spmm.bias = widen_index(w, PARAMETERS, p->bias, p->count);
}

static void write_shared_sum(widener *w, gt_task task, gt_shared_sum *shared) {
    if (shared->sources.count == 0)
        share_sum(w, &task.spmm, shared);
    int32_t *offsets = scratch(w, shared->sources.count);
    for (int32_t i = 0; i < shared->sources.count; i++)
        put(w, VALUES, shared->sources.at[i], 0, 1, offsets + i, 1);
    const int32_t out = widen_first(w, task.spmm.out.base);
    task.spmm = shared->spmm;
    task.spmm.source.base = gt_write_gather(w->writer, false, offsets, shared->sources.count);
    task.spmm.out = gt_consecutive(out);
    gt_write_task(w->writer, task);
}

static void widen_spmm(widener *w, gt_task task) {
    gt_spmm *p = &task.spmm;
    p->source = widen_entries(w, VALUES, p->source, p->start, p->count);
    p->factor = widen_entries(w, p->invariant_factors ? PARAMETERS : VALUES, p->factor, p->start, p->count);
    p->start = widen_start(w, p->start, p->count);
    p->bias = widen_index(w, PARAMETERS, p->bias, p->count);
    p->out = widen_index(w, VALUES, p->out, p->count);
    p->count *= w->lanes;
    gt_write_task(w->writer, task);
}

static void widen_min_max(widener *w, gt_task task) {
    gt_min_max *p = &task.min_max;
    p->source = widen_entries(w, VALUES, p->source, p->start, p->count);
    p->start = widen_start(w, p->start, p->count);
    p->out = widen_first(w, p->out);
    p->count *= w->lanes;
    gt_write_task(w->writer, task);
}

static void widen_batched_gemm(widener *w, gt_task task) {
    gt_batched_gemm *p = &task.batched_gemm;
    p->a = widen_matrices(w, p->a, p->batches, p->m * p->depth);
    p->b = widen_matrices(w, p->b, p->batches, p->depth * p->n);
    p->c = widen_matrices(w, p->c, p->batches, p->m * p->n);
    p->batches *= w->lanes;
    gt_write_task(w->writer, task);
}

static void widen_map(widener *w, gt_task task) {
    gt_program *program = w->writer->program;
    gt_map_task *map = &task.map;
    int32_t length;
    const int32_t *code = gt_interned(&w->from->expressions, map->expression, &length);
    const gt_map_operand *leaf = w->from->operands.at + map->operands;
    map->expression = gt_intern(w->writer->arena, &program->expressions, code, length);
    map->operands = program->operands.count;
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        if (gt_op_arity[op] > 0)
            continue;
        space kind = op == GT_OP_INPUT ? VALUES : op == GT_OP_CONST ? PARAMETERS : STREAMS;
        gt_map_operand operand = {.at = widen_index(w, kind, leaf++->at, map->lanes)};
        GT_PUSH(w->writer->arena, program->operands, operand);
    }
    map->out = widen_first(w, map->out);
    map->lanes *= w->lanes;
    gt_write_task(w->writer, task);
}

static void widen_nodes(widener *w, gt_task task) {
    gt_nodes_task *nodes = &task.nodes;
    const int32_t count = gt_instruction_count(w->from, nodes);
    int32_t *all = scratch(w, (int64_t)count * w->lanes * GT_CODE_SIZE);
    for (int32_t i = 0; i < count; i++) {
        const int32_t *code = gt_instruction_at(w->from, nodes, i), op = code[GT_CODE_OP];
        int32_t *own = all + (int64_t)i * w->lanes * GT_CODE_SIZE;
        space kind = op == GT_OP_CONST ? PARAMETERS : op == GT_OP_RANDOM ? STREAMS : VALUES;
        for (int64_t t = 0; t < w->lanes; t++)
            own[t * GT_CODE_SIZE + GT_CODE_OP] = op;
        for (int field = GT_CODE_A; field <= GT_CODE_OUT; field++)
            put(w, field == GT_CODE_OUT ? VALUES : kind, code[field], 0, w->lanes, own + field, GT_CODE_SIZE);
    }
    nodes->code = gt_write_table(w->writer, all, count * w->lanes * GT_CODE_SIZE);
    int32_t *levels = scratch(w, nodes->level_count);
    for (int32_t level = 0; level <= nodes->level_count; level++)
        levels[level] = w->from->tables.at[nodes->levels + level] * w->lanes;
    nodes->levels = gt_write_table(w->writer, levels, nodes->level_count + 1);
    gt_write_task(w->writer, task);
}

static void widen_batch_sum(widener *w, gt_task task) {
    gt_batch_sum *p = &task.batch_sum;
    p->in = widen_index(w, VALUES, p->in, p->count);
    p->out.at = widen_index(w, VALUES, p->out.at, p->count);
    p->count *= w->lanes;
    p->sums = gt_reserve_values(w->writer, true, p->count);
    gt_write_task(w->writer, task);
}

/* All lanes are one task if they read one table. */
static void widen_gather(widener *w, gt_task task) {
    const gt_lookup given = task.lookup;
    gt_lookup *p = &task.lookup;
    const int32_t first = lay_out_by_lane(w, given.values, given.count * given.width),
                  together = given.invariant_table ? w->lanes : 1;
    p->count *= together;
    for (int32_t lane = 0; lane < w->lanes; lane += together) {
        if (!given.invariant_table)
            p->table = range_in_lane(w, VALUES, given.table, given.items * given.width, lane);
        int32_t *indices = scratch(w, p->count);
        for (int32_t i = 0; i < given.count; i++)
            put(w, VALUES, gt_at(w->from, given.index, i), lane, together, indices + i, given.count);
        p->index = gt_write_index(w->writer, indices, p->count);
        p->values = first + lane * given.count * given.width;
        gt_write_task(w->writer, task);
    }
}

/* It has no positions, so each lane is a task. */
static void widen_pairwise(widener *w, gt_task task) {
    const gt_pairwise given = task.pairwise;
    gt_pairwise *p = &task.pairwise;
    const int32_t first = lay_out_by_lane(w, given.out, given.units);
    for (int32_t lane = 0; lane < w->lanes; lane++) {
        p->in = range_in_lane(w, VALUES, given.in, given.sources, lane);
        p->own = range_in_lane(w, VALUES, given.own, given.units, lane);
        p->out = first + lane * given.units;
        gt_write_task(w->writer, task);
    }
}

static void widen_task(widener *w, const gt_task *task) {
    w->invariant = task->invariant;
    w->lanes = task->invariant ? 1 : w->widening->count;
    switch (task->kind) {
    case GT_TASK_GEMM: widen_gemm(w, *task); break;
    case GT_TASK_SPMM:
        if (is_worth_sharing(w, &task->spmm))
            write_shared_sum(w, *task, &w->piece->shared_sums[task - w->piece->tasks]);
        else
            widen_spmm(w, *task);
        break;
    case GT_TASK_PAIRWISE: widen_pairwise(w, *task); break;
    case GT_TASK_BATCHED_GEMM: widen_batched_gemm(w, *task); break;
    case GT_TASK_GATHER: widen_gather(w, *task); break;
    case GT_TASK_BATCH_SUM: widen_batch_sum(w, *task); break;
    case GT_TASK_MIN_MAX: widen_min_max(w, *task); break;
    case GT_TASK_MAP: widen_map(w, *task); break;
    case GT_TASK_NODES: widen_nodes(w, *task); break;
    case GT_TASK_LOAD: /* of its inputs. It has none of the rest. */
    case GT_TASK_STORE:
    case GT_TASK_GEMM_GRADIENT:
    case GT_TASK_SDDMM:
    case GT_TASK_PAIRWISE_GRADIENT:
    case GT_TASK_SCATTER:
    case GT_TASK_MIN_MAX_ADJOINT:
    case GT_TASK_MAP_ADJOINT:
    case GT_TASK_NODES_ADJOINT:
    case GT_TASK_LOSS:
    case GT_TASK_ASSIGN:
    case GT_TASK_NORM:
    case GT_TASK_UPDATE:
    case GT_TASK_REFERENCE: break;
    }
}

/* A matrix keeps its place if its lines are evenly spaced in the whole graph too. */
static void move_weights(widener *w, gt_gemm *p) {
    const gt_view view = gt_weights_view(p);
    const int32_t lines = (int32_t)(view.count / view.line), first = parameter_at(w, p->weights);
    int32_t pitch =
        lines > 1 ? parameter_at(w, p->weights + (int32_t)view.pitch) - first : (int32_t)view.pitch;
    int32_t *offsets = scratch(w, view.count), *next = offsets;
    bool is_even = pitch >= view.line;
    for (int64_t line = 0; line < lines; line++)
        for (int32_t i = 0; i < view.line; i++) {
            *next = parameter_at(w, p->weights + (int32_t)(line * view.pitch) + i);
            is_even &= *next++ == first + line * pitch + i;
        }
    *(gt_weights_run_by_source(p) ? &p->unit_stride : &p->source_stride) =
        is_even ? pitch : (int32_t)view.line;
    p->weights = is_even ? first : gt_write_gather(w->writer, true, offsets, (int32_t)view.count);
}

/* Those that a task reads as ranges. */
static void move_parameters(widener *w, gt_task *task) {
    if (task->kind == GT_TASK_GEMM) {
        move_weights(w, &task->gemm);
        task->gemm.bias = range_in_lane(w, PARAMETERS, task->gemm.bias, task->gemm.units, 0);
    } else if (task->kind == GT_TASK_PAIRWISE) {
        gt_pairwise *p = &task->pairwise;
        p->centres = range_in_lane(w, PARAMETERS, p->centres, p->units * p->sources, 0);
        p->weights = range_in_lane(w, PARAMETERS, p->weights, p->units * p->sources, 0);
        p->bias = range_in_lane(w, PARAMETERS, p->bias, p->units, 0);
    } else if (task->kind == GT_TASK_GATHER && task->lookup.invariant_table) {
        gt_lookup *p = &task->lookup;
        p->table = range_in_lane(w, PARAMETERS, p->table, p->items * p->width, 0);
    }
}

static void write_invariants(widener *w) {
    const gt_writer *writer = w->writer;
    gt_program *p = writer->program;
    const gt_program *from = w->from;
    gt_task *tasks = w->piece->tasks = GT_TAKE(writer->arena, gt_task, from->tasks.count);
    w->piece->shared_sums = GT_TAKE(writer->arena, gt_shared_sum, from->tasks.count);
    gt_reserve_values(writer, true, -p->invariant_count & (GT_PACK_ALIGNMENT - 1));
    w->piece->computed_base =
        gt_reserve_values(writer, true, from->invariant_count - w->piece->lifted->first_computed);
    for (int32_t i = 0; i < from->tasks.count; i++)
        if (from->tasks.at[i].invariant)
            widen_task(w, &from->tasks.at[i]);
    for (int32_t i = 0; i < from->tasks.count; i++) {
        tasks[i] = from->tasks.at[i];
        if (!tasks[i].invariant)
            move_parameters(w, &tasks[i]);
    }
    for (int32_t i = 0; i < from->assumptions.count; i++) {
        gt_assumption own = from->assumptions.at[i];
        GT_PUSH(writer->arena, p->assumptions,
                (gt_assumption){parameter_at(w, own.slot), parameter_at(w, own.other), own.value});
    }
    p->has_padding |= from->has_padding;
    p->has_lookups |= from->has_lookups;
    p->has_batch_sums |= from->has_batch_sums;
}

static void write_steps(const widener *w, bool is_first) {
    for (int32_t i = 0; i < w->from->steps.count; i++) {
        gt_plan_step step = w->from->steps.at[i];
        const int32_t lanes = step.invariant ? 1 : w->widening->count;
        step.nodes *= lanes;
        step.terms *= lanes;
        *(step.positions > 0 ? &step.positions : &step.lanes) *= lanes;
        if (is_first || !step.invariant)
            GT_PUSH(w->writer->arena, w->writer->program->steps, step);
    }
}

void gt_write_piece(const gt_writer *writer, gt_piece *piece, const gt_lanes *inputs,
                    const gt_widening *widening) {
    widener w = {writer, piece, &piece->lifted->program, inputs, .widening = widening};
    write_steps(&w, !piece->tasks);
    if (!piece->tasks)
        write_invariants(&w);
    w.base = gt_reserve_values(writer, false,
                               (int64_t)(w.from->activation_count - piece->inputs.count) * widening->count);
    for (int32_t i = 0; i < w.from->tasks.count; i++)
        if (!piece->tasks[i].invariant)
            widen_task(&w, &piece->tasks[i]);
    w.invariant = false;
    w.lanes = widening->count;
    for (int32_t i = 0; i < piece->roots.count; i++)
        put(&w, VALUES, piece->lifted->root_offsets[i], 0, w.lanes, piece->lanes + (int64_t)i * w.lanes, 1);
    void *lists[] = {w.moved[0], w.moved[1], w.scratch.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(writer->arena, lists[i]);
}

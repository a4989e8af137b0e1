#include "backend/gpu/forms/member_records.h"

#include <string.h>

#include "base/sort.h"

enum { MOST_WEIGHTS = 256, MOST_LANES = 16 }; /* past these, a task of its own takes less memory and time */

int32_t gt_append_words(gt_arena *arena, gt_ints *words, const void *values, size_t bytes) {
    int32_t first = (words->count + 3) / 4 * 4;
    gt_extend_with_zeros(arena, words, first + (int32_t)(bytes / sizeof(int32_t)));
    if (bytes > 0)
        memcpy(words->at + first, values, bytes);
    return first;
}

static int code_of(gt_op op, int role, bool accumulates) {
    return (int)op | role << GT_ROLE_SHIFT | (accumulates ? GT_ACCUMULATES : 0);
}

gt_operations gt_operations_of(gt_arena *arena, const gt_program *p, const gt_task *task) {
    int32_t length;
    const int32_t *code = gt_interned(&p->expressions, task->map.expression, &length);
    const gt_map_operand *leaves = p->operands.at + task->map.operands;
    bool is_adjoint = task->kind == GT_TASK_MAP_ADJOINT, is_written[3] = {0};
    int32_t root =
        length > 1 ? code[length - 1] : gt_instruction(is_adjoint ? GT_OP_ADD : GT_OP_DETACH, 0, 0, 0);
    gt_op op = gt_instruction_op(code[0]) == GT_OP_RANDOM ? GT_OP_RANDOM : gt_instruction_op(root);
    int arity = length > 1 ? gt_op_arity[op] : 1;
    const gt_index zero = {(task->invariant ? p->invariant_count : p->activation_count) + GT_SPARE_ZERO, 0,
                           -1};
    gt_operation whole = {task->map.lanes, 0, 0, -1, -1, {zero, zero, zero}, {task->map.out, 1, -1}};
    for (int which = 0; which < arity; which++) {
        int leaf = gt_instruction_operand(root, which);
        if (gt_index_is_none(leaves[leaf].at))
            continue;
        whole.operands[which] = leaves[leaf].at;
        whole.parameters |= (gt_instruction_op(code[leaf]) == GT_OP_CONST) << which;
    }
    gt_operations list = {0};
    for (int which = 0; is_adjoint && which < arity; which++) {
        int leaf = gt_instruction_operand(root, which);
        gt_destination to = leaves[leaf].destination;
        if (to.mode == GT_SKIP)
            continue;
        gt_operation part = whole;
        part.code |= code_of(op, 1 + which, to.mode == GT_ACCUMULATE || is_written[leaf]);
        part.out = to.at;
        part.result = task->results;
        part.gradient = task->map.out;
        GT_PUSH(arena, list, part);
        is_written[leaf] = true;
    }
    whole.code |= code_of(op, 0, false);
    if (!is_adjoint)
        GT_PUSH(arena, list, whole);
    return list;
}

bool gt_suits_records(const gt_record_writer *w, const gt_task *task) {
    int32_t length;
    if (task->kind == GT_TASK_GEMM)
        return (int64_t)task->gemm.units * task->gemm.sources * task->gemm.positions <= MOST_WEIGHTS;
    if (task->kind == GT_TASK_SPMM)
        return task->invariant || gt_has_fixed_factors(&task->spmm);
    if (task->kind == GT_TASK_MAP || task->kind == GT_TASK_MAP_ADJOINT) {
        gt_interned(&w->program->expressions, task->map.expression, &length);
        return task->map.lanes <= MOST_LANES || (length == 2 && task->map.lanes <= w->records.count);
    }
    return task->kind == GT_TASK_NODES || task->kind == GT_TASK_NODES_ADJOINT;
}

static gt_offset shortened(gt_record_writer *w, int32_t offset) {
    w->overflows |= offset >= GT_NO_OFFSET;
    return offset < 0 ? GT_NO_OFFSET : (gt_offset)offset;
}

static int32_t value_count(const gt_record_writer *w) {
    return w->invariant ? w->program->invariant_count : w->program->activation_count;
}

static gt_offset or_zero(gt_record_writer *w, int32_t offset) {
    return shortened(w, offset < 0 ? value_count(w) + GT_SPARE_ZERO : offset);
}

/* The values that a record reads and writes, in the space of its run. */
typedef struct {
    gt_ints reads;
    int32_t out;
} footprint;

static void note_read(gt_record_writer *w, footprint *f, int32_t offset, bool is_parameter) {
    if (offset >= 0 && (w->invariant || !is_parameter))
        GT_PUSH(w->arena, f->reads, offset);
}

static int32_t earliest_round(const gt_record_writer *w, const footprint *f) {
    const gt_value_use *uses = w->uses[w->invariant];
    int32_t round = GT_MAX(GT_MAX(uses[f->out].written, uses[f->out].read), w->first_round);
    for (int32_t i = 0; i < f->reads.count; i++)
        round = GT_MAX(round, uses[f->reads.at[i]].written);
    return round + 1;
}

static void note_uses(gt_record_writer *w, footprint *f, int32_t round, int32_t writer) {
    gt_value_use *uses = w->uses[w->invariant];
    for (int32_t i = 0; i < f->reads.count; i++)
        uses[f->reads.at[i]].read = GT_MAX(uses[f->reads.at[i]].read, round);
    uses[f->out].written = round;
    uses[f->out].writer = writer;
    f->reads.count = 0;
}

static void add_record(gt_record_writer *w, gt_record record, footprint *f) {
    int32_t round = earliest_round(w, f);
    GT_PUSH(w->arena, w->records, record);
    GT_PUSH(w->arena, w->rounds, round);
    w->last_round = GT_MAX(w->last_round, round);
    note_uses(w, f, round, record.sum == GT_NO_OFFSET ? 0 : w->records.count);
}

typedef struct {
    gt_record record;
    int32_t count;
} sum;

static gt_record_terms no_terms(gt_record_writer *w) {
    gt_record_terms terms;
    for (int i = 0; i < GT_MEMBER_VECTOR; i++) {
        terms.sources[i] = shortened(w, value_count(w) + GT_SPARE_ZERO);
        terms.weights[i] = shortened(w, w->program->invariant_count + GT_SPARE_ZERO);
    }
    return terms;
}

static void add_term(gt_record_writer *w, sum *s, footprint *f, int32_t source, int32_t weight) {
    if (source < 0)
        return;
    if (s->count > 0 && s->count % GT_MEMBER_VECTOR == 0) {
        GT_PUSH(w->arena, w->more_terms, no_terms(w));
        s->record.end_more = shortened(w, w->more_terms.count);
    }
    gt_record_terms *terms =
        s->count < GT_MEMBER_VECTOR ? &s->record.terms : &w->more_terms.at[w->more_terms.count - 1];
    terms->sources[s->count % GT_MEMBER_VECTOR] = shortened(w, source);
    terms->weights[s->count++ % GT_MEMBER_VECTOR] =
        shortened(w, weight < 0 ? w->program->invariant_count + GT_SPARE_ONE : weight);
    note_read(w, f, source, false);
    note_read(w, f, weight, true);
}

static sum begin_sum(gt_record_writer *w, footprint *f, int32_t bias, bool accumulates, bool is_guarded) {
    gt_offset more = shortened(w, w->more_terms.count);
    sum s = {{no_terms(w), shortened(w, bias < 0 ? w->program->invariant_count + GT_SPARE_ZERO : bias),
              shortened(w, f->out), more, more, .operand = or_zero(w, -1), .result = or_zero(w, -1),
              .code = is_guarded ? GT_IS_GUARDED : 0},
             0};
    note_read(w, f, bias, true);
    add_term(w, &s, f, accumulates ? f->out : -1, -1);
    return s;
}

static void add_gemm(gt_record_writer *w, const gt_gemm *p, footprint *f) {
    for (int32_t i = 0; i < p->units * p->positions; i++) {
        int32_t unit = i / p->positions;
        f->out = p->out + i;
        sum s = begin_sum(w, f, p->bias < 0 ? -1 : p->bias + unit, p->accumulate, false);
        for (int32_t k = 0; k < p->sources; k++)
            add_term(w, &s, f, p->in + k * p->positions + i % p->positions,
                     p->weights + k * p->source_stride + unit * p->unit_stride);
        add_record(w, s.record, f);
    }
}

static void add_spmm(gt_record_writer *w, const gt_spmm *spmm, footprint *f) {
    const gt_program *p = w->program;
    for (int32_t r = 0; r < spmm->count; r++) {
        f->out = gt_at(p, spmm->out, r);
        sum s = begin_sum(w, f, gt_at(p, spmm->bias, r), spmm->accumulate, spmm->guarded);
        for (int32_t e = gt_at(p, spmm->start, r); e < gt_at(p, spmm->start, r + 1); e++)
            add_term(w, &s, f, gt_at(p, spmm->source, e), gt_at(p, spmm->factor, e));
        add_record(w, s.record, f);
    }
}

/* One lane of an operation. */
typedef struct {
    int code, parameters;
    int32_t operands[3], result, gradient, out;
} lane;

/* An op of one operand, or its adjoint, joins the sum that it reads, unless that comes too early for it. */
static bool try_joining(gt_record_writer *w, const lane *l, footprint *f) {
    bool is_adjoint = l->gradient >= 0;
    if (gt_op_arity[l->code & GT_OP_MASK] != 1 || l->parameters != 0)
        return false;
    const gt_value_use *summed = &w->uses[w->invariant][is_adjoint ? l->gradient : l->operands[0]];
    if (summed->written <= w->first_round || summed->writer == 0)
        return false;
    gt_record *record = &w->records.at[summed->writer - 1];
    footprint rest = *f;
    rest.reads.count--; /* the sum is the last that it reads */
    if ((record->code & GT_OP_MASK) != 0 || earliest_round(w, &rest) > summed->written)
        return false;
    record->code |= (gt_offset)l->code;
    record->out = shortened(w, l->out);
    record->operand = shortened(w, l->operands[0]);
    record->result = or_zero(w, l->result);
    note_uses(w, f, summed->written, 0);
    return true;
}

static void add_lane(gt_record_writer *w, lane l, footprint *f) {
    f->out = l.out;
    for (int which = 0; which < gt_op_arity[l.code & GT_OP_MASK]; which++)
        note_read(w, f, l.operands[which], l.parameters >> which & 1);
    note_read(w, f, l.result, false);
    note_read(w, f, l.gradient, false);
    if (try_joining(w, &l, f))
        return;
    gt_record record = {no_terms(w),
                        .sum = GT_NO_OFFSET,
                        .out = shortened(w, l.out),
                        .operand = or_zero(w, -1),
                        .result = or_zero(w, l.result),
                        .code = (gt_offset)l.code};
    for (int which = 0; which < gt_op_arity[l.code & GT_OP_MASK]; which++)
        (l.parameters >> which & 1 ? record.terms.weights : record.terms.sources)[which] =
            shortened(w, l.operands[which]);
    record.terms.sources[3] = or_zero(w, l.gradient);
    record.first_more = record.end_more =
        (l.code & GT_OP_MASK) == GT_OP_RANDOM ? shortened(w, l.operands[0]) : 0;
    add_record(w, record, f);
}

static void add_map(gt_record_writer *w, const gt_task *task, footprint *f) {
    const gt_program *p = w->program;
    gt_operations list = gt_operations_of(w->arena, p, task);
    for (const gt_operation *o = list.at; o < list.at + list.count; o++)
        for (int32_t i = 0; i < o->lanes; i++)
            add_lane(w,
                     (lane){o->code,
                            o->parameters,
                            {gt_at(p, o->operands[0], i), gt_at(p, o->operands[1], i),
                             gt_at(p, o->operands[2], i)},
                            o->result < 0 ? -1 : o->result + i,
                            o->gradient < 0 ? -1 : o->gradient + i,
                            gt_at(p, o->out, i)},
                     f);
    gt_arena_drop(w->arena, list.at);
}

static lane lane_of_instruction(const gt_record_writer *w, const int32_t *code, int role, bool accumulates) {
    gt_op op = (gt_op)code[GT_CODE_OP];
    int32_t first = op == GT_OP_REMOVED ? value_count(w) + GT_SPARE_ZERO : code[GT_CODE_A];
    return (lane){code_of(op == GT_OP_CONST || op == GT_OP_REMOVED ? GT_OP_DETACH : op, role, accumulates),
                  op == GT_OP_CONST,
                  {first, code[GT_CODE_B], code[GT_CODE_C]},
                  -1,
                  -1,
                  code[GT_CODE_OUT]};
}

static void add_pulls(gt_record_writer *w, const gt_nodes_task *nodes, footprint *f) {
    const int32_t *tables = w->program->tables.at, *pull = tables + nodes->pulls;
    for (int32_t left = gt_instruction_count(w->program, nodes); left > 0; left--, pull += GT_PULL_SIZE) {
        int32_t out = pull[GT_PULL_OFFSET] + nodes->gradient_offset;
        bool accumulates = pull[GT_PULL_ACCUMULATE];
        for (int64_t r = pull[GT_PULL_FIRST_READER]; r < pull[GT_PULL_SIZE + GT_PULL_FIRST_READER]; r++) {
            const int32_t *reader = tables + nodes->readers + 2 * r;
            lane l = lane_of_instruction(w, gt_instruction_at(w->program, nodes, reader[0]), 1 + reader[1],
                                         accumulates);
            l.result = l.out;
            l.gradient = l.out + nodes->gradient_offset;
            l.out = out;
            add_lane(w, l, f);
            accumulates = true;
        }
        f->out = out;
        if (!accumulates)
            add_record(w, begin_sum(w, f, -1, false, false).record, f);
    }
}

void gt_add_records(gt_record_writer *w, const gt_task *task) {
    w->invariant = task->invariant;
    if (!w->uses[w->invariant])
        w->uses[w->invariant] = GT_TAKE(w->arena, gt_value_use, value_count(w) + GT_SPARE_VALUES);
    footprint f = {0};
    if (task->kind == GT_TASK_GEMM)
        add_gemm(w, &task->gemm, &f);
    else if (task->kind == GT_TASK_SPMM)
        add_spmm(w, &task->spmm, &f);
    else if (task->kind == GT_TASK_NODES_ADJOINT)
        add_pulls(w, &task->nodes, &f);
    else if (task->kind != GT_TASK_NODES)
        add_map(w, task, &f);
    else
        for (int32_t i = 0; i < gt_instruction_count(w->program, &task->nodes); i++)
            add_lane(w, lane_of_instruction(w, gt_instruction_at(w->program, &task->nodes, i), 0, false), &f);
    gt_arena_drop(w->arena, f.reads.at);
}

gt_rounds gt_write_rounds(gt_record_writer *w, gt_ints *words) {
    int32_t count = w->last_round - w->first_round, *ends = GT_TAKE(w->arena, int32_t, count + 1);
    int32_t *order = gt_order_by(w->arena, w->rounds.at, w->rounds.count);
    gt_record *sorted = GT_TAKE(w->arena, gt_record, w->records.count);
    for (int32_t i = 0; i < w->records.count; i++) {
        sorted[i] = w->records.at[order[i]];
        ends[w->rounds.at[order[i]] - w->first_round - 1] = i + 1;
    }
    gt_rounds rounds = {.count = count};
    rounds.ends = gt_append_words(w->arena, words, ends, (size_t)(count + 1) * sizeof *ends);
    rounds.records = gt_append_words(w->arena, words, sorted, (size_t)w->records.count * sizeof *sorted);
    rounds.more_terms = gt_append_words(w->arena, words, w->more_terms.at,
                                        (size_t)w->more_terms.count * sizeof(gt_record_terms));
    w->records.count = w->rounds.count = w->more_terms.count = 0;
    w->first_round = w->last_round;
    return rounds;
}

/* map.h: maps and their adjoints. The expression is applied one op at a time to a stretch of
 * elements that stays in the first-level cache: whole lanes, or a part of one. A large map prefetches its
 * next stretch between the ops, and an adjoint recomputes only the values that it uses. */
#ifndef GT_CPU_MAP_H
#define GT_CPU_MAP_H
#include "backend/cpu/vector/ops.h"
#include "ir/adjoint_reads.h"

enum { REGISTER_FLOATS = 4096, LONGEST_STRETCH = 512, GATHERED_RUN = 64 };
enum { MOST_STREAMS = 8, UNCACHED_FLOATS = 1 << 16, LINE_FLOATS = 64 / sizeof(real) };

_Static_assert((int)LONGEST_STRETCH >= (int)GT_WIDEST_TILE, "ZEROS must cover a slot");
static _Alignas(64) const real ZEROS[LONGEST_STRETCH];

typedef struct {
    _Alignas(64) real registers[REGISTER_FLOATS];
    real gradients[REGISTER_FLOATS];
    const gt_job *job;
    const int32_t *code;
    int32_t length;
    const gt_map_operand *operands[GT_MAX_EXPRESSION]; /* by instruction, for leaves */
    bool needed[GT_MAX_EXPRESSION];                    /* a gradient must go through it */
    bool is_used[GT_MAX_EXPRESSION];                   /* its value is */
    const real *values[GT_MAX_EXPRESSION];
    gt_range lanes;
    size_t first_row, rows, count, pitch;

    /* The runs of activations that a large map goes through, and how much of them has been asked for. */
    const real *streams[MOST_STREAMS];
    int stream_count;
    size_t fetched, fetch_end, fetch_step;
} stretch;

/* The processor stops prefetching while an op works in the cache, so each op asks for a share of the next
 * stretch. */
INLINE void fetch_ahead(stretch *s) {
    for (size_t end = GT_MIN(s->fetched + s->fetch_step, s->fetch_end); s->fetched < end;
         s->fetched += LINE_FLOATS)
        for (int i = 0; i < s->stream_count; i++)
            __builtin_prefetch(s->streams[i] + s->fetched, 0, 2);
}

INLINE real *offset_of_lane(const stretch *s, gt_index index, int32_t lane) {
    return activation_at(s->job, index, lane) + s->first_row;
}

INLINE bool is_unbroken(const stretch *s, gt_index index) {
    if (gt_is_run(index) || s->count == s->rows)
        return true;
    if (index.table < 0)
        return false;
    const int32_t *offsets = s->job->program->tables.at + index.table;
    int32_t lane = s->lanes.begin + 1;
    while (lane < s->lanes.end && offsets[lane] == offsets[lane - 1] + 1)
        lane++;
    return lane == s->lanes.end && offsets[s->lanes.begin] >= 0;
}

/* One number a lane. A table may have long runs, such as a matrix with a gap after each line. */
static const real *gather_numbers(const stretch *s, const real *from, gt_index index, real *restrict room) {
    const int32_t count = s->lanes.end - s->lanes.begin,
                  first = gt_at(s->job->program, index, s->lanes.begin);
    if (index.table < 0) {
        for (int32_t i = 0; i < count; i++)
            room[i] = from[first + i * index.stride];
        return room;
    }
    const int32_t *offsets = s->job->program->tables.at + index.table + s->lanes.begin;
    for (int32_t start = 0; start < count; start += GATHERED_RUN) {
        int32_t length = GT_MIN(GATHERED_RUN, count - start), apart = length != GATHERED_RUN;
        for (int32_t i = 0; length == GATHERED_RUN && i < GATHERED_RUN; i++)
            apart |= offsets[start + i] - offsets[start] - i;
        if (!apart)
            memcpy(room + start, from + offsets[start], GATHERED_RUN * sizeof *room);
        for (int32_t i = start; apart && i < start + length; i++)
            room[i] = from[offsets[i]];
    }
    return room;
}

/* Each lane's `n` numbers, from an activation or else a parameter. `is_activation` is a constant. */
INLINE void gather_lanes(const stretch *s, gt_index index, bool is_activation, size_t n, real *restrict out) {
    const real *from = is_activation ? activations_of(s->job) + s->first_row : parameters_of(s->job);
    const int32_t *table = s->job->program->tables.at + GT_MAX(index.table, 0);
    const size_t width = s->job->width;
    for (int32_t lane = s->lanes.begin, end = s->lanes.end; lane < end; lane++, out += n) {
        size_t offset = (size_t)(index.table < 0 ? index.base + lane * index.stride : table[lane]);
        for (size_t i = 0; i < n; i += LANES) {
            store(out + i, is_activation ? load(from + offset * width + i) : splat(from[offset]));
            __asm__(""); /* as in copy_reals */
        }
    }
}

/* Narrow tiles get loops of their own, since there a lane is only a store or two. */
INLINE void gather_vectors(const stretch *s, gt_index index, bool is_activation, real *out) {
    if (s->rows == LANES)
        gather_lanes(s, index, is_activation, LANES, out);
    else if (s->rows == 2 * LANES)
        gather_lanes(s, index, is_activation, 2 * LANES, out);
    else
        gather_lanes(s, index, is_activation, s->rows, out);
}

static const real *read_leaf(const stretch *s, gt_op op, gt_index index, real *room) {
    const gt_job *job = s->job;
    if (op == GT_OP_INPUT && is_unbroken(s, index))
        return offset_of_lane(s, index, s->lanes.begin);
    if (job->width == 1 && op != GT_OP_RANDOM)
        return gather_numbers(s, op == GT_OP_INPUT ? activations_of(job) : parameters_of(job), index, room);
    if (op == GT_OP_INPUT)
        gather_vectors(s, index, true, room);
    else if (op != GT_OP_RANDOM)
        gather_vectors(s, index, false, room);
    for (int32_t lane = s->lanes.begin; op == GT_OP_RANDOM && lane < s->lanes.end; lane++)
        fill_random(job, gt_at(job->program, index, lane), s->first_row, s->rows,
                    room + (size_t)(lane - s->lanes.begin) * s->rows);
    return room;
}

INLINE void operand_values(const stretch *s, int32_t instruction, const real *in[3]) {
    for (int which = 0; which < 3; which++)
        in[which] = s->values[gt_instruction_operand(instruction, which)];
}

static void evaluate(stretch *s, int32_t i, real *out) {
    gt_op op = gt_instruction_op(s->code[i]);
    if (!s->is_used[i])
        return;
    fetch_ahead(s);
    if (gt_op_arity[op] == 0) {
        s->values[i] = read_leaf(s, op, s->operands[i]->at, out);
        return;
    }
    const real *in[3];
    operand_values(s, s->code[i], in);
    apply_op(op, s->count, in, out);
    s->values[i] = out;
}

/* Neighbouring lanes with one destination are added up in a register. */
static void merge_vectors(const stretch *s, const int32_t *table, const real *gradient) {
    const size_t n = s->rows, width = s->job->width;
    const int32_t begin = s->lanes.begin, end = s->lanes.end;
    for (size_t i = 0; i < n; i += LANES) {
        const real *in = gradient + i;
        for (int32_t lane = begin; lane < end;) {
            real *out = activations_of(s->job) + s->first_row + i + (size_t)table[lane] * width;
            vector total = lane > 0 && table[lane] == table[lane - 1] ? load(out) + load(in) : load(in);
            for (lane++, in += n; lane < end && table[lane] == table[lane - 1]; lane++, in += n)
                total += load(in);
            store(out, total);
        }
    }
}

static void deliver(const stretch *s, gt_destination destination, const real *gradient) {
    const gt_index index = destination.at;
    const int32_t *table = s->job->program->tables.at + GT_MAX(index.table, 0);
    const size_t n = s->rows, width = s->job->width;
    real *first = activations_of(s->job) + s->first_row;
    if (destination.mode == GT_MERGE && n > 1) {
        merge_vectors(s, table, gradient);
        return;
    }
    for (int32_t lane = s->lanes.begin, end = s->lanes.end; lane < end; lane++, gradient += n) {
        real *out =
            first + (size_t)(index.table < 0 ? index.base + lane * index.stride : table[lane]) * width;
        bool adds = destination.mode == GT_MERGE ? lane > 0 && table[lane] == table[lane - 1]
                                                 : destination.mode == GT_ACCUMULATE;
        if (!adds)
            copy_reals(out, gradient, n);
        else if (n == 1)
            *out += *gradient;
        else
            for (size_t i = 0; i < n; i += LANES)
                store(out + i, load(out + i) + load(gradient + i));
    }
}

/* A gradient that overwrites consecutive activations is gathered right there. */
INLINE real *gradient_room(stretch *s, int32_t i) {
    const gt_map_operand *leaf = s->operands[i];
    return leaf && leaf->destination.mode == GT_OVERWRITE && is_unbroken(s, leaf->destination.at)
               ? offset_of_lane(s, leaf->destination.at, s->lanes.begin)
               : s->gradients + (size_t)i * s->pitch;
}

static void differentiate(stretch *s, const real *result_gradient) {
    int32_t last = s->length - 1;
    const real *gradients[GT_MAX_EXPRESSION];
    for (int32_t i = 0; i < last; i++)
        gradients[i] = ZEROS;
    gradients[last] = result_gradient;
    if (s->job->task->results < 0)
        evaluate(s, last, s->registers + (size_t)last * s->pitch);
    else
        s->values[last] = activation(s->job, s->job->task->results + s->lanes.begin) + s->first_row;
    for (int32_t i = last; i >= 0; i--) {
        if (!s->needed[i])
            continue;
        gt_op op = gt_instruction_op(s->code[i]);
        if (s->operands[i] &&
            gradients[i] != offset_of_lane(s, s->operands[i]->destination.at, s->lanes.begin))
            deliver(s, s->operands[i]->destination, gradients[i]);
        for (int which = 0; which < gt_op_arity[op]; which++) {
            int operand = gt_instruction_operand(s->code[i], which);
            if (!s->needed[operand])
                continue;
            const real *in[3];
            fetch_ahead(s);
            real *room = gradient_room(s, operand);
            operand_values(s, s->code[i], in);
            apply_adjoint(op, which, s->count, in, s->values[i], gradients[i], gradients[operand], room);
            gradients[operand] = room;
        }
    }
}

/* An adjoint computes again only the values that it uses. */
static void find_used_values(stretch *s) {
    const gt_task *task = s->job->task;
    for (int32_t i = 0; i < s->length; i++) {
        s->is_used[i] = true;
        s->needed[i] = false;
        s->values[i] = ZEROS;
    }
    if (task->kind != GT_TASK_MAP)
        gt_find_adjoint_reads(s->job->program, &task->map, task->results >= 0, s->needed, s->is_used);
}

static void read_expression(stretch *s) {
    const gt_map_task *map = &s->job->task->map;
    const gt_map_operand *operand = s->job->program->operands.at + map->operands;
    s->code = gt_interned(&s->job->program->expressions, map->expression, &s->length);
    for (int32_t i = 0; i < s->length; i++)
        s->operands[i] = gt_op_arity[gt_instruction_op(s->code[i])] == 0 ? operand++ : NULL;
    s->pitch = GT_MIN((uint32_t)REGISTER_FLOATS / (uint32_t)s->length / 16 * 16, (uint32_t)LONGEST_STRETCH);
}

static void add_stream(stretch *s, gt_index index) {
    if (gt_is_run(index) && s->stream_count < MOST_STREAMS)
        s->streams[s->stream_count++] = activation(s->job, index.base);
}

static void find_streams(stretch *s) {
    const gt_task *task = s->job->task;
    size_t calls = (size_t)s->length * (task->kind == GT_TASK_MAP ? 1 : 2);
    s->stream_count = 0;
    s->fetched = s->fetch_end = s->fetch_step = 0;
    if ((size_t)task->map.lanes * s->job->width < UNCACHED_FLOATS)
        return;
    s->fetch_step = s->pitch / calls + 1;
    add_stream(s, (gt_index){task->map.out, 1, -1});
    if (task->kind != GT_TASK_MAP && s->is_used[s->length - 1])
        add_stream(s, (gt_index){task->results, 1, -1});
    for (int32_t i = 0; i < s->length; i++) {
        if (gt_instruction_op(s->code[i]) == GT_OP_INPUT && s->is_used[i])
            add_stream(s, s->operands[i]->at);
        if (s->operands[i] && s->needed[i] && task->kind != GT_TASK_MAP)
            add_stream(s, s->operands[i]->destination.at);
    }
}

static void run_map(const gt_job *job) {
    stretch s;
    s.job = job;
    read_expression(&s);
    find_used_values(&s);
    find_streams(&s);
    int32_t lanes = (int32_t)GT_MAX((uint32_t)s.pitch / (uint32_t)job->width, 1);
    for (s.lanes.begin = job->part.begin; s.lanes.begin < job->part.end; s.lanes.begin = s.lanes.end) {
        s.lanes.end = s.lanes.begin + GT_MIN(lanes, job->part.end - s.lanes.begin);
        s.fetched = GT_MAX(s.fetched, (size_t)s.lanes.end * job->width);
        s.fetch_end = (size_t)GT_MIN((int64_t)s.lanes.end + 2 * lanes, job->part.end) * job->width;
        for (s.first_row = 0; s.first_row < job->width; s.first_row += s.rows) {
            s.rows = GT_MIN(s.pitch, job->width - s.first_row);
            s.count = s.rows * (size_t)(s.lanes.end - s.lanes.begin);
            real *result = activation(job, job->task->map.out + s.lanes.begin) + s.first_row;
            for (int32_t i = 0; i < s.length - 1; i++)
                evaluate(&s, i, s.registers + (size_t)i * s.pitch);
            if (job->task->kind == GT_TASK_MAP)
                evaluate(&s, s.length - 1, result);
            else
                differentiate(&s, result);
        }
    }
}
#endif

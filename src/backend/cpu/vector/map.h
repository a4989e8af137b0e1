/* map.h: maps and their adjoints. The expression is applied one op at a time to a stretch of
 * elements that stays in the first-level cache: whole lanes, or a part of one. A large map prefetches its
 * next stretch between the ops, and an adjoint recomputes only the values that it uses. */
#ifndef GT_CPU_MAP_H
#define GT_CPU_MAP_H
#include "backend/cpu/vector/ops.h"
#include "ir/adjoint_reads.h"

enum { REGISTER_FLOATS = 4096, LONGEST_STRETCH = 512, GATHERED_RUN = 64 };
enum { MOST_STREAMS = 8, UNCACHED_FLOATS = 1 << 16, UNCACHED_TILE = 1 << 19 };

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
    const real *repeated[GT_MAX_EXPRESSION]; /* what a leaf's register has in every lane, or NULL */
    gt_range lanes;
    size_t first_row, rows, count, pitch;

    /* The activations that a large map goes through, where each one's next stretch lies, and how much of
     * those has been asked for. */
    gt_index streams[MOST_STREAMS];
    const real *ahead[MOST_STREAMS];
    int stream_count, ahead_count;
    size_t fetched, fetch_end, fetch_step;
} stretch;

/* The processor stops prefetching while an op works in the cache, so each op asks for a share of a later
 * stretch. */
INLINE void fetch_ahead(stretch *s) {
    for (size_t end = GT_MIN(s->fetched + s->fetch_step, s->fetch_end); s->fetched < end;
         s->fetched += LINE_FLOATS)
        for (int i = 0; i < s->ahead_count; i++)
            __builtin_prefetch(s->ahead[i] + s->fetched, 0, 2);
}

INLINE real *offset_of_lane(const stretch *s, gt_index index, int32_t lane) {
    return activation_at(s->job, index, lane) + s->first_row;
}

/* Whether the offsets of the stretch's lanes are this far apart. */
INLINE bool has_stride(const stretch *s, gt_index index, int32_t stride) {
    const int32_t count = s->lanes.end - s->lanes.begin;
    if (index.table < 0)
        return index.stride == stride || count == 1;
    const int32_t *offsets = s->job->program->tables.at + index.table + s->lanes.begin;
    int32_t differs = offsets[count - 1] - offsets[0] != (count - 1) * stride;
    for (int32_t i = 1, end = differs ? 0 : count; i < end; i++)
        differs |= offsets[i] - offsets[i - 1] - stride;
    return !differs;
}

INLINE bool is_unbroken(const stretch *s, gt_index index) {
    return has_stride(s, index, 1);
}

/* Each copy of a formula has its own constants, so it is their values that repeat. */
static bool has_one_value(const stretch *s, gt_index index) {
    if (has_stride(s, index, 0))
        return true;
    const gt_program *program = s->job->program;
    const real *values = parameters_of(s->job);
    const real_bits first = bits_of(values[gt_at(program, index, s->lanes.begin)]);
    int32_t lane = s->lanes.begin + 1;
    while (lane < s->lanes.end && bits_of(values[gt_at(program, index, lane)]) == first)
        lane++;
    return lane == s->lanes.end;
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
            const int count = lanes_from(i, n);
            store_up_to(out + i,
                        is_activation ? load_up_to(from + offset * width + i, count) : splat(from[offset]),
                        count);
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
    else if (s->rows < LANES)
        gather_lanes(s, index, is_activation, s->rows % LANES, out);
    else
        gather_lanes(s, index, is_activation, s->rows, out);
}

/* Gives whether the last stretch left the leaf's values in its register, as it mostly does for a constant or
 * for what a normalization applies to a whole channel. No stretch is longer than the one before. */
static bool is_in_register(stretch *s, int32_t leaf, gt_op op, gt_index index) {
    const real *before = s->repeated[leaf], *now = NULL;
    if (op == GT_OP_INPUT && has_stride(s, index, 0))
        now = offset_of_lane(s, index, s->lanes.begin);
    else if (op == GT_OP_CONST && has_one_value(s, index))
        now = parameters_of(s->job) + gt_at(s->job->program, index, s->lanes.begin);
    s->repeated[leaf] = now;
    return now && before && (op == GT_OP_INPUT ? now == before : bits_of(*now) == bits_of(*before));
}

static const real *read_leaf(stretch *s, int32_t leaf, gt_op op, real *room) {
    const gt_job *job = s->job;
    const gt_index index = s->operands[leaf]->at;
    if (op == GT_OP_INPUT && is_unbroken(s, index))
        return offset_of_lane(s, index, s->lanes.begin);
    if (job->width == 1 && op != GT_OP_RANDOM)
        return gather_numbers(s, op == GT_OP_INPUT ? activations_of(job) : parameters_of(job), index, room);
    if (is_in_register(s, leaf, op, index))
        return room;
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
        s->values[i] = read_leaf(s, i, op, out);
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
        const int lanes = lanes_from(i, n);
        for (int32_t lane = begin; lane < end;) {
            real *out = activations_of(s->job) + s->first_row + i + (size_t)table[lane] * width;
            vector total = lane > 0 && table[lane] == table[lane - 1]
                               ? load_up_to(out, lanes) + load_up_to(in, lanes)
                               : load_up_to(in, lanes);
            for (lane++, in += n; lane < end && table[lane] == table[lane - 1]; lane++, in += n)
                total += load_up_to(in, lanes);
            store_up_to(out, total, lanes);
        }
    }
}

INLINE void add_reals(real *to, const real *from, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(to + i, load(to + i) + load(from + i));
    const int rest = (int)(count - i);
    if (count == 1)
        *to += *from;
    else if (rest > 0)
        store_first(to + i, load_first(to + i, rest) + load_first(from + i, rest), rest);
}

static void deliver(const stretch *s, gt_destination destination, const real *gradient) {
    const gt_index index = destination.at;
    const int32_t *table = s->job->program->tables.at + GT_MAX(index.table, 0);
    const size_t width = s->job->width;
    real *first = activations_of(s->job) + s->first_row;
    if (destination.mode == GT_MERGE && s->rows > 1) {
        merge_vectors(s, table, gradient);
        return;
    }
    const bool is_one_run = destination.mode != GT_MERGE && is_unbroken(s, index);
    const size_t n = is_one_run ? s->count : s->rows;
    for (int32_t lane = s->lanes.begin, end = is_one_run ? lane + 1 : s->lanes.end; lane < end;
         lane++, gradient += n) {
        real *out =
            first + (size_t)(index.table < 0 ? index.base + lane * index.stride : table[lane]) * width;
        if (destination.mode == GT_MERGE ? lane > 0 && table[lane] == table[lane - 1]
                                         : destination.mode == GT_ACCUMULATE)
            add_reals(out, gradient, n);
        else
            copy_reals(out, gradient, n);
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
            fetch_ahead(s);
            if (gradients[operand] == ZEROS && (op == GT_OP_ADD || (op == GT_OP_SUBTRACT && which == 0))) {
                gradients[operand] = gradients[i];
                continue;
            }
            const real *in[3];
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
        s->repeated[i] = NULL;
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
    if ((gt_is_run(index) || index.table >= 0) && s->stream_count < MOST_STREAMS)
        s->streams[s->stream_count++] = index;
}

static void find_streams(stretch *s) {
    const gt_task *task = s->job->task;
    size_t calls = (size_t)s->length * (task->kind == GT_TASK_MAP ? 1 : 2);
    s->stream_count = s->ahead_count = 0;
    s->fetched = s->fetch_end = s->fetch_step = 0;
    /* An adjoint reads what the forward pass left, which in a large tile has gone from the cache. */
    if ((size_t)task->map.lanes * s->job->width < UNCACHED_FLOATS &&
        (task->kind == GT_TASK_MAP || s->job->tile_floats < UNCACHED_TILE))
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

/* Aims at the streams that look unbroken two stretches on. */
static void look_ahead(stretch *s) {
    const int32_t count = s->lanes.end - s->lanes.begin;
    s->ahead_count = 0;
    s->fetched = 0;
    s->fetch_end = s->job->part.end - s->lanes.end >= 2 * count ? (size_t)count * s->job->width : 0;
    for (int i = 0; s->fetch_end > 0 && i < s->stream_count; i++) {
        const int32_t first = gt_at(s->job->program, s->streams[i], s->lanes.end + count),
                      last = gt_at(s->job->program, s->streams[i], s->lanes.end + 2 * count - 1);
        if (last - first == count - 1)
            s->ahead[s->ahead_count++] = activation(s->job, first);
    }
}

/* In a tile that is not whole vectors, a power of two of lanes comes closest to them. */
static int32_t lanes_of_stretch(uint32_t pitch, uint32_t width) {
    const uint32_t most = GT_MAX(pitch / width, 1U);
    return (int32_t)(width % LANES == 0 || width == 1 ? most : 1U << (31 - __builtin_clz(most)));
}

static void run_map(const gt_job *job) {
    stretch s;
    s.job = job;
    read_expression(&s);
    find_used_values(&s);
    find_streams(&s);
    int32_t lanes = lanes_of_stretch((uint32_t)s.pitch, (uint32_t)job->width);
    for (s.lanes.begin = job->part.begin; s.lanes.begin < job->part.end; s.lanes.begin = s.lanes.end) {
        s.lanes.end = s.lanes.begin + GT_MIN(lanes, job->part.end - s.lanes.begin);
        if (s.stream_count > 0)
            look_ahead(&s);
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

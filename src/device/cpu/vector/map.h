/* map.h: maps and their adjoints. The expression is applied one op at a time to a stretch of
 * elements that stays in the first-level cache: whole lanes, or a part of one. */
#ifndef GT_CPU_MAP_H
#define GT_CPU_MAP_H
#include "device/cpu/vector/ops.h"

enum { REGISTER_FLOATS = 4096, LONGEST_STRETCH = 512 };

_Static_assert((int)LONGEST_STRETCH >= (int)GT_WIDEST_TILE, "ZEROS must cover a slot");
static _Alignas(64) const float ZEROS[LONGEST_STRETCH];

typedef struct {
    _Alignas(64) float registers[REGISTER_FLOATS];
    float gradients[REGISTER_FLOATS];
    const gt_job *job;
    const int32_t *code;
    int32_t length;
    const gt_operand_places *operands[GT_MAX_EXPRESSION]; /* by instruction, for leaves */
    bool needed[GT_MAX_EXPRESSION];                       /* a gradient must go through it */
    const float *values[GT_MAX_EXPRESSION];
    gt_range lanes;
    size_t first_row, rows, count, pitch;
} stretch;

INLINE float *place_of_lane(const stretch *s, gt_index index, int32_t lane) {
    return gt_slot_at(s->job, index, lane) + s->first_row;
}

INLINE bool is_unbroken(const stretch *s, gt_index index) {
    return gt_is_run(index) || s->count == s->rows;
}

static const float *read_leaf(const stretch *s, gt_op op, gt_index index, float *room) {
    const gt_job *job = s->job;
    size_t n = s->rows;
    if (op == GT_OP_INPUT && is_unbroken(s, index))
        return place_of_lane(s, index, s->lanes.begin);
    float *out = room;
    for (int32_t lane = s->lanes.begin; lane < s->lanes.end; lane++, out += n) {
        int32_t place = gt_at(job->program, index, lane);
        if (op == GT_OP_INPUT)
            copy_floats(out, gt_slot(job, place) + s->first_row, n);
        else if (op == GT_OP_RANDOM)
            fill_random(job, place, s->first_row, n, out);
        else if (n == 1)
            *out = job->u[place];
        else
            for (size_t i = 0; i < n; i += LANES)
                store(out + i, splat(job->u[place]));
    }
    return room;
}

INLINE void operand_values(const stretch *s, int32_t instruction, const float *in[3]) {
    for (int which = 0; which < 3; which++)
        in[which] = s->values[gt_instruction_operand(instruction, which)];
}

static void evaluate(stretch *s, int32_t i, float *out) {
    gt_op op = gt_instruction_op(s->code[i]);
    if (gt_op_arity[op] == 0) {
        s->values[i] = read_leaf(s, op, s->operands[i]->at, out);
        return;
    }
    const float *in[3];
    operand_values(s, s->code[i], in);
    apply_op(op, s->count, in, out);
    s->values[i] = out;
}

static void deliver(const stretch *s, gt_destination destination, const float *gradient) {
    size_t n = s->rows;
    for (int32_t lane = s->lanes.begin; lane < s->lanes.end; lane++, gradient += n) {
        float *out = place_of_lane(s, destination.at, lane);
        if (destination.mode == GT_OVERWRITE)
            copy_floats(out, gradient, n);
        else if (n == 1)
            *out += *gradient;
        else
            for (size_t i = 0; i < n; i += LANES)
                store(out + i, load(out + i) + load(gradient + i));
    }
}

/* A gradient that overwrites consecutive slots is gathered right there. */
INLINE float *gradient_room(stretch *s, int32_t i) {
    const gt_operand_places *leaf = s->operands[i];
    return leaf && leaf->destination.mode == GT_OVERWRITE && is_unbroken(s, leaf->destination.at)
               ? place_of_lane(s, leaf->destination.at, s->lanes.begin)
               : s->gradients + (size_t)i * s->pitch;
}

static void differentiate(stretch *s, const float *result_gradient) {
    const gt_program *p = s->job->program;
    int32_t last = s->length - 1;
    const float *gradients[GT_MAX_EXPRESSION];
    for (int32_t i = 0; i < last; i++)
        gradients[i] = ZEROS;
    gradients[last] = result_gradient;
    /* The forward pass left the result, often the dearest value, beside its gradient. */
    s->values[last] = result_gradient - (s->job->task->uniform ? (size_t)p->uniform_gradients
                                                               : (size_t)p->slot_gradients * s->job->width);
    for (int32_t i = last; i >= 0; i--) {
        if (!s->needed[i])
            continue;
        gt_op op = gt_instruction_op(s->code[i]);
        if (s->operands[i] &&
            gradients[i] != place_of_lane(s, s->operands[i]->destination.at, s->lanes.begin))
            deliver(s, s->operands[i]->destination, gradients[i]);
        for (int which = 0; which < gt_op_arity[op]; which++) {
            int operand = gt_instruction_operand(s->code[i], which);
            if (!s->needed[operand])
                continue;
            const float *in[3];
            float *room = gradient_room(s, operand);
            operand_values(s, s->code[i], in);
            apply_adjoint(op, which, s->count, in, s->values[i], gradients[i], gradients[operand], room);
            gradients[operand] = room;
        }
    }
}

static void read_expression(stretch *s) {
    const gt_map_task *map = &s->job->task->map;
    const gt_operand_places *operand = s->job->program->operands.at + map->operands;
    s->code = gt_interned(&s->job->program->expressions, map->expression, &s->length);
    for (int32_t i = 0; i < s->length; i++) {
        int arity = gt_op_arity[gt_instruction_op(s->code[i])];
        s->operands[i] = arity == 0 ? operand++ : NULL;
        s->needed[i] = arity == 0 && s->operands[i]->destination.mode != GT_SKIP;
        for (int which = 0; which < arity; which++)
            s->needed[i] |= s->needed[gt_instruction_operand(s->code[i], which)];
    }
    s->pitch = GT_MIN((uint32_t)REGISTER_FLOATS / (uint32_t)s->length / 16 * 16, (uint32_t)LONGEST_STRETCH);
}

static void run_map(const gt_job *job) {
    stretch s;
    s.job = job;
    read_expression(&s);
    int32_t lanes = (int32_t)GT_MAX((uint32_t)s.pitch / (uint32_t)job->width, 1);
    for (s.lanes.begin = job->part.begin; s.lanes.begin < job->part.end; s.lanes.begin = s.lanes.end) {
        s.lanes.end = s.lanes.begin + GT_MIN(lanes, job->part.end - s.lanes.begin);
        for (s.first_row = 0; s.first_row < job->width; s.first_row += s.rows) {
            s.rows = GT_MIN(s.pitch, job->width - s.first_row);
            s.count = s.rows * (size_t)(s.lanes.end - s.lanes.begin);
            float *result = gt_slot(job, job->task->map.out + s.lanes.begin) + s.first_row;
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

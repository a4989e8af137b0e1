/* Maps and their adjoints: the expression is applied one op at a time to a stretch of elements
 * that stays in the first-level cache. Element i is row i % rows of lane i / rows. */
#include <string.h>

#include "base/host_kernels.h"
#include "device/cpu/job.h"

enum { REGISTER_FLOATS = 4096, LONGEST_STRETCH = 512 };

typedef struct {
    const gt_job *job;
    const int32_t *code;
    int32_t length;
    const gt_operand_places *operands[GT_MAX_EXPRESSION]; /* by instruction, for leaves */
    bool needed[GT_MAX_EXPRESSION];                       /* a gradient must go through it */
    const float *values[GT_MAX_EXPRESSION];
    size_t first, count, pitch;
    float registers[REGISTER_FLOATS], gradients[REGISTER_FLOATS];
} stretch;

/* The part of a stretch that lies in one lane. */
typedef struct {
    int32_t lane;
    size_t row, at, count;
} piece;

static piece first_piece(const stretch *s) {
    size_t row = s->first % s->job->rows;
    return (piece){(int32_t)(s->first / s->job->rows), row, 0, GT_MIN(s->job->rows - row, s->count)};
}

static piece next_piece(const stretch *s, piece p) {
    return (piece){p.lane + 1, 0, p.at + p.count, GT_MIN(s->job->rows, s->count - p.at - p.count)};
}

GT_VECTORISED static const float *read_leaf(const stretch *s, gt_op op, gt_index index, float *out) {
    const gt_job *job = s->job;
    if (op == GT_OP_INPUT && index.table < 0 && index.stride == 1)
        return gt_slot(job, index.base) + s->first;
    for (piece p = first_piece(s); p.count > 0; p = next_piece(s, p)) {
        int32_t place = gt_at(job->program, index, p.lane);
        if (op == GT_OP_INPUT)
            memcpy(out + p.at, gt_slot(job, place) + p.row, p.count * sizeof *out);
        else if (op == GT_OP_CONST)
            for (size_t i = 0; i < p.count; i++)
                out[p.at + i] = job->u[place];
        else
            for (size_t i = 0; i < p.count; i++)
                out[p.at + i] =
                    gt_random_value(job->step->random_key, job->step->first_row + (int)(p.row + i), place);
    }
    return out;
}

static void operand_values(const stretch *s, int32_t instruction, const float *in[3]) {
    for (int which = 0; which < 3; which++)
        in[which] = s->values[gt_instruction_operand(instruction, which)];
}

/* The last instruction's value goes to `result`. */
static void evaluate(stretch *s, float *result) {
    for (int32_t i = 0; i < s->length; i++) {
        gt_op op = gt_instruction_op(s->code[i]);
        float *out = i == s->length - 1 ? result : s->registers + (size_t)i * s->pitch;
        if (gt_op_arity[op] == 0) {
            s->values[i] = read_leaf(s, op, s->operands[i]->at, out);
            continue;
        }
        const float *in[3];
        operand_values(s, s->code[i], in);
        gt_cpu_values(op, s->count, in, out);
        s->values[i] = out;
    }
}

GT_VECTORISED static void deliver(const stretch *s, gt_destination destination,
                                  const float *restrict gradient) {
    for (piece p = first_piece(s); p.count > 0; p = next_piece(s, p)) {
        float *out = gt_slot_at(s->job, destination.at, p.lane) + p.row;
        if (destination.mode == GT_OVERWRITE)
            memcpy(out, gradient + p.at, p.count * sizeof *out);
        else
            for (size_t i = 0; i < p.count; i++)
                out[i] += gradient[p.at + i];
    }
}

static void differentiate(stretch *s, const float *result_gradient) {
    int32_t last = s->length - 1;
    evaluate(s, s->registers + (size_t)last * s->pitch);
    memset(s->gradients, 0, (size_t)last * s->pitch * sizeof *s->gradients);
    for (int32_t i = last; i >= 0; i--) {
        if (!s->needed[i])
            continue;
        gt_op op = gt_instruction_op(s->code[i]);
        const float *in[3], *gradient = i == last ? result_gradient : s->gradients + (size_t)i * s->pitch;
        if (gt_op_arity[op] == 0)
            deliver(s, s->operands[i]->destination, gradient);
        operand_values(s, s->code[i], in);
        for (int which = 0; which < gt_op_arity[op]; which++) {
            int operand = gt_instruction_operand(s->code[i], which);
            if (s->needed[operand])
                gt_cpu_adjoints(op, which, s->count, in, s->values[i], gradient,
                                s->gradients + (size_t)operand * s->pitch);
        }
    }
}

static void run_part(const gt_job *job, int64_t begin, int64_t end) {
    const gt_map_task *map = &job->task->map;
    stretch s;
    s.job = job;
    s.code = gt_interned(&job->program->expressions, map->expression, &s.length);
    s.pitch = GT_MIN((size_t)REGISTER_FLOATS / (size_t)s.length / 16 * 16, (size_t)LONGEST_STRETCH);
    s.pitch = GT_MIN(s.pitch, (size_t)(end - begin));
    const gt_operand_places *operand = job->program->operands.at + map->operands;
    for (int32_t i = 0; i < s.length; i++) {
        int arity = gt_op_arity[gt_instruction_op(s.code[i])];
        s.operands[i] = operand;
        s.needed[i] = arity == 0 && (operand++)->destination.mode != GT_SKIP;
        for (int which = 0; which < arity; which++)
            s.needed[i] |= s.needed[gt_instruction_operand(s.code[i], which)];
    }
    for (s.first = (size_t)begin; s.first < (size_t)end; s.first += s.count) {
        s.count = GT_MIN(s.pitch, (size_t)end - s.first);
        if (job->task->kind == GT_TASK_MAP)
            evaluate(&s, gt_slot(job, map->out) + s.first);
        else
            differentiate(&s, gt_slot(job, map->out) + s.first);
    }
}

void gt_cpu_map(const gt_job *job) {
    int32_t length;
    gt_interned(&job->program->expressions, job->task->map.expression, &length);
    int64_t count = job->task->map.lanes * (int64_t)job->rows;
    gt_share_out(job, run_part, count, 64, (double)count * length);
}

/* nodes.h: the interpreter, which takes a tile through one instruction after another. */
#ifndef GT_CPU_NODES_H
#define GT_CPU_NODES_H
#include "device/cpu/vector/map.h"

INLINE const int32_t *instruction_at(const gt_job *job, int32_t i) {
    return gt_instruction_at(job->program, &job->task->nodes, i);
}

INLINE int32_t item_count(const gt_job *job) {
    return gt_instruction_count(job->program, &job->task->nodes);
}

INLINE void operand_slots(const gt_job *job, const int32_t *code, const float *in[3]) {
    for (int which = 0; which < 3; which++)
        in[which] = gt_slot(job, code[GT_CODE_A + which]);
}

static void run_nodes(const gt_job *job) {
    size_t n = job->width;
    for (int32_t at = 0, count = item_count(job); at < count; at++) {
        const int32_t *code = instruction_at(job, at);
        float *out = gt_slot(job, code[GT_CODE_OUT]);
        if (code[GT_CODE_OP] == GT_OP_CONST) {
            float number = job->u[code[GT_CODE_A]];
            EACH_ELEMENT out[i] = number;
        } else if (code[GT_CODE_OP] == GT_OP_RANDOM) {
            fill_random(job, code[GT_CODE_A], 0, n, out);
        } else {
            const float *in[3];
            operand_slots(job, code, in);
            apply_op((gt_op)code[GT_CODE_OP], n, in, out);
        }
    }
}

static void run_nodes_adjoint(const gt_job *job) {
    const gt_nodes_task *nodes = &job->task->nodes;
    const int32_t *pull = job->program->tables.at + nodes->pulls,
                  *readers = job->program->tables.at + nodes->readers;
    for (int32_t left = item_count(job); left > 0; left--, pull += GT_PULL_SIZE) {
        float *out = gt_slot(job, pull[GT_PULL_SLOT] + nodes->gradient_offset);
        const float *before = pull[GT_PULL_ACCUMULATE] ? out : ZEROS;
        for (int64_t r = pull[GT_PULL_FIRST_READER]; r < pull[GT_PULL_SIZE + GT_PULL_FIRST_READER]; r++) {
            const int32_t *code = instruction_at(job, readers[2 * r]);
            const float *in[3];
            operand_slots(job, code, in);
            apply_adjoint((gt_op)code[GT_CODE_OP], readers[2 * r + 1], job->width, in,
                          gt_slot(job, code[GT_CODE_OUT]),
                          gt_slot(job, code[GT_CODE_OUT] + nodes->gradient_offset), before, out);
            before = out;
        }
        if (before != out)
            copy_floats(out, ZEROS, job->width);
    }
}
#endif

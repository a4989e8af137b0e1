/* The interpreter. Each thread takes some of the rows through every instruction. */
#include <string.h>

#include "base/host_kernels.h"
#include "device/cpu/job.h"

static const int32_t *instruction_at(const gt_job *job, int32_t i) {
    return job->program->tables.at + job->task->nodes.code + (size_t)i * GT_CODE_SIZE;
}

static int32_t item_count(const gt_job *job) {
    return job->program->tables.at[job->task->nodes.levels + job->task->nodes.level_count];
}

static void operand_values(const gt_job *job, const int32_t *code, int64_t row, const float *in[3]) {
    for (int which = 0; which < 3; which++)
        in[which] = gt_slot(job, code[GT_CODE_A + which]) + row;
}

static void run_forward(const gt_job *job, int64_t begin, int64_t end) {
    for (int32_t i = 0, count = item_count(job); i < count; i++) {
        const int32_t *code = instruction_at(job, i);
        float *out = gt_slot(job, code[GT_CODE_OUT]);
        if (code[GT_CODE_OP] == GT_OP_CONST) {
            for (int64_t row = begin; row < end; row++)
                out[row] = job->u[code[GT_CODE_A]];
        } else if (code[GT_CODE_OP] == GT_OP_RANDOM) {
            for (int64_t row = begin; row < end; row++)
                out[row] =
                    gt_random_value(job->step->random_key, job->step->first_row + (int)row, code[GT_CODE_A]);
        } else {
            const float *in[3];
            operand_values(job, code, begin, in);
            gt_cpu_values((gt_op)code[GT_CODE_OP], (size_t)(end - begin), in, out + begin);
        }
    }
}

static void run_backward(const gt_job *job, int64_t begin, int64_t end) {
    const gt_nodes_task *nodes = &job->task->nodes;
    const int32_t *pull = job->program->tables.at + nodes->pulls,
                  *readers = job->program->tables.at + nodes->readers;
    size_t n = (size_t)(end - begin);
    for (int32_t left = item_count(job); left > 0; left--, pull += GT_PULL_SIZE) {
        float *out = gt_slot(job, pull[GT_PULL_SLOT] + nodes->gradient_offset) + begin;
        if (!pull[GT_PULL_ACCUMULATE])
            memset(out, 0, n * sizeof *out);
        for (int64_t r = pull[GT_PULL_FIRST_READER]; r < pull[GT_PULL_SIZE + GT_PULL_FIRST_READER]; r++) {
            const int32_t *code = instruction_at(job, readers[2 * r]);
            const float *in[3];
            operand_values(job, code, begin, in);
            gt_cpu_adjoints((gt_op)code[GT_CODE_OP], readers[2 * r + 1], n, in,
                            gt_slot(job, code[GT_CODE_OUT]) + begin,
                            gt_slot(job, code[GT_CODE_OUT] + nodes->gradient_offset) + begin, out);
        }
    }
}

void gt_cpu_nodes(const gt_job *job) {
    gt_job_part *part = job->task->kind == GT_TASK_NODES ? run_forward : run_backward;
    gt_share_out(job, part, (int64_t)job->rows, 32, (double)job->rows * item_count(job));
}

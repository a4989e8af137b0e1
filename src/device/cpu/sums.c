/* Sparse sums, dot products over the rows, and max and min. */
#include <string.h>

#include "base/host_kernels.h"
#include "device/cpu/job.h"

enum {
    LANES = 32,      /* rows held in registers at a time */
    DOT_BLOCK = 1024 /* rows added in float32 before the sum goes on in float64 */
};

typedef struct {
    int32_t first, end;
} span;

static inline span entries_of(const gt_job *job, gt_index start, int64_t r) {
    return (span){gt_at(job->program, start, (int32_t)r), gt_at(job->program, start, (int32_t)r + 1)};
}

/* Adds one row's entries to `total`, for n rows of the batch from `row`. */
GT_INLINE void add_entries(const gt_job *job, span entries, size_t row, size_t n, float *restrict total) {
    const gt_sum *sum = &job->task->sum;
    for (int32_t e = entries.first; e < entries.end; e++) {
        int32_t source = gt_at(job->program, sum->source, e), factor = gt_at(job->program, sum->factor, e);
        if (source < 0)
            continue;
        const float *in = gt_slot(job, source) + row;
        if (factor >= 0 && !sum->uniform_factors) {
            const float *other = gt_slot(job, factor) + row;
            for (size_t i = 0; i < n; i++)
                total[i] += sum->guarded ? gt_value_SCALE(in[i], other[i], 0) : in[i] * other[i];
            continue;
        }
        float weight = factor < 0 ? 1 : job->u[factor];
        if (sum->guarded && !isfinite(weight))
            for (size_t i = 0; i < n; i++)
                total[i] += gt_value_SCALE(in[i], weight, 0);
        else
            for (size_t i = 0; i < n; i++)
                total[i] += in[i] * weight;
    }
}

GT_INLINE void sum_some(const gt_job *job, int64_t r, size_t row, size_t n) {
    const gt_sum *sum = &job->task->sum;
    int32_t bias = gt_at(job->program, sum->bias, (int32_t)r);
    float total[LANES], start = bias < 0 ? 0 : job->u[bias],
                        *out = gt_slot_at(job, sum->out, (int32_t)r) + row;
    for (size_t i = 0; i < n; i++)
        total[i] = sum->accumulate ? out[i] + start : start;
    add_entries(job, entries_of(job, sum->start, r), row, n, total);
    for (size_t i = 0; i < n; i++)
        out[i] = total[i];
}

GT_VECTORISED static void sum_rows(const gt_job *job, int64_t begin, int64_t end) {
    for (int64_t r = begin; job->rows == 1 && r < end; r++)
        sum_some(job, r, 0, 1);
    for (int64_t r = begin; job->rows > 1 && r < end; r++) {
        size_t row = 0;
        for (; row + LANES <= job->rows; row += LANES)
            sum_some(job, r, row, LANES);
        if (row < job->rows)
            sum_some(job, r, row, job->rows - row);
    }
}

static double cost_of(const gt_job *job, gt_index start, int32_t count) {
    return ((double)gt_at(job->program, start, count) + count) * ((double)job->rows + 4);
}

void gt_cpu_sum(const gt_job *job) {
    const gt_sum *sum = &job->task->sum;
    gt_share_out(job, sum_rows, sum->count, 1, cost_of(job, sum->start, sum->count));
}

/* The sum of a * b (of a alone, without b), in lanes that are added at the end. */
GT_INLINE float dot(const float *a, const float *b, size_t n, bool guarded) {
    float lanes[LANES] = {0};
    size_t row = 0;
    for (; row + LANES <= n; row += LANES)
        for (size_t i = 0; i < LANES; i++)
            lanes[i] += !b        ? a[row + i]
                        : guarded ? gt_value_SCALE(a[row + i], b[row + i], 0)
                                  : a[row + i] * b[row + i];
    for (size_t i = 0; row + i < n; i++)
        lanes[i] += b ? gt_value_SCALE(a[row + i], b[row + i], 0) : a[row + i];
#pragma GCC unroll 5
    for (size_t half = LANES / 2; half > 0; half /= 2)
        for (size_t i = 0; i < half; i++)
            lanes[i] += lanes[i + half];
    return lanes[0];
}

GT_VECTORISED static void dot_rows(const gt_job *job, int64_t begin, int64_t end) {
    const gt_sum *sum = &job->task->sum;
    for (int64_t r = begin; r < end; r++) {
        span entries = entries_of(job, sum->start, r);
        double total = 0;
        for (int32_t e = entries.first; e < entries.end; e++) {
            int32_t factor = gt_at(job->program, sum->factor, e);
            const float *source = gt_slot_at(job, sum->source, e);
            for (size_t row = 0; row < job->rows; row += DOT_BLOCK) {
                size_t n = GT_MIN(job->rows - row, (size_t)DOT_BLOCK);
                const float *other = factor < 0 ? NULL : gt_slot(job, factor) + row;
                float part = other ? dot(source + row, other, n, false) : dot(source + row, NULL, n, false);
                /* The guard only matters when something is not finite, which the plain sum shows. */
                total += other && isnan(part) ? dot(source + row, other, n, true) : part;
            }
        }
        float *out = job->u + gt_at(job->program, sum->out, (int32_t)r);
        *out = (float)(sum->accumulate ? *out + total : total);
    }
}

void gt_cpu_dots(const gt_job *job) {
    const gt_sum *sum = &job->task->sum;
    gt_share_out(job, dot_rows, sum->count, 1, cost_of(job, sum->start, sum->count));
}

GT_VECTORISED static void extreme_rows(const gt_job *job, int64_t begin, int64_t end) {
    const gt_extreme *extreme = &job->task->extreme;
    for (int64_t r = begin; r < end; r++) {
        span entries = entries_of(job, extreme->start, r);
        float *restrict out = gt_slot(job, extreme->out + (int32_t)r);
        memcpy(out, gt_slot_at(job, extreme->source, entries.first), job->rows * sizeof *out);
        for (int32_t e = entries.first + 1; e < entries.end; e++) {
            const float *in = gt_slot_at(job, extreme->source, e);
            for (size_t i = 0; i < job->rows; i++)
                out[i] = extreme->op == GT_OP_MAX ? gt_value_MAX(out[i], in[i], 0)
                                                  : gt_value_MIN(out[i], in[i], 0);
        }
    }
}

GT_VECTORISED static void extreme_adjoint_rows(const gt_job *job, int64_t begin, int64_t end) {
    const gt_extreme *extreme = &job->task->extreme;
    for (int64_t r = begin; r < end; r++)
        for (size_t row = 0; row < job->rows; row += LANES) {
            span entries = entries_of(job, extreme->start, r);
            size_t n = GT_MIN(job->rows - row, (size_t)LANES);
            const float *result = gt_slot(job, extreme->out + (int32_t)r) + row;
            float unspent[LANES];
            memcpy(unspent, gt_slot(job, extreme->gradient + (int32_t)r) + row, n * sizeof *unspent);
            for (int32_t e = entries.first; e < entries.end; e++) {
                const float *in = gt_slot_at(job, extreme->source, e) + row;
                float *out = gt_slot_at(job, extreme->destination.at, e) + row;
                for (size_t i = 0; i < n; i++) {
                    bool wins = in[i] == result[i] || in[i] != in[i];
                    out[i] =
                        (extreme->destination.mode == GT_ACCUMULATE ? out[i] : 0) + (wins ? unspent[i] : 0);
                    unspent[i] = wins ? 0 : unspent[i];
                }
            }
        }
}

void gt_cpu_extreme(const gt_job *job) {
    const gt_extreme *extreme = &job->task->extreme;
    gt_job_part *part = job->task->kind == GT_TASK_EXTREME ? extreme_rows : extreme_adjoint_rows;
    gt_share_out(job, part, extreme->count, 1, cost_of(job, extreme->start, extreme->count));
}

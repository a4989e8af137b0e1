/* The end of a step: the loss, the gradients' norm and the optimizer. */
#include "base/host_kernels.h"
#include "device/cpu/job.h"

#ifdef __SSE__
#include <xmmintrin.h>
#endif

void gt_cpu_loss(const gt_job *job) {
    const gt_loss_task *loss = &job->task->loss;
    gt_report *report = job->run->report.memory;
    double total = 0;
    for (size_t row = 0; row < job->rows; row++)
        total += gt_slot(job, loss->slot)[row];
    for (size_t row = 0; loss->seed >= 0 && row < job->rows; row++)
        gt_slot(job, loss->seed)[row] = job->step->row_weight;
    report->loss[0] += total;
    if (!isfinite(total) && !report->failed_step)
        report->failed_step = job->step->number;
}

static void norm_parts(const gt_job *job, int64_t begin, int64_t end) {
    const gt_update_task *update = &job->task->update;
    for (int64_t part = begin; part < end; part++) {
        double total = 0;
        for (int64_t i = part * update->count / GT_PARTIAL_SUMS;
             i < (part + 1) * update->count / GT_PARTIAL_SUMS; i++) {
            double gradient =
                job->u[gt_at(job->program, update->slots, (int32_t)i) + update->gradient_offset];
            total += gradient * gradient;
        }
        ((gt_report *)job->run->report.memory)->squared_norm[part] = total;
    }
}

void gt_cpu_norm(const gt_job *job) {
    if (job->step->update.clip_norm > 0)
        gt_share_out(job, norm_parts, GT_PARTIAL_SUMS, 1, 4.0 * job->task->update.count);
}

/* Gives whether every new value is finite. */
GT_INLINE bool update_with(int rule, const gt_job *job, int64_t begin, int64_t end) {
    const gt_update_task *task = &job->task->update;
    const gt_update update = job->step->update;
    float clip = gt_clip_factor(update.clip_norm, job->run->report.memory);
    float *restrict values = job->u, *restrict first = job->run->first_moments.memory,
                    *restrict second = job->run->second_moments.memory;
    const float *restrict gradients = job->u + task->gradient_offset;
    int failed = 0;
    if (task->slots.table < 0 && task->slots.stride == 1) {
#pragma omp simd reduction(| : failed)
        for (int64_t i = task->slots.base + begin; i < task->slots.base + end; i++) {
            values[i] = gt_updated(rule, &update, values[i], clip * gradients[i], &first[i], &second[i]);
            failed |= values[i] - values[i] != 0;
        }
        return !failed;
    }
    for (int64_t at = begin; at < end; at++) {
        int32_t i = gt_at(job->program, task->slots, (int32_t)at);
        values[i] = gt_updated(rule, &update, values[i], clip * gradients[i], &first[i], &second[i]);
        failed |= !isfinite(values[i]);
    }
    return !failed;
}

GT_VECTORISED static void update_part(const gt_job *job, int64_t begin, int64_t end) {
#ifdef __SSE__ /* the moments of idle weights decay into subnormals, which are many times slower */
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
#endif
    int rule = job->step->update.rule;
    bool finite = rule == GT_RULE_SGD        ? update_with(GT_RULE_SGD, job, begin, end)
                  : rule == GT_RULE_NESTEROV ? update_with(GT_RULE_NESTEROV, job, begin, end)
                  : rule == GT_RULE_ADAM     ? update_with(GT_RULE_ADAM, job, begin, end)
                                             : update_with(GT_RULE_RMSPROP, job, begin, end);
#ifdef __SSE__
    _mm_setcsr(mode);
#endif
    if (!finite) {
#pragma omp atomic write
        ((gt_report *)job->run->report.memory)->update_failed = 1;
    }
}

void gt_cpu_update(const gt_job *job) {
    if (!((const gt_report *)job->run->report.memory)->failed_step)
        gt_share_out(job, update_part, job->task->update.count, 16, 4.0 * job->task->update.count);
}

/* Dense products, through OpenBLAS. */
#include <cblas.h>

#include "device/cpu/job.h"

enum { GRAIN = 16, SPEEDUP_OVER_MEMORY = 8 };

static int64_t columns_of(const gt_job *job) {
    return job->task->product.positions * (int64_t)job->rows;
}

static double cost_of(const gt_job *job) {
    return (double)job->task->product.units * job->task->product.sources * (double)columns_of(job) /
           SPEEDUP_OVER_MEMORY;
}

static void multiply(const gt_job *job, int64_t first_unit, int64_t units, int64_t first_column,
                     int64_t columns) {
    const gt_product *p = &job->task->product;
    int64_t pitch = columns_of(job);
    float *out = gt_slot(job, p->out) + first_unit * pitch + first_column;
    for (int64_t m = 0; p->bias >= 0 && m < units; m++) {
        float bias = job->u[p->bias + first_unit + m], *row = out + m * pitch;
        for (int64_t n = 0; n < columns; n++)
            row[n] = p->accumulate ? row[n] + bias : bias;
    }
    bool by_source = gt_weights_run_by_source(p);
    cblas_sgemm(CblasRowMajor, by_source ? CblasNoTrans : CblasTrans, CblasNoTrans, (int)units, (int)columns,
                p->sources, 1, job->u + p->weights + first_unit * p->unit_stride,
                by_source ? p->unit_stride : p->source_stride, gt_slot(job, p->in) + first_column, (int)pitch,
                p->bias >= 0 || p->accumulate ? 1 : 0, out, (int)pitch);
}

static void multiply_units(const gt_job *job, int64_t begin, int64_t end) {
    multiply(job, begin, end - begin, 0, columns_of(job));
}

static void multiply_columns(const gt_job *job, int64_t begin, int64_t end) {
    multiply(job, 0, job->task->product.units, begin, end - begin);
}

void gt_cpu_product(const gt_job *job) {
    if (job->task->product.units >= columns_of(job))
        gt_share_out(job, multiply_units, job->task->product.units, GRAIN, cost_of(job));
    else
        gt_share_out(job, multiply_columns, columns_of(job), GRAIN, cost_of(job));
}

/* Rows begin..end of the weights as they lie in memory. */
static void outer_rows(const gt_job *job, int64_t begin, int64_t end) {
    const gt_product *p = &job->task->product;
    bool by_source = gt_weights_run_by_source(p);
    int64_t depth = columns_of(job), pitch = by_source ? p->unit_stride : p->source_stride;
    cblas_sgemm(CblasRowMajor, CblasNoTrans, CblasTrans, (int)(end - begin),
                by_source ? p->sources : p->units, (int)depth, 1,
                gt_slot(job, by_source ? p->out : p->in) + begin * depth, (int)depth,
                gt_slot(job, by_source ? p->in : p->out), (int)depth, (float)p->accumulate,
                job->u + p->weights + begin * pitch, (int)pitch);
}

void gt_cpu_outer(const gt_job *job) {
    const gt_product *p = &job->task->product;
    gt_share_out(job, outer_rows, gt_weights_run_by_source(p) ? p->units : p->sources, GRAIN, cost_of(job));
}

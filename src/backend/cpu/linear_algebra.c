/* Normal equations on the host: the products by its own kernels and threads, and the rest by LAPACK. */
#include "backend/linear_algebra.h"

#include "backend/cpu/lapack.h"
#include "backend/cpu/processor.h"

enum { BAND = 96 }; /* columns of the Gram matrix that a thread takes at a time */

static gt_status open_host(gt_device *device, gt_error *err) {
    (void)device;
    return gt_load_lapack(err);
}

typedef struct {
    gt_symmetric gram;
    const double *rows;
    int count, pitch;
    bool accumulate;
} gram_job;

/* From the diagonal down. It also writes the upper triangle of its own square, which nothing reads. */
static void add_band(void *context, int32_t band, int32_t member) {
    (void)member;
    const gram_job *job = context;
    const size_t first = (size_t)band * BAND, size = (size_t)job->gram.size, pitch = (size_t)job->gram.pitch;
    ((gt_processor *)job->gram.device)
        ->double_kernels->multiply(&(gt_matrix_product){.a = job->rows + first,
                                                        .b = job->rows + first,
                                                        .c = job->gram.at + first * pitch + first,
                                                        .a_row = 1,
                                                        .a_step = (size_t)job->pitch,
                                                        .b_pitch = (size_t)job->pitch,
                                                        .c_pitch = pitch,
                                                        .rows = (int32_t)GT_MIN(BAND, size - first),
                                                        .depth = job->count,
                                                        .columns = (int32_t)(size - first),
                                                        .count = 1,
                                                        .accumulate = job->accumulate});
}

static gt_status add_gram(gt_symmetric gram, const double *rows, int count, int pitch, bool accumulate,
                          gt_error *err) {
    (void)err;
    const gt_processor *cpu = (gt_processor *)gram.device;
    gt_thread_pool_run(cpu->pool, cpu->threads, (gram.size - 1) / BAND + 1, add_band,
                       &(gram_job){gram, rows, count, pitch, accumulate});
    return GT_OK;
}

static gt_status move(gt_device *device, int count, const double *from, int from_stride, double *to,
                      int to_stride, bool accumulate, gt_error *err) {
    (void)device, (void)err;
    for (; count > 0; count--, from += from_stride, to += to_stride)
        *to = accumulate ? *to + *from : *from;
    return GT_OK;
}

static gt_status factor(gt_symmetric m, int *failure, gt_error *err) {
    (void)err;
    gt_lapack.dpotrf_("L", &m.size, m.at, &m.pitch, failure, 1);
    return GT_OK;
}

static gt_status substitute_back(gt_symmetric m, double *vector, gt_error *err) {
    (void)err;
    gt_lapack.dtrsv_("L", "T", "N", &m.size, m.at, &m.pitch, vector, &(int){1}, 1, 1, 1);
    return GT_OK;
}

static gt_status invert(gt_symmetric m, gt_error *err) {
    (void)err;
    gt_lapack.dpotri_("L", &m.size, m.at, &m.pitch, &(int){0}, 1);
    return GT_OK;
}

const gt_linear_algebra gt_cpu_linear_algebra = {open_host, add_gram, move, factor, substitute_back, invert};

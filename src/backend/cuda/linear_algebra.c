/* Normal equations through cuBLAS and cuSOLVER, on the card's one stream. */
#include "backend/linear_algebra.h"

#include "backend/cuda/card.h"

enum { LOWER = 0, AS_IT_IS = 0, TRANSPOSED = 1, NOT_UNIT = 0, VERDICT_BYTES = 256 };

static gt_status check(int result, const char *call, gt_error *err) {
    return result == 0 ? GT_OK : GT_FAIL(err, GT_EDEVICE, "%s failed with status %d", call, result);
}
#define CALL(solver, call, ...) check((solver)->calls.call(__VA_ARGS__), #call, err)

/* After the transfers that are waiting. */
static gt_solver *enter(gt_device *device) {
    gt_card *card = gt_enter_card(device);
    gt_cuda_stream(card);
    return &card->solver;
}

static gt_status start(gt_card *card, gt_error *err) {
    gt_solver *s = &card->solver;
    GT_TRY(gt_load_cusolver(&s->calls, card->driver_major, card->architecture, err));
    GT_TRY(CALL(s, cublasCreate_v2, &s->blas_handle));
    GT_TRY(CALL(s, cublasSetStream_v2, s->blas_handle, card->ordered_stream));
    GT_TRY(CALL(s, cusolverDnCreate, &s->handle));
    return CALL(s, cusolverDnSetStream, s->handle, card->ordered_stream);
}

/* It tries once, so that all of a process's runs round alike. */
static gt_status open_solver(gt_device *device, gt_error *err) {
    gt_solver *s = enter(device);
    if (!s->handle && !*s->failure.text)
        start((gt_card *)device, &s->failure);
    return *s->failure.text ? GT_FAIL(err, GT_EDEVICE, "%s", s->failure.text) : GT_OK;
}

void gt_cuda_close_solver(gt_card *card) {
    gt_solver *s = &card->solver;
    gt_buffer_free(&s->workspace);
    if (s->handle)
        s->calls.cusolverDnDestroy(s->handle);
    if (s->blas_handle)
        s->calls.cublasDestroy_v2(s->blas_handle);
}

static gt_status add_gram(gt_symmetric gram, const double *rows, int count, int pitch, bool accumulate,
                          gt_error *err) {
    const gt_solver *s = enter(gram.device);
    const double one = 1, kept = accumulate;
    return CALL(s, cublasDsyrk_v2, s->blas_handle, LOWER, AS_IT_IS, gram.size, count, &one, rows, pitch,
                &kept, gram.at, gram.pitch);
}

static gt_status move(gt_device *device, int count, const double *from, int from_stride, double *to,
                      int to_stride, bool accumulate, gt_error *err) {
    const gt_solver *s = enter(device);
    const double one = 1;
    return accumulate ? CALL(s, cublasDaxpy_v2, s->blas_handle, count, &one, from, from_stride, to, to_stride)
                      : CALL(s, cublasDcopy_v2, s->blas_handle, count, from, from_stride, to, to_stride);
}

static gt_status reserve_work(gt_device *device, int count, double **work, gt_error *err) {
    gt_buffer *workspace = &((gt_card *)device)->solver.workspace;
    GT_TRY(gt_buffer_reserve(workspace, device, VERDICT_BYTES + (size_t)count * sizeof(double), err));
    *work = (double *)((char *)workspace->memory + VERDICT_BYTES);
    enter(device); /* new memory is yet to be zeroed */
    return GT_OK;
}

static gt_status factor(gt_symmetric m, int *failure, gt_error *err) {
    const gt_solver *s = enter(m.device);
    int count = 0;
    double *work;
    GT_TRY(CALL(s, cusolverDnDpotrf_bufferSize, s->handle, LOWER, m.size, m.at, m.pitch, &count));
    GT_TRY(reserve_work(m.device, count, &work, err));
    return CALL(s, cusolverDnDpotrf, s->handle, LOWER, m.size, m.at, m.pitch, work, count, failure);
}

static gt_status substitute_back(gt_symmetric m, double *vector, gt_error *err) {
    const gt_solver *s = enter(m.device);
    return CALL(s, cublasDtrsv_v2, s->blas_handle, LOWER, TRANSPOSED, NOT_UNIT, m.size, m.at, m.pitch, vector,
                1);
}

static gt_status invert(gt_symmetric m, gt_error *err) {
    const gt_solver *s = enter(m.device);
    int count = 0;
    double *work;
    GT_TRY(CALL(s, cusolverDnDpotri_bufferSize, s->handle, LOWER, m.size, m.at, m.pitch, &count));
    GT_TRY(reserve_work(m.device, count, &work, err));
    return CALL(s, cusolverDnDpotri, s->handle, LOWER, m.size, m.at, m.pitch, work, count,
                s->workspace.memory);
}

const gt_linear_algebra gt_cuda_linear_algebra = {open_solver, add_gram,        move,
                                                  factor,      substitute_back, invert};

/* Keeps the triangle R of [J r] = Q R. Matrices lie by columns, as LAPACK has them. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/cpu/lapack.h"
#include "backend/cpu/qr.h"
#include "base/memory.h"
#include "base/random.h"
#include "runtime/minimize/linear_model.h"

enum {
    WORK_A_COLUMN = 32, /* for the singular values */
    RANK_ROUNDINGS = 16 /* a singular value of so many roundings, or fewer, counts as 0 */
};
static const double LARGEST_BLUR = 1e-3;

typedef struct {
    gt_linear_model model;
    int width;
    double *triangle, *damped; /* width x width, without and with the damping */
    double *damping_rows;      /* 0 off the diagonal */
    double *work;

    /* The singular value decomposition of J, with its columns scaled to length 1. */
    bool is_decomposed;
    int rank;
    double *left, *singular_values, *right_transposed;
    double room[];
} qr_model;

static size_t triangle_bytes(const qr_model *q) {
    return (size_t)q->width * (size_t)q->width * sizeof(double);
}

static gt_status add_rows(gt_linear_model *model, const double *rows, int32_t count, int32_t pitch,
                          bool are_first, gt_error *err) {
    (void)err;
    const qr_model *q = (qr_model *)model;
    if (are_first)
        memset(q->triangle, 0, triangle_bytes(q));
    gt_join_rows(model->device, (gt_qr_update){q->triangle, rows, count, q->width, pitch, q->work});
    return GT_OK;
}

static const double *column_of(const qr_model *q, int j) {
    return q->triangle + (size_t)j * (size_t)q->width;
}

static double dot(const double *a, const double *b, int count) {
    double total = 0;
    for (int i = 0; i < count; i++)
        total += a[i] * b[i];
    return total;
}

static gt_status finish(gt_linear_model *model, gt_error *err) {
    (void)err;
    qr_model *q = (qr_model *)model;
    const double *residuals = column_of(q, model->size);
    for (int j = 0; j < model->size; j++) {
        model->norms[j] = sqrt(dot(column_of(q, j), column_of(q, j), j + 1));
        model->gradient[j] = dot(column_of(q, j), residuals, j + 1);
    }
    model->squares = dot(residuals, residuals, q->width);
    q->is_decomposed = false;
    return GT_OK;
}

/* The damping joins as one more row for each parameter. */
static gt_status damped_step(gt_linear_model *model, const double *damping, double *step, gt_error *err) {
    (void)err;
    qr_model *q = (qr_model *)model;
    const int size = model->size;
    for (int j = 0; j < size; j++)
        q->damping_rows[j * q->width + j] = sqrt(damping[j]);
    memcpy(q->damped, q->triangle, triangle_bytes(q));
    gt_join_rows(model->device,
                 (gt_qr_update){q->damped, q->damping_rows, size, q->width, q->width, q->work});
    for (int j = size - 1; j >= 0; j--) {
        double rest = q->damped[size * q->width + j];
        for (int k = j + 1; k < size; k++)
            rest += q->damped[k * q->width + j] * step[k];
        step[j] = -rest / q->damped[j * q->width + j];
    }
    return GT_OK;
}

static double scale_of(const qr_model *q, int j) {
    return q->model.norms[j] > 0 ? q->model.norms[j] : 1;
}

static void decompose(qr_model *q) {
    const int size = q->model.size, work_count = WORK_A_COLUMN * q->width;
    if (q->is_decomposed)
        return;
    for (int j = 0; j < size; j++)
        for (int i = 0; i < size; i++)
            q->left[j * size + i] = column_of(q, j)[i] / scale_of(q, j);
    gt_lapack.dgesvd_("O", "A", &size, &size, q->left, &size, q->singular_values, NULL, &size,
                      q->right_transposed, &size, q->work, &work_count, &(int){0}, 1, 1);
    for (q->rank = 0; q->rank < size && q->singular_values[q->rank] >
                                            RANK_ROUNDINGS * q->model.epsilon * q->singular_values[0];)
        q->rank++;
    q->is_decomposed = true;
}

/* Entry j of singular direction k. */
static double direction_at(const qr_model *q, int k, int j) {
    return q->right_transposed[j * q->model.size + k];
}

static gt_status newton_step(gt_linear_model *model, double *step, double *gain, gt_error *err) {
    (void)err;
    qr_model *q = (qr_model *)model;
    const int size = model->size;
    decompose(q);
    *gain = 0;
    for (int j = 0; j < size; j++)
        step[j] = 0;
    for (int k = 0; k < q->rank; k++) {
        double share = dot(q->left + (size_t)k * (size_t)size, column_of(q, size), size);
        *gain += share * share;
        for (int j = 0; j < size; j++)
            step[j] -= share / q->singular_values[k] * direction_at(q, k, j) / scale_of(q, j);
    }
    return GT_OK;
}

static gt_status variances(gt_linear_model *model, double *out, int32_t *rank, gt_error *err) {
    (void)err;
    qr_model *q = (qr_model *)model;
    decompose(q);
    *rank = q->rank;
    /* A parameter is not determined if it has more of a direction that is not than rounding would give it. */
    const double spread = q->rank > 0 ? q->singular_values[0] / q->singular_values[q->rank - 1] : 1,
                 blur = fmin(RANK_ROUNDINGS * RANK_ROUNDINGS * model->epsilon * spread, LARGEST_BLUR);
    for (int j = 0; j < model->size; j++) {
        out[j] = 0;
        for (int k = 0; k < model->size; k++) {
            double entry = direction_at(q, k, j);
            if (k < q->rank)
                out[j] += pow(entry / q->singular_values[k] / scale_of(q, j), 2);
            else if (fabs(entry) > blur)
                out[j] = INFINITY;
        }
    }
    return GT_OK;
}

static bool flat_direction(gt_linear_model *model, uint64_t key, double *direction) {
    qr_model *q = (qr_model *)model;
    decompose(q);
    const int count = model->size - q->rank;
    gt_fill_normal_doubles(key, q->work, count);
    const double length = sqrt(dot(q->work, q->work, count));
    for (int j = 0; count > 0 && j < model->size; j++)
        direction[j] = dot(q->work, q->right_transposed + (size_t)j * (size_t)model->size + q->rank, count) /
                       length / scale_of(q, j);
    return count > 0;
}

static void free_model(gt_linear_model *model) {
    free(model);
}

gt_status gt_qr_model_new(gt_device *host, int32_t size, double epsilon, gt_linear_model **out,
                          gt_error *err) {
    static const gt_linear_model_calls calls = {add_rows,  finish,         damped_step, newton_step,
                                                variances, flat_direction, free_model};
    GT_TRY(gt_load_lapack(err));
    const size_t width = (size_t)size + 1, square = width * width,
                 work = GT_MAX(gt_qr_room(size + 1), WORK_A_COLUMN * width);
    qr_model *q = gt_allocate(1, sizeof *q + (5 * square + 3 * width + work) * sizeof(double), err);
    if (!q)
        return GT_ENOMEM;
    q->model = (gt_linear_model){&calls, host, size, epsilon, .norms = q->room, .gradient = q->room + width};
    q->width = (int)width;
    q->singular_values = q->model.gradient + width;
    q->triangle = q->singular_values + width;
    q->damped = q->triangle + square;
    q->damping_rows = q->damped + square;
    q->left = q->damping_rows + square;
    q->right_transposed = q->left + square;
    q->work = q->right_transposed + square;
    *out = &q->model;
    return GT_OK;
}

/* Keeps [J r]'[J r] on a device, and solves by Cholesky's factorization. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "backend/linear_algebra.h"
#include "base/memory.h"
#include "runtime/minimize/linear_model.h"

enum { RIDGE_GROWTH = 16 };
/* A parameter is not determined if a larger ridge leaves less than this share of its variance. */
static const double DETERMINED_SHARE = 0.9;

typedef struct {
    gt_linear_model model;
    const gt_linear_algebra *library;
    gt_buffer gram, factor, vector;
    double *shift;    /* for the diagonal */
    double *solution; /* minus the step, with room for one more number */
    double room[];
} normal_model;

static gt_symmetric matrix_in(const normal_model *n, const gt_buffer *buffer, int32_t size) {
    return (gt_symmetric){n->model.device, buffer->memory, size, n->model.size + 1};
}

static size_t vector_bytes(const normal_model *n) {
    return (size_t)n->model.size * sizeof(double);
}

static gt_status add_rows(gt_linear_model *model, const double *rows, int32_t count, int32_t pitch,
                          bool are_first, gt_error *err) {
    const normal_model *n = (normal_model *)model;
    return n->library->add_gram(matrix_in(n, &n->gram, model->size + 1), rows, count, pitch, !are_first, err);
}

/* The diagonal and the last row, which ends with |r|^2. The norms and the gradient are neighbours. */
static gt_status finish(gt_linear_model *model, gt_error *err) {
    const normal_model *n = (normal_model *)model;
    const int32_t size = model->size;
    const double *gram = n->gram.memory;
    double *vector = n->vector.memory;
    GT_TRY(n->library->move(model->device, size, gram, size + 2, vector, 1, false, err));
    GT_TRY(n->library->move(model->device, size + 1, gram + size, size + 1, vector + size, 1, false, err));
    GT_TRY(gt_buffer_read(&n->vector, 0, model->norms, 2 * vector_bytes(n) + sizeof(double), err));
    model->squares = model->gradient[size];
    for (int32_t j = 0; j < size; j++)
        model->norms[j] = sqrt(model->norms[j]);
    return GT_OK;
}

/* The gradient is the matrix's last row, so factoring all of it also substitutes forwards. The corner, which
 * is |r|^2, gets a shift that keeps it positive. The host waits once, for the solution and the verdict. */
static gt_status solve_shifted(const normal_model *n, const double *shift, bool *is_definite, gt_error *err) {
    const int32_t size = n->model.size;
    const size_t bytes = vector_bytes(n) + sizeof(double);
    gt_device *device = n->model.device;
    double *factor = n->factor.memory, *vector = n->vector.memory;
    memcpy(n->solution, shift, vector_bytes(n));
    n->solution[size] = DBL_MAX / 2;
    GT_TRY(gt_buffer_write(&n->vector, 0, n->solution, bytes, err));
    GT_TRY(gt_buffer_copy(&n->factor, 0, &n->gram, 0, n->gram.bytes, err));
    GT_TRY(n->library->move(device, size + 1, vector, 1, factor, size + 2, true, err));
    GT_TRY(n->library->factor(matrix_in(n, &n->factor, size + 1), (int *)(vector + size), err));
    GT_TRY(n->library->move(device, size, factor + size, size + 1, vector, 1, false, err));
    GT_TRY(n->library->substitute_back(matrix_in(n, &n->factor, size), vector, err));
    GT_TRY(gt_buffer_read(&n->vector, 0, n->solution, bytes, err));
    int failure;
    memcpy(&failure, n->solution + size, sizeof failure);
    *is_definite = failure == 0;
    return GT_OK;
}

static gt_status damped_step(gt_linear_model *model, const double *damping, double *step, gt_error *err) {
    const normal_model *n = (normal_model *)model;
    bool is_definite;
    GT_TRY(solve_shifted(n, damping, &is_definite, err));
    for (int32_t j = 0; j < model->size; j++)
        step[j] = is_definite ? -n->solution[j] : NAN;
    return GT_OK;
}

/* Twice the diagonal's size is always enough, since the rows were finite. */
static gt_status solve_with_ridge(normal_model *n, gt_error *err) {
    const gt_linear_model *model = &n->model;
    bool is_definite = false;
    for (double ridge = GT_MAX(DBL_EPSILON, pow(RIDGE_GROWTH * model->epsilon, 2));
         !is_definite && ridge < RIDGE_GROWTH * 2;) {
        ridge *= RIDGE_GROWTH;
        for (int32_t j = 0; j < model->size; j++)
            n->shift[j] = ridge * GT_MAX(model->norms[j] * model->norms[j], sqrt(DBL_MIN));
        GT_TRY(solve_shifted(n, n->shift, &is_definite, err));
    }
    return is_definite ? GT_OK : GT_FAIL(err, GT_EDIVERGED, "the normal matrix overflows");
}

static gt_status newton_step(gt_linear_model *model, double *step, double *gain, gt_error *err) {
    normal_model *n = (normal_model *)model;
    GT_TRY(solve_with_ridge(n, err));
    *gain = 0;
    for (int32_t j = 0; j < model->size; j++) {
        step[j] = -n->solution[j];
        *gain -= model->gradient[j] * step[j];
    }
    return GT_OK;
}

/* Of the matrix that was last factored. */
static gt_status invert_diagonal(const normal_model *n, double *out, gt_error *err) {
    const int32_t size = n->model.size;
    GT_TRY(n->library->invert(matrix_in(n, &n->factor, size), err));
    GT_TRY(
        n->library->move(n->model.device, size, n->factor.memory, size + 2, n->vector.memory, 1, false, err));
    return gt_buffer_read(&n->vector, 0, out, vector_bytes(n), err);
}

/* The ridge's shares of the variances add up to the number of directions that are not determined. */
static gt_status variances(gt_linear_model *model, double *out, int32_t *rank, gt_error *err) {
    normal_model *n = (normal_model *)model;
    GT_TRY(solve_with_ridge(n, err));
    GT_TRY(invert_diagonal(n, out, err));
    double undetermined = 0;
    for (int32_t j = 0; j < model->size; j++) {
        undetermined += out[j] * n->shift[j];
        n->shift[j] *= RIDGE_GROWTH;
    }
    *rank = model->size - (int32_t)lround(GT_MIN(undetermined, model->size));
    if (*rank == model->size)
        return GT_OK;
    bool is_definite;
    double *with_larger_ridge = n->shift;
    GT_TRY(solve_shifted(n, n->shift, &is_definite, err));
    GT_TRY(invert_diagonal(n, with_larger_ridge, err));
    for (int32_t j = 0; j < model->size; j++)
        out[j] = with_larger_ridge[j] >= DETERMINED_SHARE * out[j] ? out[j] : INFINITY;
    return GT_OK;
}

static void free_model(gt_linear_model *model) {
    normal_model *n = (normal_model *)model;
    gt_buffer_free(&n->gram);
    gt_buffer_free(&n->factor);
    gt_buffer_free(&n->vector);
    free(n);
}

static gt_status allocate(normal_model *n, gt_error *err) {
    gt_device *device = n->model.device;
    const double width = n->model.size + 1.0, bytes = width * width * sizeof(double);
    bool fits = device->is_host ? gt_host_has_room(2 * bytes)
                                : 2 * bytes < (double)device->calls->unused_bytes(device);
    if (!fits)
        return GT_FAIL(
            err, GT_ENOMEM,
            "the normal matrix of %d parameters and its factor take %.1f GB, which %s does not have; use "
            "method = \"lbfgs\", or fewer params",
            n->model.size, 2 * bytes / 1e9, device->name);
    GT_TRY(gt_buffer_new(device, (size_t)bytes, &n->gram, err));
    GT_TRY(gt_buffer_new(device, (size_t)bytes, &n->factor, err));
    return gt_buffer_new(device, 2 * vector_bytes(n) + sizeof(double), &n->vector, err);
}

gt_device *gt_device_for_normal_model(gt_device *device, gt_device *host, gt_error *notice) {
    gt_error why;
    if (!device->linear_algebra || device->is_host)
        return host;
    if (device->linear_algebra->open(device, &why) == GT_OK)
        return device;
    gt_explain(notice, "minimize solves for its steps on the CPU instead of %s, because %.900s", device->name,
               why.text);
    return host;
}

gt_status gt_normal_model_new(gt_device *device, int32_t size, double epsilon, gt_linear_model **out,
                              gt_error *err) {
    static const gt_linear_model_calls calls = {add_rows,  finish, damped_step, newton_step,
                                                variances, NULL,   free_model};
    GT_TRY(device->linear_algebra->open(device, err));
    normal_model *n = gt_allocate(1, sizeof *n + (4 * (size_t)size + 2) * sizeof(double), err);
    if (!n)
        return GT_ENOMEM;
    n->model = (gt_linear_model){&calls, device, size, epsilon, .norms = n->room, .gradient = n->room + size};
    n->library = device->linear_algebra;
    n->shift = n->model.gradient + size + 1;
    n->solution = n->shift + size;
    gt_status status = allocate(n, err);
    if (status == GT_OK)
        *out = &n->model;
    else
        free_model(&n->model);
    return status;
}

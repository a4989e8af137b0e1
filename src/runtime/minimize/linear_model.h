/* linear_model.h: the residuals r near the present parameters, as r + J step. It takes the rows of [J r] a
 * block at a time, and keeps only a square matrix of them. */
#ifndef GT_LINEAR_MODEL_H
#define GT_LINEAR_MODEL_H
#include "tensor/tensor.h"

typedef struct gt_linear_model gt_linear_model;

/* Vectors have a number for each parameter, and are on the host. */
typedef struct {
    /* Adds `count` rows of doubles from the model's device, which are `pitch` apart. */
    gt_status (*add_rows)(gt_linear_model *model, const double *rows, int32_t count, int32_t pitch,
                          bool are_first, gt_error *err);
    /* Sets the three results below, after the last rows. */
    gt_status (*finish)(gt_linear_model *model, gt_error *err);
    /* Minimizes |r + J step|^2 + the sum of damping * step^2. Gives NaNs if rounding makes that singular. */
    gt_status (*damped_step)(gt_linear_model *model, const double *damping, double *step, gt_error *err);
    /* The same without damping, along the directions that J determines. *gain is by how much that lowers
     * |r|^2. */
    gt_status (*newton_step)(gt_linear_model *model, double *step, double *gain, gt_error *err);
    /* The diagonal of the inverse of J'J, with infinity where J does not determine a parameter. *rank is how
     * many directions it does determine. */
    gt_status (*variances)(gt_linear_model *model, double *variances, int32_t *rank, gt_error *err);
    /* Gives whether some direction does not change the residuals, and then one that `key` picks among those.
     * Times the norms, it has length 1; a norm of 0 counts as 1. NULL if the model cannot tell. */
    bool (*flat_direction)(gt_linear_model *model, uint64_t key, double *direction);
    void (*free)(gt_linear_model *model);
} gt_linear_model_calls;

/* The first member of each kind's own state. */
struct gt_linear_model {
    const gt_linear_model_calls *calls;
    gt_device *device;
    int32_t size;   /* parameters */
    double epsilon; /* to which the rows were rounded */

    double *norms;    /* of J's columns */
    double *gradient; /* J'r */
    double squares;   /* |r|^2 */
};

/* The caller owns *out. A QR factorization, on the host, keeps twice the digits of the normal equations.
 * Those are faster, and use the device if it has a library. */
gt_status gt_qr_model_new(gt_device *host, int32_t size, double epsilon, gt_linear_model **out,
                          gt_error *err);
gt_status gt_normal_model_new(gt_device *device, int32_t size, double epsilon, gt_linear_model **out,
                              gt_error *err);
/* `device`, or else the host. Fills *notice if that is for want of a library that could be installed. */
gt_device *gt_device_for_normal_model(gt_device *device, gt_device *host, gt_error *notice);
#endif

/* linear_algebra.h: normal equations in doubles, by a device's library. Addresses are in its memory. */
#ifndef GT_LINEAR_ALGEBRA_H
#define GT_LINEAR_ALGEBRA_H
#include "backend/device.h"

/* Square, with its columns `pitch` apart. Only its lower triangle counts. */
typedef struct {
    gt_device *device;
    double *at;
    int size, pitch;
} gt_symmetric;

struct gt_linear_algebra {
    /* Loads the library. The other calls need that to have succeeded. */
    gt_status (*open)(gt_device *device, gt_error *err);
    /* gram (+)= the sum of each row's outer product with itself. */
    gt_status (*add_gram)(gt_symmetric gram, const double *rows, int count, int pitch, bool accumulate,
                          gt_error *err);
    /* to (+)= from, for `count` evenly spaced numbers. */
    gt_status (*move)(gt_device *device, int count, const double *from, int from_stride, double *to,
                      int to_stride, bool accumulate, gt_error *err);
    /* Replaces the matrix with its Cholesky factor L, which the last two calls take. *failure becomes 0 if
     * the matrix was positive definite. */
    gt_status (*factor)(gt_symmetric matrix, int *failure, gt_error *err);
    /* Replaces the vector b with the x of L'x = b. */
    gt_status (*substitute_back)(gt_symmetric factor, double *vector, gt_error *err);
    /* Replaces the factor with the inverse of its matrix. */
    gt_status (*invert)(gt_symmetric factor, gt_error *err);
};

extern const gt_linear_algebra gt_cpu_linear_algebra, gt_cuda_linear_algebra;
#endif

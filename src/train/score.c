#include "train/score.h"

#include <math.h>

/* -1 when there is a NaN, which is no class. */
static int32_t largest(const float *row, int32_t width) {
    int32_t best = 0;
    for (int32_t k = 0; k < width; k++) {
        if (isnan(row[k]))
            return -1;
        best = row[k] > row[best] ? k : best;
    }
    return best;
}

double gt_accuracy(gt_loss_kind kind, const float *predicted, const float *y, int64_t rows, int32_t width,
                   int32_t y_columns) {
    int64_t right = 0;
    if (kind == GT_LOSS_CROSS_ENTROPY) {
        for (int64_t row = 0; row < rows; row++)
            right += largest(predicted + row * width, width) ==
                     (y_columns == 1 ? (int32_t)y[row] - 1 : largest(y + row * width, width));
        return (double)right / (double)rows;
    }
    float boundary = kind == GT_LOSS_BCE ? 0.5F : 0;
    for (int64_t i = 0; i < rows * width; i++)
        right += y[i] > 0.5F ? predicted[i] > boundary : predicted[i] <= boundary;
    return (double)right / (double)(rows * width);
}

double gt_rmse(const float *predicted, const float *y, int64_t count) {
    double total = 0;
    for (int64_t i = 0; i < count; i++)
        total += ((double)predicted[i] - y[i]) * ((double)predicted[i] - y[i]);
    return sqrt(total / (double)count);
}

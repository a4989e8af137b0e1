#include "runtime/score.h"

#include <math.h>

int32_t gt_largest_in_row(const gt_predictions *p, const void *values, int64_t row) {
    int32_t best = 0;
    double largest = -INFINITY;
    for (int32_t k = 0; k < p->width; k++) {
        double value = gt_element_at(p->dtype, values, row * p->width + k);
        if (isnan(value))
            return -1;
        best = value > largest ? k : best;
        largest = GT_MAX(value, largest);
    }
    return best;
}

double gt_total_weight(const gt_predictions *p) {
    double total = p->weights ? 0 : p->rows;
    for (int32_t row = 0; p->weights && row < p->rows; row++)
        total += gt_weight_of(p, row);
    return total;
}

double gt_accuracy(const gt_predictions *p) {
    double right = 0;
    if (p->loss == GT_LOSS_CROSS_ENTROPY) {
        for (int64_t row = 0; row < p->rows; row++) {
            if (!gt_row_counts(p, row))
                continue;
            int32_t label =
                p->y_columns == 1 ? (int32_t)gt_target_at(p, row, 0) - 1 : gt_largest_in_row(p, p->y, row);
            right += gt_weight_of(p, row) * (gt_largest_in_row(p, p->predicted, row) == label);
        }
        return right / gt_total_weight(p);
    }
    double boundary = p->loss == GT_LOSS_BCE ? 0.5 : 0;
    for (int64_t row = 0; row < p->rows; row++)
        for (int32_t k = 0; k < p->width; k++)
            right += gt_weight_of(p, row) * (gt_target_at(p, row, k) > 0.5
                                                 ? gt_predicted_at(p, row, k) > boundary
                                                 : gt_predicted_at(p, row, k) <= boundary);
    return right / (gt_total_weight(p) * p->width);
}

/* The common case, which a population scores for each member on one thread. */
static double sum_of_squared_errors(const float *predicted, const float *y, int64_t count) {
    enum { CHAINS = 8 }; /* since each addition of one waits for the last */
    double chains[CHAINS] = {0}, total = 0;
    int64_t i = 0;
    for (; i + CHAINS <= count; i += CHAINS)
        for (int k = 0; k < CHAINS; k++)
            chains[k] += ((double)predicted[i + k] - y[i + k]) * ((double)predicted[i + k] - y[i + k]);
    for (; i < count; i++)
        total += ((double)predicted[i] - y[i]) * ((double)predicted[i] - y[i]);
    for (int k = 0; k < CHAINS; k++)
        total += chains[k];
    return total;
}

static double mean_error(const gt_predictions *p, bool squares) {
    const int64_t count = (int64_t)p->rows * p->width;
    if (squares && !p->weights && p->dtype == GT_FLOAT32 && p->y_columns == p->width)
        return sum_of_squared_errors(p->predicted, p->y, count) / (double)count;
    double total = 0;
    for (int64_t row = 0; row < p->rows; row++) {
        double weight = gt_weight_of(p, row);
        for (int32_t k = 0; weight > 0 && k < p->width; k++) {
            double error = gt_predicted_at(p, row, k) - gt_target_at(p, row, k);
            total += weight * (squares ? error * error : fabs(error));
        }
    }
    return total / (gt_total_weight(p) * p->width);
}

double gt_rmse(const gt_predictions *p) {
    return sqrt(mean_error(p, true));
}

double gt_mae(const gt_predictions *p) {
    return mean_error(p, false);
}

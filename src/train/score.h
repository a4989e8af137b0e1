/* score.h: how well predictions on the host match their targets. */
#ifndef GT_SCORE_H
#define GT_SCORE_H
#include "layer/loss.h"

/* `y` has `width` columns, or one of labels. For cross entropy, the share of rows whose largest
 * output is the right class; for bce, of elements on the right side of one half. */
double gt_accuracy(gt_loss_kind kind, const float *predicted, const float *y, int64_t rows, int32_t width,
                   int32_t y_columns);
double gt_rmse(const float *predicted, const float *y, int64_t count);
#endif

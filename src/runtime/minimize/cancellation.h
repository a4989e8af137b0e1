/* cancellation.h: tells a loss that is next to nothing from one that large terms have lost in rounding. */
#ifndef GT_CANCELLATION_H
#define GT_CANCELLATION_H
#include "runtime/minimize/method.h"

enum { GT_LOST_IN_NOISE = 16 }; /* the multiple of its noise, up to which a loss is mostly rounding */

/* Ends the run unconverged if `loss` is mostly rounding, and yet above the share `negligible` of the loss
 * with all parameters at 0, which stands for the scale of the data. */
gt_status gt_judge_cancellation(gt_minimizer *m, double loss, double noise, double negligible, gt_error *err);
#endif

/* lm_verdict.h: whether the point that Levenberg-Marquardt cannot leave is a minimum. These calls need a
 * linear model of the present values. All but the first always end the run. */
#ifndef GT_LM_VERDICT_H
#define GT_LM_VERDICT_H
#include "runtime/minimize/method.h"

/* Ends it if the estimate of rounding is so large that it would excuse a loss that is far from least. */
gt_status gt_lm_judge_noise(gt_minimizer *m, gt_error *err);
/* Where the linear model sees no way down. `reason` is for a run that has converged. */
gt_status gt_lm_judge_stationary(gt_minimizer *m, const char *reason, gt_error *err);
/* Where it sees one that the loss does not follow. */
gt_status gt_lm_judge_stall(gt_minimizer *m, gt_error *err);
/* Where the gradient is 0, for a Jacobian of the rows' losses. This one makes its own linear model. */
gt_status gt_lm_judge_rows(gt_minimizer *m, const char *reason, gt_error *err);
#endif

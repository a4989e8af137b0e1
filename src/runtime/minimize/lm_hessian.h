/* lm_hessian.h: large residuals that bend can make a minimum where the linear model sees none. The Hessian
 * shows it. */
#ifndef GT_LM_HESSIAN_H
#define GT_LM_HESSIAN_H
#include "runtime/minimize/method.h"

enum { GT_MOST_FOR_HESSIAN = 64 }; /* parameters */

/* Ends the run, as converged if the loss curves upwards in at least `rank` directions and downwards in none,
 * and Newton's steps gain nothing that counts. It needs a linear model of the present values, and spoils it.
 */
gt_status gt_lm_end_by_hessian(gt_minimizer *m, int32_t rank, gt_error *err);
#endif

#include "runtime/minimize/cancellation.h"

#include <math.h>
#include <stdlib.h>

gt_status gt_judge_cancellation(gt_minimizer *m, double loss, double noise, double negligible,
                                gt_error *err) {
    if (loss == 0 || loss > GT_LOST_IN_NOISE * noise)
        return GT_OK;
    double scale, *zeros = gt_allocate((size_t)m->objective.parameters.count, sizeof *zeros, err);
    const gt_status status = zeros ? gt_objective_loss(&m->objective, zeros, &scale, err) : GT_ENOMEM;
    free(zeros);
    if (status != GT_OK || scale == 0 || !(loss > negligible * fabs(scale)))
        return status;
    return GT_END(m, false,
                  "large terms cancel, so rounding hides where the minimum is; try centring the data, "
                  "another start%s",
                  gt_advice_on_precision(m));
}

/* plateau.h: tells a minimum from a place where the loss is flat only because some parameters have lost their
 * effect. Derivatives are 0 at both, so it looks at the loss farther away. */
#ifndef GT_PLATEAU_H
#define GT_PLATEAU_H
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    int64_t count;
    const double *values;
    /* About how much doubling each value would change the loss. NaN for one that is no parameter. */
    const double *effects;
    double most_effect; /* from which that shows that a parameter matters */
    bool may_be_singular;
    double loss, margin; /* losses within the margin count as equal */
    /* The loss may not be finite. */
    gt_status (*loss_at)(void *context, const double *values, double *loss, gt_error *err);
    void *context;
} gt_stationary_point;

/* *culprit is the position of a parameter that has lost its effect, or -1. Parameters that have none
 * anywhere, as the weights of a column of zeros, or that only ever matter together, make no plateau. */
gt_status gt_find_plateau(const gt_stationary_point *point, int64_t *culprit, gt_error *err);
#endif

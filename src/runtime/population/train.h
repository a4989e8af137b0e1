/* train.h: training steps of many models in one call. */
#ifndef GT_POPULATION_TRAIN_H
#define GT_POPULATION_TRAIN_H
#include "runtime/train.h"

typedef struct {
    gt_model *model;
    const gt_training *training; /* without a world */
    /* If this is not 0, the steps are a whole epoch, and it is taken so many times, with the keys and the
     * factors that follow. That never fails: it stops before the first epoch that would. */
    int32_t epochs;
    double *loss_totals; /* one for each epoch, or just one */

    bool has_run; /* and if so, what gt_model_train would give, and how long it took */
    gt_status status;
    gt_error error;
    int32_t epochs_done;
    double seconds;
} gt_member;

/* Runs the steps of the first member, and of as many more as can be started within `seconds`. The models are
 * distinct and on one device, in a population of `size`. Each fails alone. It gets the bits that
 * gt_model_train would give, or in a block of a launch the same within rounding, whoever the others are. */
void gt_train_members(gt_member *members, int32_t count, int32_t size, double seconds);
#endif

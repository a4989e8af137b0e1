/* train.h: training steps. The caller runs an epoch as a few calls, and so decides how often the
 * host looks in. */
#ifndef GT_TRAIN_H
#define GT_TRAIN_H
#include "train/optimizer.h"

typedef struct {
    const gt_data *data;
    const gt_loss *loss;
    gt_optimizer optimizer;
    gt_moments *moments;
    int32_t batch_size, first_step, step_count; /* steps of the epoch, from 0; the last may be short */
    const double *factors;                      /* the schedule's, one a step; NULL for 1 */
    bool shuffles, saves; /* `saves` keeps the state before these steps for gt_model_rewind */
    bool is_long;         /* part of a run with many steps */
    uint64_t key;         /* the epoch's */
} gt_training;

/* *loss_total is the sum of the rows' losses so far in the epoch. When a loss is not finite, that step and
 * those after it change nothing, and GT_EDIVERGED names the node. An update that leaves a parameter not
 * finite also gives GT_EDIVERGED, and only gt_model_rewind undoes it. */
gt_status gt_model_train(gt_model *model, const gt_training *training, double *loss_total, gt_error *err);

/* Brings back the parameters and optimizer state last saved. Does nothing after a compaction. */
gt_status gt_model_rewind(gt_model *model, gt_error *err);

/* Writes to *err where the loss of a step's rows stops being finite. */
gt_status gt_explain_divergence(gt_model *model, const gt_training *training, const gt_step *step,
                                int32_t rows, gt_error *err);
#endif

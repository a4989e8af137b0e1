/* predict.h: predictions of many small models in one call. */
#ifndef GT_POPULATION_PREDICT_H
#define GT_POPULATION_PREDICT_H
#include "runtime/model.h"

/* The arguments of gt_model_predict, with a result of its own on the host. */
typedef struct {
    gt_model *model;
    gt_data data;
    const gt_loss *loss;
    uint64_t key;
    const gt_tensor *result;

    bool is_settled; /* either it has succeeded, or it is for gt_model_predict, which can also say why not */
    bool has_succeeded;
    double mean_loss;
} gt_member_prediction;

/* Settles the first, and as many more as can be started within `seconds`. The models are distinct and on one
 * device. */
gt_status gt_predict_members(gt_member_prediction *members, int32_t count, double seconds, gt_error *err);
#endif

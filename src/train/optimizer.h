/* optimizer.h: optimizers' settings and state. Their formulas are in kernels/step_functions.h. */
#ifndef GT_OPTIMIZER_H
#define GT_OPTIMIZER_H
#include "train/model.h"

typedef struct {
    int rule; /* GT_RULE_... */
    double rate, momentum, smoothing, epsilon, weight_decay, clip_norm;
    bool decoupled_decay;
} gt_optimizer;

/* The settings of update number `step`, counted from 1, with the schedule's factor. */
gt_update gt_optimizer_update(const gt_optimizer *optimizer, int64_t step, double factor);

/* The model owns the new state until it is released. */
gt_status gt_moments_new(gt_model *model, gt_moments **out, gt_error *err);
/* NULL when there is none. */
gt_moments *gt_moments_find(const gt_model *model, int64_t id);
void gt_moments_release(gt_model *model, int64_t id);
/* Frees both moments, which then count as zeros. */
void gt_moments_clear(gt_moments *moments);
/* Puts the state in other homes; NULL for the order of the slots. On failure it stays as it was. */
gt_status gt_moments_rehouse(gt_moments *moments, gt_homes *homes, gt_error *err);
/* Brings the state to the device, laid out as the program's parameters are; new ones are zero. */
gt_status gt_moments_reserve(gt_moments *moments, gt_device *device, const gt_program *program,
                             gt_error *err);
/* Moves all of the model's state to new slots (-1 for none), of which there are `count`. */
gt_status gt_moments_renumber(gt_model *model, const int32_t *new_slots, int32_t count, gt_error *err);
#endif

/* optimizer.h: optimizers' settings and state. Their formulas are in kernels/shared/step_functions.h. */
#ifndef GT_OPTIMIZER_H
#define GT_OPTIMIZER_H
#include "runtime/model.h"

typedef struct {
    int rule; /* GT_RULE_... */
    double rate, momentum, smoothing, epsilon, weight_decay, clip_norm;
    bool decoupled_decay;
    const gt_groups *groups; /* borrowed; NULL when all parameters train alike */
} gt_optimizer;

/* All that the next updates depend on. It has no padding, so it can be compared as bytes. */
typedef struct {
    double rate, momentum, smoothing, epsilon, weight_decay, clip_norm;
    int64_t steps; /* of Adam's youngest parameter */
    int32_t rule, decoupled_decay, is_grouped, is_staggered, dtype, span_count;
} gt_update_origin;

gt_update_origin gt_origin_of_updates(const gt_optimizer *optimizer, const gt_moments *moments);
/* The settings of the update that has `i` others before it from now, with the schedule's factor. */
gt_update gt_optimizer_update(const gt_update_origin *origin, int32_t i, double factor);

/* The model owns the new state until it is released. */
gt_status gt_moments_new(gt_model *model, gt_moments **out, gt_error *err);
/* NULL when there is none. */
gt_moments *gt_moments_find(const gt_model *model, int64_t id);
void gt_moments_release(gt_model *model, int64_t id);
/* Frees both moments, which then count as zeros. */
void gt_moments_clear(gt_moments *moments);
/* Shares these. */
void gt_moments_set_counts(gt_moments *moments, gt_step_counts *counts);
/* Sets the optimizer's own count of steps, and that of each slot. */
gt_status gt_moments_load_counts(gt_moments *moments, int64_t steps, const int32_t *counts,
                                 int32_t slot_count, gt_error *err);
/* Puts the state in the graph's dtype and in a layout; NULL for the order of the slots. On failure it stays
 * as it was. */
gt_status gt_moments_lay_out(gt_moments *moments, gt_parameter_layout *layout, const gt_graph *g,
                             gt_error *err);
/* Brings the state to the device, laid out as the program's parameters are; new ones are zero. */
gt_status gt_moments_reserve(gt_model *model, gt_moments *moments, const gt_optimizer *optimizer,
                             gt_compiled *compiled, gt_error *err);
/* Moves all of the model's state to new slots (-1 for none), of which there are `count`. */
gt_status gt_moments_renumber(gt_model *model, const int32_t *new_slots, int32_t count, gt_error *err);
#endif

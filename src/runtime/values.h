/* values.h: keeps the programs' copies of the parameters in step with each other and with the graph.
 *
 * A slot's newest value is with the last program that has trained and uses it, or else in the graph.
 * model.h declares the part of this that is for use outside src/runtime. */
#ifndef GT_VALUES_H
#define GT_VALUES_H
#include "runtime/model.h"

static inline gt_placement gt_placement_of(const gt_compiled *c) {
    return (gt_placement){c->program->layout, gt_slots_in(c->program->layout, c->program->parameter_count)};
}

/* Gives a program the newest values of all that it uses. */
gt_status gt_refresh_values(gt_model *model, gt_compiled *compiled, gt_error *err);
/* Before one program is dropped from among others. */
gt_status gt_give_up_values(gt_model *model, const gt_compiled *compiled, gt_error *err);
#endif

/* planning.h: from a model, and what a call wants of it, to a program. */
#ifndef GT_PLANNING_H
#define GT_PLANNING_H
#include "runtime/model.h"

/* Adds the loss over the graph's outputs; the caller takes the nodes back with gt_build_undo. */
gt_node gt_model_lower_loss(gt_builder *builder, const gt_loss *loss, int32_t y_columns);
/* The caller owns *out, which is not loaded or cached. `constants` may be NULL; it gains those of the losses.
 */
gt_status gt_model_plan(gt_model *model, const gt_goal *goal, gt_program **out, gt_loss_constants *constants,
                        gt_error *err);
/* Makes a program with dynamic layers train the parameters that the loss's gradient now reaches. */
void gt_train_what_is_reached(gt_arena *arena, const gt_graph *g, const gt_dynamic *dynamic,
                              const gt_loss *loss, gt_program *program);

/* Until the wiring changes, goals with one key have one program. */
uint64_t gt_key_of_goal(gt_model *model, const gt_goal *goal);
/* A hash of the graph's outputs and of what is frozen: all that can change while the wiring stays. */
uint64_t gt_model_switches(gt_model *model);
/* Fills slot_count / 32 + 1 words with a bit for each slot whose node an edit has removed. */
void gt_find_removed_slots(const gt_graph *g, uint32_t *bits);
#endif

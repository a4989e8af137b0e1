/* own_settings.h: each parameter's head start and group, for the rules that read them. See
 * kernels/shared/step.h. They go as a few spans of parameters with equal settings, or else as a table by
 * parameter. */
#ifndef GT_OWN_SETTINGS_H
#define GT_OWN_SETTINGS_H
#include "runtime/optimizer.h"

static inline bool gt_is_staggered(const gt_moments *moments) {
    return moments->counts && moments->counts->fewest != moments->counts->most;
}

static inline bool gt_is_grouped(const gt_optimizer *optimizer) {
    return optimizer->groups && optimizer->groups->group_count > 1;
}

/* Makes the state's `spans` or else its `own_settings` right for the program, unless they are. */
gt_status gt_write_own_settings(gt_moments *moments, const gt_optimizer *optimizer, gt_device *device,
                                gt_compiled *compiled, gt_error *err);

/* The settings of a parameter that has had so many more of Adam's steps than the youngest. */
void gt_find_head_start(const gt_optimizer *optimizer, gt_dtype dtype, int32_t steps,
                        double own[GT_OWN_RATE]);
/* For when a device has itself written them into `own_settings`. */
void gt_accept_own_settings(gt_moments *moments, const gt_optimizer *optimizer, const gt_program *program);
#endif

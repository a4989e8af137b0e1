/* run.h: the memory and the steps of one call to a device's `run`. */
#ifndef GT_RUN_H
#define GT_RUN_H
#include "device/device.h"
#include "kernels/step.h"

/* How much of a program is worth building into its kernels. */
typedef enum {
    GT_UNSETTLED,    /* the sizes of regular layers */
    GT_EXPECTS_EDIT, /* no sizes, so that they also serve the program after it */
    GT_SETTLED       /* all tasks, however irregular */
} gt_outlook;

/* All buffers are on the device. Those that the program does not use may be empty. */
struct gt_run {
    gt_buffer values;   /* V: slot_count x rows */
    gt_buffer uniforms; /* U */
    gt_buffer report;   /* a gt_report, which the caller clears */
    gt_buffer x, y, result;
    size_t x_first, y_first; /* in elements */
    gt_buffer first_moments, second_moments;
    int32_t rows;       /* of every step */
    int32_t usual_rows; /* at least `rows`: those of a full batch */
    bool is_long;       /* many steps are to come, so kernels made for this program will pay */
    gt_outlook outlook;
    int32_t step_count;
    const gt_step *steps; /* on the host, needed only during the call; all clip, or none does */
};
#endif

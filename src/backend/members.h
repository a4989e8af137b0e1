/* members.h: a device's way to run many small programs at once, for populations.
 *
 * Its `member_device` is a device of its own, with other costs. That one's memory and programs are on the
 * host, so any thread may prepare a model for it, and only `run` touches the card. */
#ifndef GT_BACKEND_MEMBERS_H
#define GT_BACKEND_MEMBERS_H
#include "backend/run.h"
#include "kernels/shared/tasks.h"

#include "kernels/shared/members.h"

typedef struct {
    gt_executable *executable;
    /* Its rows are those of a full batch, and it needs no activations or report. The data is on the host or
     * on the card, and the result on the host. Members may share data and steps, which then go up once. */
    gt_run run;
    int32_t data_rows, x_columns, y_columns;
    int32_t epochs; /* that the steps reach into */
    double *losses; /* the sum in each epoch; the first is added to */
    gt_member_report report;
} gt_member_run;

struct gt_member_calls {
    size_t (*most_bytes)(const gt_device *device); /* that a member has on the card */
    /* Into how many tiles it cuts a batch, which it takes one after another. 0 if it cannot run the program.
     */
    int32_t (*count_tiles)(const gt_executable *executable, int32_t rows);
    /* Call it before `run`. It takes seconds the first time on a machine, and none after. */
    gt_status (*compile)(gt_device *device, gt_error *err);
    /* Runs the first few, as many as the card has memory for, and says how many in *taken. A failure changes
     * none. */
    gt_status (*run)(gt_device *device, gt_member_run *const *members, int32_t count, int32_t *taken,
                     gt_error *err);
};
#endif

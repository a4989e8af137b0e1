/* train.h: training steps. The caller runs an epoch as a few calls, and so decides how often the
 * host looks in. */
#ifndef GT_TRAIN_H
#define GT_TRAIN_H
#include "distributed/world.h"
#include "runtime/optimizer.h"

typedef struct {
    const gt_data *data; /* a GPU streams it if it is all on the host */
    const gt_loss *loss;
    gt_optimizer optimizer;
    gt_moments *moments;
    int32_t batch_size, first_step, step_count; /* steps of the epoch, from 0; the last may be short */
    const double *factors;                      /* the schedule's, one a step; NULL for 1 */
    bool shuffles, saves; /* `saves` keeps the state before these steps for gt_model_rewind */
    bool pauses;          /* the script runs after these steps, though the epoch may not be over */
    bool is_long;         /* part of a run that plans many steps */
    bool is_dynamic;      /* the run moves the edges of the model's dynamic layers; see growth/rounds.h */
    double steps_to_come; /* that the run plans, from first_step on */
    uint64_t key;         /* the epoch's */
    gt_world *world;      /* may be NULL */
} gt_training;

/* Shares the steps among the ranks of training->world, if there is one.
 * *loss_total is the sum of the rows' losses so far in the epoch. When a loss is not finite, that step and
 * those after it change nothing, and GT_EDIVERGED names the node. An update that leaves a parameter not
 * finite also gives GT_EDIVERGED, and only gt_model_rewind undoes it. */
gt_status gt_model_train(gt_model *model, const gt_training *training, double *loss_total, gt_error *err);

/* Brings back the parameters, optimizer state and usage last saved. Does nothing after a compaction. */
gt_status gt_model_rewind(gt_model *model, gt_error *err);

/* The rest is for src/runtime. `i` counts from training->first_step. */

/* One try at gt_model_train, in this process alone. */
gt_status gt_train_alone(gt_model *model, const gt_training *training, double *loss_total, gt_error *err);

int32_t gt_rows_of_step(const gt_training *training, int32_t i);
gt_step gt_describe_step(const gt_training *training, int32_t i);
gt_goal gt_goal_of_steps(const gt_model *model, const gt_training *training);
/* Gives the run its data, or a stream of it. `rows` and *chunk_steps are as below. */
gt_status gt_bring_rows(gt_model *model, const gt_training *training, int32_t rows, gt_run *run,
                        int32_t *chunk_steps, gt_error *err);
/* Gives the program, and a run with room for `rows` rows that lacks only its steps. *chunk_steps is how many
 * steps to give gt_stream_chunk at a time, or 0 when the run has all the data. */
gt_status gt_begin_steps(gt_model *model, const gt_training *training, int32_t rows, gt_compiled **out,
                         gt_run *run, int32_t *chunk_steps, gt_error *err);
/* Counts the steps in the optimizer's state, or explains the failure, by the report in model->epoch. */
gt_status gt_count_steps(gt_model *model, const gt_training *training, gt_error *err);
/* Reads that report first. */
gt_status gt_end_steps(gt_model *model, const gt_training *training, double *loss_total, gt_error *err);
#endif

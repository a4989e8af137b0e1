/* lbfgs_state.h: what the parts of L-BFGS share. Its vectors are tensors on the device, with an entry for
 * each slot from the first parameter's to the last's. The values and gradients of the slots that do not move
 * are 0. */
#ifndef GT_LBFGS_STATE_H
#define GT_LBFGS_STATE_H
#include <math.h>

#include "runtime/minimize/curvature.h"
#include "runtime/minimize/method.h"
#include "tensor/operations.h"

enum {
    MOVES,
    FIXED, /* the values of the slots that do not move, and those that the others started from */
    UNITS, /* in which the curvature is kept; all 1 until they are measured */
    VALUES,
    GRADIENT,
    TRIAL,
    TRIAL_GRADIENT,
    KEPT_VALUES, /* during a search that may come to nothing */
    KEPT_GRADIENT,
    DIRECTION,
    STEP,
    SPARE,
    OTHER_SPARE,
    VECTORS
};

/* What is known of the present values, beside their vectors. */
typedef struct {
    double loss;
    double steepness,
        least_steepness; /* the largest change of the loss for a relative change of a parameter */
    int32_t idle_steps;  /* in a row, that neither loss nor steepness has shown */
} gt_lbfgs_point;

typedef struct {
    gt_objective *objective;
    gt_tensor at[VECTORS];
    gt_lbfgs_point point, kept_point;
    gt_curvature curvature;
    bool has_units; /* they have been measured */
    int32_t first_slot;
    double weight; /* of the term whose gradient is being added */
} gt_lbfgs_state;

/* These three need `s` and `err`. */
#define T(vector) ((gt_tensor_or_number){.tensor = &s->at[vector]})
#define N(number) ((gt_tensor_or_number){.real = (number)})
#define APPLY(out, op, ...)                                                                                  \
    GT_TRY(gt_tensor_elementwise(GT_ELEMENTWISE_##op, &s->at[out], (gt_tensor_or_number[]){__VA_ARGS__}, err))

static inline void gt_lbfgs_swap(gt_lbfgs_state *s, int a, int b) {
    gt_tensor kept = s->at[a];
    s->at[a] = s->at[b];
    s->at[b] = kept;
}

/* The loss at TRIAL, and TRIAL_GRADIENT. */
gt_status gt_lbfgs_evaluate(gt_lbfgs_state *s, double *loss, gt_error *err);
/* Makes TRIAL the present values, whatever its loss. */
gt_status gt_lbfgs_jump(gt_lbfgs_state *s, gt_error *err);
/* Takes one step, unless it finds none, or the last few have been idle. */
gt_status gt_lbfgs_step(gt_lbfgs_state *s, bool *has_moved, gt_error *err);

/* What the loss looks like near the present values. */
typedef struct {
    double noise;    /* by how much the loss changes with the last bits of the parameters */
    bool is_level;   /* each parameter's gradient is small beside its change over a short way */
    int64_t culprit; /* the entry of a parameter that is on a plateau, or -1 */
    /* The entry of the parameter whose size has changed most since the start, or -1 if none has changed by
     * many powers of ten. Then a value for it that is farther that way. */
    int64_t runaway;
    double farther;
} gt_lbfgs_survey;

/* Sets UNITS so that the curvature along each parameter is about 1, as seen over moves that each change the
 * loss by far more than `little`, and than its noise. Leaves TRIAL at such a move of all of them. */
gt_status gt_lbfgs_measure_units(gt_lbfgs_state *s, double little, gt_lbfgs_survey *survey, gt_error *err);

/* For a run that has ended. It may change the verdict, or find values whose loss is lower by `margin`. The
 * problem's model then has those, and the run goes on. `is_zero` says that the loss is only rounding. */
gt_status gt_lbfgs_review(gt_minimizer *m, double margin, bool is_zero, bool *has_moved, gt_error *err);
#endif

/* lm_state.h: what Levenberg-Marquardt's iterations share with the tests that end them. */
#ifndef GT_LM_STATE_H
#define GT_LM_STATE_H
#include <math.h>
#include <string.h>

#include "runtime/minimize/jacobian.h"
#include "runtime/minimize/method.h"

enum { GT_LOSS_ROUNDINGS = 64 }; /* by which the loss of equally good parameters may differ */
#define GT_FIRST_DAMPING 0.1

typedef struct {
    gt_jacobian jacobian;
    gt_linear_model *linear;
    bool is_linearized; /* at the present values */
    int32_t size;
    double damping;
    double last_polish; /* the length of the last step that was too small for the loss to judge */
    double *start, *values, *trial, *step, *scales, *dampings;
    double room[];
} gt_lm;

static inline double gt_lm_tolerance(const gt_minimizer *m) {
    return m->tolerance > 0 ? m->tolerance : gt_epsilon_of(&m->objective) == DBL_EPSILON ? 1e-10 : 1e-5;
}

/* The length of a vector, with each parameter in units of its present effect. */
static inline double gt_lm_length(const gt_lm *s, const double *vector) {
    double total = 0;
    for (int32_t j = 0; j < s->size; j++)
        total += pow(s->linear->norms[j] * vector[j], 2);
    return sqrt(total);
}

/* By how much rounding may change the loss: in adding it up, and in the values that the residuals come from.
 */
static inline double gt_lm_noise(const gt_minimizer *m) {
    const gt_lm *s = m->state;
    const double epsilon = gt_epsilon_of(&m->objective), residual = epsilon * gt_lm_length(s, s->values);
    return GT_LOSS_ROUNDINGS * epsilon * fabs(m->progress.loss) +
           residual * (2 * sqrt(s->linear->squares) + residual);
}

/* The most that a change of the loss may be, and not count. */
static inline double gt_lm_margin(const gt_minimizer *m) {
    return fmax(gt_lm_noise(m), pow(gt_lm_tolerance(m), 2) * ((const gt_lm *)m->state)->linear->squares);
}

/* The loss after `step`. A step that is not finite, or is lost in rounding, has none. */
static inline gt_status gt_lm_try_step(gt_minimizer *m, double *loss, gt_error *err) {
    gt_lm *s = m->state;
    bool moves = false, is_finite = true;
    for (int32_t j = 0; j < s->size; j++) {
        s->trial[j] = gt_rounded_to(m->objective.problem->model->graph.dtype, s->values[j] + s->step[j]);
        moves |= s->trial[j] != s->values[j];
        is_finite &= isfinite(s->trial[j]) != 0;
    }
    *loss = NAN;
    if (moves && is_finite)
        GT_TRY(gt_loss_with_jacobian(&s->jacobian, &m->objective, s->trial, s->linear, loss, err));
    *loss = isfinite(*loss) ? *loss : NAN;
    return GT_OK;
}

static inline gt_status gt_lm_accept(gt_minimizer *m, double loss) {
    gt_lm *s = m->state;
    memcpy(s->values, s->trial, (size_t)s->size * sizeof *s->values);
    s->is_linearized = false;
    m->progress.loss = loss;
    m->progress.iterations++;
    return GT_OK;
}

#endif

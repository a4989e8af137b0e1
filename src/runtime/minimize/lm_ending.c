/* Only the undamped step can show convergence, since damping makes any step small. */
#include "runtime/minimize/lm_ending.h"

#include "runtime/minimize/lm_state.h"
#include "runtime/minimize/lm_verdict.h"

enum {
    MOST_FOR_LATE_QR = 512, /* parameters */
    FLAT_STEPS = 24
};
static const double FLAT_LENGTHS[] = {1, 1e-1, 1e-2, 1e-3, 1e-4, 1e-6};
static const double LEAST_LONE_GAIN = 0.01; /* as a share of the loss */
static const double SLOWEST_POLISH = 0.9;   /* of one such step to the last */

/* Makes the step of this number along the directions that J does not see. Gives false if there are none. */
static bool find_flat_step(const gt_lm *s, size_t number) {
    gt_linear_model *linear = s->linear;
    if (!linear->calls->flat_direction || !linear->calls->flat_direction(linear, number, s->step))
        return false;
    const double reach = GT_MAX(gt_lm_length(s, s->values), sqrt(linear->squares));
    for (int32_t j = 0; j < s->size; j++)
        s->step[j] *= FLAT_LENGTHS[number % GT_LENGTH(FLAT_LENGTHS)] *
                      (linear->norms[j] > 0 ? reach : GT_MAX(fabs(s->values[j]), 1));
    return true;
}

/* Where J is singular, a zero gradient may be a saddle, as it is for a * b at 0. */
static gt_status leave_saddle(gt_minimizer *m, bool *has_left, gt_error *err) {
    gt_lm *s = m->state;
    double loss, least = m->progress.loss - GT_LOSS_ROUNDINGS * gt_lm_noise(m);
    size_t best = FLAT_STEPS;
    for (size_t number = 0; number < FLAT_STEPS && find_flat_step(s, number); number++) {
        GT_TRY(gt_lm_try_step(m, &loss, err));
        best = loss < least ? number : best;
        least = fmin(loss, least);
    }
    *has_left = best < FLAT_STEPS && find_flat_step(s, best);
    if (!*has_left)
        return GT_OK;
    GT_TRY(gt_lm_try_step(m, &loss, err));
    s->damping = GT_FIRST_DAMPING;
    s->last_polish = INFINITY;
    return gt_lm_accept(m, loss);
}

/* The normal equations lose the directions that J only just determines, so a QR factorization takes over if
 * they have lost any. *is_blind says that there are too many parameters for that. */
static gt_status sharpen(gt_minimizer *m, bool *has_changed, bool *is_blind, gt_error *err) {
    gt_lm *s = m->state;
    int32_t rank = s->size;
    if (!s->linear->calls->flat_direction)
        GT_TRY(s->linear->calls->variances(s->linear, s->trial, &rank, err));
    *is_blind = rank < s->size && s->size > MOST_FOR_LATE_QR;
    *has_changed = rank < s->size && !*is_blind;
    if (!*has_changed)
        return GT_OK;
    gt_linear_model *normal = s->linear;
    GT_TRY(gt_qr_model_new(m->objective.problem->host, s->size, normal->epsilon, &s->linear, err));
    normal->calls->free(normal);
    s->is_linearized = false;
    s->last_polish = INFINITY;
    return GT_OK;
}

static gt_status look_for_way_down(gt_minimizer *m, bool *goes_on, bool *is_blind, gt_error *err) {
    GT_TRY(sharpen(m, goes_on, is_blind, err));
    return *goes_on ? GT_OK : leave_saddle(m, goes_on, err);
}

static gt_status end_at_minimum(gt_minimizer *m, const char *reason, gt_error *err) {
    const gt_lm *s = m->state;
    GT_TRY(gt_lm_judge_noise(m, err));
    if (m->progress.has_ended)
        return GT_OK;
    if (s->linear->squares <= gt_lm_noise(m))
        return GT_END(m, true, "%s", reason);
    bool goes_on, is_blind;
    GT_TRY(look_for_way_down(m, &goes_on, &is_blind, err));
    if (goes_on)
        return GT_OK;
    int32_t unused = 0, first_unused = 0;
    for (int32_t j = s->size - 1; j >= 0; j--)
        if (s->linear->norms[j] == 0)
            unused++, first_unused = j;
    if (unused == s->size || (unused > 0 && !m->is_reviewer))
        return GT_END(m, false,
                      "the Jacobian is singular: at these values, node %lld (a parameter) has no effect on "
                      "the residuals",
                      (long long)m->objective.parameter_ids.at[first_unused] + 1);
    if (is_blind)
        return GT_END(m, false,
                      "the loss has stopped falling, but the Jacobian is singular, and with over %d "
                      "parameters that may hide a lower loss",
                      MOST_FOR_LATE_QR);
    return gt_lm_judge_stationary(m, reason, err);
}

/* Close to the minimum the loss cannot judge a step, so steps are taken for as long as they shrink. */
gt_status gt_lm_consider_ending(gt_minimizer *m, bool *has_acted, gt_error *err) {
    gt_lm *s = m->state;
    const double tolerance = gt_lm_tolerance(m), noise = gt_lm_noise(m);
    double gain, loss;
    GT_TRY(s->linear->calls->newton_step(s->linear, s->step, &gain, err));
    *has_acted = true;
    if (gain <= tolerance * tolerance * s->linear->squares)
        return end_at_minimum(m, "the residuals are orthogonal to the Jacobian, within the tolerance", err);
    bool is_small = true;
    for (int32_t j = 0; j < s->size; j++)
        is_small &= fabs(s->step[j]) <= tolerance * fabs(s->values[j]);
    if (gain > noise && !is_small) {
        *has_acted = false;
        return GT_OK;
    }
    GT_TRY(gt_lm_try_step(m, &loss, err));
    /* In a valley that bends, the linear model fails within its own step, so its gain bounds nothing. */
    if (loss > m->progress.loss + noise && !is_small && s->linear->squares > noise &&
        gain > GT_LOSS_ROUNDINGS * s->linear->epsilon * s->linear->squares) {
        *has_acted = false;
        return GT_OK;
    }
    const double allowed_rise = fmin(noise, sqrt(s->linear->epsilon) * fabs(m->progress.loss));
    if (loss <= m->progress.loss + allowed_rise && gt_lm_length(s, s->step) < s->last_polish) {
        s->last_polish = gt_lm_length(s, s->step) * SLOWEST_POLISH;
        gt_lm_accept(m, loss);
        if (!is_small)
            return GT_OK;
    }
    return end_at_minimum(m,
                          is_small ? "the parameters have settled, within the tolerance"
                                   : "the loss is at its minimum, within rounding",
                          err);
}

/* From a start that is far too small for the data, any step that the loss can see wrecks the parameters that
 * are not linear. One that is, such as an amplitude, can get there alone. */
static gt_status move_one_parameter(gt_minimizer *m, bool *has_moved, gt_error *err) {
    gt_lm *s = m->state;
    const double least_gain = fmax(LEAST_LONE_GAIN * s->linear->squares, gt_lm_noise(m));
    double loss = NAN;
    *has_moved = false;
    for (int32_t j = 0; j < s->size && !*has_moved; j++) {
        const double pull = s->linear->gradient[j] / s->linear->norms[j];
        if (!(pull * pull > least_gain))
            continue;
        memset(s->step, 0, (size_t)s->size * sizeof *s->step);
        s->step[j] = -pull / s->linear->norms[j];
        GT_TRY(gt_lm_try_step(m, &loss, err));
        *has_moved = m->progress.loss - loss > pull * pull / 2;
    }
    return *has_moved ? gt_lm_accept(m, loss) : GT_OK;
}

gt_status gt_lm_end_stalled(gt_minimizer *m, gt_error *err) {
    bool goes_on, is_blind;
    GT_TRY(move_one_parameter(m, &goes_on, err));
    if (!goes_on)
        GT_TRY(look_for_way_down(m, &goes_on, &is_blind, err));
    return goes_on ? GT_OK : gt_lm_judge_stall(m, err);
}

#include "runtime/minimize/lm_verdict.h"

#include "backend/cpu/lapack.h"
#include "base/random.h"
#include "runtime/minimize/lm_state.h"
#include "runtime/minimize/plateau.h"

enum {
    MOST_FOR_HESSIAN = 64, /* parameters */
    NEWTON_STEPS = 3,
    FAR_POINTS = 12 /* at which the rank is tried, with that many parameters or fewer */
};
static const double FARTHEST_FACTOR = 100;
static const double TOLERABLE_NOISE = 1.0 / 16; /* as a share of the loss */
static const double NEGLIGIBLE_POWER = 1.25;    /* of epsilon: residuals of 4 digits below the data in f32 */

/* Rounding may make up much of a loss that is next to nothing. Any other such loss comes from terms that
 * cancel, and hides where the minimum is. The loss with all parameters at 0 gives the scale of the data. */
static gt_status judge_cancellation(gt_minimizer *m, gt_error *err) {
    const gt_lm *s = m->state;
    if (gt_lm_noise(m) <= TOLERABLE_NOISE * s->linear->squares || s->linear->squares == 0)
        return GT_OK;
    double scale;
    memset(s->trial, 0, (size_t)s->size * sizeof *s->trial);
    GT_TRY(gt_objective_loss(&m->objective, s->trial, &scale, err));
    if (!(scale > 0 && s->linear->squares > pow(s->linear->epsilon, NEGLIGIBLE_POWER) * scale))
        return GT_OK;
    return GT_END(m, false,
                  "large terms cancel, so rounding hides where the minimum is; try centring the data, "
                  "another start%s",
                  gt_advice_on_precision(m));
}

/* Huge parameters that cancel have derivatives that fail within one rounding. Then moving one by far more
 * than that does not raise the loss as they say. */
gt_status gt_lm_judge_noise(gt_minimizer *m, gt_error *err) {
    const gt_lm *s = m->state;
    const double noise = gt_lm_noise(m), *norms = s->linear->norms;
    if (s->linear->epsilon * gt_lm_length(s, s->values) <= GT_LARGE_NOISE * sqrt(s->linear->squares) ||
        s->linear->squares == 0)
        return GT_OK;
    int32_t strongest = 0;
    for (int32_t j = 0; j < s->size; j++) {
        s->step[j] = 0;
        if (fabs(norms[j] * s->values[j]) > fabs(norms[strongest] * s->values[strongest]))
            strongest = j;
    }
    s->step[strongest] = sqrt(s->linear->epsilon) * s->values[strongest];
    double loss;
    GT_TRY(gt_lm_try_step(m, &loss, err));
    return loss < m->progress.loss + 2 * noise ? gt_end_on_plateau(m, strongest) : judge_cancellation(m, err);
}

/* Half the Hessian, from differences of the gradient at two nearby points for each parameter. */
static gt_status estimate_hessian(gt_minimizer *m, const double *centre, double share, double *hessian,
                                  gt_error *err) {
    gt_lm *s = m->state;
    const double reach = sqrt(s->linear->squares);
    for (int32_t j = 0; j < s->size; j++) {
        double *column = hessian + (size_t)j * (size_t)s->size,
               distance = share * (s->values[j] != 0 ? fabs(s->values[j]) : reach / s->scales[j]);
        memcpy(s->trial, centre, (size_t)s->size * sizeof *s->trial);
        for (int sign = -1; sign <= 1; sign += 2) {
            s->trial[j] = centre[j] + sign * distance;
            GT_TRY(gt_linearize(&s->jacobian, &m->objective, s->trial, s->linear, err));
            for (int32_t i = 0; i < s->size; i++)
                column[i] += sign * s->linear->gradient[i] / (2 * distance);
        }
    }
    return GT_OK;
}

/* Moves `centre` by Newton's step. *gain is by how much that should lower the loss, and is infinite unless
 * the Hessian is positive definite by more than its own error. */
static gt_status take_newton_step(gt_arena *arena, gt_minimizer *m, double *centre, double *gain,
                                  gt_error *err) {
    gt_lm *s = m->state;
    const int size = s->size;
    double *hessian = GT_TAKE(arena, double, size *size), *coarser = GT_TAKE(arena, double, size *size),
           error = sqrt(s->linear->epsilon);
    s->is_linearized = false;
    GT_TRY(gt_linearize(&s->jacobian, &m->objective, centre, s->linear, err));
    memcpy(s->step, s->linear->gradient, (size_t)size * sizeof *s->step);
    GT_TRY(estimate_hessian(m, centre, cbrt(s->linear->epsilon), hessian, err));
    GT_TRY(estimate_hessian(m, centre, 2 * cbrt(s->linear->epsilon), coarser, err));
    for (int j = 0; j < size; j++)
        for (int i = 0; i <= j; i++)
            error += fabs(hessian[j * size + i] - coarser[i * size + j]) /
                     sqrt(hessian[i * size + i] * hessian[j * size + j]);
    for (int j = 0; j < size; j++)
        hessian[j * size + j] *= 1 - error;
    int failure;
    gt_lapack.dpotrf_("L", &size, hessian, &size, &failure, 1);
    gt_lapack.dtrsv_("L", "N", "N", &size, hessian, &size, s->step, &(int){1}, 1, 1, 1);
    *gain = failure || !(error < 1) ? INFINITY : 0;
    for (int j = 0; j < size; j++)
        *gain += s->step[j] * s->step[j];
    gt_lapack.dtrsv_("L", "T", "N", &size, hessian, &size, s->step, &(int){1}, 1, 1, 1);
    for (int j = 0; j < size; j++)
        centre[j] -= s->step[j];
    return GT_OK;
}

/* Large residuals that bend can make a minimum where the linear model sees none. It is one if Newton's steps
 * gain no more than rounding. One step is not enough: beside the floor of a valley that bends, the loss
 * curves upwards in every direction, and on the floor it does not. */
static gt_status end_by_hessian(gt_arena *arena, void *context, gt_error *err) {
    gt_minimizer *m = context;
    const gt_lm *s = m->state;
    if (s->size > MOST_FOR_HESSIAN)
        return gt_end_unconfirmed(m);
    const double noise = gt_lm_noise(m);
    double *centre = memcpy(GT_TAKE(arena, double, s->size), s->values, (size_t)s->size * sizeof *s->values);
    for (int step = 0; step < NEWTON_STEPS; step++) {
        double gain;
        GT_TRY(take_newton_step(arena, m, centre, &gain, err));
        if (!(gain <= noise))
            return gt_end_unconfirmed(m);
    }
    return GT_END(m, true, "the loss is at its minimum, within rounding");
}

static gt_status loss_at(void *context, const double *values, double *loss, gt_error *err) {
    GT_TRY(gt_check_going_on(context, err));
    return gt_objective_loss(context, values, loss, err);
}

static gt_status find_plateau(gt_minimizer *m, bool is_singular, int64_t *culprit, gt_error *err) {
    const gt_lm *s = m->state;
    const double margin = gt_lm_margin(m);
    double *effects = s->step;
    for (int32_t j = 0; j < s->size; j++)
        effects[j] = pow(s->linear->norms[j] * s->values[j], 2);
    const gt_stationary_point point = {s->size,          s->values, effects, margin,       is_singular,
                                       m->progress.loss, margin,    loss_at, &m->objective};
    return gt_find_plateau(&point, culprit, err);
}

/* 0 where a derivative is not finite. It replaces the linear model, and uses `step`. */
static gt_status rank_at(gt_minimizer *m, const double *values, int32_t *rank, gt_error *err) {
    gt_lm *s = m->state;
    s->is_linearized = false;
    GT_TRY(gt_linearize(&s->jacobian, &m->objective, values, s->linear, err));
    *rank = 0;
    for (int32_t j = 0; j < s->size; j++)
        if (!isfinite(s->linear->norms[j]))
            return GT_OK;
    return s->linear->calls->variances(s->linear, s->step, rank, err);
}

/* Point 0 is near the present values. But values that have run off may have no neighbour with a higher rank.
 * So at the other points a value stays, or changes by a large factor, or goes towards 1. Uses `step`. */
static void choose_point(const gt_lm *s, uint64_t number) {
    gt_fill_uniform_doubles(2 * number, s->trial, s->size);
    gt_fill_uniform_doubles(2 * number + 1, s->step, s->size);
    for (int32_t j = 0; j < s->size; j++) {
        const double value = s->values[j], amount = s->trial[j], way = 3 * s->step[j];
        s->trial[j] = number == 0 ? value * (0.5 + amount)
                      : way < 1   ? value
                      : way < 2   ? value * pow(FARTHEST_FACTOR, 2 * amount - 1)
                                  : copysign(pow(fabs(value), amount * amount), value);
    }
}

/* Parameters that only matter together make J singular everywhere. If it has a higher rank at the start or
 * at some other point, it is blind to a direction along which the loss may still fall. */
static gt_status has_lost_rank(gt_minimizer *m, int32_t rank, bool *has_lost, gt_error *err) {
    const gt_lm *s = m->state;
    const uint64_t points = s->size <= MOST_FOR_HESSIAN ? 1 + FAR_POINTS : 1;
    int32_t elsewhere;
    GT_TRY(rank_at(m, s->start, &elsewhere, err));
    for (uint64_t number = 0; number < points && elsewhere <= rank; number++) {
        choose_point(s, number);
        GT_TRY(rank_at(m, s->trial, &elsewhere, err));
    }
    *has_lost = elsewhere > rank;
    return GT_OK;
}

gt_status gt_lm_judge_stationary(gt_minimizer *m, const char *reason, gt_error *err) {
    gt_lm *s = m->state;
    int32_t rank;
    int64_t culprit;
    GT_TRY(s->linear->calls->variances(s->linear, s->step, &rank, err));
    GT_TRY(find_plateau(m, rank < s->size, &culprit, err));
    if (culprit >= 0)
        return gt_end_on_plateau(m, culprit);
    bool has_lost = false;
    if (rank < s->size)
        GT_TRY(has_lost_rank(m, rank, &has_lost, err));
    if (!has_lost)
        return GT_END(m, true, "%s", reason);
    GT_TRY(gt_linearize(&s->jacobian, &m->objective, s->values, s->linear, err));
    return gt_with_arena(end_by_hessian, m, err);
}

gt_status gt_lm_judge_stall(gt_minimizer *m, gt_error *err) {
    int64_t culprit;
    GT_TRY(find_plateau(m, true, &culprit, err));
    GT_TRY(culprit >= 0 ? gt_end_on_plateau(m, culprit) : judge_cancellation(m, err));
    return m->progress.has_ended ? GT_OK : gt_with_arena(end_by_hessian, m, err);
}

#include "runtime/minimize/lm_verdict.h"

#include "backend/cpu/lapack.h"
#include "base/random.h"
#include "runtime/minimize/lm_state.h"
#include "runtime/minimize/plateau.h"

enum { MOST_FOR_HESSIAN = 64 }; /* parameters */

static gt_status end_unconfirmed(gt_minimizer *m) {
    return GT_END(m, false,
                  "no step lowers the loss, but its derivatives do not show a minimum; try another start%s",
                  gt_epsilon_of(&m->objective) == DBL_EPSILON ? "" : ", or precision = \"f64\"");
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
    return loss < m->progress.loss + 2 * noise ? gt_end_on_plateau(m, strongest) : GT_OK;
}

/* Half the Hessian, from differences of the gradient at two nearby points for each parameter. */
static gt_status estimate_hessian(gt_minimizer *m, double *hessian, gt_error *err) {
    gt_lm *s = m->state;
    const double share = cbrt(s->linear->epsilon), reach = sqrt(s->linear->squares);
    s->is_linearized = false;
    for (int32_t j = 0; j < s->size; j++) {
        double *column = hessian + (size_t)j * (size_t)s->size,
               distance = share * (s->values[j] != 0 ? fabs(s->values[j]) : reach / s->scales[j]);
        memcpy(s->trial, s->values, (size_t)s->size * sizeof *s->trial);
        for (int sign = -1; sign <= 1; sign += 2) {
            s->trial[j] = s->values[j] + sign * distance;
            GT_TRY(gt_linearize(&s->jacobian, &m->objective, s->trial, s->linear, err));
            for (int32_t i = 0; i < s->size; i++)
                column[i] += sign * s->linear->gradient[i] / (2 * distance);
        }
    }
    return GT_OK;
}

/* Large residuals that bend can make a minimum where the linear model sees none. It is one if the Hessian is
 * positive definite by more than its own error, and Newton's step gains no more than rounding. */
static gt_status end_by_hessian(gt_arena *arena, void *context, gt_error *err) {
    gt_minimizer *m = context;
    gt_lm *s = m->state;
    const int size = s->size;
    if (size > MOST_FOR_HESSIAN)
        return end_unconfirmed(m);
    const double noise = gt_lm_noise(m);
    double *hessian = GT_TAKE(arena, double, size *size), error = sqrt(s->linear->epsilon), gain = 0;
    memcpy(s->step, s->linear->gradient, (size_t)size * sizeof *s->step);
    GT_TRY(estimate_hessian(m, hessian, err));
    for (int j = 0; j < size; j++)
        for (int i = 0; i < j; i++)
            error += fabs(hessian[j * size + i] - hessian[i * size + j]) /
                     sqrt(hessian[i * size + i] * hessian[j * size + j]);
    for (int j = 0; j < size; j++)
        hessian[j * size + j] *= 1 - error;
    int failure;
    gt_lapack.dpotrf_("L", &size, hessian, &size, &failure, 1);
    gt_lapack.dtrsv_("L", "N", "N", &size, hessian, &size, s->step, &(int){1}, 1, 1, 1);
    for (int j = 0; j < size; j++)
        gain += s->step[j] * s->step[j];
    if (!failure && error < 1 && gain <= noise)
        return GT_END(m, true, "the loss is at its minimum, within rounding");
    return end_unconfirmed(m);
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

/* Parameters that only matter together make J singular everywhere. If it has a higher rank at the start or
 * at some other point, it is blind to a direction along which the loss may still fall. */
static gt_status has_lost_rank(gt_minimizer *m, int32_t rank, bool *has_lost, gt_error *err) {
    const gt_lm *s = m->state;
    int32_t at_start, elsewhere;
    gt_fill_uniform_doubles(0, s->trial, s->size);
    for (int32_t j = 0; j < s->size; j++)
        s->trial[j] = s->values[j] * (0.5 + s->trial[j]);
    GT_TRY(rank_at(m, s->trial, &elsewhere, err));
    GT_TRY(rank_at(m, s->start, &at_start, err));
    *has_lost = rank < GT_MAX(at_start, elsewhere);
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
    return culprit >= 0 ? gt_end_on_plateau(m, culprit) : gt_with_arena(end_by_hessian, m, err);
}

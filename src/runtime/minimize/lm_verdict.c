#include "runtime/minimize/lm_verdict.h"

#include "base/random.h"
#include "runtime/minimize/cancellation.h"
#include "runtime/minimize/lm_hessian.h"
#include "runtime/minimize/lm_state.h"
#include "runtime/minimize/plateau.h"

enum { FAR_POINTS = 12 };               /* at which the rank of a small problem is tried */
static const double LEVEL_SHARE = 1e-4; /* of the rows' gradients, that may point one way at a minimum */
static const double FARTHEST_FACTOR = 100;
static const double NEGLIGIBLE_POWER = 1.25; /* of epsilon: residuals of 4 digits below the data in f32 */

static gt_status judge_cancellation(gt_minimizer *m, gt_error *err) {
    const gt_lm *s = m->state;
    return gt_judge_cancellation(m, s->linear->squares, gt_lm_noise(m),
                                 pow(s->linear->epsilon, NEGLIGIBLE_POWER), err);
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

/* The highest rank of J at the start and at some other points. It replaces the linear model. */
static gt_status find_usual_rank(gt_minimizer *m, int32_t *usual, gt_error *err) {
    const gt_lm *s = m->state;
    const uint64_t points = s->size <= GT_MOST_FOR_HESSIAN ? 1 + FAR_POINTS : 1;
    GT_TRY(rank_at(m, s->start, usual, err));
    for (uint64_t number = 0; number < points && *usual < s->size; number++) {
        int32_t rank;
        choose_point(s, number);
        GT_TRY(rank_at(m, s->trial, &rank, err));
        *usual = GT_MAX(*usual, rank);
    }
    return GT_OK;
}

/* Parameters that only matter together make J singular everywhere. If its rank is higher elsewhere, it is
 * blind to a direction along which the loss may still fall. */
static gt_status end_by_rank(gt_minimizer *m, int32_t rank, bool is_level, const char *reason,
                             gt_error *err) {
    gt_lm *s = m->state;
    int32_t usual = rank;
    if (rank < s->size)
        GT_TRY(find_usual_rank(m, &usual, err));
    if (is_level && usual <= rank)
        return GT_END(m, true, "%s", reason);
    GT_TRY(gt_linearize(&s->jacobian, &m->objective, s->values, s->linear, err));
    return gt_lm_end_by_hessian(m, GT_MAX(usual, rank), err);
}

/* This is the score test of statistics, which no change of the parameters' units affects. */
gt_status gt_lm_judge_rows(gt_minimizer *m, const char *reason, gt_error *err) {
    gt_lm *s = m->state;
    int32_t rank;
    double gain = 0;
    GT_TRY(rank_at(m, s->values, &rank, err));
    memcpy(s->scales, s->linear->norms, (size_t)s->size * sizeof *s->scales);
    if (rank > 0)
        GT_TRY(s->linear->calls->newton_step(s->linear, s->step, &gain, err));
    return end_by_rank(m, rank, gain <= fmax(LEVEL_SHARE, m->tolerance) * s->linear->squares, reason, err);
}

gt_status gt_lm_judge_stationary(gt_minimizer *m, const char *reason, gt_error *err) {
    gt_lm *s = m->state;
    int32_t rank;
    int64_t culprit;
    GT_TRY(s->linear->calls->variances(s->linear, s->step, &rank, err));
    GT_TRY(find_plateau(m, rank < s->size, &culprit, err));
    return culprit >= 0 ? gt_end_on_plateau(m, culprit) : end_by_rank(m, rank, true, reason, err);
}

gt_status gt_lm_judge_stall(gt_minimizer *m, gt_error *err) {
    int64_t culprit;
    GT_TRY(find_plateau(m, true, &culprit, err));
    GT_TRY(culprit >= 0 ? gt_end_on_plateau(m, culprit) : judge_cancellation(m, err));
    return m->progress.has_ended ? GT_OK : gt_lm_end_by_hessian(m, ((gt_lm *)m->state)->size, err);
}

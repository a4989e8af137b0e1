/* Levenberg-Marquardt. A step minimizes the linear model plus a damping, which falls when the model has
 * proved right and rises when it has not. */
#include <stdlib.h>

#include "runtime/minimize/lm_ending.h"
#include "runtime/minimize/lm_state.h"

enum { MOST_FOR_QR = 64 }; /* parameters */
static const double FASTEST_FALL = 0.1;
static const double SCALE_MEMORY = 0.8; /* the share of a parameter's scale that outlasts an iteration */

static gt_status open_state(gt_minimizer *m, gt_error *err) {
    const gt_objective *o = &m->objective;
    const int32_t size = o->parameters.count;
    gt_lm *s = m->state = gt_allocate(1, sizeof *s + 6 * (size_t)size * sizeof(double), err);
    if (!s)
        return GT_ENOMEM;
    *s = (gt_lm){.size = size, .damping = GT_FIRST_DAMPING, .values = s->room};
    s->trial = s->values + size;
    s->step = s->trial + size;
    s->scales = s->step + size;
    s->dampings = s->scales + size;
    s->start = s->dampings + size;
    const gt_problem *p = o->problem;
    if (size <= MOST_FOR_QR) {
        GT_TRY(gt_qr_model_new(p->host, size, gt_epsilon_of(o), &s->linear, err));
    } else {
        gt_device *device =
            gt_device_for_normal_model(p->model->settings.device, p->host, &m->progress.notice);
        GT_TRY(gt_normal_model_new(device, size, gt_epsilon_of(o), &s->linear, err));
    }
    gt_status status = gt_jacobian_build(&s->jacobian, o, false, err);
    if (status != GT_EINVAL || !m->is_reviewer)
        return status;
    gt_jacobian_free(&s->jacobian);
    return gt_jacobian_build(&s->jacobian, o, true, err);
}

static void close_state(void *given) {
    gt_lm *s = given;
    gt_jacobian_free(&s->jacobian);
    if (s->linear)
        s->linear->calls->free(s->linear);
    free(s);
}

static gt_status restart(gt_minimizer *m, gt_error *err) {
    gt_lm *s = m->state;
    gt_objective *o = &m->objective;
    for (int32_t j = 0; j < s->size; j++)
        s->start[j] = s->values[j] = gt_slot_value(&o->problem->model->graph, o->parameters.at[j]);
    for (int32_t i = 0; i < s->jacobian.term_count; i++)
        gt_copy_values(o, &s->jacobian.terms[i].model);
    s->is_linearized = false;
    s->last_polish = INFINITY;
    return gt_loss_with_jacobian(&s->jacobian, o, s->values, s->linear, &m->progress.loss, err);
}

static gt_status deliver(gt_minimizer *m, gt_error *err) {
    (void)err;
    gt_set_parameters(&m->objective, m->objective.problem->model, ((gt_lm *)m->state)->values);
    return GT_OK;
}

/* Gives the first parameter whose derivatives are not finite in *bad, or -1. */
static gt_status linearize(gt_minimizer *m, int32_t *bad, gt_error *err) {
    gt_lm *s = m->state;
    if (!s->is_linearized)
        GT_TRY(gt_linearize(&s->jacobian, &m->objective, s->values, s->linear, err));
    s->is_linearized = true;
    for (*bad = 0; *bad < s->size; ++*bad)
        if (!isfinite(s->linear->norms[*bad]) || !isfinite(s->linear->gradient[*bad]))
            return GT_OK;
    *bad = -1;
    return GT_OK;
}

/* Each parameter is damped by its effect, so its unit does not matter. That falls slowly, so that one whose
 * effect fades is not sent far away. Among many it never falls, as in MINPACK: a network always has units
 * that saturate, and their wild steps would raise the damping of all. */
static void update_scales(gt_lm *s) {
    const double memory = s->size > MOST_FOR_QR ? 1 : SCALE_MEMORY;
    for (int32_t j = 0; j < s->size; j++)
        s->scales[j] = GT_MAX(s->scales[j] * memory, s->linear->norms[j]);
}

/* By how much the linear model says that the damped step lowers the loss. */
static gt_status find_damped_step(gt_lm *s, double *gain, gt_error *err) {
    for (int32_t j = 0; j < s->size; j++)
        s->dampings[j] = s->damping * (s->scales[j] > 0 ? s->scales[j] * s->scales[j] : 1);
    GT_TRY(s->linear->calls->damped_step(s->linear, s->dampings, s->step, err));
    *gain = 0;
    for (int32_t j = 0; j < s->size; j++)
        *gain += (s->dampings[j] * s->step[j] - s->linear->gradient[j]) * s->step[j];
    return GT_OK;
}

/* Raises the damping until a step lowers the loss. */
static gt_status search(gt_minimizer *m, bool *has_acted, gt_error *err) {
    gt_lm *s = m->state;
    const double noise = gt_lm_noise(m), little = gt_lm_margin(m);
    bool has_considered = false, has_failed = false;
    *has_acted = false;
    for (double rise = 2; s->damping < 1 / DBL_EPSILON / DBL_EPSILON;) {
        double gain, loss;
        GT_TRY(find_damped_step(s, &gain, err));
        if (gain <= little && !has_considered) {
            GT_TRY(gt_lm_consider_ending(m, has_acted, err));
            if (*has_acted)
                return GT_OK;
            has_considered = true;
            continue;
        }
        if (gain <= noise && !has_failed && s->damping > DBL_MIN) { /* too timid to be judged */
            s->damping /= 16;
            continue;
        }
        GT_TRY(gt_lm_try_step(m, &loss, err));
        if (loss < m->progress.loss) {
            double accuracy = gain > 0 ? (m->progress.loss - loss) / gain : 0;
            s->damping = GT_MAX(s->damping * GT_MAX(FASTEST_FALL, 1 - pow(2 * accuracy - 1, 3)), DBL_MIN);
            *has_acted = true;
            return gt_lm_accept(m, loss);
        }
        if (gain <= noise && has_considered)
            break;
        has_failed = true;
        s->damping *= rise;
        rise *= 2;
    }
    s->damping = GT_FIRST_DAMPING;
    return GT_OK;
}

/* A parameter with almost no effect gets a huge step at any damping that lets the others move. This damps
 * each by its own size, and gives whether that is new to any. */
static bool restrain_scales(gt_lm *s) {
    bool has_changed = false;
    for (int32_t j = 0; j < s->size; j++) {
        double scale = sqrt(s->linear->squares) / fabs(s->values[j]);
        bool is_loose = isfinite(scale * scale) && scale > 2 * s->scales[j];
        s->scales[j] = is_loose ? scale : s->scales[j];
        has_changed |= is_loose;
    }
    return has_changed;
}

static gt_status iterate(gt_minimizer *m, gt_error *err) {
    gt_lm *s = m->state;
    int32_t bad;
    GT_TRY(linearize(m, &bad, err));
    if (bad >= 0)
        return GT_END(m, false, "the derivative of a residual by node %lld (a parameter) is not finite",
                      (long long)m->objective.parameter_ids.at[bad] + 1);
    update_scales(s);
    bool has_acted;
    GT_TRY(search(m, &has_acted, err));
    if (!has_acted && restrain_scales(s))
        GT_TRY(search(m, &has_acted, err));
    return has_acted ? GT_OK : gt_lm_end_stalled(m, err);
}

static gt_status estimate_errors(gt_minimizer *m, gt_standard_error *errors, gt_error *err) {
    gt_lm *s = m->state;
    int32_t bad, rank;
    GT_TRY(linearize(m, &bad, err));
    if (bad >= 0)
        return GT_OK;
    double *variances = s->trial;
    GT_TRY(s->linear->calls->variances(s->linear, variances, &rank, err));
    double count;
    GT_TRY(gt_count_residuals(&s->jacobian, &m->objective, &count, err));
    const double freedom = count - rank;
    for (int32_t j = 0; j < s->size; j++)
        errors[j].error = isinf(variances[j]) ? variances[j]
                          : freedom > 0       ? sqrt(variances[j] * s->linear->squares / freedom)
                                              : NAN;
    return GT_OK;
}

const gt_method_calls gt_levenberg_marquardt = {open_state, close_state, restart,
                                                iterate,    deliver,     estimate_errors};

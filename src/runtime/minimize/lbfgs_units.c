/* Finds each parameter's unit by equilibrating the Hessian, as Ruiz does a matrix. All parameters move at
 * once and at random, so the number of gradients that it takes does not follow theirs. It is seldom needed,
 * so its arithmetic is on the host. */
#include <string.h>

#include "base/random.h"
#include "runtime/minimize/lbfgs_state.h"
#include "runtime/minimize/plateau.h"

enum {
    NOISE_MOVES = 6,
    NOISE_ROUNDINGS = 4, /* of a parameter, in each of those */
    RISE = 1000,         /* of the loss over a reach, in multiples of the least gain that counts */
    MOST_ROUNDS = 16,
    MOVES_A_ROUND = 3,      /* in a single one, the effects of two parameters may cancel */
    FASTEST_CHANGE = 10000, /* of a reach, in a round */
    CLOSE_ENOUGH = 4,       /* a factor */
    LEAST_ROUNDINGS = 256,  /* of a parameter, in its reach */
    LEVEL_RATIO = 8,
    RUNAWAY_FACTOR = 1000000
};

typedef struct {
    gt_lbfgs_state *state;
    gt_dtype dtype;
    int64_t count;
    double little;
    uint64_t key;
    double *moves, *start, *values, *gradient;
    double *reaches; /* how far each parameter is moved */
    double *changes; /* of its gradient, on average over a round */
    double *spare;
    void *raw; /* room for a vector in the tensors' dtype */
    gt_lbfgs_survey *survey;
} measurement;

static gt_status fetch(const measurement *m, int vector, double *out, gt_error *err) {
    GT_TRY(gt_tensor_read(&m->state->at[vector], 0, m->raw, m->count, err));
    gt_convert_elements(GT_FLOAT64, out, m->dtype, m->raw, m->count);
    return GT_OK;
}

static gt_status send_vector(const measurement *m, const double *from, int vector, gt_error *err) {
    gt_convert_elements(m->dtype, m->raw, GT_FLOAT64, from, m->count);
    return gt_tensor_write(&m->state->at[vector], 0, m->raw, m->count, err);
}

/* Each goes up or down by between half of its reach and all of it. */
static gt_status move_at_random(measurement *m, gt_error *err) {
    gt_fill_uniform_doubles(m->key++, m->spare, m->count);
    for (int64_t j = 0; j < m->count; j++)
        m->spare[j] = m->values[j] + m->moves[j] * m->reaches[j] * (m->spare[j] - (m->spare[j] < 0.5));
    return send_vector(m, m->spare, TRIAL, err);
}

static gt_status measure_changes(measurement *m, gt_error *err) {
    for (int move = 0; move < MOVES_A_ROUND; move++) {
        double loss;
        GT_TRY(move_at_random(m, err));
        GT_TRY(gt_lbfgs_evaluate(m->state, &loss, err));
        GT_TRY(fetch(m, TRIAL_GRADIENT, m->spare, err));
        for (int64_t j = 0; j < m->count; j++) {
            double change =
                isfinite(loss) && isfinite(m->spare[j]) ? fabs(m->spare[j] - m->gradient[j]) : INFINITY;
            m->changes[j] = (move > 0 ? m->changes[j] : 0) + change / MOVES_A_ROUND;
        }
    }
    return GT_OK;
}

/* The most that the loss changes when the parameters move by this share of themselves. */
static gt_status measure_spread(measurement *m, double share, double *spread, gt_error *err) {
    for (int64_t j = 0; j < m->count; j++)
        m->reaches[j] = share * fabs(m->values[j]);
    *spread = 0;
    for (int move = 0; move < NOISE_MOVES; move++) {
        double loss;
        GT_TRY(move_at_random(m, err));
        GT_TRY(gt_lbfgs_evaluate(m->state, &loss, err));
        if (isfinite(loss))
            *spread = fmax(*spread, fabs(loss - m->state->point.loss));
    }
    return GT_OK;
}

/* A large change that grows no larger over a far longer way is a jump of the loss, and no rounding. */
static gt_status measure_noise(measurement *m, gt_error *err) {
    const double epsilon = gt_epsilon_of(m->state->objective);
    double *noise = &m->survey->noise, wider;
    GT_TRY(measure_spread(m, NOISE_ROUNDINGS * epsilon, noise, err));
    if (*noise <= GT_LARGE_NOISE * fabs(m->state->point.loss))
        return GT_OK;
    GT_TRY(measure_spread(m, cbrt(epsilon), &wider, err));
    *noise = wider > LEVEL_RATIO * *noise ? *noise : 0;
    return GT_OK;
}

static double least_reach(const measurement *m, int64_t j) {
    return LEAST_ROUNDINGS * gt_epsilon_of(m->state->objective) * fabs(m->values[j]);
}

/* On the loss. A reach that is too short to change the gradient still has that of the gradient itself. */
static double effect_of(const measurement *m, int64_t j) {
    return m->moves[j] == 0 ? 0 : m->reaches[j] * (m->changes[j] > 0 ? m->changes[j] : fabs(m->gradient[j]));
}

/* Puts reaches in `spare` that would give all parameters one effect, which rounding does not hide for any of
 * them. Gives whether the present ones are close to those. */
static bool adjust_reaches(const measurement *m) {
    double rise = RISE * fmax(m->little, m->survey->noise);
    for (int64_t j = 0; j < m->count; j++)
        if (isfinite(m->changes[j]))
            rise = fmax(rise, m->changes[j] * least_reach(m, j) * (least_reach(m, j) / m->reaches[j]));
    bool are_close = true;
    for (int64_t j = 0; j < m->count; j++) {
        double effect = effect_of(m, j), factor = effect > 0 ? sqrt(rise / effect) : 1;
        are_close &= factor < CLOSE_ENOUGH && factor * CLOSE_ENOUGH > 1;
        m->spare[j] =
            fmax(m->reaches[j] * fmin(fmax(factor, 1.0 / FASTEST_CHANGE), FASTEST_CHANGE), least_reach(m, j));
    }
    return are_close;
}

static gt_status loss_at(void *context, const double *values, double *loss, gt_error *err) {
    const measurement *m = context;
    GT_TRY(send_vector(m, values, TRIAL, err));
    return gt_lbfgs_evaluate(m->state, loss, err);
}

/* One that has come to rest at 0 has also shrunk, but its size no longer matters. */
static void find_runaway(const measurement *m, const gt_stationary_point *point) {
    double most = log(RUNAWAY_FACTOR);
    for (int64_t j = 0; j < m->count; j++) {
        const double growth = log(fabs(m->values[j])) - log(fabs(m->start[j]));
        if (isfinite(growth) && fabs(growth) > most && point->effects[j] > RISE * point->margin) {
            most = fabs(growth);
            m->survey->runaway = j;
            m->survey->farther = m->values[j] * (growth > 0 ? 2 : 0.5);
        }
    }
}

/* A reach may have ended at a plateau's edge, so no effect that it shows is trusted. */
static gt_status look_for_plateau(measurement *m, gt_error *err) {
    double *effects = m->spare;
    for (int64_t j = 0; j < m->count; j++)
        effects[j] = m->moves[j] == 0 ? NAN : effect_of(m, j) * pow(m->values[j] / m->reaches[j], 2);
    const gt_stationary_point point = {m->count,
                                       m->values,
                                       effects,
                                       INFINITY,
                                       true,
                                       m->state->point.loss,
                                       fmax(m->little, 2 * m->survey->noise),
                                       loss_at,
                                       m};
    find_runaway(m, &point);
    return gt_find_plateau(&point, &m->survey->culprit, err);
}

static gt_status measure(gt_arena *arena, void *context, gt_error *err) {
    measurement *m = context;
    double **vectors[] = {&m->moves,   &m->start,   &m->values, &m->gradient,
                          &m->reaches, &m->changes, &m->spare};
    for (size_t i = 0; i < GT_LENGTH(vectors); i++)
        *vectors[i] = GT_TAKE(arena, double, m->count);
    m->raw = gt_arena_take(arena, (size_t)m->count, gt_element_bytes(m->dtype));
    GT_TRY(fetch(m, MOVES, m->moves, err));
    GT_TRY(fetch(m, FIXED, m->start, err));
    GT_TRY(fetch(m, VALUES, m->values, err));
    GT_TRY(fetch(m, GRADIENT, m->gradient, err));
    *m->survey = (gt_lbfgs_survey){.is_level = true, .runaway = -1};
    GT_TRY(measure_noise(m, err));
    for (int64_t j = 0; j < m->count; j++)
        m->reaches[j] = m->values[j] != 0 ? fabs(m->values[j]) / LEAST_ROUNDINGS : 1;
    for (int round = 1;; round++) {
        GT_TRY(measure_changes(m, err));
        if (adjust_reaches(m) || round == MOST_ROUNDS)
            break;
        memcpy(m->reaches, m->spare, (size_t)m->count * sizeof *m->reaches);
    }
    for (int64_t j = 0; j < m->count; j++) {
        m->survey->is_level &= m->gradient[j] == 0 || (isfinite(m->changes[j]) &&
                                                       LEVEL_RATIO * fabs(m->gradient[j]) <= m->changes[j]);
        double unit = gt_rounded_to(m->dtype, m->reaches[j] / sqrt(effect_of(m, j)));
        m->spare[j] = isnormal(unit) ? unit : 1;
    }
    GT_TRY(send_vector(m, m->spare, UNITS, err));
    GT_TRY(look_for_plateau(m, err));
    m->state->has_units = true;
    gt_forget_curvature(&m->state->curvature);
    return move_at_random(m, err);
}

gt_status gt_lbfgs_measure_units(gt_lbfgs_state *s, double little, gt_lbfgs_survey *survey, gt_error *err) {
    const gt_tensor *values = &s->at[VALUES];
    return gt_with_arena(
        measure, &(measurement){s, values->dtype, values->shape.size[0], little, .survey = survey}, err);
}

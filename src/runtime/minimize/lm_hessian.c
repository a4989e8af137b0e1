#include "runtime/minimize/lm_hessian.h"

#include "backend/cpu/lapack.h"
#include "runtime/minimize/lm_state.h"

enum { NEWTON_STEPS = 3, WORK_A_COLUMN = 32 };

/* The gradient and the Hessians are half those of the loss. */
typedef struct {
    gt_minimizer *minimizer;
    int size, rank;
    double *centre, *gradient;
    double *hessian, *coarser; /* by differences over a short way, and over twice that */
    double *units;             /* in which the Hessian's diagonal is 1 */
    double *curvatures, *directions, *work;
} examination;

/* From differences of the gradient at two nearby points for each parameter. */
static gt_status estimate_hessian(const examination *e, double share, double *hessian, gt_error *err) {
    gt_lm *s = e->minimizer->state;
    const double reach = sqrt(s->linear->squares);
    memset(hessian, 0, (size_t)(e->size * e->size) * sizeof *hessian);
    for (int j = 0; j < e->size; j++) {
        const double distance = share * (s->values[j] != 0  ? fabs(s->values[j])
                                         : s->scales[j] > 0 ? reach / s->scales[j]
                                                            : 1);
        memcpy(s->trial, e->centre, (size_t)e->size * sizeof *s->trial);
        for (int sign = -1; sign <= 1; sign += 2) {
            s->trial[j] = e->centre[j] + sign * distance;
            GT_TRY(gt_linearize(&s->jacobian, &e->minimizer->objective, s->trial, s->linear, err));
            for (int i = 0; i < e->size; i++)
                hessian[j * e->size + i] += sign * s->linear->gradient[i] / (2 * distance);
        }
    }
    return GT_OK;
}

/* Makes the Hessian symmetric, and puts it in units. Gives its error, which may not be finite. */
static double equilibrate(const examination *e, double epsilon) {
    const int size = e->size;
    for (int j = 0; j < size; j++)
        e->units[j] = e->hessian[j * size + j] != 0 ? 1 / sqrt(fabs(e->hessian[j * size + j])) : 1;
    double squares = epsilon;
    for (int j = 0; j < size; j++)
        for (int i = 0; i <= j; i++) {
            const double entry = e->hessian[j * size + i] * e->units[i] * e->units[j];
            squares += 2 * pow(entry - e->coarser[i * size + j] * e->units[i] * e->units[j], 2);
            e->hessian[j * size + i] = e->hessian[i * size + j] = entry;
        }
    return sqrt(squares);
}

/* Moves the centre by Newton's step along the directions whose curvature is above the error. Gives by how
 * much that should lower the loss, or infinity if they are too few or one curves downwards. */
static double take_newton_step(const examination *e, double error) {
    const int size = e->size, work_count = WORK_A_COLUMN * (size + 1);
    int failure, k = 0;
    gt_lapack.dgesvd_("O", "A", &size, &size, e->hessian, &size, e->curvatures, NULL, &size, e->directions,
                      &size, e->work, &work_count, &failure, 1, 1);
    double gain = 0;
    for (; !failure && k < size && e->curvatures[k] > 2 * error; k++) {
        const double *direction = e->hessian + k * size;
        double sign = 0, slope = 0; /* a singular value is an eigenvalue without its sign */
        for (int j = 0; j < size; j++) {
            sign += direction[j] * e->directions[j * size + k];
            slope += direction[j] * e->units[j] * e->gradient[j];
        }
        if (sign < 0.5)
            return INFINITY;
        gain += slope * slope / e->curvatures[k];
        for (int j = 0; j < size; j++)
            e->centre[j] -= slope / e->curvatures[k] * direction[j] * e->units[j];
    }
    return k < e->rank ? INFINITY : gain;
}

/* One step is not enough: beside the floor of a valley that bends, the loss curves upwards in every
 * direction, and on the floor it does not. */
static gt_status examine(gt_arena *arena, void *context, gt_error *err) {
    examination *e = context;
    gt_minimizer *m = e->minimizer;
    gt_lm *s = m->state;
    const size_t size = (size_t)e->size;
    double **vectors[] = {&e->centre, &e->gradient, &e->units, &e->curvatures},
           **matrices[] = {&e->hessian, &e->coarser, &e->directions};
    for (size_t i = 0; i < GT_LENGTH(vectors); i++)
        *vectors[i] = GT_TAKE(arena, double, size);
    for (size_t i = 0; i < GT_LENGTH(matrices); i++)
        *matrices[i] = GT_TAKE(arena, double, size *size);
    e->work = GT_TAKE(arena, double, WORK_A_COLUMN *(size + 1));
    const double epsilon = s->linear->epsilon,
                 margin = fmax(gt_lm_noise(m), pow(gt_lm_tolerance(m), 2) * fabs(m->progress.loss));
    memcpy(e->centre, s->values, size * sizeof *s->values);
    s->is_linearized = false;
    for (int step = 0; step < NEWTON_STEPS; step++) {
        GT_TRY(gt_linearize(&s->jacobian, &m->objective, e->centre, s->linear, err));
        memcpy(e->gradient, s->linear->gradient, size * sizeof *e->gradient);
        GT_TRY(estimate_hessian(e, cbrt(epsilon), e->hessian, err));
        GT_TRY(estimate_hessian(e, 2 * cbrt(epsilon), e->coarser, err));
        const double error = equilibrate(e, epsilon);
        if (!(error < 1 && take_newton_step(e, error) <= margin))
            return gt_end_unconfirmed(m);
    }
    return GT_END(m, true, "the loss is at its minimum, within rounding");
}

gt_status gt_lm_end_by_hessian(gt_minimizer *m, int32_t rank, gt_error *err) {
    const gt_lm *s = m->state;
    return s->size > GT_MOST_FOR_HESSIAN
               ? gt_end_unconfirmed(m)
               : gt_with_arena(examine, &(examination){m, s->size, .rank = rank}, err);
}

/* Gradients alone cannot tell a minimum from a narrow valley that bends, but a Jacobian can. So where that is
 * cheap, Levenberg-Marquardt's tests have the last word on whether L-BFGS has converged. */
#include "runtime/minimize/lbfgs_state.h"
#include "runtime/minimize/lm_state.h"
#include "runtime/minimize/lm_verdict.h"

enum { MOST_PARAMETERS = 64, MOST_NODES = 100000, MOST_ITERATIONS = 64 };

/* A sum of squares gets that method's whole run. */
static gt_status review_squares(gt_minimizer *m, gt_minimizer *reviewer, double margin, bool *has_moved,
                                gt_error *err) {
    const gt_progress *verdict = &reviewer->progress;
    const double goal = verdict->loss - margin;
    while (!verdict->has_ended && verdict->iterations < MOST_ITERATIONS)
        GT_TRY(reviewer->calls->iterate(reviewer, err));
    *has_moved = verdict->loss < goal;
    if (*has_moved) {
        m->progress.has_ended = m->progress.has_converged = false;
        return reviewer->calls->deliver(reviewer, err);
    }
    if (verdict->has_converged == m->progress.has_converged)
        return GT_OK;
    return verdict->has_ended ? GT_END(m, verdict->has_converged, "%s", verdict->reason.text)
                              : gt_end_unconfirmed(m);
}

/* For any other loss, the rows' gradients show which directions the data determines, if they are enough. */
static gt_status review_rows(gt_minimizer *m, gt_minimizer *reviewer, gt_error *err) {
    gt_lm *s = reviewer->state;
    double rows;
    GT_TRY(gt_count_residuals(&s->jacobian, &reviewer->objective, &rows, err));
    if (rows <= s->size)
        return GT_OK;
    GT_TRY(gt_lm_judge_rows(reviewer, "", err));
    return reviewer->progress.has_converged ? GT_OK : gt_end_unconfirmed(m);
}

static gt_status review(gt_minimizer *m, gt_minimizer *reviewer, double margin, bool is_zero, bool *has_moved,
                        gt_error *err) {
    const gt_status status = reviewer->calls->open(reviewer, err);
    if (status != GT_OK) /* LAPACK is absent, or the loss has no Jacobian */
        return status == GT_ENOMEM ? status : GT_OK;
    const bool is_squares = !((gt_lm *)reviewer->state)->jacobian.is_of_losses;
    if (!is_squares && (is_zero || !m->progress.has_converged))
        return GT_OK;
    GT_TRY(m->calls->deliver(m, err));
    GT_TRY(reviewer->calls->restart(reviewer, err));
    return is_squares ? review_squares(m, reviewer, margin, has_moved, err) : review_rows(m, reviewer, err);
}

gt_status gt_lbfgs_review(gt_minimizer *m, double margin, bool is_zero, bool *has_moved, gt_error *err) {
    const gt_objective *o = &m->objective;
    *has_moved = false;
    if (o->parameters.count > MOST_PARAMETERS || gt_id_count(&o->problem->model->graph) > MOST_NODES)
        return GT_OK;
    gt_minimizer reviewer = {&gt_levenberg_marquardt, .objective = *o /* borrowed */,
                             .tolerance = m->tolerance, .is_reviewer = true};
    const gt_status status = review(m, &reviewer, margin, is_zero, has_moved, err);
    if (reviewer.state)
        reviewer.calls->close(reviewer.state);
    return status;
}

/* Gradients alone cannot tell a minimum from a narrow valley that bends, but a Jacobian can. So where that is
 * cheap, Levenberg-Marquardt has the last word on whether L-BFGS has converged. */
#include "runtime/minimize/lbfgs_state.h"

enum { MOST_PARAMETERS = 64, MOST_NODES = 100000, MOST_ITERATIONS = 64 };

static gt_status run(gt_minimizer *reviewer, double margin, bool *has_moved, gt_error *err) {
    GT_TRY(reviewer->calls->restart(reviewer, err));
    const double goal = reviewer->progress.loss - margin;
    while (!reviewer->progress.has_ended && reviewer->progress.iterations < MOST_ITERATIONS)
        GT_TRY(reviewer->calls->iterate(reviewer, err));
    *has_moved = reviewer->progress.loss < goal;
    return *has_moved ? reviewer->calls->deliver(reviewer, err) : GT_OK;
}

gt_status gt_lbfgs_review(gt_minimizer *m, double margin, bool *has_moved, gt_error *err) {
    const gt_objective *o = &m->objective;
    *has_moved = false;
    if (o->parameters.count > MOST_PARAMETERS || gt_id_count(&o->problem->model->graph) > MOST_NODES)
        return GT_OK;
    gt_minimizer reviewer = {&gt_levenberg_marquardt, .objective = *o /* borrowed */,
                             .tolerance = m->tolerance, .allows_unused_parameters = true};
    gt_status status = reviewer.calls->open(&reviewer, err);
    const bool applies = status == GT_OK; /* it needs a sum of squares, and LAPACK */
    if (applies)
        status = m->calls->deliver(m, err);
    if (applies && status == GT_OK)
        status = run(&reviewer, margin, has_moved, err);
    if (reviewer.state)
        reviewer.calls->close(reviewer.state);
    if (!applies)
        return status == GT_ENOMEM ? status : GT_OK;
    GT_TRY(status);
    const gt_progress *verdict = &reviewer.progress;
    if (*has_moved)
        m->progress.has_ended = m->progress.has_converged = false;
    else if (verdict->has_converged && !m->progress.has_converged)
        return GT_END(m, true, "%.900s", verdict->reason.text);
    else if (!verdict->has_converged && m->progress.has_converged)
        return verdict->has_ended ? GT_END(m, false, "%.900s", verdict->reason.text) : gt_end_unconfirmed(m);
    return GT_OK;
}

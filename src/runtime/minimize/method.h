/* method.h: what a minimizer asks of Levenberg-Marquardt and of L-BFGS. */
#ifndef GT_METHOD_H
#define GT_METHOD_H
#include <float.h>

#include "runtime/minimize/objective.h"

struct gt_minimizer {
    const struct gt_method_calls *calls;
    void *state; /* the method's, or NULL */
    gt_objective objective;
    double tolerance; /* 0 for the method's default */
    /* Of the end of an L-BFGS run. It takes any loss, and parameters that the data never uses. */
    bool is_reviewer;
    gt_progress progress;
    /* Of the problem, as the last call left it. */
    int64_t values_version;
    uint64_t key;
};

typedef struct gt_method_calls {
    /* Makes the state for a new objective, which has parameters. `close` frees it, also after a failure. */
    gt_status (*open)(gt_minimizer *m, gt_error *err);
    void (*close)(void *state);
    /* Starts from the values of the problem's model, on its present data. Sets the loss. */
    gt_status (*restart)(gt_minimizer *m, gt_error *err);
    /* Counts an iteration that has lowered the loss, or ends the run, or both. It may do neither once, to
     * change its means. */
    gt_status (*iterate)(gt_minimizer *m, gt_error *err);
    /* Gives the problem's model the best values. */
    gt_status (*deliver)(gt_minimizer *m, gt_error *err);
    /* Sets those that it can, in the order of the objective's parameters. May be NULL. */
    gt_status (*estimate_errors)(gt_minimizer *m, gt_standard_error *errors, gt_error *err);
} gt_method_calls;

extern const gt_method_calls gt_levenberg_marquardt, gt_lbfgs;

#define GT_LARGE_NOISE 1e-3 /* the share from which an estimate of rounding is checked */

static inline double gt_epsilon_of(const gt_objective *objective) {
    return objective->problem->model->graph.dtype == GT_FLOAT64 ? DBL_EPSILON : FLT_EPSILON;
}

/* Takes a printf-style reason, and gives GT_OK. */
#define GT_END(m, converged, ...)                                                                            \
    ((m)->progress.has_ended = true, (m)->progress.has_converged = (converged),                              \
     GT_FAIL(&(m)->progress.reason, GT_OK, __VA_ARGS__))

static inline const char *gt_advice_on_precision(const gt_minimizer *m) {
    return gt_epsilon_of(&m->objective) == DBL_EPSILON ? "" : ", or precision = \"f64\"";
}

static inline gt_status gt_end_unconfirmed(gt_minimizer *m) {
    return GT_END(m, false,
                  "no step lowers the loss, but its derivatives do not show a minimum; try another start%s",
                  gt_advice_on_precision(m));
}

static inline gt_status gt_end_on_plateau(gt_minimizer *m, int64_t parameter) {
    return GT_END(
        m, false,
        "the loss is on a plateau, where node %lld (a parameter) has lost its effect or has run off "
        "towards infinity; try another start",
        (long long)m->objective.parameter_ids.at[parameter] + 1);
}
#endif

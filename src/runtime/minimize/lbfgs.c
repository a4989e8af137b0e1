/* L-BFGS. It takes steps until they seem to be done, and then looks harder for a lower loss before it ends.
 */
#include <stdlib.h>

#include "runtime/minimize/cancellation.h"
#include "runtime/minimize/lbfgs_state.h"

enum {
    NEGLIGIBLE_ROUNDINGS = 64, /* of its scale, in a loss that counts as 0 */
    FEWEST_SEARCH_STEPS = 8,
    MOST_SEARCH_STEPS = 48
};

static int32_t slot_of(const gt_objective *o, int32_t parameter) {
    return o->parameters.at[parameter];
}

static gt_status mark_moving(const gt_lbfgs_state *s, const gt_objective *o, gt_error *err) {
    const gt_tensor *moves = &s->at[MOVES];
    void *marks = gt_allocate(1, gt_tensor_bytes(moves), err);
    if (!marks)
        return GT_ENOMEM;
    for (int32_t j = 0; j < o->parameters.count; j++)
        gt_set_element(moves->dtype, marks, slot_of(o, j) - s->first_slot, 1);
    gt_status status = gt_tensor_write(moves, 0, marks, moves->shape.size[0], err);
    free(marks);
    return status;
}

static gt_status open_state(gt_minimizer *m, gt_error *err) {
    const gt_objective *o = &m->objective;
    gt_lbfgs_state *s = m->state = gt_allocate(1, sizeof *s, err);
    if (!s)
        return GT_ENOMEM;
    s->objective = &m->objective;
    s->first_slot = slot_of(o, 0);
    int32_t last_slot = 0;
    for (int32_t j = 0; j < o->parameters.count; j++) {
        s->first_slot = GT_MIN(s->first_slot, slot_of(o, j));
        last_slot = GT_MAX(last_slot, slot_of(o, j));
    }
    gt_device *device = o->problem->model->settings.device;
    device = device->lacks_doubles ? o->problem->host : device; /* reductions need them */
    for (int i = 0; i < VECTORS; i++)
        GT_TRY(gt_tensor_new(device, o->problem->model->graph.dtype,
                             (gt_shape){1, {last_slot + 1 - s->first_slot}}, &s->at[i], err));
    GT_TRY(mark_moving(s, o, err));
    APPLY(UNITS, ADD, T(VALUES), N(1));
    return gt_curvature_open(&s->curvature, &s->at[VALUES], err);
}

static void close_state(void *given) {
    gt_lbfgs_state *s = given;
    for (int i = 0; i < VECTORS; i++)
        gt_tensor_free(&s->at[i]);
    gt_curvature_free(&s->curvature);
    free(s);
}

static void *slots_of(const gt_lbfgs_state *s, const gt_graph *g) {
    return gt_element_address(g->dtype, g->values, s->first_slot);
}

/* A pair tells the curvature of any data, since both of its gradients are of the same. So the pairs stay. */
static gt_status restart(gt_minimizer *m, gt_error *err) {
    gt_lbfgs_state *s = m->state;
    GT_TRY(gt_tensor_write(&s->at[FIXED], 0, slots_of(s, &m->objective.problem->model->graph),
                           s->at[FIXED].shape.size[0], err));
    APPLY(TRIAL, WHERE, T(MOVES), T(FIXED), N(0));
    GT_TRY(gt_lbfgs_jump(s, err));
    m->progress.loss = s->point.loss;
    return GT_OK;
}

static gt_status deliver(gt_minimizer *m, gt_error *err) {
    const gt_lbfgs_state *s = m->state;
    gt_model *model = m->objective.problem->model;
    APPLY(SPARE, WHERE, T(MOVES), T(VALUES), T(FIXED));
    gt_model_touch(model);
    return gt_tensor_read(&s->at[SPARE], 0, slots_of(s, &model->graph), s->at[SPARE].shape.size[0], err);
}

static double tolerance_of(const gt_minimizer *m) {
    return m->tolerance > 0 ? m->tolerance : gt_epsilon_of(&m->objective) == DBL_EPSILON ? 1e-8 : 1e-4;
}

static gt_status count_iteration(gt_minimizer *m) {
    m->progress.loss = ((gt_lbfgs_state *)m->state)->point.loss;
    m->progress.iterations++;
    return GT_OK;
}

/* From TRIAL, until the loss is below `goal`. */
static gt_status descend(gt_lbfgs_state *s, double goal, gt_error *err) {
    const int64_t most =
        GT_MIN(FEWEST_SEARCH_STEPS + 4 * (int64_t)s->objective->parameters.count, MOST_SEARCH_STEPS);
    GT_TRY(gt_lbfgs_jump(s, err));
    bool has_moved = isfinite(s->point.loss);
    for (int64_t step = 0; step < most && has_moved && !(s->point.loss < goal); step++)
        GT_TRY(gt_lbfgs_step(s, &has_moved, err));
    return GT_OK;
}

static void swap_with_kept(gt_lbfgs_state *s) {
    const gt_lbfgs_point point = s->point;
    gt_lbfgs_swap(s, VALUES, KEPT_VALUES);
    gt_lbfgs_swap(s, GRADIENT, KEPT_GRADIENT);
    s->point = s->kept_point;
    s->kept_point = point;
}

/* Descends from TRIAL, and comes back unless that reaches `goal`, so that no iteration counts at a minimum.
 */
static gt_status explore(gt_lbfgs_state *s, double goal, bool *has_moved, gt_error *err) {
    swap_with_kept(s);
    gt_status status = descend(s, goal, err);
    *has_moved = status == GT_OK && s->point.loss < goal && isfinite(s->point.loss);
    if (!*has_moved)
        swap_with_kept(s);
    return status;
}

static gt_status write_entry(const gt_tensor *vector, int64_t entry, double value, gt_error *err) {
    double raw;
    gt_set_element(vector->dtype, &raw, 0, value);
    return gt_tensor_write(vector, entry, &raw, 1, err);
}

/* A valley that bends may lead to 0 or to infinity, and grow flat on the way. Then the other parameters can
 * make up for one that is held farther along, which at a minimum they cannot. */
static gt_status follow_runaway(gt_lbfgs_state *s, gt_lbfgs_survey *survey, double goal, gt_error *err) {
    GT_TRY(gt_tensor_copy(&s->at[TRIAL], 0, &s->at[VALUES], 0, s->at[VALUES].shape.size[0], err));
    GT_TRY(write_entry(&s->at[FIXED], survey->runaway, survey->farther, err));
    GT_TRY(write_entry(&s->at[MOVES], survey->runaway, 0, err));
    gt_forget_curvature(&s->curvature);
    swap_with_kept(s);
    gt_status status = descend(s, goal, err);
    if (s->point.loss < goal)
        survey->culprit = survey->runaway;
    swap_with_kept(s);
    gt_forget_curvature(&s->curvature);
    GT_TRY(write_entry(&s->at[MOVES], survey->runaway, 1, err));
    return status;
}

static gt_status end_by_gradient(gt_minimizer *m, bool is_level, bool is_zero) {
    const gt_lbfgs_state *s = m->state;
    const double loss = fabs(s->point.loss), steepness = s->point.steepness;
    if (is_level && steepness < tolerance_of(m) * loss)
        return GT_END(m, true, "the gradient is 0, within the tolerance");
    if (is_zero || (is_level && steepness <= cbrt(gt_epsilon_of(s->objective)) * loss))
        return GT_END(m, true, "the loss is at its minimum, within rounding");
    return GT_END(m, false,
                  "no step lowers the loss, though its gradient is not 0; it may have a kink here, or a "
                  "valley that is too narrow for its precision");
}

/* A small gradient may belong to a parameter that has far to go, and so may a step that is lost in rounding.
 * So it measures their units, and descends in those: from a point nearby, which also leaves a saddle, and
 * from this one. */
static gt_status consider_ending(gt_minimizer *m, gt_error *err) {
    gt_lbfgs_state *s = m->state;
    const double epsilon = gt_epsilon_of(s->objective), loss = fabs(s->point.loss),
                 least = (epsilon == DBL_EPSILON ? DBL_MIN : FLT_MIN) / epsilon,
                 little = fmax(fmax(pow(tolerance_of(m), 2), pow(epsilon, 0.75)) * loss, least);
    gt_lbfgs_survey survey;
    GT_TRY(gt_lbfgs_measure_units(s, little, &survey, err));
    const double margin = fmax(little, 2 * survey.noise), goal = s->point.loss - margin;
    bool has_moved;
    GT_TRY(explore(s, goal, &has_moved, err));
    if (!has_moved) {
        GT_TRY(gt_tensor_copy(&s->at[TRIAL], 0, &s->at[VALUES], 0, s->at[VALUES].shape.size[0], err));
        GT_TRY(explore(s, goal, &has_moved, err));
    }
    if (has_moved)
        return count_iteration(m);
    const bool is_zero = loss <= GT_LOST_IN_NOISE * survey.noise;
    if (survey.culprit < 0 && survey.runaway >= 0)
        GT_TRY(follow_runaway(s, &survey, s->point.loss + margin, err));
    for (int32_t j = 0; j < s->objective->parameters.count && !is_zero; j++)
        if (slot_of(s->objective, j) - s->first_slot == survey.culprit)
            return gt_end_on_plateau(m, j);
    GT_TRY(end_by_gradient(m, survey.is_level, is_zero));
    GT_TRY(gt_judge_cancellation(m, loss, survey.noise, NEGLIGIBLE_ROUNDINGS * epsilon, err));
    GT_TRY(gt_lbfgs_review(m, margin, is_zero, &has_moved, err));
    if (has_moved)
        GT_TRY(restart(m, err));
    return has_moved ? count_iteration(m) : GT_OK;
}

static gt_status iterate(gt_minimizer *m, gt_error *err) {
    gt_lbfgs_state *s = m->state;
    if (!isfinite(s->point.steepness))
        return GT_END(m, false, "the gradient is not finite");
    bool has_moved = false;
    if (s->point.steepness >= tolerance_of(m) * fabs(s->point.loss))
        GT_TRY(gt_lbfgs_step(s, &has_moved, err));
    return has_moved ? count_iteration(m) : consider_ending(m, err);
}

const gt_method_calls gt_lbfgs = {open_state, close_state, restart, iterate, deliver, NULL};

#include "runtime/train.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "compile/layout/dynamic_tables.h"
#include "graph/dots.h"
#include "runtime/divergence.h"
#include "runtime/growth/follow.h"
#include "runtime/growth/rounds.h"
#include "runtime/own_settings.h"
#include "runtime/snapshot.h"
#include "runtime/stream.h"

/* Irregular wiring, and the sizes of a model that is pruned again and again, are likely to change. A program
 * has to last this long before it is worth kernels with those built in. Both kinds give the same bits. Even
 * before that, changing a layer's size to or from 1 or 2 compiles, as does any size of a fused bf16 MLP. */
enum { SPECIALISING_STEPS = 100000 };

/* A program that is run in short calls starts to compile its own kernels by the first count of steps. They
 * round differently, so they take over after the second count, however long the compiler took. */
enum { PROMISING_STEPS = 1000, LONG_STEPS = 8000 };

int32_t gt_rows_of_step(const gt_training *t, int32_t i) {
    return (int32_t)GT_MIN(t->batch_size, t->data->rows - (int64_t)(t->first_step + i) * t->batch_size);
}

gt_step gt_describe_step(const gt_training *t, int32_t i) {
    gt_update_origin origin = gt_origin_of_updates(&t->optimizer, t->moments);
    return (gt_step){
        .number = i + 1,
        .first_row = (t->first_step + i) * t->batch_size,
        .shuffled_rows = t->shuffles ? t->data->rows : 0,
        .shuffle_key = (unsigned)gt_mix(t->key, 0),
        .random_key = (unsigned)gt_mix(t->key, (uint64_t)t->first_step + (uint64_t)i + 1),
        .row_weight = 1.0 / gt_rows_of_step(t, i),
        .update = gt_optimizer_update(&origin, i, t->factors ? t->factors[i] : 1),
    };
}

gt_status gt_model_rewind(gt_model *model, gt_error *err) {
    model->usage = model->saved_usage;
    return gt_snapshot_restore(&model->saved, model, err);
}

/* The full batches in one run, or in one for each chunk, and a short last one in another. */
static gt_status run_steps(gt_model *model, const gt_training *t, gt_compiled *compiled, gt_run *run,
                           int32_t chunk_steps, gt_error *err) {
    gt_step *steps = gt_allocate((size_t)t->step_count, sizeof *steps, err);
    if (!steps)
        return GT_ENOMEM;
    for (int32_t i = 0; i < t->step_count; i++)
        steps[i] = gt_describe_step(t, i);
    gt_model_note_training(model, compiled);
    gt_status status = GT_OK;
    for (int32_t first = 0; status == GT_OK && first < t->step_count; first += run->step_count) {
        run->rows = gt_rows_of_step(t, first);
        run->steps = steps + first;
        run->step_count = t->step_count - first - (gt_rows_of_step(t, t->step_count - 1) != run->rows);
        if (chunk_steps > 0) {
            run->step_count = GT_MIN(run->step_count, chunk_steps);
            status = gt_stream_chunk(model, t->data, steps + first, run->step_count, run->rows, err);
        }
        if (status == GT_OK)
            status = gt_model_run(model, compiled, run, err);
        if (status == GT_ENOMEM && first > 0) /* another try would repeat the steps before */
            status = GT_EDIVERGED;
    }
    free(steps);
    return status;
}

static gt_status explain_failed_update(gt_model *model, gt_error *err) {
    const gt_graph *g = &model->graph;
    GT_TRY(gt_model_pull(model, err));
    gt_node node = 0;
    while (node < g->count - 1 && !(gt_is_parameter(g, node) && !isfinite(gt_const_value(g, node))))
        node++;
    return GT_FAIL(
        err, GT_EDIVERGED,
        "an update left node %lld (a parameter) not finite, since its gradient was not finite or too large",
        gt_shown_id(g, node));
}

/* Data of a single batch gains nothing from a stream. */
gt_status gt_bring_rows(gt_model *model, const gt_training *t, int32_t rows, gt_run *run,
                        int32_t *chunk_steps, gt_error *err) {
    *chunk_steps = 0;
    if (model->settings.device->is_host || t->batch_size == t->data->rows ||
        !gt_can_shuffle_into_chunks(t->data))
        return gt_model_stage(model, t->data, run, err);
    GT_TRY(gt_steps_in_chunk(t->data, rows, chunk_steps, err));
    return gt_begin_stream(model, t->data, *chunk_steps * rows, run, err);
}

/* After a program that ended long before its plan, by an edit or an early stop, only steps taken count. */
static gt_specialisation count_steps(gt_model *model, gt_compiled *compiled, const gt_training *t) {
    double steps = (double)compiled->steps + (model->has_unmet_plan ? 0 : t->steps_to_come);
    compiled->is_specialised |= steps >= SPECIALISING_STEPS && !gt_has_dynamic_sums(compiled->program);
    compiled->steps += t->step_count;
    if (compiled->is_specialised)
        model->has_unmet_plan = compiled->steps < SPECIALISING_STEPS;
    return compiled->is_specialised        ? GT_FULLY_SPECIALISED
           : compiled->follows_pruned_form ? GT_UNSPECIALISED
                                           : GT_SIZES_SPECIALISED;
}

/* Goes by the count at the start of the epoch, so that how that is cut into calls changes no bit. Ranks go by
 * the plan alone: one that takes over another's graph loses its counts, and all must round alike. */
static void judge_length(gt_model *model, const gt_compiled *compiled, const gt_training *t, gt_run *run) {
    gt_usage_follow(&model->usage, gt_wiring_revision(&model->graph));
    if (t->saves)
        model->saved_usage = model->usage;
    gt_usage_select(&model->usage, gt_mix(compiled->key, (uint64_t)t->batch_size));
    int64_t taken = t->world ? 0 : model->usage.at[0].steps - t->first_step;
    run->is_long = t->is_long || taken >= LONG_STEPS;
    run->may_be_long = !run->is_long && !t->world;
    run->will_be_long = run->may_be_long && taken >= PROMISING_STEPS;
}

gt_goal gt_goal_of_steps(const gt_model *model, const gt_training *t) {
    gt_goal goal = gt_goal_for(GT_TRAIN, t->loss, t->data);
    goal.groups = t->optimizer.groups;
    goal.has_few_rows = t->batch_size <= model->settings.device->costs->few_rows;
    goal.is_exact = model->trains_exactly;
    if (t->is_dynamic && model->dynamic.count > 0 && gt_describes(&model->dynamic, &model->graph) &&
        goal.term_count == 0 && model->settings.engine == GT_LIFTED)
        goal.dynamic = &model->dynamic;
    return goal;
}

/* Whether the last round on the device has left all that these steps need. */
static bool needs_only_device(const gt_compiled *compiled, const gt_training *t) {
    return compiled->edges.moments == t->moments->id && !gt_is_grouped(&t->optimizer) && !t->world &&
           (t->moments->has_own_settings || !gt_is_staggered(t->moments));
}

gt_status gt_begin_steps(gt_model *model, const gt_training *t, int32_t rows, gt_compiled **out, gt_run *run,
                         int32_t *chunk_steps, gt_error *err) {
    const gt_goal goal = gt_goal_of_steps(model, t);
    GT_TRY(gt_model_compile(model, &goal, out, err));
    gt_compiled *compiled = *out;
    GT_TRY(gt_check_batches(compiled->program, t->data->rows, t->batch_size, err));
    if (model->ahead && !needs_only_device(compiled, t))
        GT_TRY(gt_follow_device(model, err));
    GT_TRY(gt_moments_reserve(model, t->moments, &t->optimizer, compiled, err));
    GT_TRY(gt_model_begin_run(model, compiled, rows, t->first_step > 0 ? &model->epoch : NULL, run, err));
    GT_TRY(gt_bring_rows(model, t, rows, run, chunk_steps, err));
    GT_TRY(gt_bring_edges(model, compiled, t->batch_size, run, err));
    run->usual_rows = t->batch_size;
    judge_length(model, compiled, t, run);
    run->specialisation = count_steps(model, compiled, t);
    run->first_moments = t->moments->first;
    run->second_moments = t->moments->second;
    run->own_settings = t->moments->own_settings;
    run->spans = t->moments->spans;
    run->span_count = t->moments->span_count;
    model->trained_inexactly = compiled->program->has_padding;
    for (int32_t i = 0; !goal.is_exact && i < goal.term_count; i++)
        model->trained_inexactly |= goal.terms[i].has_zero_weights;
    if (!t->saves && !model->trained_inexactly)
        return GT_OK;
    return gt_snapshot_take(t->saves ? &model->saved : &model->before_call, model, compiled, &t->optimizer,
                            t->moments, err);
}

/* No update follows a failed step, so where both failed, the update came first and is the cause. */
gt_status gt_count_steps(gt_model *model, const gt_training *t, gt_error *err) {
    if (model->epoch.failed_step) {
        int32_t done = model->epoch.failed_step - 1;
        gt_failed_step failed = {t->data,
                                 t->loss,
                                 gt_describe_step(t, done),
                                 gt_rows_of_step(t, done),
                                 true,
                                 model->epoch.bad_index_step == model->epoch.failed_step};
        t->moments->steps += done;
        return model->epoch.update_failed ? explain_failed_update(model, err)
                                          : gt_explain_failure(model, &failed, err);
    }
    t->moments->steps += t->step_count;
    return model->epoch.update_failed ? explain_failed_update(model, err) : GT_OK;
}

gt_status gt_end_steps(gt_model *model, const gt_training *t, double *loss_total, gt_error *err) {
    GT_TRY(gt_model_read_report(model, &model->epoch, loss_total, err));
    GT_TRY(gt_count_steps(model, t, err));
    model->usage.at[0].steps += t->step_count;
    return GT_OK;
}

gt_status gt_train_alone(gt_model *model, const gt_training *t, double *loss_total, gt_error *err) {
    gt_compiled *compiled;
    gt_run run;
    int32_t chunk_steps;
    GT_TRY(gt_begin_steps(model, t, gt_rows_of_step(t, 0), &compiled, &run, &chunk_steps, err));
    GT_TRY(run_steps(model, t, compiled, &run, chunk_steps, err));
    return gt_end_steps(model, t, loss_total, err);
}

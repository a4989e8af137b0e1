#include "train/train.h"

#include <math.h>
#include <stdlib.h>

#include "base/random.h"
#include "train/by_slot.h"
#include "train/stream.h"

/* Irregular wiring, and the sizes of a model that is pruned again and again, are likely to change. A program
 * has to last this long before it is worth kernels with those built in. Both kinds give the same bits. */
enum { SETTLED_STEPS = 100000 };

int32_t gt_rows_of_step(const gt_training *t, int32_t i) {
    return (int32_t)GT_MIN(t->batch_size, t->data->rows - (int64_t)(t->first_step + i) * t->batch_size);
}

gt_step gt_describe_step(const gt_training *t, int32_t i) {
    return (gt_step){
        .number = i + 1,
        .first_row = (t->first_step + i) * t->batch_size,
        .shuffled_rows = t->shuffles ? t->data->rows : 0,
        .shuffle_key = (unsigned)gt_mix(t->key, 0),
        .random_key = (unsigned)gt_mix(t->key, (uint64_t)t->first_step + (uint64_t)i + 1),
        .row_weight = 1 / (float)gt_rows_of_step(t, i),
        .update =
            gt_optimizer_update(&t->optimizer, t->moments->steps + i + 1, t->factors ? t->factors[i] : 1),
    };
}

static gt_status save(gt_model *model, const gt_compiled *compiled, const gt_moments *moments,
                      gt_error *err) {
    size_t bytes = (size_t)compiled->program->parameter_count * sizeof(float);
    const gt_buffer *parts[] = {&compiled->uniforms, &moments->first, &moments->second};
    GT_TRY(gt_buffer_reserve(&model->saved.buffer, model->settings.device, GT_LENGTH(parts) * bytes, err));
    for (size_t i = 0; i < GT_LENGTH(parts); i++)
        GT_TRY(gt_buffer_copy(&model->saved.buffer, i * bytes, parts[i], 0, bytes, err));
    gt_homes_assign(&model->saved.homes, compiled->program->homes);
    model->saved.count = compiled->program->parameter_count;
    model->saved.steps = moments->steps;
    model->saved.moments_id = moments->id;
    return GT_OK;
}

gt_status gt_model_rewind(gt_model *model, gt_error *err) {
    const gt_buffer *saved = &model->saved.buffer;
    size_t bytes = (size_t)model->saved.count * sizeof(float);
    if (!saved->device)
        return GT_OK;
    GT_TRY(gt_model_pull(model, err));
    gt_moments *moments = gt_moments_find(model, model->saved.moments_id);
    if (moments)
        GT_TRY(gt_moments_rehouse(moments, model->saved.homes, err));
    GT_TRY(gt_read_by_slot(saved, model->saved.homes, model->saved.count, model->graph.values, err));
    gt_model_touch(model);
    if (!moments)
        return GT_OK;
    moments->steps = model->saved.steps;
    GT_TRY(gt_buffer_copy(&moments->first, 0, saved, bytes, bytes, err));
    return gt_buffer_copy(&moments->second, 0, saved, 2 * bytes, bytes, err);
}

/* The full batches in one run, or in one for each chunk, and a short last one in another. */
static gt_status run_steps(gt_model *model, const gt_training *t, gt_compiled *compiled, gt_run *run,
                           int32_t chunk_steps, gt_error *err) {
    gt_step *steps = gt_allocate((size_t)t->step_count, sizeof *steps, err);
    if (!steps)
        return GT_ENOMEM;
    for (int32_t i = 0; i < t->step_count; i++)
        steps[i] = gt_describe_step(t, i);
    model->newest = compiled;
    compiled->values_version = ++model->values_version;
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
    while (node < g->count - 1 &&
           !(gt_is_trainable(g, node) && !isfinite(g->values[gt_leaf_number(g, node)])))
        node++;
    return GT_FAIL(
        err, GT_EDIVERGED,
        "an update left node %d (a parameter) not finite, since its gradient was not finite or too large",
        node + 1);
}

/* Data of a single batch gains nothing from a stream. */
static gt_status bring_data(gt_model *model, const gt_training *t, int32_t rows, gt_run *run,
                            int32_t *chunk_steps, gt_error *err) {
    *chunk_steps = 0;
    if (model->settings.device->is_host || t->batch_size == t->data->rows ||
        !gt_can_shuffle_into_chunks(t->data))
        return gt_model_stage(model, t->data, run, err);
    GT_TRY(gt_steps_in_chunk(t->data, rows, chunk_steps, err));
    return gt_begin_stream(model, t->data, *chunk_steps * rows, run, err);
}

/* After a program that ended long before its plan, by an edit or an early stop, only steps taken count. */
static gt_outlook count_steps(gt_model *model, gt_compiled *compiled, const gt_training *t) {
    double steps = (double)compiled->steps + (model->has_unmet_plan ? 0 : t->steps_to_come);
    compiled->is_settled |= steps >= SETTLED_STEPS;
    compiled->steps += t->step_count;
    if (compiled->is_settled)
        model->has_unmet_plan = compiled->steps < SETTLED_STEPS;
    return compiled->is_settled ? GT_SETTLED : compiled->follows_pruned_form ? GT_EXPECTS_EDIT : GT_UNSETTLED;
}

gt_status gt_begin_steps(gt_model *model, const gt_training *t, int32_t rows, gt_compiled **out, gt_run *run,
                         int32_t *chunk_steps, gt_error *err) {
    bool has_few_rows = model->settings.device->is_cuda && t->batch_size <= GT_FEW_ROWS;
    GT_TRY(gt_model_compile(model, GT_TRAIN, t->loss, t->data->y_columns, has_few_rows, out, err));
    gt_compiled *compiled = *out;
    if (model->newest && model->newest != compiled) /* it may hold slots that this program lacks */
        GT_TRY(gt_model_pull(model, err));
    GT_TRY(gt_moments_reserve(t->moments, model->settings.device, compiled->program, err));
    GT_TRY(gt_model_begin_run(model, compiled, rows, t->first_step > 0 ? &model->epoch : NULL, run, err));
    GT_TRY(bring_data(model, t, rows, run, chunk_steps, err));
    run->usual_rows = t->batch_size;
    run->is_long = t->is_long;
    run->outlook = count_steps(model, compiled, t);
    run->first_moments = t->moments->first;
    run->second_moments = t->moments->second;
    return t->saves ? save(model, compiled, t->moments, err) : GT_OK;
}

gt_status gt_end_steps(gt_model *model, const gt_training *t, double *loss_total, gt_error *err) {
    GT_TRY(gt_model_read_report(model, &model->epoch, loss_total, err));
    if (model->epoch.failed_step) {
        int32_t done = model->epoch.failed_step - 1;
        gt_step failed = gt_describe_step(t, done);
        t->moments->steps += done;
        return gt_explain_divergence(model, t, &failed, gt_rows_of_step(t, done), err);
    }
    t->moments->steps += t->step_count;
    return model->epoch.update_failed ? explain_failed_update(model, err) : GT_OK;
}

gt_status gt_model_train(gt_model *model, const gt_training *t, double *loss_total, gt_error *err) {
    gt_compiled *compiled;
    gt_run run;
    int32_t chunk_steps;
    GT_TRY(gt_begin_steps(model, t, gt_rows_of_step(t, 0), &compiled, &run, &chunk_steps, err));
    GT_TRY(run_steps(model, t, compiled, &run, chunk_steps, err));
    return gt_end_steps(model, t, loss_total, err);
}

#include "runtime/snapshot.h"

#include "runtime/by_slot.h"
#include "runtime/own_settings.h"

/* The graph's values are an older copy on the host, so they can serve if a pull is a plain copy. */
static bool may_use_graph(const gt_model *model, const gt_compiled *compiled) {
    for (const gt_compiled *c = model->cache; c; c = c->next)
        if (c != compiled && c->trained_version > model->pulled_version)
            return false;
    return model->settings.device->is_host && !compiled->program->layout;
}

gt_status gt_snapshot_take(gt_snapshot *snapshot, gt_model *model, const gt_compiled *compiled,
                           const gt_optimizer *optimizer, const gt_moments *moments, gt_error *err) {
    gt_device *device = compiled->parameters.device;
    const int32_t count = gt_used_offsets(compiled->program->layout, compiled->program->parameter_count);
    const size_t bytes = gt_bytes_in(compiled->program, count);
    /* The CPU keeps no moment for that. */
    const bool is_descent =
        optimizer->rule == GT_RULE_SGD && optimizer->momentum == 0 && !gt_is_grouped(optimizer);
    const bool has_first =
                   optimizer->rule != GT_RULE_RMSPROP && !(is_descent && model->settings.device->is_host),
               has_second = optimizer->rule == GT_RULE_RMSPROP || optimizer->rule == GT_RULE_ADAM;
    gt_snapshot_clear(snapshot);
    GT_TRY(gt_buffer_reserve(&snapshot->buffer, device, (size_t)(1 + has_first + has_second) * bytes, err));
    const bool is_in_graph = snapshot == &model->saved && may_use_graph(model, compiled);
    GT_TRY(is_in_graph ? gt_model_pull(model, err)
                       : gt_buffer_copy(&snapshot->buffer, 0, &compiled->parameters, 0, bytes, err));
    if (has_first)
        GT_TRY(gt_buffer_copy(&snapshot->buffer, bytes, &moments->first, 0, bytes, err));
    if (has_second)
        GT_TRY(gt_buffer_copy(&snapshot->buffer, (size_t)(1 + has_first) * bytes, &moments->second, 0, bytes,
                              err));
    snapshot->is_taken = true;
    snapshot->is_in_graph = is_in_graph;
    snapshot->has_first = has_first;
    snapshot->has_second = has_second;
    gt_layout_assign(&snapshot->layout, compiled->program->layout);
    gt_step_counts_assign(&snapshot->counts, moments->counts);
    snapshot->count = count;
    snapshot->steps = moments->steps;
    snapshot->moments_id = moments->id;
    return GT_OK;
}

gt_status gt_snapshot_restore(const gt_snapshot *snapshot, gt_model *model, gt_error *err) {
    const gt_buffer *saved = &snapshot->buffer;
    const size_t bytes = gt_bytes_of(model->graph.dtype, snapshot->count);
    const bool is_in_graph = snapshot->is_in_graph;
    if (!snapshot->is_taken)
        return GT_OK;
    if (!is_in_graph)
        GT_TRY(gt_model_pull(model, err));
    gt_moments *moments = gt_moments_find(model, snapshot->moments_id);
    if (moments)
        GT_TRY(gt_moments_lay_out(moments, snapshot->layout, &model->graph, err));
    if (!is_in_graph)
        GT_TRY(gt_read_used_slots(saved, snapshot->layout, model->graph.dtype, snapshot->count,
                                  model->graph.values, err));
    gt_model_touch(model);
    if (!moments)
        return GT_OK;
    moments->steps = snapshot->steps;
    gt_moments_set_counts(moments, snapshot->counts);
    if (snapshot->has_first)
        GT_TRY(gt_buffer_copy(&moments->first, 0, saved, bytes, bytes, err));
    return snapshot->has_second ? gt_buffer_copy(&moments->second, 0, saved,
                                                 (size_t)(1 + snapshot->has_first) * bytes, bytes, err)
                                : GT_OK;
}

#include "runtime/snapshot.h"

#include "runtime/by_slot.h"
#include "runtime/optimizer.h"

gt_status gt_snapshot_take(gt_snapshot *snapshot, const gt_compiled *compiled, const gt_moments *moments,
                           gt_error *err) {
    int32_t count = gt_used_offsets(compiled->program->layout, compiled->program->parameter_count);
    size_t bytes = gt_bytes_in(compiled->program, count);
    const gt_buffer *parts[] = {&compiled->parameters, &moments->first, &moments->second};
    GT_TRY(gt_buffer_reserve(&snapshot->buffer, compiled->parameters.device, GT_LENGTH(parts) * bytes, err));
    for (size_t i = 0; i < GT_LENGTH(parts); i++)
        GT_TRY(gt_buffer_copy(&snapshot->buffer, i * bytes, parts[i], 0, bytes, err));
    gt_layout_assign(&snapshot->layout, compiled->program->layout);
    gt_step_counts_assign(&snapshot->counts, moments->counts);
    snapshot->count = count;
    snapshot->steps = moments->steps;
    snapshot->moments_id = moments->id;
    return GT_OK;
}

gt_status gt_snapshot_restore(const gt_snapshot *snapshot, gt_model *model, gt_error *err) {
    const gt_buffer *saved = &snapshot->buffer;
    size_t bytes = gt_bytes_of(model->graph.dtype, snapshot->count);
    if (!saved->device)
        return GT_OK;
    GT_TRY(gt_model_pull(model, err));
    gt_moments *moments = gt_moments_find(model, snapshot->moments_id);
    if (moments)
        GT_TRY(gt_moments_lay_out(moments, snapshot->layout, &model->graph, err));
    GT_TRY(gt_read_used_slots(saved, snapshot->layout, model->graph.dtype, snapshot->count,
                              model->graph.values, err));
    gt_model_touch(model);
    if (!moments)
        return GT_OK;
    moments->steps = snapshot->steps;
    gt_moments_set_counts(moments, snapshot->counts);
    GT_TRY(gt_buffer_copy(&moments->first, 0, saved, bytes, bytes, err));
    return gt_buffer_copy(&moments->second, 0, saved, 2 * bytes, bytes, err);
}

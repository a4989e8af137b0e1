/* Applies a round's moves to the graph, the optimizers' state and the training program. */
#include <stdlib.h>

#include "backend/scatter.h"
#include "compile/layout/dynamic_tables.h"
#include "runtime/growth/rounds.h"
#include "runtime/planning.h"

typedef struct {
    gt_model *model;
    gt_compiled *compiled;
    const gt_loss *loss;
    const gt_move *moves;
    gt_ints slots;   /* that move */
    int32_t *places; /* room for as many */
    bool has_moved;
} moving;

/* A buffer of state may end before a slot, which then counts as 0. */
static gt_status clear_slots(const moving *job, const gt_buffer *buffer, const gt_parameter_layout *layout,
                             gt_dtype dtype, gt_error *err) {
    const int64_t end = (int64_t)(buffer->bytes / gt_element_bytes(dtype));
    gt_elements elements = {job->places, 0, gt_element_bytes(dtype)};
    for (const int32_t *slot = job->slots.at; slot < job->slots.at + job->slots.count; slot++) {
        int32_t offset =
            layout && *slot < layout->slot_count ? layout->offsets[*slot] : gt_offsets_for(layout, *slot);
        job->places[elements.count] = offset;
        elements.count += offset >= 0 && offset < end;
    }
    return elements.count > 0 ? gt_buffer_fill(buffer, elements, false, &job->compiled->scratch.elements, err)
                              : GT_OK;
}

/* Where a weight goes to another cell of a matrix, it finds zeros there. */
static gt_status clear_weights(const moving *job, gt_error *err) {
    gt_model *model = job->model;
    const gt_program *p = job->compiled->program;
    for (gt_moments *moments = model->moments; moments; moments = moments->next) {
        if (moments->parked)
            GT_TRY(gt_moments_lay_out(moments, moments->layout, &model->graph, err));
        GT_TRY(clear_slots(job, &moments->first, moments->layout, moments->dtype, err));
        GT_TRY(clear_slots(job, &moments->second, moments->layout, moments->dtype, err));
        moments->has_own_settings = false;
    }
    for (const int32_t *slot = job->slots.at; slot < job->slots.at + job->slots.count; slot++)
        if (*slot < model->gradient_count)
            model->gradients[*slot] = 0;
    gt_model_note_training(model, job->compiled);
    return clear_slots(job, &job->compiled->parameters, p->layout, p->dtype, err);
}

static gt_status restart_counts(gt_arena *arena, const moving *job, gt_error *err) {
    const gt_program *p = job->compiled->program;
    uint32_t *moved = GT_TAKE(arena, uint32_t, p->trained_slots.count);
    for (const int32_t *slot = job->slots.at; slot < job->slots.at + job->slots.count; slot++)
        moved[(uint32_t)*slot / 32] |= 1U << (uint32_t)*slot % 32;
    const gt_restart restart = {moved, job->compiled->removed_slots, &p->trained_slots, p->trained_hash};
    for (gt_moments *moments = job->model->moments; moments; moments = moments->next)
        if (moments->counts)
            GT_TRY(gt_step_counts_restart(&moments->counts, moments->steps, &restart, err));
    return GT_OK;
}

/* A schedule lays out the tables of sparse sums in its own way, so those need a new one. */
static gt_status reload(gt_device *device, gt_compiled *c, gt_error *err) {
    const gt_program *p = c->program;
    gt_executable **all[] = {&c->executable, &c->gradients.executable, &c->update.executable,
                             &c->probe.executable};
    const bool keeps_schedules = device->calls->reload_set && !gt_has_dynamic_sums(p);
    for (size_t i = 0; i < GT_LENGTH(all); i++)
        if (*all[i] && keeps_schedules) {
            GT_TRY(device->calls->reload_set(*all[i], gt_update_mask(p), p->parameter_count, err));
        } else if (*all[i]) {
            device->calls->unload(*all[i]);
            *all[i] = NULL;
        }
    return c->executable ? GT_OK : device->calls->load(device, p, &c->executable, err);
}

static gt_status move(gt_arena *arena, void *context, gt_error *err) {
    moving *job = context;
    gt_model *model = job->model;
    gt_dynamic *d = &model->dynamic;
    if (!gt_prepare_moves(d, job->moves))
        return GT_FAIL(err, GT_EINVAL, "these are not edges that the layers can drop and grow");
    for (int32_t i = 0; i < d->count; i++) {
        GT_RESERVE(arena, job->slots, job->moves[i].count);
        for (int32_t k = 0; k < job->moves[i].count; k++)
            job->slots.at[job->slots.count++] = d->layers[i].links[job->moves[i].dropped[k]].slot;
    }
    if (job->slots.count == 0)
        return GT_OK;
    job->places = GT_TAKE(arena, int32_t, job->slots.count);
    GT_TRY(gt_model_keep_only(model, job->compiled, err));
    GT_TRY(clear_weights(job, err));
    job->has_moved = true;
    gt_move_edges(&model->graph, d, job->moves);
    gt_place_edges(job->compiled->program, d);
    gt_train_what_is_reached(arena, &model->graph, d, job->loss, job->compiled->program);
    GT_TRY(restart_counts(arena, job, err));
    return reload(model->settings.device, job->compiled, err);
}

gt_status gt_model_move(gt_model *model, gt_compiled *compiled, const gt_loss *loss, const gt_move *moves,
                        gt_error *err) {
    moving job = {model, compiled, loss, .moves = moves};
    gt_status status = gt_with_arena(move, &job, err);
    if (status == GT_OK) /* otherwise a program that is half done goes, once its values are safe */
        model->cache_revision = gt_wiring_revision(&model->graph);
    if (!job.has_moved)
        return status;
    return status == GT_ENOMEM ? GT_EDEVICE : status; /* another try would move the edges again */
}

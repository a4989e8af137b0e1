#include "runtime/growth/follow.h"

#include "backend/scatter.h"
#include "compile/layout/dynamic_tables.h"
#include "runtime/optimizer.h"

/* A buffer of state may end before a slot, which then counts as 0. */
gt_status gt_clear_moved_slots(gt_arena *arena, const gt_moved_slots *moved, const gt_buffer *buffer,
                               const gt_parameter_layout *layout, gt_dtype dtype, gt_error *err) {
    const int64_t end = (int64_t)(buffer->bytes / gt_element_bytes(dtype));
    int32_t *places = GT_TAKE(arena, int32_t, moved->slots.count);
    gt_elements elements = {places, 0, gt_element_bytes(dtype)};
    for (const int32_t *slot = moved->slots.at; slot < moved->slots.at + moved->slots.count; slot++) {
        int32_t offset =
            layout && *slot < layout->slot_count ? layout->offsets[*slot] : gt_offsets_for(layout, *slot);
        places[elements.count] = offset;
        elements.count += offset >= 0 && offset < end;
    }
    if (elements.count > 0)
        GT_TRY(gt_buffer_fill(buffer, elements, false, &moved->compiled->scratch, err));
    gt_arena_drop(arena, places);
    return GT_OK;
}

gt_status gt_clear_moved_state(gt_arena *arena, const gt_moved_slots *moved, gt_error *err) {
    gt_model *model = moved->model;
    for (gt_moments *moments = model->moments; moments; moments = moments->next) {
        moments->has_own_settings = false;
        if (moments == moved->spared)
            continue;
        if (moments->parked)
            GT_TRY(gt_moments_lay_out(moments, moments->layout, &model->graph, err));
        GT_TRY(gt_clear_moved_slots(arena, moved, &moments->first, moments->layout, moments->dtype, err));
        GT_TRY(gt_clear_moved_slots(arena, moved, &moments->second, moments->layout, moments->dtype, err));
    }
    for (const int32_t *slot = moved->slots.at; slot < moved->slots.at + moved->slots.count; slot++)
        if (*slot < model->gradient_count)
            model->gradients[*slot] = 0;
    return GT_OK;
}

gt_status gt_restart_moved_slots(gt_arena *arena, const gt_moved_slots *moved, gt_error *err) {
    const gt_program *p = moved->compiled->program;
    uint32_t *set = GT_TAKE(arena, uint32_t, p->trained_slots.count);
    for (const int32_t *slot = moved->slots.at; slot < moved->slots.at + moved->slots.count; slot++)
        set[(uint32_t)*slot / 32] |= 1U << (uint32_t)*slot % 32;
    const gt_restart restart = {set, moved->compiled->removed_slots, &p->trained_slots, p->trained_hash};
    for (gt_moments *moments = moved->model->moments; moments; moments = moments->next)
        if (moments->counts && moments != moved->spared)
            GT_TRY(gt_step_counts_restart(&moments->counts, moments->steps, &restart, err));
    return GT_OK;
}

/* The probe has no update. */
gt_status gt_reload_mask(const gt_compiled *c, const gt_buffer *from, size_t offset, gt_error *err) {
    gt_executable *all[] = {c->executable, c->gradients.executable, c->update.executable};
    for (size_t i = 0; i < GT_LENGTH(all); i++)
        if (all[i])
            GT_TRY(c->parameters.device->calls->reload_set(all[i], gt_update_mask(c->program),
                                                           c->program->parameter_count, from, offset, err));
    return GT_OK;
}

gt_status gt_reload_program(gt_compiled *c, gt_error *err) {
    gt_device *device = c->parameters.device;
    gt_executable **all[] = {&c->executable, &c->gradients.executable, &c->update.executable,
                             &c->probe.executable};
    for (size_t i = 0; i < GT_LENGTH(all); i++) {
        if (*all[i])
            device->calls->unload(*all[i]);
        *all[i] = NULL;
    }
    GT_TRY(device->calls->load(device, c->program, &c->executable, err));
    c->edges.has_old_tables = false;
    return GT_OK;
}

/* After a failure the program is half done, and goes once its values are safe. Another try would move the
 * edges again. */
gt_status gt_end_moves(gt_model *model, gt_status status) {
    model->cache_revision = status == GT_OK ? gt_wiring_revision(&model->graph) : -1;
    return status == GT_ENOMEM ? GT_EDEVICE : status;
}

/* The snapshots that share the outline of the counts get the whole of them too. */
static gt_status take_counts(gt_model *model, gt_moments *moments, const int32_t *steps, gt_error *err) {
    const gt_compiled *c = model->ahead;
    gt_step_counts *counts = NULL;
    GT_TRY(gt_step_counts_new(c->edges.steps, steps, c->edges.header.slot_count, &counts, err));
    const gt_status status = gt_step_counts_follow(&counts, c->edges.steps, &c->program->trained_slots,
                                                   c->program->trained_hash, c->removed_slots, err);
    gt_step_counts **owners[] = {&model->saved.counts, &model->before_call.counts, &moments->counts};
    for (size_t i = 0; status == GT_OK && i < GT_LENGTH(owners); i++)
        if (*owners[i] == moments->counts)
            gt_step_counts_assign(owners[i], counts);
    gt_step_counts_assign(&counts, NULL);
    return status;
}

static gt_status follow(gt_arena *arena, void *context, gt_error *err) {
    gt_model *model = context;
    gt_compiled *c = model->ahead;
    const gt_round_header *h = &c->edges.header;
    gt_listed_edge *list = GT_TAKE(arena, gt_listed_edge, h->edge_count);
    const size_t slots = (size_t)h->slot_count;
    int32_t *moves = GT_TAKE(arena, int32_t, 3 * slots), *steps = moves + slots, *trains = steps + slots;
    GT_TRY(gt_buffer_read(&c->edges.list, 0, list, (size_t)h->edge_count * sizeof *list, err));
    GT_TRY(gt_buffer_read(&c->edges.state, (size_t)h->moves * sizeof *moves, moves, 3 * slots * sizeof *moves,
                          err));
    gt_moments *moments = gt_moments_find(model, c->edges.moments);
    gt_moved_slots moved = {model, c, .spared = moments};
    uint32_t *trained = GT_TAKE(arena, uint32_t, h->slot_count / 32 + 1);
    for (int32_t slot = 0; slot < h->slot_count; slot++) {
        if (moves[slot] > 0)
            GT_PUSH(arena, moved.slots, slot);
        trained[slot / 32] |= (uint32_t)trains[slot] << slot % 32;
    }
    GT_TRY(gt_clear_moved_state(arena, &moved, err));
    if (!gt_adopt_edges(arena, &model->graph, &model->dynamic, list, moves))
        return GT_FAIL(err, GT_EDEVICE, "%s has given back other edges than the layers can have",
                       c->parameters.device->name);
    gt_place_edges(c->program, &model->dynamic);
    gt_train_only(c->program, trained);
    GT_TRY(gt_restart_moved_slots(arena, &moved, err));
    if (moments && moments->counts)
        GT_TRY(take_counts(model, moments, steps, err));
    gt_count_moves(&model->graph, &model->dynamic, moves);
    model->ahead = NULL;
    return GT_OK;
}

gt_status gt_follow_device(gt_model *model, gt_error *err) {
    return model->ahead ? gt_with_arena(follow, model, err) : GT_OK;
}

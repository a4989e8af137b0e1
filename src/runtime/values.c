#include "runtime/values.h"

#include "runtime/by_slot.h"
#include "runtime/growth/follow.h"

/* The programs that have trained since a version, the newest first. Gives how many they are. */
static int list_trainers(const gt_model *model, int64_t since, const gt_compiled *trainers[GT_MOST_COPIES]) {
    int count = 0;
    for (const gt_compiled *c = model->cache; c; c = c->next) {
        if (c->trained_version <= since)
            continue;
        int place = count++;
        for (; place > 0 && trainers[place - 1]->trained_version < c->trained_version; place--)
            trainers[place] = trainers[place - 1];
        trainers[place] = c;
    }
    return count;
}

gt_status gt_model_pull(gt_model *model, gt_error *err) {
    const gt_compiled *trainers[GT_MOST_COPIES];
    GT_TRY(gt_follow_device(model, err));
    const int count = list_trainers(model, model->pulled_version, trainers);
    gt_snapshot *saved = &model->saved;
    if (count > 0 && saved->is_in_graph) {
        GT_TRY(gt_buffer_write(&saved->buffer, 0, model->graph.values,
                               gt_bytes_of(model->graph.dtype, saved->count), err));
        saved->is_in_graph = false;
    }
    for (int i = count - 1; i >= 0; i--) {
        const gt_program *p = trainers[i]->program;
        GT_TRY(gt_read_used_slots(&trainers[i]->parameters, p->layout, p->dtype, p->parameter_count,
                                  model->graph.values, err));
    }
    model->pulled_version = model->values_version;
    return GT_OK;
}

void gt_model_touch(gt_model *model) {
    model->touched_version = model->pulled_version = ++model->values_version;
}

static bool must_load(const gt_model *model, const gt_compiled *c) {
    return c->values_version < model->touched_version;
}

/* A program that must load all of its values may still be a source of others'. */
gt_status gt_model_touch_constants(gt_model *model, int32_t first, int32_t end, gt_error *err) {
    model->values_version++;
    for (const gt_compiled *c = model->cache; c; c = c->next)
        if (!must_load(model, c) || c->trained_version > model->touched_version)
            GT_TRY(gt_write_slots(&c->parameters, c->program->layout, c->program->dtype, first,
                                  GT_MIN(end, gt_placement_of(c).slot_count), model->graph.values, err));
    return GT_OK;
}

void gt_model_note_training(gt_model *model, gt_compiled *compiled) {
    for (gt_compiled *c = model->cache; c; c = c->next)
        if (c->program->layout == compiled->program->layout &&
            c->program->parameter_count <= compiled->program->parameter_count)
            c->trained_version = 0;
    compiled->values_version = compiled->trained_version = ++model->values_version;
}

/* Comparing layouts pays only for a program that comes back. */
static gt_status load(gt_model *model, gt_compiled *compiled, gt_error *err) {
    const gt_program *p = compiled->program;
    for (const gt_compiled *c = model->cache; c; c = c->next)
        if (c->trained_version > model->pulled_version && c->program->layout != p->layout)
            GT_TRY(gt_model_pull(model, err));
    GT_TRY(gt_write_by_slot(&compiled->parameters, p->layout, p->dtype, p->parameter_count,
                            model->graph.values, err));
    compiled->values_version = model->pulled_version;
    return GT_OK;
}

static gt_copy copy_of(const gt_compiled *c) {
    return (gt_copy){gt_placement_of(c), {&c->parameters}};
}

gt_status gt_refresh_values(gt_model *model, gt_compiled *compiled, gt_error *err) {
    if (compiled->values_version == model->values_version)
        return GT_OK;
    if (must_load(model, compiled))
        GT_TRY(load(model, compiled, err));
    const gt_compiled *trainers[GT_MOST_COPIES];
    gt_copy target = copy_of(compiled), sources[GT_MOST_COPIES];
    int count = list_trainers(model, compiled->values_version, trainers);
    for (int i = 0; i < count; i++)
        sources[i] = copy_of(trainers[i]);
    if (count > 0)
        GT_TRY(gt_catch_up(&model->moves, &target, 0, sources, count, compiled->program->dtype, err));
    compiled->values_version = model->values_version;
    return GT_OK;
}

gt_status gt_give_up_values(gt_model *model, const gt_compiled *compiled, gt_error *err) {
    if (compiled->trained_version > model->pulled_version)
        GT_TRY(gt_model_pull(model, err));
    for (gt_compiled *c = model->cache; c; c = c->next)
        if (c->values_version < compiled->trained_version)
            c->values_version = -1;
    gt_layout_moves_free(&model->moves);
    return GT_OK;
}

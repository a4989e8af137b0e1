#include "train/optimizer.h"

#include <math.h>
#include <stdlib.h>

#include "train/by_slot.h"

gt_update gt_optimizer_update(const gt_optimizer *o, int64_t step, double factor) {
    double rate = o->rate * factor;
    bool corrects = o->rule == GT_RULE_ADAM;
    return (gt_update){
        .rule = o->rule,
        .rate = (float)(corrects ? rate / (1 - pow(o->momentum, (double)step)) : rate),
        .shrink = (float)(o->decoupled_decay ? 1 - rate * o->weight_decay : 1),
        .decay = (float)(o->decoupled_decay ? 0 : o->weight_decay),
        .momentum = (float)o->momentum,
        .smoothing = (float)o->smoothing,
        .first_gain = (float)(1 - o->momentum),
        .second_gain = (float)(1 - o->smoothing),
        .correction = (float)(corrects ? 1 / sqrt(1 - pow(o->smoothing, (double)step)) : 1),
        .epsilon = (float)o->epsilon,
        .clip_norm = (float)o->clip_norm,
    };
}

gt_status gt_moments_new(gt_model *model, gt_moments **out, gt_error *err) {
    gt_moments *moments = gt_allocate(1, sizeof *moments, err);
    if (!moments)
        return GT_ENOMEM;
    *moments = (gt_moments){.next = model->moments, .id = ++model->moments_made};
    *out = model->moments = moments;
    return GT_OK;
}

gt_moments *gt_moments_find(const gt_model *model, int64_t id) {
    gt_moments *moments = model->moments;
    while (moments && moments->id != id)
        moments = moments->next;
    return moments;
}

void gt_moments_clear(gt_moments *moments) {
    gt_buffer_free(&moments->first);
    gt_buffer_free(&moments->second);
    gt_homes_assign(&moments->homes, NULL);
}

void gt_moments_release(gt_model *model, int64_t id) {
    gt_moments **link = &model->moments;
    while (*link && (*link)->id != id)
        link = &(*link)->next;
    gt_moments *moments = *link;
    if (!moments)
        return;
    *link = moments->next;
    gt_moments_clear(moments);
    free(moments);
}

static gt_status reserve_one(gt_buffer *buffer, gt_device *device, size_t bytes, gt_error *err) {
    if (buffer->device == device && buffer->bytes >= bytes)
        return GT_OK;
    gt_buffer grown;
    GT_TRY(gt_buffer_new(device, GT_MAX(bytes, buffer->bytes), &grown, err));
    gt_status status = gt_buffer_copy(&grown, 0, buffer, 0, buffer->bytes, err);
    gt_buffer_free(status == GT_OK ? buffer : &grown);
    if (status == GT_OK)
        *buffer = grown;
    return status;
}

static gt_status rehouse_one(const gt_buffer *from, const gt_homes *old, const gt_homes *new, gt_buffer *to,
                             gt_error *err) {
    if (!from->device)
        return GT_OK;
    int32_t old_places = (int32_t)(from->bytes / sizeof(float)),
            places = gt_places_for(new, gt_slots_in(old, old_places));
    float *values = gt_allocate((size_t)gt_slots_in(new, places), sizeof *values, err);
    gt_status status = values ? gt_read_by_slot(from, old, old_places, values, err) : GT_ENOMEM;
    if (status == GT_OK)
        status = gt_buffer_new(from->device, (size_t)places * sizeof *values, to, err);
    if (status == GT_OK)
        status = gt_write_by_slot(to, new, places, values, err);
    free(values);
    return status;
}

gt_status gt_moments_rehouse(gt_moments *moments, gt_homes *homes, gt_error *err) {
    if (gt_homes_equal(moments->homes, homes)) {
        gt_homes_assign(&moments->homes, homes);
        return GT_OK;
    }
    gt_moments moved = {0};
    gt_status status = rehouse_one(&moments->first, moments->homes, homes, &moved.first, err);
    if (status == GT_OK)
        status = rehouse_one(&moments->second, moments->homes, homes, &moved.second, err);
    gt_moments_clear(status == GT_OK ? moments : &moved);
    if (status == GT_OK) {
        moments->first = moved.first;
        moments->second = moved.second;
        gt_homes_assign(&moments->homes, homes);
    }
    return status;
}

gt_status gt_moments_reserve(gt_moments *moments, gt_device *device, const gt_program *program,
                             gt_error *err) {
    int32_t count = program->parameter_count;
    GT_TRY(gt_moments_rehouse(moments, program->homes, err));
    GT_TRY(reserve_one(&moments->first, device, (size_t)count * sizeof(float), err));
    return reserve_one(&moments->second, device, (size_t)count * sizeof(float), err);
}

typedef struct {
    gt_model *model;
    const int32_t *new_slots;
    int32_t count;
    gt_buffer *moved; /* two for each state */
} renumbering;

static gt_status move_one(gt_arena *arena, const renumbering *job, const gt_buffer *from, gt_buffer *to,
                          gt_error *err) {
    if (!from->device)
        return GT_OK;
    size_t old_count = GT_MIN(from->bytes / sizeof(float), (size_t)job->model->graph.slot_count);
    float *before = GT_TAKE(arena, float, old_count), *after = GT_TAKE(arena, float, job->count);
    GT_TRY(gt_buffer_read(from, 0, before, old_count * sizeof(float), err));
    for (size_t slot = 0; slot < old_count; slot++)
        if (job->new_slots[slot] >= 0)
            after[job->new_slots[slot]] = before[slot];
    GT_TRY(gt_buffer_new(from->device, (size_t)job->count * sizeof(float), to, err));
    GT_TRY(gt_buffer_write(to, 0, after, to->bytes, err));
    gt_arena_drop(arena, before);
    gt_arena_drop(arena, after);
    return GT_OK;
}

static gt_status move_all(gt_arena *arena, void *context, gt_error *err) {
    const renumbering *job = context;
    gt_buffer *moved = job->moved;
    for (const gt_moments *moments = job->model->moments; moments; moments = moments->next, moved += 2) {
        GT_TRY(move_one(arena, job, &moments->first, &moved[0], err));
        GT_TRY(move_one(arena, job, &moments->second, &moved[1], err));
    }
    moved = job->moved;
    for (gt_moments *moments = job->model->moments; moments; moments = moments->next, moved += 2) {
        gt_buffer old[2] = {moments->first, moments->second};
        moments->first = moved[0];
        moments->second = moved[1];
        moved[0] = old[0];
        moved[1] = old[1];
    }
    return GT_OK;
}

gt_status gt_moments_renumber(gt_model *model, const int32_t *new_slots, int32_t count, gt_error *err) {
    size_t buffers = 0;
    for (gt_moments *moments = model->moments; moments; moments = moments->next, buffers += 2)
        GT_TRY(gt_moments_rehouse(moments, NULL, err));
    renumbering job = {model, new_slots, count, gt_allocate(buffers, sizeof(gt_buffer), err)};
    if (!job.moved)
        return GT_ENOMEM;
    gt_status status = gt_with_arena(move_all, &job, err);
    for (size_t i = 0; i < buffers; i++)
        gt_buffer_free(&job.moved[i]);
    free(job.moved);
    return status;
}

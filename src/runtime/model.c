#include "runtime/model.h"

#include <stdlib.h>
#include <string.h>

#include "backend/gpu/schedule/schedule.h"
#include "graph/dots.h"
#include "runtime/by_slot.h"
#include "runtime/growth/follow.h"
#include "runtime/optimizer.h"
#include "runtime/planning.h"
#include "runtime/values.h"

/* Past this many programs, more are kept only while all of them together are small. */
enum { FEW_PROGRAMS = 6, MOST_PROGRAMS = GT_MOST_COPIES, SMALL_CACHE_BYTES = 32 << 20 };

/* Takes the one that `link` points to out of the cache. */
static void drop_compiled(gt_compiled **link) {
    gt_compiled *compiled = *link;
    gt_executable *loaded[] = {compiled->executable, compiled->gradients.executable,
                               compiled->update.executable, compiled->probe.executable};
    for (size_t i = 0; i < GT_LENGTH(loaded); i++)
        if (loaded[i])
            compiled->parameters.device->calls->unload(loaded[i]);
    gt_program_free(compiled->program);
    gt_buffer *buffers[] = {&compiled->parameters, &compiled->scratch,
                            &compiled->edges.list, &compiled->edges.state,
                            &compiled->edges.work, &compiled->edges.head_starts.table};
    for (size_t i = 0; i < GT_LENGTH(buffers); i++)
        gt_buffer_free(buffers[i]);
    free(compiled->edges.reach);
    free(compiled->removed_slots);
    free(compiled->loss_constants.at);
    gt_kinds_free(&compiled->kinds);
    *link = compiled->next;
    free(compiled);
}

static void drop_programs(gt_model *model) {
    while (model->cache)
        drop_compiled(&model->cache);
    gt_layout_moves_free(&model->moves);
    gt_forward_free(&model->forward);
}

gt_status gt_model_keep_only(gt_model *model, const gt_compiled *compiled, gt_error *err) {
    for (gt_compiled **link = &model->cache; *link;)
        if (*link == compiled) {
            link = &(*link)->next;
        } else {
            GT_TRY(gt_give_up_values(model, *link, err));
            drop_compiled(link);
        }
    gt_layout_moves_free(&model->moves);
    gt_forward_free(&model->forward);
    return GT_OK;
}

static void drop_snapshot(gt_snapshot *snapshot) {
    gt_snapshot_clear(snapshot);
    gt_buffer_free(&snapshot->buffer);
    gt_layout_assign(&snapshot->layout, NULL);
    gt_step_counts_assign(&snapshot->counts, NULL);
}

static void drop_saved(gt_model *model) {
    drop_snapshot(&model->saved);
    drop_snapshot(&model->before_call);
}

static void drop_device_memory(gt_model *model) {
    drop_saved(model);
    drop_programs(model);
    gt_buffer *buffers[] = {&model->values, &model->report, &model->x.buffer, &model->y.buffer,
                            &model->result};
    for (size_t i = 0; i < GT_LENGTH(buffers); i++)
        gt_buffer_free(buffers[i]);
    gt_upload_ring_free(&model->x.ring);
    gt_upload_ring_free(&model->y.ring);
}

void gt_model_free(gt_model *model) {
    drop_device_memory(model);
    while (model->moments)
        gt_moments_release(model, model->moments->id);
    gt_graph_free(&model->graph);
    gt_dynamic_free(&model->dynamic);
    free(model->gradients);
    free(model->watched);
    *model = (gt_model){0};
}

static size_t staging_bytes(const gt_staging_area *area) {
    return area->buffer.bytes + (area->ring ? (1 + GT_RING_BUFFERS) * area->ring->landing.bytes : 0);
}

static size_t share_of(const gt_parameter_layout *layout) {
    return layout ? ((size_t)layout->slot_count * sizeof *layout->offsets + layout->room_bytes) /
                        (size_t)layout->owners
                  : 0;
}

static size_t program_bytes(const gt_program *p) {
    return p ? (size_t)p->tables.capacity * sizeof(int32_t) + share_of(p->layout) : 0;
}

static size_t compiled_bytes(const gt_compiled *c) {
    return sizeof *c + c->parameters.bytes + program_bytes(c->program) + c->scratch.bytes +
           c->edges.list.bytes + c->edges.state.bytes + c->edges.work.bytes +
           c->kinds.by_offset_on_gpu.bytes +
           (c->kinds.by_offset ? (size_t)c->program->parameter_count * sizeof(int32_t) : 0);
}

size_t gt_model_bytes(const gt_model *model) {
    size_t bytes = gt_graph_bytes(&model->graph) + (size_t)model->gradient_count * sizeof *model->gradients;
    bytes += model->values.bytes + staging_bytes(&model->x) + staging_bytes(&model->y) + model->result.bytes +
             model->saved.buffer.bytes + model->before_call.buffer.bytes + share_of(model->saved.layout);
    bytes += gt_layout_moves_bytes(&model->moves) + program_bytes(model->forward.program) +
             gt_dynamic_bytes(&model->dynamic);
    for (const gt_compiled *c = model->cache; c; c = c->next)
        bytes += compiled_bytes(c);
    for (const gt_moments *moments = model->moments; moments; moments = moments->next) {
        bytes += moments->first.bytes + moments->second.bytes + moments->own_settings.bytes +
                 share_of(moments->layout) + gt_step_counts_bytes(moments->counts);
        for (const gt_parked_moments *parked = moments->parked; parked; parked = parked->older)
            bytes += parked->first.bytes + parked->second.bytes + share_of(parked->layout);
    }
    return bytes;
}

gt_status gt_model_configure(gt_model *model, gt_settings settings, gt_dtype dtype, gt_error *err) {
    GT_TRY(gt_model_pull(model, err));
    GT_TRY(gt_graph_convert(&model->graph, dtype, err));
    drop_device_memory(model);
    model->settings = settings;
    return GT_OK;
}

static void move_gradients(gt_model *model, const int32_t *new_slots, double *moved, int32_t count) {
    for (int32_t slot = 0; slot < model->gradient_count; slot++)
        if (new_slots[slot] >= 0)
            moved[new_slots[slot]] = model->gradients[slot];
    free(model->gradients);
    model->gradients = moved;
    model->gradient_count = count;
}

gt_status gt_model_compact(gt_model *model, gt_held_nodes held, gt_error *err) {
    GT_TRY(gt_model_pull(model, err));
    gt_graph compacted = {.dtype = model->graph.dtype};
    double *gradients = NULL;
    int32_t *new_slots = gt_allocate((size_t)model->graph.slot_count, sizeof *new_slots, err);
    gt_status status = new_slots ? gt_compact(&model->graph, held, &compacted, new_slots, err) : GT_ENOMEM;
    if (status == GT_OK && model->gradients) {
        gradients = gt_allocate((size_t)compacted.slot_count, sizeof *gradients, err);
        status = gradients ? GT_OK : GT_ENOMEM;
    }
    if (status == GT_OK)
        status = gt_moments_renumber(model, new_slots, compacted.slot_count, err);
    if (status == GT_OK) {
        if (gradients)
            move_gradients(model, new_slots, gradients, compacted.slot_count);
        drop_programs(model);
        drop_saved(model);
        gt_graph_free(&model->graph);
        model->graph = compacted;
        model->held_ids = 0;
    } else {
        free(gradients);
        gt_graph_free(&compacted);
    }
    free(new_slots);
    return status;
}

void gt_model_forget_ids(gt_model *model, gt_id first) {
    if (model->forward.id_count > first)
        gt_forward_free(&model->forward);
    for (gt_compiled **link = &model->cache; *link;)
        if ((*link)->id_count > first) {
            drop_compiled(link);
            gt_layout_moves_free(&model->moves);
        } else {
            link = &(*link)->next;
        }
}

void gt_model_adopt(gt_model *model, gt_graph *graph, bool same_slots) {
    drop_programs(model);
    drop_saved(model);
    free(model->gradients);
    model->gradients = NULL;
    model->gradient_count = model->watched_count = 0;
    model->held_ids = 0;
    for (gt_moments *moments = model->moments; moments && !same_slots; moments = moments->next) {
        gt_moments_clear(moments);
        gt_moments_set_counts(moments, NULL);
        moments->steps = 0;
    }
    gt_succeed(graph, &model->graph);
    gt_graph_free(&model->graph);
    model->graph = *graph;
    *graph = (gt_graph){0};
}

static gt_status fill_entry(gt_model *model, gt_compiled *c, const gt_goal *goal, gt_error *err) {
    gt_device *device = gt_device_for(model, goal);
    GT_TRY(gt_model_plan(model, goal, &c->program, &c->loss_constants, err));
    gt_program *p = c->program;
    /* Those that agree share their layout, which makes that quick to see. */
    for (const gt_compiled *other = c->next; other; other = other->next)
        if (gt_layout_equal(other->program->layout, p->layout))
            gt_layout_assign(&p->layout, other->program->layout);
    GT_TRY(gt_buffer_new(device, gt_bytes_in(p, p->invariant_count), &c->parameters, err));
    GT_TRY(gt_write_literals(&c->parameters, p, err));
    c->loss_numbers = gt_hash_loss_numbers(goal->loss, goal->terms, goal->term_count);
    c->values_version = -1;
    if (p->purpose == GT_TRAIN) {
        c->removed_slots = gt_allocate((size_t)model->graph.slot_count / 32 + 1, sizeof(uint32_t), err);
        if (!c->removed_slots)
            return GT_ENOMEM;
        gt_find_removed_slots(&model->graph, c->removed_slots);
    }
    if (p->layout && p->purpose == GT_TRAIN && !goal->is_member)
        c->follows_pruned_form = model->programs_with_layout++ > 0;
    return device->calls->load(device, p, &c->executable, err);
}

static gt_status refresh_loss_numbers(gt_compiled *c, const gt_goal *goal, gt_error *err) {
    const gt_loss_constants *constants = &c->loss_constants;
    if (constants->count == 0)
        return GT_OK;
    uint64_t numbers = gt_hash_loss_numbers(goal->loss, goal->terms, goal->term_count);
    if (c->loss_numbers == numbers)
        return GT_OK;
    gt_program *p = c->program;
    for (const gt_loss_constant *at = constants->at; at < constants->at + constants->count; at++)
        p->literals.at[at->slot - gt_placement_of(c).slot_count] = gt_loss_constant_value(
            goal->term_count > 0 ? goal->terms[at->term].loss : goal->loss, at, p->dtype);
    GT_TRY(gt_write_literals(&c->parameters, p, err));
    c->loss_numbers = numbers;
    return GT_OK;
}

static bool serves(const gt_model *model, const gt_compiled *c, uint64_t key) {
    if (c->key != key)
        return false;
    for (int32_t i = 0; c->values_version != model->values_version && i < c->program->assumptions.count; i++)
        if (!gt_assumption_holds(&model->graph, c->program->assumptions.at[i]))
            return false;
    return true;
}

/* Drops the programs that have gone unused for longest, until there is room for one more. */
static gt_status make_room(gt_model *model, gt_error *err) {
    for (;;) {
        gt_compiled **oldest = &model->cache;
        size_t bytes = 0, count = 0;
        for (gt_compiled **link = &model->cache; *link; link = &(*link)->next, count++) {
            bytes += compiled_bytes(*link);
            if ((*link)->last_use < (*oldest)->last_use)
                oldest = link;
        }
        if (count < FEW_PROGRAMS || (count < MOST_PROGRAMS && bytes < SMALL_CACHE_BYTES))
            return GT_OK;
        GT_TRY(gt_give_up_values(model, *oldest, err));
        drop_compiled(oldest);
    }
}

/* It becomes the first in the cache. */
static gt_status add_program(gt_model *model, const gt_goal *goal, uint64_t key, gt_error *err) {
    GT_TRY(gt_follow_device(model, err));
    GT_TRY(make_room(model, err));
    gt_compiled *c = gt_allocate(1, sizeof *c, err);
    if (!c)
        return GT_ENOMEM;
    c->next = model->cache;
    c->key = key;
    c->id_count = gt_id_count(&model->graph);
    model->cache = c;
    model->plans++;
    gt_status status = fill_entry(model, c, goal, err);
    if (status != GT_OK)
        drop_compiled(&model->cache);
    return status;
}

gt_status gt_model_compile(gt_model *model, const gt_goal *goal, gt_compiled **out, gt_error *err) {
    if (model->cache_revision != gt_wiring_revision(&model->graph)) {
        GT_TRY(gt_model_pull(model, err));
        drop_programs(model);
        model->cache_revision = gt_wiring_revision(&model->graph);
    }
    if (goal->purpose >= GT_BACKWARD || (goal->loss && goal->loss->kind == GT_LOSS_NODE))
        model->held_ids = gt_id_count(&model->graph);
    uint64_t key = gt_key_of_goal(model, goal);
    gt_compiled *c = model->cache;
    while (c && !serves(model, c, key))
        c = c->next;
    if (!c) {
        GT_TRY(add_program(model, goal, key, err));
        c = model->cache;
    }
    c->last_use = ++model->uses;
    *out = c;
    GT_TRY(refresh_loss_numbers(c, goal, err));
    return gt_refresh_values(model, c, err);
}

static gt_status stage(gt_device *device, const gt_tensor *tensor, gt_buffer *staging, gt_buffer *buffer,
                       size_t *first, gt_error *err) {
    if (!tensor->buffer.device || tensor->buffer.device == device) {
        *buffer = tensor->buffer;
        *first = tensor->first;
        return GT_OK;
    }
    GT_TRY(gt_buffer_reserve(staging, device, gt_tensor_bytes(tensor), err));
    *buffer = *staging;
    return gt_buffer_copy(staging, 0, &tensor->buffer, gt_tensor_offset(tensor, 0), gt_tensor_bytes(tensor),
                          err);
}

gt_status gt_model_stage(gt_model *model, const gt_data *data, gt_run *run, gt_error *err) {
    gt_device *device = model->settings.device;
    GT_TRY(stage(device, &data->x, &model->x.buffer, &run->x, &run->x_first, err));
    return stage(device, &data->y, &model->y.buffer, &run->y, &run->y_first, err);
}

gt_status gt_check_batches(const gt_program *program, int32_t rows, int32_t batch_size, gt_error *err) {
    if (!program->keeps_statistics || (batch_size > 1 && rows % batch_size != 1))
        return GT_OK;
    if (batch_size == 1)
        return GT_FAIL(err, GT_EINVAL, "BatchNorm needs more than one row in a batch to train");
    return GT_FAIL(
        err, GT_EINVAL,
        "BatchNorm needs more than one row in a batch to train, but %d rows in batches of %d leave one "
        "for the last; choose another batch_size",
        rows, batch_size);
}

gt_status gt_model_begin_run(gt_model *model, const gt_compiled *compiled, int32_t rows,
                             const gt_report *report, gt_run *run, gt_error *err) {
    gt_device *device = model->settings.device;
    static const gt_report cleared;
    *run = (gt_run){.parameters = compiled->parameters,
                    .rows = rows,
                    .usual_rows = rows,
                    .is_temporary = model->settings.is_temporary};
    if ((int64_t)rows * compiled->program->most_positions > INT32_MAX)
        return GT_FAIL(err, GT_ENOMEM, "%d rows at a time are too many for a product with %d positions", rows,
                       compiled->program->most_positions);
    GT_TRY(gt_buffer_reserve(
        &model->values, device,
        gt_bytes_in(compiled->program, (int64_t)compiled->program->activation_count * rows), err));
    GT_TRY(gt_buffer_reserve(&model->report, device, sizeof cleared, err));
    run->values = model->values;
    run->report = model->report;
    return compiled->program->purpose == GT_PREDICT && !compiled->program->has_padding
               ? GT_OK
               : gt_buffer_write(&model->report, 0, report ? report : &cleared, sizeof cleared, err);
}

gt_status gt_model_run(const gt_model *model, gt_compiled *compiled, const gt_run *run, gt_error *err) {
    const char *folder = compiled->has_run ? NULL : getenv("GTRAIN_KERNEL_DIR");
    if (folder && *folder && model->settings.engine != GT_REFERENCE)
        GT_TRY(gt_write_kernel_texts(folder, compiled->program, run, err));
    compiled->has_run = true;
    return model->settings.device->calls->run(compiled->executable, run, err);
}

gt_status gt_model_read_report(const gt_model *model, gt_report *report, double *loss_total, gt_error *err) {
    GT_TRY(gt_buffer_read(&model->report, 0, report, offsetof(gt_report, squared_norm), err));
    double chains[4] = {0}; /* since each addition of one waits for the last */
    for (size_t first = 0; first < GT_PARTIAL_SUMS; first += GT_LENGTH(chains))
        for (size_t i = 0; i < GT_LENGTH(chains); i++)
            chains[i] += report->loss[first + i];
    *loss_total = (chains[0] + chains[1]) + (chains[2] + chains[3]);
    return GT_OK;
}

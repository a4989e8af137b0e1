#include "train/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/random.h"
#include "device/gpu/schedule.h"
#include "graph/edit.h"
#include "train/by_slot.h"
#include "train/optimizer.h"

static void drop_compiled(const gt_model *model, gt_compiled *compiled) {
    gt_executable *loaded[] = {compiled->executable, compiled->gradients.executable,
                               compiled->update.executable};
    for (size_t i = 0; i < GT_LENGTH(loaded); i++)
        if (loaded[i])
            model->settings.device->calls->unload(loaded[i]);
    gt_program_free(compiled->program);
    gt_buffer_free(&compiled->uniforms);
    *compiled = (gt_compiled){0};
}

static void drop_programs(gt_model *model) {
    for (int i = 0; i < GT_CACHED_PROGRAMS; i++)
        drop_compiled(model, &model->cache[i]);
    model->newest = NULL;
}

static void drop_saved(gt_model *model) {
    gt_buffer_free(&model->saved.buffer);
    gt_homes_assign(&model->saved.homes, NULL);
}

static void drop_device_memory(gt_model *model) {
    drop_saved(model);
    drop_programs(model);
    gt_buffer *buffers[] = {&model->values, &model->report, &model->x.buffer, &model->y.buffer,
                            &model->result};
    for (size_t i = 0; i < GT_LENGTH(buffers); i++)
        gt_buffer_free(buffers[i]);
    gt_uplink_free(&model->x.uplink);
    gt_uplink_free(&model->y.uplink);
}

void gt_model_free(gt_model *model) {
    drop_device_memory(model);
    while (model->moments)
        gt_moments_release(model, model->moments->id);
    gt_graph_free(&model->graph);
    free(model->gradients);
    free(model->watched);
    *model = (gt_model){0};
}

static size_t staging_bytes(const gt_staging_area *area) {
    return area->buffer.bytes + (area->uplink ? (1 + GT_UPLINK_ROOMS) * area->uplink->landing.bytes : 0);
}

static size_t share_of(const gt_homes *homes) {
    return homes ? ((size_t)homes->slot_count + (size_t)homes->place_count) * sizeof(float) /
                       (size_t)homes->owners
                 : 0;
}

size_t gt_model_bytes(const gt_model *model) {
    size_t bytes = gt_graph_bytes(&model->graph) + (size_t)model->gradient_count * sizeof(float);
    bytes += model->values.bytes + staging_bytes(&model->x) + staging_bytes(&model->y) + model->result.bytes +
             model->saved.buffer.bytes + share_of(model->saved.homes);
    for (const gt_compiled *c = model->cache; c < model->cache + GT_CACHED_PROGRAMS; c++)
        if (c->program)
            bytes += c->uniforms.bytes + (size_t)c->program->tables.capacity * sizeof(int32_t) +
                     share_of(c->program->homes);
    for (const gt_moments *moments = model->moments; moments; moments = moments->next)
        bytes += moments->first.bytes + moments->second.bytes + share_of(moments->homes);
    return bytes;
}

gt_status gt_model_pull(gt_model *model, gt_error *err) {
    const gt_compiled *c = model->newest;
    if (c)
        GT_TRY(gt_read_by_slot(&c->uniforms, c->program->homes, c->program->parameter_count,
                               model->graph.values, err));
    model->newest = NULL;
    return GT_OK;
}

void gt_model_touch(gt_model *model) {
    model->values_version++;
}

gt_status gt_model_configure(gt_model *model, gt_settings settings, gt_error *err) {
    GT_TRY(gt_model_pull(model, err));
    drop_device_memory(model);
    model->settings = settings;
    return GT_OK;
}

static void move_gradients(gt_model *model, const int32_t *new_slots, float *moved, int32_t count) {
    for (int32_t slot = 0; slot < model->gradient_count; slot++)
        if (new_slots[slot] >= 0)
            moved[new_slots[slot]] = model->gradients[slot];
    free(model->gradients);
    model->gradients = moved;
    model->gradient_count = count;
}

gt_status gt_model_compact(gt_model *model, gt_error *err) {
    GT_TRY(gt_model_pull(model, err));
    gt_graph compacted = {0};
    float *gradients = NULL;
    int32_t *new_slots = gt_allocate((size_t)model->graph.slot_count, sizeof *new_slots, err);
    gt_status status = new_slots ? gt_compact(&model->graph, &compacted, new_slots, err) : GT_ENOMEM;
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
    } else {
        free(gradients);
        gt_graph_free(&compacted);
    }
    free(new_slots);
    return status;
}

void gt_model_adopt(gt_model *model, gt_graph *graph, bool same_slots) {
    drop_programs(model);
    drop_saved(model);
    free(model->gradients);
    model->gradients = NULL;
    model->gradient_count = model->watched_count = 0;
    for (gt_moments *moments = model->moments; moments && !same_slots; moments = moments->next) {
        gt_moments_clear(moments);
        moments->steps = 0;
    }
    graph->revision = model->graph.revision + 1;
    gt_graph_free(&model->graph);
    model->graph = *graph;
    *graph = (gt_graph){0};
}

gt_node gt_model_lower_loss(gt_builder *builder, const gt_loss *loss, bool prefer_logits) {
    const gt_graph *g = builder->graph;
    if (loss->kind != GT_LOSS_NODE)
        gt_target(builder, g->outputs.count - 1);
    return builder->status == GT_OK
               ? gt_lower_loss(builder, loss, g->targets.at, g->outputs.at, g->outputs.count, prefer_logits)
               : 0;
}

static bool has_labels(const gt_loss *loss, int32_t y_columns) {
    return loss && loss->kind == GT_LOSS_CROSS_ENTROPY && y_columns == 1;
}

static gt_target_kind target_of(const gt_device *device) {
    return device->is_cuda ? GT_FOR_CUDA : device->is_host ? GT_FOR_HOST : GT_FOR_OPENCL;
}

gt_status gt_model_plan(gt_model *model, gt_purpose purpose, const gt_loss *loss, int32_t y_columns,
                        bool has_few_rows, gt_program **out, gt_error *err) {
    gt_graph *g = &model->graph;
    gt_request request = {purpose,
                          model->settings.engine,
                          model->settings.precision,
                          GT_NO_NODE,
                          y_columns,
                          has_labels(loss, y_columns),
                          g->count,
                          g->slot_count,
                          model->settings.schedule,
                          loss && loss->of_prediction,
                          target_of(model->settings.device),
                          has_few_rows};
    request.target_columns = request.labels ? g->outputs.count : y_columns;
    gt_builder builder = gt_build(g, err);
    if (loss)
        request.loss = gt_model_lower_loss(&builder, loss, purpose != GT_EVALUATE);
    gt_status status = builder.status == GT_OK ? gt_program_new(g, &request, out, err) : builder.status;
    gt_build_undo(&builder);
    return status;
}

static gt_status fill_entry(gt_model *model, gt_compiled *c, const gt_loss *loss, int32_t y_columns,
                            gt_error *err) {
    gt_device *device = model->settings.device;
    GT_TRY(gt_model_plan(model, (gt_purpose)c->key.purpose, loss, y_columns, c->key.has_few_rows, &c->program,
                         err));
    gt_program *p = c->program;
    /* Those that agree share their homes, which makes that quick to see. */
    for (const gt_compiled *other = model->cache; other < model->cache + GT_CACHED_PROGRAMS; other++)
        if (other != c && other->program && gt_homes_equal(other->program->homes, p->homes))
            gt_homes_assign(&p->homes, other->program->homes);
    GT_TRY(gt_buffer_new(device, (size_t)p->uniform_count * sizeof(float), &c->uniforms, err));
    GT_TRY(gt_buffer_write(&c->uniforms, (size_t)p->parameter_count * sizeof(float), p->literals.at,
                           (size_t)p->literals.count * sizeof(float), err));
    c->values_version = -1;
    if (p->homes && p->purpose == GT_TRAIN)
        c->follows_pruned_form = model->housed_programs++ > 0;
    return device->calls->load(device, p, &c->executable, err);
}

static gt_status refresh_values(gt_model *model, gt_compiled *c, gt_error *err) {
    if (c->values_version == model->values_version)
        return GT_OK;
    const gt_program *p = c->program;
    if (model->newest && model->newest->program->homes != p->homes)
        GT_TRY(gt_model_pull(model, err));
    size_t count = (size_t)p->parameter_count;
    size_t on_device = model->newest ? GT_MIN(count, (size_t)model->newest->program->parameter_count) : 0;
    if (on_device > 0)
        GT_TRY(gt_buffer_copy(&c->uniforms, 0, &model->newest->uniforms, 0, on_device * sizeof(float), err));
    if (on_device == 0)
        GT_TRY(gt_write_by_slot(&c->uniforms, p->homes, p->parameter_count, model->graph.values, err));
    else if (count > on_device) /* only without homes */
        GT_TRY(gt_buffer_write(&c->uniforms, on_device * sizeof(float), model->graph.values + on_device,
                               (count - on_device) * sizeof(float), err));
    c->values_version = model->values_version;
    return GT_OK;
}

static gt_program_key key_of(gt_purpose purpose, const gt_loss *loss, int32_t y_columns) {
    gt_program_key key = {.purpose = (int32_t)purpose, .loss_kind = -1, .target_columns = y_columns};
    if (loss) {
        key.loss_kind = (int32_t)loss->kind;
        key.loss_node = loss->node;
        key.delta = loss->delta;
        key.of_prediction = loss->of_prediction;
        key.class_weights = gt_hash_bytes(0, loss->class_weights, (size_t)loss->class_count * sizeof(float));
    }
    return key;
}

static bool serves(const gt_model *model, const gt_compiled *c, const gt_program_key *key) {
    const gt_program_key *own = &c->key;
    /* New nodes change no other program, but a trace shows them all. */
    bool shows_all = key->purpose != GT_TRACE || c->node_count == model->graph.count;
    for (int32_t i = 0;
         c->program && c->values_version != model->values_version && i < c->program->zeros.count; i++)
        if (!gt_holds_zero_constant(&model->graph, c->program->zeros.at[i]))
            return false;
    return c->program && shows_all && own->has_few_rows == key->has_few_rows &&
           own->purpose == key->purpose && own->loss_kind == key->loss_kind &&
           own->loss_node == key->loss_node && own->delta == key->delta &&
           own->of_prediction == key->of_prediction && own->class_weights == key->class_weights &&
           own->target_columns == key->target_columns;
}

gt_status gt_model_compile(gt_model *model, gt_purpose purpose, const gt_loss *loss, int32_t y_columns,
                           bool has_few_rows, gt_compiled **out, gt_error *err) {
    if (model->cache_revision != model->graph.revision) {
        GT_TRY(gt_model_pull(model, err));
        drop_programs(model);
        model->cache_revision = model->graph.revision;
    }
    gt_program_key key = key_of(purpose, loss, y_columns);
    key.has_few_rows = has_few_rows;
    gt_compiled *c = model->cache;
    for (gt_compiled *other = c + 1; other < model->cache + GT_CACHED_PROGRAMS && !serves(model, c, &key);
         other++)
        if (serves(model, other, &key) || other->last_use < c->last_use)
            c = other;
    if (!serves(model, c, &key)) {
        if (c == model->newest)
            GT_TRY(gt_model_pull(model, err));
        drop_compiled(model, c);
        *c = (gt_compiled){.key = key, .node_count = model->graph.count};
        gt_status status = fill_entry(model, c, loss, y_columns, err);
        if (status != GT_OK) {
            drop_compiled(model, c);
            return status;
        }
    }
    c->last_use = ++model->uses;
    *out = c;
    return refresh_values(model, c, err);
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
    return gt_buffer_copy(staging, 0, &tensor->buffer, tensor->first * GT_ELEMENT_BYTES,
                          gt_tensor_bytes(tensor), err);
}

gt_status gt_model_stage(gt_model *model, const gt_data *data, gt_run *run, gt_error *err) {
    gt_device *device = model->settings.device;
    GT_TRY(stage(device, &data->x, &model->x.buffer, &run->x, &run->x_first, err));
    return stage(device, &data->y, &model->y.buffer, &run->y, &run->y_first, err);
}

gt_status gt_model_begin_run(gt_model *model, const gt_compiled *compiled, int32_t rows,
                             const gt_report *report, gt_run *run, gt_error *err) {
    gt_device *device = model->settings.device;
    static const gt_report cleared;
    *run = (gt_run){.uniforms = compiled->uniforms, .rows = rows, .usual_rows = rows};
    if ((int64_t)rows * compiled->program->most_positions > INT32_MAX)
        return GT_FAIL(err, GT_ENOMEM, "%d rows at a time are too many for a product with %d positions", rows,
                       compiled->program->most_positions);
    GT_TRY(gt_buffer_reserve(&model->values, device,
                             (size_t)compiled->program->slot_count * (size_t)rows * sizeof(float), err));
    GT_TRY(gt_buffer_reserve(&model->report, device, sizeof cleared, err));
    run->values = model->values;
    run->report = model->report;
    return compiled->program->purpose == GT_PREDICT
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
    *loss_total = 0;
    for (int i = 0; i < GT_PARTIAL_SUMS; i++)
        *loss_total += report->loss[i];
    return GT_OK;
}

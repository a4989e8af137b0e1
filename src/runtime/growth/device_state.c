/* Gives a GPU the edges of dynamic layers, and the state that its rounds start from. */
#include <stdlib.h>

#include "compile/layout/dynamic_tables.h"
#include "runtime/growth/device_round.h"
#include "runtime/growth/follow.h"

enum { MOST_ITEMS = 1 << 26 }; /* edges, slots, units or sources, so that offsets in the work fit an int */

bool gt_chooses_on_device(const gt_model *model, const gt_compiled *compiled) {
    const gt_dynamic *d = &model->dynamic;
    int64_t ends = 0;
    for (const gt_dynamic_layer *layer = d->layers; layer < d->layers + d->count; layer++)
        ends += layer->units > GT_MOST_CELLS ? MOST_ITEMS : layer->units + layer->inputs;
    return !gt_has_host_memory(compiled->parameters.device) && compiled->program->dtype == GT_FLOAT32 &&
           model->graph.slot_count < MOST_ITEMS && ends < MOST_ITEMS;
}

typedef struct {
    const gt_model *model;
    gt_compiled *compiled;
} listing;

static gt_status write_list(gt_arena *arena, void *context, gt_error *err) {
    const listing *job = context;
    const gt_dynamic *d = &job->model->dynamic;
    gt_device_edges *edges = &job->compiled->edges;
    gt_listed_edge *list = GT_TAKE(arena, gt_listed_edge, d->edge_count), *next = list;
    for (const gt_dynamic_layer *layer = d->layers; layer < d->layers + d->count; layer++)
        for (const gt_link *link = layer->links; link < layer->links + layer->count; link++)
            *next++ = (gt_listed_edge){link->edge.source, link->edge.unit, link->slot,
                                       gt_parameter_offset(job->compiled->program->layout, link->slot)};
    const size_t bytes = (size_t)d->edge_count * sizeof *list;
    GT_TRY(gt_buffer_reserve(&edges->list, job->compiled->parameters.device, bytes, err));
    GT_TRY(gt_buffer_write(&edges->list, 0, list, bytes, err));
    edges->revision = d->revision;
    return GT_OK;
}

static gt_status update_list(const gt_model *model, gt_compiled *compiled, gt_error *err) {
    return compiled->edges.list.device && compiled->edges.revision == model->dynamic.revision
               ? GT_OK
               : gt_with_arena(write_list, &(listing){model, compiled}, err);
}

bool gt_keeps_schedules(const gt_compiled *compiled, int32_t batch_size) {
    gt_device *device = compiled->parameters.device;
    return !gt_has_dynamic_sums(compiled->program) ||
           (device->calls->follows_edges &&
            device->calls->follows_edges(device, compiled->program, batch_size));
}

gt_status gt_bring_edges(gt_model *model, gt_compiled *compiled, int32_t batch_size, gt_run *run,
                         gt_error *err) {
    if (!gt_has_dynamic_sums(compiled->program))
        return GT_OK;
    const bool follows = gt_keeps_schedules(compiled, batch_size);
    if (!follows)
        GT_TRY(gt_follow_device(model, err));
    if (!compiled->executable || (!follows && compiled->edges.has_old_tables))
        GT_TRY(gt_reload_program(compiled, err));
    if (!follows)
        return GT_OK;
    GT_TRY(update_list(model, compiled, err));
    run->edges = compiled->edges.list;
    run->edges_version = compiled->edges.revision;
    return GT_OK;
}

gt_status gt_launch_in_round(const gt_device_round *r, gt_tensor_kernel kernel, int64_t count,
                             gt_edge_task task, const gt_buffer *const buffers[3], gt_error *err) {
    const gt_device_edges *edges = &r->compiled->edges;
    void *memory[3];
    for (int i = 0; i < 3; i++)
        memory[i] = buffers && buffers[i] ? buffers[i]->memory : NULL;
    const gt_tensor_job job = {kernel,
                               memory[0],
                               edges->state.memory,
                               edges->work.memory,
                               {edges->list.memory, memory[1], memory[2]},
                               .task = {(long)count, .edges = task}};
    return count > 0 ? edges->list.device->calls->compute(edges->list.device, &job, err) : GT_OK;
}

static void mark_reached(const gt_device_round *r, int32_t flag, const int32_t *used, int32_t *reach,
                         uint32_t *slots) {
    const gt_graph *g = &r->model->graph;
    const gt_dynamic *d = &r->model->dynamic;
    const gt_loss *loss = r->training->loss;
    const bool by_gradient = flag == GT_GETS_GRADIENT, from_loss = by_gradient && loss->kind == GT_LOSS_NODE;
    gt_ints roots = {0};
    for (int32_t i = 0; i < (from_loss ? 1 : g->outputs.count); i++)
        GT_PUSH(r->arena, roots, from_loss ? loss->node : g->outputs.at[i]);
    for (int32_t i = 0; used && i < d->count; i++)
        for (int32_t k = 0, number = r->layers[i].first_source; number >= 0 && k < d->layers[i].inputs;
             k++, number++)
            if ((uint32_t)used[number / GT_SOURCES_A_WORD] >> number % GT_SOURCES_A_WORD * GT_REACH_BITS &
                (uint32_t)flag)
                GT_PUSH(r->arena, roots, d->layers[i].source_nodes[k]);
    bool *reached = (used ? gt_reached_around : gt_reached_through)(r->arena, g, d, roots.at, roots.count,
                                                                    by_gradient, slots);
    for (const gt_dynamic_layer *layer = d->layers; layer < d->layers + d->count; layer++)
        for (int32_t unit = 0; unit < layer->units; unit++)
            reach[layer->first_unit + unit] |= reached[layer->unit_nodes[unit]] ? flag : 0;
    gt_arena_drop(r->arena, reached);
    gt_arena_drop(r->arena, roots.at);
}

void gt_find_reach(const gt_device_round *r, const int32_t *used, int32_t *reach, uint32_t *slots) {
    memset(reach, 0, gt_bytes_of_words(r->units));
    mark_reached(r, GT_GETS_GRADIENT, used, reach, slots);
    if (r->compiled->edges.follows_outputs)
        mark_reached(r, GT_REACHES_OUTPUT, used, reach, NULL);
}

static int32_t take_words(gt_device_round *r, int32_t count) {
    r->state_words += count;
    return r->state_words - count;
}

/* Gives the words of their sources' flags. */
static int32_t describe_layers(gt_device_round *r) {
    const gt_dynamic *d = &r->model->dynamic;
    const gt_program *p = r->compiled->program;
    int32_t sources = 0;
    r->layers = GT_TAKE(r->arena, gt_round_layer, d->count);
    for (int32_t i = 0, first = 0; i < d->count; first += d->layers[i++].count) {
        const gt_dynamic_layer *layer = &d->layers[i];
        const gt_task *task = &p->tasks.at[p->dynamic.at[i].forward];
        const bool is_matrix = task->kind == GT_TASK_GEMM;
        r->layers[i] = (gt_round_layer){first,
                                        layer->count,
                                        layer->inputs,
                                        layer->units,
                                        layer->first_unit,
                                        layer->reads_inputs ? -1 : sources,
                                        is_matrix ? task->gemm.weights : -1,
                                        is_matrix ? task->gemm.source_stride : 0,
                                        take_words(r, layer->units + layer->inputs),
                                        gt_count_moved(layer, r->round),
                                        .first_moved = r->moved};
        r->moved += r->layers[i].moved;
        r->units += layer->units;
        sources += layer->reads_inputs ? 0 : layer->inputs;
    }
    return (sources + GT_SOURCES_A_WORD - 1) / GT_SOURCES_A_WORD;
}

static void plan_state(gt_device_round *r, int32_t used_words) {
    const gt_dynamic *d = &r->model->dynamic;
    gt_round_header *h = &r->compiled->edges.header;
    *h = (gt_round_header){d->count, (int32_t)d->edge_count, r->model->graph.slot_count,
                           gt_words_of_set(r->compiled->program->parameter_count), .used_words = used_words};
    int *by_slot[] = {&h->offsets, &h->owners, &h->moves, &h->steps, &h->trains};
    for (size_t i = 0; i < GT_LENGTH(by_slot); i++)
        *by_slot[i] = take_words(r, h->slot_count);
    h->others = take_words(r, h->slot_count / 32 + 1);
    h->reach = take_words(r, r->units);
    h->used = take_words(r, used_words);
    h->mask = take_words(r, h->mask_words);
    h->bounds = take_words(r, 2);
    h->bins = take_words(r, d->count * GT_DIGITS * GT_DIGIT_BINS);
}

static void describe_slots(const gt_device_round *r, int32_t *state) {
    const gt_dynamic *d = &r->model->dynamic;
    const gt_program *p = r->compiled->program;
    const gt_round_header *h = &r->compiled->edges.header;
    const gt_moments *moments = r->training->moments;
    memcpy(state + h->others, p->trained_slots.at, gt_bytes_of_words(p->trained_slots.count));
    for (int32_t slot = 0; slot < h->slot_count; slot++) {
        state[h->offsets + slot] =
            p->layout && slot >= p->layout->slot_count ? -1 : gt_parameter_offset(p->layout, slot);
        state[h->owners + slot] = -1;
        state[h->trains + slot] = (int32_t)((uint32_t)state[h->others + slot / 32] >> slot % 32 & 1);
    }
    for (const gt_dynamic_layer *layer = d->layers; layer < d->layers + d->count; layer++)
        for (const gt_link *link = layer->links; link < layer->links + layer->count; link++)
            state[h->owners + link->slot] = layer->first_unit + link->edge.unit;
    if (moments && moments->counts)
        gt_list_step_counts(moments->counts, moments->steps, h->slot_count, state + h->steps);
}

static gt_status write_state(gt_device_round *r, gt_error *err) {
    gt_device_edges *edges = &r->compiled->edges;
    const gt_round_header *h = &edges->header;
    int32_t *state = GT_TAKE(r->arena, int32_t, r->state_words);
    for (int32_t i = 0; i < h->layer_count; i++) {
        const gt_dynamic_tasks *tasks = &r->compiled->program->dynamic.at[i];
        int32_t *factors = state + r->layers[i].factors;
        memcpy(factors, tasks->gradients, gt_bytes_of_words(tasks->units));
        memcpy(factors + tasks->units, tasks->sources, gt_bytes_of_words(tasks->inputs));
    }
    describe_slots(r, state);
    edges->follows_outputs = !r->round->by_gradient;
    edges->knows_used = false;
    edges->steps = r->training->moments ? r->training->moments->steps : 0;
    gt_find_reach(r, NULL, state + h->reach, NULL);
    GT_TRY(gt_resize(&edges->reach, (size_t)r->units + 2 * (size_t)h->used_words, sizeof *edges->reach, err));
    memcpy(edges->reach, state + h->reach, gt_bytes_of_words(r->units + h->used_words));
    GT_TRY(gt_buffer_reserve(&edges->state, edges->list.device, gt_bytes_of_words(r->state_words), err));
    GT_TRY(gt_buffer_write(&edges->state, 0, state, gt_bytes_of_words(r->state_words), err));
    gt_arena_drop(r->arena, state);
    return GT_OK;
}

gt_status gt_begin_device_round(gt_device_round *r, gt_error *err) {
    if (r->compiled->edges.follows_outputs == r->round->by_gradient)
        GT_TRY(gt_follow_device(r->model, err));
    plan_state(r, describe_layers(r));
    if (r->model->ahead)
        return GT_OK;
    GT_TRY(update_list(r->model, r->compiled, err));
    return write_state(r, err);
}

/* Chooses what a round moves, for the host to apply. A GPU chooses by itself, except in float64. */
#include <stdlib.h>

#include "backend/scatter.h"
#include "base/select.h"
#include "base/threads.h"
#include "runtime/growth/device_round.h"
#include "runtime/growth/follow.h"
#include "runtime/growth/gradients.h"

typedef struct {
    const void *weights;
    gt_choice choice;
    gt_vacancies vacancies;
    uint64_t key;
    gt_status status;
    gt_error error;
} layer_choice;

typedef struct {
    gt_model *model;
    gt_compiled *compiled;
    const gt_training *training;
    const gt_round *round;
    const gt_move *moves;
    layer_choice *layers;
    const bool *live; /* by node: it reaches an output */
} choosing;

gt_status gt_find_dynamic_program(gt_model *model, const gt_training *t, gt_compiled **out, gt_error *err) {
    gt_goal goal = gt_goal_of_steps(model, t);
    *out = NULL;
    if (goal.dynamic)
        GT_TRY(gt_model_compile(model, &goal, out, err));
    *out = *out && (*out)->program->dynamic.count > 0 ? *out : NULL;
    return GT_OK;
}

static gt_status read_weights(gt_arena *arena, const choosing *job, gt_error *err) {
    const gt_dynamic *d = &job->model->dynamic;
    const gt_program *p = job->compiled->program;
    int32_t *places = GT_TAKE(arena, int32_t, d->edge_count), count = 0;
    void *weights = gt_arena_take(arena, (size_t)d->edge_count, gt_element_bytes(p->dtype));
    for (int32_t i = 0; i < d->count; i++) {
        job->layers[i].weights = gt_element_address(p->dtype, weights, count);
        for (const gt_link *link = d->layers[i].links, *end = link + d->layers[i].count; link < end; link++)
            places[count++] = gt_parameter_offset(p->layout, link->slot);
    }
    GT_TRY(gt_buffer_gather(&job->compiled->parameters,
                            (gt_elements){places, count, gt_element_bytes(p->dtype)}, weights,
                            &job->compiled->scratch, err));
    gt_arena_drop(arena, places);
    return GT_OK;
}

static void choose_dropped(gt_arena *arena, const choosing *job, int32_t i) {
    const gt_dynamic_layer *layer = &job->model->dynamic.layers[i];
    const gt_move move = job->moves[i];
    const void *weights = job->layers[i].weights;
    uint64_t *sizes = GT_TAKE(arena, uint64_t, layer->count);
    if (job->model->graph.dtype == GT_FLOAT64)
        for (int32_t e = 0; e < layer->count; e++)
            sizes[e] = ((const uint64_t *)weights)[e] & INT64_MAX;
    else
        for (int32_t e = 0; e < layer->count; e++)
            sizes[e] = ((const uint32_t *)weights)[e] & INT32_MAX;
    gt_select_smallest(arena, sizes, layer->count, move.count, move.dropped);
    gt_arena_drop(arena, sizes);
    int64_t *taken = job->layers[i].vacancies.taken.at;
    for (int32_t e = 0, dropped = 0, units = layer->units; e < layer->count; e++) {
        taken[e - dropped] = (int64_t)layer->links[e].edge.source * units + layer->links[e].edge.unit;
        dropped += dropped < move.count && move.dropped[dropped] == e;
    }
}

typedef struct {
    const choosing *job;
    int32_t number;
} one_layer;

static gt_status choose_on_host(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    const one_layer *one = context;
    const choosing *job = one->job;
    const gt_dynamic_layer *layer = &job->model->dynamic.layers[one->number];
    layer_choice *own = &job->layers[one->number];
    choose_dropped(arena, job, one->number);
    if (job->round->by_gradient)
        return GT_OK;
    bool *is_live = GT_TAKE(arena, bool, layer->units);
    for (int32_t unit = 0; unit < layer->units; unit++)
        is_live[unit] = job->live[layer->unit_nodes[unit]];
    gt_draw_edges(arena, &own->vacancies, is_live, own->key, &own->choice);
    return GT_OK;
}

static void choose_in_layers(void *context, int64_t first, int64_t end) {
    const choosing *job = context;
    for (int32_t i = (int32_t)first; i < end; i++)
        if (job->moves[i].count > 0)
            job->layers[i].status =
                gt_with_arena(choose_on_host, &(one_layer){job, i}, &job->layers[i].error);
}

static void describe_layers(gt_arena *arena, const choosing *job) {
    const gt_dynamic *d = &job->model->dynamic;
    uint64_t key = job->round->key;
    for (int32_t i = 0; i < d->count; i++) {
        const gt_dynamic_layer *layer = &d->layers[i];
        layer_choice *own = &job->layers[i];
        const size_t ends = (size_t)GT_MAX(layer->inputs, layer->units);
        bool *all = memset(GT_TAKE(arena, bool, ends), true, ends);
        const int32_t kept = layer->count - job->moves[i].count;
        own->key = key += job->moves[i].count > 0;
        own->choice = (gt_choice){{layer->weights, layer->inputs, .units = layer->units},
                                  .count = job->moves[i].count,
                                  .chosen = job->moves[i].grown};
        own->vacancies =
            (gt_vacancies){&own->choice.layer, all, all, {GT_TAKE(arena, int64_t, kept + 1), kept, kept}};
    }
}

static gt_status choose_by_gradient(gt_arena *arena, const choosing *job, gt_error *err) {
    const gt_program *p = job->compiled->program;
    GT_TRY(gt_await_factors(job->model, err));
    for (int32_t i = 0; i < p->dynamic.count; i++) {
        if (job->moves[i].count == 0)
            continue;
        gt_strongest strongest = gt_start_choosing(arena, job->layers[i].vacancies, &job->layers[i].choice);
        const gt_factors factors = {&job->model->values,        p->dtype,
                                    job->training->batch_size,  p->dynamic.at[i].sources,
                                    p->dynamic.at[i].gradients, job->round->host};
        GT_TRY(gt_offer_factors(arena, &factors, &strongest, err));
        gt_end_choosing(&strongest);
    }
    return GT_OK;
}

static gt_status choose(gt_arena *arena, void *context, gt_error *err) {
    choosing *job = context;
    const gt_graph *g = &job->model->graph;
    const gt_dynamic *d = &job->model->dynamic;
    if (gt_chooses_on_device(job->model, job->compiled)) {
        gt_device_round r = {arena, job->model, job->compiled, job->training, .round = job->round};
        bool has_chosen;
        GT_TRY(gt_begin_device_round(&r, err));
        GT_TRY(gt_choose_on_device(&r, &has_chosen, err));
        if (has_chosen)
            return gt_read_moves(&r, job->moves, err);
    }
    GT_TRY(gt_follow_device(job->model, err));
    job->layers = GT_TAKE(arena, layer_choice, d->count);
    describe_layers(arena, job);
    GT_TRY(read_weights(arena, job, err));
    if (job->round->by_gradient) /* a GPU runs it while the host chooses what to drop */
        GT_TRY(gt_start_factors(job->model, job->compiled, job->training, job->round, err));
    else
        job->live = gt_reached_through(arena, g, d, g->outputs.at, g->outputs.count, false, NULL);
    gt_parallel_for(d->count, gt_work_of_edges(d), choose_in_layers, job);
    for (const layer_choice *own = job->layers; own < job->layers + d->count; own++)
        if (own->status != GT_OK) {
            *err = own->error;
            return own->status;
        }
    return job->round->by_gradient ? choose_by_gradient(arena, job, err) : GT_OK;
}

gt_status gt_choose_moves(gt_model *model, gt_compiled *compiled, const gt_training *training,
                          const gt_round *round, const gt_move *moves, gt_error *err) {
    return gt_with_arena(choose, &(choosing){model, compiled, training, round, .moves = moves}, err);
}

/* Brings a batch to the host, and takes each layer's gradients in the way that suits it. */
#include <stdlib.h>

#include "base/host_kernels.h"
#include "base/random.h"
#include "runtime/growth/gradients.h"
#include "runtime/growth/growth.h"

typedef struct {
    const gt_batch *batch;
    gt_choice *choices;
    int32_t count;
    gt_probe_request request; /* for the first term */
    gt_data data;
    const gt_term *terms;
    int32_t term_count;
    gt_probe *probes; /* one a term */
} choosing;

static gt_status fetch_rows(const choosing *job, const gt_tensor *from, int32_t columns, gt_tensor *to,
                            gt_error *err) {
    const gt_batch *b = job->batch;
    if (columns == 0)
        return GT_OK;
    GT_TRY(gt_tensor_new(job->request.settings.device, from->dtype, (gt_shape){2, {b->count, columns}}, to,
                         err));
    if (!b->shuffles)
        return gt_tensor_copy(to, 0, from, (int64_t)b->first * columns, (int64_t)b->count * columns, err);
    for (int32_t i = 0; i < b->count; i++) {
        int64_t row = gt_shuffled_row((unsigned)gt_mix(b->epoch_key, 0), b->data->rows, b->first + i);
        GT_TRY(gt_tensor_copy(to, (int64_t)i * columns, from, row * columns, columns, err));
    }
    return GT_OK;
}

static bool has_marked_unit(const gt_graph *g, const gt_layer *layer, const bool *marks) {
    for (const gt_call *call = layer->calls; call < layer->calls + layer->call_count; call++)
        for (int32_t entry = 0; entry < g->blocks[call->units].count; entry++) {
            gt_node unit = gt_block_node(g, &g->blocks[call->units], entry);
            if (unit != GT_NO_NODE && marks[unit])
                return true;
        }
    return false;
}

static gt_status probe_terms(gt_arena *arena, const choosing *job, gt_choice *const *choices, int32_t count,
                             gt_error *err) {
    gt_probe_request request = job->request;
    for (int32_t i = 0; i < job->term_count; i++) {
        request.term = job->terms[i];
        request.key = i == 0 ? job->request.key : gt_mix(job->request.key, (uint64_t)i);
        GT_TRY(gt_run_probe(arena, &request, choices, count, &job->probes[i], err));
        request.first_x += request.term.view.input_count;
        request.first_y += request.term.y_columns + request.term.is_weighted;
    }
    return GT_OK;
}

static gt_status choose(gt_arena *arena, void *context, gt_error *err) {
    choosing *job = context;
    const gt_graph *g = job->request.graph;
    const gt_data *all = job->batch->data;
    GT_TRY(fetch_rows(job, &all->x, gt_input_count(g, all), &job->data.x, err));
    GT_TRY(fetch_rows(job, &all->y, all->y_columns, &job->data.y, err));
    const bool *under =
        g->derivatives.count > 0 ? gt_find_under_derivatives(arena, g, job->terms, job->term_count) : NULL;
    bool *needs_trials = GT_TAKE(arena, bool, job->count);
    GT_LIST(gt_choice *) probed = {0};
    for (int32_t i = 0; i < job->count; i++) {
        needs_trials[i] = under && has_marked_unit(g, &job->choices[i].layer, under);
        if (!needs_trials[i])
            GT_PUSH(arena, probed, &job->choices[i]);
    }
    if (probed.count > 0)
        GT_TRY(probe_terms(arena, job, probed.at, probed.count, err));
    for (int32_t i = 0; i < job->count; i++) {
        gt_strongest strongest =
            gt_start_choosing(arena, gt_find_vacancies(arena, g, &job->choices[i]), &job->choices[i]);
        if (needs_trials[i])
            GT_TRY(gt_offer_trials(arena, &job->request, &strongest, err));
        else
            gt_offer_products(arena, g, job->probes, job->term_count, &strongest);
        gt_end_choosing(&strongest);
    }
    return GT_OK;
}

gt_status gt_choose_by_gradient(gt_model *model, gt_device *host, const gt_batch *batch, gt_choice *choices,
                                int32_t count, gt_error *err) {
    GT_TRY(gt_model_pull(model, err));
    const gt_data *data = batch->data;
    gt_term own = {gt_own_ends(&model->graph), batch->loss, data->y_columns, .rows = batch->count};
    choosing job = {batch,
                    choices,
                    count,
                    .data = {.rows = batch->count, data->y_columns, data->terms, data->term_count},
                    .terms = data->term_count > 0 ? data->terms : &own,
                    .term_count = GT_MAX(data->term_count, 1)};
    job.request = (gt_probe_request){&model->graph,
                                     {.device = host, .engine = model->settings.engine},
                                     &job.data,
                                     job.terms[0],
                                     .key = batch->random_key};
    job.probes = gt_allocate((size_t)job.term_count, sizeof *job.probes, err);
    if (!job.probes)
        return GT_ENOMEM;
    gt_status status = gt_with_arena(choose, &job, err);
    for (int32_t i = 0; i < job.term_count; i++)
        gt_tensor_free(&job.probes[i].rows);
    free(job.probes);
    gt_tensor_free(&job.data.x);
    gt_tensor_free(&job.data.y);
    return status;
}

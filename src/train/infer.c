#include "train/infer.h"

/* Bytes of V at a time: about a cache on the host, and enough to fill a GPU. */
enum { HOST_PART = 4 << 20, DEVICE_PART = 256 << 20, LEAST_ROWS = 128 };

typedef struct {
    gt_model *model;
    const gt_data *data;
    const gt_loss *loss;
    uint64_t key;
    float *values, *gradients;
    double loss_total;
    gt_compiled *compiled;
    gt_run run;
    int32_t part_rows;
} inference;

static gt_status begin(inference *job, gt_purpose purpose, gt_error *err) {
    GT_TRY(gt_model_compile(job->model, purpose, job->loss, job->data->y_columns, &job->compiled, err));
    int64_t row_bytes = GT_MAX((int64_t)job->compiled->program->slot_count * (int64_t)sizeof(float), 1);
    int64_t rows = DEVICE_PART / row_bytes;
    if (job->model->settings.device->is_host)
        rows = GT_MIN(rows, GT_MAX(HOST_PART / row_bytes, LEAST_ROWS));
    rows = rows > 32 ? rows / 32 * 32 : GT_MAX(rows, 1);
    job->part_rows = (int32_t)GT_MIN(rows, job->data->rows);
    return gt_model_begin_run(job->model, job->compiled, job->data, job->part_rows, NULL, &job->run, err);
}

static gt_status run_part(inference *job, int64_t first_row, gt_error *err) {
    gt_step step = {.number = 1,
                    .first_row = (int)first_row,
                    .random_key = (unsigned)job->key,
                    .row_weight = 1 / (float)job->data->rows};
    gt_run run = job->run;
    run.rows = job->run.rows = (int32_t)GT_MIN(job->part_rows, job->data->rows - first_row);
    run.steps = &step;
    run.step_count = 1;
    return gt_model_run(job->model, job->compiled, &run, err);
}

static gt_status read_mean_loss(const inference *job, double *value, gt_error *err) {
    gt_report report;
    GT_TRY(gt_model_read_report(job->model, &report, value, err));
    *value /= job->data->rows;
    return GT_OK;
}

gt_status gt_model_predict(gt_model *model, const gt_data *data, const gt_loss *loss, uint64_t key,
                           const gt_tensor *result, double *value, gt_error *err) {
    inference job = {.model = model, .data = data, .loss = loss, .key = key};
    gt_device *device = model->settings.device;
    GT_TRY(begin(&job, loss ? GT_EVALUATE : GT_PREDICT, err));
    size_t bytes = (size_t)data->rows * (size_t)model->graph.outputs.count * sizeof(float);
    bool direct = result && result->buffer.device == device && result->first == 0;
    if (!direct)
        GT_TRY(gt_buffer_reserve(&model->result, device, bytes, err));
    job.run.result = direct ? result->buffer : model->result;
    for (int64_t row = 0; row < data->rows; row += job.part_rows)
        GT_TRY(run_part(&job, row, err));
    if (result && !direct)
        GT_TRY(
            gt_buffer_copy(&result->buffer, result->first * GT_ELEMENT_BYTES, &model->result, 0, bytes, err));
    return loss ? read_mean_loss(&job, value, err) : GT_OK;
}

static gt_status backward(gt_arena *arena, void *context, gt_error *err) {
    inference *job = context;
    gt_model *model = job->model;
    GT_TRY(begin(job, GT_BACKWARD, err));
    const gt_program *p = job->compiled->program;
    size_t count = (size_t)(p->watched.count ? p->uniform_gradients : p->parameter_count);
    float *part = GT_TAKE(arena, float, count);
    double *total = job->part_rows < job->data->rows ? GT_TAKE(arena, double, count) : NULL;
    for (int64_t row = 0; row < job->data->rows; row += job->part_rows) {
        GT_TRY(run_part(job, row, err));
        GT_TRY(gt_buffer_read(&job->compiled->uniforms, (size_t)p->uniform_gradients * sizeof(float), part,
                              count * sizeof(float), err));
        for (size_t i = 0; total && i < count; i++)
            part[i] = (float)(total[i] += part[i]);
    }
    GT_TRY(read_mean_loss(job, &job->loss_total, err));

    GT_TRY(gt_resize(&model->gradients, (size_t)GT_MAX(p->parameter_count, model->gradient_count),
                     sizeof *model->gradients, err));
    GT_TRY(gt_resize(&model->watched, (size_t)GT_MAX(p->watched.count, model->watched_count),
                     sizeof *model->watched, err));
    for (model->gradient_count = 0; model->gradient_count < p->parameter_count; model->gradient_count++)
        model->gradients[model->gradient_count] = part[model->gradient_count];
    for (int32_t i = 0; i < p->watched.count; i++)
        model->watched[i] = (gt_node_gradient){p->watched.at[i].node, part[p->watched.at[i].place]};
    model->watched_count = p->watched.count;
    model->watched_revision = model->graph.revision;
    model->watches_all = false;
    return GT_OK;
}

gt_status gt_model_backward(gt_model *model, const gt_data *data, const gt_loss *loss, uint64_t key,
                            double *value, gt_error *err) {
    inference job = {.model = model, .data = data, .loss = loss, .key = key};
    GT_TRY(gt_with_arena(backward, &job, err));
    *value = job.loss_total;
    return GT_OK;
}

static gt_status trace(gt_arena *arena, void *context, gt_error *err) {
    inference *job = context;
    GT_TRY(begin(job, GT_TRACE, err));
    const gt_program *p = job->compiled->program;
    const gt_graph *g = &job->model->graph;
    size_t all_rows = (size_t)job->data->rows;
    float *slots = GT_TAKE(arena, float, (size_t)p->slot_count *(size_t)job->part_rows);
    int32_t *slot_of = gt_arena_filled(arena, (size_t)g->count, -1);
    for (int32_t i = 0; i < p->traced.count; i++)
        slot_of[p->traced.at[i].node] = p->traced.at[i].place;
    for (size_t first = 0; first < all_rows; first += (size_t)job->part_rows) {
        GT_TRY(run_part(job, (int64_t)first, err));
        size_t rows = (size_t)job->run.rows;
        GT_TRY(gt_buffer_read(&job->run.values, 0, slots, (size_t)p->slot_count * rows * sizeof(float), err));
        for (gt_node node = 0; node < g->count; node++) {
            gt_node shown = gt_resolve(g, node);
            for (size_t row = 0; shown != GT_NO_NODE && row < rows; row++) {
                size_t from = (size_t)slot_of[shown] * rows + row, to = (size_t)node * all_rows + first + row;
                job->values[to] = slots[from];
                if (job->loss)
                    job->gradients[to] = slots[from + (size_t)p->slot_gradients * rows];
            }
        }
    }
    return GT_OK;
}

gt_status gt_model_trace(gt_model *model, const gt_data *data, const gt_loss *loss, uint64_t key,
                         float *values, float *gradients, gt_error *err) {
    inference job = {.model = model, .data = data, .loss = loss, .key = key};
    job.values = values;
    job.gradients = gradients;
    return gt_with_arena(trace, &job, err);
}

/* The loss runs as any other would: a model whose outputs are its inputs. An elementwise one is
 * the mean over a single column of all the elements. */
gt_status gt_compute_loss(gt_device *device, const gt_loss *loss, const gt_data *data, int32_t width,
                          double *value, gt_error *err) {
    gt_data rows = *data;
    if (loss->kind != GT_LOSS_CROSS_ENTROPY && (int64_t)data->rows * width <= INT32_MAX) {
        rows.rows *= width;
        rows.y_columns = width = 1;
    }
    gt_model model = {.settings = {.device = device}};
    gt_builder builder = gt_build(&model.graph, err);
    for (int32_t i = 0; i < width; i++)
        gt_add_leaf(&builder, GT_OP_INPUT);
    gt_status status = gt_build_finish(&builder);
    if (status == GT_OK)
        status = gt_graph_set_outputs(&model.graph, model.graph.inputs.at, width, err);
    if (status == GT_OK)
        status = gt_model_predict(&model, &rows, loss, 0, NULL, value, err);
    gt_model_free(&model);
    return status;
}

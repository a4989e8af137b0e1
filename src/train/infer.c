#include "train/infer.h"

#include "train/stream.h"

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
    size_t result_bytes;      /* that need room on the device */
    bool streams;             /* each part is a chunk */
    bool has_result_in_parts; /* the device holds only the last part's */
} inference;

static gt_status bring_data(inference *job, gt_error *err) {
    gt_device *device = job->model->settings.device;
    size_t room = SIZE_MAX;
    if (!device->is_host && job->part_rows < job->data->rows)
        GT_TRY(gt_room_for_data(device, false, 0, &room, err));
    job->streams = gt_bytes_on_host(job->data) + job->result_bytes > room;
    return job->streams ? gt_begin_stream(job->model, job->data, job->part_rows, &job->run, err)
                        : gt_model_stage(job->model, job->data, &job->run, err);
}

static gt_status begin(inference *job, gt_purpose purpose, gt_error *err) {
    GT_TRY(
        gt_model_compile(job->model, purpose, job->loss, job->data->y_columns, false, &job->compiled, err));
    int64_t row_bytes = GT_MAX((int64_t)job->compiled->program->slot_count * (int64_t)sizeof(float), 1);
    int64_t rows = DEVICE_PART / row_bytes;
    if (job->model->settings.device->is_host)
        rows = GT_MIN(rows, GT_MAX(HOST_PART / row_bytes, LEAST_ROWS));
    rows = rows > 32 ? rows / 32 * 32 : GT_MAX(rows, 1);
    job->part_rows = (int32_t)GT_MIN(rows, job->data->rows);
    GT_TRY(gt_model_begin_run(job->model, job->compiled, job->part_rows, NULL, &job->run, err));
    return bring_data(job, err);
}

static gt_status fetch_part(inference *job, int64_t first_row, gt_step *step, gt_error *err) {
    *step = (gt_step){.number = 1,
                      .first_row = (int)first_row,
                      .random_key = (unsigned)job->key,
                      .row_weight = 1 / (float)job->data->rows};
    job->run.rows = (int32_t)GT_MIN(job->part_rows, job->data->rows - first_row);
    if (job->streams)
        GT_TRY(gt_stream_chunk(job->model, job->data, step, 1, job->run.rows, err));
    if (job->has_result_in_parts)
        step->first_row = step->absent_rows = 0;
    return GT_OK;
}

static gt_status run_fetched(const inference *job, const gt_step *step, gt_error *err) {
    gt_run run = job->run;
    run.steps = step;
    run.step_count = 1;
    return gt_model_run(job->model, job->compiled, &run, err);
}

static gt_status run_part(inference *job, int64_t first_row, gt_error *err) {
    gt_step step;
    GT_TRY(fetch_part(job, first_row, &step, err));
    return run_fetched(job, &step, err);
}

/* Copies the device's result, which holds the rows from `first` up to `end`, into the caller's. */
static gt_status deliver(const inference *job, const gt_tensor *result, int64_t first, int64_t end,
                         gt_error *err) {
    size_t width = (size_t)job->model->graph.outputs.count;
    return gt_buffer_copy(&result->buffer, (result->first + (size_t)first * width) * GT_ELEMENT_BYTES,
                          &job->model->result, 0, (size_t)(end - first) * width * GT_ELEMENT_BYTES, err);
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
    size_t row_bytes = (size_t)model->graph.outputs.count * sizeof(float);
    bool direct = result && result->buffer.device == device && result->first == 0;
    job.result_bytes = direct ? 0 : (size_t)data->rows * row_bytes;
    GT_TRY(begin(&job, loss ? GT_EVALUATE : GT_PREDICT, err));
    /* A step's first_row places its result, and also keys its random numbers. */
    job.has_result_in_parts = job.streams && !direct && model->graph.stream_count == 0;
    if (job.has_result_in_parts)
        job.result_bytes = (size_t)job.part_rows * row_bytes;
    if (!direct)
        GT_TRY(gt_buffer_reserve(&model->result, device, job.result_bytes, err));
    job.run.result = direct ? result->buffer : model->result;
    int64_t delivered = 0;
    for (int64_t row = 0; row < data->rows; row += job.part_rows) {
        if (row > 0 && model->must_stop && model->must_stop(model->stop_context))
            return GT_FAIL(err, GT_EINVAL, "interrupted");
        gt_step step;
        GT_TRY(fetch_part(&job, row, &step, err)); /* while the part before runs */
        if (result && job.has_result_in_parts) {
            GT_TRY(deliver(&job, result, delivered, row, err));
            delivered = row;
        }
        GT_TRY(run_fetched(&job, &step, err));
    }
    if (result && !direct)
        GT_TRY(deliver(&job, result, delivered, data->rows, err));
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

/* The gradients of all of a dynamic layer's edges, from a program's activations. The host multiplies them in
 * tiles. */
#include "backend/cpu/cpu.h"
#include "base/random.h"
#include "runtime/growth/gradients.h"
#include "runtime/stream.h"

enum { TILE = 512 };

gt_status gt_start_factors(gt_model *model, gt_compiled *compiled, const gt_training *t,
                           const gt_round *round, gt_error *err) {
    gt_device *device = model->settings.device;
    gt_half *probe = &compiled->probe;
    gt_run run;
    int32_t chunk_steps;
    GT_TRY(gt_model_begin_run(model, compiled, t->batch_size, NULL, &run, err));
    GT_TRY(gt_bring_edges(model, compiled, t->batch_size, &run, err));
    if (!probe->executable) {
        gt_program_halve(compiled->program, &probe->program, &(gt_program){0});
        probe->program.purpose = GT_TRACE;
        probe->program.precision = GT_F32;
        probe->program.schedule = GT_ANY_SCHEDULE;
        GT_TRY(device->calls->load(device, &probe->program, &probe->executable, err));
    }
    GT_TRY(gt_bring_rows(model, t, t->batch_size, &run, &chunk_steps, err));
    gt_step step = {.number = 1,
                    .first_row = round->first_row,
                    .shuffled_rows = t->shuffles ? t->data->rows : 0,
                    .shuffle_key = (unsigned)gt_mix(t->key, 0),
                    .random_key = (unsigned)round->key,
                    .row_weight = 1};
    if (chunk_steps > 0)
        GT_TRY(gt_stream_chunk(model, t->data, &step, 1, t->batch_size, err));
    run.steps = &step;
    run.step_count = 1;
    return device->calls->run(probe->executable, &run, err);
}

gt_status gt_await_factors(const gt_model *model, gt_error *err) {
    gt_report report;
    double loss;
    GT_TRY(gt_model_read_report(model, &report, &loss, err));
    return gt_check_batch_loss(loss, err);
}

/* Lists the activations as the lines of a matrix, or as its columns. What is not finite becomes 0. */
#define PACK(type)                                                                                           \
    for (int64_t i = 0; i < count; i++)                                                                      \
        for (int64_t row = 0; row < f->rows; row++) {                                                        \
            type value = ((const type *)values)[(int64_t)offsets[i] * f->rows + row];                        \
            ((type *)out)[as_columns ? row * count + i : i * f->rows + row] =                                \
                value - value == 0 ? value : 0;                                                              \
        }

static inline void pack(const gt_factors *f, const void *values, const int32_t *offsets, int32_t count,
                        bool as_columns, void *out) {
    if (f->dtype == GT_FLOAT64)
        PACK(double)
    else
        PACK(float)
}

static gt_status bring_values(gt_arena *arena, const gt_factors *f, const gt_layer *layer, void **values,
                              gt_error *err) {
    int32_t end = 0;
    for (int32_t i = 0; i < layer->inputs + layer->units; i++)
        end = GT_MAX(end, (i < layer->inputs ? f->sources[i] : f->gradients[i - layer->inputs]) + 1);
    const size_t bytes = gt_bytes_of(f->dtype, (int64_t)end * f->rows);
    *values = gt_arena_take(arena, bytes, 1);
    return gt_buffer_read(f->values, 0, *values, bytes, err);
}

gt_status gt_offer_factors(gt_arena *arena, const gt_factors *f, gt_strongest *strongest, gt_error *err) {
    const gt_layer *layer = &strongest->choice->layer;
    void *copy = NULL;
    if (!f->values->device->is_host)
        GT_TRY(bring_values(arena, f, layer, &copy, err));
    const void *values = copy ? copy : f->values->memory;
    const size_t line = gt_bytes_of(f->dtype, f->rows), height = (size_t)GT_MIN(layer->inputs, TILE);
    char *sources = gt_arena_take(arena, height, line),
         *units = gt_arena_take(arena, (size_t)layer->units, line),
         *product = gt_arena_take(arena, height, gt_bytes_of(f->dtype, GT_MIN(layer->units, TILE)));
    for (int32_t left = 0; left < layer->units; left += TILE)
        pack(f, values, f->gradients + left, GT_MIN(layer->units - left, TILE), true,
             units + (size_t)left * line);
    for (gt_edge first = {0}; first.source < layer->inputs; first.source += TILE) {
        const int32_t count = GT_MIN(layer->inputs - first.source, TILE);
        pack(f, values, f->sources + first.source, count, false, sources);
        for (first.unit = 0; first.unit < layer->units; first.unit += TILE) {
            const int32_t width = GT_MIN(layer->units - first.unit, TILE);
            gt_cpu_matmul(f->host, f->dtype, product, sources, units + (size_t)first.unit * line, count,
                          f->rows, width);
            gt_offer_tile(strongest, first, f->dtype, product, count, width);
        }
    }
    void *lists[] = {copy, sources, units, product};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(arena, lists[i]);
    return GT_OK;
}

/* batch.h: moves a step's rows between the data, which is row-major, and a tile. */
#ifndef GT_CPU_BATCH_H
#define GT_CPU_BATCH_H
#include "device/cpu/vector/functions.h"

/* Padding repeats the last row, so it holds no value that the data does not. */
static void find_rows(const gt_job *job, const float *rows[GT_WIDEST_TILE]) {
    const gt_load *task = &job->task->load;
    const gt_run *run = job->run;
    const float *data =
        task->targets ? (float *)run->y.memory + run->y_first : (float *)run->x.memory + run->x_first;
    size_t pitch = (size_t)gt_data_columns(task), real = gt_real_rows(job);
    int32_t *numbers = job->data_rows->rows, first = gt_first_row(job);
    const gt_step step = *job->step;
    for (size_t i = 0; job->data_rows->tile != job->tile && i < real; i++)
        numbers[i] = gt_shuffled_row(step.shuffle_key, step.shuffled_rows, first + (int)i);
    job->data_rows->tile = job->tile;
    for (size_t i = 0; i < real; i++) {
        rows[i] = data + pitch * (size_t)numbers[i];
        __builtin_prefetch(rows[i]);
    }
    for (size_t i = real; i < job->width; i++)
        rows[i] = rows[i - 1];
}

static void load_labels(const gt_job *job, const float *const *rows) {
    float labels[GT_WIDEST_TILE];
    for (size_t i = 0; i < job->width; i++)
        labels[i] = *rows[i];
    for (int32_t column = job->part.begin; column < job->part.end; column++) {
        float *out = gt_slot(job, job->task->load.out + column);
        for (size_t i = 0; i < job->width; i++)
            out[i] = labels[i] == (float)(column + 1) ? 1 : 0;
    }
}

/* `count` columns of LANES rows. */
INLINE void load_square(const float *const *rows, int32_t column, int count, float *out, size_t width) {
    enum { AHEAD = 64 };
    vector square[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        square[i] = load_up_to(rows[i] + column, count);
        __builtin_prefetch(rows[i] + column + AHEAD);
    }
    transpose(square);
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < count)
            store(out + (size_t)i * width, square[i]);
}

static void clear_blanks(const gt_job *job) {
    const gt_load *task = &job->task->load;
    for (int32_t column = job->part.begin; column < job->part.end; column++)
        if (gt_is_in_set(task->blanks, job->program->tables.at, column))
            memset(gt_slot(job, task->out + column), 0, job->width * sizeof(float));
}

static void run_load(const gt_job *job) {
    const float *rows[GT_WIDEST_TILE];
    gt_range part = job->part;
    size_t width = job->width;
    float *out = gt_slot(job, job->task->load.out);
    find_rows(job, rows);
    if (job->task->load.labels) {
        load_labels(job, rows);
    } else if (width == 1) {
        copy_floats(out + part.begin, rows[0] + part.begin, (size_t)(part.end - part.begin));
    } else {
        for (size_t row = 0; row < width; row += LANES) {
            int32_t column = part.begin;
            for (; column + LANES <= part.end; column += LANES)
                load_square(rows + row, column, LANES, out + (size_t)column * width + row, width);
            if (column < part.end)
                load_square(rows + row, column, part.end - column, out + (size_t)column * width + row, width);
        }
    }
    if (job->task->load.blanks >= 0)
        clear_blanks(job);
}

static void run_store(const gt_job *job) {
    enum { LINE = 16 };
    const gt_store *task = &job->task->store;
    size_t pitch = (size_t)task->columns, real = gt_real_rows(job);
    float *result = (float *)job->run->result.memory + (size_t)gt_first_row(job) * pitch;
    for (size_t first = 0; first < real; first += LINE)
        for (int32_t column = job->part.begin; column < job->part.end; column++) {
            const float *in = gt_slot_at(job, task->slots, column);
            for (size_t row = first; row < GT_MIN(first + LINE, real); row++)
                result[row * pitch + (size_t)column] = in[row];
        }
}

static void clear_padding(const gt_job *job) {
    size_t real = gt_real_rows(job);
    for (size_t row = real / LANES * LANES; real < job->width && row < job->width; row += LANES) {
        lane_mask kept = first_lanes((int)real - (int)row);
        float *at = job->v + row, *end = gt_slot(job, job->program->slot_count);
        for (size_t width = job->width; at < end; at += width)
            store(at, keep(load(at), kept));
    }
}
#endif

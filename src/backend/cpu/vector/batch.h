/* batch.h: moves a step's rows between the data, which is row-major, and a tile. */
#ifndef GT_CPU_BATCH_H
#define GT_CPU_BATCH_H
#include "backend/cpu/vector/functions.h"

INLINE const real *data_of(const gt_job *job) {
    const gt_run *run = job->run;
    return job->task->load.targets ? (real *)run->y.memory + run->y_first
                                   : (real *)run->x.memory + run->x_first;
}

/* Padding repeats the last row, so it holds no value that the data does not. */
static void find_rows(const gt_job *job, const real *rows[GT_WIDEST_TILE]) {
    const gt_load *task = &job->task->load;
    const real *data = data_of(job);
    size_t pitch = (size_t)gt_data_columns(task), filled = gt_real_rows(job);
    int32_t *numbers = job->data_rows->rows, first = gt_first_row(job);
    const gt_step step = *job->step;
    for (size_t i = 0; job->data_rows->tile != job->tile && i < filled; i++)
        numbers[i] = gt_shuffled_row(step.shuffle_key, step.shuffled_rows, first + (int)i);
    job->data_rows->tile = job->tile;
    for (size_t i = 0; i < filled; i++) {
        rows[i] = data + pitch * (size_t)numbers[i];
        __builtin_prefetch(rows[i]);
    }
    for (size_t i = filled; i < job->width || (i % LANES > 0 && job->width > 1); i++)
        rows[i] = rows[i - 1];
}

static void load_labels(const gt_job *job, const real *const *rows) {
    real labels[GT_WIDEST_TILE];
    for (size_t i = 0; i < job->width; i++)
        labels[i] = *rows[i];
    for (int32_t column = job->part.begin; column < job->part.end; column++) {
        real *out = activation(job, job->task->load.out + column);
        for (size_t i = 0; i < job->width; i++)
            out[i] = labels[i] == (real)(column + 1) ? 1 : 0;
    }
}

/* `count` columns of `lanes` rows. */
INLINE void load_square(const real *const *rows, int32_t column, int count, real *out, size_t width,
                        int lanes) {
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
            store_up_to(out + (size_t)i * width, square[i], lanes);
}

INLINE void load_rows_of_tile(const real *const *rows, gt_range columns, real *out, size_t width, int lanes) {
    int32_t column = columns.begin;
    for (; column + LANES <= columns.end; column += LANES)
        load_square(rows, column, LANES, out + (size_t)column * width, width, lanes);
    if (column < columns.end)
        load_square(rows, column, columns.end - column, out + (size_t)column * width, width, lanes);
}

static void clear_masked_columns(const gt_job *job) {
    const gt_load *task = &job->task->load;
    for (int32_t column = job->part.begin; column < job->part.end; column++)
        if (gt_is_in_set(task->masked_columns, job->program->tables.at, column))
            memset(activation(job, task->out + column), 0, job->width * sizeof(real));
}

/* For rows in the data's own order. `pitch` is a constant where that lets the copy take whole vectors. */
INLINE void load_columns(const gt_job *job, size_t pitch) {
    const size_t filled = gt_real_rows(job), width = job->width;
    for (int32_t column = job->part.begin; column < job->part.end; column++) {
        const real *restrict in = data_of(job) + (size_t)gt_first_row(job) * pitch + column;
        real *restrict out = activation(job, job->task->load.out + column);
#pragma omp simd
        for (size_t i = 0; i < filled; i++)
            out[i] = in[i * pitch];
        for (size_t i = filled; i < width; i++)
            out[i] = in[(filled - 1) * pitch];
    }
}

static void load_squares(const gt_job *job) {
    const real *rows[GT_WIDEST_TILE];
    gt_range part = job->part;
    size_t width = job->width;
    real *out = activation(job, job->task->load.out);
    find_rows(job, rows);
    if (job->task->load.labels) {
        load_labels(job, rows);
    } else if (width == 1) {
        copy_reals(out + part.begin, rows[0] + part.begin, (size_t)(part.end - part.begin));
    } else {
        for (size_t row = 0; row < width; row += LANES) {
            if (row + LANES <= width)
                load_rows_of_tile(rows + row, part, out + row, width, LANES);
            else
                load_rows_of_tile(rows + row, part, out + row, width, (int)(width % LANES));
        }
    }
}

/* Transposing a square costs the same however few of its columns the data has. */
static void run_load(const gt_job *job) {
    const gt_load *task = &job->task->load;
    const size_t pitch = (size_t)gt_data_columns(task);
    if (job->step->shuffled_rows > 0 || task->labels || pitch > LANES / 2)
        load_squares(job);
    else if (pitch == 1)
        load_columns(job, 1);
    else if (pitch == 2)
        load_columns(job, 2);
    else
        load_columns(job, pitch);
    if (task->masked_columns >= 0)
        clear_masked_columns(job);
}

/* Each of these two gives whether it has stored a NaN. */
static bool store_columns(const gt_job *job, real *result, size_t pitch) {
    const size_t filled = gt_real_rows(job);
    lane_bits found = 0;
    for (int32_t column = job->part.begin; column < job->part.end; column++) {
        const real *in = activation_at(job, job->task->store.offsets, column);
#pragma omp simd reduction(| : found)
        for (size_t row = 0; row < filled; row++) {
            result[row * pitch + (size_t)column] = in[row];
            found |= in[row] != in[row];
        }
    }
    return found;
}

static bool store_squares(const gt_job *job, real *result, size_t pitch) {
    const int filled = (int)gt_real_rows(job);
    lane_mask found = {0};
    for (int32_t column = job->part.begin; column < job->part.end; column += LANES) {
        const int count = GT_MIN(LANES, job->part.end - column);
        const real *in[LANES];
        for (int i = 0; i < LANES; i++)
            in[i] = activation_at(job, job->task->store.offsets, column + GT_MIN(i, count - 1));
        for (int row = 0; row < filled; row += LANES) {
            vector square[LANES];
            UNROLLED
            for (int i = 0; i < LANES; i++)
                square[i] = load_up_to(in[i] + row, filled - row);
            transpose(square);
            UNROLLED
            for (int i = 0; i < LANES; i++)
                if (row + i < filled) {
                    store_up_to(result + (size_t)(row + i) * pitch + column, square[i], count);
                    found |= nan_lanes(square[i]);
                }
        }
    }
    return has_top_bit(found);
}

static void run_store(const gt_job *job) {
    const size_t pitch = (size_t)job->task->store.columns;
    real *result = (real *)job->run->result.memory + (size_t)gt_first_row(job) * pitch;
    if ((job->width == 1 || pitch <= LANES / 4 ? store_columns : store_squares)(job, result, pitch))
        __atomic_store_n(&((gt_report *)job->run->report.memory)->stored_nan, 1, __ATOMIC_RELAXED);
}

static void clear_padding(const gt_job *job) {
    size_t filled = gt_real_rows(job);
    for (size_t row = filled / LANES * LANES; filled < job->width && row < job->width; row += LANES) {
        const int lanes = lanes_from(row, job->width);
        lane_mask kept = first_lanes((int)filled - (int)row);
        real *at = activations_of(job) + row, *end = activation(job, job->program->activation_count);
        for (size_t width = job->width; at < end; at += width)
            store_up_to(at, keep(load_up_to(at, lanes), kept), lanes);
    }
}
#endif

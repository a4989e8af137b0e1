/* Moves a step's rows between the data, which is row-major, and V. */
#include "base/host_kernels.h"
#include "device/cpu/job.h"

enum { TILE = 16 }; /* rows: a cache line of V */

static void load_rows(const gt_job *job, int64_t begin, int64_t end) {
    const gt_load *load = &job->task->load;
    const gt_run *run = job->run;
    const float *data =
        load->targets ? (float *)run->y.memory + run->y_first : (float *)run->x.memory + run->x_first;
    size_t pitch = load->labels ? 1 : (size_t)load->columns;
    for (int64_t first = begin; first < end; first += TILE) {
        int count = (int)GT_MIN(end - first, TILE);
        const float *rows[TILE];
        for (int i = 0; i < count; i++)
            rows[i] = data + pitch * (size_t)gt_shuffled_row(job->step->shuffle_key, job->step->shuffled_rows,
                                                             job->step->first_row + (int)first + i);
        for (int32_t column = 0; column < load->columns; column++) {
            float *out = gt_slot(job, load->out + column) + first;
            for (int i = 0; i < count; i++)
                out[i] = load->labels ? (float)(*rows[i] == (float)(column + 1)) : rows[i][column];
        }
    }
}

void gt_cpu_load(const gt_job *job) {
    gt_share_out(job, load_rows, (int64_t)job->rows, TILE, 4.0 * (double)job->rows * job->task->load.columns);
}

static void store_rows(const gt_job *job, int64_t begin, int64_t end) {
    const gt_store *store = &job->task->store;
    float *result = (float *)job->run->result.memory + (size_t)job->step->first_row * (size_t)store->columns;
    for (int64_t first = begin; first < end; first += TILE)
        for (int32_t column = 0; column < store->columns; column++) {
            const float *in = gt_slot_at(job, store->slots, column);
            for (int64_t row = first; row < GT_MIN(first + TILE, end); row++)
                result[row * store->columns + column] = in[row];
        }
}

void gt_cpu_store(const gt_job *job) {
    gt_share_out(job, store_rows, (int64_t)job->rows, TILE,
                 4.0 * (double)job->rows * job->task->store.columns);
}

#include "runtime/population/launch.h"

#include <stdlib.h>

#include "base/threads.h"
#include "graph/dots.h"
#include "runtime/population.h"
#include "runtime/stream.h"

enum { MOST_NODES_A_BYTE = 16 }; /* of a block; shared weights and sums need little memory for a node */
enum { BYTES_A_PLAN = 48 << 10, MOST_HEAP_BYTES = 8 << 20 };

/* It is not worth a second plan to find out about a large model. */
static bool may_suit_block(const gt_seat *seat, size_t room_for_data) {
    const gt_model *model = seat->model;
    const gt_device *device = model->settings.device->member_device;
    size_t bytes = device->members->most_bytes(device);
    return model->graph.dtype == GT_FLOAT32 && model->settings.engine != GT_REFERENCE &&
           model->settings.schedule == GT_ANY_SCHEDULE &&
           (size_t)gt_id_count(&model->graph) <= MOST_NODES_A_BYTE * bytes &&
           gt_bytes_on_host(seat->data) <= room_for_data;
}

/* Only the script's thread may call the card. */
static bool has_memory_on_card(const gt_model *model) {
    const gt_device *card = model->settings.device;
    bool has_some = model->saved.buffer.device == card;
    for (const gt_compiled *c = model->cache; c; c = c->next)
        has_some |= c->parameters.device == card;
    for (const gt_moments *moments = model->moments; moments; moments = moments->next)
        has_some |= moments->first.device == card || moments->second.device == card ||
                    moments->own_settings.device == card;
    return has_some;
}

typedef struct {
    GT_LIST(gt_seat *) seats;
    gt_seating *seating;
    void *context;
} seating_job;

static void seat_one(const seating_job *job, gt_seat *seat) {
    seat->is_taken = job->seating(seat, job->context, seat->error) == GT_OK;
}

/* glibc extends a thread's heap by no more than it is asked for, each time with a system call that stops the
 * other threads' page faults. One large request extends it for all the plans to come. */
static void extend_heap(int64_t members) {
    void *volatile room = malloc((size_t)GT_MIN(members * BYTES_A_PLAN, MOST_HEAP_BYTES));
    free(room);
}

static void seat_range(void *context, int64_t first, int64_t end) {
    const seating_job *job = context;
    extend_heap(end - first);
    for (int64_t i = first; i < end; i++)
        seat_one(job, job->seats.at[i]);
}

void gt_seat_members(gt_arena *arena, gt_seat *const *seats, int32_t count, gt_seating *seating,
                     void *context) {
    seating_job job = {.seating = seating, .context = context};
    size_t room;
    if (gt_room_for_data(seats[0]->model->settings.device, true, 0, &room, seats[0]->error) != GT_OK)
        return;
    for (int32_t i = 0; i < count; i++)
        if (!may_suit_block(seats[i], room))
            continue;
        else if (has_memory_on_card(seats[i]->model))
            seat_one(&job, seats[i]);
        else
            GT_PUSH(arena, job.seats, seats[i]);
    gt_parallel_for(job.seats.count, INT64_MAX, seat_range, &job);
}

static bool is_within_reach(const gt_tensor *tensor, const gt_device *card) {
    const gt_device *device = tensor->buffer.device;
    return !device || device->is_host || device == card;
}

/* An exact program has no padding, whose failed steps would have to be taken again one by one. */
gt_status gt_take_seat(gt_seat *seat, gt_goal goal, int32_t rows, int64_t most_tiles, gt_error *err) {
    const gt_data *data = seat->data;
    gt_device *card = seat->model->settings.device;
    if (!is_within_reach(&data->x, card) || !is_within_reach(&data->y, card))
        return GT_FAIL(err, GT_EINVAL, "the data is on another device");
    goal.is_member = goal.is_exact = true;
    GT_TRY(gt_model_compile(seat->model, &goal, &seat->compiled, err));
    gt_executable *executable = seat->compiled->executable;
    int32_t tiles = card->member_device->members->count_tiles(executable, rows);
    if (tiles == 0 || tiles > most_tiles)
        return GT_FAIL(err, GT_EINVAL, "the program does not suit a block");
    seat->run = (gt_member_run){executable,
                                {.parameters = seat->compiled->parameters,
                                 .x = data->x.buffer,
                                 .y = data->y.buffer,
                                 .x_first = data->x.first,
                                 .y_first = data->y.first,
                                 .rows = rows},
                                data->rows,
                                gt_input_count(&seat->model->graph, data),
                                data->y_columns,
                                .epochs = 1};
    seat->compiled->has_run = true;
    return GT_OK;
}

double gt_launch_members(gt_arena *arena, gt_seat *const *seats, int32_t count) {
    gt_device *device = seats[0]->model->settings.device->member_device;
    gt_seat **seated = GT_TAKE(arena, gt_seat *, count);
    gt_member_run **runs = GT_TAKE(arena, gt_member_run *, count);
    int32_t total = 0;
    for (int32_t i = 0; i < count; i++)
        if (seats[i]->is_taken) {
            seated[total] = seats[i];
            runs[total++] = &seats[i]->run;
        }
    gt_error error;
    gt_status status = total > 0 ? device->members->compile(device, &error) : GT_OK;
    double started = gt_now();
    int32_t done = 0;
    for (int32_t taken; status == GT_OK && done < total; done += status == GT_OK ? taken : 0)
        status = device->members->run(device, runs + done, total - done, &taken, &error);
    for (; done < total; done++) {
        seated[done]->status = status;
        *seated[done]->error = error;
    }
    return gt_now() - started;
}

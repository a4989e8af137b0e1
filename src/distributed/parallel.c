#include "distributed/parallel.h"

#include <stdlib.h>
#include <string.h>

#include "backend/cuda/nccl.h"
#include "base/random.h"
#include "distributed/agreement.h"
#include "runtime/stream.h"

typedef struct {
    gt_other_ranks ranks; /* first, so that its call finds the rest */
    gt_model *model;
    gt_training training;
    gt_compiled *compiled;
    gt_run run;
    bool uses_nccl, has_unlike_devices;
    int32_t first_trained, first_gradient; /* in the parameters */
    int32_t gradient_count;
    const gt_assign *assignments; /* or NULL */
    int32_t batch_sums_added;     /* in this step */
    void *on_host;                /* room for whatever is added up */
    int32_t chunk_steps;          /* 0 unless the data is streamed */
    gt_step *steps;               /* this rank's share of each */
} job;

static gt_status load_half(gt_device *device, gt_half *half, gt_error *err) {
    return half->executable || half->program.tasks.count == 0
               ? GT_OK
               : device->calls->load(device, &half->program, &half->executable, err);
}

/* The trained offsets ascend, so one range holds their gradients. Gives the most numbers that are added at
 * once. */
static int32_t find_sums(job *j) {
    const gt_program *p = j->compiled->program;
    int32_t most = 0;
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + p->tasks.count; task++) {
        if (task->kind == GT_TASK_ASSIGN)
            j->assignments = &task->assign;
        if (task->kind == GT_TASK_UPDATE) {
            j->first_trained = gt_at(p, task->update.offsets, 0);
            j->first_gradient = task->update.gradient_offset + j->first_trained;
            j->gradient_count = gt_at(p, task->update.offsets, task->update.count - 1) - j->first_trained + 1;
        }
        most = GT_MAX(most, task->kind == GT_TASK_BATCH_SUM ? task->batch_sum.count : 0);
    }
    return GT_MAX(GT_MAX(most, j->gradient_count), j->assignments ? j->assignments->count : 0);
}

/* Takes part even when the device fails, since the other ranks are waiting. A rank without rows adds zeros.
 */
static gt_status add_up(const job *j, int32_t first, int32_t count, bool has_rows, gt_error *err) {
    const gt_buffer *all = &j->run.parameters;
    gt_dtype dtype = j->model->graph.dtype;
    size_t offset = gt_bytes_of(dtype, first), bytes = gt_bytes_of(dtype, count);
    if (count == 0)
        return GT_OK;
    gt_status status =
        has_rows ? GT_OK : gt_buffer_write(all, offset, memset(j->on_host, 0, bytes), bytes, err);
    if (j->uses_nccl) {
        gt_status added = gt_nccl_add(all, dtype, (size_t)first, (size_t)count, err);
        return added == GT_OK ? status : added;
    }
    if (all->device->is_host) {
        gt_world_add(j->training.world, dtype, (char *)all->memory + offset, count);
        return status;
    }
    status = status == GT_OK ? gt_buffer_read(all, offset, j->on_host, bytes, err) : status;
    gt_world_add(j->training.world, dtype, j->on_host, count);
    return status == GT_OK ? gt_buffer_write(all, offset, j->on_host, bytes, err) : status;
}

static gt_status add_batch_sums(gt_other_ranks *ranks, int32_t first, int32_t count, gt_error *err) {
    job *j = (job *)ranks;
    j->batch_sums_added++;
    return add_up(j, first, count, true, err);
}

static gt_status prepare(job *j, gt_error *err) {
    const gt_training *t = &j->training;
    gt_device *device = j->model->settings.device;
    int32_t largest_share = (t->batch_size - 1) / t->world->size + 1;
    GT_TRY(gt_begin_steps(j->model, t, largest_share, &j->compiled, &j->run, &j->chunk_steps, err));
    j->run.usual_rows = largest_share;
    gt_program_halve(j->compiled->program, &j->compiled->gradients.program, &j->compiled->update.program);
    GT_TRY(load_half(device, &j->compiled->gradients, err));
    GT_TRY(load_half(device, &j->compiled->update, err));
    if (j->compiled->program->reference.batch_depth > 0)
        return GT_FAIL(err, GT_EINVAL, "the reference engine cannot take a batch's mean over several ranks");
    j->run.ranks = j->compiled->program->has_batch_sums ? &j->ranks : NULL;
    j->on_host = gt_allocate((size_t)find_sums(j), gt_element_bytes(j->model->graph.dtype), err);
    j->steps = gt_allocate((size_t)t->step_count, sizeof *j->steps, err);
    return j->on_host && j->steps ? GT_OK : GT_ENOMEM;
}

/* Prepares on every rank, or fails on every rank. */
static gt_status prepare_together(job *j, gt_error *err) {
    enum { USES_NCCL, IS_JOINED, MAKE };
    _Static_assert(sizeof(gt_nccl_id) <= GT_NOTE_WORDS * sizeof(uint64_t), "a note holds NCCL's id");
    gt_world *world = j->training.world;
    gt_device *device = j->model->settings.device;
    const char *refusal = getenv("GTRAIN_NO_NCCL");
    gt_note note = {.topic = GT_ABOUT_CARDS};
    note.words[USES_NCCL] = device->is_cuda && !(refusal && *refusal);
    note.words[IS_JOINED] = note.words[USES_NCCL] && gt_nccl_is_joined(device);
    note.words[MAKE] = gt_hash_bytes(0, device->description, strlen(device->description));
    note.status = prepare(j, &note.error);
    GT_TRY(gt_world_meet(world, &note, err));
    bool is_joined = j->uses_nccl = true;
    for (int rank = 0; rank < world->size; rank++) {
        j->uses_nccl &= world->notes[rank].words[USES_NCCL] != 0;
        is_joined &= world->notes[rank].words[IS_JOINED] != 0;
        j->has_unlike_devices |= world->notes[rank].words[MAKE] != note.words[MAKE];
    }
    if (!j->uses_nccl || is_joined)
        return GT_OK;

    gt_nccl_id id = {0};
    note.status = gt_nccl_open(device, world->rank == 0 ? &id : NULL, &note.error);
    memcpy(note.words, &id, sizeof id);
    GT_TRY(gt_world_meet(world, &note, err));
    memcpy(&id, world->notes[0].words, sizeof id);
    note.status = gt_nccl_join(device, &id, world->rank, world->size, &note.error);
    return gt_world_meet(world, &note, err);
}

static gt_status run_half(const job *j, const gt_half *half, const gt_step *step, int32_t rows,
                          gt_error *err) {
    gt_run run = j->run;
    run.rows = rows;
    if (half == &j->compiled->update) /* it has none of their tasks */
        run.edges = (gt_buffer){0};
    run.steps = step;
    run.step_count = 1;
    return half->executable ? j->model->settings.device->calls->run(half->executable, &run, err) : GT_OK;
}

/* The rows keep their positions in the epoch and their weight in the whole batch. So their random numbers are
 * those of a single process, and the ranks' gradients add up to its gradient. */
static int32_t start_of_share(const job *j, int32_t i, int rank) {
    return (int32_t)((int64_t)gt_rows_of_step(&j->training, i) * rank / j->training.world->size);
}

/* Sends a chunk if one starts at step i. A short last batch is a chunk of its own. */
static gt_status stream_shares(const job *j, int32_t i, int32_t rows, gt_error *err) {
    const gt_training *t = &j->training;
    int32_t full_steps = t->step_count - (gt_rows_of_step(t, t->step_count - 1) < t->batch_size);
    if (j->chunk_steps == 0 || (i < full_steps && i % j->chunk_steps != 0))
        return GT_OK;
    int32_t count = i < full_steps ? GT_MIN(j->chunk_steps, full_steps - i) : 1;
    return gt_stream_chunk(j->model, t->data, j->steps + i, count, rows, err);
}

/* The batch sums that this rank's run did not reach, and then all that the update needs. */
static gt_status add_the_rest(const job *j, bool has_rows, gt_error *err) {
    const gt_program *p = j->compiled->program;
    gt_status statuses[3] = {GT_OK};
    for (int32_t i = 0, seen = 0; p->has_batch_sums && i < p->tasks.count; i++) {
        const gt_batch_sum *sum = &p->tasks.at[i].batch_sum;
        if (p->tasks.at[i].kind == GT_TASK_BATCH_SUM && ++seen > j->batch_sums_added &&
            add_up(j, sum->sums, sum->count, false, err) != GT_OK)
            statuses[0] = GT_EDEVICE;
    }
    statuses[1] = add_up(j, j->first_gradient, j->gradient_count, has_rows, err);
    if (j->assignments)
        statuses[2] = add_up(j, j->assignments->sums, j->assignments->count, has_rows, err);
    return statuses[2] != GT_OK ? statuses[2] : statuses[1] != GT_OK ? statuses[1] : statuses[0];
}

/* After a failure this rank goes on adding, so that the others come to the meeting where they learn of it. */
static gt_status run_steps(job *j, gt_error *err) {
    gt_status status = GT_OK;
    for (int32_t i = 0; i < j->training.step_count; i++) {
        j->steps[i] = gt_describe_step(&j->training, i);
        j->steps[i].first_row += start_of_share(j, i, j->training.world->rank);
    }
    for (int32_t i = 0; i < j->training.step_count; i++) {
        gt_error later;
        int rank = j->training.world->rank;
        int32_t rows = start_of_share(j, i, rank + 1) - start_of_share(j, i, rank);
        j->batch_sums_added = 0;
        if (status == GT_OK && rows > 0)
            status = stream_shares(j, i, rows, err);
        if (status == GT_OK && rows > 0)
            status = run_half(j, &j->compiled->gradients, &j->steps[i], rows, err);
        gt_status added = add_the_rest(j, rows > 0, status == GT_OK ? err : &later);
        if (status == GT_OK)
            status = added == GT_OK ? run_half(j, &j->compiled->update, &j->steps[i], 1, err) : added;
    }
    return status;
}

/* A failure comes too late to collect garbage and try again, and must change nothing. */
static gt_status meet_after_steps(const job *j, gt_note *note, gt_error *err) {
    if (note->status == GT_ENOMEM)
        note->status = GT_EDEVICE;
    gt_status status = gt_world_meet(j->training.world, note, err);
    if (status != GT_OK)
        (void)gt_model_rewind(j->model, &note->error);
    return status;
}

/* A rank stops updating at the first step whose loss is not finite on its own rows. So the one that
 * stopped first has the parameters that led there, and its explanation is the right one. */
static gt_status share_outcome(const job *j, gt_note *note, double *loss_total, gt_error *err) {
    enum { FAILED_STEP };
    gt_world *world = j->training.world;
    if (note->status == GT_OK)
        note->status = gt_end_steps(j->model, &j->training, &note->number, &note->error);
    if (note->status == GT_EDIVERGED) {
        int32_t step = j->model->epoch.failed_step;
        note->words[FAILED_STEP] = (uint64_t)(step ? step : INT32_MAX);
        note->status = GT_OK;
    }
    GT_TRY(meet_after_steps(j, note, err));
    const gt_note *first = NULL;
    *loss_total = 0;
    for (const gt_note *other = world->notes; other < world->notes + world->size; other++) {
        *loss_total += other->number;
        if (other->words[FAILED_STEP] && (!first || other->words[FAILED_STEP] < first->words[FAILED_STEP]))
            first = other;
    }
    return first ? GT_FAIL(err, GT_EDIVERGED, "%s", first->error.text) : GT_OK;
}

static bool ends_epoch(const gt_training *t) {
    return (int64_t)(t->first_step + t->step_count) * t->batch_size >= t->data->rows;
}

/* Unlike devices may round the same update differently. This ends their drift before a script can see it. */
static gt_status follow_first_rank(const job *j, gt_error *err) {
    const gt_buffer *parts[] = {&j->run.parameters, &j->run.first_moments, &j->run.second_moments};
    size_t offset = gt_bytes_in(j->compiled->program, j->first_trained),
           bytes = gt_bytes_in(j->compiled->program, j->gradient_count);
    gt_note note = {.topic = GT_ABOUT_OUTCOME};
    for (size_t i = 0; i < GT_LENGTH(parts); i++) {
        if (note.status == GT_OK)
            note.status = gt_buffer_read(parts[i], offset, j->on_host, bytes, &note.error);
        gt_world_broadcast(j->training.world, 0, j->on_host, bytes);
        if (note.status == GT_OK)
            note.status = gt_buffer_write(parts[i], offset, j->on_host, bytes, &note.error);
    }
    return meet_after_steps(j, &note, err);
}

gt_status gt_train_in_parallel(gt_model *model, const gt_training *training, double *loss_total,
                               gt_error *err) {
    job j = {{add_batch_sums}, model, *training, .uses_nccl = false};
    GT_TRY(gt_agree_on_steps(model, &j.training, err));
    gt_status status = prepare_together(&j, err);
    if (status == GT_OK) {
        gt_model_note_training(model, j.compiled);
        gt_note note = {.topic = GT_ABOUT_OUTCOME};
        note.status = run_steps(&j, &note.error);
        status = share_outcome(&j, &note, loss_total, err);
    }
    if (status == GT_OK && j.has_unlike_devices && (ends_epoch(training) || training->pauses))
        status = follow_first_rank(&j, err);
    model->shared = (gt_shared_state){status == GT_OK, model->graph.revision, model->values_version};
    free(j.on_host);
    free(j.steps);
    return status;
}

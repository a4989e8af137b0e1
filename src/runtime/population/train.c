#include "runtime/population/train.h"

#include <string.h>

#include "base/random.h"
#include "base/threads.h"
#include "graph/dots.h"
#include "runtime/population.h"
#include "runtime/population/launch.h"
#include "runtime/snapshot.h"

/* A block takes a batch's tiles in turn, and a member alone takes them side by side. */
enum { TILES_A_MEMBER = 2 };

static gt_training epoch_of(const gt_member *m, int32_t epoch) {
    gt_training t = *m->training;
    int64_t before = (int64_t)epoch * t.step_count;
    t.key += (uint64_t)epoch;
    t.factors = t.factors ? t.factors + before : NULL;
    t.steps_to_come -= (double)before;
    return t;
}

static gt_status train_epochs(gt_member *m) {
    for (; m->epochs_done < m->epochs; m->epochs_done++) {
        gt_training t = epoch_of(m, m->epochs_done);
        m->model->epoch = (gt_report){0};
        gt_status status = gt_model_train(m->model, &t, &m->loss_totals[m->epochs_done], &m->error);
        if (status != GT_OK)
            return status == GT_EDIVERGED ? gt_model_rewind(m->model, &m->error) : GT_OK;
    }
    return GT_OK;
}

static void train_alone(void *members, int32_t number) {
    gt_member *m = ((gt_member **)members)[number];
    double started = gt_now();
    m->status =
        m->epochs > 0 ? train_epochs(m) : gt_model_train(m->model, m->training, m->loss_totals, &m->error);
    m->seconds = gt_now() - started;
    m->has_run = true;
}

/* All that a member's steps depend on. Compared as bytes. */
typedef struct {
    gt_update_origin origin;
    uint64_t factors, key;
    int32_t rows, batch_size, first_step, step_count, epochs, shuffles;
} steps_key;

typedef struct {
    gt_seat seat;
    gt_member *member;
    int32_t epochs;
    steps_key key;
    gt_step *own_steps; /* unless it shares another's */
} trainee;

typedef struct {
    gt_member *members;
    int32_t count, size;
    double seconds;
} population;

static gt_status seat_trainee(gt_seat *seat, void *context, gt_error *err) {
    const population *all = context;
    const trainee *own = (trainee *)seat;
    const gt_training *t = own->member->training;
    gt_model *model = seat->model;
    gt_goal goal = gt_goal_for(GT_TRAIN, t->loss, t->data);
    goal.groups = t->optimizer.groups;
    GT_TRY(gt_take_seat(seat, goal, t->batch_size, TILES_A_MEMBER * (int64_t)all->size, err));
    GT_TRY(gt_moments_reserve(model, t->moments, &t->optimizer, seat->compiled, err));
    gt_run *run = &seat->run.run;
    run->first_moments = t->moments->first;
    run->second_moments = t->moments->second;
    run->own_settings = t->moments->own_settings;
    seat->run.losses = own->member->loss_totals;
    seat->run.losses[0] = t->saves ? 0 : model->epoch.loss[0];
    if (!t->saves)
        return GT_OK;
    model->saved_usage = model->usage;
    return gt_snapshot_take(&model->saved, model, seat->compiled, &t->optimizer, t->moments, err);
}

static void describe_steps(void *trainees, int64_t first, int64_t end) {
    for (const trainee *own = (trainee *)trainees + first; own < (trainee *)trainees + end; own++)
        for (int32_t epoch = 0; own->own_steps && epoch < own->seat.run.epochs; epoch++) {
            gt_training t = epoch_of(own->member, epoch);
            gt_moments later = *t.moments;
            t.moments = &later;
            later.steps += (int64_t)epoch * t.step_count;
            for (int32_t i = 0; i < t.step_count; i++)
                own->own_steps[epoch * t.step_count + i] = gt_describe_step(&t, i);
        }
}

static void set_key(trainee *own) {
    const gt_training *t = own->member->training;
    steps_key *key = memset(&own->key, 0, sizeof own->key);
    key->origin = gt_origin_of_updates(&t->optimizer, t->moments);
    key->factors = (uintptr_t)t->factors;
    key->key = t->key;
    key->rows = t->data->rows;
    key->batch_size = t->batch_size;
    key->first_step = t->first_step;
    key->step_count = t->step_count;
    key->epochs = own->seat.run.epochs;
    key->shuffles = t->shuffles;
}

static bool is_same(const void *a, const void *b) {
    return memcmp(a, b, sizeof(steps_key)) == 0;
}

/* Describing a step takes longer than a member's share of it does, but most members have the same. */
static void give_steps(gt_arena *arena, trainee *trainees, int32_t count) {
    gt_map known = {0};
    int64_t described = 0;
    for (trainee *own = trainees; own < trainees + count; own++) {
        gt_run *run = &own->seat.run.run;
        if (!own->seat.is_taken)
            continue;
        own->seat.run.epochs = GT_MAX(own->epochs, 1);
        run->step_count = own->seat.run.epochs * own->member->training->step_count;
        set_key(own);
        int32_t *first = gt_map_entry(arena, &known, gt_hash_bytes(0, &own->key, sizeof own->key));
        if (*first < 0 || !is_same(&trainees[*first].key, &own->key)) {
            *first = (int32_t)(own - trainees);
            own->own_steps = GT_TAKE(arena, gt_step, run->step_count);
            described += run->step_count;
        }
        run->steps = trainees[*first].own_steps;
    }
    gt_parallel_for(count, described * (int64_t)sizeof(gt_step), describe_steps, trainees);
}

/* Gives whether the member must take its whole epochs again, without the one that failed. */
static bool conclude(trainee *own) {
    gt_member *m = own->member;
    gt_model *model = m->model;
    gt_member_report report = own->seat.run.report;
    m->has_run = true;
    m->status = own->seat.status;
    if (m->status != GT_OK)
        return false;
    gt_model_note_training(model, own->seat.compiled);
    if (own->epochs == 0) {
        model->epoch = (gt_report){report.failed_step, report.update_failed, .loss = {m->loss_totals[0]}};
        m->status = gt_count_steps(model, m->training, &m->error);
        return false;
    }
    if (report.whole_epochs == own->epochs) {
        m->training->moments->steps += own->seat.run.run.step_count;
        m->epochs_done = own->epochs;
        return false;
    }
    own->epochs = report.whole_epochs;
    m->status = gt_model_rewind(model, &m->error);
    return m->status == GT_OK && own->epochs > 0;
}

static trainee trainee_for(gt_member *m, int32_t epochs) {
    m->has_run = false;
    return (trainee){{m->model, m->training->data, .error = &m->error}, m, .epochs = epochs};
}

static gt_status train_in_blocks(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    population *all = context;
    trainee *trainees = GT_TAKE(arena, trainee, all->count);
    gt_seat **seats = GT_TAKE(arena, gt_seat *, all->count);
    for (int32_t i = 0; i < all->count; i++) {
        trainees[i] = trainee_for(&all->members[i], all->members[i].epochs);
        seats[i] = &trainees[i].seat;
    }
    double seconds = 0; /* of the first launch; planning and compiling say nothing of the next call */
    for (int32_t count = all->count, again; count > 0; count = again) {
        gt_seat_members(arena, seats, count, seat_trainee, all);
        double started = gt_now();
        give_steps(arena, trainees, count);
        double launched = gt_now() - started + gt_launch_members(arena, seats, count);
        seconds = seconds > 0 ? seconds : launched;
        again = 0;
        for (trainee *own = trainees; own < trainees + count; own++) {
            own->member->seconds = seconds;
            if (own->seat.is_taken && conclude(own))
                trainees[again++] = trainee_for(own->member, own->epochs);
        }
    }
    return GT_OK;
}

static gt_status train_rest(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    const population *all = context;
    gt_member **rest = GT_TAKE(arena, gt_member *, all->count);
    int32_t count = 0;
    double size = 0;
    for (gt_member *m = all->members; m < all->members + all->count; m++)
        if (!m->has_run) {
            rest[count++] = m;
            size += (double)gt_id_count(&m->model->graph) * m->training->batch_size;
        }
    gt_share_device(all->members->model->settings.device, train_alone, rest, count, size, all->seconds);
    return GT_OK;
}

void gt_train_members(gt_member *members, int32_t count, int32_t size, double seconds) {
    population all = {members, count, size, seconds};
    gt_error error;
    gt_status status =
        members->model->settings.device->member_device ? gt_with_arena(train_in_blocks, &all, &error) : GT_OK;
    if (status == GT_OK)
        status = gt_with_arena(train_rest, &all, &error);
    for (gt_member *m = members; status != GT_OK && m < members + count; m++)
        if (!m->has_run) {
            m->has_run = true;
            m->status = status;
            m->error = error;
        }
}

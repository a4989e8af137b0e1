#include "runtime/population/predict.h"

#include <math.h>

#include "runtime/infer.h"
#include "runtime/population.h"
#include "runtime/population/launch.h"

/* Nodes times rows. More take long enough to want the whole device, and to be interrupted. */
#define MOST_WORK 1e8

typedef struct {
    gt_seat seat;
    gt_member_prediction *member;
    gt_step step;
    gt_error error;
} predictor;

typedef struct {
    gt_member_prediction *members;
    int32_t count;
    double seconds;
} population;

static gt_status seat_predictor(gt_seat *seat, void *context, gt_error *err) {
    (void)context;
    predictor *own = (predictor *)seat;
    gt_member_prediction *m = own->member;
    GT_TRY(gt_take_seat(seat, gt_goal_for(m->loss ? GT_EVALUATE : GT_PREDICT, m->loss, &m->data),
                        m->data.rows, INT32_MAX, err));
    own->step = (gt_step){.number = 1, .random_key = (unsigned)m->key};
    seat->run.run.steps = &own->step;
    seat->run.run.step_count = 1;
    seat->run.run.result = m->result->buffer;
    seat->run.losses = &m->mean_loss;
    return GT_OK;
}

static void predict_in_blocks(gt_arena *arena, gt_member_prediction **members, int32_t count) {
    predictor *predictors = GT_TAKE(arena, predictor, count);
    gt_seat **seats = GT_TAKE(arena, gt_seat *, count);
    for (int32_t i = 0; i < count; i++) {
        predictors[i].member = members[i];
        predictors[i].seat = (gt_seat){members[i]->model, &members[i]->data, .error = &predictors[i].error};
        seats[i] = &predictors[i].seat;
    }
    gt_seat_members(arena, seats, count, seat_predictor, NULL);
    gt_launch_members(arena, seats, count);
    for (int32_t i = 0; i < count; i++) {
        gt_member_prediction *m = members[i];
        m->mean_loss /= m->data.rows;
        bool needs_reason = isnan(m->mean_loss) && m->loss->kind == GT_LOSS_BCE;
        m->is_settled = true;
        m->has_succeeded = seats[i]->is_taken && seats[i]->status == GT_OK && !needs_reason;
    }
}

static void predict_on_thread(void *members, int32_t number) {
    gt_member_prediction *m = ((gt_member_prediction **)members)[number];
    gt_error ignored;
    m->has_succeeded =
        gt_model_predict(m->model, &m->data, m->loss, m->key, m->result, &m->mean_loss, &ignored) == GT_OK;
    m->is_settled = true;
}

static bool is_on_host(const gt_tensor *tensor) {
    return !tensor->buffer.device || tensor->buffer.device->is_host;
}

static gt_status predict(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    const population *all = context;
    const gt_device *device = all->members->model->settings.device;
    GT_LIST(gt_member_prediction *) small = {0};
    double size = 0;
    for (gt_member_prediction *m = all->members; m < all->members + all->count; m++) {
        double work = (double)gt_id_count(&m->model->graph) * m->data.rows;
        bool can_join =
            device->member_device || (device->is_host && is_on_host(&m->data.x) && is_on_host(&m->data.y));
        m->is_settled = !can_join || work > MOST_WORK;
        if (!m->is_settled)
            GT_PUSH(arena, small, m);
        size += m->is_settled ? 0 : work;
    }
    if (device->is_host)
        gt_share_device(device, predict_on_thread, small.at, small.count, size, all->seconds);
    else if (small.count > 0)
        predict_in_blocks(arena, small.at, small.count);
    return GT_OK;
}

gt_status gt_predict_members(gt_member_prediction *members, int32_t count, double seconds, gt_error *err) {
    return gt_with_arena(predict, &(population){members, count, seconds}, err);
}

#include "layer/pattern.h"

#include "base/random.h"
#include "base/sample.h"
#include "base/sort.h"

typedef struct {
    const gt_pattern *pattern;
    int32_t *pairs;
} drawing;

static void draw_evenly(gt_arena *arena, const gt_pattern *p, int32_t *pairs) {
    int32_t fan_in = p->count / p->units, *inputs = GT_TAKE(arena, int32_t, p->count);
    for (int32_t unit = 0; unit < p->units; unit++) {
        int64_t *chosen = gt_sample(arena, gt_mix(p->key, (uint64_t)unit), p->inputs, fan_in);
        for (int32_t i = 0; i < fan_in; i++)
            inputs[unit * fan_in + i] = (int32_t)chosen[i];
        gt_arena_drop(arena, chosen);
    }
    const int32_t *order = gt_order_by(arena, inputs, fan_in * p->units);
    for (int64_t i = 0; i < (int64_t)fan_in * p->units; i++) {
        pairs[2 * i] = inputs[order[i]] + 1;
        pairs[2 * i + 1] = order[i] / fan_in + 1;
    }
}

static gt_status draw(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    const gt_pattern *p = ((drawing *)context)->pattern;
    int32_t *pairs = ((drawing *)context)->pairs;
    if (p->evenly) {
        draw_evenly(arena, p, pairs);
        return GT_OK;
    }
    const int64_t *chosen = gt_sample(arena, p->key, (int64_t)p->inputs * p->units, p->count);
    for (int64_t i = 0; i < p->count; i++) {
        pairs[2 * i] = (int32_t)(chosen[i] / p->units) + 1;
        pairs[2 * i + 1] = (int32_t)(chosen[i] % p->units) + 1;
    }
    return GT_OK;
}

gt_status gt_draw_pattern(const gt_pattern *pattern, int32_t *pairs, gt_error *err) {
    drawing job = {.pattern = pattern};
    job.pairs = pairs;
    return gt_with_arena(draw, &job, err);
}

typedef struct {
    const double *edges;
    int32_t count, units, *pairs;
    bool are_good;
} sorting;

static bool counts_up_to(double number, int32_t most) {
    return number >= 1 && number <= most && number == (int32_t)number;
}

static gt_status sort_edges(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    sorting *job = context;
    int64_t *keys = GT_TAKE(arena, int64_t, job->count);
    for (int64_t i = 0; i < job->count; i++) {
        const double input = job->edges[2 * i], unit = job->edges[2 * i + 1];
        if (!counts_up_to(input, INT32_MAX) || !counts_up_to(unit, job->units))
            return GT_OK;
        keys[i] = ((int64_t)input - 1) * job->units + (int64_t)unit - 1;
    }
    gt_sort_keys(arena, keys, job->count);
    for (int64_t i = 0; i < job->count; i++) {
        if (i > 0 && keys[i] == keys[i - 1])
            return GT_OK;
        job->pairs[2 * i] = (int32_t)(keys[i] / job->units) + 1;
        job->pairs[2 * i + 1] = (int32_t)(keys[i] % job->units) + 1;
    }
    job->are_good = true;
    return GT_OK;
}

gt_status gt_sort_edges(const double *edges, int32_t count, int32_t units, int32_t *pairs, bool *are_good,
                        gt_error *err) {
    sorting job = {edges, count, .units = units};
    job.pairs = pairs;
    gt_status status = gt_with_arena(sort_edges, &job, err);
    *are_good = job.are_good;
    return status;
}

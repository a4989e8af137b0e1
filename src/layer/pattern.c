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

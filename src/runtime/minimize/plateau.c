#include "runtime/minimize/plateau.h"

#include <math.h>
#include <string.h>

#include "base/arena.h"
#include "base/memory.h"

enum {
    MOST_WEAK = 16,    /* parameters that are tried one at a time */
    MOST_LARGE = 8,    /* parameters that are tried in groups */
    CLEAR_CHANGE = 16, /* margins */
    STRIDE = 4,        /* the factor from one distance to the next */
    SHRINKING = 256    /* and from one size to the next */
};
static const double FIRST_SHARE = 0.13, SHORTEST = 1e-12, FARTHEST = 1e6, SMALLEST = 1e-4;
static const double CREEP = 1e-6; /* as a share of the loss */
/* Of the loss over a distance, to that over half of it. A parabola has 4, and a fourth power 16. */
static const double GENTLEST_RISE = 2, STEEPEST_RISE = 32;

typedef struct {
    const gt_stationary_point *point;
    gt_arena *arena;
    GT_LIST(int64_t) group; /* the parameters that move */
    double *trial;          /* the point's values, outside the group */
    int64_t culprit;
} search;

static void empty_group(search *s) {
    for (; s->group.count > 0; s->group.count--)
        s->trial[s->group.at[s->group.count - 1]] = s->point->values[s->group.at[s->group.count - 1]];
}

static double largest_in_group(const search *s) {
    double largest = SHORTEST;
    for (int32_t i = 0; i < s->group.count; i++)
        largest = fmax(largest, fabs(s->point->values[s->group.at[i]]));
    return largest;
}

/* Of the loss, with the group's values times `factor` and then moved outwards by `share` of their sizes. */
static gt_status measure_change(const search *s, double factor, double share, double *change, gt_error *err) {
    const gt_stationary_point *p = s->point;
    for (const int64_t *j = s->group.at; j < s->group.at + s->group.count; j++)
        s->trial[*j] =
            factor * p->values[*j] + share * copysign(fmax(fabs(p->values[*j]), SHORTEST), p->values[*j]);
    GT_TRY(p->loss_at(p->context, s->trial, change, err));
    *change = isfinite(*change) ? *change - p->loss : INFINITY;
    return GT_OK;
}

static gt_status measure_sides(const search *s, double share, double changes[2], gt_error *err) {
    GT_TRY(measure_change(s, 1, share, &changes[0], err));
    return measure_change(s, 1, -share, &changes[1], err);
}

/* For a group without an effect at its size or above, which is to blame if it has one when it is smaller. */
static gt_status try_shrinking(search *s, gt_error *err) {
    double factor = 1, change;
    do {
        factor /= SHRINKING;
        GT_TRY(measure_change(s, factor, 0, &change, err));
        if (fabs(change) > CLEAR_CHANGE * s->point->margin)
            s->culprit = s->group.at[0];
    } while (s->culprit < 0 && factor * largest_in_group(s) > SMALLEST);
    return GT_OK;
}

/* Goes out on both sides until the loss changes. Around a minimum it rises on both, as a small power of the
 * distance. A plateau ends on one side only, or abruptly. */
static gt_status try_both_sides(search *s, gt_error *err) {
    const double margin = s->point->margin, clear = CLEAR_CHANGE * margin,
                 last_share = FARTHEST / fmin(largest_in_group(s), 1);
    double share = FIRST_SHARE, far[2], near[2];
    GT_TRY(measure_sides(s, share, far, err));
    if (fabs(far[0]) > margin && fabs(far[1]) > margin)
        return GT_OK;
    while (fabs(far[0]) <= clear && fabs(far[1]) <= clear) {
        share *= STRIDE;
        if (share > last_share)
            return try_shrinking(s, err);
        GT_TRY(measure_sides(s, share, far, err));
    }
    GT_TRY(measure_sides(s, share / 2, near, err));
    const double rise = (far[0] + far[1]) / (near[0] + near[1]);
    if (!(fmin(far[0], far[1]) > margin && rise > GENTLEST_RISE && rise < STEEPEST_RISE))
        s->culprit = s->group.at[0];
    return GT_OK;
}

/* The parameters that have the least keys, in order of those. A key of NaN is left out. */
typedef struct {
    int32_t most, count;
    struct ranked {
        int64_t parameter;
        double key;
    } at[MOST_WEAK + 1];
} ranking;

static void rank(ranking *r, int64_t parameter, double key) {
    if (isnan(key))
        return;
    int32_t i = r->count;
    for (; i > 0 && r->at[i - 1].key > key; i--)
        r->at[i] = r->at[i - 1];
    r->at[i] = (struct ranked){parameter, key};
    r->count = GT_MIN(r->count + 1, r->most);
}

/* Those without any effect may be very many, so they move as one. */
static gt_status try_weak_parameters(search *s, gt_error *err) {
    const gt_stationary_point *p = s->point;
    ranking weak = {.most = MOST_WEAK};
    for (int64_t j = 0; j < p->count; j++)
        if (p->effects[j] == 0 && p->count > MOST_WEAK)
            GT_PUSH(s->arena, s->group, j);
        else if (p->effects[j] <= p->most_effect)
            rank(&weak, j, p->effects[j]);
    if (s->group.count > 0)
        GT_TRY(try_both_sides(s, err));
    for (int32_t i = 0; i < weak.count && s->culprit < 0; i++) {
        empty_group(s);
        GT_PUSH(s->arena, s->group, weak.at[i].parameter);
        GT_TRY(try_both_sides(s, err));
    }
    return GT_OK;
}

/* Far out, the loss may still be creeping down. A large fall is another valley, and tells nothing of this
 * one. */
static gt_status try_growing(search *s, gt_error *err) {
    const double clear = CLEAR_CHANGE * s->point->margin;
    double change;
    GT_TRY(measure_change(s, 2, 0, &change, err));
    return change <= clear && -change <= clear + CREEP * fabs(s->point->loss) ? try_shrinking(s, err) : GT_OK;
}

/* Parameters may run off to infinity together, as those of (a + b x) / (1 + c x) can. Each then keeps its
 * effect, but their common scale has none. They are the largest, or neighbours in size. */
static gt_status try_large_parameters(search *s, gt_error *err) {
    const gt_stationary_point *p = s->point;
    ranking large = {.most = MOST_LARGE};
    for (int64_t j = 0; j < p->count; j++)
        if (p->effects[j] > CLEAR_CHANGE * CLEAR_CHANGE * p->margin)
            rank(&large, j, -fabs(p->values[j]));
    for (int32_t first = 0; first < large.count && s->culprit < 0; first++) {
        empty_group(s);
        for (int32_t last = first; last < large.count && s->culprit < 0; last++) {
            GT_PUSH(s->arena, s->group, large.at[last].parameter);
            if (last > first)
                GT_TRY(try_growing(s, err));
        }
    }
    return GT_OK;
}

static gt_status find(gt_arena *arena, void *context, gt_error *err) {
    search *s = context;
    const gt_stationary_point *p = s->point;
    s->arena = arena;
    s->trial = memcpy(GT_TAKE(arena, double, p->count), p->values, (size_t)p->count * sizeof *p->values);
    GT_TRY(try_weak_parameters(s, err));
    return p->may_be_singular ? try_large_parameters(s, err) : GT_OK;
}

gt_status gt_find_plateau(const gt_stationary_point *point, int64_t *culprit, gt_error *err) {
    search s = {point, .culprit = -1};
    GT_TRY(gt_with_arena(find, &s, err));
    *culprit = s.culprit;
    return GT_OK;
}

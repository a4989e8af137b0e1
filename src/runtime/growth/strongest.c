#include "runtime/growth/strongest.h"

#include <math.h>

#include "base/select.h"
#include "base/sort.h"

enum { SPARE_OFFERS = 1024, STRIP = 64 };

gt_strongest gt_start_choosing(gt_arena *arena, gt_vacancies vacancies, gt_choice *choice) {
    int32_t room = 2 * choice->count + SPARE_OFFERS;
    return (gt_strongest){arena,
                          choice,
                          vacancies,
                          {GT_TAKE(arena, gt_offer, room), 0, room},
                          .weakest = {choice->count > 0 ? -1 : INFINITY, -1}};
}

static inline bool is_weaker(gt_offer a, gt_offer b) {
    return (a.size < b.size) | ((a.size == b.size) & (a.key > b.key));
}

static inline double size_of(double gradient) {
    return fabs(gradient) > 0 ? fabs(gradient) : 0;
}

static void keep_strongest(gt_strongest *s) {
    gt_offer *offers = s->offers.at;
    const int32_t count = s->offers.count, wanted = s->choice->count;
    if (count <= wanted)
        return;
    uint64_t *keys = GT_TAKE(s->arena, uint64_t, count);
    for (int32_t i = 0; i < count; i++)
        memcpy(&keys[i], &offers[i].size, sizeof *keys);
    int32_t weaker, ties = 0, earlier, kept = 0;
    const uint64_t least = gt_select_key(s->arena, keys, count, count - wanted, &weaker);
    for (int32_t i = 0; i < count; i++)
        if (keys[i] == least)
            keys[ties++] = (uint64_t)offers[i].key;
    gt_offer weakest = {
        .key = (int64_t)gt_select_key(s->arena, keys, ties, wanted - (count - weaker - ties) - 1, &earlier)};
    memcpy(&weakest.size, &least, sizeof least);
    for (int32_t i = 0; i < count; i++) {
        gt_offer offer = offers[kept] = offers[i];
        kept += !is_weaker(offer, weakest);
    }
    s->offers.count = kept;
    s->weakest = weakest;
    gt_arena_drop(s->arena, keys);
}

void gt_offer_vacant(gt_strongest *s, gt_offer offer) {
    if (!is_weaker(s->weakest, offer))
        return;
    s->offers.at[s->offers.count++] = offer;
    if (s->offers.count == s->offers.capacity)
        keep_strongest(s);
}

/* *taken is at or before the first taken key that is not below the strip's. */
static void offer_strip(gt_strongest *s, gt_edge first, const double *sizes, int32_t count, int32_t *taken) {
    const gt_vacancies *v = &s->vacancies;
    const int64_t key = gt_edge_key(v->layer, first);
    const gt_offer weakest = s->weakest;
    int32_t strong[STRIP] = {0}, found = 0;
    for (int32_t i = 0; i < count; i++) {
        strong[found] = i;
        found += sizes[i] >= weakest.size;
    }
    for (const int32_t *i = strong; i < strong + found; i++) {
        while (*taken < v->taken.count && v->taken.at[*taken] < key + *i)
            ++*taken;
        if ((*taken == v->taken.count || v->taken.at[*taken] != key + *i) &&
            gt_may_connect(v, (gt_edge){first.source, first.unit + *i}))
            gt_offer_vacant(s, (gt_offer){sizes[*i], key + *i});
    }
}

/* Nearly every strip of a large layer ends here. Floats without their signs order as integers do. */
static bool may_hold_stronger(const gt_strongest *s, int64_t first_key, gt_dtype dtype, const void *gradients,
                              int32_t count) {
    if (dtype == GT_FLOAT64) {
        double largest = 0;
#pragma omp simd reduction(max : largest)
        for (int32_t i = 0; i < count; i++)
            largest = GT_MAX(size_of(((const double *)gradients)[i]), largest);
        return is_weaker(s->weakest, (gt_offer){largest, first_key});
    }
    const float weakest = (float)s->weakest.size;
    int32_t least, found = 0;
    memcpy(&least, &weakest, sizeof least);
    least -= first_key < s->weakest.key || weakest != s->weakest.size;
#pragma omp simd reduction(| : found)
    for (int32_t i = 0; i < count; i++) {
        int32_t bits;
        memcpy(&bits, (const float *)gradients + i, sizeof bits);
        found |= -((bits & INT32_MAX) > least);
    }
    return found != 0;
}

void gt_offer_tile(gt_strongest *s, gt_edge first, gt_dtype dtype, const void *gradients, int32_t height,
                   int32_t width) {
    for (int64_t i = 0; i < height; i++)
        for (int32_t j = 0, taken = -1; j < width; j += STRIP) {
            const gt_edge edge = {first.source + (int32_t)i, first.unit + j};
            const int32_t count = GT_MIN(width - j, STRIP);
            const int64_t key = gt_edge_key(&s->choice->layer, edge);
            const void *strip = gt_element_address(dtype, gradients, i * width + j);
            if (!may_hold_stronger(s, key, dtype, strip, count))
                continue;
            double sizes[STRIP];
            gt_convert_elements(GT_FLOAT64, sizes, dtype, strip, count);
            for (int32_t k = 0; k < count; k++)
                sizes[k] = size_of(sizes[k]);
            taken = taken < 0 ? gt_count_taken_before(&s->vacancies, key) : taken;
            offer_strip(s, edge, sizes, count, &taken);
        }
}

void gt_end_choosing(gt_strongest *s) {
    keep_strongest(s);
    int64_t *keys = GT_TAKE(s->arena, int64_t, s->offers.count);
    for (int32_t i = 0; i < s->offers.count; i++)
        keys[i] = s->offers.at[i].key;
    gt_set_chosen(s->arena, s->choice, keys, s->offers.count);
    gt_arena_drop(s->arena, keys);
    gt_arena_drop(s->arena, s->offers.at);
}

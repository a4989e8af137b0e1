#include "io/export/index_formula.h"

enum {
    PART_COST = 32,   /* of each part of a formula */
    LEAST_ROUNDS = 3, /* any list is periodic in two */
    LEAST_SHARE = 4,  /* a shorter start of a list is not split off, so that formulas stay shallow */
    MOST_PASSES = 16  /* over a list, in search of its period */
};

/* In whole periods. */
static int32_t count_periodic(const int32_t *entries, int32_t count, int32_t period) {
    int32_t end = 2 * period;
    while (end < count && (int64_t)entries[end] - entries[end - period] ==
                              (int64_t)entries[end - period] - entries[end - 2 * period])
        end++;
    return end - end % period;
}

/* That of the longest periodic start, whose length goes to *length; 0 for none. */
static int32_t find_period(const int32_t *entries, int32_t count, int32_t *length) {
    int32_t best = 0;
    int64_t work = 0;
    *length = count / LEAST_SHARE;
    for (int32_t period = 1; period <= count / LEAST_ROUNDS && *length < count && work / MOST_PASSES < count;
         period++) {
        const int32_t found = count_periodic(entries, count, period);
        work += found - 2 * period;
        if (found / LEAST_ROUNDS < period)
            continue;
        if (found > *length) {
            best = period;
            *length = found;
        }
        period = GT_MAX(period, found / 2); /* a shorter one would end at the same place */
    }
    return best;
}

static const gt_index_formula *keep(gt_arena *arena, gt_index_formula formula) {
    gt_index_formula *kept = GT_TAKE(arena, gt_index_formula, 1);
    *kept = formula;
    kept->cost =
        PART_COST + (formula.table ? formula.count : 0) + (formula.a ? formula.a->cost + formula.b->cost : 0);
    return kept;
}

static const gt_index_formula *periodic(gt_arena *arena, const int32_t *entries, int32_t count,
                                        int32_t period) {
    if (period == 1)
        return keep(arena, (gt_index_formula){GT_INDEX_RUN, count, entries[0],
                                              .stride = count > 1 ? entries[1] - entries[0] : 1});
    int32_t *steps = GT_TAKE(arena, int32_t, period);
    for (int32_t i = 0; i < period; i++)
        steps[i] = entries[period + i] - entries[i];
    const gt_index_formula *first_round = gt_find_index_formula(arena, entries, period);
    return keep(arena, (gt_index_formula){GT_INDEX_PERIODIC, count, .a = first_round,
                                          gt_find_index_formula(arena, steps, period)});
}

/* NULL where a table is shorter. Without a periodic start, either half may have one. */
static const gt_index_formula *find_shorter(gt_arena *arena, const int32_t *entries, int32_t count) {
    if (count < LEAST_ROUNDS || count_periodic(entries, count, 1) == count)
        return periodic(arena, entries, count, 1);
    if (count < 3 * PART_COST)
        return NULL;
    int32_t length;
    const int32_t period = find_period(entries, count, &length), split = period ? length : count / 2;
    const gt_index_formula *a =
        period ? periodic(arena, entries, length, period) : find_shorter(arena, entries, split);
    if (split == count)
        return a->cost < count ? a : NULL;
    const gt_index_formula *b = find_shorter(arena, entries + split, count - split);
    if ((a ? a->cost : split) + (b ? b->cost : count - split) + 2 * PART_COST >= count)
        return NULL;
    a = a ? a : keep(arena, (gt_index_formula){GT_INDEX_TABLE, split, .table = entries});
    b = b ? b : keep(arena, (gt_index_formula){GT_INDEX_TABLE, count - split, .table = entries + split});
    return keep(arena, (gt_index_formula){GT_INDEX_JOINED, count, .a = a, b});
}

const gt_index_formula *gt_find_index_formula(gt_arena *arena, const int32_t *entries, int32_t count) {
    const gt_index_formula *formula = find_shorter(arena, entries, count);
    return formula ? formula : keep(arena, (gt_index_formula){GT_INDEX_TABLE, count, .table = entries});
}

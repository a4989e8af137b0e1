/* step_functions.h: random numbers, shuffling and the optimizers' formulas, the same on every
 * device. The includer defines GT_INLINE and GT_GLOBAL. */
#ifndef GT_STEP_FUNCTIONS_H
#define GT_STEP_FUNCTIONS_H

GT_INLINE int gt_index_at(gt_index index, GT_GLOBAL const int *tables, int i) {
    return index.table < 0 ? index.base + i * index.stride : tables[index.table + i];
}

/* The 32 bits of a set that include member i's. */
GT_INLINE unsigned gt_word_of_set(int set, GT_GLOBAL const int *tables, int i) {
    return set < 0 ? 0 : (unsigned)tables[set + (i >> 5)];
}

GT_INLINE int gt_is_in_word(unsigned word, int i) {
    return (int)(word >> (i & 31) & 1);
}

GT_INLINE int gt_is_in_set(int set, GT_GLOBAL const int *tables, int i) {
    return gt_is_in_word(gt_word_of_set(set, tables, i), i);
}

GT_INLINE unsigned gt_scramble(unsigned key, unsigned number) {
    unsigned x = key + number * 0x9e3779b9U;
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    x = (x ^ (x >> 15)) * 0x846ca68bU;
    return x ^ (x >> 16);
}

/* Uniform in [0, 1). */
GT_INLINE float gt_random_value(unsigned key, int row, int stream) {
    unsigned bits = gt_scramble(gt_scramble(key, (unsigned)stream), gt_scramble(~key, (unsigned)row));
    return (float)(bits >> 8) * (1.0F / 16777216);
}

/* The row of the data that comes at `place`. A Feistel network permutes the next power of four;
 * applying it until the result is a row permutes the rows. */
GT_INLINE int gt_shuffled_row(unsigned key, int rows, int place) {
    if (rows == 0)
        return place;
    int half = 3;
    while (half < 16 && (1 << (2 * half)) < rows)
        half++;
    unsigned mask = (1U << half) - 1, row = (unsigned)place;
    do {
        unsigned left = row >> half, right = row & mask;
        for (unsigned round = 0; round < 6; round++) {
            unsigned mixed = left ^ (gt_scramble(key, right << 3 | round) & mask);
            left = right;
            right = mixed;
        }
        row = left << half | right;
    } while (row >= (unsigned)rows);
    return (int)row;
}

GT_INLINE float gt_clip_factor(float clip_norm, GT_GLOBAL const gt_report *report) {
    if (clip_norm == 0)
        return 1;
    gt_wide total = 0;
    for (int i = 0; i < GT_PARTIAL_SUMS; i++)
        total = GT_WIDE_SUM(total, report->squared_norm[i]);
    float factor = (float)(clip_norm / (GT_WIDE_ROOT(total) + 1e-6));
    return factor > 1 ? 1 : factor;
}

/* The parameter's next value. `rule` is u->rule, apart so that a caller can make it a constant. */
GT_INLINE float gt_updated(int rule, const gt_update *u, float value, float gradient, float *first,
                           float *second) {
    gradient += u->decay * value;
    if (rule == GT_RULE_SGD || rule == GT_RULE_NESTEROV) {
        *first = u->momentum * *first + gradient;
        return value - u->rate * (rule == GT_RULE_SGD ? *first : gradient + u->momentum * *first);
    }
    *second = u->smoothing * *second + u->second_gain * gradient * gradient;
    if (rule == GT_RULE_RMSPROP)
        return value - u->rate * gradient / (sqrt(*second) + u->epsilon);
    *first = u->momentum * *first + u->first_gain * gradient;
    return value * u->shrink - u->rate * *first / (sqrt(*second) * u->correction + u->epsilon);
}
#endif

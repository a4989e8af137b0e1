/* step_functions.h: random numbers, shuffling and the optimizers' formulas, the same on every
 * device. The includer defines gt_real, gt_real_update, GT_INLINE and GT_GLOBAL. */
#ifndef GT_STEP_FUNCTIONS_H
#define GT_STEP_FUNCTIONS_H

GT_INLINE int gt_index_at(gt_index index, GT_GLOBAL const int *tables, int i) {
    return index.base + (index.table < 0 ? i * index.stride : tables[index.table + i]);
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

GT_INLINE gt_real gt_pair_function(int function, gt_real difference) {
    return function == GT_PAIR_ITSELF   ? difference
           : function == GT_PAIR_SQUARE ? difference * difference
           : function == GT_PAIR_ABS    ? fabs(difference)
           : function == GT_PAIR_SIGN   ? (gt_real)(0 < difference) - (gt_real)(difference < 0)
                                        : 1;
}

GT_INLINE unsigned gt_scramble(unsigned key, unsigned number) {
    unsigned x = key + number * 0x9e3779b9U;
    x = (x ^ (x >> 16)) * 0x7feb352dU;
    x = (x ^ (x >> 15)) * 0x846ca68bU;
    return x ^ (x >> 16);
}

/* Uniform in [0, 1). */
GT_INLINE gt_real gt_random_value(unsigned key, int row, int stream) {
    unsigned bits = gt_scramble(gt_scramble(key, (unsigned)stream), gt_scramble(~key, (unsigned)row));
    return (gt_real)(bits >> 8) * (1.0F / 16777216);
}

/* The row of the data that comes at `offset` of the epoch. A Feistel network permutes the next power of four;
 * applying it until the result is a row permutes the rows. */
GT_INLINE int gt_shuffled_row(unsigned key, int rows, int offset) {
    if (rows == 0)
        return offset;
    int half = 3;
    while (half < 16 && (1 << (2 * half)) < rows)
        half++;
    unsigned mask = (1U << half) - 1, row = (unsigned)offset;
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

GT_INLINE gt_real gt_clip_factor(gt_real clip_norm, GT_GLOBAL const gt_report *report) {
    if (clip_norm == 0)
        return 1;
    gt_wide total = 0;
    for (int i = 0; i < GT_PARTIAL_SUMS; i++)
        total = GT_WIDE_SUM(total, report->squared_norm[i]);
    gt_real factor = (gt_real)(clip_norm / (GT_WIDE_ROOT(total) + 1e-6));
    return factor > 1 ? 1 : factor;
}

GT_INLINE gt_real gt_rate_in_group(const gt_real_update *u, GT_GLOBAL const gt_real *own) {
    return own[GT_OWN_RATE] * u->correction + own[GT_OWN_FOLLOWS_RATE] * u->rate;
}

/* What is not finite stays so, to be noticed. */
GT_INLINE gt_real gt_within_bounds(gt_real value, GT_GLOBAL const gt_real *own) {
    gt_real least = own[GT_OWN_MIN], most = own[GT_OWN_MAX], bounded = value < least ? least : value;
    return value - value != 0 ? value : bounded > most ? most : bounded;
}

/* What Adam takes off a parameter with these head starts, or RMSprop without `has_momentum`. */
GT_INLINE gt_real gt_adam_step(const gt_real_update *u, gt_real rate, gt_real gradient, gt_real *first,
                               gt_real *second, int has_momentum, gt_real first_start, gt_real second_start) {
    *second = u->smoothing * *second + u->second_gain * gradient * gradient;
    if (has_momentum)
        gradient = *first = u->momentum * *first + u->first_gain * gradient;
    /* 1 - beta^(t + h), without cancellation. Both are 1 for RMSprop. */
    gt_real first_bias = u->first_bias + (1 - u->first_bias) * first_start;
    gt_real second_bias = u->second_bias + (1 - u->second_bias) * second_start;
    return rate * gradient / (first_bias * (sqrt(*second / second_bias) + u->epsilon));
}

/* A parameter's next value, by the rules that read its own settings. */
GT_INLINE gt_real gt_updated_by_own(int rule, const gt_real_update *u, gt_real value, gt_real gradient,
                                    gt_real *first, gt_real *second, GT_GLOBAL const gt_real *own) {
    const int is_grouped = rule >= GT_RULE_GROUPED,
              plain = is_grouped ? rule - GT_RULE_GROUPED : GT_RULE_ADAM;
    gt_real rate = u->rate;
    gradient += u->decay * value;
    if (is_grouped) {
        gt_real decay = own[GT_OWN_DECAY] * value;
        rate = gt_rate_in_group(u, own);
        gradient += (1 - u->shrink) * decay;
        value -= u->shrink * rate * decay;
    } else {
        value *= u->shrink;
    }
    if (plain == GT_RULE_SGD || plain == GT_RULE_NESTEROV) {
        *first = u->momentum * *first + gradient;
        value -= rate * (plain == GT_RULE_SGD ? *first : gradient + u->momentum * *first);
    } else {
        value -= gt_adam_step(u, rate, gradient, first, second, plain == GT_RULE_ADAM, own[GT_OWN_FIRST],
                              own[GT_OWN_SECOND]);
    }
    return is_grouped ? gt_within_bounds(value, own) : value;
}

/* For the rules before staggered Adam. */
GT_INLINE gt_real gt_updated_plainly(int rule, const gt_real_update *u, gt_real value, gt_real gradient,
                                     gt_real *first, gt_real *second) {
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

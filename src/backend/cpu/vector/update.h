/* update.h: the end of a step: the loss, the gradients' norm and the optimizer. */
#ifndef GT_CPU_UPDATE_H
#define GT_CPU_UPDATE_H
#include "backend/cpu/vector/functions.h"

enum { PARAMETERS_AT_A_TIME = 128, WORD = 32 };
/* SGD without momentum, which leaves the first moments untouched, so that they take no memory. */
enum { PLAIN_DESCENT = -1 };

/* By bits, since compilers make a branch of a choice between floats. */
INLINE real unless_masked(unsigned word, int32_t i, real value, real otherwise) {
#define FOUR_BITS(from) 1U << (from), 2U << (from), 4U << (from), 8U << (from)
    static const unsigned bits[WORD] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                        FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
    typedef union {
        real number;
        real_bits bits;
    } either;
    const real_bits mask = word & bits[i] ? ~(real_bits)0 : 0;
    return (either){.bits = ((either){otherwise}.bits & mask) | ((either){value}.bits & ~mask)}.number;
}

/* In several chains, since each addition of one waits for the last. */
INLINE double add_up(const real *values, size_t count) {
    enum { CHAINS = 8 };
    double chains[CHAINS] = {0}, total = 0;
    for (; count >= CHAINS; count -= CHAINS, values += CHAINS) {
#pragma omp simd
        for (int i = 0; i < CHAINS; i++)
            chains[i] += values[i];
    }
    for (size_t i = 0; i < count; i++)
        total += values[i];
    for (int i = 0; i < CHAINS; i++)
        total += chains[i];
    return total;
}

static void run_loss(const gt_job *job) {
    const gt_loss_task *loss = &job->task->loss;
    job->tile_losses[job->tile] = add_up(activation(job, loss->offset), gt_real_rows(job));
    for (size_t row = 0; loss->seed >= 0 && row < job->width; row++)
        activation(job, loss->seed)[row] = (real)job->step->row_weight;
}

INLINE double sum_squares(const gt_job *job, gt_index offsets, int32_t first, int32_t end) {
    enum { CHAINS = 16 };
    const real *gradients = parameters_of(job) + job->task->update.gradient_offset;
    double chains[CHAINS] = {0}, total = 0;
    for (; first + CHAINS <= end; first += CHAINS)
        for (int i = 0; i < CHAINS; i++)
            chains[i] += GT_WIDE_SQUARE(gradients[gt_at(job->program, offsets, first + i)]);
    for (; first < end; first++)
        total += GT_WIDE_SQUARE(gradients[gt_at(job->program, offsets, first)]);
    for (int i = 0; i < CHAINS; i++)
        total += chains[i];
    return total;
}

/* The end of the run of offsets from `first` that have their bits in one word of a set. */
INLINE int32_t end_of_word(int32_t first, int32_t end) {
    return GT_MIN((first | (WORD - 1)) + 1, end);
}

static double sum_unmasked_squares(const gt_job *job, int32_t first, int32_t end) {
    const gt_update_task *task = &job->task->update;
    const real *gradients = parameters_of(job) + task->gradient_offset;
    double chains[WORD] = {0}, total = 0;
    for (int32_t stop; first < end; first = stop) {
        const unsigned word = gt_word_of_set(task->mask, job->program->tables.at, first) >> first % WORD;
        stop = end_of_word(first, end);
#pragma omp simd
        for (int32_t i = 0; i < stop - first; i++)
            chains[i] += GT_WIDE_SQUARE(unless_masked(word, i, gradients[first + i], 0));
    }
    for (int i = 0; i < WORD; i++)
        total += chains[i];
    return total;
}

static void run_norm(const gt_job *job) {
    const gt_update_task *task = &job->task->update;
    gt_report *report = job->run->report.memory;
    for (int64_t part = job->part.begin; part < job->part.end; part++) {
        int32_t first = (int32_t)(part * task->count / GT_PARTIAL_SUMS),
                end = (int32_t)((part + 1) * task->count / GT_PARTIAL_SUMS);
        int32_t base = task->offsets.base;
        report->squared_norm[part] = !gt_is_run(task->offsets) ? sum_squares(job, task->offsets, first, end)
                                     : task->mask < 0 ? sum_squares(job, (gt_index){base, 1, -1}, first, end)
                                                      : sum_unmasked_squares(job, base + first, base + end);
    }
}

typedef struct {
    real *values, *gradients, *first, *second;
    const real *own_settings; /* NULL for a plain rule */
    size_t own_floats;
} parameters;

INLINE parameters parameters_from(const parameters *all, int32_t at) {
    return (parameters){all->values + at,
                        all->gradients + at,
                        all->first + at,
                        all->second + at,
                        all->own_settings ? all->own_settings + all->own_floats * (size_t)at : NULL,
                        all->own_floats};
}

/* The parameter's next value. `rule` is u->rule, apart so that a caller can make it a constant.
 * Its own settings are number `offset` of `own_settings`. */
INLINE real updated(int rule, const gt_real_update *u, real value, real gradient, real *first, real *second,
                    const real *own_settings, int offset) {
    if (rule == PLAIN_DESCENT)
        return gt_updated_plainly(GT_RULE_SGD, u, value, gradient, &(real){0}, second);
    if (rule < GT_RULE_STAGGERED_ADAM)
        return gt_updated_plainly(rule, u, value, gradient, first, second);
    return gt_updated_by_own(rule, u, value, gradient, first, second,
                             own_settings + (long)offset * GT_OWN_FLOATS_OF(rule));
}

/* Returns work(rule, ...) with the rule as a constant, so that each has a vector loop of its own. */
#define RETURN_BY_RULE(u, work, ...)                                                                         \
    switch ((u)->rule == GT_RULE_SGD && (u)->momentum == 0 ? PLAIN_DESCENT : (u)->rule) {                    \
    case PLAIN_DESCENT: return work(PLAIN_DESCENT, __VA_ARGS__);                                             \
    case GT_RULE_SGD: return work(GT_RULE_SGD, __VA_ARGS__);                                                 \
    case GT_RULE_NESTEROV: return work(GT_RULE_NESTEROV, __VA_ARGS__);                                       \
    case GT_RULE_ADAM: return work(GT_RULE_ADAM, __VA_ARGS__);                                               \
    case GT_RULE_RMSPROP: return work(GT_RULE_RMSPROP, __VA_ARGS__);                                         \
    case GT_RULE_STAGGERED_ADAM: return work(GT_RULE_STAGGERED_ADAM, __VA_ARGS__);                           \
    case GT_RULE_GROUPED + GT_RULE_SGD: return work(GT_RULE_GROUPED + GT_RULE_SGD, __VA_ARGS__);             \
    case GT_RULE_GROUPED + GT_RULE_NESTEROV: return work(GT_RULE_GROUPED + GT_RULE_NESTEROV, __VA_ARGS__);   \
    case GT_RULE_GROUPED + GT_RULE_ADAM: return work(GT_RULE_GROUPED + GT_RULE_ADAM, __VA_ARGS__);           \
    default: return work(GT_RULE_GROUPED + GT_RULE_RMSPROP, __VA_ARGS__);                                    \
    }

/* Gives whether a new value is not finite. `rule` is a constant. */
INLINE bool update_by(int rule, const gt_real_update update, real clip, parameters p, int32_t count) {
    int failed = 0;
#pragma omp simd reduction(| : failed)
    for (int32_t i = 0; i < count; i++) {
        real value = updated(rule, &update, p.values[i], clip * p.gradients[i], &p.first[i], &p.second[i],
                             p.own_settings, i);
        p.values[i] = value;
        failed |= value - value != 0;
    }
    return failed;
}

OUTLINE bool update_run(const gt_real_update *update, real clip, const parameters *all, int32_t at,
                        int32_t count) {
    parameters p = parameters_from(all, at);
    RETURN_BY_RULE(update, update_by, *update, clip, p, count)
}

/* Place i has bit i of the word, and a new value that is not finite makes flaws[i] NaN. `rule` is fixed. */
INLINE void update_word(int rule, const gt_real_update update, real clip, parameters p, int32_t count,
                        unsigned word, real *flaws) {
#pragma omp simd
    for (int32_t i = 0; i < count; i++) {
        real first = p.first[i], second = p.second[i];
        real value =
            updated(rule, &update, p.values[i], clip * p.gradients[i], &first, &second, p.own_settings, i);
        flaws[i] += unless_masked(word, i, value - value, 0);
        p.values[i] = unless_masked(word, i, value, p.values[i]);
        if (rule != GT_RULE_RMSPROP && rule != PLAIN_DESCENT)
            p.first[i] = unless_masked(word, i, first, p.first[i]);
        if (rule != GT_RULE_SGD && rule != GT_RULE_NESTEROV && rule != PLAIN_DESCENT)
            p.second[i] = unless_masked(word, i, second, p.second[i]);
    }
}

INLINE bool update_words(int rule, const gt_job *job, const gt_real_update update, real clip,
                         const parameters all, gt_range offsets) {
    const int32_t *words = job->program->tables.at + job->task->update.mask;
    real flaws[WORD] = {0}, flaw = 0;
    for (int32_t at = offsets.begin, stop; at < offsets.end; at = stop) {
        const unsigned word = gt_word_of_set(0, words, at);
        parameters p = parameters_from(&all, at);
        stop = end_of_word(at, offsets.end);
        if (stop - at < WORD)
            update_word(rule, update, clip, p, stop - at, word >> at % WORD, flaws);
        else if (word != ~0U)
            update_word(rule, update, clip, p, WORD, word, flaws);
    }
    for (int i = 0; i < WORD; i++)
        flaw += flaws[i];
    return flaw != 0;
}

OUTLINE bool update_unmasked(const gt_job *job, const gt_real_update *update, real clip,
                             const parameters *all, gt_range offsets) {
    RETURN_BY_RULE(update, update_words, job, *update, clip, *all, offsets)
}

/* Parameters that lie apart are brought together, since the arithmetic costs more than the moves. */
static bool update_scattered(const gt_job *job, const gt_real_update *update, real clip,
                             const parameters *all, int32_t first, int count) {
    int32_t offsets[PARAMETERS_AT_A_TIME], apart = 0,
                                           base = gt_at(job->program, job->task->update.offsets, first);
    for (int i = 0; i < count; i++) {
        offsets[i] = gt_at(job->program, job->task->update.offsets, first + i);
        apart |= offsets[i] - i - base;
    }
    if (!apart)
        return update_run(update, clip, all, base, count);
    real room[4][PARAMETERS_AT_A_TIME], own_settings[PARAMETERS_AT_A_TIME * GT_OWN_FLOATS];
    parameters near = {room[0], room[1], room[2], room[3], own_settings, all->own_floats};
    for (int i = 0; all->own_settings && i < count; i++)
        for (size_t k = 0; k < all->own_floats; k += 2)
            memcpy(own_settings + all->own_floats * (size_t)i + k,
                   all->own_settings + all->own_floats * (size_t)offsets[i] + k, sizeof(real[2]));
    for (int i = 0; i < count; i++) {
        near.values[i] = all->values[offsets[i]];
        near.gradients[i] = all->gradients[offsets[i]];
        near.first[i] = all->first[offsets[i]];
        near.second[i] = all->second[offsets[i]];
    }
    bool failed = update_run(update, clip, &near, 0, count);
    for (int i = 0; i < count; i++) {
        all->values[offsets[i]] = near.values[i];
        all->first[offsets[i]] = near.first[i];
        all->second[offsets[i]] = near.second[i];
    }
    return failed;
}

static bool update_part(const gt_job *job, const gt_real_update *update, real clip) {
    const gt_update_task *task = &job->task->update;
    parameters all = {parameters_of(job),
                      parameters_of(job) + task->gradient_offset,
                      job->run->first_moments.memory,
                      job->run->second_moments.memory,
                      job->run->own_settings.memory,
                      GT_OWN_FLOATS_OF(update->rule)};
    gt_range part = job->part;
    bool failed = false;
    int32_t base = task->offsets.base;
    if (gt_is_run(task->offsets) && task->mask >= 0)
        failed = update_unmasked(job, update, clip, &all, (gt_range){base + part.begin, base + part.end});
    else if (gt_is_run(task->offsets))
        failed = update_run(update, clip, &all, base + part.begin, part.end - part.begin);
    else
        for (int32_t at = part.begin; at < part.end; at += PARAMETERS_AT_A_TIME)
            failed |=
                update_scattered(job, update, clip, &all, at, GT_MIN(PARAMETERS_AT_A_TIME, part.end - at));
    return failed;
}

/* The plain rule that does what `u` does for parameters with these own settings, but for their bounds. */
static gt_real_update plain_update(const gt_real_update *u, const real *own) {
    gt_real_update plain = *u;
    plain.rule = u->rule < GT_RULE_GROUPED ? GT_RULE_ADAM : u->rule - GT_RULE_GROUPED;
    if (u->rule >= GT_RULE_GROUPED) {
        plain.rate = gt_rate_in_group(u, own);
        plain.decay = (1 - u->shrink) * own[GT_OWN_DECAY];
        plain.shrink = 1 - u->shrink * plain.rate * own[GT_OWN_DECAY];
    }
    plain.rate /= u->first_bias + (1 - u->first_bias) * own[GT_OWN_FIRST];
    plain.correction = 1 / sqrt(u->second_bias + (1 - u->second_bias) * own[GT_OWN_SECOND]);
    return plain;
}

/* The first of the part's parameters whose offset is not below this one. Their offsets ascend. */
static int32_t first_from(const gt_job *job, int32_t offset) {
    gt_range range = job->part;
    while (range.begin < range.end) {
        int32_t middle = range.begin + (range.end - range.begin) / 2;
        if (gt_at(job->program, job->task->update.offsets, middle) < offset)
            range.begin = middle + 1;
        else
            range.end = middle;
    }
    return range.begin;
}

static void keep_within_bounds(const gt_job *job, const real *own) {
    const gt_update_task *task = &job->task->update;
    for (int32_t i = job->part.begin; i < job->part.end; i++) {
        int32_t offset = gt_at(job->program, task->offsets, i);
        real bounded = gt_within_bounds(parameters_of(job)[offset], own);
        /* Few are out of bounds, whereas no branch predictor knows which are masked. */
        if (bounded != parameters_of(job)[offset] &&
            !gt_is_in_set(task->mask, job->program->tables.at, offset))
            parameters_of(job)[offset] = bounded;
    }
}

/* Each span runs at the speed of a plain rule. */
static bool update_spans(const gt_job *job, const gt_real_update *update, real clip) {
    gt_job piece = *job;
    piece.part.end = job->part.begin;
    bool failed = false;
    for (const gt_own_span *span = job->run->spans; span < job->run->spans + job->run->span_count; span++) {
        real own[GT_OWN_FLOATS];
        for (int i = 0; i < GT_OWN_FLOATS; i++)
            own[i] = (real)span->own[i];
        piece.part = (gt_range){piece.part.end, first_from(job, span->end)};
        const gt_real_update plain = plain_update(update, own);
        failed |= piece.part.begin < piece.part.end && update_part(&piece, &plain, clip);
        if (update->rule >= GT_RULE_GROUPED && (isfinite(own[GT_OWN_MIN]) || isfinite(own[GT_OWN_MAX])))
            keep_within_bounds(&piece, own);
    }
    return failed;
}

static void run_update(const gt_job *job) {
    gt_report *report = job->run->report.memory;
    if (report->failed_step)
        return;
#ifdef __SSE__ /* the moments of idle weights decay into subnormals, which are many times slower */
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
#endif
    const gt_real_update update = update_of(job);
    real clip = gt_clip_factor(update.clip_norm, report);
    bool has_spans = update.rule >= GT_RULE_STAGGERED_ADAM && job->run->span_count > 0;
    bool failed = (has_spans ? update_spans : update_part)(job, &update, clip);
#ifdef __SSE__
    _mm_setcsr(mode);
#endif
    if (failed)
        __atomic_store_n(&report->update_failed, 1, __ATOMIC_RELAXED);
}
#endif

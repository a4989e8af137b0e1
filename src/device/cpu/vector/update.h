/* update.h: the end of a step: the loss, the gradients' norm and the optimizer. */
#ifndef GT_CPU_UPDATE_H
#define GT_CPU_UPDATE_H
#include "device/cpu/vector/functions.h"

enum { PARAMETERS_AT_A_TIME = 128, WORD = 32 };

/* By bits, since compilers make a branch of a choice between floats. */
INLINE float unless_held(unsigned word, int32_t i, float value, float otherwise) {
#define FOUR_BITS(from) 1U << (from), 2U << (from), 4U << (from), 8U << (from)
    static const unsigned bits[WORD] = {FOUR_BITS(0),  FOUR_BITS(4),  FOUR_BITS(8),  FOUR_BITS(12),
                                        FOUR_BITS(16), FOUR_BITS(20), FOUR_BITS(24), FOUR_BITS(28)};
    typedef union {
        float number;
        unsigned bits;
    } either;
    const unsigned held = word & bits[i] ? ~0U : 0;
    return (either){.bits = ((either){otherwise}.bits & held) | ((either){value}.bits & ~held)}.number;
}

static void run_loss(const gt_job *job) {
    const gt_loss_task *loss = &job->task->loss;
    double total = 0;
    for (size_t row = 0, real = gt_real_rows(job); row < real; row++)
        total += gt_slot(job, loss->slot)[row];
    job->tile_losses[job->tile] = total;
    for (size_t row = 0; loss->seed >= 0 && row < job->width; row++)
        gt_slot(job, loss->seed)[row] = job->step->row_weight;
}

INLINE double sum_squares(const gt_job *job, gt_index slots, int32_t first, int32_t end) {
    enum { CHAINS = 16 };
    const float *gradients = job->u + job->task->update.gradient_offset;
    double chains[CHAINS] = {0}, total = 0;
    for (; first + CHAINS <= end; first += CHAINS)
        for (int i = 0; i < CHAINS; i++)
            chains[i] += GT_WIDE_SQUARE(gradients[gt_at(job->program, slots, first + i)]);
    for (; first < end; first++)
        total += GT_WIDE_SQUARE(gradients[gt_at(job->program, slots, first)]);
    for (int i = 0; i < CHAINS; i++)
        total += chains[i];
    return total;
}

/* The end of the run of places from `first` that have their bits in one word of a set. */
INLINE int32_t end_of_word(int32_t first, int32_t end) {
    return GT_MIN((first | (WORD - 1)) + 1, end);
}

static double sum_unheld_squares(const gt_job *job, int32_t first, int32_t end) {
    const gt_update_task *task = &job->task->update;
    const float *gradients = job->u + task->gradient_offset;
    double chains[WORD] = {0}, total = 0;
    for (int32_t stop; first < end; first = stop) {
        const unsigned word = gt_word_of_set(task->held, job->program->tables.at, first) >> first % WORD;
        stop = end_of_word(first, end);
#pragma omp simd
        for (int32_t i = 0; i < stop - first; i++)
            chains[i] += GT_WIDE_SQUARE(unless_held(word, i, gradients[first + i], 0));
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
        int32_t base = task->slots.base;
        report->squared_norm[part] = !gt_is_run(task->slots) ? sum_squares(job, task->slots, first, end)
                                     : task->held < 0 ? sum_squares(job, (gt_index){base, 1, -1}, first, end)
                                                      : sum_unheld_squares(job, base + first, base + end);
    }
}

typedef struct {
    float *values, *gradients, *first, *second;
} parameters;

/* Gives whether a new value is not finite. `rule` is a constant. */
INLINE bool update_by(int rule, const gt_update update, float clip, parameters p, int32_t count) {
    int failed = 0;
#pragma omp simd reduction(| : failed)
    for (int32_t i = 0; i < count; i++) {
        float value =
            gt_updated(rule, &update, p.values[i], clip * p.gradients[i], &p.first[i], &p.second[i]);
        p.values[i] = value;
        failed |= value - value != 0;
    }
    return failed;
}

OUTLINE bool update_run(const gt_update *update, float clip, const parameters *all, int32_t at,
                        int32_t count) {
    parameters p = {all->values + at, all->gradients + at, all->first + at, all->second + at};
    switch (update->rule) {
    case GT_RULE_SGD: return update_by(GT_RULE_SGD, *update, clip, p, count);
    case GT_RULE_NESTEROV: return update_by(GT_RULE_NESTEROV, *update, clip, p, count);
    case GT_RULE_ADAM: return update_by(GT_RULE_ADAM, *update, clip, p, count);
    default: return update_by(GT_RULE_RMSPROP, *update, clip, p, count);
    }
}

/* Place i has bit i of the word, and a new value that is not finite makes flaws[i] NaN. `rule` is fixed. */
INLINE void update_word(int rule, const gt_update update, float clip, parameters p, int32_t count,
                        unsigned word, float *flaws) {
#pragma omp simd
    for (int32_t i = 0; i < count; i++) {
        float first = p.first[i], second = p.second[i];
        float value = gt_updated(rule, &update, p.values[i], clip * p.gradients[i], &first, &second);
        flaws[i] += unless_held(word, i, value - value, 0);
        p.values[i] = unless_held(word, i, value, p.values[i]);
        if (rule != GT_RULE_RMSPROP)
            p.first[i] = unless_held(word, i, first, p.first[i]);
        if (rule == GT_RULE_ADAM || rule == GT_RULE_RMSPROP)
            p.second[i] = unless_held(word, i, second, p.second[i]);
    }
}

INLINE bool update_words(int rule, const gt_job *job, float clip, const parameters all, gt_range places) {
    const gt_update update = job->step->update;
    const int32_t *words = job->program->tables.at + job->task->update.held;
    float flaws[WORD] = {0}, flaw = 0;
    for (int32_t at = places.begin, stop; at < places.end; at = stop) {
        const unsigned word = gt_word_of_set(0, words, at);
        parameters p = {all.values + at, all.gradients + at, all.first + at, all.second + at};
        stop = end_of_word(at, places.end);
        if (stop - at < WORD)
            update_word(rule, update, clip, p, stop - at, word >> at % WORD, flaws);
        else if (word != ~0U)
            update_word(rule, update, clip, p, WORD, word, flaws);
    }
    for (int i = 0; i < WORD; i++)
        flaw += flaws[i];
    return flaw != 0;
}

OUTLINE bool update_unheld(const gt_job *job, float clip, const parameters *all, gt_range places) {
    switch (job->step->update.rule) {
    case GT_RULE_SGD: return update_words(GT_RULE_SGD, job, clip, *all, places);
    case GT_RULE_NESTEROV: return update_words(GT_RULE_NESTEROV, job, clip, *all, places);
    case GT_RULE_ADAM: return update_words(GT_RULE_ADAM, job, clip, *all, places);
    default: return update_words(GT_RULE_RMSPROP, job, clip, *all, places);
    }
}

/* Parameters that lie apart are brought together, since the arithmetic costs more than the moves. */
static bool update_scattered(const gt_job *job, float clip, const parameters *all, int32_t first, int count) {
    int32_t slots[PARAMETERS_AT_A_TIME], apart = 0,
                                         base = gt_at(job->program, job->task->update.slots, first);
    for (int i = 0; i < count; i++) {
        slots[i] = gt_at(job->program, job->task->update.slots, first + i);
        apart |= slots[i] - i - base;
    }
    if (!apart)
        return update_run(&job->step->update, clip, all, base, count);
    float room[4][PARAMETERS_AT_A_TIME];
    parameters near = {room[0], room[1], room[2], room[3]};
    for (int i = 0; i < count; i++) {
        near.values[i] = all->values[slots[i]];
        near.gradients[i] = all->gradients[slots[i]];
        near.first[i] = all->first[slots[i]];
        near.second[i] = all->second[slots[i]];
    }
    bool failed = update_run(&job->step->update, clip, &near, 0, count);
    for (int i = 0; i < count; i++) {
        all->values[slots[i]] = near.values[i];
        all->first[slots[i]] = near.first[i];
        all->second[slots[i]] = near.second[i];
    }
    return failed;
}

static void run_update(const gt_job *job) {
    const gt_update_task *task = &job->task->update;
    gt_report *report = job->run->report.memory;
    if (report->failed_step)
        return;
#ifdef __SSE__ /* the moments of idle weights decay into subnormals, which are many times slower */
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | _MM_FLUSH_ZERO_ON);
#endif
    float clip = gt_clip_factor(job->step->update.clip_norm, report);
    parameters all = {job->u, job->u + task->gradient_offset, job->run->first_moments.memory,
                      job->run->second_moments.memory};
    gt_range part = job->part;
    bool failed = false;
    int32_t base = task->slots.base;
    if (gt_is_run(task->slots) && task->held >= 0)
        failed = update_unheld(job, clip, &all, (gt_range){base + part.begin, base + part.end});
    else if (gt_is_run(task->slots))
        failed = update_run(&job->step->update, clip, &all, base + part.begin, part.end - part.begin);
    else
        for (int32_t at = part.begin; at < part.end; at += PARAMETERS_AT_A_TIME)
            failed |= update_scattered(job, clip, &all, at, GT_MIN(PARAMETERS_AT_A_TIME, part.end - at));
#ifdef __SSE__
    _mm_setcsr(mode);
#endif
    if (failed)
        __atomic_store_n(&report->update_failed, 1, __ATOMIC_RELAXED);
}
#endif

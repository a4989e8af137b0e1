/* sums.h: sparse sums. */
#ifndef GT_CPU_SUMS_H
#define GT_CPU_SUMS_H
#include "device/cpu/vector/functions.h"

enum { SUM_VECTORS = 4 };

INLINE float bias_of(const gt_job *job, int32_t r) {
    int32_t bias = gt_at(job->program, job->task->sum.bias, r);
    return bias < 0 ? 0 : job->u[bias];
}

/* A tile of one row, or U. */
static void sum_numbers(const gt_job *job) {
    const gt_sum sum = job->task->sum;
    const float *v = job->v, *factors = sum.uniform_factors ? job->u : v;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        gt_range entries = gt_entries_of(job, sum.start, r);
        float *out = job->v + gt_at(job->program, sum.out, r), total = bias_of(job, r);
        for (int32_t e = entries.begin; e < entries.end; e++) {
            int32_t source = gt_at(job->program, sum.source, e), factor = gt_at(job->program, sum.factor, e);
            if (source < 0)
                continue;
            float weight = factor < 0 ? 1 : factors[factor], term = v[source] * weight;
            bool guards = sum.guarded && isnan(term) && !(sum.uniform_factors && isfinite(weight));
            total += guards ? gt_value_SCALE(v[source], weight, 0) : term;
        }
        *out = sum.accumulate ? *out + total : total;
    }
}

/* Here and below, `vectors` is a constant: how many of a slot's vectors, from `row`, go through at once. */
INLINE void sum_anything(const gt_job *job, size_t row, int vectors) {
    const gt_sum sum = job->task->sum;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        gt_range entries = gt_entries_of(job, sum.start, r);
        vector totals[SUM_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++)
            totals[j] = splat(bias_of(job, r));
        for (int32_t e = entries.begin; e < entries.end; e++) {
            int32_t source = gt_at(job->program, sum.source, e), factor = gt_at(job->program, sum.factor, e);
            if (source < 0)
                continue;
            bool varies = factor >= 0 && !sum.uniform_factors;
            float weight = factor < 0 || varies ? 1 : job->u[factor];
            bool guards = sum.guarded && (varies || !isfinite(weight));
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                vector in = load(gt_slot(job, source) + row + j * LANES),
                       other = varies ? load(gt_slot(job, factor) + row + j * LANES) : splat(weight);
                totals[j] =
                    guards ? totals[j] + guarded_product(in, other) : multiply_add(in, other, totals[j]);
            }
        }
        float *out = gt_slot_at(job, sum.out, r) + row;
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store(out + j * LANES, sum.accumulate ? load(out + j * LANES) + totals[j] : totals[j]);
    }
}

INLINE void add_multiple(vector *totals, const float *in, float weight, int vectors) {
    UNROLLED
    for (int j = 0; j < vectors; j++)
        totals[j] = multiply_add(load(in + j * LANES), splat(weight), totals[j]);
}

/* Even and odd entries have their own totals, so that one addition need not wait for the last. */
INLINE void sum_long_rows(const gt_job *job, size_t row, int vectors, const float *weights) {
    const gt_sum sum = job->task->sum;
    const int32_t *sources = job->program->tables.at + sum.source.table;
    const float *v = job->v + row;
    size_t width = job->width;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        gt_range entries = gt_entries_of(job, sum.start, r);
        vector even[SUM_VECTORS], odd[SUM_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            even[j] = splat(bias_of(job, r));
            odd[j] = splat(0);
        }
        int64_t e = entries.begin;
        for (; e + 1 < entries.end; e += 2) {
            add_multiple(even, v + (size_t)sources[e] * width, weights ? weights[e] : 1, vectors);
            add_multiple(odd, v + (size_t)sources[e + 1] * width, weights ? weights[e + 1] : 1, vectors);
        }
        if (e < entries.end)
            add_multiple(even, v + (size_t)sources[e] * width, weights ? weights[e] : 1, vectors);
        float *out = gt_slot_at(job, sum.out, r) + row;
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store(out + j * LANES,
                  sum.accumulate ? load(out + j * LANES) + (even[j] + odd[j]) : even[j] + odd[j]);
    }
}

/* Goes by entry, since the end of so short a row cannot be predicted. */
INLINE void sum_short_rows(const gt_job *job, size_t row, int vectors) {
    const gt_sum *sum = &job->task->sum;
    const int32_t *sources = job->program->tables.at + sum->source.table, *targets = job->prepared->targets;
    const float *weights = job->prepared->weights;
    float *v = job->v + row;
    size_t width = job->width;
    for (int64_t e = gt_at(job->program, sum->start, job->part.begin),
                 end = gt_at(job->program, sum->start, job->part.end);
         e < end; e++) {
        const float *in = v + (size_t)sources[e] * width;
        float *out = v + (size_t)targets[e] * width;
        vector weight = splat(weights ? weights[e] : 1);
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store(out + j * LANES, multiply_add(load(in + j * LANES), weight, load(out + j * LANES)));
    }
}

INLINE void copy_sources(const gt_job *job, size_t row, int vectors) {
    const gt_index out = job->task->sum.out;
    const int32_t *sources = job->program->tables.at + job->task->sum.source.table;
    const gt_job copy = *job; /* so that no store can be thought to change it */
    for (int32_t r = copy.part.begin; r < copy.part.end; r++) {
        const float *from = sources[r] < 0 ? NULL : gt_slot(&copy, sources[r]) + row;
        float *to = gt_slot_at(&copy, out, r) + row;
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store(to + j * LANES, from ? load(from + j * LANES) : splat(0));
    }
}

INLINE void sum_vectors(const gt_job *job, gt_sum_form form, size_t *row, int vectors) {
    for (; *row + (size_t)vectors * LANES <= job->width; *row += (size_t)vectors * LANES)
        if (form == GT_COPIES)
            copy_sources(job, *row, vectors);
        else if (form == GT_SHORT_ROWS)
            sum_short_rows(job, *row, vectors);
        else if (form == GT_LONG_ROWS && job->prepared->weights)
            sum_long_rows(job, *row, vectors, job->prepared->weights);
        else if (form == GT_LONG_ROWS)
            sum_long_rows(job, *row, vectors, NULL);
        else
            sum_anything(job, *row, vectors);
}

static void copy_numbers(const gt_job *job) {
    const gt_index out = job->task->sum.out;
    const int32_t *sources = job->program->tables.at + job->task->sum.source.table;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        /* Without a branch: the zeros of a pruned layer come at random. */
        uint32_t bits = bits_of(job->v[GT_MAX(sources[r], 0)]) & -(uint32_t)(sources[r] >= 0);
        job->v[gt_at(job->program, out, r)] = float_of(bits);
    }
}

static void run_sum(const gt_job *job) {
    gt_sum_form form = job->prepared->wild_step == job->serial ? GT_ANY_SUM : job->prepared->form;
    if (job->width == 1) {
        (form == GT_COPIES ? copy_numbers : sum_numbers)(job);
        return;
    }
    size_t row = 0;
    sum_vectors(job, form, &row, SUM_VECTORS);
    sum_vectors(job, form, &row, 2);
    sum_vectors(job, form, &row, 1);
}

/* Every tile reads the weights, so they are put in the order of the entries once a step. */
static void pack_weights(const gt_job *job) {
    const gt_sum sum = job->task->sum;
    float *restrict weights = job->prepared->weights;
    int32_t first = gt_at(job->program, sum.start, job->part.begin),
            end = gt_at(job->program, sum.start, job->part.end), wild = 0;
    for (int32_t e = first; e < end; e++) {
        int32_t factor = gt_at(job->program, sum.factor, e);
        weights[e] = factor < 0 ? 1 : job->u[factor];
    }
    for (int32_t e = first; sum.guarded && e < end; e++)
        wild |= weights[e] - weights[e] != 0;
    if (wild)
        job->prepared->wild_step = job->serial;
}
#endif

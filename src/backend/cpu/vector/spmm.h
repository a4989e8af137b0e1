/* spmm.h: sparse sums. */
#ifndef GT_CPU_SPMM_H
#define GT_CPU_SPMM_H
#include "backend/cpu/vector/functions.h"

enum { SUM_VECTORS = 4 };

INLINE real bias_of(const gt_job *job, int32_t r) {
    int32_t bias = gt_at(job->program, job->task->spmm.bias, r);
    return bias < 0 ? 0 : parameters_of(job)[bias];
}

/* A tile of one row, or the parameters. */
static void sum_numbers(const gt_job *job) {
    const gt_spmm spmm = job->task->spmm;
    const real *v = activations_of(job), *factors = spmm.invariant_factors ? parameters_of(job) : v;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        gt_range entries = gt_entries_of(job, spmm.start, r);
        real *out = activations_of(job) + gt_at(job->program, spmm.out, r), total = bias_of(job, r);
        for (int32_t e = entries.begin; e < entries.end; e++) {
            int32_t source = gt_at(job->program, spmm.source, e),
                    factor = gt_at(job->program, spmm.factor, e);
            if (source < 0)
                continue;
            real weight = factor < 0 ? 1 : factors[factor], term = v[source] * weight;
            bool guards = spmm.guarded && isnan(term) && !(spmm.invariant_factors && isfinite(weight));
            total += guards ? gt_value_SCALE(v[source], weight, 0) : term;
        }
        *out = spmm.accumulate ? *out + total : total;
    }
}

/* Here and below, `vectors` is a constant: how many of an activation's vectors, from `row`, go through at
 * once. Only a single one may have fewer than LANES `lanes`. */
INLINE void sum_anything(const gt_job *job, size_t row, int vectors, int lanes) {
    const gt_spmm spmm = job->task->spmm;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        gt_range entries = gt_entries_of(job, spmm.start, r);
        vector totals[SUM_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++)
            totals[j] = splat(bias_of(job, r));
        for (int32_t e = entries.begin; e < entries.end; e++) {
            int32_t source = gt_at(job->program, spmm.source, e),
                    factor = gt_at(job->program, spmm.factor, e);
            if (source < 0)
                continue;
            bool varies = factor >= 0 && !spmm.invariant_factors;
            real weight = factor < 0 || varies ? 1 : parameters_of(job)[factor];
            bool guards = spmm.guarded && (varies || !isfinite(weight));
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                vector in = load_up_to(activation(job, source) + row + j * LANES, lanes),
                       other = varies ? load_up_to(activation(job, factor) + row + j * LANES, lanes)
                                      : splat(weight);
                totals[j] =
                    guards ? totals[j] + guarded_product(in, other) : multiply_add(in, other, totals[j]);
            }
        }
        real *out = activation_at(job, spmm.out, r) + row;
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store_up_to(out + j * LANES,
                        spmm.accumulate ? load_up_to(out + j * LANES, lanes) + totals[j] : totals[j], lanes);
    }
}

OUTLINE void sum_one_with_care(gt_job job, int32_t r, size_t row, size_t rows) {
    job.part = (gt_range){r, r + 1};
    for (size_t end = row + rows; row < end; row += LANES)
        sum_anything(&job, row, 1, lanes_from(row, end));
}

INLINE size_t offset_at(const int32_t *tables, gt_index index, int32_t i) {
    return (size_t)(index.base + (index.table < 0 ? (int64_t)i * index.stride : tables[index.table + i]));
}

/* As in the statistics of a normalization and their adjoints. Such a task most often goes through memory in
 * order, and does little with it. The guard only matters when something is not finite, which the plain sum
 * shows. */
INLINE void sum_products(const gt_job *job, size_t row, int vectors, int lanes, bool has_factors) {
    const gt_spmm spmm = job->task->spmm;
    const int32_t *tables = job->program->tables.at, last = job->part.end;
    const size_t width = job->width, ahead = 24 * width;
    real *v = activations_of(job) + row;
    for (int32_t r = job->part.begin, e = gt_at(job->program, spmm.start, r); r < last; r++) {
        vector totals[SUM_VECTORS] = {0}, any = splat(0);
        for (const int32_t end = (int32_t)offset_at(tables, spmm.start, r + 1); e < end; e++) {
            const real *in = v + offset_at(tables, spmm.source, e) * width,
                       *other = has_factors ? v + offset_at(tables, spmm.factor, e) * width : in;
            UNROLLED
            for (int j = 0; j < vectors; j++) {
                __builtin_prefetch(other + ahead + j * LANES, 0, 2);
                totals[j] =
                    multiply_add(load_up_to(in + j * LANES, lanes),
                                 has_factors ? load_up_to(other + j * LANES, lanes) : splat(1), totals[j]);
            }
        }
        UNROLLED
        for (int j = 0; j < vectors; j++)
            any += totals[j];
        if (has_factors && spmm.guarded && has_nan(any)) {
            sum_one_with_care(*job, r, row, (size_t)vectors * lanes);
            continue;
        }
        real *out = v + offset_at(tables, spmm.out, r) * width;
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            __builtin_prefetch(out + ahead + j * LANES, 0, 2);
            store_up_to(out + j * LANES,
                        spmm.accumulate ? load_up_to(out + j * LANES, lanes) + totals[j] : totals[j], lanes);
        }
    }
}

INLINE void add_multiple(vector *totals, const real *in, real weight, int vectors, int lanes) {
    UNROLLED
    for (int j = 0; j < vectors; j++)
        totals[j] = multiply_add(load_up_to(in + j * LANES, lanes), splat(weight), totals[j]);
}

/* Even and odd entries have their own totals, so that one addition need not wait for the last. */
INLINE void sum_long_rows(const gt_job *job, size_t row, int vectors, int lanes, const real *weights) {
    const gt_spmm spmm = job->task->spmm;
    const int32_t *sources = job->program->tables.at + spmm.source.table;
    size_t width = job->width;
    const real *v = activation(job, spmm.source.base) + row;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        gt_range entries = gt_entries_of(job, spmm.start, r);
        vector even[SUM_VECTORS], odd[SUM_VECTORS];
        UNROLLED
        for (int j = 0; j < vectors; j++) {
            even[j] = splat(bias_of(job, r));
            odd[j] = splat(0);
        }
        int64_t e = entries.begin;
        for (; e + 1 < entries.end; e += 2) {
            add_multiple(even, v + (size_t)sources[e] * width, weights ? weights[e] : 1, vectors, lanes);
            add_multiple(odd, v + (size_t)sources[e + 1] * width, weights ? weights[e + 1] : 1, vectors,
                         lanes);
        }
        if (e < entries.end)
            add_multiple(even, v + (size_t)sources[e] * width, weights ? weights[e] : 1, vectors, lanes);
        real *out = activation_at(job, spmm.out, r) + row;
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store_up_to(out + j * LANES,
                        spmm.accumulate ? load_up_to(out + j * LANES, lanes) + (even[j] + odd[j])
                                        : even[j] + odd[j],
                        lanes);
    }
}

/* Goes by entry, since the end of so short a row cannot be predicted. */
INLINE void sum_short_rows(const gt_job *job, size_t row, int vectors, int lanes) {
    const gt_spmm *spmm = &job->task->spmm;
    const int32_t *sources = job->program->tables.at + spmm->source.table, *targets = job->prepared->targets;
    const real *weights = job->prepared->weights;
    real *v = activations_of(job) + row;
    size_t width = job->width;
    for (int64_t e = gt_at(job->program, spmm->start, job->part.begin),
                 end = gt_at(job->program, spmm->start, job->part.end);
         e < end; e++) {
        const real *in = v + (size_t)sources[e] * width;
        real *out = v + (size_t)targets[e] * width;
        vector weight = splat(weights ? weights[e] : 1);
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store_up_to(
                out + j * LANES,
                multiply_add(load_up_to(in + j * LANES, lanes), weight, load_up_to(out + j * LANES, lanes)),
                lanes);
    }
}

INLINE void copy_sources(const gt_job *job, size_t row, int vectors, int lanes) {
    const gt_index out = job->task->spmm.out;
    const int32_t *sources = job->program->tables.at + job->task->spmm.source.table;
    const gt_job copy = *job; /* so that no store can be thought to change it */
    for (int32_t r = copy.part.begin; r < copy.part.end; r++) {
        const real *from = sources[r] < 0 ? NULL : activation(&copy, sources[r]) + row;
        real *to = activation_at(&copy, out, r) + row;
        UNROLLED
        for (int j = 0; j < vectors; j++)
            store_up_to(to + j * LANES, from ? load_up_to(from + j * LANES, lanes) : splat(0), lanes);
    }
}

INLINE void sum_vectors(const gt_job *job, gt_spmm_form form, size_t *row, int vectors, int lanes) {
    for (; *row + (size_t)(vectors * lanes) <= job->width; *row += (size_t)(vectors * lanes))
        if (form == GT_COPIES)
            copy_sources(job, *row, vectors, lanes);
        else if (form == GT_SHORT_ROWS)
            sum_short_rows(job, *row, vectors, lanes);
        else if (form == GT_LONG_ROWS && job->prepared->packer->weights)
            sum_long_rows(job, *row, vectors, lanes, job->prepared->packer->weights);
        else if (form == GT_LONG_ROWS)
            sum_long_rows(job, *row, vectors, lanes, NULL);
        else if (form == GT_PRODUCTS && gt_index_is_none(job->task->spmm.factor))
            sum_products(job, *row, vectors, lanes, false);
        else if (form == GT_PRODUCTS)
            sum_products(job, *row, vectors, lanes, true);
        else
            sum_anything(job, *row, vectors, lanes);
}

static void copy_numbers(const gt_job *job) {
    const gt_index out = job->task->spmm.out;
    const int32_t *sources = job->program->tables.at + job->task->spmm.source.table;
    for (int32_t r = job->part.begin; r < job->part.end; r++) {
        /* Without a branch: the zeros of a pruned layer come at random. */
        real_bits bits = bits_of(activations_of(job)[GT_MAX(sources[r], 0)]) & -(real_bits)(sources[r] >= 0);
        activations_of(job)[gt_at(job->program, out, r)] = real_of(bits);
    }
}

static void run_spmm(const gt_job *job) {
    gt_spmm_form form = job->prepared->packer->wild_step == job->serial ? GT_ANY_SPMM : job->prepared->form;
    if (job->width == 1) {
        (form == GT_COPIES ? copy_numbers : sum_numbers)(job);
        return;
    }
    size_t row = 0;
    sum_vectors(job, form, &row, SUM_VECTORS, LANES);
    sum_vectors(job, form, &row, 2, LANES);
    sum_vectors(job, form, &row, 1, LANES);
    if (row < job->width)
        sum_vectors(job, form, &row, 1, (int)(job->width % LANES));
}

/* Every tile reads the weights, so they are put in the order of the entries once a step. */
static void pack_weights(const gt_job *job) {
    const gt_spmm spmm = job->task->spmm;
    real *restrict weights = job->prepared->weights;
    int32_t first = gt_at(job->program, spmm.start, job->part.begin),
            end = gt_at(job->program, spmm.start, job->part.end), wild = 0;
    for (int32_t e = first; e < end; e++) {
        int32_t factor = gt_at(job->program, spmm.factor, e);
        weights[e] = factor < 0 ? 1 : parameters_of(job)[factor];
    }
    for (int32_t e = first; spmm.guarded && e < end; e++)
        wild |= weights[e] - weights[e] != 0;
    if (wild)
        job->prepared->wild_step = job->serial;
}
#endif

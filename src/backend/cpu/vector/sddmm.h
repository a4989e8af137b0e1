/* sddmm.h: sums over the rows, and the sum of what each group of tiles found. */
#ifndef GT_CPU_SDDMM_H
#define GT_CPU_SDDMM_H
#include "backend/cpu/vector/functions.h"

/* Lanes whose sum is result r. `guards` is a constant. */
INLINE vector dot_lanes(const gt_job *job, const real *v, int32_t r, bool guards) {
    const gt_spmm *spmm = &job->task->spmm;
    gt_range entries = gt_entries_of(job, spmm->start, r);
    size_t width = job->width;
    vector total = splat(0);
    for (int32_t e = entries.begin; e < entries.end; e++) {
        int32_t factor = gt_at(job->program, spmm->factor, e);
        const real *in = v + (size_t)gt_at(job->program, spmm->source, e) * width;
        vector lanes = splat(0);
        for (size_t row = 0; row < width; row += LANES) {
            const int count = lanes_from(row, width);
            vector one = load_up_to(in + row, count),
                   other = factor < 0 ? splat(1) : load_up_to(v + (size_t)factor * width + row, count);
            lanes = guards ? lanes + guarded_product(one, other) : multiply_add(one, other, lanes);
        }
        total += lanes;
    }
    return total;
}

/* A vector of results of one product each. `ones` stands for a factor that is none; it is NULL if none is. */
INLINE vector dot_vector(const real *v, const real *of_factors, size_t width, const int32_t *sources,
                         const int32_t *factors, const real *ones) {
    const int rest = (int)(width % LANES);
    const size_t whole = width - (size_t)rest;
    vector lanes[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        const real *a = v + (size_t)sources[i] * width,
                   *b = ones && factors[i] < 0 ? ones : of_factors + (size_t)factors[i] * width;
        lanes[i] = splat(0);
        for (size_t row = 0; row < whole; row += LANES)
            lanes[i] = multiply_add(load(a + row), load(b + row), lanes[i]);
        if (rest > 0)
            lanes[i] = multiply_add(load_first(a + whole, rest), load_first(b + whole, rest), lanes[i]);
    }
    return sum_each(lanes, LANES);
}

/* Such results whose offsets are in tables: the gradients of sparse weights, and of biases among them. It
 * stops before the first vector of them that needs more care, and gives how many it did. */
INLINE int32_t dot_pairs(const real *v, const real *of_factors, size_t width, const int32_t *sources,
                         const int32_t *factors, int32_t count, const real *before, real *out) {
    real ones[GT_WIDEST_TILE];
    for (size_t row = 0; row < width; row++)
        ones[row] = 1;
    int32_t done = 0;
    for (; done + LANES <= count; done += LANES, sources += LANES, factors += LANES) {
        vector totals = has_negative(factors) ? dot_vector(v, of_factors, width, sources, factors, ones)
                                              : dot_vector(v, of_factors, width, sources, factors, NULL);
        if (has_nan(totals))
            break;
        store(out + done, before ? load(before + done) + totals : totals);
    }
    return done;
}

OUTLINE int32_t dot_pairs_from(const gt_job *job, const real *v, int32_t first, int32_t count,
                               const real *before, real *out) {
    const int32_t *sources = job->program->tables.at + job->task->spmm.source.table + first,
                  *factors = job->program->tables.at + job->task->spmm.factor.table + first;
    const real *of_factors = v + (size_t)job->task->spmm.factor.base * job->width;
    v += (size_t)job->task->spmm.source.base * job->width;
    switch (job->width) {
    case 16: return dot_pairs(v, of_factors, 16, sources, factors, count, before, out);
    case 32: return dot_pairs(v, of_factors, 32, sources, factors, count, before, out);
    case 48: return dot_pairs(v, of_factors, 48, sources, factors, count, before, out);
    default: return dot_pairs(v, of_factors, job->width, sources, factors, count, before, out);
    }
}

/* Results that are each the sum of one activation: the gradients of biases. */
OUTLINE vector sum_activations(const gt_job *job, const real *v, int32_t first, int count) {
    size_t width = job->width;
    vector lanes[LANES];
    UNROLLED
    for (int i = 0; i < LANES; i++) {
        const real *in =
            v + (size_t)gt_at(job->program, job->task->spmm.source, first + GT_MIN(i, count - 1)) * width;
        lanes[i] = load_up_to(in, lanes_from(0, width));
        for (size_t row = LANES; row < width; row += LANES)
            lanes[i] += load_up_to(in + row, lanes_from(row, width));
    }
    return sum_each(lanes, LANES);
}

OUTLINE vector dot_any(const gt_job *job, const real *v, int32_t first, int count) {
    vector lanes[LANES];
    for (int i = 0; i < LANES; i++) {
        lanes[i] = i < count ? dot_lanes(job, v, first + i, false) : splat(0);
        /* The guard only matters when something is not finite, which the plain sum shows. */
        if (has_nan(lanes[i]))
            lanes[i] = dot_lanes(job, v, first + i, true);
    }
    return sum_each(lanes, LANES);
}

OUTLINE vector dot_numbers(const gt_job *job, const real *v, int32_t first, int count) {
    const gt_spmm *spmm = &job->task->spmm;
    real totals[LANES] = {0};
    for (int i = 0; i < count; i++) {
        gt_range entries = gt_entries_of(job, spmm->start, first + i);
        for (int32_t e = entries.begin; e < entries.end; e++) {
            int32_t factor = gt_at(job->program, spmm->factor, e);
            real in = v[gt_at(job->program, spmm->source, e)];
            totals[i] += factor < 0 ? in : gt_value_SCALE(in, v[factor], 0);
        }
    }
    return load(totals);
}

INLINE void set_results(const gt_job *job, int32_t first, const real *totals, int count, bool accumulate) {
    const gt_index index = job->task->spmm.out;
    if (gt_is_run(index) && !accumulate) {
        copy_reals(parameters_of(job) + index.base + first, totals, (size_t)count);
        return;
    }
    for (int i = 0; i < count; i++) {
        real *out = parameters_of(job) + gt_at(job->program, index, first + i);
        *out = accumulate ? *out + totals[i] : totals[i];
    }
}

/* out[i] (+)= result first + i. */
static void dot_some(const gt_job *job, const real *v, int32_t first, int32_t count, real *out,
                     bool accumulate) {
    const gt_spmm *spmm = &job->task->spmm;
    bool singles = gt_has_single_entries(spmm) && job->width > 1;
    for (int32_t i = 0; i < count; i += LANES) {
        if (singles && spmm->source.table >= 0 && spmm->factor.table >= 0)
            i += dot_pairs_from(job, v, first + i, count - i, accumulate ? out + i : NULL, out + i);
        int left = GT_MIN(LANES, count - i);
        if (left == 0)
            break;
        vector totals = job->width == 1                             ? dot_numbers(job, v, first + i, left)
                        : singles && gt_index_is_none(spmm->factor) ? sum_activations(job, v, first + i, left)
                                                                    : dot_any(job, v, first + i, left);
        store_up_to(out + i, accumulate ? load_up_to(out + i, left) + totals : totals, left);
    }
}

enum { RESULTS_AT_A_TIME = 256 };

static void run_sddmm(const gt_job *job) {
    gt_range part = job->part;
    if (job->partial) {
        dot_some(job, activations_of(job), part.begin, part.end - part.begin,
                 (real *)job->partial + part.begin, job->adds_to_partial);
        return;
    }
    for (size_t tile = 0; tile < (size_t)job->tile_count; tile++)
        for (int32_t r = part.begin; r < part.end; r += RESULTS_AT_A_TIME) {
            real totals[RESULTS_AT_A_TIME];
            int count = GT_MIN(RESULTS_AT_A_TIME, part.end - r);
            dot_some(job, activations_of(job) + tile * job->tile_floats, r, count, totals, false);
            set_results(job, r, totals, count, tile > 0 || job->task->spmm.accumulate);
        }
}

static void add_groups(const gt_job *job, size_t first, int count, real *restrict out, bool accumulate) {
    double totals[RESULTS_AT_A_TIME];
    for (int i = 0; i < count; i++)
        totals[i] = accumulate ? out[i] : 0;
    for (size_t group = 0; group < (size_t)job->group_count; group++) {
        const real *partial = (real *)job->partial + group * job->partial_floats + first;
        for (int i = 0; i < count; i++)
            totals[i] += partial[i];
    }
    for (int i = 0; i < count; i++)
        out[i] = (real)totals[i];
}

/* Finishes an SDDMM or a weight-gradient GEMM. */
static void add_partials(const gt_job *job) {
    if (job->task->kind == GT_TASK_SDDMM) {
        for (int32_t r = job->part.begin; r < job->part.end; r += RESULTS_AT_A_TIME) {
            real totals[RESULTS_AT_A_TIME];
            int count = GT_MIN(RESULTS_AT_A_TIME, job->part.end - r);
            add_groups(job, (size_t)r, count, totals, false);
            set_results(job, r, totals, count, job->task->spmm.accumulate);
        }
        return;
    }
    const gt_gemm *p = &job->task->gemm;
    size_t columns = (size_t)gt_weight_columns(p), pitch = gt_weight_pitch(p);
    for (size_t at = (size_t)job->part.begin * columns, end = (size_t)job->part.end * columns; at < end;) {
        size_t count =
            GT_MIN(pitch == columns ? end - at : columns - at % columns, (size_t)RESULTS_AT_A_TIME);
        add_groups(job, at, (int)count, parameters_of(job) + p->weights + at / columns * pitch + at % columns,
                   p->accumulate);
        at += count;
    }
}
#endif

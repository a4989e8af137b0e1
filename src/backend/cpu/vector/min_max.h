/* min_max.h: max and min. `n` is a constant: 1 in a tile of one row, and otherwise LANES. */
#ifndef GT_CPU_MIN_MAX_H
#define GT_CPU_MIN_MAX_H
#include "backend/cpu/vector/vector.h"

INLINE vector choose(lane_mask wanted, vector yes, vector no) {
    return (vector)(((lane_mask)yes & wanted) | ((lane_mask)no & ~wanted));
}

INLINE vector load_rows(const real *from, int n) {
    return n == 1 ? splat(*from) : load_up_to(from, n);
}

INLINE void store_rows(real *to, vector v, int n) {
    if (n == 1)
        *to = v[0];
    else
        store_up_to(to, v, n);
}

INLINE void find_min_max(const gt_job job, int n) {
    const gt_min_max task = job.task->min_max;
    for (int32_t r = job.part.begin; r < job.part.end; r++) {
        gt_range entries = gt_entries_of(&job, task.start, r);
        for (size_t row = 0; row < job.width; row += (size_t)n) {
            const int lanes = n == 1 ? 1 : lanes_from(row, job.width);
            vector best = load_rows(activation_at(&job, task.source, entries.begin) + row, lanes);
            for (int32_t e = entries.begin + 1; e < entries.end; e++) {
                vector in = load_rows(activation_at(&job, task.source, e) + row, lanes);
                best = choose((task.op == GT_OP_MAX ? best < in : in < best) | nan_lanes(in), in, best);
            }
            store_rows(activation(&job, task.out + r) + row, best, lanes);
        }
    }
}

INLINE void route_gradients(const gt_job job, int n) {
    const gt_min_max task = job.task->min_max;
    for (int32_t r = job.part.begin; r < job.part.end; r++) {
        gt_range entries = gt_entries_of(&job, task.start, r);
        for (size_t row = 0; row < job.width; row += (size_t)n) {
            const int lanes = n == 1 ? 1 : lanes_from(row, job.width);
            vector best = load_rows(activation(&job, task.out + r) + row, lanes),
                   unspent = load_rows(activation(&job, task.gradient + r) + row, lanes);
            for (int32_t e = entries.begin; e < entries.end; e++) {
                vector in = load_rows(activation_at(&job, task.source, e) + row, lanes);
                real *out = activation_at(&job, task.destination.at, e) + row;
                lane_mask wins = (in == best) | nan_lanes(in);
                vector before = task.destination.mode == GT_ACCUMULATE ? load_rows(out, lanes) : splat(0);
                store_rows(out, before + keep(unspent, wins), lanes);
                unspent = keep(unspent, ~wins);
            }
        }
    }
}

static void run_min_max(const gt_job *job) {
    if (job->width == 1)
        find_min_max(*job, 1);
    else
        find_min_max(*job, LANES);
}

static void run_min_max_adjoint(const gt_job *job) {
    if (job->width == 1)
        route_gradients(*job, 1);
    else
        route_gradients(*job, LANES);
}
#endif

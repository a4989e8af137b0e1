/* extremes.h: max and min. `n` is a constant: the rows that go through at once, 1 or LANES. */
#ifndef GT_CPU_EXTREMES_H
#define GT_CPU_EXTREMES_H
#include "device/cpu/vector/vector.h"

INLINE vector choose(lane_mask wanted, vector yes, vector no) {
    return (vector)(((lane_mask)yes & wanted) | ((lane_mask)no & ~wanted));
}

INLINE vector load_rows(const float *from, int n) {
    return n == 1 ? splat(*from) : load(from);
}

INLINE void store_rows(float *to, vector v, int n) {
    if (n == 1)
        *to = v[0];
    else
        store(to, v);
}

INLINE void find_extremes(const gt_job job, int n) {
    const gt_extreme task = job.task->extreme;
    for (int32_t r = job.part.begin; r < job.part.end; r++) {
        gt_range entries = gt_entries_of(&job, task.start, r);
        for (size_t row = 0; row < job.width; row += (size_t)n) {
            vector best = load_rows(gt_slot_at(&job, task.source, entries.begin) + row, n);
            for (int32_t e = entries.begin + 1; e < entries.end; e++) {
                vector in = load_rows(gt_slot_at(&job, task.source, e) + row, n);
                best = choose((task.op == GT_OP_MAX ? best < in : in < best) | nan_lanes(in), in, best);
            }
            store_rows(gt_slot(&job, task.out + r) + row, best, n);
        }
    }
}

INLINE void reward_extremes(const gt_job job, int n) {
    const gt_extreme task = job.task->extreme;
    for (int32_t r = job.part.begin; r < job.part.end; r++) {
        gt_range entries = gt_entries_of(&job, task.start, r);
        for (size_t row = 0; row < job.width; row += (size_t)n) {
            vector best = load_rows(gt_slot(&job, task.out + r) + row, n),
                   unspent = load_rows(gt_slot(&job, task.gradient + r) + row, n);
            for (int32_t e = entries.begin; e < entries.end; e++) {
                vector in = load_rows(gt_slot_at(&job, task.source, e) + row, n);
                float *out = gt_slot_at(&job, task.destination.at, e) + row;
                lane_mask wins = (in == best) | nan_lanes(in);
                vector before = task.destination.mode == GT_ACCUMULATE ? load_rows(out, n) : splat(0);
                store_rows(out, before + keep(unspent, wins), n);
                unspent = keep(unspent, ~wins);
            }
        }
    }
}

static void run_extreme(const gt_job *job) {
    if (job->width == 1)
        find_extremes(*job, 1);
    else
        find_extremes(*job, LANES);
}

static void run_extreme_adjoint(const gt_job *job) {
    if (job->width == 1)
        reward_extremes(*job, 1);
    else
        reward_extremes(*job, LANES);
}
#endif

/* sums.cu: sparse sums, max and min. One thread takes one result of one row, and goes through its
 * entries in stored order. tasks.h has the contracts. */

enum { GT_IN_FLIGHT = 8 }; /* entries whose loads are issued together */

GT_INLINE void gt_sum_task(const gt_team *t, gt_sum sum) {
    GT_EACH_ITEM (t, r, sum.count) {
        int first = GT_AT(t, sum.start, r), end = GT_AT(t, sum.start, r + 1);
        int out = GT_AT(t, sum.out, r), bias = GT_AT(t, sum.bias, r);
        GT_EACH_ROW (t, row) {
            float total = (sum.accumulate ? GT_V(t, out, row) : 0) + (bias < 0 ? 0 : t->u[bias]);
            for (int e = first; e < end; e += GT_IN_FLIGHT) {
                int sources[GT_IN_FLIGHT], factors[GT_IN_FLIGHT];
                float a[GT_IN_FLIGHT], b[GT_IN_FLIGHT];
#pragma unroll
                for (int i = 0; i < GT_IN_FLIGHT; i++) {
                    sources[i] = e + i < end ? GT_AT(t, sum.source, e + i) : -1;
                    factors[i] = e + i < end ? GT_AT(t, sum.factor, e + i) : -1;
                }
#pragma unroll
                for (int i = 0; i < GT_IN_FLIGHT; i++) {
                    a[i] = sources[i] < 0 ? 0 : GT_V(t, sources[i], row);
                    b[i] = factors[i] < 0        ? 1
                           : sum.uniform_factors ? t->u[factors[i]]
                                                 : GT_V(t, factors[i], row);
                }
#pragma unroll
                for (int i = 0; i < GT_IN_FLIGHT; i++)
                    total += sum.guarded ? gt_value_SCALE(a[i], b[i], 0) : a[i] * b[i];
            }
            GT_V(t, out, row) = total;
        }
    }
}

/* Entry e of dots, for one row. */
GT_INLINE float gt_dot_term(const gt_team *t, int source, int factor, int row) {
    return factor < 0 ? GT_V(t, source, row) : gt_value_SCALE(GT_V(t, source, row), GT_V(t, factor, row), 0);
}

GT_INLINE void gt_extreme_task(const gt_team *t, gt_extreme extreme) {
    GT_EACH_ITEM (t, r, extreme.count) {
        int first = GT_AT(t, extreme.start, r), end = GT_AT(t, extreme.start, r + 1);
        GT_EACH_ROW (t, row) {
            float best = GT_V(t, GT_AT(t, extreme.source, first), row);
#pragma unroll 4
            for (int e = first + 1; e < end; e++) {
                float value = GT_V(t, GT_AT(t, extreme.source, e), row);
                best = extreme.op == GT_OP_MAX ? gt_value_MAX(best, value, 0) : gt_value_MIN(best, value, 0);
            }
            GT_V(t, extreme.out + r, row) = best;
        }
    }
}

GT_INLINE void gt_extreme_adjoint_task(const gt_team *t, gt_extreme extreme) {
    GT_EACH_ITEM (t, r, extreme.count) {
        int first = GT_AT(t, extreme.start, r), end = GT_AT(t, extreme.start, r + 1);
        GT_EACH_ROW (t, row) {
            float best = GT_V(t, extreme.out + r, row), unspent = GT_V(t, extreme.gradient + r, row);
            for (int e = first; e < end; e++) {
                float value = GT_V(t, GT_AT(t, extreme.source, e), row);
                int wins = value == best || value != value;
                gt_deliver(t, extreme.destination, e, row, wins ? unspent : 0);
                unspent = wins ? 0 : unspent;
            }
        }
    }
}

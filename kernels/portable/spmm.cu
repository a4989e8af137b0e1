/* spmm.cu: sparse sums, max and min. One thread takes one result of one row, and goes through its
 * entries in stored order. tasks.h has the contracts. */

enum { GT_IN_FLIGHT = 8 }; /* entries whose loads are issued together */

GT_INLINE gt_real gt_first_term(const gt_threads *t, gt_spmm spmm, int out, int bias, int row) {
    return (spmm.accumulate ? GT_ACTIVATION(t, out, row) : 0) + (bias < 0 ? 0 : t->parameters[bias]);
}

GT_INLINE gt_real gt_add_terms(const gt_threads *t, gt_spmm spmm, int first, int end, int row,
                               gt_real total) {
    for (int e = first; e < end; e += GT_IN_FLIGHT) {
        int sources[GT_IN_FLIGHT], factors[GT_IN_FLIGHT];
        gt_real a[GT_IN_FLIGHT], b[GT_IN_FLIGHT];
#pragma unroll
        for (int i = 0; i < GT_IN_FLIGHT; i++) {
            sources[i] = e + i < end ? GT_AT(t, spmm.source, e + i) : -1;
            factors[i] = e + i < end ? GT_AT(t, spmm.factor, e + i) : -1;
        }
#pragma unroll
        for (int i = 0; i < GT_IN_FLIGHT; i++) {
            a[i] = sources[i] < 0 ? 0 : GT_ACTIVATION(t, sources[i], row);
            b[i] = factors[i] < 0           ? 1
                   : spmm.invariant_factors ? t->parameters[factors[i]]
                                            : GT_ACTIVATION(t, factors[i], row);
        }
#pragma unroll
        for (int i = 0; i < GT_IN_FLIGHT; i++)
            total += spmm.guarded ? gt_value_SCALE(a[i], b[i], 0) : a[i] * b[i];
    }
    return total;
}

GT_INLINE void gt_spmm_task(const gt_threads *t, gt_spmm spmm) {
    GT_EACH_ITEM (t, r, spmm.count) {
        int first = GT_AT(t, spmm.start, r), end = GT_AT(t, spmm.start, r + 1);
        int out = GT_AT(t, spmm.out, r), bias = GT_AT(t, spmm.bias, r);
        GT_EACH_ROW (t, row)
            GT_ACTIVATION(t, out, row) =
                gt_add_terms(t, spmm, first, end, row, gt_first_term(t, spmm, out, bias, row));
    }
}

/* Entry e of an SDDMM, for one row. */
GT_INLINE gt_real gt_dot_term(const gt_threads *t, int source, int factor, int row) {
    return factor < 0 ? GT_ACTIVATION(t, source, row)
                      : gt_value_SCALE(GT_ACTIVATION(t, source, row), GT_ACTIVATION(t, factor, row), 0);
}

GT_INLINE gt_real gt_best_of(const gt_threads *t, gt_min_max min_max, int first, int end, int row) {
    gt_real best = GT_ACTIVATION(t, GT_AT(t, min_max.source, first), row);
#pragma unroll 4
    for (int e = first + 1; e < end; e++) {
        gt_real value = GT_ACTIVATION(t, GT_AT(t, min_max.source, e), row);
        best = min_max.op == GT_OP_MAX ? gt_value_MAX(best, value, 0) : gt_value_MIN(best, value, 0);
    }
    return best;
}

GT_INLINE void gt_min_max_task(const gt_threads *t, gt_min_max min_max) {
    GT_EACH_ITEM (t, r, min_max.count) {
        int first = GT_AT(t, min_max.start, r), end = GT_AT(t, min_max.start, r + 1);
        GT_EACH_ROW (t, row)
            GT_ACTIVATION(t, min_max.out + r, row) = gt_best_of(t, min_max, first, end, row);
    }
}

GT_INLINE void gt_min_max_adjoint_task(const gt_threads *t, gt_min_max min_max) {
    GT_EACH_ITEM (t, r, min_max.count) {
        int first = GT_AT(t, min_max.start, r), end = GT_AT(t, min_max.start, r + 1);
        GT_EACH_ROW (t, row) {
            gt_real best = GT_ACTIVATION(t, min_max.out + r, row),
                    unspent = GT_ACTIVATION(t, min_max.gradient + r, row);
            for (int e = first; e < end; e++) {
                gt_real value = GT_ACTIVATION(t, GT_AT(t, min_max.source, e), row);
                int wins = value == best || value != value;
                gt_deliver(t, min_max.destination, e, row, wins ? unspent : 0);
                unspent = wins ? 0 : unspent;
            }
        }
    }
}

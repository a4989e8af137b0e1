/* sums.cu: a member's dense and sparse products, and its reductions. tasks.h has the contracts. */

enum { GT_SIDE = GT_MEMBER_VECTOR /* of the block of weights that a thread takes */, GT_BANK_VECTORS = 8 };

/* Adds the sources in whole blocks to GT_SIDE units, reading the weights as vectors. Gives how many those
 * are. */
template <bool BY_SOURCE>
GT_INLINE int gt_add_whole_blocks(const gt_tile &t, const gt_gemm &p, int unit, int vector,
                                  gt_vector *totals) {
    const int vectors = p.positions << t.vector_bits, whole = p.sources / GT_SIDE * GT_SIDE,
              pitch = (BY_SOURCE ? p.unit_stride : p.source_stride) / GT_SIDE;
    const gt_vector *in = t.activations + (p.in << t.vector_bits) + vector,
                    *weights = (const gt_vector *)(t.parameters + p.weights + unit * p.unit_stride);
#pragma unroll 2
    for (int k = 0; k < whole; k += GT_SIDE, weights += p.source_stride) {
        gt_vector lines[GT_SIDE], sources[GT_SIDE];
        GT_EACH_PART (i) {
            lines[i] = weights[i * pitch];
            sources[i] = in[(k + i) * vectors];
        }
        GT_EACH_PART (i)
            GT_EACH_PART (m) {
                gt_add_scaled(&totals[m], BY_SOURCE ? lines[m].at[i] : lines[i].at[m], sources[i]);
            }
    }
    return whole;
}

#define GT_ACTIVATION_CASES(op)                                                                              \
    case GT_OP_##op:                                                                                         \
        GT_EACH_PART (m)                                                                                     \
            GT_EACH_PART (i)                                                                                 \
                values[m].at[i] = gt_value_##op(values[m].at[i], 0, 0);                                      \
        break;                                                                                               \
    case GT_OP_##op | 1 << GT_ROLE_SHIFT:                                                                    \
        GT_EACH_PART (m)                                                                                     \
            GT_EACH_PART (i)                                                                                 \
                values[m].at[i] = gt_adjoint_##op(0, values[m].at[i], 0, 0, 0, results[m].at[i]);            \
        break;

GT_INLINE void gt_activate(int code, gt_vector *values, const gt_vector *results) {
    switch (code) { GT_ACTIVATION_CASES(RELU) GT_ACTIVATION_CASES(TANH) GT_ACTIVATION_CASES(SIGMOID) }
}

/* A thread takes GT_SIDE units of one vector. */
GT_INLINE void gt_member_gemm(const gt_tile &t, const gt_mapped_gemm &mapped) {
    const gt_gemm p = mapped.gemm;
    const int vectors = p.positions << t.vector_bits, jobs = (p.units + GT_SIDE - 1) / GT_SIDE * vectors;
    const bool by_source = p.unit_stride != 1,
               is_aligned = !t.invariant && (p.weights | max(p.unit_stride, p.source_stride)) % GT_SIDE == 0;
    for (int job = GT_THREAD; job < jobs; job += blockDim.x) {
        const int unit = (p.positions == 1 ? job >> t.vector_bits : job / vectors) * GT_SIDE,
                  vector = job - unit / GT_SIDE * vectors;
        int units[GT_SIDE], k = 0; /* past the last unit, that one again */
        gt_vector totals[GT_SIDE];
        GT_EACH_PART (m) {
            units[m] = min(unit + m, p.units - 1);
            totals[m] = p.accumulate ? t.read(p.out, units[m] * vectors + vector) : gt_repeated(0);
            gt_add_scaled(&totals[m], 1, gt_repeated(p.bias < 0 ? 0 : t.parameters[p.bias + units[m]]));
        }
        if (is_aligned && unit + GT_SIDE <= p.units)
            k = by_source ? gt_add_whole_blocks<true>(t, p, unit, vector, totals)
                          : gt_add_whole_blocks<false>(t, p, unit, vector, totals);
#pragma unroll 4
        for (; k < p.sources; k++) {
            const gt_vector source = t.read(p.in, k * vectors + vector);
            const float *weights = t.parameters + p.weights + k * p.source_stride;
            GT_EACH_PART (m)
                gt_add_scaled(&totals[m], weights[units[m] * p.unit_stride], source);
        }
        gt_vector results[GT_SIDE];
        GT_EACH_PART (m) {
            t.write(p.out, units[m] * vectors + vector, totals[m]);
            results[m] = mapped.code >> GT_ROLE_SHIFT ? t.read(mapped.result, units[m] * vectors + vector)
                                                      : gt_vector{};
        }
        if (mapped.code == 0)
            continue;
        gt_activate(mapped.code, totals, results);
        GT_EACH_PART (m)
            t.write(mapped.out, units[m] * vectors + vector, totals[m]);
    }
}

/* A thread takes a block of weights, whose lines and columns are spread over the matrix so that neighbouring
 * threads write neighbours. Each starts at a vector of its own, since all values start in one bank. */
GT_INLINE void gt_member_gemm_gradient(const gt_tile &t, const gt_gemm p) {
    const bool by_source = p.source_stride == 1 && p.unit_stride >= p.sources;
    const int lines = by_source ? p.units : p.sources, columns = by_source ? p.sources : p.units,
              pitch = by_source ? p.unit_stride : p.source_stride, down = by_source ? p.out : p.in,
              across = by_source ? p.in : p.out, vectors = p.positions << t.vector_bits,
              line_step = (lines + GT_SIDE - 1) / GT_SIDE, column_step = (columns + GT_SIDE - 1) / GT_SIDE;
    for (int job = GT_THREAD; job < line_step * column_step; job += blockDim.x) {
        const int line = job / column_step, column = job - line * column_step;
        float totals[GT_SIDE][GT_SIDE] = {};
        int vector = job & (min(GT_BANK_VECTORS, 1 << t.vector_bits) - 1);
        int downs[GT_SIDE], acrosses[GT_SIDE];
        GT_EACH_PART (i) {
            downs[i] = down + min(line + i * line_step, lines - 1) * p.positions;
            acrosses[i] = across + min(column + i * column_step, columns - 1) * p.positions;
        }
#pragma unroll 2
        for (int n = 0; n < vectors; n++, vector = vector + 1 == vectors ? 0 : vector + 1) {
            gt_vector a[GT_SIDE], b[GT_SIDE];
            GT_EACH_PART (i) {
                a[i] = t.read(downs[i], vector);
                b[i] = t.read(acrosses[i], vector);
            }
            GT_EACH_PART (row)
                GT_EACH_PART (i)
                    GT_EACH_PART (j) {
                        totals[i][j] = fmaf(a[i].at[row], b[j].at[row], totals[i][j]);
                    }
        }
        GT_EACH_PART (i)
            GT_EACH_PART (j) {
                float *out =
                    t.parameters + p.weights + (line + i * line_step) * pitch + column + j * column_step;
                if (line + i * line_step < lines && column + j * column_step < columns)
                    *out = p.accumulate ? *out + totals[i][j] : totals[i][j];
            }
    }
}

/* For factors that vary. The other sums are records. */
GT_INLINE void gt_member_spmm(const gt_tile &t, const gt_spmm p) {
    t.share(p.count, [&](int r, int vector) {
        const int bias = t.at(p.bias, r);
        gt_vector total = gt_repeated(bias < 0 ? 0 : t.parameters[bias]);
        for (int e = t.at(p.start, r), end = t.at(p.start, r + 1); e < end; e++) {
            const int source = t.at(p.source, e), factor = t.at(p.factor, e);
            const gt_vector a = source < 0 ? gt_repeated(0) : t.read(source, vector),
                            b = factor < 0 ? gt_repeated(1) : t.read(factor, vector);
            GT_EACH_PART (i)
                total.at[i] += p.guarded ? gt_value_SCALE(a.at[i], b.at[i], 0) : a.at[i] * b.at[i];
        }
        t.write(t.at(p.out, r), vector, total, p.accumulate);
    });
}

template <bool GUARDED> GT_INLINE float gt_dot(const gt_tile &t, gt_dot_record dot, int first_vector) {
    const int last = (1 << t.vector_bits) - 1;
    gt_vector totals = {};
#pragma unroll 4
    for (int n = 0; n <= last; n++) {
        const gt_vector a = t.read(dot.source, (n ^ first_vector) & last),
                        b = t.read(dot.factor, (n ^ first_vector) & last);
        GT_EACH_PART (i) {
            totals.at[i] = GUARDED ? totals.at[i] + gt_value_SCALE(a.at[i], b.at[i], 0)
                                   : fmaf(a.at[i], b.at[i], totals.at[i]);
        }
    }
    return (totals.at[0] + totals.at[1]) + (totals.at[2] + totals.at[3]);
}

/* A thread a dot, each from a vector of its own. Only a NaN can differ from what the guard would give. */
GT_INLINE void gt_member_dots(const gt_tile &t, const gt_dot_records dots) {
    for (int i = GT_THREAD; i < dots.count; i += blockDim.x) {
        const gt_dot_record dot = ((const gt_dot_record *)(t.words + dots.records))[i];
        const float total = gt_dot<false>(t, dot, i % GT_BANK_VECTORS);
        t.parameters[dot.out] = total == total ? total : gt_dot<true>(t, dot, 0);
    }
}

/* Up to GT_BANK_VECTORS neighbouring threads share a result's rows. */
GT_INLINE void gt_member_sddmm(const gt_tile &t, const gt_spmm p) {
    const int vectors = 1 << t.vector_bits, way_bits = min(t.vector_bits, 3), ways = 1 << way_bits,
              way = GT_THREAD & (ways - 1);
    for (int first = 0; first < p.count; first += blockDim.x >> way_bits) {
        const int r = min(first + (GT_THREAD >> way_bits), p.count), out = t.at(p.out, min(r, p.count - 1));
        gt_vector totals = {};
        for (int e = t.at(p.start, r), end = t.at(p.start, min(r + 1, p.count)); e < end; e++) {
            const int source = t.at(p.source, e), factor = t.at(p.factor, e);
            for (int vector = way; vector < vectors; vector += ways) {
                const gt_vector a = t.read(source, vector),
                                b = factor < 0 ? gt_repeated(1) : t.read(factor, vector);
                GT_EACH_PART (i)
                    totals.at[i] += gt_value_SCALE(a.at[i], b.at[i], 0);
            }
        }
        float total = (totals.at[0] + totals.at[1]) + (totals.at[2] + totals.at[3]);
        for (int distance = ways / 2; distance > 0; distance /= 2)
            total += __shfl_xor_sync(~0U, total, distance);
        if (way == 0 && r < p.count)
            t.parameters[out] = p.accumulate ? t.parameters[out] + total : total;
    }
}

GT_INLINE void gt_member_min_max(const gt_tile &t, const gt_min_max p) {
    t.share(p.count, [&](int r, int vector) {
        const int first = t.at(p.start, r), end = t.at(p.start, r + 1);
        gt_vector best = t.read(t.at(p.source, first), vector);
        for (int e = first + 1; e < end; e++) {
            const gt_vector value = t.read(t.at(p.source, e), vector);
            GT_EACH_PART (i) {
                best.at[i] = p.op == GT_OP_MAX ? gt_value_MAX(best.at[i], value.at[i], 0)
                                               : gt_value_MIN(best.at[i], value.at[i], 0);
            }
        }
        t.write(p.out + r, vector, best);
    });
}

GT_INLINE void gt_member_min_max_adjoint(const gt_tile &t, const gt_min_max p) {
    t.share(p.count, [&](int r, int vector) {
        const gt_vector best = t.read(p.out + r, vector);
        gt_vector unspent = t.read(p.gradient + r, vector), share;
        for (int e = t.at(p.start, r), end = t.at(p.start, r + 1); e < end; e++) {
            const gt_vector value = t.read(t.at(p.source, e), vector);
            GT_EACH_PART (i) {
                const bool wins = value.at[i] == best.at[i] || value.at[i] != value.at[i];
                share.at[i] = wins ? unspent.at[i] : 0;
                unspent.at[i] = wins ? 0 : unspent.at[i];
            }
            t.deliver(p.destination, e, vector, share);
        }
    });
}

/* stages.cu: each kind of stage of the stitched kernel; shared/stitches.h has the contracts. CUDA only.
 * A thread takes GT_VECTOR neighbouring rows of one result, and reads all of a result's operands before it
 * writes, since a result may take over an operand's slot. Entries are added in a fixed order. */

struct __align__(4 * GT_VECTOR) gt_vector {
    float at[GT_VECTOR];
};

#define GT_EACH_ELEMENT(name) _Pragma("unroll") for (int name = 0; name < GT_VECTOR; name++)

GT_INLINE gt_vector gt_all(float value) {
    gt_vector all;
    GT_EACH_ELEMENT(e)
    all.at[e] = value;
    return all;
}

/* Evenly spaced elements. */
struct gt_line {
    char *first;
    int pitch; /* in bytes */

    __device__ gt_vector *at(int i) const {
        return (gt_vector *)(first + (long long)i * pitch);
    }
};

/* A stage is mostly one short chain of instructions, so addresses are found without a branch. */
struct gt_block {
    const gt_threads *grid;
    const int *tables;
    const float *constants;
    float *slots;                     /* at this thread's rows */
    gt_line in_slots, in_activations; /* likewise, by word */
    int row_bits, vector_bits;
    int row; /* this thread's first */

    __device__ bool has_rows() const {
        return row < grid->rows;
    }

    /* The threads that have the same rows count from 0. */
    __device__ int worker() const {
        return GT_THREAD >> vector_bits;
    }

    __device__ int workers() const {
        return (int)blockDim.x >> vector_bits;
    }

    __device__ int word(const gt_stitched_operand *operand, int i) const {
        const gt_stitched_operand index = *operand;
        int found = index.base + i * index.stride;
        if (index.table >= 0)
            found = tables[index.table + i];
        return found;
    }

    __device__ gt_vector *slot(int number) const {
        return (gt_vector *)(slots + (number << row_bits));
    }

    __device__ gt_vector *activation(int offset) const {
        return in_activations.at(offset);
    }

    __device__ gt_line space_of(int word) const {
        return {word < 0 ? in_slots.first : in_activations.first,
                word < 0 ? in_slots.pitch : in_activations.pitch};
    }

    __device__ gt_vector value(const gt_stitched_operand *operand, int i) const {
        const int at = word(operand, i);
        return *space_of(at).at(at);
    }

    /* For an operand without a table, whose elements are then all in one kind of memory. */
    __device__ gt_line line(const gt_stitched_operand &operand) const {
        const gt_line space = space_of(operand.base);
        return {(char *)space.at(operand.base), space.pitch * operand.stride};
    }

    __device__ float parameter(const gt_stitched_operand *operand, int i) const {
        const int at = word(operand, i);
        return *(at < 0 ? constants + ~at : grid->parameters + at);
    }

    __device__ void write(const gt_stitched_operand *result, int i, gt_vector vector) const {
        const int number = word(result, i), offset = word(result + 1, i);
        if (number >= 0)
            *slot(number) = vector;
        if (offset >= 0)
            *activation(offset) = vector;
    }

    __device__ void add(const gt_stitched_operand *before, int i, gt_vector vector) const {
        const gt_vector earlier = value(before, i);
        GT_EACH_ELEMENT(e)
        vector.at[e] += earlier.at[e];
        write(before + 1, i, vector);
    }
};

GT_INLINE const gt_stitched_operand *gt_operands_of(const gt_stitched_stage *stage) {
    return (const gt_stitched_operand *)(stage + 1);
}

/* src/backend/gpu/codegen describes each formula: its leaves as masks, and `apply`. */
template <typename FORMULA> GT_INLINE void gt_map_stage(const gt_block &b, const gt_stitched_stage *stage) {
    enum { LEAVES = FORMULA::LEAVES, READ = LEAVES + FORMULA::IS_ADJOINT };
    const gt_stitched_operand *operands = gt_operands_of(stage);
#pragma unroll 1
    for (int i = b.worker(), count = b.has_rows() ? stage->count : 0; i < count; i += b.workers()) {
        gt_vector in[READ], out[LEAVES];
#pragma unroll
        for (int leaf = 0; leaf < READ; leaf++)
            if (FORMULA::RANDOMS >> leaf & 1) {
                GT_EACH_ELEMENT(e)
                in[leaf].at[e] = gt_row_random(b.grid, b.row + e, b.word(operands + leaf, i));
            } else {
                in[leaf] = FORMULA::CONSTANTS >> leaf & 1 ? gt_all(b.parameter(operands + leaf, i))
                                                          : b.value(operands + leaf, i);
            }
        GT_EACH_ELEMENT(e) {
            float values[READ], results[LEAVES];
#pragma unroll
            for (int leaf = 0; leaf < READ; leaf++)
                values[leaf] = in[leaf].at[e];
            FORMULA::apply(values, results);
#pragma unroll
            for (int leaf = 0; leaf < LEAVES; leaf++)
                if (FORMULA::IS_ADJOINT ? FORMULA::DELIVERED >> leaf & 1 : leaf == 0)
                    out[leaf].at[e] = results[leaf];
        }
        if (!FORMULA::IS_ADJOINT)
            b.write(operands + READ, i, out[0]);
#pragma unroll
        for (int leaf = 0, next = READ; leaf < LEAVES; leaf++)
            if (FORMULA::DELIVERED >> leaf & 1) {
                b.add(operands + next, i, out[leaf]);
                next += 3;
            }
    }
}

/* Calls term(entry) for this thread's share of each result's entries, joins the shares, and calls finish. */
template <typename TERM, typename JOIN, typename FINISH>
GT_INLINE void gt_reduce(const gt_block &b, const gt_stitched_stage *stage, float identity, TERM term,
                         JOIN join, FINISH finish) {
    const int ways = 1 << stage->way_bits, way = b.worker() & (ways - 1),
              bits = b.vector_bits + stage->way_bits;
#pragma unroll 1
    for (int first = (GT_THREAD & -GT_WARP) >> bits; first < stage->count; first += (int)blockDim.x >> bits) {
        const int i = first + (GT_THREAD % GT_WARP >> bits);
        const bool exists = i < stage->count && b.has_rows();
        const int end = exists ? b.word(gt_operands_of(stage), i + 1) : 0;
        gt_vector total = gt_all(identity);
#pragma unroll 4
        for (int entry = exists ? b.word(gt_operands_of(stage), i) + way : 0; entry < end; entry += ways) {
            const gt_vector own = term(entry);
            GT_EACH_ELEMENT(e)
            total.at[e] = join(total.at[e], own.at[e]);
        }
        for (int distance = 1 << b.vector_bits; distance < 1 << bits; distance *= 2) {
            GT_EACH_ELEMENT(e)
            total.at[e] = join(total.at[e], __shfl_xor_sync(~0U, total.at[e], distance));
        }
        if (exists && way == 0)
            finish(i, total);
    }
}

template <typename JOIN, typename FINISH>
GT_INLINE void gt_reduce_values(const gt_block &b, const gt_stitched_stage *stage, float identity, JOIN join,
                                FINISH finish) {
    const gt_stitched_operand sources = gt_operands_of(stage)[1];
    const gt_line line = b.line(sources);
    if (sources.table < 0)
        gt_reduce(
            b, stage, identity, [&](int entry) { return *line.at(entry); }, join, finish);
    else
        gt_reduce(
            b, stage, identity, [&](int entry) { return b.value(&sources, entry); }, join, finish);
}

GT_INLINE void gt_sum_stage(const gt_block &b, const gt_stitched_stage *stage) {
    const gt_stitched_operand *operands = gt_operands_of(stage), sources = operands[1], factors = operands[2];
    const auto add = [](float x, float y) { return x + y; };
    const auto finish = [&](int i, gt_vector total) {
        const float bias = b.parameter(operands + 3, i);
        GT_EACH_ELEMENT(e)
        total.at[e] += bias;
        b.add(operands + 4, i, total);
    };
    if (stage->sum.factors == GT_NO_FACTORS)
        return gt_reduce_values(b, stage, 0, add, finish);
    const bool is_fixed = stage->sum.factors == GT_FIXED_FACTORS, guarded = stage->sum.guarded;
    const auto product = [&](int entry) {
        gt_vector term = b.value(&sources, entry);
        const gt_vector factor = is_fixed ? gt_all(b.parameter(&factors, entry)) : b.value(&factors, entry);
        GT_EACH_ELEMENT(e)
        term.at[e] = guarded ? gt_value_SCALE(term.at[e], factor.at[e], 0) : term.at[e] * factor.at[e];
        return term;
    };
    gt_reduce(b, stage, 0, product, add, finish);
}

GT_INLINE void gt_min_max_stage(const gt_block &b, const gt_stitched_stage *stage) {
    const gt_stitched_operand *operands = gt_operands_of(stage);
    const bool is_max = stage->op == GT_OP_MAX;
    gt_reduce_values(
        b, stage, __uint_as_float(is_max ? 0xff800000U : 0x7f800000U),
        [&](float x, float y) { return is_max ? gt_value_MAX(x, y, 0) : gt_value_MIN(x, y, 0); },
        [&](int i, gt_vector best) { b.write(operands + 2, i, best); });
}

GT_INLINE void gt_min_max_adjoint_stage(const gt_block &b, const gt_stitched_stage *stage) {
    const gt_stitched_operand *operands = gt_operands_of(stage);
    for (int i = b.worker(), count = b.has_rows() ? stage->count : 0; i < count; i += b.workers()) {
        const gt_vector best = b.value(operands + 2, i);
        gt_vector unspent = b.value(operands + 3, i);
#pragma unroll 1
        for (int entry = b.word(operands, i), end = b.word(operands, i + 1); entry < end; entry++) {
            gt_vector own = b.value(operands + 1, entry);
            GT_EACH_ELEMENT(e) {
                const bool wins = own.at[e] == best.at[e] || own.at[e] != own.at[e];
                own.at[e] = wins ? unspent.at[e] : 0;
                unspent.at[e] = wins ? 0 : unspent.at[e];
            }
            b.add(operands + 4, entry, own);
        }
    }
}

/* The cluster has all the rows, and has left the sources in the activations. A warp takes one sum. */
GT_INLINE void gt_batch_sum_stage(const gt_block &b, const gt_stitched_stage *stage) {
    const gt_stitched_operand *operands = gt_operands_of(stage);
    gt_await_cluster();
    for (int i = GT_THREAD / GT_WARP; i < stage->count; i += (int)blockDim.x / GT_WARP) {
        const int source = b.word(operands, i);
        float total = 0;
#pragma unroll 4
        for (int row = GT_THREAD % GT_WARP; source >= 0 && row < b.grid->rows; row += GT_WARP)
            total += GT_LOAD_FRESH(&GT_ACTIVATION(b.grid, source, row));
        for (int distance = GT_WARP / 2; distance > 0; distance /= 2)
            total += __shfl_xor_sync(~0U, total, distance);
        if (GT_THREAD % GT_WARP >> b.vector_bits > 0 || !b.has_rows())
            continue;
        if (b.row == 0)
            b.grid->parameters[b.word(operands + 1, i)] = total;
        b.add(operands + 2, i, gt_all(total));
    }
}

/* A thread takes two units of one position. */
GT_INLINE void gt_gemm_stage(const gt_block &b, const gt_stitched_stage *stage) {
    enum { UNITS = 2 };
    const gt_stitched_operand *operands = gt_operands_of(stage), sources = operands[0];
    const auto p = stage->gemm;
    const int groups = (p.units + UNITS - 1) / UNITS;
    for (int job = b.worker(), jobs = b.has_rows() ? stage->count * groups : 0; job < jobs;
         job += b.workers()) {
        const int position = job / groups, first = job % groups * UNITS;
        const float *weights[UNITS];
        gt_vector totals[UNITS];
#pragma unroll
        for (int n = 0; n < UNITS; n++) {
            const int unit = min(first + n, p.units - 1);
            weights[n] = b.grid->parameters + p.weights + unit * p.unit_stride;
            totals[n] = gt_all(p.bias < 0 ? 0 : b.grid->parameters[p.bias + unit]);
        }
        const auto add_term = [&](int k, gt_vector source) {
#pragma unroll
            for (int n = 0; n < UNITS; n++) {
                const float weight = __ldg(weights[n] + k * p.source_stride);
                GT_EACH_ELEMENT(e)
                totals[n].at[e] += weight * source.at[e];
            }
        };
        const gt_line line = b.line(sources);
#pragma unroll 5
        for (int k = 0; k < (sources.table < 0 ? p.sources : 0); k++)
            add_term(k, *line.at(position * p.sources + k));
#pragma unroll 4
        for (int k = 0; k < (sources.table < 0 ? 0 : p.sources); k++)
            add_term(k, b.value(&sources, position * p.sources + k));
#pragma unroll
        for (int n = 0; n < UNITS; n++)
            if (first + n < p.units)
                b.add(operands + 1, position * p.units + first + n, totals[n]);
    }
}

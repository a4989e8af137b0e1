/* formulas.cu: interprets a member's operations and records, so that a new formula compiles nothing. */

/* These are written out for a whole vector. The others would take long to compile so, and are called. */
/* clang-format off */
#define GT_COMMON_OPS(X) \
    X(ADD) X(SUBTRACT) X(MULTIPLY) X(DIVIDE) X(NEGATE) X(SCALE) X(RELU) X(TANH) X(SIGMOID) X(SOFTPLUS) X(ERF) \
    X(EXP) X(LOG) X(DETACH) X(MAX) X(SELECT) X(LESS)
/* clang-format on */

GT_RARELY_CALLED float gt_apply_rare(int code, float a, float b, float c, float y, float g) {
    const int op = code & GT_OP_MASK, role = code >> GT_ROLE_SHIFT & 3;
    return role == 0 ? gt_value(op, a, b, c) : gt_adjoint(op, role - 1, g, a, b, c, y);
}

#define GT_ADJOINT_ROLE(op, which)                                                                           \
    case GT_OP_##op | (1 + which) << GT_ROLE_SHIFT:                                                          \
        GT_EACH_PART (i)                                                                                     \
            g.at[i] = gt_adjoint_##op(which, g.at[i], a.at[i], b.at[i], c.at[i], y.at[i]);                   \
        return g;
#define GT_ROLES(op)                                                                                         \
    case GT_OP_##op:                                                                                         \
        GT_EACH_PART (i)                                                                                     \
            a.at[i] = gt_value_##op(a.at[i], b.at[i], c.at[i]);                                              \
        return a;                                                                                            \
        GT_ADJOINT_ROLE(op, 0) GT_ADJOINT_ROLE(op, 1)

GT_RARELY_CALLED float gt_rare_random(unsigned key, int row, int stream) {
    return gt_random_value(key, row, stream);
}

struct gt_operands {
    gt_vector a, b, c, y, g;
    int stream;
};

GT_INLINE gt_vector gt_apply(const gt_tile &t, int code, int vector, gt_operands in) {
    static_assert((int)GT_OP_COUNT <= GT_OP_MASK + 1, "a code has room for each op");
    gt_vector &a = in.a, &b = in.b, &c = in.c, &y = in.y, &g = in.g;
    if (t.invariant)
        return {{gt_apply_rare(code, a.at[0], b.at[0], c.at[0], y.at[0], g.at[0])}};
    switch (code & (GT_ACCUMULATES - 1)) {
        GT_COMMON_OPS(GT_ROLES)
    case GT_OP_RANDOM:
        GT_EACH_PART (i)
            a.at[i] = gt_rare_random(t.random_key, t.first_row + GT_MEMBER_VECTOR * vector + i, in.stream);
        return a;
    default:
        GT_EACH_PART (i)
            a.at[i] = gt_apply_rare(code, a.at[i], b.at[i], c.at[i], y.at[i], g.at[i]);
        return a;
    }
}

GT_INLINE void gt_member_operation(const gt_tile &t, const gt_operation o) {
    const int operand_count = (o.code & GT_OP_MASK) == GT_OP_RANDOM ? 0 : 3;
    t.share(o.lanes, [&](int lane, int vector) {
        const auto operand = [&](int which) {
            const int at = which < operand_count ? t.at(o.operands[which], lane) : t.zero;
            const bool is_parameter = o.parameters >> which & 1;
            const gt_vector value = t.read(is_parameter ? t.zero : at, vector);
            return is_parameter ? gt_repeated(t.parameters[at]) : value;
        };
        const gt_operands in = {operand(0),
                                operand(1),
                                operand(2),
                                t.read(o.result < 0 ? t.zero : o.result + lane, vector),
                                t.read(o.gradient < 0 ? t.zero : o.gradient + lane, vector),
                                t.at(o.operands[0], lane)};
        t.write(t.at(o.out, lane), vector, gt_apply(t, o.code, vector, in), o.code & GT_ACCUMULATES);
    });
}

/* One load of eight offsets. */
struct gt_offsets {
    uint4 pairs;

    __device__ gt_offsets(const void *from) : pairs(*(const uint4 *)from) {}

    __device__ int operator[](int i) const {
        const unsigned pair = i < 2 ? pairs.x : i < 4 ? pairs.y : i < 6 ? pairs.z : pairs.w;
        return i % 2 ? pair >> 16 : pair & 0xffff;
    }
};

/* The position of a field in the second half of a record. */
#define GT_FIELD(name)                                                                                       \
    (int)(((gt_size) & ((gt_record *)0)->name - sizeof(gt_record_terms)) / sizeof(gt_offset))

struct gt_terms {
    gt_vector sources[GT_MEMBER_VECTOR];
    float weights[GT_MEMBER_VECTOR];

    __device__ gt_terms(const gt_tile &t, gt_offsets offsets, int vector) {
        GT_EACH_PART (n) {
            sources[n] = t.read(offsets[n], vector);
            weights[n] = t.parameters[offsets[GT_MEMBER_VECTOR + n]];
        }
    }

    __device__ void add_to(gt_vector *total) const {
        GT_EACH_PART (n)
            gt_add_scaled(total, weights[n], sources[n]);
    }
};

/* A sum again, where a zero cancels what is not finite. */
GT_RARELY_CALLED gt_vector gt_guarded_sum(bool invariant, int record_words, int more_words, int vector) {
    const gt_tile t = gt_tile_from(0, invariant);
    const gt_record *record = (const gt_record *)(t.words + record_words);
    gt_vector total = gt_repeated(t.parameters[record->bias]);
#pragma unroll 1
    for (int n = record->first_more - 1; n < record->end_more; n++) {
        const gt_record_terms *more = (const gt_record_terms *)(t.words + more_words);
        const gt_terms terms(t, gt_offsets(n < record->first_more ? &record->terms : more + n), vector);
        GT_EACH_PART (k)
            GT_EACH_PART (i)
                total.at[i] += gt_value_SCALE(terms.sources[k].at[i], terms.weights[k], 0);
    }
    return total;
}

/* A taken branch costs as much as ten instructions, so both kinds of record take nearly the same way. */
GT_INLINE void gt_run_record(const gt_tile &t, gt_rounds rounds, int number, int vector) {
    const gt_record *record = (const gt_record *)(t.words + rounds.records) + number;
    const gt_record_terms *more = (const gt_record_terms *)(t.words + rounds.more_terms);
    const gt_offsets rest(&record->bias);
    const gt_terms terms(t, gt_offsets(record), vector);
    const int code = rest[GT_FIELD(code)];
    const bool has_sum = rest[GT_FIELD(sum)] != GT_NO_OFFSET, is_adjoint = code >> GT_ROLE_SHIFT & 3;
    gt_operands in = {t.read(rest[GT_FIELD(operand)], vector), {}, {},
                      t.read(rest[GT_FIELD(result)], vector),  {}, rest[GT_FIELD(first_more)]};
    gt_vector sum = gt_repeated(t.parameters[rest[GT_FIELD(bias)]]);
    terms.add_to(&sum);
#pragma unroll 1
    for (int i = rest[GT_FIELD(first_more)]; __builtin_expect(i < rest[GT_FIELD(end_more)], 0); i++)
        gt_terms(t, gt_offsets(more + i), vector).add_to(&sum);
    const float check = (sum.at[0] + sum.at[1]) + (sum.at[2] + sum.at[3]);
    if (__builtin_expect(check != check && code & GT_IS_GUARDED, 0))
        sum = gt_guarded_sum(t.invariant, (const int *)record - t.words, rounds.more_terms, vector);
    if (has_sum)
        t.write(rest[GT_FIELD(sum)], vector, sum);
    GT_EACH_PART (i) {
        in.a.at[i] = !has_sum     ? terms.sources[0].at[i] + terms.weights[0]
                     : is_adjoint ? in.a.at[i]
                                  : sum.at[i];
        in.b.at[i] = terms.sources[1].at[i] + terms.weights[1];
        in.c.at[i] = terms.sources[2].at[i] + terms.weights[2];
        in.g.at[i] = has_sum ? sum.at[i] : terms.sources[3].at[i];
    }
    if (code & GT_OP_MASK)
        t.write(rest[GT_FIELD(out)], vector, gt_apply(t, code, vector, in), code & GT_ACCUMULATES);
}

GT_INLINE void gt_member_rounds(const gt_tile &t, const gt_rounds rounds) {
    const int *ends = t.words + rounds.ends, own = GT_THREAD >> t.vector_bits,
              step = blockDim.x >> t.vector_bits, vector = GT_THREAD & ((1 << t.vector_bits) - 1);
#pragma unroll 1
    for (int round = 0, first = 0, end = ends[0]; round < rounds.count; round++) {
        const int next_end = ends[round + 1];
        if (round > 0)
            GT_BARRIER();
#pragma unroll 1
        for (int i = first + own; i < end; i += step)
            gt_run_record(t, rounds, i, vector);
        first = end;
        end = next_end;
    }
}

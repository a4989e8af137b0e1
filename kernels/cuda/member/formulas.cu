/* formulas.cu: interprets a member's operations and records, so that a new formula compiles nothing. */

/* These are written out for a whole vector. The others would take long to compile so, and are called. */
#define GT_COMMON_OPS(X)                                                                                     \
    X(ADD) X(SUBTRACT) X(MULTIPLY) X(DIVIDE) X(NEGATE) X(SCALE) X(RELU) X(TANH) X(SIGMOID) X(SELECT) X(LESS)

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

GT_INLINE gt_vector gt_apply(int code, gt_vector a, gt_vector b, gt_vector c, gt_vector y, gt_vector g) {
    static_assert((int)GT_OP_COUNT <= GT_OP_MASK + 1, "a code has room for each op");
    switch (code & (GT_ACCUMULATES - 1)) {
        GT_COMMON_OPS(GT_ROLES)
    default:
        GT_EACH_PART (i)
            a.at[i] = gt_apply_rare(code, a.at[i], b.at[i], c.at[i], y.at[i], g.at[i]);
        return a;
    }
}

GT_RARELY_CALLED gt_vector gt_random_vector(unsigned key, int first_row, int stream) {
    gt_vector y;
    GT_EACH_PART (i)
        y.at[i] = gt_random_value(key, first_row + i, stream);
    return y;
}

GT_INLINE int gt_space_of(int code, int which) {
    return code >> (GT_SPACE_SHIFT + 2 * which) & 3;
}

GT_INLINE gt_vector gt_operand(const gt_tile &t, int space, int at, int vector) {
    if (space == GT_FROM_VALUES)
        return t.read(at, vector);
    if (space == GT_FROM_STREAM)
        return gt_random_vector(t.random_key, t.first_row + GT_MEMBER_VECTOR * vector, at);
    return gt_repeated(space == GT_FROM_NOWHERE ? 0 : t.parameters[at]);
}

GT_INLINE void gt_member_operation(const gt_tile &t, const gt_operation &o) {
    const int code = o.code, result = o.result, gradient = o.gradient;
    t.share(o.lanes, [&](int lane, int vector) {
        gt_vector in[3] = {}, y = {}, g = {};
#pragma unroll
        for (int which = 0; which < 3; which++)
            if (gt_space_of(code, which) != GT_FROM_NOWHERE)
                in[which] = gt_operand(t, gt_space_of(code, which), t.at(o.operands[which], lane), vector);
        if (result >= 0)
            y = t.read(result + lane, vector);
        if (gradient >= 0)
            g = t.read(gradient + lane, vector);
        t.write(t.at(o.out, lane), vector, gt_apply(code, in[0], in[1], in[2], y, g), code & GT_ACCUMULATES);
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

GT_INLINE void gt_add_terms(const gt_tile &t, gt_offsets terms, int code, int vector, gt_vector *total) {
    gt_vector sources[GT_MEMBER_VECTOR];
    float weights[GT_MEMBER_VECTOR];
    GT_EACH_PART (n) {
        sources[n] = t.read(terms[n], vector);
        weights[n] = t.parameters[terms[GT_MEMBER_VECTOR + n]];
    }
    if (code & GT_IS_GUARDED && !(fabsf((weights[0] + weights[1]) + (weights[2] + weights[3])) <= 3e38F)) {
        GT_EACH_PART (n)
            GT_EACH_PART (i)
                total->at[i] += gt_value_SCALE(sources[n].at[i], weights[n], 0);
        return;
    }
    GT_EACH_PART (n)
        gt_add_scaled(total, weights[n], sources[n]);
}

GT_INLINE void gt_run_record(const gt_tile &t, const gt_record *record, const gt_record_terms *more,
                             int vector) {
    const gt_offsets terms(record), rest(&record->bias);
    const int code = rest[GT_FIELD(code)];
    gt_vector a = {}, b = {}, c = {}, y = {}, g = {};
    if (rest[GT_FIELD(sum)] != GT_NO_OFFSET) {
        g = gt_repeated(t.parameters[rest[GT_FIELD(bias)]]);
        gt_add_terms(t, terms, code, vector, &g);
#pragma unroll 1
        for (int i = rest[GT_FIELD(first_more)]; i < rest[GT_FIELD(end_more)]; i++)
            gt_add_terms(t, gt_offsets(more + i), code, vector, &g);
        t.write(rest[GT_FIELD(sum)], vector, g);
        if ((code & GT_OP_MASK) == 0)
            return;
        a = g;
        if (code >> GT_ROLE_SHIFT & 3 && gt_space_of(code, 0) != GT_FROM_NOWHERE)
            a = gt_operand(t, gt_space_of(code, 0), rest[GT_FIELD(operand)], vector);
    } else {
        a = gt_operand(t, gt_space_of(code, 0), rest[GT_FIELD(operand)], vector);
        b = gt_operand(t, gt_space_of(code, 1), terms[0], vector);
        if (gt_space_of(code, 2) != GT_FROM_NOWHERE)
            c = gt_operand(t, gt_space_of(code, 2), terms[1], vector);
        if (terms[2] != GT_NO_OFFSET)
            g = t.read(terms[2], vector);
    }
    if (rest[GT_FIELD(result)] != GT_NO_OFFSET)
        y = t.read(rest[GT_FIELD(result)], vector);
    t.write(rest[GT_FIELD(out)], vector, gt_apply(code, a, b, c, y, g), code & GT_ACCUMULATES);
}

GT_INLINE void gt_member_rounds(const gt_tile &t, const gt_rounds rounds) {
    const gt_record *records = (const gt_record *)(t.words + rounds.records);
    const gt_record_terms *more = (const gt_record_terms *)(t.words + rounds.more_terms);
    const int *ends = t.words + rounds.ends, own = GT_THREAD >> t.vector_bits,
              step = blockDim.x >> t.vector_bits, vector = GT_THREAD & ((1 << t.vector_bits) - 1);
#pragma unroll 1
    for (int round = 0, first = 0, end = ends[0]; round < rounds.count; round++) {
        const int next_end = ends[round + 1];
        if (round > 0)
            GT_BARRIER();
#pragma unroll 1
        for (int i = first + own; i < end; i += step)
            gt_run_record(t, records + i, more, vector);
        first = end;
        end = next_end;
    }
}

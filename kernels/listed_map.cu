/* listed_map.cu: interprets any map, so that a small one needs no kernel of its own. It computes
 * what src/codegen/maps.c would write, in the same order. */

/* An operand that an op lacks is position 0, which is always set, and is ignored. */
GT_INLINE int gt_listed_operand(int instruction, int which) {
    return (int)((unsigned)instruction >> (8 * which + 8) & 0xff);
}

GT_INLINE int gt_is_leaf(int op) {
    return op == GT_OP_INPUT || op == GT_OP_CONST || op == GT_OP_RANDOM;
}

#define GT_ARITY_CASE(code, name, arity, value, to_a, to_b, to_c)                                            \
    case GT_OP_##code: return arity;
GT_INLINE int gt_arity(int op) {
    switch (op) {
        GT_OPS(GT_ARITY_CASE)
    default: return 0;
    }
}

GT_INLINE void gt_listed_values(const gt_team *t, GT_GLOBAL const gt_listed_map *listed, int lane, int row,
                                float *values) {
    for (int i = 0, leaf = 0; i < listed->length; i++) {
        int code = listed->code[i], op = code & 0xff;
        if (gt_is_leaf(op)) {
            int at = GT_AT(t, listed->operands[leaf++].at, lane);
            values[i] = op == GT_OP_INPUT   ? GT_V(t, at, row)
                        : op == GT_OP_CONST ? t->u[at]
                                            : gt_team_random(t, row, at);
        } else {
            values[i] = gt_value(op, values[gt_listed_operand(code, 0)], values[gt_listed_operand(code, 1)],
                                 values[gt_listed_operand(code, 2)]);
        }
    }
}

GT_INLINE void gt_listed_gradients(const gt_team *t, GT_GLOBAL const gt_listed_map *listed, int lane, int row,
                                   const float *values) {
    float gradients[GT_LONGEST_LISTED_MAP];
    int last = listed->length - 1;
    for (int i = 0; i < last; i++)
        gradients[i] = 0;
    gradients[last] = GT_V(t, listed->map.out + lane, row);
    for (int i = last; i >= 0; i--) {
        int code = listed->code[i], op = code & 0xff;
        for (int which = 0; which < gt_arity(op); which++)
            gradients[gt_listed_operand(code, which)] +=
                gt_adjoint(op, which, gradients[i], values[gt_listed_operand(code, 0)],
                           values[gt_listed_operand(code, 1)], values[gt_listed_operand(code, 2)], values[i]);
    }
    for (int i = 0, leaf = 0; i <= last; i++)
        if (gt_is_leaf(listed->code[i] & 0xff) && listed->operands[leaf++].destination.mode != GT_SKIP)
            gt_deliver(t, listed->operands[leaf - 1].destination, lane, row, gradients[i]);
}

GT_KERNEL gt_listed_map_kernel(GT_PARAMETERS, GT_LARGE(gt_listed_map)) {
    GT_GLOBAL const gt_listed_map *listed = GT_LARGE_ADDRESS(gt_listed_map);
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, lane, listed->map.lanes) {
        GT_EACH_ROW (&t, row) {
            float values[GT_LONGEST_LISTED_MAP];
            gt_listed_values(&t, listed, lane, row, values);
            if (listed->adjoint)
                gt_listed_gradients(&t, listed, lane, row, values);
            else
                GT_V(&t, listed->map.out + lane, row) = values[listed->length - 1];
        }
    }
}

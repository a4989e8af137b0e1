/* interpreted_map.cu: interprets any map, so that a small one needs no kernel of its own. It computes
 * what src/backend/gpu/codegen/maps.c would write, in the same order. */

/* An operand that an op lacks is position 0, which is always set, and is ignored. */
GT_INLINE int gt_interpreted_operand(int instruction, int which) {
    return (int)((unsigned)instruction >> (8 * which + 8) & 0xff);
}

GT_INLINE GT_GLOBAL const gt_map_operand *gt_operands_of(const gt_threads *t, gt_interpreted_map tabled) {
    return (GT_GLOBAL const gt_map_operand *)(t->launch_tables + tabled.operands);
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

GT_INLINE void gt_interpret_values(const gt_threads *t, gt_interpreted_map tabled, int lane, int row,
                                   gt_real *values) {
    for (int i = 0, leaf = 0; i < tabled.length; i++) {
        int code = t->launch_tables[tabled.code + i], op = code & 0xff;
        if (gt_is_leaf(op)) {
            int at = GT_AT(t, gt_operands_of(t, tabled)[leaf++].at, lane);
            values[i] = op == GT_OP_INPUT   ? GT_ACTIVATION(t, at, row)
                        : op == GT_OP_CONST ? t->parameters[at]
                                            : gt_row_random(t, row, at);
        } else {
            values[i] =
                gt_value(op, values[gt_interpreted_operand(code, 0)], values[gt_interpreted_operand(code, 1)],
                         values[gt_interpreted_operand(code, 2)]);
        }
    }
}

GT_INLINE void gt_interpret_gradients(const gt_threads *t, gt_interpreted_map tabled, int lane, int row,
                                      const gt_real *values) {
    gt_real gradients[GT_LONGEST_INTERPRETED_MAP];
    int last = tabled.length - 1;
    for (int i = 0; i < last; i++)
        gradients[i] = 0;
    gradients[last] = GT_ACTIVATION(t, tabled.map.out + lane, row);
    for (int i = last; i >= 0; i--) {
        int code = t->launch_tables[tabled.code + i], op = code & 0xff;
        for (int which = 0; which < gt_arity(op); which++)
            gradients[gt_interpreted_operand(code, which)] += gt_adjoint(
                op, which, gradients[i], values[gt_interpreted_operand(code, 0)],
                values[gt_interpreted_operand(code, 1)], values[gt_interpreted_operand(code, 2)], values[i]);
    }
    for (int i = 0, leaf = 0; i <= last; i++)
        if (gt_is_leaf(t->launch_tables[tabled.code + i] & 0xff) &&
            gt_operands_of(t, tabled)[leaf++].destination.mode != GT_SKIP)
            gt_deliver(t, gt_operands_of(t, tabled)[leaf - 1].destination, lane, row, gradients[i]);
}

GT_KERNEL gt_interpreted_map_kernel(GT_KERNEL_PARAMETERS, gt_interpreted_map tabled) {
    GT_BEGIN(t);
    GT_EACH_ITEM (&t, lane, tabled.map.lanes) {
        GT_EACH_ROW (&t, row) {
            gt_real values[GT_LONGEST_INTERPRETED_MAP];
            gt_interpret_values(&t, tabled, lane, row, values);
            if (tabled.adjoint)
                gt_interpret_gradients(&t, tabled, lane, row, values);
            else
                GT_ACTIVATION(&t, tabled.map.out + lane, row) = values[tabled.length - 1];
        }
    }
}

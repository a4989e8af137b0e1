#include "ir/adjoint_reads.h"

/* Reads the adjoints of ops.h as sets of what they use: a bit for each operand, and one for the result. */
#define K(number) 0
#define NONE 0
#define F1(code, x) (x)
#define F2(code, x, z) ((x) | (z))
#define F3(code, x, z, w) ((x) | (z) | (w))
#define READS(code, name, arity, value, to_a, to_b, to_c) {to_a, to_b, to_c},

enum { g = 0, a = 1, b = 2, c = 4, y = 8 };

/* NOLINTNEXTLINE(misc-redundant-expression): an adjoint may use a value twice */
static const uint8_t reads_of[GT_OP_COUNT][3] = {GT_OPS(READS)};

void gt_find_adjoint_reads(const gt_program *p, const gt_map_task *adjoint, bool has_results,
                           bool *has_gradient, bool *is_used) {
    int32_t length;
    const int32_t *code = gt_interned(&p->expressions, adjoint->expression, &length);
    const gt_map_operand *leaf = p->operands.at + adjoint->operands;
    for (int32_t i = 0; i < length; i++) {
        int arity = gt_op_arity[gt_instruction_op(code[i])];
        is_used[i] = false;
        has_gradient[i] = arity == 0 && leaf++->destination.mode != GT_SKIP;
        for (int which = 0; which < arity; which++)
            has_gradient[i] |= has_gradient[gt_instruction_operand(code[i], which)];
    }
    for (int32_t i = length - 1; i >= 0; i--) {
        gt_op op = gt_instruction_op(code[i]);
        unsigned reads = 0;
        for (int which = 0; which < gt_op_arity[op]; which++)
            reads |= has_gradient[gt_instruction_operand(code[i], which)] ? reads_of[op][which] : 0;
        is_used[i] |= (reads & y) != 0;
        bool is_computed = is_used[i] && (i < length - 1 || !has_results);
        for (int which = 0; which < gt_op_arity[op]; which++)
            is_used[gt_instruction_operand(code[i], which)] |= is_computed || reads >> which & 1;
    }
}

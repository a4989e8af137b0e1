/* Each scalar op, and each of its adjoints, as a loop. */
#include "base/host_kernels.h"
#include "device/cpu/job.h"

GT_VECTORISED void gt_cpu_values(gt_op op, size_t n, const float *const in[3], float *restrict out) {
    const float *a = in[0], *b = in[1], *c = in[2];
#define VALUE_LOOP(code, ...)                                                                                \
    case GT_OP_##code:                                                                                       \
        for (size_t i = 0; i < n; i++)                                                                       \
            out[i] = gt_value_##code(a[i], b[i], c[i]);                                                      \
        break;
    switch (op) {
        GT_OPS(VALUE_LOOP)
    default: break;
    }
}

GT_VECTORISED void gt_cpu_adjoints(gt_op op, int which, size_t n, const float *const in[3],
                                   const float *value, const float *gradient, float *restrict out) {
    const float *a = in[0], *b = in[1], *c = in[2];
#define ADJOINT_LOOP(code, arity, operand)                                                                   \
    for (size_t i = 0, end = (operand) < (arity) && which == (operand) ? n : 0; i < end; i++)                \
        out[i] += gt_adjoint_##code(operand, gradient[i], a[i], b[i], c[i], value[i]);
#define ADJOINT_LOOPS(code, name, arity, ...)                                                                \
    case GT_OP_##code:                                                                                       \
        ADJOINT_LOOP(code, arity, 0)                                                                         \
        ADJOINT_LOOP(code, arity, 1)                                                                         \
        ADJOINT_LOOP(code, arity, 2)                                                                         \
        break;
    switch (op) {
        GT_OPS(ADJOINT_LOOPS)
    default: break;
    }
}

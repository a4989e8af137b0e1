/* ops.h: every scalar operation, for the host and for every device.
 *
 * X(CODE, name, arity, value, adjoint of a, adjoint of b, adjoint of c)
 * A row's position is its public code: add rows at the end and never reorder them.
 * The value is C in the operands a, b and c. An adjoint is what that operand receives when the
 * result y has the gradient g. It is written in ops alone (F1, F2 and F3 apply one, K is a number,
 * NONE is no gradient), so that gt.grad builds nodes from the text that the engines compute. */
#ifndef GT_OPS_H
#define GT_OPS_H

/* clang-format off */
#define GT_OPS(X) \
    X(CONST,    "const",    0, a, NONE, NONE, NONE) \
    X(MULTIPLY, "multiply", 2, a * b, F2(SCALE, g, b), F2(SCALE, g, a), NONE) \
    X(ADD,      "add",      2, a + b, g, g, NONE) \
    X(INPUT,    "input",    0, a, NONE, NONE, NONE) \
    X(SUBTRACT, "subtract", 2, a - b, g, F1(NEGATE, g), NONE) \
    X(DIVIDE,   "divide",   2, a / b, \
      F2(SCALE, g, F2(DIVIDE, K(1), b)), F2(SCALE, g, F1(NEGATE, F2(DIVIDE, y, b))), NONE) \
    X(POWER,    "power",    2, b == 2 ? a * a : b == 1 ? a : pow(a, b), \
      F2(SCALE, g, F2(SCALE, b, F2(POWER, a, F2(SUBTRACT, b, K(1))))), \
      F2(SCALE, g, F2(SCALE, y, F1(LOG, a))), NONE) \
    X(NEGATE,   "negate",   1, -a, F1(NEGATE, g), NONE, NONE) \
    X(EXP,      "exp",      1, exp(a), F2(SCALE, g, y), NONE, NONE) \
    X(LOG,      "log",      1, log(a), F2(SCALE, g, F2(DIVIDE, K(1), a)), NONE, NONE) \
    X(SQRT,     "sqrt",     1, sqrt(a), F2(SCALE, g, F2(DIVIDE, K(0.5), y)), NONE, NONE) \
    X(ABS,      "abs",      1, fabs(a), \
      F2(SCALE, g, F2(SUBTRACT, F2(LESS, K(0), a), F2(LESS, a, K(0)))), NONE, NONE) \
    X(SIN,      "sin",      1, sin(a), F2(SCALE, g, F1(COS, a)), NONE, NONE) \
    X(COS,      "cos",      1, cos(a), F2(SCALE, g, F1(NEGATE, F1(SIN, a))), NONE, NONE) \
    X(TANH,     "tanh",     1, tanh(a), F2(SCALE, g, F2(SUBTRACT, K(1), F2(MULTIPLY, y, y))), NONE, NONE) \
    X(SIGMOID,  "sigmoid",  1, 1 / (1 + exp(-a)), \
      F2(SCALE, g, F2(MULTIPLY, y, F2(SUBTRACT, K(1), y))), NONE, NONE) \
    X(RELU,     "relu",     1, a <= 0 ? 0 : a, F3(SELECT, F2(LESS, K(0), y), g, K(0)), NONE, NONE) \
    X(SOFTPLUS, "softplus", 1, (a > 0 ? a : 0) + log1p(exp(-fabs(a))), \
      F2(SCALE, g, F1(SIGMOID, a)), NONE, NONE) \
    X(ERF,      "erf",      1, erf(a), \
      F2(SCALE, g, F2(MULTIPLY, K(1.1283791670955126), F1(EXP, F1(NEGATE, F2(MULTIPLY, a, a))))), NONE, NONE) \
    X(DETACH,   "detach",   1, a, NONE, NONE, NONE) \
    X(MAX,      "max",      2, a < b || b != b ? b : a, \
      F3(SELECT, F2(LESS, a, b), K(0), g), F3(SELECT, F2(LESS, a, b), g, K(0)), NONE) \
    X(MIN,      "min",      2, b < a || b != b ? b : a, \
      F3(SELECT, F2(LESS, b, a), K(0), g), F3(SELECT, F2(LESS, b, a), g, K(0)), NONE) \
    X(LESS,     "less",     2, a < b ? K(1) : K(0), NONE, NONE, NONE) \
    X(SELECT,   "select",   3, a != 0 ? b : c, NONE, F3(SELECT, a, g, K(0)), F3(SELECT, a, K(0), g)) \
    X(RANDOM,   "random",   0, a, NONE, NONE, NONE) \
    X(TRAINING, "training", 0, a, NONE, NONE, NONE) \
    X(TARGET,   "target",   0, a, NONE, NONE, NONE) \
    /* A product in which zero times anything is zero. */ \
    X(SCALE,    "scale",    2, ((a == 0) | (b == 0)) ? 0 : a * b, \
      F2(SCALE, g, F1(FINITE, b)), F2(SCALE, g, F1(FINITE, a)), NONE) \
    /* Its operand, or 0 for an infinity or a NaN. */ \
    X(FINITE,   "finite",   1, a - a == 0 ? a : 0, F3(SELECT, F2(SUBTRACT, a, a), K(0), g), NONE, NONE) \
    /* Keeps the id of a node that an edit took away. */ \
    X(REMOVED,  "removed",  0, 0, NONE, NONE, NONE) \
    X(FLOOR,    "floor",    1, floor(a), NONE, NONE, NONE) \
    X(TAN,      "tan",      1, tan(a), F2(SCALE, g, F2(ADD, K(1), F2(MULTIPLY, y, y))), NONE, NONE) \
    X(ATAN,     "atan",     1, atan(a), \
      F2(SCALE, g, F2(DIVIDE, K(1), F2(ADD, K(1), F2(MULTIPLY, a, a)))), NONE, NONE) \
    X(LOG1P,    "log1p",    1, log1p(a), F2(SCALE, g, F2(DIVIDE, K(1), F2(ADD, K(1), a))), NONE, NONE) \
    X(EXPM1,    "expm1",    1, expm1(a), F2(SCALE, g, F1(EXP, a)), NONE, NONE) \
    /* With the sign of b, as in Lua. The quotient is taken from y, since a / b may round up to the next. */ \
    X(MODULO,   "modulo",   2, fmod(a, b) + ((b < 0 ? fmod(a, b) > 0 : fmod(a, b) < 0) ? b : 0), \
      g, F2(SCALE, g, F1(FLOOR, F2(ADD, F2(DIVIDE, F2(SUBTRACT, y, a), b), K(0.5)))), NONE) \
    /* A standard normal number from two in [0, 1), by Box and Muller's transform. */ \
    X(NORMAL,   "normal",   2, sqrt(-2 * log(1 - a)) * cos(K(6.283185307179586) * b), NONE, NONE, NONE) \
    /* Item a of the column b. Engines take these two by the rule of src/graph/lookup.h; a K(0) says only \
     * that a gradient may go that way. */ \
    X(ENTRY,    "entry",    2, b, K(0), g, NONE) \
    X(LOOKUP,   "lookup",   2, b, NONE, K(0), NONE) \
    /* The sum of a over the rows of the batch. The value here is that of a batch of one. */ \
    X(BATCH_SUM, "batch_sum", 1, a, F1(BATCH_SUM, g), NONE, NONE) \
    /* A training step that computes this sets the parameter a to the mean of b, over its rows and over all \
     * such nodes of a. */ \
    X(ASSIGN,   "assign",   2, K(0), NONE, NONE, NONE)

#define GT_OP_CODE(code, name, arity, value, to_a, to_b, to_c) GT_OP_##code,
typedef enum { GT_OPS(GT_OP_CODE) GT_OP_COUNT } gt_op;
/* clang-format on */
#endif

/* tensor_ops.h: every operation on whole tensors that has a kernel. Compiled for the host and for every
 * device; `long` has 64 bits on all of them. */
#ifndef GT_TENSOR_OPS_H
#define GT_TENSOR_OPS_H

/* The dtype of a result. */
typedef enum {
    GT_GIVES_FLOAT, /* float64 if an operand is, and otherwise float32 */
    GT_GIVES_SAME,  /* the same, but int32 from integers */
    GT_GIVES_BOOL   /* int32, 1 or 0 */
} gt_result_type;

/* X(CODE, name, arity, result type, value from floats or doubles, value from integers)
 * A value is C in the operands a, b and c. One from integers that int32 cannot hold is an error. */
/* clang-format off */
#define GT_ELEMENTWISE_OPS(X) \
    X(ADD,       "+",        2, FLOAT, a + b, 0) \
    X(SUBTRACT,  "-",        2, FLOAT, a - b, 0) \
    X(MULTIPLY,  "*",        2, FLOAT, a * b, 0) \
    X(DIVIDE,    "/",        2, FLOAT, a / b, 0) \
    X(NEGATE,    "-",        1, FLOAT, -a, 0) \
    X(POWER,     "^",        2, SAME,  b == 2 ? a * a : pow(a, b), gt_integer_power(a, b)) \
    X(REMAINDER, "%",        2, SAME,  GT_REAL_REMAINDER(a, b), gt_integer_remainder(a, b)) \
    X(ABS,       "abs",      1, SAME,  fabs(a), a < 0 ? -a : a) \
    X(FLOOR,     "floor",    1, SAME,  floor(a), a) \
    X(EXP,       "exp",      1, FLOAT, exp(a), 0) \
    X(LOG,       "log",      1, FLOAT, log(a), 0) \
    X(SQRT,      "sqrt",     1, FLOAT, sqrt(a), 0) \
    X(TANH,      "tanh",     1, FLOAT, tanh(a), 0) \
    X(SIGMOID,   "sigmoid",  1, FLOAT, 1 / (1 + exp(-a)), 0) \
    X(SIN,       "sin",      1, FLOAT, sin(a), 0) \
    X(COS,       "cos",      1, FLOAT, cos(a), 0) \
    X(TAN,       "tan",      1, FLOAT, tan(a), 0) \
    X(ATAN,      "atan",     1, FLOAT, atan(a), 0) \
    X(LOG1P,     "log1p",    1, FLOAT, log1p(a), 0) \
    X(EXPM1,     "expm1",    1, FLOAT, expm1(a), 0) \
    X(ERF,       "erf",      1, FLOAT, erf(a), 0) \
    X(RELU,      "relu",     1, SAME,  a <= 0 ? 0 : a, a <= 0 ? 0 : a) \
    X(SOFTPLUS,  "softplus", 1, FLOAT, (a > 0 ? a : 0) + log1p(exp(-fabs(a))), 0) \
    X(LT,        "lt",       2, BOOL,  a < b, a < b) \
    X(LE,        "le",       2, BOOL,  a <= b, a <= b) \
    X(GT,        "gt",       2, BOOL,  a > b, a > b) \
    X(GE,        "ge",       2, BOOL,  a >= b, a >= b) \
    X(EQ,        "eq",       2, BOOL,  a == b, a == b) \
    X(NE,        "ne",       2, BOOL,  a != b, a != b) \
    X(CLAMP,     "clamp",    3, SAME,  b != b ? b : c != c ? c : GT_CLAMPED(a, b, c), GT_CLAMPED(a, b, c)) \
    X(WHERE,     "gt.where", 3, SAME,  a != 0 ? b : c, a != 0 ? b : c)

/* X(CODE, name, result type, value, extra, how two partial results merge, result)
 * A line is the n elements that give one result. Its element x at `position` starts the partial result
 * {value, extra}; p is the merger of them all. `std` measures from the line's first element, x0, so that
 * a large mean cancels no digits. */
#define GT_REDUCTIONS(X) \
    X(SUM,  "sum",  SAME,  x, 0, gt_added, p.value + 0) /* never -0 */ \
    X(MEAN, "mean", FLOAT, x, 0, gt_added, p.value / n) \
    X(NORM, "norm", FLOAT, x * x, 0, gt_added, sqrt(p.value)) \
    X(STD,  "std",  FLOAT, x - x0, (x - x0) * (x - x0), gt_added, gt_deviation(p, n, correction)) \
    X(MIN,  "min",  SAME,  x, position, gt_smaller, p.value) \
    X(MAX,  "max",  SAME,  x, position, gt_larger, p.value)

#define GT_ELEMENTWISE_CODE(code, name, arity, type, real, integer) GT_ELEMENTWISE_##code,
typedef enum { GT_ELEMENTWISE_OPS(GT_ELEMENTWISE_CODE) GT_ELEMENTWISE_COUNT } gt_elementwise_op;
#define GT_REDUCTION_CODE(code, name, type, value, extra, merge, result) GT_REDUCE_##code,
typedef enum { GT_REDUCTIONS(GT_REDUCTION_CODE) GT_REDUCTION_COUNT } gt_reduction_op;
/* clang-format on */

enum { GT_MAX_RANK = 8, GT_MOST_OPERANDS = 3 };

/* One pass of a reduction merges this many neighbours into each partial result. */
enum { GT_REDUCTION_FAN_IN = 64, GT_PARTIAL_BYTES = 16 };

typedef enum { GT_FROM_NUMBER, GT_FROM_FLOATS, GT_FROM_INTEGERS, GT_FROM_DOUBLES } gt_operand_source;

typedef struct {
    long first;   /* where a tensor's elements start in its buffer */
    long integer; /* a number, in each form */
#ifdef GT_EMULATED_DOUBLE
    long wide; /* only takes its room */
#else
    double wide;
#endif
    float real;
    int source; /* a gt_operand_source */
} gt_tensor_operand;

/* For the kernels of elements.cu, and those of a round. */
typedef struct {
    int words, has_values, fill;     /* of an element that is taken or put */
    int layer, first, sources, rows; /* a block of cells */
    int selection, selections, digit;
    int steps;
} gt_edge_task;

/* The last argument of each kernel of tensors.cu, and of those. */
typedef struct {
    long count; /* of the values that it writes */
    int op;
    int in_integers, in_doubles, gives_integers, gives_doubles; /* otherwise floats */
    int rank;
    gt_tensor_operand operands[GT_MOST_OPERANDS];

    /* A reduction sees its operand as outer x length x inner, and reduces the middle. */
    long length, inner, correction;
    long terms, parts; /* of a line, before and after this pass */
    long from, to;     /* where they are among the partial results; `from` is 0 for the operand itself */

    /* An expansion's result, and the step in its operand along each dimension. */
    long size[GT_MAX_RANK], stride[GT_MAX_RANK];

    gt_edge_task edges;
} gt_tensor_task;
#endif

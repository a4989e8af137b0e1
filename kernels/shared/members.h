/* members.h: what the host tells the kernel that gives each member of a population one block. Compiled on
 * both sides. */
#ifndef GT_MEMBERS_H
#define GT_MEMBERS_H

enum {
    GT_MEMBER_THREADS = 128,       /* a launch has up to four times as many, which changes no bit */
    GT_MEMBER_ROWS = 128,          /* the most in a tile */
    GT_MEMBER_VECTOR = 4,          /* rows that a thread takes at once */
    GT_MEMBER_STATIC_BYTES = 1024, /* of shared memory, besides the member's own */
};

/* A block has two values after the program's own, in the activations and in the parameters. The zero is
 * negative, so that adding it changes nothing. */
enum { GT_SPARE_ZERO, GT_SPARE_ONE, GT_SPARE_VALUES };

/* An operation's code is its op and these. Role 0 computes the op's value, and the others what operand
 * role - 1 receives. */
enum { GT_OP_MASK = 63, GT_ROLE_SHIFT = 6, GT_ACCUMULATES = 1 << 8, GT_IS_GUARDED = 1 << 9 };

/* A map of one op, or one operand's part of its adjoint. What is not read is the spare zero. A random has its
 * stream as the first operand. */
typedef struct {
    int lanes, code;
    int parameters;       /* a bit for each operand that is one */
    int result, gradient; /* or -1 */
    gt_index operands[3], out;
} gt_operation;

/* A GEMM. With a code, that of ReLU, tanh or sigmoid or their adjoint, its results go on through that. */
typedef struct {
    gt_gemm gemm;
    int code, result, out;
} gt_mapped_gemm;

typedef unsigned short gt_offset;
enum { GT_NO_OFFSET = 0xffff };

typedef struct __attribute__((aligned(16))) {
    gt_offset sources[GT_MEMBER_VECTOR], weights[GT_MEMBER_VECTOR];
} gt_record_terms;

/* A sum, an operation on one lane, or both. The sum is then the operation's operand, or its adjoint's
 * gradient. Without a sum, operand i is the source plus the weight of term i, and the gradient is the last
 * source. A random has its stream as both ends of its further terms. */
typedef struct {
    gt_record_terms terms;
    gt_offset bias, sum, first_more, end_more;
    gt_offset out, operand, result, code;
} gt_record;

/* The records of a round are independent. All three lists are among the member's words. */
typedef struct {
    int count, ends, records, more_terms;
} gt_rounds;

/* par[out] = the sum over the rows of act[source] * act[factor], where zero times anything is zero. */
typedef struct __attribute__((aligned(8))) {
    gt_offset source, factor, out, unused;
} gt_dot_record;

typedef struct {
    int count, records;
} gt_dot_records;

/* clang-format off */
#define GT_MEMBER_KINDS(X) \
    X(LOAD) X(STORE) X(GEMM) X(GEMM_GRADIENT) X(SPMM) X(SDDMM) X(MIN_MAX) X(MIN_MAX_ADJOINT) X(LOSS) \
    X(OPERATION) X(ROUNDS) X(DOTS)
/* clang-format on */
#define GT_MEMBER_KIND(name) GT_MEMBER_##name,
enum { GT_MEMBER_KINDS(GT_MEMBER_KIND) };

typedef struct __attribute__((aligned(4))) {
    short kind;
    char invariant;
    char waits; /* for the tasks before it */
} gt_member_task_head;

typedef struct __attribute__((aligned(16))) {
    union {
        gt_load load;
        gt_store store;
        gt_gemm gemm;
        gt_spmm spmm;
        gt_min_max min_max;
        gt_mapped_gemm mapped_gemm;
        gt_operation operation;
        gt_rounds rounds;
        gt_dot_records dots;
        gt_loss_task loss;
    };
    gt_member_task_head head;
} gt_member_task;

/* A block's shared memory starts with the member's words: the tables and records that its tasks refer to,
 * and then the tasks. The rest are positions there. The gradients of a batch's tiles add up at `sums`. */
typedef struct {
    int tasks, word_count;
    int activation_count, invariant_count;
    int parameters, activations, sums, end;
    int value_bytes;                  /* of an activation */
    int vector_bits;                  /* a tile has 2^vector_bits vectors of rows */
    int parameter_count, given_count; /* those that it hands back, and those that do not start as 0 */
    gt_update_task update;            /* of no parameters, unless it trains */
} gt_member_layout;

/* Steps count from 1 at the start of the launch. */
typedef struct {
    int failed_step, update_failed; /* as in gt_report */
    int whole_epochs;               /* that ended before either */
} gt_member_report;

/* A step has `batch_rows` rows, or the rest of the data's, and then it ends an epoch. Each epoch adds its
 * rows' losses to the next of `losses`. */
typedef struct {
    gt_member_layout layout;
    int step_count, batch_rows, data_rows;
    const int *words;
    const void *steps; /* of floats */
    const float *x, *y, *own_settings;
    float *parameters, *first_moments, *second_moments, *result;
    double *losses;
    gt_member_report *report;
} gt_member_launch;
#endif

/* tasks.h: the arguments and the contract of each kind of task, for the host and every device.
 *
 * A program works on two float arrays. V holds what differs from row to row: slot s is the `rows`
 * floats from V[s * rows], so that any scalar operation is a vector operation over the batch.
 * U holds what does not, parameters first. A task marked uniform runs with U in V's place and one
 * row. Gradients live in the same arrays. Index entries of -1 mean "none". What a task writes
 * overlaps nothing else that it reads, and every place has one writer, which adds in a fixed order.
 * A set is the start of its bits in the tables, 32 an entry from the lowest up, or -1 when it is empty. */
#ifndef GT_TASKS_H
#define GT_TASKS_H

/* V[out + c] = column c of the step's rows of x, or of y for `targets`.
 * With `labels`, y has one column of classes from 1, and the slots get it one-hot.
 * The columns in the set `blanks` read as 0. Only programs for CUDA have any. */
typedef struct {
    int out, columns, targets, labels, blanks;
} gt_load;

/* Column c of the step's rows of the result = V[slots[c]]. */
typedef struct {
    gt_index slots;
    int columns;
} gt_store;

/* Each unit m and source k spans `positions` slots, and w(k, m) is
 * U[weights + k * source_stride + m * unit_stride], where one of the strides is 1.
 * As a product:       V[out + m] (+)= U[bias + m] + sum over k of w(k, m) * V[in + k].
 * As an outer product:   w(k, m) (+)= sum over positions and rows of V[in + k] * V[out + m]. */
typedef struct {
    int out, in, units, sources, positions;
    int weights, source_stride, unit_stride;
    int bias, accumulate;
} gt_product;

/* For r below count, over the entries e from start[r] up to start[r + 1]:
 * As a sum:  V[out[r]] (+)= U[bias[r]] + sum of factor * V[source[e]], where factor is
 *            U[factor[e]] with `uniform_factors`, else V[factor[e]], and 1 for none.
 * As dots:   U[out[r]] (+)= the same sum, without a bias, added over all rows.
 * With `guarded`, a zero source cancels a factor that is not finite. */
typedef struct {
    int count;
    gt_index out, start, source, factor, bias;
    int uniform_factors, guarded, accumulate;
} gt_sum;

enum { GT_LONGEST_SUM = 256 }; /* entries of one result */

enum { GT_SKIP, GT_OVERWRITE, GT_ACCUMULATE };

/* Where an adjoint puts the gradients of one operand. */
typedef struct {
    gt_index at;
    int mode;
} gt_destination;

/* V[out + r] = the max or min (`op`) of V[source[e]] over r's entries.
 * Its adjoint hands V[gradient + r] to the first entry that holds the result, and 0 to the rest. */
typedef struct {
    int op, count, out;
    gt_index start, source;
    int gradient;
    gt_destination destination;
} gt_extreme;

/* By lane: a slot of V, a place in U or a random stream, as the expression's leaf says. */
typedef struct {
    gt_index at;
    gt_destination destination;
} gt_operand_places;

/* V[out + lane] = the expression of that lane's operands. Its adjoint reads the result's gradient
 * at V[out + lane], computes the expression again and writes each operand's destination. */
typedef struct {
    int lanes, out;
    int expression, operands; /* numbers in the program's lists */
} gt_map_task;

/* An instruction is these five entries of the tables. A const reads U[a]; a random has stream a. */
enum { GT_CODE_OP, GT_CODE_A, GT_CODE_B, GT_CODE_C, GT_CODE_OUT, GT_CODE_SIZE };
/* A pull sets or adds to the gradient of one slot. Its readers, up to the next pull's first, are
 * each two entries: an instruction's number and which operand of it the slot is. */
enum { GT_PULL_SLOT, GT_PULL_ACCUMULATE, GT_PULL_FIRST_READER, GT_PULL_SIZE };

/* Level l is the instructions (in the adjoint, pulls) from tables[levels + l] up to the next entry.
 * Those of one level are independent. Slot s has its gradient at s + gradient_offset. */
typedef struct {
    int code, levels, level_count;
    int pulls, readers, gradient_offset;
} gt_nodes_task;

/* Adds the rows of V[slot] to the report's loss, and fills V[seed] with the rows' weight. */
typedef struct {
    int slot, seed;
} gt_loss_task;

/* The trained parameters: U[slots[i]], with its gradient at U[slots[i] + gradient_offset] and its
 * moments at slots[i] in theirs. Unless it is empty, the set `held` has every untrained place among the
 * parameters. Slots that are a run may include those, which are passed over whatever their gradient. */
typedef struct {
    gt_index slots;
    int count, gradient_offset, held;
} gt_update_task;

typedef enum {
    GT_TASK_LOAD,
    GT_TASK_STORE,
    GT_TASK_PRODUCT,
    GT_TASK_OUTER,
    GT_TASK_SUM,
    GT_TASK_DOTS,
    GT_TASK_EXTREME,
    GT_TASK_EXTREME_ADJOINT,
    GT_TASK_MAP,
    GT_TASK_MAP_ADJOINT,
    GT_TASK_NODES,
    GT_TASK_NODES_ADJOINT,
    GT_TASK_LOSS,
    GT_TASK_NORM, /* the squared norm of the gradients, when the step clips them */
    GT_TASK_UPDATE,
    GT_TASK_REFERENCE /* the whole reference engine; CPU only */
} gt_task_kind;

typedef struct {
    gt_task_kind kind;
    int uniform;
    int under_select; /* a product whose operands may be not finite where its gradient is zero */
    int is_padded;    /* a product whose lines of weights have only zeros between them */
    union {
        gt_load load;
        gt_store store;
        gt_product product;
        gt_sum sum;
        gt_extreme extreme;
        gt_map_task map;
        gt_nodes_task nodes;
        gt_loss_task loss;
        gt_update_task update;
    };
} gt_task;
#endif

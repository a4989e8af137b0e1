/* tasks.h: the arguments and the contract of each kind of task, for the host and every device.
 *
 * A program works on two arrays of floats, or of doubles.
 * - The activations, act, hold what differs from row to row. The one at offset s is the `rows` numbers from
 *   s * rows, so any scalar operation is a vector operation over the batch.
 * - The parameters, par, hold the graph's own and then all other batch-invariant values. A task marked
 *   `invariant` has one row, and works on par wherever its contract says act.
 *
 * Gradients live in the same arrays. An offset of -1 means "none". What a task writes overlaps nothing else
 * that it reads, and every value has one writer, which adds in a fixed order. A set is the start of its bits
 * in the tables, 32 an entry from the lowest up, or -1 when it is empty. */
#ifndef GT_TASKS_H
#define GT_TASKS_H

/* act[out + c] = column c of the step's rows of x, or of y for `targets`.
 * With `labels`, y has one column of classes from 1, and the activations get it one-hot.
 * The set `masked_columns` reads as 0. Only programs for CUDA have any. */
typedef struct {
    int out, columns, targets, labels, masked_columns;
} gt_load;

/* Column c of the step's rows of the result = act[offsets[c]]. */
typedef struct {
    gt_index offsets;
    int columns;
} gt_store;

/* Each unit m and source k spans `positions` activations, and w(k, m) is
 * par[weights + k * source_stride + m * unit_stride], where one of the strides is 1.
 * GEMM:          act[out + m] (+)= par[bias + m] + sum over k of w(k, m) * act[in + k].
 * Its gradient:       w(k, m) (+)= sum over positions and rows of act[in + k] * act[out + m]. */
typedef struct {
    int out, in, units, sources, positions;
    int weights, source_stride, unit_stride;
    int bias, accumulate;
} gt_gemm;

/* A GEMM, or its gradient, that keeps no copy of sources that overlap. Where `in` is none, source k at
 * position p is act[patches[p * sources + k]], or 0 for none.
 * The gradient of those sources takes one of two forms. On the CPU `out` is none, and unit m's result at p is
 * added to act[patches[p * units + m]], so a value may get several. A GPU has a transposed convolution, whose
 * own `weights` are none: w(k, m) is par[weights[k * units + m]], or 0 for none. */
typedef struct {
    gt_gemm gemm;
    gt_index patches, weights;
} gt_convolution;

/* For r below count, over the entries e from start[r] up to start[r + 1]:
 * SpMM:   act[out[r]] (+)= par[bias[r]] + sum of factor * act[source[e]], where factor is
 *         par[factor[e]] with `invariant_factors`, else act[factor[e]], and 1 for none.
 * SDDMM:  par[out[r]] (+)= the same sum, without a bias, added over all rows.
 * With `guarded`, a zero source cancels a factor that is not finite. */
typedef struct {
    int count;
    gt_index out, start, source, factor, bias;
    int invariant_factors, guarded, accumulate;
} gt_spmm;

enum { GT_LONGEST_SUM = 256 }; /* entries of one result */

/* What a pairwise task makes of a difference. Each one's derivative is a multiple of another, or 0. */
enum { GT_PAIR_ITSELF, GT_PAIR_SQUARE, GT_PAIR_ABS, GT_PAIR_SIGN, GT_PAIR_ONE };

/* A contraction with a difference inside, which expanding would make cancel. For unit m and source k,
 *   term(m, k) = act[gradient + m] * par[weights + cell] * function(act[in + k] + sign * other)
 * where cell is m * sources + k, and other is act[own + m] or else par[centres + cell].
 * A gradient or weights of -1 are 1.
 * Pairwise:          act[out + m] (+)= par[bias + m] + scale * sum over k of term(m, k).
 * With `by_source`:  act[out + k] (+)= scale * sum over m of term(m, k).
 * Its gradient:   par[out + cell] (+)= scale * sum over the rows of term(m, k). */
typedef struct {
    int units, sources;
    int in, own, centres, weights, gradient;
    int function, sign, scale;
    int out, bias, by_source, accumulate;
} gt_pairwise;

/* In each row, `batches` products of matrices that both vary: C (+)= A B, where A is m x depth and B is
 * depth x n. Each operand is a table of its elements' offsets, matrix after matrix and row after row, or
 * column after column where it is transposed. An element that is none is masked: it is in no term, and is not
 * written. */
typedef struct {
    int batches, m, n, depth;
    gt_index a, b, c;
    int a_is_transposed, b_is_transposed, accumulate;
} gt_batched_gemm;

enum { GT_BATCHED_BLOCK = 4 }; /* rows of C that registers hold */

/* `table` starts a matrix of `items` x `width`, in par with `invariant_table` and else in act. For each l
 * below `count` and d below `width`, with k = act[index[l]] - 1:
 * Gather:   act[values + l * width + d] = table[k, d], or NaN and a report if k is no item's number.
 * Scatter:  table[k, d] (+)= sum of act[values + l * width + d] over those l, and in par over the rows. */
typedef struct {
    int count, items, width;
    gt_index index;
    int table, invariant_table, values, accumulate;
} gt_lookup;

/* GT_MERGE overwrites too, but neighbouring lanes with one offset add up. Only programs for the CPU use it.
 */
enum { GT_SKIP, GT_OVERWRITE, GT_ACCUMULATE, GT_MERGE };

/* Where an adjoint puts the gradients of one operand. */
typedef struct {
    gt_index at;
    int mode;
} gt_destination;

/* For i below count, par[sums + i] = the sum of act[in[i]] over the rows of all ranks, and every row of
 * act[out[i]] gets it. The task is its own adjoint. */
typedef struct {
    int count;
    gt_index in;
    int sums;
    gt_destination out;
} gt_batch_sum;

/* Unless the step has failed, par[targets[i]] = par[sums + i] / (terms[i] * the rows of all ranks). */
typedef struct {
    int count, sums;
    gt_index targets, terms;
} gt_assign;

/* act[out + r] = the max or min (`op`) of act[source[e]] over r's entries.
 * Its adjoint hands act[gradient + r] to the first entry that holds the result, and 0 to the rest. */
typedef struct {
    int op, count, out;
    gt_index start, source;
    int gradient;
    gt_destination destination;
} gt_min_max;

/* By lane: an offset in act or par, or a random stream, as the expression's leaf says. */
typedef struct {
    gt_index at;
    gt_destination destination;
} gt_map_operand;

/* act[out + lane] = the expression of that lane's operands. Its adjoint reads the result's gradient
 * at act[out + lane], computes the expression again and writes each operand's destination. */
typedef struct {
    int lanes, out;
    int expression, operands; /* numbers in the program's lists */
} gt_map_task;

/* An instruction is these five entries of the tables. A const reads par[a]; a random has stream a. */
enum { GT_CODE_OP, GT_CODE_A, GT_CODE_B, GT_CODE_C, GT_CODE_OUT, GT_CODE_SIZE };
/* A pull sets or adds to the gradient of one activation. Its readers, up to the next pull's first, are
 * each two entries: an instruction's number and which operand of it the activation is. */
enum { GT_PULL_OFFSET, GT_PULL_ACCUMULATE, GT_PULL_FIRST_READER, GT_PULL_SIZE };

/* Level l is the instructions (in the adjoint, pulls) from tables[levels + l] up to the next entry.
 * Those of one level are independent. Activation s has its gradient at s + gradient_offset. */
typedef struct {
    int code, levels, level_count;
    int pulls, readers, gradient_offset;
} gt_nodes_task;

/* Adds the rows of act[offset] to the report's loss, and fills act[seed] with the rows' weight. */
typedef struct {
    int offset, seed;
} gt_loss_task;

/* The trained parameters: par[offsets[i]], with its gradient at par[offsets[i] + gradient_offset] and its
 * moments at offsets[i] in theirs. Unless it is empty, the set `mask` has every untrained parameter. Offsets
 * that are a run may include those, which are passed over whatever their gradient. */
typedef struct {
    gt_index offsets;
    int count, gradient_offset, mask;
} gt_update_task;

typedef enum {
    GT_TASK_LOAD,
    GT_TASK_STORE,
    GT_TASK_GEMM,
    GT_TASK_GEMM_GRADIENT,
    GT_TASK_SPMM,
    GT_TASK_SDDMM,
    GT_TASK_PAIRWISE,
    GT_TASK_PAIRWISE_GRADIENT,
    GT_TASK_BATCHED_GEMM,
    GT_TASK_GATHER,
    GT_TASK_SCATTER,
    GT_TASK_BATCH_SUM,
    GT_TASK_MIN_MAX,
    GT_TASK_MIN_MAX_ADJOINT,
    GT_TASK_MAP,
    GT_TASK_MAP_ADJOINT,
    GT_TASK_NODES,
    GT_TASK_NODES_ADJOINT,
    GT_TASK_LOSS,
    GT_TASK_ASSIGN,
    GT_TASK_NORM, /* the squared norm of the gradients, when the step clips them */
    GT_TASK_UPDATE,
    GT_TASK_REFERENCE /* the whole reference engine; CPU only */
} gt_task_kind;

typedef struct {
    gt_task_kind kind;
    int invariant;
    int under_select; /* a GEMM whose operands may be not finite where its gradient is zero */
    int is_padded;    /* a GEMM whose lines of weights have only zeros between them */
    int results;      /* a map's adjoint: where the map left its results, or -1 if they are not kept for it */
    int dynamic_layer; /* from 1, if it is the sum of such a layer or a sparse adjoint of that; else 0 */
    union {
        gt_load load;
        gt_store store;
        gt_gemm gemm;
        gt_convolution convolution;
        gt_spmm spmm;
        gt_pairwise pairwise;
        gt_batched_gemm batched_gemm;
        gt_lookup lookup;
        gt_batch_sum batch_sum;
        gt_assign assign;
        gt_min_max min_max;
        gt_map_task map;
        gt_nodes_task nodes;
        gt_loss_task loss;
        gt_update_task update;
    };
} gt_task;
#endif

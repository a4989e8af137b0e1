/* stitches.h: what the host tells the stitched kernel, which runs several tasks with their intermediate
 * values in shared memory. Compiled on both sides.
 *
 * The tasks' results fall into bundles that read nothing of each other's. A block takes one bundle and a
 * chunk of the rows through all the tasks. A bundle's record is a gt_bundle, its stages and then its tables.
 * A stage is the bundle's part of one task: a gt_stitched_stage, followed by its operands.
 *
 * An operand names each element with a word. For a value that is read, that is its offset in the activations,
 * or the complement of its slot in shared memory. For a parameter it is its offset, or the complement of its
 * place among the block's constants. A result has two operands, its slot and its offset, each -1 for none. */
#ifndef GT_STITCHES_H
#define GT_STITCHES_H

enum { GT_STITCH_THREADS = 1024 };
enum { GT_HOLDS_ZERO, GT_HOLDS_ONE, GT_FIRST_FREE }; /* of the slots, and of the constants */

/* As a gt_index, into the record. */
typedef struct {
    int base, stride, table, unused;
} __attribute__((aligned(16))) gt_stitched_operand;

/* Before its stages, a block copies activations to the slots, and parameters to the constants. */
typedef struct {
    int stage_count, import_count, constant_count, unused;
    gt_stitched_operand imports, constants;
} gt_bundle;

/* The operands of each. `before` is what a result is added to, and `start` gives each result's entries.
 * Sum:               start, sources, factors, biases, before, result.
 * Min or max:        start, sources, result.
 * Their adjoint:     start, sources, results, gradients, and by entry before and result.
 * Batch sum:         sources, offsets of the sums in the parameters, before, result.
 * GEMM:              sources, before, result; all position after position.
 * Map:               leaves, result.
 * A map's adjoint:   leaves, gradient, and for each leaf that gets one, before and result. */
enum {
    GT_STITCHED_SUM,
    GT_STITCHED_MIN_MAX,
    GT_STITCHED_MIN_MAX_ADJOINT,
    GT_STITCHED_BATCH_SUM,
    GT_STITCHED_GEMM,
    GT_STITCHED_MAP /* plus the number of its variant */
};

enum { GT_NO_FACTORS, GT_FIXED_FACTORS, GT_VARYING_FACTORS };

typedef struct {
    int kind, count, operand_count;
    int way_bits; /* 2^way_bits threads share a result's entries */
    union {
        struct {
            int factors, guarded;
        } sum;
        int op;
        struct {
            int units, sources, weights, bias, source_stride, unit_stride;
        } gemm;
        int room[8];
    };
} __attribute__((aligned(16))) gt_stitched_stage;

/* Bundle b's record lies in the launch tables from starts[b] up to starts[b + 1]. Shared memory has
 * `held_words` for a record that fits in them, then the constants, and then the slots, of 2^row_bits rows
 * each. The blocks of a bundle are neighbours, and with a batch sum they are one cluster. */
typedef struct {
    int starts, held_words, constant_count;
} gt_stitch;
#endif

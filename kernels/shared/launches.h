/* launches.h: what the host tells a GPU kernel beyond its task. Compiled on both sides. */
#ifndef GT_LAUNCHES_H
#define GT_LAUNCHES_H

enum { GT_BLOCK = 256 }; /* threads, for every kernel of the steps schedule */

/* How a grid covers items x rows: the low `row_bits` of a thread's number pick its row, and the
 * block's number modulo `row_blocks` picks its run of rows. */
typedef struct {
    int step; /* which of the uploaded steps */
    int rows, invariant;
    int row_bits, row_blocks;
    int packed, scratch, launch_tables; /* where they start in the workspace */
    int rounded;                        /* likewise: weights in bf16 */
    int mask;                           /* that of the program's update */
    int way_bits;                       /* in a kernel that splits its sums: 2^way_bits threads share each */
    int is_independent;                 /* of the kernels that may still be running */
} gt_spread;

/* The workspace holds what a schedule reserves, then packed parameters, then scratch that any
 * launch may overwrite, then the launch tables, which are the schedule's own. Offsets in it count in units of
 * this many numbers. */
enum { GT_WORKSPACE_UNIT = 64 };

/* The packed values = the parameters at each of `count` offsets in the launch tables, from `offsets`. */
enum { GT_PACK_ONE = -1, GT_PACK_ZERO = -2 };
typedef struct {
    int offsets, count;
} gt_pack;

enum { GT_IN_ACTIVATIONS, GT_IN_PARAMETERS, GT_IN_DATA, GT_IN_WORKSPACE /* for the library alone */ };

/* Entry (i, k) is at i * stride + k * depth_stride from an activation or an offset in the parameters. Small
 * GEMMs can also read x itself: then `first` is a column, and the stride that is not 1 goes through the
 * shuffle. */
typedef struct {
    int space, first, stride, depth_stride;
} gt_matrix;

/* c(i, j) (+)= parameters[bias + i] + sum over k below depth of a(i, k) * b(j, k), with c's depth_stride 1.
 * A block computes tile x tile entries over one of `parts` shares of the depth. With several, each
 * writes its own m x n matrix in the scratch, and gt_add_parts_kernel finishes. */
typedef struct {
    int m, n, depth;
    gt_matrix a, b, c;
    int bias, accumulate;
    int tile, parts;
    int masked_columns; /* those of the load, where b is the data and its columns are the depth */
} gt_matmul;

enum { GT_CONVOLUTION_UNITS = 16, GT_GRADIENT_SIDE = 8 };

/* One position of one call of a GEMM: its first source, or else its patch in the tables, and its first unit.
 */
typedef struct {
    int in, out, positions;
} gt_gradient_place;

/* The weight gradient of several calls of one GEMM, whose places are in the launch tables. A column is a
 * thread's rows at one place. With several parts, each leaves a matrix in the scratch, for
 * gt_add_parts_kernel. */
typedef struct {
    gt_convolution convolution;
    int places, place_count;
    int parts, part_columns;
} gt_long_gradient;

/* The bias gradient of several calls. The launch tables have each one's first source, from `calls`. */
typedef struct {
    int out, count, accumulate;
    int calls, call_count;
} gt_bias_gradient;

/* The most depth that a small GEMM holds in shared memory at once, by its tile. */
#define GT_PANEL_DEPTH(tile) ((tile) == 16 ? 832 : 256)

/* A bf16 matrix, `first` entries past an offset in the workspace, whose runs are `pitch` apart. */
typedef struct {
    int offset, first, pitch;
} gt_bf16_matrix;

/* Copies `lines` runs of `length` entries. */
typedef struct {
    gt_matrix from;
    int lines, length;
    gt_bf16_matrix to;
} gt_cast;

/* The library ignores the bias. It takes a, b and c in bf16 where their offset is not -1. */
typedef struct {
    gt_matmul matmul;
    gt_bf16_matrix bf16[3];
} gt_library_gemm;

/* How a run of activations from `first` is kept: as floats, in bf16 at an offset in the workspace
 * (or -1), or both. With a `bias` in the parameters, their values still lack it; `positions` share each. */
typedef struct {
    int first, as_floats, bf16, bias, positions;
} gt_storage;

enum { GT_LONG_MAP_LEAVES = 8 };

/* A run of 2^width_bits threads takes one of a lane's `parts`. If the summed leaf is not -1, each part's sum
 * of that gradient goes to the scratch, for gt_add_parts_kernel. */
typedef struct {
    gt_map_task map;
    int width_bits, parts, summed_leaf;
    gt_storage out;
    struct {
        gt_map_operand offsets;
        gt_storage from, to;
    } operands[GT_LONG_MAP_LEAVES];
} gt_long_map;

enum { GT_COPIED_RUNS = 4 };

/* `ways` runs of 2^width_bits threads share the entries of one of a result's `parts`. */
typedef struct {
    gt_spmm spmm;
    int parts, ways, width_bits;
} gt_long_spmm;

/* Updates a run of parameters, and their bf16 copy if `bf16` is not -1. */
typedef struct {
    int first, end, gradient_offset, bf16;
} gt_long_update;

enum { GT_STAGED_ROWS = 8, GT_STAGED_THREADS = 1024, GT_STAGED_RECORDS = 6 };
/* The stage starts with four entries of zeros and four of ones. */
enum { GT_OFFSET_OF_ONES = 4, GT_SPARE_OFFSETS = 8 };

/* Terms that read `count` staged activations at a time. A warp takes a slice: for each of its pieces an
 * owner, and the records from starts[slice] up to the next. A record has, for each piece, GT_RECORD_TERMS
 * shorts: twice an offset in the stage. All of these are in the launch tables. For dynamic layers, so are the
 * sizes that change: an SpMM's first and end slice, or an SDDMM's gt_sddmm_grid. A slice of such an SpMM also
 * has a number of ways: so many neighbouring pieces add up to the result of the first. */
typedef struct {
    gt_index sources;
    int count, slices, starts, owners, offsets, parts;
    int sizes, ways;
} gt_staging;

/* A piece is a result, owned by its activation; `parts` blocks share the slices. The packed values have, from
 * `values`, each term's weight and then each piece's bias. A map of one operand may follow: its result, and
 * an adjoint's operand, lie this many activations from the sum's. */
typedef struct {
    gt_staging staging;
    int records, values, guarded, accumulate;
    int to_mapped, to_operand, is_only_mapped;
} gt_shared_spmm;

/* A block's part of a shared-memory SDDMM: the activations that it stages, and the slices of its warps. */
typedef struct {
    int first_staged, staged, first_slice, end_slice, slice_step;
} gt_sddmm_part;

/* SDDMMs of one entry each. A piece is owned by their source, and has at most GT_STAGED_RECORDS records.
 * Each part of the rows leaves `terms` totals in the scratch. */
typedef struct {
    gt_staging staging;
    int part_rows, terms, accumulate;
    int shares, outs, sources,
        factors; /* in the launch tables; the last three by term, with -1 for padding */
} gt_shared_sddmm;

typedef struct {
    int blocks, parts, part_rows;
} gt_sddmm_grid;

enum { GT_SHORT_SDDMM_TOGETHER = 4 };

/* SDDMMs of one entry each, which overwrite. Their indexes refer to the launch tables. `width` threads take
 * GT_SHORT_SDDMM_TOGETHER of them, four rows at a time. */
typedef struct {
    int count, width;
    gt_index out, source, factor;
} gt_short_sddmm;

/* SDDMMs that take `width` threads for each result. */
typedef struct {
    gt_spmm spmm;
    int width;
} gt_sddmm;

enum { GT_GROUPED_MATMULS = 10, GT_GROUPED_SDDMMS = 32 }; /* what fits in a kernel's parameters */

/* Independent tasks that write gradients in the parameters, as one launch. Each has the blocks up to its end,
 * and the short SDDMMs have the rest.
 * With an update_offset (from a parameter to its gradient), they update the parameters instead. */
typedef struct {
    int matmul_count, sddmm_count, update_offset;
    int ends[GT_GROUPED_MATMULS + GT_GROUPED_SDDMMS];
    gt_matmul matmuls[GT_GROUPED_MATMULS];
    gt_sddmm sddmm[GT_GROUPED_SDDMMS];
    gt_short_sddmm short_sddmm;
} gt_gradient_group;

enum { GT_LONGEST_INTERPRETED_MAP = 193 };

/* A map, or its adjoint, for the kernel that interprets any. ir/program.h describes the code. */
typedef struct {
    gt_map_task map;
    int adjoint, length;
    int code, operands; /* where they start in the launch tables */
} gt_interpreted_map;

/* Some levels of an interpreted task. */
typedef struct {
    gt_nodes_task nodes;
    int first_level, end_level;
} gt_levels;

enum { GT_LOAD_ROWS = 32, GT_LOAD_COLUMNS = 64 }; /* a block's share of a load */

enum { GT_UPDATES_IN_FLIGHT = 4 }; /* parameters that a thread updates */

enum { GT_PAIRWISE_RESULTS = 4, GT_PAIRWISE_ROWS = 32 }; /* what a block of a pairwise task takes */

enum { GT_WARP = 32, GT_LONGEST_GROUP = 32, GT_RECORD_TERMS = 4 };

/* A round is its count of jobs, a multiple of GT_WARP, and these flags. */
enum { GT_ROUND_JOBS = 0x3ff, GT_ROUND_WAITS = 0x400, GT_ROUND_GUARDED = 0x800 };

/* A record is GT_RECORD_TERMS weights, a bias, and these pairs of shorts. A power of two of neighbouring
 * jobs make one result. The flags start with three bits for the logarithm of that count, and end with the
 * number of a map's variant, from 1. */
typedef struct {
    int sources_0_1, sources_2_3, out_and_operand, mapped_and_flags;
} gt_record_offsets;

enum {
    GT_RECORD_IS_REAL = 1 << 3,
    GT_RECORD_ACCUMULATES = 1 << 4,
    GT_RECORD_EXPORTS = 1 << 5,
    GT_RECORD_MAP_ACCUMULATES = 1 << 6,
    GT_RECORD_MAP_EXPORTS = 1 << 7,
    GT_RECORD_VARIANT = 1 << 8
};

/* Kinds beyond those of tasks. A map's is GT_TABLED_MAP plus the number of its variant. */
enum { GT_TABLED_PIPELINE = GT_TASK_REFERENCE + 1, GT_TABLED_WIDE_GEMM, GT_TABLED_MAP };

typedef struct {
    int kind, invariant;
    int first_thread, threads;
    union {
        gt_load load;
        gt_gemm gemm;
        gt_spmm spmm;
        int pipeline;
        gt_min_max min_max;
        gt_map_task map;
        gt_nodes_task nodes;
        gt_loss_task loss;
    };
} gt_tabled_task;

enum { GT_MLP_WARPS = GT_BLOCK / GT_WARP, GT_MLP_ROWS = 16 * GT_MLP_WARPS };
/* From one bf16 line of this length to the next, so that eight lines share no bank. */
#define GT_FRAGMENT_PITCH(length) (((length) + 15) / 16 * 16 + 8)

/* Each of the blocks leaves its sums of these parameters' gradients in the scratch. */
typedef struct {
    int data_rows; /* in the workspace */
    int first_gradient, gradient_count, blocks;
} gt_fused_mlp_launch;

/* Its index refers to the launch tables. */
typedef struct {
    gt_index index;
    int count;
} gt_offset_list;

#ifndef GT_LOOSE_SIZES /* a kernel that reads none has less to be handed */
#define GT_LOOSE_SIZES 512
#endif

typedef struct {
    int count, at[GT_LOOSE_SIZES];
} gt_loose_sizes;

/* A run of tasks that a block carries some rows through, with the activations in shared memory. Unless they
 * are written into the kernel's text, they are `task_table_size` ints of the launch tables, from
 * `launch_tables`: for each stage and warp the number of its task, as a short, then the tasks, their
 * operands, and the rounds. */
typedef struct {
    int activation_count, stage_count, task_count, operand_count, launch_tables, task_table_size;
    int table_words; /* so many of the tables go to shared memory too: all that its tasks read, or none */

    /* The tile schedule: */
    int load_count;
    gt_load loads[2];
    gt_offset_list imports, exports; /* to fetch from the activations first, and to put back last */
    int scratch_floats;              /* for wide GEMMs */
    int records;                     /* of all rounds */
    int record_values,
        record_offsets; /* all weights and then all biases among the packed values; in the launch tables */

    /* The resident schedule: the parameters are in shared memory too, and data arrives `group` steps at a
     * time. */
    int invariant_count, x_columns, y_columns, group;
    gt_update_task update;

    gt_loose_sizes sizes;
} gt_fused;
#endif

/* launches.h: what the host tells a GPU kernel beyond its task. Compiled on both sides. */
#ifndef GT_LAUNCHES_H
#define GT_LAUNCHES_H

enum { GT_BLOCK = 256 }; /* threads, for every kernel of the steps schedule */

/* How a grid covers items x rows: the low `row_bits` of a thread's number pick its row, and the
 * block's number modulo `row_blocks` picks its run of rows. */
typedef struct {
    int step; /* which of the uploaded steps */
    int rows, uniform;
    int row_bits, row_blocks;
} gt_spread;

/* Entry (i, k) is at i * stride + k * depth_stride from a place in U or a slot of V. */
typedef struct {
    int uniform, first, stride, depth_stride;
} gt_matrix;

/* c(i, j) (+)= U[bias + i] + sum over k below depth of a(i, k) * b(j, k), with c's depth_stride 1.
 * A block computes tile x tile entries over one of `parts` shares of the depth. With several, each
 * writes its own m x n matrix in the workspace, and gt_add_parts finishes. */
typedef struct {
    int m, n, depth;
    gt_matrix a, b, c;
    int bias, accumulate;
    int tile, parts;
} gt_matmul;

/* Dots that take `width` threads for each result. */
typedef struct {
    gt_sum sum;
    int width;
} gt_dots;

enum { GT_GROUPED_MATMULS = 10, GT_GROUPED_DOTS = 34 }; /* what fits in a kernel's parameters */

/* Independent tasks that write gradients in U, as one launch. Each has the blocks up to its end.
 * With an update_offset (from a parameter to its gradient), they update the parameters instead. */
typedef struct {
    int matmul_count, dots_count, update_offset;
    int ends[GT_GROUPED_MATMULS + GT_GROUPED_DOTS];
    gt_matmul matmuls[GT_GROUPED_MATMULS];
    gt_dots dots[GT_GROUPED_DOTS];
} gt_gradient_group;

enum { GT_LONGEST_LISTED_MAP = 193 };

/* A map, or its adjoint, for the kernel that interprets any. plan/program.h describes the code. */
typedef struct {
    gt_map_task map;
    int adjoint, length;
    int code[GT_LONGEST_LISTED_MAP];
    gt_operand_places operands[GT_LONGEST_LISTED_MAP];
} gt_listed_map;

/* Some levels of an interpreted task. */
typedef struct {
    gt_nodes_task nodes;
    int first_level, end_level;
} gt_levels;

enum { GT_LOAD_ROWS = 32, GT_LOAD_COLUMNS = 64 }; /* a block's share of a load */

enum { GT_UPDATES_IN_FLIGHT = 4 }; /* parameters that a thread updates */

enum { GT_FUSED_RANGES = 48, GT_LONGEST_GROUP = 32 };

typedef struct {
    int count;
    int first[GT_FUSED_RANGES], length[GT_FUSED_RANGES];
} gt_ranges;

/* A run of tasks that a block carries some rows through, with V in shared memory. Unless they are
 * written into the kernel's text, the tasks and then their operands are `listing_size` ints in the
 * workspace, from `listing`. */
typedef struct {
    int slot_count, task_count, listing, listing_size;
    /* The tile schedule: slots to fetch from V first, and to put back last. */
    gt_ranges imports, exports;
    /* The resident schedule: U is in shared memory too, and data arrives `group` steps at a time. */
    int uniform_count, x_columns, y_columns, group;
    gt_update_task update;
} gt_fused;
#endif

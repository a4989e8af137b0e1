/* gemm_tiles.h: what the host tells the GEMM kernels whose work is listed in the launch tables, so that one
 * launch serves many products. Compiled on both sides. */
#ifndef GT_GEMM_TILES_H
#define GT_GEMM_TILES_H

/* Block b, or cluster b, does the job whose record starts at launch_tables[jobs + b * size]. */
typedef struct {
    int jobs;
    int weights_are_ready; /* no kernel that may still be running writes them */
} gt_job_list;

enum { GT_WARP_TILE = 32, GT_GEMM_STAGES = 3 };
/* The depth that a pipelined GEMM copies at a time, and the floats that this takes. */
#define GT_STAGE_DEPTH(height, width) ((height) + (width) == 2 * GT_WARP_TILE ? 128 : 64)
#define GT_STAGE_FLOATS(height, width) (((height) + (width) + 8) * (GT_STAGE_DEPTH(height, width) + 4))

/* A tile of a pipelined GEMM, whose sides are one or two warp tiles. It adds up the calls from `first_call`
 * to `end_call`, each over the depth from `begin` to `end`; a cluster's blocks share that depth. A call is a
 * pair of ints in the launch tables, the `first` of a and of b. With a `partial` that is not -1, the result
 * goes to an m x n matrix there in the workspace. */
typedef struct {
    gt_matmul matmul;
    int top, left, height, width;
    int first_call, end_call, begin, end;
    int partial;
} gt_gemm_job;

enum { GT_ADDED_ENTRIES = 64 };

/* c (+)= the sum of `parts` m x n matrices, which lie `pitch` apart in the workspace from `partial`. A block
 * takes GT_ADDED_ENTRIES from `first`. */
typedef struct {
    int partial, parts, pitch, first;
    int entries, n, c, c_stride, accumulate;
} gt_adding_job;

/* A tile of a batched GEMM's results, outside whose depth from `begin` to `end` every term is masked. */
typedef struct {
    int batch, top, left, begin, end;
} gt_batched_tile;

enum { GT_BATCHED_LINE = 32, GT_BATCHED_PITCH = GT_BATCHED_LINE + 4 }; /* of four rows each */

typedef struct {
    gt_batched_gemm task;
    int tiles;
} gt_batched_tiles;

enum { GT_MMA_SIDE = 16, GT_HALO_THREADS = 512, GT_HALO_UNITS = 64 };

/* Some positions of a convolution. A block copies GT_MMA_SIDE rows of each activation that they read to
 * shared memory once, in bf16, after a line of zeros. From `tables` come those activations' offsets, padded
 * to fours, and then for each position `pitch` shorts, which say where its sources start in units of 16
 * bytes. */
typedef struct {
    int first_position, positions, lines, tables;
} gt_halo;

/* The weights are among the rounded ones, as a tensor core's fragments: by 16 units, then by 16 sources. */
typedef struct {
    gt_gemm gemm;
    int halos, pitch, weights;
    int table_words, held_weights; /* in shared memory before the lines; the second is in words too, or 0 */
} gt_halo_convolution;

/* Part of a weight gradient: `units` x `sources` from its corner, over some pairs of a halo and GT_MMA_SIDE
 * rows. A position's shorts name its sources and then its units' gradients, each padded to GT_MMA_SIDE. */
typedef struct {
    int halos, first, end, table_words;
    int units, sources;
    int partial, corner, unit_stride, source_stride; /* where the sums go, in the workspace */
} gt_halo_gradient_job;
#endif

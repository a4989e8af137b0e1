/* costs.h: what a device tells the compiler about itself. Costs are in terms of a sparse sum, and none is
 * negative. docs/performance.md has the measurements behind them. */
#ifndef GT_COSTS_H
#define GT_COSTS_H
#include <stdbool.h>
#include <stdint.h>

typedef struct {
    /* An entry of a GEMM, by precision. The cheaper precisions need as much memory, so their costs hold
     * only up to `most_cheap_entries`. */
    double dense_term[3], most_cheap_entries;
    /* What a training step loses as soon as any of its tasks reads a table. */
    double first_table;
    /* Up to this many rows a small model trains at the pace of latency, and is judged as a whole. */
    int32_t few_rows;
    /* A long line of weights should start at a multiple of this many bytes; 0 if that does not matter. */
    int32_t line_alignment;
    /* GEMMs read the data where it lies, so they gain from spanning whole rows of it. */
    bool reads_data_in_place;
    /* Up to this many activations a row, a program keeps memory for each, as fused kernels and exports need.
     */
    int32_t most_unshared_activations;
    /* From this many sources at all positions on, a convolution reads them through a table and stores no
     * copy. 0 for never. */
    int32_t least_patches;
    /* One more GEMM costs less than copying weights, so matrices with the same sources are not stacked. */
    bool has_cheap_gemms;
    /* A map's adjoint adds up the gradients that its lanes give to one operand, within runs of this many. */
    int32_t merged_lanes;
    /* A map's adjoint reads the map's results, if it uses them, and only those operands that it uses. */
    bool adjoints_read_results;
    /* Up to this many memory-bound tasks in a row run as one kernel in training, or 0. */
    int32_t most_stitched;
    /* The most ops in a map, if that is fewer than GT_MAX_MAP_OPS; else 0. */
    int32_t most_map_ops;
    /* It also has kernels for pairwise tasks and batched GEMMs, for which an export has no form. */
    bool runs_every_task;
    /* The program is read and not run, so the parameters must stay in the order of their slots. */
    bool keeps_parameter_order;
} gt_costs;
#endif

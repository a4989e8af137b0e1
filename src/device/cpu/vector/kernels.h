/* kernels.h: every CPU kernel. It is compiled once for each instruction set, by a file that defines
 * LANES (floats in a vector) and BLOCK_ROWS.
 *
 * No result may depend on how a task is cut into parts, since that follows the number of threads. */
#ifndef GT_CPU_KERNELS_H
#define GT_CPU_KERNELS_H
#include "device/cpu/vector/batch.h"
#include "device/cpu/vector/dots.h"
#include "device/cpu/vector/extremes.h"
#include "device/cpu/vector/map.h"
#include "device/cpu/vector/nodes.h"
#include "device/cpu/vector/outer.h"
#include "device/cpu/vector/products.h"
#include "device/cpu/vector/sums.h"
#include "device/cpu/vector/update.h"

/* clang-format off */
#define KERNELS(name) {name, LANES, BLOCK_ROWS, { \
    [GT_TASK_LOAD] = run_load,       [GT_TASK_STORE] = run_store, \
    [GT_TASK_PRODUCT] = run_product, [GT_TASK_OUTER] = run_outer, \
    [GT_TASK_SUM] = run_sum,         [GT_TASK_DOTS] = run_dots, \
    [GT_TASK_EXTREME] = run_extreme, [GT_TASK_EXTREME_ADJOINT] = run_extreme_adjoint, \
    [GT_TASK_MAP] = run_map,         [GT_TASK_MAP_ADJOINT] = run_map, \
    [GT_TASK_NODES] = run_nodes,     [GT_TASK_NODES_ADJOINT] = run_nodes_adjoint, \
    [GT_TASK_LOSS] = run_loss,       [GT_TASK_NORM] = run_norm, \
    [GT_TASK_UPDATE] = run_update,   [GT_TASK_REFERENCE] = gt_cpu_reference}, \
    pack_weights, clear_padding, add_partials, multiply_matrices}
/* clang-format on */
#endif

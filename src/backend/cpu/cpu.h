/* cpu.h: the host as a device.
 *
 * prepare.c runs once for a program: it estimates each task's cost and picks the loop for each SpMM. Once for
 * each batch size, tiling.c cuts the rows into tiles and groups of tiles, and schedule.c cuts a step into
 * phases of independent pieces. execute.c runs the phases on base/thread_pool.c. The kernels are in vector/,
 * and isa/ compiles them for each instruction set and dtype.
 *
 * A tile holds all activations for up to 256 rows, so each scalar operation is a few vectors. Those are whole
 * ones, unless padding the batch would cost more than masking the last. With one or two rows, vectors run
 * along the units instead. A thread carries a tile through the forward and backward passes while it is in
 * cache, without waiting for other threads.
 *
 * A GEMM with more than 49,152 weights gets its own phase, split by units, unless each tile has its own
 * thread. Other large tasks are split when there are fewer tiles than threads. A matrix that several
 * GEMMs read, as in a recurrence, is packed once per step. Convolutions read their patches through an
 * index table, with no im2col copy.
 *
 * Each group accumulates its own gradients of biases, sparse weights and small matrices, and the groups are
 * added in order. A large matrix's gradient is one GEMM over all tiles and time steps. Tiles and groups do
 * not depend on the thread count, so results do not either.
 *
 * A phase gets one thread for every 20,000 cycles of work or so, with work stealing. An idle thread yields,
 * and sleeps after 0.3 ms. Threads are not pinned. */
#ifndef GT_CPU_H
#define GT_CPU_H
#include "backend/registry.h"
#include "base/dtype.h"

extern const gt_backend gt_cpu_backend;

/* c = a b for row-major matrices, none empty, on the kernels and threads of the host device `cpu`. */
void gt_cpu_matmul(gt_device *cpu, gt_dtype dtype, void *c, const void *a, const void *b, int32_t rows,
                   int32_t depth, int32_t columns);
#endif

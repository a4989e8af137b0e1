/* device_edges.h: the edges of a program's dynamic layers as a GPU has them, with all that its rounds need;
 * see kernels/shared/edges.h.
 *
 * A round on the device leaves the host behind. The graph's edges, the program's tables, layout and trained
 * slots, and the optimizers' counts of steps are then as they were, until gt_follow_device. */
#ifndef GT_DEVICE_EDGES_H
#define GT_DEVICE_EDGES_H
#include "backend/device.h"

#include "kernels/shared/edges.h"

/* Adam's own settings for each head start, from 0 steps on. */
typedef struct {
    gt_buffer table;
    double momentum, smoothing;
    int32_t count;
    bool is_complete; /* the last stands for all that are longer */
} gt_head_starts;

/* Starts zeroed. */
typedef struct {
    gt_buffer list, state, work;
    int64_t revision; /* of the graph, that the list is for */
    gt_round_header header;
    int32_t *reach; /* what the state has there, zeros in place of the sources' flags, and then those flags */
    bool knows_used;      /* whether it has those */
    bool follows_outputs; /* whether it has GT_REACHES_OUTPUT */
    int64_t moments,
        steps; /* the id of the optimizer's state that the steps are of, and its own count then */
    gt_head_starts head_starts;
    bool has_old_tables; /* of sparse sums, in the executables */
} gt_device_edges;
#endif

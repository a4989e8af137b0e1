/* fuse.h: joins a map to the map that alone reads its results, which then need no memory. The lifter does so
 * among the nodes that it sees at once, and this pass between the pieces of a graph with repeats. */
#ifndef GT_FUSE_H
#define GT_FUSE_H
#include "ir/writer.h"

/* For a program with only its forward tasks. The activations in `kept` are read after those. */
void gt_fuse_maps(const gt_writer *w, const int32_t *kept, int32_t kept_count, int32_t most_ops);
#endif

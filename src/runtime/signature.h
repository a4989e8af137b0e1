/* signature.h: what a graph computes, whatever its ids, its dead nodes and its trained values. */
#ifndef GT_SIGNATURE_H
#define GT_SIGNATURE_H
#include "graph/graph.h"

typedef struct {
    uint64_t wiring;    /* a hash that neither compacting nor freezing changes */
    uint64_t constants; /* a hash of the values that do not train */
    int32_t slot_count;
} gt_signature;

/* Covers the outputs, the other nodes and all that they depend on. `slots` is NULL or has
 * room for all of the graph's. It gets those that are covered, in an order that depends only on the wiring.
 */
gt_status gt_graph_signature(const gt_graph *g, const gt_node *others, int32_t count, gt_signature *out,
                             int32_t *slots, gt_error *err);

/* Of the values that do not train, by slot. While neither this nor the graph's revision changes, nor does a
 * signature, which is far dearer. */
uint64_t gt_hash_untrained(const gt_graph *g);
#endif

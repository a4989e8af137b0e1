/* edit_records.h: a graph's derivatives and indirect uses, as the model file holds them. They tell later
 * edits what the wiring does not, and are encoded as it is (wiring.h). Each of three lists has its length and
 * then its entries, with each field as a difference from the entry before.
 *
 *   derivatives    the node, the one that it differentiates, and the one that it differentiates by (-1 once
 *                  that is pruned)
 *   terms          a node inside a derivative's formula
 *   indirect uses  a parameter, a node that read it until `replace`, and which operand that was
 *
 * The reused ids are a stream of their own, which says for each node how often `grow` has given its id to
 * another. */
#ifndef GT_EDIT_RECORDS_H
#define GT_EDIT_RECORDS_H
#include "graph/graph.h"
#include "io/model/varints.h"
#include "io/tensor/raw.h"

/* In the arena. Empty when the graph has none. */
gt_bytes gt_pack_edit_records(gt_arena *arena, const gt_graph *g);

/* Adds them to a graph that has none, checking all that edits take for granted. After a failure the graph
 * is fit only to be freed. */
gt_status gt_unpack_edit_records(const gt_raw_tensor *packed, gt_graph *g, gt_error *err);

/* The same for g->reuses, by which a resumed run tells the script's handles from the nodes that took their
 * ids.
 */
gt_bytes gt_pack_reuses(gt_arena *arena, const gt_graph *g);
gt_status gt_unpack_reuses(const gt_raw_tensor *packed, gt_graph *g, gt_error *err);
#endif

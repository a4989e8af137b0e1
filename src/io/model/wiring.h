/* wiring.h: all of a graph but its values, as the model file holds it. The layout must never change within a
 * format version.
 *
 * It is one zlib stream of unsigned LEB128 numbers, so a reader allows at most 1,032 nodes for each byte.
 * Ids, parameter indices and columns count from 0. A difference d is stored as 2d when it is not negative and
 * otherwise as -2d - 1, and is taken from 0 the first time.
 *
 *   flags           the sum of 1 if the graph has been rewired, so that ids may not be an order of
 *                   evaluation, 2 if it has dots or repeats, and 4 if it has repeats
 *   counts          nodes, inputs, targets, outputs, random streams, blocks
 *   each parameter  its role: 0 constant, 1 trainable, 2 frozen
 *   each node       its code in gt.ops, then each field as a difference from that field of the last node with
 *                   that code
 *   with dots       their runs, as in dot_runs.h
 *   each output     its id, as a difference from the last output's
 *   each block      its kind, size and number of entries. Then for each entry, how many positions it skips,
 *                   and its id (-1 for none) as a difference from the block's last.
 *   with repeats    those, as in repeat_records.h
 *
 * The fields of a node:
 *   with operands   their ids, in order. None is a removed node, and they form no cycle.
 *   const           its parameter index. These ascend with the ids, and those of removed nodes are left out.
 *   input, target   its column. Each column has one node.
 *   random          its stream
 *   training        none
 *   removed         the const node that it was tied to, or -1
 *   argument, result  its repeat's number, and its own place there
 *
 * A block is a row-major array of nodes, in which entries may be absent. Its kind is 0 for parameters, 1 for
 * a layer's units, 2 for a layer's sources and 3 for a named parameter. */
#ifndef GT_WIRING_H
#define GT_WIRING_H
#include "graph/graph.h"
#include "io/model/varints.h"
#include "io/tensor/raw.h"

/* In the arena. */
gt_bytes gt_pack_wiring(gt_arena *arena, const gt_graph *g);

/* Checks all that the rest of the library takes for granted of a graph. *g must be empty, and stays so on
 * failure. `packed` is bytes and `values` float32 or float64, which the graph then is. */
gt_status gt_unpack_wiring(const gt_raw_tensor *packed, const gt_raw_tensor *values, gt_graph *g,
                           gt_error *err);

/* The CRC-32 of the unpacked wiring, which tells graphs apart whatever their values. */
gt_status gt_wiring_checksum(const gt_graph *g, uint32_t *out, gt_error *err);
#endif

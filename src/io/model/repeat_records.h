/* repeat_records.h: a graph's repeats in the model file, at the end of its wiring. graph/repeat.h explains
 * them. First comes their number, and then for each, in the order of their ends:
 *
 *   its body's first node, and the node after its last
 *   the number of instances, and the sizes of the state, of an item and of the outputs
 *   its body's first block, and the block after its last
 *   1 if the items are even, and else 0
 *   its names: the first state, the results, and the items of two instances or of all
 *
 * A name is two differences from those of the last: of its repeat's number (-1 for a node), and of its index.
 */
#ifndef GT_REPEAT_RECORDS_H
#define GT_REPEAT_RECORDS_H
#include "graph/graph.h"
#include "io/model/varints.h"

void gt_put_repeats(gt_varint_writer *out, const gt_graph *g);
/* For a graph that has all else. Checks all that repeats take for granted of it. */
gt_status gt_get_repeats(gt_arena *arena, gt_varint_reader *numbers, gt_graph *g, gt_error *err);
#endif

/* slot_pages.h: a layer's weights are consecutive const nodes with consecutive slots, so a page of such nodes
 * stores one slot for them all. Their places in the arrays of operands are then never touched, and take no
 * memory. Only gt_leaf_number gives a const's slot. */
#ifndef GT_SLOT_PAGES_H
#define GT_SLOT_PAGES_H
#include "graph/graph.h"

/* Gives the graph's last `count` nodes, which are const, the slots from `slot` on. */
void gt_number_slots(gt_graph *g, int32_t count, int32_t slot);
/* Finds such pages among nodes that were added one by one. */
void gt_find_slot_pages(gt_graph *g);
/* Each const from this node on then holds its own slot, which may be written. */
void gt_spell_out_slots(gt_graph *g, gt_node first);
/* Before the nodes from `count` on are taken back. */
void gt_truncate_slot_pages(gt_graph *g, gt_node count);
/* After the arrays of operands have moved. */
void gt_release_slot_pages(const gt_graph *g);
/* `copy` has the graph's ops, and room for its operands. */
void gt_copy_operands(const gt_graph *g, gt_graph *copy);
#endif

/* dot_runs.h: the part of a model file's wiring that says which ids its dots hide.
 *
 * A dot is a sum of products whose multiplies and adds are not stored. In a file with dots, an "id" in the
 * wiring, the edit records and the reused ids is a position among the stored nodes, whereas the JSON has the
 * ids that scripts see. The wiring then has two more codes, with these fields:
 *
 *   255, a list  its length, which is at least 2 and is not a difference; its first member, as a difference
 *                from the last list's; and each other member, as a difference from the one before. Members
 *                are earlier nodes, and are not lists.
 *   254, a dot   two earlier lists of one length. Nothing else reads a list.
 *
 * Every list and dot is in a run: some lists, then for each unit a dot and, if the run has a bias, one more
 * node. No node before a run reads one from there on. The file has the number of runs, and four numbers for
 * each: the nodes since the last run, its lists, its units, and 1 for a bias or else 0.
 *
 * Lists have no id. A run whose dots have n terms gives its ids first to the n products of each unit in turn,
 * and then, for each unit, to its n - 1 adds from left to right and its further node. The last add is the
 * dot. */
#ifndef GT_DOT_RUNS_H
#define GT_DOT_RUNS_H
#include "graph/dots.h"
#include "io/model/varints.h"

void gt_put_dot_runs(gt_varint_writer *out, const gt_graph *g);
/* For a graph that has its nodes. Checks those against the runs. */
gt_status gt_get_dot_runs(gt_varint_reader *in, gt_graph *g, gt_error *err);
#endif

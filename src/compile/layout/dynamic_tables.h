/* dynamic_tables.h: puts the edges of dynamic layers into a program that was planned from their stand-ins.
 *
 * A new program gets them in the same way as one whose edges have moved, so the two are equal. */
#ifndef GT_DYNAMIC_TABLES_H
#define GT_DYNAMIC_TABLES_H
#include "ir/writer.h"
#include "layer/dynamic.h"

/* Before memory is allocated: gives each sparse sum whose rows may grow long a task for their pieces. */
void gt_add_partial_sums(const gt_writer *w, const gt_dynamic *dynamic);
/* The last pass: finds each layer's tasks, and makes room for their tables. Leaves the program's `dynamic`
 * empty unless each layer has become tasks of its own that train all its weights. */
void gt_reserve_dynamic_tables(const gt_writer *w, const gt_dynamic *dynamic);

/* Writes the tables of the sparse sums, and the layout of the matrices. */
void gt_place_edges(gt_program *program, const gt_dynamic *dynamic);
/* Makes the update pass over all but those of its parameters that these slots have a bit for. */
void gt_train_only(gt_program *program, const uint32_t *slots);

/* Whether moving edges changes tables that are no sets. */
bool gt_has_dynamic_sums(const gt_program *program);
#endif

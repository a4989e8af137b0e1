/* allocate.h: the last pass, which lets activations with different lifetimes share memory. */
#ifndef GT_ALLOCATE_H
#define GT_ALLOCATE_H
#include "ir/writer.h"

/* Moves the activations of a program in which each has one assignment, and lists its allocations.
 * A program with an interpreted adjoint stays as it is, since that finds a gradient from its value's offset.
 * Up to `most_stitched` memory-bound tasks in a row share no memory, so that they can run as one. */
void gt_allocate_activations(const gt_writer *w, int32_t most_stitched);
#endif

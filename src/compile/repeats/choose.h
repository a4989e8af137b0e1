/* choose.h: which repeats the compiler takes as they are. It finds the most in a graph that is unrolled, so
 * it unrolls all of a small one, and any repeat whose instances may join into something better. */
#ifndef GT_CHOOSE_H
#define GT_CHOOSE_H
#include "base/arena.h"
#include "graph/repeat.h"

/* Without that, none stays. */
bool gt_has_large_repeats(const gt_graph *g);
/* By repeat, whether it stays; NULL if none does. */
const bool *gt_choose_repeats(gt_arena *arena, const gt_graph *g);
#endif

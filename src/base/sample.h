/* sample.h: random subsets. */
#ifndef GT_SAMPLE_H
#define GT_SAMPLE_H
#include "base/arena.h"

/* `count` distinct numbers below `range`, ascending, in the arena. The time follows count. */
int64_t *gt_sample(gt_arena *arena, uint64_t key, int64_t range, int64_t count);
#endif

/* select.h: the smallest few of many keys, without sorting them. */
#ifndef GT_SELECT_H
#define GT_SELECT_H
#include "base/arena.h"

/* The key that has `rank` others before it in ascending order. *below is how many are less than it. */
uint64_t gt_select_key(gt_arena *arena, const uint64_t *keys, int32_t count, int32_t rank, int32_t *below);
/* Fills `places` with those of the `wanted` smallest keys, ascending. Of equals, the earlier is taken. */
void gt_select_smallest(gt_arena *arena, const uint64_t *keys, int32_t count, int32_t wanted,
                        int32_t *places);
#endif

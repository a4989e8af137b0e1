/* sort.h: ordering by integer keys. */
#ifndef GT_SORT_H
#define GT_SORT_H
#include "base/arena.h"

/* The positions 0..count-1 in ascending order of their keys; equal keys keep their order.
 * The result is in the arena. Takes linear time. */
int32_t *gt_order_by(gt_arena *arena, const int32_t *keys, int32_t count);

/* Reorders `values` by the key that stands at the same position. */
void gt_sort_by(gt_arena *arena, int32_t *values, const int32_t *keys, int32_t count);

/* The same two for keys of 64 bits. */
int32_t *gt_order_by_wide(gt_arena *arena, const int64_t *keys, int32_t count);
void gt_sort_by_wide(gt_arena *arena, int32_t *values, const int64_t *keys, int32_t count);

/* A key that orders as the number does. Both zeros are one, and so are all NaNs, which come last. */
int64_t gt_key_of_double(double value);

/* Sorts keys that are not negative. */
void gt_sort_keys(gt_arena *arena, int64_t *keys, int32_t count);
#endif

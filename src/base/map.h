/* map.h: a hash table from 64-bit keys to integers, in an arena. */
#ifndef GT_MAP_H
#define GT_MAP_H
#include <stdbool.h>

#include "base/arena.h"

/* Starts zeroed. */
typedef struct {
    struct gt_map_entry *entries;
    size_t count, capacity;
} gt_map;

/* The key's value, which starts as -1. The pointer lasts until the next new key. */
int32_t *gt_map_entry(gt_arena *arena, gt_map *map, uint64_t key);
/* The key's value, or -1. */
int32_t gt_map_find(const gt_map *map, uint64_t key);
void gt_map_drop(gt_arena *arena, gt_map *map);

/* Numbers distinct integer sequences from 0, keeping a copy of each. Starts zeroed. */
typedef struct {
    gt_map by_hash;
    gt_ints contents, ends;
} gt_interner;

int32_t gt_intern(gt_arena *arena, gt_interner *interner, const int32_t *sequence, int32_t length);
/* Borrowed until the next gt_intern. */
const int32_t *gt_interned(const gt_interner *interner, int32_t number, int32_t *length);
void gt_interner_drop(gt_arena *arena, gt_interner *interner);
#endif

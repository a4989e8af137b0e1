#include "base/map.h"

#include <string.h>

#include "base/random.h"

struct gt_map_entry {
    uint64_t key;
    int32_t value;
    bool used;
};

static struct gt_map_entry *probe(const gt_map *map, uint64_t key) {
    size_t at = gt_mix(0, key) & (map->capacity - 1);
    while (map->entries[at].used && map->entries[at].key != key)
        at = (at + 1) & (map->capacity - 1);
    return &map->entries[at];
}

static void grow(gt_arena *arena, gt_map *map) {
    gt_map old = *map;
    map->capacity = GT_MAX(old.capacity * 2, 16);
    map->entries = GT_TAKE(arena, struct gt_map_entry, map->capacity);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].used)
            *probe(map, old.entries[i].key) = old.entries[i];
    gt_arena_drop(arena, old.entries);
}

int32_t *gt_map_entry(gt_arena *arena, gt_map *map, uint64_t key) {
    if (map->count * 2 >= map->capacity)
        grow(arena, map);
    struct gt_map_entry *entry = probe(map, key);
    if (!entry->used) {
        *entry = (struct gt_map_entry){key, -1, true};
        map->count++;
    }
    return &entry->value;
}

int32_t gt_map_find(const gt_map *map, uint64_t key) {
    const struct gt_map_entry *entry = map->count ? probe(map, key) : NULL;
    return entry && entry->used ? entry->value : -1;
}

void gt_map_drop(gt_arena *arena, gt_map *map) {
    gt_arena_drop(arena, map->entries);
    *map = (gt_map){0};
}

const int32_t *gt_interned(const gt_interner *interner, int32_t number, int32_t *length) {
    int32_t start = number ? interner->ends.at[number - 1] : 0;
    *length = interner->ends.at[number] - start;
    return interner->contents.at + start;
}

int32_t gt_intern(gt_arena *arena, gt_interner *interner, const int32_t *sequence, int32_t length) {
    size_t bytes = (size_t)length * sizeof *sequence;
    for (uint64_t key = gt_hash_bytes(0, sequence, bytes);; key++) {
        int32_t *number = gt_map_entry(arena, &interner->by_hash, key), known_length;
        if (*number < 0) {
            *number = interner->ends.count;
            GT_RESERVE(arena, interner->contents, length + 1);
            memcpy(interner->contents.at + interner->contents.count, sequence, bytes);
            interner->contents.count += length;
            GT_PUSH(arena, interner->ends, interner->contents.count);
            return *number;
        }
        const int32_t *known = gt_interned(interner, *number, &known_length);
        if (known_length == length && memcmp(known, sequence, bytes) == 0)
            return *number;
    }
}

void gt_interner_drop(gt_arena *arena, gt_interner *interner) {
    gt_map_drop(arena, &interner->by_hash);
    gt_arena_drop(arena, interner->contents.at);
    gt_arena_drop(arena, interner->ends.at);
    *interner = (gt_interner){0};
}

#include "base/select.h"

enum { BIN_BITS = 11 };

/* Each pass counts the keys in bins across their range, and keeps those of the bin that has the rank. */
uint64_t gt_select_key(gt_arena *arena, const uint64_t *keys, int32_t count, int32_t rank, int32_t *below) {
    uint64_t *kept = NULL;
    for (*below = 0;; keys = kept) {
        uint64_t least = UINT64_MAX, most = 0;
        for (int32_t i = 0; i < count; i++) {
            least = GT_MIN(least, keys[i]);
            most = GT_MAX(most, keys[i]);
        }
        if (least == most) {
            gt_arena_drop(arena, kept);
            return least;
        }
        int shift = GT_MAX(64 - BIN_BITS - __builtin_clzll(most - least), 0);
        int32_t counts[1 << BIN_BITS] = {0};
        for (int32_t i = 0; i < count; i++)
            counts[(keys[i] - least) >> shift]++;
        uint64_t bin = 0;
        while (*below + counts[bin] <= rank)
            *below += counts[bin++];
        kept = kept ? kept : GT_TAKE(arena, uint64_t, counts[bin] + 1);
        count = counts[bin];
        for (int32_t i = 0, found = 0; found < count; i++) {
            uint64_t key = kept[found] = keys[i];
            found += (key - least) >> shift == bin;
        }
    }
}

void gt_select_smallest(gt_arena *arena, const uint64_t *keys, int32_t count, int32_t wanted,
                        int32_t *places) {
    if (wanted == 0)
        return;
    int32_t below;
    const uint64_t last = gt_select_key(arena, keys, count, wanted - 1, &below);
    for (int32_t i = 0, found = 0, ties = wanted - below; found < wanted; i++) {
        places[found] = i;
        found += keys[i] < last;
        if (keys[i] == last && ties-- > 0)
            found++;
    }
}

#include "base/sample.h"

#include <string.h>

#include "base/random.h"
#include "base/sort.h"

enum { WORTH_A_SWEEP = 16 };

/* Both the numbers before `middle` and those from there on ascend. Gives how many are distinct. */
static int64_t merge_distinct(gt_arena *arena, int64_t *numbers, int64_t middle, int64_t count) {
    const size_t bytes = (size_t)middle * sizeof *numbers;
    int64_t *first = middle > 0 ? memcpy(gt_arena_take(arena, bytes, 1), numbers, bytes) : NULL, found = 0;
    for (int64_t a = 0, b = middle, last = -1; a < middle || b < count;) {
        int64_t next = b == count || (a < middle && first[a] < numbers[b]) ? first[a++] : numbers[b++];
        if (next != last)
            numbers[found++] = last = next;
    }
    gt_arena_drop(arena, first);
    return found;
}

int64_t *gt_sample(gt_arena *arena, uint64_t key, int64_t range, int64_t count) {
    int64_t *chosen = GT_TAKE(arena, int64_t, count), found = 0;
    gt_random random = {.seed = key};
    /* Visit each number with the right odds, or else draw until enough are distinct. */
    for (int64_t number = 0; count >= range / WORTH_A_SWEEP && found < count; number++)
        if (gt_random_key(&random) % (uint64_t)(range - number) < (uint64_t)(count - found))
            chosen[found++] = number;
    while (found < count) {
        for (int64_t i = found; i < count; i++)
            chosen[i] = (int64_t)(gt_random_key(&random) % (uint64_t)range);
        gt_sort_keys(arena, chosen + found, (int32_t)(count - found));
        found = merge_distinct(arena, chosen, found, count);
    }
    return chosen;
}

#include "base/sample.h"

#include <stdlib.h>

#include "base/random.h"

enum { WORTH_A_SWEEP = 16 };

static int compare(const void *a, const void *b) {
    int64_t left = *(const int64_t *)a, right = *(const int64_t *)b;
    return (left > right) - (left < right);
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
        qsort(chosen, (size_t)count, sizeof *chosen, compare);
        found = 1;
        for (int64_t i = 1; i < count; i++)
            if (chosen[i] != chosen[found - 1])
                chosen[found++] = chosen[i];
    }
    return chosen;
}

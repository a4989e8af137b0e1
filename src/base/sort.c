#include "base/sort.h"

#include <stdbool.h>
#include <string.h>

enum { DIGIT_BITS = 11, DIGITS = 1 << DIGIT_BITS, FEW = 32, FEW_KEYS = 128 };

static void insertion_sort(int32_t *order, const int32_t *keys, int32_t count) {
    for (int32_t i = 1; i < count; i++) {
        int32_t at = i;
        for (; at > 0 && keys[order[at - 1]] > keys[i]; at--)
            order[at] = order[at - 1];
        order[at] = i;
    }
}

int32_t *gt_order_by(gt_arena *arena, const int32_t *keys, int32_t count) {
    int32_t *order = GT_TAKE(arena, int32_t, count), least = INT32_MAX, most = INT32_MIN;
    bool sorted = true;
    for (int32_t i = 0; i < count; i++) {
        order[i] = i;
        sorted &= keys[i] >= most;
        least = GT_MIN(least, keys[i]);
        most = GT_MAX(most, keys[i]);
    }
    if (sorted)
        return order;
    if (count <= FEW) {
        insertion_sort(order, keys, count);
        return order;
    }
    int32_t *other = GT_TAKE(arena, int32_t, count);
    for (int shift = 0; shift < 32 && ((uint32_t)most - (uint32_t)least) >> shift; shift += DIGIT_BITS) {
        int32_t start[DIGITS + 1] = {0};
        for (int32_t i = 0; i < count; i++)
            start[(((uint32_t)keys[i] - (uint32_t)least) >> shift) % DIGITS + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            start[digit + 1] += start[digit];
        for (int32_t i = 0; i < count; i++)
            other[start[(((uint32_t)keys[order[i]] - (uint32_t)least) >> shift) % DIGITS]++] = order[i];
        int32_t *swapped = order;
        order = other;
        other = swapped;
    }
    gt_arena_drop(arena, other);
    return order;
}

static void reorder(gt_arena *arena, int32_t *values, int32_t *order, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        order[i] = values[order[i]];
    if (count)
        memcpy(values, order, (size_t)count * sizeof *values);
    gt_arena_drop(arena, order);
}

void gt_sort_by(gt_arena *arena, int32_t *values, const int32_t *keys, int32_t count) {
    reorder(arena, values, gt_order_by(arena, keys, count), count);
}

/* By the low halves, and then by the high ones. A widened float fills only three bits of its low half, so
 * leaving out the zeros below them saves two passes. */
int32_t *gt_order_by_wide(gt_arena *arena, const int64_t *keys, int32_t count) {
    uint32_t used = 1U << 31;
    for (int32_t i = 0; i < count; i++)
        used |= (uint32_t)keys[i];
    int32_t *halves = GT_TAKE(arena, int32_t, count), zeros = __builtin_ctz(used);
    for (int32_t i = 0; i < count; i++)
        halves[i] = (int32_t)(((keys[i] & UINT32_MAX) >> zeros) + INT32_MIN);
    int32_t *order = gt_order_by(arena, halves, count);
    for (int32_t i = 0; i < count; i++)
        halves[i] = (int32_t)(keys[order[i]] >> 32);
    gt_sort_by(arena, order, halves, count);
    gt_arena_drop(arena, halves);
    return order;
}

void gt_sort_by_wide(gt_arena *arena, int32_t *values, const int64_t *keys, int32_t count) {
    reorder(arena, values, gt_order_by_wide(arena, keys, count), count);
}

int64_t gt_key_of_double(double value) {
    const int64_t infinite = 0x7ff0000000000000;
    int64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int64_t magnitude = bits & INT64_MAX;
    return magnitude > infinite ? infinite + 1 : bits < 0 ? -magnitude : magnitude;
}

void gt_sort_keys(gt_arena *arena, int64_t *keys, int32_t count) {
    int64_t used = 0, descents = 0;
    for (int32_t i = 0; i < count; i++) {
        used |= keys[i];
        descents |= i > 0 ? keys[i] - keys[i - 1] : 0;
    }
    for (int32_t i = 1, at; descents < 0 && count <= FEW_KEYS && i < count; i++) {
        int64_t key = keys[i];
        for (at = i; at > 0 && keys[at - 1] > key; at--)
            keys[at] = keys[at - 1];
        keys[at] = key;
    }
    if (descents >= 0 || count <= FEW_KEYS)
        return;
    int64_t *room = GT_TAKE(arena, int64_t, count), *from = keys, *to = room;
    for (int shift = 0; shift < 64 && used >> shift; shift += DIGIT_BITS) {
        int32_t start[DIGITS + 1] = {0};
        for (int32_t i = 0; i < count; i++)
            start[(from[i] >> shift & (DIGITS - 1)) + 1]++;
        for (int digit = 0; digit < DIGITS; digit++)
            start[digit + 1] += start[digit];
        for (int32_t i = 0; i < count; i++)
            to[start[from[i] >> shift & (DIGITS - 1)]++] = from[i];
        to = from;
        from = from == keys ? room : keys;
    }
    if (from == room)
        memcpy(keys, room, (size_t)count * sizeof *keys);
    gt_arena_drop(arena, room);
}

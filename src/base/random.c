#include "base/random.h"

#include <math.h>
#include <string.h>

#include "base/threads.h"

uint64_t gt_hash_bytes(uint64_t key, const void *bytes, size_t count) {
    key = gt_mix(key, count);
    for (size_t at = 0; at < count; at += 8) {
        uint64_t word = 0;
        memcpy(&word, (const char *)bytes + at, count - at < 8 ? count - at : 8);
        key = gt_mix(key, word);
    }
    return key;
}

void gt_fill_uniform(uint64_t key, float *values, int64_t count) {
#pragma omp parallel for num_threads(gt_threads_for_loop(count))
    for (int64_t i = 0; i < count; i++)
        values[i] = (float)(gt_mix(key, (uint64_t)i) >> 40) * 0x1p-24F;
}

/* The Box-Muller transform: one draw gives a radius and an angle, and so two values. */
void gt_fill_normal(uint64_t key, float *values, int64_t count) {
#pragma omp parallel for num_threads(gt_threads_for_loop(count))
    for (int64_t i = 0; i < count; i += 2) {
        uint64_t bits = gt_mix(key, (uint64_t)i);
        float radius = sqrtf(-2 * logf(((float)(bits >> 32) + 1) * 0x1p-32F));
        float angle = (float)(bits & 0xffffff) * (0x1p-23F * (float)M_PI);
        values[i] = radius * cosf(angle);
        if (i + 1 < count)
            values[i + 1] = radius * sinf(angle);
    }
}

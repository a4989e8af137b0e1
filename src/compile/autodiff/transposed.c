/* A channel is the values that some of the sources have in common. A tap is the way in which one source
 * goes through its channel, position by position. */
#include "compile/autodiff/transposed.h"

#include <string.h>

enum { MOST_GROWTH = 2 }; /* of the weights, by the taps that a channel lacks */

typedef struct {
    gt_arena *arena;
    const gt_gemm *gemm;
    const int32_t *patches;
    int32_t first, channels, size; /* of the values */
    int32_t *channel_of, *tap_of;  /* by source; GT_NONE for one that is 0 everywhere */
    gt_interner taps;
} geometry;

static int32_t value_at(const geometry *g, int32_t position, int32_t source) {
    return g->patches[(size_t)position * (size_t)g->gemm->sources + (size_t)source];
}

/* The first channel ends at the first place that no source reaches across, and the others are as long. */
static bool find_channels(geometry *g) {
    int32_t sources = g->gemm->sources, most = -1,
            *lowest = gt_arena_filled(g->arena, (size_t)sources, INT32_MAX),
            *highest = gt_arena_filled(g->arena, (size_t)sources, GT_NONE);
    g->first = INT32_MAX;
    for (int32_t p = 0; p < g->gemm->positions; p++)
        for (int32_t k = 0; k < sources; k++) {
            int32_t value = value_at(g, p, k);
            lowest[k] = value == GT_NONE ? lowest[k] : GT_MIN(lowest[k], value);
            highest[k] = GT_MAX(highest[k], value);
            g->first = GT_MIN(g->first, lowest[k]);
            most = GT_MAX(most, value);
        }
    int32_t end = g->first + 1;
    for (int32_t before = 0; before != end;) {
        before = end;
        for (int32_t k = 0; k < sources; k++)
            end = lowest[k] < end ? GT_MAX(end, highest[k] + 1) : end;
    }
    g->size = end - g->first;
    g->channels = (most + 1 - g->first) / g->size;
    bool is_even = (most + 1 - g->first) % g->size == 0;
    for (int32_t k = 0; k < sources; k++) {
        g->channel_of[k] = highest[k] == GT_NONE ? GT_NONE : (lowest[k] - g->first) / g->size;
        is_even &= highest[k] == GT_NONE || (highest[k] - g->first) / g->size == g->channel_of[k];
    }
    gt_arena_drop(g->arena, lowest);
    gt_arena_drop(g->arena, highest);
    return is_even;
}

/* Each tap is kept inverted: the position at which it reads each value. */
static bool find_taps(geometry *g) {
    int32_t *positions = GT_TAKE(g->arena, int32_t, g->size);
    bool is_sound = true;
    for (int32_t k = 0; is_sound && k < g->gemm->sources; k++) {
        if (g->channel_of[k] == GT_NONE)
            continue;
        memset(positions, -1, (size_t)g->size * sizeof *positions);
        for (int32_t p = 0; p < g->gemm->positions; p++) {
            if (value_at(g, p, k) == GT_NONE)
                continue;
            int32_t *position = &positions[(value_at(g, p, k) - g->first) % g->size];
            is_sound &= *position == GT_NONE;
            *position = p;
        }
        g->tap_of[k] = gt_intern(g->arena, &g->taps, positions, g->size);
        is_sound &= (int64_t)g->taps.ends.count * g->channels <= (int64_t)MOST_GROWTH * g->gemm->sources;
    }
    gt_arena_drop(g->arena, positions);
    return is_sound;
}

/* Gives NULL if two sources have the same channel and tap. */
static int32_t *list_weights(const geometry *g, bool *has_zeros) {
    const gt_gemm *p = g->gemm;
    int64_t count = (int64_t)g->taps.ends.count * p->units * g->channels, listed = 0;
    int32_t *weights = gt_arena_filled(g->arena, (size_t)count, GT_NONE);
    for (int32_t k = 0; k < p->sources; k++)
        for (int32_t m = 0; g->channel_of[k] != GT_NONE && m < p->units; m++, listed++) {
            int32_t *weight =
                &weights[((int64_t)m * g->taps.ends.count + g->tap_of[k]) * g->channels + g->channel_of[k]];
            if (*weight != GT_NONE)
                return NULL;
            *weight = p->weights + k * p->source_stride + m * p->unit_stride;
        }
    *has_zeros = listed < count;
    return weights;
}

static gt_index write_patches(const gt_gradients *gradients, const geometry *g) {
    gt_ints *tables = &gradients->writer.program->tables;
    int32_t first = tables->count, out = gt_gradient_offset(gradients, false, g->gemm->out), length;
    GT_RESERVE(g->arena, *tables, (int64_t)g->size * g->gemm->units * g->taps.ends.count);
    for (int32_t value = 0; value < g->size; value++)
        for (int32_t m = 0; m < g->gemm->units; m++)
            for (int32_t tap = 0; tap < g->taps.ends.count; tap++) {
                int32_t position = gt_interned(&g->taps, tap, &length)[value];
                tables->at[tables->count++] =
                    position == GT_NONE ? GT_NONE : out + m * g->gemm->positions + position;
            }
    return (gt_index){.table = first};
}

bool gt_try_transposed_convolution(const gt_gradients *gradients, const gt_task *forward) {
    const gt_writer *w = &gradients->writer;
    const gt_gemm *p = &forward->gemm;
    geometry g = {w->arena, p, w->program->tables.at + forward->convolution.patches.table,
                  .channel_of = GT_TAKE(w->arena, int32_t, p->sources),
                  .tap_of = GT_TAKE(w->arena, int32_t, p->sources)};
    bool has_zeros = false;
    int32_t *weights = find_channels(&g) && find_taps(&g) ? list_weights(&g, &has_zeros) : NULL;
    bool suits = weights && (!has_zeros || w->program->has_padding);
    if (suits) {
        gt_convolution back = {{gt_gradient_offset(gradients, false, g.first), GT_NONE, g.channels,
                                g.taps.ends.count * p->units, g.size, .weights = GT_NONE, .bias = GT_NONE},
                               write_patches(gradients, &g),
                               .weights = {0}};
        back.weights.table = gt_write_table(w, weights, back.gemm.units * back.gemm.sources);
        back.gemm.accumulate =
            gt_prepare_gradients(gradients, gt_range_view(false, g.first, (int64_t)g.channels * g.size));
        gt_write_task(w, (gt_task){GT_TASK_GEMM, .convolution = back});
        w->program->most_positions = GT_MAX(w->program->most_positions, g.size);
    }
    gt_arena_drop(w->arena, weights);
    gt_arena_drop(w->arena, g.channel_of);
    gt_arena_drop(w->arena, g.tap_of);
    gt_interner_drop(w->arena, &g.taps);
    return suits;
}

/* The gradients of all of a dynamic layer's edges, from a program's activations. The host multiplies them in
 * tiles. A GPU takes a block of cells at a time, and finds by histograms which of them can be among the best.
 */
#include "backend/cpu/cpu.h"
#include "backend/scatter.h"
#include "backend/tensor_job.h"
#include "runtime/growth/gradients.h"

#include "kernels/shared/launches.h"

enum { TILE = 512, WORD = sizeof(int32_t), CELLS_A_THREAD = 64 };

/* Lists the activations as the lines of a matrix, or as its columns. What is not finite becomes 0. */
#define PACK(type)                                                                                           \
    for (int64_t i = 0; i < count; i++)                                                                      \
        for (int64_t row = 0; row < f->rows; row++) {                                                        \
            type value = ((const type *)values)[(int64_t)offsets[i] * f->rows + row];                        \
            ((type *)out)[as_columns ? row * count + i : i * f->rows + row] =                                \
                value - value == 0 ? value : 0;                                                              \
        }

static inline void pack(const gt_factors *f, const void *values, const int32_t *offsets, int32_t count,
                        bool as_columns, void *out) {
    if (f->dtype == GT_FLOAT64)
        PACK(double)
    else
        PACK(float)
}

static gt_status bring_values(gt_arena *arena, const gt_factors *f, const gt_layer *layer, void **values,
                              gt_error *err) {
    int32_t end = 0;
    for (int32_t i = 0; i < layer->inputs + layer->units; i++)
        end = GT_MAX(end, (i < layer->inputs ? f->sources[i] : f->gradients[i - layer->inputs]) + 1);
    const size_t bytes = gt_bytes_of(f->dtype, (int64_t)end * f->rows);
    *values = gt_arena_take(arena, bytes, 1);
    return gt_buffer_read(f->values, 0, *values, bytes, err);
}

gt_status gt_offer_from_host(gt_arena *arena, const gt_factors *f, gt_strongest *strongest, gt_error *err) {
    const gt_layer *layer = &strongest->choice->layer;
    void *copy = NULL;
    if (!f->values->device->is_host)
        GT_TRY(bring_values(arena, f, layer, &copy, err));
    const void *values = copy ? copy : f->values->memory;
    const size_t line = gt_bytes_of(f->dtype, f->rows), height = (size_t)GT_MIN(layer->inputs, TILE);
    char *sources = gt_arena_take(arena, height, line),
         *units = gt_arena_take(arena, (size_t)layer->units, line),
         *product = gt_arena_take(arena, height, gt_bytes_of(f->dtype, GT_MIN(layer->units, TILE)));
    for (int32_t left = 0; left < layer->units; left += TILE)
        pack(f, values, f->gradients + left, GT_MIN(layer->units - left, TILE), true,
             units + (size_t)left * line);
    for (gt_edge first = {0}; first.source < layer->inputs; first.source += TILE) {
        const int32_t count = GT_MIN(layer->inputs - first.source, TILE);
        pack(f, values, f->sources + first.source, count, false, sources);
        for (first.unit = 0; first.unit < layer->units; first.unit += TILE) {
            const int32_t width = GT_MIN(layer->units - first.unit, TILE);
            gt_cpu_matmul(f->host, f->dtype, product, sources, units + (size_t)first.unit * line, count,
                          f->rows, width);
            gt_offer_tile(strongest, first, f->dtype, product, count, width);
        }
    }
    void *lists[] = {copy, sources, units, product};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(arena, lists[i]);
    return GT_OK;
}

bool gt_suits_device(const gt_factors *f, const gt_strongest *strongest) {
    return !f->values->device->is_host && f->dtype == GT_FLOAT32 &&
           strongest->choice->layer.units <= GT_MOST_CELLS;
}

typedef struct {
    gt_device *device;
    const gt_factors *factors;
    gt_edge_scratch *scratch;
    gt_strongest *strongest;
    gt_edge_task block;
    int32_t next_taken; /* the first of the vacancies' that is not before the block */
} search;

static gt_status compute_sizes(const search *s, gt_error *err) {
    const gt_edge_task b = s->block;
    gt_tensor_job job = {GT_EDGE_GRADIENTS_KERNEL, s->scratch->sizes.memory, s->scratch->offsets.memory,
                         .operands = {s->factors->values->memory}, .task.edges = b};
    job.task.count =
        (long)((b.sources - 1) / GT_EDGE_TILE + 1) * ((b.units - 1) / GT_EDGE_TILE + 1) * GT_BLOCK;
    return s->device->calls->compute(s->device, &job, err);
}

static gt_status strike_out_taken(gt_arena *arena, search *s, gt_error *err) {
    const int64_t *taken = s->strongest->vacancies.taken.at, first = (int64_t)s->block.first * s->block.units,
                  end = first + (int64_t)s->block.sources * s->block.units;
    const int32_t all = s->strongest->vacancies.taken.count;
    int32_t *cells = GT_TAKE(arena, int32_t, all - s->next_taken), count = 0;
    for (int32_t i = s->next_taken; i < all && taken[i] < end; i++)
        cells[count++] = (int32_t)(taken[i] - first);
    s->next_taken += count;
    GT_TRY(gt_buffer_fill(&s->scratch->sizes, (gt_elements){cells, count, WORD}, true, &s->scratch->elements,
                          err));
    gt_arena_drop(arena, cells);
    return GT_OK;
}

/* Runs a kernel over the block's sizes, with zeros in the first `cleared` counts, and reads `read` of those.
 */
static gt_status run_over_cells(const search *s, gt_tensor_kernel kernel, long threads, int32_t cleared,
                                int32_t *counts, int64_t read, gt_error *err) {
    gt_buffer *buffer = &s->scratch->elements;
    GT_TRY(gt_reserve_scratch(buffer, s->device, (size_t)read * WORD, err));
    GT_TRY(
        gt_buffer_write(buffer, 0, memset(counts, 0, (size_t)cleared * WORD), (size_t)cleared * WORD, err));
    gt_tensor_job job = {kernel, .scratch = buffer->memory, .operands = {s->scratch->sizes.memory},
                         .task = {threads, .edges = s->block}};
    GT_TRY(s->device->calls->compute(s->device, &job, err));
    return gt_buffer_read(buffer, 0, counts, (size_t)read * WORD, err);
}

/* Sets the block's `least` to a rank that the wanted number of cells reach, and not many more. */
static gt_status find_least_rank(search *s, int32_t *reaching, gt_error *err) {
    gt_edge_task *b = &s->block;
    const int32_t wanted = s->strongest->choice->count;
    int32_t counts[GT_RANK_BINS], above = 0;
    b->least = 0;
    for (b->shift = GT_RANK_BITS - GT_BIN_BITS;; b->shift -= GT_BIN_BITS, b->least *= GT_RANK_BINS) {
        GT_TRY(run_over_cells(s, GT_COUNT_RANKS_KERNEL, (b->sources * b->units - 1) / CELLS_A_THREAD + 1,
                              GT_RANK_BINS, counts, GT_RANK_BINS, err));
        int32_t bin = GT_RANK_BINS - 1;
        for (; bin > 0 && above + counts[bin] < wanted; bin--)
            above += counts[bin];
        b->least += bin;
        *reaching = above + counts[bin];
        if (*reaching - wanted <= wanted / 2 + GT_RANK_BINS)
            break;
    }
    b->least <<= b->shift;
    return GT_OK;
}

static gt_status offer_block(gt_arena *arena, search *s, gt_error *err) {
    int32_t count;
    GT_TRY(compute_sizes(s, err));
    GT_TRY(strike_out_taken(arena, s, err));
    GT_TRY(find_least_rank(s, &count, err));
    int32_t *pairs = GT_TAKE(arena, int32_t, 2 + 2 * (int64_t)count);
    GT_TRY(run_over_cells(s, GT_COLLECT_CELLS_KERNEL, s->block.sources * s->block.units, 1, pairs,
                          2 + 2 * (int64_t)count, err));
    for (const int32_t *pair = pairs + 2; pair < pairs + 2 + 2 * (int64_t)count; pair += 2) {
        float size;
        memcpy(&size, pair + 1, sizeof size);
        gt_offer_vacant(s->strongest, (gt_offer){size, (int64_t)s->block.first * s->block.units + *pair});
    }
    gt_arena_drop(arena, pairs);
    return GT_OK;
}

gt_status gt_offer_from_device(gt_arena *arena, const gt_factors *f, gt_edge_scratch *scratch,
                               gt_strongest *strongest, gt_error *err) {
    const gt_layer *layer = &strongest->choice->layer;
    const int32_t height = GT_MIN(GT_MOST_CELLS / layer->units, layer->inputs);
    const size_t unit_bytes = (size_t)layer->units * WORD, source_bytes = (size_t)layer->inputs * WORD;
    search s = {f->values->device, f, scratch, strongest, .block = {.units = layer->units, .rows = f->rows}};
    GT_TRY(gt_buffer_reserve(&scratch->sizes, s.device, (size_t)height * unit_bytes, err));
    GT_TRY(gt_buffer_reserve(&scratch->offsets, s.device, unit_bytes + source_bytes, err));
    GT_TRY(gt_buffer_write(&scratch->offsets, 0, f->gradients, unit_bytes, err));
    GT_TRY(gt_buffer_write(&scratch->offsets, unit_bytes, f->sources, source_bytes, err));
    for (; s.block.first < layer->inputs; s.block.first += height) {
        s.block.sources = GT_MIN(layer->inputs - s.block.first, height);
        GT_TRY(offer_block(arena, &s, err));
    }
    return GT_OK;
}

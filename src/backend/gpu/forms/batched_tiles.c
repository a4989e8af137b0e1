/* Lists the tiles of a batched GEMM that are not wholly masked, for kernels/cuda/gemm/batched_tiles.cu. */
#include "backend/gpu/forms/listed_gemms.h"

enum { SMALL_SIDE = 16, LARGE_SIDE = 32, LARGE_ROWS = 16 };

typedef struct {
    int32_t begin, end;
} interval;

/* For each batch and run of `side` lines, the depths at which they have elements. */
static interval *find_depths(gt_scheduler *s, const gt_batched_gemm *p, gt_index matrices, int32_t lines,
                             bool by_depth, int32_t side) {
    const int32_t runs = gt_pieces(lines, side), *cell = s->program->tables.at + matrices.table;
    interval *all = GT_TAKE(s->arena, interval, (int64_t)p->batches * runs);
    for (int32_t batch = 0; batch < p->batches; batch++)
        for (int32_t outer = 0; outer < (by_depth ? lines : p->depth); outer++)
            for (int32_t inner = 0; inner < (by_depth ? p->depth : lines); inner++) {
                const int32_t k = by_depth ? inner : outer;
                interval *own = &all[batch * runs + (by_depth ? outer : inner) / side];
                if (*cell++ >= 0)
                    *own = (interval){own->end > 0 ? GT_MIN(own->begin, k) : k, GT_MAX(own->end, k + 1)};
            }
    return all;
}

static bool has_results(const gt_program *program, const gt_batched_gemm *p, gt_batched_tile tile,
                        int32_t side) {
    for (int32_t i = tile.top; i < GT_MIN(tile.top + side, p->m); i++)
        for (int32_t j = tile.left; j < GT_MIN(tile.left + side, p->n); j++)
            if (gt_at(program, p->c, (tile.batch * p->m + i) * p->n + j) >= 0)
                return true;
    return false;
}

bool gt_try_batched_tiles(gt_scheduler *s, const gt_task *task) {
    const gt_batched_gemm *p = &task->batched_gemm;
    const int32_t rows = s->run->rows;
    const bool is_large =
        GT_MIN(p->m, p->n) > SMALL_SIDE && (int64_t)p->batches * gt_pieces(p->m, LARGE_SIDE) *
                                                   gt_pieces(p->n, LARGE_SIDE) * (rows / LARGE_ROWS) >=
                                               s->limits->processors;
    const int32_t side = is_large ? LARGE_SIDE : SMALL_SIDE,
                  bytes = GT_GEMM_STAGES * 2 * side * GT_BATCHED_PITCH * 4 * (int32_t)sizeof(float);
    if (!s->tunes || rows % 4 != 0 || GT_MIN(GT_MIN(p->m, p->n), p->depth) <= SMALL_SIDE / 2 ||
        bytes > gt_shared_room(s))
        return false;
    interval *of_a = find_depths(s, p, p->a, p->m, !p->a_is_transposed, side),
             *of_b = find_depths(s, p, p->b, p->n, p->b_is_transposed, side);
    const int32_t down = gt_pieces(p->m, side), across = gt_pieces(p->n, side),
                  chunks = gt_pieces(rows, is_large ? LARGE_ROWS : 4);
    GT_LIST(gt_batched_tile) tiles = {0};
    for (int32_t i = 0; i < p->batches * down * across; i++) {
        const int32_t batch = i / (down * across);
        const interval a = of_a[i / across], b = of_b[batch * across + i % across];
        const int32_t begin = GT_MAX(a.begin, b.begin);
        const gt_batched_tile tile = {batch, i / across % down * side, i % across * side, begin,
                                      GT_MAX(GT_MIN(a.end, b.end), begin)};
        if (has_results(s->program, p, tile, side))
            GT_PUSH(s->arena, tiles, tile);
    }
    const gt_batched_tiles argument = {*p, GT_LIST_RECORDS(s, tiles)};
    gt_string text = {.arena = s->arena};
    gt_append_common_files(&text, GT_FLOAT32);
    gt_append(&text, "#define GT_SIDE %d\n", side / 8);
    gt_append_kernel_files(&text, (const char *const[]){"shared/gemm_tiles.h", "cuda/copies.cu",
                                                        "cuda/gemm/batched_tiles.cu", NULL});
    const int32_t module = gt_add_module(s, text.chars.at);
    gt_launch *launch =
        gt_add_launch(s, "gt_batched_tiles_kernel", tiles.count * chunks, &argument, sizeof argument);
    launch->module = module;
    launch->shared_bytes = bytes;
    launch->spread.row_blocks = chunks;
    void *lists[] = {of_a, of_b, tiles.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(s->arena, lists[i]);
    return true;
}

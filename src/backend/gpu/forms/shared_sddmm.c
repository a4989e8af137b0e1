/* Launches the weight gradients of large sparse sums; see gt_shared_sddmm. */
#include "backend/gpu/forms/staging.h"
#include "base/sort.h"

typedef struct {
    gt_layout layout;
    GT_LIST(gt_sddmm_part) shares;
    int32_t most_staged;
    gt_ints outs, sources, factors; /* by term as laid out */
} batch;

static gt_layout new_layout(gt_scheduler *s) {
    return (gt_layout){s, .room = gt_sddmm_room(s->limits)};
}

bool gt_suits_shared_sddmm(gt_scheduler *s, const gt_task *task) {
    gt_layout l = new_layout(s);
    bool stages = task->kind == GT_TASK_SDDMM && gt_has_single_entries(&task->spmm) &&
                  gt_begin_staging(&l, task, task->spmm.factor);
    gt_drop_layout(&l);
    return stages;
}

static void cut_by_source(gt_layout *l, const gt_spmm *spmm, const int32_t *order, bool takes_ones) {
    gt_arena *arena = l->scheduler->arena;
    const gt_program *p = l->scheduler->program;
    for (int32_t i = 0; i < spmm->count;) {
        int32_t first = l->terms.count, source = gt_at(p, spmm->source, order[i]);
        for (; i < spmm->count && gt_at(p, spmm->source, order[i]) == source; i++) {
            int32_t factor = gt_at(p, spmm->factor, order[i]);
            if (factor >= 0)
                gt_add_term_if_staged(l, factor, order[i]);
            else if (takes_ones)
                GT_PUSH(arena, l->terms,
                        (gt_staged_term){GT_OFFSET_OF_ONES + source % GT_BANK_GROUPS, order[i]});
        }
        for (int32_t left = gt_pieces(l->terms.count - first, (int64_t)GT_STAGED_RECORDS * GT_RECORD_TERMS);
             left > 0; left--) {
            gt_piece piece = {source, first, .count = (l->terms.count - first) / left};
            GT_PUSH(arena, l->pieces, piece);
            first += piece.count;
        }
    }
}

static void add_task(batch *b, const gt_task *task) {
    gt_layout *l = &b->layout;
    gt_arena *arena = l->scheduler->arena;
    const gt_program *p = l->scheduler->program;
    const gt_spmm *spmm = &task->spmm;
    gt_begin_staging(l, task, spmm->factor);
    int32_t *sources = GT_TAKE(arena, int32_t, spmm->count);
    for (int32_t e = 0; e < spmm->count; e++)
        sources[e] = gt_at(p, spmm->source, e);
    int32_t *order = gt_order_by(arena, sources, spmm->count);
    for (int32_t pass = 0; pass < l->passes; pass++) {
        int32_t first = l->starts.count;
        gt_begin_pass(l, pass, spmm->count);
        cut_by_source(l, spmm, order, pass == 0);
        gt_end_pass(l);
        int32_t blocks = gt_pieces(l->starts.count - first, GT_STAGED_THREADS / GT_WARP),
                staged = l->end_number - l->first_number;
        for (int32_t block = 0; block < blocks; block++)
            GT_PUSH(arena, b->shares,
                    (gt_sddmm_part){l->first_number, staged, first + block, l->starts.count, blocks});
        b->most_staged = GT_MAX(b->most_staged, staged);
    }
    gt_list_by_entry(l, spmm->out, -1, -1, &b->outs);
    gt_list_by_entry(l, spmm->source, -1, -1, &b->sources);
    gt_list_by_entry(l, spmm->factor, -1, -1, &b->factors);
    gt_arena_drop(arena, sources);
    gt_arena_drop(arena, order);
}

void gt_add_shared_sddmm(gt_scheduler *s, const gt_shared_sddmm *sddmm, int32_t blocks, int32_t module) {
    s->scratch_floats = GT_MAX(s->scratch_floats, (int64_t)sddmm->staging.parts * sddmm->terms);
    gt_launch *launch = gt_add_launch(s, "gt_shared_sddmm_kernel", blocks, sddmm, sizeof *sddmm);
    launch->module = module;
    launch->threads = GT_STAGED_THREADS;
    launch->shared_bytes =
        (GT_STAGED_THREADS + 2 * (GT_SPARE_OFFSETS + sddmm->staging.count)) * GT_STAGED_BYTES;
    gt_add_launch(s, "gt_finish_sddmm_kernel", gt_pieces(sddmm->terms, GT_BLOCK), sddmm, sizeof *sddmm)
        ->module = module;
}

void gt_launch_shared_sddmm(gt_scheduler *s, const gt_task *const *tasks, int32_t count) {
    batch b = {.layout = new_layout(s)};
    for (int32_t i = 0; i < count; i++)
        add_task(&b, tasks[i]);
    gt_shared_sddmm sddmm = {gt_list_staging(&b.layout, 0, b.most_staged),
                             gt_choose_part_rows(s->run->rows, b.shares.count, s->limits->processors),
                             b.outs.count, .accumulate = tasks[0]->spmm.accumulate};
    sddmm.staging.parts = gt_pieces(s->run->rows, sddmm.part_rows);
    sddmm.outs = gt_list(s, b.outs.at, sddmm.terms);
    sddmm.sources = gt_list(s, b.sources.at, sddmm.terms);
    sddmm.factors = gt_list(s, b.factors.at, sddmm.terms);
    sddmm.shares = gt_list(s, b.shares.at, b.shares.count * (int64_t)(sizeof *b.shares.at / sizeof(int)));
    gt_drop_layout(&b.layout);
    gt_add_shared_sddmm(s, &sddmm, b.shares.count * sddmm.staging.parts, GT_MODULE(s, GT_SHARED_SDDMM_FILES));
}

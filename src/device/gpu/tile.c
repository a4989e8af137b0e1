/* The tile schedule: runs of row tasks become one launch each, with V in shared memory. */
#include <string.h>

#include "device/gpu/fusion.h"
#include "plan/spans.h"

enum {
    SHORTEST_RUN = 3,
    TASKS_A_ROUND = 24,  /* the launches that one more round of a block's tiles must save */
    MOST_WARMED = 40000, /* floats of U that a processor's cache holds */
    SCRATCH_VECTORS = 4 * GT_FUSED_THREADS
};

static bool suits_block(const gt_scheduler *s, const gt_task *task, int32_t tile_rows) {
    int64_t work = gt_block_work(s, task, tile_rows);
    return !gt_reads_data(s, task) &&
           gt_is_block_work(s, gt_can_pack(s, task) ? work / GT_MIN(2 * tile_rows, 8) : work);
}

enum { WRITTEN_BEFORE = 1, TOUCHED = 2, WRITTEN = 4, TOUCHED_AFTER = 8 };

static gt_slot_list list_slots(gt_scheduler *s, const uint8_t *flags, unsigned wanted) {
    gt_ints slots = {0};
    for (int32_t slot = 0; slot < s->program->slot_count; slot++)
        if ((flags[slot] & wanted) == wanted)
            GT_PUSH(s->arena, slots, slot);
    return (gt_slot_list){gt_list_index(s, &slots), slots.count};
}

/* A slot that a span covers needlessly does no harm: it is fetched if anything wrote it before. */
static void find_traffic(gt_scheduler *s, int32_t first, int32_t end, gt_fused *fused) {
    uint8_t *flags = GT_TAKE(s->arena, uint8_t, s->program->slot_count);
    gt_spans spans = {0};
    for (int32_t i = s->first_row_task; i < s->task_count; i++, spans.count = 0) {
        gt_add_spans(s->arena, s->program, s->tasks[i], &spans);
        for (const gt_span *span = spans.at; span < spans.at + spans.count; span++) {
            unsigned flag = i >= end       ? TOUCHED_AFTER
                            : i >= first   ? TOUCHED | (span->writes ? WRITTEN : 0)
                            : span->writes ? WRITTEN_BEFORE
                                           : 0;
            for (int32_t n = 0; !span->uniform && n < span->count; n++)
                if (gt_at(s->program, span->index, n) >= 0)
                    flags[gt_at(s->program, span->index, n)] |= (uint8_t)flag;
        }
    }
    fused->imports = list_slots(s, flags, WRITTEN_BEFORE | TOUCHED);
    fused->exports = list_slots(s, flags, WRITTEN | TOUCHED_AFTER);
}

static void find_warmed(gt_scheduler *s, const gt_fusion *fusion, gt_fused *fused) {
    gt_spans spans = {0};
    for (int32_t i = 0; i < fusion->task_count; i++)
        if (fusion->tasks[i]->kind == GT_TASK_PRODUCT)
            gt_add_spans(s->arena, s->program, fusion->tasks[i], &spans);
    int32_t first = INT32_MAX, end = 0;
    for (const gt_span *span = spans.at; span < spans.at + spans.count; span++)
        if (span->uniform) {
            first = GT_MIN(first, span->first);
            end = GT_MAX(end, span->end);
        }
    if (first < end && end - first <= MOST_WARMED) {
        fused->first_warmed = first;
        fused->warmed = end - first;
    }
}

/* Moves the load of the targets past the large tasks, into the run that first reads them. */
static void delay_targets(gt_scheduler *s, int32_t tile_rows) {
    int32_t at = s->first_row_task;
    while (at < s->end_row_task && !(s->tasks[at]->kind == GT_TASK_LOAD && s->tasks[at]->load.targets))
        at++;
    for (int32_t next = at + 1; next < s->end_row_task; next++) {
        const gt_task *load = s->tasks[at];
        gt_spans running = {0};
        gt_add_spans(s->arena, s->program, load, &running);
        if (gt_must_wait(s->arena, s->program, s->tasks[next], &running))
            return;
        if (!suits_block(s, s->tasks[next], tile_rows)) {
            memmove(s->tasks + at, s->tasks + at + 1, (size_t)(next - at) * sizeof(gt_task *));
            s->tasks[at = next] = load;
        }
    }
}

static int64_t scratch_floats(const gt_fusion *fusion) {
    for (int32_t i = 0; i < fusion->task_count; i++)
        if (gt_is_wide_product(fusion, fusion->tasks[i]))
            return (int64_t)SCRATCH_VECTORS * GT_MIN(fusion->tile_rows, 4);
    return 0;
}

static int64_t shared_floats(const gt_scheduler *s, int32_t first, int32_t end, int32_t tile_rows) {
    gt_fusion fusion = gt_describe_fusion(s, first, end, tile_rows, 0);
    return scratch_floats(&fusion) + ((int64_t)s->program->slot_count + 1) * tile_rows;
}

static int32_t most_blocks(const gt_scheduler *s) {
    return GT_MIN(s->limits->processors, GT_PARTIAL_SUMS);
}

/* The loads depend on nothing, so the kernel runs them first, while it waits for the launch before. */
static void launch_run(gt_scheduler *s, int32_t first, int32_t end, int32_t tile_rows) {
    gt_fused fused = {0};
    find_traffic(s, first, end, &fused);
    gt_fusion fusion = gt_describe_fusion(s, first, end, tile_rows, 0);
    const gt_task **others = GT_TAKE(s->arena, const gt_task *, end - first);
    fusion.tasks = others;
    fusion.task_count = 0;
    for (int32_t i = first; i < end; i++)
        if (s->tasks[i]->kind == GT_TASK_LOAD)
            fused.loads[fused.load_count++] = s->tasks[i]->load;
        else
            others[fusion.task_count++] = s->tasks[i];
    find_warmed(s, &fusion, &fused);
    fused.scratch_floats = (int)scratch_floats(&fusion);
    gt_launch_fusion(s, &fusion, gt_pack_sums(s, &fusion, &fused), &fused,
                     GT_MIN(gt_pieces(s->run->rows, tile_rows), most_blocks(s)),
                     shared_floats(s, first, end, tile_rows));
}

/* 0 if the program does not fit, or would take more rounds than its length is worth. */
static int32_t choose_tile_rows(const gt_scheduler *s) {
    int32_t rows = s->run->usual_rows, first = s->first_row_task, end = s->end_row_task;
    /* Every block reads all the weights, so two rows halve that traffic at no cost in time. */
    int32_t tile_rows = GT_MAX(gt_power_of_two(gt_pieces(rows, most_blocks(s))), rows > 32 ? 2 : 1);
    tile_rows = GT_MIN(tile_rows, GT_MOST_TILE_ROWS);
    while (tile_rows > 0 && shared_floats(s, first, end, tile_rows) > gt_room_in_floats(s))
        tile_rows /= 2;
    if (tile_rows == 0 || s->program->schedule != GT_ANY_SCHEDULE)
        return tile_rows;
    int32_t rounds = gt_pieces(rows, (int64_t)tile_rows * most_blocks(s));
    return (rounds - 1) * (int64_t)TASKS_A_ROUND <= end - first ? tile_rows : 0;
}

bool gt_try_tiles(gt_scheduler *s) {
    int32_t tile_rows = choose_tile_rows(s);
    if (tile_rows == 0)
        return false;
    delay_targets(s, tile_rows);
    for (int32_t first = s->first_row_task, end; first < s->end_row_task; first = end) {
        for (end = first; end < s->end_row_task && suits_block(s, s->tasks[end], tile_rows);)
            end++;
        if (end - first >= SHORTEST_RUN) {
            launch_run(s, first, end, tile_rows);
        } else {
            gt_launch_task(s, s->tasks[first]);
            end = first + 1;
        }
    }
    return true;
}

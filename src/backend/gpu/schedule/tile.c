/* The tile schedule: runs of row tasks become one launch each, with the activations in shared memory. */
#include <string.h>

#include "backend/gpu/schedule/fusion.h"
#include "ir/spans.h"

enum {
    SHORTEST_RUN = 3,
    TASKS_A_ROUND = 24, /* the launches that one more round of a block's tiles must save */
    SCRATCH_VECTORS = 4 * GT_FUSED_THREADS
};

static bool suits_block(const gt_scheduler *s, const gt_task *task, int32_t tile_rows) {
    int64_t work = gt_block_work(s->program, task, tile_rows);
    return gt_block_can_run(task) && !gt_reads_data(s, task) &&
           gt_is_block_work(s, gt_can_pack(s, task) ? work / GT_MIN(2 * tile_rows, 8) : work);
}

enum { WRITTEN_BEFORE = 1, TOUCHED = 2, WRITTEN = 4, TOUCHED_AFTER = 8 };

static bool *with_flags(gt_scheduler *s, const uint8_t *flags, unsigned wanted) {
    bool *chosen = GT_TAKE(s->arena, bool, s->program->activation_count);
    for (int32_t offset = 0; offset < s->program->activation_count; offset++)
        chosen[offset] = (flags[offset] & wanted) == wanted;
    return chosen;
}

static gt_offset_list list_offsets(gt_scheduler *s, const bool *chosen) {
    gt_ints offsets = {0};
    for (int32_t offset = 0; offset < s->program->activation_count; offset++)
        if (chosen[offset])
            GT_PUSH(s->arena, offsets, offset);
    return (gt_offset_list){gt_list_index(s, &offsets), offsets.count};
}

/* An activation that a span covers needlessly does no harm: it is fetched if anything wrote it before. */
static uint8_t *find_traffic(gt_scheduler *s, int32_t first, int32_t end) {
    uint8_t *flags = GT_TAKE(s->arena, uint8_t, s->program->activation_count);
    gt_spans spans = {0};
    for (int32_t i = s->first_row_task; i < s->task_count; i++, spans.count = 0) {
        gt_add_spans(s->arena, s->program, s->tasks[i], &spans);
        for (const gt_span *span = spans.at; span < spans.at + spans.count; span++) {
            unsigned flag = i >= end       ? TOUCHED_AFTER
                            : i >= first   ? TOUCHED | (span->writes ? WRITTEN : 0)
                            : span->writes ? WRITTEN_BEFORE
                                           : 0;
            for (int32_t n = 0; !span->invariant && n < span->count; n++)
                if (gt_at(s->program, span->index, n) >= 0)
                    flags[gt_at(s->program, span->index, n)] |= (uint8_t)flag;
        }
    }
    return flags;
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
        if (gt_is_wide_gemm(fusion, fusion->tasks[i]))
            return (int64_t)SCRATCH_VECTORS * GT_MIN(fusion->tile_rows, 4);
    return 0;
}

static int32_t most_blocks(const gt_scheduler *s) {
    return GT_MIN(s->limits->processors, GT_PARTIAL_SUMS);
}

/* The loads depend on nothing, so the kernel runs them first, while it waits for the launch before. */
static bool launch_run(gt_scheduler *s, int32_t first, int32_t end, int32_t tile_rows) {
    const uint8_t *flags = find_traffic(s, first, end);
    bool *exports = with_flags(s, flags, WRITTEN | TOUCHED_AFTER);
    gt_fused fused = {.imports = list_offsets(s, with_flags(s, flags, WRITTEN_BEFORE | TOUCHED))};
    gt_fusion fusion = gt_describe_fusion(s, first, end, tile_rows, 0);
    const gt_task **others = GT_TAKE(s->arena, const gt_task *, end - first);
    fusion.tasks = others;
    fusion.task_count = 0;
    for (int32_t i = first; i < end; i++)
        if (s->tasks[i]->kind == GT_TASK_LOAD)
            fused.loads[fused.load_count++] = s->tasks[i]->load;
        else
            others[fusion.task_count++] = s->tasks[i];
    gt_pipeline pipeline = gt_pipeline_spmms(s, others, &fusion.task_count, exports, &fused);
    fused.exports = list_offsets(s, exports);
    fused.scratch_floats = (int)scratch_floats(&fusion);
    gt_launch_fusion(s, &fusion, pipeline, &fused, GT_MIN(gt_pieces(s->run->rows, tile_rows), most_blocks(s)),
                     fused.scratch_floats + ((int64_t)s->program->activation_count + 1) * tile_rows);
    return s->schedule->launches.at[s->schedule->launches.count - 1].shared_bytes <= gt_shared_room(s);
}

/* Gives whether every run fits in shared memory. */
static bool launch_tiles(gt_scheduler *s, int32_t tile_rows) {
    delay_targets(s, tile_rows);
    for (int32_t first = s->first_row_task, end; first < s->end_row_task; first = end) {
        for (end = first; end < s->end_row_task && suits_block(s, s->tasks[end], tile_rows);)
            end++;
        if (end - first < SHORTEST_RUN) {
            gt_launch_task(s, s->tasks[first]);
            end = first + 1;
        } else if (!launch_run(s, first, end, tile_rows)) {
            return false;
        }
    }
    return true;
}

static bool is_worth_its_rounds(const gt_scheduler *s, int32_t tile_rows) {
    int32_t rounds = gt_pieces(s->run->usual_rows, (int64_t)tile_rows * most_blocks(s));
    return s->program->schedule != GT_ANY_SCHEDULE ||
           (rounds - 1) * (int64_t)TASKS_A_ROUND <= s->end_row_task - s->first_row_task;
}

/* Forgets all that was scheduled since the two copies were made. */
static void take_back(gt_scheduler *s, const gt_scheduler *before, const gt_schedule *schedule) {
    s->schedule->launches.count = schedule->launches.count;
    s->schedule->modules.count = schedule->modules.count;
    s->schedule->launch_tables.count = schedule->launch_tables.count;
    s->packed.count = before->packed.count;
    s->rounded.count = before->rounded.count;
    s->casts.count = before->casts.count;
    s->bf16_parameters = before->bf16_parameters;
    s->reserved_units = before->reserved_units;
    s->map_module = before->map_module;
    s->gathered = before->gathered;
}

bool gt_try_tiles(gt_scheduler *s) {
    const gt_scheduler before = *s;
    const gt_schedule schedule = *s->schedule;
    int32_t rows = s->run->usual_rows;
    /* Every block reads all the weights, so two rows halve that traffic at no cost in time. */
    int32_t tile_rows = GT_MAX(gt_power_of_two(gt_pieces(rows, most_blocks(s))), rows > 32 ? 2 : 1);
    for (tile_rows = GT_MIN(tile_rows, GT_MOST_TILE_ROWS); tile_rows > 0 && is_worth_its_rounds(s, tile_rows);
         tile_rows /= 2) {
        if ((int64_t)s->program->activation_count * tile_rows * (int64_t)sizeof(float) > gt_shared_room(s))
            continue;
        if (launch_tiles(s, tile_rows))
            return true;
        take_back(s, &before, &schedule);
    }
    return false;
}

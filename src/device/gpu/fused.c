/* The tile and resident schedules, in which a block carries a few rows through many tasks. */
#include <string.h>

#include "device/gpu/scheduler.h"
#include "plan/spans.h"

enum {
    MOST_TILE_ROWS = 32,
    MOST_RESIDENT_ROWS = 8, /* a block; past this, more blocks of the tile schedule win */
    BLOCK_WORK = 70000,     /* thread-steps of a task that still cost less than a launch of its own */
    ONE_BLOCK_WORK = 8192,  /* a whole step so small that a cluster's barriers would cost more */
    SHORTEST_RUN = 3,
    MOST_WRITTEN_TASKS = 96,
    THREADS = 512
};

/* Roughly how many thread-steps a block spends on the task. */
static int64_t work_of(const gt_scheduler *s, const gt_task *task, int32_t tile_rows) {
    const gt_program *p = s->program;
    int64_t rows = task->uniform ? 1 : tile_rows;
    int32_t length;
    switch (task->kind) {
    case GT_TASK_LOAD: return 4 * rows * task->load.columns;
    case GT_TASK_PRODUCT:
    case GT_TASK_OUTER:
        return (int64_t)task->product.units * task->product.sources * task->product.positions *
               gt_pieces(rows, 4);
    case GT_TASK_SUM:
    case GT_TASK_DOTS:
        return 3 * rows * (gt_at(p, task->sum.start, task->sum.count) + (int64_t)task->sum.count);
    case GT_TASK_EXTREME:
    case GT_TASK_EXTREME_ADJOINT: return 2 * rows * gt_at(p, task->extreme.start, task->extreme.count);
    case GT_TASK_MAP:
    case GT_TASK_MAP_ADJOINT:
        gt_interned(&p->expressions, task->map.expression, &length);
        return rows * task->map.lanes * length;
    case GT_TASK_NODES:
    case GT_TASK_NODES_ADJOINT: return 4 * rows * p->tables.at[task->nodes.levels + task->nodes.level_count];
    default: return rows;
    }
}

static bool suits_block(const gt_scheduler *s, const gt_task *task, int32_t tile_rows) {
    return s->program->schedule != GT_ANY_SCHEDULE || work_of(s, task, tile_rows) <= BLOCK_WORK;
}

/* Sizes are written into the kernel where the wiring is all regular, and so unlikely to change. */
static gt_fusion describe_fusion(const gt_scheduler *s, int32_t first, int32_t end, int32_t tile_rows,
                                 int32_t cluster) {
    bool listed = s->program->tables.count > 0 || s->task_count > MOST_WRITTEN_TASKS;
    return (gt_fusion){s->tasks + first, end - first, tile_rows, THREADS, cluster, listed};
}

/* Enough for any run of the program's tasks. */
static int64_t listing_floats(const gt_scheduler *s) {
    size_t bytes = (size_t)s->task_count * sizeof(gt_task) +
                   (size_t)s->program->operands.count * sizeof(gt_operand_places);
    return describe_fusion(s, 0, 0, 0, 0).listed ? (int64_t)(bytes / sizeof(float)) : 0;
}

static int64_t room_in_floats(const gt_scheduler *s) {
    return (s->limits->shared_bytes - GT_STATIC_SHARED) / (int64_t)sizeof(float) - listing_floats(s);
}

static void launch_fusion(gt_scheduler *s, const gt_fusion *fusion, gt_fused *fused, int32_t blocks,
                          int64_t floats) {
    gt_schedule *schedule = s->schedule;
    fused->slot_count = s->program->slot_count;
    fused->listing = schedule->listing.count;
    if (fusion->listed)
        gt_write_listing(s->arena, s->program, &s->variants, fusion, &schedule->listing);
    fused->task_count = fusion->task_count;
    fused->listing_size = schedule->listing.count - fused->listing;
    const char *text = gt_fused_kernel(s->arena, s->program, &s->variants, fusion);
    gt_launch *launch = gt_add_launch(s, "gt_fused_kernel", blocks, fused, sizeof *fused);
    launch->module = schedule->modules.count;
    launch->threads = fusion->threads;
    launch->shared_bytes = (int32_t)((floats + fused->listing_size) * (int64_t)sizeof(float));
    GT_PUSH(s->arena, schedule->modules, text);
}

bool gt_try_resident(gt_scheduler *s) {
    const gt_program *p = s->program;
    const gt_task *update = s->tasks[s->task_count - 1];
    if (update->kind != GT_TASK_UPDATE)
        return false;
    int32_t rows = s->run->usual_rows, count = s->task_count - 2;
    int64_t work = 0;
    for (int32_t i = 0; i < count; i++)
        work += work_of(s, s->tasks[i], rows);
    bool alone = work <= ONE_BLOCK_WORK && rows <= MOST_TILE_ROWS;
    int32_t cluster = alone ? 1 : s->limits->cluster, tile_rows = gt_power_of_two(gt_pieces(rows, cluster));
    if (tile_rows > (alone || p->schedule != GT_ANY_SCHEDULE ? MOST_TILE_ROWS : MOST_RESIDENT_ROWS))
        return false;

    gt_fused fused = {.uniform_count = p->uniform_count, .update = update->update};
    for (int32_t i = 0; i < count; i++) {
        const gt_task *task = s->tasks[i];
        if (!suits_block(s, task, tile_rows))
            return false;
        if (task->kind == GT_TASK_LOAD)
            *(task->load.targets ? &fused.y_columns : &fused.x_columns) =
                task->load.labels ? 1 : task->load.columns;
    }
    int64_t floats = (int64_t)p->slot_count * tile_rows + p->uniform_count +
                     2 * (int64_t)gt_pieces(update->update.count, cluster);
    int64_t step_floats = (int64_t)tile_rows * (fused.x_columns + fused.y_columns);
    fused.group = (int)GT_MIN((room_in_floats(s) - floats) / GT_MAX(step_floats, 1), GT_LONGEST_GROUP);
    if (fused.group < 1)
        return false;
    gt_fusion fusion = describe_fusion(s, 0, count, tile_rows, cluster);
    launch_fusion(s, &fusion, &fused, cluster, floats + fused.group * step_floats);
    return true;
}

enum { WRITTEN_BEFORE = 1, TOUCHED = 2, WRITTEN = 4, TOUCHED_AFTER = 8 };

/* The runs of slots that have all the flags. Gives false if there are too many. */
static bool find_ranges(const uint8_t *flags, int32_t count, unsigned wanted, gt_ranges *ranges) {
    for (int32_t slot = 0; slot < count; slot++) {
        if ((flags[slot] & wanted) != wanted)
            continue;
        if (slot == 0 || (flags[slot - 1] & wanted) != wanted) {
            if (ranges->count == GT_FUSED_RANGES)
                return false;
            ranges->first[ranges->count++] = slot;
        }
        ranges->length[ranges->count - 1]++;
    }
    return true;
}

/* A slot that a span covers needlessly does no harm: it is fetched if anything wrote it before. */
static void find_traffic(gt_scheduler *s, int32_t first, int32_t end, gt_fused *fused) {
    int32_t slots = s->program->slot_count;
    uint8_t *flags = GT_TAKE(s->arena, uint8_t, slots);
    gt_spans spans = {0};
    for (int32_t i = s->first_row_task; i < s->task_count; i++, spans.count = 0) {
        gt_add_spans(s->arena, s->program, s->tasks[i], &spans);
        for (const gt_span *span = spans.at; span < spans.at + spans.count; span++) {
            unsigned flag = i >= end       ? TOUCHED_AFTER
                            : i >= first   ? TOUCHED | (span->writes ? WRITTEN : 0)
                            : span->writes ? WRITTEN_BEFORE
                                           : 0;
            for (int32_t slot = span->first; !span->uniform && slot < span->end; slot++)
                flags[slot] |= (uint8_t)flag;
        }
    }
    if (!find_ranges(flags, slots, WRITTEN_BEFORE | TOUCHED, &fused->imports) ||
        !find_ranges(flags, slots, WRITTEN | TOUCHED_AFTER, &fused->exports)) {
        fused->exports = (gt_ranges){1, {0}, {slots}};
        fused->imports = first > s->first_row_task ? fused->exports : (gt_ranges){0};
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

bool gt_try_tiles(gt_scheduler *s) {
    int32_t rows = s->run->usual_rows,
            tile_rows = gt_power_of_two(gt_pieces(rows, GT_MIN(s->limits->processors, GT_PARTIAL_SUMS)));
    /* Every block reads all the weights, so two rows halve that traffic at no cost in time. */
    tile_rows = tile_rows == 1 && rows > 32 && 2 * (int64_t)s->program->slot_count <= room_in_floats(s)
                    ? 2
                    : tile_rows;
    int64_t floats = (int64_t)s->program->slot_count * tile_rows;
    if (tile_rows > MOST_TILE_ROWS || floats > room_in_floats(s))
        return false;
    delay_targets(s, tile_rows);
    for (int32_t first = s->first_row_task, end; first < s->end_row_task; first = end) {
        for (end = first; end < s->end_row_task && suits_block(s, s->tasks[end], tile_rows);)
            end++;
        if (end - first < SHORTEST_RUN) {
            gt_launch_task(s, s->tasks[first]);
            end = first + 1;
            continue;
        }
        gt_fused fused = {0};
        find_traffic(s, first, end, &fused);
        gt_fusion fusion = describe_fusion(s, first, end, tile_rows, 0);
        launch_fusion(s, &fusion, &fused, gt_pieces(s->run->rows, tile_rows), floats);
    }
    return true;
}

/* Picks the schedule. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "backend/gpu/forms/dynamic_sums.h"
#include "backend/gpu/forms/listed_gemms.h"
#include "backend/gpu/forms/storage.h"
#include "backend/gpu/stitch/stitch.h"
#include "base/file.h"
#include "base/random.h"

enum { MOST_INTERPRETED_WORK = 1 << 22 }; /* operations; they take about as long as a few launches */

const gt_gpu_limits gt_typical_card = {.processors = 132,
                                       .shared_bytes = 227 << 10,
                                       .cluster = 8,
                                       .has_warps = true,
                                       .has_tensor_cores = true,
                                       .has_library = true};

static void take_stage(gt_scheduler *s, gt_stage stage) {
    const gt_program *p = s->program;
    bool rows_begun = false;
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + p->tasks.count; task++) {
        rows_begun |= !task->invariant;
        if (gt_stage_of(task, rows_begun) == stage)
            s->tasks[s->task_count++] = task;
    }
}

static void order_tasks(gt_scheduler *s) {
    s->tasks = GT_TAKE(s->arena, const gt_task *, s->program->tasks.count);
    take_stage(s, GT_BEFORE_ROWS);
    s->first_row_task = s->task_count;
    take_stage(s, GT_BY_ROW);
    s->end_row_task = s->task_count;
    take_stage(s, GT_AFTER_ROWS);
}

/* A fused kernel takes a second or so to compile, which only a long run pays back. It needs an activation for
 * each value. */
static gt_schedule_kind most_fused(const gt_scheduler *s) {
    if (s->program->purpose != GT_TRAIN || s->limits->shared_bytes == 0 ||
        s->program->allocations.count > 0 || s->dynamic)
        return GT_STEPS_SCHEDULE;
    if (s->program->schedule != GT_ANY_SCHEDULE)
        return s->program->schedule;
    return s->run->is_long ? GT_RESIDENT_SCHEDULE : GT_STEPS_SCHEDULE;
}

/* OpenCL's compilers are slow, so small maps are interpreted, except in a long run on a GPU. A program's maps
 * compile together, so nothing is gained by interpreting only some. */
static bool suits_interpreter(const gt_scheduler *s) {
    const gt_program *p = s->program;
    double work = 0;
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + p->tasks.count; task++)
        work += gt_is_map(task) ? gt_map_work(s, task) : 0;
    return s->run->is_temporary && work < MOST_INTERPRETED_WORK;
}

/* Gives how many tasks it has launched. */
static int32_t launch_next(gt_scheduler *s, int32_t first) {
    const int32_t stitched = gt_try_stitch(s, s->tasks[first]);
    if (stitched > 0)
        return stitched;
    if (first + 1 < s->end_row_task && !gt_stitch_of(s, s->tasks[first + 1]) &&
        gt_try_shared_spmm_with_map(s, s->tasks[first], s->tasks[first + 1]))
        return 2;
    return gt_launch_side_by_side(s, first);
}

static void launch_row_tasks(gt_scheduler *s) {
    bool tiled = s->schedule->kind != GT_STEPS_SCHEDULE && (gt_try_fused_mlp(s) || gt_try_tiles(s));
    s->schedule->kind = tiled ? GT_TILE_SCHEDULE : GT_STEPS_SCHEDULE;
    if (tiled)
        return;
    gt_plan_storage(s);
    gt_plan_stitches(s);
    for (int32_t i = s->first_row_task; i < s->end_row_task;)
        i += launch_next(s, i);
}

static gt_status make_schedule(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    gt_scheduler *s = context;
    gt_schedule *schedule = s->schedule;
    s->arena = arena;
    s->variants = gt_find_variants(arena, s->program);
    s->interprets_maps = suits_interpreter(s);
    order_tasks(s);
    gt_plan_dynamic_sums(s);
    schedule->kind = most_fused(s);
    if (schedule->kind != GT_RESIDENT_SCHEDULE || !gt_try_resident(s)) {
        for (int32_t i = 0; i < s->first_row_task; i++)
            gt_launch_task(s, s->tasks[i]);
        s->first_row_launch = schedule->launches.count;
        launch_row_tasks(s);
        gt_launch_packing(s, s->first_row_launch);
        gt_launch_rounding(s, s->first_row_launch);
        gt_launch_dynamic_sddmms(s);
        gt_launch_gradients(s);
        gt_launch_dynamic_layout(s);
    }
    int32_t packed = gt_reserve_workspace(s, s->packed.count),
            rounded = gt_reserve_workspace(s, s->rounded.count / 2),
            scratch = gt_reserve_workspace(s, s->scratch_floats);
    schedule->launch_tables_start = s->reserved_units * GT_WORKSPACE_UNIT;
    for (int32_t i = 0; i < schedule->launches.count; i++) {
        schedule->launches.at[i].spread.mask = gt_update_mask(s->program);
        schedule->launches.at[i].spread.packed = packed;
        schedule->launches.at[i].spread.rounded = rounded;
        schedule->launches.at[i].spread.scratch = scratch;
        schedule->launches.at[i].spread.launch_tables = (int32_t)s->reserved_units;
    }
    return GT_OK;
}

gt_status gt_schedule_new(const gt_program *program, const gt_run *run, const gt_gpu_limits *limits,
                          gt_schedule *out, gt_error *err) {
    gt_gpu_limits general = {limits->processors, .separates_gemms = limits->separates_gemms};
    memcpy(general.compiled_map_work, limits->compiled_map_work, sizeof general.compiled_map_work);
    if (program->dtype == GT_FLOAT64) /* every fast form is for float32 */
        limits = &general;
    gt_program own = *program;
    own.has_moving_edges = run->edges.memory != NULL;
    gt_scheduler s = {.program = &own,
                      .run = run,
                      .limits = limits,
                      .schedule = out,
                      .map_module = GT_STATIC_MODULE,
                      .bf16_parameters = -1};
    s.clips = run->steps[0].update.clip_norm > 0;
    s.tunes = limits->has_warps && (run->is_long || program->schedule != GT_ANY_SCHEDULE);
    return gt_arena_run(&out->arena, make_schedule, &s, err);
}

gt_status gt_write_kernel_texts(const char *folder, const gt_program *program, const gt_run *run,
                                gt_error *err) {
    gt_schedule schedule = {0};
    gt_status status = gt_schedule_new(program, run, &gt_typical_card, &schedule, err);
    for (int32_t i = 0; status == GT_OK && i < schedule.modules.count; i++) {
        const char *text = schedule.modules.at[i];
        char path[4096];
        snprintf(path, sizeof path, "%s/%016" PRIx64 ".cu", folder, gt_hash_bytes(0, text, strlen(text)));
        if (access(path, F_OK) != 0)
            status = gt_write_file(path, text, strlen(text), err);
    }
    gt_arena_free(&schedule.arena);
    return status;
}

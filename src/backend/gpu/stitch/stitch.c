/* Cuts the row tasks into stitches, and launches those. */
#include "backend/gpu/stitch/stitch.h"

/* Leaves the dataflow with the longest stitch that starts at these tasks. */
static void follow_longest(gt_dataflow *flow, gt_stitched_task *tasks, int32_t vector) {
    int32_t count = 0;
    while (count < GT_MOST_STITCHED && tasks[count].ports)
        count++;
    gt_reset_dataflow(flow, tasks);
    while (count > 1 && flow->task_count < count)
        if (!gt_follow_task(flow) || !gt_is_balanced(flow, vector)) {
            count = flow->task_count - 1;
            gt_reset_dataflow(flow, tasks);
        }
}

/* Gives NULL if no two neighbours can be stitched. */
static gt_stitched_task *describe_tasks(gt_scheduler *s, int32_t *most_items) {
    gt_stitched_task *tasks = GT_TAKE(s->arena, gt_stitched_task, s->task_count + 1);
    bool any = false;
    for (int32_t i = s->first_row_task; i < s->end_row_task; i++)
        if (gt_describe_for_stitch(s, s->tasks[i], &tasks[i])) {
            any |= i > 0 && tasks[i - 1].ports;
            *most_items = GT_MAX(*most_items, tasks[i].items);
        }
    return any ? tasks : NULL;
}

static void cut_into_stitches(gt_scheduler *s, gt_stitched_task *tasks, int32_t vector) {
    const gt_program *program = s->program;
    gt_dataflow flow = {s, .held = GT_TAKE(s->arena, int32_t, program->activation_count)};
    bool *has_stage = GT_TAKE(s->arena, bool, GT_STITCHED_MAP + s->variants.count), any = false;
    s->stitches = GT_TAKE(s->arena, gt_planned_stitch *, program->tasks.count);
    for (int32_t first = s->first_row_task; first < s->end_row_task; first += GT_MAX(flow.task_count, 1)) {
        follow_longest(&flow, tasks + first, vector);
        if (flow.task_count == 0 || !gt_is_worth_stitching(&flow))
            continue;
        gt_planned_stitch *stitch = GT_TAKE(s->arena, gt_planned_stitch, 1);
        *stitch = gt_share_out(&flow, vector);
        for (int32_t i = first; i < first + flow.task_count; i++) {
            s->stitches[s->tasks[i] - program->tasks.at] = stitch;
            any = has_stage[tasks[i].stage.kind] = true;
        }
    }
    gt_reset_dataflow(&flow, NULL);
    void *lists[] = {flow.held, flow.values.at, flow.parents.at, flow.works.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(s->arena, lists[i]);
    if (any)
        s->stitch_module =
            gt_add_module(s, gt_stitched_kernel(s->arena, program, &s->variants, has_stage, vector));
}

/* Records cannot follow a dynamic layer's tables, and what a trace computes is read afterwards. A last,
 * smaller batch is not worth a kernel of its own. */
void gt_plan_stitches(gt_scheduler *s) {
    if (!s->tunes || s->program->purpose != GT_TRAIN || s->program->dynamic.count > 0 ||
        gt_shared_room(s) <= 0 || s->run->rows > INT32_MAX / (int32_t)sizeof(float))
        return;
    int32_t most_items = 0;
    gt_stitched_task *tasks = describe_tasks(s, &most_items);
    const int32_t vector = gt_vector_for(s->run->usual_rows, most_items);
    if (!tasks || s->run->rows % vector != 0)
        return;
    gt_find_lives(s, tasks);
    cut_into_stitches(s, tasks, vector);
    for (int32_t i = 0; i < s->task_count; i++)
        gt_arena_drop(s->arena, tasks[i].lives);
}

int32_t gt_try_stitch(gt_scheduler *s, const gt_task *first) {
    const gt_planned_stitch *stitch = gt_stitch_of(s, first);
    if (!stitch)
        return 0;
    gt_launch *launch =
        gt_add_launch(s, "gt_stitched_kernel", stitch->blocks, &stitch->argument, sizeof stitch->argument);
    launch->module = s->stitch_module;
    launch->threads = stitch->threads;
    launch->cluster = stitch->cluster;
    launch->shared_bytes = stitch->shared_bytes;
    launch->spread = stitch->spread;
    return stitch->task_count;
}

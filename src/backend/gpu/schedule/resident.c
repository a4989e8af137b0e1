/* The resident schedule: one launch runs many steps, with all of the parameters in shared memory. */
#include "backend/gpu/schedule/fusion.h"

enum {
    MOST_RESIDENT_ROWS = 8, /* a block; past this, more blocks of the tile schedule win */
    SHORTEST_GROUP = 4,     /* steps whose data must still fit beside the tables */
    ONE_BLOCK_WORK = 8192   /* a whole step so small that a cluster's barriers would cost more */
};

/* The shared memory that is left beside the launch tables. */
static int64_t room_in_floats(const gt_scheduler *s) {
    size_t launch_tables = (size_t)(s->task_count + 1) *
                               (sizeof(gt_tabled_task) + GT_FUSED_THREADS / GT_WARP * sizeof(uint16_t)) +
                           (size_t)s->program->operands.count * sizeof(gt_map_operand);
    bool tabled = gt_uses_task_table(s);
    return (gt_shared_room(s) - (tabled ? (int64_t)launch_tables : 0)) / (int64_t)sizeof(float);
}

bool gt_try_resident(gt_scheduler *s) {
    const gt_program *p = s->program;
    const gt_task *update = s->tasks[s->task_count - 1];
    if (update->kind != GT_TASK_UPDATE)
        return false;
    int32_t rows = s->run->usual_rows, count = s->task_count - 2;
    int64_t work = 0;
    for (int32_t i = 0; i < count; i++)
        work += gt_block_work(s->program, s->tasks[i], rows);
    bool alone = work <= ONE_BLOCK_WORK && rows <= GT_MOST_TILE_ROWS;
    int32_t cluster = alone ? 1 : s->limits->cluster, tile_rows = gt_power_of_two(gt_pieces(rows, cluster));
    if (tile_rows > (alone || p->schedule != GT_ANY_SCHEDULE ? GT_MOST_TILE_ROWS : MOST_RESIDENT_ROWS))
        return false;

    gt_fused fused = {.invariant_count = p->invariant_count, .update = update->update};
    for (int32_t i = 0; i < count; i++) {
        const gt_task *task = s->tasks[i];
        if (!gt_block_can_run(task) || !gt_is_block_work(s, gt_block_work(s->program, task, tile_rows)))
            return false;
        if (task->kind == GT_TASK_LOAD)
            *(task->load.targets ? &fused.y_columns : &fused.x_columns) = gt_data_columns(&task->load);
    }
    int64_t floats = (int64_t)p->activation_count * tile_rows + p->invariant_count +
                     2 * (int64_t)gt_pieces(update->update.count, cluster);
    int64_t step_floats = (int64_t)tile_rows * (fused.x_columns + fused.y_columns);
    int64_t room = room_in_floats(s) - floats, tables = gt_table_words_to_copy(s, true);
    if (room - tables >= SHORTEST_GROUP * step_floats)
        room -= tables;
    fused.group = (int)GT_MIN(room / GT_MAX(step_floats, 1), GT_LONGEST_GROUP);
    if (fused.group < 1)
        return false;
    gt_fusion fusion = gt_describe_fusion(s, 0, count, tile_rows, cluster);
    gt_launch_fusion(s, &fusion, (gt_pipeline){0}, &fused, cluster, floats + fused.group * step_floats);
    return true;
}

/* Between the rows and the batch: broadcasts of batch-invariant values, and sums over the rows. */
#include "compile/lift/lifter.h"

int32_t gt_write_broadcast(gt_lifter *l, const gt_ints *offsets) {
    gt_rows rows = {0};
    for (int32_t i = 0; i < offsets->count; i++)
        gt_begin_row(&l->writer, &rows, GT_NONE, offsets->at[i]);
    return gt_write_rows(&l->writer, &rows);
}

void gt_find_offsets(gt_lifter *l, int32_t *nodes, int32_t count, bool invariant) {
    gt_rows broadcast = {0};
    for (int32_t i = 0; i < count; i++)
        if (!invariant && !gt_node_varies(l, nodes[i]))
            gt_begin_row(&l->writer, &broadcast, GT_NONE, gt_value_offset(l, nodes[i]));
    for (int32_t i = 0, next = gt_write_rows(&l->writer, &broadcast); i < count; i++)
        nodes[i] = !invariant && !gt_node_varies(l, nodes[i]) ? next++ : gt_value_offset(l, nodes[i]);
}

void gt_write_batch_sums(gt_lifter *l, const gt_node *sums, int32_t count) {
    const gt_writer *w = &l->writer;
    int32_t *in = GT_TAKE(l->arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        in[i] = gt_operand(l->graph, sums[i], 0);
    gt_find_offsets(l, in, count, false);
    gt_batch_sum task = {count,
                         gt_write_index(w, in, count),
                         gt_reserve_values(w, true, count),
                         {gt_consecutive(gt_reserve_values(w, false, count)), GT_OVERWRITE}};
    gt_write_task(w, (gt_task){GT_TASK_BATCH_SUM, .batch_sum = task});
    for (int32_t i = 0; i < count; i++)
        gt_set_offset(l, sums[i], task.out.at.base + i);
    GT_PUSH(l->arena, w->program->steps, (gt_plan_step){GT_STEP_BATCH_SUM, count, .lanes = count});
    w->program->has_batch_sums = true;
    gt_arena_drop(l->arena, in);
}

/* Launches maps, sums and updates that are large enough to be bound by memory. */
#include "device/gpu/storage.h"

enum { LEAST_VALUES = 1 << 17, LEAST_ROWS = 32, FEW_ENTRIES = 4, WARPS_A_PROCESSOR = 16 };

static int32_t tasks_module(gt_scheduler *s) {
    return GT_MODULE(s, "bfloat16.cu", "long_tasks.cu");
}

bool gt_is_long_map(const gt_scheduler *s, const gt_task *task) {
    int32_t rows = s->run->rows;
    return gt_is_map(task) && s->tunes && !task->uniform && rows % 8 == 0 && rows >= LEAST_ROWS &&
           (int64_t)task->map.lanes * rows >= LEAST_VALUES &&
           gt_operand_count(s->program, task) <= GT_LONG_MAP_LEAVES;
}

void gt_launch_long_map(gt_scheduler *s, const gt_task *task) {
    int32_t width = gt_power_of_two(GT_MIN(s->run->rows / 8, GT_WARP)), lanes = task->map.lanes;
    gt_long_map map = {task->map, __builtin_ctz((unsigned)width), gt_pieces(s->run->rows, 8 * (int64_t)width),
                       -1, .out = gt_storage_of(s, (gt_index){task->map.out, 1, -1})};
    gt_matmul sums = {1, lanes, .c = {GT_IN_U, -1, lanes, 1}, .bias = -1, .parts = map.parts};
    for (int32_t i = 0; i < gt_operand_count(s->program, task); i++) {
        gt_operand_places places = map.operands[i].places = s->program->operands.at[task->map.operands + i];
        map.operands[i].from = gt_storage_of(s, places.at);
        map.operands[i].to = gt_storage_of(s, places.destination.at);
        if (places.destination.mode != GT_SKIP && gt_row_sums_of(s, task, places.destination.at) >= 0) {
            map.summed_leaf = i;
            sums.c.first = gt_row_sums_of(s, task, places.destination.at);
        }
    }
    int32_t module = GT_MODULE_WITH_MAP(s, task, "bfloat16.cu", "long_map.cu");
    gt_add_launch(s, "gt_long_map_kernel", gt_pieces((int64_t)lanes * map.parts, GT_BLOCK / width), &map,
                  sizeof map)
        ->module = module;
    if (map.summed_leaf >= 0)
        gt_launch_adding_parts(s, &sums);
}

bool gt_try_long_sum(gt_scheduler *s, const gt_task *task) {
    int32_t rows = s->run->rows, entries = gt_at(s->program, task->sum.start, task->sum.count);
    if (!s->tunes || task->uniform || rows % 4 != 0 || rows < 2 * LEAST_ROWS ||
        (int64_t)entries * rows < LEAST_VALUES / 8)
        return false;
    int32_t length = entries / task->sum.count;
    bool copies = length <= FEW_ENTRIES;
    gt_long_sum sum = {task->sum, gt_pieces(rows, 4 * (int64_t)GT_WARP * (copies ? GT_COPIED_RUNS : 1)), 1};
    int64_t jobs = (int64_t)task->sum.count * sum.parts;
    while (sum.ways < GT_BLOCK / GT_WARP && length >= 2 * FEW_ENTRIES * sum.ways &&
           jobs * sum.ways < (int64_t)WARPS_A_PROCESSOR * s->limits->processors)
        sum.ways *= 2;
    int32_t module = tasks_module(s);
    gt_add_launch(s, copies ? "gt_long_copy_kernel" : "gt_long_sum_kernel",
                  gt_pieces(jobs * sum.ways, GT_BLOCK / GT_WARP), &sum, sizeof sum)
        ->module = module;
    return true;
}

bool gt_is_long_update(const gt_scheduler *s, const gt_task *task) {
    const gt_update_task *update = &task->update;
    return s->tunes && update->count >= LEAST_VALUES && gt_is_run(update->slots) &&
           (update->slots.base | update->gradient_offset) % 4 == 0;
}

void gt_launch_long_update(gt_scheduler *s, const gt_task *task) {
    const gt_update_task *u = &task->update;
    gt_long_update update = {u->slots.base, u->slots.base + u->count, u->gradient_offset,
                             s->narrowed_parameters};
    int32_t module = tasks_module(s);
    gt_add_launch(s, "gt_long_update_kernel", gt_pieces(u->count, 4 * (int64_t)GT_BLOCK), &update,
                  sizeof update)
        ->module = module;
}

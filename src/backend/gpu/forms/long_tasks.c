/* Launches maps, sums and updates that are large enough to be bound by memory. */
#include "backend/gpu/forms/storage.h"

enum { FEW_ENTRIES = 4, WARPS_A_PROCESSOR = 16, LONG_NARROW_TERMS = 1 << 22 };

static int32_t tasks_module(gt_scheduler *s) {
    return GT_MODULE(s, "portable/update.cu", "cuda/bfloat16.cu", "cuda/elementwise/long_tasks.cu");
}

void gt_launch_long_map(gt_scheduler *s, const gt_task *task) {
    int32_t width = gt_power_of_two(GT_MIN(s->run->rows / 8, GT_WARP)), lanes = task->map.lanes;
    gt_long_map map = {task->map, __builtin_ctz((unsigned)width), gt_pieces(s->run->rows, 8 * (int64_t)width),
                       -1, .out = gt_storage_of(s, task, (gt_index){task->map.out, 1, -1})};
    gt_matmul sums = {1, lanes, .c = {GT_IN_PARAMETERS, -1, lanes, 1}, .bias = -1, .parts = map.parts};
    for (int32_t i = 0; i < gt_operand_count(s->program, task); i++) {
        gt_map_operand offsets = map.operands[i].offsets = s->program->operands.at[task->map.operands + i];
        map.operands[i].from = gt_storage_of(s, task, offsets.at);
        map.operands[i].to = gt_storage_of(s, task, offsets.destination.at);
        if (offsets.destination.mode != GT_SKIP && gt_row_sums_of(s, task, offsets.destination.at) >= 0) {
            map.summed_leaf = i;
            sums.c.first = gt_row_sums_of(s, task, offsets.destination.at);
        }
    }
    int32_t module = GT_MODULE_WITH_MAP(s, task, "cuda/bfloat16.cu", "cuda/elementwise/long_map.cu");
    gt_add_launch(s, "gt_long_map_kernel", gt_pieces((int64_t)lanes * map.parts, GT_BLOCK / width), &map,
                  sizeof map)
        ->module = module;
    if (map.summed_leaf >= 0)
        gt_launch_adding_parts(s, &sums);
}

/* The logarithm of the threads that share a result's rows, four to each. */
static int32_t width_bits_for(const gt_scheduler *s, int32_t least) {
    return __builtin_ctz((unsigned)gt_power_of_two(GT_MAX(GT_MIN(s->run->rows / 4, GT_WARP), least)));
}

bool gt_try_long_spmm(gt_scheduler *s, const gt_task *task) {
    const int32_t rows = s->run->rows, entries = gt_at(s->program, task->spmm.start, task->spmm.count),
                  length = entries / task->spmm.count;
    const bool copies = length <= FEW_ENTRIES, is_narrow = rows < 2 * GT_LONG_ROWS;
    if (!s->tunes || task->invariant || rows % 4 != 0 || (is_narrow && copies) ||
        (int64_t)entries * rows < (is_narrow ? LONG_NARROW_TERMS : GT_LONG_VALUES / 8))
        return false;
    const int32_t width_bits = is_narrow ? width_bits_for(s, 1) : __builtin_ctz(GT_WARP),
                  width = 1 << width_bits;
    gt_long_spmm spmm = {task->spmm, gt_pieces(rows, 4 * (int64_t)width * (copies ? GT_COPIED_RUNS : 1)), 1,
                         width_bits};
    int64_t jobs = (int64_t)task->spmm.count * spmm.parts;
    while (spmm.ways < GT_BLOCK / GT_WARP && length >= 2 * FEW_ENTRIES * spmm.ways &&
           jobs * spmm.ways * width < (int64_t)WARPS_A_PROCESSOR * GT_WARP * s->limits->processors)
        spmm.ways *= 2;
    int32_t module = tasks_module(s);
    gt_add_launch(s, copies ? "gt_long_copy_kernel" : "gt_long_spmm_kernel",
                  gt_pieces(jobs * spmm.ways, GT_BLOCK / width), &spmm, sizeof spmm)
        ->module = module;
    return true;
}

bool gt_is_long_sddmm(const gt_scheduler *s, const gt_task *task) {
    return s->tunes && task->kind == GT_TASK_SDDMM && gt_has_single_entries(&task->spmm) &&
           s->run->rows % 4 == 0 && task->spmm.count >= GT_LONG_VALUES;
}

void gt_launch_long_sddmm(gt_scheduler *s, const gt_task *task) {
    const gt_long_spmm sddmm = {task->spmm, 1, 1, width_bits_for(s, GT_SHORT_SDDMM_TOGETHER)};
    const int32_t module = tasks_module(s);
    gt_add_launch(
        s, "gt_long_sddmm_kernel",
        gt_pieces(task->spmm.count, GT_SHORT_SDDMM_TOGETHER * (int64_t)GT_BLOCK >> sddmm.width_bits), &sddmm,
        sizeof sddmm)
        ->module = module;
}

bool gt_is_long_update(const gt_scheduler *s, const gt_task *task) {
    const gt_update_task *update = &task->update;
    return s->tunes && update->count >= GT_LONG_VALUES && gt_is_run(update->offsets) &&
           (update->offsets.base | update->gradient_offset) % 4 == 0;
}

void gt_launch_long_update(gt_scheduler *s, const gt_task *task) {
    const gt_update_task *u = &task->update;
    gt_long_update update = {u->offsets.base, u->offsets.base + u->count, u->gradient_offset,
                             s->bf16_parameters};
    int32_t module = tasks_module(s);
    gt_add_launch(s, "gt_long_update_kernel", gt_pieces(u->count, 4 * (int64_t)GT_BLOCK), &update,
                  sizeof update)
        ->module = module;
}

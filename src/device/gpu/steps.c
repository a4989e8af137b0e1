/* The steps schedule: a launch for each task. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "device/gpu/storage.h"

enum {
    BLOCKS_A_PROCESSOR = 64, /* past this, threads loop */
    LOADS_A_PROCESSOR = 8,   /* and past this, blocks */
    WIDE_LEVEL = 8192,       /* values that are worth a launch of their own */
    LOSS_ROWS = 2048         /* for each block */
};

static int32_t rows_of(const gt_scheduler *s, const gt_task *task) {
    return task->uniform ? 1 : s->run->rows;
}

gt_launch *gt_spread_over(gt_scheduler *s, const gt_task *task, gt_launch *launch, int32_t items,
                          int32_t widest) {
    int32_t rows = rows_of(s, task), width = gt_power_of_two(GT_MIN(rows, widest)),
            most = s->limits->processors * BLOCKS_A_PROCESSOR;
    int32_t item_blocks = GT_MIN(gt_pieces(items, GT_BLOCK / width), most);
    launch->spread = (gt_spread){0, rows, task->uniform, __builtin_ctz((unsigned)width),
                                 .row_blocks = GT_MIN(gt_pieces(rows, width), most / item_blocks)};
    launch->blocks = item_blocks * launch->spread.row_blocks;
    return launch;
}

static gt_launch *launch_over(gt_scheduler *s, const gt_task *task, const char *name, int32_t items,
                              size_t bytes) {
    return gt_spread_over(s, task, gt_add_launch(s, name, 0, &task->load, bytes), items, GT_BLOCK);
}

static bool launch_listed_map(gt_scheduler *s, const gt_task *task) {
    _Static_assert((int)GT_LONGEST_LISTED_MAP >= (int)GT_MAX_EXPRESSION, "every map can be listed");
    gt_listed_map listed = {task->map, .adjoint = task->kind == GT_TASK_MAP_ADJOINT};
    const int32_t *code = gt_interned(&s->program->expressions, task->map.expression, &listed.length);
    double work = (double)task->map.lanes * (task->uniform ? 1 : s->run->usual_rows) * listed.length;
    if (work >= s->limits->compiled_map_work[s->run->is_long])
        return false;
    size_t bytes = (size_t)gt_operand_count(s->program, task) * sizeof(gt_operand_places);
    memcpy(listed.code, code, (size_t)listed.length * sizeof *code);
    memcpy(listed.operands, s->program->operands.at + task->map.operands, bytes);
    bytes += offsetof(gt_listed_map, operands);
    gt_spread_over(s, task, gt_add_launch(s, "gt_listed_map_kernel", 0, &listed, bytes), task->map.lanes,
                   GT_BLOCK);
    return true;
}

static void launch_map(gt_scheduler *s, const gt_task *task) {
    if (gt_is_long_map(s, task)) {
        gt_launch_long_map(s, task);
        return;
    }
    if (launch_listed_map(s, task))
        return;
    if (s->map_module == GT_STATIC_MODULE)
        s->map_module = gt_add_module(s, gt_map_kernels(s->arena, s->program, &s->variants));
    struct {
        gt_map_task map;
        gt_operand_places operands[GT_MAX_EXPRESSION];
    } argument = {.map = task->map};
    size_t bytes = (size_t)gt_operand_count(s->program, task) * sizeof(gt_operand_places);
    memcpy(argument.operands, s->program->operands.at + task->map.operands, bytes);
    char name[sizeof((gt_launch *)0)->name];
    snprintf(name, sizeof name, "gt_map_%016" PRIx64 "_kernel", gt_variant_hash(s->program, task));
    gt_spread_over(s, task, gt_add_launch(s, name, 0, &argument, sizeof argument.map + bytes),
                   task->map.lanes, GT_BLOCK)
        ->module = s->map_module;
}

/* A wide level has the whole grid. A run of narrow ones shares a launch whose blocks own rows. */
static void launch_nodes(gt_scheduler *s, const gt_task *task) {
    const int32_t *starts = s->program->tables.at + task->nodes.levels;
    int64_t wide = GT_MAX(WIDE_LEVEL / GT_MIN(rows_of(s, task), 32), GT_BLOCK);
    const char *name = task->kind == GT_TASK_NODES ? "gt_nodes_kernel" : "gt_nodes_adjoint_kernel";
    for (gt_levels levels = {task->nodes, 0, 0}; levels.end_level < task->nodes.level_count;
         levels.first_level = levels.end_level) {
        int32_t items = starts[levels.first_level + 1] - starts[levels.first_level];
        levels.end_level++;
        while (items < wide && levels.end_level < task->nodes.level_count &&
               starts[levels.end_level + 1] - starts[levels.end_level] < wide)
            levels.end_level++;
        gt_spread_over(s, task, gt_add_launch(s, name, 0, &levels, sizeof levels), items < wide ? 1 : items,
                       items < wide ? 32 : GT_BLOCK);
    }
}

static void launch_sum(gt_scheduler *s, const gt_task *task) {
    const gt_sum *sum = &task->sum;
    if (task->uniform && gt_has_single_entries(sum) && gt_index_is_none(sum->factor) &&
        gt_index_is_none(sum->bias))
        gt_add_launch(s, "gt_copy_kernel", gt_pieces(sum->count, (int64_t)GT_BLOCK * GT_UPDATES_IN_FLIGHT),
                      sum, sizeof *sum);
    else if (!gt_try_staged_sum(s, task) && !gt_try_long_sum(s, task))
        launch_over(s, task, "gt_sum_kernel", sum->count, sizeof *sum);
}

static void launch_update(gt_scheduler *s, const gt_task *task) {
    if (gt_is_long_update(s, task))
        gt_launch_long_update(s, task);
    else
        gt_add_launch(s, "gt_update_kernel",
                      gt_pieces(task->update.count, (int64_t)GT_BLOCK * GT_UPDATES_IN_FLIGHT), &task->update,
                      sizeof task->update);
}

void gt_launch_task(gt_scheduler *s, const gt_task *task) {
    int32_t rows = s->run->rows;
    switch (task->kind) {
    case GT_TASK_LOAD: {
        if (gt_try_gathering(s, task))
            break;
        int32_t row_blocks = gt_pieces(rows, GT_LOAD_ROWS),
                blocks =
                    row_blocks * GT_MIN(gt_pieces(task->load.columns, GT_LOAD_COLUMNS),
                                        GT_MAX(LOADS_A_PROCESSOR * s->limits->processors / row_blocks, 1));
        gt_add_launch(s, "gt_load_kernel", blocks, &task->load, sizeof task->load)->spread.row_blocks =
            row_blocks;
        break;
    }
    case GT_TASK_STORE:
        launch_over(s, task, "gt_store_kernel", task->store.columns, sizeof task->store);
        break;
    case GT_TASK_PRODUCT:
    case GT_TASK_OUTER: gt_launch_product(s, task); break;
    case GT_TASK_SUM: launch_sum(s, task); break;
    case GT_TASK_EXTREME:
        launch_over(s, task, "gt_extreme_kernel", task->extreme.count, sizeof task->extreme);
        break;
    case GT_TASK_EXTREME_ADJOINT:
        launch_over(s, task, "gt_extreme_adjoint_kernel", task->extreme.count, sizeof task->extreme);
        break;
    case GT_TASK_MAP:
    case GT_TASK_MAP_ADJOINT: launch_map(s, task); break;
    case GT_TASK_NODES:
    case GT_TASK_NODES_ADJOINT: launch_nodes(s, task); break;
    case GT_TASK_LOSS: {
        int32_t blocks = GT_MIN(gt_pieces(rows, LOSS_ROWS), GT_PARTIAL_SUMS);
        gt_add_launch(s, "gt_loss_kernel", blocks, &task->loss, sizeof task->loss)->spread =
            (gt_spread){0, rows, false, __builtin_ctz(GT_BLOCK), .row_blocks = blocks};
        break;
    }
    case GT_TASK_NORM:
        if (s->clips)
            gt_add_launch(s, "gt_norm_kernel", GT_PARTIAL_SUMS, &task->update, sizeof task->update);
        break;
    case GT_TASK_UPDATE: launch_update(s, task); break;
    default: break; /* dots go through gradients.c */
    }
}

/* The steps schedule: a launch for each task. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "device/gpu/scheduler.h"

enum {
    BLOCKS_A_PROCESSOR = 64, /* past this, threads loop */
    WIDE_LEVEL = 8192,       /* values that are worth a launch of their own */
    LOSS_ROWS = 2048,        /* for each block */
    DEEP = 2048              /* a product with few results splits a depth like this */
};
/* Multiply-adds from which the library's products win, its loading time included. */
static const double LIBRARY_WORK = 4e8, LIBRARY_WORK_ROUNDED = 3e7;

static int32_t rows_of(const gt_scheduler *s, const gt_task *task) {
    return task->uniform ? 1 : s->run->rows;
}

static gt_launch *spread_over(gt_scheduler *s, const gt_task *task, gt_launch *launch, int32_t items,
                              int32_t widest) {
    int32_t rows = rows_of(s, task), width = gt_power_of_two(GT_MIN(rows, widest)),
            most = s->limits->processors * BLOCKS_A_PROCESSOR;
    int32_t item_blocks = GT_MIN(gt_pieces(items, GT_BLOCK / width), most);
    launch->spread = (gt_spread){0, rows, task->uniform, __builtin_ctz((unsigned)width),
                                 GT_MIN(gt_pieces(rows, width), most / item_blocks)};
    launch->blocks = item_blocks * launch->spread.row_blocks;
    return launch;
}

static gt_launch *launch_over(gt_scheduler *s, const gt_task *task, const char *name, int32_t items,
                              size_t bytes) {
    return spread_over(s, task, gt_add_launch(s, name, 0, &task->load, bytes), items, GT_BLOCK);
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
    spread_over(s, task, gt_add_launch(s, "gt_listed_map_kernel", 0, &listed, bytes), task->map.lanes,
                GT_BLOCK);
    return true;
}

static void launch_map(gt_scheduler *s, const gt_task *task) {
    if (launch_listed_map(s, task))
        return;
    if (s->map_module == GT_STATIC_MODULE) {
        const char *text = gt_map_kernels(s->arena, s->program, &s->variants);
        s->map_module = s->schedule->modules.count;
        GT_PUSH(s->arena, s->schedule->modules, text);
    }
    struct {
        gt_map_task map;
        gt_operand_places operands[GT_MAX_EXPRESSION];
    } argument = {.map = task->map};
    size_t bytes = (size_t)gt_operand_count(s->program, task) * sizeof(gt_operand_places);
    memcpy(argument.operands, s->program->operands.at + task->map.operands, bytes);
    char name[sizeof((gt_launch *)0)->name];
    snprintf(name, sizeof name, "gt_map_%016" PRIx64 "_kernel", gt_variant_hash(s->program, task));
    spread_over(s, task, gt_add_launch(s, name, 0, &argument, sizeof argument.map + bytes), task->map.lanes,
                GT_BLOCK)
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
        spread_over(s, task, gt_add_launch(s, name, 0, &levels, sizeof levels), items < wide ? 1 : items,
                    items < wide ? 32 : GT_BLOCK);
    }
}

static void choose_tiling(const gt_scheduler *s, gt_matmul *mm) {
    int32_t processors = s->limits->processors, shortest = GT_MIN(mm->m, mm->n);
    double least = s->program->precision == GT_F32 ? LIBRARY_WORK : LIBRARY_WORK_ROUNDED;
    mm->parts = 1;
    if (s->limits->has_library && (double)mm->m * mm->n * mm->depth >= least && shortest >= 32 &&
        mm->depth >= 32)
        return;
    mm->tile = shortest > 32 ? 64 : shortest > 16 ? 32 : 16;
    if (mm->depth >= DEEP && gt_matmul_blocks(mm) < processors)
        mm->parts = GT_MIN(gt_pieces(2 * processors, gt_matmul_blocks(mm)), mm->depth / 512);
    while (mm->tile > 16 && gt_matmul_blocks(mm) < processors * 3 / 4)
        mm->tile /= 2;
    /* A small tile splits the depth among its threads, which needs some depth. */
    while (mm->tile < 64 && mm->depth * mm->tile <= 512 && gt_matmul_blocks(mm) >= 4 * processors)
        mm->tile *= 2;
}

int32_t gt_matmul_blocks(const gt_matmul *mm) {
    return gt_pieces(mm->m, mm->tile) * gt_pieces(mm->n, mm->tile) * mm->parts;
}

gt_matmul gt_matmul_of(const gt_scheduler *s, const gt_task *task) {
    const gt_product *p = &task->product;
    int32_t columns = p->positions * s->run->rows;
    gt_matrix in = {false, p->in, columns, 1}, out = {false, p->out, columns, 1};
    gt_matmul mm = {.bias = p->bias, .accumulate = p->accumulate};
    if (task->kind == GT_TASK_PRODUCT) {
        mm.m = p->units, mm.n = columns, mm.depth = p->sources;
        mm.a = (gt_matrix){true, p->weights, p->unit_stride, p->source_stride};
        mm.b = (gt_matrix){false, p->in, 1, columns};
        mm.c = out;
    } else {
        bool by_source = gt_weights_run_by_source(p);
        mm.m = by_source ? p->units : p->sources, mm.n = by_source ? p->sources : p->units,
        mm.depth = columns;
        mm.a = by_source ? out : in;
        mm.b = by_source ? in : out;
        mm.c = (gt_matrix){true, p->weights, by_source ? p->unit_stride : p->source_stride, 1};
    }
    choose_tiling(s, &mm);
    if (task->kind == GT_TASK_OUTER && mm.parts == 1) /* the most that a gradient group takes */
        mm.tile = GT_MIN(mm.tile, 32);
    return mm;
}

void gt_launch_matmul(gt_scheduler *s, gt_matmul mm) {
    if (mm.tile == 0) {
        gt_add_launch(s, "library", 0, &mm, sizeof mm)->module = GT_LIBRARY;
        return;
    }
    gt_add_launch(s,
                  mm.tile == 16   ? "gt_matmul_kernel_16"
                  : mm.tile == 32 ? "gt_matmul_kernel_32"
                                  : "gt_matmul_kernel_64",
                  gt_matmul_blocks(&mm), &mm, sizeof mm);
    if (mm.parts > 1) {
        s->parts_floats = GT_MAX(s->parts_floats, (int64_t)mm.parts * mm.m * mm.n);
        gt_add_launch(s, "gt_add_parts_kernel", gt_pieces((int64_t)mm.m * mm.n, GT_BLOCK / 32), &mm,
                      sizeof mm);
    }
}

/* The library adds a bias only along the other dimension, so the result starts as the bias. */
static void launch_product(gt_scheduler *s, const gt_task *task) {
    gt_matmul mm = gt_matmul_of(s, task);
    if (mm.tile == 0 && mm.bias >= 0) {
        gt_launch *launch = gt_add_launch(s, "gt_bias_kernel", 0, &mm, sizeof mm);
        spread_over(s, task, launch, mm.m, GT_BLOCK);
        mm.bias = -1;
        mm.accumulate = true;
    }
    gt_launch_matmul(s, mm);
}

void gt_launch_task(gt_scheduler *s, const gt_task *task) {
    int32_t rows = s->run->rows;
    switch (task->kind) {
    case GT_TASK_LOAD: {
        int32_t row_blocks = gt_pieces(rows, GT_LOAD_ROWS),
                blocks = row_blocks * gt_pieces(task->load.columns, GT_LOAD_COLUMNS);
        gt_add_launch(s, "gt_load_kernel", blocks, &task->load, sizeof task->load)->spread.row_blocks =
            row_blocks;
        break;
    }
    case GT_TASK_STORE:
        launch_over(s, task, "gt_store_kernel", task->store.columns, sizeof task->store);
        break;
    case GT_TASK_PRODUCT: launch_product(s, task); break;
    case GT_TASK_SUM: launch_over(s, task, "gt_sum_kernel", task->sum.count, sizeof task->sum); break;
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
            (gt_spread){0, rows, false, __builtin_ctz(GT_BLOCK), blocks};
        break;
    }
    case GT_TASK_NORM:
        if (s->clips)
            gt_add_launch(s, "gt_norm_kernel", GT_PARTIAL_SUMS, &task->update, sizeof task->update);
        break;
    case GT_TASK_UPDATE:
        gt_add_launch(s, "gt_update_kernel", gt_pieces(task->update.count, GT_BLOCK * GT_UPDATES_IN_FLIGHT),
                      &task->update, sizeof task->update);
        break;
    default: break; /* outer products and dots go through gradients.c */
    }
}

/* Launches one task by itself. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "backend/gpu/forms/listed_gemms.h"
#include "backend/gpu/forms/storage.h"

enum {
    LOADS_A_PROCESSOR = 8,     /* past this, blocks loop */
    THREADS_A_PROCESSOR = 512, /* that hide the latency of memory */
    MOST_WAY_BITS = 4,
    TERMS_A_WAY = 4,
    SHORTEST_SPLIT = 24, /* terms */
    WIDE_LEVEL = 8192,   /* values that are worth a launch of their own */
    LOSS_ROWS = 2048     /* for each block */
};

static gt_launch *launch_over(gt_scheduler *s, const gt_task *task, const char *name, int32_t items,
                              size_t bytes) {
    return gt_spread_over(s, task, gt_add_launch(s, name, 0, &task->load, bytes), items, GT_BLOCK);
}

static void launch_store(gt_scheduler *s, const gt_task *task) {
    const gt_store *store = &task->store;
    const int32_t row_blocks = gt_pieces(s->run->rows, GT_LOAD_ROWS);
    if (store->columns < GT_LOAD_COLUMNS || s->run->rows < GT_LOAD_ROWS)
        launch_over(s, task, "gt_store_kernel", store->columns, sizeof *store);
    else
        gt_add_launch(s, "gt_wide_store_kernel", row_blocks * gt_pieces(store->columns, GT_LOAD_COLUMNS),
                      store, sizeof *store)
            ->spread.row_blocks = row_blocks;
}

double gt_map_work(const gt_scheduler *s, const gt_task *task) {
    int32_t length;
    gt_interned(&s->program->expressions, task->map.expression, &length);
    return (double)task->map.lanes * (task->invariant ? 1 : s->run->usual_rows) * length;
}

static bool launch_interpreted_map(gt_scheduler *s, const gt_task *task) {
    _Static_assert((int)GT_LONGEST_INTERPRETED_MAP >= (int)GT_MAX_EXPRESSION, "every map can be listed");
    gt_interpreted_map tabled = {task->map, .adjoint = task->kind == GT_TASK_MAP_ADJOINT};
    const int32_t *code = gt_interned(&s->program->expressions, task->map.expression, &tabled.length);
    if (!s->interprets_maps && gt_map_work(s, task) >= s->limits->compiled_map_work[s->run->is_long])
        return false;
    tabled.code = gt_list(s, code, tabled.length);
    tabled.operands =
        gt_list(s, s->program->operands.at + task->map.operands,
                gt_operand_count(s->program, task) * (int64_t)(sizeof(gt_map_operand) / sizeof(int32_t)));
    gt_spread_over(s, task, gt_add_launch(s, "gt_interpreted_map_kernel", 0, &tabled, sizeof tabled),
                   task->map.lanes, GT_BLOCK);
    return true;
}

static void launch_map(gt_scheduler *s, const gt_task *task) {
    if (gt_is_long_map(s, task)) {
        gt_launch_long_map(s, task);
        return;
    }
    if (launch_interpreted_map(s, task))
        return;
    if (s->map_module == GT_STATIC_MODULE)
        s->map_module = gt_add_module(s, gt_map_kernels(s->arena, s->program, &s->variants));
    struct {
        gt_map_task map;
        gt_map_operand operands[GT_MAX_EXPRESSION];
    } argument = {.map = task->map};
    size_t bytes = (size_t)gt_operand_count(s->program, task) * sizeof(gt_map_operand);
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
    int64_t wide = GT_MAX(WIDE_LEVEL / GT_MIN(gt_rows_of(s, task), 32), GT_BLOCK);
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

/* Covers items x ways x rows once. */
static void launch_split(gt_scheduler *s, const gt_task *task, const char *name, int32_t items,
                         int32_t way_bits, size_t bytes) {
    int32_t rows = gt_rows_of(s, task), width = gt_power_of_two(GT_MIN(rows, GT_WARP)),
            row_blocks = gt_pieces(rows, width);
    gt_launch *launch = gt_add_launch(s, name, gt_pieces(items, GT_BLOCK / width >> way_bits) * row_blocks,
                                      &task->load, bytes);
    launch->spread = (gt_spread){
        0, rows, task->invariant, __builtin_ctz((unsigned)width), row_blocks, .way_bits = way_bits};
}

/* Results that leave threads idle are shared by several, as long as each has a few of the terms. */
static int32_t way_bits_for(const gt_scheduler *s, const gt_task *task, int32_t items, int32_t terms) {
    int32_t rows = gt_rows_of(s, task), width = gt_power_of_two(GT_MIN(rows, GT_WARP)), bits = 0;
    int64_t threads = (int64_t)items * gt_pieces(rows, width) * width;
    while (width << (bits + 1) <= GT_BLOCK && bits < MOST_WAY_BITS && TERMS_A_WAY << (bits + 1) <= terms &&
           threads << bits < (int64_t)s->limits->processors * THREADS_A_PROCESSOR)
        bits++;
    return bits;
}

static bool try_splitting(gt_scheduler *s, const gt_task *task, const char *name, gt_index start,
                          int32_t count, size_t bytes) {
    int32_t longest = 0;
    for (int32_t r = 0; r < (start.table < 0 ? 1 : count); r++)
        longest = GT_MAX(longest, gt_at(s->program, start, r + 1) - gt_at(s->program, start, r));
    int32_t way_bits = s->tunes && longest >= SHORTEST_SPLIT ? way_bits_for(s, task, count, longest) : 0;
    if (way_bits > 0)
        launch_split(s, task, name, count, way_bits, bytes);
    return way_bits > 0;
}

static void launch_spmm(gt_scheduler *s, const gt_task *task) {
    const gt_spmm *spmm = &task->spmm;
    if (task->invariant && gt_has_single_entries(spmm) && gt_index_is_none(spmm->factor) &&
        gt_index_is_none(spmm->bias))
        gt_add_launch(s, "gt_copy_kernel", gt_pieces(spmm->count, (int64_t)GT_BLOCK * GT_UPDATES_IN_FLIGHT),
                      spmm, sizeof *spmm);
    else if (!gt_try_shared_spmm(s, task) && !gt_try_long_spmm(s, task) &&
             !try_splitting(s, task, "gt_split_spmm_kernel", spmm->start, spmm->count, sizeof *spmm))
        launch_over(s, task, "gt_spmm_kernel", spmm->count, sizeof *spmm);
}

static void launch_pairwise(gt_scheduler *s, const gt_task *task) {
    int32_t blocks = gt_pieces(gt_pairwise_results(&task->pairwise), GT_PAIRWISE_RESULTS) *
                     gt_pieces(s->run->rows, GT_PAIRWISE_ROWS);
    gt_add_launch(s, "gt_pairwise_kernel", blocks, &task->pairwise, sizeof task->pairwise);
}

/* Eight rows or more to a thread, and more threads where cells are too few to fill the card. */
static void launch_pairwise_gradient(gt_scheduler *s, const gt_task *task) {
    int32_t cells = task->pairwise.units * task->pairwise.sources;
    int32_t most = cells < s->limits->processors * GT_BLOCKS_A_PROCESSOR ? GT_BLOCK : 32;
    int32_t width = gt_power_of_two(GT_MIN(GT_MAX(s->run->rows / 8, 8), most));
    gt_add_launch(s, "gt_pairwise_gradient_kernel", gt_pieces(cells, GT_BLOCK / width), &task->pairwise,
                  sizeof task->pairwise)
        ->spread.row_bits = __builtin_ctz((unsigned)width);
}

static void launch_batched_gemm(gt_scheduler *s, const gt_task *task) {
    const gt_batched_gemm *p = &task->batched_gemm;
    int32_t squares = p->batches * gt_pieces(p->m, GT_BATCHED_BLOCK) * gt_pieces(p->n, GT_BATCHED_BLOCK);
    launch_split(s, task, "gt_batched_gemm_kernel", squares, way_bits_for(s, task, squares, p->depth),
                 sizeof *p);
}

static void launch_scatter(gt_scheduler *s, const gt_task *task) {
    const gt_lookup *p = &task->lookup;
    if (!task->invariant && !p->invariant_table) {
        launch_over(s, task, "gt_scatter_kernel", p->width, sizeof *p);
        return;
    }
    int64_t runs =
        GT_MIN(gt_pieces((int64_t)s->limits->processors * THREADS_A_PROCESSOR, p->width), p->items);
    gt_launch *launch =
        runs == p->items
            ? gt_add_launch(s, "gt_scatter_item_kernel", p->items * gt_pieces(p->width, GT_WARP), p,
                            sizeof *p)
            : gt_add_launch(s, "gt_scatter_rows_kernel", gt_pieces(runs * p->width, GT_BLOCK), p, sizeof *p);
    launch->spread.rows = gt_rows_of(s, task);
    launch->spread.invariant = task->invariant;
}

static void launch_batch_sum(gt_scheduler *s, const gt_task *task) {
    const gt_batch_sum *p = &task->batch_sum;
    int32_t width = gt_power_of_two(GT_MIN(GT_MAX(s->run->rows / 4, 8), GT_BLOCK));
    gt_launch *launch =
        gt_add_launch(s, "gt_sum_batch_kernel", gt_pieces(p->count, GT_BLOCK / width), p, sizeof *p);
    launch->spread.row_bits = __builtin_ctz((unsigned)width);
    launch->batch_sum = p;
    launch_over(s, task, "gt_spread_sums_kernel", p->count, sizeof *p);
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
    case GT_TASK_STORE: launch_store(s, task); break;
    case GT_TASK_GEMM:
    case GT_TASK_GEMM_GRADIENT: gt_launch_gemm(s, task); break;
    case GT_TASK_SPMM: launch_spmm(s, task); break;
    case GT_TASK_PAIRWISE: launch_pairwise(s, task); break;
    case GT_TASK_PAIRWISE_GRADIENT: launch_pairwise_gradient(s, task); break;
    case GT_TASK_BATCHED_GEMM:
        if (!gt_try_batched_tiles(s, task))
            launch_batched_gemm(s, task);
        break;
    case GT_TASK_GATHER:
        launch_over(s, task, "gt_gather_kernel", task->lookup.count * task->lookup.width,
                    sizeof task->lookup);
        break;
    case GT_TASK_SCATTER: launch_scatter(s, task); break;
    case GT_TASK_BATCH_SUM: launch_batch_sum(s, task); break;
    case GT_TASK_ASSIGN:
        gt_add_launch(s, "gt_assign_kernel", gt_pieces(task->assign.count, GT_BLOCK), &task->assign,
                      sizeof task->assign);
        break;
    case GT_TASK_MIN_MAX:
        if (!try_splitting(s, task, "gt_split_min_max_kernel", task->min_max.start, task->min_max.count,
                           sizeof task->min_max))
            launch_over(s, task, "gt_min_max_kernel", task->min_max.count, sizeof task->min_max);
        break;
    case GT_TASK_MIN_MAX_ADJOINT:
        launch_over(s, task, "gt_min_max_adjoint_kernel", task->min_max.count, sizeof task->min_max);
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
    case GT_TASK_SDDMM: /* these go through gradients.c */
    case GT_TASK_REFERENCE: break;
    }
}

#include "backend/gpu/schedule/fusion.h"

#include <string.h>

#include "ir/spans.h"

enum { BLOCK_WORK = 70000, MOST_WRITTEN_TASKS = 96, FEW_WORDS = 4096, WARPS = GT_FUSED_THREADS / GT_WARP };

int64_t gt_block_work(const gt_program *p, const gt_task *task, int32_t tile_rows) {
    int64_t rows = task->invariant ? 1 : tile_rows;
    int32_t length;
    switch (task->kind) {
    case GT_TASK_LOAD: return 4 * rows * task->load.columns;
    case GT_TASK_GEMM:
    case GT_TASK_GEMM_GRADIENT:
        return (int64_t)task->gemm.units * task->gemm.sources * task->gemm.positions * gt_pieces(rows, 4);
    case GT_TASK_SPMM:
    case GT_TASK_SDDMM:
        return 3 * rows * (gt_at(p, task->spmm.start, task->spmm.count) + (int64_t)task->spmm.count);
    case GT_TASK_MIN_MAX:
    case GT_TASK_MIN_MAX_ADJOINT: return 2 * rows * gt_at(p, task->min_max.start, task->min_max.count);
    case GT_TASK_MAP:
    case GT_TASK_MAP_ADJOINT:
        gt_interned(&p->expressions, task->map.expression, &length);
        return rows * task->map.lanes * length;
    case GT_TASK_NODES:
    case GT_TASK_NODES_ADJOINT: return 4 * rows * gt_instruction_count(p, &task->nodes);
    case GT_TASK_PAIRWISE: /* no block runs these */
    case GT_TASK_PAIRWISE_GRADIENT:
    case GT_TASK_BATCHED_GEMM:
    case GT_TASK_GATHER:
    case GT_TASK_SCATTER:
    case GT_TASK_BATCH_SUM:
    case GT_TASK_ASSIGN:
    case GT_TASK_STORE:
    case GT_TASK_LOSS:
    case GT_TASK_NORM:
    case GT_TASK_UPDATE:
    case GT_TASK_REFERENCE: break;
    }
    return rows;
}

bool gt_is_block_work(const gt_scheduler *s, int64_t work) {
    return s->program->schedule != GT_ANY_SCHEDULE || work <= BLOCK_WORK;
}

/* A scale and a shift are a sparse step too, with one term a lane, and so are empty units, with none. */
static bool has_irregular_step(const gt_program *p) {
    for (const gt_plan_step *step = p->steps.at; step < p->steps.at + p->steps.count; step++)
        if ((step->kind == GT_STEP_SPARSE && step->terms != step->lanes && step->terms > 0) ||
            (step->interpreted && !step->invariant))
            return true;
    return false;
}

/* Sizes are written into the kernel where the wiring is regular, and so unlikely to change. The few tables of
 * a normalization or of some batch-invariant nodes do not make it less so. */
bool gt_uses_task_table(const gt_scheduler *s) {
    int32_t wiring = s->program->tables.count - s->program->set_words;
    return s->task_count > MOST_WRITTEN_TASKS || wiring > FEW_WORDS ||
           (wiring > 0 && has_irregular_step(s->program));
}

/* A cluster's barrier empties the L1 cache, and a launch starts with an empty one, so every read of a table
 * would wait for the L2 cache. A tile copies them at each step, so only a few, and has no use for the
 * update's. */
int32_t gt_table_words_to_copy(const gt_scheduler *s, bool is_resident) {
    const gt_program *p = s->program;
    if (is_resident)
        return p->tables.count;
    return p->tables.count > p->set_words && p->words_before_update <= FEW_WORDS ? p->words_before_update : 0;
}

gt_fusion gt_describe_fusion(const gt_scheduler *s, int32_t first, int32_t end, int32_t tile_rows,
                             int32_t cluster) {
    return (gt_fusion){s->tasks + first, end - first, tile_rows,
                       GT_FUSED_THREADS, cluster,     .tabled = gt_uses_task_table(s)};
}

int32_t gt_variant_number(const gt_scheduler *s, const gt_task *map) {
    uint64_t hash = gt_variant_hash(s->program, map);
    int32_t number = 0;
    while (s->variants.at[number].hash != hash)
        number++;
    return number;
}

typedef struct {
    gt_scheduler *scheduler;
    const gt_fusion *fusion;
    gt_pipeline pipeline;
    GT_LIST(uint16_t) stages;
    GT_LIST(gt_tabled_task) tasks;
    GT_LIST(gt_map_operand) operands;
} launch_tables;

static void list_task(launch_tables *l, int32_t i) {
    const gt_scheduler *s = l->scheduler;
    const gt_task *task = l->fusion->tasks[i];
    gt_tabled_task tabled = {(int)task->kind, task->invariant, .threads = GT_FUSED_THREADS};
    _Static_assert(sizeof tabled - offsetof(gt_tabled_task, load) == sizeof *task - offsetof(gt_task, load),
                   "both hold the same arguments");
    memcpy((char *)&tabled + offsetof(gt_tabled_task, load), (const char *)task + offsetof(gt_task, load),
           sizeof *task - offsetof(gt_task, load));
    if (l->pipeline.by_task && l->pipeline.by_task[i] > 0) {
        tabled.kind = GT_TABLED_PIPELINE;
        tabled.pipeline = l->pipeline.by_task[i];
    } else if (gt_is_wide_gemm(l->fusion, task)) {
        tabled.kind = GT_TABLED_WIDE_GEMM;
    } else if (gt_is_map(task)) {
        tabled.kind = GT_TABLED_MAP + gt_variant_number(s, task);
        tabled.map.operands = l->operands.count;
        for (int32_t n = 0; n < gt_operand_count(s->program, task); n++)
            GT_PUSH(s->arena, l->operands, s->program->operands.at[task->map.operands + n]);
    }
    GT_PUSH(s->arena, l->tasks, tabled);
}

static bool needs_whole_block(const gt_tabled_task *task) {
    return task->kind == GT_TASK_NODES || task->kind == GT_TASK_NODES_ADJOINT ||
           task->kind == GT_TABLED_PIPELINE || task->kind == GT_TABLED_WIDE_GEMM;
}

/* Independent tasks run side by side. Each spare warp goes to the task that would take longest. */
static void list_stage(launch_tables *l, int32_t first, int32_t count) {
    int64_t work[WARPS], warps[WARPS];
    for (int32_t i = 0; i < count; i++) {
        work[i] = gt_block_work(l->scheduler->program, l->fusion->tasks[first + i], l->fusion->tile_rows);
        warps[i] = 1;
    }
    for (int32_t spare = WARPS - count; count > 0 && spare > 0; spare--) {
        int32_t slowest = 0;
        for (int32_t i = 1; i < count; i++)
            slowest = work[i] * warps[slowest] > work[slowest] * warps[i] ? i : slowest;
        warps[slowest]++;
    }
    for (int32_t i = 0, warp = 0; i < count; i++) {
        l->tasks.at[first + i].first_thread = warp * GT_WARP;
        l->tasks.at[first + i].threads = (int)warps[i] * GT_WARP;
        for (int64_t n = 0; n < warps[i]; n++, warp++)
            GT_PUSH(l->scheduler->arena, l->stages, (uint16_t)(first + i));
    }
}

static void write_task_table(launch_tables *l, gt_fused *fused) {
    gt_scheduler *s = l->scheduler;
    gt_spans running = {0};
    int32_t first = 0;
    for (int32_t i = 0; i < l->fusion->task_count; i++) {
        list_task(l, i);
        bool waits = gt_must_wait(s->arena, s->program, l->fusion->tasks[i], &running);
        if (i > 0 && (waits || i - first == WARPS || needs_whole_block(&l->tasks.at[i]) ||
                      needs_whole_block(&l->tasks.at[first]))) {
            list_stage(l, first, i - first);
            first = i;
            running.count = 0;
            gt_add_spans(s->arena, s->program, l->fusion->tasks[i], &running);
        }
    }
    list_stage(l, first, l->fusion->task_count - first);

    size_t parts[] = {(size_t)l->stages.count * sizeof(uint16_t),
                      (size_t)l->tasks.count * sizeof(gt_tabled_task),
                      (size_t)l->operands.count * sizeof(gt_map_operand),
                      (size_t)l->pipeline.words.count * sizeof(int32_t)};
    const void *contents[] = {l->stages.at, l->tasks.at, l->operands.at, l->pipeline.words.at};
    char *whole = gt_arena_take(s->arena, parts[0] + parts[1] + parts[2] + parts[3], 1), *end = whole;
    for (size_t i = 0; i < GT_LENGTH(parts); end += parts[i++])
        if (parts[i] > 0)
            memcpy(end, contents[i], parts[i]);
    fused->stage_count = l->stages.count / WARPS;
    fused->operand_count = l->operands.count;
    fused->task_count = l->tasks.count;
    fused->task_table_size = (int)((size_t)(end - whole) / sizeof(int32_t));
    fused->launch_tables = gt_list(s, whole, fused->task_table_size);
}

void gt_launch_fusion(gt_scheduler *s, gt_fusion *fusion, gt_pipeline pipeline, gt_fused *fused,
                      int32_t blocks, int64_t shared_floats) {
    fused->activation_count = s->program->activation_count;
    launch_tables l = {s, fusion, .pipeline = pipeline};
    if (fusion->tabled)
        write_task_table(&l, fused);
    if (s->run->specialisation == GT_FULLY_SPECIALISED && fusion->task_count <= MOST_WRITTEN_TASKS)
        fusion->built_in_tasks = l.tasks.at;
    int64_t floats = shared_floats + fused->task_table_size;
    int32_t words = gt_table_words_to_copy(s, fusion->cluster > 0);
    fused->table_words = (floats + words) * (int64_t)sizeof(float) <= gt_shared_room(s) ? words : 0;
    const char *text = gt_fused_kernel(s->arena, s->program, &s->variants, fusion, NULL), *faster = NULL;
    if (s->run->specialisation == GT_UNSPECIALISED && !fusion->tabled) {
        faster = text;
        text = gt_fused_kernel(s->arena, s->program, &s->variants, fusion, &fused->sizes);
    }
    int32_t module = gt_add_module(s, text);
    gt_launch *launch = gt_add_launch(s, "gt_fused_kernel", blocks, fused, sizeof *fused);
    launch->module = module;
    launch->faster_module = faster;
    launch->threads = fusion->threads;
    launch->cluster = fusion->cluster;
    launch->shared_bytes = (int32_t)((floats + fused->table_words) * (int64_t)sizeof(float));
}

/* Writes gt_run_tasks, the part of a tile or resident kernel that depends on the program. It only
 * strings the tasks together: their mathematics is in kernels/ and in the maps. */
#include <inttypes.h>
#include <string.h>

#include "codegen/codegen.h"
#include "plan/spans.h"

/* How a block runs each kind of task but maps, on its team `t` and its arguments `a`. */
static const struct {
    const char *type, *member, *call;
    size_t size;
} runners[] = {
    [GT_TASK_LOAD] = {"gt_load", "load", "gt_block_load(t, a, block->data_row)", sizeof(gt_load)},
    [GT_TASK_PRODUCT] = {"gt_product", "product", "gt_block_product(&block->rows, a)", sizeof(gt_product)},
    [GT_TASK_OUTER] = {"gt_product", "product", "gt_block_outer(&block->rows, a)", sizeof(gt_product)},
    [GT_TASK_SUM] = {"gt_sum", "sum", "gt_sum_task(t, a)", sizeof(gt_sum)},
    [GT_TASK_DOTS] = {"gt_sum", "sum", "gt_block_dots(&block->rows, a)", sizeof(gt_sum)},
    [GT_TASK_EXTREME] = {"gt_extreme", "extreme", "gt_extreme_task(t, a)", sizeof(gt_extreme)},
    [GT_TASK_EXTREME_ADJOINT] = {"gt_extreme", "extreme", "gt_extreme_adjoint_task(t, a)",
                                 sizeof(gt_extreme)},
    [GT_TASK_MAP] = {"gt_map_task", "map", NULL, sizeof(gt_map_task)},
    [GT_TASK_MAP_ADJOINT] = {"gt_map_task", "map", NULL, sizeof(gt_map_task)},
    [GT_TASK_NODES] = {"gt_nodes_task", "nodes", "gt_nodes_levels(t, a, 0, a.level_count)",
                       sizeof(gt_nodes_task)},
    [GT_TASK_NODES_ADJOINT] = {"gt_nodes_task", "nodes", "gt_nodes_adjoint_levels(t, a, 0, a.level_count)",
                               sizeof(gt_nodes_task)},
    [GT_TASK_LOSS] = {"gt_loss_task", "loss", "gt_block_loss(&block->rows, a, block->batch_rows)",
                      sizeof(gt_loss_task)},
};

static bool is_map(const gt_task *task) {
    return task->kind == GT_TASK_MAP || task->kind == GT_TASK_MAP_ADJOINT;
}

/* Task structs hold nothing but ints, so a flat list initialises them. */
static void append_ints(gt_string *text, const void *values, size_t bytes) {
    for (size_t at = 0; at < bytes; at += sizeof(int)) {
        int value;
        memcpy(&value, (const char *)values + at, sizeof value);
        gt_append(text, at ? ", %d" : "{%d", value);
    }
    gt_append(text, "};\n");
}

/* With every size a constant, the compiler unrolls the loops and folds the index arithmetic. */
static void append_written_tasks(gt_string *text, const gt_program *p, const gt_fusion *fusion) {
    gt_spans running = {0};
    for (int32_t i = 0; i < fusion->task_count; i++) {
        const gt_task *task = fusion->tasks[i];
        if (gt_must_wait(text->arena, p, task, &running))
            gt_append(text, "    GT_BARRIER();\n");
        gt_append(text, "    {\n        const gt_team *t = &block->%s;\n        const %s a = ",
                  task->uniform ? "uniforms" : "rows", runners[task->kind].type);
        append_ints(text, &task->load, runners[task->kind].size);
        if (is_map(task)) {
            gt_append(text, "        const gt_operand_places operands[] = ");
            append_ints(text, p->operands.at + task->map.operands,
                        (size_t)gt_operand_count(p, task) * sizeof(gt_operand_places));
            gt_append(text, "        gt_map_%016" PRIx64 "(t, a, operands);\n    }\n",
                      gt_variant_hash(p, task));
        } else {
            gt_append(text, "        (void)t, %s;\n    }\n", runners[task->kind].call);
        }
    }
    gt_append(text, "    GT_BARRIER();\n");
}

/* A listed map has the kind GT_TASK_MAP, and its variant's number as its expression. */
static void append_listed_tasks(gt_string *text, const gt_variants *variants, bool resident) {
    gt_append(
        text,
        "    for (const gt_task *task = block->tasks; task < block->tasks + block->task_count; task++) {\n"
        "        const gt_team team = %s, *t = &team;\n"
        "        switch (task->kind) {\n",
        resident ? "task->uniform ? block->uniforms : block->rows" : "block->rows");
    for (size_t kind = 0; kind < GT_LENGTH(runners); kind++)
        if (runners[kind].call && (resident || (kind != GT_TASK_OUTER && kind != GT_TASK_DOTS)))
            gt_append(text, "        case %zu: { const %s a = task->%s; %s; } break;\n", kind,
                      runners[kind].type, runners[kind].member, runners[kind].call);
    gt_append(text, "        default:\n            switch (task->map.expression) {\n");
    for (int32_t i = 0; i < variants->count; i++)
        gt_append(text,
                  "            case %d: gt_map_%016" PRIx64
                  "(t, task->map, block->operands + task->map.operands); break;\n",
                  i, variants->at[i].hash);
    gt_append(text, "            default: break;\n            }\n        }\n        GT_BARRIER();\n    }\n");
}

const char *gt_fused_kernel(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                            const gt_fusion *fusion) {
    gt_string text = {.arena = arena};
    gt_append(&text, "#define GT_TILE_ROWS %d\n#define GT_FUSED_THREADS %d\n#define GT_CLUSTER %d\n",
              fusion->tile_rows, fusion->threads, fusion->cluster);
    gt_append_common_files(&text);
    gt_append_kernel_files(&text,
                           (const char *const[]){"sums.cu", "nodes.cu", "update.cu", "block_tasks.cu", NULL});
    gt_append_map_functions(&text, p, variants);
    gt_append(&text, "GT_INLINE void gt_run_tasks(const gt_block *block) {\n");
    if (fusion->listed)
        append_listed_tasks(&text, variants, fusion->cluster > 0);
    else
        append_written_tasks(&text, p, fusion);
    gt_append(&text, "}\n");
    gt_append_kernel_files(&text,
                           (const char *const[]){fusion->cluster > 0 ? "resident.cu" : "tile.cu", NULL});
    return text.chars.at;
}

static void push_ints(gt_arena *arena, gt_ints *list, const void *values, size_t bytes) {
    int32_t count = (int32_t)(bytes / sizeof(int32_t));
    GT_RESERVE(arena, *list, count);
    memcpy(list->at + list->count, values, bytes);
    list->count += count;
}

void gt_write_listing(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                      const gt_fusion *fusion, gt_ints *listing) {
    for (int32_t i = 0, operands = 0; i < fusion->task_count; i++) {
        gt_task task = *fusion->tasks[i];
        if (is_map(&task)) {
            uint64_t hash = gt_variant_hash(p, &task);
            task.kind = GT_TASK_MAP;
            task.map.operands = operands;
            operands += gt_operand_count(p, &task);
            for (task.map.expression = 0; variants->at[task.map.expression].hash != hash;)
                task.map.expression++;
        }
        push_ints(arena, listing, &task, sizeof task);
    }
    for (const gt_task *const *task = fusion->tasks; task < fusion->tasks + fusion->task_count; task++)
        if (is_map(*task))
            push_ints(arena, listing, p->operands.at + (*task)->map.operands,
                      (size_t)gt_operand_count(p, *task) * sizeof(gt_operand_places));
}

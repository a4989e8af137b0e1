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
    [GT_TASK_PRODUCT] = {"gt_product", "product", "gt_block_product(t, a)", sizeof(gt_product)},
    [GT_TASK_OUTER] = {"gt_product", "product", "gt_block_outer(t, a)", sizeof(gt_product)},
    [GT_TASK_SUM] = {"gt_sum", "sum", "gt_block_sum_task(t, a)", sizeof(gt_sum)},
    [GT_TASK_DOTS] = {"gt_sum", "sum", "gt_block_dots(t, a)", sizeof(gt_sum)},
    [GT_TASK_EXTREME] = {"gt_extreme", "extreme", "gt_extreme_task(t, a)", sizeof(gt_extreme)},
    [GT_TASK_EXTREME_ADJOINT] = {"gt_extreme", "extreme", "gt_extreme_adjoint_task(t, a)",
                                 sizeof(gt_extreme)},
    [GT_TASK_MAP] = {"gt_map_task", "map", NULL, sizeof(gt_map_task)},
    [GT_TASK_MAP_ADJOINT] = {"gt_map_task", "map", NULL, sizeof(gt_map_task)},
    [GT_TASK_NODES] = {"gt_nodes_task", "nodes", "gt_nodes_levels(t, a, 0, a.level_count)",
                       sizeof(gt_nodes_task)},
    [GT_TASK_NODES_ADJOINT] = {"gt_nodes_task", "nodes", "gt_nodes_adjoint_levels(t, a, 0, a.level_count)",
                               sizeof(gt_nodes_task)},
    [GT_TASK_LOSS] = {"gt_loss_task", "loss", "gt_block_loss(t, a, block->batch_rows)", sizeof(gt_loss_task)},
};

enum { WIDE_PRODUCT = 2048 /* weights */, LARGEST_FIXED = 2 /* flags, modes and unit strides */ };

bool gt_is_wide_product(const gt_fusion *fusion, const gt_task *task) {
    const gt_product *p = &task->product;
    if (task->kind != GT_TASK_PRODUCT || fusion->cluster > 0 || p->positions > 1 ||
        p->units * (int64_t)p->sources < WIDE_PRODUCT)
        return false;
    return (p->weights | (p->unit_stride == 1 ? p->source_stride : p->unit_stride)) % 4 == 0;
}

/* Appends a struct of ints. With `sizes`, the larger ones are read from there, while it has room. */
static void append_arguments(gt_string *text, const void *values, size_t bytes, gt_loose_sizes *sizes) {
    for (size_t at = 0; at < bytes; at += sizeof(int)) {
        int value;
        memcpy(&value, (const char *)values + at, sizeof value);
        gt_append(text, at ? ", " : "{");
        if (sizes && value > LARGEST_FIXED && sizes->count < GT_LOOSE_SIZES) {
            gt_append(text, "block->fused->sizes.at[%d]", sizes->count);
            sizes->at[sizes->count++] = value;
        } else {
            gt_append(text, "%d", value);
        }
    }
    gt_append(text, "};\n");
}

/* With every size a constant, the compiler unrolls the loops and folds the index arithmetic. */
void gt_append_task(gt_string *text, const gt_program *p, const gt_task *task, const char *team,
                    gt_loose_sizes *sizes) {
    gt_append(text, "    {\n        const gt_team *t = %s;\n        const %s a = ", team,
              runners[task->kind].type);
    append_arguments(text, &task->load, runners[task->kind].size, sizes);
    if (!gt_is_map(task)) {
        gt_append(text, "        %s;\n    }\n", runners[task->kind].call);
        return;
    }
    gt_append(text, "        const gt_operand_places operands[] = ");
    append_arguments(text, p->operands.at + task->map.operands,
                     (size_t)gt_operand_count(p, task) * sizeof(gt_operand_places), sizes);
    gt_append(text, "        gt_map_%016" PRIx64 "(t, a, operands);\n    }\n", gt_variant_hash(p, task));
}

static void append_wide_product(gt_string *text, const gt_task *task, gt_loose_sizes *sizes) {
    gt_append(text, "    {\n        const gt_product a = ");
    append_arguments(text, &task->product, sizeof task->product, sizes);
    gt_append(text, "        gt_wide_product(block, a);\n    }\n");
}

static void append_written_tasks(gt_string *text, const gt_program *p, const gt_fusion *fusion,
                                 gt_loose_sizes *sizes) {
    gt_spans running = {0};
    for (int32_t i = 0; i < fusion->task_count; i++) {
        const gt_task *task = fusion->tasks[i];
        bool wide = gt_is_wide_product(fusion, task); /* two of these would share the scratch */
        if (gt_must_wait(text->arena, p, task, &running) || (wide && i > 0))
            gt_append(text, "    GT_BARRIER();\n");
        if (wide)
            append_wide_product(text, task, sizes);
        else
            gt_append_task(text, p, task, task->uniform ? "&block->uniforms" : "&block->rows", sizes);
    }
    gt_append(text, "    GT_BARRIER();\n");
}

/* Each task keeps the threads that the listing gives it, and so the order of its sums. */
static void append_written_listing(gt_string *text, const gt_program *p, const gt_fusion *fusion) {
    for (int32_t i = 0; i < fusion->task_count; i++) {
        const gt_listed_task *listed = &fusion->written_listing[i];
        int end = listed->first_thread + listed->threads;
        if (listed->kind == GT_LISTED_BEATS) {
            gt_append(text, "    gt_run_beats(block, %d);\n", listed->beats);
        } else if (listed->kind == GT_LISTED_WIDE_PRODUCT) {
            append_wide_product(text, fusion->tasks[i], NULL);
        } else {
            gt_append(text,
                      "    if (gt_is_among(%d, %d)) {\n"
                      "    const gt_team team = gt_team_of_threads(block, %d, %d, %d);\n",
                      listed->first_thread, listed->threads, listed->uniform, listed->first_thread,
                      listed->threads);
            gt_append_task(text, p, fusion->tasks[i], "&team", NULL);
            gt_append(text, "    }\n");
        }
        if (end == fusion->threads)
            gt_append(text, "    GT_BARRIER();\n");
    }
}

/* A warp looks up its next task before it runs this one, which hides that wait. */
static void append_listed_tasks(gt_string *text, const gt_variants *variants, bool resident) {
    gt_append(text,
              "    const gt_listed_task *next = gt_task_of_stage(block, 0);\n"
              "    for (int stage = 1; stage <= block->fused->stage_count; stage++) {\n"
              "        const gt_listed_task *task = next;\n"
              "        next = gt_task_of_stage(block, min(stage, block->fused->stage_count - 1));\n"
              "        const gt_team team = gt_team_of_threads(block, task->uniform, task->first_thread,\n"
              "            task->threads), *t = &team;\n"
              "        switch (task->kind) {\n");
    for (size_t kind = 0; kind < GT_LENGTH(runners); kind++)
        if (runners[kind].call &&
            (resident || (kind != GT_TASK_LOAD && kind != GT_TASK_OUTER && kind != GT_TASK_DOTS)))
            gt_append(text, "        case %zu: { const %s a = task->%s; %s; } break;\n", kind,
                      runners[kind].type, runners[kind].member, runners[kind].call);
    if (!resident)
        gt_append(text,
                  "        case GT_LISTED_BEATS: gt_run_beats(block, task->beats); break;\n"
                  "        case GT_LISTED_WIDE_PRODUCT: gt_wide_product(block, task->product); break;\n");
    for (int32_t i = 0; i < variants->count; i++)
        gt_append(text,
                  "        case GT_LISTED_MAP + %d: gt_map_%016" PRIx64
                  "(t, task->map, block->operands + task->map.operands); break;\n",
                  i, variants->at[i].hash);
    gt_append(text, "        default: break;\n        }\n        GT_BARRIER();\n    }\n");
}

bool gt_is_unary_map(const gt_program *p, const gt_task *task) {
    return gt_operand_count(p, task) == 1 && gt_leaf_op(p, task, 0) == GT_OP_INPUT &&
           (task->kind == GT_TASK_MAP || gt_delivers(p, task, 0));
}

static void append_unary_variants(gt_string *text, const gt_program *p, const gt_variants *variants) {
    gt_append(text,
              "GT_INLINE float gt_apply_variant(int variant, float result, float operand) {\n"
              "    const float in[] = {operand, result};\n    float out = 0;\n    switch (variant) {\n");
    for (int32_t i = 0; i < variants->count; i++)
        if (gt_is_unary_map(p, variants->at[i].task))
            gt_append(text, "    case %d: gt_formula_%016" PRIx64 "(in + %d, &out); break;\n", i + 1,
                      variants->at[i].hash, variants->at[i].task->kind == GT_TASK_MAP);
    gt_append(text, "    }\n    return out;\n}\n");
}

const char *gt_fused_kernel(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                            const gt_fusion *fusion, gt_loose_sizes *sizes) {
    gt_string text = {.arena = arena};
    gt_append(&text, "#define GT_TILE_ROWS %d\n#define GT_FUSED_THREADS %d\n#define GT_CLUSTER %d\n",
              fusion->tile_rows, fusion->threads, fusion->cluster);
    if (fusion->listed) /* built in, its flags would let the compiler fuse more, and change the bits */
        gt_append(&text, GT_AS_WRITTEN_MARK);
    if (sizes || (fusion->listed && !fusion->written_listing))
        gt_append(&text, "#define GT_SIZES_VARY 1\n");
    if (!sizes)
        gt_append(&text, "#define GT_LOOSE_SIZES 1\n");
    gt_append_common_files(&text);
    gt_append_kernel_files(&text, (const char *const[]){"sums.cu", "nodes.cu", "update.cu", "copies.cu",
                                                        "block_tasks.cu", NULL});
    if (fusion->cluster == 0)
        gt_append_kernel_files(&text, (const char *const[]){"wide_products.cu", "beats.cu", NULL});
    gt_append_map_functions(&text, p, variants);
    if (fusion->cluster == 0)
        append_unary_variants(&text, p, variants);
    gt_append(&text, "GT_INLINE void gt_run_tasks(gt_block *block) {\n");
    if (fusion->written_listing)
        append_written_listing(&text, p, fusion);
    else if (fusion->listed)
        append_listed_tasks(&text, variants, fusion->cluster > 0);
    else
        append_written_tasks(&text, p, fusion, sizes);
    gt_append(&text, "}\n");
    gt_append_kernel_files(&text,
                           (const char *const[]){fusion->cluster > 0 ? "resident.cu" : "tile.cu", NULL});
    return text.chars.at;
}

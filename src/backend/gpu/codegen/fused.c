/* Writes gt_run_tasks, the part of a tile or resident kernel that depends on the program. It only
 * strings the tasks together: their mathematics is in kernels/ and in the maps. */
#include <inttypes.h>
#include <string.h>

#include "backend/gpu/codegen/codegen.h"
#include "ir/spans.h"

/* How a block runs each kind of task but maps, on its thread group `t` and its arguments `a`. */
static const struct {
    const char *type, *member, *call;
    size_t size;
} runners[] = {
    [GT_TASK_LOAD] = {"gt_load", "load", "gt_block_load(t, a, block->data_row)", sizeof(gt_load)},
    [GT_TASK_GEMM] = {"gt_gemm", "gemm", "gt_block_gemm(t, a)", sizeof(gt_gemm)},
    [GT_TASK_GEMM_GRADIENT] = {"gt_gemm", "gemm", "gt_block_gemm_gradient(t, a)", sizeof(gt_gemm)},
    [GT_TASK_SPMM] = {"gt_spmm", "spmm", "gt_block_spmm(t, a)", sizeof(gt_spmm)},
    [GT_TASK_SDDMM] = {"gt_spmm", "spmm", "gt_block_sddmm(t, a)", sizeof(gt_spmm)},
    [GT_TASK_MIN_MAX] = {"gt_min_max", "min_max", "gt_min_max_task(t, a)", sizeof(gt_min_max)},
    [GT_TASK_MIN_MAX_ADJOINT] = {"gt_min_max", "min_max", "gt_min_max_adjoint_task(t, a)",
                                 sizeof(gt_min_max)},
    [GT_TASK_MAP] = {"gt_map_task", "map", NULL, sizeof(gt_map_task)},
    [GT_TASK_MAP_ADJOINT] = {"gt_map_task", "map", NULL, sizeof(gt_map_task)},
    [GT_TASK_NODES] = {"gt_nodes_task", "nodes", "gt_nodes_levels(t, a, 0, a.level_count)",
                       sizeof(gt_nodes_task)},
    [GT_TASK_NODES_ADJOINT] = {"gt_nodes_task", "nodes", "gt_nodes_adjoint_levels(t, a, 0, a.level_count)",
                               sizeof(gt_nodes_task)},
    [GT_TASK_LOSS] = {"gt_loss_task", "loss", "gt_block_loss(t, a, block->batch_rows)", sizeof(gt_loss_task)},
};

enum { WIDE_GEMM = 2048 /* weights */, LARGEST_FIXED = 2 /* flags, modes and unit strides */ };

bool gt_block_can_run(const gt_task *task) {
    bool has_patches =
        (task->kind == GT_TASK_GEMM || task->kind == GT_TASK_GEMM_GRADIENT) && task->gemm.in < 0;
    return !has_patches && task->kind < GT_LENGTH(runners) && runners[task->kind].type;
}

bool gt_is_wide_gemm(const gt_fusion *fusion, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    if (task->kind != GT_TASK_GEMM || fusion->cluster > 0 || p->positions > 1 ||
        p->units * (int64_t)p->sources < WIDE_GEMM)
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
void gt_append_task(gt_string *text, const gt_program *p, const gt_task *task, const char *group,
                    gt_loose_sizes *sizes) {
    gt_append(text, "    {\n        const gt_threads *t = %s;\n        const %s a = ", group,
              runners[task->kind].type);
    append_arguments(text, &task->load, runners[task->kind].size, sizes);
    if (!gt_is_map(task)) {
        gt_append(text, "        %s;\n    }\n", runners[task->kind].call);
        return;
    }
    gt_append(text, "        const gt_map_operand operands[] = ");
    append_arguments(text, p->operands.at + task->map.operands,
                     (size_t)gt_operand_count(p, task) * sizeof(gt_map_operand), sizes);
    gt_append(text, "        gt_map_%016" PRIx64 "(t, a, operands);\n    }\n", gt_variant_hash(p, task));
}

static void append_wide_gemm(gt_string *text, const gt_task *task, gt_loose_sizes *sizes) {
    gt_append(text, "    {\n        const gt_gemm a = ");
    append_arguments(text, &task->gemm, sizeof task->gemm, sizes);
    gt_append(text, "        gt_wide_gemm(block, a);\n    }\n");
}

static void append_written_tasks(gt_string *text, const gt_program *p, const gt_fusion *fusion,
                                 gt_loose_sizes *sizes) {
    gt_spans running = {0};
    for (int32_t i = 0; i < fusion->task_count; i++) {
        const gt_task *task = fusion->tasks[i];
        bool wide = gt_is_wide_gemm(fusion, task); /* two of these would share the scratch */
        if (gt_must_wait(text->arena, p, task, &running) || (wide && i > 0))
            gt_append(text, "    GT_BARRIER();\n");
        if (wide)
            append_wide_gemm(text, task, sizes);
        else
            gt_append_task(text, p, task, task->invariant ? "&block->invariants" : "&block->rows", sizes);
    }
    gt_append(text, "    GT_BARRIER();\n");
}

/* Each task keeps the threads that the task table gives it, and so the order of its sums. */
static void append_built_in_tasks(gt_string *text, const gt_program *p, const gt_fusion *fusion) {
    for (int32_t i = 0; i < fusion->task_count; i++) {
        const gt_tabled_task *tabled = &fusion->built_in_tasks[i];
        int end = tabled->first_thread + tabled->threads;
        if (tabled->kind == GT_TABLED_PIPELINE) {
            gt_append(text, "    gt_run_pipeline(block, %d);\n", tabled->pipeline);
        } else if (tabled->kind == GT_TABLED_WIDE_GEMM) {
            append_wide_gemm(text, fusion->tasks[i], NULL);
        } else {
            gt_append(text,
                      "    if (gt_is_among(%d, %d)) {\n"
                      "    const gt_threads group = gt_group_of_threads(block, %d, %d, %d);\n",
                      tabled->first_thread, tabled->threads, tabled->invariant, tabled->first_thread,
                      tabled->threads);
            gt_append_task(text, p, fusion->tasks[i], "&group", NULL);
            gt_append(text, "    }\n");
        }
        if (end == fusion->threads)
            gt_append(text, "    GT_BARRIER();\n");
    }
}

/* A warp looks up its next task before it runs this one, which hides that wait. */
static void append_tabled_tasks(gt_string *text, const gt_variants *variants, bool resident) {
    gt_append(
        text,
        "    const gt_tabled_task *next = gt_task_of_stage(block, 0);\n"
        "    for (int stage = 1; stage <= block->fused->stage_count; stage++) {\n"
        "        const gt_tabled_task *task = next;\n"
        "        next = gt_task_of_stage(block, min(stage, block->fused->stage_count - 1));\n"
        "        const gt_threads group = gt_group_of_threads(block, task->invariant, task->first_thread,\n"
        "            task->threads), *t = &group;\n"
        "        switch (task->kind) {\n");
    for (size_t kind = 0; kind < GT_LENGTH(runners); kind++)
        if (runners[kind].call &&
            (resident || (kind != GT_TASK_LOAD && kind != GT_TASK_GEMM_GRADIENT && kind != GT_TASK_SDDMM)))
            gt_append(text, "        case %zu: { const %s a = task->%s; %s; } break;\n", kind,
                      runners[kind].type, runners[kind].member, runners[kind].call);
    if (!resident)
        gt_append(text, "        case GT_TABLED_PIPELINE: gt_run_pipeline(block, task->pipeline); break;\n"
                        "        case GT_TABLED_WIDE_GEMM: gt_wide_gemm(block, task->gemm); break;\n");
    for (int32_t i = 0; i < variants->count; i++)
        gt_append(text,
                  "        case GT_TABLED_MAP + %d: gt_map_%016" PRIx64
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
    if (fusion->tabled) /* built in, its flags would let the compiler fuse more, and change the bits */
        gt_append(&text, GT_AS_WRITTEN_MARK);
    if (sizes || (fusion->tabled && !fusion->built_in_tasks))
        gt_append(&text, "#define GT_SIZES_VARY 1\n");
    if (!sizes)
        gt_append(&text, "#define GT_LOOSE_SIZES 1\n");
    gt_append_common_files(&text, p->dtype);
    gt_append_kernel_files(&text, (const char *const[]){"portable/spmm.cu", "portable/nodes.cu",
                                                        "portable/update.cu", "cuda/copies.cu",
                                                        "cuda/fused/block_tasks.cu", NULL});
    if (fusion->cluster == 0)
        gt_append_kernel_files(
            &text, (const char *const[]){"cuda/fused/wide_gemm.cu", "cuda/sparse/pipelined_spmm.cu", NULL});
    gt_append_map_functions(&text, p, variants);
    if (fusion->cluster == 0)
        append_unary_variants(&text, p, variants);
    gt_append(&text, "GT_INLINE void gt_run_tasks(gt_block *block) {\n");
    if (fusion->built_in_tasks)
        append_built_in_tasks(&text, p, fusion);
    else if (fusion->tabled)
        append_tabled_tasks(&text, variants, fusion->cluster > 0);
    else
        append_written_tasks(&text, p, fusion, sizes);
    gt_append(&text, "}\n");
    gt_append_kernel_files(
        &text,
        (const char *const[]){fusion->cluster > 0 ? "cuda/fused/resident.cu" : "cuda/fused/tile.cu", NULL});
    return text.chars.at;
}

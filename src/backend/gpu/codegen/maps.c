/* Turns a map's expression, and its adjoint, into straight-line code. */
#include <inttypes.h>
#include <stdlib.h>

#include "backend/gpu/codegen/codegen.h"
#include "base/random.h"
#include "kernels/shared/stitches.h"

#define CODE_NAME(code, ...) #code,
static const char *const op_codes[] = {GT_OPS(CODE_NAME)};

int32_t gt_operand_count(const gt_program *p, const gt_task *task) {
    int32_t length, count = 0;
    const int32_t *code = gt_interned(&p->expressions, task->map.expression, &length);
    for (int32_t i = 0; i < length; i++)
        count += gt_op_arity[gt_instruction_op(code[i])] == 0;
    return count;
}

uint64_t gt_variant_hash(const gt_program *p, const gt_task *task) {
    int32_t length;
    const int32_t *code = gt_interned(&p->expressions, task->map.expression, &length);
    uint64_t hash = gt_hash_bytes(task->kind, code, (size_t)length * sizeof *code);
    for (int32_t i = 0, count = gt_operand_count(p, task); i < count; i++)
        hash = gt_mix(hash, p->operands.at[task->map.operands + i].destination.mode != GT_SKIP);
    return hash;
}

static int compare_variants(const void *a, const void *b) {
    uint64_t left = ((const gt_variant *)a)->hash, right = ((const gt_variant *)b)->hash;
    return (left > right) - (left < right);
}

gt_variants gt_find_variants(gt_arena *arena, const gt_program *p) {
    gt_variants variants = {0};
    gt_map seen = {0};
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + p->tasks.count; task++) {
        if (!gt_is_map(task))
            continue;
        gt_variant variant = {gt_variant_hash(p, task), task};
        if (++*gt_map_entry(arena, &seen, variant.hash) == 0)
            GT_PUSH(arena, variants, variant);
    }
    if (variants.count > 1)
        qsort(variants.at, (size_t)variants.count, sizeof *variants.at, compare_variants);
    return variants;
}

static void append_operands(gt_string *text, int32_t instruction) {
    for (int which = 0; which < 3; which++)
        if (which < gt_op_arity[gt_instruction_op(instruction)])
            gt_append(text, "%sv%d", which ? ", " : "", gt_instruction_operand(instruction, which));
        else
            gt_append(text, ", 0");
}

static void append_values(gt_string *text, const int32_t *code, int32_t length) {
    for (int32_t i = 0, leaf = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        if (gt_op_arity[op] == 0) {
            gt_append(text, "    gt_real v%d = in[%d];\n", i, leaf++);
            continue;
        }
        gt_append(text, "    gt_real v%d = gt_value_%s(", i, op_codes[op]);
        append_operands(text, code[i]);
        gt_append(text, ");\n");
    }
}

/* The compiler drops the gradients that reach no destination. */
static void append_gradients(gt_string *text, const int32_t *code, int32_t length,
                             const gt_map_operand *operands, int32_t leaves) {
    bool has_gradient[GT_MAX_EXPRESSION] = {0};
    has_gradient[length - 1] = true;
    gt_append(text, "    gt_real g%d = in[%d];\n", length - 1, leaves);
    for (int32_t i = length - 1; i >= 0; i--) {
        gt_op op = gt_instruction_op(code[i]);
        for (int which = 0; has_gradient[i] && which < gt_op_arity[op]; which++) {
            int operand = gt_instruction_operand(code[i], which);
            if (!gt_op_passes_gradient(op, which))
                continue;
            gt_append(text, has_gradient[operand] ? "    g%d += " : "    gt_real g%d = ", operand);
            gt_append(text, "gt_adjoint_%s(%d, g%d, ", op_codes[op], which, i);
            append_operands(text, code[i]);
            gt_append(text, ", v%d);\n", i);
            has_gradient[operand] = true;
        }
    }
    for (int32_t i = 0, leaf = 0; i < length; i++)
        if (gt_op_arity[gt_instruction_op(code[i])] == 0 && operands[leaf++].destination.mode != GT_SKIP)
            gt_append(text, "    out[%d] = g%d;\n", leaf - 1, i);
}

static void append_formula(gt_string *text, const gt_program *p, const gt_task *task) {
    int32_t length;
    const int32_t *code = gt_interned(&p->expressions, task->map.expression, &length);
    gt_append(text, "GT_INLINE void gt_formula_%016" PRIx64 "(const gt_real *in, gt_real *out) {\n",
              gt_variant_hash(p, task));
    append_values(text, code, length);
    if (task->kind == GT_TASK_MAP)
        gt_append(text, "    out[0] = v%d;\n", length - 1);
    else
        append_gradients(text, code, length, p->operands.at + task->map.operands, gt_operand_count(p, task));
    gt_append(text, "}\n");
}

gt_op gt_leaf_op(const gt_program *p, const gt_task *task, int32_t leaf) {
    int32_t length;
    const int32_t *code = gt_interned(&p->expressions, task->map.expression, &length);
    while (gt_op_arity[gt_instruction_op(*code)] > 0 || leaf-- > 0)
        code++;
    return gt_instruction_op(*code);
}

static void append_map_function(gt_string *text, const gt_program *p, const gt_variant *variant) {
    const gt_task *task = variant->task;
    int32_t leaves = gt_operand_count(p, task);
    gt_append(text,
              "GT_INLINE void gt_map_%016" PRIx64
              "(const gt_threads *t, gt_map_task map, const gt_map_operand *operands) {\n"
              "    GT_ROLLED GT_EACH_ITEM(t, lane, map.lanes) GT_ROLLED GT_EACH_ROW(t, row) {\n"
              "        gt_real in[%d], out[%d];\n",
              variant->hash, leaves + 1, leaves);
    for (int32_t i = 0; i < leaves; i++) {
        gt_op op = gt_leaf_op(p, task, i);
        gt_append(text,
                  op == GT_OP_INPUT
                      ? "        in[%d] = GT_ACTIVATION(t, GT_AT(t, operands[%d].at, lane), row);\n"
                  : op == GT_OP_CONST
                      ? "        in[%d] = t->parameters[GT_AT(t, operands[%d].at, lane)];\n"
                      : "        in[%d] = gt_row_random(t, row, GT_AT(t, operands[%d].at, lane));\n",
                  i, i);
    }
    if (task->kind == GT_TASK_MAP_ADJOINT)
        gt_append(text, "        in[%d] = GT_ACTIVATION(t, map.out + lane, row);\n", leaves);
    gt_append(text, "        gt_formula_%016" PRIx64 "(in, out);\n", variant->hash);
    if (task->kind == GT_TASK_MAP)
        gt_append(text, "        GT_ACTIVATION(t, map.out + lane, row) = out[0];\n");
    for (int32_t i = 0; i < leaves; i++)
        if (gt_delivers(p, task, i))
            gt_append(text, "        gt_deliver(t, operands[%d].destination, lane, row, out[%d]);\n", i, i);
    gt_append(text, "    }\n}\n");
}

void gt_append_map_functions(gt_string *text, const gt_program *p, const gt_variants *variants) {
    for (const gt_variant *variant = variants->at; variant < variants->at + variants->count; variant++) {
        append_formula(text, p, variant->task);
        append_map_function(text, p, variant);
    }
}

/* The names are prefixed. */
static void append_leaf_masks(gt_string *text, const gt_program *p, const gt_task *task, const char *prefix) {
    unsigned constants = 0, randoms = 0, delivered = 0;
    int32_t leaves = gt_operand_count(p, task);
    for (int32_t i = 0; i < leaves; i++) {
        constants |= (unsigned)(gt_leaf_op(p, task, i) == GT_OP_CONST) << i;
        randoms |= (unsigned)(gt_leaf_op(p, task, i) == GT_OP_RANDOM) << i;
        delivered |= (unsigned)gt_delivers(p, task, i) << i;
    }
    gt_append(
        text,
        "enum { %sIS_ADJOINT = %d, %sLEAVES = %d, %sCONSTANTS = %u, %sRANDOMS = %u, %sDELIVERED = %u };\n",
        prefix, task->kind == GT_TASK_MAP_ADJOINT, prefix, leaves, prefix, constants, prefix, randoms, prefix,
        delivered);
}

const char *gt_module_with_map(gt_arena *arena, const gt_program *p, const gt_task *task,
                               const char *const names[]) {
    gt_string text = {.arena = arena};
    gt_append_common_files(&text, p->dtype);
    append_formula(&text, p, task);
    gt_append(&text, "#define GT_FORMULA gt_formula_%016" PRIx64 "\n", gt_variant_hash(p, task));
    append_leaf_masks(&text, p, task, "GT_");
    gt_append_kernel_files(&text, names);
    return text.chars.at;
}

const char *gt_stitched_kernel(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                               const bool *has_stage, int32_t vector) {
    static const char *const stages[GT_STITCHED_MAP] = {"sum", "min_max", "min_max_adjoint", "batch_sum",
                                                        "gemm"};
    gt_string text = {.arena = arena}, cases = {.arena = arena};
    gt_append_common_files(&text, p->dtype);
    gt_append(&text, "#define GT_VECTOR %d\n", vector);
    gt_append_kernel_files(&text, (const char *const[]){"shared/stitches.h", "cuda/copies.cu",
                                                        "cuda/clusters.cu", "cuda/stitch/stages.cu", NULL});
    for (int kind = 0; kind < GT_STITCHED_MAP; kind++)
        if (has_stage[kind])
            gt_append(&cases, "    case %d: return gt_%s_stage(b, stage);\n", kind, stages[kind]);
    for (int32_t i = 0; i < variants->count; i++) {
        if (!has_stage[GT_STITCHED_MAP + i])
            continue;
        append_formula(&text, p, variants->at[i].task);
        gt_append(&text, "struct gt_variant_%d {\n    ", i);
        append_leaf_masks(&text, p, variants->at[i].task, "");
        gt_append(&text,
                  "    GT_INLINE void apply(const float *in, float *out) { gt_formula_%016" PRIx64
                  "(in, out); }\n};\n",
                  variants->at[i].hash);
        gt_append(&cases, "    case %d: return gt_map_stage<gt_variant_%d>(b, stage);\n", GT_STITCHED_MAP + i,
                  i);
    }
    gt_append(&text,
              "GT_INLINE void gt_run_stage(const gt_block &b, const gt_stitched_stage *stage) {\n"
              "    switch (stage->kind) {\n%s    }\n}\n",
              cases.chars.at);
    gt_append_kernel_files(&text, (const char *const[]){"cuda/stitch/kernel.cu", NULL});
    return text.chars.at;
}

const char *gt_map_kernels(gt_arena *arena, const gt_program *p, const gt_variants *variants) {
    gt_string text = {.arena = arena};
    gt_append_common_files(&text, p->dtype);
    gt_append_map_functions(&text, p, variants);
    for (int32_t i = 0; i < variants->count; i++)
        gt_append(&text,
                  "typedef struct { gt_map_task map; gt_map_operand operands[%d]; } gt_arguments_%d;\n"
                  "GT_KERNEL gt_map_%016" PRIx64
                  "_kernel(GT_KERNEL_PARAMETERS, GT_LARGE(gt_arguments_%d)) {\n"
                  "    GT_VIEW(gt_arguments_%d) a = *GT_LARGE_ADDRESS(gt_arguments_%d);\n"
                  "    GT_BEGIN(t);\n"
                  "    gt_map_%016" PRIx64 "(&t, a.map, a.operands);\n"
                  "}\n",
                  gt_operand_count(p, variants->at[i].task), i, variants->at[i].hash, i, i, i,
                  variants->at[i].hash);
    return text.chars.at;
}

/* Writes gt_run_mlp. Fragment i is the variable b<i>, and its bf16 form p<i>. */
#include "backend/gpu/codegen/fused_mlp.h"

#include <inttypes.h>

typedef struct {
    gt_string text;
    const gt_program *program;
    const gt_fused_mlp *mlp;
    bool *packed; /* by fragment, so far in the round */
    bool *sloped; /* by link */
    int32_t stashed_gradient;
    bool gradient_is_shared; /* a barrier has passed since it was stashed */
} writer;

int32_t gt_find_fragment(const gt_fused_mlp *mlp, int32_t first, int32_t count) {
    for (int32_t i = 0; i < mlp->fragments.count; i++)
        if (mlp->fragments.at[i].first == first && mlp->fragments.at[i].count == count)
            return i;
    return -1;
}

static int32_t read_band(writer *w, int32_t first, int32_t count) {
    int32_t b = gt_find_fragment(w->mlp, first, count);
    if (w->mlp->fragments.at[b].held)
        gt_append(&w->text, "    gt_fetch_fragment(t, b%d, %d);\n", b, first);
    return b;
}

static void finish_band(writer *w, int32_t first, int32_t count) {
    int32_t b = gt_find_fragment(w->mlp, first, count);
    if (w->mlp->fragments.at[b].held)
        gt_append(&w->text, "    gt_put_fragment(t, b%d, %d);\n", b, first);
}

/* Only what is complete gets read, so one packing serves all readers. */
static int32_t pack_band(writer *w, int32_t first, int32_t count) {
    int32_t b = gt_find_fragment(w->mlp, first, count), stash = w->mlp->fragments.at[b].stash;
    if (w->packed[b])
        return b;
    w->packed[b] = true;
    read_band(w, first, count);
    gt_append(&w->text, "    const auto p%d = gt_pack_fragment(b%d);\n", b, b);
    if (stash >= 0)
        gt_append(&w->text, "    gt_stash_fragment(GT_MLP_AT(gt_bfloat16, %d), p%d);\n", stash, b);
    w->gradient_is_shared &= stash < 0;
    return b;
}

static void stash_gradient(writer *w, int32_t first, int32_t count) {
    int32_t b = pack_band(w, first, count);
    if (w->stashed_gradient != b) {
        gt_append(&w->text, "%s    gt_stash_fragment(gradients, p%d);\n",
                  w->stashed_gradient < 0 ? "" : "    GT_BARRIER();\n", b);
        w->gradient_is_shared = false;
    }
    if (!w->gradient_is_shared)
        gt_append(&w->text, "    GT_BARRIER();\n");
    w->stashed_gradient = b;
    w->gradient_is_shared = true;
}

static void append_gemm(writer *w, const gt_link *link) {
    const gt_gemm *p = &link->task->gemm;
    int32_t in = pack_band(w, p->in, p->sources);
    int32_t out = p->accumulate ? read_band(w, p->out, p->units) : gt_find_fragment(w->mlp, p->out, p->units);
    gt_append(&w->text, "    gt_multiply_fragment<%d, %d>(b%d, p%d, GT_MLP_AT(gt_bfloat16, %d), ",
              gt_weights_run_by_source(p), p->accumulate != 0, out, in, link->weights);
    if (p->bias < 0)
        gt_append(&w->text, "nullptr);\n");
    else
        gt_append(&w->text, "GT_MLP_AT(float, %d));\n", link->bias);
    finish_band(w, p->out, p->units);
}

static int32_t fragment_of(const writer *w, const gt_task *map, int32_t first) {
    return gt_find_fragment(w->mlp, first, map->map.lanes);
}

/* Where a map's gradient comes from GEMMs, and so is rounded already, the map leaves its slopes for the
 * adjoint in bf16, as d<link>_<leaf>. That spares the registers of its operands, and computing it twice. */
static int32_t sloped_adjoint(const writer *w, const gt_link *map) {
    const gt_fused_mlp *mlp = w->mlp;
    for (int32_t i = 0; map->in_bands && map->task->kind == GT_TASK_MAP && i < mlp->links.count; i++) {
        const gt_task *task = mlp->links.at[i].task;
        if (task->kind == GT_TASK_MAP_ADJOINT && mlp->links.at[i].in_bands &&
            task->map.lanes == map->task->map.lanes && task->map.expression == map->task->map.expression &&
            task->map.out == map->task->map.out + w->program->activation_gradients)
            return mlp->fragments.at[fragment_of(w, task, task->map.out)].from_gemm ? i : -1;
    }
    return -1;
}

static void append_leaf(writer *w, const gt_task *task, int32_t leaf) {
    gt_index at = w->program->operands.at[task->map.operands + leaf].at;
    gt_op op = gt_leaf_op(w->program, task, leaf);
    if (op == GT_OP_INPUT)
        gt_append(&w->text, "b%d.at[n][e], ", fragment_of(w, task, at.base));
    else
        gt_append(&w->text, "%sGT_AT(t, (gt_index{%d, %d, %d}), min(GT_FRAGMENT_COLUMN(n, e), %d))%s, ",
                  op == GT_OP_CONST ? "t->parameters[" : "gt_row_random(t, GT_FRAGMENT_ROW(e), ", at.base,
                  at.stride, at.table, task->map.lanes - 1, op == GT_OP_CONST ? "]" : ")");
}

/* Opens a loop over the entries, with `in` holding the leaves and then the fragment `gradient`, or 1 for -1.
 */
static void open_entries(writer *w, const gt_task *task, int32_t gradient) {
    const gt_program *p = w->program;
    int32_t leaves = gt_operand_count(p, task);
    for (int32_t i = 0; i < leaves; i++)
        if (gt_leaf_op(p, task, i) == GT_OP_INPUT)
            read_band(w, p->operands.at[task->map.operands + i].at.base, task->map.lanes);
    gt_append(&w->text, "    GT_EACH_ENTRY (%d) {\n        float out[%d], in[] = {", task->map.lanes, leaves);
    for (int32_t i = 0; i < leaves; i++)
        append_leaf(w, task, i);
    if (gradient >= 0)
        gt_append(&w->text, "b%d.at[n][e]", gradient);
    gt_append(&w->text, "%s};\n        gt_formula_%016" PRIx64 "(in, out);\n", gradient < 0 ? "1" : "",
              gt_variant_hash(p, task));
}

static void append_map(writer *w, const gt_link *link) {
    const gt_program *p = w->program;
    const gt_task *task = link->task;
    int32_t number = sloped_adjoint(w, link), leaves = number < 0 ? 0 : gt_operand_count(p, task);
    const gt_task *adjoint = w->mlp->links.at[GT_MAX(number, 0)].task;
    for (int32_t i = 0; i < leaves; i++)
        gt_append(&w->text, "    gt_fragment<%d> slope%d_%d;\n", task->map.lanes, number, i);
    open_entries(w, task, -1);
    gt_append(&w->text, "        b%d.at[n][e] = out[0];\n", fragment_of(w, task, task->map.out));
    if (number >= 0) {
        w->sloped[number] = true;
        gt_append(&w->text, "        gt_formula_%016" PRIx64 "(in, out);\n", gt_variant_hash(p, adjoint));
    }
    for (int32_t i = 0; i < leaves; i++)
        if (gt_delivers(p, adjoint, i))
            gt_append(&w->text, "        slope%d_%d.at[n][e] = out[%d];\n", number, i, i);
    gt_append(&w->text, "    }\n");
    for (int32_t i = 0; i < leaves; i++)
        if (gt_delivers(p, adjoint, i))
            gt_append(&w->text, "    const auto d%d_%d = gt_pack_fragment(slope%d_%d);\n", number, i, number,
                      i);
    finish_band(w, task->map.out, task->map.lanes);
}

static void append_adjoint(writer *w, int32_t number) {
    const gt_program *p = w->program;
    const gt_task *task = w->mlp->links.at[number].task;
    const gt_map_operand *operands = p->operands.at + task->map.operands;
    int32_t leaves = gt_operand_count(p, task), lanes = task->map.lanes,
            gradient = read_band(w, task->map.out, lanes);
    for (int32_t i = 0; i < leaves; i++)
        if (operands[i].destination.mode == GT_ACCUMULATE)
            read_band(w, operands[i].destination.at.base, lanes);
    if (w->sloped[number])
        gt_append(&w->text, "    GT_EACH_ENTRY (%d) {\n        float out[%d];\n", lanes, leaves);
    else
        open_entries(w, task, gradient);
    for (int32_t i = 0; i < leaves; i++) {
        if (gt_delivers(p, task, i) && w->sloped[number])
            gt_append(&w->text,
                      "        out[%d] = gt_value_SCALE(b%d.at[n][e], gt_unpacked(d%d_%d, n, e), 0);\n", i,
                      gradient, number, i);
        if (gt_delivers(p, task, i))
            gt_append(&w->text, "        b%d.at[n][e] %s out[%d];\n",
                      fragment_of(w, task, operands[i].destination.at.base),
                      operands[i].destination.mode == GT_ACCUMULATE ? "+=" : "=", i);
    }
    gt_append(&w->text, "    }\n");
    for (int32_t i = 0; i < leaves; i++)
        if (gt_delivers(p, task, i))
            finish_band(w, operands[i].destination.at.base, lanes);
}

static void append_link(writer *w, int32_t number) {
    const gt_link *link = &w->mlp->links.at[number];
    const gt_task *task = link->task;
    if (task->kind == GT_TASK_LOSS) {
        gt_append(&w->text, "    gt_mlp_loss(block, {%d, %d});\n    __syncwarp();\n", task->loss.offset,
                  task->loss.seed);
    } else if (!link->in_bands) {
        gt_append_task(&w->text, w->program, task, "&block->rows", NULL);
        gt_append(&w->text, "    __syncwarp();\n");
    } else if (task->kind == GT_TASK_LOAD) {
        gt_append(&w->text, "    b%d = loaded%d;\n",
                  gt_find_fragment(w->mlp, task->load.out, task->load.columns), number);
        if (task->load.masked_columns >= 0)
            gt_append(&w->text, "    gt_clear_masked_columns(b%d, %d, t->tables);\n",
                      gt_find_fragment(w->mlp, task->load.out, task->load.columns),
                      task->load.masked_columns);
        finish_band(w, task->load.out, task->load.columns);
    } else if (task->kind == GT_TASK_GEMM) {
        append_gemm(w, link);
    } else if (task->kind == GT_TASK_GEMM_GRADIENT) {
        int32_t in = pack_band(w, task->gemm.in, task->gemm.sources);
        stash_gradient(w, task->gemm.out, task->gemm.units);
        gt_append(&w->text, "    s%d.add(GT_MLP_AT(gt_bfloat16, %d), gradients);\n", number,
                  w->mlp->fragments.at[in].stash);
    } else if (task->kind == GT_TASK_SDDMM) {
        stash_gradient(w, task->spmm.source.base, task->spmm.count);
        gt_append(&w->text, "    s%d.add(gradients);\n", number);
    } else if (task->kind == GT_TASK_MAP) {
        append_map(w, link);
    } else {
        append_adjoint(w, number);
    }
}

/* The next round's data is asked for late in this one, when most registers are free again. */
static void append_loads(writer *w, bool declares) {
    for (int32_t i = 0; i < w->mlp->links.count; i++) {
        const gt_task *task = w->mlp->links.at[i].task;
        if (task->kind != GT_TASK_LOAD || !w->mlp->links.at[i].in_bands)
            continue;
        if (declares)
            gt_append(&w->text, "    gt_fragment<%d> loaded%d;\n", task->load.columns, i);
        gt_append(&w->text, "    gt_load_fragment(loaded%d, t->%s, block->next_data_row);\n", i,
                  task->load.targets ? "y" : "x");
    }
}

static void append_round(writer *w) {
    int32_t last = w->mlp->links.count - 1;
    while (w->mlp->links.at[last].task->kind == GT_TASK_SDDMM)
        last--;
    for (int32_t i = 0; i < w->mlp->fragments.count; i++)
        gt_append(&w->text, "    gt_fragment<%d> b%d;\n", w->mlp->fragments.at[i].count, i);
    for (int32_t i = 0; i < w->mlp->links.count; i++) {
        if (i == last)
            append_loads(w, false);
        append_link(w, i);
    }
}

static void append_opening(writer *w, int32_t number) {
    const gt_link *link = &w->mlp->links.at[number];
    const gt_gemm *p = &link->task->gemm;
    if (link->task->kind == GT_TASK_GEMM_GRADIENT)
        gt_append(&w->text, "    gt_weight_gradients<%d, %d> s%d = {};\n", p->units, p->sources, number);
    if (link->task->kind == GT_TASK_SDDMM)
        gt_append(&w->text, "    gt_column_sums<%d> s%d = {};\n", link->task->spmm.count, number);
    if (link->task->kind != GT_TASK_GEMM)
        return;
    bool by_source = gt_weights_run_by_source(p);
    if (link->brings_weights)
        gt_append(&w->text,
                  "    gt_hold_weights<%d, %d>(GT_MLP_AT(gt_bfloat16, %d), t->parameters + %d, %d, %d);\n",
                  by_source ? p->units : p->sources, by_source ? p->sources : p->units, link->weights,
                  p->weights, by_source ? p->unit_stride : p->source_stride,
                  by_source ? p->source_stride : p->unit_stride);
    if (p->bias >= 0)
        gt_append(&w->text, "    gt_hold_bias(GT_MLP_AT(float, %d), t->parameters + %d, %d);\n", link->bias,
                  p->bias, p->units);
}

static void append_closing(writer *w, int32_t number) {
    const gt_task *task = w->mlp->links.at[number].task;
    const gt_gemm *p = &task->gemm;
    if (task->kind == GT_TASK_GEMM_GRADIENT)
        gt_append(&w->text, "%s    s%d.put(sums + %d, %d, %d, %d);\n",
                  p->accumulate ? "    GT_BARRIER();\n" : "", number, p->weights - w->mlp->first_gradient,
                  p->source_stride, p->unit_stride, p->accumulate);
    if (task->kind == GT_TASK_SDDMM)
        gt_append(&w->text, "    s%d.put(sums + %d, (float *)gradients, %d);\n", number,
                  task->spmm.out.base - w->mlp->first_gradient, task->spmm.accumulate);
}

/* Held activations close ranks. */
static void append_definitions(writer *w) {
    const gt_fused_mlp *mlp = w->mlp;
    int32_t columns[2] = {0, 0};
    for (const gt_link *link = mlp->links.at; link < mlp->links.at + mlp->links.count; link++)
        if (link->task->kind == GT_TASK_LOAD)
            columns[link->task->load.targets != 0] = gt_data_columns(&link->task->load);
    gt_append(&w->text,
              "#define GT_TILE_ROWS 16\n#define GT_FUSED_THREADS GT_BLOCK\n#define GT_CLUSTER 0\n"
              "enum { GT_HELD_ACTIVATIONS = %d, GT_X_COLUMNS = %d, GT_Y_COLUMNS = %d };\n"
              "#define GT_OFFSET_OF(offset) gt_held_offset(offset)\n"
              "GT_INLINE int gt_held_offset(int offset) {\n    return offset",
              mlp->held_count, columns[0], columns[1]);
    for (int32_t offset = 0, gap = 0; offset < w->program->activation_count;
         gap = mlp->held[offset++] ? 0 : gap + 1)
        if (mlp->held[offset] && gap > 0)
            gt_append(&w->text, " - (offset >= %d ? %d : 0)", offset, gap);
    gt_append(&w->text, ";\n}\n");
}

const char *gt_fused_mlp_kernels(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                                 const gt_fused_mlp *mlp) {
    writer w = {{.arena = arena},
                p,
                mlp,
                GT_TAKE(arena, bool, mlp->fragments.count),
                GT_TAKE(arena, bool, mlp->links.count),
                .stashed_gradient = -1};
    append_definitions(&w);
    gt_append_kernel_files(&w.text, (const char *const[]){"cuda/elementwise/rough_math.cu", NULL});
    gt_append_common_files(&w.text, GT_FLOAT32);
    gt_append_kernel_files(
        &w.text, (const char *const[]){"portable/spmm.cu", "portable/update.cu", "cuda/copies.cu",
                                       "cuda/fused/block_tasks.cu", "cuda/bfloat16.cu", "cuda/mma.cu",
                                       "cuda/fused/mma_fragments.cu", "cuda/fused/fused_mlp.cu", NULL});
    gt_append_map_functions(&w.text, p, variants);
    gt_append(&w.text,
              "GT_INLINE void gt_run_mlp(gt_fused_mlp *block, float *sums) {\n"
              "    const gt_threads *t = &block->rows;\n"
              "    gt_bfloat16 *gradients = GT_MLP_AT(gt_bfloat16, %d);\n",
              mlp->gradient_stash);
    append_loads(&w, true);
    for (int32_t i = 0; i < mlp->links.count; i++)
        append_opening(&w, i);
    gt_append(&w.text, "    for (; gt_begin_round(block); gt_end_round(block)) {\n");
    append_round(&w);
    gt_append(&w.text, "    }\n");
    for (int32_t i = 0; i < mlp->links.count; i++)
        append_closing(&w, i);
    gt_append(&w.text, "}\n");
    return w.text.chars.at;
}

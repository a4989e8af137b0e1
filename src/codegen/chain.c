/* Writes gt_run_chain. Band i is the variable b<i>, and its bf16 form p<i>. */
#include "codegen/chain.h"

#include <inttypes.h>

typedef struct {
    gt_string text;
    const gt_program *program;
    const gt_chain *chain;
    bool *packed; /* by band, so far in the round */
    bool *sloped; /* by link */
    int32_t stashed_gradient;
    bool gradient_is_shared; /* a barrier has passed since it was stashed */
} writer;

int32_t gt_find_band(const gt_chain *chain, int32_t first, int32_t count) {
    for (int32_t i = 0; i < chain->bands.count; i++)
        if (chain->bands.at[i].first == first && chain->bands.at[i].count == count)
            return i;
    return -1;
}

static int32_t read_band(writer *w, int32_t first, int32_t count) {
    int32_t b = gt_find_band(w->chain, first, count);
    if (w->chain->bands.at[b].held)
        gt_append(&w->text, "    gt_fetch_band(t, b%d, %d);\n", b, first);
    return b;
}

static void finish_band(writer *w, int32_t first, int32_t count) {
    int32_t b = gt_find_band(w->chain, first, count);
    if (w->chain->bands.at[b].held)
        gt_append(&w->text, "    gt_put_band(t, b%d, %d);\n", b, first);
}

/* Only what is complete gets read, so one packing serves all readers. */
static int32_t pack_band(writer *w, int32_t first, int32_t count) {
    int32_t b = gt_find_band(w->chain, first, count), stash = w->chain->bands.at[b].stash;
    if (w->packed[b])
        return b;
    w->packed[b] = true;
    read_band(w, first, count);
    gt_append(&w->text, "    const auto p%d = gt_pack_band(b%d);\n", b, b);
    if (stash >= 0)
        gt_append(&w->text, "    gt_stash_band(GT_CHAIN_AT(gt_bfloat16, %d), p%d);\n", stash, b);
    w->gradient_is_shared &= stash < 0;
    return b;
}

static void stash_gradient(writer *w, int32_t first, int32_t count) {
    int32_t b = pack_band(w, first, count);
    if (w->stashed_gradient != b) {
        gt_append(&w->text, "%s    gt_stash_band(gradients, p%d);\n",
                  w->stashed_gradient < 0 ? "" : "    GT_BARRIER();\n", b);
        w->gradient_is_shared = false;
    }
    if (!w->gradient_is_shared)
        gt_append(&w->text, "    GT_BARRIER();\n");
    w->stashed_gradient = b;
    w->gradient_is_shared = true;
}

static void append_product(writer *w, const gt_link *link) {
    const gt_product *p = &link->task->product;
    int32_t in = pack_band(w, p->in, p->sources);
    int32_t out = p->accumulate ? read_band(w, p->out, p->units) : gt_find_band(w->chain, p->out, p->units);
    gt_append(&w->text, "    gt_multiply_band<%d, %d>(b%d, p%d, GT_CHAIN_AT(gt_bfloat16, %d), ",
              gt_weights_run_by_source(p), p->accumulate != 0, out, in, link->weights);
    if (p->bias < 0)
        gt_append(&w->text, "nullptr);\n");
    else
        gt_append(&w->text, "GT_CHAIN_AT(float, %d));\n", link->bias);
    finish_band(w, p->out, p->units);
}

static int32_t band_of(const writer *w, const gt_task *map, int32_t first) {
    return gt_find_band(w->chain, first, map->map.lanes);
}

/* Where a map's gradient comes from products, and so is rounded already, the map leaves its slopes for the
 * adjoint in bf16, as d<link>_<leaf>. That spares the registers of its operands, and computing it twice. */
static int32_t sloped_adjoint(const writer *w, const gt_link *map) {
    const gt_chain *chain = w->chain;
    for (int32_t i = 0; map->in_bands && map->task->kind == GT_TASK_MAP && i < chain->links.count; i++) {
        const gt_task *task = chain->links.at[i].task;
        if (task->kind == GT_TASK_MAP_ADJOINT && chain->links.at[i].in_bands &&
            task->map.lanes == map->task->map.lanes && task->map.expression == map->task->map.expression &&
            task->map.out == map->task->map.out + w->program->slot_gradients)
            return chain->bands.at[band_of(w, task, task->map.out)].from_product ? i : -1;
    }
    return -1;
}

static void append_leaf(writer *w, const gt_task *task, int32_t leaf) {
    gt_index at = w->program->operands.at[task->map.operands + leaf].at;
    gt_op op = gt_leaf_op(w->program, task, leaf);
    if (op == GT_OP_INPUT)
        gt_append(&w->text, "b%d.at[n][e], ", band_of(w, task, at.base));
    else
        gt_append(&w->text, "%sGT_AT(t, (gt_index{%d, %d, %d}), min(GT_BAND_COLUMN(n, e), %d))%s, ",
                  op == GT_OP_CONST ? "t->u[" : "gt_team_random(t, GT_BAND_ROW(e), ", at.base, at.stride,
                  at.table, task->map.lanes - 1, op == GT_OP_CONST ? "]" : ")");
}

/* Opens a loop over the entries, with `in` holding the leaves and then the band `gradient`, or 1 for -1. */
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
    const gt_task *adjoint = w->chain->links.at[GT_MAX(number, 0)].task;
    for (int32_t i = 0; i < leaves; i++)
        gt_append(&w->text, "    gt_band<%d> slope%d_%d;\n", task->map.lanes, number, i);
    open_entries(w, task, -1);
    gt_append(&w->text, "        b%d.at[n][e] = out[0];\n", band_of(w, task, task->map.out));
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
            gt_append(&w->text, "    const auto d%d_%d = gt_pack_band(slope%d_%d);\n", number, i, number, i);
    finish_band(w, task->map.out, task->map.lanes);
}

static void append_adjoint(writer *w, int32_t number) {
    const gt_program *p = w->program;
    const gt_task *task = w->chain->links.at[number].task;
    const gt_operand_places *operands = p->operands.at + task->map.operands;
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
                      band_of(w, task, operands[i].destination.at.base),
                      operands[i].destination.mode == GT_ACCUMULATE ? "+=" : "=", i);
    }
    gt_append(&w->text, "    }\n");
    for (int32_t i = 0; i < leaves; i++)
        if (gt_delivers(p, task, i))
            finish_band(w, operands[i].destination.at.base, lanes);
}

static void append_link(writer *w, int32_t number) {
    const gt_link *link = &w->chain->links.at[number];
    const gt_task *task = link->task;
    if (task->kind == GT_TASK_LOSS) {
        gt_append(&w->text, "    gt_chain_loss(block, {%d, %d});\n    __syncwarp();\n", task->loss.slot,
                  task->loss.seed);
    } else if (!link->in_bands) {
        gt_append_task(&w->text, w->program, task, "&block->rows", NULL);
        gt_append(&w->text, "    __syncwarp();\n");
    } else if (task->kind == GT_TASK_LOAD) {
        gt_append(&w->text, "    b%d = loaded%d;\n",
                  gt_find_band(w->chain, task->load.out, task->load.columns), number);
        if (task->load.blanks >= 0)
            gt_append(&w->text, "    gt_clear_blanks(b%d, %d, t->tables);\n",
                      gt_find_band(w->chain, task->load.out, task->load.columns), task->load.blanks);
        finish_band(w, task->load.out, task->load.columns);
    } else if (task->kind == GT_TASK_PRODUCT) {
        append_product(w, link);
    } else if (task->kind == GT_TASK_OUTER) {
        int32_t in = pack_band(w, task->product.in, task->product.sources);
        stash_gradient(w, task->product.out, task->product.units);
        gt_append(&w->text, "    s%d.add(GT_CHAIN_AT(gt_bfloat16, %d), gradients);\n", number,
                  w->chain->bands.at[in].stash);
    } else if (task->kind == GT_TASK_DOTS) {
        stash_gradient(w, task->sum.source.base, task->sum.count);
        gt_append(&w->text, "    s%d.add(gradients);\n", number);
    } else if (task->kind == GT_TASK_MAP) {
        append_map(w, link);
    } else {
        append_adjoint(w, number);
    }
}

/* The next round's data is asked for late in this one, when most registers are free again. */
static void append_loads(writer *w, bool declares) {
    for (int32_t i = 0; i < w->chain->links.count; i++) {
        const gt_task *task = w->chain->links.at[i].task;
        if (task->kind != GT_TASK_LOAD || !w->chain->links.at[i].in_bands)
            continue;
        if (declares)
            gt_append(&w->text, "    gt_band<%d> loaded%d;\n", task->load.columns, i);
        gt_append(&w->text, "    gt_load_band(loaded%d, t->%s, block->next_data_row);\n", i,
                  task->load.targets ? "y" : "x");
    }
}

static void append_round(writer *w) {
    int32_t last = w->chain->links.count - 1;
    while (w->chain->links.at[last].task->kind == GT_TASK_DOTS)
        last--;
    for (int32_t i = 0; i < w->chain->bands.count; i++)
        gt_append(&w->text, "    gt_band<%d> b%d;\n", w->chain->bands.at[i].count, i);
    for (int32_t i = 0; i < w->chain->links.count; i++) {
        if (i == last)
            append_loads(w, false);
        append_link(w, i);
    }
}

static void append_opening(writer *w, int32_t number) {
    const gt_link *link = &w->chain->links.at[number];
    const gt_product *p = &link->task->product;
    if (link->task->kind == GT_TASK_OUTER)
        gt_append(&w->text, "    gt_outer_sums<%d, %d> s%d = {};\n", p->units, p->sources, number);
    if (link->task->kind == GT_TASK_DOTS)
        gt_append(&w->text, "    gt_column_sums<%d> s%d = {};\n", link->task->sum.count, number);
    if (link->task->kind != GT_TASK_PRODUCT)
        return;
    bool by_source = gt_weights_run_by_source(p);
    if (link->brings_weights)
        gt_append(&w->text, "    gt_hold_weights<%d, %d>(GT_CHAIN_AT(gt_bfloat16, %d), t->u + %d, %d, %d);\n",
                  by_source ? p->units : p->sources, by_source ? p->sources : p->units, link->weights,
                  p->weights, by_source ? p->unit_stride : p->source_stride,
                  by_source ? p->source_stride : p->unit_stride);
    if (p->bias >= 0)
        gt_append(&w->text, "    gt_hold_bias(GT_CHAIN_AT(float, %d), t->u + %d, %d);\n", link->bias, p->bias,
                  p->units);
}

static void append_closing(writer *w, int32_t number) {
    const gt_task *task = w->chain->links.at[number].task;
    const gt_product *p = &task->product;
    if (task->kind == GT_TASK_OUTER)
        gt_append(&w->text, "%s    s%d.put(sums + %d, %d, %d, %d);\n",
                  p->accumulate ? "    GT_BARRIER();\n" : "", number, p->weights - w->chain->first_gradient,
                  p->source_stride, p->unit_stride, p->accumulate);
    if (task->kind == GT_TASK_DOTS)
        gt_append(&w->text, "    s%d.put(sums + %d, (float *)gradients, %d);\n", number,
                  task->sum.out.base - w->chain->first_gradient, task->sum.accumulate);
}

/* Held slots close ranks. */
static void append_definitions(writer *w) {
    const gt_chain *chain = w->chain;
    int32_t columns[2] = {0, 0};
    for (const gt_link *link = chain->links.at; link < chain->links.at + chain->links.count; link++)
        if (link->task->kind == GT_TASK_LOAD)
            columns[link->task->load.targets != 0] = gt_data_columns(&link->task->load);
    gt_append(&w->text,
              "#define GT_TILE_ROWS 16\n#define GT_FUSED_THREADS GT_BLOCK\n#define GT_CLUSTER 0\n"
              "enum { GT_HELD_SLOTS = %d, GT_X_COLUMNS = %d, GT_Y_COLUMNS = %d };\n"
              "#define GT_PLACE_OF(slot) gt_held_place(slot)\n"
              "GT_INLINE int gt_held_place(int slot) {\n    return slot",
              chain->held_count, columns[0], columns[1]);
    for (int32_t slot = 0, gap = 0; slot < w->program->slot_count; gap = chain->held[slot++] ? 0 : gap + 1)
        if (chain->held[slot] && gap > 0)
            gt_append(&w->text, " - (slot >= %d ? %d : 0)", slot, gap);
    gt_append(&w->text, ";\n}\n");
}

const char *gt_chain_kernels(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                             const gt_chain *chain) {
    writer w = {{.arena = arena},
                p,
                chain,
                GT_TAKE(arena, bool, chain->bands.count),
                GT_TAKE(arena, bool, chain->links.count),
                .stashed_gradient = -1};
    append_definitions(&w);
    gt_append_kernel_files(&w.text, (const char *const[]){"rough_math.cu", NULL});
    gt_append_common_files(&w.text);
    gt_append_kernel_files(&w.text,
                           (const char *const[]){"sums.cu", "update.cu", "copies.cu", "block_tasks.cu",
                                                 "bfloat16.cu", "bands.cu", "chain.cu", NULL});
    gt_append_map_functions(&w.text, p, variants);
    gt_append(&w.text,
              "GT_INLINE void gt_run_chain(gt_chain *block, float *sums) {\n"
              "    const gt_team *t = &block->rows;\n"
              "    gt_bfloat16 *gradients = GT_CHAIN_AT(gt_bfloat16, %d);\n",
              chain->gradient_stash);
    append_loads(&w, true);
    for (int32_t i = 0; i < chain->links.count; i++)
        append_opening(&w, i);
    gt_append(&w.text, "    for (; gt_begin_round(block); gt_end_round(block)) {\n");
    append_round(&w);
    gt_append(&w.text, "    }\n");
    for (int32_t i = 0; i < chain->links.count; i++)
        append_closing(&w, i);
    gt_append(&w.text, "}\n");
    return w.text.chars.at;
}

/* The cost formula, in sparse terms. docs/performance.md has the measurements behind it. */
#include "plan/contraction.h"

static const double HALF_FULL = 0.5; /* is always worth a product */

/* What an entry of a product costs. Tensor cores make it less, but not its memory, so only up to a size. */
static const double DENSE_TERM = 0.15, DENSE_TERM_ON_HOST = 0.25, MOST_CHEAP_CELLS = 1 << 26;
static const double CHEAP_TERMS[] = {[GT_TF32] = 0.03, [GT_BF16] = 0.01};

static const double SHARED_WEIGHTS = 0.4; /* a sparse step has to gather their gradients from all positions */

/* What a product costs besides its entries. */
static const double WITH_GATHERS = 8192, WITHOUT_GATHERS = 16;
static const double WITHOUT_TABLES = -6000; /* a gain: CUDA trains faster when no step reads a table */

/* At few rows, a model of up to so many entries is judged as a whole, by these costs. */
static const double SMALL_MODEL = 1 << 21, SMALL_MODEL_TERM = 0.1, SMALL_MODEL_WITHOUT_TABLES = -12000;
/* With tables, its kernel is also slower at each stage between two layers, other than their activation. */
static const double STAGE_WITHOUT_TABLES = -1000;

static double dense_term(const gt_request *request, double cells, int32_t positions) {
    if (request->target == GT_FOR_CUDA && request->precision != GT_F32 && cells <= MOST_CHEAP_CELLS)
        return CHEAP_TERMS[request->precision];
    return (request->target == GT_FOR_HOST ? DENSE_TERM_ON_HOST : DENSE_TERM) *
           (positions > 1 ? SHARED_WEIGHTS : 1);
}

bool gt_is_worth_zeros(const gt_lifter *l, double terms, double cells, int32_t positions,
                       bool is_whole_level) {
    const gt_request *request = l->request;
    if (is_whole_level && l->padding == GT_PAD_ALWAYS && cells <= SMALL_MODEL)
        return true;
    double besides = !is_whole_level || l->padding == GT_PAD_RARELY ? WITH_GATHERS
                     : gt_trains_on_cuda(request)                   ? WITHOUT_TABLES
                                                                    : WITHOUT_GATHERS;
    return terms >= GT_MIN(dense_term(request, cells, positions) * cells + besides, HALF_FULL * cells);
}

typedef struct {
    double rows, terms;
    int32_t longest, last_stage;
} level_size;

/* A small model's fastest kernels need all of it to be dense, or all of it sparse. One that skips levels has
 * tables in any case. */
gt_padding gt_choose_padding(const gt_lifter *l) {
    if (l->has_skips || !l->request->has_few_rows)
        return l->has_skips ? GT_PAD_RARELY : GT_PAD_BY_COST;
    level_size *levels = GT_TAKE(l->arena, level_size, l->items.count + 1);
    levels[0].rows = l->graph->inputs.count;
    for (const gt_item *item = l->items.at; item < l->items.at + l->items.count; item++)
        if (item->kind == GT_ITEM_CONTRACTION) {
            levels[item->depth].rows++;
            levels[item->depth].terms += item->count;
            levels[item->depth].longest = GT_MAX(levels[item->depth].longest, item->count);
        } else if (!item->uniform) {
            levels[item->depth].last_stage = GT_MAX(levels[item->depth].last_stage, item->stage);
        }
    double cells = 0, terms = 0, stages = 0, stages_since_layer = 0;
    for (const level_size *level = levels + 1; level <= levels + l->items.count; level++) {
        if (level->longest > 2) { /* which a scale and a shift are not */
            cells += level->rows * level[-1].rows;
            terms += level->terms;
            stages += GT_MAX(stages_since_layer - 2, 0);
            stages_since_layer = 0;
        }
        stages_since_layer += 1 + level->last_stage;
    }
    gt_arena_drop(l->arena, levels);
    if (cells > SMALL_MODEL)
        return GT_PAD_BY_COST;
    double dense = SMALL_MODEL_TERM * cells + SMALL_MODEL_WITHOUT_TABLES + STAGE_WITHOUT_TABLES * stages;
    return terms >= dense ? GT_PAD_ALWAYS : GT_PAD_RARELY;
}

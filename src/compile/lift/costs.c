/* The cost formula, in sparse terms. docs/performance.md has the measurements behind it. */
#include "compile/lift/contraction.h"

static double dense_term(const gt_request *request, double cells, int32_t positions) {
    const gt_costs *costs = request->costs;
    double full = costs->dense_term[GT_F32], own = costs->dense_term[request->precision];
    if (own < full && cells <= costs->most_cheap_entries)
        return own;
    return full * (positions > 1 ? GT_SHARED_WEIGHTS_COST : 1);
}

bool gt_is_worth_zeros(const gt_lifter *l, double terms, double cells, int32_t positions,
                       bool is_whole_level) {
    const gt_request *request = l->request;
    if (is_whole_level && l->padding == GT_PAD_ALWAYS && cells <= GT_SMALL_MODEL)
        return true;
    bool gathers = !is_whole_level || l->padding == GT_PAD_RARELY;
    /* A piece's lanes share its weights, as positions do. */
    int32_t lanes = l->more_lanes + 1;
    terms *= lanes;
    cells *= lanes;
    positions = GT_MAX(positions, lanes);
    double dense =
        dense_term(request, cells, positions) * cells + (gathers ? GT_GATHERING_GEMM_COST : GT_GEMM_COST);
    return terms + (gathers ? 0 : gt_first_table_cost(request)) >= dense || 2 * terms >= cells;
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
            levels[item->depth].terms += item->count + item->hidden_terms;
            levels[item->depth].longest =
                GT_MAX(levels[item->depth].longest, item->count + item->hidden_terms);
        } else if (!item->invariant && item->kind != GT_ITEM_LIST) {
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
    if (cells > GT_SMALL_MODEL)
        return GT_PAD_BY_COST;
    double tables = gt_first_table_cost(l->request) * (GT_SMALL_MODEL_TABLES + GT_SMALL_MODEL_STAGE * stages);
    return terms + tables >= GT_SMALL_MODEL_TERM * cells ? GT_PAD_ALWAYS : GT_PAD_RARELY;
}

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
    double units, sources, terms;
    int32_t longest, last_stage;
} level_size;

/* `depths` has the last depth that has read each node. */
static void measure(const gt_lifter *l, const gt_item *item, int32_t *depths, level_size *level) {
    if (item->kind != GT_ITEM_CONTRACTION) {
        level->last_stage = GT_MAX(level->last_stage, item->stage);
        return;
    }
    level->units++;
    level->terms += item->count + item->hidden_terms;
    level->longest = GT_MAX(level->longest, item->count + item->hidden_terms);
    for (const gt_term *term = l->terms.at + item->first, *end = term + item->count; depths && term < end;
         term++)
        if (term->weight != GT_NONE && term->source != GT_NONE && depths[-2 - term->source] != item->depth) {
            depths[-2 - term->source] = item->depth;
            level->sources += gt_is_dot_term(l, *term) ? gt_referred_list(l, term->source)->count : 1;
        }
}

/* A small model's fastest kernels need all of it to be dense, or all of it sparse. One that skips levels has
 * tables in any case, and is taken for layers if it is full enough. */
gt_padding gt_choose_padding(const gt_lifter *l, gt_item *const *items, int32_t count) {
    if (!l->has_skips && !l->request->has_few_rows)
        return GT_PAD_BY_COST;
    int32_t *depths = l->has_skips ? GT_TAKE(l->arena, int32_t, l->graph->count) : NULL;
    double cells = 0, terms = 0, stages = 0, stages_since_layer = 0, below = l->graph->inputs.count;
    for (int32_t i = 0, depth = 1; i < count; depth++) {
        level_size level = {0};
        for (; i < count && (items[i]->invariant || items[i]->depth <= depth); i++)
            if (!items[i]->invariant && items[i]->depth == depth)
                measure(l, items[i], depths, &level);
        if (level.longest > 2) { /* which a scale and a shift are not */
            cells += level.units * (l->has_skips ? level.sources : below);
            terms += level.terms;
            stages += GT_MAX(stages_since_layer - 2, 0);
            stages_since_layer = 0;
        }
        stages_since_layer += 1 + level.last_stage;
        below = level.units;
    }
    gt_arena_drop(l->arena, depths);
    if (l->has_skips)
        return terms >= GT_LAYERED_FILL * cells + GT_CHANCE_EDGES ? GT_PAD_BY_COST : GT_PAD_RARELY;
    if (cells > GT_SMALL_MODEL)
        return GT_PAD_BY_COST;
    double tables = gt_first_table_cost(l->request) * (GT_SMALL_MODEL_TABLES + GT_SMALL_MODEL_STAGE * stages);
    return terms + tables >= GT_SMALL_MODEL_TERM * cells ? GT_PAD_ALWAYS : GT_PAD_RARELY;
}

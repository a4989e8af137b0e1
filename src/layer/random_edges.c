/* Chooses absent edges at random, in time that follows the present and the chosen ones. */
#include "base/sample.h"
#include "base/sort.h"
#include "graph/walk.h"
#include "layer/edges.h"

typedef struct {
    gt_choice *choice;
    uint64_t key;
    gt_vacancies vacancies;
    GT_LIST(int64_t) chosen;
} drawing;

typedef struct {
    int64_t *at;
    int32_t count;
} key_list;

/* By unit: whether it reaches an output in some call. */
static bool *find_live_units(gt_arena *arena, const gt_graph *g, const gt_layer *layer) {
    const bool *live = gt_reached(arena, g, g->outputs.at, g->outputs.count, false);
    bool *is_live = GT_TAKE(arena, bool, layer->units);
    for (const gt_call *call = layer->calls; call < layer->calls + layer->call_count; call++) {
        const gt_block *block = &g->blocks[call->units];
        for (int32_t entry = 0; entry < block->count; entry++)
            if (gt_block_node(g, block, entry) != GT_NO_NODE && live[gt_block_node(g, block, entry)])
                is_live[gt_block_position(block, entry) / gt_count_places(g, layer, *call)] = true;
    }
    return is_live;
}

static void sort_by_rank(gt_arena *arena, const gt_layer *layer, gt_ints *units) {
    int32_t *ranks = GT_TAKE(arena, int32_t, units->count);
    for (int32_t i = 0; i < units->count; i++)
        ranks[i] = layer->unit_ranks[units->at[i]];
    gt_sort_by(arena, units->at, ranks, units->count);
}

/* How many of the units, which ascend by rank, the source may feed. They are the last. */
static int32_t count_reachable(const drawing *job, int32_t source, const gt_ints *units) {
    const gt_layer *layer = &job->choice->layer;
    int32_t low = 0, high = layer->unit_ranks ? units->count : 0;
    while (low < high) {
        int32_t middle = low + (high - low) / 2;
        if (layer->unit_ranks[units->at[middle]] <= layer->source_ranks[source])
            low = middle + 1;
        else
            high = middle;
    }
    return job->vacancies.has_source[source] ? units->count - low : 0;
}

/* The numbers of the edges that are taken, ascending. Where every edge is usable, those are their keys. */
static key_list number_taken(gt_arena *arena, const drawing *job, const gt_ints *units,
                             const int64_t *starts) {
    const gt_layer *layer = &job->choice->layer;
    int64_t *keys = job->vacancies.taken.at;
    if (!layer->listed && !layer->unit_ranks &&
        starts[layer->inputs] == (int64_t)layer->inputs * layer->units)
        return (key_list){keys, job->vacancies.taken.count};
    int32_t *from_end = GT_TAKE(arena, int32_t, layer->units);
    for (int32_t i = 0; i < units->count; i++)
        from_end[units->at[i]] = units->count - i;
    key_list taken = {GT_TAKE(arena, int64_t, job->vacancies.taken.count), 0};
    for (int32_t i = 0; i < job->vacancies.taken.count; i++) {
        gt_edge edge = gt_edge_of_key(layer, keys[i]);
        int64_t number = starts[edge.source + 1] - from_end[edge.unit];
        if (from_end[edge.unit] > 0 && number >= starts[edge.source] && (i == 0 || keys[i] != keys[i - 1]))
            taken.at[taken.count++] = number;
    }
    gt_sort_keys(arena, taken.at, taken.count);
    return taken;
}

/* The usable edges into these units are numbered in order. Those that are taken are then skipped by counting.
 */
static void choose_among(gt_arena *arena, drawing *job, gt_ints *units) {
    const gt_layer *layer = &job->choice->layer;
    if (units->count == 0 || job->chosen.count == job->choice->count)
        return;
    if (layer->unit_ranks)
        sort_by_rank(arena, layer, units);
    int64_t *starts = GT_TAKE(arena, int64_t, layer->inputs + 1); /* by source: its first number */
    for (int32_t i = 0; i < layer->inputs; i++)
        starts[i + 1] = starts[i] + count_reachable(job, i, units);
    const key_list taken = number_taken(arena, job, units, starts);
    int64_t absent = starts[layer->inputs] - taken.count;
    int32_t count = (int32_t)GT_MIN(job->choice->count - job->chosen.count, absent);
    const int64_t *drawn = gt_sample(arena, job->key, absent, count);
    for (int32_t i = 0, skipped = 0, source = 0; i < count; i++) {
        while (skipped < taken.count && taken.at[skipped] <= drawn[i] + skipped)
            skipped++;
        int64_t number = drawn[i] + skipped;
        while (starts[source + 1] <= number)
            source++;
        gt_edge edge = {source, units->at[units->count - (starts[source + 1] - number)]};
        GT_PUSH(arena, job->chosen, gt_edge_key(layer, edge));
    }
}

/* A unit that feeds nothing comes last, since its weights would neither learn nor be pruned. */
void gt_draw_edges(gt_arena *arena, const gt_vacancies *vacancies, const bool *is_live, uint64_t key,
                   gt_choice *choice) {
    drawing job = {choice, key, .vacancies = *vacancies};
    gt_ints units[2] = {0};
    for (int32_t j = 0; j < choice->layer.units; j++)
        if (vacancies->has_unit[j])
            GT_PUSH(arena, units[!is_live[j]], j);
    choose_among(arena, &job, &units[0]);
    choose_among(arena, &job, &units[1]);
    gt_set_chosen(arena, choice, job.chosen.at, job.chosen.count);
}

typedef struct {
    const gt_graph *graph;
    gt_choice *choice;
    uint64_t key;
} request;

static gt_status draw(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    const request *r = context;
    gt_vacancies vacancies = gt_find_vacancies(arena, r->graph, r->choice);
    gt_draw_edges(arena, &vacancies, find_live_units(arena, r->graph, &r->choice->layer), r->key, r->choice);
    return GT_OK;
}

gt_status gt_choose_at_random(const gt_graph *g, gt_choice *choice, uint64_t key, gt_error *err) {
    return gt_with_arena(draw, &(request){g, choice, key}, err);
}

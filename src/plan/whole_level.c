/* Pruning leaves a layer with units and sources that have few edges or none. Running those apart would add
 * steps that the whole layer never had, so they stay in its product, in their order. */
#include "base/random.h"
#include "plan/contraction.h"

enum {
    FREE_ZEROS = 256,       /* of units without edges, which cost less than a step for those would */
    BLOCK_SOURCES = 4,      /* neighbours with the same readers, which chance rarely gives */
    MOST_BLANKED = 1 << 20, /* weights of a product that would gain little by leaving unread inputs out, */
    BLANK_SHARE = 16        /* unless they are more than one in this many */
};
static const double MOST = 0.75;

typedef struct {
    int32_t readers, first_unit;
    uint64_t signature; /* of the set of its readers */
    int32_t column;
} source;

typedef struct {
    gt_level *level;
    int32_t units;
    int32_t first, span; /* the sources from the least that is read to the most */
    int64_t edges;
    source *sources;
    int32_t read_sources, idle_units;
    bool is_connected, has_even_units;
} survey;

static gt_term *edges_end(const gt_unit *unit) {
    return unit->edges + unit->edge_count;
}

static bool is_unread_input(const gt_lifter *l, int32_t slot) { /* x has the first slots */
    return slot >= 0 && slot < l->graph->inputs.count &&
           !(l->marks[l->graph->inputs.at[slot]] & GT_MARK_READ);
}

static void find_span(survey *s) {
    int32_t least = INT32_MAX, most = 0;
    for (const gt_unit *unit = s->level->units.at; unit < s->level->units.at + s->level->units.count; unit++)
        for (const gt_term *edge = unit->edges; edge < edges_end(unit); edge++)
            if (gt_is_open(*edge)) {
                least = GT_MIN(least, edge->source);
                most = GT_MAX(most, edge->source);
                s->edges++;
            }
    s->first = least;
    s->span = most - least + 1;
}

/* CUDA's products read the data where it lies, so they gain more from whole rows of it than they lose. */
static bool blanks_unread_inputs(const survey *s, int32_t unread) {
    return s->level->lifter->request->target == GT_FOR_CUDA &&
           ((int64_t)s->span * s->units <= MOST_BLANKED || unread <= s->span / BLANK_SHARE);
}

static void widen_span(survey *s) {
    if (s->first >= s->level->first_column)
        return;
    survey wider = *s;
    while (is_unread_input(s->level->lifter, wider.first - 1)) {
        wider.first--;
        wider.span++;
    }
    while (is_unread_input(s->level->lifter, wider.first + wider.span))
        wider.span++;
    if (wider.span <= 2 * s->span && blanks_unread_inputs(&wider, wider.span - s->span))
        *s = wider;
}

static void count_readers(survey *s) {
    const gt_level *level = s->level;
    int32_t *parents = GT_TAKE(level->lifter->arena, int32_t, s->units), sets = s->units, last_length = 0;
    s->has_even_units = true;
    for (int32_t m = 0; m < s->units; m++) {
        const gt_unit *unit = &level->units.at[m];
        uint64_t mark = gt_mix(0, (uint64_t)m);
        int32_t length = 0;
        parents[m] = m;
        for (const gt_term *edge = unit->edges; edge < edges_end(unit); edge++) {
            if (!gt_is_open(*edge))
                continue;
            source *read = &s->sources[edge->source - s->first];
            s->read_sources += read->readers == 0;
            read->first_unit = read->readers++ ? read->first_unit : m;
            read->signature += mark;
            int32_t own = gt_find_set(parents, m), other = gt_find_set(parents, read->first_unit);
            sets -= own != other;
            parents[own] = other;
            length++;
        }
        s->idle_units += length == 0;
        s->has_even_units &= m == 0 || length == last_length;
        last_length = length;
    }
    s->is_connected = sets - s->idle_units == 1;
    gt_arena_drop(level->lifter->arena, parents);
}

/* Whether the level was built as several products, or with sources of each unit's own. */
static bool has_parts(const survey *s) {
    int64_t terms = s->edges, in_blocks = 0;
    if (s->is_connected && (double)terms >= MOST * s->read_sources * (s->units - s->idle_units))
        return false;
    for (int32_t k = 0, end = 0; k < s->span; k = end) {
        while (end < s->span && s->sources[end].signature == s->sources[k].signature)
            end++;
        in_blocks += end - k >= BLOCK_SOURCES ? (int64_t)(end - k) * s->sources[k].readers : 0;
    }
    return (double)in_blocks >= MOST * (double)terms || (terms == s->read_sources && s->has_even_units);
}

/* Gives false if they have a gap that is not an unread input. */
static bool list_sources(const survey *s, gt_ints *slots) {
    gt_lifter *l = s->level->lifter;
    bool blanks = blanks_unread_inputs(s, s->span - s->read_sources);
    for (int32_t k = 0; k < s->span; k++) {
        if (s->sources[k].readers == 0 && !is_unread_input(l, s->first + k))
            return false;
        s->sources[k].column = slots->count;
        if (s->sources[k].readers > 0 || blanks)
            GT_PUSH(l->arena, *slots, s->first + k);
    }
    return true;
}

static void claim(const survey *s, const gt_ints *slots) {
    gt_level *level = s->level;
    gt_lifter *l = level->lifter;
    int32_t *units = GT_TAKE(l->arena, int32_t, s->units),
            *weights = gt_arena_filled(l->arena, (size_t)s->units * (size_t)slots->count, GT_NONE);
    gt_bucket bucket = {units, slots->at, weights, s->units, slots->count, 0, true};
    for (int32_t m = 0; m < s->units; m++) {
        int32_t *row = weights + (size_t)m * (size_t)slots->count;
        units[m] = m;
        const gt_unit *unit = &level->units.at[m];
        for (const gt_term *edge = unit->edges; edge < edges_end(unit); edge++)
            if (gt_is_open(*edge) && row[s->sources[edge->source - s->first].column] == GT_NONE) {
                row[s->sources[edge->source - s->first].column] = edge->weight;
                bucket.terms += gt_claim_edge(level, unit, (int32_t)(edge - unit->edges));
            }
    }
    for (int32_t k = 0; k < slots->count; k++)
        if (s->sources[slots->at[k] - s->first].readers == 0) {
            l->blanks = l->blanks ? l->blanks : GT_TAKE(l->arena, bool, l->graph->inputs.count);
            l->blanks[slots->at[k]] = true;
        }
    gt_write_product(level, &bucket);
    gt_arena_drop(l->arena, weights);
    gt_arena_drop(l->arena, units);
}

/* A zero for an absent weight would carry a NaN out of the branch that a select hides it in. */
static bool has_hidden_row(const gt_level *level) {
    for (int32_t row = 0; row < level->row_count; row++)
        if (level->rows[row]->hidden)
            return true;
    return false;
}

static bool has_even_positions(const gt_level *level) {
    for (int32_t m = 1; m < level->units.count; m++)
        if (level->units.at[m].positions != level->units.at[0].positions)
            return false;
    return true;
}

static bool is_worth_a_product(const survey *s, int32_t sources) {
    const gt_level *level = s->level;
    int32_t positions = level->units.at[0].positions;
    double cells = (double)level->row_count * sources, idle = (double)s->idle_units * positions * sources;
    return (int64_t)s->units * sources <= INT32_MAX &&
           gt_is_worth_zeros(level->lifter, (double)level->open_terms,
                             idle <= FREE_ZEROS ? cells - idle : cells, positions, true);
}

bool gt_try_whole_level(gt_level *level) {
    gt_lifter *l = level->lifter;
    if (!l->reshapes || level->open_terms == 0 || !has_even_positions(level) || has_hidden_row(level))
        return false;
    survey s = {level, .units = level->units.count};
    find_span(&s);
    widen_span(&s);
    /* Only inputs may be gaps in the span; and a full product needs none of this. */
    if (s.span > s.edges + l->graph->inputs.count || s.edges == (int64_t)s.units * s.span)
        return false;
    s.sources = GT_TAKE(l->arena, source, s.span);
    count_readers(&s);
    gt_ints slots = {0};
    level->is_one_layer = !has_parts(&s) && list_sources(&s, &slots);
    bool takes = level->is_one_layer && is_worth_a_product(&s, slots.count);
    if (takes)
        claim(&s, &slots);
    gt_arena_drop(l->arena, slots.at);
    gt_arena_drop(l->arena, s.sources);
    return takes;
}

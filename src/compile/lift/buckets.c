/* Finds the sets of units and sources that are joined by enough edges to run as a GEMM: all of the level if
 * it is what pruning leaves of a layer, and else its parts. Every pass is linear in the edges: nothing is
 * compared in pairs. */
#include "base/random.h"
#include "base/sort.h"
#include "compile/lift/contraction.h"

typedef enum { WHOLE_LAYERS, OVERLAPPING_GEMMS, PRUNED_LAYERS } pass;

typedef struct {
    int32_t id, readers, first_unit, last_unit;
    uint64_t signature; /* of the set of its readers */
    int32_t group, column, least_weight;
} source;

typedef struct {
    gt_ints sources, units;
    gt_ints edges; /* by unit */
} group;

/* Units and sources that edges link. */
typedef struct {
    int64_t units, sources, edges, strays;
} island;

typedef struct {
    gt_level *level;
    gt_arena *arena;
    int64_t level_terms;
    bool is_one_layer; /* as far as its wiring tells, so any small GEMMs in it are there by chance */
    GT_LIST(group) groups;

    /* A survey of the open edges, as of when they had so many terms. */
    int64_t surveyed_terms, edges;
    GT_LIST(source) sources;
    int32_t *parents, *lengths; /* by unit: its island, and its edges */
    island *islands;            /* by their roots */
} search;

static inline source *source_of(search *s, int32_t id) {
    int32_t *number = &s->level->lifter->source_numbers->at[id]; /* stale unless the source points back */
    if (*number >= s->sources.count || s->sources.at[*number].id != id) {
        *number = s->sources.count;
        GT_PUSH(s->arena, s->sources, (source){.id = id, .last_unit = GT_NONE, .least_weight = INT32_MAX});
    }
    return &s->sources.at[*number];
}

static island *island_of(const search *s, int32_t unit) {
    return &s->islands[gt_find_set(s->parents, unit)];
}

static bool is_stray(const search *s, const source *read) {
    return (int64_t)read->readers * GT_STRAY_SHARE < island_of(s, read->first_unit)->units;
}

static void count_readers(search *s, int32_t u) {
    const gt_unit *unit = &s->level->units.at[u];
    uint64_t mark = gt_mix(0, (uint64_t)u);
    int32_t linked = s->parents[u] = u, length = 0;
    for (const gt_term *edge = unit->edges; edge < unit->edges + unit->edge_count; edge++) {
        source *read = gt_is_open(*edge) ? source_of(s, edge->source) : NULL;
        if (!read || read->last_unit == u)
            continue;
        read->first_unit = read->readers++ ? read->first_unit : u;
        read->last_unit = u;
        read->signature += mark;
        read->least_weight = GT_MIN(read->least_weight, edge->weight);
        length++;
        if (read->first_unit != linked) {
            linked = read->first_unit;
            s->parents[gt_find_set(s->parents, u)] = gt_find_set(s->parents, linked);
        }
    }
    s->edges += s->lengths[u] = length;
    s->islands[u] = (island){0};
}

static void survey(search *s) {
    if (s->surveyed_terms == s->level->open_terms)
        return;
    s->surveyed_terms = s->level->open_terms;
    s->edges = s->sources.count = 0;
    for (int32_t u = 0; u < s->level->units.count; u++)
        count_readers(s, u);
    for (int32_t u = 0; u < s->level->units.count; u++) {
        island_of(s, u)->units++;
        island_of(s, u)->edges += s->lengths[u];
    }
    for (const source *read = s->sources.at; read < s->sources.at + s->sources.count; read++) {
        island_of(s, read->first_unit)->sources++;
        island_of(s, read->first_unit)->strays += is_stray(s, read);
    }
}

/* Pruning leaves a few strays by chance, and a step for those would cost more than their zeros. */
static bool is_left_out(const search *s, const source *read, pass kind) {
    const island *own = island_of(s, read->first_unit);
    if (kind == OVERLAPPING_GEMMS)
        return read->readers < 2;
    return is_stray(s, read) && (kind == WHOLE_LAYERS || own->strays * GT_STRAY_SHARE > own->sources);
}

static void group_sources(search *s, pass kind) {
    gt_map numbers = {0};
    for (source *read = s->sources.at; read < s->sources.at + s->sources.count; read++) {
        int32_t set = gt_find_set(s->parents, read->first_unit);
        read->group = read->last_unit = GT_NONE;
        if (is_left_out(s, read, kind))
            continue;
        int32_t *number =
            gt_map_entry(s->arena, &numbers, kind == OVERLAPPING_GEMMS ? read->signature : (uint64_t)set);
        if (*number < 0) {
            *number = s->groups.count;
            GT_PUSH(s->arena, s->groups, (group){0});
        }
        read->group = *number;
        GT_PUSH(s->arena, s->groups.at[*number].sources, read->id);
    }
    gt_map_drop(s->arena, &numbers);
}

static void group_units(search *s) {
    for (int32_t u = 0; u < s->level->units.count; u++) {
        const gt_unit *unit = &s->level->units.at[u];
        for (const gt_term *edge = unit->edges; edge < unit->edges + unit->edge_count; edge++) {
            source *read = gt_is_open(*edge) ? source_of(s, edge->source) : NULL;
            if (!read || read->group == GT_NONE || read->last_unit == u)
                continue;
            read->last_unit = u;
            group *g = &s->groups.at[read->group];
            /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): a source's group exists */
            if (g->units.count == 0 || g->units.at[g->units.count - 1] != u) {
                GT_PUSH(s->arena, g->units, u);
                GT_PUSH(s->arena, g->edges, 0);
            }
            g->edges.at[g->edges.count - 1]++;
        }
    }
}

/* A zero for an absent weight makes a NaN of a source that is not finite. That is allowed only where it would
 * be noticed, and the run repeated by an exact program. */
static bool must_be_exact(const gt_level *level, const gt_ints *units) {
    for (int32_t m = 0; m < units->count; m++)
        for (int32_t p = 0; p < level->units.at[units->at[m]].positions; p++)
            if (level->rows[level->ordered_rows[level->units.at[units->at[m]].first_row + p]]->hidden)
                return true;
    return level->lifter->request->is_exact;
}

static bool are_consecutive(const search *s, const gt_ints *sources) {
    int32_t least = INT32_MAX, most = 0;
    for (int32_t k = 0; k < sources->count; k++) {
        least = GT_MIN(least, sources->at[k]);
        most = GT_MAX(most, sources->at[k]);
    }
    return most - least + 1 == sources->count && most < s->level->first_column;
}

/* Drops the group's stray units, and judges what is left. */
static bool is_worth_a_gemm(const search *s, group *g, double least_fill, int32_t least_sources) {
    int64_t edges = 0, units = 0, sources = g->sources.count;
    for (int32_t i = 0; i < g->units.count; i++)
        if ((int64_t)g->edges.at[i] * GT_STRAY_SHARE >= sources) {
            edges += g->edges.at[i];
            g->units.at[units++] = g->units.at[i];
        }
    g->units.count = (int32_t)units;
    if (units == 0 || sources < least_sources || (double)edges < least_fill * (double)(units * sources) ||
        units * sources > INT32_MAX)
        return false;
    int32_t positions = s->level->units.at[g->units.at[0]].positions;
    /* Among sparse levels, a gather for sources that are read about once saves nothing. */
    if (s->level->lifter->has_skips && positions == 1 && edges < 2 * sources &&
        !are_consecutive(s, &g->sources))
        return false;
    if (edges < units * sources && must_be_exact(s->level, &g->units))
        return false;
    int64_t terms = edges * positions;
    if (!gt_is_worth_zeros(s->level->lifter, (double)terms, (double)(units * sources) * positions, positions,
                           false))
        return false;
    return terms >= s->level_terms || (terms >= GT_MANY_TERMS && units >= 4 && sources >= 4) ||
           (!s->is_one_layer && terms * GT_LEVEL_SHARE >= s->level_terms && units >= 2 &&
            units * sources >= 4);
}

/* Consecutive slots need no gather. Failing that, the order of the weights may save theirs. */
static void order_sources(search *s, gt_ints *sources) {
    int32_t *keys = GT_TAKE(s->arena, int32_t, sources->count);
    bool consecutive = are_consecutive(s, sources);
    for (int32_t k = 0; k < sources->count; k++)
        keys[k] = consecutive ? sources->at[k] : source_of(s, sources->at[k])->least_weight;
    gt_sort_by(s->arena, sources->at, keys, sources->count);
    gt_arena_drop(s->arena, keys);
}

static void order_units(search *s, gt_ints *units, int32_t number) {
    int32_t *keys = gt_arena_filled(s->arena, (size_t)units->count, INT32_MAX);
    for (int32_t m = 0; m < units->count; m++) {
        const gt_unit *unit = &s->level->units.at[units->at[m]];
        for (const gt_term *edge = unit->edges; edge < unit->edges + unit->edge_count; edge++)
            if (gt_is_open(*edge) && edge->weight < keys[m] && source_of(s, edge->source)->group == number)
                keys[m] = edge->weight;
    }
    gt_sort_by(s->arena, units->at, keys, units->count);
    gt_arena_drop(s->arena, keys);
}

/* Takes an edge's terms out of their rows, and gives how many they are. */
static int32_t claim_edge(gt_level *level, const gt_unit *unit, int32_t edge) {
    unit->edges[edge] = (gt_term){GT_NONE, GT_NONE};
    if (!unit->terms)
        return 1;
    int32_t claimed = 0;
    for (int32_t p = 0; p < unit->positions; p++) {
        int32_t term = unit->terms[(size_t)edge * (size_t)unit->positions + (size_t)p];
        if (term != GT_NONE) {
            level->lifter->terms.at[term] = unit->edges[edge];
            claimed++;
        }
    }
    return claimed;
}

static void claim(search *s, const group *g, int32_t number, bool is_layer) {
    gt_lifter *l = s->level->lifter;
    for (int32_t k = 0; k < g->sources.count; k++) {
        source *read = source_of(s, g->sources.at[k]);
        read->group = number;
        read->column = k;
        if (read->readers == 0 && !l->masked_columns)
            l->masked_columns = GT_TAKE(l->arena, bool, l->graph->inputs.count);
        if (read->readers == 0) /* an input that the load makes 0 */
            l->masked_columns[read->id] = true;
    }
    size_t width = (size_t)g->sources.count;
    int32_t *weights = gt_arena_filled(s->arena, (size_t)g->units.count * width, GT_NONE);
    gt_bucket bucket = {g->units.at,    g->sources.at,    weights,
                        g->units.count, g->sources.count, .is_layer = is_layer};
    for (int32_t m = 0; m < g->units.count; m++) {
        const gt_unit *unit = &s->level->units.at[g->units.at[m]];
        int32_t *row = weights + (size_t)m * width;
        for (int32_t e = 0; e < unit->edge_count; e++) {
            const source *read = gt_is_open(unit->edges[e]) ? source_of(s, unit->edges[e].source) : NULL;
            if (read && read->group == number && row[read->column] == GT_NONE) {
                row[read->column] = unit->edges[e].weight;
                bucket.terms += claim_edge(s->level, unit, e);
            }
        }
    }
    s->level->open_terms -= bucket.terms;
    gt_write_gemm(s->level, &bucket);
    gt_arena_drop(s->arena, weights);
}

static void drop_group(const search *s, const group *g) {
    gt_arena_drop(s->arena, g->sources.at);
    gt_arena_drop(s->arena, g->units.at);
    gt_arena_drop(s->arena, g->edges.at);
}

static void run_pass(search *s, pass kind) {
    if (s->level->open_terms == 0)
        return;
    survey(s);
    group_sources(s, kind);
    group_units(s);
    for (int32_t number = 0; number < s->groups.count; number++) {
        group *g = &s->groups.at[number];
        if (is_worth_a_gemm(s, g, kind == PRUNED_LAYERS ? 0 : GT_NEARLY_FULL,
                            kind == OVERLAPPING_GEMMS ? 2 : 1)) {
            order_sources(s, &g->sources);
            order_units(s, &g->units, number);
            claim(s, g, number, false);
        }
        drop_group(s, g);
    }
    s->groups.count = 0;
}

/* A block is neighbouring sources with the same readers, or one source whose readers are neighbours. */
static int64_t count_edges_in_blocks(search *s, const gt_ints *sources) {
    int64_t total = 0;
    for (int32_t k = 0, end = 0; k < sources->count; k = end) {
        const source *read = source_of(s, sources->at[k]);
        while (end < sources->count && source_of(s, sources->at[end])->signature == read->signature)
            end++;
        int64_t edges = (int64_t)(end - k) * read->readers;
        if (edges >= GT_BLOCK_EDGES && (end - k > 1 || read->last_unit - read->first_unit < read->readers))
            total += edges;
    }
    return total;
}

/* Whether the level was built as several GEMMs, or with sources of each unit's own. What pruning splits off a
 * layer is small, so it has no loop and may be full by chance. In doubt a small model takes one GEMM, which
 * its fastest kernels need. */
static bool has_parts(search *s, const gt_ints *sources, int32_t empty_units) {
    const gt_lifter *l = s->level->lifter;
    int32_t units = s->level->units.count, islands = 0, full = 0, looped = 0;
    bool has_own_sources = s->edges == sources->count;
    for (const island *i = s->islands; i < s->islands + units; i++) {
        has_own_sources &= s->lengths[i - s->islands] == s->lengths[0];
        islands += i->edges > 0;
        full += i->edges > 0 && i->edges >= i->units * i->sources;
        looped += i->edges > 0 && i->edges >= i->units + i->sources;
    }
    if (l->padding == GT_PAD_ALWAYS && s->edges <= GT_CHANCE_EDGES)
        return has_own_sources && units > GT_CHANCE_UNITS;
    if (looped > 1 ||
        (islands > 1 && full == islands && (looped > 0 || gt_first_table_cost(l->request) == 0)))
        return true;
    if (islands == 1 && (double)s->edges >= GT_NEARLY_FULL * sources->count * (units - empty_units))
        return false;
    return has_own_sources || (double)count_edges_in_blocks(s, sources) >= GT_NEARLY_FULL * (double)s->edges;
}

static bool is_unread_input(const gt_lifter *l, int32_t offset) { /* x has the first activations */
    return offset >= 0 && offset < l->graph->inputs.count &&
           !(l->marks[l->graph->inputs.at[offset]] & GT_MARK_READ);
}

static bool pays_to_span(const search *s, int64_t span) {
    return s->level->lifter->request->costs->reads_data_in_place &&
           (span * s->level->units.count <= GT_MOST_WITH_MASKED_COLUMNS ||
            span - s->sources.count <= span / GT_MASKED_COLUMN_SHARE);
}

/* Gives false if other values than unread inputs lie between the sources. Where it pays, they gain those, and
 * those beside them, so that the GEMM reads the data in place. */
static bool try_spanning(const search *s, gt_ints *sources) {
    const gt_lifter *l = s->level->lifter;
    int32_t first = sources->at[0], end = sources->at[sources->count - 1] + 1, low = first, high = end;
    for (int32_t k = 0, id = first; id < end; id++)
        if (id == sources->at[k])
            k++;
        else if (!is_unread_input(l, id))
            return false;
    while (end <= s->level->first_column && is_unread_input(l, low - 1))
        low--;
    while (is_unread_input(l, high))
        high++;
    if (high - low > 2 * (end - first) || !pays_to_span(s, high - low))
        low = first, high = end;
    if (pays_to_span(s, high - low))
        for (sources->count = 0; low < high; low++)
            GT_PUSH(s->arena, *sources, low);
    return true;
}

/* Pruning leaves a layer with units and sources that have few edges or none. Running those apart would add
 * steps that the whole layer never had, so they stay in its GEMM, in their order. */
static bool try_whole_level(search *s, group *all) {
    const gt_level *level = s->level;
    int32_t positions = level->units.at[0].positions, empty_units = 0;
    survey(s);
    for (int32_t u = 0; u < level->units.count; u++) {
        if (level->units.at[u].positions != positions)
            return false;
        GT_PUSH(s->arena, all->units, u);
        empty_units += s->lengths[u] == 0;
    }
    for (const source *read = s->sources.at; read < s->sources.at + s->sources.count; read++) {
        GT_PUSH(s->arena, all->sources, read->id);
        GT_PUSH(s->arena, all->edges, read->id);
    }
    gt_sort_by(s->arena, all->sources.at, all->edges.at, all->sources.count);
    if (all->sources.count == 0 || must_be_exact(level, &all->units) ||
        has_parts(s, &all->sources, empty_units))
        return false;
    s->is_one_layer = try_spanning(s, &all->sources);
    const int64_t width = all->sources.count, size = width * level->units.count;
    double cells = (double)(level->row_count * width), empty = (double)(width * empty_units) * positions;
    bool is_full = s->edges == size && level->open_terms <= size * positions; /* which needs none of this */
    if (is_full || size > INT32_MAX || (!s->is_one_layer && s->edges < GT_CHANCE_EDGES) ||
        !gt_is_worth_zeros(level->lifter, (double)level->open_terms,
                           empty <= GT_FREE_ZEROS ? cells - empty : cells, positions, true))
        return false;
    claim(s, all, GT_NONE, positions == 1);
    return true;
}

void gt_find_buckets(gt_level *level) {
    gt_lifter *l = level->lifter;
    const int32_t units = level->units.count;
    search s = {level, l->arena, .level_terms = level->open_terms};
    s.parents = GT_TAKE(l->arena, int32_t, units);
    s.lengths = GT_TAKE(l->arena, int32_t, units);
    s.islands = GT_TAKE(l->arena, island, units);
    gt_extend_with_zeros(l->arena, l->source_numbers, level->first_column + level->columns.ends.count);
    /* Where the layers of a large unedited recurrence meet on one level, their own GEMMs cost less than
     * zeros. */
    if (l->request->costs->has_cheap_gemms && !l->graph->unordered && level->rows[0]->may_share_weights &&
        units == level->row_count && level->open_terms >= GT_LARGE_RECURRENCE)
        run_pass(&s, OVERLAPPING_GEMMS);
    s.level_terms = level->open_terms;
    s.surveyed_terms = 0; /* that pass overwrites the last readers */
    group all = {0};
    if (!(l->may_move_slots && try_whole_level(&s, &all)))
        for (pass kind = WHOLE_LAYERS; kind <= PRUNED_LAYERS; kind++)
            run_pass(&s, kind);
    drop_group(&s, &all);
    void *lists[] = {s.parents, s.lengths, s.islands, s.sources.at, s.groups.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(l->arena, lists[i]);
}

/* Finds the matrix products among a level's dots from their lists alone, in a time that does not follow the
 * number of terms. A list of weights is a unit, a list of sources a position, and a product has a dot for
 * each pair. */
#include "base/random.h"
#include "base/sort.h"
#include "compile/lift/contraction.h"

/* At an image's border a filter has only some of its weights. Those are a part of its whole list. */
typedef struct gt_list_part {
    int32_t whole;  /* a list's number */
    int32_t places; /* in `list_places`: where the members lie in the whole, then its length; or GT_NONE for
                       all */
    int32_t least_weight; /* plus one, or 0 until it is needed */
} list_part;

typedef struct {
    int32_t row, term;
    int32_t whole, position;
} cell;

typedef struct {
    gt_level *level;
    gt_lifter *lifter;
    GT_LIST(cell) cells;
    gt_interner positions; /* the offsets of each one's sources, with GT_NONE where it has no term */
    gt_map by_lists;
    gt_ints line;
    int64_t terms;
} search;

typedef struct {
    const int32_t *cells; /* numbers */
    int32_t cell_count, length;
    gt_ints wholes, positions;
    int32_t *grid; /* units x positions: the numbers of the cells */
} product;

static void find_part(gt_lifter *l, int32_t number, int32_t longer, gt_ints *places) {
    const gt_graph *g = l->graph;
    const gt_node_list *part = &g->lists.at[number], *whole = &g->lists.at[longer];
    places->count = 0;
    for (int32_t k = 0; k < whole->count && places->count < part->count; k++)
        if (gt_list_member(g, whole, k) == gt_list_member(g, part, places->count))
            GT_PUSH(l->arena, *places, k);
    if (places->count < part->count)
        return;
    GT_PUSH(l->arena, *places, whole->count);
    bool is_all = part->count == whole->count;
    l->list_parts[number] = (list_part){
        longer, is_all ? GT_NONE : gt_intern(l->arena, &l->list_places, places->at, places->count), 0};
}

/* A list's whole is the longest that has its first weight, if that has them all in their order. A filter's
 * weights are no column of a matrix, so those are not searched. */
static void find_parts(gt_lifter *l) {
    const gt_graph *g = l->graph;
    gt_ints lists = {0}, places = {0};
    int32_t *longest = GT_TAKE(l->arena, int32_t, g->count); /* by first weight: a list, from 1 */
    l->list_parts = GT_TAKE(l->arena, list_part, g->lists.count);
    for (const gt_item *item = l->items.at + l->items.count; item-- > l->items.at;)
        if (item->kind == GT_ITEM_LIST && item->invariant) {
            int32_t number = gt_leaf_number(g, item->node);
            GT_PUSH(l->arena, lists, number);
            l->list_parts[number] = (list_part){number, GT_NONE, 0};
            longest[gt_operand(g, item->node, 0)] = number + 1;
        }
    for (const int32_t *number = lists.at; number < lists.at + lists.count; number++)
        for (int32_t k = 0; g->lists.at[*number].stride <= 1 && k < g->lists.at[*number].count; k++) {
            int32_t *best = &longest[gt_list_member(g, &g->lists.at[*number], k)];
            if (*best > 0 && g->lists.at[*best - 1].count < g->lists.at[*number].count)
                *best = *number + 1;
        }
    for (const int32_t *number = lists.at; number < lists.at + lists.count; number++) {
        int32_t best = longest[gt_list_member(g, &g->lists.at[*number], 0)] - 1;
        if (best != *number)
            find_part(l, *number, best, &places);
    }
    gt_arena_drop(l->arena, longest);
    gt_arena_drop(l->arena, lists.at);
    gt_arena_drop(l->arena, places.at);
}

static int32_t offset_of_member(const gt_lifter *l, const gt_node_list *list, int32_t k) {
    return gt_resolved(l, gt_refer_to_member(l, list, k));
}

static int32_t position_of(search *s, list_part part, gt_node sources) {
    gt_lifter *l = s->lifter;
    const gt_node_list *list = gt_list_at(l->graph, sources);
    int32_t length = l->graph->lists.at[part.whole].count, count;
    uint64_t shape = part.places == GT_NONE ? 0 : (uint64_t)part.places + 1;
    int32_t *known = gt_map_entry(l->arena, &s->by_lists, shape << 32 | (uint64_t)sources);
    if (*known >= 0)
        return *known;
    const int32_t *places = part.places == GT_NONE ? NULL : gt_interned(&l->list_places, part.places, &count);
    gt_extend_with_zeros(l->arena, &s->line, length);
    memset(s->line.at, -1, (size_t)length * sizeof *s->line.at);
    for (int32_t k = 0; k < list->count; k++)
        s->line.at[places ? places[k] : k] = offset_of_member(l, list, k);
    return *known = gt_intern(l->arena, &s->positions, s->line.at, length);
}

static void list_cells(search *s) {
    gt_lifter *l = s->lifter;
    for (int32_t row = 0; row < s->level->row_count; row++) {
        const gt_item *item = s->level->rows[row];
        for (int32_t t = item->first; item->hidden_terms > 0 && t < item->first + item->count; t++) {
            gt_term term = l->terms.at[t];
            if (!gt_is_dot_term(l, term))
                continue;
            list_part part = l->list_parts[gt_leaf_number(l->graph, -2 - term.weight)];
            cell found = {row, t, part.whole, position_of(s, part, -2 - term.source)};
            GT_PUSH(l->arena, s->cells, found);
            s->terms += gt_referred_list(l, term.source)->count;
        }
    }
}

/* By cell. Positions with the same units are one product. */
static int32_t *number_products(const search *s) {
    gt_arena *arena = s->lifter->arena;
    uint64_t *signatures = GT_TAKE(arena, uint64_t, s->positions.ends.count);
    for (const cell *c = s->cells.at; c < s->cells.at + s->cells.count; c++)
        signatures[c->position] += gt_mix(0, (uint64_t)c->whole);
    int32_t *products = GT_TAKE(arena, int32_t, s->cells.count);
    gt_map numbers = {0};
    for (int32_t i = 0; i < s->cells.count; i++) {
        int32_t *number = gt_map_entry(arena, &numbers, signatures[s->cells.at[i].position]);
        products[i] = *number = *number < 0 ? (int32_t)numbers.count - 1 : *number;
    }
    gt_map_drop(arena, &numbers);
    gt_arena_drop(arena, signatures);
    return products;
}

static int32_t least_weight(const gt_lifter *l, int32_t whole) {
    const gt_node_list *list = &l->graph->lists.at[whole];
    int32_t *known = &l->list_parts[whole].least_weight, least = INT32_MAX;
    for (int32_t k = 0; *known == 0 && k < list->count; k++)
        least = GT_MIN(least, offset_of_member(l, list, k));
    *known = *known ? *known : least + 1;
    return *known - 1;
}

static void add_once(gt_arena *arena, gt_map *numbers, gt_ints *list, int32_t value) {
    int32_t *number = gt_map_entry(arena, numbers, (uint64_t)value);
    if (*number >= 0)
        return;
    *number = list->count;
    GT_PUSH(arena, *list, value);
}

/* Units go in the order of their weights. Gives whether each pair has one dot. */
static bool fill_grid(search *s, product *p) {
    gt_arena *arena = s->lifter->arena;
    gt_map units = {0}, positions = {0};
    for (int32_t i = 0; i < p->cell_count; i++) {
        add_once(arena, &units, &p->wholes, s->cells.at[p->cells[i]].whole);
        add_once(arena, &positions, &p->positions, s->cells.at[p->cells[i]].position);
    }
    int32_t *keys = GT_TAKE(arena, int32_t, p->wholes.count);
    for (int32_t m = 0; m < p->wholes.count; m++)
        keys[m] = least_weight(s->lifter, p->wholes.at[m]);
    gt_sort_by(arena, p->wholes.at, keys, p->wholes.count);
    for (int32_t m = 0; m < p->wholes.count; m++)
        *gt_map_entry(arena, &units, (uint64_t)p->wholes.at[m]) = m;
    bool is_full = (int64_t)p->wholes.count * p->positions.count == p->cell_count;
    p->grid = gt_arena_filled(arena, (size_t)p->cell_count, GT_NONE);
    for (int32_t i = 0; is_full && i < p->cell_count; i++) {
        const cell *c = &s->cells.at[p->cells[i]];
        int32_t *place = &p->grid[gt_map_find(&units, (uint64_t)c->whole) * p->positions.count +
                                  gt_map_find(&positions, (uint64_t)c->position)];
        is_full = *place == GT_NONE;
        *place = p->cells[i];
    }
    gt_arena_drop(arena, keys);
    gt_map_drop(arena, &units);
    gt_map_drop(arena, &positions);
    return is_full;
}

static int32_t source_at(const search *s, const product *p, int32_t position, int32_t k) {
    int32_t length;
    return gt_interned(&s->positions, p->positions.at[position], &length)[k];
}

/* As buckets.c orders them: consecutive sources by their offsets, and others by their weights. */
static int32_t *order_sources(const search *s, const product *p) {
    gt_lifter *l = s->lifter;
    int32_t *keys = GT_TAKE(l->arena, int32_t, p->length), least = INT32_MAX, most = 0;
    for (int32_t k = 0; k < p->length; k++) {
        keys[k] = source_at(s, p, 0, k);
        least = GT_MIN(least, keys[k]);
        most = GT_MAX(most, keys[k]);
    }
    for (int32_t k = 0; (p->positions.count > 1 || most - least + 1 != p->length) && k < p->length; k++)
        keys[k] = offset_of_member(l, &l->graph->lists.at[p->wholes.at[0]], k);
    int32_t *order = gt_order_by(l->arena, keys, p->length);
    gt_arena_drop(l->arena, keys);
    return order;
}

/* An offset at one position, and else a column. */
static int32_t write_source(search *s, const product *p, int32_t k) {
    gt_arena *arena = s->lifter->arena;
    gt_extend_with_zeros(arena, &s->line, p->positions.count);
    for (int32_t position = 0; position < p->positions.count; position++)
        s->line.at[position] = source_at(s, p, position, k);
    return p->positions.count == 1 ? s->line.at[0]
                                   : s->level->first_column +
                                         gt_intern(arena, &s->level->columns, s->line.at, p->positions.count);
}

static void claim(search *s, const product *p, int64_t terms) {
    gt_lifter *l = s->lifter;
    gt_level *level = s->level;
    int32_t *order = order_sources(s, p), *sources = GT_TAKE(l->arena, int32_t, p->length),
            *units = GT_TAKE(l->arena, int32_t, p->wholes.count),
            *weights = GT_TAKE(l->arena, int32_t, (int64_t)p->wholes.count * p->length), *weight = weights;
    for (int32_t k = 0; k < p->length; k++)
        sources[k] = write_source(s, p, order[k]);
    for (int32_t m = 0; m < p->wholes.count; m++) {
        units[m] = m;
        GT_PUSH(l->arena, level->units,
                (gt_unit){.positions = p->positions.count, .first_row = m * p->positions.count});
        for (int32_t k = 0; k < p->length; k++)
            *weight++ = offset_of_member(l, &l->graph->lists.at[p->wholes.at[m]], order[k]);
    }
    level->ordered_rows = p->grid;
    for (int32_t i = 0; i < p->cell_count; i++) {
        const cell *c = &s->cells.at[p->grid[i]];
        level->rows[c->row]->hidden_terms -= gt_referred_list(l, l->terms.at[c->term].source)->count - 1;
        l->terms.at[c->term] = (gt_term){GT_NONE, GT_NONE};
        level->ordered_rows[i] = c->row;
    }
    gt_write_gemm(level, &(gt_bucket){units, sources, weights, p->wholes.count, p->length, .terms = terms});
    level->ordered_rows = NULL;
    level->units.count = 0;
    gt_interner_drop(l->arena, &level->columns);
    void *lists[] = {order, sources, units, weights};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(l->arena, lists[i]);
}

/* A position reads 0 where it has no term, which spreads a weight that is not finite. */
static bool is_worth_a_gemm(const gt_lifter *l, const product *p, int64_t terms) {
    double cells = (double)p->cell_count * p->length;
    double least_fill = l->request->is_exact || p->positions.count == 1 ? 1 : GT_LEAST_FILL;
    return (double)terms >= least_fill * cells && (int64_t)p->wholes.count * p->length <= INT32_MAX &&
           gt_is_worth_zeros(l, (double)terms, cells, p->positions.count, false);
}

static void try_product(search *s, const int32_t *cells, int32_t count) {
    gt_lifter *l = s->lifter;
    product p = {cells, count, .length = l->graph->lists.at[s->cells.at[cells[0]].whole].count};
    int64_t terms = 0;
    bool is_even = true;
    for (int32_t i = 0; i < count; i++) {
        terms += gt_referred_list(l, l->terms.at[s->cells.at[cells[i]].term].source)->count;
        is_even &= l->graph->lists.at[s->cells.at[cells[i]].whole].count == p.length;
    }
    /* Many small products may be better as one sparse sum, which the search by terms decides. */
    bool is_large = gt_in_all_lanes(l, terms) > GT_MANY_DOT_TERMS ||
                    (terms >= GT_MANY_TERMS && terms * GT_LEVEL_SHARE >= s->terms);
    if (is_large && is_even && fill_grid(s, &p) && is_worth_a_gemm(l, &p, terms))
        claim(s, &p, terms);
    gt_arena_drop(l->arena, p.wholes.at);
    gt_arena_drop(l->arena, p.positions.at);
    gt_arena_drop(l->arena, p.grid);
}

void gt_write_dot_products(gt_level *level) {
    gt_lifter *l = level->lifter;
    if (gt_in_all_lanes(l, l->dot_terms) <= GT_MANY_DOT_TERMS)
        return;
    if (!l->list_parts)
        find_parts(l);
    search s = {.level = level, .lifter = l};
    list_cells(&s);
    int32_t *products = number_products(&s), *order = gt_order_by(l->arena, products, s.cells.count);
    for (int32_t first = 0, end = 0; first < s.cells.count; first = end) {
        while (end < s.cells.count && products[order[end]] == products[order[first]])
            end++;
        try_product(&s, order + first, end - first);
    }
    void *lists[] = {products, order, s.cells.at, s.line.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(l->arena, lists[i]);
    gt_interner_drop(l->arena, &s.positions);
    gt_map_drop(l->arena, &s.by_lists);
}

/* Lays out large sparse sums and dots for kernels/staged.cu. */
#include "base/sort.h"
#include "device/gpu/scheduler.h"

enum {
    BANK_GROUPS = 4,      /* staged slots whose rows lie side by side in the banks */
    LEAST_REUSE = 6,      /* terms for each staged slot */
    LEAST_WORK = 6 << 20, /* terms times rows */
    LEAST_ROWS = 32,
    STAGED_BYTES = GT_STAGED_ROWS * sizeof(float)
};

typedef struct {
    int32_t place, entry; /* the entry is -1 for padding */
} term;

/* What one thread, or one pair, adds up. */
typedef struct {
    int32_t owner, first, count;
} piece;

typedef struct {
    gt_scheduler *scheduler;
    const gt_sum *sum;
    const gt_task *map; /* that follows a sum, or NULL */
    int32_t to_mapped, to_operand;
    int32_t entries;
    gt_ints slots;    /* all that are read at random, in order */
    int32_t *numbers; /* by slot: its position among those */

    int32_t room; /* slots that a stage holds */

    /* One pass, which stages some of the slots: */
    int32_t first_number, end_number;
    GT_LIST(term) terms;
    GT_LIST(piece) pieces;

    /* What is laid out so far; see gt_staging. */
    gt_ints starts, owners, places;
    gt_ints laid_out; /* entries, by record, piece and term */
} layout;

static int32_t pass_count(const layout *l) {
    return gt_pieces(l->slots.count, GT_MIN(l->room, UINT16_MAX / 2 - GT_SPARE_PLACES));
}

static bool is_large(const gt_scheduler *s, const gt_task *task) {
    return s->tunes && !task->uniform && s->run->rows >= LEAST_ROWS &&
           (int64_t)gt_at(s->program, task->sum.start, task->sum.count) * s->run->rows >= LEAST_WORK;
}

/* Gives whether the slots of the index are read often enough. */
static bool find_slots(layout *l, gt_index index) {
    gt_scheduler *s = l->scheduler;
    l->entries = gt_at(s->program, l->sum->start, l->sum->count);
    l->numbers = gt_arena_filled(s->arena, (size_t)s->program->slot_count, -1);
    for (int32_t e = 0; e < l->entries; e++)
        if (gt_at(s->program, index, e) >= 0)
            l->numbers[gt_at(s->program, index, e)] = 0;
    for (int32_t slot = 0; slot < s->program->slot_count; slot++)
        if (l->numbers[slot] == 0) {
            l->numbers[slot] = l->slots.count;
            GT_PUSH(s->arena, l->slots, slot);
        }
    return l->slots.count > 0 && l->entries >= (int64_t)LEAST_REUSE * l->slots.count &&
           l->entries >=
               (int64_t)LEAST_REUSE * pass_count(l) * (gt_has_single_entries(l->sum) ? 1 : l->sum->count);
}

static void begin_pass(layout *l, int32_t pass) {
    l->first_number = (int32_t)((int64_t)l->slots.count * pass / pass_count(l));
    l->end_number = (int32_t)((int64_t)l->slots.count * (pass + 1) / pass_count(l));
    l->terms.count = l->pieces.count = 0;
}

static void add_term_if_staged(layout *l, int32_t slot, int32_t entry) {
    if (l->numbers[slot] >= l->first_number && l->numbers[slot] < l->end_number)
        GT_PUSH(l->scheduler->arena, l->terms,
                (term){GT_SPARE_PLACES + l->numbers[slot] - l->first_number, entry});
}

/* A piece's terms that are still to be placed, by group of banks. */
typedef struct {
    const term *next[BANK_GROUPS]; /* at or before the group's next one */
    int32_t counts[BANK_GROUPS], total;
} hand;

/* Gives each of four pieces a group of its own, two bits each, so as to serve first those that cannot wait,
 * and then the groups with the most left. */
static unsigned deal_groups(const hand *hands, int32_t steps_left) {
    static const uint8_t orders[] = {0x1b, 0x1e, 0x27, 0x2d, 0x36, 0x39, 0x4b, 0x4e, 0x63, 0x6c, 0x72, 0x78,
                                     0x87, 0x8d, 0x93, 0x9c, 0xb1, 0xb4, 0xc6, 0xc9, 0xd2, 0xd8, 0xe1, 0xe4};
    int32_t worth[BANK_GROUPS][BANK_GROUPS], most = -1;
    for (int32_t group = 0; group < BANK_GROUPS; group++) {
        int32_t wanted =
            hands[0].counts[group] + hands[1].counts[group] + hands[2].counts[group] + hands[3].counts[group];
        for (int32_t i = 0; i < BANK_GROUPS; i++)
            worth[i][group] = hands[i].counts[group] == 0
                                  ? 0
                                  : hands[i].counts[group] + wanted +
                                        (hands[i].total == steps_left ? 8 * GT_LONGEST_SUM : 0);
    }
    unsigned best = 0;
    for (const uint8_t *order = orders; order < orders + GT_LENGTH(orders); order++) {
        int32_t sum = worth[0][*order & 3] + worth[1][*order >> 2 & 3] + worth[2][*order >> 4 & 3] +
                      worth[3][*order >> 6];
        best = sum > most ? *order : best;
        most = GT_MAX(sum, most);
    }
    return best;
}

/* Padding reads a zero in the group, unless the piece has no step to spare. */
static term play(hand *h, int32_t group, int32_t steps_left) {
    if (h->counts[group] == 0 && h->total < steps_left)
        return (term){group, -1};
    while (h->counts[group] == 0)
        group = (group + 1) % BANK_GROUPS;
    while (h->next[group]->place % BANK_GROUPS != group)
        h->next[group]++;
    h->counts[group]--;
    h->total--;
    return *h->next[group]++;
}

/* Orders the terms of four pieces that read at the same time, `apart` from each other, so that few share
 * banks. */
static void arrange(const layout *l, const piece *pieces, int32_t apart, term *out, int32_t length) {
    hand hands[BANK_GROUPS] = {0};
    for (int32_t i = 0; i < BANK_GROUPS; i++) {
        const piece *p = &pieces[(ptrdiff_t)i * apart];
        hands[i].total = p->count;
        for (int32_t n = p->first + p->count - 1; n >= p->first; n--) {
            hands[i].counts[l->terms.at[n].place % BANK_GROUPS]++;
            hands[i].next[l->terms.at[n].place % BANK_GROUPS] = &l->terms.at[n];
        }
    }
    for (int32_t step = 0; step < length; step++) {
        unsigned groups = deal_groups(hands, length - step);
        for (int32_t i = 0; i < BANK_GROUPS; i++)
            out[i * apart * length + step] = play(&hands[i], (int32_t)(groups >> 2 * i & 3), length - step);
    }
}

static void add_slice(layout *l, const piece *pieces, int32_t width) {
    gt_arena *arena = l->scheduler->arena;
    int32_t length = gt_pieces(pieces[0].count, GT_RECORD_TERMS) * GT_RECORD_TERMS,
            apart = width * 2 / GT_WARP;
    term *slice = GT_TAKE(arena, term, (int64_t)width * length);
    for (int32_t i = 0; i < width; i++) {
        if (i % (BANK_GROUPS * apart) < apart)
            arrange(l, pieces + i, apart, slice + (ptrdiff_t)i * length, length);
        GT_PUSH(arena, l->owners, pieces[i].owner);
    }
    GT_PUSH(arena, l->starts, l->laid_out.count / (width * GT_RECORD_TERMS));
    for (int32_t n = 0; n < width * length; n += 2) {
        int32_t record = n / GT_RECORD_TERMS;
        const term *pair =
            &slice[record % width * length + record / width * GT_RECORD_TERMS + n % GT_RECORD_TERMS];
        GT_PUSH(arena, l->places, (int32_t)(2 * (uint32_t)pair[0].place | 2 * (uint32_t)pair[1].place << 16));
        GT_PUSH(arena, l->laid_out, pair[0].entry);
        GT_PUSH(arena, l->laid_out, pair[1].entry);
    }
    gt_arena_drop(arena, slice);
}

/* Sorts the pass's pieces by length, and cuts them into slices of `width`. */
static void lay_out(layout *l, int32_t width) {
    gt_arena *arena = l->scheduler->arena;
    int32_t *shortness = GT_TAKE(arena, int32_t, l->pieces.count);
    for (int32_t i = 0; i < l->pieces.count; i++)
        shortness[i] = GT_LONGEST_SUM - gt_pieces(l->pieces.at[i].count, GT_RECORD_TERMS);
    const int32_t *order = gt_order_by(arena, shortness, l->pieces.count);
    for (int32_t first = 0; first < l->pieces.count; first += width) {
        piece pieces[GT_WARP];
        for (int32_t i = 0; i < GT_WARP; i++)
            pieces[i] = first + i < l->pieces.count ? l->pieces.at[order[first + i]] : (piece){.owner = -1};
        add_slice(l, pieces, width);
    }
}

/* Of the slots from `first_number` on. Leaves the owners to the caller. */
static gt_staging list_staging(layout *l, int32_t width, int32_t first_number, int32_t count) {
    gt_scheduler *s = l->scheduler;
    gt_ints staged = {.at = l->slots.at + first_number, .count = l->end_number - first_number};
    gt_staging staging = {gt_list_index(s, &staged), count, .slices = l->starts.count};
    GT_PUSH(s->arena, l->starts, l->laid_out.count / (width * GT_RECORD_TERMS));
    staging.starts = gt_list(s, l->starts.at, l->starts.count);
    staging.places = gt_list(s, l->places.at, l->places.count);
    return staging;
}

static gt_launch *launch_dots(gt_scheduler *s, const char *name, int32_t blocks, const gt_staged_dots *dots) {
    gt_launch *launch = gt_add_launch(s, name, blocks, dots, sizeof *dots);
    launch->module = GT_MODULE(s, "sums.cu", "copies.cu", "staged.cu", "staged_dots.cu");
    return launch;
}

static void give_stage(gt_launch *launch, int32_t places) {
    launch->threads = GT_STAGED_THREADS;
    launch->shared_bytes = places * STAGED_BYTES;
}

static void launch_sum_pass(layout *l, bool is_first) {
    gt_scheduler *s = l->scheduler;
    const gt_program *p = s->program;
    const gt_sum *sum = l->sum;
    for (int32_t r = 0; r < sum->count; r++) {
        int32_t first = l->terms.count;
        for (int32_t e = gt_at(p, sum->start, r); e < gt_at(p, sum->start, r + 1); e++)
            if (gt_at(p, sum->source, e) >= 0)
                add_term_if_staged(l, gt_at(p, sum->source, e), e);
        if (is_first || l->terms.count > first)
            GT_PUSH(s->arena, l->pieces, (piece){r, first, l->terms.count - first});
    }
    l->starts.count = l->owners.count = l->places.count = l->laid_out.count = 0;
    lay_out(l, GT_WARP / 2);
    gt_staged_sum staged = {list_staging(l, GT_WARP / 2, l->first_number, l->end_number - l->first_number),
                            .guarded = sum->guarded, .accumulate = sum->accumulate || !is_first, l->to_mapped,
                            l->to_operand};
    gt_ints *values = &l->laid_out;
    for (int32_t *value = values->at; value < values->at + values->count; value++)
        *value = *value < 0 ? GT_PACK_ZERO : GT_MAX(gt_at(p, sum->factor, *value), GT_PACK_ONE);
    for (int32_t *owner = l->owners.at; owner < l->owners.at + l->owners.count; owner++) {
        int32_t bias = is_first && *owner >= 0 ? gt_at(p, sum->bias, *owner) : -1;
        GT_PUSH(s->arena, *values, bias < 0 ? GT_PACK_ZERO : bias);
        *owner = *owner < 0 ? -1 : gt_at(p, sum->out, *owner);
    }
    staged.staging.owners = gt_list(s, l->owners.at, l->owners.count);
    staged.values = gt_launch_pack(s, values);
    int32_t groups = gt_pieces(s->run->rows, GT_STAGED_ROWS);
    staged.staging.parts = GT_MAX(
        GT_MIN(s->limits->processors / groups, gt_pieces(staged.staging.slices, GT_STAGED_THREADS / GT_WARP)),
        1);
    gt_launch *launch =
        gt_add_launch(s, "gt_staged_sum_kernel", groups * staged.staging.parts, &staged, sizeof staged);
    launch->module = l->map ? GT_MODULE_WITH_MAP(s, l->map, "copies.cu", "staged.cu", "staged_sum.cu")
                            : GT_MODULE(s, "copies.cu", "staged.cu", "staged_sum.cu");
    give_stage(launch, GT_SPARE_PLACES + staged.staging.count);
}

static bool stages_sum(gt_scheduler *s, const gt_task *task, layout *l) {
    *l = (layout){s, .sum = &task->sum, .room = gt_shared_room(s) / STAGED_BYTES - GT_SPARE_PLACES};
    return is_large(s, task) && !gt_has_single_entries(l->sum) &&
           (l->sum->uniform_factors || gt_index_is_none(l->sum->factor)) && find_slots(l, l->sum->source);
}

bool gt_try_staged_sum(gt_scheduler *s, const gt_task *task) {
    layout l;
    if (!stages_sum(s, task, &l))
        return false;
    for (int32_t pass = 0; pass < pass_count(&l); pass++) {
        begin_pass(&l, pass);
        launch_sum_pass(&l, pass == 0);
    }
    return true;
}

bool gt_try_staged_pair(gt_scheduler *s, const gt_task *task, const gt_task *map) {
    if (task->kind != GT_TASK_SUM || !gt_is_map(map) || !gt_is_unary_map(s->program, map) ||
        s->regions.count > 0)
        return false;
    const gt_operand_places *operand = &s->program->operands.at[map->map.operands];
    bool adjoint = map->kind == GT_TASK_MAP_ADJOINT;
    int32_t first = task->sum.out.base;
    layout l;
    if (!gt_is_run(task->sum.out) || !gt_is_run(operand->at) || map->map.lanes != task->sum.count ||
        first != (adjoint ? map->map.out : operand->at.base) ||
        (adjoint && (!gt_is_run(operand->destination.at) || operand->destination.mode != GT_OVERWRITE)) ||
        !stages_sum(s, task, &l) || pass_count(&l) > 1)
        return false;
    l.map = map;
    l.to_mapped = (adjoint ? operand->destination.at.base : map->map.out) - first;
    l.to_operand = operand->at.base - first;
    begin_pass(&l, 0);
    launch_sum_pass(&l, true);
    return true;
}

static void cut_by_source(layout *l, const int32_t *sources, const int32_t *order, bool is_first) {
    gt_scheduler *s = l->scheduler;
    for (int32_t i = 0; i < l->entries;) {
        int32_t first = l->terms.count, source = sources[order[i]];
        for (; i < l->entries && sources[order[i]] == source; i++) {
            int32_t factor = gt_at(s->program, l->sum->factor, order[i]);
            if (factor >= 0)
                add_term_if_staged(l, factor, order[i]);
            else if (is_first)
                GT_PUSH(s->arena, l->terms, (term){GT_PLACE_OF_ONES + source % BANK_GROUPS, order[i]});
        }
        for (int32_t left = gt_pieces(l->terms.count - first, (int64_t)GT_STAGED_RECORDS * GT_RECORD_TERMS);
             left > 0; left--) {
            piece p = {source, first, (l->terms.count - first) / left};
            GT_PUSH(s->arena, l->pieces, p);
            first += p.count;
        }
    }
}

static layout dots_layout(gt_scheduler *s, const gt_task *task) {
    return (layout){s, .sum = &task->sum,
                    .room = (gt_shared_room(s) / STAGED_BYTES - GT_STAGED_THREADS) / 2 - GT_SPARE_PLACES};
}

bool gt_stages_dots(gt_scheduler *s, const gt_task *task) {
    layout l = dots_layout(s, task);
    bool stages = is_large(s, task) && gt_has_single_entries(l.sum) && find_slots(&l, l.sum->factor);
    gt_arena_drop(s->arena, l.numbers);
    return stages;
}

/* The parts of the rows that take the fewest turns in all, counting two for a block's start and end. */
static int32_t choose_part_rows(const gt_scheduler *s, int32_t blocks) {
    int32_t groups = gt_pieces(s->run->rows, GT_STAGED_ROWS), best = groups;
    int64_t least = INT64_MAX;
    for (int32_t parts = 1; parts <= GT_MAX(s->limits->processors / blocks, 8); parts++) {
        int64_t turns =
            gt_pieces((int64_t)blocks * parts, s->limits->processors) * (gt_pieces(groups, parts) + 2L);
        best = turns < least ? gt_pieces(groups, parts) : best;
        least = GT_MIN(least, turns);
    }
    return best * GT_STAGED_ROWS;
}

void gt_launch_staged_dots(gt_scheduler *s, const gt_task *task) {
    layout l = dots_layout(s, task);
    find_slots(&l, l.sum->factor);
    int32_t *sources = GT_TAKE(s->arena, int32_t, l.entries);
    for (int32_t e = 0; e < l.entries; e++)
        sources[e] = gt_at(s->program, l.sum->source, e);
    const int32_t *order = gt_order_by(s->arena, sources, l.entries);
    GT_LIST(gt_dots_share) shares = {0};
    for (int32_t pass = 0; pass < pass_count(&l); pass++) {
        int32_t first = l.starts.count;
        begin_pass(&l, pass);
        cut_by_source(&l, sources, order, pass == 0);
        lay_out(&l, GT_WARP);
        int32_t blocks = gt_pieces(l.starts.count - first, GT_STAGED_THREADS / GT_WARP);
        for (int32_t block = 0; block < blocks; block++)
            GT_PUSH(s->arena, shares,
                    (gt_dots_share){l.first_number, l.end_number - l.first_number, first + block,
                                    l.starts.count, blocks});
    }
    gt_staged_dots dots = {list_staging(&l, GT_WARP, 0, gt_pieces(l.slots.count, pass_count(&l))), *l.sum,
                           choose_part_rows(s, shares.count), .terms = l.laid_out.count};
    dots.staging.owners = gt_list(s, l.owners.at, l.owners.count);
    dots.staging.parts = gt_pieces(s->run->rows, dots.part_rows);
    dots.results = gt_list(s, l.laid_out.at, dots.terms);
    dots.shares = gt_list(s, shares.at, shares.count * (int64_t)(sizeof *shares.at / sizeof(int)));
    s->scratch_floats = GT_MAX(s->scratch_floats, (int64_t)dots.staging.parts * dots.terms);
    give_stage(launch_dots(s, "gt_staged_dots_kernel", shares.count * dots.staging.parts, &dots),
               GT_STAGED_THREADS + 2 * (GT_SPARE_PLACES + dots.staging.count));
    launch_dots(s, "gt_finish_dots_kernel", gt_pieces(dots.terms, GT_BLOCK), &dots);
}

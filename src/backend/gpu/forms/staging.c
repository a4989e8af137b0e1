#include "backend/gpu/forms/staging.h"

#include "base/sort.h"
#include "base/threads.h"

enum {
    LEAST_REUSE = 6,      /* terms for each staged activation */
    LEAST_WORK = 6 << 20, /* terms times rows */
    LEAST_ROWS = 32,
    MATCHED_TOGETHER = 1024, /* pieces, so that threads can share the matching */
    WORK_A_LOOKUP = 8,
    WORK_A_TERM = 64, /* to arrange it, as gt_parallel_for counts */
    CANDIDATES = 64   /* for each position in a group of pieces */
};

bool gt_is_worth_staging(int32_t terms, int32_t rows) {
    return rows >= LEAST_ROWS && (int64_t)terms * rows >= LEAST_WORK;
}

bool gt_reuses_stage(int32_t terms, int32_t staged, int64_t results) {
    return terms >= LEAST_REUSE * GT_MAX(staged, results);
}

bool gt_begin_staging(gt_layout *l, const gt_task *task, gt_index index) {
    gt_scheduler *s = l->scheduler;
    int32_t entries = gt_at(s->program, task->spmm.start, task->spmm.count);
    if (!s->tunes || task->invariant || !gt_is_worth_staging(entries, s->run->rows))
        return false;
    const int32_t *table = index.table < 0 ? NULL : s->program->tables.at + index.table;
    const int32_t ends[] = {index.base, index.base + (entries - 1) * index.stride};
    int32_t least = s->program->activation_count, most = -1;
    gt_widen_range(table ? table : ends, table ? entries : 2, &least, &most);
    least += table ? index.base : 0;
    const int32_t end = most + 1 + (table ? index.base : 0);
    if (end == 0)
        return false;
    gt_arena_drop(s->arena, l->numbers);
    l->numbers = gt_arena_filled(s->arena, (size_t)(end - least), -1);
    l->least_offset = least;
    l->first_of_task = l->sources.count;
    for (int32_t e = 0, *numbers = l->numbers; e < entries; e++) {
        int32_t offset = index.base + (table ? table[e] : e * index.stride);
        if (offset >= 0)
            numbers[offset - least] = 0;
    }
    for (int32_t offset = least; offset < end; offset++)
        if (l->numbers[offset - least] == 0) {
            l->numbers[offset - least] = l->sources.count;
            GT_PUSH(s->arena, l->sources, offset);
        }
    int32_t count = l->sources.count - l->first_of_task,
            owners = task->kind == GT_TASK_SPMM ? task->spmm.count : 1;
    l->passes = gt_pieces(count, GT_MIN(l->room, UINT16_MAX / 2 - GT_SPARE_OFFSETS));
    return gt_reuses_stage(entries, count, (int64_t)l->passes * owners);
}

void gt_begin_pass(gt_layout *l, int32_t pass, int32_t entries) {
    int64_t count = l->sources.count - l->first_of_task;
    l->first_number = l->first_of_task + (int32_t)(count * pass / l->passes);
    l->end_number = l->first_of_task + (int32_t)(count * (pass + 1) / l->passes);
    l->terms.count = l->pieces.count = 0;
    GT_RESERVE(l->scheduler->arena, l->terms, entries);
}

/* A piece's terms that are still to be placed, by group of banks. */
typedef struct {
    const gt_staged_term *next[GT_BANK_GROUPS]; /* at or before the group's next one */
    int32_t *counts, total;
} hand;

/* Padding reads a zero in the group, unless the piece has no step to spare. */
static gt_staged_term play(hand *h, int32_t group, int32_t steps_left) {
    if (h->counts[group] == 0 && h->total < steps_left)
        return (gt_staged_term){group, -1};
    while (h->counts[group] == 0)
        group = (group + 1) % GT_BANK_GROUPS;
    while (h->next[group]->offset % GT_BANK_GROUPS != group)
        h->next[group]++;
    h->counts[group]--;
    h->total--;
    return *h->next[group]++;
}

/* Orders the terms of four pieces that read at the same time, GT_LANES_APART from each other, so that few
 * share banks. `first` is the place of the first one's first term among the layout's entries. */
static void arrange(const gt_layout *l, const gt_piece *pieces, int32_t first, int32_t length) {
    hand hands[GT_BANK_GROUPS] = {0};
    int32_t left[GT_BANK_GROUPS][GT_BANK_GROUPS] = {0};
    for (int32_t i = 0; i < GT_BANK_GROUPS; i++) {
        const gt_piece *p = &pieces[(ptrdiff_t)i * GT_LANES_APART];
        hands[i].counts = left[i];
        hands[i].total = p->count;
        for (int32_t n = p->first + p->count - 1; n >= p->first; n--) {
            hands[i].counts[l->terms.at[n].offset % GT_BANK_GROUPS]++;
            hands[i].next[l->terms.at[n].offset % GT_BANK_GROUPS] = &l->terms.at[n];
        }
    }
    for (int32_t step = 0; step < length; step++) {
        const int32_t groups = gt_deal_groups(left, length - step);
        for (int32_t i = 0; i < GT_BANK_GROUPS; i++) {
            gt_staged_term term = play(&hands[i], groups >> 2 * i & 3, length - step);
            int32_t at = first + (step / GT_RECORD_TERMS * GT_WARP + i * GT_LANES_APART) * GT_RECORD_TERMS +
                         step % GT_RECORD_TERMS;
            uint32_t *pair = (uint32_t *)&l->offsets.at[at / 2];
            *pair = at % 2 ? *pair | 2 * (uint32_t)term.offset << 16 : 2 * (uint32_t)term.offset;
            l->entries.at[at] = term.entry;
        }
    }
}

/* The slices of one pass, which have their starts and their room. */
typedef struct {
    const gt_layout *layout;
    const gt_piece *pieces; /* by slice and lane */
    const int32_t *starts;
} slices;

static int32_t length_of_slice(const gt_piece *pieces) {
    return gt_pieces(pieces[0].count, GT_RECORD_TERMS) * GT_RECORD_TERMS;
}

static void arrange_slices(void *context, int64_t first, int64_t end) {
    const slices *all = context;
    for (int64_t slice = first; slice < end; slice++)
        for (int32_t i = 0; i < GT_WARP; i++)
            if (i % (GT_BANK_GROUPS * GT_LANES_APART) < GT_LANES_APART)
                arrange(all->layout, all->pieces + slice * GT_WARP + i,
                        (all->starts[slice] * GT_WARP + i) * GT_RECORD_TERMS,
                        length_of_slice(all->pieces + slice * GT_WARP));
}

static void add_slices(gt_layout *l, const gt_piece *pieces, int32_t count) {
    gt_arena *arena = l->scheduler->arena;
    int64_t terms = 0;
    for (const gt_piece *slice = pieces; slice < pieces + (ptrdiff_t)count * GT_WARP; slice += GT_WARP) {
        GT_PUSH(arena, l->starts, (int32_t)((l->entries.count + terms) / (GT_WARP * GT_RECORD_TERMS)));
        for (int32_t i = 0; i < GT_WARP; i++)
            GT_PUSH(arena, l->owners, slice[i].owner);
        terms += (int64_t)GT_WARP * length_of_slice(slice);
    }
    GT_RESERVE(arena, l->entries, terms);
    GT_RESERVE(arena, l->offsets, terms / 2);
    l->entries.count += (int32_t)terms;
    l->offsets.count += (int32_t)(terms / 2);
    gt_parallel_for(count, WORK_A_TERM * terms, arrange_slices,
                    &(slices){l, pieces, l->starts.at + l->starts.count - count});
}

/* Four pieces need as many reads as they have terms in their fullest group of banks. So each is joined by
 * the piece of its length that evens them out best. */
static void match_pieces(const gt_piece *pieces, const int32_t *shortness, int32_t *order, int32_t count) {
    int32_t loads[GT_BANK_GROUPS] = {0};
    for (int32_t i = 0; i < count; i++) {
        int32_t best = i, least = INT32_MAX;
        for (int32_t other = i; i % GT_BANK_GROUPS > 0 && other < GT_MIN(count, i + CANDIDATES) &&
                                shortness[order[other]] == shortness[order[i]];
             other++) {
            int32_t joined[GT_BANK_GROUPS];
            for (int32_t group = 0; group < GT_BANK_GROUPS; group++)
                joined[group] = loads[group] + pieces[order[other]].by_group[group];
            const int32_t unevenness = gt_unevenness(joined);
            best = unevenness < least ? other : best;
            least = GT_MIN(least, unevenness);
        }
        int32_t chosen = order[best];
        order[best] = order[i];
        order[i] = chosen;
        for (int32_t group = 0; group < GT_BANK_GROUPS; group++)
            loads[group] = (i % GT_BANK_GROUPS > 0 ? loads[group] : 0) + pieces[chosen].by_group[group];
    }
}

typedef struct {
    const gt_layout *layout;
    const int32_t *shortness;
    int32_t *order;
} matching;

static void match_runs(void *context, int64_t first, int64_t end) {
    const matching *m = context;
    const gt_layout *l = m->layout;
    for (int32_t at = (int32_t)first * MATCHED_TOGETHER; at < end * MATCHED_TOGETHER;
         at += MATCHED_TOGETHER) {
        const int32_t count = GT_MIN(l->pieces.count - at, MATCHED_TOGETHER);
        for (int32_t i = at; i < at + count; i++) {
            gt_piece *p = &l->pieces.at[m->order[i]];
            for (int32_t n = p->first, last = n + p->count; n < last; n++)
                p->by_group[l->terms.at[n].offset % GT_BANK_GROUPS]++;
        }
        match_pieces(l->pieces.at, m->shortness, m->order + at, count);
    }
}

void gt_end_pass(gt_layout *l) {
    gt_arena *arena = l->scheduler->arena;
    int32_t *shortness = GT_TAKE(arena, int32_t, l->pieces.count);
    for (int32_t i = 0; i < l->pieces.count; i++)
        shortness[i] = GT_LONGEST_SUM - gt_pieces(l->pieces.at[i].count, GT_RECORD_TERMS);
    int32_t *order = gt_order_by(arena, shortness, l->pieces.count);
    gt_parallel_for(gt_pieces(l->pieces.count, MATCHED_TOGETHER), (int64_t)WORK_A_TERM * l->terms.count,
                    match_runs, &(matching){l, shortness, order});
    const int32_t count = gt_pieces(l->pieces.count, GT_WARP);
    gt_piece *pieces = GT_TAKE(arena, gt_piece, (int64_t)count * GT_WARP);
    for (int32_t n = 0; n < count * GT_WARP; n++)
        pieces[n - n % GT_WARP + gt_lane_of_piece(n % GT_WARP)] =
            n < l->pieces.count ? l->pieces.at[order[n]] : (gt_piece){.owner = -1};
    add_slices(l, pieces, count);
    gt_arena_drop(arena, pieces);
    gt_arena_drop(arena, shortness);
    gt_arena_drop(arena, order);
}

typedef struct {
    const gt_program *program;
    gt_index index;
    const int32_t *entries;
    int32_t *out, padding, none;
} lookup;

static void look_up(void *context, int64_t first, int64_t end) {
    const lookup l = *(lookup *)context;
    for (int64_t i = first; i < end; i++) {
        int32_t offset = l.entries[i] < 0 ? 0 : gt_at(l.program, l.index, l.entries[i]);
        l.out[i] = l.entries[i] < 0 ? l.padding : offset < 0 ? l.none : offset;
    }
}

void gt_list_by_entry(const gt_layout *l, gt_index index, int32_t padding, int32_t none, gt_ints *list) {
    const int32_t count = l->entries.count - list->count;
    GT_RESERVE(l->scheduler->arena, *list, count);
    gt_parallel_for(count, WORK_A_LOOKUP * (int64_t)count, look_up,
                    &(lookup){l->scheduler->program, index, l->entries.at + list->count,
                              list->at + list->count, padding, none});
    list->count += count;
}

gt_staging gt_list_staging(gt_layout *l, int32_t first_number, int32_t count) {
    gt_scheduler *s = l->scheduler;
    gt_ints staged = {.at = l->sources.at + first_number, .count = l->end_number - first_number};
    gt_staging staging = {gt_list_index(s, &staged), count, .slices = l->starts.count};
    GT_PUSH(s->arena, l->starts, l->entries.count / (GT_WARP * GT_RECORD_TERMS));
    staging.starts = gt_list(s, l->starts.at, l->starts.count);
    staging.owners = gt_list(s, l->owners.at, l->owners.count);
    staging.offsets = gt_list(s, l->offsets.at, l->offsets.count);
    return staging;
}

void gt_drop_layout(gt_layout *l) {
    void *lists[] = {l->sources.at, l->numbers,   l->terms.at,   l->pieces.at,
                     l->starts.at,  l->owners.at, l->offsets.at, l->entries.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(l->scheduler->arena, lists[i]);
}

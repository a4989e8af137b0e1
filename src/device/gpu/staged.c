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
    int32_t entries;
    gt_ints slots;    /* all that are read at random, in order */
    int32_t *numbers; /* by slot: its position among those */

    /* One pass, which stages some of the slots: */
    int32_t first_number, end_number;
    GT_LIST(term) terms;
    GT_LIST(piece) pieces;
    gt_ints owners;   /* by slice and piece */
    gt_ints laid_out; /* entries, by record, piece and term */
} layout;

static int32_t pass_count(const layout *l) {
    int32_t room = (l->scheduler->limits->shared_bytes - GT_STATIC_SHARED) / STAGED_BYTES - GT_SPARE_PLACES;
    return gt_pieces(l->slots.count, GT_MIN(room, UINT16_MAX / 2 - GT_SPARE_PLACES));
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
    l->terms.count = l->pieces.count = l->owners.count = l->laid_out.count = 0;
}

static void add_term_if_staged(layout *l, int32_t slot, int32_t entry) {
    if (l->numbers[slot] >= l->first_number && l->numbers[slot] < l->end_number)
        GT_PUSH(l->scheduler->arena, l->terms,
                (term){GT_SPARE_PLACES + l->numbers[slot] - l->first_number, entry});
}

/* Four pieces read at once, each from another group of banks if term j lies in group j + turn. Terms for
 * which that leaves no room fill the gaps, last first, so that their conflicts fall together. */
static void arrange(const term *terms, int32_t count, int32_t turn, term *out, int32_t length) {
    for (int32_t j = 0; j < length; j++)
        out[j] = (term){(j + turn) % BANK_GROUPS, -1};
    for (int32_t round = 0, gap = length - 1; round < 2; round++) {
        int32_t taken[BANK_GROUPS] = {0};
        for (const term *t = terms; t < terms + count; t++) {
            int32_t group = t->place % BANK_GROUPS;
            int32_t j = BANK_GROUPS * taken[group]++ + (group + BANK_GROUPS - turn) % BANK_GROUPS;
            while (round == 1 && j >= length && out[gap].entry >= 0)
                gap--;
            if (round == (j >= length))
                out[round ? gap : j] = *t;
        }
    }
}

/* Sorts the pieces by length, and cuts them into slices of `width`. */
static gt_staging lay_out(layout *l, int32_t width) {
    gt_scheduler *s = l->scheduler;
    int32_t *shortness = GT_TAKE(s->arena, int32_t, l->pieces.count);
    for (int32_t i = 0; i < l->pieces.count; i++)
        shortness[i] = GT_LONGEST_SUM - gt_pieces(l->pieces.at[i].count, GT_RECORD_TERMS);
    const int32_t *order = gt_order_by(s->arena, shortness, l->pieces.count);
    gt_ints starts = {0}, places = {0};
    GT_PUSH(s->arena, starts, 0);
    for (int32_t first = 0; first < l->pieces.count; first += width) {
        int32_t length = (GT_LONGEST_SUM - shortness[order[first]]) * GT_RECORD_TERMS;
        term *slice = GT_TAKE(s->arena, term, (int64_t)width * length);
        for (int32_t i = 0; i < width; i++) {
            piece p = first + i < l->pieces.count ? l->pieces.at[order[first + i]] : (piece){.owner = -1};
            arrange(l->terms.at + p.first, p.count, i * (GT_WARP / width) / 2 % BANK_GROUPS,
                    slice + (ptrdiff_t)i * length, length);
            GT_PUSH(s->arena, l->owners, p.owner);
        }
        for (int32_t n = 0; n < width * length; n += 2) {
            int32_t record = n / GT_RECORD_TERMS;
            const term *pair =
                &slice[record % width * length + record / width * GT_RECORD_TERMS + n % GT_RECORD_TERMS];
            GT_PUSH(s->arena, places,
                    (int32_t)(2 * (uint32_t)pair[0].place | 2 * (uint32_t)pair[1].place << 16));
            GT_PUSH(s->arena, l->laid_out, pair[0].entry);
            GT_PUSH(s->arena, l->laid_out, pair[1].entry);
        }
        GT_PUSH(s->arena, starts, l->laid_out.count / (width * GT_RECORD_TERMS));
        gt_arena_drop(s->arena, slice);
    }
    gt_ints staged = {.at = l->slots.at + l->first_number, .count = l->end_number - l->first_number};
    gt_staging staging = {gt_list_index(s, &staged), staged.count, .slices = starts.count - 1};
    staging.starts = gt_list(s, starts.at, starts.count);
    staging.places = gt_list(s, places.at, places.count);
    gt_arena_drop(s->arena, places.at);
    return staging;
}

static gt_launch *launch_staged(gt_scheduler *s, const char *name, int32_t blocks, const void *argument,
                                size_t bytes) {
    gt_launch *launch = gt_add_launch(s, name, blocks, argument, bytes);
    launch->module = GT_MODULE(s, "sums.cu", "copies.cu", "staged.cu");
    return launch;
}

static void give_stage(gt_launch *launch, const gt_staging *staging, int32_t threads) {
    launch->threads = threads;
    launch->shared_bytes = (GT_SPARE_PLACES + staging->count) * STAGED_BYTES;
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
    gt_staged_sum staged = {lay_out(l, GT_WARP / 2), .guarded = sum->guarded,
                            .accumulate = sum->accumulate || !is_first};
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
    staged.staging.parts = GT_MAX(GT_MIN(s->limits->processors / groups,
                                         gt_pieces(staged.staging.slices, GT_STAGED_SUM_THREADS / GT_WARP)),
                                  1);
    give_stage(
        launch_staged(s, "gt_staged_sum_kernel", groups * staged.staging.parts, &staged, sizeof staged),
        &staged.staging, GT_STAGED_SUM_THREADS);
}

bool gt_try_staged_sum(gt_scheduler *s, const gt_task *task) {
    layout l = {s, .sum = &task->sum};
    if (!is_large(s, task) || gt_has_single_entries(l.sum) ||
        !(l.sum->uniform_factors || gt_index_is_none(l.sum->factor)) || !find_slots(&l, l.sum->source))
        return false;
    for (int32_t pass = 0; pass < pass_count(&l); pass++) {
        begin_pass(&l, pass);
        launch_sum_pass(&l, pass == 0);
    }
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

static void launch_dots_pass(layout *l) {
    gt_scheduler *s = l->scheduler;
    gt_staged_dots dots = {lay_out(l, GT_WARP), .sum = *l->sum};
    dots.staging.owners = gt_list(s, l->owners.at, l->owners.count);
    dots.terms = l->laid_out.count;
    dots.results = gt_list(s, l->laid_out.at, dots.terms);
    int32_t blocks = gt_pieces(dots.staging.slices, GT_STAGED_DOTS_THREADS / GT_WARP);
    int32_t parts = GT_MAX(s->limits->processors / blocks, 1);
    dots.part_rows = gt_pieces(gt_pieces(s->run->rows, GT_STAGED_ROWS), parts) * GT_STAGED_ROWS;
    parts = dots.staging.parts = gt_pieces(s->run->rows, dots.part_rows);
    blocks = GT_MAX(blocks, GT_MIN(s->limits->processors / parts, dots.staging.slices));
    s->scratch_floats = GT_MAX(s->scratch_floats, (int64_t)parts * dots.terms);
    give_stage(launch_staged(s, "gt_staged_dots_kernel", blocks * parts, &dots, sizeof dots), &dots.staging,
               GT_STAGED_DOTS_THREADS);
    launch_staged(s, "gt_finish_dots_kernel", gt_pieces(dots.terms, GT_BLOCK), &dots, sizeof dots);
}

bool gt_stages_dots(gt_scheduler *s, const gt_task *task) {
    layout l = {s, .sum = &task->sum};
    bool stages = is_large(s, task) && gt_has_single_entries(l.sum) && find_slots(&l, l.sum->factor);
    gt_arena_drop(s->arena, l.numbers);
    return stages;
}

void gt_launch_staged_dots(gt_scheduler *s, const gt_task *task) {
    layout l = {s, .sum = &task->sum};
    find_slots(&l, l.sum->factor);
    int32_t *sources = GT_TAKE(s->arena, int32_t, l.entries);
    for (int32_t e = 0; e < l.entries; e++)
        sources[e] = gt_at(s->program, l.sum->source, e);
    const int32_t *order = gt_order_by(s->arena, sources, l.entries);
    for (int32_t pass = 0; pass < pass_count(&l); pass++) {
        begin_pass(&l, pass);
        cut_by_source(&l, sources, order, pass == 0);
        launch_dots_pass(&l);
    }
}

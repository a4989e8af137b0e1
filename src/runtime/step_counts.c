#include "runtime/step_counts.h"

#include <stdlib.h>
#include <string.h>

#include "base/map.h"

static int32_t count_of_cohort(const gt_step_counts *c, int32_t cohort, int64_t now) {
    return c ? (int32_t)GT_MIN(c->of[cohort].count + (c->of[cohort].is_trained ? now - c->since : 0),
                               INT32_MAX)
             : 0;
}

void gt_list_step_counts(const gt_step_counts *c, int64_t now, int32_t slot_count, int32_t *counts) {
    const gt_cohort_run *run = c->cohorts->runs;
    for (int32_t slot = 0; slot < slot_count; run++)
        for (int32_t count = count_of_cohort(c, run->cohort, now); slot < GT_MIN(run->end, slot_count);
             slot++)
            counts[slot] = count;
}

size_t gt_step_counts_bytes(const gt_step_counts *c) {
    return c ? (size_t)c->cohorts->run_count * sizeof(gt_cohort_run) +
                   (size_t)c->cohorts->cohort_count * (sizeof *c->of + sizeof *c->cohorts->sets)
             : 0;
}

void gt_cohorts_assign(gt_cohorts **owner, gt_cohorts *cohorts) {
    if (cohorts)
        cohorts->owners++;
    if (*owner && --(*owner)->owners == 0)
        free(*owner);
    *owner = cohorts;
}

void gt_step_counts_assign(gt_step_counts **owner, gt_step_counts *counts) {
    if (counts)
        counts->owners++;
    if (*owner && --(*owner)->owners == 0) {
        gt_cohorts_assign(&(*owner)->cohorts, NULL);
        free(*owner);
    }
    *owner = counts;
}

/* All counts are 0. */
static gt_status new_counts(int64_t since, gt_cohorts *cohorts, gt_step_counts **out, gt_error *err) {
    gt_step_counts *c = gt_allocate(1, sizeof *c + (size_t)cohorts->cohort_count * sizeof *c->of, err);
    if (!c)
        return GT_ENOMEM;
    c->owners = 1;
    c->since = since;
    gt_cohorts_assign(&c->cohorts, cohorts);
    *out = c;
    return GT_OK;
}

/* Divides the slots, in order, into a cohort for each key. */
typedef struct {
    gt_arena *arena;
    GT_LIST(gt_cohort_run) runs;
    GT_LIST(uint32_t) keys; /* by cohort */
    gt_map by_key;
} division;

static void add_run(division *d, int32_t end, uint32_t key) {
    if (d->runs.count > 0 && d->keys.at[d->runs.at[d->runs.count - 1].cohort] == key) {
        d->runs.at[d->runs.count - 1].end = end;
        return;
    }
    int32_t *cohort = gt_map_entry(d->arena, &d->by_key, key);
    if (*cohort < 0) {
        *cohort = d->keys.count;
        GT_PUSH(d->arena, d->keys, key);
    }
    GT_PUSH(d->arena, d->runs, (gt_cohort_run){end, *cohort});
}

/* Its cohorts know no sets. */
static gt_status counts_of_division(const division *d, int64_t since, gt_step_counts **out, gt_error *err) {
    size_t run_bytes = (size_t)d->runs.count * sizeof(gt_cohort_run);
    gt_cohorts *cohorts =
        gt_allocate(1, sizeof *cohorts + run_bytes + (size_t)d->keys.count * sizeof *cohorts->sets, err);
    if (!cohorts)
        return GT_ENOMEM;
    *cohorts =
        (gt_cohorts){1, d->runs.count, d->keys.count, .sets = (uint32_t *)(cohorts->runs + d->runs.count)};
    memcpy(cohorts->runs, d->runs.at, run_bytes);
    gt_status status = new_counts(since, cohorts, out, err);
    gt_cohorts_assign(&cohorts, NULL);
    return status;
}

typedef struct {
    int64_t since;
    const int32_t *counts;
    int32_t slot_count;
    gt_step_counts **out;
} loading;

static gt_status load(gt_arena *arena, void *context, gt_error *err) {
    const loading *job = context;
    division d = {.arena = arena};
    for (int32_t slot = 0; slot < job->slot_count; slot++)
        add_run(&d, slot + 1, (uint32_t)job->counts[slot]);
    add_run(&d, INT32_MAX, 0);
    GT_TRY(counts_of_division(&d, job->since, job->out, err));
    for (int32_t cohort = 0; cohort < d.keys.count; cohort++)
        (*job->out)->of[cohort].count = (int32_t)d.keys.at[cohort];
    return GT_OK;
}

gt_status gt_step_counts_new(int64_t since, const int32_t *counts, int32_t slot_count, gt_step_counts **out,
                             gt_error *err) {
    return gt_with_arena(load, &(loading){since, counts, slot_count, out}, err);
}

static bool has_bit(const gt_ints *set, int32_t i) {
    return i / 32 < set->count && (uint32_t)set->at[i / 32] >> i % 32 & 1;
}

/* The first slot from `first` on that is not removed and, if `trained` is given, has another bit there than
 * `own`; or else `limit`. Slots past the words are present and do not train. */
static int32_t find_slot(const uint32_t *removed, int32_t words, const int32_t *trained, bool own,
                         int32_t first, int32_t limit) {
    uint32_t mask = ~0U << first % 32;
    for (int32_t word = first / 32; word < words && word <= limit / 32; word++, mask = ~0U) {
        uint32_t found = ~removed[word] & mask & (trained ? (uint32_t)trained[word] ^ (own ? ~0U : 0) : ~0U);
        if (found)
            return GT_MIN(word * 32 + __builtin_ctz(found), limit);
    }
    return trained && !own ? limit : GT_MIN(GT_MAX(first, words * 32), limit);
}

typedef struct {
    const gt_step_counts *old;
    int64_t now;
    const gt_ints *trained;
    uint64_t trained_hash;
    const uint32_t *removed;
    gt_step_counts *made;
} following;

/* Parts each cohort into the slots that train and the others. A key is the old cohort, and then that bit. */
static gt_status split_cohorts(gt_arena *arena, void *context, gt_error *err) {
    following *job = context;
    static const gt_cohort_run all = {INT32_MAX, 0};
    const gt_cohorts *old = job->old ? job->old->cohorts : NULL;
    const gt_cohort_run *run = old ? old->runs : &all;
    const gt_ints *trained = job->trained;
    division d = {.arena = arena};
    for (int32_t end = 0; end < INT32_MAX;) {
        int32_t first = find_slot(job->removed, trained->count, NULL, false, end, INT32_MAX);
        while (run->end <= first)
            run++;
        bool trains = has_bit(trained, first);
        end = find_slot(job->removed, trained->count, trained->at, trains, first, run->end);
        add_run(&d, end, (uint32_t)run->cohort << 1 | trains);
    }
    GT_TRY(counts_of_division(&d, job->now, &job->made, err));
    gt_cohorts *new = job->made->cohorts;
    new->set_count = old ? GT_MIN(old->set_count + 1, GT_KNOWN_SETS) : 1;
    for (int32_t set = 0; set < new->set_count; set++)
        new->set_hashes[set] = set == 0 ? job->trained_hash : old->set_hashes[set - 1];
    for (int32_t cohort = 0; cohort < new->cohort_count; cohort++) {
        int32_t parent = (int32_t)(d.keys.at[cohort] >> 1);
        bool trains = d.keys.at[cohort] & 1;
        new->sets[cohort] = (old ? old->sets[parent] << 1 : 0) | trains;
        job->made->of[cohort] = (gt_cohort_count){count_of_cohort(job->old, parent, job->now), trains};
    }
    return GT_OK;
}

static gt_status follow(following *job, gt_error *err) {
    gt_cohorts *cohorts = job->old ? job->old->cohorts : NULL;
    int32_t set = 0;
    while (cohorts && set < cohorts->set_count && cohorts->set_hashes[set] != job->trained_hash)
        set++;
    if (!cohorts || set == cohorts->set_count)
        return gt_with_arena(split_cohorts, job, err);
    GT_TRY(new_counts(job->now, cohorts, &job->made, err));
    for (int32_t cohort = 0; cohort < cohorts->cohort_count; cohort++)
        job->made->of[cohort] =
            (gt_cohort_count){count_of_cohort(job->old, cohort, job->now), cohorts->sets[cohort] >> set & 1};
    return GT_OK;
}

static void find_range(gt_step_counts *c) {
    c->fewest = INT32_MAX;
    for (const gt_cohort_count *own = c->of; own < c->of + c->cohorts->cohort_count; own++)
        if (own->is_trained) {
            c->fewest = GT_MIN(c->fewest, own->count);
            c->most = GT_MAX(c->most, own->count);
        }
    c->fewest = GT_MIN(c->fewest, c->most);
}

gt_status gt_step_counts_follow(gt_step_counts **owner, int64_t now, const gt_ints *trained,
                                uint64_t trained_hash, const uint32_t *removed, gt_error *err) {
    if (*owner && (*owner)->trained_hash == trained_hash)
        return GT_OK;
    following job = {*owner, now, trained, trained_hash, removed, NULL};
    GT_TRY(follow(&job, err));
    job.made->trained_hash = trained_hash;
    find_range(job.made);
    gt_step_counts_assign(owner, NULL);
    *owner = job.made;
    return GT_OK;
}

typedef struct {
    const gt_step_counts *old;
    int64_t now;
    const gt_restart *restart;
    gt_step_counts *made;
    division division;   /* whose keys are a count, and then whether it trains */
    int32_t *successors; /* from 1: by old cohort from 1, or 0 for a restart, and then whether it trains */
} restarting;

static int32_t find_successor(restarting *job, int32_t number) {
    division *d = &job->division;
    uint32_t count = number < 2 ? 0 : (uint32_t)count_of_cohort(job->old, number / 2 - 1, job->now),
             key = count << 1 | (uint32_t)number % 2;
    int32_t *cohort = gt_map_entry(d->arena, &d->by_key, key);
    if (*cohort < 0) {
        *cohort = d->keys.count;
        GT_PUSH(d->arena, d->keys, key);
    }
    return job->successors[number] = *cohort + 1;
}

/* Nearly every run is one slot long here, so the loop avoids branches. Equal counts become one cohort. */
static void divide_slots(restarting *job) {
    const gt_restart r = *job->restart;
    const gt_cohort_run *old = job->old->cohorts->runs;
    division *d = &job->division;
    int32_t last = -1, count = 0;
    for (int32_t word = 0; word < r.trained->count; word++) {
        d->runs.count = count;
        GT_RESERVE(d->arena, d->runs, 32);
        gt_cohort_run *runs = d->runs.at;
        const uint32_t kept = ~r.restarted[word], trains = (uint32_t)r.trained->at[word];
        for (uint32_t present = ~r.removed[word]; present; present &= present - 1) {
            const int32_t bit = __builtin_ctz(present), slot = 32 * word + bit;
            for (old += old->end <= slot; old->end <= slot;)
                old++;
            const int32_t number = 2 * (old->cohort + 1) * (int32_t)(kept >> bit & 1) +
                                   (int32_t)(trains >> bit & 1),
                          cohort = (job->successors[number] ? job->successors[number]
                                                            : find_successor(job, number)) -
                                   1;
            count += cohort != last;
            runs[count - 1] = (gt_cohort_run){slot + 1, last = cohort};
        }
    }
    d->runs.count = count;
    for (const int32_t end = 32 * r.trained->count; old->end <= end;)
        old++;
    for (int32_t end = 0; end < INT32_MAX; end = old++->end) /* slots that are newer than the sets */
        GT_PUSH(d->arena, d->runs, (gt_cohort_run){old->end, find_successor(job, 2 * (old->cohort + 1)) - 1});
}

static gt_status restart_slots(gt_arena *arena, void *context, gt_error *err) {
    restarting *job = context;
    job->division.arena = arena;
    job->successors = GT_TAKE(arena, int32_t, 2 * (job->old->cohorts->cohort_count + 1));
    GT_RESERVE(arena, job->division.runs, job->old->cohorts->run_count);
    divide_slots(job);
    GT_TRY(counts_of_division(&job->division, job->now, &job->made, err));
    gt_cohorts *new = job->made->cohorts;
    new->set_count = 1;
    new->set_hashes[0] = job->made->trained_hash = job->restart->trained_hash;
    for (int32_t cohort = 0; cohort < new->cohort_count; cohort++) {
        uint32_t key = job->division.keys.at[cohort];
        new->sets[cohort] = key & 1;
        job->made->of[cohort] = (gt_cohort_count){(int32_t)(key >> 1), key & 1};
    }
    return GT_OK;
}

gt_status gt_step_counts_restart(gt_step_counts **owner, int64_t now, const gt_restart *restart,
                                 gt_error *err) {
    restarting job = {*owner, now, .restart = restart};
    GT_TRY(gt_with_arena(restart_slots, &job, err));
    find_range(job.made);
    gt_step_counts_assign(owner, NULL);
    *owner = job.made;
    return GT_OK;
}

gt_status gt_step_counts_outline(gt_step_counts **owner, int64_t now, int32_t fewest, int32_t most,
                                 gt_error *err) {
    gt_step_counts *made;
    GT_TRY(new_counts(now, (*owner)->cohorts, &made, err));
    made->trained_hash = (*owner)->trained_hash;
    made->fewest = fewest;
    made->most = most;
    gt_step_counts_assign(owner, NULL);
    *owner = made;
    return GT_OK;
}

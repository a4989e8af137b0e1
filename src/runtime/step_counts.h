/* step_counts.h: how many updates each parameter has had from one optimizer, which Adam's bias corrections
 * need. The counts are written down only when the set of trained parameters changes. Slots that have always
 * trained together are a cohort, so going back to an earlier set takes no pass over the slots. */
#ifndef GT_STEP_COUNTS_H
#define GT_STEP_COUNTS_H
#include <stdbool.h>

#include "base/arena.h"

/* The slots from the end of the run before. The last run ends at INT32_MAX. */
typedef struct {
    int32_t end, cohort;
} gt_cohort_run;

enum { GT_KNOWN_SETS = 16 };

/* Which slots each cohort has. Never changed once made, and shared by its owners. */
typedef struct {
    int32_t owners;
    int32_t run_count, cohort_count;
    int32_t set_count; /* of the last sets that have trained, of which none splits a cohort */
    uint64_t set_hashes[GT_KNOWN_SETS]; /* the newest first */
    uint32_t *sets;                     /* by cohort: a bit for each of those that it is in */
    gt_cohort_run runs[];
} gt_cohorts;

typedef struct {
    int32_t count;
    bool is_trained; /* it takes every step from then on */
} gt_cohort_count;

/* Likewise shared. Everywhere, NULL stands for no steps at all. */
typedef struct {
    int32_t owners;
    int64_t since; /* the optimizer's own count when this was made */
    gt_cohorts *cohorts;
    uint64_t trained_hash; /* of the set of slots that train */
    int32_t fewest, most;  /* the counts of those */
    gt_cohort_count of[];  /* by cohort, at that time */
} gt_step_counts;

/* From a count for each slot, of which none trains yet. The caller is the one owner of *out. */
gt_status gt_step_counts_new(int64_t since, const int32_t *counts, int32_t slot_count, gt_step_counts **out,
                             gt_error *err);
/* Makes *owner give up its counts and share these. */
void gt_step_counts_assign(gt_step_counts **owner, gt_step_counts *counts);
void gt_cohorts_assign(gt_cohorts **owner, gt_cohorts *cohorts);
/* Makes *owner's counts those for training these slots from the optimizer's step `now` on. `removed` has as
 * many words. Its slots join a neighbour's run, so that pruning leaves the runs few. */
gt_status gt_step_counts_follow(gt_step_counts **owner, int64_t now, const gt_ints *trained,
                                uint64_t trained_hash, const uint32_t *removed, gt_error *err);

/* Sets of slots, each with as many words as `trained`. */
typedef struct {
    const uint32_t *restarted, *removed;
    const gt_ints *trained;
    uint64_t trained_hash;
} gt_restart;

/* As gt_step_counts_follow, but the restarted slots have had no steps. *owner is not NULL. */
gt_status gt_step_counts_restart(gt_step_counts **owner, int64_t now, const gt_restart *restart,
                                 gt_error *err);

/* Makes *owner's counts an outline, which has only the time and the bounds. A device has the rest. */
gt_status gt_step_counts_outline(gt_step_counts **owner, int64_t now, int32_t fewest, int32_t most,
                                 gt_error *err);

/* Each slot's count when the optimizer's own is `now`. */
void gt_list_step_counts(const gt_step_counts *c, int64_t now, int32_t slot_count, int32_t *counts);
size_t gt_step_counts_bytes(const gt_step_counts *counts);
#endif

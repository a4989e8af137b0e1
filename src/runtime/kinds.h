/* kinds.h: parameters of one cohort and one group are of a kind, and share their own settings. A loop that
 * trains several sets in turn changes those settings at each step, but not where each kind lies in a program.
 */
#ifndef GT_KINDS_H
#define GT_KINDS_H
#include "backend/device.h"
#include "ir/program.h"
#include "runtime/groups.h"
#include "runtime/step_counts.h"

typedef struct {
    int32_t cohort, group;
} gt_kind;

/* Goes through the runs of slots that train and are of one kind. */
typedef struct {
    const gt_step_counts *counts;
    const gt_cohort_run *cohort; /* NULL without counts */
    const gt_group_run *group;   /* NULL without groups */
    int32_t first, end;
    gt_kind kind;
} gt_kind_walk;

/* Either may be NULL. The walk starts before the first run. */
gt_kind_walk gt_walk_kinds(const gt_step_counts *counts, const gt_groups *groups);
/* Gives false after the last run. */
bool gt_next_kind(gt_kind_walk *walk);

/* The kinds that one program trains. Starts zeroed. */
typedef struct {
    gt_cohorts *cohorts;
    uint64_t groups_hash;
    GT_LIST(gt_kind) list;      /* in the order of the slots */
    int32_t *by_offset;         /* from 1, and 0 for what does not train; NULL until they are found */
    gt_buffer by_offset_on_gpu; /* once a table of settings is made there */

    /* Where the parameters with each of the different settings lie. */
    uint64_t spans_key; /* of which kinds have equal settings */
    int32_t span_count; /* 0 if there are too many */
    int32_t firsts[GT_MOST_SPANS], settings[GT_MOST_SPANS];
} gt_kinds;

/* Does nothing if they are those for these cohorts and groups already. */
gt_status gt_find_kinds(gt_kinds *kinds, const gt_program *program, const gt_step_counts *counts,
                        const gt_groups *groups, gt_error *err);
/* Leaves them zeroed. */
void gt_kinds_free(gt_kinds *kinds);
#endif

#include "runtime/kinds.h"

#include <stdlib.h>

gt_kind_walk gt_walk_kinds(const gt_step_counts *counts, const gt_groups *groups) {
    return (gt_kind_walk){counts, counts ? counts->cohorts->runs : NULL,
                          .group = groups ? groups->runs : NULL};
}

bool gt_next_kind(gt_kind_walk *w) {
    while (w->end < INT32_MAX) {
        w->first = w->end;
        if (w->cohort && w->cohort->end == w->first)
            w->cohort++;
        if (w->group && w->group->end == w->first)
            w->group++;
        w->end = GT_MIN(w->cohort ? w->cohort->end : INT32_MAX, w->group ? w->group->end : INT32_MAX);
        w->kind = (gt_kind){w->cohort ? w->cohort->cohort : 0, w->group ? w->group->group : 0};
        if ((!w->cohort || w->counts->of[w->kind.cohort].is_trained) && w->kind.group != GT_UNTRAINED)
            return true;
    }
    return false;
}

void gt_kinds_free(gt_kinds *kinds) {
    gt_cohorts_assign(&kinds->cohorts, NULL);
    free(kinds->list.at);
    free(kinds->by_offset);
    gt_buffer_free(&kinds->by_offset_on_gpu);
    *kinds = (gt_kinds){0};
}

typedef struct {
    gt_kinds *kinds;
    const gt_program *program;
    gt_kind_walk walk;
} search;

static gt_status find(gt_arena *arena, void *context, gt_error *err) {
    search *job = context;
    gt_kinds *kinds = job->kinds;
    const gt_program *p = job->program;
    kinds->by_offset = gt_allocate((size_t)p->parameter_count, sizeof *kinds->by_offset, err);
    if (!kinds->by_offset)
        return GT_ENOMEM;
    int32_t slots = gt_slots_in(p->layout, p->parameter_count);
    gt_map numbers = {0};
    for (gt_kind_walk *w = &job->walk; gt_next_kind(w);) {
        int32_t *number =
            gt_map_entry(arena, &numbers, (uint64_t)w->kind.cohort << 32 | (uint32_t)w->kind.group);
        if (*number < 0) {
            GT_TRY(GT_RESERVE_ITEMS(kinds->list, (int64_t)kinds->list.count + 1, err));
            kinds->list.at[kinds->list.count++] = w->kind;
            *number = kinds->list.count;
        }
        for (int32_t slot = w->first; slot < GT_MIN(w->end, slots); slot++)
            if (gt_parameter_offset(p->layout, slot) >= 0)
                kinds->by_offset[gt_parameter_offset(p->layout, slot)] = *number;
    }
    return GT_OK;
}

gt_status gt_find_kinds(gt_kinds *kinds, const gt_program *program, const gt_step_counts *counts,
                        const gt_groups *groups, gt_error *err) {
    gt_cohorts *cohorts = counts ? counts->cohorts : NULL;
    uint64_t groups_hash = groups ? groups->hash : 0;
    if (kinds->by_offset && kinds->cohorts == cohorts && kinds->groups_hash == groups_hash)
        return GT_OK;
    gt_kinds_free(kinds);
    gt_cohorts_assign(&kinds->cohorts, cohorts);
    kinds->groups_hash = groups_hash;
    gt_status status = gt_with_arena(find, &(search){kinds, program, gt_walk_kinds(counts, groups)}, err);
    if (status != GT_OK)
        gt_kinds_free(kinds);
    return status;
}

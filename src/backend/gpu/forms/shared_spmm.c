/* Launches large sparse sums; see gt_shared_spmm. */
#include "backend/gpu/forms/dynamic_sums.h"
#include "backend/gpu/forms/staging.h"

static bool suits_shared_spmm(gt_scheduler *s, const gt_task *task, gt_layout *l) {
    const gt_spmm *spmm = &task->spmm;
    *l = (gt_layout){s, gt_spmm_room(s->limits), .passes = gt_count_dynamic_passes(s, task)};
    if (l->passes > 0)
        return true;
    return !gt_has_single_entries(spmm) && gt_has_fixed_factors(spmm) &&
           gt_begin_staging(l, task, spmm->source);
}

static void lay_out_pass(gt_layout *l, const gt_spmm *spmm, int32_t pass) {
    const gt_program *p = l->scheduler->program;
    l->starts.count = l->owners.count = l->offsets.count = l->entries.count = 0;
    gt_begin_pass(l, pass, gt_at(p, spmm->start, spmm->count));
    for (int32_t r = 0; r < spmm->count; r++) {
        int32_t first = l->terms.count;
        for (int32_t e = gt_at(p, spmm->start, r); e < gt_at(p, spmm->start, r + 1); e++)
            if (gt_at(p, spmm->source, e) >= 0)
                gt_add_term_if_staged(l, gt_at(p, spmm->source, e), e);
        if (pass == 0 || l->terms.count > first)
            GT_PUSH(l->scheduler->arena, l->pieces, (gt_piece){r, first, .count = l->terms.count - first});
    }
    gt_end_pass(l);
}

static void describe_pass(gt_layout *l, const gt_spmm *spmm, int32_t pass, gt_shared_spmm *staged) {
    gt_scheduler *s = l->scheduler;
    const gt_program *p = s->program;
    lay_out_pass(l, spmm, pass);
    gt_ints values = {0};
    GT_RESERVE(s->arena, values, (int64_t)l->entries.count + l->owners.count);
    gt_list_by_entry(l, spmm->factor, GT_PACK_ZERO, GT_PACK_ONE, &values);
    for (int32_t *owner = l->owners.at; owner < l->owners.at + l->owners.count; owner++) {
        int32_t bias = pass == 0 && *owner >= 0 ? gt_at(p, spmm->bias, *owner) : -1;
        GT_PUSH(s->arena, values, bias < 0 ? GT_PACK_ZERO : bias);
        *owner = *owner < 0 ? -1 : gt_at(p, spmm->out, *owner);
    }
    staged->staging = gt_list_staging(l, l->first_number, l->end_number - l->first_number);
    staged->values = gt_pack_parameters(s, &values);
    staged->records = l->starts.at[staged->staging.slices];
    gt_arena_drop(s->arena, values.at);
}

/* Completes `staged`, which says where the activations of the map are, if there is one. */
static void launch_pass(gt_layout *l, const gt_task *task, int32_t pass, const gt_task *map,
                        gt_shared_spmm staged) {
    gt_scheduler *s = l->scheduler;
    const bool is_dynamic = gt_count_dynamic_passes(s, task) > 0;
    if (is_dynamic)
        gt_describe_dynamic_pass(s, task, pass, &staged);
    else
        describe_pass(l, &task->spmm, pass, &staged);
    staged.guarded = task->spmm.guarded;
    staged.accumulate = task->spmm.accumulate || pass > 0;
    static const char *const files[] = {"cuda/sparse/dynamic.cu", GT_SHARED_SPMM_FILES, NULL};
    const int32_t module =
        gt_add_module(s, map ? gt_module_with_map(s->arena, s->program, map, files + !is_dynamic)
                             : gt_module_of_files(s->arena, files + !is_dynamic));
    int32_t groups = gt_pieces(s->run->rows, GT_STAGED_ROWS);
    int32_t full_blocks = gt_pieces(staged.staging.slices, GT_STAGED_THREADS / GT_WARP);
    staged.staging.parts = GT_MAX(GT_MIN(s->limits->processors / groups, full_blocks), 1);
    gt_launch *launch =
        gt_add_launch(s, "gt_shared_spmm_kernel", groups * staged.staging.parts, &staged, sizeof staged);
    launch->module = module;
    launch->threads = GT_STAGED_THREADS;
    launch->shared_bytes = (GT_SPARE_OFFSETS + staged.staging.count) * GT_STAGED_BYTES;
}

bool gt_try_shared_spmm(gt_scheduler *s, const gt_task *task) {
    gt_layout l;
    bool stages = suits_shared_spmm(s, task, &l);
    for (int32_t pass = 0; stages && pass < l.passes; pass++)
        launch_pass(&l, task, pass, NULL, (gt_shared_spmm){0});
    gt_drop_layout(&l);
    return stages;
}

static bool is_touched_after(gt_scheduler *s, const gt_task *task, int32_t first, int32_t count) {
    const gt_span offsets = {.first = first, .end = first + count, .stride = 1};
    gt_lifetime lifetime = gt_lifetime_of(s->program, task, first);
    bool touched = false;
    for (int32_t i = s->task_count - 1; s->tasks[i] != task && !touched; i--) {
        if (!gt_is_alive(lifetime, gt_time_of(s->program, s->tasks[i])))
            continue;
        const gt_spans *spans = gt_spans_of(s, s->tasks[i]);
        for (int32_t n = 0; n < spans->count; n++)
            touched |= gt_may_overlap(&spans->at[n], &offsets);
    }
    return touched;
}

bool gt_try_shared_spmm_with_map(gt_scheduler *s, const gt_task *task, const gt_task *map) {
    if (task->kind != GT_TASK_SPMM || !gt_is_map(map) || !gt_is_unary_map(s->program, map) ||
        s->regions.count > 0)
        return false;
    const gt_map_operand *operand = &s->program->operands.at[map->map.operands];
    bool adjoint = map->kind == GT_TASK_MAP_ADJOINT;
    int32_t first = task->spmm.out.base;
    gt_layout l;
    if (!gt_is_run(task->spmm.out) || !gt_is_run(operand->at) || map->map.lanes != task->spmm.count ||
        first != (adjoint ? map->map.out : operand->at.base) ||
        (adjoint && (!gt_is_run(operand->destination.at) || operand->destination.mode != GT_OVERWRITE)) ||
        !suits_shared_spmm(s, task, &l) || l.passes > 1)
        return false;
    gt_shared_spmm staged = {.to_mapped = (adjoint ? operand->destination.at.base : map->map.out) - first,
                             .to_operand = operand->at.base - first,
                             .is_only_mapped = !is_touched_after(s, map, first, task->spmm.count)};
    launch_pass(&l, task, 0, map, staged);
    gt_drop_layout(&l);
    return true;
}

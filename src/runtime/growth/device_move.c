/* A whole round on a GPU, which leaves the host behind; see device_edges.h. */
#include "compile/layout/dynamic_tables.h"
#include "runtime/growth/device_round.h"
#include "runtime/growth/follow.h"
#include "runtime/own_settings.h"

/* The optimizer's state must be the one that this program's steps have left. */
static bool suits_device(const gt_model *model, const gt_compiled *c, const gt_training *t) {
    const gt_program *p = c->program;
    const gt_moments *m = t->moments;
    return gt_chooses_on_device(model, c) && gt_keeps_schedules(c, t->batch_size) && m && !m->parked &&
           m->first.device == c->parameters.device && m->layout == p->layout && m->dtype == p->dtype &&
           m->first.bytes >= gt_bytes_in(p, p->parameter_count) &&
           (!m->counts || m->counts->trained_hash == p->trained_hash) &&
           (!model->ahead || c->edges.moments == m->id);
}

static gt_status move_edges(const gt_device_round *r, gt_error *err) {
    gt_model *model = r->model;
    gt_device_edges *edges = &r->compiled->edges;
    const gt_round_header *h = &edges->header;
    const gt_moments *moments = r->training->moments;
    const gt_edge_task task = {.steps = (int32_t)GT_MIN(moments->steps - edges->steps, INT32_MAX)};
    GT_TRY(gt_launch_in_round(r, GT_BEGIN_MOVES_KERNEL,
                              GT_MAX(GT_MAX(h->slot_count, h->mask_words), GT_MAX(h->used_words, 2)), task,
                              NULL, err));
    gt_model_note_training(model, r->compiled);
    model->ahead = r->compiled;
    edges->revision = model->dynamic.revision = ++model->graph.revision;
    edges->moments = moments->id;
    edges->steps = moments->steps;
    edges->has_old_tables = gt_has_dynamic_sums(r->compiled->program);
    GT_TRY(gt_launch_in_round(
        r, GT_MERGE_EDGES_KERNEL, h->edge_count, task,
        (const gt_buffer *[]){&r->compiled->parameters, &moments->first, &moments->second}, err));
    return gt_buffer_copy(&edges->list, 0, &edges->work, gt_bytes_of_words(h->merged),
                          (size_t)h->edge_count * sizeof(gt_listed_edge), err);
}

/* The device takes the flags from the units to their sources, and the host from those through the rest of the
 * graph, until nothing changes. There are no cycles, so only the right flags are stable. */
static gt_status settle_reach(const gt_device_round *r, gt_error *err) {
    gt_device_edges *edges = &r->compiled->edges;
    const gt_round_header *h = &edges->header;
    const gt_program *p = r->compiled->program;
    const size_t unit_bytes = gt_bytes_of_words(r->units), used_bytes = gt_bytes_of_words(h->used_words),
                 slot_bytes = gt_bytes_of_words(h->slot_count / 32 + 1);
    int32_t *used = edges->reach + r->units + h->used_words,
            *found = gt_arena_take(r->arena, unit_bytes + used_bytes, 1);
    uint32_t *slots = NULL;
    for (bool has_changed = used_bytes > 0; has_changed;) {
        GT_TRY(gt_launch_in_round(r, GT_USED_SOURCES_KERNEL, h->edge_count, (gt_edge_task){0}, NULL, err));
        GT_TRY(gt_buffer_read(&edges->state, gt_bytes_of_words(h->used), found, used_bytes, err));
        if (edges->knows_used && memcmp(used, found, used_bytes) == 0)
            break;
        memcpy(used, found, used_bytes);
        edges->knows_used = true;
        slots = slots ? memset(slots, 0, slot_bytes) : gt_arena_take(r->arena, slot_bytes, 1);
        gt_find_reach(r, used, found, slots);
        has_changed = memcmp(edges->reach, found, unit_bytes) != 0;
        if (has_changed)
            GT_TRY(gt_buffer_write(&edges->state, gt_bytes_of_words(h->reach),
                                   memcpy(edges->reach, found, unit_bytes), unit_bytes + used_bytes, err));
    }
    for (int32_t word = 0; slots && word <= h->slot_count / 32; word++)
        slots[word] &= word < p->trained_slots.count ? p->planned_slots[word] : 0;
    return slots ? gt_buffer_write(&edges->state, gt_bytes_of_words(h->others), slots, slot_bytes, err)
                 : GT_OK;
}

/* Makes the table reach so many steps, unless it is complete. */
static gt_status extend_head_starts(const gt_device_round *r, int32_t steps, gt_error *err) {
    enum { ROW = GT_OWN_RATE * sizeof(float) };
    gt_head_starts *starts = &r->compiled->edges.head_starts;
    const gt_optimizer *o = &r->training->optimizer;
    if (starts->momentum != o->momentum || starts->smoothing != o->smoothing)
        *starts = (gt_head_starts){starts->table, o->momentum, .smoothing = o->smoothing};
    if (starts->is_complete || steps < starts->count)
        return GT_OK;
    const int32_t first = starts->table.bytes / ROW > (size_t)steps ? starts->count : 0;
    GT_LIST(float) rows = {0};
    double own[GT_OWN_RATE] = {0};
    for (int64_t n = first; n <= steps && GT_MIN(own[GT_OWN_FIRST], own[GT_OWN_SECOND]) < 1; n++) {
        gt_find_head_start(o, GT_FLOAT32, (int32_t)n, own);
        for (int i = 0; i < GT_OWN_RATE; i++)
            GT_PUSH(r->arena, rows, (float)own[i]);
    }
    const size_t bytes = (size_t)rows.count * sizeof(float);
    starts->count = first;
    if (first == 0)
        GT_TRY(gt_buffer_reserve(&starts->table, r->compiled->parameters.device, 2 * bytes, err));
    GT_TRY(gt_buffer_write(&starts->table, (size_t)first * ROW, rows.at, bytes, err));
    starts->count += rows.count / GT_OWN_RATE;
    starts->is_complete = GT_MIN(own[GT_OWN_FIRST], own[GT_OWN_SECOND]) == 1;
    return GT_OK;
}

/* Of Adam's counts, the steps need only the bounds. The settings of groups are left to the host. */
static gt_status restart_adam(const gt_device_round *r, gt_error *err) {
    gt_device_edges *edges = &r->compiled->edges;
    const gt_program *p = r->compiled->program;
    gt_moments *moments = r->training->moments;
    int32_t bounds[2];
    GT_TRY(
        gt_buffer_read(&edges->state, gt_bytes_of_words(edges->header.bounds), bounds, sizeof bounds, err));
    GT_TRY(gt_step_counts_outline(&moments->counts, moments->steps, GT_MIN(bounds[0], bounds[1]), bounds[1],
                                  err));
    if (!gt_is_staggered(moments) || gt_is_grouped(&r->training->optimizer))
        return GT_OK;
    GT_TRY(extend_head_starts(r, bounds[1] - bounds[0], err));
    GT_TRY(gt_buffer_reserve(&moments->own_settings, edges->state.device,
                             gt_bytes_in(p, (int64_t)p->parameter_count * GT_OWN_RATE), err));
    GT_TRY(gt_launch_in_round(r, GT_HEAD_STARTS_KERNEL, edges->header.slot_count,
                              (gt_edge_task){.steps = edges->head_starts.count - 1},
                              (const gt_buffer *[3]){&moments->own_settings, &edges->head_starts.table},
                              err));
    gt_accept_own_settings(moments, &r->training->optimizer, p);
    return GT_OK;
}

typedef struct {
    gt_device_round round;
    bool *has_chosen, has_moved;
} moving;

static gt_status run_round(gt_arena *arena, void *context, gt_error *err) {
    moving *job = context;
    gt_device_round *r = &job->round;
    gt_compiled *c = r->compiled;
    r->arena = arena;
    GT_TRY(gt_begin_device_round(r, err));
    GT_TRY(gt_choose_on_device(r, job->has_chosen, err));
    if (!*job->has_chosen || r->moved == 0)
        return GT_OK;
    GT_TRY(gt_model_keep_only(r->model, c, err));
    job->has_moved = true;
    r->training->moments->has_own_settings = false;
    GT_TRY(move_edges(r, err));
    GT_TRY(settle_reach(r, err));
    GT_TRY(gt_launch_in_round(r, GT_TRAINED_SLOTS_KERNEL, c->edges.header.slot_count, (gt_edge_task){0}, NULL,
                              err));
    GT_TRY(gt_reload_mask(c, &c->edges.state, gt_bytes_of_words(c->edges.header.mask), err));
    return r->training->moments->counts ? restart_adam(r, err) : GT_OK;
}

gt_status gt_rewire_on_device(gt_model *model, gt_compiled *compiled, const gt_training *training,
                              const gt_round *round, bool *is_done, gt_error *err) {
    *is_done = suits_device(model, compiled, training);
    if (!*is_done)
        return GT_OK;
    moving job = {{NULL, model, compiled, training, .round = round}, .has_chosen = is_done};
    const gt_status status = gt_with_arena(run_round, &job, err);
    return job.has_moved ? gt_end_moves(model, status) : status;
}

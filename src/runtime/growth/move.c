/* Applies a round's moves on the host: to the graph, the optimizers' state and the training program. */
#include "compile/layout/dynamic_tables.h"
#include "runtime/growth/follow.h"
#include "runtime/growth/rounds.h"
#include "runtime/planning.h"

typedef struct {
    gt_moved_slots moved;
    const gt_loss *loss;
    const gt_move *moves;
    bool has_moved;
} moving;

static gt_status move(gt_arena *arena, void *context, gt_error *err) {
    moving *job = context;
    gt_model *model = job->moved.model;
    gt_compiled *c = job->moved.compiled;
    gt_program *p = c->program;
    gt_dynamic *d = &model->dynamic;
    gt_ints *slots = &job->moved.slots;
    if (!gt_prepare_moves(d, job->moves))
        return GT_FAIL(err, GT_EINVAL, "these are not edges that the layers can drop and grow");
    for (int32_t i = 0; i < d->count; i++) {
        GT_RESERVE(arena, *slots, job->moves[i].count);
        for (int32_t k = 0; k < job->moves[i].count; k++)
            slots->at[slots->count++] = d->layers[i].links[job->moves[i].dropped[k]].slot;
    }
    if (slots->count == 0)
        return GT_OK;
    GT_TRY(gt_model_keep_only(model, c, err));
    GT_TRY(gt_clear_moved_state(arena, &job->moved, err));
    gt_model_note_training(model, c);
    /* Where a weight goes to another cell of a matrix, it finds zeros there. */
    GT_TRY(gt_clear_moved_slots(arena, &job->moved, &c->parameters, p->layout, p->dtype, err));
    job->has_moved = true;
    gt_move_edges(&model->graph, d, job->moves);
    gt_place_edges(p, d);
    gt_train_what_is_reached(arena, &model->graph, d, job->loss, p);
    GT_TRY(gt_restart_moved_slots(arena, &job->moved, err));
    /* A schedule may lay out the tables of sparse sums in its own way, so those need a new one. */
    return c->parameters.device->calls->reload_set && !gt_has_dynamic_sums(p)
               ? gt_reload_mask(c, NULL, 0, err)
               : gt_reload_program(c, err);
}

gt_status gt_model_move(gt_model *model, gt_compiled *compiled, const gt_loss *loss, const gt_move *moves,
                        gt_error *err) {
    GT_TRY(gt_follow_device(model, err));
    moving job = {{model, compiled, .spared = NULL}, loss, .moves = moves};
    const gt_status status = gt_with_arena(move, &job, err);
    return job.has_moved ? gt_end_moves(model, status) : status;
}

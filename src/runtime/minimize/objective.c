#include "runtime/minimize/objective.h"

#include <math.h>

#include "base/random.h"
#include "compile/canonicalize/training.h"
#include "runtime/divergence.h"
#include "runtime/infer.h"

static gt_term term_of(const gt_graph *g, const gt_objective_term *term) {
    return term->data.term_count > 0
               ? *term->data.terms
               : (gt_term){gt_own_ends(g), &term->loss, .y_columns = term->data.y_columns};
}

uint64_t gt_hash_structure(const gt_problem *p) {
    const gt_settings *settings = &p->model->settings;
    const gt_graph *g = &p->model->graph;
    const uint64_t parts[] = {(uint64_t)g->revision,       g->dtype,
                              (uintptr_t)settings->device, settings->engine,
                              settings->precision,         p->groups ? p->groups->trained_hash : 0};
    uint64_t hash = gt_hash_bytes(0, parts, sizeof parts);
    for (int32_t i = 0; i < p->term_count; i++) {
        gt_term term = term_of(g, &p->terms[i]);
        hash = gt_mix(gt_mix(hash, gt_hash_terms(&term, 1)), gt_hash_loss_numbers(NULL, &term, 1));
    }
    return hash | 1;
}

/* Marks the problem's nodes that the term's gradient reaches. */
static void survey_term(gt_arena *arena, gt_term_model *term, bool *is_reached, int32_t own_nodes) {
    gt_graph folded = gt_fold_training_flag(arena, &term->model.graph, false);
    bool *is_read = gt_reached(arena, &folded, &term->loss.node, 1, false),
         *has_gradient = gt_reached(arena, &folded, &term->loss.node, 1, true);
    for (gt_node node = 0; node < folded.count; node++) {
        term->ties_rows |= is_read[node] && gt_op_of(&folded, node) == GT_OP_BATCH_SUM;
        term->draws |= is_read[node] && gt_op_of(&folded, node) == GT_OP_RANDOM;
        if (node < own_nodes)
            is_reached[node] |= has_gradient[node];
    }
    gt_arena_drop(arena, is_read);
    gt_arena_drop(arena, has_gradient);
}

static gt_status add_term(gt_arena *arena, gt_objective *o, gt_error *err) {
    const gt_model *model = o->problem->model;
    gt_term term = term_of(&model->graph, &o->problem->terms[o->term_count]);
    gt_term_model *own = &o->terms[o->term_count++];
    GT_TRY(gt_compose(arena, &model->graph, &term, 1, true, o->composition, err));
    *own = (gt_term_model){{.graph = o->composition->graph, .settings = model->settings},
                           {GT_LOSS_NODE, .node = o->composition->loss, .of_prediction = true},
                           .origins = o->composition->origins};
    *o->composition = (gt_composition){0};
    own->model.graph.outputs.count = 0;
    own->model.settings.is_temporary = true;
    return GT_OK;
}

static bool *find_trained_slots(gt_arena *arena, const gt_graph *g, const gt_groups *groups) {
    bool *trains = GT_TAKE(arena, bool, g->slot_count);
    const gt_group_run *run = groups ? groups->runs : NULL;
    for (int32_t slot = 0; slot < g->slot_count; slot++) {
        if (run && slot == run->end)
            run++;
        trains[slot] = g->roles[slot] == GT_TRAINABLE && !(run && run->group == GT_UNTRAINED);
    }
    return trains;
}

static gt_status build(gt_arena *arena, void *context, gt_error *err) {
    gt_objective *o = context;
    const gt_graph *g = &o->problem->model->graph;
    o->terms = GT_TAKE(arena, gt_term_model, o->problem->term_count);
    o->composition = GT_TAKE(arena, gt_composition, 1);
    bool *is_reached = GT_TAKE(arena, bool, g->count),
         *trains = find_trained_slots(arena, g, o->problem->groups);
    while (o->term_count < o->problem->term_count) {
        GT_TRY(add_term(arena, o, err));
        survey_term(arena, &o->terms[o->term_count - 1], is_reached, g->count);
    }
    for (gt_node node = 0; node < g->count; node++)
        if (is_reached[node] && gt_op_of(g, node) == GT_OP_CONST && trains[gt_leaf_number(g, node)]) {
            GT_PUSH(arena, o->parameters, gt_leaf_number(g, node));
            GT_PUSH(arena, o->parameter_ids, gt_id_of(g, node));
        }
    gt_arena_drop(arena, is_reached);
    gt_arena_drop(arena, trains);
    return GT_OK;
}

gt_status gt_objective_build(gt_objective *o, gt_error *err) {
    o->slot_count = o->problem->model->graph.slot_count;
    return gt_arena_run(&o->arena, build, o, err);
}

void gt_objective_free(gt_objective *o) {
    for (int32_t i = 0; i < o->term_count; i++)
        gt_model_free(&o->terms[i].model);
    if (o->composition)
        gt_graph_free(&o->composition->graph);
    gt_arena_free(&o->arena);
    *o = (gt_objective){0};
}

gt_data gt_rows_of_term(const gt_objective_term *term) {
    return (gt_data){term->data.x, term->data.y, term->data.rows, .y_columns = term->data.y_columns};
}

void gt_copy_values(const gt_objective *o, gt_model *copy) {
    const gt_graph *g = &o->problem->model->graph;
    gt_convert_elements(g->dtype, copy->graph.values, g->dtype, g->values, o->slot_count);
    gt_model_touch(copy);
}

void gt_set_parameters(const gt_objective *o, gt_model *model, const double *values) {
    for (int32_t i = 0; i < o->parameters.count; i++)
        gt_set_slot_value(&model->graph, o->parameters.at[i], values[i]);
    gt_model_touch(model);
}

gt_status gt_objective_loss(gt_objective *o, const double *values, double *loss, gt_error *err) {
    *loss = 0;
    for (int32_t i = 0; i < o->term_count; i++) {
        gt_term_model *term = &o->terms[i];
        gt_data rows = gt_rows_of_term(&o->problem->terms[i]);
        double own;
        gt_set_parameters(o, &term->model, values);
        GT_TRY(gt_model_predict(&term->model, &rows, &term->loss, gt_key_of_term(o, i), NULL, &own, err));
        *loss += o->problem->terms[i].weight * own;
    }
    return GT_OK;
}

gt_status gt_explain_loss(const gt_objective *o, gt_error *reason, gt_error *err) {
    const gt_problem *p = o->problem;
    gt_explain(reason, "the loss is not finite");
    for (int32_t i = 0; i < p->term_count; i++) {
        const gt_objective_term *term = &p->terms[i];
        gt_data rows = gt_rows_of_term(term);
        double loss;
        gt_copy_values(o, &o->terms[i].model);
        GT_TRY(gt_model_predict(&o->terms[i].model, &rows, &o->terms[i].loss, gt_key_of_term(o, i), NULL,
                                &loss, err));
        if (isfinite(loss))
            continue;
        gt_failed_step failed = {
            &term->data, &term->loss, {.random_key = (unsigned)gt_key_of_term(o, i)}, .rows = rows.rows};
        gt_error cause;
        gt_explain_failure(p->model, &failed, &cause);
        if (p->term_count > 1)
            gt_explain(reason, "in term %d, %.900s", i + 1, cause.text);
        else
            *reason = cause;
        break;
    }
    return GT_OK;
}

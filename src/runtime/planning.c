#include "runtime/planning.h"

#include <string.h>

#include "base/random.h"
#include "compile/layout/dynamic_tables.h"
#include "graph/dots.h"
#include "graph/unroll.h"

gt_node gt_model_lower_loss(gt_builder *builder, const gt_loss *loss, int32_t y_columns) {
    const gt_graph *g = builder->graph;
    int32_t columns = gt_loss_has_one_hot_labels(loss, y_columns) ? g->outputs.count : y_columns;
    if (loss->kind != GT_LOSS_NODE)
        gt_target(builder, columns - 1);
    return builder->status == GT_OK
               ? gt_lower_loss(builder, loss, g->targets.at, columns, g->outputs.at, g->outputs.count)
               : 0;
}

typedef struct {
    const gt_goal *goal;
    gt_request request;
    gt_builder builder;
    gt_composition composition;
    gt_program **out;
    gt_loss_constants *constants;
} planning;

static const gt_loss *noting_loss(gt_arena *arena, const planning *job, const gt_loss *loss, int32_t term) {
    if (!loss)
        return NULL;
    gt_loss *copy = GT_TAKE(arena, gt_loss, 1);
    *copy = *loss;
    copy->constants = job->constants;
    copy->term = term;
    return copy;
}

static const gt_term *noting_terms(gt_arena *arena, const planning *job) {
    gt_term *terms = GT_TAKE(arena, gt_term, job->goal->term_count);
    for (int32_t i = 0; i < job->goal->term_count; i++) {
        terms[i] = job->goal->terms[i];
        terms[i].loss = noting_loss(arena, job, terms[i].loss, i);
    }
    return terms;
}

static uint8_t *freeze_untrained(gt_arena *arena, const gt_graph *g, const gt_groups *groups) {
    uint8_t *roles = GT_TAKE(arena, uint8_t, g->slot_count);
    const gt_group_run *run = groups->runs;
    for (int32_t slot = 0; slot < g->slot_count; slot++) {
        run += slot == run->end;
        bool is_left_out = g->roles[slot] == GT_TRAINABLE && run->group == GT_UNTRAINED;
        roles[slot] = is_left_out ? (uint8_t)GT_FROZEN : g->roles[slot];
    }
    return roles;
}

static gt_status plan(gt_arena *arena, void *context, gt_error *err) {
    planning *job = context;
    const gt_goal *goal = job->goal;
    const gt_graph *g = job->builder.graph;
    gt_request *request = &job->request;
    if (goal->term_count > 0) {
        GT_TRY(gt_compose(arena, g, noting_terms(arena, job), goal->term_count, goal->is_exact,
                          &job->composition, err));
        g = &job->composition.graph;
        request->loss = job->composition.loss;
    } else if (goal->loss) {
        request->labels = gt_loss_has_one_hot_labels(goal->loss, goal->y_columns);
        request->target_columns = request->labels ? g->outputs.count : goal->y_columns;
        request->loss =
            gt_model_lower_loss(&job->builder, noting_loss(arena, job, goal->loss, 0), goal->y_columns);
        GT_TRY(job->builder.status);
    }
    gt_graph planned = *g; /* borrows its arrays */
    if (goal->groups && goal->groups->trained_hash != 0)
        planned.roles = freeze_untrained(arena, g, goal->groups);
    return gt_program_new(&planned, request, job->out, err);
}

static gt_status plan_graph(gt_model *model, gt_graph *g, const gt_goal *goal, gt_program **out,
                            gt_loss_constants *constants, gt_error *err) {
    gt_drop_index(g); /* building it again costs less than this plan does */
    planning job = {.goal = goal, .builder = gt_build(g, err), .out = out, .constants = constants};
    job.request = (gt_request){.purpose = goal->purpose,
                               .engine = model->settings.engine,
                               .precision = model->settings.precision,
                               .loss = GT_NO_NODE,
                               .target_columns = goal->y_columns,
                               .own_nodes = g->count,
                               .own_slots = g->slot_count,
                               .schedule = model->settings.schedule,
                               .of_prediction = goal->loss && goal->loss->of_prediction,
                               .costs = gt_device_for(model, goal)->costs,
                               .has_few_rows = goal->has_few_rows,
                               .is_exact = goal->is_exact};
    job.request.dynamic = goal->dynamic;
    if (!goal->dynamic && goal->term_count == 0)
        job.request.forward = &model->forward;
    gt_status status = gt_with_arena(plan, &job, err);
    gt_build_undo(&job.builder);
    gt_graph_free(&job.composition.graph);
    return status;
}

typedef struct {
    gt_model *model;
    gt_goal goal;
    gt_program **out;
    gt_loss_constants *constants;
    gt_graph copies[2];
} unrolled_planning;

/* By repeat; NULL if the loss needs none unrolled. */
static const bool *find_repeats_without_logits(gt_arena *arena, const gt_graph *g, const gt_loss *loss) {
    bool *stays = memset(GT_TAKE(arena, bool, g->repeats.count), true, (size_t)g->repeats.count), all = true;
    for (int32_t k = 0; loss && g->repeats.count > 0 && k < g->outputs.count; k++) {
        int32_t number = gt_repeat_with_logit(g, loss, g->outputs.at[k]);
        if (number != GT_NO_REPEAT)
            all = stays[number] = false;
    }
    return all ? NULL : stays;
}

/* Terms and some losses read the wiring before the compiler does. A backward pass and a trace need its ids.
 */
static gt_status plan_unrolled(gt_arena *arena, void *context, gt_error *err) {
    unrolled_planning *job = context;
    gt_goal *goal = &job->goal;
    gt_graph *g = &job->model->graph;
    const bool *stays = find_repeats_without_logits(arena, g, goal->loss);
    if (goal->term_count > 0 || (stays && (goal->purpose == GT_BACKWARD || goal->purpose == GT_TRACE))) {
        GT_TRY(gt_unroll_copy(g, job->copies, err));
        goal->loss = gt_unrolled_loss(arena, job->copies, g, goal->loss);
        goal->terms = gt_unrolled_terms(arena, job->copies, g, goal->terms, goal->term_count);
        return plan_graph(job->model, job->copies, goal, job->out, job->constants, err);
    }
    for (int turn = 0; stays; turn = !turn, stays = find_repeats_without_logits(arena, g, goal->loss)) {
        gt_graph_free(&job->copies[turn]);
        GT_TRY(gt_unroll_some(g, stays, &job->copies[turn], &(gt_landmarks){GT_NO_NODE, g->count}, err));
        g = &job->copies[turn];
    }
    return plan_graph(job->model, g, goal, job->out, job->constants, err);
}

static gt_status plan_own_graph(gt_model *model, const gt_goal *goal, gt_program **out,
                                gt_loss_constants *constants, gt_error *err) {
    unrolled_planning job = {model, *goal, out, .constants = constants};
    job.goal.dynamic = NULL;
    gt_status status = model->graph.repeats.count > 0
                           ? gt_with_arena(plan_unrolled, &job, err)
                           : plan_graph(model, &model->graph, &job.goal, out, constants, err);
    for (size_t i = 0; i < GT_LENGTH(job.copies); i++)
        gt_graph_free(&job.copies[i]);
    return status;
}

void gt_train_what_is_reached(gt_arena *arena, const gt_graph *g, const gt_dynamic *dynamic,
                              const gt_loss *loss, gt_program *program) {
    uint32_t *slots = GT_TAKE(arena, uint32_t, g->slot_count / 32 + 1);
    bool is_custom = loss->kind == GT_LOSS_NODE;
    gt_reached_through(arena, g, dynamic, is_custom ? &loss->node : g->outputs.at,
                       is_custom ? 1 : g->outputs.count, true, slots);
    gt_train_only(program, slots);
}

typedef struct {
    gt_model *model;
    const gt_goal *goal;
    gt_loss_constants *constants;
    gt_graph stand_ins;
    gt_program *program;
} dynamic_planning;

static gt_status plan_dynamic(gt_arena *arena, void *context, gt_error *err) {
    dynamic_planning *job = context;
    const gt_goal *goal = job->goal;
    GT_TRY(gt_copy_with_stand_ins(&job->model->graph, goal->dynamic, &job->stand_ins, err));
    if (job->stand_ins.count > 0)
        GT_TRY(plan_graph(job->model, &job->stand_ins, goal, &job->program, job->constants, err));
    if (job->program && job->program->dynamic.count > 0)
        gt_train_what_is_reached(arena, &job->model->graph, goal->dynamic, goal->loss, job->program);
    return GT_OK;
}

gt_status gt_model_plan(gt_model *model, const gt_goal *goal, gt_program **out, gt_loss_constants *constants,
                        gt_error *err) {
    dynamic_planning job = {model, goal, .constants = constants};
    gt_status status = goal->dynamic ? gt_with_arena(plan_dynamic, &job, err) : GT_OK;
    gt_graph_free(&job.stand_ins);
    if (status == GT_OK && job.program && job.program->dynamic.count > 0) {
        *out = job.program;
        return GT_OK;
    }
    gt_program_free(job.program);
    if (goal->dynamic && constants)
        constants->count = 0;
    return status == GT_OK ? plan_own_graph(model, goal, out, constants, err) : status;
}

/* By where the runs of frozen slots begin and end, so that new slots do not change it. */
static uint64_t hash_frozen(const gt_graph *g) {
    enum { RUN = 64 };
    uint8_t all_frozen[RUN];
    memset(all_frozen, GT_FROZEN, sizeof all_frozen);
    uint64_t hash = 0;
    for (int32_t slot = 0; slot < g->slot_count;) {
        const uint8_t *first = memchr(g->roles + slot, GT_FROZEN, (size_t)(g->slot_count - slot));
        if (!first)
            break;
        slot = (int32_t)(first - g->roles);
        hash = gt_mix(hash, (uint64_t)slot);
        while (g->slot_count - slot >= RUN && memcmp(g->roles + slot, all_frozen, RUN) == 0)
            slot += RUN;
        while (slot < g->slot_count && g->roles[slot] == GT_FROZEN)
            slot++;
        hash = gt_mix(hash, (uint64_t)slot);
    }
    return hash;
}

static const gt_switches *switches_of(gt_model *model) {
    const gt_graph *g = &model->graph;
    gt_switches *known = &model->switches;
    bool has_same_slots = known->is_known && known->slot_count == g->slot_count;
    if (has_same_slots && known->revision == g->revision)
        return known;
    bool has_same_roles =
        has_same_slots && g->revision - known->revision == g->output_switches - known->output_switches;
    *known = (gt_switches){true,
                           g->slot_count,
                           g->revision,
                           g->output_switches,
                           gt_hash_ids(g, 0, g->outputs.at, g->outputs.count),
                           has_same_roles ? known->frozen : hash_frozen(g)};
    return known;
}

uint64_t gt_model_switches(gt_model *model) {
    const gt_switches *switches = switches_of(model);
    return gt_mix(switches->outputs, switches->frozen);
}

uint64_t gt_key_of_goal(gt_model *model, const gt_goal *goal) {
    const gt_switches *switches = switches_of(model);
    bool reads_outputs = goal->term_count == 0;
    for (int32_t i = 0; i < goal->term_count; i++)
        reads_outputs |= goal->terms[i].view.hash == 0;
    const uint64_t parts[] = {goal->purpose, gt_hash_loss(goal->loss), (uint64_t)goal->y_columns,
                              gt_hash_terms(goal->terms, goal->term_count),
                              goal->groups ? goal->groups->trained_hash : 0, goal->has_few_rows,
                              goal->is_exact, goal->is_member, reads_outputs ? switches->outputs : 0,
                              goal->purpose == GT_TRAIN ? switches->frozen : 0,
                              /* New nodes change no other program, but a trace shows them all. */
                              goal->purpose == GT_TRACE ? (uint64_t)gt_id_count(&model->graph) : 0};
    return gt_hash_bytes(goal->dynamic ? goal->dynamic->hash : 0, parts, sizeof parts);
}

void gt_find_removed_slots(const gt_graph *g, uint32_t *bits) {
    memset(bits, 0xff, (size_t)(g->slot_count / 32) * sizeof *bits);
    bits[g->slot_count / 32] = (1U << g->slot_count % 32) - 1;
    for (gt_node node = 0; node < g->count; node++)
        if (gt_op_of(g, node) == GT_OP_CONST)
            bits[gt_leaf_number(g, node) / 32] &= ~(1U << gt_leaf_number(g, node) % 32);
}

/* Copies a piece to a graph of its own, and lifts that. */
#include "base/random.h"
#include "compile/canonicalize/canonicalize.h"
#include "compile/canonicalize/open_dots.h"
#include "compile/repeats/pieces.h"
#include "graph/extract.h"

typedef struct {
    gt_piece_plan *plan;
    gt_piece *piece;
    gt_lifted_piece *lifted; /* to fill, if the piece is new */
    uint64_t hash;
    gt_node first, end;
    gt_request request;
    gt_lifter lifter;
    gt_graph copy, opened, canonical;
} lifting;

/* Lists and columns are no values, so each piece has its own. */
static bool is_input(void *context, gt_node node) {
    const lifting *job = context;
    gt_op op = gt_op_of(job->plan->graph, node);
    if (op == GT_OP_INPUT || op == GT_OP_TARGET || op == GT_OP_ARGUMENT || op == GT_OP_RESULT)
        return true;
    return (node < job->first || node >= job->end) && job->plan->varies[node] && op != GT_OP_LIST &&
           op != GT_OP_ENTRY;
}

/* Slots keep their order, so the graph's own come before those of a loss. */
static gt_status copy_piece(lifting *job, gt_error *err) {
    const gt_graph *g = job->plan->graph;
    gt_piece *piece = job->piece;
    gt_extraction e = {job->lifter.arena, g, is_input, job, .copies = job->plan->copies};
    GT_TRY(gt_extract(&e, piece->roots.at, piece->roots.count, &job->copy, err));
    piece->inputs = e.inputs;
    piece->first_stream = e.first_stream;
    piece->slots = e.constants;
    for (int32_t i = 0; i < piece->slots.count; i++) {
        piece->slots.at[i] = gt_leaf_number(g, piece->slots.at[i]);
        job->request.own_slots += piece->slots.at[i] < job->plan->request->own_slots;
    }
    return GT_OK;
}

static gt_status canonicalize(lifting *job, gt_error *err) {
    gt_lifter *l = &job->lifter;
    GT_TRY(gt_open_dots(l->arena, &job->copy, &job->opened, err));
    l->graph = job->opened.count > 0 ? &job->opened : &job->copy;
    job->request.own_nodes = l->graph->count;
    const gt_nodes *roots = &l->graph->outputs;
    gt_canonical_request request = {
        l->graph,     gt_order_all(l->arena, l->graph), roots->at,
        roots->count, job->request.own_slots,           &job->lifted->program.assumptions};
    GT_TRY(gt_canonicalize(l->arena, &request, &job->canonical, err));
    l->graph = job->canonical.count > 0 ? &job->canonical : l->graph;
    l->order =
        l->graph->unordered ? gt_order_from(l->arena, l->graph, roots->at, roots->count) : request.order;
    return GT_OK;
}

/* Of all that lifting looks at, which has no value of a parameter. */
static uint64_t hash_piece(const lifting *job) {
    const gt_graph *g = &job->copy;
    const size_t slots = (size_t)g->slot_count, others = (size_t)g->count - slots;
    uint64_t hash = gt_mix((uint64_t)job->lifter.more_lanes, (uint64_t)job->request.own_slots);
    hash = gt_hash_bytes(gt_mix(hash, slots), g->roles, slots);
    for (int32_t slot = 0; slot < g->slot_count; slot++)
        hash = g->roles[slot] == GT_CONSTANT ? gt_mix(hash, gt_slot_bits(g, slot)) : hash;
    hash = gt_hash_bytes(gt_mix(hash, others), g->op + slots, others);
    for (const gt_node_list *list = g->lists.at; list < g->lists.at + g->lists.count; list++)
        hash = gt_mix(gt_mix(gt_mix(hash, (uint64_t)list->count), (uint64_t)list->first),
                      (uint64_t)list->stride);
    const gt_nodes arrays[] = {{g->first + slots, (int32_t)others, 0},
                               {g->second + slots, (int32_t)others, 0},
                               g->branches,
                               g->members,
                               g->outputs};
    for (size_t i = 0; i < GT_LENGTH(arrays); i++)
        hash = gt_hash_bytes(gt_mix(hash, (uint64_t)arrays[i].count), arrays[i].at,
                             (size_t)arrays[i].count * sizeof(gt_node));
    return gt_hash_bytes(hash, job->lifter.root_marks, (size_t)g->outputs.count);
}

static void mark_inputs(const lifting *job) {
    const gt_lifter *l = &job->lifter;
    const gt_graph *g = l->graph;
    gt_lifted_piece *lifted = job->lifted;
    gt_ints roots = {0};
    for (int32_t i = 0; i < g->outputs.count; i++)
        if (l->root_marks[i] & GT_MARK_GRADIENT)
            GT_PUSH(l->arena, roots, g->outputs.at[i]);
    const bool *has_gradient = gt_reached(l->arena, g, roots.at, roots.count, true);
    lifted->input_marks = GT_TAKE(l->arena, uint8_t, g->inputs.count);
    for (int32_t i = 0; i < g->inputs.count; i++)
        lifted->input_marks[i] =
            (uint8_t)(GT_MARK_READ | (l->marks[g->inputs.at[i]] & (GT_MARK_UNDER_SELECT | GT_MARK_EXPOSED)) |
                      (has_gradient[g->inputs.at[i]] ? GT_MARK_GRADIENT : 0));
    lifted->is_trained = GT_TAKE(l->arena, bool, job->request.own_slots);
    for (int32_t slot = 0; slot < job->request.own_slots;
         slot++) /* a constant's node has its slot's number */
        lifted->is_trained[slot] = has_gradient[slot] && gt_is_trainable(g, slot);
}

static gt_status lift(lifting *job, gt_error *err) {
    gt_lifted_piece *lifted = job->lifted;
    gt_program *p = &lifted->program;
    gt_lifter *l = &job->lifter;
    *p = (gt_program){.purpose = job->request.purpose, job->copy.dtype, job->request.precision};
    l->writer = (gt_writer){l->arena, p};
    GT_TRY(canonicalize(job, err));
    const gt_graph *g = l->graph;
    l->offsets = GT_TAKE(l->arena, int32_t, g->count);
    p->parameter_count = job->copy.slot_count;
    for (int32_t slot = p->parameter_count; slot < g->slot_count; slot++)
        GT_PUSH(l->arena, p->literals, gt_slot_value(g, slot));
    l->training_offset = g->slot_count;
    lifted->first_computed = (g->slot_count + GT_PACK_ALIGNMENT) / GT_PACK_ALIGNMENT * GT_PACK_ALIGNMENT;
    gt_reserve_values(&l->writer, true, lifted->first_computed);
    gt_write_load(l, &g->inputs, (gt_load){.columns = g->inputs.count});
    lifted->root_offsets = GT_TAKE(l->arena, int32_t, g->outputs.count);
    gt_lift(l, g->outputs.at, g->outputs.count, lifted->root_offsets);
    GT_TRY(gt_lay_out_parameters(l, err));
    mark_inputs(job);
    gt_program_keep_lists(p, l->arena, job->plan->arena);
    void *lists[] = {lifted->input_marks, lifted->is_trained, lifted->root_offsets};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_move(l->arena, job->plan->arena, lists[i]);
    return GT_OK;
}

static gt_status copy_and_lift(gt_arena *arena, void *context, gt_error *err) {
    lifting *job = context;
    const gt_piece_plan *plan = job->plan;
    gt_piece *piece = job->piece;
    job->lifter.arena = arena;
    GT_TRY(copy_piece(job, err));
    gt_arena_move(arena, plan->arena, piece->inputs.at);
    gt_arena_move(arena, plan->arena, piece->slots.at);
    uint8_t *root_marks = GT_TAKE(arena, uint8_t, piece->roots.count);
    for (int32_t i = 0; i < piece->roots.count; i++)
        root_marks[i] = plan->marks[piece->roots.at[i]];
    job->lifter.root_marks = root_marks;
    int32_t known = gt_map_find(&plan->lifted_by_hash, job->hash = hash_piece(job));
    piece->lifted = known < 0 ? job->lifted : plan->lifted.at[known];
    return known < 0 ? lift(job, err) : GT_OK;
}

gt_status gt_lift_piece(gt_piece_plan *plan, gt_piece *piece, gt_node first, gt_node end, int32_t lanes,
                        gt_error *err) {
    lifting job = {plan,           piece, GT_TAKE(plan->arena, gt_lifted_piece, 1),
                   .first = first, end,   *plan->request};
    job.request.own_slots = 0;
    job.request.has_few_rows = false;
    job.lifter = (gt_lifter){.request = &job.request, .more_lanes = lanes - 1};
    gt_status status = gt_with_arena(copy_and_lift, &job, err);
    gt_graph *graphs[] = {&job.copy, &job.opened, &job.canonical};
    for (size_t i = 0; i < GT_LENGTH(graphs); i++)
        gt_graph_free(graphs[i]);
    GT_TRY(status);
    for (int32_t slot = 0; slot < job.request.own_slots; slot++)
        plan->is_trained[piece->slots.at[slot]] |= piece->lifted->is_trained[slot];
    if (piece->lifted != job.lifted)
        return GT_OK;
    *gt_map_entry(plan->arena, &plan->lifted_by_hash, job.hash) = plan->lifted.count;
    GT_PUSH(plan->arena, plan->lifted, job.lifted);
    job.lifted->first_literal = plan->literals.count;
    for (int32_t i = 0; i < job.lifted->program.literals.count; i++)
        GT_PUSH(plan->arena, plan->literals, job.lifted->program.literals.at[i]);
    return GT_OK;
}

/* Finds what each piece must compute, from the last to the first. */
#include "base/random.h"
#include "compile/repeats/pieces.h"

typedef struct {
    gt_piece_plan *plan;
    uint8_t **result_marks; /* by repeat, for all its instances */
    gt_ints pending;        /* nodes that the next piece to be lifted is to make anew */
    gt_error *err;
} planner;

/* Such a node may lie in another body, so the piece that needs it makes it anew. */
static bool is_made_anew(const gt_piece_plan *plan, gt_node node) {
    return !plan->varies[node] || gt_op_of(plan->graph, node) == GT_OP_ENTRY;
}

static void mark(planner *p, gt_value_name name, unsigned bits) {
    gt_piece_plan *plan = p->plan;
    int32_t number = gt_named_repeat(name), index = gt_named_index(name);
    uint8_t *marks = number == GT_NO_REPEAT ? &plan->marks[index] : &p->result_marks[number][index];
    if (number == GT_NO_REPEAT && bits && !*marks && is_made_anew(plan, index))
        GT_PUSH(plan->arena, p->pending, index);
    *marks |= (uint8_t)bits;
}

/* Its roots are the marked nodes of the range, and the pending ones from `first_pending` on. */
static gt_status plan_piece(planner *p, gt_region *region, gt_node first, gt_node end, int32_t first_pending,
                            int32_t lanes) {
    gt_piece_plan *plan = p->plan;
    const gt_graph *g = plan->graph;
    gt_ints roots = {0};
    for (gt_node node = first; node < end; node++)
        if (plan->marks[node] && !is_made_anew(plan, node) && gt_op_of(g, node) != GT_OP_INPUT &&
            gt_op_of(g, node) != GT_OP_TARGET)
            GT_PUSH(plan->arena, roots, node);
    for (int32_t i = first_pending; i < p->pending.count; i++)
        GT_PUSH(plan->arena, roots, p->pending.at[i]);
    p->pending.count = first_pending;
    if (roots.count == 0)
        return GT_OK;
    gt_piece *piece = GT_TAKE(plan->arena, gt_piece, 1);
    piece->roots = roots;
    GT_TRY(gt_lift_piece(plan, piece, first, end, lanes, p->err));
    GT_PUSH(plan->arena, region->parts, (gt_region_part){.piece = piece});
    for (int32_t i = 0; i < roots.count; i++)
        plan->marks[roots.at[i]] = 0;
    for (int32_t i = 0; i < piece->inputs.count; i++)
        mark(p, gt_name_of_node(g, piece->inputs.at[i]), piece->lifted->input_marks[i]);
    return GT_OK;
}

static gt_status plan_repeat(planner *p, gt_region *region, int32_t number, int32_t lanes);

/* `number` is the last repeat that may be in the range. */
static gt_status plan_range(planner *p, gt_region *region, gt_node first, gt_node end, int32_t number,
                            int32_t first_pending, int32_t lanes) {
    const gt_repeat *repeats = p->plan->graph->repeats.at;
    for (; number >= 0 && repeats[number].first >= first; number--) {
        if (repeats[number].end >= end)
            continue;
        GT_TRY(plan_piece(p, region, repeats[number].end, end, first_pending, lanes));
        GT_TRY(plan_repeat(p, region, number, lanes));
        end = repeats[number].first;
    }
    return plan_piece(p, region, first, end, first_pending, lanes);
}

static gt_status plan_body(planner *p, gt_region *region, int32_t number, int32_t lanes) {
    gt_piece_plan *plan = p->plan;
    const gt_repeat *r = &plan->graph->repeats.at[number];
    const int32_t first_pending = p->pending.count, arguments = gt_argument_count(r);
    for (int32_t result = 0; result < gt_result_count(r); result++)
        mark(p, gt_result_name(r, result), region->result_marks[result]);
    if (r->state_size == 0)
        lanes = (int32_t)GT_MIN((int64_t)lanes * r->count, INT32_MAX);
    GT_TRY(plan_range(p, region, r->first + arguments, r->end, number - 1, first_pending, lanes));
    region->argument_marks = GT_TAKE(plan->arena, uint8_t, arguments);
    memcpy(region->argument_marks, plan->marks + r->first, (size_t)arguments);
    memset(plan->marks + r->first, 0, (size_t)arguments);
    return GT_OK;
}

/* Gives the instance its region, which it plans if it is a new one. */
static gt_status find_region(planner *p, gt_region_part *part, gt_map *by_marks, int32_t instance,
                             int32_t lanes) {
    gt_arena *arena = p->plan->arena;
    const gt_repeat *r = &p->plan->graph->repeats.at[part->repeat];
    const size_t width = (size_t)gt_result_count(r);
    const uint8_t *marks = p->result_marks[part->repeat] + (size_t)instance * width;
    int32_t *found = &part->region_of[instance];
    if (instance < r->count - 1 && memcmp(marks, marks + width, width) == 0) {
        *found = found[1];
        return GT_OK;
    }
    if (marks[0] == 0 && memcmp(marks, marks + 1, width - 1) == 0)
        return GT_OK;
    int32_t *known = gt_map_entry(arena, by_marks, gt_hash_bytes(0, marks, width));
    if (*known >= 0 && *known < part->regions.count &&
        memcmp(marks, part->regions.at[*known]->result_marks, width) == 0) {
        *found = *known;
        return GT_OK;
    }
    gt_region *region = GT_TAKE(arena, gt_region, 1);
    region->result_marks = memcpy(GT_TAKE(arena, uint8_t, width), marks, width);
    *found = *known = part->regions.count;
    GT_PUSH(arena, part->regions, region);
    return plan_body(p, region, part->repeat, lanes);
}

static gt_status plan_repeat(planner *p, gt_region *region, int32_t number, int32_t lanes) {
    gt_arena *arena = p->plan->arena;
    const gt_graph *g = p->plan->graph;
    const gt_repeat *r = &g->repeats.at[number];
    gt_region_part part = {.repeat = number, .region_of = gt_arena_filled(arena, (size_t)r->count, GT_NONE)};
    gt_map by_marks = {0};
    for (int32_t instance = r->count - 1; instance >= 0; instance--) {
        GT_TRY(find_region(p, &part, &by_marks, instance, lanes));
        const gt_region *own =
            part.region_of[instance] < 0 ? NULL : part.regions.at[part.region_of[instance]];
        for (int32_t place = 0; own && place < gt_argument_count(r); place++)
            mark(p, gt_argument_name(g, number, instance, place), own->argument_marks[place]);
    }
    memset(p->result_marks[number], 0, (size_t)r->count * (size_t)gt_result_count(r));
    gt_map_drop(arena, &by_marks);
    if (part.regions.count > 0)
        GT_PUSH(arena, region->parts, part);
    return GT_OK;
}

gt_status gt_plan_pieces(gt_piece_plan *plan, const gt_node *roots, int32_t count, gt_error *err) {
    const gt_graph *g = plan->graph;
    gt_arena *arena = plan->arena;
    gt_order order = gt_order_all(arena, g);
    plan->varies = gt_varying(arena, g, &order);
    gt_arena_drop(arena, order.nodes);
    plan->marks = GT_TAKE(arena, uint8_t, g->count);
    plan->copies = GT_TAKE(arena, gt_node, g->count);
    plan->is_trained = GT_TAKE(arena, bool, g->slot_count);
    planner p = {plan, GT_TAKE(arena, uint8_t *, g->repeats.count), .err = err};
    for (int32_t number = 0; number < g->repeats.count; number++)
        p.result_marks[number] =
            GT_TAKE(arena, uint8_t, g->repeats.at[number].count * gt_result_count(&g->repeats.at[number]));
    for (int32_t i = 0; i < count; i++) {
        bool is_loss = i == count - 1 && plan->request->purpose == GT_TRAIN;
        mark(&p, gt_name_of_node(g, roots[i]),
             GT_MARK_READ | GT_MARK_EXPOSED | (is_loss ? GT_MARK_GRADIENT : 0));
    }
    GT_TRY(plan_range(&p, &plan->whole, 0, g->count, g->repeats.count - 1, 0, 1));
    gt_arena_drop(arena, plan->copies);
    gt_arena_drop(arena, plan->varies);
    return GT_OK;
}

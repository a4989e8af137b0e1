#include "io/export/needs.h"

#include "graph/dots.h"

typedef struct {
    gt_arena *arena;
    gt_needs *needs;
    GT_LIST(gt_value_name) pending;
} search;

static void mark(search *s, gt_value_name name, uint8_t *marks, unsigned bits) {
    if ((*marks & bits) != bits)
        GT_PUSH(s->arena, s->pending, name);
    *marks |= (uint8_t)bits;
}

static void need(search *s, gt_value_name name, bool escapes) {
    const gt_needs *needs = s->needs;
    name = gt_needed_name(needs, name);
    const int32_t number = gt_named_repeat(name), index = gt_named_index(name);
    if (number == GT_NO_REPEAT) {
        mark(s, name, &needs->marks[index], GT_NEEDED | (escapes ? GT_ESCAPES : 0));
        return;
    }
    const gt_repeat *r = &needs->graph->repeats.at[number];
    const int32_t result = index % gt_result_count(r);
    const bool is_last_state = result < r->state_size && index / gt_result_count(r) == r->count - 1;
    mark(s, name, &needs->result_marks[number][result], is_last_state ? GT_READ_AT_END : GT_READ_BY_INSTANCE);
}

/* A loop gives a last state only for what it carries. */
static void follow_result(search *s, int32_t number, int32_t index) {
    const gt_repeat *r = &s->needs->graph->repeats.at[number];
    const int32_t result = index % gt_result_count(r);
    need(s, gt_result_name(r, result), true);
    if (s->needs->result_marks[number][result] & GT_READ_AT_END)
        need(s, r->first + result, true);
}

static void follow_argument(search *s, int32_t number, int32_t place) {
    const gt_graph *g = s->needs->graph;
    const gt_repeat *r = &g->repeats.at[number];
    if (place < r->state_size)
        need(s, gt_result_name(r, place), true);
    for (int32_t instance = 0; instance < (place < r->state_size ? 1 : r->count); instance++)
        need(s, gt_argument_name(g, number, instance, place), true);
}

static void follow_node(search *s, gt_node node) {
    const gt_needs *needs = s->needs;
    const gt_graph *g = needs->graph;
    if (gt_op_of(g, node) == GT_OP_ARGUMENT)
        follow_argument(s, gt_leaf_number(g, node), node - g->repeats.at[gt_leaf_number(g, node)].first);
    const bool hands_on = gt_is_list_or_column(g, node) && (needs->marks[node] & GT_ESCAPES);
    for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++) {
        const gt_node operand = gt_operand(g, node, which);
        need(s, operand, hands_on || needs->pieces[operand] != needs->pieces[node]);
    }
}

void gt_find_needs(gt_arena *arena, gt_needs *needs) {
    const gt_graph *g = needs->graph;
    needs->pieces = GT_TAKE(arena, int32_t, g->count);
    needs->marks = GT_TAKE(arena, uint8_t, g->count);
    needs->result_marks = GT_TAKE(arena, uint8_t *, g->repeats.count);
    for (int32_t number = 0; number < g->repeats.count; number++) {
        const gt_repeat *r = &g->repeats.at[number];
        needs->pieces[r->first] = needs->pieces[r->end] = 1;
        needs->result_marks[number] = GT_TAKE(arena, uint8_t, gt_result_count(r));
    }
    for (gt_node node = 1; node < g->count; node++)
        needs->pieces[node] += needs->pieces[node - 1];
    search s = {.arena = arena, needs};
    for (int32_t i = 0; i < g->outputs.count; i++)
        need(&s, g->outputs.at[i], true);
    while (s.pending.count > 0) {
        const gt_value_name name = s.pending.at[--s.pending.count];
        if (gt_named_repeat(name) == GT_NO_REPEAT)
            follow_node(&s, gt_named_index(name));
        else
            follow_result(&s, gt_named_repeat(name), gt_named_index(name));
    }
    gt_arena_drop(arena, s.pending.at);
}

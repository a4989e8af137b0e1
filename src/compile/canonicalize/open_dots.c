#include "compile/canonicalize/open_dots.h"

#include "graph/expand.h"
#include "graph/walk.h"

/* By node; the last two are of lists. */
enum { VARIES = 1, READ = 2, READ_TWICE = 4, HAS_INVARIANT = 8, HAS_OWN_FORMULA = 16 };

/* A layer's unit, with or without a bias, gets memory whoever reads it. */
static bool is_formula(const gt_graph *g, gt_node node) {
    const gt_op op = gt_op_of(g, node);
    for (int which = 0; op == GT_OP_ADD && which < 2; which++)
        if (gt_op_of(g, gt_operand(g, node, which)) == GT_OP_DOT)
            return false;
    return op != GT_OP_DOT && gt_arity_of(g, node) > 0;
}

static uint8_t *survey(gt_arena *arena, const gt_graph *g) {
    uint8_t *facts = GT_TAKE(arena, uint8_t, g->count);
    gt_order order = gt_order_all(arena, g);
    for (int32_t position = 0; position < order.count; position++) {
        gt_node node = gt_order_at(&order, position);
        unsigned own = gt_op_varies(gt_op_of(g, node)) ? VARIES : 0;
        for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++) {
            uint8_t *operand = &facts[gt_operand(g, node, which)];
            own |= *operand & VARIES ? VARIES : HAS_INVARIANT;
            *operand |= *operand & READ ? READ_TWICE : READ;
        }
        facts[node] |= own;
    }
    for (const gt_node_list *list = g->lists.at; list < g->lists.at + g->lists.count; list++)
        for (int32_t k = 0; (facts[list->node] & (VARIES | READ_TWICE)) == VARIES && k < list->count; k++) {
            gt_node member = gt_list_member(g, list, k);
            facts[list->node] |= is_formula(g, member) && !(facts[member] & READ_TWICE) ? HAS_OWN_FORMULA : 0;
        }
    gt_arena_drop(arena, order.nodes);
    return facts;
}

/* A factor that one term alone reads may be part of a linear form or a distance. Expanding such a dot takes
 * no more memory than its own list does. */
static bool may_stay(const gt_graph *g, const uint8_t *facts, gt_node dot) {
    if (gt_op_of(g, dot) != GT_OP_DOT)
        return true;
    bool stays = facts[dot] & VARIES && gt_operand(g, dot, 0) != gt_operand(g, dot, 1);
    for (int which = 0; which < 2; which++) {
        unsigned list = facts[gt_operand(g, dot, which)];
        stays &= !(list & VARIES && list & (HAS_INVARIANT | HAS_OWN_FORMULA));
    }
    return stays;
}

gt_status gt_open_dots(gt_arena *arena, const gt_graph *g, gt_graph *opened, gt_error *err) {
    if (g->runs.count == 0)
        return GT_OK;
    uint8_t *facts = survey(arena, g);
    bool *stays = GT_TAKE(arena, bool, g->runs.count), all_stay = true;
    for (int32_t i = 0; i < g->runs.count; i++) {
        stays[i] = true;
        for (int32_t unit = 0; unit < g->runs.at[i].units; unit++)
            stays[i] &= may_stay(g, facts, gt_dot_of_run(&g->runs.at[i], unit));
        all_stay &= stays[i];
    }
    gt_arena_drop(arena, facts);
    gt_status status = all_stay ? GT_OK : gt_expand_copy(g, stays, opened, err);
    gt_arena_drop(arena, stays);
    return status;
}

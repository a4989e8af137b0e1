/* An empty unit has lost all its inputs, and is its bias plus a constant 0. That makes it batch-invariant,
 * with its activation and the products that read it. Computing those apart would cost a few steps that the
 * layer's other units do not need, so it is taken to vary as they do. A recurrence that starts from zeros
 * counts as if those had been pruned. */
#include "compile/lift/lifter.h"

/* By node. */
enum { FROM_EMPTY = 1, IN_LONG_SUM = 2, STAYS_INVARIANT = 4 };

int32_t gt_zero_slot_in(const gt_lifter *l, gt_node node) {
    const gt_graph *g = l->graph;
    if (l->skips_zero_sources && gt_op_of(g, node) == GT_OP_MULTIPLY) {
        gt_node a = gt_operand(g, node, 0), b = gt_operand(g, node, 1);
        node = gt_is_parameter(g, a) ? b : gt_is_parameter(g, b) ? a : node;
    }
    bool is_zero = gt_op_of(g, node) == GT_OP_CONST && gt_holds_zero_constant(g, gt_leaf_number(g, node));
    return is_zero ? gt_leaf_number(g, node) : GT_NONE;
}

static bool is_zero(const gt_lifter *l, gt_node node) {
    return gt_zero_slot_in(l, node) != GT_NONE;
}

/* Whether a sum that varies has a weight times 0 among its terms. A layer that is called on zeros alone is
 * cheaper where it is. */
static bool starts_from_zeros(const gt_lifter *l, gt_order order) {
    const gt_graph *g = l->graph;
    bool *weighs_zero = GT_TAKE(l->arena, bool, g->count), found = false;
    for (int32_t position = 0; !found && position < order.count; position++) {
        gt_node node = gt_order_at(&order, position);
        bool varies = l->marks[node] & GT_MARK_VARYING;
        if (gt_op_of(g, node) == GT_OP_ADD)
            weighs_zero[node] = weighs_zero[gt_operand(g, node, 0)] || weighs_zero[gt_operand(g, node, 1)];
        else if (!varies && gt_op_of(g, node) == GT_OP_MULTIPLY)
            weighs_zero[node] = is_zero(l, node);
        found = varies && weighs_zero[node];
    }
    gt_arena_drop(l->arena, weighs_zero);
    return found;
}

static bool is_sum(const gt_graph *g, gt_node node) {
    return gt_op_of(g, node) == GT_OP_ADD || gt_op_of(g, node) == GT_OP_DOT;
}

static bool is_empty(const gt_lifter *l, gt_node node) {
    const gt_graph *g = l->graph;
    if (l->marks[node] & GT_MARK_VARYING || gt_op_of(g, node) != GT_OP_ADD)
        return false;
    gt_node a = gt_operand(g, node, 0), b = gt_operand(g, node, 1);
    return is_zero(l, a) ? is_zero(l, b) || gt_is_parameter(g, b) : is_zero(l, b) && gt_is_parameter(g, a);
}

/* Whether the node adds what comes from empty units to a batch-invariant value that does not, as a layer does
 * that is called on constants. */
static bool mixes(const gt_lifter *l, const uint8_t *uses, gt_node node) {
    gt_node a = gt_operand(l->graph, node, 0), b = gt_operand(l->graph, node, 1),
            other = uses[a] & FROM_EMPTY ? b : a;
    return uses[node] & FROM_EMPTY && !(uses[other] & FROM_EMPTY) &&
           gt_op_of(l->graph, other) != GT_OP_CONST && !is_zero(l, other);
}

/* Whether its slope by what comes from empty units may be infinite, which the zeros of their rows would turn
 * into NaN for the layer below. A softmax's sum of exponentials is never 0, which keeps a model
 * that has lost all its inputs out of the interpreter, where that has costly tables. */
static bool may_be_steep(const gt_lifter *l, const uint8_t *uses, gt_node node) {
    const gt_graph *g = l->graph;
    gt_op op = gt_op_of(g, node);
    if (op != GT_OP_DIVIDE && op != GT_OP_SQRT && op != GT_OP_LOG && op != GT_OP_LOG1P && op != GT_OP_POWER)
        return false;
    gt_node base = gt_operand(g, node, op == GT_OP_DIVIDE);
    bool is_softmax = gt_op_of(g, base) == GT_OP_ADD && gt_op_of(g, gt_operand(g, base, 1)) == GT_OP_EXP;
    return uses[base] & FROM_EMPTY && !(is_softmax && gt_first_table_cost(l->request) > 0);
}

/* A weight stays batch-invariant, with all that it is computed from, or its product would leave every fast
 * path. */
static uint8_t *find_uses(const gt_lifter *l, gt_order order) {
    const gt_graph *g = l->graph;
    uint8_t *uses = GT_TAKE(l->arena, uint8_t, g->count);
    for (int32_t position = 0; position < order.count; position++) {
        gt_node node = gt_order_at(&order, position);
        uses[node] = is_empty(l, node) ? FROM_EMPTY : 0;
        for (int which = 0; !(l->marks[node] & GT_MARK_VARYING) && which < gt_arity_of(g, node); which++)
            uses[node] |= uses[gt_operand(g, node, which)];
    }
    for (int32_t position = order.count - 1; position >= 0; position--) {
        gt_node node = gt_order_at(&order, position);
        gt_op op = gt_op_of(g, node);
        bool varies = l->marks[node] & GT_MARK_VARYING;
        bool is_long = op == GT_OP_ADD && (uses[node] & IN_LONG_SUM || is_sum(g, gt_operand(g, node, 0)) ||
                                           is_sum(g, gt_operand(g, node, 1)));
        bool stays = varies ? op == GT_OP_DOT || (op == GT_OP_MULTIPLY && uses[node] & IN_LONG_SUM)
                            : uses[node] & STAYS_INVARIANT || (op == GT_OP_ADD && mixes(l, uses, node));
        stays |= may_be_steep(l, uses, node);
        for (int which = 0; which < gt_arity_of(g, node); which++)
            uses[gt_operand(g, node, which)] |= (is_long ? IN_LONG_SUM : 0) | (stays ? STAYS_INVARIANT : 0);
    }
    return uses;
}

void gt_mark_empty_units(gt_lifter *l, gt_order order) {
    const gt_graph *g = l->graph;
    int32_t first = 0;
    l->skips_zero_sources = true; /* for the search */
    l->skips_zero_sources = !l->request->is_exact && !l->request->dynamic && starts_from_zeros(l, order);
    while (first < order.count && !is_empty(l, gt_order_at(&order, first)))
        first++;
    if (first == order.count)
        return;
    uint8_t *uses = find_uses(l, order);
    for (int32_t position = first; position < order.count; position++) {
        gt_node node = gt_order_at(&order, position);
        bool varies = is_empty(l, node) && !(uses[node] & STAYS_INVARIANT);
        for (int which = 0; which < gt_arity_of(g, node); which++)
            varies |= l->marks[gt_operand(g, node, which)] & GT_MARK_VARYING;
        l->marks[node] |= varies ? GT_MARK_VARYING : 0;
    }
    gt_arena_drop(l->arena, uses);
}

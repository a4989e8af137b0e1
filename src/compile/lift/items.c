/* Condenses a graph into items, from its structure alone. */
#include "compile/lift/lifter.h"
#include "graph/lookup.h"

enum {
    VARYING = GT_MARK_VARYING,
    LEAF_VALUE = 2, /* a const */
    LEARNED = 4,    /* batch-invariant, and depends on a parameter */
    READ = GT_MARK_READ,
    READ_TWICE = GT_MARK_READ_TWICE,
    UNDER_SELECT = GT_MARK_UNDER_SELECT,
    EXPOSED = GT_MARK_EXPOSED,
    AFTER_SELECT = 128 /* is, or depends on, a select */
};

/* A product's weights lie far apart, so those of the products just before it are prefetched. */
enum { LOOK_AHEAD = 12 };

/* What `owners` holds besides an item's number plus one. */
enum { UNNEEDED = 0, NEEDS_MEMORY = -1 };

typedef struct {
    gt_lifter *lifter;
    const gt_graph *graph;
    uint8_t *marks;
    int32_t *owners; /* by node: the item that computes it */
    gt_ints stack;
    gt_map zeros; /* the slots that are assumed to hold 0 */
} finder;

/* The passes over all nodes work on local copies, which a store of a mark cannot alias, and take
 * the adds and multiplies that make up nearly all of a large graph without a loop. */
static bool is_plain(gt_op op) {
    return op == GT_OP_ADD || op == GT_OP_MULTIPLY;
}

static void mark_forward(const finder *f, gt_order order) {
    const gt_graph graph = *f->graph, *g = &graph;
    uint8_t *marks = f->marks;
    for (int32_t position = 0; position < order.count; position++) {
        gt_node node = gt_order_at(&order, position);
        gt_op op = gt_op_of(g, node);
        unsigned inherited = gt_op_varies(op)         ? VARYING
                             : op == GT_OP_SELECT     ? AFTER_SELECT
                             : gt_is_weights(g, node) ? LEARNED
                                                      : 0;
        if (is_plain(op))
            inherited = marks[gt_operand(g, node, 0)] | marks[gt_operand(g, node, 1)];
        else
            for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++)
                inherited |= marks[gt_operand(g, node, which)];
        marks[node] = op == GT_OP_CONST ? LEAF_VALUE | (gt_is_parameter(g, node) ? LEARNED : 0)
                                        : inherited & (VARYING | LEARNED | AFTER_SELECT);
    }
}

static bool is_gated(const finder *f, gt_node gradient, gt_node otherwise) {
    return (f->marks[gradient] & AFTER_SELECT) && (f->marks[otherwise] & LEAF_VALUE);
}

/* Whether a select may make the operand irrelevant. In a derivative it does so by zeroing a
 * gradient, which the operand then scales, or gates as the condition of a relu or a max. */
static bool is_branch(const finder *f, gt_node node, gt_op op, int which) {
    if (op == GT_OP_SCALE)
        return f->marks[gt_operand(f->graph, node, 1 - which)] & AFTER_SELECT;
    if (op != GT_OP_SELECT)
        return op == GT_OP_LOOKUP && which == 1;
    gt_node if_true = gt_operand(f->graph, node, 1), if_false = gt_operand(f->graph, node, 2);
    if (if_true == if_false)
        return false;
    return which > 0 || is_gated(f, if_true, if_false) || is_gated(f, if_false, if_true);
}

static bool may_hide_nan(const gt_graph *g, gt_node node, gt_op op) {
    if (op == GT_OP_SELECT)
        return gt_operand(g, node, 1) != gt_operand(g, node, 2) || gt_arity_of(g, gt_operand(g, node, 0)) > 0;
    return op == GT_OP_LESS || op == GT_OP_FINITE || op == GT_OP_LOOKUP || op == GT_OP_ASSIGN;
}

static inline void add_reader(uint8_t *mark, unsigned path) {
    *mark |= READ | (*mark & READ ? READ_TWICE : 0) | path;
}

static void mark_backward(const finder *f, gt_order order) {
    const gt_graph graph = *f->graph, *g = &graph;
    uint8_t *marks = f->marks;
    for (int32_t position = order.count - 1; position >= 0; position--) {
        gt_node node = gt_order_at(&order, position);
        gt_op op = gt_op_of(g, node);
        if (op == GT_OP_CONST || !(marks[node] & READ))
            continue;
        unsigned path = marks[node] & (UNDER_SELECT | EXPOSED);
        if (is_plain(op)) {
            gt_node a = gt_operand(g, node, 0), b = gt_operand(g, node, 1);
            if (node >= LOOK_AHEAD && gt_op_of(g, node - LOOK_AHEAD) == GT_OP_MULTIPLY)
                __builtin_prefetch(&marks[gt_operand(g, node - LOOK_AHEAD, 1)]);
            add_reader(&marks[a], path);
            if (a != b || op == GT_OP_ADD) /* a square is one reader */
                add_reader(&marks[b], path);
            continue;
        }
        if (may_hide_nan(g, node, op))
            path &= ~(unsigned)EXPOSED;
        if (op == GT_OP_LIST)
            path |= marks[node] & READ_TWICE;
        for (int which = 0, arity = gt_count_walked(g, node); which < arity; which++)
            add_reader(&marks[gt_operand(g, node, which)],
                       is_branch(f, node, op, which) ? UNDER_SELECT : path);
    }
    gt_mark_weights(g, marks, READ | READ_TWICE, READ_TWICE);
}

static bool varies(const finder *f, gt_node node) {
    return f->marks[node] & VARYING;
}

static bool is_computed(const gt_graph *g, gt_node node) {
    return gt_arity_of(g, node) > 0 || gt_op_of(g, node) == GT_OP_RANDOM;
}

/* Whether the node can vanish into the item that reads it. */
static bool is_inner(const finder *f, gt_node node, gt_op op, gt_node root) {
    return gt_op_of(f->graph, node) == op &&
           (f->marks[node] & (READ_TWICE | VARYING)) == (f->marks[root] & VARYING);
}

typedef struct {
    int32_t weighted, learned;
    bool has_empty_unit, has_constant;
} tally;

static gt_term read_term(finder *f, gt_item *item, gt_node leaf, tally *seen) {
    const gt_graph *g = f->graph;
    const gt_lifter *l = f->lifter;
    if (item->invariant)
        return (gt_term){GT_NONE, gt_refer(l, leaf)};
    if (!varies(f, leaf)) {
        seen->has_constant |= !(f->marks[leaf] & LEARNED) || l->skips_zero_sources;
        return (gt_term){gt_refer(l, leaf), GT_NONE};
    }
    if (item->kind != GT_ITEM_SUM || gt_op_of(g, leaf) != GT_OP_MULTIPLY)
        return (gt_term){GT_NONE, gt_reference_to(leaf)};
    gt_node source = gt_operand(g, leaf, 0), weight = gt_operand(g, leaf, 1);
    if (!varies(f, source)) {
        weight = source;
        source = gt_operand(g, leaf, 1);
    }
    if (leaf >= LOOK_AHEAD && gt_op_of(g, leaf - LOOK_AHEAD) == GT_OP_MULTIPLY) {
        __builtin_prefetch(&f->marks[gt_operand(g, leaf - LOOK_AHEAD, 1)]);
        __builtin_prefetch(gt_operand_place(g, gt_operand(g, leaf - LOOK_AHEAD, 1), 0));
    }
    unsigned mark = f->marks[weight];
    if (mark & VARYING)
        return (gt_term){GT_NONE, gt_reference_to(leaf)};
    seen->weighted++;
    seen->learned += (mark & LEARNED) != 0;
    item->may_share_weights |= (mark & READ_TWICE) != 0;
    item->nodes += !(f->marks[leaf] & READ_TWICE);
    return (gt_term){mark & LEAF_VALUE ? gt_leaf_number(g, weight) : gt_refer(l, weight),
                     gt_reference_to(source)};
}

static bool has_weights(const finder *f, gt_node dot) {
    return varies(f, gt_operand(f->graph, dot, 0)) != varies(f, gt_operand(f->graph, dot, 1));
}

/* A dot of two varying lists is a sum of its own, since a contraction has no such terms. */
static bool takes_dot(const finder *f, const gt_item *item, gt_node node) {
    return gt_op_of(f->graph, node) == GT_OP_DOT &&
           (node == item->node ||
            (item->kind == GT_ITEM_SUM && is_inner(f, node, GT_OP_DOT, item->node) && has_weights(f, node)));
}

static gt_term read_dot(finder *f, gt_item *item, gt_node dot, tally *seen) {
    const gt_graph *g = f->graph;
    int side = has_weights(f, dot) && varies(f, gt_operand(g, dot, 0));
    gt_node weights = gt_operand(g, dot, side);
    int32_t length = gt_dot_length(g, dot);
    if (item->nodes > INT32_MAX - 4 * (int64_t)length)
        gt_arena_overflow(f->lifter->arena, "nodes in one sum", item->nodes + 2 * (int64_t)length, INT32_MAX);
    item->nodes += 2 * length - 1;
    item->hidden_terms += length - 1;
    if (has_weights(f, dot)) {
        f->lifter->dot_terms += length;
        seen->weighted += length;
        seen->learned += (f->marks[weights] & LEARNED) != 0;
        item->may_share_weights |= (f->marks[weights] & READ_TWICE) != 0;
        for (int32_t k = 0; k < gt_count_walked(g, weights) && !item->may_share_weights; k++)
            item->may_share_weights = f->marks[gt_operand(g, weights, k)] & READ_TWICE;
    }
    return (gt_term){gt_reference_to(weights), gt_reference_to(gt_operand(g, dot, 1 - side))};
}

/* Appends the leaves of the item's tree, right to left: a chain then needs no stack. */
static tally flatten(finder *f, gt_item *item) {
    gt_lifter *l = f->lifter;
    gt_op op = gt_op_of(f->graph, item->node);
    tally seen = {0};
    for (gt_node node = item->node;;) {
        bool is_dot = takes_dot(f, item, node);
        if (!is_dot && (node == item->node || is_inner(f, node, op, item->node))) {
            gt_node left = gt_operand(f->graph, node, 0), right = gt_operand(f->graph, node, 1);
            seen.has_empty_unit |= !item->invariant && !varies(f, right) && !varies(f, left);
            GT_PUSH(l->arena, f->stack, left);
            node = right;
            item->nodes++;
            continue;
        }
        gt_term term = (is_dot ? read_dot : read_term)(f, item, node, &seen);
        GT_PUSH(l->arena, l->terms, term);
        if (f->stack.count == 0)
            break;
        node = f->stack.at[--f->stack.count];
    }
    item->count = l->terms.count - item->first;
    for (gt_term *a = l->terms.at + item->first, *b = a + item->count - 1; a < b; a++, b--) {
        gt_term swapped = *a;
        *a = *b;
        *b = swapped;
    }
    return seen;
}

static bool needs_own_map(const finder *f, gt_node node) {
    return is_computed(f->graph, node) && gt_op_of(f->graph, node) != GT_OP_ADD &&
           !(f->marks[node] & READ_TWICE);
}

/* As terms, the products of a loss would need a table for their gradients, which costs some devices
 * dearly. A square, or a factor that has a map in any case, costs little more inside one. A longer sum has
 * tables. */
static bool stays_in_map(const finder *f, const gt_item *sum, gt_node product) {
    gt_node a = gt_operand(f->graph, product, 0), b = gt_operand(f->graph, product, 1);
    return gt_first_table_cost(f->lifter->request) > 0 && !sum->invariant && sum->count <= GT_LONGEST_SUM &&
           (a == b || needs_own_map(f, a) || needs_own_map(f, b));
}

/* What a term squares, if that is computed. */
static gt_node squared_by(const finder *f, const gt_item *sum, gt_term term) {
    gt_node node = -2 - term.source;
    if (term.weight != GT_NONE || term.source >= GT_NONE || !is_inner(f, node, GT_OP_MULTIPLY, sum->node))
        return GT_NO_NODE;
    gt_node base = gt_operand(f->graph, node, 0);
    return base == gt_operand(f->graph, node, 1) && is_computed(f->graph, base) ? base : GT_NO_NODE;
}

/* Pruning leaves some of a normalization's values with no reader but their square. Inside its map they would
 * be a second formula, with steps of its own. */
static void keep_squares_alike(finder *f, const gt_item *sum) {
    const gt_term *terms = f->lifter->terms.at + sum->first;
    bool any_has_memory = false;
    for (int32_t i = 0; i < sum->count; i++) {
        gt_node base = squared_by(f, sum, terms[i]);
        any_has_memory |= base != GT_NO_NODE && f->marks[base] & READ_TWICE;
    }
    for (int32_t i = 0; any_has_memory && i < sum->count; i++) {
        gt_node base = squared_by(f, sum, terms[i]);
        if (base != GT_NO_NODE)
            f->owners[base] = NEEDS_MEMORY;
    }
}

/* In a sum with no batch-invariant weights, the products of two like values become terms too. */
static void split_products(finder *f, gt_item *item) {
    gt_lifter *l = f->lifter;
    for (gt_term *term = l->terms.at + item->first; term < l->terms.at + l->terms.count; term++) {
        gt_node node = -2 - term->source;
        if (term->source < GT_NONE && is_inner(f, node, GT_OP_MULTIPLY, item->node) &&
            !stays_in_map(f, item, node)) {
            *term = (gt_term){gt_refer(l, gt_operand(f->graph, node, 0)),
                              gt_refer(l, gt_operand(f->graph, node, 1))};
            item->nodes++;
        }
    }
}

/* Pruning leaves these in short sums, where they would pass for a second bias. */
static void drop_zeros(finder *f, gt_item *item) {
    gt_lifter *l = f->lifter;
    gt_term *kept = l->terms.at + item->first;
    for (const gt_term *term = kept; term < l->terms.at + l->terms.count; term++) {
        int32_t slot = term->source != GT_NONE  ? GT_NONE
                       : term->weight < GT_NONE ? gt_zero_slot_in(l, -2 - term->weight)
                                                : term->weight;
        if (slot < 0 || slot >= l->request->own_slots || !gt_holds_zero_constant(f->graph, slot))
            *kept++ = *term;
        else if ((*gt_map_entry(l->arena, &f->zeros, (uint64_t)slot))++ < 0)
            GT_PUSH(l->arena, l->writer.program->assumptions, (gt_assumption){slot, GT_NONE, 0});
    }
    l->terms.count = (int32_t)(kept - l->terms.at);
    item->count = l->terms.count - item->first;
}

static void add_item(finder *f, gt_item item) {
    GT_PUSH(f->lifter->arena, f->lifter->items, item);
    f->owners[item.node] = f->lifter->items.count;
}

static gt_item new_item(const finder *f, gt_node node, gt_item_kind kind) {
    return (gt_item){node,
                     kind,
                     f->lifter->terms.count,
                     .invariant = !varies(f, node),
                     .under_select = f->marks[node] & UNDER_SELECT,
                     .hidden = !(f->marks[node] & EXPOSED)};
}

static void require(finder *f, int32_t reference) {
    if (reference < GT_NONE)
        f->owners[-2 - reference] = NEEDS_MEMORY;
}

/* As in `v + rate * change`. Elsewhere this may be what pruning leaves of a unit, which should stay with its
 * layer. In a piece its tables would be copied for each step. */
static bool is_gated_update(const gt_lifter *l, const gt_item *sum, tally seen) {
    int32_t varying = 0;
    for (int32_t i = sum->first; i < sum->first + sum->count; i++)
        varying += l->terms.at[i].source != GT_NONE;
    return l->root_marks && seen.weighted == 1 && varying > 1 && sum->count <= GT_FEW_TERMS;
}

/* Makes an item of the tree of adds, maxes or mins that ends at the node, if it is worth one. */
static bool try_tree(finder *f, gt_node node, gt_op op) {
    gt_lifter *l = f->lifter;
    gt_item item = new_item(f, node,
                            op == GT_OP_ADD   ? GT_ITEM_SUM
                            : op == GT_OP_MAX ? GT_ITEM_MAX
                                              : GT_ITEM_MIN);
    tally seen = flatten(f, &item);
    if (op == GT_OP_ADD && item.hidden_terms == 0 && gt_try_pairwise(l, &item)) {
        item.kind = GT_ITEM_PAIRWISE;
    } else if ((seen.learned > 0 && !is_gated_update(l, &item, seen)) ||
               seen.weighted > GT_FEW_FIXED_WEIGHTS ||
               (seen.weighted > 0 && (item.count > GT_FEW_TERMS || item.hidden_terms > 0)) ||
               seen.has_empty_unit) {
        item.kind = GT_ITEM_CONTRACTION;
        item.is_empty = seen.weighted == 0;
        if (l->may_move_slots && seen.has_constant)
            drop_zeros(f, &item);
    } else if (item.count <= GT_FEW_TERMS && item.hidden_terms == 0) {
        l->terms.count = item.first;
        return false;
    } else if (op == GT_OP_ADD) {
        split_products(f, &item);
        keep_squares_alike(f, &item);
    }
    for (int32_t i = item.first; i < l->terms.count; i++) {
        require(f, l->terms.at[i].weight);
        require(f, l->terms.at[i].source);
    }
    add_item(f, item);
    return true;
}

/* The terms of a column are its items, and those of a lookup or a batch sum its operands. */
static void add_single_node(finder *f, gt_node node, gt_item_kind kind) {
    gt_lifter *l = f->lifter;
    gt_item item = new_item(f, node, kind);
    for (gt_node rest = node; kind == GT_ITEM_COLUMN && rest != GT_NO_NODE;)
        GT_PUSH(l->arena, l->terms, (gt_term){GT_NONE, gt_refer(l, gt_pop_item(f->graph, &rest))});
    for (int which = 0; kind != GT_ITEM_COLUMN && which < gt_arity_of(f->graph, node); which++)
        GT_PUSH(l->arena, l->terms, (gt_term){GT_NONE, gt_refer(l, gt_operand(f->graph, node, which))});
    item.count = l->terms.count - item.first;
    for (int32_t i = item.first; i < l->terms.count; i++)
        require(f, l->terms.at[i].source);
    add_item(f, item);
}

static void add_list(finder *f, gt_node node) {
    const gt_node_list *list = gt_list_at(f->graph, node);
    for (int32_t k = 0; k < gt_count_walked(f->graph, node); k++)
        require(f, gt_refer_to_member(f->lifter, list, k));
    add_item(f, new_item(f, node, GT_ITEM_LIST));
}

/* The node joins the map of its readers when they are all in one, and that has room. */
static void join_map(finder *f, gt_node node) {
    gt_lifter *l = f->lifter;
    if (f->owners[node] == NEEDS_MEMORY ||
        l->items.at[f->owners[node] - 1].nodes == gt_most_map_ops(l->request))
        add_item(f, new_item(f, node, GT_ITEM_MAP));
    int32_t owner = f->owners[node];
    l->items.at[owner - 1].nodes++;
    for (int which = 0; which < gt_arity_of(f->graph, node); which++) {
        gt_node operand = gt_operand(f->graph, node, which);
        int32_t *its = &f->owners[operand];
        bool is_watched = !varies(f, node) && l->request->purpose == GT_BACKWARD &&
                          node >= l->request->own_nodes && operand < l->request->own_nodes;
        bool joins = !is_watched && varies(f, operand) == varies(f, node) && is_computed(f->graph, operand) &&
                     (*its == UNNEEDED || *its == owner);
        *its = joins ? owner : NEEDS_MEMORY;
    }
}

typedef struct {
    gt_node nodes[GT_MAX_EXPRESSION];
    int32_t code[GT_MAX_EXPRESSION];
    int count;
} expression;

/* Recurses at most GT_MAX_MAP_OPS deep. Appends a term for each leaf. */
static int write_expression(finder *f, expression *e, gt_node node, int32_t owner) {
    const gt_graph *g = f->graph;
    gt_lifter *l = f->lifter;
    for (int i = e->count - 1; i >= 0; i--)
        if (e->nodes[i] == node)
            return i;
    bool is_alike = varies(f, node) != l->items.at[owner - 1].invariant;
    gt_op op = f->owners[node] == owner ? gt_op_of(g, node) : is_alike ? GT_OP_INPUT : GT_OP_CONST;
    int operands[3] = {0};
    for (int which = 0; which < gt_op_arity[op]; which++)
        operands[which] = write_expression(f, e, gt_operand(g, node, which), owner);
    if (gt_op_arity[op] == 0) {
        gt_term leaf = {GT_NONE, op == GT_OP_RANDOM ? gt_leaf_number(g, node) : gt_refer(l, node)};
        GT_PUSH(l->arena, l->terms, leaf);
    }
    e->nodes[e->count] = node;
    e->code[e->count] = gt_instruction(op, operands[0], operands[1], operands[2]);
    return e->count++;
}

static void describe(finder *f, gt_item *item, int32_t owner) {
    gt_lifter *l = f->lifter;
    item->first = l->terms.count;
    expression e;
    e.count = 0;
    write_expression(f, &e, item->node, owner);
    item->expression = gt_intern(l->arena, &l->writer.program->expressions, e.code, e.count);
    item->count = l->terms.count - item->first;
}

/* A batch-invariant node of the user's gets its gradient from its readers unless it has memory. Those that a
 * rewrite or a loss has added are not the user's, so what they read must have memory. */
static void keep_watched_operands(finder *f) {
    const gt_graph *g = f->graph;
    int32_t own = f->lifter->request->own_nodes;
    for (gt_node node = own; node < g->count; node++)
        for (int which = 0; which < gt_arity_of(g, node); which++) {
            gt_node operand = gt_operand(g, node, which);
            if (operand < own && !varies(f, operand) && is_computed(g, operand))
                f->marks[operand] |= READ | READ_TWICE;
        }
}

static void find_items(gt_lifter *l, const gt_node *roots, int32_t count) {
    const gt_graph *g = l->graph;
    l->marks = GT_TAKE(l->arena, uint8_t, g->count);
    finder f = {.lifter = l, .graph = g, .marks = l->marks, .owners = GT_TAKE(l->arena, int32_t, g->count)};
    gt_order order = l->order;
    mark_forward(&f, order);
    if (l->may_move_slots)
        gt_mark_empty_units(l, order);
    for (int32_t i = 0; i < count; i++) {
        f.marks[roots[i]] |=
            READ | READ_TWICE | (l->root_marks ? l->root_marks[i] & (UNDER_SELECT | EXPOSED) : EXPOSED);
        f.owners[roots[i]] = NEEDS_MEMORY;
    }
    if (l->request->purpose == GT_BACKWARD)
        keep_watched_operands(&f);
    gt_mark_dynamic_units(l);
    mark_backward(&f, order);

    GT_RESERVE(l->arena, l->terms, order.count / 3 + 1);
    const int32_t *owners = f.owners;
    for (int32_t position = order.count - 1; position >= 0; position--) {
        gt_node node = gt_order_at(&order, position);
        if (owners[node] == UNNEEDED || !is_computed(g, node))
            continue;
        gt_op op = gt_op_of(g, node) == GT_OP_DOT ? GT_OP_ADD : gt_op_of(g, node);
        if (op == GT_OP_LIST)
            add_list(&f, node);
        else if (op == GT_OP_ENTRY || op == GT_OP_LOOKUP || op == GT_OP_BATCH_SUM)
            add_single_node(&f, node,
                            op == GT_OP_ENTRY    ? GT_ITEM_COLUMN
                            : op == GT_OP_LOOKUP ? GT_ITEM_LOOKUP
                                                 : GT_ITEM_BATCH_SUM);
        else if (!((op == GT_OP_ADD || op == GT_OP_MAX || op == GT_OP_MIN) && try_tree(&f, node, op)))
            join_map(&f, node);
    }
    for (int32_t i = l->items.count - 1; i >= 0; i--) {
        gt_item *item = &l->items.at[i];
        if (item->kind == GT_ITEM_MAP)
            describe(&f, item, i + 1);
    }
    gt_find_levels(l, f.owners);
    gt_arena_drop(l->arena, f.owners);
}

void gt_find_items(gt_lifter *l, const gt_node *roots, int32_t count) {
    int32_t assumptions = l->writer.program->assumptions.count;
    find_items(l, roots, count);
    while (gt_reject_rare_pairwise_forms(l)) {
        gt_arena_drop(l->arena, l->marks);
        gt_interner_drop(l->arena, &l->writer.program->expressions);
        l->writer.program->assumptions.count = assumptions;
        l->items.count = l->terms.count = 0;
        l->dot_terms = 0;
        l->has_skips = false;
        find_items(l, roots, count);
    }
}

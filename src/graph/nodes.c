/* Makes room for nodes, and adds them. */
#include <stdio.h>

#include "base/memory.h"
#include "graph/slot_pages.h"

#define NAME(code, name, ...) name,
const char *const gt_op_names[GT_OP_CODES] = {GT_OPS(NAME) NULL, [GT_OP_ARGUMENT] = "argument", "result",
                                              "add", "list"};
#define ARITY(code, name, arity, ...) arity,
const uint8_t gt_op_arity[GT_OP_CODES] = {GT_OPS(ARITY)[GT_OP_DOT] = 2};

bool gt_op_passes_gradient(gt_op op, int which) {
    /* NONE is the only adjoint whose text starts with N. */
#define PASSES(code, name, arity, value, to_a, to_b, to_c) {#to_a, #to_b, #to_c},
    static const char *const adjoints[GT_OP_COUNT][3] = {GT_OPS(PASSES)};
    return op >= GT_OP_COUNT || adjoints[op][which][0] != 'N';
}

bool gt_has_op(const gt_graph *g, gt_op op) {
    return g->count > 0 && memchr(g->op, (int)op, (size_t)g->count);
}

/* Growing by a quarter keeps a graph under 16 bytes a node. */
static int32_t grown(int32_t capacity, int64_t needed) {
    return (int32_t)GT_MAX(needed, GT_MIN((int64_t)capacity + capacity / 4 + 64, GT_MAX_NODES));
}

gt_status gt_reserve_items(void *address, int32_t *capacity, int64_t needed, size_t size, gt_error *err) {
    if (needed <= *capacity)
        return GT_OK;
    if (needed > INT32_MAX)
        return gt_refuse_memory("a list of nodes", (double)needed * (double)size, err);
    GT_TRY(gt_resize(address, (size_t)grown(*capacity, needed), size, err));
    *capacity = grown(*capacity, needed);
    return GT_OK;
}

/* For all the arrays together, so that a refusal names the whole graph. */
static gt_status check_room(const gt_graph *g, int64_t nodes, int64_t slots, gt_error *err) {
    int64_t new_nodes = grown(g->capacity, nodes) - g->capacity,
            new_slots = GT_MAX(slots - g->slot_capacity, 0);
    if (gt_host_has_room((double)(new_nodes * GT_NODE_BYTES + new_slots * gt_slot_bytes(g))))
        return GT_OK;
    char what[48];
    snprintf(what, sizeof what, "a graph of %lld nodes", (long long)nodes);
    return gt_refuse_memory(what, (double)(nodes * GT_NODE_BYTES + slots * gt_slot_bytes(g)), err);
}

gt_status gt_graph_reserve(gt_graph *g, int64_t nodes, int64_t slots, gt_error *err) {
    if (nodes > GT_MAX_NODES - g->count)
        return GT_FAIL(err, GT_ENOMEM, "the graph would have %.0f nodes; the limit is %d",
                       (double)g->count + (double)nodes, GT_MAX_NODES);
    nodes += g->count;
    slots += g->slot_count;
    if (nodes > g->capacity) {
        GT_TRY(check_room(g, nodes, slots, err));
        int32_t capacity = grown(g->capacity, nodes);
        GT_TRY(gt_resize(&g->op, (size_t)capacity, sizeof *g->op, err));
        GT_TRY(gt_resize(&g->first, (size_t)capacity, sizeof *g->first, err));
        GT_TRY(gt_resize(&g->second, (size_t)capacity, sizeof *g->second, err));
        GT_TRY(GT_RESERVE_ITEMS(g->slot_pages, capacity / GT_SLOT_PAGE, err));
        g->capacity = capacity;
        gt_release_slot_pages(g);
    }
    if (slots > g->slot_capacity) {
        int32_t capacity = grown(g->slot_capacity, slots);
        GT_TRY(gt_resize(&g->values, (size_t)capacity, gt_element_bytes(g->dtype), err));
        GT_TRY(gt_resize(&g->roles, (size_t)capacity, sizeof *g->roles, err));
        g->slot_capacity = capacity;
    }
    return GT_OK;
}

gt_builder gt_build(gt_graph *g, gt_error *err) {
    gt_graph_counts before = {g->count,
                              g->capacity,
                              g->slot_count,
                              g->stream_count,
                              g->block_count,
                              g->branches.count,
                              g->members.count,
                              g->inputs.count,
                              g->targets.count,
                              g->derivatives.count,
                              g->derivative_terms.count,
                              g->unrollings,
                              g->revision};
    return (gt_builder){.graph = g, .err = err, .before = before};
}

void gt_build_reserve(gt_builder *builder, int64_t nodes, int64_t slots) {
    if (builder->status == GT_OK)
        builder->status = gt_graph_reserve(builder->graph, nodes, slots, builder->err);
}

static inline gt_node add_node(gt_builder *builder, gt_op op, int32_t first, int32_t second) {
    gt_graph *g = builder->graph;
    if (g->count == g->capacity)
        gt_build_reserve(builder, 1, 0);
    if (builder->status != GT_OK)
        return 0;
    g->op[g->count] = (uint8_t)op;
    g->first[g->count] = first;
    g->second[g->count] = second;
    return g->count++;
}

static void append(gt_builder *builder, gt_nodes *list, gt_node node) {
    if (builder->status == GT_OK)
        builder->status = GT_RESERVE_ITEMS(*list, (int64_t)list->count + 1, builder->err);
    if (builder->status == GT_OK)
        list->at[list->count++] = node;
}

gt_node gt_add_value(gt_builder *builder, double value, gt_role role) {
    gt_graph *g = builder->graph;
    if (g->slot_count == g->slot_capacity)
        gt_build_reserve(builder, 1, 1);
    if (builder->status != GT_OK)
        return 0;
    gt_set_slot_value(g, g->slot_count, value);
    g->roles[g->slot_count] = (uint8_t)role;
    return add_node(builder, GT_OP_CONST, g->slot_count++, 0);
}

/* Appends nodes whose operands the caller fills. Gives false after a failure. */
static bool add_nodes(gt_builder *builder, gt_op op, int64_t count, int64_t slots) {
    gt_build_reserve(builder, count, slots);
    if (builder->status != GT_OK || count == 0)
        return false;
    memset(builder->graph->op + builder->graph->count, (int)op, (size_t)count);
    builder->graph->count += (int32_t)count;
    return true;
}

gt_node gt_add_values(gt_builder *builder, gt_dtype dtype, const void *values, int64_t count, gt_role role) {
    gt_graph *g = builder->graph;
    gt_node start = g->count, slot = g->slot_count;
    if (!add_nodes(builder, GT_OP_CONST, count, count))
        return 0;
    gt_convert_elements(g->dtype, gt_element_address(g->dtype, g->values, slot), dtype, values, count);
    memset(g->roles + slot, (int)role, (size_t)count);
    gt_number_slots(g, (int32_t)count, slot);
    g->slot_count += (int32_t)count;
    return start;
}

gt_node gt_add_chain(gt_builder *builder, gt_op op, gt_node first, int32_t count) {
    gt_graph *g = builder->graph;
    gt_node start = g->count;
    if (!add_nodes(builder, op, count - 1, 0))
        return first;
    for (int32_t i = 0; i < count - 1; i++) {
        g->first[start + i] = i ? start + i - 1 : first;
        g->second[start + i] = first + i + 1;
    }
    return g->count - 1;
}

gt_node gt_add_leaf(gt_builder *builder, gt_op op) {
    gt_graph *g = builder->graph;
    if (op == GT_OP_RANDOM)
        return add_node(builder, op, g->stream_count++, 0);
    if (op != GT_OP_INPUT && op != GT_OP_TARGET)
        return add_node(builder, op, GT_NO_NODE, 0);
    gt_nodes *columns = op == GT_OP_INPUT ? &g->inputs : &g->targets;
    gt_node node = add_node(builder, op, columns->count, 0);
    append(builder, columns, node);
    g->revision += op == GT_OP_INPUT;
    return node;
}

gt_node gt_add_unary(gt_builder *builder, gt_op op, gt_node a) {
    return add_node(builder, op, a, 0);
}

gt_node gt_add_binary(gt_builder *builder, gt_op op, gt_node a, gt_node b) {
    return add_node(builder, op, a, b);
}

static gt_node add_select(gt_builder *builder, gt_node condition, gt_node a, gt_node b) {
    gt_nodes *branches = &builder->graph->branches;
    append(builder, branches, a);
    append(builder, branches, b);
    return add_node(builder, GT_OP_SELECT, condition, branches->count - 2);
}

gt_node gt_add_op(gt_builder *builder, gt_op op, const gt_node operands[3]) {
    if (op == GT_OP_SELECT)
        return add_select(builder, operands[0], operands[1], operands[2]);
    return add_node(builder, op, operands[0], gt_op_arity[op] == 2 ? operands[1] : 0);
}

void gt_overwrite(gt_builder *builder, gt_node node, gt_op op, const gt_node operands[3]) {
    gt_graph *g = builder->graph;
    bool needs_branches = op == GT_OP_SELECT && gt_op_of(g, node) != GT_OP_SELECT;
    for (int i = 0; needs_branches && i < 2; i++)
        append(builder, &g->branches, 0);
    if (builder->status != GT_OK)
        return;
    if (needs_branches)
        g->second[node] = g->branches.count - 2;
    g->op[node] = (uint8_t)op;
    for (int which = 0; which < gt_op_arity[op]; which++) {
        *gt_operand_place(g, node, which) = operands[which];
        g->unordered |= operands[which] > node;
    }
}

void gt_make_input(gt_builder *builder, gt_node node) {
    gt_graph *g = builder->graph;
    append(builder, &g->inputs, node);
    if (builder->status != GT_OK)
        return;
    g->op[node] = GT_OP_INPUT;
    g->first[node] = g->inputs.count - 1;
}

gt_node gt_target(gt_builder *builder, int32_t column) {
    const gt_nodes *targets = &builder->graph->targets;
    while (builder->status == GT_OK && targets->count <= column)
        gt_add_leaf(builder, GT_OP_TARGET);
    return builder->status == GT_OK ? targets->at[column] : 0;
}

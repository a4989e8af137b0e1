#include "graph/graph.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "graph/block.h"
#include "graph/dots.h"
#include "graph/repeat.h"

enum { NODE_BYTES = sizeof(uint8_t) + 2 * sizeof(gt_node) };

static int64_t slot_bytes(const gt_graph *g) {
    return (int64_t)(gt_element_bytes(g->dtype) + sizeof *g->roles);
}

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

void gt_drop_index(gt_graph *g) {
    gt_arena_free(&g->index_arena);
    g->index = NULL;
    g->indexed_count = 0;
}

bool gt_has_op(const gt_graph *g, gt_op op) {
    return g->count > 0 && memchr(g->op, (int)op, (size_t)g->count);
}

void gt_graph_free(gt_graph *g) {
    gt_drop_index(g);
    gt_blocks_truncate(g, 0);
    gt_truncate_repeats(g, 0);
    void *owned[] = {g->op,
                     g->first,
                     g->second,
                     g->branches.at,
                     g->lists.at,
                     g->runs.at,
                     g->repeats.at,
                     g->members.at,
                     g->list_buckets.at,
                     g->values,
                     g->roles,
                     g->inputs.at,
                     g->targets.at,
                     g->outputs.at,
                     g->blocks,
                     g->derivatives.at,
                     g->derivative_terms.at,
                     g->indirect_uses.at,
                     g->reuses.at};
    for (size_t i = 0; i < GT_LENGTH(owned); i++)
        free(owned[i]);
    *g = (gt_graph){0};
}

size_t gt_graph_bytes(const gt_graph *g) {
    size_t listed = (size_t)g->branches.capacity + (size_t)g->inputs.capacity + (size_t)g->targets.capacity +
                    (size_t)g->outputs.capacity + (size_t)g->derivative_terms.capacity +
                    (size_t)g->reuses.capacity + (size_t)g->members.capacity +
                    (size_t)g->list_buckets.capacity;
    size_t bytes = (size_t)g->capacity * NODE_BYTES + (size_t)(g->slot_capacity * slot_bytes(g)) +
                   listed * sizeof(gt_node);
    bytes += (size_t)g->lists.capacity * sizeof(gt_node_list) + (size_t)g->runs.capacity * sizeof(gt_dot_run);
    return bytes + gt_repeat_bytes(g) + g->block_bytes +
           (size_t)g->derivatives.capacity * sizeof(gt_derivative) +
           (size_t)g->indirect_uses.capacity * sizeof(gt_indirect_use);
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
    if (gt_host_has_room((double)(new_nodes * NODE_BYTES + new_slots * slot_bytes(g))))
        return GT_OK;
    char what[48];
    snprintf(what, sizeof what, "a graph of %lld nodes", (long long)nodes);
    return gt_refuse_memory(what, (double)(nodes * NODE_BYTES + slots * slot_bytes(g)), err);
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
        g->capacity = capacity;
    }
    if (slots > g->slot_capacity) {
        int32_t capacity = grown(g->slot_capacity, slots);
        GT_TRY(gt_resize(&g->values, (size_t)capacity, gt_element_bytes(g->dtype), err));
        GT_TRY(gt_resize(&g->roles, (size_t)capacity, sizeof *g->roles, err));
        g->slot_capacity = capacity;
    }
    return GT_OK;
}

gt_status gt_graph_convert(gt_graph *g, gt_dtype dtype, gt_error *err) {
    if (dtype == g->dtype)
        return GT_OK;
    void *values = gt_allocate((size_t)g->slot_capacity, gt_element_bytes(dtype), err);
    if (!values)
        return GT_ENOMEM;
    gt_convert_elements(dtype, values, g->dtype, g->values, g->slot_count);
    free(g->values);
    g->values = values;
    g->dtype = dtype;
    return GT_OK;
}

static void copy_items(void *to, const void *from, int32_t count, size_t size) {
    if (count)
        memcpy(to, from, (size_t)count * size);
}

static gt_status set_list(gt_nodes *list, const gt_node *nodes, int32_t count, gt_error *err) {
    GT_TRY(GT_RESERVE_ITEMS(*list, count, err));
    copy_items(list->at, nodes, count, sizeof *nodes);
    list->count = count;
    return GT_OK;
}

static gt_status copy_edit_records(const gt_graph *g, gt_graph *copy, gt_error *err) {
    GT_TRY(GT_RESERVE_ITEMS(copy->derivatives, g->derivatives.count, err));
    copy->derivatives.count = g->derivatives.count;
    copy_items(copy->derivatives.at, g->derivatives.at, g->derivatives.count, sizeof(gt_derivative));
    GT_TRY(GT_RESERVE_ITEMS(copy->indirect_uses, g->indirect_uses.count, err));
    copy->indirect_uses.count = g->indirect_uses.count;
    copy_items(copy->indirect_uses.at, g->indirect_uses.at, g->indirect_uses.count, sizeof(gt_indirect_use));
    GT_TRY(set_list(&copy->reuses, g->reuses.at, g->reuses.count, err));
    return set_list(&copy->derivative_terms, g->derivative_terms.at, g->derivative_terms.count, err);
}

static gt_status copy_dots(const gt_graph *g, gt_graph *copy, gt_error *err) {
    GT_TRY(GT_RESERVE_ITEMS(copy->lists, g->lists.count, err));
    copy->lists.count = g->lists.count;
    copy_items(copy->lists.at, g->lists.at, g->lists.count, sizeof(gt_node_list));
    GT_TRY(GT_RESERVE_ITEMS(copy->runs, g->runs.count, err));
    copy->runs.count = g->runs.count;
    copy_items(copy->runs.at, g->runs.at, g->runs.count, sizeof(gt_dot_run));
    return set_list(&copy->members, g->members.at, g->members.count, err);
}

static gt_status copy_parts(const gt_graph *g, gt_graph *copy, gt_error *err) {
    copy->dtype = g->dtype;
    GT_TRY(gt_graph_reserve(copy, g->count, g->slot_count, err));
    copy_items(copy->op, g->op, g->count, sizeof *g->op);
    copy_items(copy->first, g->first, g->count, sizeof *g->first);
    copy_items(copy->second, g->second, g->count, sizeof *g->second);
    copy_items(copy->values, g->values, g->slot_count, gt_element_bytes(g->dtype));
    copy_items(copy->roles, g->roles, g->slot_count, sizeof *g->roles);
    copy->count = g->count;
    copy->slot_count = g->slot_count;
    copy->stream_count = g->stream_count;
    copy->unordered = g->unordered;
    GT_TRY(set_list(&copy->branches, g->branches.at, g->branches.count, err));
    GT_TRY(set_list(&copy->inputs, g->inputs.at, g->inputs.count, err));
    GT_TRY(set_list(&copy->targets, g->targets.at, g->targets.count, err));
    GT_TRY(set_list(&copy->outputs, g->outputs.at, g->outputs.count, err));
    for (int32_t i = 0; i < g->block_count; i++)
        GT_TRY(gt_block_add(copy, &g->blocks[i], err));
    GT_TRY(copy_dots(g, copy, err));
    GT_TRY(gt_copy_repeats(g, copy, err));
    return copy_edit_records(g, copy, err);
}

gt_status gt_graph_copy(const gt_graph *g, gt_graph *copy, gt_error *err) {
    gt_status status = copy_parts(g, copy, err);
    if (status != GT_OK)
        gt_graph_free(copy);
    return status;
}

void gt_graph_truncate(gt_graph *g, gt_node count) {
    gt_truncate_repeats(g, count);
    gt_truncate_nodes(g, count);
    g->branches.count = g->members.count = 0;
    for (gt_node node = 0; node < count; node++)
        if (g->op[node] == GT_OP_SELECT)
            g->branches.count = GT_MAX(g->branches.count, g->second[node] + 2);
    for (const gt_node_list *list = g->lists.at; list < g->lists.at + g->lists.count; list++)
        g->members.count = GT_MAX(g->members.count, list->stride ? 0 : list->first + list->count);
}

gt_status gt_graph_set_outputs(gt_graph *g, const gt_node *nodes, int32_t count, gt_error *err) {
    GT_TRY(set_list(&g->outputs, nodes, count, err));
    gt_drop_index(g);
    g->revision++;
    g->switches++;
    g->output_switches++;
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

void gt_build_undo(gt_builder *builder) {
    gt_graph *g = builder->graph;
    const gt_graph_counts *before = &builder->before;
    if (g->indexed_count > before->count || g->revision != before->revision)
        gt_drop_index(g);
    if (g->unrollings != before->unrollings) { /* the earlier nodes have more branches and members now */
        gt_graph_truncate(g, before->count);
    } else {
        gt_truncate_repeats(g, before->count);
        gt_truncate_nodes(g, before->count);
        g->members.count = GT_MIN(g->members.count, before->members);
        g->branches.count = before->branches;
    }
    g->slot_count = before->slot_count;
    g->stream_count = before->stream_count;
    g->inputs.count = before->inputs;
    g->targets.count = before->targets;
    g->derivatives.count = before->derivatives;
    g->derivative_terms.count = before->derivative_terms;
    gt_blocks_truncate(g, before->block_count);
}

gt_status gt_build_finish(gt_builder *builder) {
    if (builder->status != GT_OK)
        gt_build_undo(builder);
    return builder->status;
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
    for (int64_t i = 0; i < count; i++)
        g->first[start + i] = slot + (int32_t)i;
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

/* A graph as a whole: its memory, its copies, and going back to an earlier state. */
#include "graph/graph.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "graph/block.h"
#include "graph/dots.h"
#include "graph/repeat.h"
#include "graph/slot_pages.h"

void gt_drop_index(gt_graph *g) {
    gt_arena_free(&g->index_arena);
    g->index = NULL;
    g->indexed_count = 0;
}

void gt_graph_free(gt_graph *g) {
    gt_drop_index(g);
    gt_blocks_truncate(g, 0);
    gt_truncate_repeats(g, 0);
    void *owned[] = {g->op,
                     g->first,
                     g->second,
                     g->branches.at,
                     g->slot_pages.at,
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

/* Room for later nodes is not touched, and so takes no memory. */
size_t gt_graph_bytes(const gt_graph *g) {
    size_t listed = (size_t)g->branches.capacity + (size_t)g->inputs.capacity + (size_t)g->targets.capacity +
                    (size_t)g->outputs.capacity + (size_t)g->derivative_terms.capacity +
                    (size_t)g->reuses.capacity + (size_t)g->members.count + (size_t)g->list_buckets.capacity +
                    (size_t)g->slot_pages.capacity;
    size_t bytes = (size_t)g->count * GT_NODE_BYTES - (size_t)g->paged_slots * 2 * sizeof(gt_node) +
                   (size_t)(g->slot_count * gt_slot_bytes(g)) + listed * sizeof(gt_node);
    bytes += (size_t)g->lists.count * sizeof(gt_node_list) + (size_t)g->runs.count * sizeof(gt_dot_run);
    return bytes + gt_repeat_bytes(g) + g->block_bytes +
           (size_t)g->derivatives.capacity * sizeof(gt_derivative) +
           (size_t)g->indirect_uses.capacity * sizeof(gt_indirect_use);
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
    copy_items(copy->values, g->values, g->slot_count, gt_element_bytes(g->dtype));
    copy_items(copy->roles, g->roles, g->slot_count, sizeof *g->roles);
    copy->count = g->count;
    copy->slot_count = g->slot_count;
    copy->stream_count = g->stream_count;
    copy->unordered = g->unordered;
    gt_copy_operands(g, copy);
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

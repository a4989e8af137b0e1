/* Adds lists and dots to a graph. */
#include "graph/dots.h"

#include "base/random.h"
#include "graph/slot_pages.h"

/* In the form that it is stored in, so that equal lists compare equal. */
static gt_sequence compressed(gt_sequence members) {
    if (!members.at)
        return members;
    int32_t stride = members.at[1] - members.at[0];
    for (int32_t k = 2; stride != 0 && k < members.count; k++)
        stride = members.at[k] - members.at[k - 1] == stride ? stride : 0;
    return stride ? (gt_sequence){NULL, members.count, members.at[0], stride, members.is_weights} : members;
}

static gt_sequence members_of(const gt_graph *g, const gt_node_list *list) {
    return (gt_sequence){list->stride ? NULL : g->members.at + list->first, list->count, list->first,
                         list->stride, list->is_weights};
}

static bool are_equal(gt_sequence a, gt_sequence b) {
    if (a.count != b.count || !a.at != !b.at)
        return false;
    return a.at ? memcmp(a.at, b.at, (size_t)a.count * sizeof *a.at) == 0
                : a.first == b.first && a.stride == b.stride;
}

static int32_t bucket_of(const gt_graph *g, gt_sequence members) {
    uint64_t hash = members.at ? gt_hash_bytes(0, members.at, (size_t)members.count * sizeof *members.at)
                               : gt_mix(gt_mix((uint64_t)members.first, (uint64_t)members.stride),
                                        (uint64_t)members.count);
    return (int32_t)(hash % (uint64_t)g->list_buckets.count);
}

/* Enters the lists that the table lacks, after making it larger if it is full. */
static gt_status hash_lists(gt_graph *g, gt_error *err) {
    gt_nodes *buckets = &g->list_buckets;
    if (buckets->count <= g->lists.count) {
        GT_TRY(GT_RESERVE_ITEMS(*buckets, 2 * (int64_t)g->lists.count + 1, err));
        buckets->count = buckets->capacity;
        memset(buckets->at, -1, (size_t)buckets->count * sizeof *buckets->at);
        g->hashed_lists = 0;
    }
    for (; g->hashed_lists < g->lists.count; g->hashed_lists++) {
        gt_node_list *list = &g->lists.at[g->hashed_lists];
        list->bucket = bucket_of(g, members_of(g, list));
        list->next = buckets->at[list->bucket];
        buckets->at[list->bucket] = g->hashed_lists;
    }
    return GT_OK;
}

/* A bucket starts with its latest list. */
static void unhash_lists_from(gt_graph *g, int32_t number) {
    while (g->hashed_lists > number) {
        const gt_node_list *list = &g->lists.at[--g->hashed_lists];
        g->list_buckets.at[list->bucket] = list->next;
    }
}

static bool are_weights(const gt_graph *g, const gt_node_list *list) {
    gt_node first = gt_list_member(g, list, 0);
    for (int32_t k = 0; k < list->count; k++) {
        gt_node member = gt_list_member(g, list, k);
        if (!gt_is_parameter(g, member) ||
            gt_leaf_number(g, member) - gt_leaf_number(g, first) != member - first)
            return false;
    }
    return true;
}

static gt_status store_members(gt_graph *g, gt_node_list *list, gt_sequence members, gt_error *err) {
    bool is_weights = members.is_weights;
    if (members.at) {
        GT_TRY(GT_RESERVE_ITEMS(g->members, (int64_t)g->members.count + members.count, err));
        memcpy(g->members.at + g->members.count, members.at, (size_t)members.count * sizeof *members.at);
        members = (gt_sequence){.count = members.count, .first = g->members.count};
        g->members.count += members.count;
    }
    *list = (gt_node_list){list->node, members.count, members.first, .stride = members.stride};
    list->is_weights = is_weights || are_weights(g, list);
    return GT_OK;
}

gt_node gt_append_list(gt_builder *builder, gt_sequence members) {
    gt_graph *g = builder->graph;
    gt_node_list list = {.node = gt_add_unary(builder, GT_OP_LIST, g->lists.count)};
    if (builder->status == GT_OK)
        builder->status = GT_RESERVE_ITEMS(g->lists, (int64_t)g->lists.count + 1, builder->err);
    if (builder->status == GT_OK)
        builder->status = store_members(g, &list, compressed(members), builder->err);
    if (builder->status == GT_OK)
        g->lists.at[g->lists.count++] = list;
    return list.node;
}

gt_node gt_add_list(gt_builder *builder, gt_sequence members) {
    gt_graph *g = builder->graph;
    if (builder->status == GT_OK)
        builder->status = hash_lists(g, builder->err);
    if (builder->status != GT_OK)
        return 0;
    members = compressed(members);
    for (int32_t number = g->list_buckets.at[bucket_of(g, members)]; number >= 0;
         number = g->lists.at[number].next)
        if (are_equal(members_of(g, &g->lists.at[number]), members))
            return g->lists.at[number].node;
    return gt_append_list(builder, members);
}

void gt_overwrite_list(gt_builder *builder, gt_node node, const gt_node *members) {
    gt_graph *g = builder->graph;
    if (builder->status != GT_OK)
        return;
    gt_node_list *list = &g->lists.at[gt_leaf_number(g, node)];
    if (are_equal(members_of(g, list), compressed((gt_sequence){members, .count = list->count})))
        return;
    unhash_lists_from(g, gt_leaf_number(g, node));
    g->list_changes++;
    builder->status =
        store_members(g, list, compressed((gt_sequence){members, .count = list->count}), builder->err);
}

void gt_begin_dots(gt_builder *builder, int32_t units, int32_t length, bool has_bias) {
    gt_graph *g = builder->graph;
    if (builder->status == GT_OK)
        builder->status = GT_RESERVE_ITEMS(g->runs, (int64_t)g->runs.count + 1, builder->err);
    if (builder->status != GT_OK)
        return;
    gt_node first = g->count;
    while (first > 0 && gt_op_of(g, first - 1) == GT_OP_LIST)
        first--;
    gt_dot_run run = {gt_id_of(g, first), first, g->count - first, units, length, g->block_count, has_bias};
    g->runs.at[g->runs.count++] = run;
}

gt_node gt_add_dot(gt_builder *builder, const gt_node *a, const gt_node *b, int32_t length) {
    if (length < GT_SHORTEST_DOT ||
        (builder->status == GT_OK && memcmp(a, b, (size_t)length * sizeof *a) == 0)) {
        gt_node first = builder->graph->count;
        for (int32_t k = 0; k < length; k++)
            gt_add_binary(builder, GT_OP_MULTIPLY, a[k], b[k]);
        return gt_add_chain(builder, GT_OP_ADD, first, length);
    }
    gt_node left = gt_add_list(builder, (gt_sequence){a, .count = length});
    gt_node right = gt_add_list(builder, (gt_sequence){b, .count = length});
    return gt_add_dot_of_lists(builder, left, right);
}

gt_node gt_add_dot_of_lists(gt_builder *builder, gt_node a, gt_node b) {
    const gt_graph *g = builder->graph;
    if (builder->status != GT_OK)
        return 0;
    const gt_node first = g->count, length = gt_arity_of(g, a);
    for (int32_t k = 0; a == b && k < length; k++)
        gt_add_binary(builder, GT_OP_MULTIPLY, gt_operand(g, a, k), gt_operand(g, a, k));
    if (a == b)
        return gt_add_chain(builder, GT_OP_ADD, first, length);
    gt_begin_dots(builder, 1, length, false);
    return gt_add_binary(builder, GT_OP_DOT, a, b);
}

/* How many lists from this one on each have the nodes after those of the last. */
static int32_t count_interleaved(const gt_graph *g, const gt_node_list *first) {
    const gt_node_list *next = first + 1;
    while (next < g->lists.at + g->lists.count && next->is_weights && first->stride &&
           next->stride == first->stride && next->count == first->count &&
           next->first == next[-1].first + 1 && next->node == next[-1].node + 1)
        next++;
    return (int32_t)(next - first);
}

void gt_mark_weights(const gt_graph *g, uint8_t *marks, unsigned bits, unsigned twice) {
    for (int gathers = 0; gathers <= (twice != 0); gathers++)
        for (int32_t number = 0, width; number < g->lists.count; number += width) {
            const gt_node_list *list = &g->lists.at[number];
            width = list->is_weights ? count_interleaved(g, list) : 1;
            uint8_t *own = marks + list->node;
            for (int32_t k = 0; list->is_weights && k < list->count; k++) {
                uint8_t *members = marks + gt_list_member(g, list, k);
                if (gathers)
                    for (int32_t j = 0; j < width; j++)
                        own[j] |= members[j] & twice;
                else
                    for (int32_t j = 0; j < width; j++)
                        members[j] |= (own[j] & bits) | ((own[j] & bits) && (members[j] & bits) ? twice : 0);
            }
        }
}

void gt_truncate_nodes(gt_graph *g, gt_node count) {
    while (g->runs.count > 0 && g->runs.at[g->runs.count - 1].node >= count)
        g->runs.count--;
    while (g->lists.count > 0 && g->lists.at[g->lists.count - 1].node >= count)
        g->lists.count--;
    unhash_lists_from(g, g->lists.count);
    g->list_changes++;
    gt_truncate_slot_pages(g, count);
    g->count = count;
}

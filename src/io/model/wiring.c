#include "io/model/wiring.h"

#include <string.h>

#include "graph/block.h"
#include "graph/slot_pages.h"
#include "graph/walk.h"
#include "io/model/dot_runs.h"
#include "io/model/repeat_records.h"

enum { FLAG_REWIRED = 1, FLAG_DOTS = 2, FLAG_REPEATS = 4 };
enum { RESERVED_NODES_A_VALUE = 4 }; /* beyond that, memory is taken only for nodes that the file does hold */

_Static_assert(GT_CONSTANT == 0 && GT_TRAINABLE == 1 && GT_FROZEN == 2, "roles are part of the format");
_Static_assert(GT_BLOCK_PARAMETERS == 0 && GT_BLOCK_UNITS == 1 && GT_BLOCK_SOURCES == 2 &&
                   GT_BLOCK_NAMES == 3 && GT_BLOCK_KINDS == 4,
               "block kinds are part of the format");

/* A node's fields are its operands, or a leaf's one number. Each is written as its difference from the same
 * field of the last node with that op, which turns a regular layer into one long repeat. */
static int field_count(gt_op op) {
    return gt_op_arity[op] > 0 ? gt_op_arity[op] : op != GT_OP_TRAINING && op != GT_OP_LIST;
}

static bool is_of_repeat(int64_t op) {
    return op == GT_OP_ARGUMENT || op == GT_OP_RESULT;
}

static void put_list(gt_varint_writer *out, const gt_graph *g, gt_node list, int32_t *last_first) {
    gt_put_varint(out, (uint64_t)gt_arity_of(g, list));
    gt_put_difference(out, last_first, gt_operand(g, list, 0));
    for (int32_t k = 1, last = *last_first; k < gt_arity_of(g, list); k++)
        gt_put_difference(out, &last, gt_operand(g, list, k));
}

static void put_block(gt_varint_writer *out, const gt_block *block) {
    gt_put_varint(out, block->kind);
    gt_put_varint(out, (uint64_t)block->size);
    gt_put_varint(out, (uint64_t)block->count);
    int64_t next_position = 0;
    for (int32_t entry = 0, previous = 0; entry < block->count; entry++) {
        gt_put_varint(out, (uint64_t)(gt_block_position(block, entry) - next_position));
        next_position = gt_block_position(block, entry) + 1;
        gt_put_difference(out, &previous, gt_block_id(block, entry));
    }
}

static void put_graph(gt_varint_writer *out, const gt_graph *g) {
    const int32_t counts[] = {g->count,         g->inputs.count, g->targets.count,
                              g->outputs.count, g->stream_count, g->block_count};
    gt_put_varint(out, (g->unordered ? FLAG_REWIRED : 0) | (g->runs.count > 0 ? FLAG_DOTS : 0) |
                           (g->repeats.count > 0 ? FLAG_REPEATS : 0));
    for (size_t i = 0; i < GT_LENGTH(counts); i++)
        gt_put_varint(out, (uint64_t)counts[i]);
    for (int32_t slot = 0; slot < g->slot_count; slot++)
        gt_put_varint(out, g->roles[slot]);
    int32_t previous[GT_OP_CODES][3] = {0};
    for (gt_node node = 0; node < g->count; node++) {
        gt_op op = gt_op_of(g, node);
        gt_put_varint(out, op);
        if (op == GT_OP_LIST)
            put_list(out, g, node, previous[op]);
        for (int which = 0; which < field_count(op); which++)
            gt_put_difference(out, &previous[op][which],
                              op == GT_OP_REMOVED ? gt_resolve(g, node)
                              : op == GT_OP_CONST ? gt_leaf_number(g, node)
                                                  : gt_operand(g, node, which));
        if (is_of_repeat(op))
            gt_put_difference(out, &previous[op][1], g->second[node]);
    }
    if (g->runs.count > 0)
        gt_put_dot_runs(out, g);
    for (int32_t i = 0, last = 0; i < g->outputs.count; i++)
        gt_put_difference(out, &last, g->outputs.at[i]);
    for (int32_t i = 0; i < g->block_count; i++)
        put_block(out, &g->blocks[i]);
    if (g->repeats.count > 0)
        gt_put_repeats(out, g);
    gt_varint_writer_flush(out, true);
}

gt_bytes gt_pack_wiring(gt_arena *arena, const gt_graph *g) {
    gt_varint_writer *out = gt_varint_writer_new(arena, true);
    put_graph(out, g);
    return out->packed;
}

typedef struct {
    const gt_graph *graph;
    uint32_t crc;
} summing;

static gt_status checksum(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    summing *job = context;
    gt_varint_writer *out = gt_varint_writer_new(arena, false);
    put_graph(out, job->graph);
    job->crc = out->crc;
    return GT_OK;
}

gt_status gt_wiring_checksum(const gt_graph *g, uint32_t *out, gt_error *err) {
    summing job = {.graph = g};
    GT_TRY(gt_with_arena(checksum, &job, err));
    *out = job.crc;
    return GT_OK;
}

typedef struct {
    const gt_raw_tensor *packed, *values;
    gt_graph *graph;
    gt_arena *arena;
    gt_varint_reader *in;
    gt_error *err;
    int32_t nodes, inputs, targets, outputs, streams, blocks;
    bool has_dots, has_repeats;
} unpacking;

#define DAMAGED(u, format, ...) GT_FAIL((u)->err, GT_EIO, "the wiring is damaged: " format, __VA_ARGS__)

static gt_status refuse_number(const unpacking *u, const char *what) {
    return u->in->failed ? DAMAGED(u, "it breaks off at %s", what) : DAMAGED(u, "%s is out of range", what);
}

static gt_status get_number(const unpacking *u, const char *what, int64_t most, int64_t *out) {
    *out = (int64_t)gt_get_varint(u->in);
    return u->in->failed || *out > most ? refuse_number(u, what) : GT_OK;
}

static gt_status get_count(const unpacking *u, const char *what, int64_t most, int32_t *out) {
    int64_t count;
    GT_TRY(get_number(u, what, GT_MIN(most, GT_MAX_NODES), &count));
    *out = (int32_t)count;
    return GT_OK;
}

static gt_status get_difference(const unpacking *u, const char *what, int32_t least, int32_t end,
                                int32_t *value) {
    return gt_get_difference(u->in, least, end, value) ? GT_OK : refuse_number(u, what);
}

static gt_status get_counts(unpacking *u) {
    /* Every item takes a byte or more, so a short stream cannot claim many. */
    int64_t flags, most = (int64_t)gt_raw_bytes(u->packed) * GT_DEFLATE_MOST_RATIO;
    GT_TRY(get_number(u, "the set of flags", FLAG_REWIRED | FLAG_DOTS | FLAG_REPEATS, &flags));
    u->has_dots = flags & FLAG_DOTS;
    u->has_repeats = flags & FLAG_REPEATS;
    u->graph->unordered = flags & FLAG_REWIRED;
    GT_TRY(get_count(u, "the number of nodes", most, &u->nodes));
    GT_TRY(get_count(u, "the number of inputs", u->nodes, &u->inputs));
    GT_TRY(get_count(u, "the number of targets", u->nodes, &u->targets));
    GT_TRY(get_count(u, "the number of outputs", most, &u->outputs));
    GT_TRY(get_count(u, "the number of random streams", GT_MAX_NODES, &u->streams));
    return get_count(u, "the number of blocks", most, &u->blocks);
}

static gt_status get_slots(const unpacking *u) {
    gt_graph *g = u->graph;
    int64_t count = gt_shape_count(&u->values->shape);
    if (count > u->nodes)
        return DAMAGED(u, "it has %d nodes for %lld values", u->nodes, (long long)count);
    GT_TRY(gt_graph_reserve(g, GT_MIN(u->nodes, RESERVED_NODES_A_VALUE * count), count, u->err));
    if (count > 0)
        memcpy(g->values, u->values->data, gt_raw_bytes(u->values));
    for (int64_t role; g->slot_count < count; g->roles[g->slot_count++] = (uint8_t)role)
        GT_TRY(get_number(u, "a value's role", GT_FROZEN, &role));
    return GT_OK;
}

/* `next_slot` keeps the slots in the order of their nodes. */
static gt_status get_leaf_number(const unpacking *u, gt_op op, int32_t *next_slot, int32_t *number) {
    switch (op) {
    case GT_OP_CONST:
        GT_TRY(get_difference(u, "a value's slot", *next_slot, u->graph->slot_count, number));
        *next_slot = *number + 1;
        return GT_OK;
    case GT_OP_INPUT: return get_difference(u, "an input's column", 0, u->inputs, number);
    case GT_OP_TARGET: return get_difference(u, "a target's column", 0, u->targets, number);
    case GT_OP_RANDOM: return get_difference(u, "a random stream", 0, u->streams, number);
    case GT_OP_REMOVED: return get_difference(u, "a tie", GT_NO_NODE, u->nodes, number);
    default: *number = GT_NO_NODE; return GT_OK;
    }
}

/* Its members come before it. */
static gt_status get_list(const unpacking *u, gt_builder *builder, gt_ints *members, int32_t *last_first) {
    int32_t count;
    GT_TRY(get_count(u, "a list's length", GT_MAX_NODES, &count));
    members->count = 0;
    for (gt_node member = *last_first; members->count < count;) {
        GT_TRY(get_difference(u, "a list's member", 0, u->graph->count, &member));
        GT_PUSH(u->arena, *members, member);
    }
    if (count < 2)
        return refuse_number(u, "a list's length");
    *last_first = members->at[0];
    gt_append_list(builder, (gt_sequence){members->at, .count = count});
    return builder->status;
}

static gt_status get_nodes(const unpacking *u) {
    gt_graph *g = u->graph;
    gt_builder builder = gt_build(g, u->err);
    int32_t fields[GT_OP_CODES][3] = {0}, next_slot = 0;
    gt_ints members = {0};
    for (gt_node node = 0; node < u->nodes; node++) {
        int64_t op;
        GT_TRY(get_number(u, "an op", INT64_MAX, &op));
        if (u->has_dots && op == GT_OP_LIST) {
            GT_TRY(get_list(u, &builder, &members, fields[op]));
            continue;
        }
        if (u->has_repeats && is_of_repeat(op)) {
            for (int which = 0; which < 2; which++)
                GT_TRY(get_difference(u, "a place in a repeat", 0, GT_MAX_NODES, &fields[op][which]));
            gt_add_binary(&builder, (gt_op)op, fields[op][0], fields[op][1]);
            GT_TRY(builder.status);
            continue;
        }
        if (op >= GT_OP_COUNT && !(u->has_dots && op == GT_OP_DOT))
            return GT_FAIL(u->err, GT_EIO,
                           "node %d has the op %lld, which gtrain " GT_VERSION
                           " lacks; it needs a newer gtrain",
                           node + 1, (long long)op);
        for (int which = 0; which < gt_op_arity[op]; which++) {
            GT_TRY(get_difference(u, "an operand", 0, u->nodes, &fields[op][which]));
            g->unordered |= fields[op][which] >= node;
        }
        if (gt_op_arity[op] == 0)
            GT_TRY(get_leaf_number(u, (gt_op)op, &next_slot, &fields[op][0]));
        if (op == GT_OP_INPUT || op == GT_OP_TARGET) { /* listed by id here, and by column later */
            gt_node leaf = gt_add_leaf(&builder, (gt_op)op);
            GT_TRY(builder.status);
            *gt_operand_place(g, leaf, 0) = fields[op][0];
        } else {
            gt_add_op(&builder, (gt_op)op, fields[op]);
            GT_TRY(builder.status);
        }
    }
    g->stream_count = u->streams;
    gt_find_slot_pages(g);
    return u->has_dots ? gt_get_dot_runs(u->in, g, u->err) : GT_OK;
}

static gt_status order_by_column(const unpacking *u, gt_nodes *leaves, int32_t count, const char *what) {
    if (leaves->count != count)
        return DAMAGED(u, "it has %d %s; expected %d", leaves->count, what, count);
    gt_node *ordered = gt_arena_filled(u->arena, (size_t)count, GT_NO_NODE);
    for (int32_t i = 0; i < count; i++) {
        int32_t column = gt_leaf_number(u->graph, leaves->at[i]);
        if (ordered[column] != GT_NO_NODE)
            return DAMAGED(u, "two %s stand for column %d", what, column + 1);
        ordered[column] = leaves->at[i];
    }
    for (int32_t i = 0; i < count; i++)
        leaves->at[i] = ordered[i];
    return GT_OK;
}

static gt_status check_nodes(const unpacking *u) {
    const gt_graph *g = u->graph;
    for (gt_node node = 0; node < g->count; node++) {
        gt_node tied = gt_op_of(g, node) == GT_OP_REMOVED ? gt_leaf_number(g, node) : GT_NO_NODE;
        if (tied != GT_NO_NODE && gt_op_of(g, tied) != GT_OP_CONST)
            return DAMAGED(u, "node %d is tied to node %d, which has no value", node + 1, tied + 1);
        for (int which = 0; which < gt_arity_of(g, node); which++)
            if (gt_op_of(g, gt_operand(g, node, which)) == GT_OP_REMOVED)
                return DAMAGED(u, "node %d reads a removed node", node + 1);
    }
    gt_order order = gt_order_all(u->arena, g);
    gt_arena_drop(u->arena, order.nodes);
    return order.cycle == GT_NO_NODE ? GT_OK
                                     : DAMAGED(u, "there is a cycle through node %d", order.cycle + 1);
}

static gt_status get_outputs(const unpacking *u) {
    gt_ints outputs = {0};
    for (gt_node node = 0; outputs.count < u->outputs;) {
        GT_TRY(get_difference(u, "an output", 0, u->nodes, &node));
        if (gt_op_of(u->graph, node) == GT_OP_REMOVED || gt_op_of(u->graph, node) == GT_OP_LIST)
            return DAMAGED(u, "output %d is a removed node or a list", outputs.count + 1);
        GT_PUSH(u->arena, outputs, node);
    }
    return gt_graph_set_outputs(u->graph, outputs.at, outputs.count, u->err);
}

static gt_status get_block(const unpacking *u) {
    gt_graph *g = u->graph;
    int64_t kind, size, position = -1, gap;
    int32_t count;
    GT_TRY(get_number(u, "a block's kind", GT_BLOCK_KINDS - 1, &kind));
    GT_TRY(get_number(u, "a block's size", INT64_MAX, &size));
    GT_TRY(get_count(u, "a block's number of entries", size, &count));
    GT_LIST(int64_t) positions = {0};
    gt_ints nodes = {0};
    for (gt_node node = 0; nodes.count < count;) {
        GT_TRY(get_number(u, "a position in a block", size - 2 - position, &gap));
        GT_TRY(get_difference(u, "a block's node", GT_NO_NODE, u->nodes, &node));
        gt_node resolved = gt_resolve(g, node);
        if (kind == GT_BLOCK_PARAMETERS && resolved != GT_NO_NODE && gt_op_of(g, resolved) != GT_OP_CONST)
            return DAMAGED(u, "node %d is listed as a parameter, but has no value", node + 1);
        if (node != GT_NO_NODE && gt_op_of(g, node) == GT_OP_LIST)
            return DAMAGED(u, "a block has node %d, which is a list", node + 1);
        position += gap + 1;
        GT_PUSH(u->arena, positions, position);
        GT_PUSH(u->arena, nodes, node);
    }
    gt_block block = {(gt_block_kind)kind, size, count, positions.at, nodes.at, 0};
    GT_TRY(gt_block_add(g, &block, u->err));
    gt_arena_drop(u->arena, positions.at);
    gt_arena_drop(u->arena, nodes.at);
    return GT_OK;
}

static gt_status unpack(gt_arena *arena, void *context, gt_error *err) {
    unpacking *u = context;
    u->arena = arena;
    u->err = err;
    if (gt_raw_bytes(u->packed) > INT32_MAX)
        return DAMAGED(u, "it takes more than %d bytes", INT32_MAX);
    u->in = gt_varint_reader_new(arena, u->packed->data, (uint32_t)gt_raw_bytes(u->packed));
    GT_TRY(get_counts(u));
    GT_TRY(get_slots(u));
    GT_TRY(get_nodes(u));
    GT_TRY(order_by_column(u, &u->graph->inputs, u->inputs, "inputs"));
    GT_TRY(order_by_column(u, &u->graph->targets, u->targets, "targets"));
    GT_TRY(check_nodes(u));
    GT_TRY(get_outputs(u));
    for (int32_t i = 0; i < u->blocks; i++)
        GT_TRY(get_block(u));
    if (u->has_repeats)
        GT_TRY(gt_get_repeats(arena, u->in, u->graph, err));
    return gt_varint_reader_is_done(u->in) ? GT_OK : DAMAGED(u, "%s", "it does not end after its last block");
}

gt_status gt_unpack_wiring(const gt_raw_tensor *packed, const gt_raw_tensor *values, gt_graph *g,
                           gt_error *err) {
    g->dtype = values->type == GT_RAW_F64 ? GT_FLOAT64 : GT_FLOAT32;
    gt_status status =
        gt_with_arena(unpack, &(unpacking){.packed = packed, .values = values, .graph = g}, err);
    if (status != GT_OK)
        gt_graph_free(g);
    return status;
}

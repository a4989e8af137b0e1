#include "runtime/signature.h"

#include "base/random.h"
#include "graph/block.h"
#include "graph/unroll.h"
#include "graph/walk.h"

typedef struct {
    const gt_graph *graph, *stored; /* the first has no repeats */
    gt_graph unrolled;
    const gt_node *others; /* of the second */
    int32_t other_count;
    int32_t *slots;
    gt_signature signature;
} signing;

static uint64_t hash_value(const gt_graph *g, int32_t slot, uint64_t hash) {
    return gt_hash_bytes(hash, gt_element_address(g->dtype, g->values, slot), gt_element_bytes(g->dtype));
}

static void sign_value(signing *job, int32_t slot, int32_t place) {
    const gt_graph *g = job->graph;
    gt_signature *s = &job->signature;
    s->wiring = gt_mix(s->wiring, g->roles[slot] == GT_CONSTANT);
    if (g->roles[slot] != GT_TRAINABLE)
        s->constants = hash_value(g, slot, gt_mix(s->constants, (uint64_t)place));
    if (job->slots)
        job->slots[s->slot_count] = slot;
    s->slot_count++;
}

/* Tells apart two layers of one shape. */
static uint64_t hash_owners(const gt_graph *g, const int32_t *places, uint64_t hash) {
    for (int32_t number = 0; number < g->block_count; number++) {
        const gt_block *block = &g->blocks[number];
        bool owns = block->kind == GT_BLOCK_PARAMETERS || block->kind == GT_BLOCK_NAMES;
        for (int32_t entry = 0; owns && entry < block->count; entry++) {
            gt_node node = gt_block_node(g, block, entry);
            if (node != GT_NO_NODE && places[node] > 0)
                hash = gt_mix(gt_mix(hash, (uint64_t)number), (uint64_t)places[node]);
        }
    }
    return hash;
}

/* A chain of adds is hashed as a polynomial in its terms, and a product as a linear form, so that a dot's two
 * lists give the hash of its expansion. */
static uint64_t hash_formula(const gt_graph *g, gt_node node, const uint64_t *hashes) {
    const uint64_t earlier = 0x9e3779b97f4a7c15U, second = 0xd1342543de82ef95U;
    gt_op op = gt_op_of(g, node);
    uint64_t hash = op == GT_OP_ADD || op == GT_OP_MULTIPLY || op == GT_OP_DOT || op == GT_OP_LIST ? 0 : op;
    for (int which = 0; which < gt_arity_of(g, node); which++) {
        gt_node operand = gt_operand(g, node, which);
        bool is_linear =
            op == GT_OP_DOT || (op == GT_OP_ADD && (which == 0 || gt_op_of(g, operand) == GT_OP_MULTIPLY));
        uint64_t part = is_linear ? hashes[operand] : gt_mix(0, hashes[operand]);
        if (op == GT_OP_ADD || op == GT_OP_LIST)
            hash = hash * earlier + part;
        else if (op == GT_OP_MULTIPLY || op == GT_OP_DOT)
            hash += which ? part * second : part;
        else
            hash = gt_mix(hash, part);
    }
    return hash;
}

static gt_status sign(gt_arena *arena, void *context, gt_error *err) {
    signing *job = context;
    GT_TRY(gt_without_repeats(&job->graph, &job->unrolled, err));
    const gt_graph *g = job->graph;
    int32_t root_count = g->outputs.count + job->other_count;
    gt_node *roots = GT_TAKE(arena, gt_node, root_count);
    for (int32_t i = 0; i < root_count; i++)
        roots[i] = i < g->outputs.count ? g->outputs.at[i]
                                        : gt_unrolled_node(g, job->stored, job->others[i - g->outputs.count]);

    /* A leaf's place among those of a depth-first order, from 1, stands in for its id. */
    gt_order order = gt_order_from(arena, g, roots, root_count);
    int32_t *places = GT_TAKE(arena, int32_t, g->count), leaves = 0;
    uint64_t *hashes = GT_TAKE(arena, uint64_t, g->count), *hash = &job->signature.wiring;
    for (const gt_node *node = order.nodes; node < order.nodes + order.count; node++) {
        gt_op op = gt_op_of(g, *node);
        places[*node] = gt_arity_of(g, *node) == 0 ? ++leaves : 0;
        bool has_column = op == GT_OP_INPUT || op == GT_OP_TARGET;
        hashes[*node] = places[*node]
                            ? gt_mix(op, (uint64_t)(has_column ? gt_leaf_number(g, *node) : places[*node]))
                            : hash_formula(g, *node, hashes);
        if (op == GT_OP_CONST)
            sign_value(job, gt_leaf_number(g, *node), places[*node]);
    }
    for (int32_t i = 0; i < root_count; i++)
        *hash = gt_mix(*hash, hashes[roots[i]]);
    *hash = hash_owners(g, places, *hash);
    return GT_OK;
}

gt_status gt_graph_signature(const gt_graph *g, const gt_node *others, int32_t count, gt_signature *out,
                             int32_t *slots, gt_error *err) {
    signing job = {g, g, .others = others, .other_count = count};
    job.slots = slots;
    gt_status status = gt_with_arena(sign, &job, err);
    gt_graph_free(&job.unrolled);
    *out = job.signature;
    return status;
}

uint64_t gt_hash_untrained(const gt_graph *g) {
    uint64_t hash = 0;
    for (int32_t slot = 0; slot < g->slot_count; slot++)
        if (g->roles[slot] != GT_TRAINABLE)
            hash = hash_value(g, slot, gt_mix(hash, (uint64_t)slot));
    return hash;
}

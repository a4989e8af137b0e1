/* The nodes are the coefficients of a polynomial, each at the power of its id. A coefficient is linear in the
 * node's operands, so the multiplies and adds of a dot have a closed form. */
#include "graph/fingerprint.h"

#include "base/random.h"
#include "graph/block.h"
#include "graph/dots.h"
#include "graph/unroll.h"

static const uint64_t BASE = 0x9e3779b97f4a7c15U;
static const uint64_t OF_OPERAND[3] = {0xd1342543de82ef95U, 0xbf58476d1ce4e5b9U, 0x94d049bb133111ebU};

/* Sums over the members k of a list: of BASE^k times the member's id, and of BASE^k without the last and with
 * it. */
typedef struct {
    uint64_t ids, all_but_last, all;
} list_sums;

typedef struct {
    const gt_graph *graph;
    list_sums *lists;
    uint64_t hash;
} hashing;

static uint64_t power(gt_id exponent) {
    uint64_t result = 1;
    for (uint64_t square = BASE; exponent > 0; exponent /= 2, square *= square)
        result *= exponent % 2 ? square : 1;
    return result;
}

static list_sums sum_list(const gt_graph *g, const gt_node_list *list) {
    list_sums sums = {0};
    uint64_t factor = 1;
    for (int32_t k = 0; k < list->count; k++, factor *= BASE)
        sums = (list_sums){sums.ids + factor * (uint64_t)gt_id_of(g, gt_list_member(g, list, k)), sums.all,
                           sums.all + factor};
    return sums;
}

/* An add counts its operands from itself, which makes all those of a chain but the first alike. */
static uint64_t coefficient_of(const gt_graph *g, gt_node node, gt_id id) {
    gt_op op = gt_op_of(g, node);
    uint64_t coefficient = gt_mix(0, op);
    for (int which = 0; which < 3 && which < gt_op_arity[op]; which++)
        coefficient += OF_OPERAND[which] *
                       (uint64_t)(gt_id_of(g, gt_operand(g, node, which)) - (op == GT_OP_ADD ? id : 0));
    gt_id number = gt_op_arity[op] > 0 || op == GT_OP_TRAINING ? 0
                   : op == GT_OP_REMOVED                       ? gt_id_of(g, gt_resolve(g, node))
                                                               : gt_leaf_number(g, node);
    return coefficient + OF_OPERAND[0] * (uint64_t)number;
}

static uint64_t hash_dot(const hashing *job, gt_node dot) {
    const gt_graph *g = job->graph;
    list_sums a = job->lists[gt_leaf_number(g, gt_operand(g, dot, 0))],
              b = job->lists[gt_leaf_number(g, gt_operand(g, dot, 1))];
    gt_id product = gt_id_of_scalar(g, (gt_scalar){dot, 0, 1, false}),
          add = gt_id_of(g, dot) - gt_dot_length(g, dot) + 2;
    uint64_t distance = (uint64_t)(product + 1 - add); /* from each add to its product */
    uint64_t products = a.all * gt_mix(0, GT_OP_MULTIPLY) + OF_OPERAND[0] * a.ids + OF_OPERAND[1] * b.ids;
    uint64_t adds = a.all_but_last * (gt_mix(0, GT_OP_ADD) - OF_OPERAND[0] + OF_OPERAND[1] * distance) +
                    OF_OPERAND[0] * distance;
    return power(product) * products + power(add) * adds;
}

static uint64_t hash_nodes(const hashing *job) {
    const gt_graph *g = job->graph;
    uint64_t hash = 0, factor = 1;
    gt_id id = 0;
    for (gt_node node = 0; node < g->count; node++, id++, factor *= BASE)
        if (gt_op_of(g, node) == GT_OP_DOT) {
            hash += hash_dot(job, node);
            id = gt_id_of(g, node);
            factor = power(id);
        } else if (gt_op_of(g, node) != GT_OP_LIST) {
            hash += factor * coefficient_of(g, node, id);
        }
    return hash;
}

static gt_status fingerprint(gt_arena *arena, void *context, gt_error *err) {
    (void)err;
    hashing *job = context;
    const gt_graph *g = job->graph;
    job->lists = GT_TAKE(arena, list_sums, g->lists.count);
    for (int32_t i = 0; i < g->lists.count; i++)
        job->lists[i] = sum_list(g, &g->lists.at[i]);
    uint64_t hash = gt_hash_bytes(hash_nodes(job), g->roles, (size_t)g->slot_count);
    hash = gt_hash_ids(g, hash, g->outputs.at, g->outputs.count);
    for (const gt_block *block = g->blocks; block < g->blocks + g->block_count; block++) {
        hash = gt_mix(gt_mix(hash, block->kind), (uint64_t)block->size);
        for (int32_t entry = 0; entry < block->count; entry++)
            hash = gt_mix(hash + (uint64_t)gt_block_position(block, entry),
                          (uint64_t)gt_id_of(g, gt_block_id(block, entry)));
    }
    job->hash = hash;
    return GT_OK;
}

gt_status gt_graph_fingerprint(const gt_graph *g, uint64_t *out, gt_error *err) {
    hashing job = {.graph = g};
    gt_graph unrolled = {0};
    gt_status status = gt_without_repeats(&job.graph, &unrolled, err);
    if (status == GT_OK)
        status = gt_with_arena(fingerprint, &job, err);
    gt_graph_free(&unrolled);
    *out = job.hash;
    return status;
}

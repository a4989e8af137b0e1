/* Between the numbers of stored nodes and the ids that scripts see. */
#include "base/random.h"
#include "graph/dots.h"

/* The last run that starts at or before the node, and at or before the id; NULL without one. */
static const gt_dot_run *find_run(const gt_graph *g, gt_node node, gt_id id) {
    const gt_dot_run *runs = g->runs.at;
    int32_t low = 0, high = g->runs.count;
    for (int64_t back = 1; low < high; back = 8 * back + 1) { /* most lookups are of new nodes */
        int32_t tried = (int32_t)GT_MAX(high - back, low + (high - low) / 2);
        if (runs[tried].node <= node && runs[tried].id <= id)
            low = tried + 1;
        else
            high = tried;
        back = GT_MIN(back, high);
    }
    return low > 0 ? &runs[low - 1] : NULL;
}

static gt_id first_add_of(const gt_dot_run *run, int32_t unit) {
    return run->id + (gt_id)run->units * run->length + (gt_id)unit * gt_adds_of_unit(run);
}

static int32_t unit_at(const gt_dot_run *run, gt_node node) {
    return (node - gt_dot_of_run(run, 0)) / (1 + run->has_bias);
}

gt_id gt_id_of(const gt_graph *g, gt_node node) {
    const gt_dot_run *run = find_run(g, node, INT64_MAX);
    if (!run || node < gt_dot_of_run(run, 0))
        return run ? run->id : node;
    if (node >= gt_end_of_run(run))
        return first_add_of(run, run->units) + (node - gt_end_of_run(run));
    int32_t unit = unit_at(run, node);
    return first_add_of(run, unit) + run->length - 2 + (node - gt_dot_of_run(run, unit));
}

int32_t gt_count_plain_from(const gt_graph *g, gt_node node) {
    const gt_dot_run *run = find_run(g, node, INT64_MAX);
    int32_t next = run ? (int32_t)(run - g->runs.at) + 1 : 0;
    return run && node < gt_end_of_run(run)
               ? 0
               : (next < g->runs.count ? g->runs.at[next].node : g->count) - node;
}

uint64_t gt_hash_ids(const gt_graph *g, uint64_t hash, const gt_node *nodes, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        hash = gt_mix(hash, (uint64_t)gt_id_of(g, nodes[i]));
    return hash;
}

gt_scalar gt_stored_scalar_of(const gt_graph *g, gt_id id) {
    const gt_dot_run *run = find_run(g, INT32_MAX, id);
    if (!run || id >= first_add_of(run, run->units)) {
        gt_id node = run ? gt_end_of_run(run) + id - first_add_of(run, run->units) : id;
        return (gt_scalar){.node = (gt_node)GT_MIN(node, INT32_MAX)};
    }
    if (id < first_add_of(run, 0)) {
        int32_t term = (int32_t)((id - run->id) % run->length);
        return (gt_scalar){gt_dot_of_run(run, (int32_t)((id - run->id) / run->length)), term, term + 1,
                           false};
    }
    int32_t unit = (int32_t)((id - first_add_of(run, 0)) / gt_adds_of_unit(run));
    int32_t terms = (int32_t)(id - first_add_of(run, unit)) + 2;
    gt_node dot = gt_dot_of_run(run, unit);
    return terms < run->length ? (gt_scalar){dot, 0, terms, false}
                               : (gt_scalar){.node = dot + terms - run->length};
}

gt_id gt_id_of_scalar(const gt_graph *g, gt_scalar scalar) {
    if (!gt_is_in_dot(scalar))
        return gt_id_of(g, scalar.node);
    const gt_dot_run *run = find_run(g, scalar.node, INT64_MAX);
    int32_t unit = unit_at(run, scalar.node);
    return scalar.end - scalar.first == 1 ? run->id + (gt_id)unit * run->length + scalar.first
                                          : first_add_of(run, unit) + scalar.end - 2;
}

gt_node gt_nodes_before(const gt_graph *g, gt_id id) {
    const gt_dot_run *run = find_run(g, INT32_MAX, id);
    return run && run->id == id ? run->node : gt_stored_scalar_of(g, id).node;
}

gt_op gt_op_of_scalar(const gt_graph *g, gt_scalar scalar) {
    gt_op op = gt_op_of(g, scalar.node);
    return op != GT_OP_DOT ? op : scalar.end - scalar.first == 1 ? GT_OP_MULTIPLY : GT_OP_ADD;
}

gt_scalar gt_operand_of_scalar(const gt_graph *g, gt_scalar scalar, int which) {
    if (gt_op_of(g, scalar.node) != GT_OP_DOT)
        return (gt_scalar){.node = gt_operand(g, scalar.node, which)};
    if (scalar.end - scalar.first == 1)
        return (gt_scalar){.node = gt_dot_factor(g, scalar.node, scalar.first, which)};
    int32_t last = (gt_is_in_dot(scalar) ? scalar.end : gt_dot_length(g, scalar.node)) - 1;
    return which == 0 ? (gt_scalar){scalar.node, 0, last, false}
                      : (gt_scalar){scalar.node, last, last + 1, false};
}

/* The gradient of one node after a backward. A batch-invariant node inside a long sum or max has no memory
 * in a plan; its gradient follows from that of its one reader, and is worked out here on demand. */
#include <stdlib.h>

#include "compile/canonicalize/open_dots.h"
#include "graph/reference.h"
#include "graph/unroll.h"
#include "runtime/infer.h"

typedef struct {
    gt_model *model;
    gt_graph unrolled, opened; /* in the second, no dot hides a batch-invariant node */
} watching;

static gt_status watch_all(gt_arena *arena, void *context, gt_error *err) {
    watching *job = context;
    gt_model *model = job->model;
    GT_TRY(gt_model_pull(model, err));
    const gt_graph *g = &model->graph;
    GT_TRY(gt_without_repeats(&g, &job->unrolled, err));
    GT_TRY(gt_open_dots(arena, g, &job->opened, err));
    g = job->opened.count > 0 ? &job->opened : g;
    gt_order all = gt_order_all(arena, g);
    const bool *varying = gt_varying(arena, g, &all);
    gt_ints invariant = {0};
    for (int32_t position = 0; position < all.count; position++)
        if (!varying[gt_order_at(&all, position)] && gt_op_of(g, gt_order_at(&all, position)) != GT_OP_LIST)
            GT_PUSH(arena, invariant, gt_order_at(&all, position));
    double *value = GT_TAKE(arena, double, g->count), *grad = GT_TAKE(arena, double, g->count);
    gt_reference_forward(g, &(gt_order){invariant.at, invariant.count, GT_NO_NODE},
                         &(gt_row){.slots = g->values, .training = true}, value);

    int32_t *known = gt_arena_filled(arena, (size_t)g->count, -1);
    for (int32_t i = 0; i < model->watched_count; i++) {
        gt_scalar watched = gt_scalar_of(g, model->watched[i].id);
        if (!gt_is_hidden(watched) && watched.node < g->count)
            known[watched.node] = i;
    }
    for (int32_t i = invariant.count - 1; i >= 0; i--) {
        gt_node node = invariant.at[i];
        if (known[node] >= 0)
            grad[node] = model->watched[known[node]].gradient;
        gt_reference_backward(g, &(gt_order){&node, 1, GT_NO_NODE}, value, NULL, grad);
    }

    GT_TRY(gt_resize(&model->watched, (size_t)invariant.count, sizeof *model->watched, err));
    model->watched_count = 0;
    for (gt_node node = 0; node < g->count; node++)
        if (!varying[node] && gt_op_of(g, node) != GT_OP_LIST)
            model->watched[model->watched_count++] =
                (gt_node_gradient){gt_id_of(g, node), gt_rounded_to(g->dtype, grad[node])};
    model->watches_all = true;
    return GT_OK;
}

static int compare_nodes(const void *a, const void *b) {
    gt_id left = ((const gt_node_gradient *)a)->id, right = ((const gt_node_gradient *)b)->id;
    return (left > right) - (left < right);
}

gt_status gt_model_gradient(gt_model *model, gt_id id, double *gradient, gt_error *err) {
    const gt_graph *g = &model->graph;
    gt_node node = gt_scalar_of(g, id).node;
    if (!model->gradients)
        return GT_FAIL(err, GT_EINVAL, "there are no gradients yet; call g:backward first");
    if (gt_op_of(g, node) == GT_OP_CONST) {
        *gradient =
            gt_leaf_number(g, node) < model->gradient_count ? model->gradients[gt_leaf_number(g, node)] : 0;
        return GT_OK;
    }
    if (model->watched_revision != g->revision)
        return GT_FAIL(err, GT_EINVAL, "the graph was edited after the last g:backward");
    watching job = {.model = model};
    gt_status status = model->watches_all ? GT_OK : gt_with_arena(watch_all, &job, err);
    gt_graph_free(&job.unrolled);
    gt_graph_free(&job.opened);
    GT_TRY(status);
    const gt_node_gradient *found = bsearch(&(gt_node_gradient){.id = id}, model->watched,
                                            (size_t)model->watched_count, sizeof *found, compare_nodes);
    *gradient = found ? found->gradient : 0;
    double value;
    return found ? GT_OK : gt_invariant_value(g, id, &value, err); /* which explains a node that varies */
}

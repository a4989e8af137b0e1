/* The gradients of absent edges, from a copy of the graph that has them. */
#include "graph/walk.h"
#include "runtime/growth/gradients.h"
#include "runtime/infer.h"

enum { CONNECTIONS_A_TRIAL = 1 << 18 };

bool *gt_find_under_derivatives(gt_arena *arena, const gt_graph *g, const gt_term *terms, int32_t count) {
    bool *live = GT_TAKE(arena, bool, g->count), *under = GT_TAKE(arena, bool, g->count);
    for (const gt_term *term = terms; term < terms + count; term++) {
        for (int32_t i = 0; term->loss->kind != GT_LOSS_NODE && i < term->view.output_count; i++)
            live[term->view.outputs[i]] = true;
        if (term->loss->kind == GT_LOSS_NODE)
            live[term->loss->node] = true;
    }
    const gt_node *of = gt_differentiated(arena, g);
    gt_order order = gt_order_with_derivatives(arena, g, of);
    for (int32_t place = order.count - 1; place >= 0; place--) {
        gt_node node = gt_order_at(&order, place);
        for (int which = 0; live[node] && which < gt_arity_of(g, node); which++) {
            live[gt_operand(g, node, which)] = true;
            under[gt_operand(g, node, which)] |= under[node];
        }
        if (live[node] && of[node] != GT_NO_NODE)
            live[of[node]] = under[of[node]] = true;
    }
    return under;
}

typedef struct {
    const gt_probe_request *request;
    gt_strongest *strongest;
    GT_LIST(gt_edge) edges;
    GT_LIST(gt_new_weight) weights;
    GT_LIST(gt_connection) connections;
} trial;

static gt_status run_trial(trial *t, gt_error *err) {
    const gt_probe_request *r = t->request;
    gt_model copy = {.settings = r->settings};
    double loss = 0;
    gt_status status = gt_graph_copy(r->graph, &copy.graph, err);
    if (status == GT_OK)
        status = gt_connect(
            &copy.graph, &(gt_connections){t->weights.at, t->weights.count, t->connections.at, false}, err);
    if (status == GT_OK)
        status = gt_model_backward(&copy, r->data, r->term.loss, r->key, &loss, err);
    if (status == GT_OK)
        status = gt_check_batch_loss(loss, err);
    for (int32_t i = 0; status == GT_OK && i < t->edges.count; i++)
        gt_offer_tile(t->strongest, t->edges.at[i], GT_FLOAT64,
                      &copy.gradients[gt_leaf_number(&copy.graph, t->weights.at[i].node)], 1, 1);
    gt_model_free(&copy);
    t->edges.count = t->weights.count = t->connections.count = 0;
    return status;
}

gt_status gt_offer_trials(gt_arena *arena, const gt_probe_request *request, gt_strongest *strongest,
                          gt_error *err) {
    const gt_layer *layer = &strongest->choice->layer;
    int64_t places = gt_count_all_places(request->graph, layer);
    trial t = {.request = request, .strongest = strongest};
    for (gt_edge edge = {0}; edge.source < layer->inputs; edge.source++)
        for (edge.unit = 0; edge.unit < layer->units; edge.unit++) {
            if (!gt_is_vacant(&strongest->vacancies, edge))
                continue;
            GT_RESERVE(arena, t.connections, places);
            int32_t count =
                gt_list_connections(request->graph, layer, edge, t.connections.at + t.connections.count);
            t.connections.count += count;
            GT_PUSH(arena, t.edges, edge);
            GT_PUSH(arena, t.weights, (gt_new_weight){0, GT_TRAINABLE, GT_NO_BLOCK, 0, count, GT_NO_NODE});
            if (t.connections.count >= CONNECTIONS_A_TRIAL)
                GT_TRY(run_trial(&t, err));
        }
    return t.edges.count > 0 ? run_trial(&t, err) : GT_OK;
}

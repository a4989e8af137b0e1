/* The graph that the program of dynamic layers is planned from. */
#include "base/sort.h"
#include "graph/dots.h"
#include "graph/walk.h"
#include "layer/dynamic.h"

typedef struct {
    const gt_dynamic *dynamic;
    gt_graph *copy;
    bool has_cycle;
} standing_in;

/* In the order of their nodes, which moves leave as it is. It is as long as the list of sources, or longer.
 */
static gt_node add_weights(gt_arena *arena, gt_builder *builder, const gt_dynamic_layer *layer) {
    int32_t count = GT_MAX(layer->count, layer->inputs);
    gt_node *weights = GT_TAKE(arena, gt_node, count);
    for (int32_t i = 0; i < layer->count; i++)
        weights[i] = layer->links[i].weight;
    gt_sort_by(arena, weights, weights, layer->count);
    for (int32_t i = layer->count; i < count; i++)
        weights[i] = weights[0];
    return gt_append_list(builder, (gt_sequence){weights, .count = count});
}

static gt_status add_stand_ins(gt_arena *arena, void *context, gt_error *err) {
    standing_in *job = context;
    const gt_dynamic *d = job->dynamic;
    gt_builder builder = gt_build(job->copy, err);
    for (const gt_dynamic_layer *layer = d->layers; layer < d->layers + d->count; layer++) {
        gt_node lists[3] = {
            gt_append_list(&builder, (gt_sequence){layer->source_nodes, .count = layer->inputs})};
        lists[1] = add_weights(arena, &builder, layer);
        for (const gt_link *link = layer->links; link < layer->links + layer->count; link++) {
            gt_remove_node(job->copy, link->product);
            gt_remove_node(job->copy, link->add);
        }
        for (int32_t unit = 0; unit < layer->units; unit++) {
            gt_node node = layer->unit_nodes[unit], bias = layer->biases[unit];
            if (bias == d->zero)
                gt_overwrite(&builder, node, GT_OP_DOT, lists);
            else
                gt_overwrite(&builder, node, GT_OP_ADD,
                             (gt_node[]){gt_add_op(&builder, GT_OP_DOT, lists), bias, 0});
        }
    }
    GT_TRY(builder.status);
    job->copy->unordered = true;
    job->has_cycle = gt_order_all(arena, job->copy).cycle != GT_NO_NODE;
    return GT_OK;
}

gt_status gt_copy_with_stand_ins(const gt_graph *g, const gt_dynamic *d, gt_graph *copy, gt_error *err) {
    GT_TRY(gt_graph_copy(g, copy, err));
    standing_in job = {d, copy, false};
    gt_status status = gt_with_arena(add_stand_ins, &job, err);
    if (status != GT_OK || job.has_cycle)
        gt_graph_free(copy);
    return status;
}

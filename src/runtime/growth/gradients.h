/* gradients.h: the ways to offer every absent edge of a layer with its gradient. */
#ifndef GT_GROWTH_GRADIENTS_H
#define GT_GROWTH_GRADIENTS_H
#include "runtime/growth/probe.h"
#include "runtime/growth/rounds.h"
#include "runtime/growth/strongest.h"

/* Multiplies the sources by the units' gradients, a tile at a time. There is a probe for each term. */
void gt_offer_products(gt_arena *arena, const gt_graph *g, const gt_probe *probes, int32_t count,
                       gt_strongest *strongest);

/* A new weight also enters the formulas of derivatives, which those products miss. So for a layer under a
 * derivative, a copy of the graph grows some edges at a time and takes their gradients as any others. */
bool *gt_find_under_derivatives(gt_arena *arena, const gt_graph *g, const gt_term *terms, int32_t count);
gt_status gt_offer_trials(gt_arena *arena, const gt_probe_request *request, gt_strongest *strongest,
                          gt_error *err);

/* Starts the training program on the round's batch, up to its update. That leaves the activations in the
 * model's `values`. */
gt_status gt_start_factors(gt_model *model, gt_compiled *compiled, const gt_training *training,
                           const gt_round *round, gt_error *err);
/* Fails if the loss is not finite. */
gt_status gt_await_factors(const gt_model *model, gt_error *err);

/* Where a program has left a dynamic layer's sources and the gradients of its units. */
typedef struct {
    const gt_buffer *values; /* the activations */
    gt_dtype dtype;
    int32_t rows;
    const int32_t *sources, *gradients; /* offsets */
    gt_device *host;
} gt_factors;

gt_status gt_offer_factors(gt_arena *arena, const gt_factors *factors, gt_strongest *strongest,
                           gt_error *err);
#endif

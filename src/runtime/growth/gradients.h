/* gradients.h: the ways to offer every absent edge of a layer with its gradient. */
#ifndef GT_GROWTH_GRADIENTS_H
#define GT_GROWTH_GRADIENTS_H
#include "runtime/growth/probe.h"
#include "runtime/growth/strongest.h"

/* Multiplies the sources by the units' gradients, a tile at a time. There is a probe for each term. */
void gt_offer_products(gt_arena *arena, const gt_graph *g, const gt_probe *probes, int32_t count,
                       gt_strongest *strongest);

/* A new weight also enters the formulas of derivatives, which those products miss. So for a layer under a
 * derivative, a copy of the graph grows some edges at a time and takes their gradients as any others. */
bool *gt_find_under_derivatives(gt_arena *arena, const gt_graph *g, const gt_term *terms, int32_t count);
gt_status gt_offer_trials(gt_arena *arena, const gt_probe_request *request, gt_strongest *strongest,
                          gt_error *err);

/* Where a program has left a dynamic layer's sources and the gradients of its units. */
typedef struct {
    const gt_buffer *values; /* the activations */
    gt_dtype dtype;
    int32_t rows;
    const int32_t *sources, *gradients; /* offsets */
    gt_device *host;
} gt_factors;

gt_status gt_offer_from_host(gt_arena *arena, const gt_factors *factors, gt_strongest *strongest,
                             gt_error *err);
/* Whether the device that has the values can do the same. */
bool gt_suits_device(const gt_factors *factors, const gt_strongest *strongest);
gt_status gt_offer_from_device(gt_arena *arena, const gt_factors *factors, gt_edge_scratch *scratch,
                               gt_strongest *strongest, gt_error *err);
#endif

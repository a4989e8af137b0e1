/* The gradients of all of a layer's edges, as a product over the rows of every place of every call. */
#include "backend/cpu/cpu.h"
#include "runtime/growth/gradients.h"

enum { TILE = 512, DEPTH = 512 };

typedef struct {
    const gt_graph *graph;
    const gt_layer *layer;
    gt_device *host;
    gt_edge first;
    int32_t height, width;
    int64_t all_terms, terms_left;
    int32_t depth, filled;    /* of the panels */
    void *sources, *units;    /* height x depth, and depth x width */
    void *product, *total;    /* height x width */
    int32_t columns[2][TILE]; /* of the present place's sources and units, or -1 */
} tile;

static void add_product(const tile *t) {
    int32_t count = t->height * t->width;
    if (t->graph->dtype == GT_FLOAT64)
        for (int32_t i = 0; i < count; i++)
            ((double *)t->total)[i] += ((const double *)t->product)[i];
    else
        for (int32_t i = 0; i < count; i++)
            ((float *)t->total)[i] += ((const float *)t->product)[i];
}

static void multiply_panels(tile *t) {
    bool is_first = t->terms_left == t->all_terms;
    gt_cpu_matmul(t->host, t->graph->dtype, is_first ? t->total : t->product, t->sources, t->units, t->height,
                  t->depth, t->width);
    if (!is_first)
        add_product(t);
    t->terms_left -= t->depth;
    t->depth = (int32_t)GT_MIN(t->terms_left, DEPTH);
    t->filled = 0;
}

/* A source that is not finite would spoil the sums of the rows that have a gradient. */
static void add_row(tile *t, const void *row) {
    gt_dtype dtype = t->graph->dtype;
    for (int32_t i = 0; i < t->height; i++) {
        double value = t->columns[0][i] < 0 ? 0 : gt_element_at(dtype, row, t->columns[0][i]);
        gt_set_element(dtype, t->sources, i * t->depth + t->filled, value - value == 0 ? value : 0);
    }
    for (int32_t j = 0; j < t->width; j++)
        gt_set_element(dtype, t->units, t->filled * t->width + j,
                       t->columns[1][j] < 0 ? 0 : gt_element_at(dtype, row, t->columns[1][j]));
    if (++t->filled == t->depth)
        multiply_panels(t);
}

static int32_t column_of(gt_node node, const int32_t *columns) {
    return node == GT_NO_NODE ? -1 : columns[node];
}

static void add_call(tile *t, const gt_probe *probe, gt_call call) {
    const gt_graph *g = t->graph;
    for (int32_t place = 0, places = gt_count_places(g, t->layer, call); place < places; place++) {
        for (int32_t i = 0; i < t->height; i++)
            t->columns[0][i] = column_of(gt_node_at(g, call.sources, places, t->first.source + i, place),
                                         probe->value_columns);
        for (int32_t j = 0; j < t->width; j++)
            t->columns[1][j] = column_of(gt_node_at(g, call.units, places, t->first.unit + j, place),
                                         probe->gradient_columns);
        for (int64_t row = 0; row < probe->rows.shape.size[0]; row++)
            add_row(t, gt_element_address(g->dtype, gt_tensor_data(&probe->rows),
                                          row * probe->rows.shape.size[1]));
    }
}

static void compute_tile(tile *t, const gt_probe *probes, int32_t count) {
    t->terms_left = t->all_terms;
    t->depth = (int32_t)GT_MIN(t->terms_left, DEPTH);
    for (const gt_probe *probe = probes; probe < probes + count; probe++)
        for (const gt_call *call = t->layer->calls; call < t->layer->calls + t->layer->call_count; call++)
            if (t->graph->blocks[call->units].count > 0)
                add_call(t, probe, *call);
}

void gt_offer_products(gt_arena *arena, const gt_graph *g, const gt_probe *probes, int32_t count,
                       gt_strongest *strongest) {
    const gt_layer *layer = &strongest->choice->layer;
    size_t height = (size_t)GT_MIN(layer->inputs, TILE), width = (size_t)GT_MIN(layer->units, TILE),
           bytes = gt_element_bytes(g->dtype);
    tile t = {.graph = g,
              .layer = layer,
              .host = probes->rows.buffer.device,
              .all_terms = count * probes->rows.shape.size[0] * gt_count_all_places(g, layer),
              .sources = gt_arena_take(arena, height * DEPTH, bytes),
              .units = gt_arena_take(arena, DEPTH * width, bytes),
              .product = gt_arena_take(arena, height * width, bytes),
              .total = gt_arena_take(arena, height * width, bytes)};
    for (t.first.source = 0; t.first.source < layer->inputs; t.first.source += TILE)
        for (t.first.unit = 0; t.first.unit < layer->units; t.first.unit += TILE) {
            t.height = GT_MIN(layer->inputs - t.first.source, TILE);
            t.width = GT_MIN(layer->units - t.first.unit, TILE);
            compute_tile(&t, probes, count);
            gt_offer_tile(strongest, t.first, g->dtype, t.total, t.height, t.width);
        }
}

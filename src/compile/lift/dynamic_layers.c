/* Writes one task for each dynamic layer, over all its sources and units. Nothing about it depends on where
 * the edges lie, but for the order of the slots in a matrix. */
#include "compile/lift/contraction.h"

void gt_mark_dynamic_units(gt_lifter *l) {
    const gt_dynamic *d = l->request->dynamic;
    for (int32_t i = 0; d && i < d->count; i++)
        for (int32_t unit = 0; unit < d->layers[i].units; unit++)
            l->marks[d->layers[i].unit_nodes[unit]] |= GT_MARK_READ_TWICE;
}

typedef struct {
    const gt_dynamic_layer *layer;
    int32_t in, out;
    int32_t *biases; /* by unit */
    bool has_biases, may_pad;
} product;

static gt_task as_matrix(gt_lifter *l, const product *p) {
    const gt_dynamic_layer *layer = p->layer;
    int32_t pitch = gt_pitch_for(l, layer->units, layer->inputs),
            *matrix = gt_arena_filled(l->arena, (size_t)layer->inputs * (size_t)pitch, GT_NONE);
    for (const gt_link *link = layer->links; link < layer->links + layer->count; link++)
        matrix[link->edge.source * pitch + link->edge.unit] = link->slot;
    gt_gemm gemm = {p->out, p->in, layer->units, layer->inputs, 1, .source_stride = pitch, .unit_stride = 1};
    gemm.weights = gt_pack_offsets(l, matrix, layer->inputs * pitch);
    gemm.bias = p->has_biases ? gt_pack_offsets(l, p->biases, layer->units) : GT_NONE;
    gt_arena_drop(l->arena, matrix);
    l->writer.program->has_padding = true;
    l->writer.program->most_positions = GT_MAX(l->writer.program->most_positions, 1);
    return (gt_task){GT_TASK_GEMM, .is_padded = true, .gemm = gemm};
}

/* Until it gets its tables, its first unit reads all the sources, by one of the weights. */
static gt_task as_sparse_sum(gt_lifter *l, const product *p) {
    const gt_dynamic_layer *layer = p->layer;
    int32_t *starts = gt_arena_filled(l->arena, (size_t)layer->units + 1, layer->inputs);
    starts[0] = 0;
    gt_spmm spmm = {layer->units, gt_consecutive(p->out), .source = gt_consecutive(p->in),
                    .factor = {layer->links->slot, 0, GT_NONE}, .invariant_factors = true};
    spmm.start = (gt_index){.table = gt_write_table(&l->writer, starts, layer->units + 1)};
    spmm.bias = gt_write_index(&l->writer, p->biases, layer->units);
    gt_arena_drop(l->arena, starts);
    return (gt_task){GT_TASK_SPMM, .spmm = spmm};
}

static int32_t gather_sources(gt_lifter *l, const gt_item *unit) {
    const gt_term *term = l->terms.at + unit->first;
    while (term->source == GT_NONE)
        term++;
    const gt_node_list *list = gt_referred_list(l, term->source);
    int32_t *offsets = GT_TAKE(l->arena, int32_t, list->count);
    for (int32_t k = 0; k < list->count; k++)
        offsets[k] = gt_list_member(l->graph, list, k);
    gt_find_offsets(l, offsets, list->count, false);
    int32_t first = gt_write_gather(&l->writer, false, offsets, list->count);
    gt_arena_drop(l->arena, offsets);
    return first;
}

static void write_layer(gt_lifter *l, const gt_dynamic_layer *layer, gt_item *const *items, int32_t count) {
    const gt_dynamic *d = l->request->dynamic;
    const int32_t *biases = gt_merge_biases(l, items, count);
    product p = {layer, gather_sources(l, items[0]), .may_pad = !l->request->is_exact};
    p.out = gt_reserve_values(&l->writer, false, layer->units);
    p.biases = gt_arena_filled(l->arena, (size_t)layer->units, GT_NONE);
    for (int32_t i = 0, unit = 0; i < count; i++) {
        gt_find_dynamic_unit(d, items[i]->node, &unit);
        gt_set_offset(l, items[i]->node, p.out + unit);
        p.biases[unit] = biases[i];
        p.has_biases |= biases[i] != GT_NONE;
        p.may_pad &= !items[i]->hidden && !items[i]->under_select;
    }
    double cells = (double)layer->units * layer->inputs;
    bool is_matrix = p.may_pad && cells <= INT32_MAX && gt_is_worth_zeros(l, layer->count, cells, 1, true);
    gt_task task = (is_matrix ? as_matrix : as_sparse_sum)(l, &p);
    task.dynamic_layer = (int)(layer - d->layers) + 1;
    gt_write_task(&l->writer, task);
    gt_plan_step step = {is_matrix ? GT_STEP_DENSE : GT_STEP_SPARSE,
                         2 * (int64_t)layer->count,
                         layer->count,
                         layer->units,
                         layer->inputs,
                         .positions = 1};
    GT_PUSH(l->arena, l->writer.program->steps, step);
}

/* NULL for a unit too, if its stand-in has become a part of something else. */
static const gt_dynamic_layer *layer_of(const gt_lifter *l, const gt_item *item) {
    int32_t unit;
    return item->hidden_terms > 0 ? gt_find_dynamic_unit(l->request->dynamic, item->node, &unit) : NULL;
}

/* Moves the layer's units to the front, and keeps the order of the others. Gives how many they are. */
static int32_t bring_forward(gt_lifter *l, const gt_dynamic_layer *layer, gt_item **items, int32_t count) {
    gt_item **own = GT_TAKE(l->arena, gt_item *, count), **others = items + count;
    int32_t found = 0;
    for (int32_t i = count - 1; i >= 0; i--)
        if (layer_of(l, items[i]) == layer)
            own[found++] = items[i];
        else
            *--others = items[i];
    memcpy(items, own, (size_t)found * sizeof *items);
    gt_arena_drop(l->arena, own);
    return found;
}

int32_t gt_write_dynamic_layers(gt_lifter *l, gt_item **items, int32_t count) {
    int32_t taken = 0;
    for (int32_t i = 0; l->request->dynamic && i < count; i = GT_MAX(i + 1, taken)) {
        const gt_dynamic_layer *layer = layer_of(l, items[i]);
        if (!layer)
            continue;
        int32_t found = bring_forward(l, layer, items + taken, count - taken);
        write_layer(l, layer, items + taken, found);
        l->dot_terms -= (int64_t)found * layer->inputs;
        taken += found;
    }
    return taken;
}

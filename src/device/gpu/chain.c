/* Decides whether a program runs as a chain (kernels/chain.cu), and places its values. */
#include "codegen/chain.h"

#include <string.h>

#include "device/gpu/scheduler.h"
#include "plan/spans.h"

enum {
    LEAST_ROWS = 4096,
    MOST_LINKS = 160,
    WIDEST_BAND = 128,
    LEAST_LANES = 8,        /* of a map in registers */
    MOST_GRADIENTS = 65536, /* that a block sums */
    MOST_HELD_TERMS = 2048
};

typedef struct {
    gt_scheduler *scheduler;
    gt_chain chain;
    int64_t bytes;
    int32_t end_gradient;
} builder;

static bool suits_bands(const gt_program *p, const gt_task *map) {
    for (int32_t i = 0; i < gt_operand_count(p, map); i++) {
        const gt_operand_places *operand = &p->operands.at[map->map.operands + i];
        if ((gt_leaf_op(p, map, i) == GT_OP_INPUT && !gt_is_run(operand->at)) ||
            (gt_delivers(p, map, i) && !gt_is_run(operand->destination.at)))
            return false;
    }
    return map->map.lanes >= LEAST_LANES && map->map.lanes <= WIDEST_BAND;
}

static bool add_link(builder *b, const gt_task *task) {
    const gt_program *p = b->scheduler->program;
    const gt_sum *sum = &task->sum;
    gt_link link = {task, .in_bands = task->kind == GT_TASK_PRODUCT || gt_adds_over_rows(task)};
    bool fits = task->kind != GT_TASK_NODES && task->kind != GT_TASK_NODES_ADJOINT;
    if (task->kind == GT_TASK_PRODUCT || task->kind == GT_TASK_OUTER)
        fits =
            task->product.positions == 1 && GT_MAX(task->product.units, task->product.sources) <= WIDEST_BAND;
    if (task->kind == GT_TASK_DOTS)
        fits = gt_has_single_entries(sum) && gt_index_is_none(sum->factor) && sum->count <= WIDEST_BAND &&
               (sum->count == 1 ? sum->source.table < 0 && sum->out.table < 0
                                : gt_is_run(sum->source) && gt_is_run(sum->out));
    if (task->kind == GT_TASK_SUM)
        fits = gt_at(p, sum->start, sum->count) <= MOST_HELD_TERMS;
    if (task->kind == GT_TASK_LOAD)
        link.in_bands = !task->load.labels && task->load.columns <= WIDEST_BAND;
    if (gt_is_map(task))
        link.in_bands = suits_bands(p, task);
    GT_PUSH(b->scheduler->arena, b->chain.links, link);
    return fits && b->chain.links.count <= MOST_LINKS;
}

static void add_band(builder *b, const gt_span *span, const gt_task *task) {
    gt_chain *chain = &b->chain;
    if (gt_find_band(chain, span->first, span->count) < 0)
        GT_PUSH(b->scheduler->arena, chain->bands, (gt_band){span->first, span->count, false, true, -1});
    if (span->writes && task->kind != GT_TASK_PRODUCT)
        chain->bands.at[gt_find_band(chain, span->first, span->count)].from_product = false;
}

static void find_bands(builder *b) {
    gt_scheduler *s = b->scheduler;
    gt_chain *chain = &b->chain;
    gt_spans spans = {0};
    for (const gt_link *link = chain->links.at; link < chain->links.at + chain->links.count;
         link++, spans.count = 0) {
        gt_add_spans(s->arena, s->program, link->task, &spans);
        for (const gt_span *span = spans.at; span < spans.at + spans.count; span++) {
            if (!span->uniform && link->in_bands)
                add_band(b, span, link->task);
            for (int32_t n = 0; !span->uniform && !link->in_bands && n < span->count; n++)
                if (gt_at(s->program, span->index, n) >= 0)
                    chain->held[gt_at(s->program, span->index, n)] = true;
            if (span->uniform && span->writes) {
                chain->first_gradient = GT_MIN(chain->first_gradient, span->first);
                b->end_gradient = GT_MAX(b->end_gradient, span->end);
            }
        }
    }
}

static void hold_shared_bands(builder *b) {
    gt_chain *chain = &b->chain;
    gt_band *end = chain->bands.at + chain->bands.count;
    for (gt_band *band = chain->bands.at; band < end; band++) {
        band->held = memchr(chain->held + band->first, true, (size_t)band->count) != NULL;
        for (const gt_band *other = chain->bands.at; other < end; other++)
            band->held |= other != band && other->first < band->first + band->count &&
                          band->first < other->first + other->count;
        band->from_product &= !band->held;
        if (band->held)
            memset(chain->held + band->first, true, (size_t)band->count);
    }
    for (int32_t slot = 0; slot < b->scheduler->program->slot_count; slot++)
        chain->held_count += chain->held[slot];
}

static int32_t take(builder *b, int64_t bytes) {
    b->bytes += (bytes + 15) / 16 * 16;
    return (int32_t)(b->bytes - (bytes + 15) / 16 * 16);
}

static int32_t take_lines(builder *b, int32_t lines, int32_t length) {
    return take(b, (int64_t)gt_pieces(lines, 16) * 16 * GT_BAND_PITCH(length) * 2);
}

/* A product and its adjoint read one matrix, across and down. */
static bool share_weights(const gt_product *p, const gt_product *q) {
    bool turned = gt_weights_run_by_source(p) != gt_weights_run_by_source(q);
    return p->weights == q->weights && p->units == (turned ? q->sources : q->units) &&
           p->sources == (turned ? q->units : q->sources) &&
           p->unit_stride == (turned ? q->source_stride : q->unit_stride) &&
           p->source_stride == (turned ? q->unit_stride : q->source_stride);
}

static void place_weights(builder *b, gt_link *link) {
    const gt_product *p = &link->task->product;
    const gt_link *first = b->chain.links.at;
    while (first->task->kind != GT_TASK_PRODUCT || !share_weights(p, &first->task->product))
        first++;
    link->brings_weights = first == link;
    link->weights = first != link                 ? first->weights
                    : gt_weights_run_by_source(p) ? take_lines(b, p->units, p->sources)
                                                  : take_lines(b, p->sources, p->units);
    link->bias = p->bias < 0 ? -1 : take(b, (p->units + 7) / 8 * 8 * (int64_t)sizeof(float));
}

static void place_in_shared_memory(builder *b) {
    gt_chain *chain = &b->chain;
    int32_t widest_gradient = 0;
    take(b, (int64_t)chain->held_count * GT_CHAIN_ROWS * (int64_t)sizeof(float));
    for (gt_link *link = chain->links.at; link < chain->links.at + chain->links.count; link++) {
        const gt_task *task = link->task;
        if (task->kind == GT_TASK_PRODUCT)
            place_weights(b, link);
        if (gt_adds_over_rows(task))
            widest_gradient =
                GT_MAX(widest_gradient, task->kind == GT_TASK_DOTS ? task->sum.count : task->product.units);
        if (task->kind != GT_TASK_OUTER)
            continue;
        gt_band *in = &chain->bands.at[gt_find_band(chain, task->product.in, task->product.sources)];
        if (in->stash < 0)
            in->stash = take_lines(b, GT_CHAIN_ROWS, in->count);
    }
    chain->gradient_stash = take_lines(b, GT_CHAIN_ROWS, widest_gradient);
}

static void launch_chain(builder *b) {
    gt_scheduler *s = b->scheduler;
    int32_t rows = s->run->rows, first = b->chain.first_gradient;
    gt_chain_launch chain = {
        gt_reserve_workspace(s, rows), first, b->end_gradient - first,
        GT_MIN(gt_pieces(rows, GT_CHAIN_ROWS), GT_MIN(s->limits->processors, GT_PARTIAL_SUMS))};
    s->scratch_floats = GT_MAX(s->scratch_floats, (int64_t)chain.blocks * chain.gradient_count);
    int32_t module = gt_add_module(s, gt_chain_kernels(s->arena, s->program, &s->variants, &b->chain));
    gt_add_launch(s, "gt_shuffle_kernel", gt_pieces(rows, GT_BLOCK), &chain, sizeof chain)->module = module;
    gt_launch *launch = gt_add_launch(s, "gt_chain_kernel", chain.blocks, &chain, sizeof chain);
    launch->module = module;
    launch->shared_bytes = (int32_t)b->bytes;
    gt_add_launch(s, "gt_chain_sums_kernel", gt_pieces(chain.gradient_count, GT_WARP), &chain, sizeof chain)
        ->module = module;
}

bool gt_try_chain(gt_scheduler *s) {
    const gt_program *p = s->program;
    if (!gt_narrows(s) || (s->run->usual_rows < LEAST_ROWS && p->schedule != GT_TILE_SCHEDULE))
        return false;
    int32_t end = s->end_row_task;
    while (end < s->task_count && gt_adds_over_rows(s->tasks[end]))
        end++;
    builder b = {s, .chain = {.first_gradient = INT32_MAX}};
    for (const gt_task *task = p->tasks.at; task < p->tasks.at + p->tasks.count; task++)
        if (!task->uniform && !add_link(&b, task))
            return false;
    if (end == s->end_row_task || b.chain.links.count != end - s->first_row_task)
        return false;
    b.chain.held = GT_TAKE(s->arena, bool, p->slot_count);
    find_bands(&b);
    hold_shared_bands(&b);
    place_in_shared_memory(&b);
    if (b.bytes > gt_shared_room(s) || b.end_gradient - b.chain.first_gradient > MOST_GRADIENTS)
        return false;
    launch_chain(&b);
    memmove(s->tasks + s->end_row_task, s->tasks + end, (size_t)(s->task_count - end) * sizeof(gt_task *));
    s->task_count -= end - s->end_row_task;
    return true;
}

/* Writes the planned pieces in order, and hands each one's activations on to those that read them. */
#include "base/sort.h"
#include "compile/repeats/pieces.h"

typedef struct {
    const gt_piece_plan *plan;
    const gt_lifter *lifter;
    gt_arena *arena;
    int32_t *bindings; /* by node: its place in `bound`, from 1 */
    GT_LIST(gt_lanes) bound;
    gt_ints *results; /* by repeat: the lanes of each result of each instance */
    int32_t *widths;  /* by repeat: how many lanes those have */
} splicer;

static void bind(splicer *s, gt_node node, gt_lanes lanes) {
    if (!s->bindings[node]) {
        GT_PUSH(s->arena, s->bound, lanes);
        s->bindings[node] = s->bound.count;
    }
    s->bound.at[s->bindings[node] - 1] = lanes;
}

static gt_lanes lanes_of(const splicer *s, gt_value_name name) {
    int32_t number = gt_named_repeat(name), index = gt_named_index(name);
    if (number == GT_NO_REPEAT)
        return s->bound.at[s->bindings[index] - 1];
    return (gt_lanes){s->results[number].at + (int64_t)index * s->widths[number], s->widths[number]};
}

/* `count` lanes from `first` on, which is a multiple of it. */
static void copy_lanes(int32_t *to, gt_lanes from, int32_t first, int32_t count) {
    for (int32_t t = 0, at = first % from.count; t < count; t++, at = at + 1 < from.count ? at + 1 : 0)
        to[t] = from.at[at];
}

static int32_t *take_lanes(const splicer *s, int64_t values, int64_t lanes) {
    if (values * lanes > INT32_MAX)
        gt_arena_overflow(s->arena, "values in one plan", values * lanes, INT32_MAX);
    return GT_TAKE(s->arena, int32_t, values * lanes);
}

static void write_piece(splicer *s, gt_piece *piece, const gt_widening *widening) {
    gt_lanes *inputs = GT_TAKE(s->arena, gt_lanes, piece->inputs.count);
    for (int32_t i = 0; i < piece->inputs.count; i++)
        inputs[i] = lanes_of(s, gt_name_of_node(s->plan->graph, piece->inputs.at[i]));
    if (!piece->lanes)
        piece->lanes = take_lanes(s, piece->roots.count, widening->count);
    gt_write_piece(&s->lifter->writer, piece, inputs, widening);
    for (int32_t i = 0; i < piece->roots.count; i++)
        bind(s, piece->roots.at[i], (gt_lanes){piece->lanes + (int64_t)i * widening->count, widening->count});
    gt_arena_drop(s->arena, inputs);
}

static void write_region(splicer *s, const gt_region *region, const gt_widening *widening);

/* Each instance gets as many lanes as there are around the repeat. */
static void write_instances(splicer *s, int32_t number, const gt_region *region, const int32_t *instances,
                            int32_t count, const gt_widening *outer) {
    const gt_graph *g = s->plan->graph;
    const gt_repeat *r = &g->repeats.at[number];
    const int64_t width = outer->count, lanes = count * width;
    int32_t *streams = take_lanes(s, 1, lanes), *arguments = take_lanes(s, gt_argument_count(r), lanes);
    for (int64_t t = 0; t < lanes; t++)
        streams[t] = outer->streams[t % width] + instances[t / width] * r->streams;
    for (int32_t place = 0; place < gt_argument_count(r); place++) {
        int32_t *own = arguments + place * lanes;
        for (int32_t i = 0; region->argument_marks[place] && i < count; i++)
            copy_lanes(own + i * width, lanes_of(s, gt_argument_name(g, number, instances[i], place)), 0,
                       outer->count);
        bind(s, r->first + place, (gt_lanes){own, (int32_t)lanes});
    }
    write_region(s, region,
                 &(gt_widening){(int32_t)lanes, streams, outer->first_literal, outer->training_offset,
                                outer->calls * (r->state_size > 0 ? r->count : 1)});
    for (int32_t result = 0; result < gt_result_count(r); result++)
        for (int32_t i = 0; region->result_marks[result] && i < count; i++)
            copy_lanes(s->results[number].at + ((int64_t)instances[i] * gt_result_count(r) + result) * width,
                       lanes_of(s, gt_result_name(r, result)), i * outer->count, outer->count);
    gt_arena_drop(s->arena, streams);
    gt_arena_drop(s->arena, arguments);
}

/* The argument that was computed last, or GT_NONE. */
static int32_t find_latest_argument(const splicer *s, const gt_repeat *r, const gt_region *region,
                                    int32_t instance) {
    int32_t found = GT_NONE, latest = GT_NONE;
    for (int32_t place = 0; place < r->item_size; place++) {
        int32_t offset =
            region->argument_marks[place] ? lanes_of(s, gt_item_name(r, instance, place)).at[0] : GT_NONE;
        found = offset > latest ? place : found;
        latest = GT_MAX(latest, offset);
    }
    return found;
}

/* Instances follow that argument, so that consecutive values stay consecutive. */
static void write_map(splicer *s, const gt_region_part *part, const gt_widening *outer) {
    const gt_repeat *r = &s->plan->graph->repeats.at[part->repeat];
    int32_t *instances = gt_order_by(s->arena, part->region_of, r->count),
            *keys = GT_TAKE(s->arena, int32_t, r->count);
    for (int32_t first = 0, end = 0; first < r->count; first = end) {
        const int32_t number = part->region_of[instances[first]];
        while (end < r->count && part->region_of[instances[end]] == number)
            end++;
        if (number == GT_NONE)
            continue;
        const gt_region *region = part->regions.at[number];
        const int32_t place = find_latest_argument(s, r, region, instances[first]);
        for (int32_t i = first; place != GT_NONE && i < end; i++)
            keys[i] = lanes_of(s, gt_item_name(r, instances[i], place)).at[0];
        gt_sort_by(s->arena, instances + first, keys + first, end - first);
        write_instances(s, part->repeat, region, instances + first, end - first, outer);
    }
    gt_arena_drop(s->arena, instances);
    gt_arena_drop(s->arena, keys);
}

static void write_repeat(splicer *s, const gt_region_part *part, const gt_widening *outer) {
    const gt_repeat *r = &s->plan->graph->repeats.at[part->repeat];
    gt_ints *results = &s->results[part->repeat];
    results->count = 0;
    GT_RESERVE(s->arena, *results, (int64_t)r->count * gt_result_count(r) * outer->count);
    s->widths[part->repeat] = outer->count;
    if (r->state_size == 0)
        write_map(s, part, outer);
    for (int32_t step = 0; r->state_size > 0 && step < r->count; step++)
        if (part->region_of[step] != GT_NONE)
            write_instances(s, part->repeat, part->regions.at[part->region_of[step]], &step, 1, outer);
}

static void write_region(splicer *s, const gt_region *region, const gt_widening *widening) {
    for (int32_t i = region->parts.count - 1; i >= 0; i--)
        if (region->parts.at[i].piece)
            write_piece(s, region->parts.at[i].piece, widening);
        else
            write_repeat(s, &region->parts.at[i], widening);
}

static void bind_columns(splicer *s, const gt_nodes *columns) {
    int32_t *offsets = GT_TAKE(s->arena, int32_t, columns->count);
    for (int32_t i = 0; i < columns->count; i++) {
        offsets[i] = gt_offset_of(s->lifter, columns->at[i]);
        bind(s, columns->at[i], (gt_lanes){&offsets[i], 1});
    }
}

void gt_write_pieces(const gt_piece_plan *plan, gt_lifter *l, const gt_node *roots, int32_t count,
                     int32_t *offsets) {
    const gt_graph *g = plan->graph;
    splicer s = {plan,
                 l,
                 l->arena,
                 GT_TAKE(l->arena, int32_t, g->count),
                 .results = GT_TAKE(l->arena, gt_ints, g->repeats.count),
                 GT_TAKE(l->arena, int32_t, g->repeats.count)};
    bind_columns(&s, &g->inputs);
    bind_columns(&s, &g->targets);
    write_region(
        &s, &plan->whole,
        &(gt_widening){1, &(int32_t){0}, l->training_offset - plan->literals.count, l->training_offset, 1});
    for (int32_t i = 0; i < count; i++)
        offsets[i] = lanes_of(&s, gt_name_of_node(g, roots[i])).at[0];
    for (int32_t number = 0; number < g->repeats.count; number++)
        gt_arena_drop(l->arena, s.results[number].at);
    gt_arena_drop(l->arena, s.bindings);
}

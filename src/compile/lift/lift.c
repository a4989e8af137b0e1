/* Takes the items level by level, and writes a task for each group of like ones. */
#include <string.h>

#include "base/sort.h"
#include "compile/lift/lifter.h"

typedef struct {
    gt_item **items;
    int32_t count;
} group;

static int compare_levels(const gt_item *a, const gt_item *b) {
    if (a->invariant != b->invariant)
        return b->invariant - a->invariant;
    return a->depth != b->depth ? a->depth - b->depth : a->stage - b->stage;
}

static int compare_groups(const gt_item *a, const gt_item *b) {
    int by_level = compare_levels(a, b);
    return by_level             ? by_level
           : a->kind != b->kind ? (int)a->kind - (int)b->kind
                                : a->expression - b->expression;
}

/* By their groups, and within those by their nodes. Lists need no task. */
static group sort_items(gt_lifter *l) {
    enum { NODE, EXPRESSION, KIND, STAGE, DEPTH, VARIES, KEYS };
    gt_ints order = {0};
    for (int32_t i = l->items.count - 1; i >= 0; i--)
        if (l->items.at[i].kind != GT_ITEM_LIST)
            GT_PUSH(l->arena, order, i);
    int32_t *keys = GT_TAKE(l->arena, int32_t, order.count),
            *by_item = GT_TAKE(l->arena, int32_t, l->items.count);
    for (int key = NODE; key < KEYS; key++) {
        for (int32_t i = 0; i < l->items.count; i++) {
            const gt_item *item = &l->items.at[i];
            by_item[i] = (int32_t[]){item->node,  item->expression, item->kind,
                                     item->stage, item->depth,      !item->invariant}[key];
        }
        for (int32_t i = 0; i < order.count; i++)
            keys[i] = by_item[order.at[i]];
        gt_sort_by(l->arena, order.at, keys, order.count);
    }
    gt_arena_drop(l->arena, keys);
    gt_arena_drop(l->arena, by_item);
    group sorted = {GT_TAKE(l->arena, gt_item *, order.count), order.count};
    for (int32_t i = 0; i < order.count; i++)
        sorted.items[i] = &l->items.at[order.at[i]];
    gt_arena_drop(l->arena, order.at);
    return sorted;
}

/* The items at the start of `all` that compare equal. */
static group first_of(group all, int (*compare)(const gt_item *, const gt_item *)) {
    int32_t count = 1;
    while (count < all.count && compare(all.items[0], all.items[count]) == 0)
        count++;
    return (group){all.items, count};
}

static group after(group all, group first) {
    return (group){all.items + first.count, all.count - first.count};
}

static gt_term term_of(const gt_lifter *l, const gt_item *item, int32_t i) {
    gt_term term = l->terms.at[item->first + i];
    return (gt_term){gt_resolved(l, term.weight), gt_resolved(l, term.source)};
}

static void place_group(gt_lifter *l, group g, int32_t first, gt_step_kind kind) {
    gt_plan_step step = {kind, .lanes = g.count, .invariant = g.items[0]->invariant};
    for (int32_t i = 0; i < g.count; i++) {
        gt_set_offset(l, g.items[i]->node, first + i);
        step.nodes += g.items[i]->nodes;
        step.terms += kind == GT_STEP_REDUCE ? g.items[i]->count : 0;
    }
    GT_PUSH(l->arena, l->writer.program->steps, step);
}

/* Lanes follow their first varying operand, so that consecutive values stay consecutive. */
static void order_lanes(gt_lifter *l, group g) {
    int32_t length, leaf = 0;
    const int32_t *code = gt_interned(&l->writer.program->expressions, g.items[0]->expression, &length);
    for (int32_t i = 0; i < length && gt_instruction_op(code[i]) != GT_OP_INPUT; i++)
        leaf += gt_op_arity[gt_instruction_op(code[i])] == 0;
    if (leaf == g.items[0]->count)
        return;
    int32_t *keys = GT_TAKE(l->arena, int32_t, g.count), *numbers = GT_TAKE(l->arena, int32_t, g.count);
    for (int32_t i = 0; i < g.count; i++) {
        keys[i] = term_of(l, g.items[i], leaf).source;
        numbers[i] = (int32_t)(g.items[i] - l->items.at);
    }
    gt_sort_by(l->arena, numbers, keys, g.count);
    for (int32_t i = 0; i < g.count; i++)
        g.items[i] = &l->items.at[numbers[i]];
    gt_arena_drop(l->arena, keys);
    gt_arena_drop(l->arena, numbers);
}

static bool is_own_constant(const gt_lifter *l, int32_t offset) {
    return offset >= 0 && offset < l->request->own_slots && l->graph->roles[offset] == GT_CONSTANT;
}

/* If all lanes read constants with one value, they read the first, and need no table. */
static void merge_constants(gt_lifter *l, int32_t *offsets, int32_t count) {
    if (l->request->purpose == GT_BACKWARD || gt_in_all_lanes(l, count) < GT_MERGED_CONSTANT_LANES)
        return;
    for (int32_t i = 0; i < count; i++)
        if (!is_own_constant(l, offsets[i]) ||
            gt_slot_bits(l->graph, offsets[i]) != gt_slot_bits(l->graph, offsets[0]))
            return;
    gt_map merged = {0};
    for (int32_t i = 1; i < count; offsets[i++] = offsets[0]) {
        int32_t *seen = gt_map_entry(l->arena, &merged, (uint64_t)offsets[i]);
        if (*seen < 0 && offsets[i] != offsets[0])
            GT_PUSH(l->arena, l->writer.program->assumptions, (gt_assumption){offsets[i], offsets[0], 0});
        *seen = 0;
    }
    gt_map_drop(l->arena, &merged);
}

static void write_map(gt_lifter *l, group g) {
    const gt_writer *w = &l->writer;
    order_lanes(l, g);
    bool invariant = g.items[0]->invariant;
    gt_map_task map = {g.count, gt_reserve_values(w, invariant, g.count), g.items[0]->expression,
                       w->program->operands.count};
    int32_t *offsets = GT_TAKE(l->arena, int32_t, g.count);
    int32_t length;
    const int32_t *code = gt_interned(&w->program->expressions, map.expression, &length);
    for (int32_t leaf = 0; leaf < g.items[0]->count; leaf++, code++) {
        while (gt_op_arity[gt_instruction_op(*code)] > 0)
            code++;
        for (int32_t i = 0; i < g.count; i++)
            offsets[i] = term_of(l, g.items[i], leaf).source;
        if (gt_instruction_op(*code) == GT_OP_CONST)
            merge_constants(l, offsets, g.count);
        gt_map_operand operand = {.at = gt_write_index(w, offsets, g.count)};
        GT_PUSH(l->arena, w->program->operands, operand);
    }
    gt_arena_drop(l->arena, offsets);
    gt_write_task(w, (gt_task){GT_TASK_MAP, invariant, .map = map});
    place_group(l, g, map.out, GT_STEP_MAP);
}

static void write_sums(gt_lifter *l, group g) {
    const gt_writer *w = &l->writer;
    gt_write_out_dots(l, g.items, g.count);
    g = after(g, (group){g.items, gt_write_batched_gemm(l, g.items, g.count)});
    if (g.count == 0)
        return;
    int32_t *biases = gt_merge_biases(l, g.items, g.count);
    gt_rows rows = {.invariant = g.items[0]->invariant};
    for (int32_t i = 0; i < g.count; i++) {
        gt_begin_row(w, &rows, GT_NONE, biases[i]);
        for (int32_t t = 0; t < g.items[i]->count; t++) {
            gt_term term = term_of(l, g.items[i], t);
            if (term.source != GT_NONE)
                gt_add_entry(w, &rows, term.source, term.weight);
        }
    }
    gt_arena_drop(l->arena, biases);
    place_group(l, g, gt_write_rows(w, &rows), GT_STEP_REDUCE);
}

static void write_min_max(gt_lifter *l, group g) {
    const gt_writer *w = &l->writer;
    bool invariant = g.items[0]->invariant;
    gt_ints start = {0}, sources = {0}, invariants = {0};
    for (int32_t i = 0; i < g.count; i++) {
        GT_PUSH(l->arena, start, sources.count);
        for (int32_t t = 0; t < g.items[i]->count; t++) {
            gt_term term = term_of(l, g.items[i], t);
            GT_PUSH(l->arena, sources, term.source);
            if (term.source == GT_NONE)
                GT_PUSH(l->arena, invariants, term.weight);
        }
    }
    GT_PUSH(l->arena, start, sources.count);
    for (int32_t e = 0, next = gt_write_broadcast(l, &invariants); e < sources.count; e++)
        if (sources.at[e] == GT_NONE)
            sources.at[e] = next++;
    gt_min_max min_max = {.op = gt_op_of(l->graph, g.items[0]->node),
                          .count = g.count,
                          .out = gt_reserve_values(w, invariant, g.count)};
    min_max.start = gt_write_index(w, start.at, start.count);
    min_max.source = gt_write_index(w, sources.at, sources.count);
    gt_write_task(w, (gt_task){GT_TASK_MIN_MAX, invariant, .min_max = min_max});
    place_group(l, g, min_max.out, GT_STEP_REDUCE);
    gt_arena_drop(l->arena, start.at);
    gt_arena_drop(l->arena, sources.at);
    gt_arena_drop(l->arena, invariants.at);
}

static void place_pairwise(gt_lifter *l, group g) {
    place_group(l, g, gt_write_pairwise(l, g.items, g.count), GT_STEP_PAIRWISE);
    const gt_program *p = l->writer.program;
    gt_plan_step *step = &p->steps.at[p->steps.count - 1];
    step->sources = p->tasks.at[p->tasks.count - 1].pairwise.sources;
    step->terms = (int64_t)step->sources * g.count;
    step->positions = 1;
}

/* As a value, a column is its last item. */
static void place_columns(gt_lifter *l, group g) {
    for (int32_t i = 0; i < g.count; i++) {
        gt_node last = gt_operand(l->graph, g.items[i]->node, 1);
        int32_t offset = gt_value_offset(l, last);
        bool is_alike = g.items[i]->invariant || gt_node_varies(l, last);
        gt_set_offset(l, g.items[i]->node,
                      is_alike ? offset : gt_write_broadcast(l, &(gt_ints){&offset, 1, 1}));
    }
}

/* For the kinds that the scalar engine writes in the same way. */
static void write_nodes(gt_lifter *l, group g) {
    gt_node *nodes = GT_TAKE(l->arena, gt_node, g.count);
    for (int32_t i = 0; i < g.count; i++)
        nodes[i] = g.items[i]->node;
    if (g.items[0]->kind == GT_ITEM_LOOKUP)
        gt_write_lookups(l, nodes, g.count, g.items[0]->invariant);
    else
        gt_write_batch_sums(l, nodes, g.count);
    gt_arena_drop(l->arena, nodes);
}

static void write_group(gt_lifter *l, group g) {
    int32_t term_count = l->terms.count;
    gt_flush_batch(l);
    switch (g.items[0]->kind) {
    case GT_ITEM_CONTRACTION:
        g = after(g, (group){g.items, gt_write_dynamic_layers(l, g.items, g.count)});
        if (g.count > 0)
            gt_write_contractions(l, g.items, g.count);
        break;
    case GT_ITEM_SUM: write_sums(l, g); break;
    case GT_ITEM_PAIRWISE: place_pairwise(l, g); break;
    case GT_ITEM_COLUMN: place_columns(l, g); break;
    case GT_ITEM_LIST: break;
    case GT_ITEM_LOOKUP:
    case GT_ITEM_BATCH_SUM: write_nodes(l, g); break;
    case GT_ITEM_MAP: write_map(l, g); break;
    case GT_ITEM_MAX:
    case GT_ITEM_MIN: write_min_max(l, g); break;
    }
    l->terms.count = term_count; /* dots are written out for one group at a time */
}

static void interpret(gt_lifter *l, group g) {
    for (int32_t i = 0; i < g.count; i++)
        gt_batch_node(l, g.items[i]->node, g.items[i]->invariant);
}

/* By expression: whether its maps go to the interpreter, which needs no compiling. */
static bool *find_interpreted_expressions(gt_lifter *l) {
    int32_t count = l->writer.program->expressions.ends.count, rare = 0;
    int32_t *lanes = GT_TAKE(l->arena, int32_t, count);
    bool *interpreted = GT_TAKE(l->arena, bool, count);
    for (const gt_item *item = l->items.at; item < l->items.at + l->items.count; item++)
        if (item->kind == GT_ITEM_MAP && !item->invariant)
            lanes[item->expression]++;
    for (int32_t i = 0; i < count; i++)
        lanes[i] = (int32_t)GT_MIN(gt_in_all_lanes(l, lanes[i]), GT_FEW_LANES);
    for (int32_t i = 0; i < count; i++)
        rare += lanes[i] > 0 && lanes[i] < GT_FEW_LANES;
    for (int32_t i = 0; i < count; i++)
        interpreted[i] = lanes[i] < GT_FEW_LANES && rare > GT_FEW_RARE_EXPRESSIONS;
    return interpreted;
}

/* The interpreter has no lookups or batch sums, so their levels are never narrow. */
static int32_t work_of(const gt_item *item) {
    bool needs_task =
        item->kind == GT_ITEM_LOOKUP || item->kind == GT_ITEM_COLUMN || item->kind == GT_ITEM_BATCH_SUM;
    return needs_task ? GT_NARROW_WORK : item->kind == GT_ITEM_MAP ? 1 : item->count + item->hidden_terms;
}

/* The items of the narrow levels at the start of `all`, and in *levels how many those are. */
static group narrow_run(const gt_lifter *l, group all, int32_t *levels) {
    group run = {all.items, 0};
    for (*levels = 0; run.count < all.count; ++*levels) {
        group level = first_of(after(all, run), compare_levels);
        int64_t work = 0;
        for (int32_t i = 0; i < level.count; i++)
            work += work_of(level.items[i]);
        if ((level.items[0]->invariant ? work : gt_in_all_lanes(l, work)) >= GT_NARROW_WORK)
            break;
        run.count += level.count;
    }
    return run;
}

/* Interpreted groups go last, so that they can share a task with those of the next level. */
static void write_level(gt_lifter *l, group level, const bool *interpreted_expressions) {
    for (int pass = 0; pass < 2; pass++)
        for (group rest = level, g; rest.count > 0; rest = after(rest, g)) {
            g = first_of(rest, compare_groups);
            const gt_item *item = g.items[0];
            bool interpreted =
                item->kind == GT_ITEM_MAP && (item->invariant ? g.count < GT_INVARIANT_MAP_LANES
                                                              : interpreted_expressions[item->expression]);
            if (interpreted == pass)
                (interpreted ? interpret : write_group)(l, g);
        }
}

int32_t gt_write_load(gt_lifter *l, const gt_nodes *leaves, gt_load load) {
    if (load.columns == 0)
        return GT_NONE;
    load.masked_columns = GT_NONE;
    load.out = gt_reserve_values(&l->writer, false, load.columns);
    for (int32_t i = 0; i < GT_MIN(load.columns, leaves->count); i++)
        gt_set_offset(l, leaves->at[i], load.out + i);
    gt_write_task(&l->writer, (gt_task){GT_TASK_LOAD, .load = load});
    return load.out;
}

void gt_lift(gt_lifter *l, const gt_node *roots, int32_t count, int32_t *offsets) {
    gt_find_items(l, roots, count);
    const bool *interpreted_expressions = find_interpreted_expressions(l);
    group rest = sort_items(l);
    l->padding = gt_choose_padding(l, rest.items, rest.count);

    while (rest.count > 0) {
        int32_t levels;
        group done = narrow_run(l, rest, &levels);
        if (levels >= GT_LONG_NARROW_RUN) {
            interpret(l, done);
        } else {
            done = levels > 0 ? done : first_of(rest, compare_levels);
            for (group run = done, level; run.count > 0; run = after(run, level)) {
                level = first_of(run, compare_levels);
                write_level(l, level, interpreted_expressions);
            }
        }
        rest = after(rest, done);
    }
    gt_flush_batch(l);
    gt_place_shared_matrices(l);
    memcpy(offsets, roots, (size_t)count * sizeof *offsets);
    gt_find_offsets(l, offsets, count, false);
}

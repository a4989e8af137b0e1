/* Takes the items level by level, and writes a task for each group of like ones. */
#include <stdlib.h>

#include "base/sort.h"
#include "plan/lifter.h"

enum {
    NARROW_WORK = 32,         /* terms in a level */
    LONG_NARROW_RUN = 64,     /* levels */
    FEW_LANES = 16,           /* over all uses of an expression */
    FEW_RARE_EXPRESSIONS = 12 /* kernels that are still worth compiling for few lanes */
};

typedef struct {
    gt_item **items;
    int32_t count;
} group;

static int compare_levels(const gt_item *a, const gt_item *b) {
    if (a->uniform != b->uniform)
        return b->uniform - a->uniform;
    return a->depth != b->depth ? a->depth - b->depth : a->stage - b->stage;
}

static int compare_groups(const gt_item *a, const gt_item *b) {
    int by_level = compare_levels(a, b);
    return by_level             ? by_level
           : a->kind != b->kind ? (int)a->kind - (int)b->kind
                                : a->expression - b->expression;
}

static int compare_items(const void *left, const void *right) {
    const gt_item *a = *(gt_item *const *)left, *b = *(gt_item *const *)right;
    int by_group = compare_groups(a, b);
    return by_group ? by_group : a->node - b->node;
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
    gt_plan_step step = {kind, .lanes = g.count, .uniform = g.items[0]->uniform};
    for (int32_t i = 0; i < g.count; i++) {
        gt_set_place(l, g.items[i]->node, first + i);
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

static void write_map(gt_lifter *l, group g) {
    const gt_writer *w = &l->writer;
    order_lanes(l, g);
    gt_map_task map = {g.count, gt_new_places(w, false, g.count), g.items[0]->expression,
                       w->program->operands.count};
    int32_t *places = GT_TAKE(l->arena, int32_t, g.count);
    for (int32_t leaf = 0; leaf < g.items[0]->count; leaf++) {
        for (int32_t i = 0; i < g.count; i++)
            places[i] = term_of(l, g.items[i], leaf).source;
        gt_operand_places operand = {.at = gt_write_index(w, places, g.count)};
        GT_PUSH(l->arena, w->program->operands, operand);
    }
    gt_arena_drop(l->arena, places);
    gt_write_task(w, (gt_task){GT_TASK_MAP, .map = map});
    place_group(l, g, map.out, GT_STEP_MAP);
}

static void write_sums(gt_lifter *l, group g) {
    const gt_writer *w = &l->writer;
    int32_t *biases = gt_merge_biases(l, g.items, g.count);
    gt_rows rows = {.uniform = g.items[0]->uniform};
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

/* Gives each uniform value a slot of V in which all rows hold it. */
static int32_t write_broadcast(gt_lifter *l, const gt_ints *places) {
    gt_rows rows = {0};
    for (int32_t i = 0; i < places->count; i++)
        gt_begin_row(&l->writer, &rows, GT_NONE, places->at[i]);
    return gt_write_rows(&l->writer, &rows);
}

static void write_extremes(gt_lifter *l, group g) {
    const gt_writer *w = &l->writer;
    bool uniform = g.items[0]->uniform;
    gt_ints start = {0}, sources = {0}, uniforms = {0};
    for (int32_t i = 0; i < g.count; i++) {
        GT_PUSH(l->arena, start, sources.count);
        for (int32_t t = 0; t < g.items[i]->count; t++) {
            gt_term term = term_of(l, g.items[i], t);
            GT_PUSH(l->arena, sources, term.source);
            if (term.source == GT_NONE)
                GT_PUSH(l->arena, uniforms, term.weight);
        }
    }
    GT_PUSH(l->arena, start, sources.count);
    for (int32_t e = 0, next = write_broadcast(l, &uniforms); e < sources.count; e++)
        if (sources.at[e] == GT_NONE)
            sources.at[e] = next++;
    gt_extreme extreme = {.op = gt_op_of(l->graph, g.items[0]->node),
                          .count = g.count,
                          .out = gt_new_places(w, uniform, g.count)};
    extreme.start = gt_write_index(w, start.at, start.count);
    extreme.source = gt_write_index(w, sources.at, sources.count);
    gt_write_task(w, (gt_task){GT_TASK_EXTREME, uniform, .extreme = extreme});
    place_group(l, g, extreme.out, GT_STEP_REDUCE);
    gt_arena_drop(l->arena, start.at);
    gt_arena_drop(l->arena, sources.at);
    gt_arena_drop(l->arena, uniforms.at);
}

static void write_group(gt_lifter *l, group g) {
    gt_flush_batch(l);
    switch (g.items[0]->kind) {
    case GT_ITEM_CONTRACTION: gt_write_contractions(l, g.items, g.count); break;
    case GT_ITEM_SUM: write_sums(l, g); break;
    case GT_ITEM_MAP: write_map(l, g); break;
    default: write_extremes(l, g);
    }
}

static void interpret(gt_lifter *l, group g) {
    for (int32_t i = 0; i < g.count; i++)
        gt_batch_node(l, g.items[i]->node, g.items[i]->uniform);
}

/* By expression: whether its maps go to the interpreter, which needs no compiling. */
static bool *find_interpreted_expressions(gt_lifter *l) {
    int32_t count = l->writer.program->expressions.ends.count, rare = 0;
    int32_t *lanes = GT_TAKE(l->arena, int32_t, count);
    bool *interpreted = GT_TAKE(l->arena, bool, count);
    for (const gt_item *item = l->items.at; item < l->items.at + l->items.count; item++)
        if (item->kind == GT_ITEM_MAP)
            lanes[item->expression]++;
    for (int32_t i = 0; i < count; i++)
        rare += lanes[i] < FEW_LANES;
    for (int32_t i = 0; i < count; i++)
        interpreted[i] = lanes[i] < FEW_LANES && rare > FEW_RARE_EXPRESSIONS;
    return interpreted;
}

/* The items of the narrow levels at the start of `all`, and in *levels how many those are. */
static group narrow_run(group all, int32_t *levels) {
    group run = {all.items, 0};
    for (*levels = 0; run.count < all.count; ++*levels) {
        group level = first_of(after(all, run), compare_levels);
        int64_t work = 0;
        for (int32_t i = 0; i < level.count; i++)
            work += level.items[i]->kind == GT_ITEM_MAP ? 1 : level.items[i]->count;
        if (work >= NARROW_WORK)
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
            bool interpreted = item->kind == GT_ITEM_NODE ||
                               (item->kind == GT_ITEM_MAP && interpreted_expressions[item->expression]);
            if (interpreted == pass)
                (interpreted ? interpret : write_group)(l, g);
        }
}

static void place_roots(gt_lifter *l, const gt_node *roots, int32_t count, int32_t *slots) {
    gt_ints uniforms = {0};
    for (int32_t i = 0; i < count; i++)
        if (!(l->marks[roots[i]] & GT_MARK_VARYING))
            GT_PUSH(l->arena, uniforms, gt_resolved(l, gt_refer(l, roots[i])));
    for (int32_t i = 0, next = write_broadcast(l, &uniforms); i < count; i++)
        slots[i] = l->marks[roots[i]] & GT_MARK_VARYING ? gt_place_of(l, roots[i]) : next++;
}

void gt_lift(gt_lifter *l, const gt_node *roots, int32_t count, int32_t *slots) {
    gt_find_items(l, roots, count);
    l->padding = gt_choose_padding(l);
    const bool *interpreted_expressions = find_interpreted_expressions(l);
    group rest = {GT_TAKE(l->arena, gt_item *, l->items.count), l->items.count};
    for (int32_t i = 0; i < rest.count; i++)
        rest.items[i] = &l->items.at[rest.count - 1 - i];
    qsort(rest.items, (size_t)rest.count, sizeof(gt_item *), compare_items);

    while (rest.count > 0) {
        int32_t levels;
        group done = narrow_run(rest, &levels);
        if (levels >= LONG_NARROW_RUN) {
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
    place_roots(l, roots, count, slots);
}

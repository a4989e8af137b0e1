/* Finds sums whose terms are weight * f(source - other), where the other is a value of the unit's own or a
 * centre for each source, and writes those with the same sources as one task. */
#include <string.h>

#include "compile/lift/lifter.h"

/* What the sums of one task have in common. In the list of forms, their sources follow it. */
typedef struct {
    int32_t function, sign, scale, has_weights, has_centres;
} form;

enum { FORM_WORDS = sizeof(form) / sizeof(int32_t) };

typedef struct {
    int32_t function;
    gt_node difference, exponent; /* the latter is GT_NO_NODE unless it is written as a power */
} formula;

static bool varies(const gt_lifter *l, gt_node node) {
    return l->marks[node] & GT_MARK_VARYING;
}

static bool is_shared(const gt_lifter *l, gt_node node) {
    return l->marks[node] & GT_MARK_READ_TWICE;
}

/* `backward` owes each constant its gradient, and an exponent would get none. */
static bool is_square_exponent(const gt_lifter *l, gt_node node) {
    const gt_graph *g = l->graph;
    return l->request->purpose != GT_BACKWARD && gt_op_of(g, node) == GT_OP_CONST &&
           !gt_is_parameter(g, node) && gt_const_value(g, node) == 2;
}

static formula formula_of(const gt_lifter *l, gt_node node) {
    const gt_graph *g = l->graph;
    gt_op op = is_shared(l, node) ? GT_OP_REMOVED : gt_op_of(g, node);
    if (op == GT_OP_ABS)
        return (formula){GT_PAIR_ABS, gt_operand(g, node, 0), GT_NO_NODE};
    if (op == GT_OP_MULTIPLY && gt_operand(g, node, 0) == gt_operand(g, node, 1))
        return (formula){GT_PAIR_SQUARE, gt_operand(g, node, 0), GT_NO_NODE};
    if (op == GT_OP_POWER && is_square_exponent(l, gt_operand(g, node, 1)))
        return (formula){GT_PAIR_SQUARE, gt_operand(g, node, 0), gt_operand(g, node, 1)};
    return (formula){GT_PAIR_ITSELF, node, GT_NO_NODE};
}

/* One that many sums read is an ordinary source. But a + b is also b + a, which two units may have written.
 */
static bool is_difference(const gt_lifter *l, gt_node node) {
    const gt_graph *g = l->graph;
    gt_op op = gt_op_of(g, node);
    if (op == GT_OP_ADD && varies(l, gt_operand(g, node, 0)) && varies(l, gt_operand(g, node, 1)))
        return true;
    return (op == GT_OP_ADD || op == GT_OP_SUBTRACT) && !is_shared(l, node);
}

/* Which operand of the difference is the source, or -1. `own` is GT_NO_NODE for centres. */
static int source_operand(const gt_lifter *l, gt_node difference, gt_node own, int preferred) {
    for (int tried = 0, which = preferred; tried < 2; tried++, which = 1 - which) {
        gt_node other = gt_operand(l->graph, difference, 1 - which);
        if (varies(l, gt_operand(l->graph, difference, which)) &&
            (own == GT_NO_NODE ? !varies(l, other) : other == own))
            return which;
    }
    return -1;
}

static form form_of(const gt_lifter *l, gt_term term, formula f, gt_node own, int source) {
    bool subtracts = gt_op_of(l->graph, f.difference) == GT_OP_SUBTRACT;
    return (form){f.function, subtracts ? -1 : 1,
                  subtracts && source == 1 && f.function == GT_PAIR_ITSELF ? -1 : 1, term.weight != GT_NONE,
                  own == GT_NO_NODE};
}

/* Fills `words` with the form and the sources, or gives false. */
static bool match(const gt_lifter *l, const gt_item *sum, gt_node own, int preferred, gt_ints *words) {
    form first = {0};
    words->count = FORM_WORDS;
    for (const gt_term *term = l->terms.at + sum->first; term < l->terms.at + sum->first + sum->count;
         term++) {
        if (term->source == GT_NONE)
            continue;
        formula f = formula_of(l, -2 - term->source);
        int source = is_difference(l, f.difference) ? source_operand(l, f.difference, own, preferred) : -1;
        if (source < 0)
            return false;
        form found = form_of(l, *term, f, own, source);
        first = words->count == FORM_WORDS ? found : first;
        if (memcmp(&found, &first, sizeof found) != 0)
            return false;
        words->at[words->count++] = gt_operand(l->graph, f.difference, source);
    }
    memcpy(words->at, &first, sizeof first);
    return words->count - FORM_WORDS > GT_FEW_TERMS;
}

static void take_terms(gt_lifter *l, gt_item *sum, gt_node own, int preferred) {
    const gt_graph *g = l->graph;
    for (int32_t t = sum->first; t < sum->first + sum->count; t++) {
        if (l->terms.at[t].source == GT_NONE)
            continue;
        formula f = formula_of(l, -2 - l->terms.at[t].source);
        int source = source_operand(l, f.difference, own, preferred);
        l->terms.at[t].source = gt_reference_to(gt_operand(g, f.difference, source));
        sum->nodes += 1 + (f.function != GT_PAIR_ITSELF);
        if (own == GT_NO_NODE)
            GT_PUSH(l->arena, l->terms,
                    (gt_term){GT_NONE, gt_refer(l, gt_operand(g, f.difference, 1 - source))});
        if (f.exponent != GT_NO_NODE && gt_leaf_number(g, f.exponent) < l->request->own_slots)
            GT_PUSH(l->arena, l->writer.program->assumptions,
                    (gt_assumption){gt_leaf_number(g, f.exponent), GT_NONE, 2});
    }
    if (own != GT_NO_NODE)
        GT_PUSH(l->arena, l->terms, (gt_term){GT_NONE, gt_reference_to(own)});
    sum->count = l->terms.count - sum->first;
}

static bool enlist(gt_lifter *l, gt_item *sum, const gt_ints *words) {
    int32_t number = gt_intern(l->arena, &l->pairwise_forms, words->at, words->count);
    gt_extend_with_zeros(l->arena, &l->pairwise_units, number + 1);
    if (l->pairwise_units.at[number] == GT_NONE)
        return false;
    l->pairwise_units.at[number]++;
    sum->expression = number;
    return true;
}

/* Under a select a zero gradient must cancel a difference that is not finite, which only maps see to. */
bool gt_try_pairwise(gt_lifter *l, gt_item *sum) {
    if (!l->request->costs->runs_every_task || sum->invariant || sum->under_select ||
        sum->count <= GT_FEW_TERMS)
        return false;
    const gt_term *term = l->terms.at + sum->first;
    while (term->source == GT_NONE && term < l->terms.at + l->terms.count - 1)
        term++;
    gt_node difference = term->source == GT_NONE ? GT_NO_NODE : formula_of(l, -2 - term->source).difference;
    if (difference == GT_NO_NODE || !is_difference(l, difference))
        return false;
    gt_ints words = {0};
    GT_RESERVE(l->arena, words, FORM_WORDS + (int64_t)sum->count);
    bool found = false;
    for (int source = 0; source < 2 && !found; source++) {
        gt_node other = gt_operand(l->graph, difference, 1 - source),
                own = varies(l, other) ? other : GT_NO_NODE;
        found = match(l, sum, own, source, &words) && enlist(l, sum, &words);
        if (found)
            take_terms(l, sum, own, source);
    }
    gt_arena_drop(l->arena, words.at);
    return found;
}

bool gt_reject_rare_pairwise_forms(gt_lifter *l) {
    int64_t least = l->request->has_few_rows ? GT_UNFUSED_PAIRWISE_TERMS : GT_PAIRWISE_TERMS;
    bool rejects = false;
    for (int32_t number = 0, length; number < l->pairwise_units.count; number++) {
        int32_t *units = &l->pairwise_units.at[number];
        gt_interned(&l->pairwise_forms, number, &length);
        int64_t terms = (int64_t)*units * (length - FORM_WORDS);
        bool is_rare = *units > 0 && (*units < GT_PAIRWISE_UNITS || terms < least);
        rejects |= is_rare;
        *units = is_rare || *units == GT_NONE ? GT_NONE : 0;
    }
    return rejects;
}

typedef struct {
    gt_ints sources, weights, others;
} operands;

static operands collect_operands(gt_lifter *l, gt_item *const *items, int32_t count, int32_t sources) {
    operands all = {0};
    for (int32_t m = 0; m < count; m++) {
        int32_t seen = 0;
        for (const gt_term *term = l->terms.at + items[m]->first, *end = term + items[m]->count; term < end;
             term++) {
            if (term->source == GT_NONE)
                continue;
            if (seen++ >= sources) {
                GT_PUSH(l->arena, all.others, gt_resolved(l, term->source));
                continue;
            }
            GT_PUSH(l->arena, all.weights, gt_resolved(l, term->weight));
            if (m == 0)
                GT_PUSH(l->arena, all.sources, gt_resolved(l, term->source));
        }
    }
    return all;
}

static int32_t pack_biases(gt_lifter *l, gt_item *const *items, int32_t count) {
    int32_t *biases = gt_merge_biases(l, items, count), most = GT_NONE;
    for (int32_t m = 0; m < count; m++)
        most = GT_MAX(most, biases[m]);
    int32_t first = most == GT_NONE ? GT_NONE : gt_pack_offsets(l, biases, count);
    gt_arena_drop(l->arena, biases);
    return first;
}

int32_t gt_write_pairwise(gt_lifter *l, gt_item *const *items, int32_t count) {
    const gt_writer *w = &l->writer;
    int32_t length;
    form f;
    memcpy(&f, gt_interned(&l->pairwise_forms, items[0]->expression, &length), sizeof f);
    gt_pairwise task = {count,          length - FORM_WORDS, .gradient = GT_NONE, .function = f.function,
                        .sign = f.sign, .scale = f.scale};
    operands all = collect_operands(l, items, count, task.sources);
    task.in = gt_write_gather(w, false, all.sources.at, all.sources.count);
    task.own = f.has_centres ? GT_NONE : gt_write_gather(w, false, all.others.at, all.others.count);
    task.centres = f.has_centres ? gt_pack_offsets(l, all.others.at, all.others.count) : GT_NONE;
    task.weights = f.has_weights ? gt_pack_offsets(l, all.weights.at, all.weights.count) : GT_NONE;
    task.bias = pack_biases(l, items, count);
    task.out = gt_reserve_values(w, false, count);
    gt_write_task(w, (gt_task){GT_TASK_PAIRWISE, .pairwise = task});
    void *lists[] = {all.sources.at, all.weights.at, all.others.at};
    for (size_t i = 0; i < GT_LENGTH(lists); i++)
        gt_arena_drop(l->arena, lists[i]);
    return task.out;
}

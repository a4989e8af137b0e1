/* Gives the weights of each GEMM their place: a matrix, with holes where weights are absent.
 *
 * GEMMs with weights in common have one matrix: the calls of a recurrent layer, a layer and its derivative,
 * or a decoder tied to its encoder. Each reads a rectangle of it, turned or not. One that has further units
 * or sources adds lines at the end, which leaves the earlier rectangles whole. Where pruning has left a GEMM
 * without some lines of its rectangle, it reads zeros for those sources, and nothing reads those units. */
#include "compile/lift/contraction.h"

enum { UNITS, SOURCES };       /* the sides of a GEMM, and those of a matrix as its first GEMM has them */
enum { UNSEEN = GT_NONE - 1 }; /* a cell or a bias that no GEMM has needed so far, not even as a hole */

typedef struct {
    int32_t task;     /* the GEMM, or the gather just before it */
    int32_t first[2]; /* its first line, by side of the GEMM */
    bool is_turned, has_biases;
} use;

typedef struct gt_matrix {
    int32_t counts[2];
    GT_LIST(gt_ints) cells; /* by unit and then source, as far as they have been seen */
    gt_ints biases[2];      /* by line, likewise */
    gt_map lines_by_bias[2];
    GT_LIST(use) uses;
    int64_t largest; /* the most cells that a use has of its own */
    bool is_layer;
} matrix;

/* A bucket's units or sources, matched with the lines of a side. */
typedef struct {
    int32_t count, lines_needed;
    int32_t *lines, *members; /* each by the other, or GT_NONE */
} match;

bool gt_find_matrix(const gt_bucket *b, gt_gemm *gemm) {
    const int32_t *w = b->weights;
    int64_t units = b->unit_count, sources = b->source_count;
    int64_t by_source = sources > 1 ? w[1] - w[0] : 0, by_unit = units > 1 ? w[sources] - w[0] : 0;
    if (sources == 1)
        by_source = by_unit == 1 ? units : 1;
    if (units == 1)
        by_unit = by_source == 1 ? sources : 1;
    if (w[0] == GT_NONE || !((by_source == 1 && by_unit >= sources) || (by_unit == 1 && by_source >= units)))
        return false;
    for (int64_t m = 0; m < units; m++)
        for (int64_t k = 0; k < sources; k++)
            if (w[m * sources + k] != w[0] + k * by_source + m * by_unit)
                return false;
    gemm->weights = w[0];
    gemm->source_stride = (int32_t)by_source;
    gemm->unit_stride = (int32_t)by_unit;
    return true;
}

int32_t gt_pitch_for(const gt_lifter *l, int32_t length, int32_t lines) {
    int32_t vector = l->request->costs->line_alignment / (l->request->precision == GT_BF16 ? 2 : 4);
    int32_t pitch = length + (-length & GT_MAX(vector - 1, 0));
    return vector > 0 && length > GT_SHORT_LINE && (int64_t)pitch * lines <= INT32_MAX ? pitch : length;
}

/* Gives whether the weights needed a pack. That runs in the direction that most of them do, so that copying
 * them is quick, but a layer's always in one, so that it stays put through edits. */
static bool place(gt_lifter *l, const gt_bucket *b, gt_gemm *gemm) {
    if (gt_find_matrix(b, gemm))
        return false;
    const int32_t *w = b->weights;
    int32_t units = b->unit_count, sources = b->source_count, lean = 0;
    for (int32_t i = 0; i < (units - 1) * sources; i++)
        lean += w[i] == GT_NONE ? 0 : (w[i + sources] == w[i] + 1) - (w[i + 1] == w[i] + 1);
    bool by_unit = lean > 0 || (b->is_layer && units > 1);
    int32_t lines = by_unit ? sources : units, pitch = gt_pitch_for(l, by_unit ? units : sources, lines);
    gemm->source_stride = by_unit ? pitch : 1;
    gemm->unit_stride = by_unit ? 1 : pitch;
    int32_t *cells = gt_arena_filled(l->arena, (size_t)lines * (size_t)pitch, GT_NONE);
    for (int32_t m = 0; m < units; m++)
        for (int32_t k = 0; k < sources; k++, w++)
            if (*w != GT_NONE)
                cells[k * gemm->source_stride + m * gemm->unit_stride] = *w;
    gemm->weights = gt_pack_offsets(l, cells, lines * pitch);
    gt_arena_drop(l->arena, cells);
    return true;
}

static gt_home home_of(const gt_lifter *l, int32_t weight) {
    return weight != GT_NONE && weight < l->homes.count ? l->homes.at[weight] : (gt_home){0};
}

static bool allows(const gt_ints *list, int32_t i, int32_t offset) {
    return i >= list->count || list->at[i] == UNSEEN || list->at[i] == offset;
}

static int32_t *reach(gt_arena *arena, gt_ints *list, int32_t i) {
    while (list->count <= i)
        GT_PUSH(arena, *list, UNSEEN);
    return &list->at[i];
}

static bool try_pairing(match *side, int32_t member, int32_t line) {
    if (side->lines[member] != GT_NONE || side->members[line] != GT_NONE)
        return side->lines[member] == line;
    side->lines[member] = line;
    side->members[line] = member;
    side->lines_needed--;
    return true;
}

/* Finds the lines of the bucket's units and sources from the weights that the matrix has, and else from their
 * biases. Gives whether the two agree wherever those lines cross. */
static bool try_matching(const gt_lifter *l, const matrix *x, const gt_bucket *b, bool turned, match *sides) {
    match *units = &sides[UNITS], *sources = &sides[SOURCES];
    for (int32_t i = 0; i < units->count * sources->count; i++) {
        gt_home home = home_of(l, b->weights[i]);
        if (home.matrix > 0 && !(&l->matrices.at[home.matrix - 1] == x &&
                                 try_pairing(units, i / sources->count, home.lines[turned]) &&
                                 try_pairing(sources, i % sources->count, home.lines[!turned])))
            return false;
    }
    for (int32_t m = 0, line; b->biases && m < units->count; m++)
        if (b->biases[m] != GT_NONE &&
            (line = gt_map_find(&x->lines_by_bias[turned], (uint64_t)b->biases[m])) >= 0)
            try_pairing(units, m, line);
    for (int32_t i = 0; i < units->count * sources->count; i++) {
        int32_t at[] = {units->lines[i / sources->count], sources->lines[i % sources->count]};
        if (at[UNITS] >= 0 && at[SOURCES] >= 0 &&
            !allows(&x->cells.at[at[turned]], at[!turned], b->weights[i]))
            return false;
    }
    int64_t most = GT_MOST_GROWTH * GT_MAX(x->largest, (int64_t)units->count * sources->count);
    return (int64_t)units->lines_needed * sources->lines_needed <= GT_MIN(most, INT32_MAX);
}

/* Gives each member a line, of which there are *lines. Gives the length of the range that they lie in. */
static int32_t take_lines(const match *own, int32_t *lines, int32_t *first) {
    int32_t end = 0;
    *first = INT32_MAX;
    for (int32_t *line = own->lines; line < own->lines + own->count; line++) {
        *line = *line == GT_NONE ? (*lines)++ : *line;
        *first = GT_MIN(*first, *line);
        end = GT_MAX(end, *line + 1);
    }
    if (end - *first <= GT_MAX(own->count, *lines / GT_MOST_GROWTH))
        return end - *first;
    *first = 0; /* it has gaps in any case, and whole lines need no zeros filled in for their gradients */
    return *lines;
}

static int32_t *by_line(gt_arena *arena, const match *own, const int32_t *values, int32_t first,
                        int32_t count) {
    int32_t *ordered = gt_arena_filled(arena, (size_t)count, GT_NONE);
    for (int32_t i = 0; i < own->count; i++)
        ordered[own->lines[i] - first] = values[i];
    return ordered;
}

static void add_use(gt_lifter *l, matrix *x, gt_bucket *b, bool turned, const match *sides) {
    const match *units = &sides[UNITS], *sources = &sides[SOURCES];
    use u = {l->writer.program->tasks.count, .is_turned = turned, .has_biases = b->biases != NULL};
    b->unit_count = take_lines(units, &x->counts[turned], &u.first[UNITS]);
    b->source_count = take_lines(sources, &x->counts[!turned], &u.first[SOURCES]);
    while (x->cells.count < x->counts[UNITS])
        GT_PUSH(l->arena, x->cells, (gt_ints){0});
    for (int32_t i = 0; i < units->count * sources->count; i++) {
        int32_t at[] = {units->lines[i / sources->count], sources->lines[i % sources->count]};
        *reach(l->arena, &x->cells.at[at[turned]], at[!turned]) = b->weights[i];
        if (b->weights[i] != GT_NONE)
            l->homes.at[b->weights[i]] =
                (gt_home){(int32_t)(x - l->matrices.at) + 1, {at[turned], at[!turned]}};
    }
    for (int32_t m = 0; u.has_biases && m < units->count; m++)
        u.has_biases = allows(&x->biases[turned], units->lines[m], b->biases[m]);
    for (int32_t m = 0; u.has_biases && m < units->count; m++) {
        reach(l->arena, &x->biases[turned], u.first[UNITS] + b->unit_count - 1);
        x->biases[turned].at[units->lines[m]] = b->biases[m];
        if (b->biases[m] != GT_NONE)
            *gt_map_entry(l->arena, &x->lines_by_bias[turned], (uint64_t)b->biases[m]) = units->lines[m];
    }
    b->units = by_line(l->arena, units, b->units, u.first[UNITS], b->unit_count);
    b->sources = by_line(l->arena, sources, b->sources, u.first[SOURCES], b->source_count);
    b->biases = b->biases && !u.has_biases
                    ? by_line(l->arena, units, b->biases, u.first[UNITS], b->unit_count)
                    : NULL;
    x->largest = GT_MAX(x->largest, (int64_t)units->count * sources->count);
    GT_PUSH(l->arena, x->uses, u);
}

static match new_match(gt_arena *arena, int32_t members, int32_t lines) {
    return (match){members, members + lines, gt_arena_filled(arena, (size_t)members, GT_NONE),
                   gt_arena_filled(arena, (size_t)lines, GT_NONE)};
}

static bool try_sharing(gt_lifter *l, gt_bucket *b) {
    int32_t number = 0;
    for (int32_t i = 0; number == 0 && l->matrices.count > 0 && i < b->unit_count * b->source_count; i++)
        number = home_of(l, b->weights[i]).matrix;
    if (number == 0 && l->dot_terms > 0 && gt_find_matrix(b, &(gt_gemm){0}))
        return false; /* a graph with dots is as it was built, so the other uses will be in place too */
    if (number == 0)
        GT_PUSH(l->arena, l->matrices, (matrix){.is_layer = b->is_layer});
    while (l->homes.count < l->writer.program->invariant_count)
        GT_PUSH(l->arena, l->homes, (gt_home){0});
    matrix *x = &l->matrices.at[(number ? number : l->matrices.count) - 1];
    for (int turned = 0; turned < 2; turned++) {
        match sides[] = {new_match(l->arena, b->unit_count, x->counts[turned]),
                         new_match(l->arena, b->source_count, x->counts[!turned])};
        if (try_matching(l, x, b, turned, sides)) {
            add_use(l, x, b, turned, sides);
            return true;
        }
    }
    return false;
}

void gt_place_weights(gt_lifter *l, gt_bucket *b, bool may_share, gt_task *task) {
    if (!(may_share && try_sharing(l, b)))
        task->is_padded = place(l, b, &task->gemm);
    task->gemm.bias = b->biases ? gt_pack_offsets(l, b->biases, b->unit_count) : GT_NONE;
}

/* What no GEMM has needed becomes a hole. */
static int32_t *copy_seen(const gt_ints *list, int32_t *to) {
    for (int32_t i = 0; i < list->count; i++)
        to[i] = GT_MAX(list->at[i], GT_NONE);
    return to;
}

static void place_shared(gt_lifter *l, const matrix *x) {
    const int32_t *counts = x->counts;
    int32_t *weights = gt_arena_filled(l->arena, (size_t)counts[UNITS] * (size_t)counts[SOURCES], GT_NONE),
            biases[2];
    for (int32_t m = 0; m < counts[UNITS]; m++)
        copy_seen(&x->cells.at[m], weights + (size_t)m * (size_t)counts[SOURCES]);
    gt_bucket all = {
        .weights = weights, .unit_count = counts[UNITS], counts[SOURCES], .is_layer = x->is_layer};
    gt_gemm whole;
    const bool is_packed = place(l, &all, &whole);
    const int32_t strides[] = {whole.unit_stride, whole.source_stride};
    for (int side = UNITS; side <= SOURCES; side++) {
        const gt_ints *own = &x->biases[side];
        biases[side] = own->count > 0 ? gt_pack_offsets(l, copy_seen(own, own->at), own->count) : GT_NONE;
    }
    for (const use *u = x->uses.at; u < x->uses.at + x->uses.count; u++) {
        gt_task *task = &l->writer.program->tasks.at[u->task];
        task += task->kind != GT_TASK_GEMM;
        gt_gemm *p = &task->gemm;
        p->unit_stride = strides[u->is_turned];
        p->source_stride = strides[!u->is_turned];
        p->weights = whole.weights + u->first[UNITS] * p->unit_stride + u->first[SOURCES] * p->source_stride;
        p->bias = u->has_biases ? biases[u->is_turned] + u->first[UNITS] : p->bias;
        task->is_padded = is_packed && (gt_weights_run_by_source(p) ? p->sources == counts[!u->is_turned]
                                                                    : p->units == counts[u->is_turned]);
    }
    gt_arena_drop(l->arena, weights);
}

void gt_place_shared_matrices(gt_lifter *l) {
    for (const matrix *x = l->matrices.at; x < l->matrices.at + l->matrices.count; x++)
        place_shared(l, x);
    gt_arena_drop(l->arena, l->homes.at);
}

#include "io/export/onnx_tasks.h"

#include <math.h>

/* A constant of this shape, from offsets in the parameters. */
static int32_t invariants(gt_onnx_writer *w, gt_index index, gt_shape shape) {
    int32_t count = (int32_t)gt_shape_count(&shape);
    double *values = GT_TAKE(w->arena, double, count);
    for (int32_t i = 0; i < count; i++)
        values[i] = gt_parameter_or(w->predictor, gt_at(w->program, index, i), 0);
    int32_t value = gt_onnx_reals(w, shape, values);
    gt_arena_drop(w->arena, values);
    return value;
}

/* Units x sources. */
static int32_t weight_matrix(gt_onnx_writer *w, const gt_gemm *p) {
    int32_t *value = gt_map_entry(w->arena, &w->shared, gt_hash_weights(w->predictor, p));
    if (*value < 0) {
        int64_t count = (int64_t)p->units * p->sources;
        double *weights = GT_TAKE(w->arena, double, count);
        for (int64_t i = 0; i < count; i++)
            weights[i] = gt_weight_of(w->predictor, p, i % p->sources, i / p->sources);
        *value = gt_onnx_reals(w, (gt_shape){2, {p->units, p->sources}}, weights);
        gt_arena_drop(w->arena, weights);
    }
    return *value;
}

/* `bias` may be UNMADE. */
static int32_t multiply(gt_onnx_writer *w, const gt_gemm *p, int32_t in, int32_t weights, int32_t bias) {
    if (p->positions == 1)
        return gt_onnx_add_node(&w->model, &(gt_onnx_node){"Gemm", (const int32_t[]){in, weights, bias},
                                                           bias == UNMADE ? 2 : 3,
                                                           .attributes = {{"transB", .value = 1}}});
    int32_t columns = gt_onnx_split_columns(w, in, p->sources, p->positions),
            value = OP(w, "MatMul", weights, columns);
    value = bias == UNMADE ? value : OP(w, "Add", value, bias);
    return gt_onnx_along(w, "Flatten", 1, &value, 1);
}

/* Sums the finite sources, and counts each unit's other terms apart. Those add up to an infinity if all of
 * them are infinities of one sign, and otherwise to NaN. */
static int32_t multiply_present(gt_onnx_writer *w, const gt_gemm *p, int32_t in, int32_t weights,
                                int32_t bias) {
    int32_t zero = gt_onnx_scalar(&w->math, 0), one = gt_onnx_scalar(&w->math, 1),
            infinity = gt_onnx_scalar(&w->math, INFINITY), nan = gt_onnx_scalar(&w->math, NAN);
    int32_t finite = gt_onnx_is_finite(&w->math, in), infinite = OP(w, "Equal", OP(w, "Abs", in), infinity);
    int32_t flaws = OP(w, "Where", finite, zero, one),
            signs = OP(w, "Sign", OP(w, "Where", infinite, in, zero));
    int32_t weight_signs = OP(w, "Sign", weights), mask = OP(w, "Abs", weight_signs);
    int32_t count = multiply(w, p, flaws, mask, UNMADE),
            balance = multiply(w, p, signs, weight_signs, UNMADE);
    int32_t agree = OP(w, "Equal", OP(w, "Abs", balance), count);
    int32_t rest = OP(w, "Where", agree, OP(w, "Mul", balance, infinity), nan);
    int32_t clean = multiply(w, p, OP(w, "Where", finite, in, zero), weights, bias);
    int32_t reads_no_flaw = gt_onnx_is_zero(&w->math, count), flawed = OP(w, "Add", clean, rest);
    return OP(w, "Where", reads_no_flaw, clean, flawed);
}

static void write_gemm(gt_onnx_writer *w, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    int32_t in = gt_onnx_gather_index(w, gt_offsets_from(p->in), p->sources * p->positions),
            weights = weight_matrix(w, p);
    gt_shape bias_shape = p->positions == 1 ? (gt_shape){1, {p->units}} : (gt_shape){2, {p->units, 1}};
    int32_t bias = p->bias >= 0 ? invariants(w, gt_offsets_from(p->bias), bias_shape) : UNMADE;
    int32_t value =
        (gt_has_absent_weights(w->predictor, task) ? multiply_present : multiply)(w, p, in, weights, bias);
    if (p->accumulate) {
        int32_t before = gt_onnx_gather_index(w, gt_offsets_from(p->out), p->units * p->positions);
        value = OP(w, "Add", before, value);
    }
    gt_onnx_store_index(w, value, gt_offsets_from(p->out), p->units * p->positions);
}

/* Rows whose lengths are within a factor of two, padded to the longest: one matrix does them all. */
typedef struct {
    gt_ints rows;
    int32_t width;
} bucket;

enum { BUCKETS = 33 };

static void sort_into_buckets(const gt_onnx_writer *w, gt_index start, int32_t count,
                              bucket buckets[BUCKETS]) {
    for (int32_t r = 0; r < count; r++) {
        int32_t length = gt_at(w->program, start, r + 1) - gt_at(w->program, start, r), bits = 0;
        while (length >> bits)
            bits++;
        GT_PUSH(w->arena, buckets[bits].rows, r);
        buckets[bits].width = GT_MAX(buckets[bits].width, length);
    }
}

/* For each row in turn, the entries of `index`. None, and padding, are `filler` or else the row's first. */
static int32_t *list_entries(const gt_onnx_writer *w, const bucket *b, gt_index start, gt_index index,
                             const int32_t *filler) {
    if ((int64_t)b->rows.count * b->width > INT32_MAX)
        gt_arena_overflow(w->arena, "terms in one step", (int64_t)b->rows.count * b->width, INT32_MAX);
    int32_t *entries = GT_TAKE(w->arena, int32_t, b->rows.count * b->width), *next = entries;
    for (const int32_t *r = b->rows.at; r < b->rows.at + b->rows.count; r++) {
        int32_t first = gt_at(w->program, start, *r), end = gt_at(w->program, start, *r + 1);
        for (int32_t e = first; e < first + b->width; e++) {
            int32_t entry = e < end ? gt_at(w->program, index, e) : -1;
            *next++ = entry >= 0 ? entry : filler ? *filler : gt_at(w->program, index, first);
        }
    }
    return entries;
}

static int32_t gather_entries(gt_onnx_writer *w, const bucket *b, gt_index start, gt_index index,
                              const int32_t *filler) {
    int32_t *offsets = list_entries(w, b, start, index, filler),
            value = gt_onnx_gather(w, offsets, b->rows.count * b->width);
    gt_arena_drop(w->arena, offsets);
    return value;
}

static int32_t invariant_factors(gt_onnx_writer *w, const gt_spmm *spmm, const bucket *b) {
    int32_t count = b->rows.count * b->width,
            *offsets = list_entries(w, b, spmm->start, spmm->factor, &(int32_t){-1});
    double *factors = GT_TAKE(w->arena, double, count);
    for (int32_t i = 0; i < count; i++)
        factors[i] = gt_parameter_or(w->predictor, offsets[i], 1);
    int32_t value = gt_onnx_row_operand(w, (gt_shape){1, {count}}, factors);
    gt_arena_drop(w->arena, offsets);
    gt_arena_drop(w->arena, factors);
    return value;
}

static int32_t add_up_entries(gt_onnx_writer *w, const gt_spmm *spmm, const bucket *b) {
    int32_t value = gather_entries(w, b, spmm->start, spmm->source, &(int32_t){ZEROS});
    if (!gt_index_is_none(spmm->factor)) {
        int32_t factors = spmm->invariant_factors
                              ? invariant_factors(w, spmm, b)
                              : gather_entries(w, b, spmm->start, spmm->factor, &(int32_t){ONES});
        value = OP(w, "Mul", value, factors);
    }
    if (b->width == 1)
        return value;
    int32_t terms = gt_onnx_split_columns(w, value, b->rows.count, b->width),
            axes = gt_onnx_sizes(w, 1, &(int64_t){2});
    return gt_onnx_add_node(&w->model, &(gt_onnx_node){"ReduceSum", (const int32_t[]){terms, axes}, 2,
                                                       .attributes = {{"keepdims", .value = 0}}});
}

static void write_spmm_bucket(gt_onnx_writer *w, const gt_spmm *spmm, const bucket *b) {
    int32_t count = b->rows.count, *offsets = GT_TAKE(w->arena, int32_t, count);
    double *biases = GT_TAKE(w->arena, double, count);
    for (int32_t i = 0; i < count; i++) {
        offsets[i] = gt_at(w->program, spmm->out, b->rows.at[i]);
        biases[i] = gt_parameter_or(w->predictor, gt_at(w->program, spmm->bias, b->rows.at[i]), 0);
    }
    int32_t value = b->width > 0 ? add_up_entries(w, spmm, b) : gt_onnx_repeat_row(w, biases, count);
    if (b->width > 0 && !gt_index_is_none(spmm->bias)) {
        int32_t bias = gt_onnx_row_operand(w, (gt_shape){1, {count}}, biases);
        value = OP(w, "Add", value, bias);
    }
    if (spmm->accumulate) {
        int32_t before = gt_onnx_gather(w, offsets, count);
        value = OP(w, "Add", before, value);
    }
    gt_onnx_store(w, value, offsets, count);
    gt_arena_drop(w->arena, offsets);
    gt_arena_drop(w->arena, biases);
}

static void write_spmm(gt_onnx_writer *w, const gt_task *task) {
    const gt_spmm *spmm = &task->spmm;
    if (gt_spmm_is_copy(w->program, spmm)) { /* its readers gather from the sources themselves */
        for (int32_t r = 0; r < spmm->count; r++)
            *gt_onnx_place_of(w, gt_at(w->program, spmm->out, r)) =
                gt_onnx_location_of(w, gt_at(w->program, spmm->source, r));
        return;
    }
    bucket buckets[BUCKETS] = {0};
    sort_into_buckets(w, spmm->start, spmm->count, buckets);
    for (bucket *b = buckets; b < buckets + BUCKETS; b++) {
        if (b->rows.count > 0)
            write_spmm_bucket(w, spmm, b);
        gt_arena_drop(w->arena, b->rows.at);
    }
}

static void write_min_max(gt_onnx_writer *w, const gt_task *task) {
    const gt_min_max *min_max = &task->min_max;
    bucket buckets[BUCKETS] = {0};
    sort_into_buckets(w, min_max->start, min_max->count, buckets);
    for (bucket *b = buckets; b < buckets + BUCKETS; b++) {
        if (b->rows.count == 0)
            continue;
        int32_t entries = gather_entries(w, b, min_max->start, min_max->source, NULL);
        int32_t rows = gt_onnx_split_columns(w, entries, b->rows.count, b->width);
        int32_t value = gt_onnx_add_node(
            &w->model,
            &(gt_onnx_node){min_max->op == GT_OP_MAX ? "ReduceMax" : "ReduceMin", &rows, 1,
                            .attributes = {{"axes", .value = 2, .is_list = true}, {"keepdims", .value = 0}}});
        for (int32_t i = 0; i < b->rows.count; i++)
            b->rows.at[i] += min_max->out;
        gt_onnx_store(w, value, b->rows.at, b->rows.count);
        gt_arena_drop(w->arena, b->rows.at);
    }
}

/* Batch x count x width, from item numbers of batch x count x 1. */
static int32_t read_items(gt_onnx_writer *w, const gt_lookup *p, int32_t numbers) {
    if (p->invariant_table) {
        int32_t table = weight_matrix(w, &(gt_gemm){.units = p->items,
                                                    .sources = p->width,
                                                    .weights = p->table,
                                                    .source_stride = 1,
                                                    .unit_stride = p->width});
        return OP(w, "GatherND", table, numbers);
    }
    int32_t table = gt_onnx_split_columns(
        w, gt_onnx_gather_index(w, gt_offsets_from(p->table), p->items * p->width), p->items, p->width);
    int32_t spread = OP(w, "Expand", numbers, gt_onnx_sizes(w, 3, (const int64_t[]){1, 1, p->width}));
    return gt_onnx_along(w, "GatherElements", 1, (const int32_t[]){table, spread}, 2);
}

/* A bad index gives NaN, where ONNX would wrap it around or round it. */
static void write_gather(gt_onnx_writer *w, const gt_task *task) {
    const gt_lookup *p = &task->lookup;
    int32_t indices = gt_onnx_split_columns(w, gt_onnx_gather_index(w, p->index, p->count), p->count, 1),
            one = gt_onnx_scalar(&w->math, 1);
    int32_t clipped = OP(w, "Clip", OP(w, "Floor", indices), one, gt_onnx_scalar(&w->math, p->items));
    int32_t is_good = OP(w, "Equal", clipped, indices),
            from_zero = OP(w, "Sub", OP(w, "Where", is_good, indices, one), one);
    int32_t numbers = gt_onnx_cast(&w->math, from_zero, GT_ONNX_INT64);
    int32_t items = read_items(w, p, numbers),
            value = OP(w, "Where", is_good, items, gt_onnx_scalar(&w->math, NAN));
    gt_onnx_store_index(w, gt_onnx_along(w, "Flatten", 1, &value, 1), gt_offsets_from(p->values),
                        p->count * p->width);
}

static int32_t random_matrix(gt_onnx_writer *w, int32_t width) {
    int32_t zeros = gt_onnx_column_of_zeros(w), shape = gt_onnx_sizes(w, 2, (const int64_t[]){1, width});
    int32_t like = OP(w, "Expand", zeros, shape);
    return OP(w, "RandomUniformLike", like);
}

static int32_t read_leaf(gt_onnx_writer *w, gt_op op, gt_index at, int32_t lanes) {
    if (op == GT_OP_INPUT)
        return gt_onnx_gather_index(w, at, lanes);
    if (op == GT_OP_RANDOM)
        return random_matrix(w, lanes);
    double first = gt_parameter_or(w->predictor, gt_at(w->program, at, 0), 0);
    for (int32_t lane = 1; lane < lanes; lane++)
        if (gt_parameter_or(w->predictor, gt_at(w->program, at, lane), 0) != first)
            return invariants(w, at, (gt_shape){1, {lanes}});
    return gt_onnx_row_operand(w, (gt_shape){0}, &first);
}

static void write_map(gt_onnx_writer *w, const gt_task *task) {
    const gt_map_task *map = &task->map;
    int32_t length, values[GT_MAX_EXPRESSION] = {0}, value = UNMADE;
    const int32_t *code = gt_interned(&w->program->expressions, map->expression, &length);
    const gt_map_operand *operand = w->program->operands.at + map->operands;
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        int32_t in[3];
        for (int which = 0; which < 3; which++)
            in[which] = values[gt_instruction_operand(code[i], which)];
        value = values[i] = gt_op_arity[op] == 0 ? read_leaf(w, op, (operand++)->at, map->lanes)
                                                 : gt_onnx_apply(&w->math, op, in);
    }
    gt_onnx_store_index(w, value, gt_offsets_from(map->out), map->lanes);
}

/* One field of the instructions of a level that have this op. */
static gt_ints list_field(const gt_onnx_writer *w, const gt_nodes_task *nodes, int32_t level, gt_op op,
                          int field) {
    const int32_t *starts = w->program->tables.at + nodes->levels;
    gt_ints list = {0};
    for (int32_t i = starts[level]; i < starts[level + 1]; i++)
        if (gt_instruction_at(w->program, nodes, i)[GT_CODE_OP] == (int32_t)op)
            GT_PUSH(w->arena, list, gt_instruction_at(w->program, nodes, i)[field]);
    return list;
}

static int32_t repeat_parameters(gt_onnx_writer *w, gt_ints offsets) {
    double *row = GT_TAKE(w->arena, double, offsets.count);
    for (int32_t i = 0; i < offsets.count; i++)
        row[i] = gt_parameter_or(w->predictor, offsets.at[i], 0);
    int32_t value = gt_onnx_repeat_row(w, row, offsets.count);
    gt_arena_drop(w->arena, row);
    return value;
}

static void write_like_nodes(gt_onnx_writer *w, const gt_nodes_task *nodes, int32_t level, gt_op op) {
    gt_ints out = list_field(w, nodes, level, op, GT_CODE_OUT);
    if (out.count == 0)
        return;
    int32_t in[3] = {0};
    for (int which = 0; which < (op == GT_OP_CONST ? 1 : gt_op_arity[op]); which++) {
        gt_ints offsets = list_field(w, nodes, level, op, GT_CODE_A + which);
        in[which] =
            op == GT_OP_CONST ? repeat_parameters(w, offsets) : gt_onnx_gather(w, offsets.at, offsets.count);
        gt_arena_drop(w->arena, offsets.at);
    }
    gt_onnx_store(w,
                  op == GT_OP_CONST    ? in[0]
                  : op == GT_OP_RANDOM ? random_matrix(w, out.count)
                                       : gt_onnx_apply(&w->math, op, in),
                  out.at, out.count);
    gt_arena_drop(w->arena, out.at);
}

static void write_nodes(gt_onnx_writer *w, const gt_task *task) {
    for (int32_t level = 0; level < task->nodes.level_count; level++)
        for (int op = 0; op < GT_OP_COUNT; op++)
            write_like_nodes(w, &task->nodes, level, (gt_op)op);
}

/* A predictor has no other kinds than these, its load and its store. */
void gt_onnx_write_piece(gt_onnx_writer *w, const gt_outline_piece *piece) {
    static void (*const writers[])(gt_onnx_writer *, const gt_task *) = {
        [GT_TASK_GEMM] = write_gemm,       [GT_TASK_SPMM] = write_spmm, [GT_TASK_GATHER] = write_gather,
        [GT_TASK_MIN_MAX] = write_min_max, [GT_TASK_MAP] = write_map,   [GT_TASK_NODES] = write_nodes};
    for (int32_t i = 0; i < piece->inputs.count; i++)
        w->locations[gt_piece_input_offset(piece) + i] = w->locations[piece->inputs.at[i]];
    w->predictor = &piece->predictor;
    w->program = piece->predictor.program;
    w->base = piece->base;
    for (const gt_task *task = w->predictor->tasks; task->kind != GT_TASK_STORE; task++)
        if (task->kind != GT_TASK_LOAD)
            writers[task->kind](w, task);
    w->base = 0;
}

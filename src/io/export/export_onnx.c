/* Writes an outline as ONNX. Each task gives matrices of batch x lanes, and each activation is a column of
 * one. Dense layers become Gemm, convolutions MatMul, and sparse layers Gather and ReduceSum. A pruned layer
 * that still runs dense takes three products, to keep NaNs and infinities from units that do not read them.
 * A scan becomes a Scan, and a map takes its instances as more rows. */
#include <math.h>

#include "io/export/export.h"
#include "io/export/onnx_index.h"
#include "io/export/onnx_math.h"

/* In a list of activations, these stand for columns of zeros and of ones. */
enum { ZEROS = -1, ONES = -2, FIXED_COLUMNS = 2 };
enum { UNMADE = -1 };
/* A map that reads this many more outside values than its item has is a Scan, so that those are not copied
 * for each instance. */
enum { FEW_OUTSIDE_READS = 16 };

typedef struct {
    int32_t value, width;
    int32_t offset; /* among the matrices that a gather is joining, or -1 */
} matrix;

typedef struct {
    int32_t matrix, column;
} location;

typedef struct {
    const gt_outline *outline;
    const gt_predictor *predictor; /* of the present piece */
    const gt_program *program;
    int32_t base; /* of its activations in the outline; 0 between pieces */
    const char *path;
    gt_onnx_heading heading;
    gt_arena *arena;
    gt_onnx model;
    gt_onnx_math math;
    GT_LIST(matrix) matrices;
    location *locations; /* by offset in the outline, from ONES on */
    gt_map shared;       /* constant matrices, by gt_hash_weights */
    int32_t rows;        /* a matrix with the present number of rows */
    int32_t zeros;       /* rows x 1 */
} writer;

#define OP(w, ...) GT_ONNX_OP(&(w)->model, __VA_ARGS__)

static bool is_in_doubles(const writer *w) {
    return w->heading.type == GT_ONNX_DOUBLE;
}

/* A constant in the model's own type. */
static int32_t reals(writer *w, gt_shape shape, const double *values) {
    int64_t count = gt_shape_count(&shape);
    void *converted = gt_arena_take(w->arena, (size_t)count, gt_element_bytes(w->outline->dtype));
    gt_convert_elements(w->outline->dtype, converted, GT_FLOAT64, values, count);
    int32_t value = gt_onnx_add_constant(&w->model, w->heading.type, shape, converted);
    gt_arena_drop(w->arena, converted);
    return value;
}

static int32_t sizes(writer *w, int count, const int64_t *values) {
    return gt_onnx_add_constant(&w->model, GT_ONNX_INT64, (gt_shape){1, {count}}, values);
}

/* In a new shape, 0 keeps the batch. */
static int32_t split_columns(writer *w, int32_t value, int32_t outer, int32_t inner) {
    int32_t shape = sizes(w, 3, (const int64_t[]){0, outer, inner});
    return OP(w, "Reshape", value, shape);
}

static int32_t along(writer *w, const char *op, int axis, const int32_t *inputs, int32_t count) {
    return gt_onnx_add_node(&w->model,
                            &(gt_onnx_node){op, inputs, count, .attributes = {{"axis", .value = axis}}});
}

static int32_t column_of_zeros(writer *w) {
    if (w->zeros == UNMADE) {
        int32_t shape = OP(w, "Shape", w->rows), first = sizes(w, 1, &(int64_t){0});
        int32_t batch = OP(w, "Gather", shape, first), one = sizes(w, 1, &(int64_t){1});
        int32_t column = along(w, "Concat", 0, (const int32_t[]){batch, one}, 2);
        w->zeros = OP(w, "ConstantOfShape", column);
        w->zeros = is_in_doubles(w) ? gt_onnx_cast(&w->math, w->zeros, GT_ONNX_DOUBLE) : w->zeros;
    }
    return w->zeros;
}

/* A constant that is added to each row of a matrix, or multiplies it. onnxruntime drops a single double that
 * as a float is 0 or 1, so such a one is spread over the batch, which hides it. */
static int32_t row_operand(writer *w, gt_shape shape, const double *values) {
    int32_t value = reals(w, shape, values);
    float rounded = (float)values[0];
    bool is_at_risk = is_in_doubles(w) && gt_shape_count(&shape) == 1 && (rounded == 0 || rounded == 1) &&
                      rounded != values[0];
    return is_at_risk ? OP(w, "Expand", value, OP(w, "Shape", column_of_zeros(w))) : value;
}

/* The same row for the whole batch. */
static int32_t repeat_row(writer *w, const double *row, int32_t count) {
    int32_t zeros = column_of_zeros(w), values = row_operand(w, (gt_shape){1, {count}}, row);
    return OP(w, "Add", zeros, values);
}

static int32_t random_matrix(writer *w, int32_t width) {
    int32_t zeros = column_of_zeros(w), shape = sizes(w, 2, (const int64_t[]){1, width});
    int32_t like = OP(w, "Expand", zeros, shape);
    return OP(w, "RandomUniformLike", like);
}

static location *place_of(const writer *w, int32_t offset) {
    return &w->locations[offset < 0 ? offset : w->base + offset];
}

static void store(writer *w, int32_t value, const int32_t *offsets, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        *place_of(w, offsets[i]) = (location){w->matrices.count, i};
    GT_PUSH(w->arena, w->matrices, (matrix){value, count, -1});
}

static location location_of(writer *w, int32_t offset) {
    location found = *place_of(w, offset);
    if (found.matrix != UNMADE)
        return found;
    store(w, repeat_row(w, (const double[]){0, 1}, FIXED_COLUMNS), (const int32_t[]){ZEROS, ONES},
          FIXED_COLUMNS);
    return *place_of(w, offset);
}

/* A matrix with these activations as its columns. */
static int32_t gather(writer *w, const int32_t *offsets, int32_t count) {
    int32_t *columns = GT_TAKE(w->arena, int32_t, count), width = 0;
    gt_ints joined = {0};
    for (int32_t i = 0; i < count; i++) {
        location at = location_of(w, offsets[i]);
        matrix *from = &w->matrices.at[at.matrix];
        if (from->offset < 0) {
            from->offset = width;
            width += from->width;
            GT_PUSH(w->arena, joined, from->value);
        }
        columns[i] = from->offset + at.column;
    }
    for (int32_t i = 0; i < count; i++)
        w->matrices.at[place_of(w, offsets[i])->matrix].offset = -1;
    int32_t value = joined.count == 1 ? joined.at[0] : along(w, "Concat", 1, joined.at, joined.count);
    value = gt_onnx_take_columns(&w->model, value, width, columns, count);
    gt_arena_drop(w->arena, columns);
    gt_arena_drop(w->arena, joined.at);
    return value;
}

static int32_t *list_offsets(const writer *w, gt_index index, int32_t count) {
    int32_t *offsets = GT_TAKE(w->arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        offsets[i] = gt_at(w->program, index, i);
    return offsets;
}

static int32_t gather_index(writer *w, gt_index index, int32_t count) {
    int32_t *offsets = list_offsets(w, index, count), value = gather(w, offsets, count);
    gt_arena_drop(w->arena, offsets);
    return value;
}

static void store_index(writer *w, int32_t value, gt_index index, int32_t count) {
    int32_t *offsets = list_offsets(w, index, count);
    store(w, value, offsets, count);
    gt_arena_drop(w->arena, offsets);
}

/* A constant of this shape, from offsets in the parameters. */
static int32_t invariants(writer *w, gt_index index, gt_shape shape) {
    int32_t count = (int32_t)gt_shape_count(&shape);
    double *values = GT_TAKE(w->arena, double, count);
    for (int32_t i = 0; i < count; i++)
        values[i] = gt_parameter_or(w->predictor, gt_at(w->program, index, i), 0);
    int32_t value = reals(w, shape, values);
    gt_arena_drop(w->arena, values);
    return value;
}

/* Units x sources. */
static int32_t weight_matrix(writer *w, const gt_gemm *p) {
    int32_t *value = gt_map_entry(w->arena, &w->shared, gt_hash_weights(w->predictor, p));
    if (*value < 0) {
        int64_t count = (int64_t)p->units * p->sources;
        double *weights = GT_TAKE(w->arena, double, count);
        for (int64_t i = 0; i < count; i++)
            weights[i] = gt_weight_of(w->predictor, p, i % p->sources, i / p->sources);
        *value = reals(w, (gt_shape){2, {p->units, p->sources}}, weights);
        gt_arena_drop(w->arena, weights);
    }
    return *value;
}

/* `bias` may be UNMADE. */
static int32_t multiply(writer *w, const gt_gemm *p, int32_t in, int32_t weights, int32_t bias) {
    if (p->positions == 1)
        return gt_onnx_add_node(&w->model, &(gt_onnx_node){"Gemm", (const int32_t[]){in, weights, bias},
                                                           bias == UNMADE ? 2 : 3,
                                                           .attributes = {{"transB", .value = 1}}});
    int32_t columns = split_columns(w, in, p->sources, p->positions),
            value = OP(w, "MatMul", weights, columns);
    value = bias == UNMADE ? value : OP(w, "Add", value, bias);
    return along(w, "Flatten", 1, &value, 1);
}

/* Sums the finite sources, and counts each unit's other terms apart. Those add up to an infinity if all of
 * them are infinities of one sign, and otherwise to NaN. */
static int32_t multiply_present(writer *w, const gt_gemm *p, int32_t in, int32_t weights, int32_t bias) {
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

static void write_gemm(writer *w, const gt_task *task) {
    const gt_gemm *p = &task->gemm;
    int32_t in = gather_index(w, gt_offsets_from(p->in), p->sources * p->positions),
            weights = weight_matrix(w, p);
    gt_shape bias_shape = p->positions == 1 ? (gt_shape){1, {p->units}} : (gt_shape){2, {p->units, 1}};
    int32_t bias = p->bias >= 0 ? invariants(w, gt_offsets_from(p->bias), bias_shape) : UNMADE;
    int32_t value =
        (gt_has_absent_weights(w->predictor, task) ? multiply_present : multiply)(w, p, in, weights, bias);
    if (p->accumulate) {
        int32_t before = gather_index(w, gt_offsets_from(p->out), p->units * p->positions);
        value = OP(w, "Add", before, value);
    }
    store_index(w, value, gt_offsets_from(p->out), p->units * p->positions);
}

/* Rows whose lengths are within a factor of two, padded to the longest: one matrix does them all. */
typedef struct {
    gt_ints rows;
    int32_t width;
} bucket;

enum { BUCKETS = 33 };

static void sort_into_buckets(const writer *w, gt_index start, int32_t count, bucket buckets[BUCKETS]) {
    for (int32_t r = 0; r < count; r++) {
        int32_t length = gt_at(w->program, start, r + 1) - gt_at(w->program, start, r), bits = 0;
        while (length >> bits)
            bits++;
        GT_PUSH(w->arena, buckets[bits].rows, r);
        buckets[bits].width = GT_MAX(buckets[bits].width, length);
    }
}

/* For each row in turn, the entries of `index`. None, and padding, are `filler` or else the row's first. */
static int32_t *list_entries(const writer *w, const bucket *b, gt_index start, gt_index index,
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

static int32_t gather_entries(writer *w, const bucket *b, gt_index start, gt_index index,
                              const int32_t *filler) {
    int32_t *offsets = list_entries(w, b, start, index, filler),
            value = gather(w, offsets, b->rows.count * b->width);
    gt_arena_drop(w->arena, offsets);
    return value;
}

static int32_t invariant_factors(writer *w, const gt_spmm *spmm, const bucket *b) {
    int32_t count = b->rows.count * b->width,
            *offsets = list_entries(w, b, spmm->start, spmm->factor, &(int32_t){-1});
    double *factors = GT_TAKE(w->arena, double, count);
    for (int32_t i = 0; i < count; i++)
        factors[i] = gt_parameter_or(w->predictor, offsets[i], 1);
    int32_t value = row_operand(w, (gt_shape){1, {count}}, factors);
    gt_arena_drop(w->arena, offsets);
    gt_arena_drop(w->arena, factors);
    return value;
}

static int32_t add_up_entries(writer *w, const gt_spmm *spmm, const bucket *b) {
    int32_t value = gather_entries(w, b, spmm->start, spmm->source, &(int32_t){ZEROS});
    if (!gt_index_is_none(spmm->factor)) {
        int32_t factors = spmm->invariant_factors
                              ? invariant_factors(w, spmm, b)
                              : gather_entries(w, b, spmm->start, spmm->factor, &(int32_t){ONES});
        value = OP(w, "Mul", value, factors);
    }
    if (b->width == 1)
        return value;
    int32_t terms = split_columns(w, value, b->rows.count, b->width), axes = sizes(w, 1, &(int64_t){2});
    return gt_onnx_add_node(&w->model, &(gt_onnx_node){"ReduceSum", (const int32_t[]){terms, axes}, 2,
                                                       .attributes = {{"keepdims", .value = 0}}});
}

static void write_spmm_bucket(writer *w, const gt_spmm *spmm, const bucket *b) {
    int32_t count = b->rows.count, *offsets = GT_TAKE(w->arena, int32_t, count);
    double *biases = GT_TAKE(w->arena, double, count);
    for (int32_t i = 0; i < count; i++) {
        offsets[i] = gt_at(w->program, spmm->out, b->rows.at[i]);
        biases[i] = gt_parameter_or(w->predictor, gt_at(w->program, spmm->bias, b->rows.at[i]), 0);
    }
    int32_t value = b->width > 0 ? add_up_entries(w, spmm, b) : repeat_row(w, biases, count);
    if (b->width > 0 && !gt_index_is_none(spmm->bias)) {
        int32_t bias = row_operand(w, (gt_shape){1, {count}}, biases);
        value = OP(w, "Add", value, bias);
    }
    if (spmm->accumulate) {
        int32_t before = gather(w, offsets, count);
        value = OP(w, "Add", before, value);
    }
    store(w, value, offsets, count);
    gt_arena_drop(w->arena, offsets);
    gt_arena_drop(w->arena, biases);
}

static void write_spmm(writer *w, const gt_task *task) {
    const gt_spmm *spmm = &task->spmm;
    if (gt_spmm_is_copy(w->program, spmm)) { /* its readers gather from the sources themselves */
        for (int32_t r = 0; r < spmm->count; r++)
            *place_of(w, gt_at(w->program, spmm->out, r)) =
                location_of(w, gt_at(w->program, spmm->source, r));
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

static void write_min_max(writer *w, const gt_task *task) {
    const gt_min_max *min_max = &task->min_max;
    bucket buckets[BUCKETS] = {0};
    sort_into_buckets(w, min_max->start, min_max->count, buckets);
    for (bucket *b = buckets; b < buckets + BUCKETS; b++) {
        if (b->rows.count == 0)
            continue;
        int32_t entries = gather_entries(w, b, min_max->start, min_max->source, NULL);
        int32_t rows = split_columns(w, entries, b->rows.count, b->width);
        int32_t value = gt_onnx_add_node(
            &w->model,
            &(gt_onnx_node){min_max->op == GT_OP_MAX ? "ReduceMax" : "ReduceMin", &rows, 1,
                            .attributes = {{"axes", .value = 2, .is_list = true}, {"keepdims", .value = 0}}});
        for (int32_t i = 0; i < b->rows.count; i++)
            b->rows.at[i] += min_max->out;
        store(w, value, b->rows.at, b->rows.count);
        gt_arena_drop(w->arena, b->rows.at);
    }
}

/* Batch x count x width, from item numbers of batch x count x 1. */
static int32_t read_items(writer *w, const gt_lookup *p, int32_t numbers) {
    if (p->invariant_table) {
        int32_t table = weight_matrix(w, &(gt_gemm){.units = p->items,
                                                    .sources = p->width,
                                                    .weights = p->table,
                                                    .source_stride = 1,
                                                    .unit_stride = p->width});
        return OP(w, "GatherND", table, numbers);
    }
    int32_t table =
        split_columns(w, gather_index(w, gt_offsets_from(p->table), p->items * p->width), p->items, p->width);
    int32_t spread = OP(w, "Expand", numbers, sizes(w, 3, (const int64_t[]){1, 1, p->width}));
    return along(w, "GatherElements", 1, (const int32_t[]){table, spread}, 2);
}

/* A bad index gives NaN, where ONNX would wrap it around or round it. */
static void write_gather(writer *w, const gt_task *task) {
    const gt_lookup *p = &task->lookup;
    int32_t indices = split_columns(w, gather_index(w, p->index, p->count), p->count, 1),
            one = gt_onnx_scalar(&w->math, 1);
    int32_t clipped = OP(w, "Clip", OP(w, "Floor", indices), one, gt_onnx_scalar(&w->math, p->items));
    int32_t is_good = OP(w, "Equal", clipped, indices),
            from_zero = OP(w, "Sub", OP(w, "Where", is_good, indices, one), one);
    int32_t numbers = gt_onnx_cast(&w->math, from_zero, GT_ONNX_INT64);
    int32_t items = read_items(w, p, numbers),
            value = OP(w, "Where", is_good, items, gt_onnx_scalar(&w->math, NAN));
    store_index(w, along(w, "Flatten", 1, &value, 1), gt_offsets_from(p->values), p->count * p->width);
}

static int32_t read_leaf(writer *w, gt_op op, gt_index at, int32_t lanes) {
    if (op == GT_OP_INPUT)
        return gather_index(w, at, lanes);
    if (op == GT_OP_RANDOM)
        return random_matrix(w, lanes);
    double first = gt_parameter_or(w->predictor, gt_at(w->program, at, 0), 0);
    for (int32_t lane = 1; lane < lanes; lane++)
        if (gt_parameter_or(w->predictor, gt_at(w->program, at, lane), 0) != first)
            return invariants(w, at, (gt_shape){1, {lanes}});
    return row_operand(w, (gt_shape){0}, &first);
}

static void write_map(writer *w, const gt_task *task) {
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
    store_index(w, value, gt_offsets_from(map->out), map->lanes);
}

/* One field of the instructions of a level that have this op. */
static gt_ints list_field(const writer *w, const gt_nodes_task *nodes, int32_t level, gt_op op, int field) {
    const int32_t *starts = w->program->tables.at + nodes->levels;
    gt_ints list = {0};
    for (int32_t i = starts[level]; i < starts[level + 1]; i++)
        if (gt_instruction_at(w->program, nodes, i)[GT_CODE_OP] == (int32_t)op)
            GT_PUSH(w->arena, list, gt_instruction_at(w->program, nodes, i)[field]);
    return list;
}

static int32_t repeat_parameters(writer *w, gt_ints offsets) {
    double *row = GT_TAKE(w->arena, double, offsets.count);
    for (int32_t i = 0; i < offsets.count; i++)
        row[i] = gt_parameter_or(w->predictor, offsets.at[i], 0);
    int32_t value = repeat_row(w, row, offsets.count);
    gt_arena_drop(w->arena, row);
    return value;
}

static void write_like_nodes(writer *w, const gt_nodes_task *nodes, int32_t level, gt_op op) {
    gt_ints out = list_field(w, nodes, level, op, GT_CODE_OUT);
    if (out.count == 0)
        return;
    int32_t in[3] = {0};
    for (int which = 0; which < (op == GT_OP_CONST ? 1 : gt_op_arity[op]); which++) {
        gt_ints offsets = list_field(w, nodes, level, op, GT_CODE_A + which);
        in[which] = op == GT_OP_CONST ? repeat_parameters(w, offsets) : gather(w, offsets.at, offsets.count);
        gt_arena_drop(w->arena, offsets.at);
    }
    store(w,
          op == GT_OP_CONST    ? in[0]
          : op == GT_OP_RANDOM ? random_matrix(w, out.count)
                               : gt_onnx_apply(&w->math, op, in),
          out.at, out.count);
    gt_arena_drop(w->arena, out.at);
}

static void write_nodes(writer *w, const gt_task *task) {
    for (int32_t level = 0; level < task->nodes.level_count; level++)
        for (int op = 0; op < GT_OP_COUNT; op++)
            write_like_nodes(w, &task->nodes, level, (gt_op)op);
}

/* A predictor has no other kinds than these, its load and its store. */
static void write_piece(writer *w, const gt_outline_piece *piece) {
    static void (*const writers[])(writer *, const gt_task *) = {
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

static void store_range(writer *w, int32_t value, int32_t first, int32_t count) {
    store_index(w, value, gt_offsets_from(first), count);
}

static int32_t gather_list(writer *w, gt_ints offsets) {
    return offsets.count > 0 ? gather(w, offsets.at, offsets.count) : UNMADE;
}

/* The offsets below its arguments that a loop's body reads, each once. */
static gt_ints list_outside_reads(const writer *w, const gt_outline_part *part) {
    gt_ints found = {0};
    gt_map seen = {0};
    for (const gt_outline_part *inner = part; inner < w->outline->parts.at + part->end; inner++) {
        const gt_ints none = {0}, *lists[] = {&none, &none, &none, &none};
        if (inner != part)
            lists[0] = inner->is_loop ? &inner->loop.first_state : &inner->piece.inputs;
        if (inner->is_loop) {
            lists[1] = inner != part ? &inner->loop.items : &none;
            lists[2] = &inner->loop.next_state;
            lists[3] = &inner->loop.outputs;
        }
        for (size_t k = 0; k < GT_LENGTH(lists); k++)
            for (int32_t i = 0; i < lists[k]->count; i++) {
                const int32_t offset = lists[k]->at[i];
                if (offset < part->loop.arguments && ++*gt_map_entry(w->arena, &seen, (uint64_t)offset) == 0)
                    GT_PUSH(w->arena, found, offset);
            }
    }
    gt_map_drop(w->arena, &seen);
    return found;
}

static int32_t with_columns(writer *w, int32_t value, int32_t columns) {
    int32_t shape = sizes(w, 2, (const int64_t[]){-1, columns});
    return OP(w, "Reshape", value, shape);
}

static void write_parts(writer *w, const gt_outline_part *first, const gt_outline_part *end);

/* The matrices that a body starts from. */
typedef struct {
    int32_t state, item, outside;
} body_inputs;

/* Gives its outputs, and the next state in *state. Its rows need not be those around it, so it shares none of
 * their matrices. */
static int32_t write_body(writer *w, const gt_outline_part *part, gt_ints outside, body_inputs in,
                          int32_t *state) {
    const gt_outline_loop *loop = &part->loop;
    const int32_t rows = w->rows, zeros = w->zeros;
    const location fixed[] = {w->locations[ZEROS], w->locations[ONES]};
    location *hidden = GT_TAKE(w->arena, location, outside.count);
    for (int32_t i = 0; i < outside.count; i++)
        hidden[i] = w->locations[outside.at[i]];
    w->rows = in.item;
    w->locations[ZEROS].matrix = w->locations[ONES].matrix = w->zeros = UNMADE;
    store(w, in.outside, outside.at, outside.count);
    store_range(w, in.state, loop->arguments, loop->first_state.count);
    store_range(w, in.item, loop->arguments + loop->first_state.count, loop->item_size);
    write_parts(w, part + 1, w->outline->parts.at + part->end);
    *state = gather_list(w, loop->next_state);
    const int32_t outputs = gather_list(w, loop->outputs);
    for (int32_t i = 0; i < outside.count; i++)
        w->locations[outside.at[i]] = hidden[i];
    gt_arena_drop(w->arena, hidden);
    w->locations[ZEROS] = fixed[0];
    w->locations[ONES] = fixed[1];
    w->rows = rows;
    w->zeros = zeros;
    return outputs;
}

/* The same matrix for each instance, as rows x count x columns. */
static int32_t spread(writer *w, int32_t value, int32_t count, int32_t columns) {
    int32_t once = split_columns(w, value, 1, columns), shape = sizes(w, 3, (const int64_t[]){1, count, 1});
    return OP(w, "Expand", once, shape);
}

/* Zeros stand in for items that nothing reads, since they tell the count. */
static void write_loop(writer *w, const gt_outline_part *part) {
    const gt_outline_loop *loop = &part->loop;
    const gt_ints outside = list_outside_reads(w, part);
    const int32_t item_size = GT_MAX(loop->item_size, 1), stacked = loop->count * loop->outputs.count;
    int32_t items =
        loop->item_size > 0 ? gather_list(w, loop->items) : spread(w, column_of_zeros(w), loop->count, 1);
    body_inputs in = {.outside = gather_list(w, outside)};
    int32_t ends[2] = {gather_list(w, loop->first_state)}, next_state;
    if (loop->first_state.count == 0 && outside.count <= item_size + FEW_OUTSIDE_READS) {
        in.item = with_columns(w, items, item_size);
        if (outside.count > 0)
            in.outside = with_columns(w, spread(w, in.outside, loop->count, outside.count), outside.count);
        ends[1] = write_body(w, part, outside, in, &next_state);
    } else {
        ends[1] = split_columns(w, items, loop->count, item_size);
        gt_onnx_scan scan =
            gt_onnx_begin_scan(&w->model, w->heading.type, loop->first_state.count, item_size);
        in.state = scan.state.value;
        in.item = scan.item.value;
        const int32_t outputs = write_body(w, part, outside, in, &next_state);
        gt_onnx_end_scan(&w->model, &scan, next_state, (gt_onnx_port){outputs, loop->outputs.count}, ends);
    }
    store_range(w, ends[0], loop->last_state, loop->first_state.count);
    if (stacked > 0)
        store_range(w, with_columns(w, ends[1], stacked), loop->stack, stacked);
    gt_arena_drop(w->arena, outside.at);
}

static void write_parts(writer *w, const gt_outline_part *first, const gt_outline_part *end) {
    for (const gt_outline_part *part = first; part < end; part = w->outline->parts.at + part->end)
        if (part->is_loop)
            write_loop(w, part);
        else
            write_piece(w, &part->piece);
}

static gt_status write_model(gt_arena *arena, void *context, gt_error *err) {
    writer *w = context;
    const gt_outline *outline = w->outline;
    w->math = (gt_onnx_math){&w->model, w->heading.type};
    w->arena = w->model.arena = arena;
    w->locations = GT_TAKE(arena, location, (int64_t)outline->value_count + FIXED_COLUMNS) + FIXED_COLUMNS;
    w->locations[ZEROS].matrix = w->locations[ONES].matrix = w->zeros = UNMADE;
    w->rows = GT_ONNX_INPUT;
    store_range(w, GT_ONNX_INPUT, 0, outline->inputs);
    write_parts(w, outline->parts.at, outline->parts.at + outline->parts.count);
    int32_t result = gather_list(w, outline->outputs);
    gt_onnx_add_node(&w->model, &(gt_onnx_node){"Identity", &result, 1, .is_output = true});
    return gt_onnx_write(&w->model, &w->heading, w->path, err);
}

gt_status gt_export_onnx(const char *path, const gt_outline *outline, const char *stem,
                         const gt_metadata *metadata, size_t metadata_count, gt_error *err) {
    writer w = {outline, .path = path,
                .heading = {stem, outline->inputs, outline->outputs.count,
                            outline->dtype == GT_FLOAT64 ? GT_ONNX_DOUBLE : GT_ONNX_FLOAT, metadata,
                            metadata_count}};
    return gt_with_arena(write_model, &w, err);
}

/* Writes a predictor as ONNX. Each task gives matrices of batch x lanes, and each slot of V is a column of
 * one. */
#include "io/export.h"
#include "io/onnx.h"

/* In a list of slots, these stand for columns of zeros and of ones. */
enum { ZEROS = -1, ONES = -2, FIXED_COLUMNS = 2 };
enum { UNMADE = -1 };

typedef struct {
    int32_t value, width;
    int32_t offset; /* among the matrices that a gather is joining, or -1 */
} matrix;

typedef struct {
    int32_t matrix, column;
} home;

typedef struct {
    const gt_predictor *predictor;
    const gt_program *program;
    const char *path;
    gt_onnx_heading heading;
    gt_arena *arena;
    gt_onnx model;
    GT_LIST(matrix) matrices;
    home *homes;        /* by slot, from ONES on */
    gt_interner shared; /* a recurrence applies the same weights many times */
    gt_ints shared_values;
    int32_t zeros; /* batch x 1 */
} writer;

#define OP(w, ...) GT_ONNX_OP(&(w)->model, __VA_ARGS__)

static int32_t floats(writer *w, gt_shape shape, const float *values) {
    return gt_onnx_add_constant(&w->model, GT_ONNX_FLOAT, shape, values);
}

static int32_t scalar(writer *w, float value) {
    return floats(w, (gt_shape){0}, &value);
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
        int32_t shape = OP(w, "Shape", GT_ONNX_INPUT), first = sizes(w, 1, &(int64_t){0});
        int32_t batch = OP(w, "Gather", shape, first), one = sizes(w, 1, &(int64_t){1});
        int32_t column = along(w, "Concat", 0, (const int32_t[]){batch, one}, 2);
        w->zeros = OP(w, "ConstantOfShape", column);
    }
    return w->zeros;
}

/* The same row for the whole batch. */
static int32_t repeat_row(writer *w, const float *row, int32_t count) {
    int32_t zeros = column_of_zeros(w), values = floats(w, (gt_shape){1, {count}}, row);
    return OP(w, "Add", zeros, values);
}

static int32_t random_matrix(writer *w, int32_t width) {
    int32_t zeros = column_of_zeros(w), shape = sizes(w, 2, (const int64_t[]){1, width});
    int32_t like = OP(w, "Expand", zeros, shape);
    return OP(w, "RandomUniformLike", like);
}

static void store(writer *w, int32_t value, const int32_t *slots, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        w->homes[slots[i]] = (home){w->matrices.count, i};
    GT_PUSH(w->arena, w->matrices, (matrix){value, count, -1});
}

static home home_of(writer *w, int32_t slot) {
    home found = w->homes[slot];
    if (found.matrix != UNMADE)
        return found;
    store(w, repeat_row(w, (const float[]){0, 1}, FIXED_COLUMNS), (const int32_t[]){ZEROS, ONES},
          FIXED_COLUMNS);
    return w->homes[slot];
}

/* A matrix with these slots as its columns. */
static int32_t gather(writer *w, const int32_t *slots, int32_t count) {
    int32_t *columns = GT_TAKE(w->arena, int32_t, count), width = 0;
    gt_ints joined = {0};
    bool in_order = true;
    for (int32_t i = 0; i < count; i++) {
        home at = home_of(w, slots[i]);
        matrix *from = &w->matrices.at[at.matrix];
        if (from->offset < 0) {
            from->offset = width;
            width += from->width;
            GT_PUSH(w->arena, joined, from->value);
        }
        columns[i] = from->offset + at.column;
        in_order &= columns[i] == i;
    }
    for (int32_t i = 0; i < count; i++)
        w->matrices.at[w->homes[slots[i]].matrix].offset = -1;
    int32_t value = joined.count == 1 ? joined.at[0] : along(w, "Concat", 1, joined.at, joined.count);
    if (!in_order || count != width) {
        int32_t indices = gt_onnx_add_constant(&w->model, GT_ONNX_INT32, (gt_shape){1, {count}}, columns);
        value = along(w, "Gather", 1, (const int32_t[]){value, indices}, 2);
    }
    gt_arena_drop(w->arena, columns);
    gt_arena_drop(w->arena, joined.at);
    return value;
}

static int32_t *list_slots(const writer *w, gt_index index, int32_t count) {
    int32_t *slots = GT_TAKE(w->arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        slots[i] = gt_at(w->program, index, i);
    return slots;
}

static int32_t gather_index(writer *w, gt_index index, int32_t count) {
    int32_t *slots = list_slots(w, index, count), value = gather(w, slots, count);
    gt_arena_drop(w->arena, slots);
    return value;
}

static void store_index(writer *w, int32_t value, gt_index index, int32_t count) {
    int32_t *slots = list_slots(w, index, count);
    store(w, value, slots, count);
    gt_arena_drop(w->arena, slots);
}

/* A constant of this shape, from places in U. */
static int32_t uniforms(writer *w, gt_index index, gt_shape shape) {
    int32_t count = (int32_t)gt_shape_count(&shape);
    float *values = GT_TAKE(w->arena, float, count);
    for (int32_t i = 0; i < count; i++)
        values[i] = gt_uniform_or(w->predictor, gt_at(w->program, index, i), 0);
    int32_t value = floats(w, shape, values);
    gt_arena_drop(w->arena, values);
    return value;
}

/* Units x sources. */
static int32_t weight_matrix(writer *w, const gt_product *p) {
    const int32_t key[] = {p->weights, p->source_stride, p->unit_stride, p->sources, p->units};
    int32_t number = gt_intern(w->arena, &w->shared, key, GT_LENGTH(key));
    if (number == w->shared_values.count) {
        int64_t count = (int64_t)p->units * p->sources;
        float *weights = GT_TAKE(w->arena, float, count);
        for (int64_t i = 0; i < count; i++)
            weights[i] = gt_weight_of(w->predictor, p, i % p->sources, i / p->sources);
        int32_t value = floats(w, (gt_shape){2, {p->units, p->sources}}, weights);
        GT_PUSH(w->arena, w->shared_values, value);
        gt_arena_drop(w->arena, weights);
    }
    return w->shared_values.at[number];
}

static void write_product(writer *w, const gt_product *p) {
    int32_t in = gather_index(w, gt_slots_from(p->in), p->sources * p->positions),
            weights = weight_matrix(w, p);
    gt_shape bias_shape = p->positions == 1 ? (gt_shape){1, {p->units}} : (gt_shape){2, {p->units, 1}};
    int32_t bias = p->bias >= 0 ? uniforms(w, gt_slots_from(p->bias), bias_shape) : UNMADE, value;
    if (p->positions == 1) {
        value = gt_onnx_add_node(&w->model, &(gt_onnx_node){"Gemm", (const int32_t[]){in, weights, bias},
                                                            p->bias >= 0 ? 3 : 2,
                                                            .attributes = {{"transB", .value = 1}}});
    } else {
        in = split_columns(w, in, p->sources, p->positions);
        value = OP(w, "MatMul", weights, in);
        value = p->bias >= 0 ? OP(w, "Add", value, bias) : value;
        value = along(w, "Flatten", 1, &value, 1);
    }
    if (p->accumulate) {
        int32_t before = gather_index(w, gt_slots_from(p->out), p->units * p->positions);
        value = OP(w, "Add", before, value);
    }
    store_index(w, value, gt_slots_from(p->out), p->units * p->positions);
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
    int32_t *slots = list_entries(w, b, start, index, filler),
            value = gather(w, slots, b->rows.count * b->width);
    gt_arena_drop(w->arena, slots);
    return value;
}

static int32_t uniform_factors(writer *w, const gt_sum *sum, const bucket *b) {
    int32_t count = b->rows.count * b->width,
            *places = list_entries(w, b, sum->start, sum->factor, &(int32_t){-1});
    float *factors = GT_TAKE(w->arena, float, count);
    for (int32_t i = 0; i < count; i++)
        factors[i] = gt_uniform_or(w->predictor, places[i], 1);
    int32_t value = floats(w, (gt_shape){1, {count}}, factors);
    gt_arena_drop(w->arena, places);
    gt_arena_drop(w->arena, factors);
    return value;
}

static int32_t add_up_entries(writer *w, const gt_sum *sum, const bucket *b) {
    int32_t value = gather_entries(w, b, sum->start, sum->source, &(int32_t){ZEROS});
    if (!gt_index_is_none(sum->factor)) {
        int32_t factors = sum->uniform_factors
                              ? uniform_factors(w, sum, b)
                              : gather_entries(w, b, sum->start, sum->factor, &(int32_t){ONES});
        value = OP(w, "Mul", value, factors);
    }
    if (b->width == 1)
        return value;
    int32_t terms = split_columns(w, value, b->rows.count, b->width), axes = sizes(w, 1, &(int64_t){2});
    return gt_onnx_add_node(&w->model, &(gt_onnx_node){"ReduceSum", (const int32_t[]){terms, axes}, 2,
                                                       .attributes = {{"keepdims", .value = 0}}});
}

static void write_sum_bucket(writer *w, const gt_sum *sum, const bucket *b) {
    int32_t count = b->rows.count, *slots = GT_TAKE(w->arena, int32_t, count);
    float *biases = GT_TAKE(w->arena, float, count);
    for (int32_t i = 0; i < count; i++) {
        slots[i] = gt_at(w->program, sum->out, b->rows.at[i]);
        biases[i] = gt_uniform_or(w->predictor, gt_at(w->program, sum->bias, b->rows.at[i]), 0);
    }
    int32_t value = b->width > 0 ? add_up_entries(w, sum, b) : repeat_row(w, biases, count);
    if (b->width > 0 && !gt_index_is_none(sum->bias)) {
        int32_t bias = floats(w, (gt_shape){1, {count}}, biases);
        value = OP(w, "Add", value, bias);
    }
    if (sum->accumulate) {
        int32_t before = gather(w, slots, count);
        value = OP(w, "Add", before, value);
    }
    store(w, value, slots, count);
    gt_arena_drop(w->arena, slots);
    gt_arena_drop(w->arena, biases);
}

static void write_sum(writer *w, const gt_sum *sum) {
    if (gt_sum_is_copy(w->program, sum)) { /* its readers gather from the sources themselves */
        for (int32_t r = 0; r < sum->count; r++)
            w->homes[gt_at(w->program, sum->out, r)] = home_of(w, gt_at(w->program, sum->source, r));
        return;
    }
    bucket buckets[BUCKETS] = {0};
    sort_into_buckets(w, sum->start, sum->count, buckets);
    for (bucket *b = buckets; b < buckets + BUCKETS; b++) {
        if (b->rows.count > 0)
            write_sum_bucket(w, sum, b);
        gt_arena_drop(w->arena, b->rows.at);
    }
}

static void write_extreme(writer *w, const gt_extreme *extreme) {
    bucket buckets[BUCKETS] = {0};
    sort_into_buckets(w, extreme->start, extreme->count, buckets);
    for (bucket *b = buckets; b < buckets + BUCKETS; b++) {
        if (b->rows.count == 0)
            continue;
        int32_t entries = gather_entries(w, b, extreme->start, extreme->source, NULL);
        int32_t rows = split_columns(w, entries, b->rows.count, b->width);
        int32_t value = gt_onnx_add_node(
            &w->model,
            &(gt_onnx_node){extreme->op == GT_OP_MAX ? "ReduceMax" : "ReduceMin", &rows, 1,
                            .attributes = {{"axes", .value = 2, .is_list = true}, {"keepdims", .value = 0}}});
        for (int32_t i = 0; i < b->rows.count; i++)
            b->rows.at[i] += extreme->out;
        store(w, value, b->rows.at, b->rows.count);
        gt_arena_drop(w->arena, b->rows.at);
    }
}

static int32_t is_zero(writer *w, int32_t value) {
    int32_t zero = scalar(w, 0);
    return OP(w, "Equal", value, zero);
}

/* The ops that ONNX does not have. */
static int32_t compose(writer *w, gt_op op, const int32_t in[3]) {
    if (op == GT_OP_LESS) {
        int32_t less = OP(w, "Less", in[0], in[1]);
        return gt_onnx_add_node(
            &w->model, &(gt_onnx_node){"Cast", &less, 1, .attributes = {{"to", .value = GT_ONNX_FLOAT}}});
    }
    if (op == GT_OP_SELECT) {
        int32_t is_false = is_zero(w, in[0]);
        return OP(w, "Where", is_false, in[2], in[1]);
    }
    int32_t zero = scalar(w, 0);
    if (op == GT_OP_FINITE) {
        int32_t difference = OP(w, "Sub", in[0], in[0]), is_finite = is_zero(w, difference);
        return OP(w, "Where", is_finite, in[0], zero);
    }
    int32_t first_is_zero = is_zero(w, in[0]), second_is_zero = is_zero(w, in[1]);
    int32_t vanishes = OP(w, "Or", first_is_zero, second_is_zero), product = OP(w, "Mul", in[0], in[1]);
    return OP(w, "Where", vanishes, zero, product);
}

static int32_t apply(writer *w, gt_op op, const int32_t in[3]) {
    _Static_assert(GT_OP_COUNT == 30, "a new op needs its ONNX form, here or in compose");
    static const char *const names[GT_OP_COUNT] = {
        [GT_OP_MULTIPLY] = "Mul", [GT_OP_ADD] = "Add",         [GT_OP_SUBTRACT] = "Sub",
        [GT_OP_DIVIDE] = "Div",   [GT_OP_POWER] = "Pow",       [GT_OP_NEGATE] = "Neg",
        [GT_OP_EXP] = "Exp",      [GT_OP_LOG] = "Log",         [GT_OP_SQRT] = "Sqrt",
        [GT_OP_ABS] = "Abs",      [GT_OP_SIN] = "Sin",         [GT_OP_COS] = "Cos",
        [GT_OP_TANH] = "Tanh",    [GT_OP_SIGMOID] = "Sigmoid", [GT_OP_RELU] = "Relu",
        [GT_OP_ERF] = "Erf",      [GT_OP_MAX] = "Max",         [GT_OP_SOFTPLUS] = "Softplus",
        [GT_OP_MIN] = "Min",      [GT_OP_DETACH] = "Identity"};
    if (!names[op])
        return compose(w, op, in);
    return gt_onnx_add_node(&w->model,
                            &(gt_onnx_node){.op = names[op], .inputs = in, .input_count = gt_op_arity[op]});
}

static int32_t read_leaf(writer *w, gt_op op, gt_index at, int32_t lanes) {
    if (op == GT_OP_INPUT)
        return gather_index(w, at, lanes);
    if (op == GT_OP_RANDOM)
        return random_matrix(w, lanes);
    float first = gt_uniform_or(w->predictor, gt_at(w->program, at, 0), 0);
    for (int32_t lane = 1; lane < lanes; lane++)
        if (gt_uniform_or(w->predictor, gt_at(w->program, at, lane), 0) != first)
            return uniforms(w, at, (gt_shape){1, {lanes}});
    return scalar(w, first);
}

static void write_map(writer *w, const gt_map_task *map) {
    int32_t length, values[GT_MAX_EXPRESSION] = {0}, value = UNMADE;
    const int32_t *code = gt_interned(&w->program->expressions, map->expression, &length);
    const gt_operand_places *operand = w->program->operands.at + map->operands;
    for (int32_t i = 0; i < length; i++) {
        gt_op op = gt_instruction_op(code[i]);
        int32_t in[3];
        for (int which = 0; which < 3; which++)
            in[which] = values[gt_instruction_operand(code[i], which)];
        value = values[i] =
            gt_op_arity[op] == 0 ? read_leaf(w, op, (operand++)->at, map->lanes) : apply(w, op, in);
    }
    store_index(w, value, gt_slots_from(map->out), map->lanes);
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

static int32_t repeat_uniforms(writer *w, gt_ints places) {
    float *row = GT_TAKE(w->arena, float, places.count);
    for (int32_t i = 0; i < places.count; i++)
        row[i] = gt_uniform_or(w->predictor, places.at[i], 0);
    int32_t value = repeat_row(w, row, places.count);
    gt_arena_drop(w->arena, row);
    return value;
}

static void write_like_nodes(writer *w, const gt_nodes_task *nodes, int32_t level, gt_op op) {
    gt_ints out = list_field(w, nodes, level, op, GT_CODE_OUT);
    if (out.count == 0)
        return;
    int32_t in[3] = {0};
    for (int which = 0; which < (op == GT_OP_CONST ? 1 : gt_op_arity[op]); which++) {
        gt_ints places = list_field(w, nodes, level, op, GT_CODE_A + which);
        in[which] = op == GT_OP_CONST ? repeat_uniforms(w, places) : gather(w, places.at, places.count);
        gt_arena_drop(w->arena, places.at);
    }
    store(w,
          op == GT_OP_CONST    ? in[0]
          : op == GT_OP_RANDOM ? random_matrix(w, out.count)
                               : apply(w, op, in),
          out.at, out.count);
    gt_arena_drop(w->arena, out.at);
}

static void write_task(writer *w, const gt_task *task) {
    switch (task->kind) {
    case GT_TASK_LOAD:
        store_index(w, GT_ONNX_INPUT, gt_slots_from(task->load.out), task->load.columns);
        break;
    case GT_TASK_PRODUCT: write_product(w, &task->product); break;
    case GT_TASK_SUM: write_sum(w, &task->sum); break;
    case GT_TASK_EXTREME: write_extreme(w, &task->extreme); break;
    case GT_TASK_MAP: write_map(w, &task->map); break;
    case GT_TASK_NODES:
        for (int32_t level = 0; level < task->nodes.level_count; level++)
            for (int op = 0; op < GT_OP_COUNT; op++)
                write_like_nodes(w, &task->nodes, level, (gt_op)op);
        break;
    default: {
        int32_t result = gather_index(w, task->store.slots, task->store.columns);
        gt_onnx_add_node(&w->model, &(gt_onnx_node){"Identity", &result, 1, .is_output = true});
    }
    }
}

static gt_status write_model(gt_arena *arena, void *context, gt_error *err) {
    writer *w = context;
    w->arena = w->model.arena = arena;
    w->homes = GT_TAKE(arena, home, (int64_t)w->program->slot_count + FIXED_COLUMNS) + FIXED_COLUMNS;
    w->homes[ZEROS].matrix = w->homes[ONES].matrix = w->zeros = UNMADE;
    for (int32_t i = 0; i < w->predictor->task_count; i++)
        write_task(w, &w->predictor->tasks[i]);
    return gt_onnx_write(&w->model, &w->heading, w->path, err);
}

gt_status gt_export_onnx(const char *path, const gt_predictor *predictor, const char *stem,
                         const gt_metadata *metadata, size_t metadata_count, gt_error *err) {
    writer w = {predictor, predictor->program, path,
                .heading = {stem, predictor->inputs, predictor->outputs, metadata, metadata_count}};
    return gt_with_arena(write_model, &w, err);
}

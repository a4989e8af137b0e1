#include "io/export/onnx_index.h"

#include "io/export/index_formula.h"

enum { LONGEST_LISTED_RUN = 32 };

static int32_t sizes(gt_onnx *model, int count, const int64_t *values) {
    return gt_onnx_add_constant(model, GT_ONNX_INT64, (gt_shape){1, {count}}, values);
}

static int32_t integer(gt_onnx *model, int32_t value) {
    return gt_onnx_add_constant(model, GT_ONNX_INT32, (gt_shape){0}, &value);
}

static int32_t count_up_to(gt_onnx *model, int32_t count) {
    int32_t zero = integer(model, 0), end = integer(model, count), one = integer(model, 1);
    return GT_ONNX_OP(model, "Range", zero, end, one);
}

static int32_t write_run(gt_onnx *model, const gt_index_formula *f) {
    if (f->count <= LONGEST_LISTED_RUN) {
        int32_t entries[LONGEST_LISTED_RUN];
        for (int32_t i = 0; i < f->count; i++)
            entries[i] = f->first + i * f->stride;
        return gt_onnx_add_constant(model, GT_ONNX_INT32, (gt_shape){1, {f->count}}, entries);
    }
    int32_t places = count_up_to(model, f->count), stride = integer(model, f->stride),
            first = integer(model, f->first);
    return GT_ONNX_OP(model, "Add", GT_ONNX_OP(model, "Mul", places, stride), first);
}

/* A runtime works it out once, when it loads the model. */
static int32_t write_formula(gt_onnx *model, const gt_index_formula *f) {
    if (f->kind == GT_INDEX_RUN)
        return write_run(model, f);
    if (f->kind == GT_INDEX_TABLE)
        return gt_onnx_add_constant(model, GT_ONNX_INT32, (gt_shape){1, {f->count}}, f->table);
    int32_t a = write_formula(model, f->a), b = write_formula(model, f->b);
    if (f->kind == GT_INDEX_JOINED)
        return gt_onnx_add_node(model, &(gt_onnx_node){"Concat", (const int32_t[]){a, b}, 2,
                                                       .attributes = {{"axis", .value = 0}}});
    int32_t rounds = count_up_to(model, f->count / f->a->count),
            upright = sizes(model, 2, (const int64_t[]){-1, 1});
    int32_t moves = GT_ONNX_OP(model, "Mul", GT_ONNX_OP(model, "Reshape", rounds, upright), b);
    int32_t flat = sizes(model, 1, &(int64_t){-1});
    return GT_ONNX_OP(model, "Reshape", GT_ONNX_OP(model, "Add", moves, a), flat);
}

int32_t gt_onnx_take_columns(gt_onnx *model, int32_t matrix, int32_t width, const int32_t *columns,
                             int32_t count) {
    const gt_index_formula *f = gt_find_index_formula(model->arena, columns, count);
    if (f->kind != GT_INDEX_RUN || f->stride != 1)
        return gt_onnx_add_node(model,
                                &(gt_onnx_node){"Gather", (const int32_t[]){matrix, write_formula(model, f)},
                                                2, .attributes = {{"axis", .value = 1}}});
    if (count == width)
        return matrix;
    int32_t first = sizes(model, 1, &(int64_t){f->first}),
            end = sizes(model, 1, &(int64_t){f->first + count}), axis = sizes(model, 1, &(int64_t){1});
    return GT_ONNX_OP(model, "Slice", matrix, first, end, axis);
}

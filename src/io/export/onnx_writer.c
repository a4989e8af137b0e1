#include "io/export/onnx_writer.h"

#include "io/export/onnx_index.h"

static bool is_in_doubles(const gt_onnx_writer *w) {
    return w->heading.type == GT_ONNX_DOUBLE;
}

int32_t gt_onnx_reals(gt_onnx_writer *w, gt_shape shape, const double *values) {
    int64_t count = gt_shape_count(&shape);
    void *converted = gt_arena_take(w->arena, (size_t)count, gt_element_bytes(w->outline->dtype));
    gt_convert_elements(w->outline->dtype, converted, GT_FLOAT64, values, count);
    int32_t value = gt_onnx_add_constant(&w->model, w->heading.type, shape, converted);
    gt_arena_drop(w->arena, converted);
    return value;
}

int32_t gt_onnx_sizes(gt_onnx_writer *w, int count, const int64_t *values) {
    return gt_onnx_add_constant(&w->model, GT_ONNX_INT64, (gt_shape){1, {count}}, values);
}

int32_t gt_onnx_split_columns(gt_onnx_writer *w, int32_t value, int32_t outer, int32_t inner) {
    int32_t shape = gt_onnx_sizes(w, 3, (const int64_t[]){0, outer, inner});
    return OP(w, "Reshape", value, shape);
}

int32_t gt_onnx_along(gt_onnx_writer *w, const char *op, int axis, const int32_t *inputs, int32_t count) {
    return gt_onnx_add_node(&w->model,
                            &(gt_onnx_node){op, inputs, count, .attributes = {{"axis", .value = axis}}});
}

int32_t gt_onnx_column_of_zeros(gt_onnx_writer *w) {
    if (w->zeros == UNMADE) {
        int32_t shape = OP(w, "Shape", w->rows), first = gt_onnx_sizes(w, 1, &(int64_t){0});
        int32_t batch = OP(w, "Gather", shape, first), one = gt_onnx_sizes(w, 1, &(int64_t){1});
        int32_t column = gt_onnx_along(w, "Concat", 0, (const int32_t[]){batch, one}, 2);
        w->zeros = OP(w, "ConstantOfShape", column);
        w->zeros = is_in_doubles(w) ? gt_onnx_cast(&w->math, w->zeros, GT_ONNX_DOUBLE) : w->zeros;
    }
    return w->zeros;
}

int32_t gt_onnx_row_operand(gt_onnx_writer *w, gt_shape shape, const double *values) {
    int32_t value = gt_onnx_reals(w, shape, values);
    float rounded = (float)values[0];
    bool is_at_risk = is_in_doubles(w) && gt_shape_count(&shape) == 1 && (rounded == 0 || rounded == 1) &&
                      rounded != values[0];
    return is_at_risk ? OP(w, "Expand", value, OP(w, "Shape", gt_onnx_column_of_zeros(w))) : value;
}

int32_t gt_onnx_repeat_row(gt_onnx_writer *w, const double *row, int32_t count) {
    int32_t zeros = gt_onnx_column_of_zeros(w), values = gt_onnx_row_operand(w, (gt_shape){1, {count}}, row);
    return OP(w, "Add", zeros, values);
}

gt_onnx_location *gt_onnx_place_of(const gt_onnx_writer *w, int32_t offset) {
    return &w->locations[offset < 0 ? offset : w->base + offset];
}

void gt_onnx_store(gt_onnx_writer *w, int32_t value, const int32_t *offsets, int32_t count) {
    for (int32_t i = 0; i < count; i++)
        *gt_onnx_place_of(w, offsets[i]) = (gt_onnx_location){w->matrices.count, i};
    GT_PUSH(w->arena, w->matrices, (gt_onnx_matrix){value, count, -1});
}

gt_onnx_location gt_onnx_location_of(gt_onnx_writer *w, int32_t offset) {
    gt_onnx_location found = *gt_onnx_place_of(w, offset);
    if (found.matrix != UNMADE)
        return found;
    gt_onnx_store(w, gt_onnx_repeat_row(w, (const double[]){0, 1}, FIXED_COLUMNS),
                  (const int32_t[]){ZEROS, ONES}, FIXED_COLUMNS);
    return *gt_onnx_place_of(w, offset);
}

int32_t gt_onnx_gather(gt_onnx_writer *w, const int32_t *offsets, int32_t count) {
    int32_t *columns = GT_TAKE(w->arena, int32_t, count), width = 0;
    gt_ints joined = {0};
    for (int32_t i = 0; i < count; i++) {
        gt_onnx_location at = gt_onnx_location_of(w, offsets[i]);
        gt_onnx_matrix *from = &w->matrices.at[at.matrix];
        if (from->offset < 0) {
            from->offset = width;
            width += from->width;
            GT_PUSH(w->arena, joined, from->value);
        }
        columns[i] = from->offset + at.column;
    }
    for (int32_t i = 0; i < count; i++)
        w->matrices.at[gt_onnx_place_of(w, offsets[i])->matrix].offset = -1;
    int32_t value = joined.count == 1 ? joined.at[0] : gt_onnx_along(w, "Concat", 1, joined.at, joined.count);
    value = gt_onnx_take_columns(&w->model, value, width, columns, count);
    gt_arena_drop(w->arena, columns);
    gt_arena_drop(w->arena, joined.at);
    return value;
}

static int32_t *list_offsets(const gt_onnx_writer *w, gt_index index, int32_t count) {
    int32_t *offsets = GT_TAKE(w->arena, int32_t, count);
    for (int32_t i = 0; i < count; i++)
        offsets[i] = gt_at(w->program, index, i);
    return offsets;
}

int32_t gt_onnx_gather_index(gt_onnx_writer *w, gt_index index, int32_t count) {
    int32_t *offsets = list_offsets(w, index, count), value = gt_onnx_gather(w, offsets, count);
    gt_arena_drop(w->arena, offsets);
    return value;
}

void gt_onnx_store_index(gt_onnx_writer *w, int32_t value, gt_index index, int32_t count) {
    int32_t *offsets = list_offsets(w, index, count);
    gt_onnx_store(w, value, offsets, count);
    gt_arena_drop(w->arena, offsets);
}

#include "io/export/onnx.h"

#include <string.h>

#include "io/output.h"

enum { IR_VERSION = 7, OPERATOR_SET = 13 };

/* Field numbers, from ONNX's schema. */
enum { MODEL_IR_VERSION = 1, MODEL_PRODUCER = 2, MODEL_PRODUCER_VERSION = 3, MODEL_GRAPH = 7 };
enum {
    MODEL_OPERATOR_SET = 8,
    MODEL_METADATA = 14,
    OPERATOR_SET_VERSION = 2,
    ENTRY_KEY = 1,
    ENTRY_VALUE = 2
};
enum { GRAPH_NODE = 1, GRAPH_NAME = 2, GRAPH_INITIALIZER = 5, GRAPH_INPUT = 11, GRAPH_OUTPUT = 12 };
enum { NODE_INPUT = 1, NODE_OUTPUT = 2, NODE_OP = 4, NODE_ATTRIBUTE = 5 };
enum {
    ATTRIBUTE_NAME = 1,
    ATTRIBUTE_INT = 3,
    ATTRIBUTE_GRAPH = 6,
    ATTRIBUTE_INTS = 8,
    ATTRIBUTE_KIND = 20,
    KIND_INT = 2,
    KIND_GRAPH = 5,
    KIND_INTS = 7
};
enum { TENSOR_SIZE = 1, TENSOR_TYPE = 2, TENSOR_NAME = 8, TENSOR_DATA = 9 };
enum { VALUE_NAME = 1, VALUE_TYPE = 2, TYPE_TENSOR = 1, TYPE_ELEMENT = 1, TYPE_SHAPE = 2 };
enum { SHAPE_DIMENSION = 1, DIMENSION_SIZE = 1, DIMENSION_NAME = 2 };

enum { WIRE_VARINT = 0, WIRE_BYTES = 2 };

static void put_raw(gt_onnx *model, gt_bytes *to, const void *bytes, size_t count) {
    if (count > (size_t)(INT32_MAX - to->count))
        gt_arena_overflow(model->arena, "bytes in an ONNX file", (int64_t)count + to->count, INT32_MAX);
    GT_RESERVE(model->arena, *to, (int64_t)count);
    if (count > 0)
        memcpy(to->at + to->count, bytes, count);
    to->count += (int32_t)count;
}

static void put_varint(gt_onnx *model, gt_bytes *to, uint64_t number) {
    uint8_t bytes[GT_LONGEST_VARINT];
    size_t count = 0;
    for (; number >= 0x80; number >>= 7)
        bytes[count++] = (uint8_t)(number | 0x80);
    bytes[count++] = (uint8_t)number;
    put_raw(model, to, bytes, count);
}

static void put_integer(gt_onnx *model, gt_bytes *to, unsigned field, int64_t value) {
    put_varint(model, to, field << 3 | WIRE_VARINT);
    put_varint(model, to, (uint64_t)value);
}

static void put_bytes(gt_onnx *model, gt_bytes *to, unsigned field, const void *bytes, size_t count) {
    put_varint(model, to, field << 3 | WIRE_BYTES);
    put_varint(model, to, count);
    put_raw(model, to, bytes, count);
}

static void put_text(gt_onnx *model, gt_bytes *to, unsigned field, const char *text) {
    put_bytes(model, to, field, text, strlen(text));
}

/* Uses the message up. */
static void put_message(gt_onnx *model, gt_bytes *to, unsigned field, gt_bytes *message) {
    put_bytes(model, to, field, message->at, (size_t)message->count);
    gt_arena_drop(model->arena, message->at);
    *message = (gt_bytes){0};
}

static void put_name(gt_onnx *model, gt_bytes *to, unsigned field, int32_t value) {
    char name[16];
    snprintf(name, sizeof name, "v%d", value);
    put_text(model, to, field, value == GT_ONNX_INPUT ? "x" : value == GT_ONNX_OUTPUT ? "y" : name);
}

static void put_attribute(gt_onnx *model, gt_bytes *node, gt_onnx_attribute attribute) {
    gt_bytes part = {0};
    put_text(model, &part, ATTRIBUTE_NAME, attribute.name);
    put_integer(model, &part, attribute.is_list ? ATTRIBUTE_INTS : ATTRIBUTE_INT, attribute.value);
    put_integer(model, &part, ATTRIBUTE_KIND, attribute.is_list ? KIND_INTS : KIND_INT);
    put_message(model, node, NODE_ATTRIBUTE, &part);
}

int32_t gt_onnx_add_node(gt_onnx *model, const gt_onnx_node *node) {
    int32_t result = node->is_output ? GT_ONNX_OUTPUT : model->value_count++;
    gt_bytes message = {0};
    for (int32_t i = 0; i < node->input_count; i++)
        put_name(model, &message, NODE_INPUT, node->inputs[i]);
    put_name(model, &message, NODE_OUTPUT, result);
    put_text(model, &message, NODE_OP, node->op);
    for (size_t i = 0; i < GT_LENGTH(node->attributes) && node->attributes[i].name; i++)
        put_attribute(model, &message, node->attributes[i]);
    put_message(model, &model->graph, GRAPH_NODE, &message);
    return result;
}

int32_t gt_onnx_add_constant(gt_onnx *model, gt_onnx_type type, gt_shape shape, const void *data) {
    gt_bytes message = {0};
    for (int i = 0; i < shape.rank; i++)
        put_integer(model, &message, TENSOR_SIZE, shape.size[i]);
    put_integer(model, &message, TENSOR_TYPE, type);
    put_name(model, &message, TENSOR_NAME, model->value_count);
    put_bytes(model, &message, TENSOR_DATA, data,
              (size_t)gt_shape_count(&shape) *
                  (type == GT_ONNX_INT64 || type == GT_ONNX_DOUBLE ? sizeof(int64_t) : sizeof(int32_t)));
    put_message(model, &model->constants, GRAPH_INITIALIZER, &message);
    return model->value_count++;
}

static void declare_matrix(gt_onnx *model, unsigned field, int32_t value, gt_onnx_type element,
                           int32_t columns) {
    gt_bytes dimension = {0}, shape = {0}, tensor = {0}, type = {0}, declaration = {0};
    if (value == GT_ONNX_INPUT || value == GT_ONNX_OUTPUT)
        put_text(model, &dimension, DIMENSION_NAME, "batch");
    put_message(model, &shape, SHAPE_DIMENSION, &dimension);
    put_integer(model, &dimension, DIMENSION_SIZE, columns);
    put_message(model, &shape, SHAPE_DIMENSION, &dimension);
    put_integer(model, &tensor, TYPE_ELEMENT, element);
    put_message(model, &tensor, TYPE_SHAPE, &shape);
    put_message(model, &type, TYPE_TENSOR, &tensor);
    put_name(model, &declaration, VALUE_NAME, value);
    put_message(model, &declaration, VALUE_TYPE, &type);
    put_message(model, &model->graph, field, &declaration);
}

gt_onnx_scan gt_onnx_begin_scan(gt_onnx *model, gt_onnx_type type, int32_t state_columns,
                                int32_t item_columns) {
    gt_onnx_scan scan = {
        type, {model->value_count, state_columns}, {model->value_count + 1, item_columns}, model->graph};
    model->value_count += 2;
    model->graph = (gt_bytes){0};
    return scan;
}

void gt_onnx_end_scan(gt_onnx *model, gt_onnx_scan *scan, int32_t next_state, gt_onnx_port output,
                      int32_t ends[2]) {
    const gt_onnx_port taken[] = {scan->state, scan->item},
                       given[] = {{next_state, scan->state.columns}, output};
    gt_bytes node = {0}, body = {0};
    for (int i = 0; i < 2; i++) {
        if (taken[i].columns > 0) {
            declare_matrix(model, GRAPH_INPUT, taken[i].value, scan->type, taken[i].columns);
            put_name(model, &node, NODE_INPUT, ends[i]);
        }
        if (given[i].columns > 0) { /* a body must make what it gives */
            declare_matrix(model, GRAPH_OUTPUT, GT_ONNX_OP(model, "Identity", given[i].value), scan->type,
                           given[i].columns);
            put_name(model, &node, NODE_OUTPUT, ends[i] = model->value_count++);
        }
    }
    put_text(model, &model->graph, GRAPH_NAME, "body");
    put_text(model, &node, NODE_OP, "Scan");
    put_text(model, &body, ATTRIBUTE_NAME, "body");
    put_message(model, &body, ATTRIBUTE_GRAPH, &model->graph);
    put_integer(model, &body, ATTRIBUTE_KIND, KIND_GRAPH);
    put_message(model, &node, NODE_ATTRIBUTE, &body);
    put_attribute(model, &node, (gt_onnx_attribute){"num_scan_inputs", .value = 1});
    put_attribute(model, &node, (gt_onnx_attribute){"scan_input_axes", 1, true});
    if (output.columns > 0)
        put_attribute(model, &node, (gt_onnx_attribute){"scan_output_axes", 1, true});
    model->graph = scan->outer;
    put_message(model, &model->graph, GRAPH_NODE, &node);
}

static gt_status write_bytes(FILE *stream, const void *context, gt_error *err) {
    (void)err;
    const gt_bytes *bytes = context;
    fwrite(bytes->at, 1, (size_t)bytes->count, stream);
    return GT_OK;
}

gt_status gt_onnx_write(gt_onnx *model, const gt_onnx_heading *heading, const char *path, gt_error *err) {
    put_text(model, &model->graph, GRAPH_NAME, heading->name);
    declare_matrix(model, GRAPH_INPUT, GT_ONNX_INPUT, heading->type, heading->inputs);
    declare_matrix(model, GRAPH_OUTPUT, GT_ONNX_OUTPUT, heading->type, heading->outputs);
    gt_bytes file = {0}, part = {0};
    put_integer(model, &file, MODEL_IR_VERSION, IR_VERSION);
    put_text(model, &file, MODEL_PRODUCER, "gtrain");
    put_text(model, &file, MODEL_PRODUCER_VERSION, GT_VERSION);
    put_integer(model, &part, OPERATOR_SET_VERSION, OPERATOR_SET);
    put_message(model, &file, MODEL_OPERATOR_SET, &part);
    for (size_t i = 0; i < heading->metadata_count; i++) {
        put_text(model, &part, ENTRY_KEY, heading->metadata[i].key);
        put_text(model, &part, ENTRY_VALUE, heading->metadata[i].value);
        put_message(model, &file, MODEL_METADATA, &part);
    }
    put_raw(model, &model->constants, model->graph.at, (size_t)model->graph.count);
    put_message(model, &file, MODEL_GRAPH, &model->constants);
    return gt_write_output(path, write_bytes, &file, err);
}

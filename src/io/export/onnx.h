/* onnx.h: builds an ONNX model in an arena. Values are numbered as they are made. It writes the few protobuf
 * messages that this takes itself, which saves a code generator at build time. */
#ifndef GT_ONNX_H
#define GT_ONNX_H
#include "io/model/varints.h"
#include "io/tensor/safetensors.h"

/* The model's input, "x", and its output, "y". */
enum { GT_ONNX_INPUT = -1, GT_ONNX_OUTPUT = -2 };

typedef enum { GT_ONNX_FLOAT = 1, GT_ONNX_INT32 = 6, GT_ONNX_INT64 = 7, GT_ONNX_DOUBLE = 11 } gt_onnx_type;

/* Starts zeroed but for the arena. */
typedef struct {
    gt_arena *arena;
    gt_bytes graph;     /* the nodes of the model, or of the body that is open */
    gt_bytes constants; /* which bodies read too */
    int32_t value_count;
} gt_onnx;

typedef struct {
    const char *name;
    int64_t value;
    bool is_list; /* of that one value */
} gt_onnx_attribute;

/* An operator of set 13. Its attributes end at the first without a name. */
typedef struct {
    const char *op;
    const int32_t *inputs;
    int32_t input_count;
    gt_onnx_attribute attributes[2];
    bool is_output;
} gt_onnx_node;

/* Both give the new value. */
int32_t gt_onnx_add_node(gt_onnx *model, const gt_onnx_node *node);
int32_t gt_onnx_add_constant(gt_onnx *model, gt_onnx_type type, gt_shape shape, const void *data);

/* GT_ONNX_OP(model, "Add", a, b) */
#define GT_ONNX_OP(model, name, ...)                                                                         \
    gt_onnx_add_node(model, &(gt_onnx_node){.op = name,                                                      \
                                            .inputs = (const int32_t[]){__VA_ARGS__},                        \
                                            .input_count = GT_LENGTH(((const int32_t[]){__VA_ARGS__}))})

/* A matrix with any number of rows, which a body takes or gives. One without columns is left out. */
typedef struct {
    int32_t value, columns;
} gt_onnx_port;

/* A Scan over axis 1 of its items, which have the shape rows x count x columns, as its outputs do. */
typedef struct {
    gt_onnx_type type;
    gt_onnx_port state, item; /* in the body */
    gt_bytes outer;
} gt_onnx_scan;

/* The nodes that follow are its body, which may read all earlier values. The item must have columns. */
gt_onnx_scan gt_onnx_begin_scan(gt_onnx *model, gt_onnx_type type, int32_t state_columns,
                                int32_t item_columns);
/* `ends` has the first state and the items, and gets the last state and the outputs. */
void gt_onnx_end_scan(gt_onnx *model, gt_onnx_scan *scan, int32_t next_state, gt_onnx_port output,
                      int32_t ends[2]);

typedef struct {
    const char *name;
    int32_t inputs, outputs; /* columns of x and y, whose rows are left open */
    gt_onnx_type type;       /* of both */
    const gt_metadata *metadata;
    size_t metadata_count;
} gt_onnx_heading;

/* Atomic. */
gt_status gt_onnx_write(gt_onnx *model, const gt_onnx_heading *heading, const char *path, gt_error *err);
#endif

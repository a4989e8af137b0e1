/* Where the activations lie in an ONNX model that is being written. Each task gives matrices of batch x
 * lanes, and each activation is a column of one. */
#ifndef GT_ONNX_WRITER_H
#define GT_ONNX_WRITER_H

#include "io/export/onnx_math.h"
#include "io/export/outline.h"

/* In a list of activations, these stand for columns of zeros and of ones. */
enum { ZEROS = -1, ONES = -2, FIXED_COLUMNS = 2 };
enum { UNMADE = -1 };

typedef struct {
    int32_t value, width;
    int32_t offset; /* among the matrices that a gather is joining, or -1 */
} gt_onnx_matrix;

typedef struct {
    int32_t matrix, column;
} gt_onnx_location;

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
    GT_LIST(gt_onnx_matrix) matrices;
    gt_onnx_location *locations; /* by offset in the outline, from ONES on */
    gt_map shared;               /* constant matrices, by gt_hash_weights */
    int32_t rows;                /* a matrix with the present number of rows */
    int32_t zeros;               /* rows x 1 */
} gt_onnx_writer;

#define OP(w, ...) GT_ONNX_OP(&(w)->model, __VA_ARGS__)

/* A constant in the model's own type. */
int32_t gt_onnx_reals(gt_onnx_writer *w, gt_shape shape, const double *values);
int32_t gt_onnx_sizes(gt_onnx_writer *w, int count, const int64_t *values);
/* In a new shape, 0 keeps the batch. */
int32_t gt_onnx_split_columns(gt_onnx_writer *w, int32_t value, int32_t outer, int32_t inner);
int32_t gt_onnx_along(gt_onnx_writer *w, const char *op, int axis, const int32_t *inputs, int32_t count);
int32_t gt_onnx_column_of_zeros(gt_onnx_writer *w);
/* A constant that is added to each row of a matrix, or multiplies it. onnxruntime drops a single double that
 * as a float is 0 or 1, so such a one is spread over the batch, which hides it. */
int32_t gt_onnx_row_operand(gt_onnx_writer *w, gt_shape shape, const double *values);
/* The same row for the whole batch. */
int32_t gt_onnx_repeat_row(gt_onnx_writer *w, const double *row, int32_t count);
gt_onnx_location *gt_onnx_place_of(const gt_onnx_writer *w, int32_t offset);
void gt_onnx_store(gt_onnx_writer *w, int32_t value, const int32_t *offsets, int32_t count);
gt_onnx_location gt_onnx_location_of(gt_onnx_writer *w, int32_t offset);
/* A matrix with these activations as its columns. */
int32_t gt_onnx_gather(gt_onnx_writer *w, const int32_t *offsets, int32_t count);
int32_t gt_onnx_gather_index(gt_onnx_writer *w, gt_index index, int32_t count);
void gt_onnx_store_index(gt_onnx_writer *w, int32_t value, gt_index index, int32_t count);

#endif

/* onnx_index.h: picks columns of a matrix. A regular list of them is computed and not stored. */
#ifndef GT_ONNX_INDEX_H
#define GT_ONNX_INDEX_H
#include "io/export/onnx.h"

/* `matrix` has `width` columns. */
int32_t gt_onnx_take_columns(gt_onnx *model, int32_t matrix, int32_t width, const int32_t *columns,
                             int32_t count);
#endif

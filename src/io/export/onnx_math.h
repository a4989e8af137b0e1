/* onnx_math.h: the ONNX form of each elementwise op. Operands and results are values of the model.
 * onnxruntime lacks Tan, Atan and Erf for doubles, so those are composed of other operators, of which erf
 * takes about 200. */
#ifndef GT_ONNX_MATH_H
#define GT_ONNX_MATH_H
#include "graph/graph.h"
#include "io/export/onnx.h"

typedef struct {
    gt_onnx *model;
    gt_onnx_type type; /* float or double */
} gt_onnx_math;

int32_t gt_onnx_scalar(const gt_onnx_math *m, double value);
int32_t gt_onnx_cast(const gt_onnx_math *m, int32_t value, gt_onnx_type type);
int32_t gt_onnx_is_zero(const gt_onnx_math *m, int32_t value);
int32_t gt_onnx_is_finite(const gt_onnx_math *m, int32_t value);
int32_t gt_onnx_apply(const gt_onnx_math *m, gt_op op, const int32_t in[3]);
#endif

/* Writes the tasks of a piece as ONNX. Dense layers become Gemm, convolutions MatMul, and sparse layers
 * Gather and ReduceSum. A pruned layer that still runs dense takes three products, to keep NaNs and
 * infinities from units that do not read them. */
#ifndef GT_ONNX_TASKS_H
#define GT_ONNX_TASKS_H

#include "io/export/onnx_writer.h"

void gt_onnx_write_piece(gt_onnx_writer *w, const gt_outline_piece *piece);

#endif

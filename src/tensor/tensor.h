/* tensor.h: a dense, row-major array on a device. */
#ifndef GT_TENSOR_H
#define GT_TENSOR_H
#include "device/device.h"

enum { GT_MAX_RANK = 8, GT_ELEMENT_BYTES = 4 };

typedef enum { GT_FLOAT32, GT_INT32 } gt_dtype;

typedef struct {
    int rank; /* at least 1 */
    int64_t size[GT_MAX_RANK];
} gt_shape;

/* Zeroed, it is closed. A view shares its owner's buffer and must not be freed. */
typedef struct {
    gt_buffer buffer;
    size_t first; /* where its elements start in the buffer */
    gt_shape shape;
    gt_dtype dtype;
} gt_tensor;

static inline int64_t gt_shape_count(const gt_shape *shape) {
    int64_t count = 1;
    for (int i = 0; i < shape->rank; i++)
        count *= shape->size[i];
    return count;
}

/* Only for a tensor on the host. */
static inline void *gt_tensor_data(const gt_tensor *tensor) {
    return (char *)tensor->buffer.memory + tensor->first * GT_ELEMENT_BYTES;
}
#endif

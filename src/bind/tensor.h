/* tensor.h: the tensor userdata, as other bindings use it. */
#ifndef GT_BIND_TENSOR_H
#define GT_BIND_TENSOR_H
#include "bind/context.h"
#include "tensor/tensor.h"

#define GT_TENSOR "gtrain.tensor"

/* Pushes a new tensor of zeros. */
gt_tensor *gt_push_tensor(lua_State *L, gt_device *device, gt_dtype dtype, gt_shape shape);

/* The open tensor at `index`. A nested table of numbers there is replaced by a float32 tensor on
 * the host. Anything else raises, naming `what`. */
gt_tensor *gt_check_tensor(lua_State *L, int index, const char *what);

/* The same, but the value at `index` is replaced by a converted copy unless it already has this
 * dtype and device (any device, for NULL). A table goes straight to the dtype, so large integers
 * stay exact; a value that int32 cannot hold exactly raises. */
gt_tensor *gt_check_tensor_as(lua_State *L, int index, const char *what, gt_device *device, gt_dtype dtype);
#endif

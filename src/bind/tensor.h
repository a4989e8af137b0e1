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

/* Like gt_check_tensor, but one on another device is replaced by a copy on the host. */
gt_tensor *gt_check_host_tensor(lua_State *L, int index, const char *what);

/* Keeps a checked tensor's memory for as long as `table`, which no script can reach, is on the stack. */
void gt_hold_tensor(lua_State *L, int index, int table);

/* Whether the value is a tensor, open or closed. */
bool gt_is_tensor(lua_State *L, int index);

/* Pushes a copy, on `device`, of a tensor that the caller keeps alive. */
gt_tensor *gt_push_tensor_copy(lua_State *L, const gt_tensor *from, gt_device *device);

/* Pushes an empty tensor for a host call to fill; call gt_account with its bytes once it has. */
gt_tensor *gt_push_empty_tensor(lua_State *L);

/* Pushes a view of the tensor at `index`: its part of this shape that starts at element `first`. */
void gt_push_tensor_view(lua_State *L, int index, int64_t first, gt_shape shape);

/* Pushes a nested table of numbers (or of tensors) as a tensor on the host. */
gt_tensor *gt_push_tensor_from_table(lua_State *L, int index, const char *what, gt_dtype dtype);

/* An element as Lua sees it: an integer for int32, else a float. */
void gt_push_element(lua_State *L, gt_dtype dtype, double value);

/* Pushes what `print` shows: a heading and the values, of a long dimension only its two ends. */
void gt_push_tensor_text(lua_State *L, const gt_tensor *tensor);

/* A size, or a list of sizes, each at least `least`. */
gt_shape gt_check_shape(lua_State *L, int index, const char *what, int64_t least);

/* The parts of the userdata, one file each. */
extern const luaL_Reg gt_tensor_constructors[], gt_tensor_access_methods[], gt_tensor_access_operators[],
    gt_tensor_layout_methods[], gt_tensor_layout_functions[], gt_tensor_math_methods[],
    gt_tensor_math_operators[];
#endif

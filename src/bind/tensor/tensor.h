/* tensor.h: the tensor userdata, as other bindings use it. */
#ifndef GT_BIND_TENSOR_H
#define GT_BIND_TENSOR_H
#include "bind/context.h"
#include "tensor/tensor.h"

#define GT_TENSOR "gtrain.tensor"

/* Pushes a new tensor of zeros. */
gt_tensor *gt_push_tensor(lua_State *L, gt_device *device, gt_dtype dtype, gt_shape shape);

/* The open tensor at `index`, in its own dtype. A nested table there is replaced by a tensor on the host: of
 * `table_dtype`, or of float64 if it holds a float64 tensor. Anything else raises, naming `what`. */
gt_tensor *gt_check_tensor_or_table(lua_State *L, int index, const char *what, gt_dtype table_dtype);
/* The same with a `table_dtype` of float32. */
gt_tensor *gt_check_tensor(lua_State *L, int index, const char *what);

/* The same, but the value at `index` is replaced by a converted copy unless it already has this
 * dtype and device (any device, for NULL). A table goes straight to the dtype, so large integers
 * stay exact; a value that int32 cannot hold exactly raises. */
gt_tensor *gt_check_tensor_as(lua_State *L, int index, const char *what, gt_device *device, gt_dtype dtype);

/* The same on its own device, to be read only. A GPU converts through the host, so a small copy is kept until
 * its source is written to. */
gt_tensor *gt_check_reals(lua_State *L, int index, const char *what, gt_dtype dtype);

/* Like gt_check_tensor, but one on another device is replaced by a copy on the host. */
gt_tensor *gt_check_host_tensor(lua_State *L, int index, const char *what);

/* Keeps a checked tensor's memory for as long as `table`, which no script can reach, is on the stack. */
void gt_hold_tensor(lua_State *L, int index, int table);

/* A checked tensor's count of writes. Whatever changes a script's tensor in place adds 1, so that fit knows
 * when its copy is out of date. */
int64_t *gt_tensor_writes(lua_State *L, int index);

/* A word in a checked tensor, 0 at first, for a hash of the last test that its values passed. */
uint64_t *gt_tensor_verdict(lua_State *L, int index);

/* Whether a checked tensor is the result of a comparison, or was copied from one. Nothing else tells a mask
 * of ones from a list of indices. */
bool *gt_tensor_is_mask(const gt_tensor *tensor);

/* Remembers the tensor on top of the stack as a copy of the one at `index`, for as long as that lives. */
void gt_keep_copy(lua_State *L, int index);
/* Pushes that copy. Gives NULL and pushes nothing if there is none, or if either was written to since. */
gt_tensor *gt_push_kept_copy(lua_State *L, int index);

/* A mirror is a copy on the host of a GPU's labels, good until those are written to. Labels are checked on
 * the host, so without one each new batch of them would wait for the GPU. These three take an absolute index.
 */

/* Pushes the mirror of a checked tensor that rows are being taken from, or gives NULL and pushes nothing. It
 * is made once the waits that it could have spared have cost as much as to read the whole tensor. Only an
 * int32 or one-column tensor of up to 16 MB gets one. */
const gt_tensor *gt_push_mirror(lua_State *L, int index);
/* Pops the mirror of the tensor at `index`, which is not a view. */
void gt_set_mirror(lua_State *L, int index);
/* Replaces any value that has a mirror with that, once: a batch that is used again is better left in place.
 */
void gt_take_mirror(lua_State *L, int index);

/* Whether the value is a tensor, open or closed. */
bool gt_is_tensor(lua_State *L, int index);

/* Pushes a copy, on `device`, of a tensor that the caller keeps alive. */
gt_tensor *gt_push_tensor_copy(lua_State *L, const gt_tensor *from, gt_device *device);

/* Pushes an empty tensor for a host call to fill; call gt_account with its bytes once it has. */
gt_tensor *gt_push_empty_tensor(lua_State *L);

/* Pushes a view of the tensor at `index`: its part of this shape that starts at element `first`. */
void gt_push_tensor_view(lua_State *L, int index, int64_t first, gt_shape shape);

/* An open tensor, and not a table. */
gt_tensor *gt_check_tensor_handle(lua_State *L, int index, const char *what);
/* Replaces the tensor at an absolute index with a copy on `device`, unless it is there already. */
gt_tensor *gt_move_tensor_argument(lua_State *L, int index, gt_tensor *tensor, gt_device *device);

/* Pushes a nested table of numbers (or of tensors) as a tensor on the host. */
gt_tensor *gt_push_tensor_from_table(lua_State *L, int index, const char *what, gt_dtype dtype);
/* The same, but in float64 if the table holds a float64 tensor. */
gt_tensor *gt_push_promoted_table(lua_State *L, int index, const char *what, gt_dtype dtype);

/* Sets element i, from 0, of a vector on the host. Raises if its type cannot hold the value. */
void gt_store_element(lua_State *L, const char *what, gt_tensor *vector, int64_t i, double value);

/* An element as Lua sees it: an integer for int32, else a float. */
void gt_push_element(lua_State *L, gt_dtype dtype, double value);

/* Pushes what `print` shows: a heading and the values, of a long dimension only its two ends. */
void gt_push_tensor_text(lua_State *L, const gt_tensor *tensor);

/* A size, or a list of sizes, each at least `least`. */
gt_shape gt_check_shape(lua_State *L, int index, const char *what, int64_t least);

/* Which of `rank` dimensions the number at `index` names, from 0. */
int gt_check_dim(lua_State *L, int index, const char *what, int rank);

/* The name of float32 or float64. */
gt_dtype gt_check_real_dtype(lua_State *L, int index);

/* float64 if one of the arguments `first` to `last` is a tensor of it, and otherwise float32. */
gt_dtype gt_common_real_dtype(lua_State *L, int first, int last, const char *what);

void gt_check_same_shape(lua_State *L, const char *what, const gt_tensor *a, const gt_tensor *b);

/* The one device of the tensors among the first `count` arguments, or the host if there are none. */
gt_device *gt_common_device(lua_State *L, int count, const char *what);

/* Gives the result of the lists' operator, such as "__add", on the first two arguments. */
int gt_operate_as_lists(lua_State *L, const char *event);

/* The parts of the userdata, one file each. */
extern const luaL_Reg gt_tensor_handle_operators[], gt_tensor_handle_methods[], gt_tensor_constructors[],
    gt_tensor_access_methods[], gt_tensor_access_operators[], gt_tensor_layout_methods[],
    gt_tensor_layout_functions[], gt_tensor_math_methods[], gt_tensor_elementwise_functions[];
/* Each adds to the table on top of the stack. */
void gt_add_elementwise_operators(lua_State *L);
void gt_add_elementwise_methods(lua_State *L);
void gt_add_line_methods(lua_State *L);
#endif

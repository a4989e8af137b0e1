/* Rearranging tensors. Every result is a copy, on the device of its source. */
#include <stdio.h>

#include "bind/tensor.h"
#include "tensor/compute.h"

/* Returns the tensor on top of the stack, on `device`. */
static int deliver(lua_State *L, const char *what, gt_device *device) {
    gt_check_tensor_as(L, -1, what, device, gt_check_tensor(L, -1, what)->dtype);
    return 1;
}

static int l_reshape(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "reshape");
    if (!lua_isnoneornil(L, 3))
        gt_raise(L, "reshape: a shape is one list, such as { 2, 3 }");
    gt_shape asked = gt_check_shape(L, 2, "reshape", -1), shape = asked;
    int64_t count = gt_shape_count(&tensor->shape), *inferred = NULL;
    for (int i = 0; i < shape.rank; i++) {
        if (shape.size[i] != -1)
            continue;
        if (inferred)
            gt_raise(L, "reshape: only one size may be -1, got %s", gt_name_shape(&asked).text);
        inferred = &shape.size[i];
        *inferred = 1;
    }
    GT_CHECK(L, "reshape", gt_shape_check(&shape, &err));
    if (inferred && gt_shape_count(&shape) > 0)
        *inferred = count / gt_shape_count(&shape);
    if (gt_shape_count(&shape) != count)
        gt_raise(L, "reshape: a tensor of shape %s has %lld elements, which do not make %s",
                 gt_name_shape(&tensor->shape).text, (long long)count, gt_name_shape(&asked).text);
    gt_push_tensor_copy(L, tensor, tensor->buffer.device)->shape = shape;
    return 1;
}

static int l_transpose(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "transpose");
    gt_device *device = tensor->buffer.device;
    if (tensor->shape.rank != 2)
        gt_raise(L, "transpose: expected a matrix, got shape %s", gt_name_shape(&tensor->shape).text);
    tensor = gt_check_host_tensor(L, 1, "transpose");
    gt_shape shape = {2, {tensor->shape.size[1], tensor->shape.size[0]}};
    gt_tensor_transpose(gt_push_tensor(L, tensor->buffer.device, tensor->dtype, shape), tensor);
    return deliver(L, "transpose", device);
}

/* `from, to`, where `to` may be `from - 1` for none. */
static int64_t *push_range(lua_State *L, const char *what, int64_t size, int64_t *count) {
    char label[32];
    snprintf(label, sizeof label, "%s: from", what);
    int64_t from = gt_check_integer(L, 2, label, LUA_MININTEGER, LUA_MAXINTEGER);
    snprintf(label, sizeof label, "%s: to", what);
    int64_t to = gt_check_integer(L, 3, label, LUA_MININTEGER, LUA_MAXINTEGER);
    if (from < 1 || to > size || to < from - 1)
        gt_raise(L, "%s: %lld to %lld is out of range; expected a rising range within 1 to %lld", what,
                 (long long)from, (long long)to, (long long)size);
    *count = to - from + 1;
    int64_t *picks = gt_push_scratch(L, (size_t)*count, sizeof *picks);
    for (int64_t i = 0; i < *count; i++)
        picks[i] = from - 1 + i;
    return picks;
}

static int64_t *push_list(lua_State *L, const char *what, int64_t size, int64_t *count) {
    const gt_tensor *list = gt_check_tensor_as(L, 2, what, gt_host_device(L), GT_INT32);
    if (list->shape.rank != 1)
        gt_raise(L, "%s: expected a flat list of indices, got shape %s", what,
                 gt_name_shape(&list->shape).text);
    *count = list->shape.size[0];
    int64_t *picks = gt_push_scratch(L, (size_t)*count, sizeof *picks);
    for (int64_t i = 0; i < *count; i++) {
        picks[i] = (int64_t)gt_tensor_at(list, i) - 1;
        if (picks[i] < 0 || picks[i] >= size)
            gt_raise(L, "%s: index %lld is out of range; expected 1 to %lld", what, (long long)picks[i] + 1,
                     (long long)size);
    }
    return picks;
}

static int select_along(lua_State *L, const char *what, int dim) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, what);
    gt_device *device = tensor->buffer.device;
    gt_shape shape = tensor->shape;
    if (dim >= shape.rank)
        gt_raise(L, "%s: expected a matrix, got a vector of %lld", what, (long long)shape.size[0]);
    const int64_t *picks =
        (lua_type(L, 2) == LUA_TNUMBER ? push_range : push_list)(L, what, shape.size[dim], &shape.size[dim]);
    if (dim > 0) /* many small copies, which a device makes slowly */
        tensor = gt_check_host_tensor(L, 1, what);
    const gt_tensor *result = gt_push_tensor(L, tensor->buffer.device, tensor->dtype, shape);
    GT_CHECK(L, what, gt_tensor_gather(result, tensor, dim, picks, &err));
    return deliver(L, what, device);
}

static int l_rows(lua_State *L) {
    return select_along(L, "rows", 0);
}

static int l_columns(lua_State *L) {
    return select_along(L, "columns", 1);
}

/* The joined shape and dtype, and the device of the list's tensors (NULL when all are tables). */
static gt_tensor plan_join(lua_State *L, lua_Integer count, int dim) {
    gt_tensor joined = {.dtype = GT_INT32};
    gt_shape first = {0};
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 2)) {
        const char *what = lua_pushfstring(L, "gt.cat: item %I", i);
        bool is_table = lua_rawgeti(L, 1, i) == LUA_TTABLE;
        const gt_tensor *part = gt_check_tensor(L, -1, what);
        gt_shape shape = part->shape;
        if (dim >= shape.rank)
            gt_raise(L, "%s has shape %s, with no dimension %d", what, gt_name_shape(&shape).text, dim + 1);
        if (i == 1) {
            joined.shape = first = shape;
            joined.shape.size[dim] = 0;
        }
        joined.shape.size[dim] += shape.size[dim];
        shape.size[dim] = first.size[dim];
        if (!gt_shape_equal(&shape, &first))
            gt_raise(L, "%s has shape %s and item 1 has %s; they may differ only in dimension %d", what,
                     gt_name_shape(&part->shape).text, gt_name_shape(&first).text, dim + 1);
        GT_CHECK(L, "gt.cat", gt_shape_check(&joined.shape, &err));
        if (part->dtype == GT_FLOAT32)
            joined.dtype = GT_FLOAT32;
        if (is_table)
            continue;
        if (joined.buffer.device && joined.buffer.device != part->buffer.device)
            gt_raise(L, "%s is on %s and an earlier one on %s; move one with :to(device)", what,
                     part->buffer.device->name, joined.buffer.device->name);
        joined.buffer.device = part->buffer.device;
    }
    return joined;
}

static bool fits_at(const gt_shape *whole, gt_shape part, int dim, int64_t at) {
    if (dim >= part.rank || part.size[dim] > whole->size[dim] - at)
        return false;
    part.size[dim] = whole->size[dim];
    return gt_shape_equal(&part, whole);
}

static int l_cat(lua_State *L) {
    lua_Integer count = lua_istable(L, 1) ? (lua_Integer)lua_rawlen(L, 1) : 0;
    if (count == 0)
        gt_raise(L, "gt.cat: expected a list of tensors, got %s",
                 lua_istable(L, 1) ? "an empty list" : gt_type_name(L, 1));
    int dim = lua_isnoneornil(L, 2) ? 0 : (int)gt_check_integer(L, 2, "gt.cat: dim", 1, GT_MAX_RANK) - 1;
    gt_tensor plan = plan_join(L, count, dim);
    gt_device *workplace = dim == 0 && plan.buffer.device ? plan.buffer.device : gt_host_device(L);
    const gt_tensor *result = gt_push_tensor(L, workplace, plan.dtype, plan.shape);
    int64_t at = 0;
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 1, i);
        const gt_tensor *part = gt_check_tensor_as(L, -1, "gt.cat", workplace, plan.dtype);
        /* A finaliser may have changed the list since the plan. */
        if (!fits_at(&plan.shape, part->shape, dim, at) ||
            (i == count && at + part->shape.size[dim] != plan.shape.size[dim]))
            gt_raise(L, "gt.cat: the list changed while it was being read");
        GT_CHECK(L, "gt.cat", gt_tensor_place(result, part, dim, at, &err));
        at += part->shape.size[dim];
    }
    return deliver(L, "gt.cat", plan.buffer.device);
}

const luaL_Reg gt_tensor_layout_methods[] = {{"reshape", l_reshape},
                                             {"transpose", l_transpose},
                                             {"rows", l_rows},
                                             {"columns", l_columns},
                                             {NULL, NULL}};

const luaL_Reg gt_tensor_layout_functions[] = {{"cat", l_cat}, {NULL, NULL}};

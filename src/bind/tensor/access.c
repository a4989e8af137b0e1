/* A tensor's properties, and its elements and rows. */
#include <limits.h>

#include "base/memory.h"
#include "bind/tensor/tensor.h"

/* From 0. */
static int64_t check_index(lua_State *L, int index, const gt_tensor *tensor, int dim) {
    if (lua_type(L, index) == LUA_TUSERDATA && gt_is_tensor(L, index))
        gt_raise(L, "a tensor's index must be a number; use t:rows(indices) or t:filter(mask)");
    lua_Integer position = gt_check_integer(L, index, "a tensor's index", LUA_MININTEGER, LUA_MAXINTEGER);
    if (position < 1 || position > tensor->shape.size[dim])
        gt_raise(L, "index %lld is out of range: dimension %d of a tensor of shape %s runs from 1 to %lld",
                 position, dim + 1, gt_name_shape(&tensor->shape).text, (long long)tensor->shape.size[dim]);
    return position - 1;
}

/* The element that the `count` arguments after the tensor name. */
static int64_t check_element(lua_State *L, const char *what, const gt_tensor *tensor, int count) {
    if (count != tensor->shape.rank)
        gt_raise(L, "%s: a tensor of shape %s takes %d %s, got %d", what, gt_name_shape(&tensor->shape).text,
                 tensor->shape.rank, tensor->shape.rank == 1 ? "index" : "indices", GT_MAX(count, 0));
    int64_t element = 0;
    for (int dim = 0; dim < count; dim++)
        element = element * tensor->shape.size[dim] + check_index(L, dim + 2, tensor, dim);
    return element;
}

static int push_element_at(lua_State *L, const gt_tensor *tensor, int64_t element) {
    double value = 0;
    GT_CHECK(L, "get", gt_tensor_get(tensor, element, &value, &err));
    gt_push_element(L, tensor->dtype, value);
    return 1;
}

static void set_element(lua_State *L, const gt_tensor *tensor, int64_t element, int value_index) {
    double value = gt_check_number(L, value_index, "a tensor's element");
    if (tensor->dtype == GT_INT32 && !gt_fits_int32(value))
        gt_raise(L, "an int32 tensor's element must be a whole number that fits int32, got %.14g", value);
    ++*gt_tensor_writes(L, 1);
    GT_CHECK(L, "set", gt_tensor_set(tensor, element, value, &err));
}

static gt_shape row_shape(const gt_tensor *tensor) {
    gt_shape shape = {.rank = tensor->shape.rank - 1};
    for (int i = 0; i < shape.rank; i++)
        shape.size[i] = tensor->shape.size[i + 1];
    return shape;
}

static int l_get(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "get");
    return push_element_at(L, tensor, check_element(L, "get", tensor, lua_gettop(L) - 1));
}

static int l_set(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "set");
    set_element(L, tensor, check_element(L, "set", tensor, lua_gettop(L) - 2), lua_gettop(L));
    lua_settop(L, 1);
    return 1;
}

/* Its upvalue is the table of methods. */
static int l_index(lua_State *L) {
    if (lua_type(L, 2) == LUA_TSTRING) {
        lua_rawget(L, lua_upvalueindex(1));
        return 1;
    }
    const gt_tensor *tensor = gt_check_tensor(L, 1, "index");
    if (lua_tointeger(L, 2) == tensor->shape.size[0] + 1)
        return 0;
    int64_t row = check_index(L, 2, tensor, 0);
    if (tensor->shape.rank == 1)
        return push_element_at(L, tensor, row);
    gt_push_tensor_view(L, 1, row * gt_shape_count_from(&tensor->shape, 1), row_shape(tensor));
    return 1;
}

static int l_newindex(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "assignment");
    int64_t row = check_index(L, 2, tensor, 0);
    if (tensor->shape.rank == 1) {
        set_element(L, tensor, row, 3);
        return 0;
    }
    const gt_tensor *values = gt_check_tensor_as(L, 3, "assignment to a row", NULL, tensor->dtype);
    gt_shape shape = row_shape(tensor);
    if (!gt_shape_equal(&values->shape, &shape))
        gt_raise(L, "assignment to a row: expected shape %s, got %s", gt_name_shape(&shape).text,
                 gt_name_shape(&values->shape).text);
    int64_t count = gt_shape_count(&shape);
    ++*gt_tensor_writes(L, 1);
    /* Two rows of one tensor are the same or apart; a device need not copy a range onto itself. */
    if (values->buffer.memory != tensor->buffer.memory ||
        values->first != tensor->first + (size_t)(row * count))
        GT_CHECK(L, "assignment to a row", gt_tensor_copy(tensor, row * count, values, 0, count, &err));
    return 0;
}

static int l_length(lua_State *L) {
    lua_pushinteger(L, gt_check_tensor(L, 1, "length")->shape.size[0]);
    return 1;
}

static int l_shape(lua_State *L) {
    const gt_shape *shape = &gt_check_tensor(L, 1, "shape")->shape;
    lua_createtable(L, shape->rank, 0);
    for (int i = 0; i < shape->rank; i++) {
        lua_pushinteger(L, shape->size[i]);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

static int l_dtype(lua_State *L) {
    lua_pushstring(L, gt_dtype_names[gt_check_tensor(L, 1, "dtype")->dtype]);
    return 1;
}

static int l_device(lua_State *L) {
    lua_pushstring(L, gt_check_tensor(L, 1, "device")->buffer.device->name);
    return 1;
}

static int l_to(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "to");
    gt_check_string(L, 2, "to: the device");
    *gt_tensor_is_mask(gt_push_tensor_copy(L, tensor, gt_check_device(L, 2, "to"))) =
        *gt_tensor_is_mask(tensor);
    return 1;
}

static int l_clone(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "clone");
    *gt_tensor_is_mask(gt_push_tensor_copy(L, tensor, tensor->buffer.device)) = *gt_tensor_is_mask(tensor);
    return 1;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the rank */
static void push_table(lua_State *L, const gt_tensor *tensor, int dim, int64_t *next) {
    int64_t size = tensor->shape.size[dim];
    lua_createtable(L, (int)GT_MIN(size, INT_MAX), 0);
    for (int64_t i = 1; i <= size; i++) {
        if (dim + 1 < tensor->shape.rank)
            push_table(L, tensor, dim + 1, next);
        else
            gt_push_element(L, tensor->dtype, gt_tensor_at(tensor, (*next)++));
        lua_rawseti(L, -2, i);
    }
}

static int l_totable(lua_State *L) {
    enum { ITEM_BYTES = 16, TABLE_BYTES = 64 };
    const gt_tensor *tensor = gt_check_host_tensor(L, 1, "totable");
    double bytes = 0;
    for (int dim = tensor->shape.rank - 1; dim >= 0; dim--)
        bytes = TABLE_BYTES + (double)tensor->shape.size[dim] * (ITEM_BYTES + bytes);
    gt_check_room(L, "totable", "the table", bytes);
    push_table(L, tensor, 0, &(int64_t){0});
    return 1;
}

const luaL_Reg gt_tensor_access_methods[] = {{"get", l_get},     {"set", l_set},         {"shape", l_shape},
                                             {"dtype", l_dtype}, {"device", l_device},   {"to", l_to},
                                             {"clone", l_clone}, {"totable", l_totable}, {NULL, NULL}};

const luaL_Reg gt_tensor_access_operators[] = {
    {"__index", l_index}, {"__newindex", l_newindex}, {"__len", l_length}, {NULL, NULL}};

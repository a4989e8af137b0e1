/* The tensor userdata: who owns its memory, and how arguments become tensors. */
#include "bind/tensor.h"

#include "bind/module.h"
#include "tensor/compute.h"

typedef struct handle {
    gt_tensor tensor;
    const struct handle *owner; /* NULL unless this is a view, whose user value keeps the owner alive */
    bool closed;
} handle;

static handle *push_handle(lua_State *L, int user_values) {
    handle *self = lua_newuserdatauv(L, sizeof *self, user_values);
    *self = (handle){0};
    luaL_setmetatable(L, GT_TENSOR);
    return self;
}

static bool is_open(const handle *self) {
    return !self->closed && !(self->owner && self->owner->closed);
}

gt_tensor *gt_push_empty_tensor(lua_State *L) {
    return &push_handle(L, 0)->tensor;
}

gt_tensor *gt_push_tensor(lua_State *L, gt_device *device, gt_dtype dtype, gt_shape shape) {
    gt_check_room_for_more(L, "new tensor");
    gt_tensor *tensor = gt_push_empty_tensor(L);
    GT_CHECK(L, "new tensor", gt_tensor_new(device, dtype, shape, tensor, &err));
    gt_account(L, (int64_t)tensor->buffer.bytes);
    return tensor;
}

gt_tensor *gt_push_tensor_copy(lua_State *L, const gt_tensor *from, gt_device *device) {
    gt_tensor *copy = gt_push_tensor(L, device, from->dtype, from->shape);
    GT_CHECK(L, "copying a tensor", gt_tensor_copy(copy, 0, from, 0, gt_shape_count(&from->shape), &err));
    return copy;
}

void gt_push_tensor_view(lua_State *L, int index, int64_t first, gt_shape shape) {
    index = lua_absindex(L, index);
    const handle *parent = lua_touserdata(L, index);
    handle *view = push_handle(L, 1);
    view->owner = parent->owner ? parent->owner : parent;
    view->tensor = parent->tensor;
    view->tensor.first += (size_t)first;
    view->tensor.shape = shape;
    if (parent->owner)
        lua_getiuservalue(L, index, 1);
    else
        lua_pushvalue(L, index);
    lua_setiuservalue(L, -2, 1);
}

void gt_hold_tensor(lua_State *L, int index, int table) {
    table = lua_absindex(L, table);
    if (((const handle *)lua_touserdata(L, index))->owner)
        lua_getiuservalue(L, index, 1);
    else
        lua_pushvalue(L, index);
    lua_pushboolean(L, true);
    lua_rawset(L, table);
}

bool gt_is_tensor(lua_State *L, int index) {
    return luaL_testudata(L, index, GT_TENSOR) != NULL;
}

gt_tensor *gt_check_tensor(lua_State *L, int index, const char *what) {
    index = lua_absindex(L, index);
    if (lua_istable(L, index)) {
        gt_push_tensor_from_table(L, index, what, GT_FLOAT32);
        lua_replace(L, index);
    }
    handle *self = luaL_testudata(L, index, GT_TENSOR);
    if (!self)
        gt_raise(L, "%s: expected a tensor or a table of numbers, got %s", what, gt_type_name(L, index));
    if (!is_open(self))
        gt_raise(L, "%s: the tensor %sis closed", what, self->closed ? "" : "that this row belongs to ");
    return &self->tensor;
}

static gt_tensor *move_to(lua_State *L, int index, gt_tensor *tensor, gt_device *device) {
    if (tensor->buffer.device == device)
        return tensor;
    tensor = gt_push_tensor_copy(L, tensor, device);
    lua_replace(L, index);
    return tensor;
}

gt_tensor *gt_check_host_tensor(lua_State *L, int index, const char *what) {
    gt_tensor *tensor = gt_check_tensor(L, index, what);
    return tensor->buffer.device->is_host ? tensor
                                          : move_to(L, lua_absindex(L, index), tensor, gt_host_device(L));
}

gt_tensor *gt_check_tensor_as(lua_State *L, int index, const char *what, gt_device *device, gt_dtype dtype) {
    index = lua_absindex(L, index);
    if (lua_istable(L, index)) {
        gt_push_tensor_from_table(L, index, what, dtype);
        lua_replace(L, index);
    }
    gt_tensor *tensor = gt_check_tensor(L, index, what);
    device = device ? device : tensor->buffer.device;
    if (tensor->dtype != dtype) {
        const gt_tensor *source = gt_check_host_tensor(L, index, what);
        tensor = gt_push_tensor(L, source->buffer.device, dtype, source->shape);
        GT_CHECK(L, what, gt_tensor_convert(tensor, source, &err));
        lua_replace(L, index);
    }
    return move_to(L, index, tensor, device);
}

void gt_push_element(lua_State *L, gt_dtype dtype, double value) {
    if (dtype == GT_INT32)
        lua_pushinteger(L, (lua_Integer)value);
    else
        lua_pushnumber(L, value);
}

/* Safe to run twice. Closing a view leaves its owner open. */
static int l_release(lua_State *L) {
    handle *self = luaL_checkudata(L, 1, GT_TENSOR);
    self->closed = true;
    if (self->owner || gt_postpone_finaliser(L))
        return 0;
    gt_account(L, -(int64_t)self->tensor.buffer.bytes);
    gt_tensor_free(&self->tensor);
    return 0;
}

static int l_close(lua_State *L) {
    handle *self = luaL_testudata(L, 1, GT_TENSOR);
    if (!self)
        gt_raise(L, "close: expected a tensor, got %s", gt_type_name(L, 1));
    self->closed = true;
    return gt_in_finaliser(L) ? 0 : l_release(L);
}

static int l_tostring(lua_State *L) {
    const handle *self = luaL_checkudata(L, 1, GT_TENSOR);
    if (is_open(self))
        gt_push_tensor_text(L, &self->tensor);
    else
        lua_pushliteral(L, GT_TENSOR " (closed)");
    return 1;
}

void gt_open_tensor(lua_State *L) {
    static const luaL_Reg operators[] = {
        {"__gc", l_release}, {"__close", l_close}, {"__tostring", l_tostring}, {NULL, NULL}};
    luaL_setfuncs(L, gt_tensor_constructors, 0);
    luaL_setfuncs(L, gt_tensor_layout_functions, 0);
    luaL_newmetatable(L, GT_TENSOR);
    luaL_setfuncs(L, operators, 0);
    luaL_setfuncs(L, gt_tensor_math_operators, 0);
    lua_newtable(L);
    lua_pushcfunction(L, l_close);
    lua_setfield(L, -2, "close");
    luaL_setfuncs(L, gt_tensor_access_methods, 0);
    luaL_setfuncs(L, gt_tensor_layout_methods, 0);
    luaL_setfuncs(L, gt_tensor_math_methods, 0);
    /* __index is a function, so the methods are also listed here for whatever explores a value. */
    lua_pushvalue(L, -1);
    lua_setfield(L, -3, "__methods");
    luaL_setfuncs(L, gt_tensor_access_operators, 1);
    lua_pop(L, 1);
}

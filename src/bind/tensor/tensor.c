/* The tensor userdata: who owns its memory. */
#include "bind/tensor/tensor.h"

#include "tensor/compute.h"

typedef struct handle {
    gt_tensor tensor;
    struct handle *owner; /* NULL unless this is a view. The user value is a view's owner, or else a mirror */
    int64_t writes;       /* the owner counts those of its views */
    uint64_t verdict;     /* see gt_tensor_verdict */
    int64_t source_writes; /* in a kept copy or a mirror: the count of its source when it was made */
    int64_t mirror_credit; /* see gt_push_mirror */
    int64_t credit_writes; /* the count of writes for which that was earned */
    bool closed;
    bool is_mask; /* see gt_tensor_is_mask */
} handle;

static handle *push_handle(lua_State *L) {
    handle *self = lua_newuserdatauv(L, sizeof *self, 1);
    *self = (handle){0};
    luaL_setmetatable(L, GT_TENSOR);
    return self;
}

static bool is_open(const handle *self) {
    return !self->closed && !(self->owner && self->owner->closed);
}

gt_tensor *gt_push_empty_tensor(lua_State *L) {
    return &push_handle(L)->tensor;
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
    handle *parent = lua_touserdata(L, index);
    handle *view = push_handle(L);
    view->owner = parent->owner ? parent->owner : parent;
    view->tensor = parent->tensor;
    view->is_mask = parent->is_mask;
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

int64_t *gt_tensor_writes(lua_State *L, int index) {
    handle *self = lua_touserdata(L, index);
    return &(self->owner ? self->owner : self)->writes;
}

uint64_t *gt_tensor_verdict(lua_State *L, int index) {
    return &((handle *)lua_touserdata(L, index))->verdict;
}

bool *gt_tensor_is_mask(const gt_tensor *tensor) {
    return &((handle *)tensor)->is_mask;
}

bool gt_is_tensor(lua_State *L, int index) {
    return luaL_testudata(L, index, GT_TENSOR) != NULL;
}

gt_tensor *gt_check_tensor_handle(lua_State *L, int index, const char *what) {
    handle *self = luaL_testudata(L, index, GT_TENSOR);
    if (!self)
        gt_raise(L, "%s: expected a tensor or a table of numbers, got %s", what, gt_type_name(L, index));
    if (!is_open(self))
        gt_raise(L, "%s: the tensor %sis closed", what, self->closed ? "" : "that this row belongs to ");
    return &self->tensor;
}

gt_tensor *gt_move_tensor_argument(lua_State *L, int index, gt_tensor *tensor, gt_device *device) {
    if (tensor->buffer.device == device)
        return tensor;
    tensor = gt_push_tensor_copy(L, tensor, device);
    lua_replace(L, index);
    return tensor;
}

/* By their sources, which are weak keys. */
static void push_kept_copies(lua_State *L) {
    if (luaL_getsubtable(L, LUA_REGISTRYINDEX, "gtrain.kept_copies"))
        return;
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_pushvalue(L, -1);
    lua_setmetatable(L, -2);
}

gt_tensor *gt_push_kept_copy(lua_State *L, int index) {
    index = lua_absindex(L, index);
    push_kept_copies(L);
    lua_pushvalue(L, index);
    lua_rawget(L, -2);
    lua_remove(L, -2);
    handle *copy = lua_touserdata(L, -1);
    if (copy && !copy->closed && copy->writes == 0 && copy->source_writes == *gt_tensor_writes(L, index))
        return &copy->tensor;
    lua_pop(L, 1);
    return NULL;
}

void gt_keep_copy(lua_State *L, int index) {
    index = lua_absindex(L, index);
    ((handle *)lua_touserdata(L, -1))->source_writes = *gt_tensor_writes(L, index);
    push_kept_copies(L);
    lua_pushvalue(L, index);
    lua_pushvalue(L, -3);
    lua_rawset(L, -3);
    lua_pop(L, 1);
}

void gt_set_mirror(lua_State *L, int index) {
    ((handle *)lua_touserdata(L, -1))->source_writes = *gt_tensor_writes(L, index);
    lua_setiuservalue(L, index, 1);
}

static gt_tensor *push_present_mirror(lua_State *L, int index, const handle *self) {
    lua_getiuservalue(L, index, 1);
    handle *mirror = lua_touserdata(L, -1);
    if (!self->owner && mirror && !mirror->closed && mirror->source_writes == self->writes)
        return &mirror->tensor;
    lua_pop(L, 1);
    return NULL;
}

const gt_tensor *gt_push_mirror(lua_State *L, int index) {
    enum { LARGEST_MIRROR = 16 << 20, BYTES_IN_A_WAIT = 64 << 10 };
    handle *self = lua_touserdata(L, index);
    const gt_tensor *tensor = &self->tensor, *mirror = push_present_mirror(L, index, self);
    bool may_be_labels = tensor->dtype == GT_INT32 || gt_shape_count_from(&tensor->shape, 1) == 1;
    if (mirror || self->owner || tensor->buffer.device->is_host || !may_be_labels ||
        gt_tensor_bytes(tensor) > LARGEST_MIRROR)
        return mirror;
    int64_t credit = self->credit_writes == self->writes ? self->mirror_credit : 0;
    self->credit_writes = self->writes;
    self->mirror_credit = credit + BYTES_IN_A_WAIT;
    if (credit == 0 || (size_t)credit < gt_tensor_bytes(tensor))
        return NULL;
    self->mirror_credit = 0;
    mirror = gt_push_tensor_copy(L, tensor, gt_host_device(L));
    lua_pushvalue(L, -1);
    gt_set_mirror(L, index);
    return mirror;
}

void gt_take_mirror(lua_State *L, int index) {
    const handle *self = luaL_testudata(L, index, GT_TENSOR);
    if (!self || self->closed || !push_present_mirror(L, index, self))
        return;
    lua_pushnil(L);
    lua_setiuservalue(L, index, 1);
    lua_replace(L, index);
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
    lua_pushnil(L);
    lua_setiuservalue(L, 1, 1);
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

const luaL_Reg gt_tensor_handle_operators[] = {
    {"__gc", l_release}, {"__close", l_close}, {"__tostring", l_tostring}, {NULL, NULL}};
const luaL_Reg gt_tensor_handle_methods[] = {{"close", l_close}, {NULL, NULL}};

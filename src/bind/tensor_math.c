/* Arithmetic on tensors. The operators run on the tensor's device; the methods compute on the host and
 * put a tensor result back there. */
#include <math.h>

#include "bind/tensor.h"
#include "tensor/compute.h"

/* The device of the tensors among the first two arguments. Tables and numbers follow it. */
static gt_device *common_device(lua_State *L, const char *what) {
    gt_device *device = NULL;
    for (int index = 1; index <= 2; index++) {
        if (!gt_is_tensor(L, index))
            continue;
        gt_device *own = gt_check_tensor(L, index, what)->buffer.device;
        if (device && device != own)
            gt_raise(L, "%s: one tensor is on %s and the other on %s; move one with :to(device)", what,
                     device->name, own->name);
        device = own;
    }
    return device ? device : gt_host_device(L);
}

static void check_same_shape(lua_State *L, const char *what, const gt_tensor *a, const gt_tensor *b) {
    if (!gt_shape_equal(&a->shape, &b->shape))
        gt_raise(L, "%s: expected equal shapes, got %s and %s", what, gt_name_shape(&a->shape).text,
                 gt_name_shape(&b->shape).text);
}

/* Returns the tensor, or NULL for a number. */
static const gt_tensor *check_operand(lua_State *L, int index, const char *what, gt_device *device,
                                      gt_elements *elements) {
    if (lua_type(L, index) == LUA_TNUMBER) {
        *elements = (gt_elements){.number = (float)lua_tonumber(L, index)};
        return NULL;
    }
    if (!lua_istable(L, index) && !gt_is_tensor(L, index))
        gt_raise(L, "%s: expected a tensor or a number, got %s", what, gt_type_name(L, index));
    const gt_tensor *tensor = gt_check_tensor_as(L, index, what, device, GT_FLOAT32);
    *elements = (gt_elements){.buffer = &tensor->buffer, .first = tensor->first};
    return tensor;
}

static int apply(lua_State *L, const char *what, gt_arithmetic op) {
    gt_device *device = common_device(L, what);
    gt_elements left, right;
    const gt_tensor *a = check_operand(L, 1, what, device, &left);
    const gt_tensor *b = check_operand(L, 2, what, device, &right);
    if (a && b)
        check_same_shape(L, what, a, b);
    gt_shape shape = gt_check_tensor(L, a ? 1 : 2, what)->shape;
    const gt_tensor *result = gt_push_tensor(L, device, GT_FLOAT32, shape);
    size_t count = (size_t)gt_shape_count(&shape);
    if (count > 0)
        GT_CHECK(L, what, device->calls->arithmetic(op, &result->buffer, left, right, count, &err));
    return 1;
}

static int l_add(lua_State *L) {
    return apply(L, "tensor +", GT_ADD);
}

static int l_subtract(lua_State *L) {
    return apply(L, "tensor -", GT_SUBTRACT);
}

static int l_multiply(lua_State *L) {
    return apply(L, "tensor *", GT_MULTIPLY);
}

static int l_divide(lua_State *L) {
    return apply(L, "tensor /", GT_DIVIDE);
}

static int l_negate(lua_State *L) {
    lua_settop(L, 1);
    lua_pushnumber(L, -1);
    return apply(L, "tensor -", GT_MULTIPLY);
}

/* A vector is a row on the left and a column on the right, and that dimension is dropped. */
static int l_matmul(lua_State *L) {
    gt_device *device = common_device(L, "matmul"), *host = gt_host_device(L);
    const gt_tensor *a = gt_check_tensor_as(L, 1, "matmul", host, GT_FLOAT32);
    const gt_tensor *b = gt_check_tensor_as(L, 2, "matmul", host, GT_FLOAT32);
    int64_t inner = a->shape.size[a->shape.rank - 1], rows = 1, columns = 1;
    if (a->shape.rank > 2 || b->shape.rank > 2 || b->shape.size[0] != inner)
        gt_raise(L, "matmul: expected shapes m x k and k x n, got %s and %s", gt_name_shape(&a->shape).text,
                 gt_name_shape(&b->shape).text);
    gt_shape shape = {0};
    if (a->shape.rank == 2)
        shape.size[shape.rank++] = rows = a->shape.size[0];
    if (b->shape.rank == 2)
        shape.size[shape.rank++] = columns = b->shape.size[1];
    if (shape.rank == 0) {
        lua_pushnumber(L, gt_tensor_dot(a, b));
        return 1;
    }
    const gt_tensor *result = gt_push_tensor(L, host, GT_FLOAT32, shape);
    GT_CHECK(L, "matmul", gt_tensor_matmul(result, a, b, rows, inner, columns, &err));
    gt_check_tensor_as(L, -1, "matmul", device, GT_FLOAT32);
    return 1;
}

static int l_map(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "map");
    gt_device *device = tensor->buffer.device, *host = gt_host_device(L);
    if (!lua_isfunction(L, 2))
        gt_raise(L, "map: expected a function, got %s", gt_type_name(L, 2));
    /* A copy, because the function may change or close the tensor. Results overwrite it as it is read. */
    gt_tensor *result = gt_push_tensor_copy(L, tensor, host);
    const gt_tensor source = *result;
    result->dtype = GT_FLOAT32;
    for (int64_t i = 0, count = gt_shape_count(&source.shape); i < count; i++, lua_pop(L, 1)) {
        lua_pushvalue(L, 2);
        gt_push_element(L, source.dtype, gt_tensor_at(&source, i));
        lua_call(L, 1, 1);
        ((float *)gt_tensor_data(result))[i] = (float)gt_check_number(L, -1, "map: the function's result");
    }
    gt_check_tensor_as(L, -1, "map", device, GT_FLOAT32);
    return 1;
}

static const gt_tensor *check_not_empty(lua_State *L, const char *what) {
    const gt_tensor *tensor = gt_check_host_tensor(L, 1, what);
    if (gt_shape_count(&tensor->shape) == 0)
        gt_raise(L, "%s: the tensor is empty (shape %s)", what, gt_name_shape(&tensor->shape).text);
    return tensor;
}

/* A dimension given as in other libraries must not be ignored. */
static void refuse_dimension(lua_State *L, const char *what, const char *extent) {
    if (!lua_isnoneornil(L, 2))
        gt_raise(L, "%s takes no argument: it works on %s", what, extent);
}

static int l_sum(lua_State *L) {
    refuse_dimension(L, "sum", "the whole tensor");
    const gt_tensor *tensor = gt_check_host_tensor(L, 1, "sum");
    gt_push_element(L, tensor->dtype, gt_tensor_sum(tensor));
    return 1;
}

static int l_mean(lua_State *L) {
    refuse_dimension(L, "mean", "the whole tensor");
    const gt_tensor *tensor = check_not_empty(L, "mean");
    lua_pushnumber(L, gt_tensor_sum(tensor) / (double)gt_shape_count(&tensor->shape));
    return 1;
}

static int l_norm(lua_State *L) {
    refuse_dimension(L, "norm", "the whole tensor");
    const gt_tensor *tensor = gt_check_host_tensor(L, 1, "norm");
    lua_pushnumber(L, sqrt(gt_tensor_dot(tensor, tensor)));
    return 1;
}

static int push_extreme(lua_State *L, const char *what, int sign) {
    refuse_dimension(L, what, "the whole tensor");
    const gt_tensor *tensor = check_not_empty(L, what);
    int64_t index = gt_tensor_extreme(tensor, 0, gt_shape_count(&tensor->shape), sign);
    gt_push_element(L, tensor->dtype, gt_tensor_at(tensor, index));
    return 1;
}

static int l_min(lua_State *L) {
    return push_extreme(L, "min", -1);
}

static int l_max(lua_State *L) {
    return push_extreme(L, "max", 1);
}

static int l_argmax(lua_State *L) {
    refuse_dimension(L, "argmax", "each row");
    gt_device *device = gt_check_tensor(L, 1, "argmax")->buffer.device;
    const gt_tensor *tensor = gt_check_host_tensor(L, 1, "argmax");
    gt_shape shape = tensor->shape;
    int64_t width = shape.size[--shape.rank];
    if (width == 0)
        check_not_empty(L, "argmax");
    if (shape.rank == 0) {
        lua_pushinteger(L, gt_tensor_extreme(tensor, 0, width, 1) + 1);
        return 1;
    }
    int32_t *winners = gt_tensor_data(gt_push_tensor(L, tensor->buffer.device, GT_INT32, shape));
    for (int64_t row = 0, rows = gt_shape_count(&shape); row < rows; row++)
        winners[row] = (int32_t)(gt_tensor_extreme(tensor, row * width, width, 1) + 1);
    gt_check_tensor_as(L, -1, "argmax", device, GT_INT32);
    return 1;
}

static int l_softmax(lua_State *L) {
    refuse_dimension(L, "softmax", "each row");
    gt_device *device = gt_check_tensor(L, 1, "softmax")->buffer.device;
    const gt_tensor *tensor = gt_check_host_tensor(L, 1, "softmax");
    gt_tensor_softmax(gt_push_tensor(L, tensor->buffer.device, GT_FLOAT32, tensor->shape), tensor);
    gt_check_tensor_as(L, -1, "softmax", device, GT_FLOAT32);
    return 1;
}

static double check_tolerance(lua_State *L, const char *name, double fallback) {
    if (lua_isnil(L, 3) || lua_getfield(L, 3, name) == LUA_TNIL)
        return fallback;
    double tolerance = gt_check_number(L, -1, name);
    if (!isfinite(tolerance) || tolerance < 0)
        gt_raise(L, "allclose: %s must be finite and at least 0, got %g", name, tolerance);
    return tolerance;
}

static int l_allclose(lua_State *L) {
    static const char *const names[] = {"rtol", "atol", NULL};
    lua_settop(L, 3);
    gt_check_options(L, 3, "allclose", names);
    double rtol = check_tolerance(L, "rtol", 1e-5), atol = check_tolerance(L, "atol", 1e-8);
    const gt_tensor *a = gt_check_host_tensor(L, 1, "allclose"), *b = gt_check_host_tensor(L, 2, "allclose");
    check_same_shape(L, "allclose", a, b);
    lua_pushboolean(L, gt_tensor_allclose(a, b, rtol, atol));
    return 1;
}

const luaL_Reg gt_tensor_math_methods[] = {
    {"matmul", l_matmul},   {"map", l_map},           {"sum", l_sum}, {"mean", l_mean},
    {"norm", l_norm},       {"min", l_min},           {"max", l_max}, {"argmax", l_argmax},
    {"softmax", l_softmax}, {"allclose", l_allclose}, {NULL, NULL}};

const luaL_Reg gt_tensor_math_operators[] = {{"__add", l_add},      {"__sub", l_subtract},
                                             {"__mul", l_multiply}, {"__div", l_divide},
                                             {"__unm", l_negate},   {NULL, NULL}};

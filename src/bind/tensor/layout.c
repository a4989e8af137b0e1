/* Rearranging tensors. Every result is a copy, on the device of its source. */
#include <stdio.h>

#include "bind/tensor/tensor.h"
#include "tensor/compute.h"
#include "tensor/operations.h"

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
    gt_tensor *result = gt_push_tensor_copy(L, tensor, tensor->buffer.device);
    result->shape = shape;
    *gt_tensor_is_mask(result) = *gt_tensor_is_mask(tensor);
    return 1;
}

/* Dimensions are matched from the last. */
static int l_expand(lua_State *L) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, "expand");
    if (!lua_isnoneornil(L, 3))
        gt_raise(L, "expand: a shape is one list, such as { 2, 3 }");
    gt_shape asked = gt_check_shape(L, 2, "expand", -1), shape = asked;
    bool fits = shape.rank >= tensor->shape.rank;
    for (int dim = 0, own = tensor->shape.rank - shape.rank; fits && dim < shape.rank; dim++, own++) {
        if (own >= 0 && shape.size[dim] == -1)
            shape.size[dim] = tensor->shape.size[own];
        fits = own < 0 ? shape.size[dim] >= 0
                       : tensor->shape.size[own] == 1 || tensor->shape.size[own] == shape.size[dim];
    }
    if (!fits)
        gt_raise(L,
                 "expand: the shape %s does not expand to %s; sizes are matched from the last, and only a "
                 "size of 1 can grow",
                 gt_name_shape(&tensor->shape).text, gt_name_shape(&asked).text);
    const gt_tensor *result = gt_push_tensor(L, tensor->buffer.device, tensor->dtype, shape);
    GT_CHECK(L, "expand", gt_tensor_expand(result, tensor, &err));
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
    if (gt_is_tensor(L, 2) && *gt_tensor_is_mask(gt_check_tensor(L, 2, what)))
        gt_raise(L, "%s: expected indices, got the mask from a comparison; use t:filter(mask [, dim])", what);
    const gt_tensor *list = gt_check_tensor_as(L, 2, what, gt_host_device(L), GT_INT32);
    if (list->shape.rank != 1)
        gt_raise(L, "%s: expected a flat list of indices, got shape %s", what,
                 gt_name_shape(&list->shape).text);
    *count = list->shape.size[0];
    int64_t *picks = gt_push_scratch(L, (size_t)*count, sizeof *picks);
    for (int64_t i = 0; i < *count; i++) {
        picks[i] = (int64_t)gt_tensor_at(list, i) - 1;
        if (picks[i] < 0 || picks[i] >= size)
            gt_raise(L, "%s: index %lld is out of range; expected 1 to %lld%s", what, (long long)picks[i] + 1,
                     (long long)size, picks[i] == -1 && *count == size ? " (for a mask, use t:filter)" : "");
    }
    return picks;
}

static int64_t *push_masked(lua_State *L, const char *what, int64_t size, int64_t *count) {
    const gt_tensor *mask = gt_check_host_tensor(L, 2, what);
    const gt_shape *shape = &mask->shape;
    if (shape->rank > 2 || gt_shape_count(shape) != size || (shape->size[0] != size && shape->size[0] != 1))
        gt_raise(L, "%s: expected a mask of %lld values, got shape %s", what, (long long)size,
                 gt_name_shape(shape).text);
    int64_t *picks = gt_push_scratch(L, (size_t)size, sizeof *picks);
    *count = 0;
    for (int64_t i = 0; i < size; i++)
        if (gt_tensor_at(mask, i) != 0)
            picks[(*count)++] = i;
    return picks;
}

/* Reads the arguments from 2 on as positions below `size`, in scratch memory that is pushed. */
typedef int64_t *picker(lua_State *L, const char *what, int64_t size, int64_t *count);

static int select_along(lua_State *L, const char *what, int dim, picker *push_picks) {
    const gt_tensor *tensor = gt_check_tensor(L, 1, what);
    gt_device *device = tensor->buffer.device;
    gt_shape shape = tensor->shape;
    if (dim >= shape.rank)
        gt_raise(L, "%s: expected a matrix, got a vector of %lld", what, (long long)shape.size[0]);
    const int64_t *picks = push_picks(L, what, shape.size[dim], &shape.size[dim]);
    if (dim > 0) /* many small copies, which a device makes slowly */
        tensor = gt_check_host_tensor(L, 1, what);
    const gt_tensor *result = gt_push_tensor(L, tensor->buffer.device, tensor->dtype, shape);
    GT_CHECK(L, what, gt_tensor_gather(result, tensor, dim, picks, &err));
    int result_index = lua_gettop(L);
    const gt_tensor *mirror = dim == 0 ? gt_push_mirror(L, 1) : NULL;
    if (mirror) {
        const gt_tensor *part = gt_push_tensor(L, mirror->buffer.device, mirror->dtype, shape);
        GT_CHECK(L, what, gt_tensor_gather(part, mirror, dim, picks, &err));
        gt_set_mirror(L, result_index);
        lua_pop(L, 1);
    }
    return deliver(L, what, device);
}

static int l_rows(lua_State *L) {
    return select_along(L, "rows", 0, lua_type(L, 2) == LUA_TNUMBER ? push_range : push_list);
}

static int l_columns(lua_State *L) {
    return select_along(L, "columns", 1, lua_type(L, 2) == LUA_TNUMBER ? push_range : push_list);
}

static int l_filter(lua_State *L) {
    const int rank = gt_check_tensor(L, 1, "filter")->shape.rank;
    return select_along(L, "filter", lua_isnoneornil(L, 3) ? 0 : gt_check_dim(L, 3, "filter", rank),
                        push_masked);
}

static int l_nonzero(lua_State *L) {
    gt_device *device = gt_check_tensor(L, 1, "nonzero")->buffer.device;
    const gt_tensor *tensor = gt_check_host_tensor(L, 1, "nonzero");
    const gt_shape shape = tensor->shape;
    const int64_t count = gt_shape_count(&shape);
    for (int dim = 0; dim < shape.rank; dim++)
        if (count > 0 && shape.size[dim] > INT32_MAX)
            gt_raise(L, "nonzero: the positions in a tensor of shape %s do not fit int32",
                     gt_name_shape(&shape).text);
    int64_t found = 0;
    for (int64_t i = 0; i < count; i++)
        found += gt_tensor_at(tensor, i) != 0;
    int32_t *out = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), GT_INT32,
                                                 (gt_shape){shape.rank == 1 ? 1 : 2, {found, shape.rank}}));
    /* A finaliser may have written to it since it was counted. */
    for (int64_t i = 0, row = 0; i < count && row < found; i++) {
        if (gt_tensor_at(tensor, i) == 0)
            continue;
        int64_t rest = i;
        for (int dim = shape.rank - 1; dim >= 0; rest /= shape.size[dim--])
            out[row * shape.rank + dim] = (int32_t)(rest % shape.size[dim]) + 1;
        row++;
    }
    return deliver(L, "nonzero", device);
}

/* Stacking is joining, once each item has been given a new dimension of size 1. */
typedef struct {
    const char *name;
    int dim;
    bool adds_dim;
} joining;

/* An item's shape as it is joined. */
static gt_shape shape_in(lua_State *L, joining how, const char *what, const gt_tensor *item) {
    gt_shape shape = item->shape;
    if (how.adds_dim && shape.rank == GT_MAX_RANK)
        gt_raise(L, "%s: a tensor has at most %d dimensions", how.name, GT_MAX_RANK);
    if (how.dim >= shape.rank + how.adds_dim)
        gt_raise(L, "%s has shape %s, with no dimension %d", what, gt_name_shape(&shape).text,
                 how.dim + !how.adds_dim);
    if (how.adds_dim) {
        for (int dim = shape.rank++; dim > how.dim; dim--)
            shape.size[dim] = shape.size[dim - 1];
        shape.size[how.dim] = 1;
    }
    return shape;
}

/* The joined shape and dtype, and the device of the list's tensors (NULL when all are tables). */
static gt_tensor plan_join(lua_State *L, lua_Integer count, joining how) {
    gt_tensor joined = {.dtype = GT_INT32};
    gt_shape first = {0};
    int dim = how.dim;
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 2)) {
        const char *what = lua_pushfstring(L, "%s: item %I", how.name, i);
        bool is_table = lua_rawgeti(L, 1, i) == LUA_TTABLE;
        const gt_tensor *part = gt_check_tensor(L, -1, what);
        gt_shape shape = shape_in(L, how, what, part);
        if (i == 1) {
            first = part->shape;
            joined.shape = shape;
            joined.shape.size[dim] = 0;
        }
        shape.size[dim] = joined.shape.size[dim] += shape.size[dim];
        if (how.adds_dim && !gt_shape_equal(&part->shape, &first))
            gt_raise(L, "%s has shape %s and item 1 has %s; they must be equal", what,
                     gt_name_shape(&part->shape).text, gt_name_shape(&first).text);
        if (!gt_shape_equal(&shape, &joined.shape))
            gt_raise(L, "%s has shape %s and item 1 has %s; they may differ only in dimension %d", what,
                     gt_name_shape(&part->shape).text, gt_name_shape(&first).text, dim + 1);
        GT_CHECK(L, how.name, gt_shape_check(&joined.shape, &err));
        if (part->dtype != GT_INT32 && joined.dtype != GT_FLOAT64)
            joined.dtype = part->dtype;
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

/* The dimension at 2, where a negative one counts from the end of the first item's. */
static int check_join_dim(lua_State *L, const char *what, bool adds_dim) {
    if (lua_isnoneornil(L, 2))
        return 0;
    const char *item = lua_pushfstring(L, "%s: item 1", what);
    lua_rawgeti(L, 1, 1);
    int rank = gt_check_tensor(L, -1, item)->shape.rank;
    lua_pop(L, 2);
    return gt_check_dim(L, 2, what, rank + adds_dim);
}

static int join(lua_State *L, const char *what, bool adds_dim) {
    lua_Integer count = lua_istable(L, 1) ? (lua_Integer)lua_rawlen(L, 1) : 0;
    if (count == 0)
        gt_raise(L, "%s: expected a list of tensors, got %s", what,
                 lua_istable(L, 1) ? "an empty list" : gt_type_name(L, 1));
    int dim = check_join_dim(L, what, adds_dim);
    joining how = {what, dim, adds_dim};
    gt_tensor plan = plan_join(L, count, how);
    gt_device *workplace = dim == 0 && plan.buffer.device ? plan.buffer.device : gt_host_device(L);
    const gt_tensor *result = gt_push_tensor(L, workplace, plan.dtype, plan.shape);
    int64_t at = 0;
    for (lua_Integer i = 1; i <= count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 1, i);
        gt_tensor part = *gt_check_tensor_as(L, -1, what, workplace, plan.dtype);
        part.shape = shape_in(L, how, what, &part);
        /* A finaliser may have changed the list since the plan. */
        if (!fits_at(&plan.shape, part.shape, dim, at) ||
            (i == count && at + part.shape.size[dim] != plan.shape.size[dim]))
            gt_raise(L, "%s: the list changed while it was being read", what);
        GT_CHECK(L, what, gt_tensor_place(result, &part, dim, at, &err));
        at += part.shape.size[dim];
    }
    return deliver(L, what, plan.buffer.device);
}

static int l_cat(lua_State *L) {
    return join(L, "gt.cat", false);
}

static int l_stack(lua_State *L) {
    return join(L, "gt.stack", true);
}

const luaL_Reg gt_tensor_layout_methods[] = {
    {"reshape", l_reshape}, {"expand", l_expand}, {"transpose", l_transpose}, {"rows", l_rows},
    {"columns", l_columns}, {"filter", l_filter}, {"nonzero", l_nonzero},     {NULL, NULL}};

const luaL_Reg gt_tensor_layout_functions[] = {{"cat", l_cat}, {"stack", l_stack}, {NULL, NULL}};

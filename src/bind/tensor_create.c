/* Making tensors: from nested tables, and filled by rule. */
#include <math.h>
#include <stdio.h>

#include "bind/tensor.h"

typedef struct {
    lua_State *L;
    const char *what;
    gt_tensor *tensor;
    int64_t filled;
    int64_t position[GT_MAX_RANK];
} table_reader;

/* "element [2][3]" */
static const char *push_place(const table_reader *reader, int depth) {
    lua_State *L = reader->L;
    lua_pushstring(L, depth ? "element " : "the table");
    for (int i = 0; i < depth; i++)
        lua_pushfstring(L, "[%I]", (lua_Integer)reader->position[i]);
    lua_concat(L, depth + 1);
    return lua_tostring(L, -1);
}

static void store(table_reader *reader, double value, int depth) {
    void *data = gt_tensor_data(reader->tensor);
    if (reader->tensor->dtype == GT_FLOAT32)
        ((float *)data)[reader->filled++] = (float)value;
    else if (gt_fits_int32(value))
        ((int32_t *)data)[reader->filled++] = (int32_t)value;
    else
        gt_raise(reader->L, "%s: %s is %.14g; expected a whole number that fits int32", reader->what,
                 push_place(reader, depth), value);
}

static void read_inner_tensor(table_reader *reader, int depth) {
    const gt_shape *whole = &reader->tensor->shape;
    gt_shape expected = {.rank = whole->rank - depth};
    for (int i = 0; i < expected.rank; i++)
        expected.size[i] = whole->size[depth + i];
    const gt_tensor *part = gt_check_host_tensor(reader->L, -1, reader->what);
    if (!gt_shape_equal(&part->shape, &expected))
        gt_raise(reader->L, "%s: %s has shape %s; expected %s, like the first", reader->what,
                 push_place(reader, depth), gt_name_shape(&part->shape).text, gt_name_shape(&expected).text);
    for (int64_t i = 0, count = gt_shape_count(&expected); i < count; i++)
        store(reader, gt_tensor_at(part, i), depth);
}

/* `#` may stop at a hole or ignore named keys, which would lose values without a word. */
static void check_list_ends(table_reader *reader, int depth, int64_t size) {
    lua_State *L = reader->L;
    if (size > 0)
        lua_pushinteger(L, size);
    else
        lua_pushnil(L);
    for (; lua_next(L, -2); lua_pop(L, 1)) {
        lua_Integer key = lua_isinteger(L, -2) ? lua_tointeger(L, -2) : 0;
        if (lua_type(L, -2) == LUA_TNUMBER ? key < 1 || key > size : size == 0) {
            const char *name = luaL_tolstring(L, -2, NULL);
            gt_raise(L, "%s: %s has the key '%s'; expected a list that counts from 1, without holes",
                     reader->what, push_place(reader, depth), name);
        }
    }
}

/* Reads the table or tensor on top of the stack. */
/* NOLINTNEXTLINE(misc-no-recursion): as deep as the rank */
static void read_slice(table_reader *reader, int depth) {
    lua_State *L = reader->L;
    int64_t size = reader->tensor->shape.size[depth], length = (int64_t)lua_rawlen(L, -1);
    if (gt_is_tensor(L, -1)) {
        read_inner_tensor(reader, depth);
        return;
    }
    if (!lua_istable(L, -1)) {
        const char *place = push_place(reader, depth);
        gt_raise(L, "%s: %s must be a list of length %lld, got %s", reader->what, place, (long long)size,
                 gt_type_name(L, -2));
    }
    if (length != size)
        gt_raise(L, "%s: the table is ragged: %s has length %lld; expected %lld, like the first",
                 reader->what, push_place(reader, depth), (long long)length, (long long)size);
    check_list_ends(reader, depth, size);
    for (int64_t i = 1; i <= size; i++, lua_pop(L, 1)) {
        reader->position[depth] = i;
        int type = lua_rawgeti(L, -1, i);
        if (depth + 1 < reader->tensor->shape.rank) {
            read_slice(reader, depth + 1);
        } else if (type == LUA_TNUMBER) {
            store(reader, lua_tonumber(L, -1), depth + 1);
        } else {
            const char *place = push_place(reader, depth + 1);
            gt_raise(L, "%s: %s must be a number, got %s", reader->what, place, gt_type_name(L, -2));
        }
    }
}

static void add_dimension(lua_State *L, gt_shape *shape, int64_t size, const char *what) {
    if (shape->rank == GT_MAX_RANK)
        gt_raise(L, "%s: a tensor has at most %d dimensions", what, GT_MAX_RANK);
    shape->size[shape->rank++] = size;
}

/* The shape that the first element at each depth implies. */
static gt_shape measure_table(lua_State *L, int index, const char *what) {
    gt_shape shape = {0};
    for (lua_pushvalue(L, index); lua_istable(L, -1); lua_remove(L, -2)) {
        add_dimension(L, &shape, (int64_t)lua_rawlen(L, -1), what);
        lua_rawgeti(L, -1, 1);
    }
    const gt_tensor *inner = gt_is_tensor(L, -1) ? gt_check_tensor(L, -1, what) : NULL;
    for (int i = 0; inner && i < inner->shape.rank; i++)
        add_dimension(L, &shape, inner->shape.size[i], what);
    lua_pop(L, 1);
    return shape;
}

gt_tensor *gt_push_tensor_from_table(lua_State *L, int index, const char *what, gt_dtype dtype) {
    index = lua_absindex(L, index);
    luaL_checkstack(L, 2 * GT_MAX_RANK + LUA_MINSTACK, what);
    gt_tensor *tensor = gt_push_tensor(L, gt_host_device(L), dtype, measure_table(L, index, what));
    lua_pushvalue(L, index);
    read_slice(&(table_reader){.L = L, .what = what, .tensor = tensor}, 0);
    lua_pop(L, 1);
    return tensor;
}

static int64_t check_size(lua_State *L, int index, const char *what, int64_t least) {
    char label[96];
    snprintf(label, sizeof label, "%s: a size", what);
    int64_t size = gt_check_integer(L, index, label, LUA_MININTEGER, LUA_MAXINTEGER);
    if (size < least)
        gt_raise(L, "%s must be at least %lld, got %lld", label, (long long)least, (long long)size);
    return size;
}

gt_shape gt_check_shape(lua_State *L, int index, const char *what, int64_t least) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return (gt_shape){1, {check_size(L, index, what, least)}};
    if (!lua_istable(L, index) || lua_rawlen(L, index) == 0)
        gt_raise(L, "%s: the shape must be a number or a list of numbers, got %s", what,
                 lua_istable(L, index) ? "an empty list" : gt_type_name(L, index));
    gt_shape shape = {0};
    for (lua_Unsigned i = 1; i <= lua_rawlen(L, index); i++) {
        lua_rawgeti(L, index, (lua_Integer)i);
        add_dimension(L, &shape, check_size(L, -1, what, least), what);
        lua_pop(L, 1);
    }
    return shape;
}

typedef struct {
    gt_device *device;
    gt_dtype dtype;
} placement;

static placement check_placement(lua_State *L, int index, const char *what, placement chosen) {
    static const char *const names[] = {"device", "dtype", NULL};
    if (lua_type(L, index) == LUA_TNUMBER)
        gt_raise(L, "%s: expected a table of options, got number; a shape is one list, such as { 2, 3 }",
                 what);
    gt_check_options(L, index, what, names);
    if (lua_isnoneornil(L, index))
        return chosen;
    if (lua_getfield(L, index, "device") != LUA_TNIL)
        chosen.device = gt_check_device(L, -1, what);
    if (lua_getfield(L, index, "dtype") != LUA_TNIL)
        chosen.dtype = (gt_dtype)gt_check_choice(L, lua_gettop(L), "dtype", gt_dtype_names);
    lua_pop(L, 2);
    return chosen;
}

static placement default_placement(lua_State *L) {
    return (placement){gt_host_device(L), GT_FLOAT32};
}

/* Brings the tensor on top of the stack to its place, and returns it. */
static int deliver(lua_State *L, const char *what, placement place) {
    gt_check_tensor_as(L, -1, what, place.device, place.dtype);
    return 1;
}

static int l_tensor(lua_State *L) {
    const gt_tensor *source = lua_istable(L, 1) ? NULL : gt_check_tensor(L, 1, "gt.tensor");
    placement place = source ? (placement){source->buffer.device, source->dtype} : default_placement(L);
    place = check_placement(L, 2, "gt.tensor", place);
    lua_pushvalue(L, 1);
    if (gt_check_tensor_as(L, -1, "gt.tensor", place.device, place.dtype) == source)
        gt_push_tensor_copy(L, source, place.device);
    return 1;
}

static int l_zeros(lua_State *L) {
    gt_shape shape = gt_check_shape(L, 1, "gt.zeros", 0);
    placement place = check_placement(L, 2, "gt.zeros", default_placement(L));
    gt_push_tensor(L, place.device, place.dtype, shape);
    return 1;
}

static int l_ones(lua_State *L) {
    gt_shape shape = gt_check_shape(L, 1, "gt.ones", 0);
    placement place = check_placement(L, 2, "gt.ones", default_placement(L));
    float *values = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), GT_FLOAT32, shape));
    for (int64_t i = 0, count = gt_shape_count(&shape); i < count; i++)
        values[i] = 1;
    return deliver(L, "gt.ones", place);
}

/* Drawn on the host, so that a seed gives the same values on every device. */
static int draw(lua_State *L, const char *what, void (*fill)(uint64_t key, float *values, int64_t count)) {
    gt_shape shape = gt_check_shape(L, 1, what, 0);
    placement place = check_placement(L, 2, what, default_placement(L));
    if (place.dtype != GT_FLOAT32)
        gt_raise(L, "%s: dtype must be \"float32\", got \"%s\"", what, gt_dtype_names[place.dtype]);
    gt_random *random = &gt_context_of(L)->random, advanced = *random;
    float *values = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), GT_FLOAT32, shape));
    fill(gt_random_key(&advanced), values, gt_shape_count(&shape));
    deliver(L, what, place);
    *random = advanced; /* last, so that a failure draws nothing */
    return 1;
}

static int l_rand(lua_State *L) {
    return draw(L, "gt.rand", gt_fill_uniform);
}

static int l_randn(lua_State *L) {
    return draw(L, "gt.randn", gt_fill_normal);
}

static int l_linspace(lua_State *L) {
    double from = gt_check_number(L, 1, "gt.linspace: from"), to = gt_check_number(L, 2, "gt.linspace: to");
    int64_t count = gt_check_integer(L, 3, "gt.linspace: count", 0, LUA_MAXINTEGER);
    placement place = check_placement(L, 4, "gt.linspace", default_placement(L));
    if (!isfinite(to - from))
        gt_raise(L, "gt.linspace: from and to must be finite, got %g and %g", from, to);
    table_reader reader = {.L = L, .what = "gt.linspace"};
    reader.tensor = gt_push_tensor(L, gt_host_device(L), place.dtype, (gt_shape){1, {count}});
    for (int64_t i = 0; i < count; i++) {
        reader.position[0] = i + 1;
        double between = i == 0 ? from : from + (to - from) * (double)i / (double)(count - 1);
        store(&reader, i > 0 && i == count - 1 ? to : between, 1);
    }
    return deliver(L, "gt.linspace", place);
}

const luaL_Reg gt_tensor_constructors[] = {{"tensor", l_tensor}, {"zeros", l_zeros}, {"ones", l_ones},
                                           {"rand", l_rand},     {"randn", l_randn}, {"linspace", l_linspace},
                                           {NULL, NULL}};

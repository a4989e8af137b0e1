/* Reads nested tables as tensors and shapes. */
#include <stdio.h>

#include "bind/tensor/tensor.h"

typedef struct {
    lua_State *L;
    const char *what;
    gt_tensor *tensor;
    int64_t filled;
    int64_t position[GT_MAX_RANK];
    bool met_float64;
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
    const gt_tensor *tensor = reader->tensor;
    if (tensor->dtype == GT_INT32 && !gt_fits_int32(value))
        gt_raise(reader->L, "%s: %s is %.14g; expected a whole number that fits int32", reader->what,
                 push_place(reader, depth), value);
    gt_set_element(tensor->dtype, gt_tensor_data(tensor), reader->filled++, value);
}

void gt_store_element(lua_State *L, const char *what, gt_tensor *vector, int64_t i, double value) {
    store(&(table_reader){L, what, vector, i, .position = {i + 1}}, value, 1);
}

static void read_inner_tensor(table_reader *reader, int depth) {
    const gt_shape *whole = &reader->tensor->shape;
    gt_shape expected = {.rank = whole->rank - depth};
    for (int i = 0; i < expected.rank; i++)
        expected.size[i] = whole->size[depth + i];
    lua_State *L = reader->L;
    gt_tensor *part = gt_check_tensor_handle(L, -1, reader->what);
    if (!part->buffer.device->is_host)
        part = gt_move_tensor_argument(L, lua_gettop(L), part, gt_host_device(L));
    if (!gt_shape_equal(&part->shape, &expected))
        gt_raise(reader->L, "%s: %s has shape %s; expected %s, like the first", reader->what,
                 push_place(reader, depth), gt_name_shape(&part->shape).text, gt_name_shape(&expected).text);
    reader->met_float64 |= part->dtype == GT_FLOAT64;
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
        if (size == 0 && lua_islightuserdata(L, -2)) /* where a lazy list has its ids */
            gt_raise(L, "%s: %s must hold numbers, got a list of nodes", reader->what,
                     push_place(reader, depth));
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
            const char *place = push_place(reader, depth + 1), *found = gt_type_name(L, -2);
            gt_raise(L, "%s: %s must be a number, got %s%s", reader->what, place, found,
                     strcmp(found, "gtrain.node") == 0
                         ? " (to compute with nodes, make the tensor a list with gt.list)"
                         : "");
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
    const gt_tensor *inner = gt_is_tensor(L, -1) ? gt_check_tensor_handle(L, -1, what) : NULL;
    for (int i = 0; inner && i < inner->shape.rank; i++)
        add_dimension(L, &shape, inner->shape.size[i], what);
    lua_pop(L, 1);
    return shape;
}

static table_reader push_table(lua_State *L, int index, const char *what, gt_dtype dtype) {
    index = lua_absindex(L, index);
    luaL_checkstack(L, 2 * GT_MAX_RANK + LUA_MINSTACK, what);
    gt_tensor *tensor = gt_push_tensor(L, gt_host_device(L), dtype, measure_table(L, index, what));
    table_reader reader = {.L = L, .what = what, .tensor = tensor};
    lua_pushvalue(L, index);
    read_slice(&reader, 0);
    lua_pop(L, 1);
    return reader;
}

gt_tensor *gt_push_tensor_from_table(lua_State *L, int index, const char *what, gt_dtype dtype) {
    return push_table(L, index, what, dtype).tensor;
}

gt_tensor *gt_push_promoted_table(lua_State *L, int index, const char *what, gt_dtype dtype) {
    table_reader reader = push_table(L, index, what, dtype);
    if (!reader.met_float64 || dtype == GT_FLOAT64)
        return reader.tensor;
    lua_pop(L, 1);
    return gt_push_tensor_from_table(L, index, what, GT_FLOAT64);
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

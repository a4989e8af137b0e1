/* How fit tells whether its data or its graph has changed. */
#include <math.h>
#include <zlib.h>

#include "base/memory.h"
#include "bind/graph/graph.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "runtime/signature.h"

#define WHAT "fit"

enum { CHUNK = 1 << 18 };

/* Reads a tensor on any device a part at a time, so that it need not fit on the host. */
typedef struct {
    const gt_tensor *tensor;
    void *values;
    int64_t first, count;
} chunks;

static chunks check_chunks(lua_State *L, const char *what, gt_dtype dtype) {
    const gt_tensor *tensor = gt_check_tensor_as(L, 1, what, NULL, dtype);
    size_t room = (size_t)GT_MIN(gt_shape_count(&tensor->shape), CHUNK);
    return (chunks){.tensor = tensor, .values = gt_push_scratch(L, room, gt_element_bytes(dtype))};
}

static bool read_chunk(lua_State *L, chunks *c, const char *what) {
    c->first += c->count;
    c->count = GT_MIN(gt_shape_count(&c->tensor->shape) - c->first, CHUNK);
    if (c->count > 0)
        GT_CHECK(L, what, gt_tensor_read(c->tensor, c->first, c->values, c->count, &err));
    return c->count > 0;
}

/* (values, what, dtype): the CRC-32 of their number of rows and their elements in that dtype. */
static int l_checksum(lua_State *L) {
    const char *what = luaL_checkstring(L, 2);
    chunks c = check_chunks(L, what, gt_check_real_dtype(L, 3));
    uLong crc = crc32_z(0, (const Bytef *)c.tensor->shape.size, sizeof *c.tensor->shape.size);
    while (read_chunk(L, &c, what))
        crc = crc32_z(crc, (const Bytef *)c.values, gt_bytes_of(c.tensor->dtype, c.count));
    lua_pushinteger(L, (lua_Integer)crc);
    return 1;
}

static bool are_finite(const chunks *c) {
    const float *floats = c->values;
    const double *doubles = c->values;
    int others = 0; /* no early exit, so that the loop is vectorised */
    if (c->tensor->dtype == GT_FLOAT64)
        for (int64_t i = 0; i < c->count; i++)
            others |= !isfinite(doubles[i]);
    else
        for (int64_t i = 0; i < c->count; i++)
            others |= !isfinite(floats[i]);
    return !others;
}

/* (values, what): the first element that is not finite, as its place from 0 and its value; or nothing. */
static int l_find_not_finite(lua_State *L) {
    const char *what = luaL_checkstring(L, 2);
    gt_dtype dtype = gt_real_dtype(gt_check_tensor_or_table(L, 1, what, GT_FLOAT64)->dtype);
    for (chunks c = check_chunks(L, what, dtype); read_chunk(L, &c, what);) {
        if (are_finite(&c))
            continue;
        int64_t i = 0;
        while (isfinite(gt_element_at(dtype, c.values, i)))
            i++;
        lua_pushinteger(L, c.first + i);
        lua_pushnumber(L, gt_element_at(dtype, c.values, i));
        return 2;
    }
    return 0;
}

static int l_count_writes(lua_State *L) {
    gt_check_tensor(L, 1, luaL_checkstring(L, 2));
    lua_pushinteger(L, *gt_tensor_writes(L, 1));
    return 1;
}

/* (graph, further nodes or nil, whether to list the slots) */
static int l_signature(lua_State *L) {
    gt_lua_graph *graph = gt_check_graph(L, 1, WHAT);
    const gt_graph *g = &graph->model.graph;
    lua_settop(L, 3);
    int32_t count = 0;
    const gt_node *others = lua_isnil(L, 2) ? NULL : gt_check_nodes(L, 2, graph, WHAT, &count);
    int32_t *slots = lua_toboolean(L, 3) ? gt_push_scratch(L, (size_t)g->slot_count, sizeof *slots) : NULL;
    gt_signature signature;
    GT_CHECK(L, WHAT, gt_graph_signature(g, others, count, &signature, slots, &err));
    lua_pushinteger(L, (lua_Integer)signature.wiring);
    lua_pushinteger(L, (lua_Integer)signature.constants);
    if (!slots)
        return 2;
    const gt_tensor *list =
        gt_push_tensor(L, gt_host_device(L), GT_INT32, (gt_shape){1, {signature.slot_count}});
    GT_CHECK(L, WHAT, gt_tensor_write(list, 0, slots, signature.slot_count, &err));
    return 3;
}

static int l_hash_untrained(lua_State *L) {
    lua_pushinteger(L, (lua_Integer)gt_hash_untrained(&gt_check_graph(L, 1, WHAT)->model.graph));
    return 1;
}

/* (graph, values, old slots, new slots, renumbered), the slots from two signatures of one wiring. Gives the
 * values by the graph's present slots, or nothing if an edit has put another value in the place of one. */
static int l_carry_values(lua_State *L) {
    gt_device *host = gt_host_device(L);
    gt_dtype dtype = gt_check_graph(L, 1, WHAT)->model.graph.dtype;
    const gt_tensor *old = gt_check_tensor_as(L, 2, WHAT, host, dtype),
                    *old_slots = gt_check_tensor_as(L, 3, WHAT, host, GT_INT32),
                    *new_slots = gt_check_tensor_as(L, 4, WHAT, host, GT_INT32);
    luaL_argcheck(L, gt_shape_equal(&old_slots->shape, &new_slots->shape), 4, "not as many slots");
    bool renumbered = lua_toboolean(L, 5);
    const gt_graph *g = &gt_check_graph_values(L, 1, WHAT)->model.graph;
    const gt_tensor *carried = gt_push_tensor(L, host, dtype, (gt_shape){1, {g->slot_count}});
    GT_CHECK(L, WHAT, gt_tensor_write(carried, 0, g->values, g->slot_count, &err));
    const int32_t *from = gt_tensor_data(old_slots), *to = gt_tensor_data(new_slots);
    for (int64_t i = 0, count = gt_shape_count(&old->shape); i < old_slots->shape.size[0]; i++) {
        if (from[i] >= count) /* the node was added after the values were taken */
            return 0;
        /* A custom loss that is built again has new nodes for the same constants. */
        bool is_twin =
            g->roles[to[i]] == GT_CONSTANT && gt_tensor_at(old, from[i]) == gt_tensor_at(carried, to[i]);
        if (!renumbered && from[i] != to[i] && !is_twin)
            return 0;
        gt_copy_element(dtype, gt_tensor_data(carried), to[i], gt_tensor_data(old), from[i]);
    }
    return 1;
}

void gt_open_changes(lua_State *L) {
    static const luaL_Reg functions[] = {{"checksum", l_checksum},
                                         {"find_not_finite", l_find_not_finite},
                                         {"count_writes", l_count_writes},
                                         {"signature", l_signature},
                                         {"carry_values", l_carry_values},
                                         {"hash_untrained", l_hash_untrained},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

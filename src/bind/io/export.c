/* Exports, for lua/gtrain/export. */
#include "io/export/export.h"
#include "bind/graph/graph.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "graph/block.h"

#define WHAT "export"
#define OUTLINE "gtrain.outline"

static int l_release_outline(lua_State *L) {
    gt_outline_free(luaL_checkudata(L, 1, OUTLINE));
    return 0;
}

/* Of the graph at 1. It is released when the calling function ends. */
static const gt_outline *push_outline(lua_State *L) {
    gt_outline *outline = gt_push_scratch(L, 1, sizeof *outline);
    luaL_setmetatable(L, OUTLINE);
    lua_toclose(L, -1);
    const gt_graph *g = &gt_check_graph_values(L, 1, WHAT)->model.graph;
    GT_CHECK(L, WHAT, gt_outline_new(g, gt_host_device(L), outline, &err));
    return outline;
}

static gt_names check_names(lua_State *L, int index) {
    luaL_checktype(L, index, LUA_TTABLE);
    int32_t count = (int32_t)lua_rawlen(L, index);
    const char **names = gt_push_scratch(L, (size_t)count, sizeof *names);
    for (int32_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, index, i + 1);
        names[i] = gt_check_string(L, -1, WHAT ": a name");
    }
    return (gt_names){names, count};
}

/* (graph, path, stem, features, classes, targets) */
static int l_export_c(lua_State *L) {
    const char *path = gt_check_string(L, 2, WHAT ": the path"), *stem = luaL_checkstring(L, 3);
    gt_column_names columns;
    columns.features = check_names(L, 4);
    columns.classes = check_names(L, 5);
    columns.targets = check_names(L, 6);
    const gt_outline *outline = push_outline(L);
    GT_CHECK(L, WHAT, gt_export_c(path, outline, stem, columns, &err));
    return 0;
}

/* (graph, path, stem, metadata), in which keys and values alternate. */
static int l_export_onnx(lua_State *L) {
    const char *path = gt_check_string(L, 2, WHAT ": the path"), *stem = luaL_checkstring(L, 3);
    gt_names texts = check_names(L, 4);
    size_t count = (size_t)texts.count / 2;
    gt_metadata *metadata = gt_push_scratch(L, count, sizeof *metadata);
    for (size_t i = 0; i < count; i++)
        metadata[i] = (gt_metadata){texts.at[2 * i], texts.at[2 * i + 1]};
    const gt_outline *outline = push_outline(L);
    GT_CHECK(L, WHAT, gt_export_onnx(path, outline, stem, metadata, count, &err));
    return 0;
}

/* The values of the parameters that no layer or name holds, in order of id. */
static int l_loose_parameters(lua_State *L) {
    const gt_graph *g = &gt_check_graph_values(L, 1, WHAT)->model.graph;
    bool *held = gt_push_scratch(L, (size_t)g->count, sizeof *held);
    for (const gt_block *block = g->blocks; block < g->blocks + g->block_count; block++) {
        bool holds = block->kind == GT_BLOCK_PARAMETERS || block->kind == GT_BLOCK_NAMES;
        for (int32_t entry = 0; holds && entry < block->count; entry++)
            if (gt_block_node(g, block, entry) != GT_NO_NODE)
                held[gt_block_node(g, block, entry)] = true;
    }
    int64_t count = 0;
    for (gt_node node = 0; node < g->count; node++)
        count += !held[node] && gt_is_parameter(g, node);
    const gt_tensor *values = gt_push_tensor(L, gt_host_device(L), g->dtype, (gt_shape){1, {count}});
    for (gt_node node = 0, next = 0; node < g->count; node++)
        if (!held[node] && gt_is_parameter(g, node))
            gt_set_element(values->dtype, gt_tensor_data(values), next++, gt_const_value(g, node));
    return 1;
}

/* (graph, block): for the id of each node in it, the first position that holds it, from 0. */
static int l_block_positions(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, WHAT)->model.graph;
    const gt_block *block = &g->blocks[gt_check_block(L, 2, g)];
    lua_newtable(L);
    for (int32_t entry = block->count - 1; entry >= 0; entry--)
        if (gt_block_node(g, block, entry) != GT_NO_NODE) {
            lua_pushinteger(L, gt_block_position(block, entry));
            lua_rawseti(L, -2, gt_shown_id(g, gt_block_node(g, block, entry)));
        }
    return 1;
}

void gt_open_export(lua_State *L) {
    static const luaL_Reg functions[] = {{"export_c", l_export_c},
                                         {"export_onnx", l_export_onnx},
                                         {"loose_parameters", l_loose_parameters},
                                         {"block_positions", l_block_positions},
                                         {NULL, NULL}};
    static const luaL_Reg releasers[] = {
        {"__gc", l_release_outline}, {"__close", l_release_outline}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, OUTLINE);
    luaL_setfuncs(L, releasers, 0);
    lua_pop(L, 1);
}

/* Edits. lua/gtrain/graph/edit.lua brings their arguments into flat lists. */
#include "graph/edit.h"

#include "bind/graph.h"
#include "bind/module.h"
#include "graph/block.h"

static int32_t *check_blocks(lua_State *L, int index, const gt_graph *g, int32_t *count) {
    luaL_checktype(L, index, LUA_TTABLE);
    *count = (int32_t)lua_rawlen(L, index);
    int32_t *blocks = gt_push_scratch(L, (size_t)*count, sizeof *blocks);
    for (int32_t i = 0; i < *count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, index, i + 1);
        blocks[i] = gt_check_block(L, -1, g);
        luaL_argcheck(L, g->blocks[blocks[i]].kind == GT_BLOCK_PARAMETERS, index, "not parameters");
    }
    return blocks;
}

static int l_prune(lua_State *L) {
    gt_lua_graph *graph = gt_check_editable(L, 1, "prune");
    int32_t count, removed = 0;
    const gt_node *nodes = gt_check_nodes(L, 2, graph, "prune", &count);
    GT_CHECK(L, "prune", gt_prune(&graph->model.graph, nodes, count, &removed, &err));
    lua_pushinteger(L, removed);
    return 1;
}

/* (graph, blocks, fraction) */
static int l_prune_smallest(lua_State *L) {
    gt_check_editable(L, 1, "prune");
    gt_graph *g = &gt_check_graph_values(L, 1, "prune")->model.graph;
    double fraction = luaL_checknumber(L, 3);
    luaL_argcheck(L, fraction >= 0 && fraction <= 1, 3, "not a fraction");
    int32_t count, removed = 0;
    const int32_t *blocks = check_blocks(L, 2, g, &count);
    GT_CHECK(L, "prune", gt_prune_smallest(g, blocks, count, fraction, &removed, &err));
    lua_pushinteger(L, removed);
    return 1;
}

/* (graph, nodes, blocks, frozen) */
static int l_set_frozen(lua_State *L) {
    bool frozen = lua_toboolean(L, 4);
    const char *what = frozen ? "freeze" : "unfreeze";
    gt_lua_graph *graph = gt_check_editable(L, 1, what);
    gt_graph *g = &graph->model.graph;
    int32_t count, block_count;
    const gt_node *nodes = gt_check_nodes(L, 2, graph, what, &count);
    const int32_t *blocks = check_blocks(L, 3, g, &block_count);
    GT_CHECK(L, what, gt_set_frozen(g, nodes, count, blocks, block_count, frozen, &err));
    return 0;
}

static int l_tie(lua_State *L) {
    gt_lua_graph *graph = gt_check_editable(L, 1, "tie");
    int32_t count;
    const gt_node *pairs = gt_check_nodes(L, 2, graph, "tie", &count);
    GT_CHECK(L, "tie", gt_tie(&graph->model.graph, pairs, count / 2, &err));
    return 0;
}

/* A list that may hold numbers, with the builder that made their constants. */
static gt_node *to_nodes(lua_State *L, gt_lua_graph *graph, gt_builder *builder, int32_t *count,
                         const char *what) {
    *count = gt_check_operands(L, 2, &(gt_owner){graph, 1}, what);
    return gt_to_nodes(L, 2, *count, builder);
}

static int l_replace(lua_State *L) {
    gt_lua_graph *graph = gt_check_graph(L, 1, "replace");
    gt_error err;
    gt_builder builder = gt_start_building(L, &graph->model.graph, "replace", &err);
    int32_t count;
    const gt_node *pairs = to_nodes(L, graph, &builder, &count, "replace");
    if (builder.status == GT_OK)
        builder.status = gt_replace(builder.graph, pairs, count / 2, &err);
    gt_finish_building(L, &builder, "replace");
    return 0;
}

/* (graph, { source, target, ... }, weights): gives the new parameters. */
static int l_connect(lua_State *L) {
    gt_lua_graph *graph = gt_check_graph(L, 1, "connect");
    luaL_checktype(L, 3, LUA_TTABLE);
    int32_t count = (int32_t)lua_rawlen(L, 3), end_count;
    gt_connection *connections = gt_push_scratch(L, (size_t)count, sizeof *connections);
    gt_error err;
    gt_builder builder = gt_start_building(L, &graph->model.graph, "connect", &err);
    gt_node *ends = to_nodes(L, graph, &builder, &end_count, "connect");
    luaL_argcheck(L, end_count == 2 * count, 3, "one weight a pair");
    for (int32_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, 3, i + 1);
        connections[i] = (gt_connection){ends[2 * (size_t)i], ends[2 * (size_t)i + 1], GT_NO_NODE,
                                         (float)lua_tonumber(L, -1)};
    }
    if (builder.status == GT_OK)
        builder.status = gt_connect(builder.graph, connections, count, &err);
    gt_finish_building(L, &builder, "connect");
    for (int32_t i = 0; i < count; i++)
        ends[i] = connections[i].parameter;
    gt_push_nodes(L, 1, ends, count);
    return 1;
}

static int l_compact(lua_State *L) {
    gt_lua_graph *graph = gt_check_editable(L, 1, "compact");
    GT_CHECK(L, "compact", gt_model_compact(&graph->model, &err));
    gt_forget_handles(L, 1);
    gt_account_graph(L, graph);
    return 0;
}

void gt_open_edit(lua_State *L) {
    static const luaL_Reg functions[] = {{"prune", l_prune},           {"prune_smallest", l_prune_smallest},
                                         {"set_frozen", l_set_frozen}, {"tie", l_tie},
                                         {"replace", l_replace},       {"connect", l_connect},
                                         {"compact", l_compact},       {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

#include "bind/graph/id_list.h"

static const char key; /* of a table's ids */

gt_id_list *gt_to_id_list(lua_State *L, int index) {
    if (!lua_istable(L, index))
        return NULL;
    gt_id_list *list = lua_rawgetp(L, index, &key) == LUA_TUSERDATA ? lua_touserdata(L, -1) : NULL;
    lua_pop(L, 1);
    return list;
}

void gt_push_ids_of(lua_State *L, int index) {
    lua_rawgetp(L, index, &key);
}

/* Takes the ids from the top of the stack. */
static void wrap(lua_State *L) {
    lua_createtable(L, 0, 2);
    luaL_setmetatable(L, GT_LAZY_LIST);
    lua_insert(L, -2);
    lua_rawsetp(L, -2, &key);
}

/* The graph's lists, as the keys of a weak table. */
static void push_lists_of(lua_State *L, int graph_index) {
    graph_index = lua_absindex(L, graph_index);
    if (lua_getiuservalue(L, graph_index, GT_GRAPH_LISTS) == LUA_TTABLE)
        return;
    lua_pop(L, 1);
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "k");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_pushvalue(L, -1);
    lua_setiuservalue(L, graph_index, GT_GRAPH_LISTS);
}

gt_id_list *gt_push_id_list(lua_State *L, int graph_index, int32_t count) {
    graph_index = lua_absindex(L, graph_index);
    gt_lua_graph *graph = lua_touserdata(L, graph_index);
    gt_check_room(L, "list", "a list of nodes", (double)count * sizeof(gt_id));
    gt_id_list *list = lua_newuserdatauv(L, sizeof *list + (size_t)count * sizeof(gt_id), 1);
    *list =
        (gt_id_list){graph,      graph->generation, graph->turns,  gt_wiring_revision(&graph->model.graph),
                     .last = -1, INT64_MAX,         .count = count};
    lua_pushvalue(L, graph_index);
    lua_setiuservalue(L, -2, 1);
    push_lists_of(L, graph_index);
    lua_pushvalue(L, -2);
    lua_pushboolean(L, true);
    lua_rawset(L, -3);
    lua_pop(L, 1);
    wrap(L);
    return list;
}

void gt_seal_id_list(gt_id_list *list) {
    gt_id last = list->last;
    for (int32_t i = 0; i < list->count; i++)
        last = GT_MAX(last, list->ids[i]);
    list->last = last;
}

gt_node gt_stored_list_of(const gt_id_list *list) {
    const gt_graph *g = &list->graph->model.graph;
    const bool holds = list->stored.node > 0 && list->stored.numbering == list->graph->numbering &&
                       list->stored.revision == gt_wiring_revision(g) &&
                       list->stored.list_changes == g->list_changes;
    return holds ? list->stored.node : GT_NO_NODE;
}

void gt_note_stored_list(gt_id_list *list, gt_node node) {
    const gt_graph *g = &list->graph->model.graph;
    list->stored.node = node;
    list->stored.numbering = list->graph->numbering;
    list->stored.revision = gt_wiring_revision(g);
    list->stored.list_changes = g->list_changes;
}

void gt_push_twin_list(lua_State *L, int index) {
    gt_push_ids_of(L, index);
    wrap(L);
}

void gt_drop_ids(lua_State *L, int index) {
    index = lua_absindex(L, index);
    lua_pushnil(L);
    lua_rawsetp(L, index, &key);
    luaL_getmetatable(L, GT_NODE_LIST);
    lua_setmetatable(L, index);
}

/* Gives the graph's lists with an id from `first` on in turn, and then NULL. It keeps its place on the stack,
 * which `is_first` begins. */
static gt_id_list *next_list_from(lua_State *L, int graph_index, gt_id first, bool is_first) {
    if (is_first && lua_getiuservalue(L, graph_index, GT_GRAPH_LISTS) != LUA_TTABLE) {
        lua_pop(L, 1);
        return NULL;
    }
    if (is_first)
        lua_pushnil(L);
    while (lua_next(L, -2)) {
        lua_pop(L, 1);
        gt_id_list *list = lua_touserdata(L, -1);
        if (list->last >= first && list->ended_from > first)
            return list;
    }
    lua_pop(L, 1);
    return NULL;
}

void gt_end_listed_ids(lua_State *L, int graph_index, gt_id first, int64_t why) {
    for (gt_id_list *list = NULL; (list = next_list_from(L, graph_index, first, !list));) {
        list->ended_from = first;
        list->why_ended = why;
    }
}

void gt_move_listed_ids(lua_State *L, int graph_index, gt_id first, gt_id distance) {
    for (gt_id_list *list = NULL; (list = next_list_from(L, graph_index, first, !list));) {
        for (int32_t i = 0; i < list->count; i++)
            list->ids[i] -= list->ids[i] >= first ? distance : 0;
        list->last = first - 1;
        list->turns = list->graph->turns;
    }
}

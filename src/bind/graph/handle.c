/* Makes the handles of nodes, and ends them. */
#include "bind/graph/handle.h"

/* In place of a generation, why a handle was ended. */
enum { NOT_IN_CHECKPOINT = 0, OF_BODY = -1, OF_FAILED_BODY = -2 };

const char gt_handle_tag;

void gt_check_room_for_handles(lua_State *L, const char *what, double count) {
    enum { HANDLE_BYTES = 150 }; /* with its entries in the graph's table and in the list */
    if (gt_host_has_room(count * HANDLE_BYTES))
        return;
    char thing[64];
    snprintf(thing, sizeof thing, "a list of %.0f nodes", count);
    gt_check_room(L, what, thing, count * HANDLE_BYTES);
}

static bool has_lost_turn(const gt_handle *self) {
    for (const gt_shared_formula *f = self->graph->shared;
         f < self->graph->shared + self->graph->shared_count; f++)
        if (self->turns < f->turn && self->id >= f->first && self->id < f->first + f->count)
            return true;
    return false;
}

bool gt_has_lost_id(gt_handle *self) {
    return self->reuses != gt_reuses_of(&self->graph->model.graph, gt_scalar_of_handle(self).node) ||
           has_lost_turn(self);
}

static void push_new_handle(lua_State *L, int graph_index, gt_handle made) {
    *(gt_handle *)lua_newuserdatauv(L, sizeof made, 1) = made;
    luaL_setmetatable(L, GT_NODE);
    lua_pushvalue(L, graph_index);
    lua_setiuservalue(L, -2, 1);
}

static void push_handle(lua_State *L, int graph_index, gt_id id, gt_scalar scalar) {
    graph_index = lua_absindex(L, graph_index);
    lua_getiuservalue(L, graph_index, GT_GRAPH_HANDLES);
    if (lua_rawgeti(L, -1, id + 1) == LUA_TNIL || gt_has_lost_id(lua_touserdata(L, -1))) {
        lua_pop(L, 1);
        gt_lua_graph *graph = lua_touserdata(L, graph_index);
        graph->hidden_end = GT_MAX(graph->hidden_end, gt_is_hidden(scalar) ? id + 1 : 0);
        push_new_handle(L, graph_index,
                        (gt_handle){&gt_handle_tag, graph, graph->generation, graph->turns, id,
                                    graph->numbering, scalar, gt_reuses_of(&graph->model.graph, scalar.node),
                                    false});
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, id + 1);
    }
    lua_remove(L, -2);
}

static const gt_graph *graph_at(lua_State *L, int index) {
    return &((const gt_lua_graph *)lua_touserdata(L, index))->model.graph;
}

void gt_push_id(lua_State *L, int graph_index, gt_id id) {
    push_handle(L, graph_index, id, gt_scalar_of(graph_at(L, graph_index), id));
}

void gt_push_node(lua_State *L, int graph_index, gt_node node) {
    const gt_graph *g = graph_at(L, graph_index);
    if (gt_has_repeats_from(g, node) || gt_op_of(g, node) == GT_OP_RESULT)
        gt_push_id(L, graph_index, gt_value_id(g, node));
    else
        push_handle(L, graph_index, gt_id_of(g, node), (gt_scalar){.node = node});
}

gt_handle gt_handle_in_list(const gt_id_list *list, int32_t i) {
    const gt_graph *g = &list->graph->model.graph;
    gt_handle made = {&gt_handle_tag,
                      list->graph,
                      list->generation,
                      list->turns,
                      list->ids[i],
                      list->graph->numbering,
                      .scalar = gt_scalar_of(g, list->ids[i])};
    bool is_parameter = made.scalar.node < g->count && gt_is_parameter(g, made.scalar.node);
    if (made.id >= list->ended_from && !(list->why_ended == OF_BODY && is_parameter))
        made.generation = list->why_ended;
    return made;
}

void gt_push_list_item(lua_State *L, int index, int32_t i) {
    gt_push_ids_of(L, index);
    gt_handle made = gt_handle_in_list(lua_touserdata(L, -1), i);
    lua_getiuservalue(L, -1, 1);
    if (gt_staleness(&made))
        push_new_handle(L, lua_gettop(L), made);
    else
        push_handle(L, -1, made.id, made.scalar);
    lua_replace(L, -3);
    lua_pop(L, 1);
}

void gt_fill_list(lua_State *L, int index) {
    const gt_id_list *list = gt_to_id_list(L, index);
    if (!list)
        return;
    index = lua_absindex(L, index);
    gt_push_twin_list(L, index); /* a finaliser may fill it meanwhile */
    gt_check_room_for_handles(L, "list", list->count);
    for (int32_t i = 0; i < list->count; i++) {
        gt_push_list_item(L, -1, i);
        lua_rawseti(L, index, i + 1);
    }
    lua_pop(L, 1);
    gt_drop_ids(L, index);
}

/* A list does not know how often each of its ids has been used. */
void gt_finish_list(lua_State *L, int32_t fewest) {
    gt_id_list *list = gt_to_id_list(L, -1);
    gt_seal_id_list(list);
    if (list->count >= fewest && list->graph->model.graph.reuses.count == 0)
        return;
    gt_check_room_for_handles(L, "list", list->count);
    gt_push_ids_of(L, -1);
    lua_getiuservalue(L, -1, 1);
    lua_createtable(L, list->count, 0);
    luaL_setmetatable(L, GT_NODE_LIST);
    for (int32_t i = 0; i < list->count; i++) {
        gt_push_id(L, -2, list->ids[i]);
        lua_rawseti(L, -2, i + 1);
    }
    lua_replace(L, -4);
    lua_pop(L, 2);
}

void gt_push_listed_nodes(lua_State *L, int graph_index, const gt_node *nodes, int32_t count,
                          int32_t fewest) {
    const gt_graph *g = graph_at(L, graph_index);
    gt_id_list *list = gt_push_id_list(L, graph_index, count);
    for (int32_t i = 0; i < count; i++)
        list->ids[i] = gt_value_id(g, nodes[i]);
    gt_finish_list(L, fewest);
}

void gt_push_nodes(lua_State *L, int graph_index, const gt_node *nodes, int32_t count) {
    graph_index = lua_absindex(L, graph_index);
    if (count >= GT_FEWEST_LAZY_ITEMS) {
        gt_push_listed_nodes(L, graph_index, nodes, count, count);
        return;
    }
    lua_createtable(L, count, 0);
    luaL_setmetatable(L, GT_NODE_LIST);
    for (int32_t i = 0; i < count; i++) {
        gt_push_node(L, graph_index, nodes[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

/* The graph's table of handles is on top of the stack. */
static void end_handle(lua_State *L, gt_handle *self, int64_t why) {
    self->generation = why;
    lua_pushnil(L);
    lua_rawseti(L, -2, self->id + 1);
}

static void end_handles_from(lua_State *L, int index, gt_id first, int64_t why, bool only_hidden) {
    lua_getiuservalue(L, index, GT_GRAPH_HANDLES);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 2)) {
        gt_handle *self = lua_touserdata(L, -1);
        lua_pushvalue(L, -3);
        if (self->id >= first && (!only_hidden || gt_is_hidden(gt_scalar_of_handle(self))))
            end_handle(L, self, why);
    }
    lua_pop(L, 1);
}

void gt_forget_handles_from(lua_State *L, int index, gt_id first) {
    end_handles_from(L, index, first, NOT_IN_CHECKPOINT, false);
    gt_end_listed_ids(L, index, first, NOT_IN_CHECKPOINT);
}

void gt_end_body_handles(lua_State *L, int index, gt_id first, bool failed) {
    gt_lua_graph *graph = lua_touserdata(L, index);
    const gt_graph *g = &graph->model.graph;
    gt_end_listed_ids(L, index, first, failed ? OF_FAILED_BODY : OF_BODY);
    if (graph->hidden_end > first)
        end_handles_from(L, index, first, failed ? OF_FAILED_BODY : OF_BODY, true);
    graph->hidden_end = GT_MIN(graph->hidden_end, first);
    lua_getiuservalue(L, index, GT_GRAPH_HANDLES);
    gt_id distance = 0; /* from a node to its id, which holds up to `plain_end` */
    for (gt_node node = gt_nodes_before(g, first), plain_end = 0; node < g->count; node++) {
        if (gt_op_of(g, node) == GT_OP_LIST || (!failed && gt_is_parameter(g, node)))
            continue;
        if (node >= plain_end) {
            distance = gt_id_of(g, node) - node;
            plain_end = gt_op_of(g, node) == GT_OP_DOT ? node : node + gt_count_plain_from(g, node);
        }
        lua_rawgeti(L, -1, node + distance + 1);
        gt_handle *self = lua_touserdata(L, -1);
        lua_pop(L, 1);
        if (self)
            end_handle(L, self, failed ? OF_FAILED_BODY : OF_BODY);
    }
    lua_pop(L, 1);
}

void gt_move_handles(lua_State *L, int index, gt_id first, gt_id distance) {
    const gt_graph *g = graph_at(L, index);
    gt_move_listed_ids(L, index, first, distance);
    lua_getiuservalue(L, index, GT_GRAPH_HANDLES);
    for (gt_id id = first, end = gt_id_count(g); id < end; id++, lua_pop(L, 1))
        if (lua_rawgeti(L, -1, id + 1) != LUA_TNIL) {
            gt_handle *self = lua_touserdata(L, -1);
            self->id -= distance;
            self->scalar = gt_scalar_of(g, self->id);
            self->turns = self->graph->turns;
            lua_pushnil(L);
            lua_rawseti(L, -3, id + 1);
        }
    lua_pop(L, 1);
}

const char *gt_staleness(gt_handle *self) {
    if (!self->graph->open)
        return "its graph is closed";
    if (self->generation == NOT_IN_CHECKPOINT)
        return "it is from before fit resumed, and the checkpoint does not have it";
    if (self->generation == OF_BODY)
        return "it escaped from the function of a gt.map or gt.scan, where it stood for every item; return "
               "it instead";
    if (self->generation > 0 && self->generation != self->graph->generation)
        return "it is from before g:compact(), which renumbers the nodes";
    /* A handle that awaits a finaliser is no longer in the graph's table, and so is not marked. */
    if (self->generation == OF_FAILED_BODY ||
        gt_scalar_of_handle(self).node >= self->graph->model.graph.count)
        return "it was made in a gt.map or gt.scan that failed";
    if (has_lost_turn(self))
        return "a custom loss made it, and a later loss with other constants has taken its place; make it "
               "outside the loss";
    bool is_removed = gt_has_lost_id(self) ||
                      gt_resolve(&self->graph->model.graph, gt_scalar_of_handle(self).node) == GT_NO_NODE;
    return is_removed ? "it has been removed" : NULL;
}

gt_handle *gt_check_current(lua_State *L, gt_handle *self, const char *what) {
    gt_update_edges(L, self->graph, what);
    if (gt_staleness(self))
        gt_raise(L, "%s: node %lld cannot be used: %s", what, (long long)self->id + 1, gt_staleness(self));
    return self;
}

gt_handle *gt_check_handle(lua_State *L, int index, const char *what) {
    gt_handle *self = gt_to_handle(L, index);
    if (!self)
        gt_raise(L, "%s: expected a node, got %s", what, gt_type_name(L, index));
    return gt_check_current(L, self, what);
}

/* Takes handles, numbers and lists of them as the nodes of a graph. */
#include "bind/graph/handle.h"

/* A repeat's result can get a node. Any other hidden one needs the graph expanded. */
static void check_usable(lua_State *L, gt_handle *self, gt_lua_graph *graph, const char *what) {
    if (self->graph != graph)
        gt_raise(L, "%s: node %lld belongs to another graph", what, (long long)self->id + 1);
    if (gt_is_hidden(gt_scalar_of_handle(self)) && gt_name_of_id(&graph->model.graph, self->id) < 0)
        gt_expand_graph(L, graph, 0, what);
}

static gt_node node_of(gt_handle *self, gt_builder *builder) {
    gt_scalar scalar = gt_current_scalar(self);
    return scalar.is_repeated ? gt_add_named_node(builder, gt_name_of_id(builder->graph, self->id))
                              : scalar.node;
}

gt_node gt_check_node(lua_State *L, int index, gt_lua_graph *graph, const char *what) {
    gt_handle *self = gt_check_handle(L, index, what);
    check_usable(L, self, graph, what);
    if (!gt_scalar_of_handle(self).is_repeated)
        return gt_current_scalar(self).node;
    gt_error err;
    gt_builder builder = gt_start_building(L, &graph->model.graph, what, &err);
    gt_node node = node_of(self, &builder);
    gt_finish_building(L, &builder, what);
    return node;
}

/* The loss that a device has rewired by is none of the nodes that move. */
gt_node gt_check_node_as_is(lua_State *L, int index, gt_lua_graph *graph, const char *what) {
    gt_handle *self = gt_to_handle(L, index);
    const bool is_ready = graph->model.ahead && self && self->graph == graph && !gt_staleness(self);
    return is_ready ? gt_current_scalar(self).node : gt_check_node(L, index, graph, what);
}

/* Until an edit or the end of a body, all its items stay as usable as its first. */
static void check_id_list(lua_State *L, const gt_id_list *list, gt_lua_graph *graph, const char *what) {
    bool is_as_made = list->revision == gt_wiring_revision(&list->graph->model.graph) &&
                      list->ended_from > list->last && list->turns == list->graph->turns;
    for (int32_t i = 0; i < (is_as_made ? 1 : list->count); i++) {
        gt_handle item = gt_handle_in_list(list, i);
        check_usable(L, gt_check_current(L, &item, what), graph, what);
    }
}

void gt_expand_for_list(lua_State *L, int index, gt_lua_graph *graph, const char *what) {
    if (graph->hidden_end == 0 || !lua_istable(L, index))
        return;
    const gt_id_list *list = gt_to_id_list(L, index);
    if (list)
        check_id_list(L, list, graph, what);
    index = lua_absindex(L, index);
    for (lua_Integer i = 1, count = (lua_Integer)lua_rawlen(L, index); i <= count; i++, lua_pop(L, 1))
        if (lua_rawgeti(L, index, i) == LUA_TUSERDATA && gt_to_handle(L, -1))
            check_usable(L, gt_check_handle(L, -1, what), graph, what);
}

void gt_check_operand(lua_State *L, int index, gt_owner *owner, const char *what) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return;
    gt_handle *self = gt_to_handle(L, index);
    if (!self)
        gt_raise(L, "%s: expected a node or a number, got %s", what, gt_type_name(L, index));
    self->was_operand = true;
    check_usable(L, gt_check_current(L, self, what), owner->graph ? owner->graph : self->graph, what);
    if (!owner->graph) {
        lua_getiuservalue(L, index, 1);
        *owner = (gt_owner){self->graph, lua_gettop(L)};
    }
}

static int32_t check_list(lua_State *L, int index, const char *what) {
    if (!lua_istable(L, index))
        gt_raise(L, "%s: expected a list of nodes, got %s", what, gt_type_name(L, index));
    return (int32_t)GT_MIN(lua_rawlen(L, index), (lua_Unsigned)INT32_MAX);
}

int32_t gt_check_operands(lua_State *L, int index, gt_owner *owner, const char *what) {
    index = lua_absindex(L, index);
    const gt_id_list *list = gt_to_id_list(L, index);
    if (list) {
        int32_t count = list->count;
        if (!owner->graph) {
            gt_push_ids_of(L, index);
            lua_getiuservalue(L, -1, 1);
            lua_remove(L, -2);
            *owner = (gt_owner){list->graph, lua_gettop(L)};
        }
        check_id_list(L, list, owner->graph, what);
        return count;
    }
    int32_t count = check_list(L, index, what);
    for (int32_t i = 1; i <= count; i++) {
        int type = lua_rawgeti(L, index, i), item = lua_gettop(L);
        if (type != LUA_TNUMBER && !gt_to_handle(L, item))
            gt_raise(L, "%s: item %d of the list must be a node or a number, got %s", what, i,
                     gt_type_name(L, item));
        gt_check_operand(L, item, owner, what);
        if (owner->index > item)
            lua_remove(L, --owner->index);
        else
            lua_pop(L, 1);
    }
    return count;
}

gt_node gt_to_node(lua_State *L, int index, gt_builder *builder) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return gt_add_constant(builder, lua_tonumber(L, index));
    return node_of(lua_touserdata(L, index), builder);
}

/* Unlike staleness, this lets a call finish on a graph that a finaliser has closed. */
static bool is_operand_in(lua_State *L, int index, const gt_graph *g) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return true;
    gt_handle *self = gt_to_handle(L, index);
    return self && &self->graph->model.graph == g && self->generation == self->graph->generation &&
           !gt_has_lost_id(self) && gt_current_scalar(self).node != GT_NO_NODE &&
           (!gt_is_hidden(self->scalar) || gt_name_of_id(g, self->id) >= 0);
}

/* Pushes an item of a checked list. */
static bool push_operand(lua_State *L, int index, int32_t i, gt_builder *builder) {
    lua_rawgeti(L, index, i + 1);
    if (builder->status == GT_OK && !is_operand_in(L, -1, builder->graph))
        builder->status =
            GT_FAIL(builder->err, GT_EINVAL, "item %d of the list changed while it was being read", i + 1);
    return builder->status == GT_OK;
}

gt_node *gt_to_nodes(lua_State *L, int index, int32_t count, gt_builder *builder) {
    index = lua_absindex(L, index);
    gt_node *nodes = gt_push_scratch(L, (size_t)count, sizeof *nodes);
    const gt_id_list *list = gt_to_id_list(L, index);
    gt_id_cursor cursor = {0};
    for (int32_t i = 0; list && i < count; i++)
        nodes[i] = gt_node_of_next_id(builder, list->ids[i], &cursor);
    for (int32_t i = 0; !list && i < count && builder->status == GT_OK; i++, lua_pop(L, 1))
        if (push_operand(L, index, i, builder))
            nodes[i] = gt_to_node(L, -1, builder);
    return nodes;
}

void gt_to_ids(lua_State *L, int index, int32_t count, gt_builder *builder, gt_id *ids) {
    const gt_graph *g = builder->graph;
    const gt_id_list *list = gt_to_id_list(L, index);
    bool may_have_ties = list && list->revision != gt_wiring_revision(g);
    for (int32_t i = 0; list && i < count; i++) {
        gt_handle item = may_have_ties ? gt_handle_in_list(list, i) : (gt_handle){0};
        ids[i] = may_have_ties ? gt_current_id(&item) : list->ids[i];
    }
    index = lua_absindex(L, index);
    for (int32_t i = 0; !list && i < count && builder->status == GT_OK; i++, lua_pop(L, 1))
        if (push_operand(L, index, i, builder))
            ids[i] = lua_type(L, -1) == LUA_TNUMBER ? gt_id_of(g, gt_to_node(L, -1, builder))
                                                    : gt_current_id(lua_touserdata(L, -1));
}

gt_node *gt_check_nodes(lua_State *L, int index, gt_lua_graph *graph, const char *what, int32_t *count) {
    index = lua_absindex(L, index);
    gt_fill_list(L, index);
    *count = check_list(L, index, what);
    gt_node *nodes = gt_push_scratch(L, (size_t)*count, sizeof *nodes);
    gt_expand_for_list(L, index, graph, what);
    for (int32_t i = 0; i < *count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, index, i + 1);
        nodes[i] = gt_check_node(L, -1, graph, what);
    }
    return nodes;
}

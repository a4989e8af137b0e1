/* The node userdata: a handle on one id of a graph. */
#include "bind/graph.h"
#include "bind/module.h"
#include "graph/reference.h"
#include "train/infer.h"

/* Its user value is the graph. */
typedef struct {
    gt_lua_graph *graph;
    int64_t generation;
    gt_node node;
} handle;

void gt_check_room_for_handles(lua_State *L, const char *what, double count) {
    enum { HANDLE_BYTES = 128 }; /* with its entries in the graph's table and in the list */
    char thing[64];
    snprintf(thing, sizeof thing, "a list of %.0f nodes", count);
    gt_check_room(L, what, thing, count * HANDLE_BYTES);
}

void gt_push_node(lua_State *L, int graph_index, gt_node node) {
    graph_index = lua_absindex(L, graph_index);
    lua_getiuservalue(L, graph_index, GT_GRAPH_HANDLES);
    if (lua_rawgeti(L, -1, (lua_Integer)node + 1) == LUA_TNIL) {
        lua_pop(L, 1);
        gt_lua_graph *graph = lua_touserdata(L, graph_index);
        *(handle *)lua_newuserdatauv(L, sizeof(handle), 1) = (handle){graph, graph->generation, node};
        luaL_setmetatable(L, GT_NODE);
        lua_pushvalue(L, graph_index);
        lua_setiuservalue(L, -2, 1);
        lua_pushvalue(L, -1);
        lua_rawseti(L, -3, (lua_Integer)node + 1);
    }
    lua_remove(L, -2);
}

void gt_push_nodes(lua_State *L, int graph_index, const gt_node *nodes, int32_t count) {
    graph_index = lua_absindex(L, graph_index);
    lua_createtable(L, count, 0);
    for (int32_t i = 0; i < count; i++) {
        gt_push_node(L, graph_index, nodes[i]);
        lua_rawseti(L, -2, i + 1);
    }
}

void gt_forget_handles_from(lua_State *L, int index, gt_node first) {
    lua_getiuservalue(L, index, GT_GRAPH_HANDLES);
    for (lua_pushnil(L); lua_next(L, -2); lua_pop(L, 1)) {
        handle *self = lua_touserdata(L, -1);
        if (self->node < first)
            continue;
        self->generation = 0;
        lua_pushnil(L);
        lua_rawseti(L, -4, (lua_Integer)self->node + 1);
    }
    lua_pop(L, 1);
}

/* NULL, or why the handle no longer stands for a node. */
static const char *staleness(const handle *self) {
    if (!self->graph->open)
        return "its graph is closed";
    if (self->generation == 0)
        return "it is from before fit resumed, and the checkpoint does not have it";
    if (self->generation != self->graph->generation)
        return "it is from before g:compact(), which renumbers the nodes";
    return gt_resolve(&self->graph->model.graph, self->node) == GT_NO_NODE ? "it has been removed" : NULL;
}

static gt_node current(lua_State *L, const handle *self, const char *what) {
    if (staleness(self))
        gt_raise(L, "%s: node %d cannot be used: %s", what, self->node + 1, staleness(self));
    return gt_resolve(&self->graph->model.graph, self->node);
}

static const handle *check_handle(lua_State *L, int index, const char *what) {
    const handle *self = luaL_testudata(L, index, GT_NODE);
    if (!self)
        gt_raise(L, "%s: expected a node, got %s", what, gt_type_name(L, index));
    current(L, self, what);
    return self;
}

gt_node gt_check_node(lua_State *L, int index, gt_lua_graph *graph, const char *what) {
    const handle *self = check_handle(L, index, what);
    if (self->graph != graph)
        gt_raise(L, "%s: node %d belongs to another graph", what, self->node + 1);
    return current(L, self, what);
}

void gt_check_operand(lua_State *L, int index, gt_owner *owner, const char *what) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return;
    const handle *self = luaL_testudata(L, index, GT_NODE);
    if (!self)
        gt_raise(L, "%s: expected a node or a number, got %s", what, gt_type_name(L, index));
    gt_check_node(L, index, owner->graph ? owner->graph : self->graph, what);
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
    int32_t count = check_list(L, index, what);
    for (int32_t i = 1; i <= count; i++) {
        int type = lua_rawgeti(L, index, i), item = lua_gettop(L);
        if (type != LUA_TNUMBER && !luaL_testudata(L, item, GT_NODE))
            gt_raise(L, "%s: item %d of the list must be a node or a number, got %s", what, i,
                     gt_type_name(L, item));
        gt_check_operand(L, item, owner, what);
        lua_remove(L, item);
        owner->index -= owner->index > item;
    }
    return count;
}

gt_node gt_to_node(lua_State *L, int index, gt_builder *builder) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return gt_add_constant(builder, (float)lua_tonumber(L, index));
    return gt_resolve(builder->graph, ((const handle *)lua_touserdata(L, index))->node);
}

/* Unlike staleness, this lets a call finish on a graph that a finaliser has closed. */
static bool is_operand_in(lua_State *L, int index, const gt_graph *g) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return true;
    const handle *self = luaL_testudata(L, index, GT_NODE);
    return self && &self->graph->model.graph == g && self->generation == self->graph->generation &&
           gt_resolve(g, self->node) != GT_NO_NODE;
}

gt_node *gt_to_nodes(lua_State *L, int index, int32_t count, gt_builder *builder) {
    index = lua_absindex(L, index);
    gt_node *nodes = gt_push_scratch(L, (size_t)count, sizeof *nodes);
    for (int32_t i = 0; i < count && builder->status == GT_OK; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, index, i + 1);
        if (is_operand_in(L, -1, builder->graph))
            nodes[i] = gt_to_node(L, -1, builder);
        else
            builder->status = GT_FAIL(builder->err, GT_EINVAL,
                                      "item %d of the list changed while it was being read", i + 1);
    }
    return nodes;
}

gt_node *gt_check_nodes(lua_State *L, int index, gt_lua_graph *graph, const char *what, int32_t *count) {
    index = lua_absindex(L, index);
    *count = check_list(L, index, what);
    gt_node *nodes = gt_push_scratch(L, (size_t)*count, sizeof *nodes);
    for (int32_t i = 0; i < *count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, index, i + 1);
        nodes[i] = gt_check_node(L, -1, graph, what);
    }
    return nodes;
}

typedef struct {
    gt_model *model;
    gt_graph *graph;
    gt_node node;
} receiver;

static receiver check_self(lua_State *L, const char *what) {
    const handle *self = check_handle(L, 1, what);
    return (receiver){&self->graph->model, &self->graph->model.graph, current(L, self, what)};
}

static int l_id(lua_State *L) {
    lua_pushinteger(L, check_self(L, "id").node + 1);
    return 1;
}

static int l_op(lua_State *L) {
    receiver self = check_self(L, "op");
    lua_pushstring(L, gt_op_names[gt_op_of(self.graph, self.node)]);
    return 1;
}

static int l_graph(lua_State *L) {
    check_self(L, "graph");
    lua_getiuservalue(L, 1, 1);
    return 1;
}

static int l_operands(lua_State *L) {
    receiver self = check_self(L, "operands");
    gt_node operands[3];
    int arity = gt_arity_of(self.graph, self.node);
    for (int which = 0; which < arity; which++)
        operands[which] = gt_operand(self.graph, self.node, which);
    lua_getiuservalue(L, 1, 1);
    gt_push_nodes(L, -1, operands, arity);
    return 1;
}

static int l_value(lua_State *L) {
    receiver self = check_self(L, "value");
    double value = 0;
    GT_CHECK(L, "value", gt_model_pull(self.model, &err));
    GT_CHECK(L, "value", gt_uniform_value(self.graph, self.node, &value, &err));
    lua_pushnumber(L, value);
    return 1;
}

static int l_grad(lua_State *L) {
    receiver self = check_self(L, "grad");
    double gradient = 0;
    GT_CHECK(L, "grad", gt_model_gradient(self.model, self.node, &gradient, &err));
    lua_pushnumber(L, gradient);
    return 1;
}

static int l_set(lua_State *L) {
    receiver self = check_self(L, "set");
    float value = (float)gt_check_number(L, 2, "set: the value");
    gt_op op = gt_op_of(self.graph, self.node);
    if (op != GT_OP_CONST)
        gt_raise(L, "set: node %d (%s) is not a parameter or a constant", self.node + 1, gt_op_names[op]);
    GT_CHECK(L, "set", gt_model_pull(self.model, &err));
    self.graph->values[gt_leaf_number(self.graph, self.node)] = value;
    gt_model_touch(self.model);
    return 0;
}

/* Tied parameters are one node. */
static int l_equal(lua_State *L) {
    const handle *a = luaL_testudata(L, 1, GT_NODE), *b = luaL_testudata(L, 2, GT_NODE);
    lua_pushboolean(L, a && b && a->graph == b->graph && !staleness(a) && !staleness(b) &&
                           current(L, a, "==") == current(L, b, "=="));
    return 1;
}

static int l_tostring(lua_State *L) {
    const handle *self = luaL_checkudata(L, 1, GT_NODE);
    if (staleness(self)) {
        lua_pushfstring(L, GT_NODE " %d (%s)", self->node + 1, staleness(self));
        return 1;
    }
    receiver r = check_self(L, "tostring");
    gt_op op = gt_op_of(r.graph, r.node);
    int arity = gt_op_arity[op], top = lua_gettop(L);
    lua_pushfstring(L, GT_NODE " %d: %s", r.node + 1,
                    gt_is_parameter(r.graph, r.node) ? "param" : gt_op_names[op]);
    for (int which = 0; which < arity; which++)
        lua_pushfstring(L, "%s%d%s", which ? ", " : "(", gt_operand(r.graph, r.node, which) + 1,
                        which == arity - 1 ? ")" : "");
    if (op == GT_OP_CONST) {
        char value[32];
        GT_CHECK(L, "tostring", gt_model_pull(r.model, &err));
        snprintf(value, sizeof value, " = %g", r.graph->values[gt_leaf_number(r.graph, r.node)]);
        lua_pushstring(L, value);
    }
    lua_concat(L, lua_gettop(L) - top);
    return 1;
}

/* The graph that the nodes of a list share, or nil when all are numbers. */
static int l_graph_of(lua_State *L) {
    gt_owner owner = {0};
    gt_check_operands(L, 1, &owner, luaL_checkstring(L, 2));
    return owner.graph != NULL;
}

void gt_open_node(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"id", l_id},       {"op", l_op},     {"graph", l_graph}, {"operands", l_operands},
        {"value", l_value}, {"grad", l_grad}, {"set", l_set},     {NULL, NULL}};
    static const luaL_Reg operators[] = {{"__eq", l_equal}, {"__tostring", l_tostring}, {NULL, NULL}};
    luaL_setfuncs(L, gt_node_functions, 0);
    lua_pushcfunction(L, l_graph_of);
    lua_setfield(L, -2, "graph_of");
    luaL_newmetatable(L, GT_NODE);
    luaL_setfuncs(L, operators, 0);
    luaL_setfuncs(L, gt_node_operators, 0);
    luaL_newlib(L, methods);
    gt_add_unary_methods(L);
    lua_setfield(L, -2, "__index");
    lua_pop(L, 1);
}

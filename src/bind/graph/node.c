/* The methods of a node. */
#include <float.h>

#include "bind/graph/handle.h"
#include "bind/module.h"
#include "graph/reference.h"
#include "graph/repeat.h"
#include "runtime/infer.h"

typedef struct {
    gt_model *model;
    gt_graph *graph;
    gt_scalar scalar;
    gt_id id;
} receiver;

static receiver check_self(lua_State *L, const char *what) {
    gt_handle *self = gt_check_handle(L, 1, what);
    return (receiver){&self->graph->model, &self->graph->model.graph, gt_current_scalar(self),
                      gt_current_id(self)};
}

static int l_id(lua_State *L) {
    lua_pushinteger(L, check_self(L, "id").id + 1);
    return 1;
}

static int l_op(lua_State *L) {
    receiver self = check_self(L, "op");
    lua_pushstring(L, gt_op_names[gt_op_of_scalar(self.graph, self.scalar)]);
    return 1;
}

static int l_graph(lua_State *L) {
    check_self(L, "graph");
    lua_getiuservalue(L, 1, 1);
    return 1;
}

static int l_operands(lua_State *L) {
    receiver self = check_self(L, "operands");
    lua_getiuservalue(L, 1, 1);
    gt_push_nodes(L, -1, NULL, 0);
    for (int which = 0; which < gt_arity_of(self.graph, self.scalar.node); which++) {
        gt_push_id(L, -2, gt_operand_id(self.graph, self.id, which));
        lua_rawseti(L, -2, which + 1);
    }
    return 1;
}

static int l_value(lua_State *L) {
    receiver self = check_self(L, "value");
    double value = 0;
    GT_CHECK(L, "value", gt_model_pull(self.model, &err));
    GT_CHECK(L, "value", gt_invariant_value(self.graph, self.id, &value, &err));
    lua_pushnumber(L, value);
    return 1;
}

static int l_grad(lua_State *L) {
    receiver self = check_self(L, "grad");
    double gradient = 0;
    GT_CHECK(L, "grad", gt_model_gradient(self.model, self.id, &gradient, &err));
    lua_pushnumber(L, gradient);
    return 1;
}

static int l_set(lua_State *L) {
    receiver self = check_self(L, "set");
    double value = gt_check_number(L, 2, "set: the value");
    gt_op op = gt_op_of_scalar(self.graph, self.scalar);
    if (op != GT_OP_CONST)
        gt_raise(L, "set: node %lld (%s) is not a parameter or a constant", (long long)self.id + 1,
                 gt_op_names[op]);
    GT_CHECK(L, "set", gt_model_pull(self.model, &err));
    gt_set_slot_value(self.graph, gt_leaf_number(self.graph, self.scalar.node), value);
    gt_model_touch(self.model);
    return 0;
}

/* Tied parameters are one node. */
static int l_equal(lua_State *L) {
    gt_handle *a = gt_to_handle(L, 1), *b = gt_to_handle(L, 2);
    if (a)
        gt_update_edges(L, a->graph, "==");
    lua_pushboolean(L, a && b && a->graph == b->graph && !gt_staleness(a) && !gt_staleness(b) &&
                           gt_current_id(a) == gt_current_id(b));
    return 1;
}

static int l_tostring(lua_State *L) {
    gt_handle *self = luaL_checkudata(L, 1, GT_NODE);
    gt_update_edges(L, self->graph, "tostring");
    if (gt_staleness(self)) {
        lua_pushfstring(L, GT_NODE " %I (%s)", (long long)self->id + 1, gt_staleness(self));
        return 1;
    }
    receiver r = check_self(L, "tostring");
    gt_op op = gt_op_of_scalar(r.graph, r.scalar);
    int arity = gt_op_arity[op], top = lua_gettop(L);
    lua_pushfstring(L, GT_NODE " %I: %s", (lua_Integer)r.id + 1,
                    gt_is_parameter(r.graph, r.scalar.node) ? "param" : gt_op_names[op]);
    for (int which = 0; which < arity; which++)
        lua_pushfstring(L, "%s%I%s", which ? ", " : "(", (lua_Integer)gt_operand_id(r.graph, r.id, which) + 1,
                        which == arity - 1 ? ")" : "");
    if (op == GT_OP_CONST) {
        char value[32];
        GT_CHECK(L, "tostring", gt_model_pull(r.model, &err));
        snprintf(value, sizeof value, " = %.*g", r.graph->dtype == GT_FLOAT64 ? DBL_DIG : FLT_DIG,
                 gt_const_value(r.graph, r.scalar.node));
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

/* (node): whether this very handle has been an operand since the last call. */
static int l_was_operand(lua_State *L) {
    gt_handle *self = luaL_checkudata(L, 1, GT_NODE);
    lua_pushboolean(L, self->was_operand);
    self->was_operand = false;
    return 1;
}

/* (node, [other]): gives a second handle on the node, which is a new one or `other`. The graph gives out that
 * one from now on. */
static int l_second_handle(lua_State *L) {
    lua_settop(L, 2);
    if (lua_isnil(L, 2)) {
        *(gt_handle *)lua_newuserdatauv(L, sizeof(gt_handle), 1) = (gt_handle){.id = GT_NO_NODE};
        lua_replace(L, 2);
    } else {
        luaL_checkudata(L, 2, GT_NODE);
    }
    const gt_handle *self = gt_check_handle(L, 1, "param");
    gt_handle *other = lua_touserdata(L, 2);
    lua_getiuservalue(L, 1, 1);
    lua_getiuservalue(L, 3, GT_GRAPH_HANDLES);
    lua_rawgeti(L, 4, other->id + 1);
    if (lua_rawequal(L, 2, -1)) {
        lua_pushnil(L);
        lua_rawseti(L, 4, other->id + 1);
    }
    *other = *self;
    other->was_operand = false;
    lua_pushvalue(L, 3);
    lua_setiuservalue(L, 2, 1);
    lua_pushvalue(L, 2);
    luaL_setmetatable(L, GT_NODE);
    lua_rawseti(L, 4, other->id + 1);
    lua_settop(L, 2);
    return 1;
}

void gt_open_node(lua_State *L) {
    static const luaL_Reg methods[] = {
        {"id", l_id},       {"op", l_op},     {"graph", l_graph}, {"operands", l_operands},
        {"value", l_value}, {"grad", l_grad}, {"set", l_set},     {NULL, NULL}};
    static const luaL_Reg operators[] = {{"__eq", l_equal}, {"__tostring", l_tostring}, {NULL, NULL}};
    static const luaL_Reg functions[] = {{"graph_of", l_graph_of},
                                         {"was_operand", l_was_operand},
                                         {"second_handle", l_second_handle},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, GT_NODE);
    luaL_setfuncs(L, operators, 0);
    luaL_newlib(L, methods);
    lua_setfield(L, -2, "__index");
    lua_setfield(L, -2, "node_metatable");
    luaL_newmetatable(L, GT_NODE_LIST);
    lua_setfield(L, -2, "list_metatable");
}

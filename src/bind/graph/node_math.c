/* The operators and functions that make new nodes. With numbers alone they give a number. */
#define GT_IN_DOUBLES
#include "base/host_kernels.h"
#include "bind/graph/handle.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "graph/derive.h"

static int push_built(lua_State *L, const gt_owner *owner, gt_builder *builder, gt_node node,
                      const char *what) {
    gt_finish_building(L, builder, what);
    gt_push_node(L, owner->index, node);
    return 1;
}

static int apply(lua_State *L, gt_op op, const char *what) {
    gt_owner owner = {0};
    lua_settop(L, gt_op_arity[op]);
    for (int i = 1; i <= gt_op_arity[op]; i++)
        gt_check_operand(L, i, &owner, what);
    if (!owner.graph) {
        lua_pushnumber(L, gt_value(op, lua_tonumber(L, 1), lua_tonumber(L, 2), lua_tonumber(L, 3)));
        return 1;
    }
    gt_error err;
    gt_builder builder = gt_start_building(L, &owner.graph->model.graph, what, &err);
    gt_node operands[3] = {0};
    for (int i = 0; i < gt_op_arity[op]; i++)
        operands[i] = gt_to_node(L, i + 1, &builder);
    return push_built(L, &owner, &builder, gt_add_op(&builder, op, operands), what);
}

/* Lua asks the left side first, so a node hands `node * list` and `node * tensor` over to a list. */
static int operate(lua_State *L, gt_op op, const char *what, const char *event) {
    if (!gt_to_handle(L, 2) && gt_is_tensor(L, 2))
        return gt_operate_as_lists(L, event);
    if (!lua_istable(L, 2) || luaL_getmetafield(L, 2, event) == LUA_TNIL)
        return apply(L, op, what);
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    return 1;
}

#define OPERATOR(function, op, what, event)                                                                  \
    static int function(lua_State *L) {                                                                      \
        return operate(L, op, what, event);                                                                  \
    }
OPERATOR(l_add, GT_OP_ADD, "+", "__add")
OPERATOR(l_subtract, GT_OP_SUBTRACT, "-", "__sub")
OPERATOR(l_multiply, GT_OP_MULTIPLY, "*", "__mul")
OPERATOR(l_divide, GT_OP_DIVIDE, "/", "__div")
OPERATOR(l_power, GT_OP_POWER, "^", "__pow")
OPERATOR(l_modulo, GT_OP_MODULO, "%", "__mod")

#define OPERATION(function, op, what)                                                                        \
    static int function(lua_State *L) {                                                                      \
        return apply(L, op, what);                                                                           \
    }
OPERATION(l_normal, GT_OP_NORMAL, "normal")
OPERATION(l_batch_sum, GT_OP_BATCH_SUM, "gt.batch_mean")
OPERATION(l_negate, GT_OP_NEGATE, "-")
OPERATION(l_less, GT_OP_LESS, "gt.less")
OPERATION(l_select, GT_OP_SELECT, "gt.select")

static int l_assign(lua_State *L) {
    gt_owner owner = {0};
    lua_settop(L, 2);
    gt_check_operand(L, 1, &owner, "gt.assign");
    if (!owner.graph ||
        !gt_is_parameter(&owner.graph->model.graph, gt_check_node(L, 1, owner.graph, "gt.assign")))
        gt_raise(L, "gt.assign: the first argument must be a parameter");
    return apply(L, GT_OP_ASSIGN, "gt.assign");
}

static int l_unary(lua_State *L) {
    gt_op op = (gt_op)lua_tointeger(L, lua_upvalueindex(1));
    if (op == GT_OP_LOG && lua_type(L, 2) == LUA_TNUMBER)
        gt_raise(L, "log takes no base, unlike math.log; divide by math.log(base)");
    if (op == GT_OP_ATAN && (lua_type(L, 2) == LUA_TNUMBER || luaL_testudata(L, 2, GT_NODE)))
        gt_raise(L, "atan takes no second argument, unlike math.atan");
    return apply(L, op, gt_op_names[op]);
}

static void add_unary_methods(lua_State *L) {
    for (int op = GT_OP_EXP; op < GT_OP_COUNT; op++) {
        if (gt_op_arity[op] != 1 || op == GT_OP_FINITE || op == GT_OP_BATCH_SUM)
            continue;
        lua_pushinteger(L, op);
        lua_pushcclosure(L, l_unary, 1);
        lua_setfield(L, -2, gt_op_names[op]);
    }
}

static int l_compare(lua_State *L) {
    gt_raise(L, "a node has no value yet, so < and <= cannot compare it; use gt.less(a, b), with gt.select "
                "to branch");
}

/* Of the lists at 1 and 2. One that many dots read, as in attention, is looked up in the graph only once. */
static gt_node add_dot(lua_State *L, const gt_lua_graph *graph, gt_builder *builder, int32_t count) {
    gt_id_list *lazy[2];
    gt_node lists[2];
    const gt_node *members[2];
    for (int side = 0; side < 2; side++) {
        lazy[side] = gt_to_id_list(L, side + 1);
        lists[side] = lazy[side] ? gt_stored_list_of(lazy[side]) : GT_NO_NODE;
        members[side] = lists[side] == GT_NO_NODE ? gt_to_nodes(L, side + 1, count, builder) : NULL;
    }
    gt_node dot;
    if (members[0] && members[1]) {
        dot = gt_add_dot(builder, members[0], members[1], count);
    } else {
        for (int side = 0; side < 2; side++)
            if (members[side])
                lists[side] = gt_add_list(builder, (gt_sequence){members[side], .count = count});
        dot = gt_add_dot_of_lists(builder, lists[0], lists[1]);
    }
    const gt_graph *g = &graph->model.graph;
    for (int side = 0; builder->status == GT_OK && gt_op_of(g, dot) == GT_OP_DOT && side < 2; side++)
        if (lazy[side])
            gt_note_stored_list(lazy[side], gt_operand(g, dot, side));
    return dot;
}

/* Chains `op` over the list at 1, or over its products with the list at 2. */
static int fold(lua_State *L, gt_op op, bool products, const char *what) {
    gt_owner owner = {0};
    lua_settop(L, 1 + products);
    int32_t count = gt_check_operands(L, 1, &owner, what);
    int32_t other_count = products ? gt_check_operands(L, 2, &owner, what) : count;
    if (other_count != count)
        gt_raise(L, "%s: the lists have %d and %d items", what, count, other_count);
    if (count == 0 && op != GT_OP_ADD)
        gt_raise(L, "%s: the list is empty", what);
    if (!owner.graph) {
        double total = 0;
        for (int32_t i = 1; i <= count; i++, lua_pop(L, 2)) {
            lua_rawgeti(L, 1, i);
            lua_rawgeti(L, 1 + products, i);
            double term = lua_tonumber(L, -2) * (products ? lua_tonumber(L, -1) : 1);
            total = i == 1 ? term : gt_value(op, total, term, 0);
        }
        lua_pushnumber(L, total);
        return 1;
    }
    gt_error err;
    gt_builder builder = gt_start_building(L, &owner.graph->model.graph, what, &err);
    if (products)
        return push_built(L, &owner, &builder, add_dot(L, owner.graph, &builder, count), what);
    gt_node *terms = gt_to_nodes(L, 1, count, &builder), chain = GT_NO_NODE;
    for (int32_t i = 0; i < count; i++)
        chain = gt_add_to_chain(&builder, op, chain, terms[i]);
    return push_built(L, &owner, &builder, chain, what);
}

static int l_sum(lua_State *L) {
    return fold(L, GT_OP_ADD, false, "gt.sum");
}

static int l_dot(lua_State *L) {
    return fold(L, GT_OP_ADD, true, "gt.dot");
}

static int extreme(lua_State *L, gt_op op, const char *what) {
    if (!lua_isnoneornil(L, 3))
        gt_raise(L, "%s: more than two items go in one list, as in { a, b, c }", what);
    return lua_istable(L, 1) && lua_isnoneornil(L, 2) ? fold(L, op, false, what) : apply(L, op, what);
}

static int l_max(lua_State *L) {
    return extreme(L, GT_OP_MAX, "gt.max");
}

static int l_min(lua_State *L) {
    return extreme(L, GT_OP_MIN, "gt.min");
}

static int l_derive(lua_State *L) {
    gt_owner owner = {gt_check_editable(L, 1, "gt.grad"), 1};
    gt_expand_graph(L, owner.graph, 0, "gt.grad");
    gt_node y = gt_check_node(L, 2, owner.graph, "gt.grad");
    int32_t count;
    const gt_node *nodes = gt_check_nodes(L, 3, owner.graph, "gt.grad", &count);
    gt_node *derivatives = gt_push_scratch(L, (size_t)count, sizeof *derivatives);
    GT_CHECK(L, "gt.grad", gt_derive(&owner.graph->model.graph, y, nodes, count, derivatives, &err));
    gt_account_graph(L, owner.graph);
    gt_push_nodes(L, 1, derivatives, count);
    return 1;
}

static const luaL_Reg operators[] = {{"__add", l_add},    {"__sub", l_subtract}, {"__mul", l_multiply},
                                     {"__div", l_divide}, {"__pow", l_power},    {"__unm", l_negate},
                                     {"__mod", l_modulo}, {"__lt", l_compare},   {"__le", l_compare},
                                     {NULL, NULL}};
static const luaL_Reg functions[] = {{"sum", l_sum},       {"dot", l_dot},       {"max", l_max},
                                     {"min", l_min},       {"less", l_less},     {"select", l_select},
                                     {"normal", l_normal}, {"derive", l_derive}, {"batch_sum", l_batch_sum},
                                     {"assign", l_assign}, {NULL, NULL}};

void gt_open_node_math(lua_State *L) {
    luaL_setfuncs(L, functions, 0);
    luaL_getmetatable(L, GT_NODE);
    luaL_setfuncs(L, operators, 0);
    lua_getfield(L, -1, "__index");
    add_unary_methods(L);
    lua_pop(L, 2);
}

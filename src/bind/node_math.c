/* The operators and functions that make new nodes. With numbers alone they give a number. */
#define GT_REAL double
#include "base/host_kernels.h"
#include "bind/graph.h"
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

#define OPERATION(function, op, what)                                                                        \
    static int function(lua_State *L) {                                                                      \
        return apply(L, op, what);                                                                           \
    }
OPERATION(l_add, GT_OP_ADD, "+")
OPERATION(l_subtract, GT_OP_SUBTRACT, "-")
OPERATION(l_multiply, GT_OP_MULTIPLY, "*")
OPERATION(l_divide, GT_OP_DIVIDE, "/")
OPERATION(l_power, GT_OP_POWER, "^")
OPERATION(l_negate, GT_OP_NEGATE, "-")
OPERATION(l_less, GT_OP_LESS, "gt.less")
OPERATION(l_select, GT_OP_SELECT, "gt.select")

static int l_unary(lua_State *L) {
    gt_op op = (gt_op)lua_tointeger(L, lua_upvalueindex(1));
    if (op == GT_OP_LOG && lua_type(L, 2) == LUA_TNUMBER)
        gt_raise(L, "log takes no base, unlike math.log; divide by math.log(base)");
    return apply(L, op, gt_op_names[op]);
}

void gt_add_unary_methods(lua_State *L) {
    for (int op = GT_OP_EXP; op <= GT_OP_DETACH; op++) {
        lua_pushinteger(L, op);
        lua_pushcclosure(L, l_unary, 1);
        lua_setfield(L, -2, gt_op_names[op]);
    }
}

static int l_compare(lua_State *L) {
    gt_raise(L, "a node has no value yet, so < and <= cannot compare it; use gt.less(a, b), with gt.select "
                "to branch");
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
    gt_node *terms = gt_to_nodes(L, 1, count, &builder), chain = GT_NO_NODE;
    const gt_node *factors = products ? gt_to_nodes(L, 2, count, &builder) : NULL;
    for (int32_t i = 0; factors && i < count; i++)
        terms[i] = gt_add_binary(&builder, GT_OP_MULTIPLY, terms[i], factors[i]);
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
    gt_node y = gt_check_node(L, 2, owner.graph, "gt.grad");
    int32_t count;
    const gt_node *nodes = gt_check_nodes(L, 3, owner.graph, "gt.grad", &count);
    gt_node *derivatives = gt_push_scratch(L, (size_t)count, sizeof *derivatives);
    GT_CHECK(L, "gt.grad", gt_derive(&owner.graph->model.graph, y, nodes, count, derivatives, &err));
    gt_account_graph(L, owner.graph);
    gt_push_nodes(L, 1, derivatives, count);
    return 1;
}

const luaL_Reg gt_node_operators[] = {{"__add", l_add},    {"__sub", l_subtract}, {"__mul", l_multiply},
                                      {"__div", l_divide}, {"__pow", l_power},    {"__unm", l_negate},
                                      {"__lt", l_compare}, {"__le", l_compare},   {NULL, NULL}};
const luaL_Reg gt_node_functions[] = {{"sum", l_sum},       {"dot", l_dot},   {"max", l_max},
                                      {"min", l_min},       {"less", l_less}, {"select", l_select},
                                      {"derive", l_derive}, {NULL, NULL}};

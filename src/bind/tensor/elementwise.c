/* The operators, methods and functions that GT_ELEMENTWISE_OPS lists. */
#include <ctype.h>
#include <math.h>

#include "bind/graph/graph.h"
#include "bind/tensor/tensor.h"
#include "tensor/operations.h"

static gt_tensor_or_number check_operand(lua_State *L, int index, const char *what, gt_device *device,
                                         gt_dtype table_dtype) {
    if (lua_type(L, index) == LUA_TNUMBER)
        return (gt_tensor_or_number){NULL, lua_isinteger(L, index), lua_tointeger(L, index),
                                     lua_tonumber(L, index)};
    if (gt_is_tensor(L, index))
        return (gt_tensor_or_number){.tensor = gt_check_tensor(L, index, what)};
    if (!lua_istable(L, index))
        gt_raise(L, "%s: expected a tensor or a number, got %s", what, gt_type_name(L, index));
    gt_tensor *table = gt_check_tensor_or_table(L, index, what, table_dtype);
    return (gt_tensor_or_number){.tensor = gt_move_tensor_argument(L, index, table, device)};
}

/* On the first arguments. `defaults`, unless NULL, stand for those that are nil. */
static int apply(lua_State *L, gt_elementwise_op op, const char *what, const gt_tensor_or_number *defaults) {
    int arity = gt_elementwise_ops[op].arity;
    lua_settop(L, arity);
    gt_device *device = gt_common_device(L, arity, what);
    gt_dtype table_dtype = gt_common_real_dtype(L, gt_first_value_operand(op) + 1, arity, what);
    gt_tensor_or_number operands[GT_MOST_OPERANDS] = {0};
    const gt_tensor *first = NULL;
    for (int i = 0; i < arity; i++) {
        operands[i] = defaults && lua_isnil(L, i + 1) ? defaults[i]
                                                      : check_operand(L, i + 1, what, device, table_dtype);
        if (first && operands[i].tensor)
            gt_check_same_shape(L, what, first, operands[i].tensor);
        first = first ? first : operands[i].tensor;
    }
    if (!first)
        gt_raise(L, "%s: expected a tensor, got number", what);
    const gt_tensor *result = gt_push_tensor(L, device, gt_elementwise_dtype(op, operands), first->shape);
    GT_CHECK(L, what, gt_tensor_elementwise(op, result, operands, &err));
    *gt_tensor_is_mask(result) = gt_elementwise_ops[op].type == GT_GIVES_BOOL;
    return 1;
}

static const char *const events[GT_ELEMENTWISE_COUNT] = {
    [GT_ELEMENTWISE_ADD] = "__add",      [GT_ELEMENTWISE_SUBTRACT] = "__sub",
    [GT_ELEMENTWISE_MULTIPLY] = "__mul", [GT_ELEMENTWISE_DIVIDE] = "__div",
    [GT_ELEMENTWISE_NEGATE] = "__unm",   [GT_ELEMENTWISE_POWER] = "__pow",
    [GT_ELEMENTWISE_REMAINDER] = "__mod"};

int gt_operate_as_lists(lua_State *L, const char *event) {
    lua_settop(L, 2);
    luaL_getmetatable(L, GT_NODE_LIST);
    lua_getfield(L, -1, event);
    lua_replace(L, -2);
    lua_insert(L, 1);
    lua_call(L, 2, 1);
    return 1;
}

/* The upvalues of both are the op and its name for messages. */
static int l_operator(lua_State *L) {
    const gt_elementwise_op op = (gt_elementwise_op)lua_tointeger(L, lua_upvalueindex(1));
    const char *right = gt_type_name(L, 2);
    if (events[op] && (strcmp(right, GT_NODE) == 0 || strcmp(right, GT_NODE_LIST) == 0))
        return gt_operate_as_lists(L, events[op]);
    return apply(L, op, lua_tostring(L, lua_upvalueindex(2)), NULL);
}

static int l_method(lua_State *L) {
    const gt_tensor_op_info *info = &gt_elementwise_ops[lua_tointeger(L, lua_upvalueindex(1))];
    if (info->arity == 1 && !lua_isnoneornil(L, 2)) /* such as the base of a logarithm */
        gt_raise(L, "%s takes no argument", info->name);
    return l_operator(L);
}

static int l_clamp(lua_State *L) {
    static const gt_tensor_or_number unbounded[] = {
        {0}, {NULL, true, INT64_MIN, -INFINITY}, {NULL, true, INT64_MAX, INFINITY}};
    if (!lua_istable(L, 1))
        gt_check_tensor(L, 1, "clamp");
    if (lua_isnoneornil(L, 2) && lua_isnoneornil(L, 3))
        gt_raise(L, "clamp: expected a min, a max or both");
    return apply(L, GT_ELEMENTWISE_CLAMP, "clamp", unbounded);
}

static int l_where(lua_State *L) {
    if (!lua_istable(L, 1))
        gt_check_tensor(L, 1, "gt.where: the condition");
    return apply(L, GT_ELEMENTWISE_WHERE, "gt.where", NULL);
}

const luaL_Reg gt_tensor_elementwise_functions[] = {{"where", l_where}, {NULL, NULL}};

static void add_closure(lua_State *L, const char *key, lua_CFunction function, int op, const char *prefix) {
    lua_pushinteger(L, op);
    lua_pushfstring(L, "%s%s", prefix, gt_elementwise_ops[op].name);
    lua_pushcclosure(L, function, 2);
    lua_setfield(L, -2, key);
}

static int l_compare(lua_State *L) {
    gt_raise(L, "< and > cannot compare a tensor; use t:lt(other), le, gt or ge, which give a mask");
}

void gt_add_elementwise_operators(lua_State *L) {
    luaL_setfuncs(L, (const luaL_Reg[]){{"__lt", l_compare}, {"__le", l_compare}, {NULL, NULL}}, 0);
    for (int op = 0; op < GT_ELEMENTWISE_COUNT; op++)
        if (events[op])
            add_closure(L, events[op], l_operator, op, "tensor ");
}

void gt_add_elementwise_methods(lua_State *L) {
    for (int op = 0; op < GT_ELEMENTWISE_COUNT; op++)
        if (islower(gt_elementwise_ops[op].name[0]) && gt_elementwise_ops[op].arity < GT_MOST_OPERANDS)
            add_closure(L, gt_elementwise_ops[op].name, l_method, op, "");
    lua_pushcfunction(L, l_clamp);
    lua_setfield(L, -2, "clamp");
}

/* Arithmetic on whole lists, for lua/gtrain/list_math.lua. It adds the nodes that a loop in Lua would, in the
 * same order, and makes no handle for them. */
#include "bind/graph/handle.h"
#include "bind/module.h"

enum { WHAT = 1, LEFT, RIGHT };

static gt_op check_op(lua_State *L, int index, int arity) {
    lua_Integer op = luaL_checkinteger(L, index);
    luaL_argcheck(L, op >= 0 && op < GT_OP_COUNT && gt_op_arity[op] == arity, index,
                  "not an op of this arity");
    return (gt_op)op;
}

/* (what, left, right or nil, op [, op of its result]). A list of one node serves for all items. */
static int l_itemwise(lua_State *L) {
    const char *what = luaL_checkstring(L, WHAT);
    const int arity = lua_isnil(L, RIGHT) ? 1 : 2;
    const bool has_second = !lua_isnoneornil(L, RIGHT + 2);
    const gt_op op = check_op(L, RIGHT + 1, arity), second = has_second ? check_op(L, RIGHT + 2, 1) : op;
    gt_owner owner = {0};
    int32_t counts[2] = {1, 1};
    gt_id *ids[2];
    for (int side = 0; side < arity; side++) {
        counts[side] = gt_check_operands(L, LEFT + side, &owner, what);
        ids[side] = gt_push_scratch(L, (size_t)counts[side], sizeof(gt_id));
    }
    const int32_t count = GT_MAX(counts[0], counts[1]), fewer = GT_MIN(counts[0], counts[1]);
    luaL_argcheck(L, owner.graph && (fewer == count || fewer == 1), RIGHT, "not lists of one length");
    gt_id_list *results = gt_push_id_list(L, owner.index, count);

    gt_error err;
    gt_graph *g = &owner.graph->model.graph;
    gt_builder builder = gt_start_building(L, g, what, &err);
    for (int side = 0; side < arity; side++)
        gt_to_ids(L, LEFT + side, counts[side], &builder, ids[side]);
    gt_id_cursor cursors[2] = {0};
    for (int32_t i = 0; i < count && builder.status == GT_OK; i++) {
        gt_node operands[3] = {0};
        for (int side = 0; side < arity; side++)
            operands[side] =
                gt_node_of_next_id(&builder, ids[side][counts[side] > 1 ? i : 0], &cursors[side]);
        gt_node node = gt_add_op(&builder, op, operands);
        results->ids[i] = gt_id_of(g, has_second ? gt_add_unary(&builder, second, node) : node);
    }
    gt_finish_building(L, &builder, what);
    gt_finish_list(L, GT_FEWEST_LAZY_PART);
    return 1;
}

/* A row or a column, with the graph's list of its nodes once a dot has needed that. */
typedef struct {
    const gt_node *nodes;
    gt_node list;
} line;

static gt_node add_dot_of_lines(gt_builder *builder, line *row, line *column, int32_t length) {
    if (length < GT_SHORTEST_DOT || memcmp(row->nodes, column->nodes, (size_t)length * sizeof(gt_node)) == 0)
        return gt_add_dot(builder, row->nodes, column->nodes, length);
    if (row->list == GT_NO_NODE)
        row->list = gt_add_list(builder, (gt_sequence){row->nodes, .count = length});
    if (column->list == GT_NO_NODE)
        column->list = gt_add_list(builder, (gt_sequence){column->nodes, .count = length});
    return gt_add_dot_of_lists(builder, row->list, column->list);
}

/* (what, left, right, the size that they share) */
static int l_matmul(lua_State *L) {
    const char *what = luaL_checkstring(L, WHAT);
    const int32_t inner = (int32_t)gt_check_integer(L, RIGHT + 1, what, 1, GT_MAX_NODES);
    gt_owner owner = {0};
    const int32_t rows = gt_check_operands(L, LEFT, &owner, what) / inner;
    const int32_t columns = gt_check_operands(L, RIGHT, &owner, what) / inner;
    luaL_argcheck(L, owner.graph, LEFT, "no nodes");
    gt_graph *g = &owner.graph->model.graph;
    gt_check_editable(L, owner.index, what);
    GT_CHECK(L, what, gt_graph_reserve(g, (int64_t)rows * columns, 0, &err));
    const bool is_lazy = gt_to_id_list(L, LEFT) || gt_to_id_list(L, RIGHT);
    gt_node *by_column = gt_push_scratch(L, (size_t)columns * (size_t)inner, sizeof *by_column);
    line *lines = gt_push_scratch(L, (size_t)columns, sizeof *lines);
    gt_id_list *results = gt_push_id_list(L, owner.index, rows * columns);
    const int results_index = lua_gettop(L);

    gt_error err;
    gt_builder builder = gt_start_building(L, g, what, &err);
    const gt_node *left = gt_to_nodes(L, LEFT, rows * inner, &builder);
    const gt_node *right = gt_to_nodes(L, RIGHT, inner * columns, &builder);
    for (int64_t j = 0; j < columns && builder.status == GT_OK; j++) {
        for (int64_t k = 0; k < inner; k++)
            by_column[j * inner + k] = right[k * columns + j];
        lines[j] = (line){by_column + j * inner, GT_NO_NODE};
    }
    for (int64_t i = 0; i < rows; i++) {
        line row = {left + i * inner, GT_NO_NODE};
        for (int32_t j = 0; j < columns && builder.status == GT_OK; j++)
            results->ids[i * columns + j] = gt_id_of(g, add_dot_of_lines(&builder, &row, &lines[j], inner));
    }
    gt_finish_building(L, &builder, what);
    lua_settop(L, results_index);
    gt_finish_list(L, is_lazy ? GT_FEWEST_LAZY_PART : GT_FEWEST_LAZY_ITEMS);
    return 1;
}

void gt_open_list_math(lua_State *L) {
    static const luaL_Reg functions[] = {{"itemwise", l_itemwise}, {"matmul", l_matmul}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

/* Makes the nodes of gt.lookup. */
#include "graph/lookup.h"

#include "bind/graph/handle.h"
#include "bind/module.h"

enum { GRAPH = 1, ITEMS, INDICES, COLUMNS, WIDTH };

/* Whether the item of the list at ITEMS is the node, or a number that the node is a constant for. */
static bool holds(lua_State *L, gt_lua_graph *graph, lua_Integer position, gt_node node) {
    const gt_graph *g = &graph->model.graph;
    const gt_id_list *list = gt_to_id_list(L, ITEMS);
    if (list) {
        gt_node item = gt_find_named_node(g, gt_name_of_id(g, list->ids[position - 1]));
        return item != GT_NO_NODE && gt_resolve(g, item) == node;
    }
    bool is_number = lua_rawgeti(L, ITEMS, position) == LUA_TNUMBER;
    bool is_same = is_number ? gt_op_of(g, node) == GT_OP_CONST && !gt_is_parameter(g, node) &&
                                   gt_const_value(g, node) == gt_rounded_to(g->dtype, lua_tonumber(L, -1))
                             : gt_check_node(L, -1, graph, "gt.lookup") == node;
    lua_pop(L, 1);
    return is_same;
}

/* The ids at COLUMNS are a guess, which any edit may have spoilt. */
static bool find_columns(lua_State *L, gt_lua_graph *graph, int32_t length, int32_t width, gt_node *columns) {
    const gt_graph *g = &graph->model.graph;
    for (int32_t d = 0; d < width; d++) {
        lua_rawgeti(L, COLUMNS, d + 1);
        lua_Integer id = lua_tointeger(L, -1);
        lua_pop(L, 1);
        if (id < 1 || id > gt_id_count(g))
            return false;
        gt_node rest = columns[d] = gt_scalar_of(g, id - 1).node;
        for (lua_Integer k = length - 1; k >= 0; k--)
            if (rest == GT_NO_NODE || !holds(L, graph, k * width + d + 1, gt_pop_item(g, &rest)))
                return false;
        if (rest != GT_NO_NODE)
            return false;
    }
    return true;
}

/* (graph, items, indices, ids of earlier columns, width). Gives the lookups, and the ids of their columns.
 */
static int l_lookup(lua_State *L) {
    const char *what = "gt.lookup";
    gt_owner owner = {gt_check_editable(L, GRAPH, what), GRAPH};
    int32_t cells = gt_check_operands(L, ITEMS, &owner, what),
            count = gt_check_operands(L, INDICES, &owner, what);
    luaL_checktype(L, COLUMNS, LUA_TTABLE);
    int32_t width = (int32_t)gt_check_integer(L, WIDTH, "width", 1, cells), length = cells / width;
    if (length > GT_LONGEST_COLUMN)
        gt_raise(L, "%s: the list has %d items, but an index is exact only up to %d", what, length,
                 GT_LONGEST_COLUMN);
    GT_CHECK(L, what, gt_graph_reserve(&owner.graph->model.graph, (int64_t)count * width, 0, &err));
    gt_node *columns = gt_push_scratch(L, (size_t)width, sizeof *columns),
            *lookups = gt_push_scratch(L, (size_t)count * (size_t)width, sizeof *lookups);
    bool has_columns = find_columns(L, owner.graph, length, width, columns);

    gt_error err;
    gt_builder builder = gt_start_building(L, &owner.graph->model.graph, what, &err);
    const gt_node *items = has_columns ? NULL : gt_to_nodes(L, ITEMS, cells, &builder),
                  *indices = gt_to_nodes(L, INDICES, count, &builder);
    for (int32_t i = 0; items && i < length * width; i++)
        columns[i % width] =
            gt_extend_column(&builder, i < width ? GT_NO_NODE : columns[i % width], items[i]);
    for (int32_t i = 0; i < count * width; i++)
        lookups[i] = gt_add_binary(&builder, GT_OP_LOOKUP, indices[i / width], columns[i % width]);
    gt_finish_building(L, &builder, what);

    if (gt_to_id_list(L, ITEMS) || gt_to_id_list(L, INDICES))
        gt_push_listed_nodes(L, GRAPH, lookups, count * width, GT_FEWEST_LAZY_PART);
    else
        gt_push_nodes(L, GRAPH, lookups, count * width);
    lua_createtable(L, width, 0);
    for (int32_t d = 0; d < width; d++) {
        lua_pushinteger(L, gt_shown_id(builder.graph, columns[d]));
        lua_rawseti(L, -2, d + 1);
    }
    return 2;
}

void gt_open_lookup(lua_State *L) {
    lua_pushcfunction(L, l_lookup);
    lua_setfield(L, -2, "lookup");
}

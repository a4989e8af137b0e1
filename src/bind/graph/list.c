/* Lazy lists, for lua/gtrain/list.lua. Each function but the first takes a list that is. */
#include "bind/graph/handle.h"
#include "bind/module.h"

/* After this share of its items has been read one by one, a list is filled, since a table is faster. */
enum { READ_SHARE = 8 };

static gt_id_list *check_id_list(lua_State *L, int index) {
    gt_id_list *list = gt_to_id_list(L, index);
    luaL_argcheck(L, list, index, "not a lazy list");
    return list;
}

static bool has_numbers(lua_State *L, int index) {
    bool found = false;
    for (lua_Integer i = (lua_Integer)lua_rawlen(L, index); !found && i > 0; i--, lua_pop(L, 1))
        found = lua_rawgeti(L, index, i) == LUA_TNUMBER;
    return found;
}

/* (lists, runs, what): the first of that many equal pieces of each list, then the second, and so on. Gives
 * nothing if there is a number among them. */
static int l_join_lists(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    const char *what = luaL_checkstring(L, 3);
    int32_t parts = (int32_t)lua_rawlen(L, 1), runs = (int32_t)gt_check_integer(L, 2, what, 1, GT_MAX_NODES);
    int32_t *counts = gt_push_scratch(L, (size_t)parts, sizeof *counts), longest = 0;
    int64_t total = 0;
    gt_owner owner = {0};
    for (int32_t k = 0; k < parts; k++) {
        lua_rawgeti(L, 1, k + 1);
        int part = lua_gettop(L);
        total += counts[k] = gt_check_operands(L, part, &owner, what);
        longest = GT_MAX(longest, counts[k]);
        luaL_argcheck(L, counts[k] % runs == 0, 2, "not a divisor");
        if (has_numbers(L, part))
            return 0;
        lua_remove(L, part);
        owner.index -= owner.index > part;
    }
    if (!owner.graph)
        return 0;
    if (total > GT_MAX_NODES)
        gt_raise(L, "%s: the list would have %lld items; the limit is %d", what, (long long)total,
                 GT_MAX_NODES);
    gt_id *ids = gt_push_scratch(L, (size_t)longest, sizeof *ids);
    gt_id_list *joined = gt_push_id_list(L, owner.index, (int32_t)total);
    gt_error err;
    gt_builder builder = gt_build(&owner.graph->model.graph, &err);
    for (int64_t k = 0, start = 0; k < parts; start += counts[k++] / runs, lua_pop(L, 1)) {
        lua_rawgeti(L, 1, k + 1);
        gt_to_ids(L, -1, counts[k], &builder, ids);
        for (int64_t run = 0, width = counts[k] / runs; run < runs; run++)
            memcpy(joined->ids + run * (total / runs) + start, ids + run * width,
                   (size_t)width * sizeof *ids);
    }
    gt_finish_building(L, &builder, what);
    gt_finish_list(L, GT_FEWEST_LAZY_PART);
    return 1;
}

/* (list, first from 0, rows, their stride, columns, their stride) */
static int l_pick_from_list(lua_State *L) {
    const gt_id_list *list = check_id_list(L, 1);
    int64_t sizes[5];
    for (int i = 0; i < 5; i++)
        sizes[i] = gt_check_integer(L, i + 2, "a size", i % 2, list->count);
    const int64_t first = sizes[0], rows = sizes[1], columns = sizes[3];
    luaL_argcheck(L,
                  rows * columns <= list->count &&
                      first + (rows - 1) * sizes[2] + (columns - 1) * sizes[4] < list->count,
                  2, "out of range");
    gt_push_ids_of(L, 1);
    lua_getiuservalue(L, -1, 1);
    gt_id_list *part = gt_push_id_list(L, -1, (int32_t)(rows * columns));
    *part = (gt_id_list){list->graph, list->generation, list->turns,     list->revision,
                         -1,          list->ended_from, list->why_ended, .count = part->count};
    gt_id last = -1;
    for (int64_t row = 0, i = 0; row < rows; row++)
        for (int64_t column = 0; column < columns; column++, i++) {
            const gt_id id = part->ids[i] = list->ids[first + row * sizes[2] + column * sizes[4]];
            last = GT_MAX(last, id);
        }
    part->last = last;
    if (part->count < GT_FEWEST_LAZY_PART)
        gt_fill_list(L, -1);
    return 1;
}

static int l_twin_list(lua_State *L) {
    check_id_list(L, 1);
    gt_push_twin_list(L, 1);
    return 1;
}

static int l_list_length(lua_State *L) {
    lua_pushinteger(L, check_id_list(L, 1)->count);
    return 1;
}

/* (list, any number) */
static int l_list_item(lua_State *L) {
    gt_id_list *list = check_id_list(L, 1);
    lua_Integer i = lua_tointeger(L, 2);
    if (i < 1 || i > list->count)
        return 0;
    bool is_due = list->reads > list->count / READ_SHARE;
    list->reads += !is_due;
    gt_push_list_item(L, 1, (int32_t)i - 1);
    if (is_due)
        gt_fill_list(L, 1);
    return 1;
}

static int l_fill_list(lua_State *L) {
    gt_fill_list(L, 1);
    return 0;
}

void gt_open_list(lua_State *L) {
    static const luaL_Reg functions[] = {{"join_lists", l_join_lists},
                                         {"pick_from_list", l_pick_from_list},
                                         {"twin_list", l_twin_list},
                                         {"list_length", l_list_length},
                                         {"list_item", l_list_item},
                                         {"fill_list", l_fill_list},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, GT_LAZY_LIST);
    lua_pushliteral(L, GT_NODE_LIST);
    lua_setfield(L, -2, "__name");
    lua_setfield(L, -2, "lazy_list_metatable");
}

/* The ranks of --mpi, for lua/gtrain/ranks.lua. */
#include "bind/context.h"
#include "bind/module.h"

static int l_rank(lua_State *L) {
    const gt_world *world = gt_context_of(L)->world;
    lua_pushinteger(L, world ? world->rank : 0);
    return 1;
}

static int l_world_size(lua_State *L) {
    const gt_world *world = gt_context_of(L)->world;
    lua_pushinteger(L, world ? world->size : 1);
    return 1;
}

/* (number, what): every rank's number, in order of rank. */
static int l_gather(lua_State *L) {
    gt_world *world = gt_context_of(L)->world;
    gt_note note = {.topic = GT_ABOUT_NUMBER, .number = luaL_checknumber(L, 1)};
    const char *what = luaL_checkstring(L, 2);
    int size = world ? world->size : 1;
    lua_createtable(L, size, 0);
    if (world)
        GT_CHECK(L, what, gt_world_meet(world, &note, &err));
    for (int rank = 0; rank < size; rank++) {
        lua_pushnumber(L, world ? world->notes[rank].number : note.number);
        lua_rawseti(L, -2, rank + 1);
    }
    return 1;
}

void gt_open_ranks(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"rank", l_rank}, {"world_size", l_world_size}, {"gather", l_gather}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

#include <lauxlib.h>
#include <lualib.h>

#include "bind/module.h"

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    gt_preload(L);
    int failed = argc > 1 && luaL_dofile(L, argv[1]);
    if (failed)
        fprintf(stderr, "gtrain: %s\n", lua_tostring(L, -1));
    lua_close(L);
    return failed;
}

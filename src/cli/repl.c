#include "cli/repl.h"

#include <lauxlib.h>

void gt_run_repl(lua_State *L) {
    if (luaL_dostring(L, "gt = require 'gtrain' debug.debug()"))
        lua_error(L);
}

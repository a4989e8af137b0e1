/* What the progress bar, the plots and the prompt need from the system. */
#include <glob.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "bind/context.h"
#include "bind/module.h"

enum { DEFAULT_COLUMNS = 80 };

/* Nil unless the value is an open file on a terminal: a script may have replaced io.stderr. */
static int l_terminal_columns(lua_State *L) {
    const luaL_Stream *stream = luaL_testudata(L, 1, LUA_FILEHANDLE);
    if (!stream || !stream->closef || !isatty(fileno(stream->f))) {
        lua_pushnil(L);
        return 1;
    }
    struct winsize size;
    bool known = ioctl(fileno(stream->f), TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
    lua_pushinteger(L, known ? size.ws_col : DEFAULT_COLUMNS);
    return 1;
}

static int push_paths(lua_State *L) {
    const glob_t *found = lua_touserdata(L, 1);
    lua_newtable(L);
    for (size_t i = 0; i < found->gl_pathc; i++) {
        lua_pushstring(L, found->gl_pathv[i]);
        lua_rawseti(L, -2, (lua_Integer)i + 1);
    }
    return 1;
}

static int l_glob(lua_State *L) {
    glob_t found = {0};
    glob(luaL_checkstring(L, 1), GLOB_MARK, NULL, &found); /* what cannot be read is left out */
    lua_pushcfunction(L, push_paths);
    lua_pushlightuserdata(L, &found);
    int status = lua_pcall(L, 1, 1, 0);
    globfree(&found);
    return status == LUA_OK ? 1 : lua_error(L);
}

void gt_open_terminal(lua_State *L) {
    lua_pushcfunction(L, l_glob);
    lua_setfield(L, -2, "glob");
    lua_pushcfunction(L, l_terminal_columns);
    lua_setfield(L, -2, "terminal_columns");
}

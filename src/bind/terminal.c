/* What the progress bar, the plots and the prompt need to know about a terminal. */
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

void gt_open_terminal(lua_State *L) {
    lua_pushcfunction(L, l_terminal_columns);
    lua_setfield(L, -2, "terminal_columns");
}

#include "cli/protected.h"

#include <lauxlib.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

/* A signal handler can be given nothing but globals. */
static lua_State *volatile running;
static volatile sig_atomic_t presses, press_limit;

static void raise_interrupted(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_sethook(L, NULL, 0, 0);
    presses = 0;
    lua_pushliteral(L, "interrupted!");
    lua_error(L);
}

static void on_interrupt(int number) {
    static const char notice[] = "\nstill busy; press Ctrl-C once more to quit gtrain\n";
    presses = presses + 1;
    if (presses >= press_limit) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (presses == 1) {
        /* Lua allows this one call in a signal handler. */
        lua_sethook(running, raise_interrupted, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
    } else {
        (void)!write(STDERR_FILENO, notice, sizeof notice - 1);
    }
}

static int add_traceback(lua_State *L) {
    if (!lua_isstring(L, 1)) {
        if (luaL_callmeta(L, 1, "__tostring") && lua_isstring(L, -1))
            return 1; /* an error object speaks for itself */
        lua_pushfstring(L, "(error object is a %s value)", luaL_typename(L, 1));
    }
    luaL_traceback(L, L, lua_tostring(L, -1), 1);
    return 1;
}

int gt_call_protected(lua_State *L, int arguments, int results, int presses_to_quit) {
    int handler = lua_gettop(L) - arguments;
    lua_pushcfunction(L, add_traceback);
    lua_insert(L, handler);

    /* Without SA_RESTART, so that Ctrl-C also ends a blocked read. */
    struct sigaction interrupt = {.sa_handler = on_interrupt}, before;
    running = L;
    presses = 0;
    press_limit = presses_to_quit;
    sigaction(SIGINT, &interrupt, &before);
    int status = lua_pcall(L, arguments, results, handler);
    sigaction(SIGINT, &before, NULL);
    if (lua_gethook(L) == raise_interrupted)
        lua_sethook(L, NULL, 0, 0);

    lua_remove(L, handler);
    return status;
}

bool gt_report(lua_State *L, int status) {
    if (status == LUA_OK)
        return true;
    fflush(stdout);
    fprintf(stderr, "gtrain: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "(error without a message)");
    lua_pop(L, 1);
    return false;
}

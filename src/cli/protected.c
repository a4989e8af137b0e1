#include "cli/protected.h"

#include <lauxlib.h>
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "base/memory.h"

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

/* Lua allows this one call in a signal handler. */
static void hook_interrupt(lua_State *thread) {
    lua_sethook(thread, raise_interrupted, LUA_MASKCALL | LUA_MASKRET | LUA_MASKCOUNT, 1);
}

static void on_interrupt(int number) {
    static const char notice[] = "\nstill busy; press Ctrl-C once more to quit gtrain\n";
    presses = presses + 1;
    if (presses >= press_limit) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (presses == 1) {
        hook_interrupt(running);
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

/* A hook serves one thread, so one that has not fired yet goes where the work does. */
static void switch_to(lua_State *thread) {
    lua_State *left = running;
    running = thread;
    if (left != thread && lua_gethook(left) == raise_interrupted) {
        lua_sethook(left, NULL, 0, 0);
        hook_interrupt(thread);
    }
}

/* Calls upvalue 1, which runs a coroutine: upvalue 2, or else the first argument. */
static int l_enter_coroutine(lua_State *L) {
    int index = lua_isthread(L, lua_upvalueindex(2)) ? lua_upvalueindex(2) : 1;
    luaL_checktype(L, index, LUA_TTHREAD);
    lua_State *before = running;
    lua_pushvalue(L, index); /* stays below the call, safe from the collector */
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_rotate(L, 1, 2);
    switch_to(lua_tothread(L, 1));
    int status = lua_pcall(L, lua_gettop(L) - 2, LUA_MULTRET, 0);
    switch_to(before);
    return status == LUA_OK ? lua_gettop(L) - 1 : lua_error(L);
}

static int l_wrap(lua_State *L) {
    luaL_checktype(L, 1, LUA_TFUNCTION);
    lua_pushvalue(L, lua_upvalueindex(1));
    lua_pushvalue(L, 1);
    lua_call(L, 1, 1);
    int wrapped = lua_gettop(L);
    if (lua_getupvalue(L, wrapped, 1) && lua_isthread(L, -1)) /* unless a script has replaced `wrap` */
        lua_pushcclosure(L, l_enter_coroutine, 2);
    lua_settop(L, wrapped);
    return 1;
}

void gt_interrupt_coroutines(lua_State *L) {
    static const luaL_Reg wrappers[] = {{"resume", l_enter_coroutine}, {"wrap", l_wrap}};
    int top = lua_gettop(L);
    running = L;
    if (lua_getglobal(L, "coroutine") == LUA_TTABLE)
        for (size_t i = 0; i < GT_LENGTH(wrappers); i++) {
            lua_getfield(L, -1, wrappers[i].name);
            lua_pushcclosure(L, wrappers[i].func, 1);
            lua_setfield(L, -2, wrappers[i].name);
        }
    lua_settop(L, top);
}

bool gt_report(lua_State *L, int status) {
    if (status == LUA_OK)
        return true;
    fflush(stdout);
    fprintf(stderr, "gtrain: %s\n", lua_isstring(L, -1) ? lua_tostring(L, -1) : "(error without a message)");
    lua_pop(L, 1);
    return false;
}

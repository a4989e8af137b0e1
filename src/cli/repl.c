#include "cli/repl.h"

#include <errno.h>
#include <lauxlib.h>
#include <signal.h>
#include <unistd.h>

#include "cli/line_editor.h"
#include "cli/protected.h"

/* One more than for a script: an impatient second press must not cost the user a trained model. */
enum { PRESSES_TO_QUIT = 3 };

typedef struct {
    lua_State *L;
    int module;             /* the place of gtrain.repl on the stack */
    gt_line_editor *editor; /* or NULL */
} prompt_state;

/* Calls a function of gtrain.repl on the arguments at the top of the stack. A failure is reported,
 * and leaves nils as results. */
static void call(const prompt_state *state, const char *name, int arguments, int results) {
    lua_State *L = state->L;
    int base = lua_gettop(L) - arguments;
    lua_getfield(L, state->module, name);
    lua_insert(L, base + 1);
    gt_report(L, gt_call_protected(L, arguments, results, PRESSES_TO_QUIT));
    lua_settop(L, base + results);
}

/* Its results stay on the stack until the line is done. */
static gt_completion complete(void *context, const char *text, size_t length) {
    const prompt_state *state = context;
    lua_State *L = state->L;
    if (!lua_checkstack(L, LUA_MINSTACK))
        return (gt_completion){0};
    lua_pushlstring(L, text, length);
    call(state, "complete", 1, 2);
    return (gt_completion){lua_tostring(L, -2), lua_tostring(L, -1)};
}

static int l_remember(lua_State *L) {
    const prompt_state *state = lua_touserdata(L, lua_upvalueindex(1));
    if (state->editor)
        gt_line_editor_remember(state->editor, luaL_checkstring(L, 1));
    return 0;
}

static gt_line_status read_unedited(lua_State *L, const char *prompt, const char **line) {
    fputs(prompt, stdout);
    fflush(stdout);
    luaL_Buffer text;
    luaL_buffinit(L, &text);
    int byte = 0;
    while (byte != '\n' && (byte = getchar()) != EOF)
        luaL_addchar(&text, (char)byte);
    bool interrupted = ferror(stdin) && errno == EINTR;
    clearerr(stdin);
    luaL_pushresult(&text);
    *line = lua_tostring(L, -1);
    if (interrupted)
        return GT_LINE_CANCELLED;
    return lua_rawlen(L, -1) > 0 ? GT_LINE_READ : GT_LINE_END;
}

static bool serve_line(const prompt_state *state) {
    lua_State *L = state->L;
    lua_settop(L, state->module);
    call(state, "prompt", 0, 1);
    const char *prompt = lua_isstring(L, -1) ? lua_tostring(L, -1) : "> ", *line = NULL;
    gt_line_status status =
        state->editor ? gt_line_editor_read(state->editor, prompt, &line) : read_unedited(L, prompt, &line);
    if (status == GT_LINE_READ) {
        lua_pushstring(L, line);
        call(state, "feed", 1, 0);
    } else {
        putchar('\n');
        call(state, status == GT_LINE_CANCELLED ? "cancel" : "finish", 0, 0);
    }
    fflush(stdout);
    return status != GT_LINE_END;
}

static int l_serve(lua_State *L) {
    prompt_state *state = lua_touserdata(L, 1);
    gt_interrupt_coroutines(L);
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_getfield(L, -1, "gtrain.repl"); /* not through `require`, which a script may have replaced */
    lua_call(L, 0, 1);
    state->module = lua_gettop(L);
    lua_getfield(L, state->module, "start");
    lua_pushlightuserdata(L, state);
    lua_pushcclosure(L, l_remember, 1);
    lua_pushboolean(L, isatty(STDIN_FILENO));
    lua_pushboolean(L, state->editor != NULL);
    lua_call(L, 3, 0);
    while (serve_line(state))
        ;
    return 0;
}

static void end_read(int number) {
    (void)number;
}

void gt_run_repl(lua_State *L) {
    struct sigaction interrupt = {.sa_handler = end_read}, before;
    sigaction(SIGINT, &interrupt, &before);
    prompt_state state = {.L = L};
    state.editor = gt_line_editor_open(complete, &state);
    lua_pushcfunction(L, l_serve);
    lua_pushlightuserdata(L, &state);
    int status = lua_pcall(L, 1, 0, 0);
    gt_line_editor_close(state.editor);
    sigaction(SIGINT, &before, NULL);
    if (status != LUA_OK)
        lua_error(L);
}

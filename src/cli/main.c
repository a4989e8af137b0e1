/* The gtrain program: Lua's standard command line, with the gtrain module built in. */
#include <lauxlib.h>
#include <lualib.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bind/context.h"
#include "bind/module.h"
#include "cli/devices.h"
#include "cli/ending.h"
#include "cli/options.h"
#include "cli/protected.h"
#include "cli/ranks.h"
#include "cli/repl.h"

enum { PRESSES_TO_QUIT = 2 };

typedef struct {
    int count;
    char **words;
} command_line;

static void print_version(void) {
    puts("gtrain " GT_VERSION " (" LUA_RELEASE ")");
    fflush(stdout);
}

/* Runs what a luaL_load* call left, given that call's status. */
static bool run_chunk(lua_State *L, int loaded) {
    return gt_report(L, loaded == LUA_OK ? gt_call_protected(L, 0, 0, PRESSES_TO_QUIT) : loaded);
}

static bool run_text(lua_State *L, const char *text, const char *chunk_name) {
    return run_chunk(L, luaL_loadbuffer(L, text, strlen(text), chunk_name));
}

static bool run_init(lua_State *L) {
    static const char *const chunk_names[] = {"=LUA_INIT" LUA_VERSUFFIX, "=LUA_INIT"};
    for (int i = 0; i < 2; i++) {
        const char *text = getenv(chunk_names[i] + 1);
        if (text)
            return text[0] == '@' ? run_chunk(L, luaL_loadfile(L, text + 1))
                                  : run_text(L, text, chunk_names[i]);
    }
    return true;
}

/* `request` is "module" or "global=module". */
static bool require_into_global(lua_State *L, const char *request) {
    size_t name_length = strcspn(request, "=");
    const char *global = lua_pushlstring(L, request, name_length);
    lua_getglobal(L, "require");
    lua_pushstring(L, request[name_length] ? request + name_length + 1 : request);
    if (!gt_report(L, gt_call_protected(L, 1, 1, PRESSES_TO_QUIT)))
        return false;
    lua_setglobal(L, global);
    lua_pop(L, 1);
    return true;
}

static bool run_action(lua_State *L, gt_action action) {
    switch (action.letter) {
    case 'e': return run_text(L, action.value, "=(command line)");
    case 'l': return require_into_global(L, action.value);
    default: lua_warning(L, "@on", 0); return true;
    }
}

/* The script's `...` comes from `arg`, which earlier options may have changed. */
static bool run_script(lua_State *L, const char *path) {
    if (!gt_report(L, luaL_loadfile(L, path)))
        return false;
    if (lua_getglobal(L, "arg") != LUA_TTABLE)
        luaL_error(L, "the global 'arg' must be a table, got %s", luaL_typename(L, -1));
    int list = lua_gettop(L), count = (int)luaL_len(L, list);
    luaL_checkstack(L, count + 2, "too many arguments for the script");
    for (int i = 1; i <= count; i++)
        lua_rawgeti(L, list, i);
    lua_remove(L, list);
    return gt_report(L, gt_call_protected(L, count, 0, PRESSES_TO_QUIT));
}

/* The script is at index 0; without one, the program is. */
static void set_arg(lua_State *L, const command_line *line, int script) {
    lua_newtable(L);
    for (int i = 0; i < line->count; i++) {
        lua_pushstring(L, line->words[i]);
        lua_rawseti(L, -2, i - script);
    }
    lua_setglobal(L, "arg");
}

static void open_libraries(lua_State *L, const gt_options *options) {
    if (options->ignore_environment) {
        lua_pushboolean(L, true);
        lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV"); /* read by the package library */
    }
    luaL_openlibs(L);
    gt_preload(L);
    lua_getglobal(L, "require");
    lua_pushliteral(L, "gtrain.core"); /* makes the context, and touches no device */
    lua_call(L, 1, 0);
}

static void apply_settings(lua_State *L, const gt_options *options) {
    gt_context *context = gt_context_of(L);
    context->random = (gt_random){.seed = (uint64_t)options->seed};
    lua_getglobal(L, "math");
    lua_getfield(L, -1, "randomseed");
    lua_pushinteger(L, options->seed);
    lua_call(L, 1, 0);
    lua_pop(L, 1);
    gt_error why;
    if (options->uses_mpi && gt_become_rank(context, &why) != GT_OK)
        gt_raise(L, "--mpi: %s", why.text);
    if (!options->uses_mpi)
        gt_end_promptly(L);
    if (options->device)
        GT_CHECK(L, "--device",
                 gt_registry_find(&context->devices, options->device, &context->devices.chosen, &err));
}

static bool run_code(lua_State *L, const command_line *line, const gt_options *options) {
    bool has_work = options->script || options->has_statement || options->show_version;
    bool prompts = options->interactive || (!has_work && isatty(STDIN_FILENO));
    if (prompts || options->show_version)
        print_version();
    if (!options->ignore_environment && !run_init(L))
        return false;
    for (int i = 0; i < options->action_count; i++)
        if (!run_action(L, options->actions[i]))
            return false;
    if (options->script && !run_script(L, options->script_is_stdin ? NULL : line->words[options->script]))
        return false;
    if (prompts)
        gt_run_repl(L);
    return prompts || has_work || run_chunk(L, luaL_loadfile(L, NULL));
}

/* `only` may be NULL. */
static bool check_devices(lua_State *L, const char *only) {
    lua_getglobal(L, "require");
    lua_pushliteral(L, "gtrain.self_check");
    lua_call(L, 1, 1);
    lua_pushstring(L, only);
    return gt_report(L, gt_call_protected(L, 1, 1, PRESSES_TO_QUIT)) && lua_toboolean(L, -1);
}

static bool run(lua_State *L, const command_line *line) {
    gt_error err;
    gt_options options;
    gt_action *actions = gt_push_scratch(L, (size_t)line->count, sizeof *actions);
    if (gt_parse_options(line->count, line->words, actions, &options, &err) != GT_OK) {
        fprintf(stderr, "gtrain: %s\n%s", err.text, gt_usage);
        return false;
    }
    open_libraries(L, &options);
    set_arg(L, line, options.script);
    apply_settings(L, &options);
    switch (options.query) {
    case GT_QUERY_HELP: fputs(gt_usage, stdout); break;
    case GT_QUERY_VERSION: print_version(); break;
    case GT_QUERY_DEVICES: gt_print_devices(&gt_context_of(L)->devices); break;
    case GT_QUERY_CHECK: return check_devices(L, options.device);
    case GT_QUERY_NONE: return run_code(L, line, &options);
    }
    return true;
}

/* Under lua_pcall, so that running out of memory anywhere is reported like any other error. */
static int protected_main(lua_State *L) {
    lua_pushboolean(L, run(L, lua_touserdata(L, 1)));
    return 1;
}

int main(int argc, char **argv) {
    lua_State *L = luaL_newstate();
    if (!L) {
        fputs("gtrain: not enough memory to start Lua\n", stderr);
        return EXIT_FAILURE;
    }
    command_line line = {argc, argv};
    lua_pushcfunction(L, protected_main);
    lua_pushlightuserdata(L, &line);
    bool succeeded = gt_report(L, lua_pcall(L, 1, 1, 0)) && lua_toboolean(L, -1);
    lua_close(L);
    gt_end_program(succeeded ? EXIT_SUCCESS : EXIT_FAILURE);
}

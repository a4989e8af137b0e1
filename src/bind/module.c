#include "bind/module.h"

#include <lauxlib.h>
#include <stdbool.h>
#include <string.h>

#include "base/embedded.h"
#include "gtrain.h"

static bool is_module(const gt_embedded_file *file) {
    return strncmp(file->path, "lua/", strlen("lua/")) == 0;
}

static int l_sources(lua_State *L) {
    lua_newtable(L);
    for (const gt_embedded_file *file = gt_embedded_files; file->path; file++)
        if (is_module(file)) {
            lua_pushstring(L, file->text);
            lua_setfield(L, -2, file->path);
        }
    return 1;
}

static int open_core(lua_State *L) {
    lua_newtable(L);
    lua_pushliteral(L, GT_VERSION);
    lua_setfield(L, -2, "version");
    lua_pushcfunction(L, l_sources);
    lua_setfield(L, -2, "sources");
    gt_open_context(L);
    gt_open_devices(L);
    gt_open_arguments(L);
    gt_open_random(L);
    gt_open_tensor(L);
    gt_open_graph(L);
    gt_open_node(L);
    gt_open_node_math(L);
    gt_open_list(L);
    gt_open_list_math(L);
    gt_open_lookup(L);
    gt_open_convolution(L);
    gt_open_block(L);
    gt_open_repeat(L);
    gt_open_edit(L);
    gt_open_edges(L);
    gt_open_growth(L);
    gt_open_rounds(L);
    gt_open_conn(L);
    gt_open_matrices(L);
    gt_open_loss(L);
    gt_open_run(L);
    gt_open_plan(L);
    gt_open_train(L);
    gt_open_population(L);
    gt_open_minimize(L);
    gt_open_terms(L);
    gt_open_parameters(L);
    gt_open_formulas(L);
    gt_open_closures(L);
    gt_open_ranks(L);
    gt_open_kernels(L);
    gt_open_user_kernel(L);
    gt_open_files(L);
    gt_open_json(L);
    gt_open_model_file(L);
    gt_open_checkpoint(L);
    gt_open_changes(L);
    gt_open_paths(L);
    gt_open_metrics(L);
    gt_open_export(L);
    gt_open_flow(L);
    gt_open_terminal(L);
    return 1;
}

static int load_embedded(lua_State *L) {
    const gt_embedded_file *file = &gt_embedded_files[lua_tointeger(L, lua_upvalueindex(1))];
    const char *name = lua_pushfstring(L, GT_CHUNK_PREFIX "%s", file->path);
    if (luaL_loadbufferx(L, file->text, strlen(file->text), name, "t") != LUA_OK)
        return lua_error(L);
    lua_pushvalue(L, lua_upvalueindex(2));
    lua_setupvalue(L, -2, 1); /* _ENV */
    lua_call(L, 0, 1);
    return 1;
}

/* "lua/gtrain/fit.lua" is "gtrain.fit", and "lua/gtrain/init.lua" is "gtrain". */
static void push_module_name(lua_State *L, const char *path) {
    path += strlen("lua/");
    const char *init = strstr(path, "/init.lua");
    lua_pushlstring(L, path, init ? (size_t)(init - path) : strlen(path) - strlen(".lua"));
    luaL_gsub(L, lua_tostring(L, -1), "/", ".");
    lua_remove(L, -2);
}

/* The modules get their own copy, so that a script's `error = 0.1` or `table = {}` cannot break them. */
static void push_copy_of_globals(lua_State *L) {
    lua_newtable(L);
    lua_pushglobaltable(L);
    for (lua_pushnil(L); lua_next(L, -2);) {
        lua_pushvalue(L, -2);
        lua_insert(L, -2);
        lua_rawset(L, -5);
    }
    lua_pop(L, 1);
}

void gt_preload(lua_State *L) {
    push_copy_of_globals(L);
    int globals = lua_gettop(L);
    luaL_getsubtable(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    for (int i = 0; gt_embedded_files[i].path; i++) {
        if (!is_module(&gt_embedded_files[i]))
            continue;
        push_module_name(L, gt_embedded_files[i].path);
        lua_pushinteger(L, i);
        lua_pushvalue(L, globals);
        lua_pushcclosure(L, load_embedded, 2);
        lua_settable(L, -3);
    }
    /* After the files, so that it replaces core.lua, which holds only annotations. */
    lua_pushcfunction(L, open_core);
    lua_setfield(L, -2, "gtrain.core");
    lua_pop(L, 2);
}

int luaopen_gtrain(lua_State *L) {
    gt_preload(L);
    lua_getfield(L, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    lua_getfield(L, -1, "gtrain");
    lua_call(L, 0, 1);
    return 1;
}

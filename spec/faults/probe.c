/* Runs a Lua script with gtrain and a module "probe", which reaches what scripts otherwise cannot.
 * usage: gtrain_probe SCRIPT [ARGUMENTS] */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>

#include "allocators.h"
#include "base/memory_limit.h"
#include "bind/graph.h"
#include "bind/module.h"
#include "device/gpu/kernel_cache.h"

enum { MOST_THREADS = 8 };

static int open_probe(lua_State *L);

/* Leaves the probe on the stack. */
static lua_State *new_state(void) {
    lua_State *L = luaL_newstate();
    luaL_openlibs(L);
    gt_preload(L);
    luaL_requiref(L, "probe", open_probe, 0);
    return L;
}

typedef struct {
    const char *chunk;
    pthread_barrier_t *start;
    pthread_t thread;
    char outcome[4096];
} worker;

static void *work(void *context) {
    worker *self = context;
    lua_State *L = new_state();
    pthread_barrier_wait(self->start);
    bool failed = luaL_dostring(L, self->chunk);
    snprintf(self->outcome, sizeof self->outcome, "%s%s", failed ? "error: " : "",
             luaL_tolstring(L, -1, NULL));
    lua_close(L);
    return NULL;
}

/* (chunk, ...): runs them at once, each in a thread and a Lua state of its own. Gives their results as text.
 */
static int l_in_threads(lua_State *L) {
    int count = lua_gettop(L);
    luaL_argcheck(L, count >= 1 && count <= MOST_THREADS, 1, "too few or too many chunks");
    pthread_barrier_t start;
    worker workers[MOST_THREADS];
    for (int i = 0; i < count; i++)
        workers[i] = (worker){.chunk = luaL_checkstring(L, i + 1), .start = &start};
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int i = 0; i < count; i++)
        if (pthread_create(&workers[i].thread, NULL, work, &workers[i]) != 0)
            abort(); /* the others would wait for it for ever */
    for (int i = 0; i < count; i++)
        pthread_join(workers[i].thread, NULL);
    pthread_barrier_destroy(&start);
    for (int i = 0; i < count; i++)
        lua_pushstring(L, workers[i].outcome);
    return count;
}

static gt_cache_key check_key(lua_State *L) {
    return gt_cache_key_of("probe", luaL_checkstring(L, 1));
}

/* (text): the binary, or nothing. */
static int l_cache_read(lua_State *L) {
    size_t bytes;
    char *binary = gt_cache_read(check_key(L), &bytes);
    if (!binary)
        return 0;
    lua_pushlstring(L, binary, bytes);
    free(binary);
    return 1;
}

/* (text, binary) */
static int l_cache_write(lua_State *L) {
    size_t bytes;
    const char *binary = luaL_checklstring(L, 2, &bytes);
    gt_cache_write(check_key(L), binary, bytes);
    return 0;
}

/* (memberships, mount): the limit, or nothing. */
static int l_control_group_limit(lua_State *L) {
    size_t limit = gt_control_group_limit(luaL_checkstring(L, 1), luaL_checkstring(L, 2));
    lua_pushinteger(L, (lua_Integer)limit);
    return limit != SIZE_MAX;
}

/* From now on the CPU gets the programs that CUDA would. gtrain must be loaded. */
static int l_plan_as_cuda(lua_State *L) {
    gt_host_device(L)->is_cuda = true;
    return 0;
}

/* (graph): the tasks of the program that last trained it, and the words of wiring that they read. */
static int l_training_size(lua_State *L) {
    const gt_compiled *trained = gt_check_graph(L, 1, "training_size")->model.newest;
    luaL_argcheck(L, trained, 1, "it has not just been trained");
    lua_pushinteger(L, trained->program->tasks.count);
    lua_pushinteger(L, trained->program->tables.count - trained->program->set_words);
    return 2;
}

static int open_probe(lua_State *L) {
    static const luaL_Reg functions[] = {{"in_threads", l_in_threads},
                                         {"cache_read", l_cache_read},
                                         {"cache_write", l_cache_write},
                                         {"control_group_limit", l_control_group_limit},
                                         {"plan_as_cuda", l_plan_as_cuda},
                                         {"training_size", l_training_size},
                                         {NULL, NULL}};
    luaL_newlib(L, functions);
    return 1;
}

int main(int argc, char **argv) {
    if (argc < 2) {
        fputs("usage: gtrain_probe SCRIPT [ARGUMENTS]\n", stderr);
        return EXIT_FAILURE;
    }
    lua_State *L = new_state();
    open_allocators(L); /* for this state alone */
    int status = luaL_loadfile(L, argv[1]);
    if (status == LUA_OK && lua_checkstack(L, argc)) {
        for (int i = 2; i < argc; i++)
            lua_pushstring(L, argv[i]);
        status = lua_pcall(L, argc - 2, 0, 0);
    }
    if (status != LUA_OK)
        fprintf(stderr, "gtrain_probe: %s\n", luaL_tolstring(L, -1, NULL));
    lua_close(L);
    return status == LUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}

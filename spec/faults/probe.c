/* Runs a Lua script with gtrain and a module "probe", which reaches what scripts otherwise cannot.
 * usage: gtrain_probe SCRIPT [ARGUMENTS] */
#include <lauxlib.h>
#include <lualib.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "allocators.h"
#include "backend/cuda/cuda.h"
#include "backend/gpu/kernel_cache.h"
#include "base/cgroup.h"
#include "bind/graph/graph.h"
#include "bind/module.h"
#include "ir/verify.h"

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

/* ("memory" | "cores", memberships, mount): the limit, or nothing. */
static int l_cgroup_limit(lua_State *L) {
    bool of_cores = luaL_checkoption(L, 1, NULL, (const char *const[]){"memory", "cores", NULL});
    size_t limit =
        (of_cores ? gt_cgroup_cores : gt_cgroup_memory)(luaL_checkstring(L, 2), luaL_checkstring(L, 3));
    lua_pushinteger(L, (lua_Integer)limit);
    return limit != SIZE_MAX;
}

/* (function): calls it in the child of a fork, which is ended if it hangs. Gives whether it returned. */
static int l_in_child(lua_State *L) {
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(120);
        int failed = lua_pcall(L, 0, 0, 0);
        fflush(NULL);
        _exit(failed);
    }
    int status;
    lua_pushboolean(L, child > 0 && waitpid(child, &status, 0) == child && status == 0);
    return 1;
}

/* From now on the CPU gets the programs that CUDA would. gtrain must be loaded. */
static int l_plan_as_cuda(lua_State *L) {
    gt_host_device(L)->costs = &gt_cuda_costs;
    return 0;
}

static const gt_compiled *last_trained(const gt_model *model) {
    const gt_compiled *c = model->cache;
    while (c && c->trained_version != model->values_version)
        c = c->next;
    return c;
}

/* (graph): the tasks of the program that last trained it, and the words of wiring that they read. */
static int l_training_size(lua_State *L) {
    const gt_compiled *trained = last_trained(&gt_check_graph(L, 1, "training_size")->model);
    luaL_argcheck(L, trained, 1, "it has not just been trained");
    lua_pushinteger(L, trained->program->tasks.count);
    lua_pushinteger(L, trained->program->tables.count - trained->program->set_words);
    return 2;
}

static gt_status verify(gt_arena *arena, void *context, gt_error *err) {
    const gt_program *p = context;
    return gt_verify(arena, p, p->parameter_count + p->literals.count, "probe", err);
}

/* (graph, task, field, change): what the verifier says once that is added to one of a task's arguments. */
static int l_verify_changed(lua_State *L) {
    gt_program *p = last_trained(&gt_check_graph(L, 1, "verify_changed")->model)->program;
    int *field = &p->tasks.at[luaL_checkinteger(L, 2) - 1].load.out + luaL_checkinteger(L, 3) - 1;
    gt_error err;
    *field += (int)luaL_checkinteger(L, 4);
    lua_pushstring(L, gt_with_arena(verify, p, &err) == GT_OK ? "sound" : err.text);
    *field -= (int)luaL_checkinteger(L, 4);
    return 1;
}

static int open_probe(lua_State *L) {
    static const luaL_Reg functions[] = {{"in_threads", l_in_threads},
                                         {"cache_read", l_cache_read},
                                         {"cache_write", l_cache_write},
                                         {"cgroup_limit", l_cgroup_limit},
                                         {"in_child", l_in_child},
                                         {"plan_as_cuda", l_plan_as_cuda},
                                         {"training_size", l_training_size},
                                         {"verify_changed", l_verify_changed},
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

/* Minimizers, for lua/gtrain/minimize. A request is a table, which also takes the answer. */
#include "runtime/minimize/minimize.h"

#include "bind/fields.h"
#include "bind/module.h"
#include "bind/train/run.h"
#include "runtime/population.h"

#define GT_MINIMIZER "gtrain.minimizer"
#define WHAT "minimize"

/* (method, tolerance) */
static int l_minimizer(lua_State *L) {
    static const char *const methods[] = {"lm", "lbfgs", NULL};
    gt_method method = (gt_method)gt_check_choice(L, 1, WHAT ": method", methods);
    double tolerance = luaL_optnumber(L, 2, 0);
    gt_minimizer **slot = lua_newuserdatauv(L, sizeof(gt_minimizer *), 0);
    *slot = NULL;
    luaL_setmetatable(L, GT_MINIMIZER);
    GT_CHECK(L, WHAT, gt_minimizer_new(method, tolerance, slot, &err));
    return 1;
}

static int l_release(lua_State *L) {
    gt_minimizer **slot = luaL_checkudata(L, 1, GT_MINIMIZER);
    gt_minimizer_free(*slot);
    *slot = NULL;
    return 0;
}

/* (graph, x, y, description, where to put it). Gives all that it borrows. */
static int l_check_term(lua_State *L) {
    gt_objective_term *term = lua_touserdata(L, 5);
    gt_lua_graph *graph = gt_check_runnable(L, 1, WHAT);
    gt_unroll_graph(L, graph, WHAT);
    term->data = gt_check_data(L, graph, WHAT);
    term->loss = gt_check_loss(L, 4, graph, WHAT);
    return lua_gettop(L);
}

typedef struct {
    gt_minimizer **minimizer;
    gt_problem problem;
    int64_t last_iteration;
    bool is_last; /* the script has no more to say, so the run is over when this stretch is */
    double deadline;

    bool has_run;
    gt_status status;
    gt_error error;
} request;

/* (request, where to put it). Gives a list of all that it borrows. */
static int l_check_request(lua_State *L) {
    enum { GIVEN = 1, OUT, MINIMIZER, GRAPH, GROUPS, TERMS };
    static const char *const fields[] = {"minimizer", "graph", "groups", "terms"};
    luaL_checktype(L, GIVEN, LUA_TTABLE);
    for (size_t i = 0; i < GT_LENGTH(fields); i++)
        lua_getfield(L, GIVEN, fields[i]);
    luaL_checktype(L, TERMS, LUA_TTABLE);
    int32_t count = (int32_t)lua_rawlen(L, TERMS);
    gt_objective_term *terms = gt_push_scratch(L, (size_t)count, sizeof *terms);
    for (int32_t i = 0; i < count; i++) {
        luaL_checkstack(L, LUA_MINSTACK, "too many terms");
        lua_rawgeti(L, TERMS, i + 1);
        int term = lua_gettop(L);
        terms[i].weight = gt_number_field(L, term, "weight", 1);
        lua_pushcfunction(L, l_check_term);
        lua_pushvalue(L, GRAPH);
        for (int part = 1; part <= 3; part++)
            lua_rawgeti(L, term, part);
        lua_pushlightuserdata(L, &terms[i]);
        lua_call(L, 5, LUA_MULTRET);
    }
    luaL_checkstack(L, LUA_MINSTACK, "too many terms");
    gt_keep_borrowed(L);
    lua_getfield(L, GIVEN, "key");
    *(request *)lua_touserdata(L, OUT) =
        (request){luaL_checkudata(L, MINIMIZER, GT_MINIMIZER),
                  {&gt_check_runnable(L, GRAPH, WHAT)->model, gt_host_device(L), terms, count,
                   gt_check_groups(L, GROUPS), .key = (uint64_t)lua_tointeger(L, -1)},
                  .last_iteration = (int64_t)gt_number_field(L, GIVEN, "last_iteration", 0),
                  .is_last = gt_flag_field(L, GIVEN, "is_last")};
    lua_pop(L, 1);
    return 1;
}

/* For the request on top of the stack, which it replaces with what that borrows. */
static void check_request(lua_State *L, request *out) {
    lua_pushcfunction(L, l_check_request);
    lua_insert(L, -2);
    lua_pushlightuserdata(L, out);
    lua_call(L, 2, 1);
    luaL_argcheck(L, *out->minimizer, 1, "the minimizer is closed");
}

/* Concluding here spares the script's thread that work, and lets the next member reuse warm memory. */
static void run_request(void *requests, int32_t number) {
    request *r = (request *)requests + number;
    r->status = gt_minimize(*r->minimizer, &r->problem, r->last_iteration, r->deadline, &r->error);
    const gt_progress *progress = gt_progress_of(*r->minimizer);
    if (r->status == GT_OK && r->is_last &&
        (progress->has_ended || progress->iterations >= r->last_iteration))
        r->status = gt_conclude(*r->minimizer, &r->problem, &r->error);
    r->has_run = true;
}

/* Into the table on top of the stack. */
static void answer(lua_State *L, const request *r) {
    const gt_progress *progress = gt_progress_of(*r->minimizer);
    gt_set_integer(L, "iterations", progress->iterations);
    gt_set_number(L, "loss", progress->loss);
    gt_set_flag(L, "has_ended", progress->has_ended);
    gt_set_flag(L, "converged", progress->has_converged);
    gt_set_flag(L, "has_run", true);
    gt_set_string(L, "reason", progress->has_ended ? progress->reason.text : NULL);
    gt_set_string(L, "notice", *progress->notice.text ? progress->notice.text : NULL);
    gt_set_string(L, "failure", r->status == GT_OK ? NULL : r->error.text);
}

/* (requests, seconds): answers at least the first. */
static int l_minimize(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    double seconds = luaL_checknumber(L, 2), size = 0;
    int32_t count = (int32_t)GT_MIN(lua_rawlen(L, 1), INT32_MAX);
    luaL_argcheck(L, count > 0, 1, "no requests");
    gt_hook_watch watch = {L, lua_gethook(L), false};
    request *requests = gt_push_scratch(L, (size_t)count, sizeof *requests);
    lua_createtable(L, count, 0);
    for (int32_t i = 0; i < count; i++) {
        lua_rawgeti(L, 1, i + 1);
        check_request(L, &requests[i]);
        lua_rawseti(L, -2, i + 1);
        const gt_problem *p = &requests[i].problem;
        requests[i].deadline = gt_now() + seconds;
        for (int32_t t = 0; t < p->term_count; t++)
            size += (double)gt_id_count(&p->model->graph) * p->terms[t].data.rows;
    }
    if (count == 1) { /* and so it runs on this thread */
        requests->problem.must_stop = gt_has_new_hook;
        requests->problem.stop_context = &watch;
    }
    gt_share_device(requests->problem.model->settings.device, run_request, requests, count, size, seconds);
    for (int32_t i = 0; i < count; i++) {
        if (requests[i].status == GT_ENOMEM) {
            lua_gc(L, LUA_GCCOLLECT);
            run_request(requests, i);
        }
        lua_rawgeti(L, 1, i + 1);
        if (requests[i].has_run)
            answer(L, &requests[i]);
        lua_pop(L, 1);
    }
    return 0;
}

/* (request, as it was last answered): each parameter's standard error, by its node. */
static int l_standard_errors(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    lua_getfield(L, 1, "minimizer");
    gt_minimizer **minimizer = luaL_checkudata(L, -1, GT_MINIMIZER);
    luaL_argcheck(L, *minimizer, 1, "the minimizer is closed");
    if (!gt_progress_of(*minimizer)->errors) {
        request r;
        lua_pushvalue(L, 1);
        check_request(L, &r);
        GT_CHECK(L, WHAT, gt_conclude(*minimizer, &r.problem, &err));
    }
    const gt_progress *progress = gt_progress_of(*minimizer);
    lua_getfield(L, 1, "graph");
    int graph = lua_gettop(L);
    lua_createtable(L, 0, progress->error_count);
    for (int32_t i = 0; i < progress->error_count; i++) {
        gt_push_id(L, graph, progress->errors[i].parameter);
        lua_pushnumber(L, progress->errors[i].error);
        lua_rawset(L, -3);
    }
    return 1;
}

void gt_open_minimize(lua_State *L) {
    static const luaL_Reg functions[] = {{"minimizer", l_minimizer},
                                         {"close_minimizer", l_release},
                                         {"minimize", l_minimize},
                                         {"standard_errors", l_standard_errors},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, GT_MINIMIZER);
    lua_pushcfunction(L, l_release);
    lua_setfield(L, -2, "__gc");
    lua_pop(L, 1);
}

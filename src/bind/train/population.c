/* The steps or the predictions of many graphs in one call, for lua/gtrain/population/turns.lua. A request is
 * a list of the arguments of the call for one graph, and gets its answer as fields. */
#include "runtime/population.h"

#include <string.h>

#include "bind/fields.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "bind/train/run.h"
#include "bind/train/train.h"
#include "graph/dots.h"
#include "runtime/population/predict.h"
#include "runtime/population/train.h"

#define WHAT "fit_all"

enum { STEPS_ARGUMENTS = 7, PREDICTION_ARGUMENTS = 4, MOST_EPOCH_STEPS = 1 << 20 };

static int32_t count_requests(lua_State *L) {
    luaL_checktype(L, 1, LUA_TTABLE);
    int32_t count = (int32_t)GT_MIN(lua_rawlen(L, 1), INT32_MAX);
    luaL_argcheck(L, count > 0, 1, "no requests");
    return count;
}

static void push_request(lua_State *L, int32_t i) {
    luaL_argexpected(L, lua_rawgeti(L, 1, i + 1) == LUA_TTABLE, 1, "list of requests");
}

/* Pushes the request, then `check`, its arguments and `out`. */
static void push_call(lua_State *L, int32_t i, lua_CFunction check, int arguments, void *out) {
    push_request(L, i);
    int request = lua_gettop(L);
    lua_pushcfunction(L, check);
    for (int argument = 1; argument <= arguments; argument++)
        lua_rawgeti(L, request, argument);
    lua_pushlightuserdata(L, out);
}

typedef struct {
    gt_lua_steps steps;
    int32_t epochs;
    double *loss_totals;
} steps_request;

/* Members with one list of factors get one copy, which the table at `known` keeps. */
static const double *share_factors(lua_State *L, int known, int32_t count) {
    if (lua_getfield(L, 6, "factors") != LUA_TTABLE)
        return NULL;
    int given = lua_gettop(L);
    lua_pushvalue(L, given);
    if (lua_rawget(L, known) == LUA_TTABLE && lua_rawgeti(L, -1, 1) && lua_tointeger(L, -1) >= count &&
        lua_rawgeti(L, -2, 2))
        return lua_touserdata(L, -1);
    const double *factors = gt_check_factors(L, 6, count);
    lua_pushvalue(L, given);
    lua_createtable(L, 2, 0);
    lua_pushinteger(L, count);
    lua_rawseti(L, -2, 1);
    lua_pushlightuserdata(L, (void *)factors);
    lua_rawseti(L, -2, 2);
    lua_rawset(L, known);
    return factors;
}

static int l_check_steps(lua_State *L) {
    steps_request *r = lua_touserdata(L, STEPS_ARGUMENTS + 1);
    gt_training *t = &r->steps.training;
    gt_check_steps(L, &r->steps);
    gt_update_edges(L, r->steps.graph, "fit");
    if (lua_getfield(L, 6, "epochs") != LUA_TNIL)
        r->epochs = (int32_t)gt_check_integer(L, -1, "epochs", 1, MOST_EPOCH_STEPS / t->step_count);
    t->world = NULL;
    t->factors = share_factors(L, STEPS_ARGUMENTS + 2, GT_MAX(r->epochs, 1) * t->step_count);
    r->loss_totals = gt_push_scratch(L, (size_t)GT_MAX(r->epochs, 1), sizeof(double));
    return gt_keep_borrowed(L);
}

/* Call it after the last allocation, since a finaliser may release moments. */
static gt_member member_for(lua_State *L, steps_request *r) {
    gt_lua_steps *steps = &r->steps;
    steps->training.moments = gt_moments_find(&steps->graph->model, steps->moments);
    luaL_argcheck(L, steps->training.moments, 1, "no such state");
    return (gt_member){&steps->graph->model, &steps->training, r->epochs, .loss_totals = r->loss_totals};
}

static void answer_steps(lua_State *L, int32_t i, const gt_member *member) {
    push_request(L, i);
    if (member->status != GT_OK) {
        gt_set_string(L, member->status == GT_EDIVERGED ? "problem" : "failure", member->error.text);
    } else if (member->epochs == 0) {
        gt_set_number(L, "total", member->loss_totals[0]);
    } else {
        lua_createtable(L, member->epochs_done, 0);
        for (int32_t epoch = 0; epoch < member->epochs_done; epoch++) {
            lua_pushnumber(L, member->loss_totals[epoch]);
            lua_rawseti(L, -2, epoch + 1);
        }
        lua_setfield(L, -2, "totals");
    }
    gt_set_number(L, "seconds", member->seconds);
    gt_set_flag(L, "is_answered", true);
    lua_pop(L, 1);
}

/* (requests, seconds, the size of the population) */
static int l_train_all(lua_State *L) {
    int32_t count = count_requests(L), size = (int32_t)gt_check_integer(L, 3, "size", 1, INT32_MAX);
    double seconds = luaL_checknumber(L, 2);
    steps_request *requests = gt_push_scratch(L, (size_t)count, sizeof *requests);
    gt_member *members = gt_push_scratch(L, (size_t)count, sizeof *members);
    lua_createtable(L, count, 0);
    int borrowed = lua_gettop(L);
    for (int32_t i = 0; i < count; i++, lua_settop(L, borrowed)) {
        requests[i].epochs = 0;
        push_call(L, i, l_check_steps, STEPS_ARGUMENTS, &requests[i]);
        lua_pushvalue(L, borrowed);
        lua_call(L, STEPS_ARGUMENTS + 2, 1);
        lua_rawseti(L, borrowed, i + 1);
    }
    for (int32_t i = 0; i < count; i++)
        members[i] = member_for(L, &requests[i]);
    gt_train_members(members, count, size, seconds);
    for (int32_t i = 0; i < count; i++) {
        if (members[i].status == GT_ENOMEM) {
            lua_gc(L, LUA_GCCOLLECT);
            members[i] = member_for(L, &requests[i]);
            gt_train_members(&members[i], 1, size, 0);
        }
        if (members[i].has_run)
            answer_steps(L, i, &members[i]);
        gt_account_graph(L, requests[i].steps.graph);
    }
    return 0;
}

/* Gives what it borrows, of which the result is the last. */
static int l_check_prediction(lua_State *L) {
    gt_member_prediction *m = lua_touserdata(L, PREDICTION_ARGUMENTS + 1);
    gt_run_call call;
    gt_check_call(L, &call, "predict", true);
    *m = (gt_member_prediction){call.model, call.data, .key = m->key};
    if (call.loss) {
        gt_loss *loss = gt_push_scratch(L, 1, sizeof *loss);
        *loss = *call.loss;
        m->loss = loss;
    }
    const gt_graph *g = &m->model->graph;
    m->result = gt_push_tensor(L, gt_host_device(L), g->dtype,
                               (gt_shape){2, {m->data.rows, gt_output_count(g, &m->data)}});
    return gt_keep_borrowed(L);
}

/* (requests, seconds). One that gets no `predicted` is left to its own call, which also raises any error. */
static int l_predict_all(lua_State *L) {
    int32_t count = count_requests(L), sound = 0;
    double seconds = luaL_checknumber(L, 2);
    gt_member_prediction *members = gt_push_scratch(L, (size_t)count, sizeof *members);
    int32_t *numbers = gt_push_scratch(L, (size_t)count, sizeof *numbers);
    lua_createtable(L, count, 0);
    int borrowed = lua_gettop(L);
    for (int32_t i = 0; i < count; i++, lua_settop(L, borrowed)) {
        push_call(L, i, l_check_prediction, PREDICTION_ARGUMENTS, &members[sound]);
        lua_getfield(L, borrowed + 1, "key");
        members[sound].key = (uint64_t)lua_tointeger(L, -1);
        lua_pop(L, 1);
        if (lua_pcall(L, PREDICTION_ARGUMENTS + 1, 1, 0) == LUA_OK) {
            numbers[sound++] = i;
            lua_rawseti(L, borrowed, sound);
        } else if (lua_type(L, -1) != LUA_TSTRING || strcmp(lua_tostring(L, -1), "interrupted!") == 0) {
            return lua_error(L);
        } else {
            lua_pop(L, 1);
            gt_set_flag(L, "is_answered", true);
        }
    }
    if (sound > 0)
        GT_CHECK(L, "predict_all", gt_predict_members(members, sound, seconds, &err));
    for (int32_t i = 0; i < sound; i++, lua_settop(L, borrowed)) {
        lua_rawgeti(L, borrowed, i + 1);
        push_request(L, numbers[i]);
        if (members[i].has_succeeded) {
            lua_rawgeti(L, -2, (lua_Integer)lua_rawlen(L, -2));
            lua_setfield(L, -2, "predicted");
            gt_set_number(L, "loss", members[i].mean_loss);
        }
        gt_set_flag(L, "is_answered", members[i].is_settled);
        lua_rawgeti(L, -1, 1);
        gt_account_graph(L, lua_touserdata(L, -1));
    }
    return 0;
}

/* The key that the graph's next prediction will draw. */
static int l_next_key(lua_State *L) {
    gt_random before = gt_context_of(L)->random;
    lua_pushinteger(L, (lua_Integer)gt_draw_key(L, &gt_check_graph(L, 1, "predict")->model.graph));
    gt_context_of(L)->random = before;
    return 1;
}

static int l_members_at_once(lua_State *L) {
    const gt_device *device = gt_check_runnable(L, 1, WHAT)->model.settings.device;
    lua_pushinteger(L, gt_members_at_once(device));
    lua_pushboolean(L, device->member_device != NULL);
    return 2;
}

static int l_count_nodes(lua_State *L) {
    lua_pushinteger(L, gt_id_count(&gt_check_graph(L, 1, WHAT)->model.graph));
    return 1;
}

void gt_open_population(lua_State *L) {
    static const luaL_Reg functions[] = {
        {"train_all", l_train_all},     {"predict_all", l_predict_all},
        {"next_key", l_next_key},       {"members_at_once", l_members_at_once},
        {"count_nodes", l_count_nodes}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

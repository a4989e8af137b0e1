/* Training steps and optimizer state, for lua/gtrain/fit.lua. */
#include "bind/train/train.h"

#include "bind/fields.h"
#include "bind/module.h"
#include "bind/train/run.h"
#include "runtime/stream.h"

static int64_t integer_field(lua_State *L, int index, const char *name, int64_t least, int64_t most) {
    lua_getfield(L, index, name);
    int64_t value = gt_check_integer(L, -1, name, least, most);
    lua_pop(L, 1);
    return value;
}

static gt_optimizer check_optimizer(lua_State *L, int index) {
    static const char *const rules[] = {"sgd", "nesterov", "adam", "rmsprop", NULL};
    luaL_checktype(L, index, LUA_TTABLE);
    lua_getfield(L, index, "assignment");
    lua_getfield(L, index, "rule");
    return (gt_optimizer){gt_check_choice(L, -1, "rule", rules),
                          gt_number_field(L, index, "lr", 0),
                          gt_number_field(L, index, "momentum", 0),
                          gt_number_field(L, index, "smoothing", 0),
                          gt_number_field(L, index, "eps", 0),
                          gt_number_field(L, index, "weight_decay", 0),
                          gt_number_field(L, index, "clip_norm", 0),
                          gt_flag_field(L, index, "decoupled"),
                          gt_check_groups(L, -2)};
}

const double *gt_check_factors(lua_State *L, int index, int32_t count) {
    if (lua_getfield(L, index, "factors") != LUA_TTABLE)
        return NULL;
    double *factors = gt_push_scratch(L, (size_t)count, sizeof *factors);
    for (int32_t i = 0; i < count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, -2, i + 1);
        factors[i] = lua_tonumber(L, -1);
    }
    return factors;
}

/* Gives the sum of the losses since the last call that saved, or nil and why training diverged. */
static int train(lua_State *L, gt_lua_graph *graph, gt_training *training, int64_t moments,
                 const char *what) {
    gt_error err;
    double total = 0;
    gt_status status;
    for (int attempt = 0;; attempt++) {
        training->moments = gt_moments_find(&graph->model, moments);
        luaL_argcheck(L, training->moments, 5, "no such state");
        status = gt_model_train(&graph->model, training, &total, &err);
        if (status == GT_EDIVERGED || !gt_must_retry(L, what, status, &err, attempt))
            break;
    }
    gt_account_graph(L, graph);
    if (status == GT_OK) {
        lua_pushnumber(L, total);
        return 1;
    }
    lua_pushnil(L);
    lua_pushstring(L, err.text);
    return 2;
}

void gt_check_steps(lua_State *L, gt_lua_steps *out) {
    const char *what = luaL_checkstring(L, 7);
    gt_lua_graph *graph = out->graph = gt_check_graph_as_is(L, 1, what);
    gt_check_outside_body(L, graph, what);
    gt_open_device_of(L, graph, what);
    const gt_graph *g = &graph->model.graph;
    gt_data data = out->data = gt_check_data(L, graph, what);
    gt_loss loss = out->loss = gt_check_loss(L, 4, graph, what);
    int32_t y_columns = data.term_count > 0 ? data.terms->y_columns : data.y_columns;
    GT_CHECK(L, what,
             gt_loss_check_targets(&loss, g->dtype, NULL, 0, y_columns, gt_output_count(g, &data), &err));
    luaL_checktype(L, 6, LUA_TTABLE);
    gt_training training = {&out->data, &out->loss, check_optimizer(L, 5),
                            .shuffles = gt_flag_field(L, 6, "shuffle"),
                            .saves = gt_flag_field(L, 6, "saves")};
    training.world = gt_active_world(L);
    training.pauses = gt_flag_field(L, 6, "pauses");
    if (training.saves) /* the sum of the losses starts here too, even within an epoch */
        graph->model.epoch = (gt_report){0};
    training.is_long = gt_flag_field(L, 6, "long");
    training.is_dynamic = gt_flag_field(L, 6, "dynamic");
    training.steps_to_come = gt_number_field(L, 6, "to_come", 0);
    training.batch_size = (int32_t)integer_field(L, 6, "batch_size", 1, data.rows);
    int32_t steps = (data.rows - 1) / training.batch_size + 1;
    training.first_step = (int32_t)integer_field(L, 6, "first", 0, steps - 1);
    training.step_count = (int32_t)integer_field(L, 6, "count", 1, steps - training.first_step);
    training.key = lua_getfield(L, 6, "key") == LUA_TNIL ? gt_draw_key(L, g) : (uint64_t)lua_tointeger(L, -1);
    out->training = training;
    out->moments = integer_field(L, 5, "moments", 1, INT64_MAX);
}

static int l_train(lua_State *L) {
    gt_lua_steps steps;
    gt_check_steps(L, &steps);
    steps.training.factors = gt_check_factors(L, 6, steps.training.step_count);
    return train(L, steps.graph, &steps.training, steps.moments, lua_tostring(L, 7));
}

/* (graph, whether it has run, bytes of data already there) */
static int l_room_for_data(lua_State *L) {
    gt_device *device = gt_check_runnable(L, 1, "fit")->model.settings.device;
    size_t taken = (size_t)gt_check_integer(L, 3, "taken", 0, LUA_MAXINTEGER), room = SIZE_MAX;
    if (!device->is_host)
        GT_CHECK(L, "fit", gt_room_for_data(device, lua_toboolean(L, 2), taken, &room, &err));
    lua_pushnumber(L, (double)room);
    return 1;
}

static int l_rewind(lua_State *L) {
    gt_lua_graph *graph = luaL_checkudata(L, 1, GT_GRAPH);
    GT_CHECK(L, "fit", gt_model_rewind(&graph->model, &err));
    return 0;
}

/* The steps so far will not be taken back. */
static int l_keep_steps(lua_State *L) {
    gt_lua_graph *graph = luaL_checkudata(L, 1, GT_GRAPH);
    gt_snapshot_clear(&graph->model.saved);
    return 0;
}

static int l_new_moments(lua_State *L) {
    gt_model *model = &gt_check_graph(L, 1, "optimizer")->model;
    gt_moments *moments = NULL;
    GT_CHECK(L, "optimizer", gt_moments_new(model, &moments, &err));
    lua_pushinteger(L, moments->id);
    return 1;
}

/* Runs as a finaliser, so a closed graph is no error. */
static int l_release_moments(lua_State *L) {
    gt_lua_graph *graph = luaL_checkudata(L, 1, GT_GRAPH);
    gt_moments_release(&graph->model, luaL_checkinteger(L, 2));
    gt_account_graph(L, graph);
    return 0;
}

static int l_steps_taken(lua_State *L) {
    const gt_moments *moments =
        gt_moments_find(&gt_check_graph_as_is(L, 1, "optimizer")->model, luaL_checkinteger(L, 2));
    lua_pushinteger(L, moments ? moments->steps : 0);
    return 1;
}

void gt_open_train(lua_State *L) {
    static const luaL_Reg functions[] = {{"train", l_train},
                                         {"room_for_data", l_room_for_data},
                                         {"rewind", l_rewind},
                                         {"keep_steps", l_keep_steps},
                                         {"new_moments", l_new_moments},
                                         {"release_moments", l_release_moments},
                                         {"steps_taken", l_steps_taken},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

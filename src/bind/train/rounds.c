/* The rounds of fit's `rewire` that keep the training program. A move is an int32 tensor: the places of the
 * dropped edges, and then the source and the unit of each grown one, all from 0. */
#include "runtime/growth/rounds.h"

#include "bind/fields.h"
#include "bind/graph/edges.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "bind/train/train.h"

#define WHAT "fit: rewire"

enum { OWN_ARGUMENT = 8 }; /* after those of `train` */

/* (graph, layers) */
static int l_make_dynamic(lua_State *L) {
    gt_model *model = &gt_check_graph_as_is(L, 1, WHAT)->model;
    if (!model->ahead)
        gt_check_rewirable(L, WHAT);
    luaL_checktype(L, 2, LUA_TTABLE);
    int32_t count = (int32_t)lua_rawlen(L, 2);
    gt_layer *layers = gt_push_scratch(L, (size_t)count, sizeof *layers);
    for (int32_t i = 0; i < count; i++) {
        lua_rawgeti(L, 2, i + 1);
        layers[i] = gt_check_layer(L, -1, &model->graph, WHAT);
    }
    if (!gt_is_made_dynamic(&model->graph, layers, count, &model->dynamic))
        gt_check_rewirable(L, WHAT);
    GT_CHECK(L, WHAT, gt_make_dynamic(&model->graph, layers, count, &model->dynamic, &err));
    return 0;
}

static gt_compiled *find_program(lua_State *L, const gt_lua_steps *steps) {
    gt_compiled *compiled = NULL;
    GT_CHECK(L, WHAT, gt_find_dynamic_program(&steps->graph->model, &steps->training, &compiled, &err));
    return compiled;
}

static gt_move move_in(const gt_tensor *tensor) {
    int32_t count = (int32_t)(gt_shape_count(&tensor->shape) / 3), *numbers = gt_tensor_data(tensor);
    return (gt_move){count, numbers, (gt_edge *)(numbers + count)};
}

static gt_round check_round(lua_State *L, const gt_training *t) {
    luaL_checktype(L, OWN_ARGUMENT, LUA_TTABLE);
    gt_round round = {gt_number_field(L, OWN_ARGUMENT, "fraction", 0),
                      gt_flag_field(L, OWN_ARGUMENT, "by_gradient"), .host = gt_host_device(L)};
    luaL_argcheck(L, round.fraction >= 0 && round.fraction <= 1, OWN_ARGUMENT, "not a fraction");
    lua_getfield(L, OWN_ARGUMENT, "first_row");
    round.first_row = (int32_t)gt_check_integer(L, -1, "first_row", 0, t->data->rows - t->batch_size);
    lua_getfield(L, OWN_ARGUMENT, "key");
    round.key = (uint64_t)lua_tointeger(L, -1);
    return round;
}

/* Collecting garbage may have dropped the program or the optimizer's state, so each try looks for them. */
static gt_status rewire(gt_lua_steps *steps, const gt_round *round, bool *is_done, gt_error *err) {
    gt_model *model = &steps->graph->model;
    gt_compiled *compiled;
    GT_TRY(gt_find_dynamic_program(model, &steps->training, &compiled, err));
    steps->training.moments = gt_moments_find(model, steps->moments);
    return compiled ? gt_rewire_on_device(model, compiled, &steps->training, round, is_done, err) : GT_OK;
}

/* (what `choose_moves` takes): whether the device has run the whole round. */
static int l_rewire_on_device(lua_State *L) {
    gt_lua_steps steps;
    gt_check_steps(L, &steps);
    const gt_round round = check_round(L, &steps.training);
    bool is_done = false;
    if (!steps.training.world && !gt_in_finaliser(L))
        GT_CHECK(L, WHAT, rewire(&steps, &round, &is_done, &err));
    gt_account_graph(L, steps.graph);
    lua_pushboolean(L, is_done);
    return 1;
}

static gt_status choose(gt_lua_steps *steps, const gt_round *round, const gt_move *moves, gt_error *err) {
    gt_model *model = &steps->graph->model;
    gt_compiled *compiled;
    GT_TRY(gt_find_dynamic_program(model, &steps->training, &compiled, err));
    return compiled ? gt_choose_moves(model, compiled, &steps->training, round, moves, err)
                    : GT_FAIL(err, GT_EINVAL, "the graph has changed meanwhile");
}

/* (what `train` takes, { fraction, by_gradient, first_row, key }): a list of a move for each dynamic layer,
 * or nothing if the program has none. */
static int l_choose_moves(lua_State *L) {
    gt_lua_steps steps;
    gt_check_graph(L, 1, WHAT);
    gt_check_steps(L, &steps);
    const gt_round round = check_round(L, &steps.training);
    if (!find_program(L, &steps))
        return 0;
    const gt_dynamic *d = &steps.graph->model.dynamic;
    const int32_t count = d->count;
    gt_move *moves = gt_push_scratch(L, (size_t)count, sizeof *moves);
    lua_createtable(L, count, 0);
    for (int32_t i = 0; i < GT_MIN(count, d->count); i++) {
        gt_shape shape = {1, {3 * (int64_t)gt_count_moved(&d->layers[i], &round)}};
        moves[i] = move_in(gt_push_tensor(L, round.host, GT_INT32, shape));
        lua_rawseti(L, -2, i + 1);
    }
    GT_CHECK(L, WHAT, choose(&steps, &round, moves, &err));
    return 1;
}

static gt_status move(gt_lua_steps *steps, const gt_move *moves, int32_t count, gt_error *err) {
    gt_model *model = &steps->graph->model;
    gt_compiled *compiled;
    GT_TRY(gt_find_dynamic_program(model, &steps->training, &compiled, err));
    return compiled && count == model->dynamic.count
               ? gt_model_move(model, compiled, &steps->loss, moves, err)
               : GT_FAIL(err, GT_EINVAL, "the graph has changed meanwhile");
}

/* (what `train` takes, moves) */
static int l_move_edges(lua_State *L) {
    gt_lua_steps steps;
    gt_check_editable(L, 1, WHAT);
    gt_check_steps(L, &steps);
    luaL_checktype(L, OWN_ARGUMENT, LUA_TTABLE);
    const int32_t count = (int32_t)lua_rawlen(L, OWN_ARGUMENT);
    gt_move *moves = gt_push_scratch(L, (size_t)count, sizeof *moves);
    for (int32_t i = 0; i < count; i++) {
        luaL_checkstack(L, LUA_MINSTACK, WHAT);
        lua_rawgeti(L, OWN_ARGUMENT, i + 1);
        moves[i] = move_in(gt_check_tensor_as(L, lua_gettop(L), WHAT, gt_host_device(L), GT_INT32));
    }
    GT_CHECK(L, WHAT, move(&steps, moves, count, &err));
    gt_account_graph(L, steps.graph);
    return 0;
}

void gt_open_rounds(lua_State *L) {
    static const luaL_Reg functions[] = {{"make_dynamic", l_make_dynamic},
                                         {"rewire_on_device", l_rewire_on_device},
                                         {"choose_moves", l_choose_moves},
                                         {"move_edges", l_move_edges},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

/* Runs that leave the parameters alone. Each takes (graph, x, y, loss). */
#include "bind/run.h"

#include "bind/module.h"
#include "bind/tensor.h"
#include "train/infer.h"
#include "train/score.h"

static int32_t check_x(lua_State *L, gt_tensor *x, int32_t inputs, const char *what) {
    if (lua_isnil(L, 2)) {
        if (inputs > 0)
            gt_raise(L, "%s: x is nil, but the graph has %d inputs", what, inputs);
        return 1;
    }
    *x = *gt_check_tensor_as(L, 2, what, NULL, GT_FLOAT32);
    bool one_row = x->shape.rank == 1 && inputs != 1;
    int64_t rows = one_row ? 1 : x->shape.size[0], columns = gt_shape_count_from(&x->shape, !one_row);
    if (rows == 0 || (columns == 0 && inputs > 0))
        gt_raise(L, "%s: x is empty", what);
    if (columns != inputs)
        gt_raise(L, "%s: x has %lld columns (its shape is %s), but the graph has %d inputs", what,
                 (long long)columns, gt_name_shape(&x->shape).text, inputs);
    if (rows > INT32_MAX)
        gt_raise(L, "%s: x has %lld rows; the limit is %d", what, (long long)rows, INT32_MAX);
    return (int32_t)rows;
}

gt_data gt_check_data(lua_State *L, const gt_graph *g, const char *what) {
    gt_data data = {0};
    data.rows = check_x(L, &data.x, g->inputs.count, what);
    if (lua_isnil(L, 3))
        return data;
    data.y = *gt_check_tensor_as(L, 3, what, NULL, GT_FLOAT32);
    bool one_row = data.y.shape.rank == 1 && data.rows == 1;
    int64_t columns = gt_shape_count_from(&data.y.shape, !one_row);
    if (!one_row && data.y.shape.size[0] != data.rows)
        gt_raise(L, "%s: x has %d rows, but y has %lld", what, data.rows, (long long)data.y.shape.size[0]);
    if (columns > GT_MAX_NODES)
        gt_raise(L, "%s: y has %lld columns; the limit is %d", what, (long long)columns, GT_MAX_NODES);
    data.y_columns = (int32_t)columns;
    return data;
}

uint64_t gt_draw_key(lua_State *L, const gt_graph *g) {
    return g->stream_count > 0 ? gt_random_key(&gt_context_of(L)->random) : 0;
}

typedef struct {
    gt_lua_graph *graph;
    gt_model *model;
    gt_data data;
    gt_loss given_loss;
    const gt_loss *loss;  /* or NULL */
    lua_Hook hook_before; /* from before the checks, which take a while on much data */
} call;

static void check_call(lua_State *L, call *c, const char *what, bool needs_outputs) {
    lua_settop(L, 5);
    *c = (call){.hook_before = lua_gethook(L)};
    c->graph = gt_check_runnable(L, 1, what);
    c->model = &c->graph->model;
    const gt_graph *g = &c->model->graph;
    c->loss = lua_isnil(L, 4) ? NULL : &c->given_loss;
    if (c->loss)
        c->given_loss = gt_check_loss(L, 4, c->graph, what);
    if (g->outputs.count == 0 && (c->loss ? c->loss->kind != GT_LOSS_NODE : needs_outputs))
        gt_raise(L, "%s: the graph has no outputs; set them with g:output", what);
    c->data = gt_check_data(L, g, what);
    if (c->loss)
        gt_check_targets(L, 3, &c->data, c->loss, g->outputs.count, what);
}

/* With a name for errors after the loss. Gives x and y as tensors, their rows and y's width. */
static int l_check_data(lua_State *L) {
    call c;
    check_call(L, &c, luaL_checkstring(L, 5), false);
    lua_settop(L, 3);
    lua_pushinteger(L, c.data.rows);
    lua_pushinteger(L, c.data.y_columns);
    return 4;
}

/* Ctrl-C sets a hook, which cannot fire until Lua runs again. */
typedef struct {
    lua_State *L;
    lua_Hook hook_before;
    bool has_stopped;
} watch;

static bool has_new_hook(void *context) {
    watch *w = context;
    return w->has_stopped = lua_gethook(w->L) != w->hook_before;
}

static gt_status predict_watched(const call *c, watch *w, uint64_t key, const gt_tensor *result, double *loss,
                                 gt_error *err) {
    c->model->must_stop = has_new_hook;
    c->model->stop_context = w;
    gt_status status = gt_model_predict(c->model, &c->data, c->loss, key, result, loss, err);
    c->model->must_stop = NULL;
    c->model->stop_context = NULL;
    return w->has_stopped ? GT_OK : status;
}

static int l_nothing(lua_State *L) {
    (void)L;
    return 0;
}

/* Gives up between two parts for a hook that a signal has set, and lets that raise its own error. */
static void predict_interruptibly(lua_State *L, const call *c, const char *what, const gt_tensor *result,
                                  double *loss) {
    uint64_t key = gt_draw_key(L, &c->model->graph);
    watch w = {L, c->hook_before, false};
    GT_CHECK(L, what, predict_watched(c, &w, key, result, loss, &err));
    if (w.has_stopped) {
        lua_pushcfunction(L, l_nothing);
        lua_call(L, 0, 0);
        gt_raise(L, "%s: interrupted by a hook", what);
    }
    gt_account_graph(L, c->graph);
}

static int l_predict(lua_State *L) {
    call c;
    check_call(L, &c, "predict", true);
    c.loss = NULL;
    const gt_graph *g = &c.model->graph;
    bool gives_vector = c.data.x.shape.rank == 1 && g->inputs.count != 1;
    gt_shape shape =
        gives_vector ? (gt_shape){1, {g->outputs.count}} : (gt_shape){2, {c.data.rows, g->outputs.count}};
    const gt_tensor *result = gt_push_tensor(
        L, c.data.x.buffer.device ? c.data.x.buffer.device : gt_host_device(L), GT_FLOAT32, shape);
    predict_interruptibly(L, &c, "predict", result, NULL);
    return 1;
}

static int l_evaluate(lua_State *L) {
    call c;
    luaL_checktype(L, 4, LUA_TTABLE);
    check_call(L, &c, "evaluate", true);
    int32_t width = c.model->graph.outputs.count;
    const gt_tensor *result =
        gt_push_tensor(L, gt_host_device(L), GT_FLOAT32, (gt_shape){2, {c.data.rows, width}});
    double loss = 0;
    predict_interruptibly(L, &c, "evaluate", result, &loss);
    lua_newtable(L);
    lua_pushnumber(L, loss);
    lua_setfield(L, -2, "loss");
    bool classifies = gt_loss_limits_targets(&c.given_loss);
    if (classifies || (c.data.y_columns == width && width > 0)) {
        const float *predicted = gt_tensor_data(result),
                    *y = gt_tensor_data(gt_check_host_tensor(L, 3, "evaluate"));
        lua_pushnumber(
            L, classifies ? gt_accuracy(c.given_loss.kind, predicted, y, c.data.rows, width, c.data.y_columns)
                          : gt_rmse(predicted, y, (int64_t)c.data.rows * width));
        lua_setfield(L, -2, classifies ? "accuracy" : "rmse");
    }
    return 1;
}

static int l_backward(lua_State *L) {
    call c;
    luaL_checktype(L, 4, LUA_TTABLE);
    check_call(L, &c, "backward", true);
    uint64_t key = gt_draw_key(L, &c.model->graph);
    double loss = 0;
    GT_CHECK(L, "backward", gt_model_backward(c.model, &c.data, c.loss, key, &loss, &err));
    gt_account_graph(L, c.graph);
    lua_pushnumber(L, loss);
    return 1;
}

static int l_trace(lua_State *L) {
    call c;
    check_call(L, &c, "trace", false);
    gt_shape shape = {2, {c.model->graph.count, c.data.rows}};
    float *values = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), GT_FLOAT32, shape));
    float *gradients =
        c.loss ? gt_tensor_data(gt_push_tensor(L, gt_host_device(L), GT_FLOAT32, shape)) : NULL;
    uint64_t key = gt_draw_key(L, &c.model->graph);
    GT_CHECK(L, "trace", gt_model_trace(c.model, &c.data, c.loss, key, values, gradients, &err));
    gt_account_graph(L, c.graph);
    return c.loss ? 2 : 1;
}

static void push_plan_step(lua_State *L, const gt_plan_step *step) {
    static const char *const kinds[] = {"dense", "sparse", "map", "reduce"};
    const struct {
        const char *name;
        int64_t value;
    } counts[] = {{"terms", step->terms},
                  {"lanes", step->lanes},
                  {"sources", step->sources},
                  {"positions", step->positions},
                  {"nodes", step->nodes}};
    lua_newtable(L);
    for (size_t i = 0; i < GT_LENGTH(counts); i++) {
        lua_pushinteger(L, counts[i].value);
        lua_setfield(L, -2, counts[i].name);
    }
    lua_pushstring(L, kinds[step->kind]);
    lua_setfield(L, -2, "kind");
    lua_pushboolean(L, step->uniform);
    lua_setfield(L, -2, "uniform");
    lua_pushboolean(L, step->interpreted);
    lua_setfield(L, -2, "interpreted");
}

static int l_free_program(lua_State *L) {
    gt_program **program = lua_touserdata(L, 1);
    gt_program_free(*program);
    *program = NULL;
    return 0;
}

static int l_plan(lua_State *L) {
    gt_model *model = &gt_check_runnable(L, 1, "plan")->model;
    if (model->graph.outputs.count == 0)
        gt_raise(L, "plan: the graph has no outputs; set them with g:output");
    gt_program **program = gt_push_scratch(L, 1, sizeof(gt_program *));
    lua_createtable(L, 0, 1);
    lua_pushcfunction(L, l_free_program);
    lua_setfield(L, -2, "__close");
    lua_setmetatable(L, -2);
    lua_toclose(L, -1);
    GT_CHECK(L, "plan", gt_model_plan(model, GT_PREDICT, NULL, 0, false, program, &err));
    lua_createtable(L, (*program)->steps.count, 0);
    for (int32_t i = 0; i < (*program)->steps.count; i++) {
        push_plan_step(L, &(*program)->steps.at[i]);
        lua_rawseti(L, -2, i + 1);
    }
    return 1;
}

void gt_open_run(lua_State *L) {
    static const luaL_Reg functions[] = {{"check_data", l_check_data},
                                         {"predict", l_predict},
                                         {"evaluate", l_evaluate},
                                         {"backward", l_backward},
                                         {"trace", l_trace},
                                         {"plan", l_plan},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

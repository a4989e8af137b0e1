/* Runs that leave the parameters alone. Each takes (graph, x, y, loss). */
#include "bind/train/run.h"

#include "bind/fields.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "runtime/infer.h"
#include "runtime/score.h"

static int32_t check_x(lua_State *L, gt_tensor *x, gt_dtype dtype, int32_t inputs, const char *owner,
                       const char *what) {
    if (lua_isnil(L, 2)) {
        if (inputs > 0)
            gt_raise(L, "%s: x is nil, but the %s has %d inputs", what, owner, inputs);
        return 1;
    }
    *x = *gt_check_reals(L, 2, what, dtype);
    bool one_row = x->shape.rank == 1 && inputs != 1;
    int64_t rows = one_row ? 1 : x->shape.size[0], columns = gt_shape_count_from(&x->shape, !one_row);
    if (rows == 0 || (columns == 0 && inputs > 0))
        gt_raise(L, "%s: x is empty", what);
    if (columns != inputs)
        gt_raise(L, "%s: x has %lld columns (its shape is %s), but the %s has %d inputs", what,
                 (long long)columns, gt_name_shape(&x->shape).text, owner, inputs);
    if (rows > INT32_MAX)
        gt_raise(L, "%s: x has %lld rows; the limit is %d", what, (long long)rows, INT32_MAX);
    return (int32_t)rows;
}

static int32_t check_y(lua_State *L, gt_tensor *y, gt_dtype dtype, int32_t rows, const char *what) {
    *y = *gt_check_reals(L, 3, what, dtype);
    bool one_row = y->shape.rank == 1 && rows == 1;
    int64_t columns = gt_shape_count_from(&y->shape, !one_row);
    if (!one_row && y->shape.size[0] != rows)
        gt_raise(L, "%s: x has %d rows, but y has %lld", what, rows, (long long)y->shape.size[0]);
    if (columns > GT_MAX_NODES)
        gt_raise(L, "%s: y has %lld columns; the limit is %d", what, (long long)columns, GT_MAX_NODES);
    return (int32_t)columns;
}

gt_data gt_check_data(lua_State *L, gt_lua_graph *graph, const char *what) {
    gt_data data = {0};
    gt_term *terms = gt_check_terms(L, 4, graph, &data.term_count, what);
    data.terms = terms;
    data.rows = check_x(L, &data.x, graph->model.graph.dtype, gt_input_count(&graph->model.graph, &data),
                        terms && terms->view.hash ? "view" : "graph", what);
    data.y_columns = lua_isnil(L, 3) ? 0 : check_y(L, &data.y, graph->model.graph.dtype, data.rows, what);
    if (terms && !terms->is_weighted)
        terms->y_columns = data.y_columns;
    return data;
}

int gt_keep_borrowed(lua_State *L) {
    int top = lua_gettop(L);
    lua_createtable(L, top, 0);
    for (int i = 1; i <= top; i++) {
        lua_pushvalue(L, i);
        lua_rawseti(L, -2, i);
    }
    return 1;
}

uint64_t gt_draw_key(lua_State *L, const gt_graph *g) {
    return g->stream_count > 0 ? gt_random_key(&gt_context_of(L)->random) : 0;
}

void gt_check_call(lua_State *L, gt_run_call *c, const char *what, bool needs_outputs) {
    lua_settop(L, 5);
    *c = (gt_run_call){.hook_before = lua_gethook(L)};
    c->graph = gt_check_runnable(L, 1, what);
    c->model = &c->graph->model;
    const gt_graph *g = &c->model->graph;
    c->loss = lua_istable(L, 4) && gt_flag_field(L, 4, "kind") ? &c->given_loss : NULL;
    if (c->loss)
        c->given_loss = gt_check_loss(L, 4, c->graph, what);
    if (g->outputs.count == 0 && !(lua_istable(L, 4) && gt_flag_field(L, 4, "terms")) &&
        (c->loss ? c->loss->kind != GT_LOSS_NODE : needs_outputs))
        gt_raise(L, "%s: the graph has no outputs; set them with g:output", what);
    c->data = gt_check_data(L, c->graph, what);
    c->is_weighted = c->data.term_count > 0 && c->data.terms->is_weighted;
    if (c->loss && !c->is_weighted)
        gt_check_targets(L, 3, &c->data, c->loss, gt_output_count(g, &c->data), what);
}

/* With a name for errors after the loss. Gives x and y as tensors, their rows and y's width. */
static int l_check_data(lua_State *L) {
    gt_run_call c;
    gt_check_call(L, &c, luaL_checkstring(L, 5), false);
    lua_settop(L, 3);
    lua_pushinteger(L, c.data.rows);
    lua_pushinteger(L, c.data.y_columns);
    return 4;
}

/* (x, y): the same values, from the host where that spares a wait for a GPU. */
static int l_take_mirrors(lua_State *L) {
    lua_settop(L, 2);
    gt_take_mirror(L, 1);
    gt_take_mirror(L, 2);
    return 2;
}

bool gt_has_new_hook(void *context) {
    gt_hook_watch *w = context;
    return w->has_stopped = lua_gethook(w->L) != w->hook_before;
}

static gt_status predict_watched(const gt_run_call *c, gt_hook_watch *w, uint64_t key,
                                 const gt_tensor *result, double *loss, gt_error *err) {
    c->model->must_stop = gt_has_new_hook;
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
static void predict_interruptibly(lua_State *L, const gt_run_call *c, const char *what,
                                  const gt_tensor *result, double *loss) {
    uint64_t key = gt_draw_key(L, &c->model->graph);
    gt_hook_watch w = {L, c->hook_before, false};
    GT_CHECK(L, what, predict_watched(c, &w, key, result, loss, &err));
    if (w.has_stopped) {
        lua_pushcfunction(L, l_nothing);
        lua_call(L, 0, 0);
        gt_raise(L, "%s: interrupted by a hook", what);
    }
    gt_account_graph(L, c->graph);
}

/* Pushes the outputs. The table at 5, if there is one, has what predict_all has computed for this call. */
static const gt_tensor *push_predictions(lua_State *L, const gt_run_call *c, const char *what,
                                         gt_device *device, gt_shape shape, double *loss) {
    const gt_graph *g = &c->model->graph;
    gt_tensor *known = NULL;
    int64_t count = gt_shape_count(&shape);
    if (lua_istable(L, 5) && lua_getfield(L, 5, "predicted") != LUA_TNIL)
        known = gt_check_tensor_as(L, lua_gettop(L), what, gt_host_device(L), g->dtype);
    if (!known || gt_shape_count(&known->shape) != count) {
        const gt_tensor *result = gt_push_tensor(L, device, g->dtype, shape);
        predict_interruptibly(L, c, what, result, loss);
        return result;
    }
    gt_draw_key(L, g);
    known->shape = shape;
    if (loss)
        *loss = gt_number_field(L, 5, "loss", 0);
    return gt_check_tensor_as(L, lua_gettop(L), what, device, g->dtype);
}

static int l_predict(lua_State *L) {
    gt_run_call c;
    gt_check_call(L, &c, "predict", true);
    c.loss = NULL;
    const gt_graph *g = &c.model->graph;
    bool gives_vector = c.data.x.shape.rank == 1 && gt_input_count(g, &c.data) != 1;
    int32_t width = gt_output_count(g, &c.data);
    gt_shape shape = gives_vector ? (gt_shape){1, {width}} : (gt_shape){2, {c.data.rows, width}};
    gt_device *device = c.data.x.buffer.device ? c.data.x.buffer.device : gt_host_device(L);
    push_predictions(L, &c, "predict", device, shape, NULL);
    return 1;
}

/* Gives the scores and the predictions. With row weights, the description has `y` without them, and
 * `weights`. */
static int l_evaluate(lua_State *L) {
    gt_run_call c;
    luaL_checktype(L, 4, LUA_TTABLE);
    gt_check_call(L, &c, "evaluate", true);
    int32_t width = gt_output_count(&c.model->graph, &c.data), y_columns = c.data.y_columns - c.is_weighted;
    double loss = 0;
    const gt_tensor *result =
        push_predictions(L, &c, "evaluate", gt_host_device(L), (gt_shape){2, {c.data.rows, width}}, &loss);
    int result_index = lua_gettop(L);
    lua_newtable(L);
    lua_pushnumber(L, loss);
    lua_setfield(L, -2, "loss");
    bool classifies = gt_loss_limits_targets(&c.given_loss);
    bool by_step = c.given_loss.steps > 1 || c.given_loss.ignores; /* lua/gtrain/metrics.lua scores those */
    if (!by_step && (classifies || (y_columns == width && width > 0))) {
        gt_predictions p = {result->dtype,  gt_tensor_data(result), .rows = c.data.rows,
                            .width = width, .y_columns = y_columns, .loss = c.given_loss.kind};
        if (c.is_weighted) {
            lua_getfield(L, 4, "y");
            lua_replace(L, 3);
            lua_getfield(L, 4, "weights");
            lua_replace(L, 5);
            p.weights = gt_tensor_data(gt_check_tensor_as(L, 5, "evaluate", gt_host_device(L), p.dtype));
        }
        p.y = gt_tensor_data(gt_check_tensor_as(L, 3, "evaluate", gt_host_device(L), p.dtype));
        lua_pushnumber(L, classifies ? gt_accuracy(&p) : gt_rmse(&p));
        lua_setfield(L, -2, classifies ? "accuracy" : "rmse");
    }
    lua_pushvalue(L, result_index);
    return 2;
}

static int l_backward(lua_State *L) {
    gt_run_call c;
    luaL_checktype(L, 4, LUA_TTABLE);
    gt_check_call(L, &c, "backward", true);
    uint64_t key = gt_draw_key(L, &c.model->graph);
    double loss = 0;
    GT_CHECK(L, "backward", gt_model_backward(c.model, &c.data, c.loss, key, &loss, &err));
    gt_account_graph(L, c.graph);
    lua_pushnumber(L, loss);
    return 1;
}

static int l_trace(lua_State *L) {
    gt_run_call c;
    gt_check_call(L, &c, "trace", false);
    gt_shape shape = {2, {gt_id_count(&c.model->graph), c.data.rows}};
    void *values = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), c.model->graph.dtype, shape));
    void *gradients =
        c.loss ? gt_tensor_data(gt_push_tensor(L, gt_host_device(L), c.model->graph.dtype, shape)) : NULL;
    uint64_t key = gt_draw_key(L, &c.model->graph);
    GT_CHECK(L, "trace", gt_model_trace(c.model, &c.data, c.loss, key, values, gradients, &err));
    gt_account_graph(L, c.graph);
    return c.loss ? 2 : 1;
}

void gt_open_run(lua_State *L) {
    static const luaL_Reg functions[] = {{"check_data", l_check_data},
                                         {"take_mirrors", l_take_mirrors},
                                         {"predict", l_predict},
                                         {"evaluate", l_evaluate},
                                         {"backward", l_backward},
                                         {"trace", l_trace},

                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

/* The graph userdata. lua/gtrain/graph gives it its methods. */
#include "bind/graph/graph.h"

#include <string.h>

#include "bind/fields.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "graph/count.h"
#include "graph/expand.h"

static const char *const engine_names[] = {"lifted", "scalar", "reference", NULL};
/* By gt_precision, and then that of a graph of doubles. */
static const char *const precision_names[] = {"f32", "tf32", "bf16", "f64", NULL};
enum { F64 = GT_BF16 + 1 };

void gt_forget_handles(lua_State *L, int index) {
    index = lua_absindex(L, index);
    lua_newtable(L);
    lua_createtable(L, 0, 1);
    lua_pushliteral(L, "v");
    lua_setfield(L, -2, "__mode");
    lua_setmetatable(L, -2);
    lua_setiuservalue(L, index, GT_GRAPH_HANDLES);
    gt_lua_graph *graph = lua_touserdata(L, index);
    graph->generation++;
    graph->shared_count = 0;
}

gt_lua_graph *gt_push_graph(lua_State *L) {
    gt_check_room_for_more(L, "new graph");
    gt_lua_graph *graph = memset(lua_newuserdatauv(L, sizeof *graph, GT_GRAPH_LISTS), 0, sizeof *graph);
    luaL_setmetatable(L, GT_GRAPH);
    graph->open = true;
    graph->chosen.device = gt_context_of(L)->devices.chosen;
    lua_newtable(L);
    lua_setiuservalue(L, -2, GT_GRAPH_STATE);
    gt_forget_handles(L, -1);
    return graph;
}

static int l_graph(lua_State *L) {
    gt_push_graph(L);
    return 1;
}

static int l_release(lua_State *L) {
    gt_lua_graph *graph = luaL_checkudata(L, 1, GT_GRAPH);
    graph->open = false;
    if (gt_postpone_finaliser(L))
        return 0;
    gt_model_free(&graph->model);
    gt_account_graph(L, graph);
    return 0;
}

static int l_close(lua_State *L) {
    gt_lua_graph *graph = luaL_testudata(L, 1, GT_GRAPH);
    if (!graph)
        gt_raise(L, "close: expected a graph, got %s", gt_type_name(L, 1));
    graph->open = false;
    return gt_in_finaliser(L) ? 0 : l_release(L);
}

static int l_is_open(lua_State *L) {
    lua_pushboolean(L, ((gt_lua_graph *)luaL_checkudata(L, 1, GT_GRAPH))->open);
    return 1;
}

static int l_check_graph(lua_State *L) {
    gt_check_graph_as_is(L, 1, luaL_checkstring(L, 2));
    lua_getiuservalue(L, 1, GT_GRAPH_STATE);
    return 1;
}

static void apply_settings(lua_State *L, gt_lua_graph *graph, gt_settings chosen, gt_dtype dtype,
                           const char *what) {
    GT_CHECK(L, what,
             gt_model_configure(&graph->model,
                                (gt_settings){.engine = chosen.engine, chosen.precision, chosen.schedule},
                                dtype, &err));
    graph->chosen = chosen;
    gt_account_graph(L, graph);
}

static int l_configure(lua_State *L) {
    const char *what = luaL_checkstring(L, 3);
    gt_lua_graph *graph = gt_check_graph(L, 1, what);
    gt_check_options(L, 2, what, (const char *const[]){"device", "engine", "precision", "schedule", NULL});
    if (lua_isnil(L, 2))
        return 0;
    gt_settings chosen = graph->chosen;
    if (lua_getfield(L, 2, "engine") != LUA_TNIL)
        chosen.engine = (gt_engine)gt_check_choice(L, -1, "engine", engine_names);
    gt_dtype dtype = graph->model.graph.dtype;
    if (lua_getfield(L, 2, "precision") != LUA_TNIL) {
        int precision = gt_check_choice(L, -1, "precision", precision_names);
        dtype = precision == F64 ? GT_FLOAT64 : GT_FLOAT32;
        chosen.precision = precision == F64 ? GT_F32 : (gt_precision)precision;
    }
    if (lua_getfield(L, 2, "schedule") != LUA_TNIL)
        chosen.schedule = (gt_schedule_kind)gt_check_choice(L, -1, "schedule", gt_schedule_names);
    if (lua_getfield(L, 2, "device") != LUA_TNIL)
        chosen.device = gt_check_device(L, -1, what);
    apply_settings(L, gt_check_graph(L, 1, what), chosen, dtype, what);
    return 0;
}

static int l_settings(lua_State *L) {
    const gt_model *model = &gt_open_device_of(L, gt_check_graph_as_is(L, 1, "settings"), "settings")->model;
    const gt_settings *settings = &model->settings;
    lua_pushstring(L, settings->device->name);
    lua_pushstring(L, engine_names[settings->engine]);
    lua_pushstring(L, precision_names[model->graph.dtype == GT_FLOAT64 ? F64 : (int)settings->precision]);
    lua_pushstring(L, gt_schedule_names[settings->schedule]);
    return 4;
}

static int l_dtype(lua_State *L) {
    lua_pushstring(
        L, gt_dtype_names[gt_check_graph_as_is(L, 1, luaL_optstring(L, 2, "settings"))->model.graph.dtype]);
    return 1;
}

static int l_clone(lua_State *L) {
    const gt_lua_graph *graph = gt_check_graph_values(L, 1, "clone");
    gt_lua_graph *copy = gt_push_graph(L);
    GT_CHECK(L, "clone", gt_graph_copy(&graph->model.graph, &copy->model.graph, &err));
    apply_settings(L, copy, graph->chosen, graph->model.graph.dtype, "clone");
    return 1;
}

/* (graph, what): a new graph in which every node is stored. It is not for running. */
static int l_expanded(lua_State *L) {
    const char *what = luaL_checkstring(L, 2);
    gt_lua_graph *copy = gt_push_graph(L);
    GT_CHECK(L, what,
             gt_expand_copy(&gt_check_graph_values(L, 1, what)->model.graph, NULL, &copy->model.graph, &err));
    gt_account_graph(L, copy);
    return 1;
}

/* Gives the first one's id. */
static int l_add_leaves(lua_State *L) {
    const char *what = luaL_checkstring(L, 4);
    gt_graph *g = &gt_check_graph(L, 1, what)->model.graph;
    gt_op op = (gt_op)luaL_checkoption(L, 2, NULL, gt_op_names);
    lua_Integer count = gt_check_integer(L, 3, "the count", 0, LUA_MAXINTEGER);
    luaL_argcheck(L, op == GT_OP_TRAINING || (gt_op_varies(op) && gt_op_arity[op] == 0), 2, "not a leaf");
    if (op == GT_OP_INPUT)
        gt_check_outside_body(L, gt_check_graph(L, 1, what), what);
    gt_error err;
    gt_builder builder = gt_start_building(L, g, what, &err);
    gt_build_reserve(&builder, count, 0);
    for (lua_Integer i = 0; builder.status == GT_OK && i < count; i++)
        gt_add_leaf(&builder, op);
    gt_finish_building(L, &builder, what);
    lua_pushinteger(L, gt_shown_id(g, builder.before.count));
    return 1;
}

static int l_add_value(lua_State *L) {
    const char *what = lua_toboolean(L, 3) ? "param" : "const";
    gt_graph *g = &gt_check_graph(L, 1, what)->model.graph;
    double value = gt_check_number(L, 2, lua_toboolean(L, 3) ? "param: the value" : "const: the value");
    gt_error err;
    gt_builder builder = gt_start_building(L, g, what, &err);
    gt_node node = gt_add_value(&builder, value, lua_toboolean(L, 3) ? GT_TRAINABLE : GT_CONSTANT);
    gt_finish_building(L, &builder, what);
    gt_push_node(L, 1, node);
    return 1;
}

static int l_targets(lua_State *L) {
    gt_graph *g = &gt_check_graph(L, 1, "loss")->model.graph;
    gt_check_outside_body(L, gt_check_graph(L, 1, "loss"), "loss");
    int32_t count = (int32_t)gt_check_integer(L, 2, "the width of y", 0, GT_MAX_NODES);
    gt_check_room_for_handles(L, "loss", count);
    gt_error err;
    gt_builder builder = gt_start_building(L, g, "loss", &err);
    if (count > 0)
        gt_target(&builder, count - 1);
    gt_finish_building(L, &builder, "loss");
    gt_push_nodes(L, 1, g->targets.at, count);
    return 1;
}

static int l_set_outputs(lua_State *L) {
    gt_owner owner = {gt_check_graph(L, 1, "output"), 1};
    gt_check_outside_body(L, owner.graph, "output");
    int32_t count = gt_check_operands(L, 2, &owner, "output");
    if (count == 0)
        gt_raise(L, "output: expected at least one node");
    gt_error err;
    gt_builder builder = gt_start_building(L, &owner.graph->model.graph, "output", &err);
    const gt_node *nodes = gt_to_nodes(L, 2, count, &builder);
    if (builder.status == GT_OK)
        builder.status = gt_graph_set_outputs(builder.graph, nodes, count, &err);
    gt_finish_building(L, &builder, "output");
    return 0;
}

/* (graph [, how many of the last]) */
static int l_inputs(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "inputs")->model.graph;
    int32_t count = lua_isnoneornil(L, 2) ? g->inputs.count
                                          : (int32_t)gt_check_integer(L, 2, "inputs", 1, g->inputs.count);
    gt_push_nodes(L, 1, count > 0 ? g->inputs.at + g->inputs.count - count : NULL, count);
    return 1;
}

static int l_outputs(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "outputs")->model.graph;
    gt_push_nodes(L, 1, g->outputs.at, g->outputs.count);
    return 1;
}

static int l_params(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "params")->model.graph;
    int32_t trainable = 0;
    for (gt_node node = 0; node < g->count; node++)
        trainable += gt_is_trainable(g, node);
    gt_node *nodes = gt_push_scratch(L, (size_t)trainable, sizeof *nodes);
    for (gt_node node = 0, count = 0; node < g->count && count < trainable; node++)
        if (gt_is_trainable(g, node))
            nodes[count++] = node;
    gt_push_nodes(L, 1, nodes, trainable);
    return 1;
}

static int l_node(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "node")->model.graph;
    gt_id id = gt_check_integer(L, 2, "node: the id", 1, gt_id_count(g));
    gt_scalar scalar = gt_scalar_of(g, id - 1);
    gt_node node = gt_resolve(g, scalar.node);
    if (node == GT_NO_NODE || gt_op_of(g, node) == GT_OP_ARGUMENT || gt_op_of(g, node) == GT_OP_RESULT)
        gt_raise(L, "node: node %lld has been removed", (long long)id);
    gt_push_id(L, 1, node == scalar.node ? id - 1 : gt_id_of(g, node));
    return 1;
}

static int l_stats(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "stats")->model.graph;
    gt_counts counts;
    GT_CHECK(L, "stats", gt_graph_count(g, &counts, &err));
    lua_newtable(L);
    gt_set_integer(L, "nodes", counts.nodes);
    gt_set_integer(L, "edges", counts.edges);
    gt_set_integer(L, "params", counts.params);
    gt_set_integer(L, "inputs", counts.inputs);
    gt_set_integer(L, "outputs", g->outputs.count);
    return 1;
}

/* What takes no time to find out. */
static int l_sizes(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "sizes")->model.graph;
    lua_newtable(L);
    gt_set_integer(L, "nodes", gt_id_count(g));
    gt_set_integer(L, "inputs", g->inputs.count);
    gt_set_integer(L, "outputs", g->outputs.count);
    gt_set_integer(L, "bytes", (int64_t)gt_graph_bytes(g));
    return 1;
}

static int l_count_nodes(lua_State *L) {
    lua_pushinteger(L, gt_id_count(&gt_check_graph(L, 1, "sizes")->model.graph));
    return 1;
}

static int l_revision(lua_State *L) {
    lua_pushinteger(L, gt_check_graph_as_is(L, 1, luaL_checkstring(L, 2))->model.graph.revision);
    return 1;
}

static int l_slot_values(lua_State *L) {
    const gt_graph *g = &gt_check_graph_values(L, 1, "fit")->model.graph;
    const gt_tensor *values = gt_push_tensor(L, gt_host_device(L), g->dtype, (gt_shape){1, {g->slot_count}});
    GT_CHECK(L, "fit", gt_tensor_write(values, 0, g->values, values->shape.size[0], &err));
    return 1;
}

static int l_set_slot_values(lua_State *L) {
    const gt_tensor *values =
        gt_check_tensor_as(L, 2, "fit", NULL, gt_check_graph(L, 1, "fit")->model.graph.dtype);
    gt_model *model = &gt_check_graph_values(L, 1, "fit")->model;
    int64_t count = GT_MIN(gt_shape_count(&values->shape), model->graph.slot_count);
    GT_CHECK(L, "fit", gt_tensor_read(values, 0, model->graph.values, count, &err));
    gt_model_touch(model);
    return 0;
}

void gt_open_graph(lua_State *L) {
    static const luaL_Reg functions[] = {{"graph", l_graph},
                                         {"close", l_close},
                                         {"is_open", l_is_open},
                                         {"check_graph", l_check_graph},
                                         {"configure", l_configure},
                                         {"settings", l_settings},
                                         {"dtype", l_dtype},
                                         {"clone", l_clone},
                                         {"expanded", l_expanded},
                                         {"add_leaves", l_add_leaves},
                                         {"add_value", l_add_value},
                                         {"targets", l_targets},
                                         {"set_outputs", l_set_outputs},
                                         {"inputs", l_inputs},
                                         {"outputs", l_outputs},
                                         {"params", l_params},
                                         {"node", l_node},
                                         {"stats", l_stats},
                                         {"sizes", l_sizes},
                                         {"count_nodes", l_count_nodes},
                                         {"revision", l_revision},
                                         {"slot_values", l_slot_values},
                                         {"set_slot_values", l_set_slot_values},
                                         {NULL, NULL}};
    static const luaL_Reg operators[] = {{"__gc", l_release}, {"__close", l_close}, {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, GT_GRAPH);
    luaL_setfuncs(L, operators, 0);
    lua_setfield(L, -2, "graph_metatable");
    lua_newtable(L);
    for (int op = 0; op < GT_OP_COUNT; op++)
        gt_set_integer(L, gt_op_names[op], op);
    lua_setfield(L, -2, "ops");
    gt_set_integer(L, "shortest_dot", GT_SHORTEST_DOT);
}

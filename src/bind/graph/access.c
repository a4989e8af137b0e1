/* Takes a graph as an argument, in the state that a call needs. */
#include "bind/graph/graph.h"
#include "compile/repeats/choose.h"
#include "graph/expand.h"
#include "graph/unroll.h"
#include "runtime/growth/follow.h"

gt_lua_graph *gt_check_graph_as_is(lua_State *L, int index, const char *what) {
    gt_lua_graph *graph = luaL_testudata(L, index, GT_GRAPH);
    if (!graph)
        gt_raise(L, "%s: expected a graph, got %s (methods are called with a colon)", what,
                 gt_type_name(L, index));
    if (!graph->open)
        gt_raise(L, "%s: the graph is closed", what);
    return graph;
}

void gt_update_edges(lua_State *L, gt_lua_graph *graph, const char *what) {
    if (graph->model.ahead)
        GT_CHECK(L, what, gt_follow_device(&graph->model, &err));
}

gt_lua_graph *gt_check_graph(lua_State *L, int index, const char *what) {
    gt_lua_graph *graph = gt_check_graph_as_is(L, index, what);
    gt_update_edges(L, graph, what);
    return graph;
}

static void refuse_in_finaliser(lua_State *L, const char *what) {
    if (gt_in_finaliser(L))
        gt_raise(L, "%s: a finaliser (__gc) may not build or edit a graph", what);
}

gt_lua_graph *gt_check_editable(lua_State *L, int index, const char *what) {
    refuse_in_finaliser(L, what);
    return gt_check_graph(L, index, what);
}

void gt_check_outside_body(lua_State *L, const gt_lua_graph *graph, const char *what) {
    if (graph->open_bodies > 0)
        gt_raise(L, "%s: the function of a gt.map or gt.scan may only add nodes; do this before or after it",
                 what);
}

/* How a graph is stored decides how it is compiled. A resumed run compiles it anew, so older programs would
 * give other bits. Ranks add their gradients in their programs' order, so they must compare graphs again. */
static void outdate_programs(gt_model *model) {
    model->cache_revision = -1;
    model->shared.is_known = false;
}

void gt_follow_repeats(gt_lua_graph *graph, bool were_large) {
    if (gt_has_large_repeats(&graph->model.graph) != were_large)
        outdate_programs(&graph->model);
}

/* Those of a loss that is still being built are in none. The graph has no repeats. */
static bool has_compiled_dots(const gt_model *model) {
    for (const gt_compiled *c = model->cache; c; c = c->next)
        if (model->graph.runs.count > 0 && model->graph.runs.at[0].id < c->id_count)
            return true;
    return false;
}

void gt_unroll_graph(lua_State *L, gt_lua_graph *graph, const char *what) {
    if (graph->model.graph.repeats.count == 0)
        return;
    refuse_in_finaliser(L, what);
    bool were_large = gt_has_large_repeats(&graph->model.graph);
    GT_CHECK(L, what, gt_unroll(&graph->model.graph, &err));
    gt_follow_repeats(graph, were_large);
    graph->numbering++;
    gt_account_graph(L, graph);
}

void gt_expand_graph(lua_State *L, gt_lua_graph *graph, gt_id first, const char *what) {
    if (gt_has_repeats_from(&graph->model.graph, gt_nodes_before(&graph->model.graph, first))) {
        GT_CHECK(L, what, gt_check_expandable(&graph->model.graph, first, &err));
        gt_unroll_graph(L, graph, what);
    }
    gt_node node = gt_nodes_before(&graph->model.graph, first);
    if (!gt_has_dots_from(&graph->model.graph, node))
        return;
    refuse_in_finaliser(L, what);
    if (first == 0 && has_compiled_dots(&graph->model))
        outdate_programs(&graph->model);
    GT_CHECK(L, what, gt_expand(&graph->model.graph, node, &err));
    graph->numbering++;
    gt_account_graph(L, graph);
}

gt_lua_graph *gt_check_rewirable(lua_State *L, const char *what) {
    gt_lua_graph *graph = gt_check_editable(L, 1, what);
    gt_check_outside_body(L, graph, what);
    gt_expand_graph(L, graph, 0, what);
    return graph;
}

gt_lua_graph *gt_check_graph_values(lua_State *L, int index, const char *what) {
    gt_lua_graph *graph = gt_check_graph(L, index, what);
    GT_CHECK(L, what, gt_model_pull(&graph->model, &err));
    return graph;
}

gt_lua_graph *gt_open_device_of(lua_State *L, gt_lua_graph *graph, const char *what) {
    if (graph->model.settings.device)
        return graph;
    if (!graph->chosen.device && graph->chosen.engine != GT_REFERENCE)
        GT_CHECK(L, what, gt_registry_default(&gt_context_of(L)->devices, &graph->chosen.device, &err));
    graph->model.settings.device =
        graph->chosen.engine == GT_REFERENCE ? gt_host_device(L) : graph->chosen.device;
    return graph;
}

gt_lua_graph *gt_check_graph_device(lua_State *L, int index, const char *what) {
    return gt_open_device_of(L, gt_check_graph(L, index, what), what);
}

gt_lua_graph *gt_check_runnable(lua_State *L, int index, const char *what) {
    gt_check_outside_body(L, gt_check_graph(L, index, what), what);
    return gt_check_graph_device(L, index, what);
}

void gt_account_graph(lua_State *L, gt_lua_graph *graph) {
    int64_t change = (int64_t)gt_model_bytes(&graph->model) - graph->accounted;
    graph->accounted += change;
    gt_account(L, change);
}

gt_builder gt_start_building(lua_State *L, gt_graph *g, const char *what, gt_error *err) {
    refuse_in_finaliser(L, what);
    return gt_build(g, err);
}

void gt_finish_building(lua_State *L, gt_builder *builder, const char *what) {
    if (gt_build_finish(builder) != GT_OK)
        gt_raise(L, "%s: %s", what, builder->err->text);
    if (builder->graph->capacity != builder->before.capacity)
        gt_account_graph(L, (gt_lua_graph *)builder->graph); /* the graph is its first member */
}

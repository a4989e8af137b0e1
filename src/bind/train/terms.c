/* Views, and the data of weighted rows and of several terms, for lua/gtrain/view.lua and terms.lua. */
#include <math.h>
#include <string.h>

#include "base/random.h"
#include "bind/fields.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "bind/train/run.h"

#define GT_ENDS "gtrain.ends"

/* A view's inputs, then its outputs. */
typedef struct {
    const gt_lua_graph *graph;
    int64_t revision;
    int32_t input_count, output_count;
    uint64_t hash;
    int64_t numbering; /* of the graph, when `nodes` were found from the ids */
    gt_node *nodes;    /* after the ids */
    gt_id ids[];
} packed_ends;

static void check_inputs(lua_State *L, const gt_graph *g, const gt_node *nodes, int32_t count,
                         const char *what) {
    bool *seen = gt_push_scratch(L, (size_t)g->count, sizeof *seen);
    for (int32_t i = 0; i < count; i++) {
        if (seen[nodes[i]])
            gt_raise(L, "%s: node %lld is among the view's inputs twice", what, gt_shown_id(g, nodes[i]));
        seen[nodes[i]] = true;
    }
}

/* (graph, inputs, outputs, what). The result holds until the wiring changes. */
static int l_ends(lua_State *L) {
    const char *what = luaL_checkstring(L, 4);
    gt_lua_graph *graph = gt_check_graph(L, 1, what);
    const gt_graph *g = &graph->model.graph;
    int32_t input_count, output_count;
    gt_expand_for_list(L, 3, graph, what);
    const gt_node *inputs = gt_check_nodes(L, 2, graph, what, &input_count),
                  *outputs = gt_check_nodes(L, 3, graph, what, &output_count);
    check_inputs(L, g, inputs, input_count, what);
    size_t count = (size_t)input_count + (size_t)output_count;
    packed_ends *made = lua_newuserdatauv(L, sizeof *made + count * (sizeof(gt_id) + sizeof(gt_node)), 0);
    *made =
        (packed_ends){graph,        gt_wiring_revision(g),         input_count,
                      output_count, .numbering = graph->numbering, .nodes = (gt_node *)(made->ids + count)};
    for (int32_t i = 0; i < input_count + output_count; i++) {
        made->nodes[i] = i < input_count ? inputs[i] : outputs[i - input_count];
        made->ids[i] = gt_value_id(g, made->nodes[i]);
        graph->model.held_ids = GT_MAX(graph->model.held_ids, gt_id_of(g, made->nodes[i]) + 1);
    }
    made->hash = gt_hash_bytes((uint64_t)input_count, made->ids, count * sizeof(gt_id)) | 1;
    luaL_setmetatable(L, GT_ENDS);
    return 1;
}

static gt_ends check_view(lua_State *L, int index, const gt_lua_graph *graph, const char *what) {
    if (lua_isnil(L, index))
        return gt_own_ends(&graph->model.graph);
    packed_ends *e = luaL_checkudata(L, index, GT_ENDS);
    if (e->graph != graph || e->revision != gt_wiring_revision(&graph->model.graph))
        gt_raise(L, "%s: the graph was edited while its view was in use", what);
    for (int32_t i = 0; e->numbering != graph->numbering && i < e->input_count + e->output_count; i++)
        e->nodes[i] = gt_scalar_of(&graph->model.graph, e->ids[i]).node;
    e->numbering = graph->numbering;
    return (gt_ends){e->nodes, e->nodes + e->input_count, e->input_count, e->output_count, e->hash};
}

gt_term *gt_check_terms(lua_State *L, int index, gt_lua_graph *graph, int32_t *term_count, const char *what) {
    if (!lua_istable(L, index) || lua_getfield(L, index, "terms") != LUA_TTABLE)
        return NULL;
    int list = lua_gettop(L);
    int32_t count = (int32_t)lua_rawlen(L, list);
    gt_term *terms = gt_push_scratch(L, (size_t)count, sizeof *terms);
    gt_loss *losses = gt_push_scratch(L, (size_t)count, sizeof *losses);
    for (int32_t i = 0, top = lua_gettop(L); i < count; i++, lua_settop(L, top)) {
        lua_rawgeti(L, list, i + 1);
        lua_getfield(L, top + 1, "ends");
        terms[i] = (gt_term){.view = check_view(L, top + 2, graph, what),
                             .y_columns = (int32_t)gt_number_field(L, top + 1, "y_columns", 0),
                             .is_weighted = gt_flag_field(L, top + 1, "is_weighted"),
                             .has_zero_weights = gt_flag_field(L, top + 1, "has_zero_weights"),
                             .rows = (int32_t)gt_number_field(L, top + 1, "rows", INT32_MAX)};
        if (lua_getfield(L, top + 1, "loss") == LUA_TNIL)
            continue;
        losses[i] =
            gt_check_loss(L, top + 3, graph, what); /* its tensors are on the host, and so stay alive */
        terms[i].loss = &losses[i];
    }
    *term_count = count;
    return terms;
}

typedef struct {
    const gt_graph *graph, *original;
    gt_term term;
    gt_composition composition;
} cutting;

static gt_status compose_one(gt_arena *arena, void *context, gt_error *err) {
    cutting *job = context;
    return gt_compose(arena, job->graph, gt_unrolled_terms(arena, job->graph, job->original, &job->term, 1),
                      1, false, &job->composition, err);
}

static gt_status cut(gt_model *model, const gt_graph *original, gt_ends view, gt_error *err) {
    cutting job = {&model->graph, original, .term = {.view = view}};
    gt_status status = gt_with_arena(compose_one, &job, err);
    if (status == GT_OK)
        gt_model_adopt(model, &job.composition.graph, true);
    gt_graph_free(&job.composition.graph);
    return status;
}

/* (graph, ends, a new clone of it, what): gives the clone those ends as its own. */
static int l_cut(lua_State *L) {
    const char *what = luaL_checkstring(L, 4);
    gt_lua_graph *graph = gt_check_graph(L, 1, what), *clone = gt_check_editable(L, 3, what);
    gt_unroll_graph(L, clone, what);
    gt_ends view = check_view(L, 2, graph, what);
    GT_CHECK(L, what, cut(&clone->model, &graph->model.graph, view, &err));
    return 0;
}

/* (weights or nil, own rows, rows, factor, what, dtype): a weight for each of `rows` rows in which the own
 * ones repeat. Their mean is the factor, and each own row has its share of that, however often it repeats. */
static int l_row_weights(lua_State *L) {
    const char *what = luaL_checkstring(L, 5);
    int64_t own = gt_check_integer(L, 2, "rows", 1, INT32_MAX),
            rows = gt_check_integer(L, 3, "rows", own, INT32_MAX);
    double factor = luaL_checknumber(L, 4), total = 0;
    gt_dtype dtype = gt_check_real_dtype(L, 6);
    const gt_tensor *given =
        lua_isnil(L, 1) ? NULL : gt_check_tensor_as(L, 1, what, gt_host_device(L), dtype);
    if (given && (gt_shape_count(&given->shape) != own || given->shape.size[0] != own))
        gt_raise(L, "%s: weights must be one number for each of the %lld rows, but its shape is %s", what,
                 (long long)own, gt_name_shape(&given->shape).text);
    for (int64_t row = 0; row < own; row++) {
        double weight = given ? gt_tensor_at(given, row) : 1;
        if (!(weight >= 0 && isfinite(weight)))
            gt_raise(L, "%s: row %lld has the weight %g; weights are finite and at least 0", what,
                     (long long)row + 1, weight);
        total += weight;
    }
    if (total == 0)
        gt_raise(L, "%s: the weights are all 0", what);
    void *out = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), dtype, (gt_shape){1, {rows}}));
    for (int64_t row = 0; row < rows; row++) {
        int64_t repeats = rows / own + (row % own < rows % own);
        double weight = given ? gt_tensor_at(given, row % own) : 1;
        gt_set_element(dtype, out, row, factor * weight / total * (double)rows / (double)repeats);
    }
    return 1;
}

/* ({ tensor, its rows, ... }, rows, what, dtype): their columns side by side, on the host. Shorter ones
 * repeat. */
static int l_join_columns(lua_State *L) {
    const char *what = luaL_checkstring(L, 3);
    luaL_checktype(L, 1, LUA_TTABLE);
    int64_t rows = gt_check_integer(L, 2, "rows", 1, INT32_MAX), columns = 0;
    lua_Integer length = (lua_Integer)lua_rawlen(L, 1);
    gt_dtype dtype = gt_check_real_dtype(L, 4);
    void *out = NULL;
    for (int fills = 0; fills < 2; fills++) {
        if (fills)
            out = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), dtype, (gt_shape){2, {rows, columns}}));
        for (lua_Integer i = 1, first = 0, top = lua_gettop(L); i < length; i += 2, lua_settop(L, (int)top)) {
            lua_rawgeti(L, 1, i + 1);
            int64_t own = gt_check_integer(L, -1, "rows", 1, rows);
            lua_rawgeti(L, 1, i);
            const gt_tensor *part = fills ? gt_check_tensor_as(L, -1, what, gt_host_device(L), dtype)
                                          : gt_check_tensor_or_table(L, -1, what, dtype);
            int64_t width = gt_shape_count(&part->shape) / own;
            for (int64_t row = 0; fills && width > 0 && row < rows; row++)
                memcpy(gt_element_address(dtype, out, row * columns + first),
                       gt_element_address(dtype, gt_tensor_data(part), row % own * width),
                       gt_bytes_of(dtype, width));
            first += width;
            columns = GT_MAX(columns, first);
        }
    }
    return 1;
}

void gt_open_terms(lua_State *L) {
    static const luaL_Reg functions[] = {{"ends", l_ends},
                                         {"cut", l_cut},
                                         {"row_weights", l_row_weights},
                                         {"join_columns", l_join_columns},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, GT_ENDS);
    lua_pop(L, 1);
}

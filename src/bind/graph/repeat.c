/* Bodies: what lua/gtrain/repeat.lua builds gt.map and gt.scan from. It sees to it that they are closed, the
 * innermost first. */
#include "bind/graph/handle.h"
#include "bind/module.h"
#include "compile/repeats/choose.h"
#include "graph/block.h"
#include "graph/body.h"

#define GT_BODY "gtrain.body"

/* The graph may be expanded while it is open, so it knows nodes by their ids. Its user value holds
 * `arguments`. */
typedef struct {
    gt_builder since; /* takes the body back, with the constants that were made for its arguments */
    gt_body body;
    gt_id since_id, first_id;
    int32_t count;
    const gt_id *arguments; /* the first state, then the items */
    double fewest_stored;   /* nodes of all instances, from which on they are a repeat; negative for never */
    bool is_open;
} lua_body;

/* A body that is not open yet, so that it can get an owner first. */
static int l_new_body(lua_State *L) {
    *(lua_body *)lua_newuserdatauv(L, sizeof(lua_body), 1) = (lua_body){0};
    luaL_setmetatable(L, GT_BODY);
    return 1;
}

/* (graph, body, what, count, state, items, fewest_stored): gives the placeholders. */
static int l_open_body(lua_State *L) {
    const char *what = luaL_checkstring(L, 3);
    gt_owner owner = {gt_check_editable(L, 1, what), 1};
    lua_body *self = luaL_checkudata(L, 2, GT_BODY);
    int32_t count = (int32_t)gt_check_integer(L, 4, what, 1, GT_MAX_NODES);
    int32_t state_size = gt_check_operands(L, 5, &owner, what), total = gt_check_operands(L, 6, &owner, what);
    int32_t size = state_size + total / count;
    gt_node *placeholders = gt_push_scratch(L, (size_t)size, sizeof *placeholders);
    gt_id *arguments = gt_push_scratch(L, (size_t)state_size + (size_t)total, sizeof *arguments);
    lua_setiuservalue(L, 2, 1);
    gt_error err;
    gt_graph *g = &owner.graph->model.graph;
    gt_builder builder = gt_start_building(L, g, what, &err);
    *self = (lua_body){{.graph = g, .before = builder.before},
                       .since_id = gt_id_count(g),
                       .count = count,
                       .arguments = arguments,
                       .fewest_stored = luaL_checknumber(L, 7)};
    self->is_open = true;
    owner.graph->open_bodies++;

    gt_to_ids(L, 5, state_size, &builder, arguments);
    gt_to_ids(L, 6, total, &builder, arguments + state_size);
    for (int64_t i = 0; builder.status == GT_OK && self->fewest_stored < 0 && i < (int64_t)state_size + total;
         i++)
        gt_add_named_node(&builder, gt_name_of_id(g, arguments[i]));
    self->first_id = gt_id_count(g);
    self->body = gt_open_body(&builder, state_size, total / count);
    gt_finish_building(L, &builder, what);
    for (int32_t i = 0; i < size; i++)
        placeholders[i] = self->body.first + i;
    gt_push_nodes(L, 1, placeholders, size);
    return 1;
}

/* For each block of a call from `first` on, by its number: its place among those. Gives their count. */
static int32_t push_call_places(lua_State *L, const gt_graph *g, int32_t first) {
    int32_t count = 0;
    lua_newtable(L);
    for (int32_t number = first; number < g->block_count; number++)
        if (gt_block_is_of_call(&g->blocks[number])) {
            lua_pushinteger(L, ++count);
            lua_rawseti(L, -2, number + 1);
        }
    return count;
}

static int64_t count_arguments(const lua_body *self) {
    return self->body.state_size + (int64_t)self->count * self->body.item_size;
}

/* Of the first state, the results at 4 and the items, in scratch memory that is pushed. */
static gt_value_name *name_values(lua_State *L, gt_graph *g, const lua_body *self, int32_t results,
                                  const char *what) {
    const int64_t state_size = self->body.state_size, count = count_arguments(self) + results;
    gt_value_name *names = gt_push_scratch(L, (size_t)count, sizeof *names);
    gt_error err;
    gt_builder builder = gt_start_building(L, g, what, &err);
    gt_to_ids(L, 4, results, &builder, names + state_size);
    gt_id_cursor cursor = {0};
    for (int64_t i = 0; builder.status == GT_OK && i < count; i++) {
        bool is_result = i >= state_size && i < state_size + results;
        gt_id id = is_result ? names[i] : self->arguments[i < state_size ? i : i - results];
        names[i] = gt_name_of_next_id(g, id, &cursor);
        if (is_result && self->fewest_stored < 0)
            gt_add_named_node(&builder, names[i]);
    }
    gt_finish_building(L, &builder, what);
    return names;
}

/* What reads or holds a repeat is one too, however small, since inlining would need nodes for its results. */
static bool is_stored(const gt_graph *g, const lua_body *self, const gt_value_name *names, int32_t results) {
    if (self->fewest_stored < 0 || g->derivatives.count > self->body.first_derivative)
        return false;
    for (int64_t i = 0; i < count_arguments(self) + results; i++)
        if (gt_named_repeat(names[i]) != GT_NO_REPEAT)
            return true;
    return gt_has_repeats_from(g, self->body.first) ||
           gt_count_inlined(g, &self->body, self->count) >= self->fewest_stored;
}

static void push_stored(lua_State *L, gt_graph *g, const lua_body *self, const gt_repeat *shape,
                        const char *what) {
    gt_error err;
    if (gt_store_body(g, &self->body, shape, &err) != GT_OK)
        gt_raise(L, "%s: %s", what, err.text);
    gt_id_list *last_state = gt_push_id_list(L, 1, self->body.state_size),
               *outputs = gt_push_id_list(L, 1, shape->count * shape->output_size);
    gt_list_result_ids(g, g->repeats.count - 1, last_state->ids, outputs->ids);
    for (int i = 0; i < 2; i++) {
        lua_insert(L, -2);
        gt_finish_list(L, GT_FEWEST_LAZY_ITEMS);
    }
}

static void push_inlined(lua_State *L, gt_graph *g, const lua_body *self, const gt_repeat *shape,
                         const char *what) {
    const int32_t state_size = self->body.state_size, results = state_size + shape->output_size;
    gt_node *nodes = gt_push_scratch(L, (size_t)(count_arguments(self) + results), sizeof *nodes);
    for (int64_t i = 0; i < count_arguments(self) + results; i++)
        nodes[i] = gt_find_named_node(g, shape->names[i]);
    gt_instances instances = {self->count, nodes, nodes + state_size + results, nodes + state_size,
                              .output_size = shape->output_size};
    instances.last_state = gt_push_scratch(L, (size_t)state_size, sizeof(gt_node));
    instances.outputs = gt_push_scratch(L, (size_t)self->count * (size_t)shape->output_size, sizeof(gt_node));
    gt_error err;
    if (gt_inline_body(g, &self->body, &instances, &err) != GT_OK)
        gt_raise(L, "%s: %s", what, err.text);
    gt_push_nodes(L, 1, instances.last_state, state_size);
    gt_push_nodes(L, 1, instances.outputs, self->count * shape->output_size);
}

/* (graph, body, what, results): gives the last state, the outputs, and where the calls' blocks went: the
 * places of the body's, their count, and the number that the copies come after. */
static int l_repeat_body(lua_State *L) {
    const char *what = luaL_checkstring(L, 3);
    gt_owner owner = {gt_check_editable(L, 1, what), 1};
    gt_graph *g = &owner.graph->model.graph;
    lua_body *self = luaL_checkudata(L, 2, GT_BODY);
    int32_t results = gt_check_operands(L, 4, &owner, what);
    luaL_argcheck(L, self->is_open && results >= self->body.state_size, 2, "not a body for these results");
    if (g->derivatives.count > self->body.first_derivative)
        gt_expand_graph(L, owner.graph, 0, what);
    self->body.first = gt_nodes_before(g, self->first_id);
    gt_repeat shape = {.count = self->count, .output_size = results - self->body.state_size};
    int64_t output_count = (int64_t)shape.count * shape.output_size;
    if (output_count > GT_MAX_NODES)
        gt_raise(L, "%s: the result would have %lld items; the limit is %d", what, (long long)output_count,
                 GT_MAX_NODES);
    gt_check_room(L, what, "the list of the results", (double)output_count * sizeof(gt_id));
    int32_t call_count = push_call_places(L, g, self->body.first_block), block_count = g->block_count;
    int places = lua_gettop(L);

    shape.names = name_values(L, g, self, results, what);
    gt_end_body_handles(L, 1, self->first_id, false);
    bool were_large = gt_has_large_repeats(g);
    (is_stored(g, self, shape.names, results) ? push_stored : push_inlined)(L, g, self, &shape, what);
    gt_follow_repeats(owner.graph, were_large);
    gt_account_graph(L, owner.graph);
    lua_pushvalue(L, places);
    lua_pushinteger(L, call_count);
    lua_pushinteger(L, block_count);
    return 5;
}

/* (graph, body, keep) */
static int l_close_body(lua_State *L) {
    gt_lua_graph *graph = luaL_checkudata(L, 1, GT_GRAPH);
    lua_body *self = luaL_checkudata(L, 2, GT_BODY);
    if (!self->is_open)
        return 0;
    self->is_open = false;
    graph->open_bodies--;
    if (graph->open && !lua_toboolean(L, 3)) {
        gt_end_body_handles(L, 1, self->since_id, true);
        self->since.before.count = gt_nodes_before(self->since.graph, self->since_id);
        gt_build_undo(&self->since);
    }
    return 0;
}

void gt_open_repeat(lua_State *L) {
    static const luaL_Reg functions[] = {{"new_body", l_new_body},
                                         {"open_body", l_open_body},
                                         {"repeat_body", l_repeat_body},
                                         {"close_body", l_close_body},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
    luaL_newmetatable(L, GT_BODY);
    lua_pop(L, 1);
}

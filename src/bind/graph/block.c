/* Blocks, and the lowering of products over them: what lua/gtrain builds layers from.
 * Lua sees block numbers and positions from 1. */
#include "bind/graph/handle.h"
#include "bind/module.h"
#include "bind/tensor/tensor.h"
#include "layer/dense.h"
#include "layer/pattern.h"

int32_t gt_check_block(lua_State *L, int index, const gt_graph *g) {
    return (int32_t)gt_check_integer(L, index, "the block", 1, g->block_count) - 1;
}

int32_t *gt_check_blocks(lua_State *L, int index, const gt_graph *g, int32_t *count) {
    index = lua_absindex(L, index);
    luaL_checktype(L, index, LUA_TTABLE);
    *count = (int32_t)lua_rawlen(L, index);
    int32_t *blocks = gt_push_scratch(L, (size_t)*count, sizeof *blocks);
    for (int32_t i = 0; i < *count; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, index, i + 1);
        blocks[i] = gt_check_block(L, -1, g);
    }
    return blocks;
}

static int push_last_block(lua_State *L, gt_lua_graph *graph) {
    gt_account_graph(L, graph);
    lua_pushinteger(L, graph->model.graph.block_count);
    return 1;
}

/* (graph, what, nodes, slots [, handles]): refuses a layer that cannot fit before its values are drawn. */
static int l_reserve(lua_State *L) {
    const char *what = luaL_checkstring(L, 2);
    gt_graph *g = &gt_check_editable(L, 1, what)->model.graph;
    double nodes = GT_MIN(luaL_checknumber(L, 3), 9e18), slots = GT_MIN(luaL_checknumber(L, 4), nodes);
    GT_CHECK(L, what, gt_graph_reserve(g, (int64_t)nodes, (int64_t)slots, &err));
    gt_check_room_for_handles(L, what, luaL_optnumber(L, 5, 0));
    return 0;
}

/* (graph, what, size, values [, pattern, width]): a pattern lists the entries as ascending (i, j). */
static int l_add_parameters(lua_State *L) {
    const char *what = luaL_checkstring(L, 2);
    int64_t size = luaL_checkinteger(L, 3), *positions = NULL;
    const gt_tensor *values =
        gt_check_tensor_as(L, 4, what, gt_host_device(L), gt_check_graph(L, 1, what)->model.graph.dtype);
    int64_t count = gt_shape_count(&values->shape);
    if (!lua_isnoneornil(L, 5)) {
        int64_t width = luaL_checkinteger(L, 6);
        const gt_tensor *pattern = gt_check_tensor_as(L, 5, what, gt_host_device(L), GT_INT32);
        luaL_argcheck(L, gt_shape_count(&pattern->shape) == 2 * count, 5, "one pair a value");
        const int32_t *pairs = gt_tensor_data(pattern);
        positions = gt_push_scratch(L, (size_t)count, sizeof *positions);
        for (int64_t i = 0; i < count; i++) {
            positions[i] = (pairs[2 * i] - (int64_t)1) * width + pairs[2 * i + 1] - 1;
            luaL_argcheck(L, positions[i] < size && positions[i] > (i ? positions[i - 1] : -1), 5,
                          "out of order");
        }
    }
    luaL_argcheck(L, count <= size, 4, "too many values");
    gt_lua_graph *graph = gt_check_editable(L, 1, what);
    GT_CHECK(L, what,
             gt_add_parameters(&graph->model.graph, size, values->dtype, gt_tensor_data(values), positions,
                               count, &err));
    return push_last_block(L, graph);
}

/* (to, from, block): new parameters with the values of those that remain in another graph's block. */
static int l_copy_parameters(lua_State *L) {
    gt_lua_graph *to = gt_check_editable(L, 1, "layer");
    const gt_graph *from = &gt_check_graph_values(L, 2, "layer")->model.graph;
    const gt_block *block = &from->blocks[gt_check_block(L, 3, from)];
    double *values = gt_push_scratch(L, (size_t)block->count, sizeof *values);
    int64_t *positions = gt_push_scratch(L, (size_t)block->count, sizeof *positions), count = 0;
    for (int32_t entry = 0; entry < block->count; entry++) {
        gt_node node = gt_block_node(from, block, entry);
        if (node != GT_NO_NODE && gt_op_of(from, node) == GT_OP_CONST) {
            positions[count] = gt_block_position(block, entry);
            values[count++] = gt_const_value(from, node);
        }
    }
    GT_CHECK(L, "layer",
             gt_add_parameters(&to->model.graph, block->size, GT_FLOAT64, values, positions, count, &err));
    return push_last_block(L, to);
}

static gt_node *check_nodes_or_gaps(lua_State *L, gt_lua_graph *graph, int32_t *count) {
    luaL_checktype(L, 3, LUA_TTABLE);
    gt_fill_list(L, 3);
    *count = (int32_t)GT_MIN(lua_rawlen(L, 3), (lua_Unsigned)INT32_MAX);
    gt_node *nodes = gt_push_scratch(L, (size_t)*count, sizeof *nodes);
    gt_expand_for_list(L, 3, graph, "layer");
    for (int32_t i = 0; i < *count; i++, lua_pop(L, 1))
        nodes[i] =
            lua_rawgeti(L, 3, i + 1) == LUA_TBOOLEAN ? GT_NO_NODE : gt_check_node(L, -1, graph, "layer");
    return nodes;
}

/* (graph, kind, nodes [, whether false stands for an absent one]) */
static int l_add_block(lua_State *L) {
    static const char *const kinds[] = {"units", "sources", "names", NULL};
    gt_lua_graph *graph = gt_check_editable(L, 1, "layer");
    gt_block block = {.kind = (gt_block_kind)(GT_BLOCK_UNITS + luaL_checkoption(L, 2, NULL, kinds))};
    block.nodes = lua_toboolean(L, 4) ? check_nodes_or_gaps(L, graph, &block.count)
                                      : gt_check_nodes(L, 3, graph, "layer", &block.count);
    block.size = block.count;
    GT_CHECK(L, "layer", gt_block_add(&graph->model.graph, &block, &err));
    lua_pushinteger(L, graph->model.graph.block_count);
    return 1;
}

/* (graph, block, position) */
static int l_block_node(lua_State *L) {
    gt_lua_graph *graph = gt_check_graph(L, 1, "node");
    const gt_graph *g = &graph->model.graph;
    int32_t number = gt_check_block(L, 2, g);
    int64_t position = luaL_checkinteger(L, 3) - 1;
    gt_node node = gt_block_find(g, &g->blocks[number], position);
    bool is_in_repeat = node == GT_NO_NODE
                            ? gt_block_is_of_call(&g->blocks[number]) && g->blocks[number].count == 0
                            : gt_op_of(g, node) == GT_OP_ARGUMENT;
    if (is_in_repeat) {
        gt_unroll_graph(L, graph, "node");
        node = gt_block_find(g, &g->blocks[number], position);
    }
    if (node == GT_NO_NODE)
        lua_pushnil(L);
    else
        gt_push_node(L, 1, node);
    return 1;
}

/* (graph, block, first position, count [, stride]): those of a large block of parameters as a lazy list, if
 * it has them all. */
static int l_block_list(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "param")->model.graph;
    const gt_block block = g->blocks[gt_check_block(L, 2, g)];
    int32_t count = (int32_t)gt_check_integer(L, 4, "the count", 1, GT_MAX_NODES);
    int64_t stride = lua_isnoneornil(L, 5) ? 1 : gt_check_integer(L, 5, "the stride", 1, GT_MAX_NODES);
    if (block.size < GT_FEWEST_LAZY_ITEMS || count < GT_FEWEST_LAZY_PART || block.nodes ||
        block.count < block.size)
        return 0;
    gt_node first = block.first +
                    (gt_node)gt_check_integer(L, 3, "the position", 1, block.count - (count - 1) * stride) -
                    1;
    for (int32_t i = 0; i < count; i++)
        if (gt_op_of(g, first + (gt_node)(i * stride)) == GT_OP_REMOVED)
            return 0;
    gt_id id = gt_id_of(g, first);
    gt_id_list *list = gt_push_id_list(L, 1, count);
    for (int32_t i = 0; i < count; i++)
        list->ids[i] = id + i * stride;
    gt_finish_list(L, count);
    return 1;
}

/* (graph, block): how many entries remain. */
static int l_block_count(lua_State *L) {
    const gt_graph *g = &gt_check_graph(L, 1, "layer")->model.graph;
    lua_pushinteger(L, gt_block_count_nodes(g, &g->blocks[gt_check_block(L, 2, g)]));
    return 1;
}

/* The tensor has a value for each position or, if it is sparse, for each entry that has a node. */
static const gt_block *check_parameters(lua_State *L, const gt_graph *g, const gt_shape *shape,
                                        bool is_sparse) {
    const gt_block *block = &g->blocks[gt_check_block(L, 2, g)];
    luaL_argcheck(L,
                  block->kind == GT_BLOCK_PARAMETERS &&
                      (is_sparse ? gt_block_count_nodes(g, block) : block->size) == gt_shape_count(shape),
                  2, "not parameters of this shape");
    return block;
}

/* (graph, block, shape, "get" | "grad" | "mask", sparse, dtype) */
static int l_read_block(lua_State *L) {
    enum { VALUES, GRADIENTS, MASK };
    static const char *const parts[] = {"get", "grad", "mask", NULL};
    int part = luaL_checkoption(L, 4, NULL, parts);
    bool is_sparse = lua_toboolean(L, 5);
    const gt_tensor *tensor = gt_push_tensor(L, gt_host_device(L), gt_check_real_dtype(L, 6),
                                             gt_check_shape(L, 3, parts[part], !is_sparse));
    gt_model *model = &gt_check_graph_values(L, 1, parts[part])->model;
    const gt_graph *g = &model->graph;
    const gt_block *block = check_parameters(L, g, &tensor->shape, is_sparse);
    if (part == GRADIENTS && !model->gradients)
        gt_raise(L, "grad: there are no gradients yet; call g:backward first");
    void *out = gt_tensor_data(tensor);
    for (int32_t entry = 0, next = 0; entry < block->count; entry++) {
        gt_node node = gt_block_node(g, block, entry);
        if (node == GT_NO_NODE)
            continue;
        int32_t slot = gt_leaf_number(g, node);
        double value = part == MASK                   ? 1
                       : part == VALUES               ? gt_slot_value(g, slot)
                       : slot < model->gradient_count ? model->gradients[slot]
                                                      : 0;
        gt_set_element(tensor->dtype, out, is_sparse ? next++ : gt_block_position(block, entry), value);
    }
    return 1;
}

/* (graph, block, tensor, sparse) */
static int l_write_block(lua_State *L) {
    bool is_sparse = lua_toboolean(L, 4);
    const gt_tensor *tensor =
        gt_check_tensor_as(L, 3, "set", gt_host_device(L), gt_check_graph(L, 1, "set")->model.graph.dtype);
    gt_model *model = &gt_check_graph_values(L, 1, "set")->model;
    gt_graph *g = &model->graph;
    const gt_block *block = check_parameters(L, g, &tensor->shape, is_sparse);
    for (int32_t entry = 0, next = 0; entry < block->count; entry++) {
        gt_node node = gt_block_node(g, block, entry);
        if (node != GT_NO_NODE)
            gt_set_slot_value(g, gt_leaf_number(g, node),
                              gt_tensor_at(tensor, is_sparse ? next++ : gt_block_position(block, entry)));
    }
    gt_model_touch(model);
    return 0;
}

/* Arguments 2 to 5: the blocks of the weights and the bias (or nil), the inputs and the units. */
static gt_dense check_dense(lua_State *L, const gt_graph *g) {
    gt_dense dense = {gt_check_block(L, 2, g), lua_isnil(L, 3) ? GT_NO_BLOCK : gt_check_block(L, 3, g),
                      (int32_t)gt_check_integer(L, 4, "input_dim", 1, GT_MAX_NODES),
                      (int32_t)gt_check_integer(L, 5, "units", 1, GT_MAX_NODES)};
    luaL_argcheck(L, g->blocks[dense.weights].size == (int64_t)dense.inputs * dense.units, 2,
                  "not of this shape");
    return dense;
}

static int l_lower_dense(lua_State *L) {
    gt_lua_graph *graph = gt_check_editable(L, 1, "DenseMat");
    gt_dense dense = check_dense(L, &graph->model.graph);
    int32_t count;
    const gt_node *sources = gt_check_nodes(L, 6, graph, "DenseMat", &count);
    luaL_argcheck(L, count == dense.inputs, 6, "one node an input");
    gt_node *units = gt_push_scratch(L, (size_t)dense.units, sizeof *units);
    GT_CHECK(L, "DenseMat", gt_lower_dense(&graph->model.graph, &dense, sources, units, &err));
    gt_account_graph(L, graph);
    gt_push_nodes(L, 1, units, dense.units);
    return 1;
}

/* (inputs, units, count, per_unit) */
static int l_random_pattern(lua_State *L) {
    gt_pattern pattern = {(int32_t)gt_check_integer(L, 1, "input_dim", 1, GT_MAX_NODES),
                          (int32_t)gt_check_integer(L, 2, "units", 1, GT_MAX_NODES),
                          (int32_t)gt_check_integer(L, 3, "the number of connections", 0, GT_MAX_NODES),
                          lua_toboolean(L, 4), gt_random_key(&gt_context_of(L)->random)};
    luaL_argcheck(L, pattern.count <= (int64_t)pattern.inputs * pattern.units, 3, "too many");
    const gt_tensor *pairs =
        gt_push_tensor(L, gt_host_device(L), GT_INT32, (gt_shape){2, {pattern.count, 2}});
    GT_CHECK(L, "SparseMat", gt_draw_pattern(&pattern, gt_tensor_data(pairs), &err));
    return 1;
}

/* (a tensor of pairs, units): gives their pattern, or nothing if any pair is bad or given twice. */
static int l_sort_edges(lua_State *L) {
    const int32_t units = (int32_t)gt_check_integer(L, 2, "units", 1, INT32_MAX);
    const gt_tensor *edges = gt_check_tensor_as(L, 1, "SparseMat", gt_host_device(L), GT_FLOAT64);
    if (edges->shape.rank != 2 || edges->shape.size[1] != 2 || edges->shape.size[0] > INT32_MAX)
        return 0;
    int32_t *pairs = gt_tensor_data(gt_push_tensor(L, gt_host_device(L), GT_INT32, edges->shape));
    bool are_good;
    GT_CHECK(
        L, "SparseMat",
        gt_sort_edges(gt_tensor_data(edges), (int32_t)edges->shape.size[0], units, pairs, &are_good, &err));
    return are_good;
}

void gt_open_block(lua_State *L) {
    static const luaL_Reg functions[] = {{"reserve", l_reserve},
                                         {"add_parameters", l_add_parameters},
                                         {"copy_parameters", l_copy_parameters},
                                         {"add_block", l_add_block},
                                         {"block_node", l_block_node},
                                         {"block_list", l_block_list},
                                         {"block_count", l_block_count},
                                         {"read_block", l_read_block},
                                         {"write_block", l_write_block},
                                         {"lower_dense", l_lower_dense},
                                         {"random_pattern", l_random_pattern},
                                         {"sort_edges", l_sort_edges},
                                         {NULL, NULL}};
    luaL_setfuncs(L, functions, 0);
}

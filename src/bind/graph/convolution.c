/* Makes the nodes of Conv2d. */
#include "layer/convolution.h"

#include "bind/graph/graph.h"
#include "bind/module.h"
#include "graph/block.h"

enum { GRAPH = 1, WEIGHTS, IMAGE, PIXELS, BIASES, CHANNELS, WHAT };

/* GT_NO_NODE for a number. */
static gt_node check_item(lua_State *L, int list, int32_t i, gt_owner *owner, const char *what) {
    gt_node node = GT_NO_NODE;
    if (lua_rawgeti(L, list, i + 1) == LUA_TUSERDATA) {
        gt_check_operand(L, -1, owner, what);
        node = gt_check_node(L, -1, owner->graph, what);
    }
    lua_pop(L, 1);
    return node;
}

static int32_t check_length(lua_State *L, int list) {
    luaL_checktype(L, list, LUA_TTABLE);
    gt_fill_list(L, list);
    luaL_argcheck(L, lua_rawlen(L, list) > 0 && lua_rawlen(L, list) <= INT32_MAX, list,
                  "not of a usable length");
    return (int32_t)lua_rawlen(L, list);
}

/* For each weight of a filter in turn, what it reads at each place. Each pixel's handle is read once. */
static gt_block list_sources(lua_State *L, gt_owner *owner, const char *what) {
    const int32_t size = check_length(L, IMAGE), cells = check_length(L, PIXELS);
    const int32_t channels = (int32_t)gt_check_integer(L, CHANNELS, what, 1, GT_MIN(size, INT32_MAX / cells)),
                  area = size / channels;
    int32_t *pixels = gt_push_scratch(L, (size_t)cells, sizeof *pixels);
    gt_node *known = gt_push_scratch(L, (size_t)area, sizeof *known);
    gt_block sources = {GT_BLOCK_SOURCES, (int64_t)channels * cells, .count = channels * cells};
    gt_node *next = sources.nodes = gt_push_scratch(L, (size_t)sources.count, sizeof *next);
    for (int32_t i = 0; i < cells; i++, lua_pop(L, 1)) {
        lua_rawgeti(L, PIXELS, i + 1);
        pixels[i] = (int32_t)gt_check_integer(L, -1, "a pixel", 0, area) - 1;
    }
    for (int32_t channel = 0; channel < channels; channel++) {
        memset(known, GT_NO_NODE, (size_t)area * sizeof *known);
        for (const int32_t *pixel = pixels; pixel < pixels + cells; pixel++) {
            if (*pixel >= 0 && known[*pixel] == GT_NO_NODE)
                known[*pixel] = check_item(L, IMAGE, channel * area + *pixel, owner, what);
            *next++ = *pixel >= 0 ? known[*pixel] : GT_NO_NODE;
        }
    }
    return sources;
}

/* (graph, the weights' block, image, pixels, biases, channels, what). `pixels` has, for each cell of the
 * window and then each place, the pixel in a channel or 0 for the padding. Gives the units, and the block of
 * their sources. */
static int l_convolve(lua_State *L) {
    const char *what = luaL_checkstring(L, WHAT);
    gt_owner owner = {gt_check_editable(L, GRAPH, what), GRAPH};
    gt_graph *g = &owner.graph->model.graph;
    gt_expand_for_list(L, IMAGE, owner.graph, what);
    const gt_block sources = list_sources(L, &owner, what);
    const int32_t filters = check_length(L, BIASES), number = gt_check_block(L, WEIGHTS, g);
    const int64_t size = g->blocks[number].size;
    luaL_argcheck(L, size >= filters && size / filters <= sources.count, WEIGHTS, "not of this shape");
    const int32_t depth = (int32_t)(size / filters), places = sources.count / depth;
    luaL_argcheck(L, (int64_t)filters * places <= INT32_MAX, PIXELS, "too many places");
    gt_node *weights = gt_push_scratch(L, (size_t)size, sizeof *weights),
            *biases = gt_push_scratch(L, (size_t)filters, sizeof *biases),
            *units = gt_push_scratch(L, (size_t)filters * (size_t)places, sizeof *units);
    for (int64_t position = 0; position < size; position++)
        weights[position] = gt_block_find(g, &g->blocks[number], position);
    for (int32_t i = 0; i < filters; i++)
        biases[i] = check_item(L, BIASES, i, &owner, what);
    gt_filters layer = {weights, sources.nodes, biases, filters, depth, places};
    GT_CHECK(L, what, gt_lower_convolution(g, &layer, units, &err));
    GT_CHECK(L, what, gt_block_add(g, &sources, &err));
    gt_account_graph(L, owner.graph);
    gt_push_nodes(L, GRAPH, units, filters * places);
    lua_pushinteger(L, g->block_count);
    return 2;
}

void gt_open_convolution(lua_State *L) {
    lua_pushcfunction(L, l_convolve);
    lua_setfield(L, -2, "convolve");
}

/* run.h: the arguments that all ways of running a graph share. */
#ifndef GT_BIND_RUN_H
#define GT_BIND_RUN_H
#include "bind/graph.h"

/* Reads lua/gtrain/loss.lua's description of a loss. Leaves what it borrows on the stack.
 * `graph` may be NULL for a built-in loss. */
gt_loss gt_check_loss(lua_State *L, int index, gt_lua_graph *graph, const char *what);

/* Reads x at 2 and y at 3 as rows for the graph, replacing them with float32 tensors. */
gt_data gt_check_data(lua_State *L, const gt_graph *g, const char *what);

/* Checks the targets, which are at `index`, against the loss and `width` predictions. */
void gt_check_targets(lua_State *L, int index, const gt_data *data, const gt_loss *loss, int32_t width,
                      const char *what);

/* A key for the graph's random numbers; a graph with none leaves the sequence alone. */
uint64_t gt_draw_key(lua_State *L, const gt_graph *g);
#endif

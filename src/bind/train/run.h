/* run.h: the arguments that all ways of running a graph share. */
#ifndef GT_BIND_RUN_H
#define GT_BIND_RUN_H
#include "bind/graph/graph.h"

/* Reads lua/gtrain/loss.lua's description of a loss. Leaves what it borrows on the stack.
 * `graph` may be NULL for a built-in loss. */
gt_loss gt_check_loss(lua_State *L, int index, gt_lua_graph *graph, const char *what);

/* Reads x at 2 and y at 3 as rows for the graph, or for the terms of the description at 4. Replaces the two
 * with tensors of the graph's dtype. */
gt_data gt_check_data(lua_State *L, gt_lua_graph *graph, const char *what);

/* The `terms` of a description, in scratch memory that is pushed; NULL if it has none. A term without weights
 * is alone. */
gt_term *gt_check_terms(lua_State *L, int index, gt_lua_graph *graph, int32_t *count, const char *what);
/* NULL for nil. */
const gt_groups *gt_check_groups(lua_State *L, int index);

/* Checks the targets, which are at `index`, against the loss and `width` predictions. */
void gt_check_targets(lua_State *L, int index, const gt_data *data, const gt_loss *loss, int32_t width,
                      const char *what);

typedef struct {
    gt_lua_graph *graph;
    gt_model *model;
    gt_data data;
    gt_loss given_loss;
    const gt_loss *loss;  /* or NULL */
    bool is_weighted;     /* y is joined from targets that have been checked, and weights */
    lua_Hook hook_before; /* from before the checks, which take a while on much data */
} gt_run_call;

/* Reads (graph, x, y, loss), sets the top to 5, and then pushes what it borrows. */
void gt_check_call(lua_State *L, gt_run_call *c, const char *what, bool needs_outputs);

/* Pushes a list of all that is on the stack, and gives 1. */
int gt_keep_borrowed(lua_State *L);

/* A key for the graph's random numbers; a graph with none leaves the sequence alone. */
uint64_t gt_draw_key(lua_State *L, const gt_graph *g);

/* Ctrl-C sets a hook, which cannot fire until Lua runs again. So long calls look for one, and give up. */
typedef struct {
    lua_State *L;
    lua_Hook hook_before;
    bool has_stopped;
} gt_hook_watch;

bool gt_has_new_hook(void *watch);
#endif

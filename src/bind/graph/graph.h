/* graph.h: the graph and node userdata, as other bindings use them. */
#ifndef GT_BIND_GRAPH_H
#define GT_BIND_GRAPH_H
#include "bind/context.h"
#include "graph/dots.h"
#include "runtime/model.h"

#define GT_GRAPH "gtrain.graph"
#define GT_NODE "gtrain.node"
#define GT_NODE_LIST "gtrain.list" /* a table; lua/gtrain/list.lua fills its metatable */

/* Its user values: the table of what lua/gtrain keeps for it, its nodes' handles by id, and its lazy lists.
 */
enum { GT_GRAPH_STATE = 1, GT_GRAPH_HANDLES, GT_GRAPH_LISTS };

/* Nodes that have been given another loss's constants, which ended the handles made before then. */
typedef struct {
    gt_id first, count;
    int64_t turn;
} gt_shared_formula;

enum { GT_MOST_SHARED_FORMULAS = 32 };

typedef struct {
    gt_model model;
    bool open;
    int64_t generation;  /* grows when ids change, which ends all handles */
    int64_t numbering;   /* grows when stored nodes get other numbers, and keep their ids */
    gt_id hidden_end;    /* no handle from this id on is for a node that a dot or a repeat hides */
    int64_t accounted;   /* the bytes that the collector has been told of */
    int32_t open_bodies; /* of gt.map and gt.scan */
    int64_t turns;       /* how often that has happened */
    int32_t shared_count;
    gt_shared_formula shared[GT_MOST_SHARED_FORMULAS];
    /* The settings as asked for. Without a device, the default is looked up at the first run. */
    gt_settings chosen;
} gt_lua_graph;

/* A graph and its place on the stack. */
typedef struct {
    gt_lua_graph *graph;
    int index;
} gt_owner;

gt_lua_graph *gt_push_graph(lua_State *L);
gt_lua_graph *gt_check_graph(lua_State *L, int index, const char *what);
/* The same, but a device may have newer edges of its dynamic layers. It is for the calls that `fit` makes
 * from one round to the next, none of which may read those. */
gt_lua_graph *gt_check_graph_as_is(lua_State *L, int index, const char *what);
/* Brings those edges to the graph, as every other check of it or of its nodes does. */
void gt_update_edges(lua_State *L, gt_lua_graph *graph, const char *what);
gt_lua_graph *gt_open_device_of(lua_State *L, gt_lua_graph *graph, const char *what);
/* As gt_check_graph, with the newest parameter values in the graph. */
gt_lua_graph *gt_check_graph_values(lua_State *L, int index, const char *what);
/* The same, with its device open. */
gt_lua_graph *gt_check_graph_device(lua_State *L, int index, const char *what);
/* That, outside the function of a gt.map or gt.scan. */
gt_lua_graph *gt_check_runnable(lua_State *L, int index, const char *what);
/* For a call that adds nodes or edits. Raises in a finaliser, which may have interrupted another call. */
gt_lua_graph *gt_check_editable(lua_State *L, int index, const char *what);
/* Raises while the function of a gt.map or gt.scan runs, which may only add nodes. */
void gt_check_outside_body(lua_State *L, const gt_lua_graph *graph, const char *what);
/* Expands the dots of the ids from `first` on. Nodes that the caller has read by then are no longer valid.
 * Programs stay so, since they know nodes only by id. */
void gt_expand_graph(lua_State *L, gt_lua_graph *graph, gt_id first, const char *what);
/* The same for all its repeats, and no dots. */
void gt_unroll_graph(lua_State *L, gt_lua_graph *graph, const char *what);
/* After its repeats have changed, with what gt_has_large_repeats gave before. */
void gt_follow_repeats(gt_lua_graph *graph, bool were_large);
/* The graph at 1, for an edit of its wiring: both of those checks, and then it is expanded. */
gt_lua_graph *gt_check_rewirable(lua_State *L, const char *what);
/* Tells the collector what the graph holds now. */
void gt_account_graph(lua_State *L, gt_lua_graph *graph);
void gt_forget_handles(lua_State *L, int index);
/* Ends the handles of the ids from `first` on. */
void gt_forget_handles_from(lua_State *L, int index, gt_id first);
/* The same for a body, in time that follows its size. Unless it failed, its parameters keep theirs. */
void gt_end_body_handles(lua_State *L, int index, gt_id first, bool failed);
/* The handles of the ids from `first` on come to mean the nodes `distance` before theirs. */
void gt_move_handles(lua_State *L, int index, gt_id first, gt_id distance);
/* Raises in a finaliser, as gt_check_editable does. */
gt_builder gt_start_building(lua_State *L, gt_graph *g, const char *what, gt_error *err);
/* Raises if the builder failed. */
void gt_finish_building(lua_State *L, gt_builder *builder, const char *what);

/* Raises unless the host has room for a list of this many nodes. */
void gt_check_room_for_handles(lua_State *L, const char *what, double count);
void gt_push_id(lua_State *L, int graph_index, gt_id id);
void gt_push_node(lua_State *L, int graph_index, gt_node node);
/* A long list is lazy; see id_list.h. */
void gt_push_nodes(lua_State *L, int graph_index, const gt_node *nodes, int32_t count);
/* Gives a lazy list its handles, for a call that reads the table raw. Leaves any other value alone. */
void gt_fill_list(lua_State *L, int index);

/* To use a node that a dot hides, or one in a repeat that is no result, each of these checks expands the
 * graph. So a call that reads several arguments as nodes must check them all first, as this does for whatever
 * nodes a table has. */
void gt_expand_for_list(lua_State *L, int index, gt_lua_graph *graph, const char *what);

/* Checks that a value is a number or a current node. All nodes must be of the owner's graph; an
 * owner without one gets the first node's, which is pushed. */
void gt_check_operand(lua_State *L, int index, gt_owner *owner, const char *what);
/* The same for each item of a list. Gives its length. */
int32_t gt_check_operands(lua_State *L, int index, gt_owner *owner, const char *what);
/* A checked value as a node; a number becomes a constant. */
gt_node gt_to_node(lua_State *L, int index, gt_builder *builder);
/* A checked list as nodes, in scratch memory that is pushed. The collector may have run since the check,
 * so an item that no longer fits fails the builder. */
gt_node *gt_to_nodes(lua_State *L, int index, int32_t count, gt_builder *builder);

/* The same as ids, for which no result of a repeat needs a node. */
void gt_to_ids(lua_State *L, int index, int32_t count, gt_builder *builder, gt_id *ids);

/* A node of the graph; a number will not do. */
gt_node gt_check_node(lua_State *L, int index, gt_lua_graph *graph, const char *what);
/* The same, for a graph as it is. */
gt_node gt_check_node_as_is(lua_State *L, int index, gt_lua_graph *graph, const char *what);
/* A list of such nodes, in scratch memory that is pushed. */
gt_node *gt_check_nodes(lua_State *L, int index, gt_lua_graph *graph, const char *what, int32_t *count);

int32_t gt_check_block(lua_State *L, int index, const gt_graph *g);
/* A list of them, in scratch memory that is pushed. */
int32_t *gt_check_blocks(lua_State *L, int index, const gt_graph *g, int32_t *count);

#endif

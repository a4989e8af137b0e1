/* id_list.h: a long list of nodes that has only their ids, since a handle takes some 150 bytes.
 *
 * To a script it is a table with the metatable GT_LAZY_LIST, which makes each handle on demand. Once it is
 * filled with them all, it is an ordinary list. */
#ifndef GT_ID_LIST_H
#define GT_ID_LIST_H
#include "bind/graph/graph.h"

#define GT_LAZY_LIST "lazy gtrain.list"

/* Its user value is the graph. Copies of a list share it. */
typedef struct {
    gt_lua_graph *graph;
    int64_t generation, turns, revision; /* of the graph, when its ids were those of nodes */
    gt_id last;                          /* no id is larger */
    gt_id ended_from;                    /* the handles from here on would have been ended, */
    int64_t why_ended;                   /* with this in place of their generation */
    int32_t count, reads;
    struct {
        gt_node node; /* 0, which no list is, or the graph's list of these nodes as of the rest */
        int64_t numbering, revision, list_changes;
    } stored;
    gt_id ids[];
} gt_id_list;

/* NULL for any other value. */
gt_id_list *gt_to_id_list(lua_State *L, int index);
/* Pushes the userdata of such a list. */
void gt_push_ids_of(lua_State *L, int index);
/* Pushes a list for the caller to write the ids of, and then to seal. */
gt_id_list *gt_push_id_list(lua_State *L, int graph_index, int32_t count);
void gt_seal_id_list(gt_id_list *list);
/* Pushes another table with the same ids. */
void gt_push_twin_list(lua_State *L, int index);
/* Makes the table an ordinary list, once it has its handles. */
void gt_drop_ids(lua_State *L, int index);

/* GT_NO_NODE unless it has been noted, and the graph has only gained nodes since. */
gt_node gt_stored_list_of(const gt_id_list *list);
void gt_note_stored_list(gt_id_list *list, gt_node node);

/* As the functions of these names do for handles. */
void gt_end_listed_ids(lua_State *L, int graph_index, gt_id first, int64_t why);
void gt_move_listed_ids(lua_State *L, int graph_index, gt_id first, gt_id distance);
#endif

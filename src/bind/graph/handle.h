/* handle.h: the node userdata, for the files of this folder. */
#ifndef GT_HANDLE_H
#define GT_HANDLE_H
#include "bind/graph/id_list.h"
#include "graph/repeat.h"

/* Its user value is the graph. */
typedef struct {
    const char *tag; /* tells it from other userdata faster than its metatable does */
    gt_lua_graph *graph;
    int64_t generation, turns; /* of the graph, when it was made */
    gt_id id;
    int64_t numbering; /* of the graph, when `scalar` was found */
    gt_scalar scalar;
    int32_t reuses;   /* of its id, when it was made */
    bool was_operand; /* since l_was_operand last asked */
} gt_handle;

extern const char gt_handle_tag;

/* NULL for any other value. */
static inline gt_handle *gt_to_handle(lua_State *L, int index) {
    gt_handle *self = lua_touserdata(L, index);
    return self && lua_rawlen(L, index) == sizeof *self && self->tag == &gt_handle_tag ? self : NULL;
}

static inline gt_scalar gt_scalar_of_handle(gt_handle *self) {
    if (self->numbering != self->graph->numbering)
        self->scalar = gt_scalar_of(&self->graph->model.graph, self->id);
    self->numbering = self->graph->numbering;
    return self->scalar;
}

/* After any ties. The handle must not be stale. */
static inline gt_scalar gt_current_scalar(gt_handle *self) {
    gt_scalar scalar = gt_scalar_of_handle(self);
    scalar.node = gt_resolve(&self->graph->model.graph, scalar.node);
    return scalar;
}

static inline gt_id gt_current_id(gt_handle *self) {
    gt_scalar scalar = gt_current_scalar(self);
    return scalar.node == self->scalar.node ? self->id : gt_id_of(&self->graph->model.graph, scalar.node);
}

/* For one of many checked ids, after any ties. A repeat's result gets a node. */
static inline gt_node gt_node_of_next_id(gt_builder *builder, gt_id id, gt_id_cursor *cursor) {
    gt_value_name name = gt_name_of_next_id(builder->graph, id, cursor);
    return gt_resolve(builder->graph, gt_named_repeat(name) == GT_NO_REPEAT
                                          ? gt_named_index(name)
                                          : gt_add_named_node(builder, name));
}

/* Whether another node has been given its id. */
bool gt_has_lost_id(gt_handle *self);
/* NULL, or why the handle no longer stands for a node. */
const char *gt_staleness(gt_handle *self);
/* These raise for a stale one. */
gt_handle *gt_check_current(lua_State *L, gt_handle *self, const char *what);
gt_handle *gt_check_handle(lua_State *L, int index, const char *what);

/* What the handle of an item would be, had it been made with the list. */
gt_handle gt_handle_in_list(const gt_id_list *list, int32_t i);
/* Pushes that handle, for the lazy list at `index`. */
void gt_push_list_item(lua_State *L, int index, int32_t i);
/* Seals the lazy list on top of the stack, and fills it if it has fewer items than this. */
void gt_finish_list(lua_State *L, int32_t fewest);
/* Pushes the nodes as such a list. */
void gt_push_listed_nodes(lua_State *L, int graph_index, const gt_node *nodes, int32_t count, int32_t fewest);

/* A shorter list has its handles from the start. One that is made from a longer one may be shorter, and lazy.
 */
enum { GT_FEWEST_LAZY_ITEMS = 4096, GT_FEWEST_LAZY_PART = 32 };
#endif

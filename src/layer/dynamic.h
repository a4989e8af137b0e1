/* dynamic.h: layers whose edges move while their number stays, as in SET and RigL.
 *
 * Each edge of such a layer owns three nodes: its weight, its product and the add that takes that. A unit's
 * adds are a chain that starts from a constant 0. A dropped edge hands its nodes to a grown one, so a move
 * adds no node and no slot, and looks at nothing outside the layer. */
#ifndef GT_DYNAMIC_H
#define GT_DYNAMIC_H
#include "layer/edges.h"

#include "kernels/shared/edges.h"

typedef struct {
    gt_edge edge;
    int32_t slot;
    gt_node weight, product, add;
} gt_link;

typedef struct {
    int32_t weights; /* the block */
    int32_t inputs, units, count;
    int32_t first_unit;                          /* among those of all the layers */
    gt_node *source_nodes, *unit_nodes, *biases; /* a unit without a bias has the zero there */
    gt_link *links, *room;                       /* the first ascend by key */
    /* The edges by unit: unit j has those from starts[j] up to starts[j + 1]. */
    int32_t *starts, *sources, *slots, *fan_ins;
    gt_node *ends;     /* room for one node a unit */
    bool reads_inputs; /* and nothing else */
    bool is_prepared;  /* its room has the links after a move */
} gt_dynamic_layer;

/* Starts zeroed. */
typedef struct {
    gt_arena arena;
    uint64_t hash;    /* of the layers that were asked for */
    int64_t revision; /* of the graph, which then had `node_count` nodes */
    int32_t node_count;
    gt_dynamic_layer *layers;
    int32_t count;         /* 0 unless they all qualify */
    int64_t edge_count;    /* of them all */
    int32_t *unit_numbers; /* by node: among those of all the layers, from 1; or 0 */
    gt_ints weight_slots;  /* a bit for each, 32 an entry */
    gt_node zero;
} gt_dynamic;

/* Does nothing if *dynamic describes these layers already. They qualify if each is a matrix with absent edges
 * that is called once, all of whose weights train and are read by their products alone, and whose units have
 * no other term than a bias. The graph must have no dots. Its values stay the same. */
gt_status gt_make_dynamic(gt_graph *g, const gt_layer *layers, int32_t count, gt_dynamic *dynamic,
                          gt_error *err);
/* Whether that call would do nothing. */
bool gt_is_made_dynamic(const gt_graph *g, const gt_layer *layers, int32_t count, const gt_dynamic *dynamic);
/* Leaves it zeroed. */
void gt_dynamic_free(gt_dynamic *dynamic);
size_t gt_dynamic_bytes(const gt_dynamic *dynamic);

static inline bool gt_describes(const gt_dynamic *dynamic, const gt_graph *g) {
    return dynamic->revision == g->revision && dynamic->node_count == g->count;
}

/* Of a pass over all the edges, as gt_parallel_for counts it. */
static inline int64_t gt_work_of_edges(const gt_dynamic *dynamic) {
    return 16 * dynamic->edge_count;
}

/* The layer that the node is a unit of, with its number there in *unit; or NULL. */
const gt_dynamic_layer *gt_find_dynamic_unit(const gt_dynamic *dynamic, gt_node node, int32_t *unit);

/* As gt_reached, but it marks no node that an edge owns, and may leave out inputs. Unless `slots` is NULL,
 * it gains a bit for each const that is reached, the weights included. */
bool *gt_reached_through(gt_arena *arena, const gt_graph *g, const gt_dynamic *dynamic, const gt_node *roots,
                         int32_t count, bool by_gradient, uint32_t *slots);

/* The same, but it takes no edge of a dynamic layer, and so is right wherever those lie. */
bool *gt_reached_around(gt_arena *arena, const gt_graph *g, const gt_dynamic *dynamic, const gt_node *roots,
                        int32_t count, bool by_gradient, uint32_t *slots);

/* *copy, which must be empty, becomes the graph with a stand-in for the edges of each unit: a dot of all its
 * layer's sources and all its weights. Those lists differ in length, so only the lifter can read it. It is
 * the same wherever the edges lie. It stays empty if some edge would make a cycle. */
gt_status gt_copy_with_stand_ins(const gt_graph *g, const gt_dynamic *dynamic, gt_graph *copy, gt_error *err);

/* What a round does to one layer. The first edge that is grown takes the nodes of the first that is dropped,
 * and so on. */
typedef struct {
    int32_t count;
    int32_t *dropped; /* ascending places among its links */
    gt_edge *grown;   /* ascending by key; absent, or among the dropped */
} gt_move;

/* Takes a move for each layer, and gives whether they are as described. It changes nothing that shows. */
bool gt_prepare_moves(gt_dynamic *dynamic, const gt_move *moves);
/* Makes the moves that have been prepared. The values of the moved slots are left to the caller. */
void gt_move_edges(gt_graph *g, gt_dynamic *dynamic, const gt_move *moves);

/* For moves that a device has made, in any number of rounds. `list` has its edges, and `moves` how often each
 * slot has moved. The revision is the caller's. Gives false, and changes nothing, if they cannot be the
 * layers'. */
bool gt_adopt_edges(gt_arena *arena, gt_graph *g, gt_dynamic *dynamic, const gt_listed_edge *list,
                    const int32_t *moves);
/* Then, and only once, this ends the handles of the moved edges' nodes. */
void gt_count_moves(gt_graph *g, const gt_dynamic *dynamic, const int32_t *moves);

/* The rest is for src/layer. */

/* Writes the layer's chains, block and lists by unit from its links and fan-ins. Gives whether a node has
 * changed. */
bool gt_link_edges(gt_graph *g, gt_node zero, gt_dynamic_layer *layer);
#endif

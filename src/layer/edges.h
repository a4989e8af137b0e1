/* edges.h: a layer as the connections that it has and may have. A DenseMat applies its weights once in a
 * call, a convolution at many places, and a Network makes a call of each time step. */
#ifndef GT_EDGES_H
#define GT_EDGES_H
#include "graph/block.h"
#include "graph/edit.h"

typedef struct {
    int32_t source, unit;
} gt_edge;

/* Block numbers. At place p of n, source i is at position i * n + p, and unit j at j * n + p. */
typedef struct {
    int32_t sources, units;
} gt_call;

/* All is borrowed. */
typedef struct {
    int32_t weights; /* the block */
    int32_t inputs, units;
    /* An edge's position in that block follows from its source first, from its unit first, or from a list. In
     * the list, an edge with a negative unit is none. */
    bool is_by_unit;
    const gt_edge *listed;
    const gt_call *calls;
    int32_t call_count;
    bool pads; /* an absent source is 0; otherwise it was lost, and nothing may grow from it */
    const int32_t *source_ranks, *unit_ranks; /* NULL, or a chosen edge must lead to a higher rank */
} gt_layer;

/* Orders edges by source, and then by unit. */
static inline int64_t gt_edge_key(const gt_layer *layer, gt_edge edge) {
    return (int64_t)edge.source * layer->units + edge.unit;
}

static inline gt_edge gt_edge_of_key(const gt_layer *layer, int64_t key) {
    /* A narrow division is several times faster. */
    int64_t source = key <= UINT32_MAX ? (uint32_t)key / (uint32_t)layer->units : key / layer->units;
    return (gt_edge){(int32_t)source, (int32_t)(key - source * layer->units)};
}

gt_edge gt_edge_at(const gt_layer *layer, int64_t position);
/* Not for a layer with a list. */
int64_t gt_position_of(const gt_layer *layer, gt_edge edge);

static inline int32_t gt_count_places(const gt_graph *g, const gt_layer *layer, gt_call call) {
    return (int32_t)(g->blocks[call.units].size / layer->units);
}

/* Over all calls that still have units: the most connections that one edge makes. */
int64_t gt_count_all_places(const gt_graph *g, const gt_layer *layer);

/* The node of a source or a unit, in a call's block with this many places; or GT_NO_NODE. */
static inline gt_node gt_node_at(const gt_graph *g, int32_t block, int32_t places, int32_t index,
                                 int32_t place) {
    return gt_block_find(g, &g->blocks[block], (int64_t)index * places + place);
}

/* Fills in the edge's connections, and gives their number. */
int32_t gt_list_connections(const gt_graph *g, const gt_layer *layer, gt_edge edge,
                            gt_connection *connections);

/* A choice of absent edges to be made. Making it changes nothing else. */
typedef struct {
    gt_layer layer;
    const int32_t *leaving; /* present edges that count as absent, by their ascending places among all such */
    int32_t leaving_count;
    int32_t count;   /* how many are wanted, and then how many there were */
    gt_edge *chosen; /* room for those; they ascend by key */
} gt_choice;

/* The edges that a choice may take. */
typedef struct {
    const gt_layer *layer;
    bool *has_source, *has_unit;
    GT_LIST(int64_t) taken; /* keys, ascending */
} gt_vacancies;

gt_vacancies gt_find_vacancies(gt_arena *arena, const gt_graph *g, const gt_choice *choice);
int32_t gt_count_taken_before(const gt_vacancies *vacancies, int64_t key);
bool gt_is_taken(const gt_vacancies *vacancies, gt_edge edge);

/* Whether the edge is vacant, unless it is taken. */
static inline bool gt_may_connect(const gt_vacancies *v, gt_edge edge) {
    return v->has_source[edge.source] && v->has_unit[edge.unit] &&
           (!v->layer->unit_ranks || v->layer->source_ranks[edge.source] < v->layer->unit_ranks[edge.unit]);
}

static inline bool gt_is_vacant(const gt_vacancies *v, gt_edge edge) {
    return gt_may_connect(v, edge) && !gt_is_taken(v, edge);
}

/* Sorts the keys, and makes their edges the chosen ones. */
void gt_set_chosen(gt_arena *arena, gt_choice *choice, int64_t *keys, int32_t count);

/* Evenly, but units that reach no output come last. */
gt_status gt_choose_at_random(const gt_graph *g, gt_choice *choice, uint64_t key, gt_error *err);
/* The same, given the vacancies and which units reach an output. */
void gt_draw_edges(gt_arena *arena, const gt_vacancies *vacancies, const bool *is_live, uint64_t key,
                   gt_choice *choice);

typedef struct {
    const gt_edge *edges;
    const int32_t *positions; /* for a layer with a list: where they go */
    int32_t count;
    bool was_frozen; /* the layer as a whole, when it was last frozen or unfrozen */
} gt_growth;

/* Gives the edges weights of 0, in every call. They take spare ids: see gt_connections. Refuses one that is
 * out of range, present or repeated. */
gt_status gt_grow(gt_graph *g, const gt_layer *layer, const gt_growth *growth, gt_error *err);

typedef struct {
    const bool *units;       /* which go */
    const bool *sources;     /* NULL, or those of the layer's own sources that are the same neurons */
    int32_t bias;            /* a block, or GT_NO_BLOCK */
    const int32_t *matrices; /* the blocks of weights that the units may feed */
    int32_t matrix_count;
} gt_unit_removal;

/* Prunes the units' weights and biases, and each weight of the matrices that multiplies only what is computed
 * from those units alone. */
gt_status gt_prune_units(gt_graph *g, const gt_layer *layer, const gt_unit_removal *removal, int32_t *removed,
                         gt_error *err);
#endif

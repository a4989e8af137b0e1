/* edges.h: how a GPU keeps the edges of dynamic layers, and what a round of SET or RigL tells its kernels.
 * Compiled on both sides. */
#ifndef GT_SHARED_EDGES_H
#define GT_SHARED_EDGES_H

/* The list has the edges of layer after layer. Those of one ascend by source and then by unit. */
typedef struct {
    int source, unit;
    int slot, offset; /* of its weight: in the graph, and in the parameters */
} gt_listed_edge;

/* Of a unit, or of a source by way of its edges. A word holds the flags of GT_SOURCES_A_WORD sources. */
enum { GT_REACHES_OUTPUT = 1, GT_GETS_GRADIENT = 2, GT_REACH_BITS = 2, GT_SOURCES_A_WORD = 16 };

typedef struct {
    int first, count; /* in the list */
    int inputs, units;
    int first_unit, first_source; /* among those of all layers; the second is -1 if it reads only inputs */
    int matrix, pitch;            /* where its weights lie in the parameters; -1 for a sparse sum */
    int factors; /* in the state: the activations of its units' gradients and then its sources */

    int moved, first_moved; /* in this round */
    int live_units;         /* that reach an output */
} gt_round_layer;

enum { GT_DIGITS = 3, GT_DIGIT_BITS = 11, GT_DIGIT_BINS = 1 << GT_DIGIT_BITS };
enum { GT_SELECTED_RUN = 8, GT_MOST_CHUNKS = 1024 };

/* Lists at `out` the places of the `wanted` largest of `count` values, ascending. Of equals the earlier wins,
 * and a negative one is never taken. Both are in the work. A block takes a chunk, and the selections of one
 * launch number their chunks in turn. */
typedef struct {
    int values, count, wanted, out;
    int first_chunk, chunk_length;
    int least, ties, found; /* results: the value at the boundary, how many of those to take, and the total */
} gt_selection;

/* A round has the list, a state that lasts with it, and work that starts with this header. The rest are
 * offsets in ints. */
typedef struct {
    int layer_count, edge_count, slot_count, mask_words;

    /* In the state. By slot: */
    int offsets; /* in the parameters, or -1 */
    int owners;  /* the unit among all whose edge has the slot, or -1 */
    int moves;   /* how often it has moved since the graph last knew */
    int steps;   /* that Adam has given it */
    int trains;  /* 0 or 1 */
    int others;  /* a set of slots, which says whether those without an owner train */
    int reach;   /* by unit */
    int used;    /* right after that: the flags of the sources */
    int used_words;
    int mask, bounds; /* the update's, and the fewest and the most steps of the slots that train */
    int bins;         /* for each layer and digit; zeros between selections */

    /* In the work: */
    int layers, selections, tallies; /* the last has two numbers for each chunk */
    int dropped, grown, sizes;       /* by moved edge: its place in its layer; source and unit; gradient */
    int values, picks;               /* for selections */
    int candidates;                  /* the sizes of twice a layer's moved edges, and then those edges */
    int merged;                      /* the next list */
    int drawn; /* by moved edge: two ints of a random number. Then each unit's rank among its layer's live
                  ones, and then those units. */
} gt_round_header;

enum { GT_EDGE_TILE = 128, GT_MOST_CELLS = 1 << 24 }; /* of a block of gradients */
#endif

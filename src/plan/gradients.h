/* gradients.h: the bookkeeping of the backward pass: which values need a gradient, and which have
 * one so far. It lets the first writer of a gradient overwrite, so that nothing is cleared in bulk.
 * Places here are those of values; gt_gradient_place gives their gradients'. */
#ifndef GT_GRADIENTS_H
#define GT_GRADIENTS_H
#include "plan/writer.h"

enum { GT_NEEDS_GRADIENT = 1, GT_HAS_GRADIENT = 2, GT_TAKEN = 4 };

typedef struct {
    gt_writer writer;
    uint8_t *flags[2]; /* by place, for V and for U */
} gt_gradients;

/* `count` places: an index, in runs that start `pitch` apart when run is not 0. */
typedef struct {
    bool uniform;
    gt_index index;
    int32_t count, run, pitch;
} gt_places;

static inline gt_places gt_place_range(bool uniform, int32_t first, int32_t count) {
    return (gt_places){uniform, gt_consecutive(first), count, 0, 0};
}

static inline int32_t gt_gradient_place(const gt_gradients *g, bool uniform, int32_t place) {
    return place + (uniform ? g->writer.program->uniform_gradients : g->writer.program->slot_gradients);
}

static inline bool gt_flagged(const gt_gradients *g, bool uniform, int32_t place, unsigned flag) {
    return place != GT_NONE && (g->flags[uniform][place] & flag);
}

/* Doubles V and U. Call it once, after the last forward task. */
gt_gradients gt_gradients_begin(const gt_writer *w);
bool gt_any_flagged(const gt_gradients *g, gt_places places, unsigned flag);
void gt_flag_all(const gt_gradients *g, gt_places places, unsigned flag);
/* Writes zeros for those of the places that have no gradient yet. */
void gt_complete_gradients(const gt_gradients *g, gt_places places);
/* For a task about to write the gradients of these distinct places: whether it must add. */
bool gt_prepare_gradients(const gt_gradients *g, gt_places places);

/* Terms source * factor on their way to the gradients of targets, in any order. */
typedef struct {
    gt_rows kind; /* its flags only; with `dots` the targets are in U and the sources in V */
    gt_ints targets, sources, factors;
} gt_shares;

/* Ignores a target that needs no gradient. */
void gt_add_share(const gt_gradients *g, gt_shares *shares, int32_t target, int32_t source, int32_t factor);
/* Writes one task that adds them up by target, and empties them. */
void gt_write_shares(const gt_gradients *g, gt_shares *shares);
#endif

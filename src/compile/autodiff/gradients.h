/* gradients.h: the bookkeeping of the backward pass: which values need a gradient, and which have
 * one so far. It lets the first writer of a gradient overwrite, so that nothing is cleared in bulk.
 * Offsets here are those of values; gt_gradient_offset gives their gradients'. */
#ifndef GT_GRADIENTS_H
#define GT_GRADIENTS_H
#include "ir/costs.h"
#include "ir/view.h"
#include "ir/writer.h"

enum { GT_NEEDS_GRADIENT = 1, GT_HAS_GRADIENT = 2, GT_TAKEN = 4 };

typedef struct {
    gt_writer writer;
    uint8_t *flags[2]; /* by offset, for the activations and for the parameters */
    const gt_costs *costs;
    gt_map *matrices; /* what is known of their flags, since a recurrence asks at every step */
} gt_gradients;

static inline int32_t gt_gradient_offset(const gt_gradients *g, bool invariant, int32_t offset) {
    return offset +
           (invariant ? g->writer.program->invariant_gradients : g->writer.program->activation_gradients);
}

static inline bool gt_flagged(const gt_gradients *g, bool invariant, int32_t offset, unsigned flag) {
    return offset != GT_NONE && (g->flags[invariant][offset] & flag);
}

/* Doubles the activations and the parameters. Call it once, after the last forward task. */
gt_gradients gt_gradients_begin(const gt_writer *w);
bool gt_any_flagged(const gt_gradients *g, gt_view offsets, unsigned flag);
void gt_flag_all(const gt_gradients *g, gt_view offsets, unsigned flag);
/* Writes zeros for those of the offsets that have no gradient yet. */
void gt_complete_gradients(const gt_gradients *g, gt_view offsets);
/* For a task about to write the gradients of these distinct offsets: whether it must add. */
bool gt_prepare_gradients(const gt_gradients *g, gt_view offsets);

/* Terms source * factor on their way to the gradients of targets, in any order. */
typedef struct {
    gt_rows kind; /* its flags only; with `sddmm` the targets are in the parameters and the sources in the
                     activations */
    gt_ints targets, sources, factors;
} gt_contributions;

/* Ignores a target that needs no gradient. */
void gt_contribute(const gt_gradients *g, gt_contributions *contributions, int32_t target, int32_t source,
                   int32_t factor);
/* Writes one task that adds them up by target, and empties them. */
void gt_write_contributions(const gt_gradients *g, gt_contributions *contributions);
#endif

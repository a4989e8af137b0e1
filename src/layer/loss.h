/* loss.h: the built-in losses, as scalar nodes for one row. */
#ifndef GT_LOSS_H
#define GT_LOSS_H
#include "graph/graph.h"

typedef enum {
    GT_LOSS_MSE,
    GT_LOSS_MAE,
    GT_LOSS_HUBER,
    GT_LOSS_BCE,
    GT_LOSS_BCE_WITH_LOGITS,
    GT_LOSS_CROSS_ENTROPY,
    GT_LOSS_NODE /* a node that is already in the graph */
} gt_loss_kind;

extern const char *const gt_loss_names[];

typedef struct {
    gt_loss_kind kind;
    float delta;                /* huber */
    const float *class_weights; /* cross entropy; borrowed; may be NULL */
    int32_t class_count;
    gt_node node;
    bool of_prediction; /* training nodes stay 0, though gradients are taken */
} gt_loss;

/* Whether the loss can be taken over this many predictions. */
gt_status gt_loss_check_width(const gt_loss *loss, int32_t width, gt_error *err);

/* Whether its targets are probabilities or labels. Only then is `y` read below. */
static inline bool gt_loss_limits_targets(const gt_loss *loss) {
    return loss->kind == GT_LOSS_BCE || loss->kind == GT_LOSS_BCE_WITH_LOGITS ||
           loss->kind == GT_LOSS_CROSS_ENTROPY;
}

/* Checks rows x columns targets for predictions of this width. For cross entropy one column is
 * labels. */
gt_status gt_loss_check_targets(const gt_loss *loss, const float *y, int64_t rows, int64_t columns,
                                int32_t width, gt_error *err);

/* One row's loss. With `prefer_logits`, bce of a sigmoid node is taken from its operand. */
gt_node gt_lower_loss(gt_builder *builder, const gt_loss *loss, const gt_node *targets,
                      const gt_node *predictions, int32_t width, bool prefer_logits);

/* Cross entropy against a node that holds a class label. Any other value there gives NaN. */
gt_node gt_lower_label_loss(gt_builder *builder, const gt_loss *loss, gt_node label, const gt_node *logits,
                            int32_t width, gt_node *scratch /* `width` of them */);
#endif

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

/* The settings that are only the values of constants, so that losses which differ in them share a program. */
typedef enum { GT_DELTA, GT_KEPT_SHARE, GT_SPREAD_SHARE, GT_CLASS_WEIGHT } gt_loss_number;

typedef struct {
    int32_t slot, term;
    gt_loss_number number;
    int32_t index; /* of a class weight; for a spread share, the number of classes */
} gt_loss_constant;

/* Starts zeroed. The owner frees `at`. */
typedef GT_LIST(gt_loss_constant) gt_loss_constants;

typedef struct {
    gt_loss_kind kind;
    double delta; /* huber */
    /* Borrowed; may be NULL. For bce_with_logits they weigh the positive class: one for all, or one an
     * output. */
    const double *class_weights;
    int32_t class_count;
    /* Cross entropy. With several steps, the predictions are steps x classes. */
    int32_t steps;
    double smoothing, ignored_label;
    bool ignores;
    gt_node node;
    gt_id id;           /* of that node */
    bool of_prediction; /* training nodes stay 0, though gradients are taken */
    /* If set, lowering notes there each constant that holds one of its numbers, as belonging to `term`. */
    gt_loss_constants *constants;
    int32_t term;
} gt_loss;

double gt_loss_constant_value(const gt_loss *loss, const gt_loss_constant *constant, gt_dtype dtype);

/* Whether its targets are probabilities or labels. Only then is `y` read below. */
static inline bool gt_loss_limits_targets(const gt_loss *loss) {
    return loss->kind == GT_LOSS_BCE || loss->kind == GT_LOSS_BCE_WITH_LOGITS ||
           loss->kind == GT_LOSS_CROSS_ENTROPY;
}

static inline int32_t gt_loss_steps(const gt_loss *loss) {
    return loss->steps > 1 ? loss->steps : 1;
}

/* Whether targets with this many columns are labels, one for each step. */
static inline bool gt_loss_has_labels(const gt_loss *loss, int64_t columns) {
    return loss->kind == GT_LOSS_CROSS_ENTROPY && columns == gt_loss_steps(loss);
}

/* Whether a row has one label that always counts, so that it can be loaded as a column for each class. */
static inline bool gt_loss_has_one_hot_labels(const gt_loss *loss, int64_t columns) {
    return gt_loss_has_labels(loss, columns) && columns == 1 && !loss->ignores;
}

/* Whether targets with this many columns suit predictions of this width. */
gt_status gt_loss_check_columns(const gt_loss *loss, int64_t columns, int32_t width, gt_error *err);
/* Checks rows x columns targets for predictions of this width. */
gt_status gt_loss_check_targets(const gt_loss *loss, gt_dtype dtype, const void *y, int64_t rows,
                                int64_t columns, int32_t width, gt_error *err);

/* Fails for a prediction that bce cannot take. A NaN passes. */
gt_status gt_loss_check_probability(double value, gt_error *err);
/* For the node by which bce makes a NaN of such a prediction, that prediction; else GT_NO_NODE. */
gt_node gt_loss_guarded_probability(const gt_graph *g, gt_node node);

/* A repeat that must be unrolled for the loss to find the logit of this prediction, or GT_NO_REPEAT. */
int32_t gt_repeat_with_logit(const gt_graph *g, const gt_loss *loss, gt_node prediction);

/* One row's loss, from `columns` targets. bce of a sigmoid, and cross entropy of a softmax, are taken from
 * the logits. Over labels it is the mean of those that count, or 0 without any; a value that is no label
 * gives NaN. */
gt_node gt_lower_loss(gt_builder *builder, const gt_loss *loss, const gt_node *targets, int32_t columns,
                      const gt_node *predictions, int32_t width);
#endif

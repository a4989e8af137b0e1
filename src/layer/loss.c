#include "layer/loss.h"

#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "graph/dots.h"
#include "graph/repeat.h"
#include "layer/softmax.h"

const char *const gt_loss_names[] = {"mse",           "mae",    "huber", "bce", "bce_with_logits",
                                     "cross_entropy", "custom", NULL};

#define APPLY1(op, x) gt_add_unary(b, GT_OP_##op, x)
#define APPLY2(op, x, y) gt_add_binary(b, GT_OP_##op, x, y)

static gt_status check_width(const gt_loss *loss, int32_t width, gt_error *err) {
    if (loss->kind == GT_LOSS_BCE_WITH_LOGITS && loss->class_count > 1 && loss->class_count != width)
        return GT_FAIL(err, GT_EINVAL, "pos_weight has %d values, but there are %d outputs",
                       loss->class_count, width);
    if (loss->kind != GT_LOSS_CROSS_ENTROPY)
        return GT_OK;
    int32_t steps = gt_loss_steps(loss), classes = width / steps;
    if (steps > 1 && (classes < 2 || width % steps != 0))
        return GT_FAIL(
            err, GT_EINVAL,
            "cross_entropy needs at least 2 classes a step, but the outputs are %d steps of %g; reshape them",
            steps, (double)width / steps);
    if (width < 2)
        return GT_FAIL(err, GT_EINVAL,
                       "cross_entropy needs at least 2 outputs, got %d; for one, use bce_with_logits", width);
    if (loss->class_weights && loss->class_count != classes)
        return GT_FAIL(err, GT_EINVAL, "class_weights has %d values, but there are %d classes",
                       loss->class_count, classes);
    return GT_OK;
}

/* Enough to show how a target differs from a whole number. */
static int digits_of(gt_dtype dtype) {
    return dtype == GT_FLOAT64 ? DBL_DECIMAL_DIG : FLT_DECIMAL_DIG;
}

static gt_status check_labels(const gt_loss *loss, gt_dtype dtype, const void *y, int64_t rows, int32_t width,
                              gt_error *err) {
    int32_t steps = gt_loss_steps(loss), classes = width / steps;
    for (int64_t i = 0; i < rows * steps; i++) {
        double label = gt_element_at(dtype, y, i);
        if (!(label >= 1 && label <= classes && label == (int32_t)label) &&
            !(loss->ignores && label == loss->ignored_label))
            return GT_FAIL(err, GT_EINVAL,
                           "row %lld has the label %.*g; labels are whole numbers from 1 to %d",
                           (long long)(i / steps) + 1, digits_of(dtype), label, classes);
    }
    return GT_OK;
}

gt_status gt_loss_check_columns(const gt_loss *loss, int64_t columns, int32_t width, gt_error *err) {
    GT_TRY(check_width(loss, width, err));
    if (gt_loss_has_labels(loss, columns))
        return GT_OK;
    if (loss->steps > 1 && (columns != width || loss->ignores))
        return GT_FAIL(err, GT_EINVAL,
                       "the targets have %lld columns, but the outputs are %d x %d, so cross_entropy expects "
                       "%d labels a row",
                       (long long)columns, loss->steps, width / loss->steps, loss->steps);
    if (loss->ignores)
        return GT_FAIL(err, GT_EINVAL,
                       "the targets have %lld columns, but with ignore cross_entropy expects one of labels",
                       (long long)columns);
    if (columns != width)
        return GT_FAIL(err, GT_EINVAL, "the targets have %lld columns, but %s expects %d%s",
                       (long long)columns, gt_loss_names[loss->kind], width,
                       loss->kind == GT_LOSS_CROSS_ENTROPY ? ", or one of labels" : "");
    return GT_OK;
}

gt_status gt_loss_check_targets(const gt_loss *loss, gt_dtype dtype, const void *y, int64_t rows,
                                int64_t columns, int32_t width, gt_error *err) {
    if (loss->kind == GT_LOSS_NODE)
        return GT_OK;
    GT_TRY(gt_loss_check_columns(loss, columns, width, err));
    if (gt_loss_has_labels(loss, columns))
        return check_labels(loss, dtype, y, rows, width, err);
    for (int64_t i = 0; gt_loss_limits_targets(loss) && i < rows * columns; i++) {
        double target = gt_element_at(dtype, y, i);
        if (!(target >= 0 && target <= 1))
            return GT_FAIL(err, GT_EINVAL, "row %lld has the target %.*g; %s expects targets in [0, 1]",
                           (long long)(i / columns) + 1, digits_of(dtype), target, gt_loss_names[loss->kind]);
    }
    return GT_OK;
}

double gt_loss_constant_value(const gt_loss *loss, const gt_loss_constant *constant, gt_dtype dtype) {
    switch (constant->number) {
    case GT_DELTA: return loss->delta;
    case GT_KEPT_SHARE: return 1 - gt_rounded_to(dtype, loss->smoothing);
    case GT_SPREAD_SHARE: return gt_rounded_to(dtype, loss->smoothing) / constant->index;
    case GT_CLASS_WEIGHT: break;
    }
    return loss->class_weights[constant->index];
}

/* No pass looks at the value, as long as the constant is not a factor of a term of a long sum. */
static gt_node add_number(gt_builder *b, const gt_loss *loss, gt_loss_number number, int32_t index) {
    gt_loss_constant constant = {b->graph->slot_count, loss->term, number, index};
    gt_loss_constants *noted = loss->constants;
    if (noted && b->status == GT_OK)
        b->status = GT_RESERVE_ITEMS(*noted, (int64_t)noted->count + 1, b->err);
    if (noted && b->status == GT_OK)
        noted->at[noted->count++] = constant;
    return gt_add_constant(b, gt_loss_constant_value(loss, &constant, b->graph->dtype));
}

/* y * if_one + (1 - y) * if_zero, where a side with no weight may be infinite. It subtracts,
 * since an add would join the sum over the outputs, and so cut each output's map in two. */
static gt_node mix(gt_builder *b, gt_node y, gt_node if_one, gt_node if_zero) {
    gt_node positive = APPLY2(SCALE, y, if_one);
    return APPLY2(SUBTRACT, positive, APPLY2(SCALE, APPLY2(SUBTRACT, y, gt_add_constant(b, 1)), if_zero));
}

static gt_node bce_of_logit(gt_builder *b, const gt_loss *loss, int32_t column, gt_node y, gt_node logit) {
    gt_node if_one = APPLY1(SOFTPLUS, APPLY1(NEGATE, logit));
    if (loss->class_weights)
        if_one = APPLY2(MULTIPLY, if_one,
                        add_number(b, loss, GT_CLASS_WEIGHT, loss->class_count > 1 ? column : 0));
    return mix(b, y, if_one, APPLY1(SOFTPLUS, logit));
}

/* How far a probability may be from 0.5, with room for rounding. */
static const float REACH = 0.50001F;

gt_status gt_loss_check_probability(double value, gt_error *err) {
    if (!(fabs(value - 0.5) > REACH))
        return GT_OK;
    return GT_FAIL(err, GT_EINVAL,
                   "bce takes probabilities in [0, 1], but a prediction is %.9g; use bce_with_logits, or end "
                   "the model with a sigmoid",
                   value);
}

/* 0 for a probability, and otherwise NaN. Clipping alone would leave such an output without a gradient. */
static gt_node guard(gt_builder *b, gt_node p) {
    gt_node distance = APPLY1(DETACH, APPLY1(ABS, APPLY2(SUBTRACT, p, gt_add_constant(b, 0.5))));
    gt_node root = APPLY1(SQRT, APPLY2(SUBTRACT, gt_add_constant(b, REACH), distance));
    return APPLY2(MULTIPLY, root, gt_add_constant(b, 0));
}

gt_node gt_loss_guarded_probability(const gt_graph *g, gt_node node) {
    static const struct {
        gt_op op;
        int operand;
    } path[] = {{GT_OP_SQRT, 0}, {GT_OP_SUBTRACT, 1}, {GT_OP_DETACH, 0}, {GT_OP_ABS, 0}, {GT_OP_SUBTRACT, 0}};
    for (size_t i = 0; i < GT_LENGTH(path) && node != GT_NO_NODE; i++)
        node = gt_op_of(g, node) == path[i].op ? gt_operand(g, node, path[i].operand) : GT_NO_NODE;
    return node;
}

static gt_node bce_of_probability(gt_builder *b, gt_node y, gt_node p) {
    p = APPLY2(SUBTRACT, p, guard(b, p));
    const double margin = b->graph->dtype == GT_FLOAT64 ? 1e-15 : 1e-7;
    p = APPLY2(MAX, p, gt_add_constant(b, margin));
    p = APPLY2(MIN, p, gt_add_constant(b, 1 - margin));
    gt_node if_one = APPLY1(LOG, p);
    return APPLY1(NEGATE, mix(b, y, if_one, APPLY1(LOG, APPLY2(SUBTRACT, gt_add_constant(b, 1), p))));
}

static gt_node element_loss(gt_builder *b, const gt_loss *loss, int32_t column, gt_node y, gt_node p) {
    if (loss->kind == GT_LOSS_BCE_WITH_LOGITS)
        return bce_of_logit(b, loss, column, y, p);
    if (loss->kind == GT_LOSS_BCE) {
        bool has_logit = gt_op_of(b->graph, p) == GT_OP_SIGMOID;
        return has_logit ? bce_of_logit(b, loss, column, y, gt_operand(b->graph, p, 0))
                         : bce_of_probability(b, y, p);
    }
    gt_node difference = APPLY2(SUBTRACT, p, y);
    if (loss->kind == GT_LOSS_MSE)
        return APPLY2(MULTIPLY, difference, difference);
    gt_node distance = APPLY1(ABS, difference);
    if (loss->kind == GT_LOSS_MAE)
        return distance;
    gt_node near = APPLY2(MIN, distance, add_number(b, loss, GT_DELTA, 0));
    return APPLY2(MULTIPLY, near, APPLY2(SUBTRACT, distance, APPLY2(DIVIDE, near, gt_add_constant(b, 2))));
}

static gt_node smoothed(gt_builder *b, const gt_loss *loss, gt_node y, int32_t classes) {
    if (loss->smoothing == 0)
        return y;
    gt_node kept = APPLY2(MULTIPLY, y, add_number(b, loss, GT_KEPT_SHARE, 0));
    return APPLY2(ADD, kept, add_number(b, loss, GT_SPREAD_SHARE, classes));
}

/* Shifted by the largest logit, so that nothing overflows and nothing large cancels. Each class
 * has its own copy of the shift and the logarithm, which lets its term be one map. */
static gt_node cross_entropy_of_logits(gt_builder *b, const gt_loss *loss, const gt_node *y,
                                       const gt_node *logits, int32_t width) {
    gt_node largest = GT_NO_NODE, total = GT_NO_NODE, sum = GT_NO_NODE;
    for (int32_t k = 0; k < width; k++)
        largest = gt_add_to_chain(b, GT_OP_MAX, largest, logits[k]);
    for (int32_t k = 0; k < width; k++)
        total = gt_add_to_chain(b, GT_OP_ADD, total,
                                APPLY1(EXP, APPLY2(SUBTRACT, logits[k], APPLY1(DETACH, largest))));
    for (int32_t k = 0; k < width; k++) {
        gt_node shifted = APPLY2(SUBTRACT, logits[k], APPLY1(DETACH, largest));
        gt_node surprise = APPLY2(SUBTRACT, APPLY1(LOG, total), shifted);
        gt_node weight = smoothed(b, loss, y[k], width);
        if (loss->class_weights)
            weight = APPLY2(MULTIPLY, weight, add_number(b, loss, GT_CLASS_WEIGHT, k));
        sum = gt_add_to_chain(b, GT_OP_ADD, sum, APPLY2(SCALE, weight, surprise));
    }
    return sum;
}

static gt_node cross_entropy(gt_builder *b, const gt_loss *loss, const gt_node *y, const gt_node *predictions,
                             int32_t width) {
    gt_node *logits = NULL;
    if (b->status == GT_OK)
        b->status = gt_find_softmax_logits(b->graph, predictions, width, &logits, b->err);
    gt_node node = cross_entropy_of_logits(b, loss, y, logits ? logits : predictions, width);
    free(logits);
    return node;
}

static gt_node mean_of(gt_builder *b, gt_node sum, int32_t count) {
    return count == 1 ? sum : APPLY2(DIVIDE, sum, gt_add_constant(b, count));
}

static gt_node is_label(gt_builder *b, gt_node value, double label) {
    gt_node distance = APPLY1(ABS, APPLY2(SUBTRACT, value, gt_add_constant(b, label)));
    return APPLY2(LESS, distance, gt_add_constant(b, FLT_EPSILON));
}

/* `matches` gets 1 for the label's class and 0 for the others. The divisor makes a NaN of any other value. */
static gt_node cross_entropy_of_label(gt_builder *b, const gt_loss *loss, gt_node label, gt_node is_ignored,
                                      const gt_node *logits, int32_t width, gt_node *matches) {
    gt_node total = is_ignored;
    for (int32_t k = 0; k < width; k++) {
        matches[k] = is_label(b, label, k + 1);
        total = gt_add_to_chain(b, GT_OP_ADD, total, matches[k]);
    }
    return APPLY2(DIVIDE, cross_entropy(b, loss, matches, logits, width), total);
}

static gt_node mean_over_labels(gt_builder *b, const gt_loss *loss, const gt_node *labels,
                                const gt_node *predictions, int32_t width) {
    int32_t steps = gt_loss_steps(loss), classes = width / steps;
    gt_node *matches = b->status == GT_OK ? gt_allocate((size_t)classes, sizeof *matches, b->err) : NULL;
    if (!matches) {
        b->status = b->status == GT_OK ? GT_ENOMEM : b->status;
        return 0;
    }
    gt_node sum = GT_NO_NODE, count = GT_NO_NODE;
    for (int32_t step = 0; step < steps; step++, predictions += classes) {
        gt_node is_ignored = loss->ignores ? is_label(b, labels[step], loss->ignored_label) : GT_NO_NODE;
        gt_node own =
            cross_entropy_of_label(b, loss, labels[step], is_ignored, predictions, classes, matches);
        if (loss->ignores) {
            gt_node counts = APPLY2(SUBTRACT, gt_add_constant(b, 1), is_ignored);
            own = APPLY2(SCALE, counts, own);
            count = gt_add_to_chain(b, GT_OP_ADD, count, counts);
        }
        sum = gt_add_to_chain(b, GT_OP_ADD, sum, own);
    }
    free(matches);
    return loss->ignores ? APPLY2(DIVIDE, sum, APPLY2(MAX, count, gt_add_constant(b, 1)))
                         : mean_of(b, sum, steps);
}

static int32_t repeat_within(const gt_graph *g, gt_node node, int depth) {
    int32_t found = gt_named_repeat(gt_name_of_node(g, node));
    for (int which = 0; found == GT_NO_REPEAT && depth > 0 && which < gt_op_arity[gt_op_of(g, node)]; which++)
        found = repeat_within(g, gt_operand(g, node, which), depth - 1);
    return found;
}

/* A softmax is power / total, or power * (1 / total). */
int32_t gt_repeat_with_logit(const gt_graph *g, const gt_loss *loss, gt_node prediction) {
    gt_op op = gt_op_of(g, gt_scalar_of(g, gt_value_id(g, prediction)).node);
    if (loss->kind == GT_LOSS_BCE && op == GT_OP_SIGMOID)
        return repeat_within(g, prediction, 0);
    bool may_be_softmax = loss->kind == GT_LOSS_CROSS_ENTROPY && (op == GT_OP_DIVIDE || op == GT_OP_MULTIPLY);
    return may_be_softmax ? repeat_within(g, prediction, 2) : GT_NO_REPEAT;
}

gt_node gt_lower_loss(gt_builder *b, const gt_loss *loss, const gt_node *targets, int32_t columns,
                      const gt_node *predictions, int32_t width) {
    if (loss->kind == GT_LOSS_NODE)
        return loss->node;
    if (gt_loss_has_labels(loss, columns))
        return mean_over_labels(b, loss, targets, predictions, width);
    bool has_classes = loss->kind == GT_LOSS_CROSS_ENTROPY;
    int32_t size = has_classes ? width / gt_loss_steps(loss) : 1;
    gt_node sum = GT_NO_NODE;
    for (int32_t k = 0; k < width; k += size)
        sum = gt_add_to_chain(b, GT_OP_ADD, sum,
                              has_classes ? cross_entropy(b, loss, targets + k, predictions + k, size)
                                          : element_loss(b, loss, k, targets[k], predictions[k]));
    return mean_of(b, sum, width / size);
}

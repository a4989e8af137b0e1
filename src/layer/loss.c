#include "layer/loss.h"

#include <float.h>
#include <math.h>

const char *const gt_loss_names[] = {"mse",           "mae",    "huber", "bce", "bce_with_logits",
                                     "cross_entropy", "custom", NULL};

#define APPLY1(op, x) gt_add_unary(b, GT_OP_##op, x)
#define APPLY2(op, x, y) gt_add_binary(b, GT_OP_##op, x, y)

gt_status gt_loss_check_width(const gt_loss *loss, int32_t width, gt_error *err) {
    if (loss->kind != GT_LOSS_CROSS_ENTROPY)
        return GT_OK;
    if (width < 2)
        return GT_FAIL(err, GT_EINVAL,
                       "cross_entropy needs at least 2 outputs, got %d; for one, use bce_with_logits", width);
    if (loss->class_weights && loss->class_count != width)
        return GT_FAIL(err, GT_EINVAL, "class_weights has %d values, but there are %d classes",
                       loss->class_count, width);
    return GT_OK;
}

static gt_status check_labels(const float *y, int64_t rows, int32_t classes, gt_error *err) {
    for (int64_t row = 0; row < rows; row++)
        if (!(y[row] >= 1 && y[row] <= (float)classes && y[row] == floorf(y[row])))
            return GT_FAIL(err, GT_EINVAL,
                           "row %lld has the label %.9g; labels are whole numbers from 1 to %d",
                           (long long)row + 1, y[row], classes);
    return GT_OK;
}

gt_status gt_loss_check_targets(const gt_loss *loss, const float *y, int64_t rows, int64_t columns,
                                int32_t width, gt_error *err) {
    if (loss->kind == GT_LOSS_NODE)
        return GT_OK;
    GT_TRY(gt_loss_check_width(loss, width, err));
    bool classes = loss->kind == GT_LOSS_CROSS_ENTROPY;
    if (classes && columns == 1)
        return check_labels(y, rows, width, err);
    if (columns != width)
        return GT_FAIL(err, GT_EINVAL, "the targets have %lld columns, but %s expects %d%s",
                       (long long)columns, gt_loss_names[loss->kind], width,
                       classes ? ", or one of labels" : "");
    for (int64_t i = 0; gt_loss_limits_targets(loss) && i < rows * columns; i++)
        if (!(y[i] >= 0 && y[i] <= 1))
            return GT_FAIL(err, GT_EINVAL, "row %lld has the target %.9g; %s expects targets in [0, 1]",
                           (long long)(i / columns) + 1, y[i], gt_loss_names[loss->kind]);
    return GT_OK;
}

/* y * if_one + (1 - y) * if_zero, where a side with no weight may be infinite. It subtracts,
 * since an add would join the sum over the outputs, and so cut each output's map in two. */
static gt_node mix(gt_builder *b, gt_node y, gt_node if_one, gt_node if_zero) {
    gt_node positive = APPLY2(SCALE, y, if_one);
    return APPLY2(SUBTRACT, positive, APPLY2(SCALE, APPLY2(SUBTRACT, y, gt_add_constant(b, 1)), if_zero));
}

static gt_node bce_of_logit(gt_builder *b, gt_node y, gt_node logit) {
    gt_node if_one = APPLY1(SOFTPLUS, APPLY1(NEGATE, logit));
    return mix(b, y, if_one, APPLY1(SOFTPLUS, logit));
}

static gt_node bce_of_probability(gt_builder *b, gt_node y, gt_node p) {
    p = APPLY2(MAX, p, gt_add_constant(b, 1e-7F));
    p = APPLY2(MIN, p, gt_add_constant(b, (float)(1 - 1e-7)));
    gt_node if_one = APPLY1(LOG, p);
    return APPLY1(NEGATE, mix(b, y, if_one, APPLY1(LOG, APPLY2(SUBTRACT, gt_add_constant(b, 1), p))));
}

static gt_node element_loss(gt_builder *b, const gt_loss *loss, gt_node y, gt_node p, bool prefer_logits) {
    if (loss->kind == GT_LOSS_BCE_WITH_LOGITS)
        return bce_of_logit(b, y, p);
    if (loss->kind == GT_LOSS_BCE) {
        bool has_logit = prefer_logits && gt_op_of(b->graph, p) == GT_OP_SIGMOID;
        return has_logit ? bce_of_logit(b, y, gt_operand(b->graph, p, 0)) : bce_of_probability(b, y, p);
    }
    gt_node difference = APPLY2(SUBTRACT, p, y);
    if (loss->kind == GT_LOSS_MSE)
        return APPLY2(MULTIPLY, difference, difference);
    gt_node distance = APPLY1(ABS, difference);
    if (loss->kind == GT_LOSS_MAE)
        return distance;
    gt_node near = APPLY2(MIN, distance, gt_add_constant(b, loss->delta));
    return APPLY2(MULTIPLY, near, APPLY2(SUBTRACT, distance, APPLY2(DIVIDE, near, gt_add_constant(b, 2))));
}

/* Shifted by the largest logit, so that nothing overflows and nothing large cancels. Each class
 * has its own copy of the shift and the logarithm, which lets its term be one map. */
static gt_node cross_entropy(gt_builder *b, const gt_loss *loss, const gt_node *y, const gt_node *logits,
                             int32_t width) {
    gt_node largest = GT_NO_NODE, total = GT_NO_NODE, sum = GT_NO_NODE;
    for (int32_t k = 0; k < width; k++)
        largest = gt_add_to_chain(b, GT_OP_MAX, largest, logits[k]);
    for (int32_t k = 0; k < width; k++)
        total = gt_add_to_chain(b, GT_OP_ADD, total,
                                APPLY1(EXP, APPLY2(SUBTRACT, logits[k], APPLY1(DETACH, largest))));
    for (int32_t k = 0; k < width; k++) {
        gt_node shifted = APPLY2(SUBTRACT, logits[k], APPLY1(DETACH, largest));
        gt_node surprise = APPLY2(SUBTRACT, APPLY1(LOG, total), shifted);
        gt_node weight =
            loss->class_weights ? APPLY2(MULTIPLY, y[k], gt_add_constant(b, loss->class_weights[k])) : y[k];
        sum = gt_add_to_chain(b, GT_OP_ADD, sum, APPLY2(SCALE, weight, surprise));
    }
    return sum;
}

gt_node gt_lower_loss(gt_builder *b, const gt_loss *loss, const gt_node *targets, const gt_node *predictions,
                      int32_t width, bool prefer_logits) {
    if (loss->kind == GT_LOSS_NODE)
        return loss->node;
    if (loss->kind == GT_LOSS_CROSS_ENTROPY)
        return cross_entropy(b, loss, targets, predictions, width);
    gt_node sum = GT_NO_NODE;
    for (int32_t k = 0; k < width; k++)
        sum = gt_add_to_chain(b, GT_OP_ADD, sum,
                              element_loss(b, loss, targets[k], predictions[k], prefer_logits));
    return width == 1 ? sum : APPLY2(DIVIDE, sum, gt_add_constant(b, (float)width));
}

gt_node gt_lower_label_loss(gt_builder *b, const gt_loss *loss, gt_node label, const gt_node *logits,
                            int32_t width, gt_node *scratch) {
    gt_node matches = GT_NO_NODE;
    for (int32_t k = 0; k < width; k++) {
        gt_node distance = APPLY1(ABS, APPLY2(SUBTRACT, label, gt_add_constant(b, (float)(k + 1))));
        scratch[k] = APPLY2(LESS, distance, gt_add_constant(b, FLT_EPSILON));
        matches = gt_add_to_chain(b, GT_OP_ADD, matches, scratch[k]);
    }
    return APPLY2(DIVIDE, cross_entropy(b, loss, scratch, logits, width), matches);
}

/* Finds where a loss stopped being finite, by running the failed step on the reference engine. */
#include "base/host_kernels.h"
#include "graph/reference.h"
#include "train/train.h"

typedef struct {
    gt_builder builder;
    const gt_training *training;
    const gt_step *step;
    int32_t rows;
    gt_node largest_output;
} inquiry;

static bool is_bad(double value) {
    return !isfinite((float)value);
}

/* Follows bad values back from the loss, so that a NaN in a branch not taken is not blamed. */
static gt_node origin_of(const gt_graph *g, const double *value, gt_node node) {
    for (int which = 0; which < gt_arity_of(g, node); which++) {
        bool is_taken =
            gt_op_of(g, node) != GT_OP_SELECT || which == (value[gt_operand(g, node, 0)] != 0 ? 1 : 2);
        if (is_taken && is_bad(value[gt_operand(g, node, which)])) {
            node = gt_operand(g, node, which);
            which = -1;
        }
    }
    return node;
}

static gt_status read_row(const gt_tensor *tensor, int row, int32_t columns, float *out, gt_error *err) {
    return columns ? gt_tensor_read(tensor, (int64_t)row * columns, out, columns, err) : GT_OK;
}

static gt_status blame(const inquiry *job, gt_node node, double value, int row, gt_error *err) {
    const gt_graph *g = job->builder.graph;
    const char *shown = isnan(value) ? "NaN" : "infinite", *op = gt_op_names[gt_op_of(g, node)];
    if (gt_op_of(g, node) == GT_OP_TARGET)
        return GT_FAIL(err, GT_EDIVERGED, "the loss is not finite: row %d, column %d of y is %s", row + 1,
                       gt_leaf_number(g, node) + 1, shown);
    if (gt_op_of(g, node) == GT_OP_INPUT)
        return GT_FAIL(err, GT_EDIVERGED,
                       "the loss is not finite: node %d (input) is %s, from row %d, column %d of x", node + 1,
                       shown, row + 1, gt_leaf_number(g, node) + 1);
    if (node >= job->builder.before.count)
        return GT_FAIL(err, GT_EDIVERGED,
                       "the loss is not finite: at row %d it overflows on outputs as large as that of node "
                       "%d; try a lower learning rate or clip_norm",
                       row + 1, job->largest_output + 1);
    return GT_FAIL(err, GT_EDIVERGED,
                   "the loss is not finite: node %d (%s) is the first that is %s, at row %d", node + 1, op,
                   shown, row + 1);
}

static gt_status inquire(gt_arena *arena, void *context, gt_error *err) {
    inquiry *job = context;
    const gt_graph *g = job->builder.graph;
    const gt_data *data = job->training->data;
    const gt_step *step = job->step;
    gt_node loss = gt_model_lower_loss(&job->builder, job->training->loss, true);
    GT_TRY(job->builder.status);
    gt_order order = gt_order_from(arena, g, &loss, 1);
    double *value = GT_TAKE(arena, double, g->count);
    float *x = GT_TAKE(arena, float, g->inputs.count),
          *y = GT_TAKE(arena, float, GT_MAX(g->targets.count, data->y_columns));
    bool labels = job->training->loss->kind == GT_LOSS_CROSS_ENTROPY && data->y_columns == 1;

    for (int place = step->first_row; place < step->first_row + job->rows; place++) {
        int row = gt_shuffled_row(step->shuffle_key, step->shuffled_rows, place);
        GT_TRY(read_row(&data->x, row, g->inputs.count, x, err));
        GT_TRY(read_row(&data->y, row, data->y_columns, y, err));
        for (int32_t k = g->outputs.count - 1; labels && k >= 0; k--)
            y[k] = (float)(y[0] == (float)(k + 1));
        gt_reference_forward(g, &order, &(gt_row){g->values, x, y, 1, true, step->random_key, place}, value);
        for (int32_t i = 0; i < g->outputs.count; i++)
            if (i == 0 || fabs(value[g->outputs.at[i]]) > fabs(value[job->largest_output]))
                job->largest_output = g->outputs.at[i];
        gt_node bad = is_bad(value[loss]) ? origin_of(g, value, loss) : GT_NO_NODE;
        /* What overflows float32 on the way can come back into range in float64. */
        for (int32_t i = 0; bad == GT_NO_NODE && i < order.count; i++)
            if (is_bad(value[order.nodes[i]]) && isfinite(value[order.nodes[i]]))
                bad = order.nodes[i];
        if (bad != GT_NO_NODE)
            return blame(job, bad, value[bad], row, err);
    }
    return GT_FAIL(err, GT_EDIVERGED,
                   "the loss is not finite in float32, though every node is finite in float64");
}

gt_status gt_explain_divergence(gt_model *model, const gt_training *training, const gt_step *step,
                                int32_t rows, gt_error *err) {
    GT_TRY(gt_model_pull(model, err));
    inquiry job = {.builder = gt_build(&model->graph, err), .training = training, .step = step, .rows = rows};
    gt_status status = gt_with_arena(inquire, &job, err);
    gt_build_undo(&job.builder);
    return status == GT_ENOMEM ? GT_FAIL(err, GT_EDIVERGED, "the loss is not finite") : status;
}

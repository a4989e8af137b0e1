#include "runtime/divergence.h"

#include <stdio.h>

#include "base/host_kernels.h"
#include "graph/lookup.h"
#include "graph/reference.h"
#include "graph/unroll.h"
#include "runtime/planning.h"

typedef struct {
    gt_builder builder;
    const gt_failed_step *failed;
    const gt_graph *graph; /* the model's with its loss, or the term's */
    gt_node loss;
    void *x, *y;   /* of one row */
    double *value; /* by node */
    gt_node largest_output;
    const gt_term *term; /* NULL without any */
    gt_composition composition;
    int32_t x_columns, first_x, first_y; /* the last two are where the term's columns start */
    char where[32];
} inquiry;

static bool is_bad(const gt_graph *g, double value) {
    return !isfinite(gt_rounded_to(g->dtype, value));
}

/* The operand that the node's value comes from, when it has chosen one. */
static gt_node chosen_by(const gt_graph *g, const double *value, gt_node node) {
    gt_op op = gt_op_of(g, node);
    if (op == GT_OP_LOOKUP)
        return gt_column_item(g, gt_operand(g, node, 1),
                              gt_rounded_to(g->dtype, value[gt_operand(g, node, 0)]));
    return op == GT_OP_SELECT ? gt_operand(g, node, value[gt_operand(g, node, 0)] != 0 ? 1 : 2) : GT_NO_NODE;
}

/* Follows bad values back from the loss, so that a NaN in a branch not taken is not blamed. */
static gt_node origin_of(const gt_graph *g, const double *value, gt_node node) {
    for (;;) {
        gt_node next = chosen_by(g, value, node);
        for (int i = 0; next == GT_NO_NODE && i < gt_count_reads(g, node); i++)
            next = is_bad(g, value[gt_read_by(g, node, i)]) ? gt_read_by(g, node, i) : next;
        if (next == GT_NO_NODE)
            return node;
        node = next;
    }
}

static gt_status read_values(const gt_tensor *tensor, int64_t first, int32_t count, void *out,
                             gt_error *err) {
    return count ? gt_tensor_read(tensor, first, out, count, err) : GT_OK;
}

/* The id that a script knows the node by, or 0 for a part of the loss. */
static long long id_of(const inquiry *job, gt_scalar s) {
    int32_t own = job->builder.before.count;
    s.node = s.node < own ? s.node : job->term ? job->composition.origins.at[s.node - own] : GT_NO_NODE;
    return s.node == GT_NO_NODE ? 0 : gt_id_of_scalar(job->builder.graph, s) + 1;
}

/* Within a dot, the first product or partial sum that is bad. */
static gt_scalar find_bad_part(const gt_graph *g, gt_node node, const double *values, double *value) {
    int32_t length = gt_op_of(g, node) == GT_OP_DOT ? gt_dot_length(g, node) : 0;
    double sum = 0;
    for (int32_t k = 0; k < length; k++) {
        double product = gt_sum_of_terms(g, node, k, k + 1, values);
        sum += product;
        if (is_bad(g, product) || (is_bad(g, sum) && k < length - 1)) {
            *value = is_bad(g, product) ? product : sum;
            return (gt_scalar){node, is_bad(g, product) ? k : 0, k + 1, false};
        }
    }
    *value = values[node];
    return (gt_scalar){.node = node};
}

static gt_status blame(const inquiry *job, const gt_graph *g, gt_node node, int row, gt_error *err) {
    double value;
    gt_scalar part = find_bad_part(g, node, job->value, &value);
    const char *shown = isnan(value) ? "NaN" : "infinite", *op = gt_op_names[gt_op_of_scalar(g, part)];
    if (gt_op_of(g, node) == GT_OP_TARGET)
        return GT_FAIL(err, GT_EDIVERGED, "the loss%s is not finite: row %d, column %d of y is %s",
                       job->where, row + 1, gt_leaf_number(g, node) + 1, shown);
    if (gt_op_of(g, node) == GT_OP_INPUT)
        return GT_FAIL(err, GT_EDIVERGED,
                       "the loss%s is not finite: node %lld (input) is %s, from row %d, column %d of x",
                       job->where, id_of(job, part), shown, row + 1, gt_leaf_number(g, node) + 1);
    if (id_of(job, part) == 0)
        return GT_FAIL(err, GT_EDIVERGED,
                       "the loss%s is not finite: at row %d it overflows on outputs as large as that of node "
                       "%lld; try a lower learning rate or clip_norm",
                       job->where, row + 1, id_of(job, (gt_scalar){.node = job->largest_output}));
    return GT_FAIL(err, GT_EDIVERGED,
                   "the loss%s is not finite: node %lld (%s) is the first that is %s, at row %d", job->where,
                   id_of(job, part), op, shown, row + 1);
}

/* Computes the nodes of the order for the row at this place of the epoch, which is *row of the data. */
static gt_status run_row(const inquiry *job, const gt_order *order, int place, int *row, gt_error *err) {
    const gt_graph *g = job->graph;
    const gt_term *term = job->term;
    const gt_failed_step *failed = job->failed;
    const gt_data *data = failed->data;
    int32_t y_columns = term ? term->y_columns + term->is_weighted : data->y_columns;
    bool labels = !term && failed->loss && gt_loss_has_one_hot_labels(failed->loss, data->y_columns);
    int64_t at = *row = gt_shuffled_row(failed->step.shuffle_key, failed->step.shuffled_rows, place);
    GT_TRY(read_values(&data->x, at * job->x_columns + job->first_x, g->inputs.count, job->x, err));
    GT_TRY(read_values(&data->y, at * data->y_columns + job->first_y, y_columns, job->y, err));
    for (int32_t k = g->outputs.count - 1; labels && k >= 0; k--)
        gt_set_element(g->dtype, job->y, k, gt_element_at(g->dtype, job->y, 0) == k + 1);
    gt_row leaves = {g->values, job->x, job->y, 1, failed->is_training, failed->step.random_key, place, NULL};
    gt_reference_forward(g, order, &leaves, job->value);
    *row = term && term->rows > 0 ? *row % term->rows : *row;
    return GT_OK;
}

static gt_status find_bad_value(gt_arena *arena, inquiry *job, gt_error *err) {
    const gt_graph *g = job->graph;
    const double *value = job->value;
    gt_order order = gt_order_from(arena, g, &job->loss, 1);
    bool has_batch_sums = gt_has_op(g, GT_OP_BATCH_SUM);
    for (int i = 0, row; i < job->failed->rows; i++) {
        GT_TRY(run_row(job, &order, job->failed->step.first_row + i, &row, err));
        if (job->term && job->term->is_weighted && gt_element_at(g->dtype, job->y, job->term->y_columns) == 0)
            continue;
        for (int32_t k = 0; k < g->outputs.count; k++)
            if (k == 0 || fabs(value[g->outputs.at[k]]) > fabs(value[job->largest_output]))
                job->largest_output = g->outputs.at[k];
        gt_node bad = is_bad(g, value[job->loss]) ? origin_of(g, value, job->loss) : GT_NO_NODE;
        /* A row alone has other batch sums, so only its leaves can be blamed. */
        if (has_batch_sums && (bad == GT_NO_NODE || gt_arity_of(g, bad) > 0))
            continue;
        gt_node probability = bad == GT_NO_NODE ? bad : gt_loss_guarded_probability(g, bad);
        if (probability != GT_NO_NODE && gt_loss_check_probability(value[probability], err) != GT_OK)
            return GT_EDIVERGED;
        /* What overflows float32 on the way can come back into range in float64. */
        for (int32_t k = 0; bad == GT_NO_NODE && k < order.count; k++)
            if (is_bad(g, value[order.nodes[k]]) && isfinite(value[order.nodes[k]]))
                bad = order.nodes[k];
        if (bad != GT_NO_NODE)
            return blame(job, g, bad, row, err);
    }
    return GT_OK;
}

static gt_status blame_index(const inquiry *job, gt_node index, int32_t length, int row, gt_error *err) {
    char where[128];
    gt_op op = gt_op_of(job->graph, index);
    if (op == GT_OP_INPUT || op == GT_OP_TARGET)
        snprintf(where, sizeof where, " in row %d, column %d of %s%s", row + 1,
                 gt_leaf_number(job->graph, index) + 1, op == GT_OP_INPUT ? "x" : "y", job->where);
    else
        snprintf(where, sizeof where, " in row %d%s", row + 1, job->where);
    gt_blame_index(job->value[index], length, where, err);
    return GT_EDIVERGED;
}

/* Each index that the call used, operands first, with the length of the shortest column that it is used on.
 */
static void list_indices(gt_arena *arena, const inquiry *job, gt_ints *indices, int32_t *lengths) {
    const gt_graph *g = job->graph;
    gt_ints roots = {0};
    for (int32_t i = 0; i <= g->outputs.count; i++)
        if (i < g->outputs.count || job->loss != GT_NO_NODE)
            GT_PUSH(arena, roots, i < g->outputs.count ? g->outputs.at[i] : job->loss);
    gt_order order = gt_order_from(arena, g, roots.at, roots.count);
    int32_t *column_lengths = GT_TAKE(arena, int32_t, g->count);
    for (const gt_node *node = order.nodes; node < order.nodes + order.count; node++) {
        if (gt_op_of(g, *node) != GT_OP_LOOKUP)
            continue;
        gt_node index = gt_operand(g, *node, 0), column = gt_operand(g, *node, 1);
        if (column_lengths[column] == 0)
            column_lengths[column] = gt_column_length(g, column);
        if (lengths[index] == 0)
            GT_PUSH(arena, *indices, index);
        lengths[index] = GT_MIN(lengths[index] ? lengths[index] : INT32_MAX, column_lengths[column]);
    }
}

/* Only the indices are computed, since a prediction may have many rows. */
static gt_status find_bad_index(gt_arena *arena, inquiry *job, gt_error *err) {
    gt_ints indices = {0};
    int32_t *lengths = GT_TAKE(arena, int32_t, job->graph->count);
    list_indices(arena, job, &indices, lengths);
    gt_order order = gt_order_from(arena, job->graph, indices.at, indices.count);
    for (int i = 0, row; indices.count > 0 && i < job->failed->rows; i++) {
        GT_TRY(run_row(job, &order, job->failed->step.first_row + i, &row, err));
        for (const gt_node *index = indices.at; index < indices.at + indices.count; index++)
            if (!gt_is_index(gt_rounded_to(job->graph->dtype, job->value[*index]), lengths[*index]))
                return blame_index(job, *index, lengths[*index], row, err);
    }
    return GT_OK;
}

/* Gives GT_OK if it finds nothing. */
static gt_status inquire(gt_arena *arena, void *context, gt_error *err) {
    inquiry *job = context;
    const gt_failed_step *failed = job->failed;
    const gt_graph *g = job->graph = job->term ? &job->composition.graph : job->builder.graph;
    if (job->term)
        GT_TRY(gt_compose(arena, job->builder.graph, job->term, 1, false, &job->composition, err));
    job->loss = job->term      ? job->composition.loss
                : failed->loss ? gt_model_lower_loss(&job->builder, failed->loss, failed->data->y_columns)
                               : GT_NO_NODE;
    GT_TRY(job->builder.status);
    job->value = GT_TAKE(arena, double, g->count);
    job->x = GT_TAKE(arena, double, g->inputs.count);
    job->y = GT_TAKE(arena, double, GT_MAX(g->targets.count, failed->data->y_columns));
    return (failed->has_bad_index ? find_bad_index : find_bad_value)(arena, job, err);
}

/* Gives GT_OK if it finds nothing. */
static gt_status inquire_of_terms(gt_graph *g, const gt_failed_step *failed, gt_error *err) {
    const gt_data *data = failed->data;
    inquiry job = {gt_build(g, err), failed, .x_columns = gt_input_count(g, data)};
    gt_status status = data->term_count == 0 ? gt_with_arena(inquire, &job, err) : GT_OK;
    gt_build_undo(&job.builder);
    for (int32_t i = 0; status == GT_OK && i < data->term_count; i++) {
        job.term = &data->terms[i];
        if (data->term_count > 1)
            snprintf(job.where, sizeof job.where, " of term %d", i + 1);
        status = gt_with_arena(inquire, &job, err);
        gt_graph_free(&job.composition.graph);
        job.composition = (gt_composition){0};
        job.first_x += job.term->view.input_count;
        job.first_y += job.term->y_columns + job.term->is_weighted;
    }
    return status;
}

typedef struct {
    const gt_graph *graph;
    gt_failed_step failed;
    gt_graph unrolled;
} unrolled_inquiry;

static gt_status inquire_unrolled(gt_arena *arena, void *context, gt_error *err) {
    unrolled_inquiry *job = context;
    gt_data data = *job->failed.data;
    GT_TRY(gt_unroll_copy(job->graph, &job->unrolled, err));
    data.terms = gt_unrolled_terms(arena, &job->unrolled, job->graph, data.terms, data.term_count);
    job->failed.loss = gt_unrolled_loss(arena, &job->unrolled, job->graph, job->failed.loss);
    job->failed.data = &data;
    return inquire_of_terms(&job->unrolled, &job->failed, err);
}

gt_status gt_explain_failure(gt_model *model, const gt_failed_step *failed, gt_error *err) {
    GT_TRY(gt_model_pull(model, err));
    unrolled_inquiry job = {&model->graph, .failed = *failed};
    gt_status status = model->graph.repeats.count > 0 ? gt_with_arena(inquire_unrolled, &job, err)
                                                      : inquire_of_terms(&model->graph, failed, err);
    gt_graph_free(&job.unrolled);
    if (status != GT_OK && status != GT_ENOMEM)
        return status;
    if (failed->has_bad_index)
        return GT_FAIL(err, GT_EDIVERGED, "in %s, a lookup's index is not a whole number in range",
                       gt_dtype_names[model->graph.dtype]);
    return GT_FAIL(err, GT_EDIVERGED, "the loss is not finite%s",
                   status == GT_OK && model->graph.dtype == GT_FLOAT32 &&
                           !gt_has_op(&model->graph, GT_OP_BATCH_SUM)
                       ? " in float32, though every node is finite in float64"
                       : "");
}

#include "runtime/minimize/jacobian.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "graph/derive.h"
#include "graph/expand.h"
#include "graph/squares.h"
#include "runtime/infer.h"
#include "tensor/operations.h"

enum { HOST_BLOCK = 16 << 20, DEVICE_BLOCK = 256 << 20 }; /* bytes of the Jacobian at a time */

/* From so many parameters on, the linear algebra costs more than the Jacobian. Its rows are then aligned,
 * which makes cuBLAS a sixth faster. */
enum { MANY_PARAMETERS = 128, ROW_ALIGNMENT = 16 };

#define WAY_OUT "; use method = \"lbfgs\""

typedef struct {
    const gt_objective *objective;
    const gt_term_model *source;
    gt_jacobian_term *term;
    int32_t pitch;
    bool of_losses;
} derivation;

static gt_status refuse_loss(const derivation *d, gt_node culprit, gt_error *err) {
    const gt_graph *g = &d->term->model.graph, *source = &d->source->model.graph;
    gt_scalar origin = gt_scalar_of(source, culprit);
    int32_t added = origin.node - (source->count - d->source->origins.count);
    origin.node = added < 0 ? origin.node : d->source->origins.at[added];
    if (origin.node == GT_NO_NODE)
        return GT_FAIL(err, GT_EINVAL,
                       "Levenberg-Marquardt needs a sum of squares, which this loss is not" WAY_OUT);
    return GT_FAIL(
        err, GT_EINVAL,
        "Levenberg-Marquardt needs a sum of squares, but the loss has node %lld (%s) as a term" WAY_OUT,
        (long long)gt_id_of_scalar(source, origin) + 1, gt_op_names[gt_op_of(g, culprit)]);
}

static void count_residuals(gt_arena *arena, gt_builder *b, gt_jacobian_term *term, const gt_ints *residuals,
                            const gt_ints *coefficients) {
    const gt_graph *g = &term->model.graph;
    gt_order order = gt_order_from(arena, g, residuals->at, residuals->count);
    const bool *varies = gt_varying(arena, g, &order);
    term->residuals = residuals->count;
    term->unmasked_count = GT_NO_NODE;
    for (int32_t i = 0; i < residuals->count; i++) {
        gt_node coefficient = coefficients->at[i];
        if (coefficient != GT_NO_NODE && varies[coefficient]) {
            gt_node counts = gt_add_binary(b, GT_OP_LESS, gt_add_constant(b, 0), coefficient);
            term->unmasked_count = gt_add_to_chain(b, GT_OP_ADD, term->unmasked_count, counts);
        } else if (varies[residuals->at[i]]) {
            term->plain_count++;
        } else {
            term->invariant_count++;
        }
    }
}

static gt_status derive(gt_arena *arena, void *context, gt_error *err) {
    const derivation *d = context;
    gt_ints nodes = {0}, *parameters = &nodes; /* the term's graph is expanded, so its nodes are their ids */
    for (int32_t i = 0; i < d->objective->parameter_ids.count; i++)
        GT_PUSH(arena, nodes, (gt_node)d->objective->parameter_ids.at[i]);
    gt_node loss = (gt_node)gt_id_of(&d->source->model.graph, d->source->loss.node);
    d->term->loss = (gt_loss){GT_LOSS_NODE, .node = loss, .of_prediction = true};
    gt_graph *g = &d->term->model.graph;
    gt_builder builder = gt_build(g, err);
    gt_ints residuals = {0}, coefficients = {0}, outputs = {0};
    gt_node culprit;
    if (d->of_losses) {
        GT_PUSH(arena, residuals, loss);
        GT_PUSH(arena, coefficients, GT_NO_NODE);
    } else if (gt_find_residuals(arena, &builder, loss, parameters, &residuals, &coefficients, &culprit) !=
               GT_OK) {
        return builder.status == GT_OK ? refuse_loss(d, culprit, err) : builder.status;
    }
    count_residuals(arena, &builder, d->term, &residuals, &coefficients);
    d->term->scale = gt_add_value(&builder, 1, GT_FROZEN);
    for (int32_t i = 0; i < residuals.count; i++)
        residuals.at[i] = gt_add_binary(&builder, GT_OP_MULTIPLY, residuals.at[i], d->term->scale);
    const gt_node half =
        d->of_losses ? gt_add_binary(&builder, GT_OP_MULTIPLY, gt_add_constant(&builder, 0.5), d->term->scale)
                     : GT_NO_NODE;
    GT_TRY(builder.status);
    int64_t entries = (int64_t)residuals.count * parameters->count;
    gt_error cause;
    if (gt_graph_reserve(g, entries, 0, &cause) != GT_OK)
        return GT_FAIL(err, GT_ENOMEM, "a row has %d residuals and %d parameters, so %.800s" WAY_OUT,
                       residuals.count, parameters->count, cause.text);
    gt_node *jacobian = GT_TAKE(arena, gt_node, entries);
    GT_TRY(gt_derive_jacobian(arena, g, &residuals, parameters, jacobian, err));
    for (int32_t i = 0; i < residuals.count; i++)
        for (int32_t j = 0; j < d->pitch; j++)
            GT_PUSH(arena, outputs,
                    j < parameters->count ? *jacobian++
                    : d->of_losses        ? half
                                          : residuals.at[i]);
    return gt_graph_set_outputs(g, outputs.at, outputs.count, err);
}

gt_status gt_jacobian_build(gt_jacobian *j, const gt_objective *o, bool of_losses, gt_error *err) {
    const int32_t size = o->parameters.count;
    j->is_of_losses = of_losses;
    j->pitch = size < MANY_PARAMETERS ? size + 1 : (size / ROW_ALIGNMENT + 1) * ROW_ALIGNMENT;
    j->terms = gt_allocate((size_t)o->term_count, sizeof *j->terms, err);
    j->block_values = gt_allocate((size_t)size, sizeof *j->block_values, err);
    if (!j->terms || !j->block_values)
        return GT_ENOMEM;
    for (const gt_term_model *source = o->terms; source < o->terms + o->term_count; source++) {
        if (source->ties_rows)
            return GT_FAIL(
                err, GT_EINVAL,
                "Levenberg-Marquardt needs each row's residuals apart, but gt.batch_mean ties them" WAY_OUT);
        gt_jacobian_term *term = &j->terms[j->term_count++];
        term->model.settings = source->model.settings;
        GT_TRY(gt_expand_copy(&source->model.graph, NULL, &term->model.graph, err));
        GT_TRY(gt_with_arena(derive, &(derivation){o, source, term, j->pitch, of_losses}, err));
    }
    return GT_OK;
}

void gt_jacobian_free(gt_jacobian *j) {
    for (int32_t i = 0; i < j->term_count; i++)
        gt_model_free(&j->terms[i].model);
    free(j->terms);
    free(j->block_values);
    gt_buffer_free(&j->block);
    gt_buffer_free(&j->doubles);
    gt_buffer_free(&j->zeros);
    *j = (gt_jacobian){0};
}

static gt_tensor some_rows(gt_tensor all, int64_t all_rows, int64_t first, int64_t count) {
    if (!all.buffer.device)
        return all;
    int64_t columns = gt_shape_count(&all.shape) / all_rows;
    return (gt_tensor){all.buffer, all.first + (size_t)(first * columns), {2, {count, columns}}, all.dtype};
}

static gt_status reserve(gt_buffer *buffer, gt_device *device, gt_dtype dtype, int64_t count, gt_tensor *out,
                         gt_error *err) {
    GT_TRY(gt_buffer_reserve(buffer, device, gt_bytes_of(dtype, count), err));
    *out = (gt_tensor){*buffer, 0, {1, {count}}, dtype};
    return GT_OK;
}

/* On the block's own device, by adding doubles to it. */
static gt_status widen(gt_jacobian *j, gt_tensor *block, gt_error *err) {
    gt_tensor floats = *block, zeros;
    GT_TRY(reserve(&j->zeros, floats.buffer.device, GT_FLOAT64, floats.shape.size[0], &zeros, err));
    GT_TRY(reserve(&j->doubles, floats.buffer.device, GT_FLOAT64, floats.shape.size[0], block, err));
    return gt_tensor_elementwise(GT_ELEMENTWISE_ADD, block,
                                 (gt_tensor_or_number[]){{.tensor = &floats}, {.tensor = &zeros}}, err);
}

/* A row's random numbers follow its position in the call, so a term that draws any is one block. */
static int64_t rows_in_block(const gt_jacobian *j, const gt_objective *o, int32_t number,
                             const gt_device *device) {
    const int64_t room = (device->is_host ? HOST_BLOCK : DEVICE_BLOCK) / (int64_t)sizeof(double);
    return o->terms[number].draws ? o->problem->terms[number].data.rows
                                  : GT_MAX(room / GT_MAX(j->terms[number].model.graph.outputs.count, 1), 1);
}

static void set_values(const gt_jacobian *j, const gt_objective *o, const double *values) {
    for (int32_t i = 0; i < j->term_count; i++) {
        const gt_objective_term *given = &o->problem->terms[i];
        gt_graph *g = &j->terms[i].model.graph;
        gt_set_slot_value(g, gt_leaf_number(g, j->terms[i].scale), sqrt(given->weight / given->data.rows));
        gt_set_parameters(o, &j->terms[i].model, values);
    }
}

/* So that a term needs only one program, a Jacobian that ever gives the loss always does. */
static bool gives_loss(const gt_jacobian *j, const gt_objective *o, const gt_device *device) {
    return o->parameters.count >= MANY_PARAMETERS && j->term_count == 1 && j->terms->residuals > 0 &&
           o->problem->terms->data.rows <= rows_in_block(j, o, 0, device);
}

/* *loss is the term's mean over these rows, if the Jacobian gives that. */
static gt_status fill_block(gt_jacobian *j, const gt_objective *o, int32_t number, const gt_data *rows,
                            gt_device *device, double *loss, gt_error *err) {
    gt_jacobian_term *term = &j->terms[number];
    if ((int64_t)rows->rows * term->residuals > INT32_MAX)
        return GT_FAIL(err, GT_ENOMEM, "a loss with random numbers may have at most %d residuals" WAY_OUT,
                       INT32_MAX);
    gt_tensor block;
    j->has_block = false;
    GT_TRY(gt_check_going_on(o, err));
    GT_TRY(reserve(&j->block, device, term->model.graph.dtype,
                   (int64_t)rows->rows * term->model.graph.outputs.count, &block, err));
    return gt_model_predict(&term->model, rows, gives_loss(j, o, device) ? &term->loss : NULL,
                            gt_key_of_term(o, number), &block, loss, err);
}

static gt_status add_block(gt_jacobian *j, const gt_jacobian_term *term, int32_t rows, gt_linear_model *into,
                           bool is_first, gt_error *err) {
    const int32_t count = rows * term->residuals;
    gt_tensor block = {j->block, 0, {1, {(int64_t)count * j->pitch}}, term->model.graph.dtype};
    if (block.dtype != GT_FLOAT64)
        GT_TRY(widen(j, &block, err));
    return into->calls->add_rows(into, block.buffer.memory, count, j->pitch, is_first, err);
}

static gt_status add_term(gt_jacobian *j, const gt_objective *o, int32_t number, gt_linear_model *into,
                          bool *is_empty, gt_error *err) {
    const gt_data all = gt_rows_of_term(&o->problem->terms[number]);
    const int64_t most = rows_in_block(j, o, number, into->device);
    for (int64_t first = 0; first < all.rows; first += most, *is_empty = false) {
        int64_t count = GT_MIN(most, all.rows - first);
        gt_data rows = {some_rows(all.x, all.rows, first, count), some_rows(all.y, all.rows, first, count),
                        (int32_t)count, .y_columns = all.y_columns};
        GT_TRY(fill_block(j, o, number, &rows, into->device, &(double){0}, err));
        GT_TRY(add_block(j, &j->terms[number], rows.rows, into, *is_empty, err));
    }
    return GT_OK;
}

gt_status gt_loss_with_jacobian(gt_jacobian *j, gt_objective *o, const double *values,
                                const gt_linear_model *model, double *loss, gt_error *err) {
    j->has_block = false;
    if (!gives_loss(j, o, model->device))
        return gt_objective_loss(o, values, loss, err);
    const gt_data rows = gt_rows_of_term(o->problem->terms);
    set_values(j, o, values);
    GT_TRY(fill_block(j, o, 0, &rows, model->device, loss, err));
    *loss *= o->problem->terms->weight;
    memcpy(j->block_values, values, (size_t)o->parameters.count * sizeof *values);
    j->has_block = true;
    return GT_OK;
}

gt_status gt_linearize(gt_jacobian *j, const gt_objective *o, const double *values, gt_linear_model *into,
                       gt_error *err) {
    if (j->has_block && j->block.device == into->device &&
        memcmp(values, j->block_values, (size_t)o->parameters.count * sizeof *values) == 0) {
        GT_TRY(add_block(j, j->terms, o->problem->terms->data.rows, into, true, err));
        return into->calls->finish(into, err);
    }
    bool is_empty = true;
    set_values(j, o, values);
    for (int32_t i = 0; i < j->term_count; i++)
        if (j->terms[i].residuals > 0)
            GT_TRY(add_term(j, o, i, into, &is_empty, err));
    return into->calls->finish(into, err);
}

/* By a copy without outputs, so that no Jacobian is computed. */
static gt_status count_unmasked(const gt_jacobian_term *term, const gt_data *rows, uint64_t key,
                                double *count, gt_error *err) {
    gt_model counter = {.settings = term->model.settings};
    gt_loss mean_count = {GT_LOSS_NODE, .node = term->unmasked_count, .of_prediction = true};
    GT_TRY(gt_graph_copy(&term->model.graph, &counter.graph, err));
    counter.graph.outputs.count = 0;
    gt_status status = gt_model_predict(&counter, rows, &mean_count, key, NULL, count, err);
    gt_model_free(&counter);
    *count = round(*count * rows->rows);
    return status;
}

gt_status gt_count_residuals(const gt_jacobian *j, const gt_objective *o, double *count, gt_error *err) {
    *count = 0;
    for (int32_t i = 0; i < j->term_count; i++) {
        const gt_jacobian_term *term = &j->terms[i];
        const gt_data rows = gt_rows_of_term(&o->problem->terms[i]);
        double unmasked = 0;
        if (term->unmasked_count != GT_NO_NODE)
            GT_TRY(count_unmasked(term, &rows, gt_key_of_term(o, i), &unmasked, err));
        *count += unmasked + (double)term->plain_count * rows.rows + term->invariant_count;
    }
    return GT_OK;
}

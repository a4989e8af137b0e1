/* jacobian.h: the residuals of an objective and their derivatives, as the outputs of compiled models. */
#ifndef GT_JACOBIAN_H
#define GT_JACOBIAN_H
#include "runtime/minimize/linear_model.h"
#include "runtime/minimize/objective.h"

typedef struct {
    gt_model model; /* its outputs for one row of data are rows of [J r] */
    gt_loss loss;
    gt_node scale; /* a constant that gives the residuals their share of the objective */
    int32_t residuals;
    /* Of those, how many are the same in every row, and how many others every row has. The rest have a weight
     * or a select that may silence them; the node, or GT_NO_NODE, counts those of a row that are not. */
    int32_t invariant_count, plain_count;
    gt_node unmasked_count;
} gt_jacobian_term;

/* Starts zeroed. */
typedef struct {
    gt_jacobian_term *terms;
    int32_t term_count;
    gt_buffer block, doubles, zeros; /* the last two are for a graph of floats */
    int32_t pitch;                   /* of the rows of [J r] */
    double *block_values;            /* of the parameters, when `has_block` */
    bool has_block;                  /* of all rows, from gt_loss_with_jacobian */
    bool is_of_losses;
} gt_jacobian;

/* Fails unless each term's loss is a sum of squares. With `of_losses` it may be any: J then has the gradient
 * of each row's loss, and r is a constant that makes J'r half the objective's gradient, as it is for squares.
 */
gt_status gt_jacobian_build(gt_jacobian *jacobian, const gt_objective *objective, bool of_losses,
                            gt_error *err);
/* Leaves it zeroed. */
void gt_jacobian_free(gt_jacobian *jacobian);

/* The objective's loss. Where that costs little beside the linear model's work, the same pass computes the
 * Jacobian, and keeps it for a gt_linearize at these values. */
gt_status gt_loss_with_jacobian(gt_jacobian *jacobian, gt_objective *objective, const double *values,
                                const gt_linear_model *model, double *loss, gt_error *err);
/* Fills the linear model at these values of the parameters. */
gt_status gt_linearize(gt_jacobian *jacobian, const gt_objective *objective, const double *values,
                       gt_linear_model *into, gt_error *err);
/* How many residuals the data has. One that is the same in every row counts once. */
gt_status gt_count_residuals(const gt_jacobian *jacobian, const gt_objective *objective, double *count,
                             gt_error *err);
#endif

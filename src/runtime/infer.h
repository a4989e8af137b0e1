/* infer.h: runs that leave the parameters alone. They take any number of rows, a part at a time.
 * The caller has checked the data's shape and targets. `key` fixes the random numbers. */
#ifndef GT_INFER_H
#define GT_INFER_H
#include "graph/dots.h"
#include "runtime/model.h"

/* Fills `result` (rows x outputs, on any device) unless it is NULL, and *value with the mean loss
 * unless `loss` is NULL. */
gt_status gt_model_predict(gt_model *model, const gt_data *data, const gt_loss *loss, uint64_t key,
                           const gt_tensor *result, double *value, gt_error *err);

/* Sets the model's gradients, and *value to the mean loss. */
gt_status gt_model_backward(gt_model *model, const gt_data *data, const gt_loss *loss, uint64_t key,
                            double *value, gt_error *err);
typedef gt_status gt_gradient_taker(void *context, const gt_tensor *gradients, gt_error *err);
/* The same without the host, for a model that is run in no other way. `values` stand in for the slots from
 * `first` on. `take` gets their gradients from each part of the rows. */
gt_status gt_model_backward_on_device(gt_model *model, const gt_data *data, const gt_loss *loss, uint64_t key,
                                      const gt_tensor *values, int32_t first, gt_gradient_taker *take,
                                      void *context, double *value, gt_error *err);
/* The last backward's gradient by a node that is the same for all rows. */
gt_status gt_model_gradient(gt_model *model, gt_id id, double *gradient, gt_error *err);

/* Fills zeroed host arrays of nodes x rows, in the graph's dtype; `gradients` only with a loss. */
gt_status gt_model_trace(gt_model *model, const gt_data *data, const gt_loss *loss, uint64_t key,
                         void *values, void *gradients, gt_error *err);

/* The mean loss of predictions (x, with `width` columns) against targets, computed on `device`. */
gt_status gt_compute_loss(gt_device *device, const gt_loss *loss, const gt_data *data, int32_t width,
                          double *value, gt_error *err);
#endif

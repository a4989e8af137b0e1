/* transposed.h: the gradient of a convolution's sources as a convolution of its own, so that each value has
 * one writer. */
#ifndef GT_TRANSPOSED_H
#define GT_TRANSPOSED_H
#include "compile/autodiff/gradients.h"

/* Gives false, and writes nothing, unless the sources are a run of channels that the taps read alike. */
bool gt_try_transposed_convolution(const gt_gradients *g, const gt_task *forward);
#endif

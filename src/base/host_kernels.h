/* host_kernels.h: compiles the functions that kernels/ shares with the host. Values are float
 * unless GT_REAL is defined first. */
#ifndef GT_HOST_KERNELS_H
#define GT_HOST_KERNELS_H
#include <tgmath.h>

#include "kernels/ops.h"
#include "kernels/step.h"

#ifndef GT_REAL
#define GT_REAL float
#endif
typedef GT_REAL gt_real;
#define GT_INLINE static inline __attribute__((always_inline, unused))
#define GT_GLOBAL

#include "kernels/op_functions.h"
#include "kernels/step_functions.h"
#endif

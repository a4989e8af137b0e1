#include "base/host_kernels.h"
#include "device/cpu/job.h"

float gt_library_value(gt_op op, float a) {
    return gt_value(op, a, 0, 0);
}

float gt_library_adjoint(gt_op op, float gradient, float a) {
    return gt_adjoint(op, 0, gradient, a, 0, 0, gt_library_value(op, a));
}

/* cuda.h: NVIDIA cards, through the driver, NVRTC and cuBLASLt, all found at run time. */
#ifndef GT_CUDA_H
#define GT_CUDA_H
#include "device/registry.h"

extern const gt_backend gt_cuda_backend;

/* Compiles a module for sm_ARCHITECTURE and drops the result. A text of NULL stands for the static
 * kernels. `quickly` leaves the optimiser out, where NVRTC can. Needs NVRTC, but no card. */
gt_status gt_cuda_check_module(const char *text, int architecture, bool quickly, gt_error *err);
#endif

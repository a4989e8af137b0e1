/* cpu.h: the host as a device. */
#ifndef GT_CPU_H
#define GT_CPU_H
#include "device/registry.h"

extern const gt_backend gt_cpu_backend;
#endif

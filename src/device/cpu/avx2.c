/* The kernels for x86-64 processors with AVX2 and FMA. */
#include "device/cpu/vector/prelude.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx2,fma"))), apply_to = function)
#else
#pragma GCC target("avx2,fma")
#endif
#define LANES 8
#define BLOCK_ROWS 6
#include "device/cpu/vector/kernels.h"
#ifdef __clang__
#pragma clang attribute pop
#endif

const gt_cpu_kernels gt_avx2_kernels = KERNELS("avx2");
#endif

/* The kernels for x86-64 processors with AVX-512. */
#include "device/cpu/vector/prelude.h"

#ifdef __x86_64__
#include <immintrin.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((target("avx512f,avx512vl,avx512dq,avx512bw,avx2,fma"))),         \
                             apply_to = function)
#else
#pragma GCC target("avx512f,avx512vl,avx512dq,avx512bw,avx2,fma")
#endif
#define LANES 16
#define BLOCK_ROWS 8
#include "device/cpu/vector/kernels.h"
#ifdef __clang__
#pragma clang attribute pop
#endif

const gt_cpu_kernels gt_avx512_kernels = KERNELS("avx512");
#endif

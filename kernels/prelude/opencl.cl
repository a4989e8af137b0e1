/* opencl.cl: what the other kernel files need from their language, in the terms of OpenCL C 1.2. */
#ifdef cl_khr_fp64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

#ifdef GT_IN_DOUBLES
typedef double gt_real;
typedef double4 gt_real4;
#else
typedef float gt_real;
typedef float4 gt_real4;
#endif
typedef ulong gt_size;

/* A name in the kernel files that OpenCL reserves. */
#define half gt_half

#define GT_INLINE static inline __attribute__((always_inline))
#define GT_RARELY_CALLED GT_INLINE
#define GT_KERNEL __kernel __attribute__((reqd_work_group_size(GT_BLOCK, 1, 1))) void
#define GT_GLOBAL __global
#define GT_LOCAL __local
#define GT_SHARED __local __attribute__((aligned(sizeof(gt_real4))))
#define GT_BY_VALUE const
/* The host finds a kernel that has this parameter by its text, and passes a buffer. */
#define GT_LARGE(type) __global const type *large
#define GT_LARGE_ADDRESS(type) large
#define GT_VIEW(type) const type
/* So that a product's stage of floats fits in the 32 KiB that every device has. */
#define GT_SMALL_TILE_LOADS 8
#define GT_THREAD ((int)get_local_id(0))
#define GT_BLOCK_NUMBER ((int)get_group_id(0))
#define GT_BLOCK_COUNT ((int)get_num_groups(0))
#define GT_BARRIER() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#define GT_ATOMIC_ADD(address, integer) atomic_add(address, integer)
#define GT_ATOMIC_AND(address, integer) atomic_and(address, integer)
#define GT_ATOMIC_OR(address, integer) atomic_or(address, integer)
#define GT_ATOMIC_MIN(address, integer) atomic_min(address, integer)
#define GT_ATOMIC_MAX(address, integer) atomic_max(address, integer)
#define GT_LOAD_FRESH(address) (*(address))
#define GT_LOAD4(address) (*(__local const gt_real4 *)(address))

/* The queue is in order, so the last kernel has ended. */
#define gt_await_previous_kernel() ((void)0)
#define GT_KEEP_ORDER(is_independent) ((void)0)

/* The sum over each aligned run of `width` threads, a power of two, given to the run's first.
 * The whole block calls it. `scratch` has a number a thread. */
GT_INLINE gt_real gt_group_sum(gt_real value, int width, __local gt_real *scratch) {
    int lane = GT_THREAD & (width - 1);
    scratch[GT_THREAD] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane < 16) {
        for (int other = 16; other < width; other += 16)
            value += scratch[GT_THREAD + other];
        scratch[GT_THREAD] = value;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    if (lane == 0)
        for (int other = 1; other < min(width, 16); other++)
            value += scratch[GT_THREAD + other];
    return value;
}

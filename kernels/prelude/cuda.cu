/* cuda.cu: what the other kernel files need from their language, in CUDA's terms. */
#ifdef GT_IN_DOUBLES
typedef double gt_real;
struct __align__(16) gt_real4 {
    double x, y, z, w;
};
#define GT_SMALL_TILE_LOADS 8 /* so that a product's stage fits in 48 KiB */
#else
typedef float gt_real;
typedef float4 gt_real4;
#define GT_SMALL_TILE_LOADS 16
#endif
typedef unsigned long long gt_size;

#define GT_INLINE static __device__ __forceinline__
#define GT_RARELY_CALLED static __device__ __noinline__
#define GT_KERNEL extern "C" __global__ __launch_bounds__(GT_BLOCK) void
#define GT_GLOBAL
#define GT_LOCAL
#define GT_SHARED __shared__ __align__(16)
/* Lets a kernel take a parameter's address without a copy for each thread. Earlier cards make the copy. */
#if __CUDA_ARCH__ >= 700
#define GT_BY_VALUE const __grid_constant__
#else
#define GT_BY_VALUE const
#endif
/* A last parameter that may pass OpenCL's 1,024 bytes, its address, and a name for a part of it. */
#define GT_LARGE(type) GT_BY_VALUE type large
#define GT_LARGE_ADDRESS(type) (&large)
#define GT_VIEW(type) const type &
#define GT_THREAD ((int)threadIdx.x)
#define GT_BLOCK_NUMBER ((int)blockIdx.x)
#define GT_BLOCK_COUNT ((int)gridDim.x)
#define GT_BARRIER() __syncthreads()
#define GT_ATOMIC_ADD(address, integer) atomicAdd(address, integer)
#define GT_ATOMIC_AND(address, integer) atomicAnd(address, integer)
#define GT_ATOMIC_OR(address, integer) atomicOr(address, integer)
#define GT_ATOMIC_MIN(address, integer) atomicMin(address, integer)
#define GT_ATOMIC_MAX(address, integer) atomicMax(address, integer)
/* Not from a cache that an earlier kernel may have left stale. */
#define GT_LOAD_FRESH(address) __ldcg(address)
#define GT_LOAD4(address) (*(const gt_real4 *)(address))

GT_INLINE void gt_start_next_kernel(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/* Lets the next kernel be set up meanwhile, and waits for the last one's writes. Every kernel calls
 * it before it touches memory that a kernel writes. */
GT_INLINE void gt_await_previous_kernel(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
    gt_start_next_kernel();
}

/* So that a kernel that has not waited does not read what its processor had cached before. */
GT_INLINE void gt_forget_cached_values(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.acq_rel.gpu;" ::: "memory");
#endif
}

/* For a kernel that needs nothing from those that are running. All before them have ended. */
GT_INLINE void gt_join_running_kernels(void) {
    gt_start_next_kernel();
    gt_forget_cached_values();
}

/* One or the other. An independent kernel waits at its end, so that the next still waits for them all. */
struct gt_kernel_order {
    const bool is_independent;

    __device__ gt_kernel_order(bool independent) : is_independent(independent) {
        is_independent ? gt_join_running_kernels() : gt_await_previous_kernel();
    }

    __device__ ~gt_kernel_order() {
        if (is_independent)
            gt_await_previous_kernel();
    }
};
#define GT_KEEP_ORDER(is_independent) const gt_kernel_order gt_order(is_independent)

/* The sum over each aligned run of `width` threads, a power of two, given to the run's first.
 * The whole block calls it. `scratch` has a number a thread. */
GT_INLINE gt_real gt_group_sum(gt_real value, int width, gt_real *scratch) {
    for (int distance = min(width, 32) / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    if (width <= 32)
        return value;
    scratch[GT_THREAD] = value;
    __syncthreads();
    for (int warp = 32; GT_THREAD % width == 0 && warp < width; warp += 32)
        value += scratch[GT_THREAD + warp];
    return value;
}

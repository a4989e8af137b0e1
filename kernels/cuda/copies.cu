/* copies.cu: copies from global to shared memory that go on while the thread does. CUDA only. */

/* Copies `count` floats, from 0 to 4, and fills up to four with zeros. Both ends are aligned to four. */
GT_INLINE void gt_start_copy4(float *to, const float *from, int count) {
#if __CUDA_ARCH__ >= 800
    asm volatile(
        "cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
        "l"(from), "r"(4 * count)
        : "memory");
#else
    for (int i = 0; i < 4; i++)
        to[i] = i < count ? from[i] : 0;
#endif
}

GT_INLINE void gt_start_copy1(float *to, const float *from, int count) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], 4, %2;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
                 "l"(from), "r"(4 * count)
                 : "memory");
#else
    *to = count ? *from : 0;
#endif
}

GT_INLINE void gt_start_copy2(float *to, const float *from, int count) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.ca.shared.global [%0], [%1], 8, %2;" ::"r"((unsigned)__cvta_generic_to_shared(to)),
                 "l"(from), "r"(4 * count)
                 : "memory");
#else
    for (int i = 0; i < 2; i++)
        to[i] = i < count ? from[i] : 0;
#endif
}

template <int FLOATS> GT_INLINE void gt_start_copy(float *to, const float *from, int count) {
    FLOATS == 4   ? gt_start_copy4(to, from, count)
    : FLOATS == 2 ? gt_start_copy2(to, from, count)
                  : gt_start_copy1(to, from, count);
}

/* As gt_start_copy4, from any address. */
GT_INLINE void gt_start_unaligned_copy4(float *to, const float *from, int count) {
#pragma unroll
    for (int i = 0; i < 4; i++)
        gt_start_copy1(to + i, from + (i < count ? i : 0), i < count);
}

/* The whole block calls it, and then sees all copies. */
GT_INLINE void gt_await_copies(void) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" ::: "memory");
#endif
    __syncthreads();
}

GT_INLINE void gt_end_copy_group(void) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

/* As gt_await_copies, but for the latest groups. */
template <int LATEST> GT_INLINE void gt_await_copy_groups(void) {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_group %0;" ::"n"(LATEST) : "memory");
#endif
    __syncthreads();
}

GT_INLINE bool gt_is_aligned4(const float *start, int pitch) {
    return (gt_size)start % 16 == 0 && pitch % 4 == 0;
}

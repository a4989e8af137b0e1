/* clusters.cu: the blocks of a cluster, which can reach each other's shared memory. A launch without clusters
 * has clusters of one. CUDA only. */

/* Each block then sees what all have written. */
GT_INLINE void gt_await_cluster(void) {
#if __CUDA_ARCH__ >= 900
    asm volatile("barrier.cluster.arrive.aligned;\n\tbarrier.cluster.wait.aligned;" ::: "memory");
#else
    __syncthreads();
#endif
}

/* The same address in another block's shared memory. */
template <typename T> GT_INLINE T *gt_in_other_block(T *address, int block) {
#if __CUDA_ARCH__ >= 900
    asm("mapa.u64 %0, %0, %1;" : "+l"(address) : "r"(block));
#endif
    return address;
}

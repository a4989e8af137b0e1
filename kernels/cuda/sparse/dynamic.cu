/* dynamic.cu: makes the shared-memory SpMM or SDDMM after it one of dynamic layers, whose sizes are known
 * only to dynamic_layout.cu. */
#define GT_IS_DYNAMIC

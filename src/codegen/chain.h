/* chain.h: where a program's values live in kernels/chain.cu, and the text that follows from that. */
#ifndef GT_CHAIN_H
#define GT_CHAIN_H
#include "codegen/codegen.h"

/* A run of slots in registers. One that other tasks or bands touch too is `held` in shared memory. */
typedef struct {
    int32_t first, count;
    bool held;
    bool from_product; /* it is not held, and only products write it */
    int32_t stash;     /* for an outer product's input; else -1 */
} gt_band;

typedef struct {
    const gt_task *task;
    bool in_bands;
    int32_t weights, bias; /* a product's; the first to use the weights brings them */
    bool brings_weights;
} gt_link;

/* Places in shared memory count in bytes. It starts with each warp's held slots. */
typedef struct {
    GT_LIST(gt_link) links;
    GT_LIST(gt_band) bands;
    bool *held; /* by slot */
    int32_t held_count, gradient_stash;
    int32_t first_gradient; /* in U */
} gt_chain;

/* The band of exactly these slots, or -1. */
int32_t gt_find_band(const gt_chain *chain, int32_t first, int32_t count);
/* A module with the kernels of kernels/chain.cu. */
const char *gt_chain_kernels(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                             const gt_chain *chain);
#endif

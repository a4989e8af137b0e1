/* schedule.h: a program as a list of kernel launches, for any GPU back end. A schedule chooses
 * tiling, placement and barriers from the program's sizes and the card's limits, and nothing else:
 * the same request always gives the same launches. */
#ifndef GT_SCHEDULE_H
#define GT_SCHEDULE_H
#include "backend/run.h"
#include "ir/program.h"

#include "kernels/shared/launches.h" /* after the tasks that it builds on */

typedef struct {
    int32_t processors;
    int32_t shared_bytes;  /* that a fused kernel's block may have; 0 for no fused kernels */
    int32_t cluster;       /* blocks that can read each other's shared memory */
    bool has_warps;        /* so that the kernels marked CUDA only can run */
    bool has_tensor_cores; /* for bf16 */
    bool has_library;      /* for large GEMMs */
    /* Where compiling is slow: the operations from which a map gets a kernel of its own, in a short
     * run and in a long one. Smaller ones are interpreted. */
    int32_t compiled_map_work[2];
    bool separates_gemms; /* from gradient groups, whose barriers in branches PoCL miscompiles */
} gt_gpu_limits;

extern const gt_gpu_limits gt_typical_card;

enum { GT_STATIC_SHARED = 12 << 10 }; /* bytes that a fused kernel declares besides its launch's */

enum { GT_MOST_STITCHED = 64 }; /* tasks in one stitched kernel */

enum { GT_STATIC_MODULE = -1, GT_LIBRARY = -2 };

/* Calls a kernel with GT_KERNEL_PARAMETERS and then `argument`. For GT_LIBRARY, that is a gt_library_gemm. */
typedef struct {
    int32_t module;
    char name[40];
    int32_t blocks, threads, shared_bytes;
    int32_t cluster;    /* blocks in each, where the kernel has them */
    bool once;          /* before a run's first step, and not in each */
    bool follows_edges; /* only when the run's edges have changed, before all others */
    gt_spread spread;   /* but for its step */
    void *argument;
    size_t argument_bytes;
    const gt_batch_sum *batch_sum; /* whose sums it finishes, or NULL */
    const char *faster_module;     /* or NULL: gives the same bits, but is not worth compiling */
} gt_launch;

typedef struct {
    gt_arena arena;
    gt_schedule_kind kind;
    GT_LIST(gt_launch) launches; /* of one step; the resident schedule's one launch loops */
    GT_LIST(const char *) modules;
    gt_ints launch_tables; /* the workspace ends with it */
    int64_t launch_tables_start;
} gt_schedule;

/* *out, which must be zeroed, is the caller's even on failure: free its arena. */
gt_status gt_schedule_new(const gt_program *program, const gt_run *run, const gt_gpu_limits *limits,
                          gt_schedule *out, gt_error *err);

/* Writes each module that a typical card would compile for this run to FOLDER/HASH.cu. */
gt_status gt_write_kernel_texts(const char *folder, const gt_program *program, const gt_run *run,
                                gt_error *err);
#endif

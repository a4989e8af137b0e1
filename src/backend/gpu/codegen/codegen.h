/* codegen.h: kernel text for a program. Wiring lives in tables, so the text of maps depends only on
 * their expressions, and editing a graph rarely changes it. All text is in the arena. */
#ifndef GT_CODEGEN_H
#define GT_CODEGEN_H
#include "base/text.h"
#include "ir/program.h"

#include "kernels/shared/launches.h"

/* Whole modules lack only their language's prelude (kernels/prelude/cuda.cu). */

/* A module that starts with this line computes in float64. */
#define GT_DOUBLES_MARK "#define GT_IN_DOUBLES\n"
/* A module after the files of its prelude, from a list that ends with NULL. */
void gt_append_whole_module(gt_string *text, const char *const prelude[], const char *module);

/* The kernels that no model changes, in modules that can be compiled side by side: those for float32, and
 * then the same for float64. */
enum { GT_MODULES_A_DTYPE = 16, GT_STATIC_MODULES = 2 * GT_MODULES_A_DTYPE };
_Static_assert(GT_STATIC_MODULES <= 32, "a set of them is an unsigned");
const char *gt_static_kernels(gt_arena *arena, int module);
/* The module that holds the kernel of this name. */
int gt_static_module_of(const char *kernel, gt_dtype dtype);
/* Whether it is long to compile and of no use to a long run, and so waits until a launch needs it. */
bool gt_is_deferred_module(int module);
/* Appends files of kernels/, from a list that ends with NULL. */
void gt_append_kernel_files(gt_string *text, const char *const names[]);
/* The files that every module starts with. */
void gt_append_common_files(gt_string *text, gt_dtype dtype);

/* A map's code: its expression, whether it is the adjoint, and which operands get a gradient. */
typedef struct {
    uint64_t hash;
    const gt_task *task; /* one that has it */
} gt_variant;

typedef GT_LIST(gt_variant) gt_variants;

static inline bool gt_is_map(const gt_task *task) {
    return task->kind == GT_TASK_MAP || task->kind == GT_TASK_MAP_ADJOINT;
}

uint64_t gt_variant_hash(const gt_program *p, const gt_task *task);
int32_t gt_operand_count(const gt_program *p, const gt_task *task);
gt_op gt_leaf_op(const gt_program *p, const gt_task *task, int32_t leaf);

static inline bool gt_delivers(const gt_program *p, const gt_task *task, int32_t leaf) {
    return task->kind == GT_TASK_MAP_ADJOINT &&
           p->operands.at[task->map.operands + leaf].destination.mode != GT_SKIP;
}

/* Those of all the program's maps, in order of hash. */
gt_variants gt_find_variants(gt_arena *arena, const gt_program *p);
/* Appends two device functions for each. gt_map_HASH runs the task. gt_formula_HASH takes the leaves, and
 * then in an adjoint the result's gradient; it gives the result, or else each leaf's gradient. */
void gt_append_map_functions(gt_string *text, const gt_program *p, const gt_variants *variants);
/* A kernel, gt_map_HASH_kernel, for each; it takes a gt_map_task and then its operands. */
const char *gt_map_kernels(gt_arena *arena, const gt_program *p, const gt_variants *variants);
/* A module of the common files, then GT_FORMULA and the constants of kernels/cuda/elementwise/long_map.cu for
 * this task's variant, then these files. */
const char *gt_module_with_map(gt_arena *arena, const gt_program *p, const gt_task *task,
                               const char *const names[]);

/* A module with gt_stitched_kernel, whose threads take `vector` rows. `has_stage` is by the kind of stage. */
const char *gt_stitched_kernel(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                               const bool *has_stage, int32_t vector);

/* A float32 module of the common files and these, from a list that ends with NULL. */
const char *gt_module_of_files(gt_arena *arena, const char *const names[]);
/* The module with gt_members_kernel, which no model changes. */
const char *gt_member_kernel(gt_arena *arena);
/* Whether a fused kernel can run the task. */
bool gt_block_can_run(const gt_task *task);
/* Appends a block that runs a task, on the thread group that `group` points to. `sizes` is as for
 * gt_fused_kernel. */
void gt_append_task(gt_string *text, const gt_program *p, const gt_task *task, const char *group,
                    gt_loose_sizes *sizes);

typedef struct {
    const gt_task *const *tasks;
    int32_t task_count;
    int32_t tile_rows, threads;
    int32_t cluster; /* the resident schedule's blocks; 0 for the tile schedule */
    bool tabled;     /* the kernel reads its tasks from a task table, so that its text outlives edits */
    const gt_tabled_task *built_in_tasks; /* or NULL: the task table, to be built in after all */
} gt_fusion;

/* Whether the task is a GEMM that takes the form of kernels/cuda/fused/wide_gemm.cu. */
bool gt_is_wide_gemm(const gt_fusion *fusion, const gt_task *task);
/* Whether a round can run this map. */
bool gt_is_unary_map(const gt_program *p, const gt_task *task);
/* A module with this line is compiled without fusing a product and a sum, except where it calls fmaf. */
#define GT_AS_WRITTEN_MARK "#define GT_ROUNDS_AS_WRITTEN\n"
/* A module with gt_fused_kernel. Given `sizes`, it leaves the tasks' larger sizes and offsets to that
 * argument. */
const char *gt_fused_kernel(gt_arena *arena, const gt_program *p, const gt_variants *variants,
                            const gt_fusion *fusion, gt_loose_sizes *sizes);
#endif

/* scheduler.h: shared by the files that make a schedule. */
#ifndef GT_SCHEDULER_H
#define GT_SCHEDULER_H
#include "backend/gpu/codegen/codegen.h"
#include "backend/gpu/schedule/schedule.h"
#include "ir/spans.h"

enum { GT_BLOCKS_A_PROCESSOR = 64 }; /* past this, threads loop */

typedef struct gt_region gt_region;                 /* storage.h */
typedef struct gt_planned_stitch gt_planned_stitch; /* stitch.h */
typedef struct gt_dynamic_plan gt_dynamic_plan;     /* dynamic_sums.c */

typedef struct {
    gt_cast cast;
    gt_lifetime lifetime; /* of what it copies */
} gt_lasting_cast;

typedef struct {
    gt_arena *arena;
    const gt_program *program;
    const gt_run *run;
    const gt_gpu_limits *limits;
    gt_schedule *schedule;
    bool clips;
    bool tunes;              /* whether kernels that are faster, but need compiling, will pay */
    bool interprets_maps;    /* all of them, so that a new formula compiles nothing */
    const gt_task *gathered; /* the load of x, once GEMMs read the data themselves */
    gt_variants variants;
    int32_t map_module;                     /* GT_STATIC_MODULE until a map needs its own kernel */
    int64_t reserved_units, scratch_floats; /* of the workspace */
    gt_ints packed;                         /* offsets in the parameters */
    int32_t packed_offsets;                 /* where the launch tables have those, once they are packed */
    gt_dynamic_plan *dynamic;               /* or NULL */
    gt_ints rounded;                        /* likewise, of the weights that each step rounds to bf16 */
    int32_t first_row_launch;
    GT_LIST(gt_region) regions;
    GT_LIST(gt_lasting_cast) casts; /* launched so far */
    int32_t bf16_parameters;        /* an offset in the workspace, or -1 */
    gt_spans *spans;                /* by the program's task, filled on demand */
    gt_planned_stitch **stitches;   /* NULL, or by the program's task */
    int32_t stitch_module;

    /* Batch-invariant values, then the tasks that go row by row, then those that add over the rows. */
    const gt_task **tasks;
    int32_t task_count, first_row_task, end_row_task;
} gt_scheduler;

static inline int32_t gt_power_of_two(int64_t least) {
    int32_t power = 1;
    while (power < least)
        power *= 2;
    return power;
}

static inline int32_t gt_pieces(int64_t count, int64_t size) {
    return (int32_t)((count + size - 1) / size);
}

static inline int32_t gt_rows_of(const gt_scheduler *s, const gt_task *task) {
    return task->invariant ? 1 : s->run->rows;
}

/* The bytes of shared memory that a launch may ask for. */
static inline int32_t gt_shared_room(const gt_scheduler *s) {
    return s->limits->shared_bytes - GT_STATIC_SHARED;
}

/* NULL for a task that has launches of its own. */
static inline const gt_planned_stitch *gt_stitch_of(const gt_scheduler *s, const gt_task *task) {
    return s->stitches ? s->stitches[task - s->program->tasks.at] : NULL;
}

static inline bool gt_uses_bf16(const gt_scheduler *s) {
    return s->program->precision == GT_BF16 && s->limits->has_tensor_cores;
}

/* Appends a launch of GT_BLOCK threads over the run's rows, for the caller to adjust. */
gt_launch *gt_add_launch(gt_scheduler *s, const char *name, int32_t blocks, const void *argument,
                         size_t bytes);

void gt_move_last_launch(gt_scheduler *s, int32_t position);

/* The number of the module with this text, a block of the arena that the caller gives up. */
int32_t gt_add_module(gt_scheduler *s, const char *text);
#define GT_MODULE(s, ...)                                                                                    \
    gt_add_module(s, gt_module_of_files((s)->arena, (const char *const[]){__VA_ARGS__, NULL}))
#define GT_MODULE_WITH_MAP(s, task, ...)                                                                     \
    gt_add_module(                                                                                           \
        s, gt_module_with_map((s)->arena, (s)->program, task, (const char *const[]){__VA_ARGS__, NULL}))
/* An offset in the workspace, for as long as the schedule lasts. It starts as zeros. */
int32_t gt_reserve_workspace(gt_scheduler *s, int64_t floats);
/* Where a copy of the values, aligned to four, starts in the launch tables. */
int32_t gt_list(gt_scheduler *s, const void *values, int64_t count);
/* An index into the launch tables, which needs none for evenly spaced values. */
gt_index gt_list_index(gt_scheduler *s, const gt_ints *values);
/* Where, among the packed values, each step finds the parameters at these offsets (or GT_PACK_ONE,
 * GT_PACK_ZERO). */
int32_t gt_pack_parameters(gt_scheduler *s, const gt_ints *offsets);
/* Inserts the one launch that packs them all. */
void gt_launch_packing(gt_scheduler *s, int32_t position);

/* A launch or a few for one task. */
void gt_launch_task(gt_scheduler *s, const gt_task *task);
/* The operations that a map takes for a full batch. */
double gt_map_work(const gt_scheduler *s, const gt_task *task);
/* Sets the launch's spread and blocks, to cover items x rows with at most `widest` threads along the rows. */
gt_launch *gt_spread_over(gt_scheduler *s, const gt_task *task, gt_launch *launch, int32_t items,
                          int32_t widest);

/* For a GEMM or a weight-gradient GEMM. */
void gt_launch_gemm(gt_scheduler *s, const gt_task *task);
/* With its tile and parts chosen; a tile of 0 leaves it to the library. */
gt_matmul gt_matmul_of(const gt_scheduler *s, const gt_task *task);
int32_t gt_matmul_blocks(const gt_matmul *mm);
bool gt_is_small_gemm(const gt_scheduler *s, const gt_matmul *mm);
int32_t gt_small_gemm_bytes(const gt_matmul *mm);
/* Leaves a load out, and gives true, if all that reads it can read the data instead. */
bool gt_try_gathering(gt_scheduler *s, const gt_task *load);
/* Whether the task is a GEMM whose sources all come from the load. */
bool gt_multiplies_loaded(const gt_task *task, const gt_load *load);
bool gt_reads_data(const gt_scheduler *s, const gt_task *task);

/* A GEMM with patches does, and so does a narrow one on many rows. */
bool gt_suits_convolution_kernel(const gt_scheduler *s, const gt_task *task);
void gt_launch_convolution(gt_scheduler *s, const gt_task *task);
/* Whether the task of this number is a weight gradient with patches, or the first gradient of many calls. */
bool gt_suits_long_gradient(const gt_scheduler *s, int32_t number);
/* Takes the other calls out of the list of tasks. */
void gt_launch_long_gradient(gt_scheduler *s, int32_t number);

/* Launches a row task, and moves those after it that can run meanwhile. Gives how many it has launched. */
int32_t gt_launch_side_by_side(gt_scheduler *s, int32_t first);
/* Found once. */
const gt_spans *gt_spans_of(gt_scheduler *s, const gt_task *task);

/* Adds up the parts that the last launch left in the scratch. */
void gt_launch_adding_parts(gt_scheduler *s, const gt_matmul *mm);

/* The forms of kernels/cuda/sparse/staging.cu. */
bool gt_try_shared_spmm(gt_scheduler *s, const gt_task *task);
/* Launches a sum and the map after it as one, if they suit that. */
bool gt_try_shared_spmm_with_map(gt_scheduler *s, const gt_task *task, const gt_task *map);
bool gt_suits_shared_sddmm(gt_scheduler *s, const gt_task *task);
/* The tasks must be independent, and all accumulate or none. */
void gt_launch_shared_sddmm(gt_scheduler *s, const gt_task *const *tasks, int32_t count);

/* The tasks from end_row_task on. */
void gt_launch_gradients(gt_scheduler *s);

/* Each gives whether the program fits it. Tiles cover the row tasks, a chain also those that add over
 * the rows, which it drops from the list, and the resident schedule all. */
bool gt_try_fused_mlp(gt_scheduler *s);
bool gt_try_tiles(gt_scheduler *s);
bool gt_try_resident(gt_scheduler *s);
#endif

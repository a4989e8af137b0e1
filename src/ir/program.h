/* program.h: a graph compiled for one purpose: a list of tasks that any device can run, for any
 * number of rows. kernels/shared/tasks.h gives each task's contract. */
#ifndef GT_PROGRAM_H
#define GT_PROGRAM_H
#include "base/map.h"
#include "graph/walk.h"
#include "ir/parameter_layout.h"
#include "kernels/shared/step.h"
#include "kernels/shared/tasks.h"

typedef enum { GT_F32, GT_TF32, GT_BF16 } gt_precision;
/* On a GPU. One that a program does not fit gives way to the one before it. */
typedef enum { GT_ANY_SCHEDULE, GT_STEPS_SCHEDULE, GT_TILE_SCHEDULE, GT_RESIDENT_SCHEDULE } gt_schedule_kind;

typedef enum {
    GT_PREDICT,  /* outputs */
    GT_EVALUATE, /* outputs and the loss */
    GT_BACKWARD, /* the loss and the gradient of everything batch-invariant */
    GT_TRAIN,    /* the loss and an update */
    GT_TRACE     /* every node's value and, with a loss, gradient */
} gt_purpose;

/* An expression is a list of instructions, the last of which is its value. Each is an op and the
 * positions of its operands, a byte each. Its leaves are, in order, the map's operands: an input
 * is an activation, a const an offset in the parameters, and a random a stream. */
enum { GT_MAX_MAP_OPS = 64, GT_MAX_EXPRESSION = 3 * GT_MAX_MAP_OPS + 1 };

static inline int32_t gt_instruction(gt_op op, int a, int b, int c) {
    return (int32_t)((uint32_t)op | (uint32_t)a << 8 | (uint32_t)b << 16 | (uint32_t)c << 24);
}

static inline gt_op gt_instruction_op(int32_t instruction) {
    return (gt_op)(instruction & 0xff);
}

static inline int gt_instruction_operand(int32_t instruction, int which) {
    return (int)((uint32_t)instruction >> (8 * which + 8) & 0xff);
}

typedef enum {
    GT_STEP_DENSE,
    GT_STEP_SPARSE,
    GT_STEP_MAP,
    GT_STEP_REDUCE,
    GT_STEP_PAIRWISE,
    GT_STEP_LOOKUP,
    GT_STEP_BATCH_SUM
} gt_step_kind;

/* What the lifter found, as g:plan() shows it. */
typedef struct {
    gt_step_kind kind;
    int64_t nodes, terms;
    int32_t lanes, sources, positions;
    bool invariant, interpreted;
} gt_plan_step;

typedef struct {
    gt_node node;
    int32_t offset;
} gt_node_offset;

typedef struct {
    gt_id id;
    int32_t offset;
} gt_id_offset;

/* A program holds only while the constant in `slot` equals that in `other`, or else `value`. */
typedef struct {
    int32_t slot, other;
    double value;
} gt_assumption;

typedef GT_LIST(gt_assumption) gt_assumptions;

bool gt_assumption_holds(const gt_graph *g, gt_assumption assumption);

/* The times of the first and the last task that touch some memory. See gt_time_of. */
typedef struct {
    int32_t first, last;
} gt_lifetime;

/* A part of the activations that holds the same values throughout a lifetime. */
typedef struct {
    int32_t offset, count;
    gt_lifetime lifetime;
} gt_allocation;

/* The numbers of a dynamic layer's tasks, and the activations that its weights' gradients are made from. */
typedef struct {
    int32_t forward, transposed, gradient; /* only a sparse sum has the second, and may have GT_NONE */
    int32_t *sources, *gradients;          /* by source, and by unit */
    int32_t pieces[2];                     /* GT_NONE, or what adds the pieces of the first two's long rows */
    int32_t count, inputs, units;
} gt_dynamic_tasks;

struct gt_program {
    gt_arena arena; /* owns the lists */
    gt_purpose purpose;
    gt_dtype dtype; /* of the activations, the parameters, the data and the result */
    gt_precision precision;
    gt_schedule_kind schedule;
    GT_LIST(gt_task) tasks;
    gt_ints tables;
    int32_t set_words;           /* of the tables; the rest is wiring */
    int32_t words_before_update; /* of the tables of a program with gradients; no other task reads the rest */
    GT_LIST(gt_map_operand) operands;
    gt_interner expressions;
    GT_LIST(gt_plan_step) steps;

    int32_t activation_count, invariant_count;         /* the sizes of the activations and the parameters */
    int32_t activation_gradients, invariant_gradients; /* from a value to its gradient */
    int32_t most_positions;                            /* of any GEMM */
    int32_t parameter_count;     /* The parameters start with this many offsets for the graph's slots, */
    GT_LIST(double) literals;    /* and goes on with these */
    gt_parameter_layout *layout; /* NULL when each slot is at the offset of its number */
    gt_ints trained_slots;       /* GT_TRAIN: a bit for each, 32 an entry from the lowest up */
    uint64_t trained_hash;       /* of those, since comparing them at each call would keep a GPU waiting */
    bool has_padding;      /* a GEMM has zeros for absent terms, which spread a value that is not finite */
    bool has_lookups;      /* whose indices may be bad */
    bool has_batch_sums;   /* so a call's rows cannot be run in parts */
    bool keeps_statistics; /* in training, which takes more than one row */
    gt_assumptions assumptions;
    GT_LIST(gt_allocation)
    allocations; /* none while each activation has one value, with its gradient at a fixed distance */

    GT_LIST(gt_dynamic_tasks) dynamic; /* by layer; see compile/layout/dynamic_tables.h */
    uint32_t *planned_slots;           /* with those: the slots that train wherever the edges lead to them */
    bool has_moving_edges; /* in a scheduler's copy: the tables of their sparse sums are not to be read */

    GT_LIST(gt_node_offset) traced; /* GT_TRACE: activations, by the nodes of the expanded graph */
    GT_LIST(gt_id_offset)
    watched; /* GT_BACKWARD: computed batch-invariant nodes with an offset in the parameters */

    struct {
        gt_graph graph;
        gt_order order;
        gt_node loss;
        int32_t batch_depth;           /* the most batch sums on one path */
        int32_t x, y;                  /* where the loaded columns start; y is -1 without targets */
        GT_LIST(gt_node_offset) shown; /* the nodes whose values and gradients go to the activations */
    } reference;
};
typedef struct gt_program gt_program;

/* Accepts NULL. */
void gt_program_free(gt_program *program);
/* Hands the lists of a program that has been written to the arena that is to keep them. */
void gt_program_keep_lists(gt_program *p, gt_arena *from, gt_arena *to);
/* Cuts a training program before the tasks that change parameters, so that the gradients in the parameters
 * can be changed between the two. Both borrow the whole's lists and are never freed. With nothing to train,
 * `update` has no tasks. */
void gt_program_halve(const gt_program *whole, gt_program *gradients, gt_program *update);

/* Of so many activations of one row, or parameters. */
static inline size_t gt_bytes_in(const gt_program *program, int64_t count) {
    return gt_bytes_of(program->dtype, count);
}

static inline int32_t gt_at(const gt_program *program, gt_index index, int32_t i) {
    return index.base + (index.table < 0 ? i * index.stride : program->tables.at[index.table + i]);
}

static inline bool gt_is_window(gt_index index) {
    return index.table >= 0 && index.stride > 0;
}

static inline bool gt_index_is_none(gt_index index) {
    return index.table < 0 && index.base < 0 && index.stride == 0;
}

static inline int32_t gt_instruction_count(const gt_program *program, const gt_nodes_task *nodes) {
    return program->tables.at[nodes->levels + nodes->level_count];
}

static inline const int32_t *gt_instruction_at(const gt_program *program, const gt_nodes_task *nodes,
                                               int32_t i) {
    return program->tables.at + nodes->code + (size_t)i * GT_CODE_SIZE;
}

/* Whether a unit's weights are neighbours in the parameters. Otherwise a source's are. */
static inline bool gt_weights_run_by_source(const gt_gemm *p) {
    return p->source_stride == 1 && p->unit_stride >= p->sources;
}

static inline int32_t gt_pairwise_results(const gt_pairwise *p) {
    return p->by_source ? p->sources : p->units;
}

static inline bool gt_adds_over_rows(const gt_task *task) {
    return task->kind == GT_TASK_GEMM_GRADIENT || task->kind == GT_TASK_SDDMM ||
           task->kind == GT_TASK_PAIRWISE_GRADIENT ||
           (task->kind == GT_TASK_SCATTER && task->lookup.invariant_table);
}

/* For a task that adds over the rows: whether it adds to what its offsets hold. */
static inline bool gt_accumulates(const gt_task *task) {
    return task->kind == GT_TASK_GEMM_GRADIENT ? task->gemm.accumulate
           : task->kind == GT_TASK_SDDMM       ? task->spmm.accumulate
           : task->kind == GT_TASK_SCATTER     ? task->lookup.accumulate
                                               : task->pairwise.accumulate;
}

/* A row task that has no weights, and does little arithmetic for each value that it moves. */
static inline bool gt_is_memory_bound(const gt_task *task) {
    const gt_task_kind kind = task->kind;
    if (kind == GT_TASK_SPMM)
        return !task->invariant && (!task->spmm.invariant_factors || gt_index_is_none(task->spmm.factor));
    return !task->invariant &&
           (kind == GT_TASK_MAP || kind == GT_TASK_MAP_ADJOINT || kind == GT_TASK_MIN_MAX ||
            kind == GT_TASK_MIN_MAX_ADJOINT || kind == GT_TASK_BATCH_SUM);
}

typedef enum { GT_BEFORE_ROWS, GT_BY_ROW, GT_AFTER_ROWS } gt_stage;

/* Whatever adds over the rows may wait until all row tasks are done, so it counts as after them all. */
static inline int32_t gt_time_of(const gt_program *program, const gt_task *task) {
    return gt_adds_over_rows(task) ? program->tasks.count : (int32_t)(task - program->tasks.at);
}

static inline bool gt_is_alive(gt_lifetime lifetime, int32_t time) {
    return lifetime.first <= time && time <= lifetime.last;
}

/* Of the value that the task finds in an activation, or leaves there. */
gt_lifetime gt_lifetime_of(const gt_program *program, const gt_task *task, int32_t slot);

static inline gt_stage gt_stage_of(const gt_task *task, bool rows_begun) {
    if (gt_adds_over_rows(task))
        return GT_AFTER_ROWS;
    if (!task->invariant)
        return GT_BY_ROW;
    return !rows_begun || task->kind == GT_TASK_MAP ? GT_BEFORE_ROWS : GT_AFTER_ROWS;
}

/* Of the data that it reads. */
static inline int32_t gt_data_columns(const gt_load *load) {
    return load->labels ? 1 : load->columns;
}

/* Whether the index counts up from its base. */
static inline bool gt_is_run(gt_index index) {
    return index.table < 0 && index.base >= 0 && index.stride == 1;
}

static inline int32_t gt_words_of_set(int32_t size) {
    return (size - 1) / 32 + 1;
}

/* The set `mask` of its update. */
static inline int32_t gt_update_mask(const gt_program *program) {
    const gt_task *last = program->tasks.count > 0 ? &program->tasks.at[program->tasks.count - 1] : NULL;
    return last && last->kind == GT_TASK_UPDATE ? last->update.mask : -1;
}

/* Whether the factors are the same for every row. */
static inline bool gt_has_fixed_factors(const gt_spmm *spmm) {
    return spmm->invariant_factors || gt_index_is_none(spmm->factor);
}

static inline bool gt_has_single_entries(const gt_spmm *spmm) {
    return spmm->start.table < 0 && spmm->start.stride == 1;
}
#endif

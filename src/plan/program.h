/* program.h: a graph compiled for one purpose: a list of tasks that any device can run, for any
 * number of rows. kernels/tasks.h gives each task's contract. */
#ifndef GT_PROGRAM_H
#define GT_PROGRAM_H
#include "base/map.h"
#include "graph/walk.h"
#include "kernels/step.h"
#include "kernels/tasks.h"
#include "plan/homes.h"

typedef enum { GT_LIFTED, GT_SCALAR, GT_REFERENCE } gt_engine;
typedef enum { GT_F32, GT_TF32, GT_BF16 } gt_precision;
/* On a GPU. One that a program does not fit gives way to the one before it. */
typedef enum { GT_ANY_SCHEDULE, GT_STEPS_SCHEDULE, GT_TILE_SCHEDULE, GT_RESIDENT_SCHEDULE } gt_schedule_kind;

/* What will run a program. One for export keeps the slots where they are. */
typedef enum { GT_FOR_EXPORT, GT_FOR_HOST, GT_FOR_OPENCL, GT_FOR_CUDA } gt_target_kind;

/* Up to this many rows, a small model on CUDA waits on latency more than on arithmetic. */
enum { GT_FEW_ROWS = 4096 };

typedef enum {
    GT_PREDICT,  /* outputs */
    GT_EVALUATE, /* outputs and the loss */
    GT_BACKWARD, /* the loss and the gradient of everything uniform */
    GT_TRAIN,    /* the loss and an update */
    GT_TRACE     /* every node's value and, with a loss, gradient */
} gt_purpose;

/* An expression is a list of instructions, the last of which is its value. Each is an op and the
 * positions of its operands, a byte each. Its leaves are, in order, the map's operands: an input
 * is a slot of V, a const a place in U, and a random a stream. */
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

typedef enum { GT_STEP_DENSE, GT_STEP_SPARSE, GT_STEP_MAP, GT_STEP_REDUCE } gt_step_kind;

/* What the lifter found, as g:plan() shows it. */
typedef struct {
    gt_step_kind kind;
    int64_t nodes, terms;
    int32_t lanes, sources, positions;
    bool uniform, interpreted;
} gt_plan_step;

typedef struct {
    gt_node node;
    int32_t place;
} gt_node_place;

struct gt_program {
    gt_arena arena; /* owns the lists */
    gt_purpose purpose;
    gt_precision precision;
    gt_schedule_kind schedule;
    GT_LIST(gt_task) tasks;
    gt_ints tables;
    int32_t set_words;           /* of the tables; the rest is wiring */
    int32_t words_before_update; /* of the tables of a program with gradients; no other task reads the rest */
    GT_LIST(gt_operand_places) operands;
    gt_interner expressions;
    GT_LIST(gt_plan_step) steps;

    int32_t slot_count, uniform_count;         /* the sizes of V and U */
    int32_t slot_gradients, uniform_gradients; /* from a value to its gradient */
    int32_t most_positions;                    /* of any product */
    int32_t parameter_count;                   /* U starts with this many places for the graph's slots, */
    GT_LIST(float) literals;                   /* and goes on with these */
    gt_homes *homes;                           /* NULL when each slot is the place of its number */
    gt_ints zeros; /* slots of constants that were left out as 0; the program holds while they are */

    GT_LIST(gt_node_place) traced;  /* GT_TRACE: slots of V */
    GT_LIST(gt_node_place) watched; /* GT_BACKWARD: computed uniform nodes with a place in U */

    struct {
        gt_graph graph;
        gt_order order;
        gt_node loss;
        int32_t x, y;                 /* where the loaded columns start; y is -1 without targets */
        GT_LIST(gt_node_place) shown; /* the nodes whose values and gradients go to V */
    } reference;
};
typedef struct gt_program gt_program;

typedef struct {
    gt_purpose purpose;
    gt_engine engine;
    gt_precision precision;
    gt_node loss;           /* or GT_NO_NODE */
    int32_t target_columns; /* how many target slots y fills */
    bool labels;
    int32_t own_nodes, own_slots; /* those after these were added for the loss, and will be taken back */
    gt_schedule_kind schedule;
    bool of_prediction; /* training nodes stay 0, though gradients are taken */
    gt_target_kind target;
    bool has_few_rows; /* known for training alone */
} gt_request;

static inline bool gt_trains_on_cuda(const gt_request *request) {
    return request->target == GT_FOR_CUDA && request->purpose == GT_TRAIN;
}

/* The caller owns *out, which does not refer to the graph. */
gt_status gt_program_new(const gt_graph *g, const gt_request *request, gt_program **out, gt_error *err);
/* Accepts NULL. */
void gt_program_free(gt_program *program);
/* Cuts a training program before its norm and update, so that the gradients in U can be changed between the
 * two. Both borrow the whole's lists and are never freed. With nothing to train, `update` has no tasks. */
void gt_program_halve(const gt_program *whole, gt_program *gradients, gt_program *update);

static inline int32_t gt_at(const gt_program *program, gt_index index, int32_t i) {
    return index.table < 0 ? index.base + i * index.stride : program->tables.at[index.table + i];
}

static inline int32_t gt_instruction_count(const gt_program *program, const gt_nodes_task *nodes) {
    return program->tables.at[nodes->levels + nodes->level_count];
}

static inline const int32_t *gt_instruction_at(const gt_program *program, const gt_nodes_task *nodes,
                                               int32_t i) {
    return program->tables.at + nodes->code + (size_t)i * GT_CODE_SIZE;
}

/* Whether a unit's weights are neighbours in U. Otherwise a source's are. */
static inline bool gt_weights_run_by_source(const gt_product *p) {
    return p->source_stride == 1 && p->unit_stride >= p->sources;
}

/* From the first weight to the last. */
static inline int32_t gt_weight_extent(const gt_product *p) {
    return (p->sources - 1) * p->source_stride + (p->units - 1) * p->unit_stride + 1;
}

static inline bool gt_adds_over_rows(const gt_task *task) {
    return task->kind == GT_TASK_OUTER || task->kind == GT_TASK_DOTS;
}

/* For a task that adds over the rows: whether it adds to what its places hold. */
static inline bool gt_accumulates(const gt_task *task) {
    return task->kind == GT_TASK_OUTER ? task->product.accumulate : task->sum.accumulate;
}

typedef enum { GT_BEFORE_ROWS, GT_BY_ROW, GT_AFTER_ROWS } gt_stage;

/* No slot is ever reused, so whatever adds over the rows can wait until all row tasks are done. */
static inline gt_stage gt_stage_of(const gt_task *task, bool rows_begun) {
    if (gt_adds_over_rows(task))
        return GT_AFTER_ROWS;
    if (!task->uniform)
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

/* The set `held` of its update. */
static inline int32_t gt_held_places(const gt_program *program) {
    const gt_task *last = program->tasks.count > 0 ? &program->tasks.at[program->tasks.count - 1] : NULL;
    return last && last->kind == GT_TASK_UPDATE ? last->update.held : -1;
}

static inline bool gt_index_is_none(gt_index index) {
    return index.table < 0 && index.base < 0 && index.stride == 0;
}

/* Whether the factors are the same for every row. */
static inline bool gt_has_fixed_factors(const gt_sum *sum) {
    return sum->uniform_factors || gt_index_is_none(sum->factor);
}

static inline bool gt_has_single_entries(const gt_sum *sum) {
    return sum->start.table < 0 && sum->start.stride == 1;
}
#endif

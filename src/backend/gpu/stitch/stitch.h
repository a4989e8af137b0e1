/* stitch.h: runs neighbouring memory-bound tasks as one kernel, such as those of a normalization, a softmax
 * or a recurrent cell. kernels/shared/stitches.h says what the kernel is told.
 *
 * ports.c describes each task's operands alike. dataflow.c follows every value through a run of tasks, and so
 * finds the results that belong together. stitch.c cuts the runs, bundles.c shares each out among blocks, and
 * record.c gives one block's values their slots. Nothing looks at what the tasks compute. */
#ifndef GT_STITCH_H
#define GT_STITCH_H
#include "backend/gpu/schedule/scheduler.h"

#include "kernels/shared/stitches.h"

/* Finds the stitches among the row tasks, after their storage has been planned. */
void gt_plan_stitches(gt_scheduler *s);
/* Launches the stitch that starts with this task, and gives how many tasks it has, or 0. */
int32_t gt_try_stitch(gt_scheduler *s, const gt_task *first);

/* The rest is for this folder. */

typedef enum {
    GT_PORT_READS,
    GT_PORT_READS_ALL_ROWS,
    GT_PORT_SETS,       /* a result that is never added to anything, */
    GT_PORT_OVERWRITES, /* one that this task adds to nothing, */
    GT_PORT_ADDS,       /* and one that it adds to the value there */
    GT_PORT_PARAMETERS,
    GT_PORT_NUMBERS /* that go to the kernel as they are */
} gt_port_kind;

enum { GT_BY_ENTRY = 0, GT_MOST_STITCHED_LEAVES = 12, GT_MOST_PORTS = 2 * GT_MOST_STITCHED_LEAVES + 1 };

/* An operand of a task. Each of the task's items has `width` of its elements, or else its entries. */
typedef struct {
    gt_port_kind kind;
    gt_index index;
    int32_t width;
    int32_t absent;  /* GT_HOLDS_ZERO or GT_HOLDS_ONE, for an element that is none */
    int32_t *values; /* by element: what it reads or adds to, or the complement of a GT_HOLDS_ slot */
    int32_t first_result;
} gt_port;

/* An item is what one thread or warp computes: a lane, a sum, or a GEMM's position. */
typedef struct {
    gt_stitched_stage stage;
    int32_t items;
    gt_index start;    /* of each item's entries, if a port goes by those */
    int32_t item_work; /* besides its elements */
    bool is_copy;      /* of its first port to its last, or of nothing */
    int32_t port_count;
    gt_port *ports;
    uint8_t *lives;     /* by result: the tasks from this one to its last reader, up to 255 */
    int32_t first_item; /* in its dataflow */
} gt_stitched_task;

static inline bool gt_is_result(const gt_port *port) {
    return port->kind == GT_PORT_SETS || port->kind == GT_PORT_OVERWRITES || port->kind == GT_PORT_ADDS;
}

static inline bool gt_is_read(const gt_port *port) {
    return port->kind == GT_PORT_READS || port->kind == GT_PORT_READS_ALL_ROWS || port->kind == GT_PORT_ADDS;
}

/* The first of an item's elements. They follow each other item after item. */
static inline int32_t gt_first_element(const gt_program *p, const gt_stitched_task *task, const gt_port *port,
                                       int32_t item) {
    return port->width == GT_BY_ENTRY ? gt_at(p, task->start, item) : item * port->width;
}

static inline int32_t gt_count_elements(const gt_program *p, const gt_stitched_task *task,
                                        const gt_port *port) {
    return gt_first_element(p, task, port, task->items);
}

/* A GEMM keeps the positions of one source or unit together. */
static inline int32_t gt_element_offset(const gt_program *p, const gt_stitched_task *task,
                                        const gt_port *port, int32_t element) {
    return gt_at(p, port->index,
                 port->width > 1 ? element % port->width * task->items + element / port->width : element);
}

/* Gives false for a task that has a better form, or that the kernel cannot run. */
bool gt_describe_for_stitch(gt_scheduler *s, const gt_task *task, gt_stitched_task *out);
/* Fills in `lives`. `tasks` is by the scheduler's task, and has no ports for those that are not described. */
void gt_find_lives(gt_scheduler *s, gt_stitched_task *tasks);

/* What an activation holds from one write to the next. */
typedef struct {
    int32_t offset;
    int32_t item;     /* that computes it, or -1 for one from before the stitch */
    int32_t original; /* itself, or the value that it is a copy of, or -1 for zero */
    uint8_t task, life;
    bool is_read;
} gt_flowing_value;

/* The items that pass values to each other are one component, which one block must have whole. */
typedef struct {
    gt_scheduler *scheduler;
    gt_stitched_task *tasks;
    int32_t task_count;
    int32_t *held; /* by activation: its value, from 1 */
    GT_LIST(gt_flowing_value) values;
    gt_ints parents, works; /* by item: a union-find forest, and at each root its component's elements */
    int64_t work, largest_work;
    int32_t most_items;
    bool has_batch_sum;
} gt_dataflow;

/* Adds the next task. Gives false if that reuses memory which the stitch needs, and then only
 * gt_reset_dataflow may follow. */
bool gt_follow_task(gt_dataflow *flow);
void gt_reset_dataflow(gt_dataflow *flow, gt_stitched_task *tasks);
int32_t gt_component_of(const gt_dataflow *flow, int32_t item);

struct gt_planned_stitch {
    int32_t task_count;
    gt_stitch argument;
    int32_t blocks, threads, cluster, shared_bytes; /* as in a launch */
    gt_spread spread;
};

/* The rows that a thread takes, in a program whose largest task has so many items. */
int32_t gt_vector_for(int32_t rows, int32_t most_items);
/* Whether the largest component's block would take not much longer than the tasks' own kernels. */
bool gt_is_balanced(const gt_dataflow *flow, int32_t vector);
bool gt_is_worth_stitching(const gt_dataflow *flow);
/* Writes the records too. */
gt_planned_stitch gt_share_out(const gt_dataflow *flow, int32_t vector);

typedef struct {
    int32_t vector_bits, threads, most_slots;
} gt_block_shape;

typedef struct gt_recorder gt_recorder;

typedef struct {
    int32_t slots, constants, words;
} gt_block_needs;

gt_recorder *gt_begin_records(const gt_dataflow *flow, gt_block_shape shape);
/* Appends the record of these ascending items to the launch tables, and raises the needs to its own. */
void gt_write_record(gt_recorder *r, const int32_t *items, int32_t count, gt_block_needs *needs);
void gt_end_records(gt_recorder *r);
#endif

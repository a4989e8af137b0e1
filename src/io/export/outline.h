/* outline.h: a graph's predictions as loops, and the pieces of straight code between and in them.
 *
 * One row's values lie in one array. Each piece is a predictor, whose activations are a part of that. A body
 * has one place there for all its instances, so nothing but lists of offsets grows with their count. */
#ifndef GT_OUTLINE_H
#define GT_OUTLINE_H
#include "io/export/predictor.h"

typedef struct {
    gt_predictor predictor;
    int32_t base;             /* of its activations */
    gt_ints inputs;           /* to copy to where its load would write, */
    bool has_inputs_in_place; /* unless they lie there */
} gt_outline_piece;

/* An instance finds its state and then its item at `arguments`. What it reads below that is from outside. */
typedef struct {
    int32_t count, item_size;
    gt_ints first_state, items;           /* the second for each instance in turn */
    gt_ints next_state, outputs;          /* of one instance */
    int32_t arguments, last_state, stack; /* the last gets the outputs of each instance in turn */
} gt_outline_loop;

typedef struct {
    bool is_loop;
    int32_t end; /* the next part that is not in it; a loop's body comes right after the loop */
    union {
        gt_outline_piece piece;
        gt_outline_loop loop;
    };
} gt_outline_part;

/* Starts zeroed. The array starts with the inputs. */
typedef struct {
    gt_arena arena; /* owns the lists */
    gt_dtype dtype;
    GT_LIST(gt_outline_part) parts;
    int32_t inputs, value_count;
    gt_ints outputs;
} gt_outline;

/* The graph's values must be current. What it does only while training, such as dropout, is left out. */
gt_status gt_outline_new(const gt_graph *g, gt_device *host, gt_outline *out, gt_error *err);
/* Leaves it zeroed, and accepts a zeroed one. */
void gt_outline_free(gt_outline *outline);

/* Of its first input. */
static inline int32_t gt_piece_input_offset(const gt_outline_piece *piece) {
    const gt_task *first = piece->predictor.tasks;
    return piece->base + (first->kind == GT_TASK_LOAD ? first->load.out : 0);
}
#endif

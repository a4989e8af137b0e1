/* forward.h: the lifted forward pass of a large graph, which its programs share.
 *
 * Such a program is a copy of the pass, with a built-in loss lifted by itself and joined on. Whether it is
 * made so follows from the graph and the request alone, so it is the same whichever programs came before. */
#ifndef GT_FORWARD_H
#define GT_FORWARD_H
#include "ir/writer.h"

struct gt_request;

/* Starts zeroed. */
typedef struct {
    gt_program *program; /* NULL, or the tasks up to the outputs */
    int32_t *offsets;    /* of the outputs' activations; in the program's arena */
    uint64_t key;        /* of all that it was made from */
    gt_id id_count;      /* of the graph */
    bool has_invariants; /* some task reads a batch-invariant value that is no slot */
    int32_t uses;        /* by programs, so far */
} gt_forward;

/* Leaves it zeroed. */
void gt_forward_free(gt_forward *forward);

/* The rest is for compile.c. */

/* A graph and a request without the loss, which are alike for all purposes. The graph is borrowed. */
typedef struct {
    gt_graph graph;
    bool is_training, has_few_rows;
    uint64_t key;
} gt_forward_plan;

/* Gives false if the program is better lifted whole. */
bool gt_plan_forward(const gt_graph *g, const struct gt_request *request, bool is_training,
                     gt_forward_plan *plan);

/* The loss as a graph whose inputs are the outputs, and whose one output is the loss. `graph` has no output
 * if it reads any other node of the model. The caller frees both. */
typedef struct {
    gt_graph graph, canonical;
} gt_separate_loss;

gt_status gt_separate_the_loss(gt_arena *arena, const gt_graph *g, const struct gt_request *request,
                               gt_separate_loss *loss, gt_error *err);

/* Fills an empty program. */
void gt_copy_forward(const gt_writer *w, const gt_forward *forward);
/* Adds the loss's tasks and literals to that copy, and gives the offset of its value. */
gt_status gt_join_loss(const gt_writer *w, const gt_forward *forward, const struct gt_request *request,
                       gt_separate_loss *loss, int32_t *offset, gt_error *err);
#endif

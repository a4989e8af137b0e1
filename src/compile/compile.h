/* compile.h: turns a graph into a program, by the passes that docs/internals/architecture.md describes. */
#ifndef GT_COMPILE_H
#define GT_COMPILE_H
#include "compile/forward.h"
#include "ir/costs.h"
#include "ir/program.h"
#include "layer/dynamic.h"

typedef enum { GT_LIFTED, GT_SCALAR, GT_REFERENCE } gt_engine;

typedef struct gt_request {
    gt_purpose purpose;
    gt_engine engine;
    gt_precision precision;
    gt_node loss;           /* or GT_NO_NODE */
    int32_t target_columns; /* how many target slots y fills */
    bool labels;
    int32_t own_nodes, own_slots; /* those after these were added for the loss, and will be taken back */
    gt_schedule_kind schedule;
    bool of_prediction; /* training nodes stay 0, though gradients are taken */
    const gt_costs *costs;
    bool has_few_rows; /* known for training alone */
    bool is_exact;     /* no GEMM may be padded */
    /* NULL, or where the graph keeps its forward pass. The nodes after its own must then be a built-in loss.
     */
    gt_forward *forward;
    /* NULL, or the layers that the graph has stand-ins for. The program is of use only if it lists them. */
    const gt_dynamic *dynamic;
} gt_request;

/* What the program gains by having no task that reads a table. */
static inline double gt_first_table_cost(const gt_request *request) {
    return request->purpose == GT_TRAIN ? request->costs->first_table : 0;
}

static inline int32_t gt_most_map_ops(const gt_request *request) {
    return request->costs->most_map_ops ? request->costs->most_map_ops : GT_MAX_MAP_OPS;
}

/* The caller owns *out, which does not refer to the graph. With GTRAIN_VERIFY set, each pass is checked. */
gt_status gt_program_new(const gt_graph *g, const gt_request *request, gt_program **out, gt_error *err);
#endif

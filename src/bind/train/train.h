/* train.h: the arguments of some training steps, which `train` and `train_all` share. */
#ifndef GT_BIND_TRAIN_H
#define GT_BIND_TRAIN_H
#include "bind/graph/graph.h"
#include "runtime/train.h"

typedef struct {
    gt_lua_graph *graph;
    gt_data data;
    gt_loss loss;
    gt_training training; /* points at those two, and lacks its moments and factors */
    int64_t moments;      /* their id */
} gt_lua_steps;

/* Reads (graph, x, y, loss, optimizer, steps, what), and leaves what it borrows on the stack. The targets'
 * values have been checked. */
void gt_check_steps(lua_State *L, gt_lua_steps *out);
/* Those of the steps at `index`, in scratch memory that is pushed; NULL if there are none. */
const double *gt_check_factors(lua_State *L, int index, int32_t count);
#endif

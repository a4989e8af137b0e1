/* index_formula.h: a short description of a long list of offsets, such as those of all items of a loop. */
#ifndef GT_INDEX_FORMULA_H
#define GT_INDEX_FORMULA_H
#include "base/arena.h"

typedef struct gt_index_formula gt_index_formula;

/* Entry i is:
 *   run       first + i * stride
 *   table     table[i]
 *   periodic  a[i % period] + i / period * b[i % period], where a and b have the period as their count
 *   joined    a[i], or past its end b[i - a's count] */
struct gt_index_formula {
    enum { GT_INDEX_RUN, GT_INDEX_TABLE, GT_INDEX_PERIODIC, GT_INDEX_JOINED } kind;
    int32_t count, first, stride;
    const int32_t *table;
    const gt_index_formula *a, *b;
    int64_t cost; /* of writing it down, in entries of a table */
};

/* It lies in the arena, and borrows the entries, of which there must be some. */
const gt_index_formula *gt_find_index_formula(gt_arena *arena, const int32_t *entries, int32_t count);
#endif

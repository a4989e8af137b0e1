/* pattern.h: random wiring for a sparse layer. */
#ifndef GT_PATTERN_H
#define GT_PATTERN_H
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

typedef struct {
    int32_t inputs, units, count;
    bool evenly; /* each unit gets count / units of the connections */
    uint64_t key;
} gt_pattern;

/* Fills `count` distinct pairs (input, unit), counted from 1, ascending. */
gt_status gt_draw_pattern(const gt_pattern *pattern, int32_t *pairs, gt_error *err);
/* Makes a pattern of `count` pairs (input, unit), unless *are_good says that one is no edge or is given
 * twice. */
gt_status gt_sort_edges(const double *edges, int32_t count, int32_t units, int32_t *pairs, bool *are_good,
                        gt_error *err);
#endif

/* adjoint_reads.h: which of a map's values its adjoint needs. The others may be dropped, or never computed.
 */
#ifndef GT_ADJOINT_READS_H
#define GT_ADJOINT_READS_H
#include "ir/program.h"

/* Sets, for each instruction of the expression, whether a gradient must go through it and whether its value
 * is used. With `has_results`, the last value is read and not computed. */
void gt_find_adjoint_reads(const gt_program *program, const gt_map_task *adjoint, bool has_results,
                           bool *has_gradient, bool *is_used);
#endif

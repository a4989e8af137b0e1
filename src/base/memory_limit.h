/* memory_limit.h: how much memory the process may use. Linux grants more, and then kills the process that
 * touches it. */
#ifndef GT_MEMORY_LIMIT_H
#define GT_MEMORY_LIMIT_H
#include <stddef.h>

/* In bytes: the least of the machine's memory, its control groups' limits, `ulimit -m` and `ulimit -v`. */
size_t gt_host_memory(void);
/* What the process has touched so far, without files that it maps. */
size_t gt_host_memory_in_use(void);

/* The least limit of the groups listed in the file `memberships` and of those above them, or SIZE_MAX. */
size_t gt_control_group_limit(const char *memberships, const char *mount);
#endif

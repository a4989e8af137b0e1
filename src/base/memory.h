/* memory.h: every host allocation goes through here. Release with free(). */
#ifndef GT_MEMORY_H
#define GT_MEMORY_H
#include <stddef.h>

#include "base/error.h"
#include "base/memory_limit.h"

#define GT_MIN(a, b) ((a) < (b) ? (a) : (b))
#define GT_MAX(a, b) ((a) > (b) ? (a) : (b))
#define GT_LENGTH(array) (sizeof(array) / sizeof *(array))

/* Zeroed room for count items. Returns NULL, explained in *err, when it cannot be had: GT_ENOMEM. */
void *gt_allocate(size_t count, size_t size, gt_error *err);

/* Resizes the block whose pointer is stored at `address`. Added room is not zeroed. */
gt_status gt_resize(void *address, size_t count, size_t size, gt_error *err);

/* For a block that is touched only here and there, until it is resized. */
void gt_avoid_huge_pages(void *block);
/* Hands the memory of a part of a block back to the system, until it is written. Its contents are lost. */
void gt_discard(void *part, size_t bytes);

/* Explains that `what` does not fit, and gives GT_ENOMEM. */
gt_status gt_refuse_memory(const char *what, double bytes, gt_error *err);
#endif

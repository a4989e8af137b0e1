/* threads.h: how many threads the host may use. */
#ifndef GT_THREADS_H
#define GT_THREADS_H
#include <stdint.h>

#include "base/error.h"

enum { GT_MOST_THREADS = 256 };

/* The cores' worth of time that this process's cgroup may use, or a large number. */
long gt_cores_in_quota(void);

/* GTRAIN_THREADS, or else the cores that the process may use. Fails on a bad GTRAIN_THREADS. */
gt_status gt_count_threads(int32_t *out, gt_error *err);

/* For an OpenMP loop over `count` cheap elements. */
int32_t gt_threads_for_loop(int64_t count);
#endif

#include "base/threads.h"

#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"

enum { WORTH_THREADS = 1 << 20 };

/* A container may see many cores, yet be given the time of only a few. */
long gt_cores_in_quota(void) {
    char line[64] = "", *rest;
    FILE *file = fopen("/sys/fs/cgroup/cpu.max", "re");
    if (file) {
        if (!fgets(line, sizeof line, file))
            line[0] = 0;
        fclose(file);
    }
    long quota = strtol(line, &rest, 10), period = strtol(rest, NULL, 10);
    return quota > 0 && period > 0 ? (quota - 1) / period + 1 : GT_MOST_THREADS;
}

static long usable_cores(void) {
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : GT_MOST_THREADS,
         quota = gt_cores_in_quota();
    return GT_MIN(GT_MIN(cores, quota), GT_MOST_THREADS);
}

gt_status gt_count_threads(int32_t *out, gt_error *err) {
    const char *wanted = getenv("GTRAIN_THREADS");
    if (!wanted || !*wanted) {
        long cores = usable_cores();
        *out = (int32_t)GT_MIN(cores, omp_get_max_threads());
        return GT_OK;
    }
    char *rest;
    long threads = strtol(wanted, &rest, 10);
    if (*rest || threads < 1 || threads > GT_MOST_THREADS)
        return GT_FAIL(err, GT_EINVAL, "GTRAIN_THREADS is '%.40s'; expected a whole number from 1 to %d",
                       wanted, GT_MOST_THREADS);
    *out = (int32_t)threads;
    return GT_OK;
}

int32_t gt_threads_for_loop(int64_t count) {
    int32_t threads = 1;
    gt_error ignored; /* opening the CPU reports it */
    return count > WORTH_THREADS && gt_count_threads(&threads, &ignored) == GT_OK ? threads : 1;
}

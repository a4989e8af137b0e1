#include "device/cpu/processor.h"

#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "device/cpu/cpu.h"

/* The best comes first. One that this processor cannot run is NULL. */
static void list_kernels(const gt_cpu_kernels *kernels[3]) {
    kernels[0] = kernels[1] = NULL;
    kernels[2] = &gt_portable_kernels;
#ifdef __x86_64__
    if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
        kernels[1] = &gt_avx2_kernels;
    if (kernels[1] && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw"))
        kernels[0] = &gt_avx512_kernels;
#endif
}

static gt_status choose_kernels(gt_processor *cpu, gt_error *err) {
    static const char *const names[] = {"avx512", "avx2", "portable"};
    const gt_cpu_kernels *kernels[GT_LENGTH(names)];
    const char *wanted = getenv("GTRAIN_CPU_KERNELS");
    list_kernels(kernels);
    for (size_t i = 0; i < GT_LENGTH(names); i++) {
        if (wanted && *wanted ? strcmp(wanted, names[i]) != 0 : !kernels[i])
            continue;
        cpu->kernels = kernels[i];
        return kernels[i] ? GT_OK
                          : GT_FAIL(err, GT_EDEVICE,
                                    "GTRAIN_CPU_KERNELS asks for %s, which this processor lacks", names[i]);
    }
    return GT_FAIL(err, GT_EINVAL, "GTRAIN_CPU_KERNELS is '%.40s'; expected avx512, avx2 or portable",
                   wanted);
}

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

static gt_status count_threads(gt_processor *cpu, gt_error *err) {
    const char *wanted = getenv("GTRAIN_THREADS");
    if (!wanted || !*wanted) {
        long cores = usable_cores();
        cpu->threads = (int32_t)GT_MIN(cores, omp_get_max_threads());
        return GT_OK;
    }
    char *rest;
    long threads = strtol(wanted, &rest, 10);
    if (*rest || threads < 1 || threads > GT_MOST_THREADS)
        return GT_FAIL(err, GT_EINVAL, "GTRAIN_THREADS is '%.40s'; expected a whole number from 1 to %d",
                       wanted, GT_MOST_THREADS);
    cpu->threads = (int32_t)threads;
    return GT_OK;
}

gt_status gt_examine_processor(gt_processor *cpu, gt_error *err) {
    GT_TRY(choose_kernels(cpu, err));
    return count_threads(cpu, err);
}

#include "device/cpu/processor.h"

#include <stdlib.h>
#include <string.h>

#include "base/threads.h"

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

gt_status gt_examine_processor(gt_processor *cpu, gt_error *err) {
    GT_TRY(choose_kernels(cpu, err));
    return gt_count_threads(&cpu->threads, err);
}

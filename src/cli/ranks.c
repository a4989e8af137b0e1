#include "cli/ranks.h"

#include <omp.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"

/* A script may end by os.exit. A rank that fails does not wait: its exit makes the launcher end the rest. */
static void leave(int status, void *world) {
    if (status != EXIT_SUCCESS)
        return;
    fflush(NULL);
    gt_world_leave(world);
}

gt_status gt_become_rank(gt_context *context, gt_error *err) {
    static gt_world world; /* outlives the Lua state */
    GT_TRY(gt_world_join(&world, err));
    if (on_exit(leave, &world) != 0)
        return GT_FAIL(err, GT_ENOMEM, "out of memory");
    context->world = &world;
    context->devices.local_rank = world.local_rank;
    int share = (int)GT_MAX(sysconf(_SC_NPROCESSORS_ONLN) / world.local_size, 1);
    if (!getenv("OMP_NUM_THREADS"))
        omp_set_num_threads(GT_MIN(share, omp_get_max_threads()));
    return GT_OK;
}

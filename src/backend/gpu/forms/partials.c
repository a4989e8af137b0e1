/* The parts of weight gradients, which blocks leave in the workspace for one launch to add up. */
#include "backend/gpu/forms/listed_gemms.h"

gt_adding_job gt_reserve_partials(gt_scheduler *s, const gt_matmul *mm, int32_t parts,
                                  gt_adding_jobs *adding) {
    const int32_t entries = mm->m * mm->n, pitch = gt_pieces(entries, GT_WORKSPACE_UNIT);
    const gt_adding_job whole = {gt_reserve_workspace(s, (int64_t)parts * pitch * GT_WORKSPACE_UNIT),
                                 parts,
                                 pitch,
                                 0,
                                 entries,
                                 mm->n,
                                 mm->c.first,
                                 mm->c.stride,
                                 mm->accumulate};
    for (gt_adding_job job = whole; job.first < entries; job.first += GT_ADDED_ENTRIES)
        GT_PUSH(s->arena, *adding, job);
    return whole;
}

void gt_launch_adding_partials(gt_scheduler *s, gt_adding_jobs adding) {
    if (adding.count == 0)
        return;
    const gt_job_list list = {.jobs = GT_LIST_RECORDS(s, adding)};
    const int32_t module = GT_MODULE(s, "shared/gemm_tiles.h", "cuda/gemm/add_partials.cu");
    gt_add_launch(s, "gt_add_partials_kernel", adding.count, &list, sizeof list)->module = module;
}

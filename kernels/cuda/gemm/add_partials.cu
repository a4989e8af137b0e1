/* add_partials.cu: finishes the weight gradients that several blocks have shared; see gt_adding_job. CUDA
 * only. */

/* Four threads take turns at the parts of one entry. */
GT_KERNEL gt_add_partials_kernel(GT_KERNEL_PARAMETERS, gt_job_list list) {
    enum { WAYS = GT_BLOCK / GT_ADDED_ENTRIES };
    GT_SHARED float totals[WAYS][GT_ADDED_ENTRIES];
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const gt_adding_job job = ((const gt_adding_job *)(t.launch_tables + list.jobs))[GT_BLOCK_NUMBER];
    const int own = GT_THREAD % GT_ADDED_ENTRIES, way = GT_THREAD / GT_ADDED_ENTRIES, entry = job.first + own;
    gt_await_previous_kernel();
    float total = 0;
#pragma unroll 8
    for (int part = way; part < (entry < job.entries ? job.parts : 0); part += WAYS)
        total += GT_WORKSPACE(&t, job.partial + part * job.pitch)[entry];
    totals[way][own] = total;
    GT_BARRIER();
    if (way > 0 || entry >= job.entries)
        return;
    for (int other = 1; other < WAYS; other++)
        total += totals[other][own];
    float *out = parameters + job.c + entry / job.n * job.c_stride + entry % job.n;
    *out = job.accumulate ? *out + total : total;
}

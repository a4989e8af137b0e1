/* scan.cu: prefix sums of integers over a block of GT_BLOCK threads. */

/* Gives the sum of the earlier threads' values, and that of all in *total. The whole block calls it. `sums`
 * has an int a thread. */
GT_INLINE int gt_scan_block(int value, GT_LOCAL int *sums, int *total) {
    GT_BARRIER();
    sums[GT_THREAD] = value;
    GT_BARRIER();
    int in_run = 0, before = 0, all = 0;
    for (int other = GT_THREAD & ~15; other < GT_THREAD; other++)
        in_run += sums[other];
    GT_BARRIER();
    sums[GT_THREAD] = in_run + value;
    GT_BARRIER();
    for (int run = 0; run < GT_BLOCK / 16; run++) {
        before += run < GT_THREAD / 16 ? sums[16 * run + 15] : 0;
        all += sums[16 * run + 15];
    }
    *total = all;
    return before + in_run;
}

/* kernel.cu: the stitched kernel; shared/stitches.h has the contract. CUDA only.
 * src/backend/gpu/codegen defines GT_VECTOR, and gt_run_stage for the stages that the program has. */

/* No kernel writes the records, so a block fetches its own while the kernel before still runs. */
extern "C" __global__ __launch_bounds__(GT_STITCH_THREADS) void gt_stitched_kernel(GT_KERNEL_PARAMETERS,
                                                                                   gt_stitch stitch) {
    extern __shared__ __align__(16) float shared[];
    const gt_threads t = gt_grid_threads(GT_ARGUMENTS);
    const int *starts = t.launch_tables + stitch.starts + GT_BLOCK_NUMBER / spread.row_blocks;
    const int words = starts[1] - starts[0], threads = (int)blockDim.x;
    const int vector_bits = spread.row_bits - GT_VECTOR / 2,
              own = (GT_THREAD & ((1 << vector_bits) - 1)) * GT_VECTOR;
    const int row = (GT_BLOCK_NUMBER % spread.row_blocks << spread.row_bits) + own;
    float *constants = shared + stitch.held_words;
    float *slots = constants + stitch.constant_count + own;
    const int slot_bytes = (int)sizeof(float) << spread.row_bits;
    gt_block b = {&t,
                  words <= stitch.held_words ? (const int *)shared : t.launch_tables + starts[0],
                  constants,
                  slots,
                  {(char *)slots - slot_bytes, -slot_bytes},
                  {(char *)(activations + row), (int)sizeof(float) * t.rows},
                  spread.row_bits,
                  vector_bits,
                  row};
    asm volatile(""
                 : "+l"(b.in_slots.first),
                   "+l"(b.in_activations.first)); /* or they are worked out at each use */
    for (int at = 4 * GT_THREAD; at < min(words, stitch.held_words); at += 4 * threads)
        gt_start_copy4(shared + at, (const float *)t.launch_tables + starts[0] + at, 4);
    if (b.worker() < GT_FIRST_FREE)
        *b.slot(b.worker()) = gt_all((float)b.worker());
    if (GT_THREAD < GT_FIRST_FREE)
        constants[GT_THREAD] = (float)GT_THREAD;
    gt_await_copies();
    const gt_bundle bundle = *(const gt_bundle *)shared;
    gt_await_previous_kernel();
    for (int i = b.worker(); b.has_rows() && i < bundle.import_count; i += b.workers())
        gt_start_copy<GT_VECTOR>(b.slot(GT_FIRST_FREE + i)->at, b.activation(b.word(&bundle.imports, i))->at,
                                 GT_VECTOR);
    for (int i = GT_THREAD; i < bundle.constant_count; i += threads)
        gt_start_copy1(constants + GT_FIRST_FREE + i, parameters + b.word(&bundle.constants, i), 1);
    gt_await_copies();
    const gt_stitched_stage *stage = (const gt_stitched_stage *)((const gt_bundle *)shared + 1);
#pragma unroll 1
    for (int left = bundle.stage_count; left > 0; left--) {
        const gt_stitched_stage *next =
            (const gt_stitched_stage *)(gt_operands_of(stage) + stage->operand_count);
        gt_run_stage(b, stage);
        stage = next;
        GT_BARRIER();
    }
}

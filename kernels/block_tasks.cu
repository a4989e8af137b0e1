/* block_tasks.cu: the tasks whose work is shared out differently when one block has only
 * GT_TILE_ROWS rows, in shared memory. CUDA only. src/codegen defines that and GT_FUSED_THREADS. */

enum { GT_VECTOR = GT_TILE_ROWS < 4 ? GT_TILE_ROWS : 4, GT_VECTORS = GT_TILE_ROWS / GT_VECTOR };

struct __align__(4 * GT_VECTOR) gt_vector {
    float at[GT_VECTOR];
};

/* The team for V in `values`: rows from the block's number on, with `rows` of 1 for U. */
GT_INLINE gt_team gt_block_team(gt_team t, float *values, int rows) {
    t.v = values;
    t.rows = t.row_step = rows;
    t.first_row = GT_BLOCK_NUMBER * GT_TILE_ROWS;
    t.row = GT_THREAD % rows;
    t.item = GT_THREAD / rows;
    t.item_step = GT_FUSED_THREADS / rows;
    return t;
}

/* Rows past the batch's end repeat its last one, so they stay finite; the loss gives them no weight. */
GT_INLINE int gt_data_row(const gt_step *step, int row, int batch_rows) {
    return gt_shuffled_row(step->shuffle_key, step->shuffled_rows,
                           step->first_row + min(row, batch_rows - 1));
}

GT_INLINE void gt_block_load(const gt_team *t, gt_load load, int data_row) {
#pragma unroll 4
    GT_EACH_ITEM (t, column, load.columns) {
        GT_V(t, load.out + column, t->row) = gt_loaded(t, load, data_row, column);
    }
}

GT_INLINE void gt_block_loss(const gt_team *t, gt_loss_task loss, int batch_rows) {
    if (GT_THREAD < GT_TILE_ROWS)
        GT_V(t, loss.seed, GT_THREAD) = t->first_row + GT_THREAD < batch_rows ? t->step->row_weight : 0;
    if (GT_THREAD != GT_FUSED_THREADS - 1)
        return;
    double total = 0;
#pragma unroll
    for (int row = 0; row < GT_TILE_ROWS; row++)
        total += t->first_row + row < batch_rows ? GT_V(t, loss.slot, row) : 0;
    gt_report_loss(t, total);
}

/* A thread sums GT_VECTOR columns of one unit over a slice of the sources. The slices of a unit lie
 * in one warp, placed so that its reads of the weights are neighbours, and are added by shuffles. */
GT_INLINE void gt_block_product(const gt_team *t, gt_product p) {
    const int vectors = p.positions * GT_VECTORS, jobs = p.units * vectors;
    const bool by_source = p.source_stride == 1 && p.unit_stride != 1;
    int slices = by_source && p.sources >= 16 ? 8 : 1;
    while (slices < 32 && 2 * slices <= p.sources && 2 * slices * jobs <= GT_FUSED_THREADS &&
           (by_source || slices < 4 || slices * p.units < 32))
        slices *= 2;
    const int width = 32 / slices, lane = GT_THREAD % 32, apart = by_source ? 1 : width;
    const int slice = by_source ? lane & (slices - 1) : lane / width,
              place = by_source ? lane / slices : lane & (width - 1);
    const gt_vector *in = (const gt_vector *)&GT_V(t, p.in, 0);

#pragma unroll 2
    for (int first = GT_THREAD / 32 * width; first < jobs; first += GT_FUSED_THREADS / 32 * width) {
        int job = min(first + place, jobs - 1), unit = job % p.units, vector = job / p.units;
        const float *weights = t->u + p.weights + unit * p.unit_stride;
        float bias = p.bias < 0 ? 0 : t->u[p.bias + unit];
        gt_vector sum = {};
#pragma unroll 16
        for (int base = 0; base < p.sources; base += slices) {
            int k = base + slice;
            if (k < p.sources) {
                float weight = weights[k * p.source_stride];
                gt_vector source = in[k * vectors + vector];
#pragma unroll
                for (int i = 0; i < GT_VECTOR; i++)
                    sum.at[i] += weight * source.at[i];
            }
        }
        for (int distance = slices / 2; distance > 0; distance /= 2)
#pragma unroll
            for (int i = 0; i < GT_VECTOR; i++)
                sum.at[i] += __shfl_xor_sync(~0U, sum.at[i], distance * apart);
        gt_vector *out = (gt_vector *)&GT_V(t, p.out, 0) + unit * vectors + vector;
        if (slice == 0 && first + place < jobs) {
#pragma unroll
            for (int i = 0; i < GT_VECTOR; i++)
                sum.at[i] += p.accumulate ? bias + out->at[i] : bias;
            *out = sum;
        }
    }
}

/* A thread a weight, in the order that they lie in memory. */
GT_INLINE void gt_block_outer(const gt_team *t, gt_product p) {
    const bool by_source = p.source_stride == 1 && p.unit_stride >= p.sources;
    const int columns = by_source ? p.sources : p.units, pitch = by_source ? p.unit_stride : p.source_stride,
              vectors = p.positions * GT_VECTORS;
    const gt_vector *down = (const gt_vector *)&GT_V(t, by_source ? p.out : p.in, 0),
                    *across = (const gt_vector *)&GT_V(t, by_source ? p.in : p.out, 0);
#pragma unroll 4
    for (int e = GT_THREAD; e < p.units * p.sources; e += GT_FUSED_THREADS) {
        int i = e / columns, j = e % columns;
        float *out = t->u + p.weights + i * pitch + j, total = p.accumulate ? *out : 0;
        for (int vector = 0; vector < vectors; vector++) {
            gt_vector a = down[i * vectors + vector], b = across[j * vectors + vector];
#pragma unroll
            for (int n = 0; n < GT_VECTOR; n++)
                total += a.at[n] * b.at[n];
        }
        *out = total;
    }
}

GT_INLINE void gt_block_dots(const gt_team *t, gt_sum sum) {
    for (int r = GT_THREAD; r < sum.count; r += GT_FUSED_THREADS) {
        float *out = t->u + GT_AT(t, sum.out, r), total = sum.accumulate ? *out : 0;
        for (int e = GT_AT(t, sum.start, r), end = GT_AT(t, sum.start, r + 1); e < end; e++) {
            int source = GT_AT(t, sum.source, e), factor = GT_AT(t, sum.factor, e);
#pragma unroll
            for (int row = 0; row < GT_TILE_ROWS; row++)
                total += gt_dot_term(t, source, factor, row);
        }
        *out = total;
    }
}

/* What the generated gt_run_tasks works with. */
typedef struct {
    gt_team rows, uniforms;
    int data_row, batch_rows;
    const gt_task *tasks; /* when they are listed, not written into the text */
    const gt_operand_places *operands;
    int task_count;
} gt_block;

/* Copies the listing, if any, to shared memory. A barrier must follow. */
GT_INLINE void gt_read_listing(gt_block *block, const gt_fused *fused, int *shared) {
    const int *listing = (const int *)block->rows.workspace + fused->listing;
    for (int i = GT_THREAD; i < fused->listing_size; i += GT_FUSED_THREADS)
        shared[i] = listing[i];
    block->tasks = (const gt_task *)shared;
    block->operands = (const gt_operand_places *)(block->tasks + fused->task_count);
    block->task_count = fused->task_count;
}

/* tile_tasks.cu: forms of products and sums for a block whose weights are in global memory, where
 * what counts is to have many reads under way. The whole block calls each. */

GT_INLINE void gt_add_four_units(gt_vector *sums, float4 weights, gt_vector source) {
    gt_add_scaled(&sums[0], weights.x, source);
    gt_add_scaled(&sums[1], weights.y, source);
    gt_add_scaled(&sums[2], weights.z, source);
    gt_add_scaled(&sums[3], weights.w, source);
}

/* A job is four neighbouring units and a vector of rows. Threads beyond the jobs split the sources,
 * and their sums meet in the scratch, which has four vectors a thread. */
GT_INLINE void gt_wide_product_by_unit(const gt_team *t, gt_product p, gt_vector *scratch) {
    const int groups = p.units / 4, jobs = groups * GT_VECTORS, width = min(jobs, GT_FUSED_THREADS),
              slices = min(GT_FUSED_THREADS / width, 32), slice = GT_THREAD / width,
              place = GT_THREAD % width;
    for (int first = 0; first < jobs; first += width) {
        int job = min(first + place, jobs - 1);
        const float *weights = t->u + p.weights + job % groups * 4;
        const gt_vector *in = gt_vectors(t, p.in) + job / groups;
        gt_vector sums[4] = {};
#pragma unroll 8
        for (int base = 0; base < p.sources; base += slices)
            if (slice < slices && base + slice < p.sources)
                gt_add_four_units(sums, *(const float4 *)(weights + (base + slice) * p.source_stride),
                                  in[(base + slice) * GT_VECTORS]);
        if (first > 0)
            GT_BARRIER();
#pragma unroll
        for (int n = 0; n < 4 && slice < slices; n++)
            scratch[(slice * 4 + n) * width + place] = sums[n];
        GT_BARRIER();
        for (int e = GT_THREAD; e < 4 * width; e += GT_FUSED_THREADS) {
            int done = first + e % width, unit = done % groups * 4 + e / width;
            gt_vector sum = {};
#pragma unroll 8
            for (int other = 0; other < slices; other++)
                gt_add_scaled(&sum, 1, scratch[other * 4 * width + e]);
            if (done < jobs)
                gt_put_result(gt_vectors(t, p.out + unit) + done / groups, sum,
                              p.bias < 0 ? 0 : t->u[p.bias + unit], p.accumulate);
        }
    }
}

/* Eight threads share a job, each with four neighbouring sources at a time. */
GT_INLINE void gt_wide_product_by_source(const gt_team *t, gt_product p) {
    const int groups = (p.units + 3) / 4, jobs = groups * GT_VECTORS, slice = GT_THREAD % 8;
    for (int first = 0; first < jobs; first += GT_FUSED_THREADS / 8) {
        int job = first + GT_THREAD / 8, unit = job % groups * 4, vector = min(job / groups, GT_VECTORS - 1);
        gt_vector sums[4] = {};
#pragma unroll 2
        for (int base = 0; base < p.sources; base += 32) {
            int k = base + 4 * slice;
            if (job >= jobs || k >= p.sources)
                continue;
            const gt_vector *in = gt_vectors(t, p.in + k) + vector;
#pragma unroll
            for (int n = 0; n < 4; n++) {
                float4 w =
                    *(const float4 *)(t->u + p.weights + min(unit + n, p.units - 1) * p.unit_stride + k);
                gt_add_scaled(&sums[n], w.x, in[0]);
                gt_add_scaled(&sums[n], w.y, in[GT_VECTORS]);
                gt_add_scaled(&sums[n], w.z, in[2 * GT_VECTORS]);
                gt_add_scaled(&sums[n], w.w, in[3 * GT_VECTORS]);
            }
        }
        /* Each exchange halves the units that a thread still holds. */
#pragma unroll
        for (int held = 2; held > 0; held /= 2)
#pragma unroll
            for (int n = 0; n < held; n++) {
                gt_vector given = slice & held ? sums[n] : sums[n + held];
                sums[n] = slice & held ? sums[n + held] : sums[n];
                gt_add_scaled(&sums[n], 1, gt_exchanged(given, held));
            }
        gt_add_scaled(&sums[0], 1, gt_exchanged(sums[0], 4));
        if (job < jobs && slice < 4 && unit + slice < p.units)
            gt_put_result(gt_vectors(t, p.out + unit + slice) + vector, sums[0],
                          p.bias < 0 ? 0 : t->u[p.bias + unit + slice], p.accumulate);
    }
}

/* For one position, and weights whose runs are whole, aligned fours. */
GT_INLINE void gt_wide_product(const gt_block *block, gt_product p) {
    if (p.unit_stride == 1)
        gt_wide_product_by_unit(&block->rows, p, block->scratch);
    else
        gt_wide_product_by_source(&block->rows, p);
}

/* Starts to read a record for each of the next jobs, as far as the threads go. */
GT_INLINE void gt_request_records(gt_block *block, int jobs) {
    const gt_fused *fused = block->fused;
    const float *values = GT_WORKSPACE(&block->rows, fused->record_values);
    int at = block->records_read + GT_THREAD;
    if (GT_THREAD < jobs) {
        block->next_record.weights = ((const float4 *)values)[at];
        block->next_record.places = ((const int4 *)(block->rows.listing + fused->record_places))[at];
        block->next_record.bias = values[GT_RECORD_TERMS * fused->records + at];
    }
    block->records_read += min(jobs, GT_FUSED_THREADS);
}

GT_INLINE void gt_add_record(const gt_team *t, gt_vector *sum, const gt_record *record, int vector,
                             int guarded) {
    float weights[] = {record->weights.x, record->weights.y, record->weights.z, record->weights.w};
#pragma unroll
    for (int n = 0; n < GT_RECORD_TERMS; n++) {
        unsigned pair = n < 2 ? record->places.x : record->places.y;
        gt_vector source = gt_vectors(t, n % 2 ? pair >> 16 : pair & 0xffff)[vector];
#pragma unroll
        for (int i = 0; i < GT_VECTOR; i++)
            if (!guarded || (source.at[i] != 0 && weights[n] != 0))
                sum->at[i] += weights[n] * source.at[i];
    }
}

GT_INLINE void gt_block_packed_sum(gt_block *block, gt_packed_sum p) {
    const gt_team *t = &block->rows;
    for (int left = p.jobs; left > 0; left -= GT_FUSED_THREADS) {
        gt_record record = block->next_record;
        if (p.depth > 1)
            gt_request_records(block, left);
        gt_record second = block->next_record;
        gt_request_records(block, left > GT_FUSED_THREADS ? left - GT_FUSED_THREADS : p.next_jobs);
        for (int vector = 0; GT_THREAD < left && vector < GT_VECTORS; vector++) {
            int width = record.places.w;
            gt_vector sum = {};
            gt_add_record(t, &sum, &record, vector, p.guarded);
            if (p.depth > 1)
                gt_add_record(t, &sum, &second, vector, p.guarded);
            for (int distance = p.widest / 2; distance > 0; distance /= 2) {
                gt_vector other = gt_exchanged(sum, distance);
                if (distance < width)
                    gt_add_scaled(&sum, 1, other);
            }
            if (width > 0 && (GT_THREAD & (width - 1)) == 0)
                gt_put_result(gt_vectors(t, record.places.z) + vector, sum, record.bias, p.accumulate);
        }
    }
}

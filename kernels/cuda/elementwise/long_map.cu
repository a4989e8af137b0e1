/* long_map.cu: one map over many rows, eight to a thread; see gt_long_map. CUDA only.
 * src/backend/gpu/codegen defines GT_FORMULA, GT_IS_ADJOINT, GT_LEAVES and the masks of leaves GT_CONSTANTS,
 * GT_RANDOMS and GT_DELIVERED. */

struct __align__(16) gt_eight {
    float at[8];
};

GT_INLINE uint4 *gt_bf16_eight(const gt_threads *t, gt_storage storage, int offset, int row) {
    return (uint4 *)(GT_BF16_AT(t, storage.bf16) + (gt_size)(offset - storage.first) * t->rows + row);
}

GT_INLINE gt_eight gt_read_eight(const gt_threads *t, gt_storage storage, int offset, int row) {
    gt_eight eight;
    if (storage.as_floats) {
        eight = *(const gt_eight *)&GT_ACTIVATION(t, offset, row);
    } else {
        uint4 words = *gt_bf16_eight(t, storage, offset, row);
        unsigned pairs[] = {words.x, words.y, words.z, words.w};
#pragma unroll
        for (int i = 0; i < 8; i++)
            eight.at[i] = gt_widen(pairs[i / 2], i % 2);
    }
    if (storage.bias >= 0) {
        float bias = t->parameters[storage.bias + (offset - storage.first) / storage.positions];
#pragma unroll
        for (int i = 0; i < 8; i++)
            eight.at[i] += bias;
    }
    return eight;
}

GT_INLINE void gt_write_eight(const gt_threads *t, gt_storage storage, int offset, int row, gt_eight e) {
    if (storage.as_floats)
        *(gt_eight *)&GT_ACTIVATION(t, offset, row) = e;
    if (storage.bf16 >= 0)
        *gt_bf16_eight(t, storage, offset, row) =
            make_uint4(gt_bf16_pair(e.at[0], e.at[1]), gt_bf16_pair(e.at[2], e.at[3]),
                       gt_bf16_pair(e.at[4], e.at[5]), gt_bf16_pair(e.at[6], e.at[7]));
}

GT_INLINE gt_eight gt_read_leaf(const gt_threads *t, const gt_long_map *m, int leaf, int lane, int row) {
    const int at = GT_AT(t, m->operands[leaf].offsets.at, lane);
    if (!((GT_CONSTANTS | GT_RANDOMS) >> leaf & 1))
        return gt_read_eight(t, m->operands[leaf].from, at, row);
    gt_eight eight;
#pragma unroll
    for (int i = 0; i < 8; i++)
        eight.at[i] = GT_RANDOMS >> leaf & 1 ? gt_row_random(t, row + i, at) : t->parameters[at];
    return eight;
}

/* Gives the sum of what the summed leaf receives. */
GT_INLINE float gt_map_eight(const gt_threads *t, const gt_long_map *m, int lane, int row) {
    gt_eight in[GT_LEAVES + 1], out[GT_LEAVES];
#pragma unroll
    for (int leaf = 0; leaf < GT_LEAVES; leaf++)
        in[leaf] = gt_read_leaf(t, m, leaf, lane, row);
    if (GT_IS_ADJOINT)
        in[GT_LEAVES] = gt_read_eight(t, m->out, m->map.out + lane, row);
#pragma unroll
    for (int i = 0; i < 8; i++) {
        float values[GT_LEAVES + 1], results[GT_LEAVES];
#pragma unroll
        for (int leaf = 0; leaf < GT_LEAVES + GT_IS_ADJOINT; leaf++)
            values[leaf] = in[leaf].at[i];
        GT_FORMULA(values, results);
#pragma unroll
        for (int leaf = 0; leaf < GT_LEAVES; leaf++)
            if (GT_IS_ADJOINT ? GT_DELIVERED >> leaf & 1 : leaf == 0)
                out[leaf].at[i] = results[leaf];
    }
    if (!GT_IS_ADJOINT)
        gt_write_eight(t, m->out, m->map.out + lane, row, out[0]);
    float total = 0;
#pragma unroll
    for (int leaf = 0; leaf < GT_LEAVES; leaf++) {
        if (!(GT_DELIVERED >> leaf & 1))
            continue;
        const gt_destination destination = m->operands[leaf].offsets.destination;
        const int offset = GT_AT(t, destination.at, lane);
        gt_eight before = {};
        if (destination.mode == GT_ACCUMULATE)
            before = *(const gt_eight *)&GT_ACTIVATION(t, offset, row);
#pragma unroll
        for (int i = 0; i < 8; i++) {
            out[leaf].at[i] += before.at[i];
            total += leaf == m->summed_leaf ? out[leaf].at[i] : 0;
        }
        gt_write_eight(t, m->operands[leaf].to, offset, row, out[leaf]);
    }
    return total;
}

GT_KERNEL gt_long_map_kernel(GT_KERNEL_PARAMETERS, GT_BY_VALUE gt_long_map m) {
    GT_BEGIN(t);
    const int width = 1 << m.width_bits,
              group = GT_BLOCK_NUMBER * (GT_BLOCK / width) + (GT_THREAD >> m.width_bits);
    const int lane = group / m.parts, part = group % m.parts,
              row = 8 * (part * width + (GT_THREAD & (width - 1)));
    float total = lane < m.map.lanes && row < t.rows ? gt_map_eight(&t, &m, lane, row) : 0;
    if (!GT_IS_ADJOINT || m.summed_leaf < 0)
        return;
    for (int distance = width / 2; distance > 0; distance /= 2)
        total += __shfl_xor_sync(~0U, total, distance);
    if (lane < m.map.lanes && (GT_THREAD & (width - 1)) == 0)
        t.scratch[(gt_size)part * m.map.lanes + lane] = total;
}

/* tile.cu: how the tasks of a population's member see its rows. A thread takes GT_MEMBER_VECTOR neighbouring
 * rows of one value, which pays for reading the task from a table. No sum's order depends on the number of
 * threads. CUDA only. */

struct __align__(16) gt_vector {
    float at[GT_MEMBER_VECTOR];
};

#define GT_EACH_PART(name) _Pragma("unroll") for (int name = 0; name < GT_MEMBER_VECTOR; name++)

/* All of its arrays are in shared memory. A batch-invariant task has one row, the first of its vector. */
struct gt_tile {
    const int *words;
    float *parameters;
    gt_vector *activations;
    int vector_bits; /* a value has 2^vector_bits vectors */
    int value_bytes; /* the same, since a product takes fewer instructions than shifts */
    int zero;        /* the offset of the spare one */
    bool invariant;
    int first_row; /* of the epoch */
    unsigned random_key;

    __device__ int at(gt_index index, int i) const {
        return gt_index_at(index, words, i);
    }

    __device__ gt_vector *place(int offset, int vector) const {
        return (gt_vector *)((char *)(activations + vector) + offset * value_bytes);
    }

    /* `vector` may run on into the values after that at `offset`. */
    __device__ gt_vector read(int offset, int vector) const {
        return invariant ? gt_vector{{parameters[offset + vector]}} : *place(offset, vector);
    }

    __device__ void write(int offset, int vector, gt_vector value, bool accumulates = false) const {
        if (accumulates) {
            const gt_vector before = read(offset, vector);
            GT_EACH_PART (i)
                value.at[i] += before.at[i];
        }
        if (invariant)
            parameters[offset + vector] = value.at[0];
        else
            *place(offset, vector) = value;
    }

    __device__ void deliver(gt_destination to, int i, int vector, gt_vector gradient) const {
        if (to.mode != GT_SKIP)
            write(at(to.at, i), vector, gradient, to.mode == GT_ACCUMULATE);
    }

    /* Calls work(item, vector) for each of those once, over the whole block. */
    template <typename F> __device__ __forceinline__ void share(int items, F work) const {
#pragma unroll 1
        for (int job = GT_THREAD; job < items << vector_bits; job += blockDim.x)
            work(job >> vector_bits, job & ((1 << vector_bits) - 1));
    }
};

GT_INLINE gt_vector gt_repeated(float value) {
    return {{value, value, value, value}};
}

GT_INLINE void gt_add_scaled(gt_vector *total, float weight, gt_vector source) {
    GT_EACH_PART (i)
        total->at[i] = fmaf(weight, source.at[i], total->at[i]);
}

struct gt_block_state {
    gt_member_launch member;
    gt_step step;
    int data_rows[GT_MEMBER_ROWS];
    double loss, partial_sums[GT_MEMBER_THREADS / GT_WARP];
    int update_failed;
};

extern __shared__ __align__(16) float gt_shared[];
__shared__ gt_block_state gt_state;
static_assert(sizeof gt_state <= GT_MEMBER_STATIC_BYTES, "the host leaves that much");

/* For the rows of the batch from `first`. */
GT_INLINE gt_tile gt_tile_from(int first, bool invariant) {
    const gt_member_layout &layout = gt_state.member.layout;
    return {(const int *)gt_shared,

            gt_shared + layout.parameters,
            (gt_vector *)(gt_shared + layout.activations),
            invariant ? 0 : layout.vector_bits,
            layout.value_bytes,
            (invariant ? layout.invariant_count : layout.activation_count) + GT_SPARE_ZERO,
            invariant,
            gt_state.step.first_row + first,
            gt_state.step.random_key};
}

GT_INLINE double gt_warp_sum(double value) {
    for (int distance = GT_WARP / 2; distance > 0; distance /= 2)
        value += __shfl_xor_sync(~0U, value, distance);
    return value;
}

/* mma_fragments.cu: runs of activations that a warp holds in registers for its 16 rows, laid out as the
 * tensor cores want them, and the GEMMs between them. CUDA only, from sm_80 on. */

#define GT_LANE (GT_THREAD % GT_WARP)
/* Entry e of a fragment's tile n. */
#define GT_FRAGMENT_ROW(e) (GT_LANE / 4 + (e) / 2 * 8)
#define GT_FRAGMENT_COLUMN(n, e) (8 * (n) + GT_LANE % 4 * 2 + (e) % 2)
#define GT_UNROLLED(name, count) _Pragma("unroll") for (int name = 0; name < (count); name++)
#define GT_EACH_ENTRY(width) GT_UNROLLED(n, ((width) + 7) / 8) GT_UNROLLED(e, 4)

template <int WIDTH> struct gt_fragment { float at[(WIDTH + 7) / 8][4]; };

/* In bf16, with zeros up to a multiple of 16 columns. */
template <int WIDTH> struct gt_packed_fragment { unsigned at[(WIDTH + 15) / 16][4]; };

template <int WIDTH> GT_INLINE bool gt_is_column(int n, int e) {
    return 8 * n + 8 <= WIDTH || GT_FRAGMENT_COLUMN(n, e) < WIDTH;
}

template <int WIDTH> GT_INLINE float gt_entry_or_zero(const gt_fragment<WIDTH> &fragment, int n, int e) {
    return 8 * n < WIDTH && gt_is_column<WIDTH>(n, e) ? fragment.at[min(n, (WIDTH - 1) / 8)][e] : 0;
}

template <int WIDTH>
GT_INLINE gt_packed_fragment<WIDTH> gt_pack_fragment(const gt_fragment<WIDTH> &fragment) {
    gt_packed_fragment<WIDTH> packed;
    GT_UNROLLED(n, (WIDTH + 15) / 16 * 2) GT_UNROLLED(half, 2) {
        unsigned &pair = packed.at[n / 2][n % 2 * 2 + half];
        pair = gt_bf16_pair(gt_entry_or_zero(fragment, n, 2 * half),
                            gt_entry_or_zero(fragment, n, 2 * half + 1));
        asm volatile("" : "+r"(pair)); /* now, so that the floats need not be kept */
    }
    return packed;
}

template <int WIDTH> GT_INLINE float gt_unpacked(const gt_packed_fragment<WIDTH> &packed, int n, int e) {
    return gt_widen(packed.at[n / 2][n % 2 * 2 + e / 2], e % 2);
}

template <int WIDTH>
GT_INLINE void gt_fetch_fragment(const gt_threads *t, gt_fragment<WIDTH> &fragment, int offset) {
    GT_EACH_ENTRY(WIDTH)
    fragment.at[n][e] = GT_ACTIVATION(
        t, offset, min(GT_FRAGMENT_COLUMN(n, e), WIDTH - 1) * GT_TILE_ROWS + GT_FRAGMENT_ROW(e));
    __syncwarp();
}

template <int WIDTH>
GT_INLINE void gt_put_fragment(const gt_threads *t, const gt_fragment<WIDTH> &fragment, int offset) {
    GT_EACH_ENTRY(WIDTH)
    if (gt_is_column<WIDTH>(n, e))
        GT_ACTIVATION(t, offset, GT_FRAGMENT_COLUMN(n, e) * GT_TILE_ROWS + GT_FRAGMENT_ROW(e)) =
            fragment.at[n][e];
    __syncwarp();
}

/* Lane i has the number of row i in the data. */
template <int WIDTH>
GT_INLINE void gt_load_fragment(gt_fragment<WIDTH> &fragment, const float *data, int data_row) {
    GT_UNROLLED(half, 2) {
        const float *row = data + (gt_size)__shfl_sync(~0U, data_row, GT_FRAGMENT_ROW(2 * half)) * WIDTH;
        GT_UNROLLED(n, (WIDTH + 7) / 8) {
            float2 two;
            if (WIDTH % 2 == 0 && (gt_size)data % 8 == 0)
                two = *(const float2 *)(row + min(GT_FRAGMENT_COLUMN(n, 0), WIDTH - 2));
            else
                two = make_float2(row[min(GT_FRAGMENT_COLUMN(n, 0), WIDTH - 1)],
                                  row[min(GT_FRAGMENT_COLUMN(n, 1), WIDTH - 1)]);
            fragment.at[n][2 * half] = two.x;
            fragment.at[n][2 * half + 1] = two.y;
        }
    }
}

template <int WIDTH>
GT_INLINE void gt_clear_masked_columns(gt_fragment<WIDTH> &fragment, int masked_columns, const int *tables) {
    GT_UNROLLED(n, (WIDTH + 7) / 8) {
        const unsigned word = gt_word_of_set(masked_columns, tables, 8 * n);
        GT_UNROLLED(e, 4) {
            const int column = GT_FRAGMENT_COLUMN(n, e % 2);
            fragment.at[n][e] = column >= WIDTH || gt_is_in_word(word, column) ? 0 : fragment.at[n][e];
        }
    }
}

/* 16 x 16 of a matrix whose lines run along its columns, or with BY_DEPTH along the depth. */
template <int PITCH, bool BY_DEPTH>
GT_INLINE void gt_read_right(unsigned *out, const gt_bfloat16 *matrix, int depth, int column) {
    const int k = depth + GT_LANE / 8 % 2 * 8, n = column + GT_LANE / 16 * 8, line = GT_LANE % 8;
    gt_read_matrices<!BY_DEPTH>(out, matrix + (BY_DEPTH ? (n + line) * PITCH + k : (k + line) * PITCH + n));
}

/* `bias` may be null. */
template <bool BY_SOURCE, bool ACCUMULATE, int UNITS, int SOURCES>
GT_INLINE void gt_multiply_fragment(gt_fragment<UNITS> &out, const gt_packed_fragment<SOURCES> &in,
                                    const gt_bfloat16 *weights, const float *bias) {
    GT_UNROLLED(n, (UNITS + 7) / 8) {
        const float2 two = bias ? *(const float2 *)(bias + GT_FRAGMENT_COLUMN(n, 0)) : make_float2(0, 0);
        GT_UNROLLED(e, 4)
        out.at[n][e] = ACCUMULATE ? out.at[n][e] + (e % 2 ? two.y : two.x) : e % 2 ? two.y : two.x;
    }
    GT_UNROLLED(k, (SOURCES + 15) / 16) GT_UNROLLED(n, (UNITS + 15) / 16) {
        unsigned b[4];
        gt_read_right<GT_FRAGMENT_PITCH(BY_SOURCE ? SOURCES : UNITS), BY_SOURCE>(b, weights, 16 * k, 16 * n);
        gt_multiply_fragments(out.at[2 * n], in.at[k], b);
        if (16 * n + 8 < UNITS)
            gt_multiply_fragments(out.at[min(2 * n + 1, (UNITS - 1) / 8)], in.at[k], b + 2);
    }
}

/* A stash has a fragment for all the block's rows. */
template <int WIDTH>
GT_INLINE void gt_stash_fragment(gt_bfloat16 *stash, const gt_packed_fragment<WIDTH> &packed) {
    stash += GT_THREAD / GT_WARP * GT_TILE_ROWS * GT_FRAGMENT_PITCH(WIDTH);
    GT_UNROLLED(n, (WIDTH + 15) / 16 * 2)
    GT_UNROLLED(half, 2) * (unsigned *)(stash + GT_FRAGMENT_ROW(2 * half) * GT_FRAGMENT_PITCH(WIDTH) +
                                        GT_FRAGMENT_COLUMN(n, 0)) = packed.at[n / 2][n % 2 * 2 + half];
}

/* A warp's share of a weight-gradient GEMM: jobs of 16 sources by 16 or 32 units. */
template <int UNITS, int SOURCES> struct gt_weight_gradients {
    enum {
        DOWN = (SOURCES + 15) / 16,
        TILES = (UNITS + 15) / 16,
        JOINED = TILES > 1 && DOWN *TILES > GT_MLP_WARPS ? 2 : 1,
        JOBS = DOWN * ((TILES + JOINED - 1) / JOINED),
        ROUNDS = (JOBS + GT_MLP_WARPS - 1) / GT_MLP_WARPS
    };
    float at[ROUNDS][2 * JOINED][4];

    __device__ __forceinline__ void add(const gt_bfloat16 *in, const gt_bfloat16 *gradient) {
        GT_UNROLLED(round, ROUNDS) {
            const int job = round * GT_MLP_WARPS + GT_THREAD / GT_WARP;
            if ((round + 1) * GT_MLP_WARPS > JOBS && job >= JOBS)
                break;
            GT_UNROLLED(k, GT_MLP_WARPS) {
                unsigned a[4], b[4];
                gt_read_matrices<true>(
                    a, in + (16 * k + GT_LANE / 16 * 8 + GT_LANE % 8) * GT_FRAGMENT_PITCH(SOURCES) +
                           job % DOWN * 16 + GT_LANE / 8 % 2 * 8);
                GT_UNROLLED(n, JOINED) {
                    gt_read_right<GT_FRAGMENT_PITCH(UNITS), false>(
                        b, gradient, 16 * k, 16 * min(job / DOWN * JOINED + n, TILES - 1));
                    gt_multiply_fragments(at[round][2 * n], a, b);
                    if (UNITS > 8)
                        gt_multiply_fragments(at[round][2 * n + 1], a, b + 2);
                }
            }
        }
    }

    __device__ __forceinline__ void put(float *out, int source_stride, int unit_stride,
                                        bool accumulate) const {
        GT_UNROLLED(round, ROUNDS) GT_EACH_ENTRY(16 * JOINED) {
            const int job = round * GT_MLP_WARPS + GT_THREAD / GT_WARP;
            const int source = job % DOWN * 16 + GT_FRAGMENT_ROW(e),
                      unit = job / DOWN * JOINED * 16 + GT_FRAGMENT_COLUMN(n, e);
            float *entry = out + source * source_stride + unit * unit_stride;
            if (source < SOURCES && unit < UNITS)
                *entry = accumulate ? *entry + at[round][n][e] : at[round][n][e];
        }
    }
};

/* The sums of a stash's columns, over a warp's own rows. */
template <int WIDTH> struct gt_column_sums {
    enum { ROUNDS = (WIDTH + 63) / 64 };
    float at[ROUNDS][2];

    __device__ __forceinline__ void add(const gt_bfloat16 *stash) {
        stash += GT_THREAD / GT_WARP * GT_TILE_ROWS * GT_FRAGMENT_PITCH(WIDTH);
        GT_UNROLLED(round, ROUNDS) GT_UNROLLED(row, GT_TILE_ROWS) {
            const int column = min(64 * round + 2 * GT_LANE, (WIDTH - 1) & ~1);
            const unsigned pair = *(const unsigned *)(stash + row * GT_FRAGMENT_PITCH(WIDTH) + column);
            at[round][0] += gt_widen(pair, 0);
            at[round][1] += gt_widen(pair, 1);
        }
    }

    /* The whole block calls it. */
    __device__ __forceinline__ void put(float *out, float *scratch, bool accumulate) const {
        GT_BARRIER();
        GT_UNROLLED(round, ROUNDS)
        GT_UNROLLED(i, 2)
        if (64 * round + 2 * GT_LANE + i < WIDTH)
            scratch[GT_THREAD / GT_WARP * WIDTH + 64 * round + 2 * GT_LANE + i] = at[round][i];
        GT_BARRIER();
        if (GT_THREAD >= WIDTH)
            return;
        float total = accumulate ? out[GT_THREAD] : 0;
        GT_UNROLLED(warp, GT_MLP_WARPS)
        total += scratch[warp * WIDTH + GT_THREAD];
        out[GT_THREAD] = total;
    }
};

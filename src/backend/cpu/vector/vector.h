/* vector.h: a vector of LANES numbers, and all that differs between instruction sets and dtypes. */
#ifndef GT_CPU_VECTOR_H
#define GT_CPU_VECTOR_H
#include "backend/cpu/vector/prelude.h"

#define OUTLINE static __attribute__((noinline))
#ifdef GT_SANITIZED /* with a check at each access, every variant written out takes minutes to compile */
#define INLINE static inline __attribute__((unused))
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline, unused))
/* For loops over registers, whose counts are constants once inlined. */
#define UNROLLED _Pragma("GCC unroll 16")
#endif

#ifdef GT_IN_DOUBLES
typedef double real;
typedef uint64_t real_bits;
typedef int64_t lane_bits;
#define VECTOR_BYTES (8 * LANES)
#define FOR_REALS(name) name##_pd
#else
typedef float real;
typedef uint32_t real_bits;
typedef int32_t lane_bits;
#define VECTOR_BYTES (4 * LANES)
#define FOR_REALS(name) name##_ps
#endif

typedef real vector __attribute__((vector_size(VECTOR_BYTES)));
typedef lane_bits lane_mask __attribute__((vector_size(VECTOR_BYTES)));
typedef real loose_vector __attribute__((vector_size(VECTOR_BYTES), aligned(sizeof(real))));

enum { LINE_FLOATS = 64 / sizeof(real) }; /* in a line of the cache */

INLINE real_bits bits_of(real number) {
    real_bits bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

INLINE real real_of(real_bits bits) {
    real number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

INLINE real *parameters_of(const gt_job *job) {
    return job->parameters;
}

INLINE real *activations_of(const gt_job *job) {
    return job->activations;
}

INLINE real *activation(const gt_job *job, int32_t offset) {
    return activations_of(job) + gt_activation_index(job, offset);
}

INLINE real *activation_at(const gt_job *job, gt_index index, int32_t i) {
    return activation(job, gt_at(job->program, index, i));
}

#define FOUR_LANES(f, first) f((first)), f((first) + 1), f((first) + 2), f((first) + 3)
#if LANES == 16
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4), FOUR_LANES(f, 8), FOUR_LANES(f, 12)
#elif LANES == 8
#define EACH_LANE(f) FOUR_LANES(f, 0), FOUR_LANES(f, 4)
#else
#define EACH_LANE(f) FOUR_LANES(f, 0)
#endif

/* Lane i is lane f(i) of a followed by b. */
#ifdef __clang__
#define SHUFFLE(a, b, f) __builtin_shufflevector(a, b, EACH_LANE(f))
#else
#define SHUFFLE(a, b, f) __builtin_shuffle(a, b, (lane_mask){EACH_LANE(f)})
#endif

INLINE vector load(const real *from) {
    return *(const loose_vector *)from;
}

INLINE void store(real *to, vector v) {
    *(loose_vector *)to = v;
}

INLINE vector splat(real number) {
#define THE_NUMBER(i) number
    return (vector){EACH_LANE(THE_NUMBER)};
}

INLINE lane_mask first_lanes(int count) {
#define ITSELF(i) i
    return (lane_mask){EACH_LANE(ITSELF)} < count;
}

INLINE vector keep(vector v, lane_mask lanes) {
    return (vector)((lane_mask)v & lanes);
}

INLINE lane_mask nan_lanes(vector v) {
    return v != v; /* NOLINT(misc-redundant-expression) */
}

/* The `first` forms touch only `count` numbers of memory, fewer than LANES; the other lanes read as 0. */
#if VECTOR_BYTES == 64
INLINE vector multiply_add(vector a, vector b, vector c) {
    return FOR_REALS(_mm512_fmadd)(a, b, c);
}

INLINE vector load_first(const real *from, int count) {
    return FOR_REALS(_mm512_maskz_loadu)((__mmask16)((1U << count) - 1), from);
}

INLINE void store_first(real *to, vector v, int count) {
    FOR_REALS(_mm512_mask_storeu)(to, (__mmask16)((1U << count) - 1), v);
}

INLINE bool has_top_bit(lane_mask lanes) {
    return (LANES == 16 ? _mm512_movepi32_mask((__m512i)lanes) : _mm512_movepi64_mask((__m512i)lanes)) != 0;
}
#elif defined(HAS_FMA)
INLINE vector multiply_add(vector a, vector b, vector c) {
    return FOR_REALS(_mm256_fmadd)(a, b, c);
}

INLINE vector load_first(const real *from, int count) {
    return FOR_REALS(_mm256_maskload)(from, (__m256i)first_lanes(count));
}

/* In halves, since a masked store is very slow on AMD's processors. */
INLINE void store_first(real *to, vector v, int count) {
    const int words = count * (int)(sizeof(real) / sizeof(float));
    __m128 rest = _mm256_castps256_ps128((__m256)v);
    if (words & 4) {
        _mm_storeu_ps((float *)to, rest);
        rest = _mm256_extractf128_ps((__m256)v, 1);
    }
    if (words & 2) {
        _mm_storel_pi((__m64 *)to + (words & 4) / 2, rest);
        rest = _mm_movehl_ps(rest, rest);
    }
    if (words & 1)
        to[count - 1] = rest[0];
}

INLINE bool has_top_bit(lane_mask lanes) {
    return FOR_REALS(_mm256_movemask)((vector)lanes) != 0;
}
#else
INLINE vector multiply_add(vector a, vector b, vector c) {
    return a * b + c;
}

INLINE vector load_first(const real *from, int count) {
#define IF_WANTED(i) (i) < count ? from[i] : 0
    return (vector){EACH_LANE(IF_WANTED)};
}

INLINE void store_first(real *to, vector v, int count) {
    UNROLLED
    for (int i = 0; i < LANES; i++)
        if (i < count)
            to[i] = v[i];
}

INLINE bool has_top_bit(lane_mask lanes) {
    return (lanes[0] | lanes[1] | lanes[2] | lanes[3]) < 0;
}
#endif

INLINE bool has_nan(vector v) {
    return has_top_bit(nan_lanes(v));
}

INLINE bool has_negative(const int32_t numbers[LANES]) {
#define NUMBER_AT(i) numbers[i]
    return has_top_bit((lane_mask){EACH_LANE(NUMBER_AT)});
}

/* For a count that is most often LANES or more. */
INLINE vector load_up_to(const real *from, int64_t count) {
    return count >= LANES ? load(from) : load_first(from, (int)count);
}

INLINE void store_up_to(real *to, vector v, int64_t count) {
    if (count >= LANES)
        store(to, v);
    else
        store_first(to, v, (int)count);
}

/* How many of a tile's rows the vector that starts at `row` has. */
INLINE int lanes_from(size_t row, size_t width) {
    return (int)GT_MIN(width - row, (size_t)LANES);
}

INLINE real fused(real a, real b, real c) {
#ifdef HAS_FMA
    return fma(a, b, c);
#else
    return a * b + c;
#endif
}

/* The op SCALE: zero times anything is zero. */
INLINE vector guarded_product(vector a, vector b) {
    return keep(a * b, (a != 0) & (b != 0));
}

/* One round of a transposition, which has one for each power of two below LANES. The first two stay
 * within groups of four lanes, where shuffles are cheapest. */
INLINE void exchange(vector *a, vector *b, int distance) {
#define EVENS(i) ((i) / 4 * 4 + (i) % 2 * 2 + (i) % 4 / 2 * LANES)
#define ODDS(i) (EVENS(i) + 1)
#define LOWER(i, d) ((i) & (d) ? (i) - (d) + LANES : (i))
#define LOWER_FOURS(i) LOWER(i, 4)
#define UPPER_FOURS(i) ((LOWER(i, 4) + 4) % (2 * LANES))
#define LOWER_EIGHTS(i) LOWER(i, 8)
#define UPPER_EIGHTS(i) ((LOWER(i, 8) + 8) % (2 * LANES))
    vector x = *a, y = *b;
    *a = distance < 4    ? SHUFFLE(x, y, EVENS)
         : distance == 4 ? SHUFFLE(x, y, LOWER_FOURS)
                         : SHUFFLE(x, y, LOWER_EIGHTS);
    *b = distance < 4    ? SHUFFLE(x, y, ODDS)
         : distance == 4 ? SHUFFLE(x, y, UPPER_FOURS)
                         : SHUFFLE(x, y, UPPER_EIGHTS);
}

INLINE void transpose(vector square[LANES]) {
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED
        for (int i = 0; i < LANES; i++)
            if (!(i >> round & 1))
                exchange(&square[i], &square[i + (1 << round)], 1 << round);
    }
}

/* Lane i of the result is the sum of the lanes of v[i], for i below count, a power of two. Spoils v. */
INLINE vector sum_each(vector *v, int count) {
    UNROLLED
    for (int round = 0; round < __builtin_ctz(LANES); round++) {
        UNROLLED
        for (int i = 0; i < count; i += 2 << round) {
            vector other = v[i + (1 << round) < count ? i + (1 << round) : i];
            exchange(&v[i], &other, 1 << round);
            v[i] += other;
        }
    }
    return v[0];
}

/* Short runs, for which a call to memcpy costs more than the copy. */
INLINE void copy_reals(real *to, const real *from, size_t count) {
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        store(to + i, load(from + i));
        __asm__(""); /* keeps the compiler from making that call after all */
    }
    if (count == 1)
        *to = *from;
    else if (i < count)
        store_first(to + i, load_first(from + i, (int)(count - i)), (int)(count - i));
}
#endif

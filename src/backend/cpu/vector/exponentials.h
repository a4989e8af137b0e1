/* exponentials.h: exp, log and the functions that are made of them, for either dtype. */
#ifndef GT_CPU_EXPONENTIALS_H
#define GT_CPU_EXPONENTIALS_H
#include "backend/cpu/vector/vector.h"

/* A multiple of LN2_HIGH is exact. Adding ROUNDER leaves a whole number in the low bits of the sum.
 * exp is infinite above MOST_POWER and 0 below its negative; past LOST_POWER, it or 1 is lost beside the
 * other. */
#ifdef GT_IN_DOUBLES
enum { MANTISSA = 52, BIAS = 1023, EXP_TERMS = 12, LOG_TERMS = 10 };
static const real LN2_HIGH = 0x1.62e42feep-1, LN2_LOW = 0x1.a39ef35793c76p-33, ROUNDER = 0x1.8p52;
static const real MOST_POWER = 746, LOST_POWER = 40, LEAST_NORMAL = DBL_MIN;
#else
enum { MANTISSA = 23, BIAS = 127, EXP_TERMS = 6, LOG_TERMS = 4 };
static const real LN2_HIGH = 0.693359375F, LN2_LOW = -2.12194440e-4F, ROUNDER = 0x1.8p23F;
static const real MOST_POWER = 105, LOST_POWER = 20, LEAST_NORMAL = FLT_MIN;
#endif

INLINE real power_of_two(int32_t exponent) {
    return real_of((real_bits)((uint32_t)exponent + BIAS) << MANTISSA);
}

/* The lowest power comes first. */
#define POLYNOMIAL(x, ...)                                                                                   \
    polynomial(x, (const real[]){__VA_ARGS__}, (int)GT_LENGTH(((const real[]){__VA_ARGS__})))

INLINE real polynomial(real x, const real *coefficients, int count) {
    real total = coefficients[count - 1];
    UNROLLED
    for (int i = count - 2; i >= 0; i--)
        total = fused(total, x, coefficients[i]);
    return total;
}

/* exp(x) is 2^exponent * (1 + fraction). */
typedef struct {
    int32_t exponent;
    real fraction;
} split_exp;

#define OVER(number) ((real)1 / (real)(number))

INLINE split_exp split_exp_of(real x) {
    static const real taylor[] = {OVER(2),       OVER(6),        OVER(24),        OVER(120),
                                  OVER(720),     OVER(5040),     OVER(40320),     OVER(362880),
                                  OVER(3628800), OVER(39916800), OVER(479001600), OVER(6227020800)};
    real shifted = fused(x, (real)M_LOG2E, ROUNDER), n = shifted - ROUNDER;
    real r = fused(n, -LN2_LOW, fused(n, -LN2_HIGH, x));
    return (split_exp){(int32_t)(bits_of(shifted) - bits_of(ROUNDER)),
                       fused(r * r, polynomial(r, taylor, EXP_TERMS), r)};
}

/* Two factors reach the subnormals and infinity, which one power of two cannot. */
INLINE real fast_exp(real x) {
    split_exp e = split_exp_of(fabs(x) > MOST_POWER ? copysign(MOST_POWER, x) : x);
    int32_t half = e.exponent >> 1;
    return fused(e.fraction, power_of_two(half), power_of_two(half)) * power_of_two(e.exponent - half);
}

/* For a size of at most LOST_POWER. */
INLINE real exp_less_one(real x) {
    split_exp e = split_exp_of(x);
    real scale = power_of_two(e.exponent);
    return fused(scale, e.fraction, scale - 1);
}

INLINE real fast_expm1(real x) {
    real near = exp_less_one(fabs(x) > LOST_POWER ? 0 : x);
    return fabs(x) > LOST_POWER ? fast_exp(x) - 1 : near;
}

INLINE real fast_tanh(real x) {
    real less_one = exp_less_one(fabs(x) > LOST_POWER / 2 ? LOST_POWER : 2 * fabs(x));
    return copysign(less_one / (less_one + 2), x);
}

/* x is 2^n * (1 + f) with 1 + f between the roots of 1/2 and 2, and log(1 + f) is 2 atanh(f / (2 + f)). */
INLINE real fast_log(real x) {
    enum { LOW_BITS = 8 * sizeof(real) - 32 };
    static const real taylor[] = {2 * OVER(3),  2 * OVER(5),  2 * OVER(7),  2 * OVER(9),  2 * OVER(11),
                                  2 * OVER(13), 2 * OVER(15), 2 * OVER(17), 2 * OVER(19), 2 * OVER(21)};
    real_bits bits = bits_of(x < LEAST_NORMAL ? x * power_of_two(MANTISSA) : x);
    int32_t exponent = (int32_t)((bits - bits_of((real)M_SQRT1_2)) >> LOW_BITS) >> (MANTISSA - LOW_BITS);
    real f = real_of(bits - ((real_bits)exponent << MANTISSA)) - 1,
         n = (real)exponent - (x < LEAST_NORMAL ? (real)MANTISSA : 0);
    real s = f / (2 + f), tail = s * s * polynomial(s * s, taylor, LOG_TERMS);
    real result = fused(n, LN2_HIGH, fused(n, LN2_LOW, fused(s, tail - f, f)));
    result = x == INFINITY ? x : result;
    return x > 0 ? result : x == 0 ? -INFINITY : NAN;
}

/* The second term restores what rounding took from 1 + x. It is NaN where the first is infinite. */
INLINE real fast_log1p(real x) {
    real sum = 1 + x, lost = (x - (sum - 1)) / sum;
    return fast_log(sum) + (lost == lost ? lost : 0);
}
#endif

/* functions.h: the ops' functions without branches or calls, so that loops over them vectorise.
 * Each is within 3 units in the last place, and agrees with the C library on infinities and NaN. */
#ifndef GT_CPU_FUNCTIONS_H
#define GT_CPU_FUNCTIONS_H
#include "device/cpu/vector/vector.h"

static const float LN2_HIGH = 0.693359375F, LN2_LOW = -2.12194440e-4F; /* a multiple of the first is exact */
static const float LARGEST_ANGLE = 1e6F;                               /* that turned_sine takes */

INLINE uint32_t bits_of(float number) {
    uint32_t bits;
    memcpy(&bits, &number, sizeof bits);
    return bits;
}

INLINE float float_of(uint32_t bits) {
    float number;
    memcpy(&number, &bits, sizeof number);
    return number;
}

INLINE float power_of_two(int32_t exponent) {
    return float_of((uint32_t)(exponent + 127) << 23);
}

/* The lowest power comes first. */
#define POLYNOMIAL(x, ...)                                                                                   \
    polynomial(x, (const float[]){__VA_ARGS__}, (int)GT_LENGTH(((const float[]){__VA_ARGS__})))

INLINE float polynomial(float x, const float *coefficients, int count) {
    float total = coefficients[count - 1];
    UNROLLED
    for (int i = count - 2; i >= 0; i--)
        total = fused(total, x, coefficients[i]);
    return total;
}

/* exp(x) is 2^exponent * (1 + fraction). */
typedef struct {
    int32_t exponent;
    float fraction;
} split_exp;

INLINE split_exp split_exp_of(float x) {
    const float rounder = 0x1.8p23F; /* leaves a whole number in the low bits of the sum */
    float shifted = fused(x, (float)M_LOG2E, rounder), n = shifted - rounder;
    float r = fused(n, -LN2_LOW, fused(n, -LN2_HIGH, x));
    float series = POLYNOMIAL(r, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
    return (split_exp){(int32_t)(bits_of(shifted) & 0x7fffff) - 0x400000, fused(r * r, series, r)};
}

/* Two factors reach the subnormals and infinity, which one power of two cannot. */
INLINE float fast_exp(float x) {
    split_exp e = split_exp_of(x > 89 ? 89 : x < -105 ? -105 : x);
    int32_t half = e.exponent >> 1;
    return (1 + e.fraction) * power_of_two(half) * power_of_two(e.exponent - half);
}

/* From exp(2x) - 1, which keeps its precision near 0. */
INLINE float fast_tanh(float x) {
    split_exp e = split_exp_of(fabsf(x) > 10 ? 20 : 2 * fabsf(x));
    float scale = power_of_two(e.exponent), less_one = fused(scale, e.fraction, scale - 1);
    return copysignf(less_one / (less_one + 2), x);
}

/* x is 2^n * (1 + f) with 1 + f between the roots of 1/2 and 2, and log(1 + f) is 2 atanh(f / (2 + f)). */
INLINE float fast_log(float x) {
    uint32_t bits = bits_of(x < FLT_MIN ? x * 0x1p23F : x);
    int32_t exponent = (int32_t)(bits - bits_of((float)M_SQRT1_2)) >> 23;
    float f = float_of(bits - ((uint32_t)exponent << 23)) - 1,
          n = (float)exponent - (x < FLT_MIN ? 23.0F : 0);
    float s = f / (2 + f), tail = s * s * POLYNOMIAL(s * s, 2.0F / 3, 2.0F / 5, 2.0F / 7, 2.0F / 9);
    float result = fused(n, LN2_HIGH, fused(n, LN2_LOW, fused(s, tail - f, f)));
    result = x == INFINITY ? x : result;
    return x > 0 ? result : x == 0 ? -INFINITY : NAN;
}

/* For x from 0 to 1. The second term restores what rounding took from 1 + x. */
INLINE float fast_log1p(float x) {
    float sum = 1 + x;
    return fast_log(sum) + (x - (sum - 1)) / sum;
}

/* The polynomials are fits: to erf(x) / x - 1 in x^2 up to 1, and to log(1 - erf(x)) from 1 to 4. */
INLINE float fast_erf(float x) {
    float near = POLYNOMIAL(x * x, 0.128379166F, -0.376126267F, 0.112835947F, -0.026854212F, 0.00518908742F,
                            -0.000801686428F, 7.87587504e-05F);
    float far = POLYNOMIAL(fabsf(x) > 4 ? 3 : fabsf(x) - 1, -1.84960553F, -2.63896544F, -0.84313672F,
                           -0.041419272F, 0.00974118097F, -0.00170859119F, 0.000153279997F);
    return fabsf(x) < 1 ? fused(x, near, x) : copysignf(1 - fast_exp(far), x);
}

/* sin(x + turn * pi), in double so that taking away multiples of pi loses nothing. */
INLINE float turned_sine(float x, double turn) {
    const double rounder = 0x1.8p52, pi_high = 0x1.921fb544p1, pi_low = 0x1.0b4611a626331p-33;
    double n = (x * M_1_PI + turn + rounder) - rounder, half = n / 2;
    double r = (x - (n - turn) * pi_high) - (n - turn) * pi_low, series = 1;
    UNROLLED
    for (int k = 12; k > 0; k -= 2)
        series = 1 - series * (r * r * (1.0 / (k * (k + 1))));
    return (float)(r * series * ((half + rounder) - rounder == half ? 1.0 : -1.0));
}

#undef exp
#undef tanh
#undef log
#undef log1p
#undef erf
#undef sin
#undef cos
#define exp(x) fast_exp(x)
#define tanh(x) fast_tanh(x)
#define log(x) fast_log(x)
#define log1p(x) fast_log1p(x)
#define erf(x) fast_erf(x)
#define sin(x) turned_sine(x, 0)
#define cos(x) turned_sine(x, 0.5)
#include "base/host_kernels.h"
#endif

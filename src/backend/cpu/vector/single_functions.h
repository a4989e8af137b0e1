/* single_functions.h: the functions of functions.h that have a form of their own in float32. */
#ifndef GT_CPU_SINGLE_FUNCTIONS_H
#define GT_CPU_SINGLE_FUNCTIONS_H
#include "backend/cpu/vector/exponentials.h"

/* The nearest of the angles 0, pi / 4 and pi / 2, and Taylor's series for the rest. */
INLINE float fast_atan(float x) {
    const float quarter_low = -2.18556950e-8F; /* what float loses of pi / 4 */
    float size = fabsf(x), quarters = size > 2.41421356F ? 2.0F : size > 0.5F ? 1.0F : 0.0F;
    float t = (quarters == 2 ? -1 : size - quarters) / (quarters == 2 ? size : fused(quarters, size, 1));
    float tail = t * t *
                 POLYNOMIAL(t * t, -1.0F / 3, 1.0F / 5, -1.0F / 7, 1.0F / 9, -1.0F / 11, 1.0F / 13,
                            -1.0F / 15, 1.0F / 17, -1.0F / 19, 1.0F / 21);
    return copysignf(fused(quarters, (float)M_PI_4, t + fused(t, tail, quarters * quarter_low)), x);
}

/* The polynomial is a fit to 1 + log(1 - erf(x)) / x, up to where erf rounds to 1. */
INLINE float fast_erf(float x) {
    float size = fabsf(x) > 4 ? 4 : fabsf(x);
    float rest = POLYNOMIAL(size, -0.128379166F, -0.636619568F, -0.102776304F, 0.0191478208F, 0.000169511841F,
                            -0.00167568773F, 0.000637371268F, -0.000118863856F, 9.38826724e-06F);
    return copysignf(exp_less_one(fused(size, rest, -size)), x);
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

#undef atan
#undef erf
#define atan(x) fast_atan(x)
#define erf(x) fast_erf(x)
#endif

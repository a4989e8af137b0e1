/* rough_math.cu: quicker functions for values that will be rounded to bf16. They are right to about five
 * digits, where bf16 keeps under three. CUDA only. */

/* Has a type of its own so that sigmoid's 1 / (1 + exp(-a)) divides quickly too. */
struct gt_rough {
    float value;
    __device__ operator float() const {
        return value;
    }
};

GT_INLINE gt_rough operator+(int a, gt_rough b) {
    return {a + b.value};
}

GT_INLINE float operator/(int a, gt_rough b) {
    float inverse;
    asm("rcp.approx.ftz.f32 %0, %1;" : "=f"(inverse) : "f"(b.value));
    return a * inverse;
}

GT_INLINE gt_rough gt_rough_exp(float a) {
    float power;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(power) : "f"(a * 1.44269504F));
    return {power};
}

GT_INLINE float gt_rough_log1p(float a) {
    float bits;
    asm("lg2.approx.ftz.f32 %0, %1;" : "=f"(bits) : "f"(1 + a));
    const float series = a * (1 + a * (a * (1.0F / 3) - 0.5F));
    return fabsf(a) < 1.0F / 32 ? series : bits * 0.69314718F;
}

GT_INLINE float gt_rough_tanh(float a) {
    const float series = a - a * a * (a * (1.0F / 3)), quotient = 1 - 2 / (1 + gt_rough_exp(2 * a));
    return fabsf(a) < 1.0F / 16 ? series : quotient;
}

#define exp gt_rough_exp
#define log1p gt_rough_log1p
#define tanh gt_rough_tanh

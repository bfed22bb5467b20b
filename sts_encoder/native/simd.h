/* Vectors as wide as the build allows, and the few operations that C lacks for them. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#ifdef __AVX2__
#define LANES 8
#else
#define LANES 4
#endif

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t vec_int __attribute__((vector_size(4 * LANES), aligned(2), may_alias));

#define VEC(address) (*(vec *)(address))
#define VEC_INT(address) (*(vec_int *)(address))

#ifdef __AVX2__
static inline vec splat(float x) { return _mm256_set1_ps(x); }
static inline vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
static inline vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
static inline vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
static inline uint16_t to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }

static inline void store_shorts(int16_t *out, vec x) {
    __m256i rounded = _mm256_cvtps_epi32(x);
    __m128i low = _mm256_castsi256_si128(rounded), high = _mm256_extracti128_si256(rounded, 1);
    _mm_storeu_si128((__m128i *)out, _mm_packs_epi32(low, high));
}

static inline vec_int add_pair_products(vec_int sums, vec_int a, vec_int b) {
    sums += (vec_int)_mm256_madd_epi16((__m256i)a, (__m256i)b);
    /* Or the compiler gathers the products first, and runs out of registers. */
    __asm__("" : "+x"(sums));
    return sums;
}
#else
static inline vec splat(float x) { return (vec){x, x, x, x}; }
static inline vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
static inline vec choose(vec_int m, vec a, vec b) { return (vec)((m & (vec_int)a) | (~m & (vec_int)b)); }
static inline vec vec_min(vec a, vec b) { return choose(a < b, a, b); }
static inline vec vec_max(vec a, vec b) { return choose(a > b, a, b); }

static inline void store_shorts(int16_t *out, vec x) {
    /* Floats of this size have no bits left for fractions, so the sum rounds to a whole number. */
    vec_int rounded = __builtin_convertvector(x + 0x1.8p23f, vec_int) - 0xc00000;
    for (int i = 0; i < LANES; i++) out[i] = (int16_t)rounded[i];
}

/* Each lane of `a` and `b` holds two int16 values. */
static inline vec_int add_pair_products(vec_int sums, vec_int a, vec_int b) {
#ifdef __SSE2__
    return sums + (vec_int)_mm_madd_epi16((__m128i)a, (__m128i)b);
#else
    return sums + (a << 16 >> 16) * (b << 16 >> 16) + (a >> 16) * (b >> 16);
#endif
}

/* Rounds a finite value below 65,504 to the nearest float16, ties to even. */
static inline uint16_t to_half(float x) {
    uint32_t bits;
    memcpy(&bits, &x, 4);
    uint16_t sign = bits >> 16 & 0x8000;
    if (fabsf(x) < 0x1p-14f) return sign | (uint16_t)lrintf(fabsf(x) * 0x1p24f);
    bits = (bits & 0x7fffffff) - ((127 - 15) << 23);
    return sign | (uint16_t)((bits + 0xfff + (bits >> 13 & 1)) >> 13);
}
#endif

static inline vec_int splat_pair(const int16_t *pair) {
    int32_t both;
    memcpy(&both, pair, sizeof both);
    return (vec_int){0} + both;
}

/* Lambert's continued fraction, cut where it reaches 1. The error stays under 1e-4. */
static inline vec vec_tanh(vec x) {
    x = vec_min(vec_max(x, splat(-4.97f)), splat(4.97f));
    vec s = x * x;
    return x * (((s + 378) * s + 17325) * s + 135135) / (((s * 28 + 3150) * s + 62370) * s + 135135);
}

static inline vec vec_sigmoid(vec x) { return vec_tanh(x * 0.5f) * 0.5f + 0.5f; }

/* Float vectors as wide as the build allows, and the few operations that C lacks for them. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __AVX2__
#include <immintrin.h>
#define LANES 8
#else
#define LANES 4
#endif

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t vec_mask __attribute__((vector_size(4 * LANES)));

#define VEC(address) (*(vec *)(address))

#ifdef __AVX2__
static inline vec splat(float x) { return _mm256_set1_ps(x); }
static inline vec multiply_add(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
static inline vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
static inline vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
static inline uint16_t to_half(float x) { return _cvtss_sh(x, _MM_FROUND_TO_NEAREST_INT); }
#else
static inline vec splat(float x) { return (vec){x, x, x, x}; }
static inline vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
static inline vec choose(vec_mask m, vec a, vec b) { return (vec)((m & (vec_mask)a) | (~m & (vec_mask)b)); }
static inline vec vec_min(vec a, vec b) { return choose(a < b, a, b); }
static inline vec vec_max(vec a, vec b) { return choose(a > b, a, b); }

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

/* Lambert's continued fraction, cut where it reaches 1. The error stays under 1e-4. */
static inline vec vec_tanh(vec x) {
    x = vec_min(vec_max(x, splat(-4.97f)), splat(4.97f));
    vec s = x * x;
    return x * (((s + 378) * s + 17325) * s + 135135) / (((s * 28 + 3150) * s + 62370) * s + 135135);
}

static inline vec vec_sigmoid(vec x) { return vec_tanh(x * 0.5f) * 0.5f + 0.5f; }

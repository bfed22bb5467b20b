/* Vectors as wide as the build allows, and the few operations that C lacks for them.
   Every build but the portable one fuses `multiply_add`, and those all give the same bits. With EIGHT_BITS
   none fuses it, so the portable one gives the same bits too. */
#pragma once
#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __SSE2__
#include <immintrin.h>
#elif defined(USE_NEON)
#include <arm_neon.h>
#endif

#ifdef __AVX512F__
#define LANES 16
#elif defined(__AVX2__)
#define LANES 8
#else
#define LANES 4
#endif

typedef float vec __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t vec_int __attribute__((vector_size(4 * LANES), aligned(2), may_alias));

#define VEC(address) (*(vec *)(address))
#define VEC_INT(address) (*(vec_int *)(address))

/* `add_pair_products` takes two int16 values in each lane of `a`, and as many at `b`. */
#ifdef __AVX512F__
static inline vec splat(float x) { return _mm512_set1_ps(x); }
static inline vec fuse(vec a, vec b, vec c) { return _mm512_fmadd_ps(a, b, c); }
static inline vec vec_min(vec a, vec b) { return _mm512_min_ps(a, b); }
static inline vec vec_max(vec a, vec b) { return _mm512_max_ps(a, b); }
static inline vec load_bytes(const int8_t *bytes) {
    return _mm512_cvtepi32_ps(_mm512_cvtepi8_epi32(_mm_loadu_si128((const __m128i *)bytes)));
}

static inline void store_halves(uint16_t *out, vec x) {
    _mm256_storeu_si256((__m256i *)out, _mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

static inline void store_shorts(int16_t *out, vec x) {
    _mm256_storeu_si256((__m256i *)out, _mm512_cvtsepi32_epi16(_mm512_cvtps_epi32(x)));
}

static inline vec_int add_pair_products(vec_int sums, vec_int a, const int16_t *b) {
    /* With the intrinsic, GCC copies every sum to another register and back. */
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(VEC_INT(b)));
    return sums;
}
#elif defined(__AVX2__)
static inline vec splat(float x) { return _mm256_set1_ps(x); }
static inline vec fuse(vec a, vec b, vec c) { return _mm256_fmadd_ps(a, b, c); }
static inline vec vec_min(vec a, vec b) { return _mm256_min_ps(a, b); }
static inline vec vec_max(vec a, vec b) { return _mm256_max_ps(a, b); }
static inline vec load_bytes(const int8_t *bytes) {
    return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(_mm_loadl_epi64((const __m128i *)bytes)));
}

static inline void store_halves(uint16_t *out, vec x) {
    _mm_storeu_si128((__m128i *)out, _mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT));
}

static inline void store_shorts(int16_t *out, vec x) {
    __m256i rounded = _mm256_cvtps_epi32(x);
    __m128i low = _mm256_castsi256_si128(rounded), high = _mm256_extracti128_si256(rounded, 1);
    _mm_storeu_si128((__m128i *)out, _mm_packs_epi32(low, high));
}

static inline vec_int add_pair_products(vec_int sums, vec_int a, const int16_t *b) {
#ifdef __AVXVNNI__
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(VEC_INT(b)));
#else
    sums += (vec_int)_mm256_madd_epi16((__m256i)a, (__m256i)VEC_INT(b));
    /* Or the compiler gathers the products first, and runs out of registers. */
    __asm__("" : "+x"(sums));
#endif
    return sums;
}
#elif defined(USE_NEON)
static inline vec splat(float x) { return vdupq_n_f32(x); }
static inline vec fuse(vec a, vec b, vec c) { return vfmaq_f32(c, a, b); }
static inline vec vec_min(vec a, vec b) { return vminq_f32(a, b); }
static inline vec vec_max(vec a, vec b) { return vmaxq_f32(a, b); }
static inline void store_halves(uint16_t *out, vec x) { vst1_u16(out, vreinterpret_u16_f16(vcvt_f16_f32(x))); }
static inline void store_shorts(int16_t *out, vec x) { vst1_s16(out, vqmovn_s32(vcvtnq_s32_f32(x))); }

static inline vec load_bytes(const int8_t *bytes) {
    int32_t four;
    memcpy(&four, bytes, sizeof four);
    return vcvtq_f32_s32(vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_s32(vdup_n_s32(four))))));
}

static inline vec_int add_pair_products(vec_int sums, vec_int a, const int16_t *b) {
    int16x4x2_t columns = vld2_s16(b);
    return vmlal_laneq_s16(vmlal_laneq_s16(sums, columns.val[0], (int16x8_t)a, 0), columns.val[1], (int16x8_t)a, 1);
}
#else
static inline vec splat(float x) { return (vec){x, x, x, x}; }
static inline vec choose(vec_int m, vec a, vec b) { return (vec)((m & (vec_int)a) | (~m & (vec_int)b)); }
static inline vec vec_min(vec a, vec b) { return choose(a < b, a, b); }
static inline vec vec_max(vec a, vec b) { return choose(a > b, a, b); }
static inline vec load_bytes(const int8_t *bytes) { return (vec){bytes[0], bytes[1], bytes[2], bytes[3]}; }

static inline void store_shorts(int16_t *out, vec x) {
    /* Floats of this size have no bits left for fractions, so the sum rounds to a whole number. */
    vec_int rounded = __builtin_convertvector(x + 0x1.8p23f, vec_int) - 0xc00000;
    for (int i = 0; i < LANES; i++) out[i] = (int16_t)rounded[i];
}

static inline vec_int add_pair_products(vec_int sums, vec_int a, const int16_t *b) {
#ifdef __SSE2__
    return sums + (vec_int)_mm_madd_epi16((__m128i)a, (__m128i)VEC_INT(b));
#else
    return sums + (a << 16 >> 16) * (VEC_INT(b) << 16 >> 16) + (a >> 16) * (VEC_INT(b) >> 16);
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

static inline void store_halves(uint16_t *out, vec x) {
    for (int i = 0; i < LANES; i++) out[i] = to_half(x[i]);
}
#endif

#if (defined(__AVX2__) || defined(USE_NEON)) && !defined(EIGHT_BITS)
static inline vec multiply_add(vec a, vec b, vec c) { return fuse(a, b, c); }
static inline float fused(float a, float b, float c) { return fmaf(a, b, c); }
#else
static inline vec multiply_add(vec a, vec b, vec c) { return a * b + c; }
static inline float fused(float a, float b, float c) { return a * b + c; }
#endif

/* A float sum depends on its order, so builds that must agree keep eight partial sums, whatever their width. */
#if defined(__AVX2__) || defined(USE_NEON) || defined(EIGHT_BITS)
#define PARTIAL_SUMS 8
#else
#define PARTIAL_SUMS 4
#endif

static inline float add_squares(float sum, const float *x, int64_t size) {
    float squares[PARTIAL_SUMS] = {0};
    for (const float *end = x + size; x < end; x += PARTIAL_SUMS)
#pragma GCC unroll 1
        for (int i = 0; i < PARTIAL_SUMS; i++) squares[i] = fused(x[i], x[i], squares[i]);
    for (int i = 0; i < PARTIAL_SUMS; i++) sum += squares[i];
    return sum;
}

static inline vec_int splat_lane(const void *lane) {
    int32_t bits;
    memcpy(&bits, lane, sizeof bits);
    return (vec_int){0} + bits;
}

/* Lambert's continued fraction, cut where it reaches 1. */
#ifdef EIGHT_BITS
/* The error stays under 1.4e-3, a fifth of a byte's step. */
static inline vec vec_tanh(vec x) {
    x = vec_min(vec_max(x, splat(-3.64f)), splat(3.64f));
    vec s = x * x;
    return x * ((s + 105) * s + 945) / ((s * 15 + 420) * s + 945);
}

/* tanh(x / 2) / 2 + 1 / 2. Powers of two go into the constants without changing a bit. */
static inline vec vec_sigmoid(vec x) {
    x = vec_min(vec_max(x, splat(-2 * 3.64f)), splat(2 * 3.64f));
    vec s = x * x;
    return x * ((s + 4 * 105) * s + 16 * 945) / ((s * (4 * 15) + 16 * 420) * s + 64 * 945) + 0.5f;
}
#else
/* The error stays under 1e-4. */
static inline vec vec_tanh(vec x) {
    x = vec_min(vec_max(x, splat(-4.97f)), splat(4.97f));
    vec s = x * x, above = multiply_add(s + 378, s, splat(17325));
    vec below = multiply_add(multiply_add(s, splat(28), splat(3150)), s, splat(62370));
    return x * multiply_add(above, s, splat(135135)) / multiply_add(below, s, splat(135135));
}

static inline vec vec_sigmoid(vec x) { return multiply_add(vec_tanh(x * 0.5f), splat(0.5f), splat(0.5f)); }
#endif

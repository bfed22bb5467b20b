/* Products of bytes. `store_bytes` rounds to whole numbers within 127 and adds BYTE_OFFSET, since x86
   multiplies only an unsigned byte with a signed one. `add_quad_products` takes four such bytes in each lane
   of `a`, and as many signed weights at `b`. */
#pragma once
#include "simd.h"

#ifdef __AVX2__
enum { BYTE_OFFSET = 128 };
#else
enum { BYTE_OFFSET = 0 };
#endif

#ifdef __AVX512F__
static inline void store_bytes(int8_t *out, vec x) {
    __m128i bytes = _mm512_cvtsepi32_epi8(_mm512_cvtps_epi32(x));
    _mm_storeu_si128((__m128i *)out, _mm_xor_si128(bytes, _mm_set1_epi8(-BYTE_OFFSET)));
}

static inline vec_int add_quad_products(vec_int sums, vec_int a, const int8_t *b) {
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(VEC_INT(b)));
    return sums;
}
#elif defined(__AVX2__)
static inline void store_bytes(int8_t *out, vec x) {
    __m256i rounded = _mm256_cvtps_epi32(x);
    __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(rounded), _mm256_extracti128_si256(rounded, 1));
    _mm_storel_epi64((__m128i *)out, _mm_xor_si128(_mm_packs_epi16(shorts, shorts), _mm_set1_epi8(-BYTE_OFFSET)));
}

static inline vec_int add_quad_products(vec_int sums, vec_int a, const int8_t *b) {
#ifdef __AVXVNNI__
    __asm__("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(VEC_INT(b)));
#else
    /* Two products must fit 16 bits, which `pack_layer` sees to. */
    __m256i pairs = _mm256_maddubs_epi16((__m256i)a, (__m256i)VEC_INT(b));
    sums += (vec_int)_mm256_madd_epi16(pairs, _mm256_set1_epi16(1));
    __asm__("" : "+x"(sums));
#endif
    return sums;
}
#else
static inline void store_bytes(int8_t *out, vec x) {
    int16_t rounded[LANES];
    store_shorts(rounded, x);
    for (int i = 0; i < LANES; i++) out[i] = (int8_t)rounded[i];
}

static inline vec_int add_quad_products(vec_int sums, vec_int a, const int8_t *b) {
#ifdef USE_NEON
    return vdotq_s32(sums, (int8x16_t)a, vld1q_s8(b));
#else
    typedef int16_t shorts __attribute__((vector_size(16), aligned(2), may_alias));
    typedef uint16_t words __attribute__((vector_size(16)));
    shorts inputs = (shorts)a, weights = *(const shorts *)b;
    shorts even = (shorts)((words)weights << 8) >> 8, odd = weights >> 8;
    sums = add_pair_products(sums, (vec_int)((shorts)((words)inputs << 8) >> 8), (const int16_t *)&even);
    return add_pair_products(sums, (vec_int)(inputs >> 8), (const int16_t *)&odd);
#endif
}
#endif

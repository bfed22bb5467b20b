/* `linear` for rows that are small beside their peak, as a GRU's states are. The sums are the same.

   AVX2 multiplies bytes into 16 bits, and needs a second multiplication to widen each result. But a lane can add up a
   whole BLOCK in 16 bits first, wrapping round as it goes, if its true sum fits. By Cauchy-Schwarz it does when the
   length of its inputs times that of its weights is under 2^15. The few rows that are too long go through `linear`. */
#pragma once
#include "linear.h"

enum { BLOCK = 32, NARROW_DEPTH = 2 * BLOCK }; /* the shipped models' depth; a layer of another is not sped up */

typedef struct {
    const void *layer;
    int64_t depth, columns;
    int32_t most_squares; /* of a lane's inputs; 0 if `linear` has to do it all */
    int16_t *starts;      /* for each panel and block, the sums that cancel BYTE_OFFSET: two floats' room a column */
} Narrow;

#if defined(EIGHT_BITS) && LANES == 8 && !defined(__AVXVNNI__)
static void fit_narrow(Narrow *narrow) {
    int32_t longest = 1;
    if (narrow->depth != NARROW_DEPTH) return;
    for (int64_t i = 0; i < 4 * narrow->columns; i++) {
        const int8_t *pair = panel_of(narrow->layer, NARROW_DEPTH, i / 4)->weights;
        pair += i / (2 * PANEL) % 2 * BLOCK * PANEL + i % (2 * PANEL) * 2;
        int32_t sum = 0, squares = 0;
        for (int k = 0; k < BLOCK; k += 4, pair += 4 * PANEL)
            sum += pair[0] + pair[1], squares += pair[0] * pair[0] + pair[1] * pair[1];
        narrow->starts[i] = (int16_t)(-BYTE_OFFSET * sum);
        longest = squares > longest ? squares : longest;
    }
    narrow->most_squares = MIN(INT16_MAX * INT16_MAX / longest, UINT16_MAX - 1);
}

static inline int is_too_long(const int8_t *row, int32_t most_squares) {
    __m256i pairs[2];
    for (int block = 0; block < 2; block++) {
        __m256i sizes = _mm256_abs_epi8((__m256i)VEC_INT(row + block * BLOCK) ^ _mm256_set1_epi8(-BYTE_OFFSET));
        pairs[block] = _mm256_maddubs_epi16(sizes, sizes);
    }
    __m256i sums = _mm256_adds_epu16(_mm256_permute2x128_si256(pairs[0], pairs[1], 0x20),
                                     _mm256_permute2x128_si256(pairs[0], pairs[1], 0x31));
    sums = _mm256_adds_epu16(sums, _mm256_shuffle_epi32(sums, 0x4e));
    sums = _mm256_adds_epu16(sums, _mm256_shuffle_epi32(sums, 0xb1));
    sums = _mm256_subs_epu16(sums, _mm256_set1_epi16((int16_t)most_squares));
    return !_mm256_testz_si256(sums, sums);
}

/* Three rows of one panel, with both blocks' sums in registers. */
static __attribute__((noinline)) void narrow_tile(const int8_t *in, float step, const Panel *panel,
                                                  const int16_t *starts, float *out, int64_t columns) {
    vec_int sums[3][4], inputs, products;
#pragma GCC unroll 12
    for (int i = 0; i < 12; i++) sums[i / 4][i % 4] = VEC_INT(starts + i % 4 * 2 * LANES);
#pragma GCC unroll 16
    for (int k = 0; k < NARROW_DEPTH; k += 4)
#pragma GCC unroll 3
        for (int r = 0; r < 3; r++) /* With intrinsics, GCC runs out of registers. */
            __asm__ volatile("vpbroadcastd %4, %2; vpmaddubsw %5, %2, %3; vpaddw %3, %0, %0;"
                             "vpmaddubsw %6, %2, %3; vpaddw %3, %1, %1"
                             : "+x"(sums[r][k / BLOCK * 2]), "+x"(sums[r][k / BLOCK * 2 + 1]), "=&x"(inputs), "=&x"(products)
                             : "m"(*(const int8_t(*)[4])(in + r * NARROW_DEPTH + k)), "x"(VEC_INT(panel->weights + k * PANEL)),
                               "x"(VEC_INT(panel->weights + k * PANEL + 4 * LANES)));
#pragma GCC unroll 2
    for (int v = 0; v < 2; v++) {
        const vec scale = VEC(panel->scale + v * LANES) * step;
        const __m256i ones = _mm256_set1_epi16(1);
#pragma GCC unroll 3
        for (int r = 0; r < 3; r++) {
            vec_int whole = (vec_int)_mm256_madd_epi16((__m256i)sums[r][v], ones) +
                            (vec_int)_mm256_madd_epi16((__m256i)sums[r][2 + v], ones);
            VEC(out + r * columns + v * LANES) =
                multiply_add(__builtin_convertvector(whole, vec), scale, VEC(panel->bias + v * LANES));
        }
    }
}

static inline int did_narrow(const Narrow *narrow, Fixed in, int64_t rows, int64_t first_column, float *out,
                             Ahead *ahead) {
    const int64_t columns = narrow->columns;
    if (!narrow->most_squares || rows < 2) return 0;
    for (int64_t c = first_column; c < columns; c += PANEL)
        for (int64_t r = 0; r < rows; r += 3) {
            fetch_next_line(ahead), fetch_next_line(ahead);
            narrow_tile(in.values + r * NARROW_DEPTH, *in.steps, panel_of(narrow->layer, NARROW_DEPTH, c),
                        narrow->starts + 4 * c, out + r * columns + c, columns);
        }
    for (int64_t r = 0; r < rows; r++)
        if (is_too_long(in.values + r * NARROW_DEPTH, narrow->most_squares))
            linear((Fixed){in.values + r * NARROW_DEPTH, in.steps}, 1, NARROW_DEPTH, narrow->layer, out + r * columns, columns);
    return 1;
}
#else
#define fit_narrow(narrow) (void)0
#define did_narrow(...) 0
#endif

/* The columns from `first_column` on, of rows with one step. `in` and `out` have room for TILE_ROWS rows, all of
   which may be written. */
static __attribute__((noinline)) void narrow_linear(const Narrow *narrow, Fixed in, int64_t rows, int64_t first_column,
                                                    float *out, Ahead *ahead) {
    if (did_narrow(narrow, in, rows, first_column, out, ahead)) return;
    if (narrow->depth == NARROW_DEPTH && narrow->columns == 4 * NARROW_DEPTH) /* constants make it faster */
        linear_fetching(in, rows, NARROW_DEPTH, narrow->layer, out, 4 * NARROW_DEPTH, first_column, ahead);
    else linear_fetching(in, rows, narrow->depth, narrow->layer, out, narrow->columns, first_column, ahead);
}

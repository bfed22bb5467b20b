/* A linear layer in 16-bit fixed point: twice the multiplications per cycle of float32, and sums
   that are exact, so no order of work changes a result. `pack_layer` in fast.py lays the weights out. */
#pragma once
#include "simd.h"

enum { PANEL = 16, TILE_ROWS = 6, INPUT_PEAK = 8191 };

/* PANEL columns of the layer. Weights are scaled so that no sum can overflow 32 bits. */
typedef struct {
    float bias[PANEL], scale[PANEL];
    int16_t weights[]; /* for each pair of inputs, for each column, two weights */
} Panel;

/* Rows of input. `steps[r]` is the value of one unit in row r. */
typedef struct {
    int16_t *values;
    float *steps;
} Fixed;

static inline void fix_row(const float *row, int64_t size, float peak, Fixed fixed, int64_t r) {
    fixed.steps[r] = peak / INPUT_PEAK;
    for (int64_t i = 0; i < size; i += LANES) store_shorts(fixed.values + r * size + i, VEC(row + i) * (INPUT_PEAK / peak));
}

static inline void fix_rows(const float *rows, int64_t count, int64_t stride, int64_t size, Fixed fixed) {
    for (int64_t r = 0; r < count; r++, rows += stride) {
        vec peaks = splat(1e-20f);
        for (int64_t i = 0; i < size; i += LANES) peaks = vec_max(peaks, vec_max(VEC(rows + i), -VEC(rows + i)));
        float peak = 0;
        for (int i = 0; i < LANES; i++) peak = peaks[i] > peak ? peaks[i] : peak;
        fix_row(rows, size, peak, fixed, r);
    }
}

static inline __attribute__((always_inline)) void tile(const int rows, const int16_t *in, const float *steps,
                                                       int64_t depth, const Panel *panel, int column, float *out,
                                                       int64_t out_stride) {
    vec_int sums[TILE_ROWS][2] = {0};
    for (int64_t k = 0; k < depth; k += 2) {
        const int16_t *weights = panel->weights + k * PANEL + 2 * column;
        vec_int left = VEC_INT(weights), right = VEC_INT(weights + 2 * LANES);
#pragma GCC unroll 6
        for (int r = 0; r < rows; r++) {
            vec_int pair = splat_pair(in + r * depth + k);
            sums[r][0] = add_pair_products(sums[r][0], pair, left);
            sums[r][1] = add_pair_products(sums[r][1], pair, right);
        }
    }
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 2
        for (int half = 0; half < 2; half++) {
            int at = column + half * LANES;
            VEC(out + r * out_stride + half * LANES) = multiply_add(
                __builtin_convertvector(sums[r][half], vec), VEC(panel->scale + at) * steps[r], VEC(panel->bias + at));
        }
}

static void linear(Fixed in, int64_t rows, int64_t depth, const void *layer, float *out, int64_t columns) {
    const int64_t panel_bytes = sizeof(Panel) + depth * PANEL * sizeof(int16_t);
    for (int64_t c = 0; c < columns; c += 2 * LANES) {
        const Panel *panel = (const Panel *)((const char *)layer + c / PANEL * panel_bytes);
        int64_t r = 0;
#define TILES(height)                       \
    for (; r + height <= rows; r += height) \
    tile(height, in.values + r * depth, in.steps + r, depth, panel, c % PANEL, out + r * columns + c, columns)
        TILES(TILE_ROWS);
        TILES(3);
        TILES(1);
#undef TILES
    }
}

/* A linear layer in fixed point, of 16 bits or of EIGHT_BITS: more multiplications per cycle than float32, and
   sums that are exact, so no order of work changes a result. `pack_layer` in layers.py lays the weights out. */
#pragma once
#ifdef EIGHT_BITS
#include "bytes.h"
typedef int8_t fixed_point;
enum { INPUT_PEAK = 127 };
#define store_fixed store_bytes
#define add_products add_quad_products
#else
#include "simd.h"
typedef int16_t fixed_point;
enum { INPUT_PEAK = 8191 };
#define store_fixed store_shorts
#define add_products add_pair_products
#endif

#define MIN(a, b) ((a) < (b) ? (a) : (b))

/* A 32-bit lane holds PER_LANE inputs. */
enum { PANEL = 16, PER_LANE = 4 / sizeof(fixed_point) };
/* A tile's sums stay in registers, of which AVX-512 has twice as many. */
enum { TILE_ROWS = 6, TILE_VECTORS = LANES == 16 ? 4 : 2 };

/* PANEL columns of the layer. Weights are scaled so that no sum can overflow 32 bits. */
typedef struct {
    float bias[PANEL], scale[PANEL];
#ifdef EIGHT_BITS
    int32_t totals[PANEL]; /* of each column's weights */
#endif
    fixed_point weights[]; /* for each lane of inputs, for each column, PER_LANE weights */
} Panel;

/* Rows of input. `steps[r]` is the value of one unit in row r. */
typedef struct {
    fixed_point *values;
    float *steps;
} Fixed;

static inline void fix_row(const float *row, int64_t size, float peak, Fixed fixed, int64_t r) {
    fixed.steps[r] = peak / INPUT_PEAK;
    for (int64_t i = 0; i < size; i += LANES) store_fixed(fixed.values + r * size + i, VEC(row + i) * (INPUT_PEAK / peak));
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

static inline const Panel *panel_of(const void *layer, int64_t depth, int64_t column) {
    return (const Panel *)((const char *)layer + column / PANEL * (sizeof(Panel) + depth * PANEL * sizeof(fixed_point)));
}

/* Rows that are needed next. Fetched a line at a time between the products, they hold nothing up. */
typedef struct {
    const float *rows[TILE_ROWS];
    int64_t from, to;
} Ahead;

static inline void fetch_next_line(Ahead *ahead) {
    if (ahead->from >= ahead->to) return;
    for (int r = 0; r < TILE_ROWS; r++) __builtin_prefetch(ahead->rows[r] + ahead->from, 0, 2);
    ahead->from += 16;
}

/* `layer` starts at the panel of `column`, which is less than PANEL. */
static inline __attribute__((always_inline)) void tile(const int rows, const int vectors, const fixed_point *in,
                                                       const float *steps, int64_t depth, const void *layer,
                                                       int column, float *out, int64_t out_stride, Ahead *ahead) {
    vec_int sums[TILE_ROWS][TILE_VECTORS] = {0};
    for (int64_t k = 0; k < depth; k += PER_LANE) {
        if (ahead && k % (32 * PER_LANE / LANES) == 0) fetch_next_line(ahead);
#pragma GCC unroll 6
        for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
            for (int v = 0; v < vectors; v++) {
                const fixed_point *weights = panel_of(layer, depth, v * LANES)->weights + k * PANEL;
                weights += PER_LANE * (column + v * LANES % PANEL);
                sums[r][v] = add_products(sums[r][v], splat_lane(in + r * depth + k), weights);
            }
    }
#pragma GCC unroll 6
    for (int r = 0; r < rows; r++)
#pragma GCC unroll 4
        for (int v = 0; v < vectors; v++) {
            const Panel *panel = panel_of(layer, depth, v * LANES);
            int at = column + v * LANES % PANEL;
#ifdef EIGHT_BITS
            sums[r][v] -= VEC_INT(panel->totals + at) * BYTE_OFFSET;
#endif
            VEC(out + r * out_stride + v * LANES) = multiply_add(
                __builtin_convertvector(sums[r][v], vec), VEC(panel->scale + at) * steps[r], VEC(panel->bias + at));
        }
}

static inline __attribute__((always_inline)) void linear_fetching(Fixed in, int64_t rows, int64_t depth,
                                                                  const void *layer, float *out, int64_t columns,
                                                                  int64_t first_column, Ahead *ahead) {
#define TILES(height, vectors)                                                                             \
    for (; r + height <= rows; r += height)                                                                \
    tile(height, vectors, in.values + r * depth, in.steps + r, depth, panel_of(layer, depth, c), c % PANEL, \
         out + r * columns + c, columns, ahead)
    int64_t c = first_column, r;
    for (; c + TILE_VECTORS * LANES <= columns; c += TILE_VECTORS * LANES) {
        r = 0;
        TILES(TILE_ROWS, TILE_VECTORS);
        TILES(3, TILE_VECTORS);
        TILES(1, TILE_VECTORS);
    }
    for (; TILE_VECTORS * LANES > PANEL && c < columns; c += LANES) {
        r = 0;
        TILES(TILE_ROWS, 1);
        TILES(1, 1);
    }
#undef TILES
}

static __attribute__((noinline)) void linear(Fixed in, int64_t rows, int64_t depth, const void *layer, float *out, int64_t columns) {
    linear_fetching(in, rows, depth, layer, out, columns, 0, NULL);
}

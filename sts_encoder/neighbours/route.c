/* Finds each vector's nearest cells. Distances are sums over codes, so every machine agrees on them. */
#include "l1.h"

#define BLOCK 2048 /* vectors routed together, so that a panel of centroids serves many from the cache */

/* An entry is a sum above a centroid's number. Free of branches on it, which no processor could predict. */
static inline void insert_sorted(uint64_t *best, int64_t k, uint64_t entry) {
#ifdef __AVX512F__
    __m512i entries = _mm512_set1_epi64(entry), below = {0};
    for (int64_t i = 0; i < k; i += 8) {
        __mmask8 used = k - i < 8 ? (1 << (k - i)) - 1 : 0xff;
        __m512i held = _mm512_maskz_loadu_epi64(used, best + i), before = _mm512_alignr_epi64(held, below, 7);
        _mm512_mask_storeu_epi64(best + i, used, _mm512_min_epu64(held, _mm512_max_epu64(before, entries)));
        below = held;
    }
#else
    if (k > 16) {
        uint64_t *at = best;
        for (int64_t left = k; left > 1; left -= left / 2) at += at[left / 2 - 1] < entry ? left / 2 : 0;
        memmove(at + 1, at, (best + k - 1 - at) * sizeof entry);
        *at = MIN(*at, entry);
        return;
    }
    for (int64_t i = 0; i < k; i++) {
        uint64_t held = best[i];
        best[i] = MIN(held, entry);
        entry ^= held ^ best[i];
    }
#endif
}

/* Offers centroids [first, end) to the lists of the k best of the listed vectors. */
static void offer(const Grid *grid, const half *centroids, int64_t first, int64_t end, const uint8_t *codes,
                  const uint16_t *listed, int64_t count, uint64_t *lists, int64_t k, uint8_t *panel) {
    for (int64_t start = first; start < end && count; start += PANEL) {
        for (int64_t c = start; c < MIN(start + PANEL, end); c++)
            write_slot(grid, centroids + c * grid->dimensions, panel, c - start);
        uint32_t slots = slots_between(start, start, end);
        for (int64_t i = 0; i < count; i++) {
            uint64_t sums[PANEL], *best = lists + listed[i] * k;
            const uint8_t *code = codes + listed[i] * grid->width;
            int32_t worst = MIN(best[k - 1] >> 32, 1 << 30);
            uint32_t near = scan_panel(panel, slots, code, grid->width, worst, 0, sums);
            for (; near; near &= near - 1)
                insert_sorted(best, k, sums[__builtin_ctz(near)] << 32 | (start + __builtin_ctz(near)));
        }
    }
}

/* Lists for each vector the k nearest cells of its `near` nearest regions. Unfilled entries are ~0. */
int64_t route(const half *vectors, int64_t count, int64_t dimensions, const float *centre, double scale,
              const half *regions, int64_t region_count, int64_t near, const half *centroids,
              const int64_t *starts, int64_t k, uint64_t *lists) {
    Grid grid = new_grid(dimensions);
    uint8_t *codes = malloc(BLOCK * grid.width), *panel = new_panels(&grid, 0);
    uint64_t *chosen = malloc(BLOCK * near * sizeof(uint64_t));
    uint16_t everyone[BLOCK], *visitors = malloc(region_count * BLOCK * sizeof(uint16_t));
    int64_t *sizes = malloc(region_count * sizeof(int64_t));
    int failed = !grid.chunks || !codes || !panel || !chosen || !visitors || !sizes;
    for (int64_t from = 0; from < dimensions && !failed; from += CHUNK) {
        Chunk *chunk = grid.chunks + from / CHUNK;
        chunk->from = from;
        memcpy(chunk->centre, centre + from, MIN(CHUNK, dimensions - from) * sizeof(float));
    }
    grid.scale = scale;
    for (int i = 0; i < BLOCK; i++) everyone[i] = i;
    memset(lists, 0xff, count * k * sizeof(uint64_t));

    for (int64_t done = 0; done < count && !failed; done += BLOCK) {
        int64_t size = MIN(BLOCK, count - done);
        for (int64_t i = 0; i < size; i++)
            write_query(&grid, vectors + (done + i) * dimensions, codes + i * grid.width);
        memset(chosen, 0xff, size * near * sizeof(uint64_t));
        offer(&grid, regions, 0, region_count, codes, everyone, size, chosen, near, panel);
        memset(sizes, 0, region_count * sizeof(int64_t));
        for (int64_t i = 0; i < size * near; i++) {
            int64_t region = (uint32_t)chosen[i];
            visitors[region * BLOCK + sizes[region]++] = i / near;
        }
        for (int64_t r = 0; r < region_count; r++)
            offer(&grid, centroids, starts[r], starts[r + 1], codes, visitors + r * BLOCK, sizes[r],
                  lists + done * k, k, panel);
    }
    free(grid.chunks), free(codes), free(panel), free(chosen), free(visitors), free(sizes);
    return -failed;
}

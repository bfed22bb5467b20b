/* Finds each vector's nearest cells. Distances are sums over codes, so every machine agrees on them. */
#include "l1.h"

#define BLOCK 2048 /* vectors routed together, so that a panel of centroids serves many from the cache */

/* Offers centroids [first, end) to the heaps of the listed vectors. An entry is a sum above a centroid. */
static void offer(const Grid *grid, const half *centroids, int64_t first, int64_t end, const uint8_t *codes,
                  const uint16_t *listed, int64_t count, uint64_t *heaps, int64_t k, uint8_t *panel) {
    for (int64_t start = first; start < end && count; start += PANEL) {
        for (int64_t c = start; c < MIN(start + PANEL, end); c++)
            write_slot(grid, centroids + c * grid->dimensions, panel, c - start);
        uint32_t slots = slots_between(start, start, end);
        for (int64_t i = 0; i < count; i++) {
            uint64_t sums[PANEL], *heap = heaps + listed[i] * k;
            const uint8_t *code = codes + listed[i] * grid->width;
            uint32_t near = scan_panel(panel, slots, code, grid->width, MIN(heap[0] >> 32, 1 << 30), 0, sums);
            for (; near; near &= near - 1) {
                int slot = __builtin_ctz(near);
                uint64_t entry = sums[slot] << 32 | (start + slot);
                if (entry < heap[0]) replace_top(heap, k, entry);
            }
        }
    }
}

/* Fills a heap of k cells per vector from the cells of its `near` nearest regions. Unfilled entries are ~0. */
int64_t route(const half *vectors, int64_t count, int64_t dimensions, const float *centre, double scale,
              const half *regions, int64_t region_count, int64_t near, const half *centroids,
              const int64_t *starts, int64_t k, uint64_t *heaps) {
    Grid grid = new_grid(dimensions);
    uint8_t *codes = malloc(BLOCK * grid.width), *panel = new_panels(&grid, 0);
    uint64_t *chosen = malloc(BLOCK * near * sizeof(uint64_t));
    uint16_t everyone[BLOCK], *visitors = malloc(region_count * BLOCK * sizeof(uint16_t));
    int64_t *sizes = malloc(region_count * sizeof(int64_t));
    int failed = !grid.centre || !codes || !panel || !chosen || !visitors || !sizes;
    if (!failed) memcpy(grid.centre, centre, dimensions * sizeof(float));
    grid.scale = scale;
    for (int i = 0; i < BLOCK; i++) everyone[i] = i;
    memset(heaps, 0xff, count * k * sizeof(uint64_t));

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
                  heaps + done * k, k, panel);
    }
    free(grid.centre), free(codes), free(panel), free(chosen), free(visitors), free(sizes);
    return -failed;
}

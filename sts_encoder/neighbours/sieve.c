/* Vectors as bytes, in one order on every processor, since they travel between machines. Behind sieve.py. */
#include "l1.h"

int64_t code_rows(const half *vectors, int64_t count, int64_t dimensions, const float *centre, int64_t width,
                  double scale, uint8_t *codes) {
    const Grid grid = {dimensions, width, scale, NULL};
    union { floats parts[PARTS]; float each[CHUNK]; } sums;
    for (int64_t row = 0; row < count; row++)
        for (int64_t from = 0; from < width; from += CHUNK, codes += CHUNK) {
            read_chunk(&grid, vectors + row * dimensions, from, sums.parts);
            uint8_t bytes[CHUNK];
            for (int i = 0; i < CHUNK; i++) {
                float step = MIN((sums.each[i] - centre[from + i]) * grid.scale + 128, 255);
                bytes[i] = (int)(step > 0 ? step : 0);
            }
            memcpy(codes, bytes, CHUNK);
        }
    return 0;
}

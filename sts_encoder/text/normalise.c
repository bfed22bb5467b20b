/* Byte loops behind normalise.py. */
#include "hash.h"

/* The ASCII characters on which Python's str.split splits. */
static inline int is_space(uint8_t c) { return (c >= 9 && c <= 13) || (c >= 28 && c <= 32); }

/* Lowers ASCII letters, trims each text and collapses its spacing. Returns the bytes written. */
int64_t fold_ascii(const uint8_t *data, const int64_t *offsets, int64_t count, uint8_t *out,
                   int64_t *out_offsets) {
    int64_t size = 0;
    out_offsets[0] = 0;
    for (int64_t row = 0; row < count; row++) {
        int64_t start = size;
        int after_space = 1;
        for (int64_t i = offsets[row], end = offsets[row + 1]; i < end; i++) {
            uint8_t c = data[i];
            int space = is_space(c);
            out[size] = space ? ' ' : c + 32 * (c >= 'A' && c <= 'Z');
            size += !(space && after_space);
            after_space = space;
        }
        if (after_space && size > start) size--;
        out_offsets[row + 1] = size;
    }
    return size;
}

int64_t hash_texts(const uint8_t *data, const int64_t *offsets, int64_t count, int64_t seed,
                   uint64_t *hashes) {
    for (int64_t row = 0; row < count; row++)
        hashes[row] = hash_bytes(data + offsets[row], offsets[row + 1] - offsets[row], (uint64_t)seed);
    return 0;
}
